"""Slice sampling of one number (Neal, 2003, Annals of Statistics 31, 705-767)."""

from collections.abc import Callable

import numpy as np

MAX_STEPS_OUT = 50


def slice_step(
    log_density: Callable[[float], float],
    x: float,
    log_density_at_x: float,
    width: float,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Return the next value and its log density, which is also the last one evaluated."""
    level = log_density_at_x - rng.standard_exponential()
    left = x - width * rng.random()
    right = left + width
    steps_left = int(MAX_STEPS_OUT * rng.random())
    for _ in range(steps_left):
        if not log_density(left) > level:
            break
        left -= width
    for _ in range(MAX_STEPS_OUT - 1 - steps_left):
        if not log_density(right) > level:
            break
        right += width
    while True:
        proposal = left + (right - left) * rng.random()
        value = log_density(proposal)
        if value > level or proposal == x:
            return proposal, value
        left, right = (proposal, right) if proposal < x else (left, proposal)


def tuned_width(width: float, move: float) -> float:
    """Bring a slice's width towards four times the mean length of its moves."""
    return 0.95 * width + 0.05 * 4 * abs(move)
