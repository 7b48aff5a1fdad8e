"""New atoms for clusters with censored members, whose values are integrated out.

The drawn values and the atom hold each other in place, the more so the more members are censored.
So atoms are proposed from their posterior given all else, and one is chosen, among those and the
present one, by the probability of the bounds. A cluster beyond the end of a study then moves as
far as the base measure lets it.
"""

from typing import Any

import numpy as np

from pymc_bnp._numba.blocks import clear, copy, gather
from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp._numba.lanes import WIDTH
from pymc_bnp._numba.numerics import draw_index
from pymc_bnp.kernels.algebra.bounds import LOWER, is_censored
from pymc_bnp.kernels.algebra.gaps import GappedClusters

Array = np.ndarray

CANDIDATES = 8


@jit
def renew_censored_values(
    family: Any, hyper: Array, n_atom: int, clusters: GappedClusters, rng: Any
) -> None:
    """Redraw the censored values, and keep the statistics up to date. Labels are int32."""
    x, filled = clusters.x, clusters.filled
    rows, starts = _censored_by_cluster(clusters)
    for point in rows:  # with its lower bound, a point's value is not added up
        filled[point // WIDTH, LOWER, point % WIDTH] = x[point // WIDTH, LOWER, point % WIDTH]
    rest = np.empty(clusters.stats.shape)
    _add_up(family, hyper, clusters, rest)
    stats, atoms = np.empty((CANDIDATES, rest.shape[1])), np.empty((CANDIDATES, n_atom))
    slots = np.empty(CANDIDATES, np.int32)
    for k in range(len(rest)):
        own = rows[starts[k] : starts[k + 1]]
        if len(own):
            for slot in range(CANDIDATES):
                slots[slot] = slot
                copy(rest[k] if slot else clusters.stats[k], stats[slot])
            family.draw_atoms(hyper, stats, slots, atoms, rng)
            atom = atoms[draw_index(_log_masses(family, hyper, atoms, slots, x, own), rng.random())]
            for point in own:
                block, i = divmod(point, WIDTH)
                family.fill(hyper, atom, x[block], i, filled[block], rng)
    _add_up(family, hyper, clusters, clusters.stats)


@jitable
def _censored_by_cluster(clusters: GappedClusters) -> tuple[Array, Array]:
    """Return the censored points in order of their clusters, and where each cluster's start."""
    starts = np.zeros(len(clusters.stats) + 2, np.int64)
    for point in clusters.gaps:
        starts[clusters.labels[point] + 2] += is_censored(clusters.x[point // WIDTH], point % WIDTH)
    for k in range(1, len(starts)):
        starts[k] += starts[k - 1]
    rows = np.empty(starts[-1], np.int64)
    for point in clusters.gaps:
        if is_censored(clusters.x[point // WIDTH], point % WIDTH):
            rows[starts[clusters.labels[point] + 1]] = point
            starts[clusters.labels[point] + 1] += 1
    return rows, starts


@jitable
def _add_up(family: Any, hyper: Array, clusters: GappedClusters, stats: Array) -> None:
    for k in range(len(stats)):
        copy(clusters.known[k], stats[k])
    for block in range(len(clusters.filled)):
        labels = clusters.labels[block * WIDTH : (block + 1) * WIDTH]
        family.accumulate(hyper, stats, clusters.filled[block], labels, 0, len(labels), 1.0)


@jitable
def _log_masses(
    family: Any, hyper: Array, atoms: Array, slots: Array, x: Array, rows: Array
) -> Array:
    """Score the rows' bounds under each atom. In a product, that is the score less the others'."""
    totals, batch = np.empty(len(atoms)), np.empty((x.shape[1], WIDTH))
    clear(totals)
    for start in range(0, len(rows), WIDTH):
        some = rows[start : start + WIDTH]
        gather(x, some, batch)
        scores = np.empty((len(atoms), len(some)))
        for sign in 1.0, -1.0:
            family.log_densities(hyper, atoms, slots, batch, scores)
            for slot in slots:
                for score in scores[slot]:
                    totals[slot] += sign * score
            for i in range(WIDTH):
                batch[LOWER, i] = np.nan
    return totals
