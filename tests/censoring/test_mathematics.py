"""Probabilities and draws between bounds, against SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

from pymc_bnp._numba.jit import jit
from pymc_bnp.kernels.algebra import tails, truncated
from pymc_bnp.model.censoring import censored_points
from pymc_bnp.tables import read_table
from tests.censoring.cases import CASES, LOWER, UPPER
from tests.monte_carlo import assert_mean

INF = np.inf
LEVELS = np.array([0.1, 0.5, 0.9])


@jit
def log_mass(nu, low, high):
    return truncated.log_mass(nu, truncated.log_peak_of(nu), low, high, high - low)


@jit
def draw(nu, low, high, rng):
    if nu == INF:
        return truncated.draw_normal(low, high, rng)
    return truncated.draw_student(nu, low, high, rng)


def test_the_normal_tail_is_right_however_far_out():
    z = np.concatenate([np.linspace(-40, 40, 321), [1e3, 1e8, 1e100]])
    found = [log_mass(INF, each, INF) for each in z]
    np.testing.assert_allclose(found, special.log_ndtr(-z), rtol=1e-11, atol=1e-11)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.floats(-2, 6), st.floats(-3, 6), st.sampled_from([-1, 1]))
def test_the_student_tail_is_right_however_far_out(log_nu, log_z, sign):
    nu, z = 10**log_nu, sign * 10**log_z
    with np.errstate(divide="ignore"):
        [expected] = tails.student(np.array([nu]), np.array([z]), upper=True)
    assert log_mass(nu, z, INF) == pytest.approx(expected, rel=1e-8, abs=1e-8)
    assert log_mass(nu, -INF, -z) == pytest.approx(expected, rel=1e-8, abs=1e-8)


@pytest.mark.parametrize("nu", [3.0, INF])
@pytest.mark.parametrize("width", [1e-13, 1e-6, 1e-4, 0.5])
@pytest.mark.parametrize("low", [-50.0, -0.2, 0.0, 30.0])
def test_an_interval_has_the_integral_of_the_density(nu, width, low):
    law, high = stats.t(nu), low + width
    area = integrate.quad(lambda u: np.exp(law.logpdf(low + u * width) - law.logpdf(low)), 0, 1)[0]
    expected = law.logpdf(low) + np.log(area * (high - low))
    assert log_mass(nu, low, high) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("nu", [0.5, 30.0, INF])
@pytest.mark.parametrize(
    ("low", "high"),
    [(-1, INF), (-0.4, 1), (-1, 2), (0.5, 1.2), (1, 3), (-INF, -40), (1e4, INF), (60, 60.01)],
)
def test_draws_follow_the_truncated_law(nu, low, high):
    rng, low, high = np.random.default_rng(0), float(low), float(high)
    draws = [draw(nu, low, high, rng) for _ in range(2000)]
    assert low <= min(draws) <= max(draws) <= high
    levels = np.exp([log_mass(nu, low, each) - log_mass(nu, low, high) for each in draws])
    assert_mean(levels[None, :, None] < LEVELS, LEVELS)


@pytest.mark.parametrize("name", CASES)
def test_a_kernel_scores_and_fills_each_kind_of_row(name):
    case, rng = CASES[name], np.random.default_rng(0)
    (weights, law), table = case.nodes, read_table(LOWER, "observed")
    kernel = case.kernel.for_censored(("upper",)).scaled_to(table)
    points = censored_points(kernel, table, [UPPER])
    np.testing.assert_allclose(
        kernel.log_predictive(points), np.log(weights @ case.likelihood), atol=1e-5
    )
    given_two = kernel.stats(points.select(np.arange(2)), np.zeros(2, int))[0]
    expected = np.log(case.mean_given([0, 1], case.likelihood))
    np.testing.assert_allclose(kernel.log_predictive(points, given_two), expected, atol=1e-4)
    atoms = kernel.draw_atoms(np.tile(given_two, (20_000, 1)), rng)
    assert_mean(np.exp(kernel.log_densities(atoms, points))[None], np.exp(expected))

    rows, cuts = np.arange(2, 6), np.array([0, 0, 4.0, 9.0, 0.4, 1.3])
    copies = points.select(np.tile(rows, 5000))
    drawn = kernel.drawn_values(kernel.fill(copies, rng), len(copies)).reshape(1, -1, 4)
    above = weights @ (law.sf(cuts) - law.sf(UPPER)) / (weights @ case.likelihood)
    assert_mean(drawn > cuts[rows], above[rows])
