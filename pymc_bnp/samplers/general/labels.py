"""A Gibbs sweep over the labels, with auxiliary atoms standing in for the base measure.

As in Neal's (2000) algorithm 8, an item opens a new cluster by taking an atom drawn from the base
measure. Here all the items of a sweep share those atoms, so that one table of likelihoods serves
it. Each empty slot is offered with probability p. Given the slots on offer, a labelling with K
clusters among S slots has probability proportional to its posterior times p^(-K) (S - K)! / S!,
so each empty slot has the urn's weight for a new cluster divided by p (S - K). A cluster that
empties stays on offer with its atom, and none needs replacing.

Grouped items take their weights from the franchise, and its tables move too.
"""

import math

import numpy as np

from pymc_bnp._numba.jit import jitable
from pymc_bnp._numba.numerics import exp
from pymc_bnp.samplers.allocation import (
    Allocation,
    add,
    log_join,
    log_join_of_size,
    log_new,
    remove,
)
from pymc_bnp.samplers.franchise.rows import join_weight, leave, new_table_weights, sit
from pymc_bnp.samplers.franchise.state import Franchise, borrowed
from pymc_bnp.samplers.general.density import Density, State, copy_atom, draw, score_items
from pymc_bnp.samplers.general.tables import move_tables
from pymc_bnp.samplers.profile import affinities, affinity, draw_atoms, fill_gaps, renew_affinities


@jitable
def offer_slots(
    state: State, chance: float, base_draws: np.ndarray, used: np.ndarray, stream: np.ndarray
) -> np.ndarray:
    """Return the occupied slots and a random few of the others, to which it gives new atoms."""
    sizes = state.sizes
    offered, count = np.empty(len(sizes), np.int64), 0
    for slot in range(len(sizes)):
        if not sizes[slot]:
            if draw(stream) >= chance:
                continue
            copy_atom(base_draws, used[0], state.atoms, slot)
            used[0] += 1
        offered[count] = slot
        count += 1
    return offered[:count]


@jitable
def _to_likelihood_ratios(table: np.ndarray) -> None:
    """Turn log likelihoods into ratios to each item's largest."""
    n_slots, n_items = table.shape
    top = np.empty(n_items)
    for item in range(n_items):
        top[item] = table[0, item]
    for row in range(n_slots):
        for item in range(n_items):
            top[item] = table[row, item] if table[row, item] > top[item] else top[item]
    for row in range(n_slots):
        for item in range(n_items):
            table[row, item] = exp(table[row, item] - top[item])


@jitable
def join_weights(allocation: Allocation, n_items: int) -> np.ndarray:
    """Tabulate the weight of joining m others, or 1 if that depends on who they are."""
    weights = np.empty(n_items)
    for size in range(n_items):
        weights[size] = (
            1.0 if allocation.by_members else math.exp(log_join_of_size(allocation, size))
        )
    return weights


@jitable
def sweep_labels(
    density: Density,
    allocation: Allocation,
    franchise: Franchise | None,
    weights: np.ndarray,
    state: State,
    offered: np.ndarray,
    chance: float,
    scans: int,
    stream: np.ndarray,
) -> int:
    """Redraw each label among the slots on offer, and return the most clusters met on the way."""
    labels, sizes = state.labels, state.sizes
    ratios, most_clusters = score_items(density, state, offered), 0
    if franchise is not None:
        seats, most_clusters = (
            borrowed(franchise),
            move_tables(franchise, state, offered, ratios, chance),
        )
    _to_likelihood_ratios(ratios)
    draw_atoms(allocation.profile, labels, sizes)
    by_covariates = affinities(allocation.profile, sizes, offered)
    cumulative, n_clusters = np.empty(len(offered)), 0
    for slot in offered:
        n_clusters += sizes[slot] > 0
    most_clusters, known, new_weight = max(most_clusters, n_clusters), -1, 0.0
    position = -1
    for _ in range(scans * len(labels)):
        item = position = position + 1 if position + 1 < len(labels) else 0
        if franchise is not None:
            item = seats.members[position]
            leave(seats, labels, item)
        chosen = labels[item]
        n_clusters -= remove(allocation, labels, sizes, item)
        if franchise is not None:
            new_weight, factor = new_table_weights(seats, n_clusters)
            new_weight /= chance * (len(sizes) - n_clusters)
        elif known != n_clusters < len(sizes):
            known = n_clusters
            share = weights[0] / (chance * (len(sizes) - n_clusters))
            new_weight = math.exp(log_new(allocation, n_clusters)) * share
        total = 0.0
        for row in range(len(offered)):
            slot = offered[row]
            weight = weights[sizes[slot]] if sizes[slot] else new_weight
            if franchise is not None:
                weight = join_weight(seats, slot, factor) if sizes[slot] else new_weight
            elif allocation.by_members:
                weight *= math.exp(log_join(allocation, labels, item, slot, sizes[slot]))
            total += weight * ratios[row, item] * affinity(by_covariates, row, item, sizes[slot])
            cumulative[row] = total
        # The item stays if its block is impossible without it, or if every weight underflows.
        if 1e-280 < total < np.inf:
            level, row = draw(stream) * total, 0
            for other in range(len(offered) - 1):
                row += cumulative[other] <= level
            chosen = offered[row]
        if add(allocation, labels, sizes, item, chosen):
            n_clusters += 1
            most_clusters = max(most_clusters, n_clusters)
            renew_affinities(allocation.profile, by_covariates, offered, chosen)
        if franchise is not None:
            sit(seats, labels, item, chosen, factor)
    fill_gaps(allocation.profile, labels)
    return most_clusters
