"""Exact posteriors of PyMC models."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import betaln

import pymc_bnp as bnp
from tests.exact.cases import INTERPRETED, cauchy_model
from tests.monte_carlo import reference


def exact(variable):
    return bnp.exact_posterior(variable, compile_kwargs=INTERPRETED)


def assert_matches(found, known):
    levels = [0.01, 0.5, 0.9]
    assert_allclose(found.quantile(levels), known.ppf(levels), rtol=1e-7)
    assert_allclose([found.mean(), found.std()], [known.mean(), known.std()], rtol=1e-7)


def test_cauchy_references_outlive_a_change_of_data():
    cases, posteriors = reference("cauchy"), []
    with cauchy_model():
        for case in cases:
            pm.set_data({"data": case["y"]})
            posteriors.append(bnp.exact_posterior("theta"))
    for case, found in zip(cases, posteriors, strict=True):
        assert_allclose(
            [found.mean(), found.std(), found.mode(), *found.quantile([0.025, 0.5, 0.975])],
            [case["mean"], case["sd"], case["mode"], *case["quantiles"].values()],
            rtol=0,
            atol=0.01,
        )
        assert_allclose(found.hpd(0.95), case["hpd_95"], rtol=0, atol=0.01)
        assert len(found.modes()) == case["local_modes"]


def test_beta_bernoulli_with_a_pole_and_a_term_without_the_variable():
    with pm.Model():
        p = pm.Beta("p", 0.5, 0.5, shape=1)
        pm.Bernoulli("y", p, observed=[1, 1, 1])
        pm.Potential("constant", pt.constant(-7.0))
        found = exact(p)
    assert_matches(found, stats.beta(3.5, 0.5))
    assert_allclose(found.log_evidence, betaln(3.5, 0.5) - betaln(0.5, 0.5) - 7)
    assert found.mode() == 1


def test_normal_mean_of_many_observations():
    y = np.random.default_rng(1).normal(1e6, 2, 20_000)
    with pm.Model():
        pm.Normal("y", pm.Flat("mu"), 2, observed=y)
        found = bnp.exact_posterior("mu")
    assert_allclose(found.eti(0.9) - y.mean(), stats.norm(0, 2 / len(y) ** 0.5).interval(0.9), 1e-6)


def test_support_set_by_the_likelihood():
    with pm.Model():
        pm.Uniform("y", 0, pm.HalfFlat("top"), observed=[1.0, 7.25, 3.0, 2.0, 5.0])
        found = exact("top")
    assert_matches(found, stats.pareto(4, scale=7.25))
    assert found.mode() == found.hpd(0.5)[0, 0] == 7.25


def test_thin_support_among_many_observations():
    y = np.random.default_rng(1).uniform(7, 8, 5000)
    with pm.Model():
        centre = pm.Flat("centre")
        pm.Uniform("y", centre - 0.5, centre + 0.5, observed=y)
        found = bnp.exact_posterior(centre)
    assert_matches(found, stats.uniform(y.max() - 0.5, 1 - np.ptp(y)))


def test_transform_confines_the_variable():
    with pm.Model():
        assert_matches(
            exact(pm.Normal("x", transform=pm.distributions.transforms.log)), stats.halfnorm()
        )


def test_spike_far_from_every_number_in_the_model():
    with pm.Model():
        x = pm.Flat("x")
        spike = pm.logp(pm.Normal.dist(x**3, 1e-4), 5000) + np.log(3 * 5000 ** (2 / 3))
        pm.Potential("p", pt.logaddexp(spike, pm.logp(pm.Normal.dist(0, 100), x)))
        found = exact(x)
    assert_allclose(found.log_evidence, np.log(2))
    assert_allclose(found.mode(), 5000 ** (1 / 3))


def test_narrow_component_that_squares_nothing():
    with pm.Model():
        parts = [pm.Gamma.dist(mu=512.3, sigma=0.01), pm.Exponential.dist(0.001)]
        found = exact(pm.Mixture("x", [0.5, 0.5], parts))
    assert_allclose(found.mean(), (512.3 + 1000) / 2, rtol=1e-5)


def test_float32_variable_is_integrated_in_double_precision():
    with pm.Model():
        x = pm.Normal("x", dtype="float32")
        pm.Normal("y", x, 1, observed=np.float32([1, 2, 3]))
        assert_matches(exact(x), stats.norm(1.5, 0.5))


def test_improper_posterior():
    with pm.Model(), pytest.raises(ValueError, match="posterior of x is improper"):
        exact(pm.Flat("x"))


def test_unsuitable_variables():
    with pm.Model():
        x = pm.Normal("x")
        for variable, message in (
            (x, "other free variables: count, vector"),
            (pm.Poisson("count", 1), "count must be continuous"),
            (pm.Normal("vector", shape=3), r"shape \(3,\)"),
            (pm.Normal("y", observed=1.0), "y is not a free variable"),
            (pm.Deterministic("twice", 2 * x), "twice is not a free variable"),
            ("missing", "missing is not a free variable"),
        ):
            with pytest.raises(ValueError, match=message):
                bnp.exact_posterior(variable)
