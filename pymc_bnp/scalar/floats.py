"""Interval splitting that counts floating-point numbers, and so works at any scale."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

Function: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""Maps a vector of points to one value for each."""


def _flip_negatives(bits: np.ndarray) -> np.ndarray:
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)


def gap(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Count the floating-point steps between numbers of the same sign."""
    return np.abs(upper.view(np.int64) - lower.view(np.int64))


def subdivide(lower: np.ndarray, upper: np.ndarray, parts: int) -> np.ndarray:
    """Return the (interval, parts - 1) points that cut intervals which do not contain zero.

    The cuts are about even in a narrow interval, and about geometric in a wide one.
    """
    start, stop = lower.view(np.int64)[:, None], upper.view(np.int64)[:, None]
    steps = (stop - start) * (np.arange(1, parts) / parts)
    return (start + steps.astype(np.int64)).view(np.float64)


def halfway(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the numbers that have as many floats on either side, up to the two given."""
    a, b = _flip_negatives(first.view(np.int64)), _flip_negatives(second.view(np.int64))
    return _flip_negatives((a >> 1) + (b >> 1) + (a & b & 1)).view(np.float64)


def bisect(holds: Function, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Return the last numbers, on the way from ``inside`` to ``outside``, that pass a test."""
    while True:
        middle = halfway(inside, outside)
        if np.all((middle == inside) | (middle == outside)):
            return inside
        passed = holds(middle)
        inside, outside = np.where(passed, middle, inside), np.where(passed, outside, middle)


def merge(intervals: np.ndarray) -> np.ndarray:
    """Join the intervals that overlap, or that only a single point parts."""
    if not len(intervals):
        return intervals
    starts, stops = np.sort(intervals, axis=0).T
    apart = starts[1:] > np.nextafter(np.nextafter(stops[:-1], np.inf), np.inf)
    return np.column_stack([starts[np.append(True, apart)], stops[np.append(apart, True)]])


def thin(values: np.ndarray, limit: int) -> np.ndarray:
    """Keep at most ``limit`` evenly spaced entries, the first and the last among them."""
    if len(values) <= limit:
        return values
    return values[np.linspace(0, len(values) - 1, limit).astype(int)]
