"""Exact posteriors of small problems, by summing over every partition."""

from functools import cache

import numpy as np
from scipy.special import softmax

from pymc_bnp.exact import set_partitions


def blocks_of(labels):
    return [tuple(np.flatnonzero(labels == k)) for k in range(labels.max() + 1)]


def log_joint(prior, n, log_marginal, cap=None):
    """Return the partitions, and for each its log prior plus ``log_marginal`` of its blocks."""
    partitions = set_partitions(n)
    partitions = partitions[partitions.max(axis=1) < (cap or n)]
    of_block = cache(lambda block: log_marginal(list(block)))
    logs = [prior.log_prob(z) + sum(map(of_block, blocks_of(z))) for z in partitions]
    return partitions, np.array(logs)


def summarize(partitions, probabilities):
    """Return a case for `assert_partitions`."""
    n = partitions.shape[1]
    together = partitions[:, :, None] == partitions[:, None, :]
    return {
        "n_clusters_pmf": np.bincount(partitions.max(axis=1), probabilities, minlength=n),
        "similarity": np.tensordot(probabilities, together, 1),
    }


def posterior(prior, n, log_marginal, cap=None, least=1):
    partitions, logs = log_joint(prior, n, log_marginal, cap)
    logs[partitions.max(axis=1) + 1 < least] = -np.inf
    return summarize(partitions, softmax(logs))
