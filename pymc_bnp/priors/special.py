"""Special functions of partition laws."""

import operator
from collections.abc import Iterator
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import special

NUMPY = SimpleNamespace(
    arange=np.arange,
    gammaln=special.gammaln,
    gt=operator.gt,
    log=np.log,
    log1p=np.log1p,
    where=np.where,
)
"""Stands in for ``pytensor.tensor``, so that a formula serves both numbers and graphs."""


def log_rising(x: Any, m: Any, xp: Any = NUMPY) -> Any:
    """Return the log of x (x + 1) ... (x + m - 1), accurately also where x dwarfs m."""
    end = x + m
    stirling = (x - 0.5) * xp.log1p(m / x) + m * (xp.log(end) - 1 - 1 / end / x / 12)
    return xp.where(xp.gt(x, 1e4), stirling, xp.gammaln(end) - xp.gammaln(x))


def log_stirling(m: int, discount: float, n: int, k: int) -> np.ndarray:
    """Return the log of the non-central generalised Stirling numbers, for j = 0, ..., m.

    Entry j is the total Gibbs cohesion of the ways in which m more items open j blocks, after n
    items in k. The recursion S(i + 1, j) = S(i, j - 1) + (n + i - discount (k + j)) S(i, j) runs
    on the ratios S(i, j - 1) / S(i, j), which neither overflow nor need a logarithm at each step.
    """
    offsets = n - discount * (k + np.arange(m + 1))
    ratios = np.zeros(m + 1)
    for i in range(m):
        growth = offsets[: i + 1] + i
        growth += ratios[: i + 1]
        ratios[1 : i + 1] *= growth[:-1] / growth[1:]
        ratios[i + 1] = growth[-1]
    return log_rising(offsets[0], m) - np.r_[0.0, np.log(ratios[1:]).cumsum()]


def log_stirling_columns(n: int, most: int, discount: float) -> Iterator[np.ndarray]:
    """Yield log S(k...n, k) for k from 1 to ``most``, at a cost of n each and not n squared.

    For each k, S(i + 1, k) = S(i, k - 1) + (i - discount k) S(i, k) is a cumulative sum over i.
    """
    column = np.append(0.0, np.full(n, -np.inf))
    for k in range(1, min(most, n) + 1):
        growth = np.append(0.0, np.log(np.arange(k, n) - discount * k).cumsum())
        column = growth + np.logaddexp.accumulate(column[:-1] - growth)
        yield column


@lru_cache(maxsize=2)  # priors that differ in their other parameters share it
def log_stirling_head(n: int, most: int, discount: float) -> np.ndarray:
    """Return log S(n, k) for k from 1 to ``most``."""
    return np.array([column[-1] for column in log_stirling_columns(n, most, discount)])


@lru_cache(maxsize=32)
def summation_rule(m: int) -> tuple[np.ndarray, np.ndarray]:
    """Return about a thousand points and weights that sum a function like 1/(c + i) over i < m.

    Late terms are replaced by their integral, with the first Euler-Maclaurin correction.
    """
    head = 1000
    if m <= head + 100:
        return np.arange(m, dtype=float), np.ones(m)
    nodes, weights = special.roots_legendre(96)
    half_span = np.log1p((m - head) / (head - 0.5)) / 2
    tail = (head - 0.5) * np.exp(half_span * (nodes + 1))
    return (
        np.r_[np.arange(head), tail, head - 1, head, m - 1, m],
        np.r_[np.ones(head), half_span * weights * tail, np.array([-1, 1, 1, -1]) / 24],
    )
