"""A split-merge move that needs no conjugacy, after Jain and Neal (2007).

Two items are picked. If they share a cluster it is split between them; otherwise their clusters
merge. Items are allocated one at a time given a pair of launch atoms (Dahl, 2003). Where Jain and
Neal then draw each coordinate of an atom from its conditional, this fits a logistic law to that
conditional by finite differences. Every proposal can also replay a given outcome, to return its
density.

Grouped items are dealt with the prior weights of `franchise.dealing`.
"""

import math

import numpy as np

from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp.samplers.allocation import Allocation, log_split
from pymc_bnp.samplers.franchise import dealing
from pymc_bnp.samplers.franchise.state import Franchise, borrowed
from pymc_bnp.samplers.general.atoms import Geometry, shift_atom, slice_atoms
from pymc_bnp.samplers.general.density import (
    Density,
    State,
    copy_atom,
    draw,
    score_clusters,
    score_items,
)
from pymc_bnp.samplers.profile import log_leaning, new_halves

LOGISTIC_SCALE = 0.6
"""Of the logistic law that is nearest to a standard normal one."""

EMPHASIS = 16
"""Half of the launches count each of the two items this often, to pull it from the base measure."""

LAUNCH_SCANS = 3

NARROWEST = 1e-3
"""The least scale of a proposal, in lengths of its direction."""


@jitable
def _fit_logistic(below: float, at: float, above: float, spacing: float) -> tuple[float, float]:
    """Return a location and a scale, from three evenly spaced values of a log density."""
    curvature = 2 * at - below - above
    if not 1e-2 < curvature < np.inf:
        return 0.0, 2 * spacing
    scale = LOGISTIC_SCALE * spacing / math.sqrt(curvature)
    return spacing * (above - below) / (2 * curvature), max(scale, NARROWEST * spacing)


@jitable
def _propose_atoms(
    density: Density,
    geometry: Geometry,
    state: State,
    members: np.ndarray,
    slots: np.ndarray,
    outcome: State,
    replay: bool,
    stream: np.ndarray,
) -> float:
    """Draw the atoms of ``slots`` from near their posterior, and return the log density."""
    atoms, log_density = state.atoms, 0.0
    scores = np.empty((3, len(state.sizes)))
    for coordinate in range(len(atoms)):
        line, origin = geometry.directions[coordinate], atoms.copy()
        for side in range(3):
            for slot in slots:
                shift_atom(atoms, slot, origin, line, (side - 1) / math.sqrt(state.sizes[slot]))
            score_clusters(density, state, members, scores[side])
        for slot in slots:
            spacing = 1 / math.sqrt(state.sizes[slot])
            mode, scale = _fit_logistic(scores[0, slot], scores[1, slot], scores[2, slot], spacing)
            if replay:
                step = (outcome.atoms[coordinate, slot] - origin[coordinate, slot]) / line[
                    coordinate
                ]
            else:
                u = draw(stream)
                step = mode + scale * math.log(u / (1 - u))
            shift_atom(atoms, slot, origin, line, step)
            distance = abs(step - mode) / scale
            log_density -= distance + 2 * math.log(1 + math.exp(-distance))
            log_density -= math.log(scale * line[coordinate])
    return log_density


@jitable
def _allocate(
    density: Density,
    allocation: Allocation,
    franchise: Franchise | None,
    state: State,
    shuffled: np.ndarray,
    pair: np.ndarray,
    outcome: State,
    replay: bool,
    stream: np.ndarray,
) -> float:
    """Share out the members after the first two, and return the log probability of the result."""
    table, halves = score_items(density, state, pair), new_halves(allocation.profile)
    first, second, log_probability, probability = 1, 1, 0.0, 1.0
    if franchise is not None:
        seats = borrowed(franchise)
        dealing.start_dealing(seats, shuffled[0], shuffled[1])
    for position, item in enumerate(shuffled[2:], 2):
        weights = float(first), float(second)
        if franchise is not None:
            weights = dealing.side_weights(seats, item)
        leaning = log_leaning(allocation.profile, halves, shuffled, state.labels, position)
        odds = weights[1] / weights[0] * math.exp(table[1, item] - table[0, item] + leaning)
        chance = 1 / (1 + odds) if odds >= 0 else 0.5
        stays = outcome.labels[item] == pair[0] if replay else draw(stream) < chance
        state.labels[item] = pair[0] if stays else pair[1]
        first, second = first + stays, second + 1 - stays
        if franchise is not None:
            dealing.deal(seats, item, 1 - stays, weights[1 - stays])
        probability *= chance if stays else 1 - chance
        if probability < 1e-100:
            log_probability, probability = log_probability + math.log(probability), 1.0
    state.sizes[pair[0]], state.sizes[pair[1]] = first, second
    return log_probability + math.log(probability)


