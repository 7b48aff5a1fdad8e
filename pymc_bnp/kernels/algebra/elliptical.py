"""Points with gaps under a multivariate normal or t law.

A law is the log determinant of a lower-triangular whitener W, the centre, and W packed. It is
normal if its ``freedom`` is infinite. A point's missing values span some columns of W, and its
marginal density depends on the part of its whitened deviation that lies outside that span.
"""

import math
from typing import Any

import numpy as np
from numpy import uint64

from pymc_bnp._numba.jit import inlined, jitable
from pymc_bnp._numba.lanes import WIDTH, load, store
from pymc_bnp._numba.memory import scratch, unowned, zeros
from pymc_bnp._numba.numerics import LOG_2_PI, LOG_PI, log
from pymc_bnp.kernels.algebra.triangles import triangle

Array = np.ndarray

# With few degrees of freedom, a chi-square draw can round to 0.
LEAST_CHI_SQUARE = 1e-100


@inlined
def log_t_peak(freedom: float, d: int) -> float:
    return math.lgamma((freedom + d) / 2) - math.lgamma(freedom / 2) - d * LOG_PI / 2


@jitable
def score_gaps(law: Array, freedom: float, x: Array, out: Array) -> None:
    """Replace each NaN by the marginal density of what the point has.

    Gaps come in few patterns, so all the points of a chunk that share one are scored at once.
    """
    d = len(x)
    work = zeros((d + 1, 2 * d + 1), np.float64)
    is_seen, white = zeros((d, WIDTH), np.float64), zeros((d, WIDTH), np.float64)
    is_alike, distances = scratch(WIDTH), scratch(WIDTH)
    for start in range(0, len(out), WIDTH):
        scores = unowned(out)[start : start + WIDTH]
        _whiten_chunk(law, x, start, len(scores), is_seen, white)
        for i in range(len(scores)):
            if scores[i] == scores[i]:
                continue
            m, log_peak = _span_gaps(law, x, start + i, work)
            log_peak += -(d - m) * LOG_2_PI / 2 if freedom == np.inf else log_t_peak(freedom, d - m)
            store(is_alike, 0, _lack_the_same(is_seen, i))
            store(distances, 0, _project_chunk(white, load(is_alike, 0), work, m))
            for j in range(uint64(len(scores))):
                decay = distances[j]
                decay = decay if freedom == np.inf else (freedom + d - m) * log(1 + decay)
                scores[j] = log_peak - decay / 2 if is_alike[j] else scores[j]


@inlined
def _whiten_chunk(
    law: Array, x: Array, start: int, length: int, is_seen: Array, white: Array
) -> None:
    """Missing values are taken to lie at the centre."""
    d = len(x)
    for c in range(d):
        values, centre = x[c, start:], law[1 + c]
        for i in range(uint64(length)):
            is_seen[c, i] = values[i] == values[i]
            white[c, i] = values[i] - centre if values[i] == values[i] else 0.0
    for r in range(d - 1, -1, -1):  # a row needs only the deviations above it
        row = 1 + d + triangle(r)
        total = load(white, 0) * law[uint64(row)]
        for c in range(1, r + 1):
            total = total + load(white, c) * law[uint64(row + c)]
        store(white, r, total)


@inlined
def _lack_the_same(is_seen: Array, i: int) -> Any:
    """Give 1 to the points that have the gaps of point i, and 0 to the others."""
    differences = load(is_seen, 0) * 0
    for c in range(len(is_seen)):
        difference = load(is_seen, c) - is_seen[c, i]
        differences = differences + difference * difference
    return differences < 0.5


@inlined
def _project_chunk(white: Array, is_chosen: Any, work: Array, m: int) -> Any:
    """Do `_project` for the chosen points."""
    d, squares = len(white), is_chosen * 0
    for k in range(m):
        overlap = is_chosen * 0
        for r in range(d):
            overlap = overlap + load(white, r) * work[k, r]
        overlap = overlap * is_chosen * (1 / work[k, d + k])
        for r in range(d):
            store(white, r, load(white, r) - overlap * work[k, r])
    for r in range(d):
        squares = squares + load(white, r) * load(white, r)
    return squares


@jitable
def draw_gaps(law: Array, freedom: float, x: Array, i: int, out: Array, rng: Any) -> None:
    d = len(x)
    work = zeros((d + 1, 2 * d + 1), np.float64)
    m, _ = _span_gaps(law, x, i, work)
    distance = _project(law, x, i, work, m)
    variance = 1.0
    if freedom < np.inf:
        chi_square = 2 * rng.standard_gamma((freedom + d - m) / 2)
        variance = (1 + distance) / max(chi_square, LEAST_CHI_SQUARE)
    j = m
    for c in range(d - 1, -1, -1):
        if x[c, i] != x[c, i]:
            j -= 1
            shift = rng.standard_normal() * math.sqrt(variance / work[j, d + j]) - work[j, d + m]
            for k in range(j + 1, m):
                shift -= work[j, d + k] * work[d, k]
            work[d, j] = shift
            out[c, i] = law[1 + c] + shift


@jitable
def _span_gaps(law: Array, x: Array, i: int, work: Array) -> tuple[int, float]:
    """Run Gram-Schmidt on the whitener's columns that a point lacks, one to a row of ``work``.

    The triangular factor is left in ``work[:, d:]``. Returns the number of missing values, and the
    log determinant of the whitener of the rest.
    """
    d, m, log_determinant = len(x), 0, law[0]
    for c in range(d):
        if x[c, i] != x[c, i]:
            for r in range(d):
                work[m, r] = law[uint64(1 + d + triangle(r) + c)] if r >= c else 0.0
            work[m, d + m] = _orthogonalize(work, m, m)
            log_determinant -= math.log(work[m, d + m]) / 2
            m += 1
    return m, log_determinant


@jitable
def _project(law: Array, x: Array, i: int, work: Array, m: int) -> float:
    """Return a point's squared distance from the mean, least over its missing values."""
    d = len(x)
    for r in range(d):
        white = 0.0
        for c in range(r + 1):
            deviation = x[uint64(c), i] - law[uint64(1 + c)]
            white += (
                deviation * law[uint64(1 + d + triangle(r) + c)] if deviation == deviation else 0.0
            )
        work[d, r] = white
    return _orthogonalize(work, d, m)


@inlined
def _orthogonalize(work: Array, row: int, m: int) -> float:
    """Take from a row its parts along the first m, and return its squared length."""
    d = len(work) - 1
    for k in range(m):
        overlap = 0.0
        for r in range(d):
            overlap += work[k, r] * work[row, r]
        work[k, d + m] = overlap = overlap / work[k, d + k]
        for r in range(d):
            work[row, r] -= overlap * work[k, r]
    squares = 0.0
    for r in range(d):
        squares += work[row, r] ** 2
    return squares
