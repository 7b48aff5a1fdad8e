"""Routines for likelihoods whose logarithm is linear in the encoded point.

The last entry of a point is the part of its log density that no parameter touches. A missing
value is encoded as zeros, so it adds nothing to the statistics or to a log density.
"""

import math

import numpy as np

from pymc_bnp._numba.jit import inlined
from pymc_bnp._numba.numerics import log

_HALF_LOG_2_PI = math.log(2 * math.pi) / 2
_STIRLING = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


@inlined
def add(hyper: np.ndarray, stats: np.ndarray, x: np.ndarray, i: int, weight: float) -> None:
    for j in range(len(stats)):
        stats[j] += weight * x[j, i]


@inlined
def log_density(hyper: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    start_from_constants(x, out)
    for j in range(len(atom)):
        slope = atom[j]
        for i in range(len(out)):
            out[i] += slope * x[j, i]


@inlined
def start_from_constants(x: np.ndarray, out: np.ndarray) -> None:
    last = len(x) - 1
    for i in range(len(out)):
        out[i] = x[last, i]


@inlined
def log_gamma(x: float) -> float:
    """Return log Γ(x) for x > 0, to about 1e-14, in a form that vectorises."""
    small = min(x, 8.0)
    pair = small * (small + 7)
    rising = pair * (pair + 6) * (pair + 10) * (pair + 12) if x < 8 else 1.0
    z = x + 8 if x < 8 else x
    inverse, series = 1 / z, 0.0
    for k in range(len(_STIRLING)):
        series = series * inverse * inverse + _STIRLING[k]
    return (z - 0.5) * log(z) - z + _HALF_LOG_2_PI + series * inverse - log(rising)


def encode_pairs(first: np.ndarray, second: np.ndarray, constants: np.ndarray) -> np.ndarray:
    """Interleave two (row, column) arrays and append the summed constants, NaN where missing."""
    seen = ~np.isnan(constants)
    encoded = np.empty((len(seen), 2 * seen.shape[1] + 1))
    encoded[:, :-1:2], encoded[:, 1::2] = np.where(seen, first, 0), np.where(seen, second, 0)
    encoded[:, -1] = np.nansum(constants, axis=1)
    return encoded