@jitable
def _start(before: State, members: np.ndarray, pair: np.ndarray) -> State:
    """Return a copy with the pair merged at their mean atom, or with the two anchors set apart."""
    labels, atoms, sizes = before.labels.copy(), before.atoms.copy(), before.sizes.copy()
    first, second = pair[0], pair[1]
    if sizes[second]:
        for coordinate in range(len(atoms)):
            gap = atoms[coordinate, second] - atoms[coordinate, first]
            atoms[coordinate, first] += gap * sizes[second] / len(members)
        for item in members:
            labels[item] = first
        sizes[first], sizes[second] = len(members), 0
    else:
        copy_atom(atoms, first, atoms, second)
        labels[members[1]] = second
        sizes[first] = sizes[second] = 1
    return State(labels, atoms, sizes)


@jitable
def _log_split_odds(
    density: Density,
    allocation: Allocation,
    franchise: Franchise | None,
    k: int,
    apart: State,
    merged: State,
    members: np.ndarray,
    shuffled: np.ndarray,
    pair: np.ndarray,
) -> float:
    """Return the log posterior odds of the split against the merged state, which has k clusters."""
    sides, scores = np.empty(len(members), np.int64), np.empty(len(apart.sizes))
    for position, item in enumerate(members if franchise is None else shuffled):
        sides[position] = apart.labels[item] == pair[1]
    if franchise is None:
        size_0, size_1 = apart.sizes[pair[0]], apart.sizes[pair[1]]
        log_odds = log_split(allocation, k, size_0, size_1, members, sides)
    else:
        log_odds = dealing.log_odds_of_sides(franchise, k, shuffled, sides)
    score_clusters(density, apart, members, scores)
    log_odds += scores[pair[0]] + scores[pair[1]]
    return log_odds - score_clusters(density, merged, members, scores)[pair[0]]


@jitable
def _pick(state: State, n_empty: int, stream: np.ndarray) -> tuple[np.ndarray, ...]:
    """Pick two items. Return them and their clusters' others, the same shuffled, and two slots.

    Only the allocation needs the shuffled order, in which a long array is slow to read.
    """
    labels = state.labels
    members, pair = np.empty(len(labels), np.int64), np.empty(2, np.int64)
    shuffled = np.empty(len(labels), np.int64)
    members[0] = shuffled[0] = i = int(draw(stream) * len(labels))
    members[1] = shuffled[1] = j = (i + 1 + int(draw(stream) * (len(labels) - 1))) % len(labels)
    pair[0], pair[1], count = labels[i], labels[j], 2
    for item in range(len(labels)):
        if item != i and item != j and (labels[item] == pair[0] or labels[item] == pair[1]):
            place = 2 + int(draw(stream) * (count - 1))
            members[count], shuffled[count], shuffled[place] = item, shuffled[place], item
            count += 1
    if pair[0] == pair[1]:
        skip = int(draw(stream) * n_empty)
        for slot in range(len(state.sizes)):
            if state.sizes[slot] == 0:
                pair[1] = slot if skip == 0 else pair[1]
                skip -= 1
    return members[:count], shuffled[:count], pair


