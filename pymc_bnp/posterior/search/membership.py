"""Which cluster of an estimate each item lies with, draw by draw."""

import numpy as np

from pymc_bnp.posterior.search import loops
from pymc_bnp.posterior.search.draws import Draws


def membership(draws: Draws, labels: np.ndarray) -> np.ndarray:
    """Return the (item, cluster + 1) shares of the draws. The last column is for lying alone."""
    shares = np.zeros((draws.n_items, labels.max() + 2))
    loops.tally_over_blocks(draws.codes, draws.offsets, labels, _votes(draws, labels), shares)
    shares /= draws.n_draws
    return shares


def certainty(draws: Draws, labels: np.ndarray) -> np.ndarray:
    """Return the share of the draws in which each item lies with its own cluster."""
    votes = _votes(draws, labels)
    return draws.average(votes == np.arange(len(votes))[:, None], labels)


def _votes(draws: Draws, labels: np.ndarray) -> np.ndarray:
    """For an item of each (cluster, block), name the cluster with the most of its mates.

    Ties go to its own cluster, and then to the first.
    """
    overlaps = draws.overlaps(labels).astype(np.int32)
    n_clusters, blocks = len(overlaps), np.arange(draws.n_blocks)
    leader = overlaps.argmax(axis=0)
    others = overlaps.copy()
    others[leader, blocks] = 0
    runner_up = others.argmax(axis=0)
    votes = np.empty_like(overlaps)
    for k, size in enumerate(np.bincount(labels)):
        rival = np.where(leader == k, runner_up, leader)
        rival_count = np.where(leader == k, others[runner_up, blocks], overlaps[leader, blocks])
        votes[k] = np.where(overlaps[k] - 1 >= rival_count, k, rival)
        votes[k, draws.block_sizes == 1] = k if size == 1 else n_clusters
    return votes
