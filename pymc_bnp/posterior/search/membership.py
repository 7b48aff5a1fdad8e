"""Which cluster of an estimate each item lies with, draw by draw."""

import numpy as np
from scipy import sparse

from pymc_bnp.posterior.search import loops
from pymc_bnp.posterior.search.draws import Draws, members

SPLIT_SHARE = 0.2
"""How much of a cluster must lie in smaller pieces for a draw to split it."""


def membership(draws: Draws, labels: np.ndarray) -> np.ndarray:
    """Return the (item, cluster + 1) shares of the draws. The last column is for lying alone."""
    return _tally(draws, labels, own_only=False)


def certainty(draws: Draws, labels: np.ndarray) -> np.ndarray:
    """Return the share of the draws in which each item lies with its own cluster."""
    return _tally(draws, labels, own_only=True)[:, 1]


def wholeness(draws: Draws, labels: np.ndarray) -> np.ndarray:
    """Return each cluster's cohesion and its chance of being split, as a (2, cluster) array.

    The cohesion is the mean share of its items in the largest piece that a draw leaves of it. Items
    that stray to other clusters do not split it: only pieces that it leads do.
    """
    overlaps = draws.overlaps(labels)
    leader, _ = leaders(overlaps.tocoo())
    draw_of = np.arange(draws.n_draws).repeat(draws.n_clusters)
    found = []
    for k, size in enumerate(np.bincount(labels)):
        row = slice(*overlaps.indptr[k : k + 2])
        blocks, counts = overlaps.indices[row], overlaps.data[row]
        largest, own = np.zeros(draws.n_draws, counts.dtype), counts * (leader[blocks] == k)
        np.maximum.at(largest, draw_of[blocks], counts)
        apart = np.bincount(draw_of[blocks], own) - largest
        found.append((largest.mean() / size, np.mean(apart >= SPLIT_SHARE * size)))
    return np.transpose(found)


def leaders(overlaps: sparse.coo_array) -> tuple[np.ndarray, np.ndarray]:
    """Return the first cluster with the most items of each block, and how many it has."""
    n_clusters, n_blocks = overlaps.shape
    keys = np.zeros(n_blocks, np.int64)
    reversed_rows = n_clusters - 1 - overlaps.row
    np.maximum.at(keys, overlaps.col, overlaps.data.astype(np.int64) * n_clusters + reversed_rows)
    return n_clusters - 1 - keys % n_clusters, keys // n_clusters


def _tally(draws: Draws, labels: np.ndarray, own_only: bool) -> np.ndarray:
    """In each draw, an item votes for the cluster with the most of its mates.

    Ties go to its own cluster, and then to the first.
    """
    overlaps = draws.overlaps(labels)
    cells = overlaps.tocoo()
    leader, lead = leaders(cells)
    cells.data = np.where(leader[cells.col] == cells.row, 0, cells.data)
    runner_up, second = leaders(cells)
    shares = np.zeros((draws.n_items, 2 if own_only else labels.max() + 2))
    votes = np.empty(draws.n_blocks, np.uint32)
    for k, items in enumerate(members(labels)):
        row = slice(*overlaps.indptr[k : k + 2])
        blocks, counts = overlaps.indices[row], overlaps.data[row]
        leads = leader[blocks] == k
        rival = np.where(leads, runner_up[blocks], leader[blocks])
        choice = np.where(counts > np.where(leads, second[blocks], lead[blocks]), k, rival)
        choice[draws.block_sizes[blocks] == 1] = k if len(items) == 1 else overlaps.shape[0]
        votes[blocks] = choice == k if own_only else choice
        loops.tally_over_blocks(draws.codes, draws.offsets, items, votes, shares)
    shares /= draws.n_draws
    return shares
