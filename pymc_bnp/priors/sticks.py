"""The weights of a random measure, broken from a stick."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

MAX_ATOMS = 300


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
    pieces, n_drawn, batch = [np.empty(0)], 0, 32
    if discount < 0:
        concentration = -discount * np.rint(concentration / -discount)

    def is_fine(left: Any, b: Any) -> Any:
        squares_are_small = left * left * (1 - discount) < resolution.tolerance**2 * (1 + b)
        return squares_are_small | (left <= resolution.leftover)

    done = is_fine(length, concentration)
    while not done and n_drawn < resolution.max_atoms:
        j = np.arange(n_drawn + 1, min(n_drawn + batch, resolution.max_atoms) + 1)
        # A finite measure's last atom takes all that is left.
        b = np.maximum(concentration + discount * j, 1e-300)
        kept = rng.beta(b, 1 - discount)
        left = length * kept.cumprod()
        fine = is_fine(left, b)
        first = int(fine.argmax())
        done = fine[first]
        left = left[: first + 1] if done else left
        pieces.append(np.concatenate(([length], left[:-1])) - left)
        length, n_drawn, batch = left[-1], n_drawn + len(left), 4 * batch
    return np.concatenate(pieces), float(length)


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
    shares = rng.dirichlet(np.concatenate((sizes - discount, [concentration])))
    fresh, leftover = break_sticks(shares[-1], concentration, discount, resolution, rng)
    return np.concatenate((shares[:-1], fresh)), leftover


def expected_leftovers(concentration: np.ndarray, discount: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the mean mass that is left after 1, 2, ... Pitman-Yor sticks."""
    left = np.ones(np.broadcast(concentration, discount).shape)
    for j in itertools.count(1):
        b = concentration + j * discount
        left = left * b / (b + 1 - discount)
        yield left
