"""The sufficient statistics of a normal sample.

Sums are taken about the first point of the cluster, so they keep their precision however far the
data lie from 0.
"""

import numpy as np

from pymc_bnp._numba.jit import inlined

COUNT, ORIGIN, SUM, SQUARES = range(4)
N_STATS = 4


@inlined
def add(hyper: np.ndarray, stats: np.ndarray, x: np.ndarray, i: int, weight: float) -> None:
    if x[0, i] != x[0, i]:
        return
    count = stats[COUNT]
    if count == 0:
        stats[ORIGIN] = x[0, i]
    deviation = x[0, i] - stats[ORIGIN]
    stats[COUNT] = count + weight
    stats[SUM] += weight * deviation
    stats[SQUARES] += weight * deviation * deviation


@inlined
def combine(hyper: np.ndarray, stats: np.ndarray, other: np.ndarray) -> None:
    if stats[COUNT] == 0:  # all its values are missing
        stats[ORIGIN] = other[ORIGIN]
    shift = other[ORIGIN] - stats[ORIGIN]
    stats[SQUARES] += other[SQUARES] + shift * (2 * other[SUM] + other[COUNT] * shift)
    stats[SUM] += other[SUM] + other[COUNT] * shift
    stats[COUNT] += other[COUNT]


@inlined
def unless_missing(value: float, score: float) -> float:
    """Return a log density, or 0 if the value is missing."""
    return score if value == value else 0.0


@inlined
def moments(stats: np.ndarray) -> tuple[float, float, float]:
    """Return the count, the mean, and the sum of squares about the mean."""
    shift = stats[SUM] / max(stats[COUNT], 1.0)
    return stats[COUNT], stats[ORIGIN] + shift, max(stats[SQUARES] - shift * stats[SUM], 0.0)
