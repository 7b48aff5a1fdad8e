"""Awkward densities with known answers, as plain NumPy functions."""

import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import logsumexp

from pymc_bnp import datasets
from pymc_bnp.exact import ExactPosterior
from pymc_bnp.scalar.survey import Target
from tests.monte_carlo import STANDARD_ERRORS

INTERPRETED = {"mode": "FAST_COMPILE"}

KNOWN = {
    "normal": stats.norm(0, 1),
    "tiny": stats.norm(3e-40, 1e-41),
    "huge": stats.norm(-2e50, 1e49),
    "far and narrow": stats.norm(1e9, 0.01),
    "poles": stats.beta(0.5, 0.5),
    "steep poles": stats.beta(0.05, 0.1),
    "shifted pole": stats.gamma(0.3, loc=7),
    "vague gamma": stats.gamma(0.01, scale=100),
    "cauchy": stats.cauchy(40, 0.001),
    "barely a variance": stats.t(2.05),
    "barely proper": stats.pareto(0.02),
    "flat": stats.uniform(2, 3),
    "flat top": stats.trapezoid(0.2, 0.7),
    "kink": stats.laplace(-3.3, 2),
    "jump": stats.expon(123.4, 0.01),
    "jump at zero": stats.halfnorm(),
    "lognormal": stats.lognorm(4),
    "double exponential tail": stats.gumbel_r(5, 2),
}


def target(log_density):
    return Target(np.errstate(all="ignore")(log_density))


def posterior(log_density, **kwargs):
    return ExactPosterior(target(log_density), "theta", **kwargs)


def normal_mixture(weights, means, sds):
    return lambda x: logsumexp(stats.norm.logpdf(x[:, None], means, sds), b=weights, axis=1)


def assert_follows(draws, cdf):
    """A Kolmogorov–Smirnov test, at the level of the suite's other comparisons."""
    assert stats.kstest(np.ravel(draws), cdf).pvalue > 2 * stats.norm.sf(STANDARD_ERRORS)


def cauchy_model():
    with pm.Model() as model:
        y = pm.Data("data", datasets.tabasco()["rainfall_mm"].to_numpy())
        pm.Cauchy("y", pm.HalfFlat("theta"), 1, observed=y)
    return model
