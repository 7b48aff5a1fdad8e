"""A Gibbs sweep over the clusters of a franchise's whole tables, given the atoms.

Row by row, a group would take very long to trade one cluster for another that is much like it.
"""

import math

import numpy as np

from pymc_bnp._numba.jit import jitable
from pymc_bnp._numba.numerics import draw_index
from pymc_bnp.samplers.franchise.state import (
    Franchise,
    borrowed,
    count_tables,
    draw,
    is_first_at_table,
    log_new_cluster,
)
from pymc_bnp.samplers.general.density import State

Array = np.ndarray


@jitable
def move_tables(
    franchise: Franchise, state: State, offered: Array, scores: Array, chance: float
) -> int:
    """Redraw each table's cluster as `sweep_labels` does an item's, and return the most met.

    ``scores`` are the (offered slot, item) log likelihoods. It leaves the tables counted.
    """
    franchise, (labels, _, sizes) = borrowed(franchise), state
    count_tables(franchise, labels, len(sizes))
    now, clusters = franchise.now[0], franchise.slots
    numbers, first_rows, totals = _add_by_table(franchise, scores)
    places, k = np.empty(len(totals), np.int64), 0
    for slot in offered:
        k += sizes[slot] > 0
    most_clusters = k
    for table, log_odds in enumerate(totals):
        slot = labels[first_rows[table]]
        size = franchise.tables[franchise.rows[first_rows[table]].table].n_rows
        sizes[slot] -= size
        clusters[slot].n_tables -= 1
        k -= sizes[slot] == 0
        log_new = log_new_cluster(franchise, k) - math.log(chance * (len(sizes) - k))
        is_possible = False
        for row, other in enumerate(offered):
            served = clusters[other].n_tables
            log_odds[row] += math.log(served - now.shared_discount) if served else log_new
            is_possible |= log_odds[row] > -np.inf
        slot = places[table] = offered[draw_index(log_odds, draw(now))] if is_possible else slot
        k += sizes[slot] == 0
        sizes[slot] += size
        clusters[slot].n_tables += 1
        most_clusters = max(most_clusters, k)
    for item in range(len(labels)):
        labels[item] = places[numbers[franchise.rows[item].table]]
    return most_clusters


@jitable
def _add_by_table(franchise: Franchise, scores: Array) -> tuple[Array, Array, Array]:
    """Number the tables in order. Return the numbers, their first rows, and their total scores."""
    now, count = franchise.now[0], 0
    numbers, first_rows = np.empty(scores.shape[1], np.int64), np.empty(now.n_tables, np.int64)
    totals = np.zeros((now.n_tables, len(scores)))
    now.mark += 1
    for item in range(scores.shape[1]):
        table = franchise.rows[item].table
        if is_first_at_table(franchise, item):
            numbers[table], first_rows[count] = count, item
            count += 1
        for row in range(len(scores)):
            totals[numbers[table], row] += scores[row, item]
    return numbers, first_rows, totals
