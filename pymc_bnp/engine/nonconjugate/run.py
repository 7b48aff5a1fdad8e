"""The moves of one draw, in a single compiled call."""

import math
from typing import NamedTuple

import numpy as np

from pymc_bnp.engine.jit import jit, jitable
from pymc_bnp.engine.nonconjugate.atoms import Geometry, propose_from_base, slice_atoms
from pymc_bnp.engine.nonconjugate.density import Density, State
from pymc_bnp.engine.nonconjugate.labels import offer_slots, sweep_labels
from pymc_bnp.engine.nonconjugate.split_merge import split_or_merge
from pymc_bnp.engine.urn import CompiledUrn, log_join_weight

WIDE_SLICES = 0.1
"""The share of slices that start as wide as the base measure, to find an atom's other modes."""

LAUNCH_SCANS = 3


class Schedule(NamedTuple):
    """What a draw is made of."""

    sweeps: int
    split_merges: int
    launched: float
    """The share of split-merge proposals that search for two distinct atoms."""
    chance: float
    """That an empty slot is on offer in a sweep."""
    from_base: bool
    """Whether to propose whole atoms from the base measure too."""


class Tally(NamedTuple):
    """Running counts, each an array so that it can be updated."""

    rounds: np.ndarray
    """Of a sweep and its share of the split-merge proposals."""
    base_draws: np.ndarray
    most_clusters: np.ndarray
    accepted: np.ndarray
    jumps: np.ndarray
    """The sum of the outer products of the atoms' moves, times their clusters' sizes squared."""

    @classmethod
    def start(cls, n_coordinates: int, base_draws: int = 0) -> "Tally":
        counts = np.array([[0], [base_draws], [0], [0]])
        return cls(*counts, np.zeros((n_coordinates, n_coordinates)))  # type: ignore[call-arg]


@jitable
def _occupied(sizes: np.ndarray) -> np.ndarray:
    slots, count = np.empty(len(sizes), np.int64), 0
    for slot in range(len(sizes)):
        slots[count] = slot
        count += sizes[slot] > 0
    return slots[:count]


@jitable
def _record_jumps(state: State, before: np.ndarray, slots: np.ndarray, jumps: np.ndarray) -> None:
    atoms = state.atoms
    for slot in slots:
        for row in range(len(atoms)):
            scaled = (atoms[row, slot] - before[row, slot]) * state.sizes[slot] ** 2
            for column in range(len(atoms)):
                jumps[row, column] += scaled * (atoms[column, slot] - before[column, slot])


@jit
def run(
    density: Density,
    urn: CompiledUrn,
    geometry: Geometry,
    schedule: Schedule,
    state: State,
    base_draws: np.ndarray,
    tally: Tally,
    rng: np.random.Generator,
) -> bool:
    """Advance ``state`` through a schedule, and tell whether it got to the end.

    It pauses when ``base_draws``, which is (coordinate, draw), could run out within a round. Called
    again with new ones, it resumes.
    """
    n_items, n_rounds = len(state.labels), max(schedule.sweeps, 1)
    items, join_weights = np.empty(n_items, np.int64), np.empty(n_items)
    for item in range(n_items):
        items[item] = item
        join_weights[item] = 1.0 if urn.by_members else math.exp(log_join_weight(urn, item))
    used, most = tally.base_draws, tally.most_clusters
    for done in range(tally.rounds[0], n_rounds):
        if used[0] + 2 * len(state.sizes) > base_draws.shape[1]:
            return False
        proposals = (schedule.split_merges + done) // n_rounds
        for _ in range(proposals if n_items > 1 else 0):
            scans = LAUNCH_SCANS if rng.random() < schedule.launched else 0
            tally.accepted[0] += split_or_merge(density, urn, geometry, state, scans, rng)
        if schedule.sweeps:
            offered = offer_slots(state, schedule.chance, base_draws, used, rng)
            met = sweep_labels(density, urn, join_weights, state, offered, schedule.chance, rng)
            most[0] = max(most[0], met)
        slots, before = _occupied(state.sizes), state.atoms.copy()
        most[0] = max(most[0], len(slots))
        slice_atoms(density, geometry, state, items, slots, rng.random() < WIDE_SLICES, rng)
        _record_jumps(state, before, slots, tally.jumps)
        if schedule.from_base:
            propose_from_base(density, state, items, slots, base_draws, used, rng)
        tally.rounds[0] += 1
    return True
