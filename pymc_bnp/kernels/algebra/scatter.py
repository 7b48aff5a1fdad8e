"""The sufficient statistics of a sample of d-vectors.

They are the count, an origin, and the sums and packed products of the deviations from it. The
origin is the cluster's first point, which keeps their precision however far the data lie from 0.
"""

import math

import numpy as np
from numpy import uint64

from pymc_bnp._numba.jit import inlined, jitable
from pymc_bnp._numba.memory import scratch
from pymc_bnp.kernels.algebra.triangles import triangle


def n_stats(d: int) -> int:
    return 1 + 2 * d + triangle(d)


@inlined
def add(hyper: np.ndarray, stats: np.ndarray, x: np.ndarray, i: int, weight: float) -> None:
    d, one = uint64(len(x)), uint64(1)
    if stats[0] == 0:
        for r in range(d):
            stats[one + r] = x[r, i]
    stats[0] += weight
    row, deviations = one + d + d, scratch(len(x))
    for r in range(d):
        deviations[r] = x[r, i] - stats[one + r]
        weighted = weight * deviations[r]
        stats[one + d + r] += weighted
        for c in range(r + one):
            stats[row + c] += weighted * deviations[c]
        row += r + one


@jitable
def combine(hyper: np.ndarray, stats: np.ndarray, other: np.ndarray) -> None:
    d = round(math.sqrt(2 * len(stats) + 4.25) - 2.5)
    if stats[0] == 0:
        for r in range(d):
            stats[1 + r] = other[1 + r]
    for r in range(d):
        shift = other[1 + r] - stats[1 + r]
        moved_sum = other[1 + d + r] + other[0] * shift
        stats[1 + d + r] += moved_sum
        for c in range(r + 1):
            entry = 1 + 2 * d + triangle(r) + c
            stats[entry] += other[entry] + shift * other[1 + d + c]
            stats[entry] += moved_sum * (other[1 + c] - stats[1 + c])
    stats[0] += other[0]


@jitable
def moments(stats: np.ndarray, mean: np.ndarray, scatter: np.ndarray) -> float:
    """Fill in the mean and the packed sums of products about it, and return the count."""
    d = len(mean)
    for r in range(d):
        shift = stats[1 + d + r] / max(stats[0], 1.0)
        mean[r] = stats[1 + r] + shift
        for c in range(r + 1):
            entry = triangle(r) + c
            products = stats[uint64(1 + 2 * d + entry)]
            scatter[uint64(entry)] = products - shift * stats[uint64(1 + d + c)]
    return stats[0]
