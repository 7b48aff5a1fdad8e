"""Logarithms of tail probabilities: of P(Y > y) if ``upper``, and else of P(Y <= y).

Upper tails stay right where the probability itself would round to 0.
"""

from collections.abc import Callable

import numpy as np
from scipy import special, stats

Array = np.ndarray
TINY = 1e-280
FRACTION_TERMS = 20


def normal(z: Array, upper: bool) -> Array:
    wanted = ~np.isnan(z)  # a search for quantiles leaves most of them NaN
    logs, z = np.zeros(z.shape), -z[wanted] if upper else z[wanted]
    logs[wanted] = _log(special.ndtr(z), special.log_ndtr, z)
    return logs


def student(nu: Array, z: Array, upper: bool) -> Array:
    def far(nu: Array, z: Array) -> Array:
        return _far_beta(nu / 2, np.full(z.shape, 0.5), nu / (nu + z * z)) - np.log(2)

    z = -z if upper else z
    return _log(special.stdtr(nu, z), far, nu, z)


def exponential(cumulative_hazard: Array, upper: bool) -> Array:
    return -cumulative_hazard if upper else np.log(-np.expm1(-cumulative_hazard))


def poisson(mean: Array, y: Array, upper: bool) -> Array:
    def far(k: Array, mean: Array) -> Array:
        return stats.poisson.logpmf(k + 1, mean) + np.log(special.hyp1f1(1, k + 2, mean))

    k = np.floor(y)
    inside = _log(special.pdtrc(k, mean), far, k, mean) if upper else np.log(special.pdtr(k, mean))
    return _of_counts(inside, k, np.inf, upper)


def negative_binomial(alpha: Array, odds: Array, y: Array, upper: bool) -> Array:
    """The count has the mean ``alpha * odds``."""
    k = np.floor(y)
    shapes, x = ((k + 1, alpha), odds / (1 + odds)) if upper else ((alpha, k + 1), 1 / (1 + odds))
    return _of_counts(_beta(*shapes, x), k, np.inf, upper)


def binomial(n: Array, q: Array, p: Array, y: Array, upper: bool) -> Array:
    k = np.floor(y)
    return _of_counts(_beta(k + 1, n - k, p) if upper else _beta(n - k, k + 1, q), k, n, upper)


def beta_binomial(n: Array, alpha: Array, beta: Array, y: Array, upper: bool) -> Array:
    """Add up the probabilities, for (draw, 1) parameters, (point,) n and (draw, point) y."""
    n, k, inside = np.broadcast_to(n, y.shape[1]), np.floor(y), np.zeros(y.shape)
    laws, which = np.unique(np.hstack([alpha, beta]), axis=0, return_inverse=True)
    for trials in np.unique(n[~np.isnan(n)]):
        counts = np.arange(trials + 1)
        places = np.nan_to_num(trials - k - 1 if upper else k).clip(0, trials).astype(int)
        for number, law in enumerate(laws):
            terms = stats.betabinom.logpmf(counts[::-1] if upper else counts, trials, *law)
            cells = np.ix_(which.ravel() == number, n == trials)
            inside[cells] = np.logaddexp.accumulate(terms)[places[cells]]
    return _of_counts(inside, k, n, upper)


def _of_counts(inside: Array, k: Array, most: Array | float, upper: bool) -> Array:
    """Complete a tail that holds for k from 0 to ``most - 1``."""
    below, above = (0.0, -np.inf) if upper else (-np.inf, 0.0)
    return np.where(k < 0, below, np.where(k >= most, above, inside))


def _log(p: Array, far: Callable[..., Array], *arguments: Array) -> Array:
    """Return log p, or ``far(*arguments)`` where p is tiny."""
    logs, tiny = np.log(p), p < TINY
    if tiny.any():
        logs[tiny] = far(*(np.broadcast_to(each, p.shape)[tiny] for each in arguments))
    return logs


def _beta(a: Array, b: Array, x: Array) -> Array:
    return _log(special.betainc(a, b, x), _far_beta, a, b, x)


def _far_beta(a: Array, b: Array, x: Array) -> Array:
    """The continued fraction of the incomplete beta function, which is quick far in the tail."""
    fraction = np.ones(x.shape)
    for term in range(FRACTION_TERMS, 0, -1):
        m = term // 2
        top = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        fraction = 1 + top * x / ((a + term - 1) * (a + term)) / fraction
    return a * np.log(x) + b * np.log1p(-x) - special.betaln(a, b) - np.log(a * fraction)
