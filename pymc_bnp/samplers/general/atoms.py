"""Updates of the atoms, given the labels.

Clusters are then independent, so one evaluation of the model advances all of them.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_bnp._numba.jit import jitable
from pymc_bnp.samplers.general.density import (
    Density,
    State,
    copy_atom,
    draw,
    score_clusters,
)

BRACKET = 6.0
"""The width of a slice's first interval, in conditional standard deviations."""

MOST_SHRINKAGES = 200


class Geometry(NamedTuple):
    """The lines along which atoms move.

    Row d of ``directions`` is zero before coordinate d. Its length is that of a standard deviation
    in a cluster of one item, and ``reach[d]`` of them span the base measure. A coordinate with a
    row of zeros is left alone.
    """

    directions: np.ndarray
    reach: np.ndarray


@jitable
def shift_atom(
    atoms: np.ndarray, slot: int, origin: np.ndarray, line: np.ndarray, step: float
) -> None:
    """Put a slot's atom at ``step`` lengths of ``line`` from its ``origin``."""
    for coordinate in range(len(atoms)):
        atoms[coordinate, slot] = origin[coordinate, slot] + step * line[coordinate]


@jitable
def slice_atoms(
    density: Density,
    geometry: Geometry,
    state: State,
    items: np.ndarray,
    slots: np.ndarray,
    wide: bool,
    stream: np.ndarray,
) -> None:
    """Slice-sample the atoms of ``slots`` along each direction in turn, given ``items``.

    The interval only shrinks (Neal, 2003). A ``wide`` one starts as large as the base measure.
    """
    atoms, directions = state.atoms, geometry.directions
    origin, scores = atoms.copy(), np.empty(len(state.sizes))
    score_clusters(density, state, items, scores)
    level, step, lower, upper = _rows(len(scores))
    line, tries = np.empty(len(scores), np.int64), np.empty(len(scores), np.int64)
    for slot in slots:
        line[slot], tries[slot] = -1, 0
    while True:
        moving = False
        for slot in slots:
            if line[slot] == len(atoms):
                continue
            if line[slot] < 0 or scores[slot] >= level[slot]:
                copy_atom(atoms, slot, origin, slot)
                line[slot], tries[slot] = line[slot] + 1, 0
                if line[slot] == len(atoms):
                    continue
                width = BRACKET / math.sqrt(state.sizes[slot])
                width = max(width, float(geometry.reach[line[slot]])) if wide else width
                level[slot] = scores[slot] + math.log(1 - draw(stream))
                lower[slot] = -width * draw(stream)
                upper[slot] = lower[slot] + width
            elif step[slot] < 0:
                lower[slot] = step[slot]
            else:
                upper[slot] = step[slot]
            tries[slot] += 1
            step[slot] = lower[slot] + (upper[slot] - lower[slot]) * draw(stream)
            if tries[slot] > MOST_SHRINKAGES:
                step[slot], level[slot] = 0.0, -np.inf
            shift_atom(atoms, slot, origin, directions[line[slot]], step[slot])
            moving = True
        if not moving:
            return
        score_clusters(density, state, items, scores)


@jitable
def _rows(length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    return np.empty(length), np.empty(length), np.empty(length), np.empty(length)


@jitable
def propose_from_base(
    density: Density,
    state: State,
    items: np.ndarray,
    slots: np.ndarray,
    base_draws: np.ndarray,
    used: np.ndarray,
    stream: np.ndarray,
) -> None:
    """Offer each of ``slots`` a draw from the base measure, which need have no density."""
    origin, gains = state.atoms.copy(), np.empty(len(state.sizes))
    scores = np.empty(len(gains))
    base = density.terms[len(state.labels) :]
    score_clusters(density, state, items, scores)
    for slot in slots:
        gains[slot] = base[slot] - scores[slot]
        copy_atom(base_draws, used[0], state.atoms, slot)
        used[0] += 1
    score_clusters(density, state, items, scores)
    for slot in slots:
        if not math.log(1 - draw(stream)) < gains[slot] + scores[slot] - base[slot]:
            copy_atom(origin, slot, state.atoms, slot)
