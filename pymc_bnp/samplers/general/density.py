"""The state of a chain, and its log density as compiled code reaches it."""

from typing import NamedTuple

import numpy as np

from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp._numba.linking import Density, add_terms
from pymc_bnp._numba.numerics import uniform


class State(NamedTuple):
    """A partition, with an atom in each slot that a cluster may occupy.

    ``atoms`` is (coordinate, slot). The atom of an empty slot counts as integrated out: a move
    draws it anew before using it.
    """

    labels: np.ndarray
    atoms: np.ndarray
    sizes: np.ndarray


def new_stream(rng: np.random.Generator) -> np.ndarray:
    """Return a key and a position for `draw`. Passing in a Generator would cost a sweep's time."""
    return np.array([rng.random() * 2.0**53, 0], np.int64)


@jitable
def draw(stream: np.ndarray) -> float:
    """Return the next number in [0, 1)."""
    stream[1] += 1
    return uniform(np.uint64(stream[0]), stream[1])


@jit
def evaluate(density: Density, labels: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    """Return the terms of the log density, each finite or -inf. The next call overwrites them.

    They are each item's log likelihood, then each slot's log density under the base measure, and
    last whatever belongs to neither.
    """
    terms = density.terms
    for i in range(len(terms)):
        terms[i] = 0.0
    add_terms(density, labels, atoms)
    for i in range(len(terms)):
        terms[i] = terms[i] if terms[i] < np.inf else -np.inf
    return terms


@jitable
def score_clusters(
    density: Density, state: State, items: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Fill ``scores`` with each slot's log density: of its atom, and of those ``items`` in it."""
    labels = state.labels
    terms = evaluate(density, labels, state.atoms)
    for slot in range(len(scores)):
        scores[slot] = terms[len(labels) + slot]
    for item in items:
        scores[labels[item]] += terms[item]
    return scores


@jitable
def score_items(density: Density, state: State, slots: np.ndarray) -> np.ndarray:
    """Return the (slot, item) log likelihood of every item in each of ``slots``."""
    n_items = len(state.labels)
    table, labels = np.empty((len(slots), n_items)), np.empty(n_items, np.int64)
    for row in range(len(slots)):
        for item in range(n_items):
            labels[item] = slots[row]
        terms = evaluate(density, labels, state.atoms)
        for item in range(n_items):
            table[row, item] = terms[item]
    return table


@jit
def score_labelings(density: Density, labelings: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    """Return the log likelihood of every item under each row of labels."""
    table = np.empty(labelings.shape)
    for row in range(len(labelings)):
        terms = evaluate(density, labelings[row], atoms)
        for item in range(labelings.shape[1]):
            table[row, item] = terms[item]
    return table


@jitable
def copy_atom(source: np.ndarray, column: int, atoms: np.ndarray, slot: int) -> None:
    """Copy one column of coordinates."""
    for coordinate in range(len(atoms)):
        atoms[coordinate, slot] = source[coordinate, column]


@jitable
def occupied(sizes: np.ndarray) -> np.ndarray:
    """Return the slots that hold a cluster."""
    slots, count = np.empty(len(sizes), np.int64), 0
    for slot in range(len(sizes)):
        slots[count] = slot
        count += sizes[slot] > 0
    return slots[:count]
