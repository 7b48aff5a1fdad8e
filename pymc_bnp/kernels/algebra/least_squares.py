"""The routines of normal-inverse-gamma linear regression.

A point is its p regressors and then its response. ``hyper`` is p, a, b, half the log determinant
of kappa, mu, and kappa packed. An atom is the coefficients, the precision and the log peak.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from pymc_bnp._numba.family import Routines
from pymc_bnp._numba.jit import inlined, jitable
from pymc_bnp._numba.memory import scratch
from pymc_bnp._numba.numerics import LOG_2_PI, log
from pymc_bnp.kernels.algebra import scatter
from pymc_bnp.kernels.algebra.bounds import normal_with_bounds
from pymc_bnp.kernels.algebra.moments import unless_missing
from pymc_bnp.kernels.algebra.triangles import distances, factorize, invert, triangle
from pymc_bnp.kernels.normal import LEAST_PRECISION, reflect_precision

Array = np.ndarray
P, A, B, HALF_LOG_DET, MU = range(5)


@inlined
def add(hyper: Array, stats: Array, x: Array, i: int, weight: float) -> None:
    if x[-1, i] == x[-1, i]:
        scatter.add(hyper, stats, x, i, weight)


@jitable
def _posterior(hyper: Array, stats: Array) -> tuple[Array, float, float, float]:
    """Return the inverse factor of the posterior's kappa, its log determinant, and a and b.

    The posterior mu follows the factor as one more row. It comes from bordering kappa with the
    residuals from the prior mu, which keeps its precision when the response lies far from 0.
    """
    p = int(hyper[P])
    mean, matrix, last = np.empty(p + 1), np.empty(triangle(p + 1)), triangle(p)
    count = scatter.moments(stats, mean, matrix)
    for r in range(p):
        mean[p] -= mean[r] * hyper[MU + r]
        matrix[last + p] -= matrix[last + r] * hyper[MU + r]
        for c in range(p):
            matrix[last + r] -= matrix[triangle(max(r, c)) + min(r, c)] * hyper[MU + c]
        matrix[last + p] -= matrix[last + r] * hyper[MU + r]
    for r in range(p + 1):
        for c in range(r + 1):
            entry = triangle(r) + c
            matrix[entry] += count * mean[r] * mean[c] + (hyper[MU + p + entry] if r < p else 0.0)
    matrix[last + p] = max(matrix[last + p], 0.0) + 2 * hyper[B]
    log_determinant = factorize(matrix, p + 1)
    root = matrix[last + p]
    invert(matrix, p + 1)
    for r in range(p):
        matrix[last + r] = hyper[MU + r] - matrix[last + r] * root
    return matrix, math.log(root) - log_determinant, hyper[A] + count / 2, root * root / 2


@inlined
def log_marginal(hyper: Array, stats: Array) -> float:
    _, log_determinant, a, b = _posterior(hyper, stats)
    variance = math.lgamma(a) - a * math.log(b) - math.lgamma(hyper[A])
    variance += hyper[A] * math.log(hyper[B])
    return variance + hyper[HALF_LOG_DET] + log_determinant - stats[0] * LOG_2_PI / 2


@inlined
def _residuals(coefficients: Array, x: Array, out: Array) -> None:
    p = len(x) - 1
    for i in range(len(out)):
        out[i] = x[p, i]
    for r in range(p):
        slope = coefficients[r]
        for i in range(len(out)):
            out[i] -= slope * x[r, i]


@jitable
def log_predictive(hyper: Array, stats: Array, x: Array, out: Array) -> None:
    p = len(x) - 1
    matrix, _, a, b = _posterior(hyper, stats)
    leverages = scratch(len(out))
    distances(np.zeros(p), matrix, x, leverages)
    _residuals(matrix[triangle(p) :], x, out)
    log_peak = math.lgamma(a + 0.5) - math.lgamma(a) - math.log(math.pi) / 2
    for i in range(len(out)):
        spread = 2 * b * (1 + leverages[i])
        score = log_peak - log(spread) / 2 - (a + 0.5) * log(1 + out[i] ** 2 / spread)
        out[i] = unless_missing(out[i], score)


@jitable
def draw_atom(hyper: Array, stats: Array, atom: Array, rng: Any) -> None:
    p = int(hyper[P])
    matrix, _, a, b = _posterior(hyper, stats)
    precision = max(rng.standard_gamma(a) / b, LEAST_PRECISION)
    for r in range(p):
        atom[r] = matrix[triangle(p) + r]
        noise = rng.standard_normal() / math.sqrt(precision)
        for c in range(r + 1):
            atom[c] += noise * matrix[triangle(r) + c]
    atom[p], atom[p + 1] = precision, (math.log(precision) - LOG_2_PI) / 2


@jitable
def reflect_atom(hyper: Array, stats: Array, atom: Array, rng: Any) -> None:
    p = int(hyper[P])
    matrix, _, a, b = _posterior(hyper, stats)
    widening = reflect_precision(atom[p:], a, b, rng)
    for r in range(p):
        centre = matrix[triangle(p) + r]
        atom[r] = centre - (atom[r] - centre) * widening


@inlined
def log_density(hyper: Array, atom: Array, x: Array, out: Array) -> None:
    _residuals(atom, x, out)
    half_precision, log_peak = atom[-2] / 2, atom[-1]
    for i in range(len(out)):
        out[i] = unless_missing(out[i], log_peak - half_precision * out[i] ** 2)


@inlined
def _fitted(coefficients: Array, x: Array, i: int) -> float:
    total = 0.0
    for r in range(len(x) - 1):
        total += coefficients[r] * x[r, i]
    return total


@jitable
def _student(hyper: Array, stats: Array, x: Array, centres: Array, scales: Array) -> float:
    p = len(x) - 1
    matrix, _, a, b = _posterior(hyper, stats)
    distances(np.zeros(p), matrix, x, scales)
    for i in range(len(centres)):
        centres[i] = _fitted(matrix[triangle(p) :], x, i)
        scales[i] = math.sqrt(b / a * (1 + scales[i]))
    return 2 * a


# If the response is a logarithm, it is also minus the log Jacobian.


@inlined
def _log_marginal_of_exp(hyper: Array, stats: Array) -> float:
    d = int(hyper[P]) + 1
    return log_marginal(hyper, stats) - (stats[0] * stats[d] + stats[2 * d])


@inlined
def _add_jacobians(x: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] -= unless_missing(x[-1, i], x[-1, i])


@inlined
def _log_predictive_of_exp(hyper: Array, stats: Array, x: Array, out: Array) -> None:
    log_predictive(hyper, stats, x, out)
    _add_jacobians(x, out)


@inlined
def _log_density_of_exp(hyper: Array, atom: Array, x: Array, out: Array) -> None:
    log_density(hyper, atom, x, out)
    _add_jacobians(x, out)


@cache
def routines_for(is_log: bool, is_censored: bool) -> Routines:
    routines = Routines(add, log_marginal, log_predictive, draw_atom, log_density, scatter.combine)
    routines = routines._replace(reflect_atom=reflect_atom)
    if is_log:
        routines = routines._replace(
            log_marginal=_log_marginal_of_exp,
            log_predictive=_log_predictive_of_exp,
            log_density=_log_density_of_exp,
        )
    return normal_with_bounds(routines, _fitted, _student, -1) if is_censored else routines
