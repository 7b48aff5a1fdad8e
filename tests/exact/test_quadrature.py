"""The mathematics of exact posteriors, on plain functions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import betaln, gammaln

from pymc_bnp.scalar.landmarks import zero_crossings
from tests.exact.cases import KNOWN, normal_mixture, posterior

LEVELS = np.array([0.001, 0.1, 0.5, 0.7])


@pytest.mark.parametrize("name", KNOWN)
def test_known_distributions(name):
    known = KNOWN[name]
    found = posterior(lambda x: known.logpdf(x) - 1000)
    x = known.ppf(LEVELS)
    assert_allclose(found.log_evidence, -1000, rtol=0, atol=1e-6)
    assert_allclose(found.cdf(x), known.cdf(x), rtol=0, atol=1e-6)
    assert_allclose(known.cdf(found.quantile(LEVELS)), LEVELS, rtol=0, atol=1e-5)
    assert_allclose(found.pdf(x), known.pdf(x), rtol=1e-6)
    assert_allclose(np.diff(known.cdf(found.hpd(0.8))).sum(), 0.8, atol=1e-5)
    if np.isfinite(known.var()):
        assert abs(found.mean() - known.mean()) < 1e-6 * known.std()
        assert_allclose(found.std(), known.std(), rtol=1e-6)


@settings(max_examples=25)
@given(
    location=st.floats(-1e6, 1e6),
    log_scale=st.integers(-60, 60),
    nu=st.floats(0.3, 50),
    prob=st.floats(0.01, 0.999),
)
def test_any_location_and_scale(location, log_scale, nu, prob):
    scale = 10.0**log_scale
    known = stats.t(nu, location * scale, scale)
    found = posterior(known.logpdf)
    assert abs(found.log_evidence) < 1e-7
    assert_allclose(known.cdf(found.hpd(prob)), [[0.5 - prob / 2, 0.5 + prob / 2]], atol=1e-6)
    assert abs(found.mode() / scale - location) < 1e-5


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), log_sd=st.floats(-5, 0))
def test_narrow_modes_are_found_without_landmarks(seed, log_sd):
    rng = np.random.default_rng(seed)
    means, weights = np.sort(rng.uniform(-1e4, 1e4, 4)), rng.dirichlet(np.ones(4))
    found = posterior(normal_mixture(weights, means, 10**log_sd))
    assert abs(found.log_evidence) < 1e-6
    assert_allclose(found.modes(), means, rtol=0, atol=1e-3 * 10**log_sd)


def test_points_reveal_a_hidden_spike():
    density = normal_mixture([0.5, 0.5], [0, 12.3456], [10, 1e-9])
    assert_allclose(posterior(density, points=[12.3456]).log_evidence, 0, atol=1e-5)


def test_hundreds_of_modes():
    found = posterior(lambda x: stats.norm.logpdf(x, 0, 100) + 2000 * np.cos(x - 1))
    assert_allclose(
        found.log_evidence, 2000 - 0.5 * np.log(4000 * np.pi) + 1 / 16000, atol=1e-6, rtol=0
    )
    assert_allclose(found.std(), 100)


def test_rounding_noise_in_the_far_tails_is_not_taken_for_mass():
    def noisy(c):
        return gammaln(c + 5) * 2 - gammaln(2 * c + 10) - 2 * gammaln(c) + gammaln(2 * c)

    def stable(c):
        return 2 * np.log(c[:, None] + np.arange(5)).sum(1) - np.log(
            2 * c[:, None] + np.arange(10)
        ).sum(1)

    for concentration in (lambda x: x, lambda x: 1 / x):
        found, expected = (
            posterior(lambda x, f=f, c=concentration: stats.halfcauchy.logpdf(x) + f(c(np.abs(x))))
            for f in (noisy, stable)
        )
        assert_allclose(found.quantile(LEVELS), expected.quantile(LEVELS), rtol=1e-5)
        assert_allclose(found.modes(), expected.modes(), atol=1e-5)


@pytest.mark.parametrize(
    ("log_density", "message"),
    [
        (np.zeros_like, "improper.*inf"),
        (lambda x: -np.log1p(np.abs(x)), "improper.*inf"),
        (lambda x: np.where(x > 0, -np.log(x) - x, -np.inf), "improper.*towards 0"),
        (lambda x: np.where(x > 0, -np.log1p(-x), -np.inf), "improper.*towards 1"),
        (lambda x: np.logaddexp(-(x**2), -500), "improper"),
        (lambda x: -np.logaddexp(0, x), "improper.*-inf"),
        (lambda x: np.where(x > 3, -np.log(x * np.log(x)), -np.inf), "improper"),
        (lambda x: np.full_like(x, np.nan), "zero or undefined"),
        (stats.norm(1e9, 1e-8).logpdf, "within rounding error"),
    ],
)
def test_refusals(log_density, message):
    with pytest.raises(ValueError, match=f"theta.*{message}"):
        posterior(log_density)


@pytest.mark.parametrize("nu", [1, 2, 3, 4])
def test_moments_exist_below_the_degrees_of_freedom(nu):
    found = posterior(stats.t(nu, 1).logpdf)
    for order in range(1, nu):
        assert_allclose(found.moment(order), stats.t(nu, 1).moment(order))
    with pytest.raises(ValueError, match="does not exist"):
        {1: found.mean, 2: found.std}.get(nu, lambda: found.moment(nu))()
    assert np.isnan(found.summary().loc["theta", "sd"]) == (nu <= 2)


def test_no_mean_when_the_median_is_astronomical():
    found = posterior(stats.invgamma(0.001, scale=0.001).logpdf)
    assert_allclose(found.cdf(1e200), stats.invgamma(0.001, scale=0.001).cdf(1e200))
    with pytest.raises(ValueError, match="does not exist"):
        found.mean()


def test_rounding_noise_of_huge_counts():
    found = posterior(lambda x: stats.poisson.logpmf([[10**10], [10**10 + 5]], x).sum(axis=0))
    assert_allclose([found.mean() - 1e10, found.std()], [3, 1e5 / 2**0.5], atol=10)


def test_central_moment_and_expectations():
    found = posterior(stats.gamma(4).logpdf)
    assert_allclose(found.moment(3, central=True), 8)
    assert_allclose(found.expect(lambda x: x > 2.5), stats.gamma(4).sf(2.5))
    assert_allclose(found.expect(lambda x: x**-3.5), np.exp(gammaln(0.5) - gammaln(4)))
    with pytest.raises(ValueError, match="does not exist"):
        found.expect(np.exp)


@pytest.mark.parametrize(
    ("name", "mode", "region"),
    [
        ("normal", 0, [[-1.6448536, 1.6448536]]),
        ("poles", 1, [[0, stats.arcsine.ppf(0.45)], [stats.arcsine.ppf(0.55), 1]]),
        ("flat", 3.5, [[2.15, 4.85]]),
        ("kink", -3.3, [[-3.3 - 2 * np.log(10), -3.3 + 2 * np.log(10)]]),
        ("jump", 123.4, [[123.4, 123.4 + 0.01 * np.log(10)]]),
        ("jump at zero", 0, [[0, 1.6448536]]),
        ("vague gamma", 0, [[0, KNOWN["vague gamma"].ppf(0.9)]]),
    ],
)
def test_modes_and_regions(name, mode, region):
    found = posterior(KNOWN[name].logpdf)
    assert_allclose(found.mode(), mode, atol=1e-8)
    assert_allclose(found.hpd(0.9), region, atol=1e-7)
    assert_allclose(found.eti(0.9), KNOWN[name].interval(0.9))


def test_region_on_a_step_takes_the_high_part_whole():
    found = posterior(lambda x: stats.uniform.logpdf(x, 0, 10) + np.log(1 + 10 * (x > 9)))
    assert_allclose(found.hpd(0.75), [[5, 10]], atol=1e-7)


def test_interior_pole():
    found = posterior(lambda x: -0.5 * np.log(np.abs(x - 3)) + stats.uniform.logpdf(x, 2, 2))
    assert_allclose(found.log_evidence, betaln(0.5, 1))
    assert_allclose(found.hpd(0.5), [[2.75, 3.25]])
    assert found.mode() == 3


def test_shapes_limits_and_bad_arguments():
    found = posterior(stats.beta(2, 3).logpdf)
    assert_allclose(found.cdf([[-np.inf, -1], [np.nan, np.inf]]), [[0, 0], [np.nan, 1]])
    assert_allclose(found.quantile([0, 1]), [0, 1])
    assert found.pdf(2) == 0
    assert isinstance(found.cdf(0), float)
    for call in (found.hpd, found.eti, found.quantile, found.moment):
        with pytest.raises(ValueError, match="must"):
            call(95.0)


def test_zero_crossings():
    def residuals(x):
        return [x - 2.5, np.column_stack([np.exp(x) - 1e6, x**2 - 9, np.ones_like(x)])]

    grid = np.array([-100.0, -1, 1, 10, 100])
    roots = zero_crossings(residuals, grid, limit=10, batch=2)
    assert_allclose(np.sort(roots), [-3, 2.5, 3, np.log(1e6)])
