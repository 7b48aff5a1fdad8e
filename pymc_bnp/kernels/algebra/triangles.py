"""Symmetric and lower-triangular matrices, packed row by row into a vector.

Indices in the inner loops are unsigned, which spares numba's test for a negative one.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy import uint64
from scipy.linalg import lapack

from pymc_bnp._numba.jit import inlined, jitable
from pymc_bnp._numba.lanes import WIDTH, load, store
from pymc_bnp._numba.memory import scratch

LEAST_PIVOT = 1e-15
"""Relative to the diagonal. Below it, a pivot is rounding error and might be negative."""


@inlined
def triangle(rows: int) -> int:
    """Return the number of entries in so many rows, which is where the next row starts."""
    return rows * (rows + 1) >> 1


@cache
def _lower(d: int) -> tuple[np.ndarray, ...]:
    return np.tril_indices(d)


def pack(matrix: np.ndarray) -> np.ndarray:
    return matrix[_lower(len(matrix))]


def unpack(packed: np.ndarray, d: int) -> np.ndarray:
    """Return the lower-triangular matrices that are packed along the last axis."""
    matrices = np.zeros((*packed.shape[:-1], d, d))
    rows, columns = _lower(d)
    matrices[..., rows, columns] = packed
    return matrices


def pack_positive_definite(value: Any, d: int, where: str) -> tuple[np.ndarray, float]:
    """Return a matrix packed, and half its log determinant. A number or a vector is a diagonal."""
    matrix = value if getattr(value, "ndim", 0) == 2 else np.eye(d) * value
    if matrix.shape != (d, d):
        raise ValueError(f"{where} must be a {d} by {d} matrix, not of shape {matrix.shape}.")
    factor, failure = lapack.dpotrf(matrix, lower=True)
    if failure or not _is_symmetric(matrix):
        raise ValueError(f"{where} must be symmetric and positive definite.")
    return pack(matrix), math.fsum(map(math.log, factor.diagonal().tolist()))


def _is_symmetric(matrix: np.ndarray) -> bool:
    if matrix.tobytes() == matrix.T.tobytes():
        return True
    scales = np.sqrt(matrix.diagonal())
    return bool((abs(matrix - matrix.T) <= 1e-6 * np.outer(scales, scales)).all())


@jitable
def factorize(matrix: np.ndarray, d: int) -> float:
    """Replace a matrix by its Cholesky factor, and return the factor's log determinant."""
    log_determinant, determinant, reciprocal = 0.0, 1.0, 1.0
    for c in range(d):  # by columns, whose entries need not wait for each other
        other = triangle(c)
        for r in range(c, d):
            row = triangle(r)
            entry = rest = matrix[uint64(row + c)]
            for k in range(c):
                rest -= matrix[uint64(row + k)] * matrix[uint64(other + k)]
            if r == c:
                pivot = matrix[uint64(row + c)] = math.sqrt(max(rest, LEAST_PIVOT * entry))
                reciprocal, determinant = 1 / pivot, determinant * pivot
            else:
                matrix[uint64(row + c)] = rest * reciprocal
        if not 1e-100 < determinant < 1e100:
            log_determinant, determinant = log_determinant + math.log(determinant), 1.0
    return log_determinant + math.log(determinant)


@jitable
def invert(factor: np.ndarray, d: int) -> None:
    """Replace a lower-triangular matrix by its inverse."""
    for r in range(d):
        row = triangle(r)
        reciprocal = 1 / factor[row + r]
        for c in range(r):
            total = 0.0
            for k in range(c, r):
                total += factor[uint64(row + k)] * factor[uint64(triangle(k) + c)]
            factor[uint64(row + c)] = -total * reciprocal
        factor[row + r] = reciprocal


@jitable
def distances(centre: np.ndarray, whitener: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """Give each point the squared length of ``whitener @ (point - centre)``."""
    chunks, odd = divmod(x.shape[1], WIDTH)
    whole = 0 if odd else len(out) // WIDTH
    for chunk in range(whole):
        _chunk_distances(centre, whitener, x, chunk, chunks, out, chunk)
    done = whole * WIDTH
    if not odd and len(out) - done > 2:
        last = scratch(WIDTH)
        _chunk_distances(centre, whitener, x, whole, chunks, last, 0)
        for i in range(done, len(out)):
            out[i] = last[i - done]
        return
    for i in range(done, len(out)):
        total = 0.0
        for r in range(len(centre)):
            white = 0.0
            for c in range(r + 1):
                white += whitener[uint64(triangle(r) + c)] * (x[c, i] - centre[c])
            total += white * white
        out[i] = total


@jitable
def _chunk_distances(
    centre: np.ndarray,
    whitener: np.ndarray,
    x: np.ndarray,
    chunk: int,
    chunks: int,
    out: np.ndarray,
    place: int,
) -> None:
    white = (load(x, chunk) - centre[0]) * whitener[0]
    store(out, place, white * white)
    for r in range(1, len(centre)):
        row = triangle(r)
        white = (load(x, chunk) - centre[0]) * whitener[uint64(row)]
        for c in range(1, r + 1):
            deviation = load(x, c * chunks + chunk) - centre[uint64(c)]
            white = white + deviation * whitener[uint64(row + c)]
        store(out, place, load(out, place) + white * white)
