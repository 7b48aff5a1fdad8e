"""Slice sampling of one number, in two ways that are each exact.

Stepping out (Neal, 2003, Annals of Statistics 31, 705-767) finds its way from anywhere, in about
five evaluations. A slice on the quantiles of a guess at the law (Heiner and others, arXiv
2407.12608) takes about two. Compiled code can step out too, with a `jitable` density that it calls
as ``log_density(x, *arguments)``.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pymc_bnp._numba.jit import jitable

LogDensity = Callable[..., float]

MAX_STEPS_OUT = 50
SHARE_STEPPING_OUT = 0.1
LEARNING_RATE = 0.05

REACH = math.atan(8)
"""The guess ends 8 scales from its centre. Much further out, rounding can swamp a log density."""


class Guess(NamedTuple):
    """A Cauchy law, learned from ``n_draws`` tuning draws."""

    centre: float
    scale: float = 0.3
    n_draws: int = 0

    def tuned(self, x: float) -> "Guess":
        deviation = x - self.centre
        scale = self.scale + LEARNING_RATE * (1.5 * abs(deviation) - self.scale)
        return Guess(self.centre + LEARNING_RATE * deviation, scale, self.n_draws + 1)


def slice_each(
    values: np.ndarray,
    log_density: Callable[[], float],
    current: float,
    guesses: list[Guess],
    rng: np.random.Generator,
    tune: bool,
) -> float:
    """Update in place each element of an array that ``log_density`` reads, and return that."""
    elements = values.reshape(-1)
    for position, guess in enumerate(guesses):

        def at(value: float, position: int = position) -> float:
            elements[position] = value
            return log_density()

        new, current = slice_step(at, float(elements[position]), current, guess, rng)
        if tune:
            guesses[position] = guess.tuned(new)
    return current


def slice_step(
    log_density: LogDensity, x: float, at_x: float, guess: Guess, rng: np.random.Generator
) -> tuple[float, float]:
    """Return the next value and its log density. No other is evaluated after it."""
    level = at_x - rng.standard_exponential()
    if guess.n_draws < 2 / LEARNING_RATE or rng.random() < SHARE_STEPPING_OUT:
        return by_stepping_out(log_density, x, level, 3 * guess.scale, rng)
    return by_quantiles(log_density, x, level, guess, rng)


@jitable
def by_stepping_out(
    log_density: LogDensity,
    x: float,
    level: float,
    width: float,
    rng: np.random.Generator,
    arguments: Any = (),
) -> tuple[float, float]:
    left = x - width * rng.random()
    right = left + width
    steps_left = int(MAX_STEPS_OUT * rng.random())
    for _ in range(steps_left):
        if not log_density(left, *arguments) > level:
            break
        left -= width
    for _ in range(MAX_STEPS_OUT - 1 - steps_left):
        if not log_density(right, *arguments) > level:
            break
        right += width
    return shrink(log_density, level, left, x, right, rng, arguments)


def by_quantiles(
    log_density: LogDensity, x: float, level: float, guess: Guess, rng: np.random.Generator
) -> tuple[float, float]:
    """Slice the angle whose tangent is the standardised value: under the guess, it is uniform."""
    start = math.atan((x - guess.centre) / guess.scale)
    if abs(start) >= REACH:
        return x, log_density(x)

    def value(angle: float) -> float:
        return guess.centre + guess.scale * math.tan(angle)

    def log_stretch(angle: float) -> float:
        return 2 * math.log(math.cos(start) / math.cos(angle))

    def log_density_of_angle(angle: float) -> float:
        return log_density(value(angle)) + log_stretch(angle)

    angle, at_angle = shrink(log_density_of_angle, level, -REACH, start, REACH, rng)
    return value(angle), at_angle - log_stretch(angle)


@jitable
def shrink(
    log_density: LogDensity,
    level: float,
    left: float,
    x: float,
    right: float,
    rng: np.random.Generator,
    arguments: Any = (),
) -> tuple[float, float]:
    """Draw from the slice between two ends. The last evaluation is that of the result."""
    while True:
        proposal = left + (right - left) * rng.random()
        value = log_density(proposal, *arguments)
        if value > level or proposal == x:
            return proposal, value
        left, right = (proposal, right) if proposal < x else (left, proposal)