@jitable
def split_or_merge(
    density: Density,
    allocation: Allocation,
    franchise: Franchise | None,
    geometry: Geometry,
    state: State,
    scans: int,
    threshold: float,
    change: int,
    stream: np.ndarray,
) -> float:
    """Propose a split or merge. Make it and return its log ratio if over ``threshold``, else -inf.

    A ``change`` of 1 allows only a split, -1 only a merge, and 0 either.
    A split takes an empty slot at random, which cancels the count of labellings.
    """
    n_clusters = 0
    for size in state.sizes:
        n_clusters += size > 0
    members, shuffled, pair = _pick(state, len(state.sizes) - n_clusters, stream)
    merging = state.sizes[pair[1]] > 0
    if pair[0] == pair[1] or change == (1 if merging else -1):
        return -np.inf
    if (
        franchise is not None
        and franchise.rows[members[0]].table == franchise.rows[members[1]].table
    ):
        return -np.inf
    k, log_ratio = n_clusters - merging, 0.0
    anchors = np.empty(2 * EMPHASIS if draw(stream) < 0.5 else 2, np.int64)
    for place in range(len(anchors)):
        anchors[place] = members[place % 2]
    # The first pass proposes. The second starts from the proposal and replays the way back.
    proposed = origin = state
    for turn in range(2):
        replay, splits = turn == 1, merging == (turn == 1)
        slots = pair[: 1 + splits]
        fitted = anchors if splits else members
        moved, log_density = _start(origin, members, pair), 0.0
        # With no launch scans the halves of a split are alike; with some, they part.
        rounds = max(scans, 1) if splits else scans // 2
        for scan in range(rounds):
            if scans:
                slice_atoms(density, geometry, moved, fitted, slots, scans > 0, stream)
            if splits:
                forced, fitted = replay and scan == rounds - 1, members
                log_density = _allocate(
                    density, allocation, franchise, moved, shuffled, pair, state, forced, stream
                )
        log_density += _propose_atoms(
            density, geometry, moved, members, slots, state, replay, stream
        )
        log_ratio += log_density if replay else -log_density
        if not replay:
            proposed = origin = moved
            apart, merged = (state, moved) if merging else (moved, state)
            log_odds = _log_split_odds(
                density, allocation, franchise, k, apart, merged, members, shuffled, pair
            )
            log_ratio += -log_odds if merging else log_odds
            # Most merges fail whatever the density of the split, which is costly to replay.
            if merging and not threshold < log_ratio + 2 * _log_peak(geometry, len(members)):
                return -np.inf
    if not threshold < log_ratio:
        return -np.inf
    for item in members:
        state.labels[item] = proposed.labels[item]
    for slot in pair:
        state.sizes[slot] = proposed.sizes[slot]
        copy_atom(proposed.atoms, slot, state.atoms, slot)
    if franchise is not None:
        dealing.seat_dealt(franchise, state.labels, shuffled, len(state.sizes))
    return log_ratio


@jit
def exchange(
    density: Density,
    allocation: Allocation,
    franchise: Franchise | None,
    geometry: Geometry,
    state: State,
    count: int,
    stream: np.ndarray,
) -> None:
    """Propose ``count`` times to merge two clusters and then split one, which may be their union.

    This is how clusters regroup when no more may open, and fewer would fit badly. The way back
    passes through the same merged state, so the two ratios multiply.
    """
    for _ in range(count):
        trial = State(state.labels.copy(), state.atoms.copy(), state.sizes.copy())
        level, log_ratio, scans = math.log(1 - draw(stream)), 0.0, np.int64(LAUNCH_SCANS)
        if franchise is not None:
            rows, tables = franchise.rows.copy(), franchise.tables.copy()
        for change in range(-1, 2, 2):
            threshold = level - log_ratio if change > 0 else -np.inf
            log_ratio = split_or_merge(
                density, allocation, franchise, geometry, trial, scans, threshold, change, stream
            )
            if log_ratio == -np.inf:
                if franchise is not None:  # a merge has seated the rows anew
                    for item in range(len(rows)):
                        franchise.rows[item], franchise.tables[item] = rows[item], tables[item]
                break
        else:
            for item in range(len(state.labels)):
                state.labels[item] = trial.labels[item]
            for slot in range(len(state.sizes)):
                state.sizes[slot] = trial.sizes[slot]
                copy_atom(trial.atoms, slot, state.atoms, slot)


@jitable
def _log_peak(geometry: Geometry, size: int) -> float:
    """Return a bound on the log density of proposing the atom of a cluster of at most this size."""
    bound = 0.0
    for coordinate in range(len(geometry.directions)):
        bound -= math.log(4 * NARROWEST * geometry.directions[coordinate, coordinate] / size**0.5)
    return bound
