"""The moves of one draw, in a single compiled call."""

import math
from typing import NamedTuple

import numpy as np

from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp.samplers.allocation import Allocation
from pymc_bnp.samplers.franchise.state import Franchise
from pymc_bnp.samplers.general.atoms import Geometry, propose_from_base, slice_atoms
from pymc_bnp.samplers.general.density import Density, State, copy_atom, draw, occupied
from pymc_bnp.samplers.general.labels import join_weights, offer_slots, sweep_labels
from pymc_bnp.samplers.general.split_merge import LAUNCH_SCANS, split_or_merge

WIDE_SLICES = 0.1
"""The share of slices that start as wide as the base measure, to find an atom's other modes."""


class Schedule(NamedTuple):
    """What a draw is made of."""

    sweeps: int
    split_merges: int
    launched: float
    """The share of split-merge proposals that search for two distinct atoms."""
    scans: int
    """Of the labels in a sweep. Those after the first need no evaluation of the model."""
    chance: float
    """That an empty slot is on offer in a sweep."""
    from_base: bool
    """Whether to propose whole atoms from the base measure too."""
    in_order: bool
    """Whether to end by numbering the clusters in order of first appearance."""


# The entries of a tally. A round is a sweep with its share of the split-merge proposals.
ROUNDS, BASE_DRAWS, MOST_CLUSTERS, ACCEPTED, CLUSTERS = range(5)


@jitable
def _put_in_order(state: State) -> None:
    labels, atoms, sizes = state
    before, new_slots, n_clusters = atoms.copy(), np.empty(len(sizes), np.int64), 0
    for slot in range(len(sizes)):
        new_slots[slot], sizes[slot] = -1, 0
    for item in range(len(labels)):
        if new_slots[labels[item]] < 0:
            new_slots[labels[item]] = n_clusters
            copy_atom(before, labels[item], atoms, n_clusters)
            n_clusters += 1
        labels[item] = new_slots[labels[item]]
        sizes[labels[item]] += 1


@jit
def run(
    density: Density,
    allocation: Allocation,
    franchise: Franchise | None,
    geometry: Geometry,
    schedule: Schedule,
    state: State,
    base_draws: np.ndarray,
    tally: np.ndarray,
    drift: np.ndarray,
    stream: np.ndarray,
    until: int,
) -> bool:
    """Advance ``state`` through ``until`` rounds of a schedule, and tell whether it got there.

    It pauses when ``base_draws``, which is (coordinate, draw), could run out within a round. Called
    again with new ones, it resumes. After the last round, every empty slot gets a new atom.
    ``drift`` sums the slice moves of each slot's atom, times the size of its cluster.
    """
    n_items, n_rounds = len(state.labels), max(schedule.sweeps, 1)
    items, weights = np.empty(n_items, np.int64), join_weights(allocation, n_items)
    for item in range(n_items):
        items[item] = item
    used = tally[BASE_DRAWS:]
    for done in range(tally[ROUNDS], until):
        if used[0] + 3 * len(state.sizes) > base_draws.shape[1]:
            return False
        proposals = (schedule.split_merges + done) // n_rounds
        for _ in range(proposals if n_items > 1 else 0):
            scans = LAUNCH_SCANS if draw(stream) < schedule.launched else 0
            level, either = math.log(1 - draw(stream)), np.int64(0)
            made = split_or_merge(
                density, allocation, franchise, geometry, state, scans, level, either, stream
            )
            tally[ACCEPTED] += made > -np.inf
        if schedule.sweeps:
            offered = offer_slots(state, schedule.chance, base_draws, used, stream)
            met = sweep_labels(
                density,
                allocation,
                franchise,
                weights,
                state,
                offered,
                schedule.chance,
                schedule.scans,
                stream,
            )
            tally[MOST_CLUSTERS] = max(tally[MOST_CLUSTERS], met)
        slots, before = occupied(state.sizes), state.atoms.copy()
        tally[MOST_CLUSTERS] = max(tally[MOST_CLUSTERS], len(slots))
        slice_atoms(density, geometry, state, items, slots, draw(stream) < WIDE_SLICES, stream)
        for slot in slots:
            for row in range(len(before)):
                drift[row, slot] += (state.atoms[row, slot] - before[row, slot]) * state.sizes[slot]
        if schedule.from_base:
            propose_from_base(density, state, items, slots, base_draws, used, stream)
        tally[ROUNDS] += 1
    if until < n_rounds:
        return True
    if schedule.in_order:
        _put_in_order(state)
    for slot in range(len(state.sizes)):
        tally[CLUSTERS] += state.sizes[slot] > 0
        if state.sizes[slot] == 0:
            copy_atom(base_draws, used[0], state.atoms, slot)
            used[0] += 1
    return True
