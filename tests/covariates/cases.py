"""Small problems whose posterior is known by summing over all partitions."""

from functools import cache

import numpy as np
import pymc as pm
from scipy import special, stats

import pymc_bnp as bnp
from tests.monte_carlo import reference
from tests.partition.enumeration import blocks_of

NORMAL, BINARY = reference("covariates")
X = np.array(NORMAL["x"], float)


def made(module, description):
    kind, *_ = description
    return getattr(module, description[kind])(**{k: v for k, v in description.items() if k != kind})


X_KERNEL, Y_KERNEL = (made(bnp.kernels, NORMAL[key]) for key in ("covariate_kernel", "kernel"))


def prior_of(case):
    return bnp.CovariateDependent(X, made(bnp, case["prior"]), X_KERNEL)


def sample(draws=1500, tune=200, chains=2, **options):
    quiet = {"progressbar": False, "compute_convergence_checks": False}
    return pm.sample(draws, tune=tune, chains=chains, cores=1, random_seed=1, **quiet, **options)


def normal_evidence(kernel, values):
    """A multivariate t, of the values that are not missing."""
    values = np.asarray(values)[~np.isnan(values)]
    shape = kernel.b / kernel.a * (np.eye(len(values)) + 1 / kernel.kappa)
    centre = np.full(len(values), kernel.mu)
    return stats.multivariate_t(centre, shape, 2 * kernel.a).logpdf(values) if len(values) else 0.0


def binary_evidence(y):
    logits, weights = np.polynomial.hermite_e.hermegauss(80)
    chances, y = special.expit(2 * logits), y[~np.isnan(y)]
    return np.log(weights @ (chances ** y.sum() * (1 - chances) ** (1 - y).sum()) / weights.sum())


@cache
def _partitions(prior, n):
    partitions = bnp.set_partitions(n)
    return [(prior.log_prob(labels), blocks_of(labels)) for labels in partitions]


def log_evidence(prior, x, y, response_evidence):
    """Of the joint model. A missing response leaves only the row's covariate."""
    x, y = np.asarray(x), np.asarray(y, float)

    @cache
    def of_block(block):
        return normal_evidence(X_KERNEL, x[[*block]]) + response_evidence(y[[*block]])

    terms = [first + sum(map(of_block, blocks)) for first, blocks in _partitions(prior, len(x))]
    return special.logsumexp(terms)


def left_out(prior, x, y, response_evidence, row):
    """Return p(y[row] | the other responses, and all covariates)."""
    without = np.where(np.arange(len(y)) == row, np.nan, y)
    whole = log_evidence(prior, x, y, response_evidence)
    return np.exp(whole - log_evidence(prior, x, without, response_evidence))
