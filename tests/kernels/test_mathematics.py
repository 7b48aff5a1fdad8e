"""Each kernel's routines against the textbook, and against each other."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from pymc_bnp import kernels
from pymc_bnp._numba.jit import jit
from pymc_bnp.kernels.algebra.sums import log_gamma
from pymc_bnp.tables import read_table
from tests.kernels.cases import (
    CLOSED,
    CLOUD,
    EXPOSURE,
    FILLED,
    TABLE,
    TABLE_KERNEL,
    TRIALS,
    WISHART_3,
    X,
    wishart_update,
)
from tests.monte_carlo import assert_mean

ALL = CLOSED | FILLED
ROWS = np.arange(6)


def points_of(case):
    kernel = case.scaled()
    return kernel, kernel.points(read_table(case.y, "y").values)


def stats_of(kernel, points, rows):
    return kernel.stats(points.select(np.array(rows)), np.zeros(len(rows), int))


def assert_average(values, expected):
    assert_mean(np.asarray(values)[None], expected)


@pytest.mark.parametrize("name", CLOSED)
def test_marginal_obeys_bayes_identity(name):
    case = CLOSED[name]
    assert case.kernel.log_marginal(case.y) == pytest.approx(case.log_marginal(ROWS), abs=1e-10)


@pytest.mark.parametrize("name", ALL)
def test_predictive_is_a_ratio_of_marginals(name):
    case, members = ALL[name], [0, 2, 3]
    kernel, points = points_of(case)
    alone = [case.log_marginal([row]) for row in ROWS]
    np.testing.assert_allclose(kernel.log_predictive(points), alone, atol=1e-10)
    joined = [case.log_marginal([*members, row]) - case.log_marginal(members) for row in ROWS]
    found = kernel.log_predictive(points, stats_of(kernel, points, members)[0])
    np.testing.assert_allclose(found, joined, atol=1e-10)


@pytest.mark.parametrize("name", ALL)
def test_posterior_atoms_average_to_the_predictive(name):
    kernel, points = points_of(ALL[name])
    cluster = stats_of(kernel, points, [0, 2, 3])
    atoms = kernel.draw_atoms(cluster.repeat(20_000, axis=0), np.random.default_rng(0))
    ratios = np.exp(kernel.log_densities(atoms, points) - kernel.log_predictive(points, cluster[0]))
    assert_average(ratios.round(10), 1.0)


@pytest.mark.parametrize("name", ALL)
def test_sampled_rows_follow_the_density(name):
    """Under atom p, the mean of q / (p + q) equals that of p / (p + q) under q."""
    kernel, points = points_of(ALL[name])
    rng, n = np.random.default_rng(0), 20_000
    atoms = kernel.draw_atoms(stats_of(kernel, points, [0, 2, 3]).repeat(2, axis=0), rng)
    kernel = kernel.given(*(each[[2] * n] for each in points.covariates))
    shares = []
    for own in range(2):
        rows = kernel.sample(atoms[[own] * n], rng).astype(float)
        scores = kernel.log_densities(atoms, kernel.points(rows))
        shares.append(special.expit(scores[1 - own] - scores[own]))
    assert_average(shares[0] - shares[1], 0.0)


def test_log_normal_rows_have_their_jacobian():
    kernel = kernels.LogNormal(0, 1, 2, 1)
    atoms, y = kernel.draw_atoms(np.zeros((1, 5)), np.random.default_rng(0)), np.array([0.3, 4.0])
    named = kernel.name_atoms(atoms)
    expected = stats.lognorm.logpdf(y, named["sigma"], scale=np.exp(named["mu"]))
    np.testing.assert_allclose(kernel.log_densities(atoms, kernel.points(y[:, None]))[0], expected)


@pytest.mark.parametrize(
    "kernel",
    [
        kernels.Poisson(2, 0.5),
        kernels.Poisson(2, 0.5, exposure=EXPOSURE),
        kernels.Exponential(2, 3),
        kernels.LogNormal(0, 1, 2, 1),
        kernels.DiagonalNormal(0, 1, 2, 1),
        kernels.MvNormal(0, 1, 3, 2),
        kernels.Bernoulli(1, 2),
        kernels.Binomial(1, 2, n=TRIALS),
        kernels.LinearRegression(X, 0.5, [1, 2, 3], 2, 1),
    ],
    ids=lambda kernel: type(kernel).__name__,
)
def test_distribution_functions_match_sampled_rows(kernel):
    rng, at, n = np.random.default_rng(0), np.array([-1, 0, 0.5, 1, 2.5, 4]), 20_000
    atoms = kernel.draw_atoms(np.zeros((n, kernel.n_stats)), rng)
    below = []
    for row, value in enumerate(at):
        of_row = kernel.given(*(each[[row] * n] for each in kernel.row_inputs))
        below.append(of_row.sample(atoms, rng)[:, 0] <= value)
    kernel = kernel.given(*kernel.row_inputs)
    nothing = np.full((1, 1), np.nan)
    law, prior_law = kernel.law(atoms, 0, nothing), kernel.prior_law(kernel.hyper[None], 0, nothing)
    for upper in False, True:
        happened = np.transpose(below) ^ upper
        with np.errstate(divide="ignore", invalid="ignore"):
            prior = np.exp(prior_law.log_tail(at[None], upper))
            given_atoms = np.exp(law.log_tail(np.tile(at, (n, 1)), upper))
        assert_average(happened, prior[0])
        assert_average((happened - given_atoms).round(10), 0.0)


@settings(max_examples=40)
@given(st.integers(1, 7), st.integers(1, 70), st.integers(0, 1000))
def test_mv_normal_scores_any_pattern_of_gaps(d, n, seed):
    rng = np.random.default_rng(seed)
    root, y, members = rng.normal(size=(d, d + 2)), rng.normal(size=(n, d)), rng.normal(size=(4, d))
    y[rng.random(y.shape) < 0.25] = np.nan
    prior = rng.normal(size=d), 0.5, d + 1.5, root @ root.T
    kernel = kernels.MvNormal(*prior)
    cluster = kernel.stats(kernel.points(members), np.zeros(4, int))
    mu, kappa, nu, psi = wishart_update(*prior, members)
    shape, freedom = psi * (kappa + 1) / kappa / (nu - d + 1), nu - d + 1
    found = kernel.log_predictive(kernel.points(y), cluster[0])
    for row, score in list(zip(y, found, strict=True))[-5:]:
        seen = ~np.isnan(row)
        law = (mu[seen], shape[np.ix_(seen, seen)], freedom)
        expected = stats.multivariate_t.logpdf(row[seen], *law) if seen.any() else 0
        assert score == pytest.approx(expected, abs=1e-9)


def test_mv_normal_fills_gaps_from_the_conditional_normal():
    rng, n = np.random.default_rng(0), 20_000
    kernel = kernels.MvNormal(*WISHART_3)
    atom = kernel.draw_atoms(np.zeros((1, kernel.n_stats)), rng)
    named = {name: value[0] for name, value in kernel.name_atoms(atom).items()}
    mean, sd = (np.array([named[f"{name}[{j}]"] for j in range(3)]) for name in ("mu", "sigma"))
    pairs = [[named.get(f"corr[{min(r, c)}, {max(r, c)}]", 1) for c in range(3)] for r in range(3)]
    covariance = np.outer(sd, sd) * pairs
    slopes = covariance[::2, 1] / covariance[1, 1]
    filled = kernel.impute(atom[[0] * n], np.tile([np.nan, 2.0, np.nan], (n, 1)), rng)
    errors = filled[:, ::2] - mean[::2] - slopes * (2 - mean[1])
    assert (filled[:, 1] == 2).all()
    assert_average(errors, 0.0)
    expected = covariance[::2, ::2] - np.outer(slopes, slopes) * covariance[1, 1]
    assert_average(errors[:, :, None] * errors[:, None], expected)


def test_mv_normal_fills_a_lone_row_from_the_conditional_t():
    mu, kappa, nu, psi = WISHART_3
    kernel = kernels.MvNormal(*WISHART_3)
    points = kernel.points(np.tile([np.nan, 3.0, np.nan], (20_000, 1)))
    first = kernel.fill(points, np.random.default_rng(0))[:, 0].ravel()
    shape, freedom, gap = psi * (kappa + 1) / kappa, nu - 2 + 1, 3.0 - mu[1]
    slope = shape[0, 1] / shape[1, 1]
    variance = (shape[0, 0] - slope * shape[0, 1]) * (1 + gap**2 / shape[1, 1]) / freedom
    levels = np.array([0.02, 0.2, 0.5, 0.9])
    quantiles = stats.t.ppf(levels, freedom, mu[0] + slope * gap, variance**0.5)
    assert_average(first[:, None] < quantiles, levels)


def test_a_marginal_that_has_no_closed_form_is_refused():
    for case in FILLED.values():
        with pytest.raises(ValueError, match="Row 1 has a missing value"):
            case.kernel.log_marginal(case.y)
    complete = TABLE.iloc[[0, 2, 3]].assign(member=[True, None, False])
    assert np.isfinite(TABLE_KERNEL.log_marginal(complete))


@pytest.mark.parametrize(
    "build",
    [
        lambda shift: (kernels.MvNormal(shift, 0.3, 5, WISHART_3[3]), CLOUD + shift),
        lambda shift: (kernels.DiagonalNormal(shift, 0.3, 2, 1), CLOUD + shift),
        lambda shift: (kernels.LinearRegression(X, [shift, 0, 0], 1, 2, 1), CLOUD[:, 0] + shift),
    ],
)
def test_precision_is_kept_far_from_zero(build):
    near, far = (kernel.log_marginal(y) for kernel, y in map(build, (0.0, 1e9)))
    assert far == pytest.approx(near, abs=1e-5)


@pytest.mark.parametrize(
    ("kernel", "y"),
    [
        (kernels.Multinomial(1e-3), [[9, 0, 0, 0], [0, 0, 0, 0], [0, 1, 0, 300]]),
        (kernels.Categorical(1e-3), [0, 0, 5]),
        (kernels.Binomial(1e-3, 1e-3, n=5), [0, 5, 2]),
        (kernels.Poisson(1e-3, 1e-3), [0, 0, 10**9]),
        (kernels.Exponential(1e-3, 1e-3), [0, 1e-9, 1e9]),
        (kernels.LogNormal(0, 1e-3, 1e-3, 1e-3), [1e-9, 1, 1e9]),
        (kernels.MvNormal(0, 1e-3, 1.001, 1e-3), [[0, 0], [1, np.nan], [5, 5]]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_vague_bases_give_finite_numbers(kernel, y):
    rng, kernel = np.random.default_rng(0), kernel.scaled_to(y)
    points = kernel.points(read_table(y, "y").values)
    atoms = kernel.draw_atoms(np.zeros((2000, kernel.n_stats)), rng)
    assert np.isfinite(kernel.log_densities(atoms, points)).all()
    assert np.isfinite(kernel.log_predictive(points)).all()
    assert np.isfinite(kernel.sample(atoms, rng)).all()


@jit
def compiled_log_gamma(x):
    return log_gamma(x)


def test_log_gamma_is_accurate():
    x = np.r_[np.geomspace(1e-200, 1e100, 200), np.linspace(0.1, 12, 200), 8.0]
    found = [compiled_log_gamma(each) for each in x]
    np.testing.assert_allclose(found, special.gammaln(x), rtol=1e-14, atol=1e-13)
