"""Redrawing the columns that much of a cluster lacks.

To draw gaps given the atom, and the atom given the gaps, is slow there: each holds the other in
place. But under some base measures, the normal-inverse-Wishart among them, the law of some columns
given the others is independent of the others' own law. Rows that lack all those columns then say
nothing about it, so an atom drawn without these rows gives their gaps an exact Gibbs update.
"""

from typing import Any, NamedTuple

import numpy as np

from pymc_bnp._numba.blocks import copy
from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp._numba.lanes import WIDTH

Array = np.ndarray


class GappedClusters(NamedTuple):
    """Clustered points with drawn gaps. Their atoms are integrated out."""

    x: Array
    filled: Array
    """The blocks of ``x``, with the gaps drawn."""
    gaps: Array
    """The points that have any."""
    labels: Array
    sizes: Array
    known: Array
    """The statistics of any members that are not among the points."""
    stats: Array
    """Those of all the members, which are kept up to date."""


@jit
def redraw_sparse_columns(
    family: Any, hyper: Array, n_atom: int, clusters: GappedClusters, rng: Any
) -> None:
    """Visit the columns of each cluster at random: the more of one it lacks, the likelier."""
    x, filled, atom = clusters.x, clusters.filled, np.empty((1, n_atom))
    counts = np.zeros((len(clusters.sizes), x.shape[1]), np.int64)
    for point in clusters.gaps:
        block, i = divmod(point, WIDTH)
        for c in range(x.shape[1]):
            is_drawn = np.isnan(x[block, c, i]) and not np.isnan(filled[block, c, i])
            counts[clusters.labels[point], c] += is_drawn
    # Each cluster's members, as a list that is linked backwards.
    last, previous = np.full(len(counts), -1), np.empty(len(clusters.labels), np.int64)
    for point, k in enumerate(clusters.labels):
        previous[point], last[k] = last[k], point
    columns = np.empty(x.shape[1], np.bool_)
    for k, lacking in enumerate(counts):
        covered, members = 0, (last[k], previous)
        for c, count in enumerate(lacking):
            if count in (0, covered) or rng.random() > (count / clusters.sizes[k]) ** 2:
                continue
            # Columns that are missing together hold each other in place too.
            for other in range(len(columns)):
                columns[other] = lacking[other] >= count
            if _redraw(family, hyper, atom, clusters, members, columns, rng) == count:
                covered = count
                continue
            for other in range(len(columns)):
                columns[other] = other == c
            _redraw(family, hyper, atom, clusters, members, columns, rng)


@jitable
def _redraw(
    family: Any, hyper: Array, atom: Array, clusters: Any, members: Any, columns: Array, rng: Any
) -> int:
    """Redraw the marked columns in a cluster's members that lack them all, and count those."""
    (point, previous), x, filled = members, clusters.x, clusters.filled
    k = clusters.labels[point]
    rows, count = np.empty(clusters.sizes[k], np.int64), 0
    # The others are added up afresh: to subtract values that can be huge would leave errors.
    stats, zeros = clusters.stats[k : k + 1], np.zeros(WIDTH, np.int32)
    copy(clusters.known[k], stats[0])
    while point >= 0:
        block, i = divmod(point, WIDTH)
        if _lacks(x[block], i, columns):
            rows[count] = point
            count += 1
        else:
            family.accumulate(hyper, stats, filled[block], zeros, i, i + 1, 1.0)
        point = previous[point]
    family.draw_atoms(hyper, stats, zeros[:1], atom, rng)
    given = np.empty(x.shape[1:])
    for point in rows[:count]:
        block, i = divmod(point, WIDTH)
        for c in range(len(columns)):
            given[c, i] = np.nan if columns[c] else filled[block, c, i]
        family.fill(hyper, atom[0], given, i, filled[block], rng)
        family.accumulate(hyper, stats, filled[block], zeros, i, i + 1, 1.0)
    return count


@jitable
def _lacks(x: Array, i: int, columns: Array) -> bool:
    for c in range(len(columns)):  # noqa: SIM110 (numba has no generators)
        if columns[c] and not np.isnan(x[c, i]):
            return False
    return True
