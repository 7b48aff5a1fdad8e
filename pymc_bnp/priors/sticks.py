"""The weights of a random measure, broken from a stick.

The engine also compiles `pitman_yor_weights`, so that and what it calls keep to what numba takes.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

MAX_ATOMS = 300
TOLERANCE = 1e-3


class Resolution(NamedTuple):
    """When to stop drawing unoccupied atoms: as soon as one of these is met."""

    tolerance: float
    """On the root of the expected sum of the squares of the weights left out."""
    leftover: float = 0.0
    """On the sum of the weights left out."""
    max_atoms: int = MAX_ATOMS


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
    lengths, batch = np.full(1, length), 32
    if discount < 0:
        concentration = -discount * np.rint(concentration / -discount)
    done = is_fine(length, concentration, discount, resolution)
    while not done and len(lengths) <= resolution.max_atoms:
        j = np.arange(len(lengths), min(len(lengths) + batch, resolution.max_atoms + 1))
        # A finite measure's last atom takes all that is left.
        b = np.maximum(concentration + discount * j, 1e-300)
        left = lengths[-1] * draw_betas(b, 1 - discount, rng).cumprod()
        fine = is_fine(left, b, discount, resolution)
        first = fine.argmax()
        done = fine[first]
        lengths, batch = join(lengths, left[: first + 1] if done else left), 4 * batch
    return lengths[:-1] - lengths[1:], float(lengths[-1])


def is_fine(left: Any, concentration: Any, discount: float, resolution: Resolution) -> Any:
    """Tell whether a length that is left, to be split with these parameters, may stay whole."""
    is_small = left * left * (1 - discount) < resolution.tolerance**2 * (1 + concentration)
    return is_small | (left <= resolution.leftover)


def pitman_yor_weights(
    sizes: np.ndarray,
    concentration: float,
    discount: float,
    resolution: Resolution,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Draw the weights of a Pitman-Yor process, given blocks of these sizes (Pitman, 1996)."""
    if not len(sizes):
        return break_sticks(1.0, concentration, discount, resolution, rng)
    concentration = max(concentration + discount * len(sizes), 0.0)
    shares = draw_shares(join(sizes - discount, np.full(1, concentration)), rng)
    fresh, leftover = break_sticks(shares[-1], concentration, discount, resolution, rng)
    return join(shares[:-1], fresh), leftover


def draw_betas(a: np.ndarray, b: float, rng: np.random.Generator) -> np.ndarray:
    return rng.beta(a, b)


def draw_shares(shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.dirichlet(shapes)


def join(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate((first, second))


def expected_leftovers(concentration: np.ndarray, discount: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the mean mass that is left after 1, 2, ... Pitman-Yor sticks."""
    left = np.ones(np.broadcast(concentration, discount).shape)
    for j in itertools.count(1):
        b = concentration + j * discount
        left = left * b / (b + 1 - discount)
        yield left
