"""Priors to test, and slow, obvious references for them."""

import math
from functools import cache

import numpy as np
from scipy import special, stats

import pymc_bnp as bnp
from pymc_bnp.exact import set_partitions
from tests.monte_carlo import STANDARD_ERRORS

QUADRATURE_ERROR = 1e-9


def from_reference(specification):
    parameters = dict(specification)
    family = getattr(bnp, parameters.pop("prior"))
    if "rate" in parameters:
        parameters["components"] = stats.poisson(parameters.pop("rate"), loc=1)
    return family(**parameters)


def pitman_yor_log_v(theta, sigma):
    def log_v(n, k):
        opened = (k - 1) * math.log(sigma) + math.lgamma(theta / sigma + k)
        opened -= math.lgamma(theta / sigma + 1)
        return opened - math.lgamma(theta + n) + math.lgamma(theta + 1)

    return log_v


def two_concentrations(n, k):
    """An even mixture of two Dirichlet processes, which is in no named family."""
    first, second = (k * math.log(a) + math.lgamma(a) - math.lgamma(a + n) for a in (0.3, 6.0))
    return np.logaddexp(first, second) - math.log(2)


def generalized_gamma_density(sigma, tilt):
    return lambda x: x ** (-1 - sigma) * np.exp(-tilt * x) / special.gamma(1 - sigma)


def beta_process_density(x):
    return np.where(x < 1, (1 - x) ** -0.5 / x, 0)


def gapless(block):
    return 1.5 * 0.4 ** (np.ptp(block) + 1 - len(block)) * (1 + block[0])


NAMED = {
    "dirichlet": lambda: bnp.DirichletProcess(1.7),
    "pitman-yor": lambda: bnp.PitmanYor(1.0, 0.25),
    "negative-concentration": lambda: bnp.PitmanYor(-0.2, 0.5),
    "stable": lambda: bnp.NormalizedStable(0.4),
    "generalized-gamma": lambda: bnp.NormalizedGeneralizedGamma(0.7, 0.4, 2.0),
    "poisson-components": lambda: bnp.MixtureOfFiniteMixtures(stats.poisson(3, loc=1), 0.6),
    "bounded-components": lambda: bnp.MixtureOfFiniteMixtures(stats.randint(2, 5), 2.0),
    "heavy-components": lambda: bnp.MixtureOfFiniteMixtures(stats.zipf(1.2), 1.5),
    "gnedin": lambda: bnp.Gnedin(0.3),
}
CONSISTENT = NAMED | {
    "gibbs": lambda: bnp.GibbsType(0.0, two_concentrations),
    "levy": lambda: bnp.NormalizedLevy(lambda x: x**-1.3 / (1 + x), 0.8),
    "bounded-levy": lambda: bnp.NormalizedLevy(beta_process_density, 2.0),
}
ALL = CONSISTENT | {
    "by-size": lambda: bnp.ProductPartition(lambda size: 0.7 * size**2, by_size=True),
    "by-members": lambda: bnp.ProductPartition(gapless),
}


@cache
def build(name):
    return ALL[name]()


@cache
def enumerated(name, n):
    labels, prior = set_partitions(n), build(name)
    log_prob = cache(prior.log_prob)
    if prior.exchangeable:
        # Partitions with the same sizes share one evaluation.
        sizes = [np.sort(np.bincount(row)) for row in labels]
        return labels, np.exp([log_prob(tuple(np.repeat(range(len(s)), s))) for s in sizes])
    return labels, np.exp([log_prob(tuple(row)) for row in labels])


def assert_independent_mean(draws, expected):
    """Check the means of independent draws, which lie along the first axis."""
    draws, expected = np.asarray(draws), np.asarray(expected)
    spread = draws.std(axis=0)
    if draws.dtype == bool:
        spread = np.sqrt(expected * (1 - expected) + 1 / len(draws))
    allowed = STANDARD_ERRORS * spread / np.sqrt(len(draws)) + QUADRATURE_ERROR
    means = draws.mean(axis=0)
    assert np.all(np.abs(means - expected) <= allowed), f"{means} != {expected} +- {allowed}"


def law_of(urn, labels):
    """The probabilities that an urn gives to these partitions, which must be all of them."""

    def log_cohesion(block):
        if urn.log_cohesion_of_block:
            return urn.log_cohesion_of_block(block)
        if not urn.is_gibbs:
            return urn.log_cohesion_of_size[len(block)]
        return np.log(special.poch(1 - urn.discount, len(block) - 1))

    def log_weight(row):
        return sum(urn.log_new[j] + log_cohesion(np.flatnonzero(row == j)) for j in set(row))

    return special.softmax([log_weight(row) for row in labels])
