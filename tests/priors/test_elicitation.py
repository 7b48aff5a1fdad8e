import re

import numpy as np
import pytest
from scipy import integrate, stats

import pymc_bnp as bnp
from pymc_bnp.priors import elicit, elicit_concentration
from tests.priors.cases import generalized_gamma_density


@pytest.mark.parametrize(
    ("family", "std", "fixed"),
    [
        (bnp.DirichletProcess, None, {}),
        (bnp.NormalizedStable, None, {}),
        (bnp.Gnedin, None, {}),
        (bnp.PitmanYor, None, {"discount": 0.7}),
        (bnp.PitmanYor, None, {"concentration": -0.4}),
        (bnp.PitmanYor, 5.0, {}),
        (bnp.PitmanYor, 12.0, {}),
        (bnp.NormalizedGeneralizedGamma, 3.5, {}),
        (bnp.MixtureOfFiniteMixtures, None, {}),
        (bnp.MixtureOfFiniteMixtures, None, {"components": stats.poisson(12, loc=1)}),
        (bnp.MixtureOfFiniteMixtures, 2.35, {}),
        (bnp.NormalizedLevy, None, {"levy_density": generalized_gamma_density(0.2, 1.0)}),
    ],
)
def test_elicited_priors_have_the_wanted_moments(family, std, fixed):
    n = 12 if family is bnp.NormalizedLevy else 50
    pmf, k = elicit(family, n, 8, std, **fixed).n_clusters_pmf(n), np.arange(1, n + 1)
    assert pmf @ k == pytest.approx(8)
    assert std is None or np.sqrt(pmf @ (k - 8) ** 2) == pytest.approx(std)


@pytest.mark.parametrize(("mean", "std", "discount"), [(6, 4, 0), (3, 5, 0), (20, 8, 0.3)])
def test_gamma_hyperprior(mean, std, discount):
    alpha, beta = elicit_concentration(60, mean, std, discount)

    def law(level):
        theta = max(stats.gamma.ppf(level, alpha) / beta, 1e-12)
        return bnp.PitmanYor(theta, discount).n_clusters_pmf(60)

    pmf, k = integrate.quad_vec(law, 0, 1, epsabs=1e-6)[0], np.arange(1, 61)
    assert (pmf @ k, np.sqrt(pmf @ (k - mean) ** 2)) == pytest.approx((mean, std), rel=1e-5)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda x: elicit(bnp.DirichletProcess, 50, x),
        lambda x: elicit(bnp.NormalizedGeneralizedGamma, 50, x, discount=0.5),
        lambda x: elicit(bnp.PitmanYor, 50, 8, std=x),
        lambda x: elicit_concentration(50, 8, std=x),
    ],
)
def test_unreachable_targets_get_the_true_range(attempt):
    with pytest.raises(ValueError, match="out of reach") as caught:
        attempt(0.5)
    low, high = map(float, re.search(r"between (\S+) and (\S+)\.$", str(caught.value)).groups())
    for inside in 1.01 * low, 0.99 * high:
        attempt(inside)
    for outside in 0.99 * low, 1.01 * high:
        with pytest.raises(ValueError, match="out of reach"):
            attempt(outside)


def test_targets_must_match_the_free_parameters():
    with pytest.raises(ValueError, match="elicit_concentration"):
        elicit(bnp.DirichletProcess, 50, 8, 3)
    with pytest.raises(ValueError, match="pass std or discount"):
        elicit(bnp.PitmanYor, 50, 8)
    with pytest.raises(TypeError, match="one of the classes"):
        elicit(bnp.DirichletProcess(1), 50, 8)
