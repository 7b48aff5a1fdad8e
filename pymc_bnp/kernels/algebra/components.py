"""A kernel's routines over whole arrays, for work outside the sampler.

Points come in the blocks of `in_blocks`, with their number n.
"""

from typing import Any

import numpy as np

from pymc_bnp._numba.blocks import block_length, copy
from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp._numba.lanes import WIDTH, load
from pymc_bnp._numba.memory import zeros
from pymc_bnp._numba.odds import UNIFORM, choose_afresh, draw_uniforms, weigh

Array = np.ndarray


@jitable
def _every(count: int) -> Array:
    slots = zeros(count, np.int32)
    for slot in range(count):
        slots[slot] = slot
    return slots


@jitable
def _check_indices(indices: Array, stop: int) -> None:
    for index in indices:
        if not 0 <= index < stop:
            raise IndexError("A label or a row is out of range.")


@jitable
def _check_points(x: Array, n: int) -> None:
    if len(x) != -(-n // WIDTH):
        raise ValueError("The points and their labels or scores differ in number.")


@jit
def accumulate(family: Any, hyper: Array, x: Array, labels: Array, stats: Array) -> None:
    """Add each point to the row of ``stats`` that its int32 label names."""
    _check_points(x, len(labels))
    _check_indices(labels, len(stats))
    for block in range(len(x)):
        length = block_length(len(labels), block)
        family.accumulate(hyper, stats, x[block], labels[block * WIDTH :], 0, length, 1.0)


@jit
def log_marginal(family: Any, hyper: Array, stats: Array) -> float:
    """Return the log density of the points of all clusters."""
    total = 0.0
    for cluster in range(len(stats)):
        total += family.log_marginal(hyper, stats[cluster])
    return total


@jit
def log_predictive(family: Any, hyper: Array, stats: Array, x: Array, out: Array) -> None:
    _check_points(x, len(out))
    for block in range(len(x)):
        family.log_predictive(hyper, stats, x[block], out[block * WIDTH : (block + 1) * WIDTH])


@jit
def draw_atoms(family: Any, hyper: Array, stats: Array, atoms: Array, rng: Any) -> None:
    family.draw_atoms(hyper, stats, _every(len(stats)), atoms, rng)


@jit
def log_densities(family: Any, hyper: Array, atoms: Array, x: Array, out: Array) -> None:
    """Fill the first rows of ``out``, (atom, point)."""
    _check_points(x, out.shape[1])
    slots, scores = _every(len(atoms)), np.empty((len(atoms), WIDTH))
    for block in range(len(x)):
        family.log_densities(hyper, atoms, slots, x[block], scores)
        start, length = block * WIDTH, block_length(out.shape[1], block)
        for slot in slots:
            copy(scores[slot, :length], out[slot, start:])


@jit
def fill(
    family: Any, hyper: Array, atoms: Array, labels: Array, x: Array, gaps: Array, rng: Any
) -> Array:
    """Return x with the gaps of the listed points drawn: given their atoms, if there are any."""
    if len(atoms):
        _check_points(x, len(labels))
        _check_indices(labels, len(atoms))
    filled = x.copy()
    for point in gaps:
        block, i = divmod(point, WIDTH)
        if len(atoms):
            family.fill(hyper, atoms[labels[point]], x[block], i, filled[block], rng)
        else:
            family.fill_new(hyper, x[block], i, filled[block], rng)
    return filled


@jit
def draw_labels(
    family: Any,
    hyper: Array,
    atoms: Array,
    log_weights: Array,
    first_members: Array,
    x: Array,
    key: np.uint64,
    labels: Array,
    by_group: Any = None,
) -> None:
    """Fill ``labels`` from their law given the weights, the atoms and each cluster's first member.

    They are then independent, except that no point joins a cluster ahead of its first member.
    ``by_group`` is each point's group, and what each (group, cluster) adds to the log weights.
    """
    _check_points(x, len(labels))
    _check_indices(first_members, len(labels))
    slots = np.argsort(log_weights).astype(np.int32)
    scores, odds = np.empty((len(atoms), WIDTH)), np.empty((len(atoms), WIDTH), np.float32)
    singles, choices = np.zeros((2, WIDTH), np.float32), np.empty((1, WIDTH), np.int32)
    no_new_cluster = load(np.full((1, WIDTH), -np.inf), 0)
    for block in range(len(x)):
        start, length = block * WIDTH, block_length(len(labels), block)
        family.log_densities(hyper, atoms, slots, x[block], scores)
        if by_group is not None:
            for i in range(length):
                for slot in slots:
                    scores[slot, i] += by_group[1][by_group[0][start + i], slot]
        for slot in slots:
            for i in range(min(first_members[slot] - start, WIDTH)):
                scores[slot, i] = -np.inf
        draw_uniforms(key, block, singles[UNIFORM])
        weigh(slots, scores, log_weights, no_new_cluster, odds)
        choose_afresh(slots, odds, singles, choices)
        for i in range(length):
            labels[start + i] = slots[choices[0, i] - 1]
    for slot in slots:
        labels[first_members[slot]] = slot
