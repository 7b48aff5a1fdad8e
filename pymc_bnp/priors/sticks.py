"""The weights of a random measure, broken from a stick."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pymc_bnp._numba.jit import as_helper, jit, jitable

MAX_ATOMS = 300
TOLERANCE = 1e-3


class Resolution(NamedTuple):
    """When to stop drawing unoccupied atoms: as soon as one of these is met."""

    tolerance: float
    """On the root of the expected sum of the squares of the weights left out."""
    leftover: float = 0.0
    """On the sum of the weights left out."""
    max_atoms: int = MAX_ATOMS


@jit
def break_sticks(
    length: float,
    concentration: float,
    discount: float,
    resolution: Resolution,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Split a length into Pitman-Yor weights, and return them with what is left of it.

    A negative discount gives concentration / -discount weights: a symmetric Dirichlet vector in
    size-biased order.
    """
    if discount < 0:
        concentration = -discount * np.rint(concentration / -discount)
    weights, count, rest = np.empty(resolution.max_atoms), 0, concentration
    while count < len(weights) and not _is_fine(length, rest, discount, resolution):
        # A finite measure's last atom takes all that is left.
        rest = max(concentration + discount * (count + 1), 1e-300)
        left = length * rng.beta(rest, 1 - discount)
        weights[count], length, count = length - left, left, count + 1
    return weights[:count].copy(), length


_break_sticks = as_helper(break_sticks)


@jitable
def _is_fine(left: float, concentration: float, discount: float, resolution: Resolution) -> bool:
    """Tell whether a length that is left, to be split with these parameters, may stay whole."""
    is_small = left * left * (1 - discount) < resolution.tolerance**2 * (1 + concentration)
    return is_small or left <= resolution.leftover


@jit
def pitman_yor_weights(
    sizes: np.ndarray,
    concentration: float,
    discount: float,
    resolution: Resolution,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Draw the weights of a Pitman-Yor process, given blocks of these sizes (Pitman, 1996)."""
    k, length = len(sizes), 1.0
    concentration += discount * k
    shares, later_shapes = np.empty(k), sizes.sum() - discount * k + concentration
    for j in range(k):  # a Dirichlet vector, stick by stick
        later_shapes -= sizes[j] - discount
        rest = later_shapes if j < k - 1 else concentration
        left = length * rng.beta(max(rest, 1e-300), sizes[j] - discount)
        shares[j], length = length - left, left
    fresh, leftover = _break_sticks(length, concentration, discount, resolution, rng)
    return np.concatenate((shares, fresh)), leftover


def expected_leftovers(concentration: np.ndarray, discount: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the mean mass that is left after 1, 2, ... Pitman-Yor sticks."""
    left = np.ones(np.broadcast(concentration, discount).shape)
    for j in itertools.count(1):
        b = concentration + j * discount
        left = left * b / (b + 1 - discount)
        yield left
