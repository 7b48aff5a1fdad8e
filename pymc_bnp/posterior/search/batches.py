"""Searching among many clusters, a few at a time.

A cluster's cost depends on its own items alone, so the items of a batch of clusters are a problem
of their own. Its tables stay small, where the whole problem's grow as the clusters' square.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet

from pymc_bnp.posterior.search.draws import Draws, by_size, members
from pymc_bnp.posterior.search.membership import leaders

BATCH_LOAD = 16
"""In clusters. A lone item costs the search less, and counts as a fraction of one."""
LONE_LOAD = 1 / 8
LINKING_DRAWS = 64
MAX_ROUNDS = 8
EFFORT_TO_MERGE, EFFORT_IN_BATCH, EFFORT_ON_WHOLE = 0.02, 0.3, 0.6

Solver = Callable[[Draws, np.ndarray, int, float], np.ndarray]
"""From draws, a start, a cap and a share of the usual effort, to labels that are no worse."""


def refine(
    draws: Draws,
    labels: np.ndarray,
    max_clusters: int,
    solve: Solver,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> np.ndarray:
    """Improve each batch of related clusters, and regroup them, until nothing changes."""
    # Clusters first only merge. In a batch, the parts of a wide one might do better dissolved.
    may_open = False
    for done in range(MAX_ROUNDS):
        before, batches = labels, members(_batches(draws, labels, rng)[labels])
        if len(batches) == 1 and labels.max() < BATCH_LOAD:
            return solve(draws, labels, max_clusters, EFFORT_ON_WHOLE)
        labels, used, spare = before.copy(), 0, max_clusters - before.max() - 1
        for position, items in enumerate(batches):
            report((done + position / len(batches)) / MAX_ROUNDS)
            start = by_size(before[items])
            part, count = Draws.from_array(draws.codes[items].T), start.max() + 1
            limits = (count + spare, EFFORT_IN_BATCH) if may_open else (count, EFFORT_TO_MERGE)
            found = solve(part, start, *limits)
            labels[items] = used + found
            used, spare = used + found.max() + 1, spare + start.max() - found.max()
        labels = by_size(labels)
        if may_open and np.array_equal(labels, before):
            break
        may_open = may_open or labels.max() >= before.max() / 2
    return labels


def _batches(draws: Draws, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each cluster a batch. The links that carry most of a cluster's items are kept first."""
    sizes = np.bincount(labels)
    cells = draws.sample(LINKING_DRAWS, rng).overlaps(labels).tocoo()
    pairs = cells.row, leaders(cells)[0][cells.col]
    links = sparse.coo_array((cells.data / sizes[cells.row], pairs))
    links.sum_duplicates()
    # Chance moves the borders between batches from one round to the next.
    order = np.argsort(-links.data * rng.exponential(size=links.nnz))
    groups, loads = DisjointSet(range(len(sizes))), np.where(sizes > 1, 1, LONE_LOAD)
    for a, b in zip(links.row[order].tolist(), links.col[order].tolist(), strict=True):
        a, b = groups[a], groups[b]
        if a != b and loads[a] + loads[b] <= BATCH_LOAD:
            groups.merge(a, b)
            loads[[a, b]] = loads[a] + loads[b]
    roots, group = np.unique([groups[k] for k in range(len(sizes))], return_inverse=True)
    # Small groups share a batch, which spares calls.
    packed = (loads[roots].cumsum() - loads[roots]) // (BATCH_LOAD / 2)
    return np.unique(packed, return_inverse=True)[1][group]
