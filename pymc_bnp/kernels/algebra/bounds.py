"""The routines of a kernel whose value may be known only to lie between bounds.

A point starts with the two bounds, and goes on as for the kernel's own routines. If it is censored,
its value is a gap. Otherwise its lower bound is NaN. A filled point is no longer censored, and
holds the drawn value in place of its upper bound too.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pymc_bnp._numba.family import Routines
from pymc_bnp._numba.jit import inlined
from pymc_bnp._numba.memory import scratch
from pymc_bnp.kernels.algebra import truncated

Array = np.ndarray
LOWER, UPPER, N_BOUNDS = range(3)


@inlined
def is_censored(x: Array, i: int) -> bool:
    return x[LOWER, i] == x[LOWER, i]


@inlined
def _has_censored(x: Array, count: int) -> bool:
    found = False
    for i in range(count):
        found |= is_censored(x, i)
    return found


def with_bounds(
    exact: Routines,
    add_predictive_masses: Callable[..., None],
    add_masses: Callable[..., None],
    draw: Callable[..., float],
    draw_new: Callable[..., float],
    store: Callable[..., None],
) -> Routines:
    """Extend routines that skip a missing value.

    The first two functions take the arguments of ``log_predictive`` and ``log_density``, and add
    the log probabilities of the censored points. ``draw(atom, x, i, rng)`` and
    ``draw_new(hyper, x, i, rng)`` return a value, which ``store(x, i, value, out)`` encodes.
    """
    add_exact, predict, score = exact.add, exact.log_predictive, exact.log_density

    def add(hyper: Array, stats: Array, x: Array, i: int, weight: float) -> None:
        if not is_censored(x, i):
            add_exact(hyper, stats, x[N_BOUNDS:], i, weight)

    def log_predictive(hyper: Array, stats: Array, x: Array, out: Array) -> None:
        predict(hyper, stats, x[N_BOUNDS:], out)
        if _has_censored(x, len(out)):
            add_predictive_masses(hyper, stats, x, out)

    def log_density(hyper: Array, atom: Array, x: Array, out: Array) -> None:
        score(hyper, atom, x[N_BOUNDS:], out)
        if _has_censored(x, len(out)):
            add_masses(hyper, atom, x, out)

    def settle(x: Array, i: int, value: float, out: Array) -> None:
        value = min(max(value, x[LOWER, i]), x[UPPER, i])  # against rounding
        store(x, i, value, out)
        out[LOWER, i], out[UPPER, i] = np.nan, value

    def fill(hyper: Array, atom: Array, x: Array, i: int, out: Array, rng: Any) -> None:
        if is_censored(x, i):
            settle(x, i, draw(atom, x, i, rng), out)

    def fill_new(hyper: Array, x: Array, i: int, out: Array, rng: Any) -> None:
        if is_censored(x, i):
            settle(x, i, draw_new(hyper, x, i, rng), out)

    return exact._replace(
        add=add,
        log_predictive=log_predictive,
        log_density=log_density,
        fill=fill,
        fill_new=fill_new,
    )


def normal_with_bounds(
    exact: Routines, centre: Callable[..., float], student: Callable[..., float], place: int
) -> Routines:
    """Extend the routines of a normal value at ``x[place]``, whose precision is ``atom[-2]``.

    ``centre(atom, x, i)`` is its mean. ``student(hyper, stats, x, centres, scales)`` describes the
    points' predictive laws, and returns their degrees of freedom. Both get points without bounds.
    """

    def add_predictive_masses(hyper: Array, stats: Array, x: Array, out: Array) -> None:
        centres, scales = scratch(len(out)), scratch(len(out))
        nu = student(hyper, stats, x[N_BOUNDS:], centres, scales)
        log_peak = truncated.log_peak_of(nu)
        for i in range(len(out)):
            if is_censored(x, i):
                out[i] += _log_mass(nu, log_peak, centres[i], 1 / scales[i], x, i)

    def add_masses(hyper: Array, atom: Array, x: Array, out: Array) -> None:
        centres, own = scratch(len(out)), x[N_BOUNDS:]
        for i in range(len(out)):
            centres[i] = centre(atom, own, i)
        _add_normal_masses(centres, math.sqrt(atom[-2]), x, out)

    def draw(atom: Array, x: Array, i: int, rng: Any) -> float:
        mean, root = centre(atom, x[N_BOUNDS:], i), math.sqrt(atom[-2])
        low, high = (x[LOWER, i] - mean) * root, (x[UPPER, i] - mean) * root
        return mean + truncated.draw_normal(low, high, rng) / root

    def draw_new(hyper: Array, x: Array, i: int, rng: Any) -> float:
        point, no_stats = np.empty((len(x) - N_BOUNDS, 1)), np.zeros(len(x) ** 2)  # long enough
        for j in range(len(point)):
            point[j, 0] = x[N_BOUNDS + j, i]
        centres, scales = scratch(1), scratch(1)
        nu = student(hyper, no_stats, point, centres, scales)
        low, high = (x[LOWER, i] - centres[0]) / scales[0], (x[UPPER, i] - centres[0]) / scales[0]
        return centres[0] + scales[0] * truncated.draw_student(nu, low, high, rng)

    def store(x: Array, i: int, value: float, out: Array) -> None:
        out[N_BOUNDS:][place, i] = value

    return with_bounds(exact, add_predictive_masses, add_masses, draw, draw_new, store)


@inlined
def _log_mass(nu: float, log_peak: float, centre: float, root: float, x: Array, i: int) -> float:
    low, high = x[LOWER, i], x[UPPER, i]
    width = (high - low) * root
    return truncated.log_mass(nu, log_peak, (low - centre) * root, (high - centre) * root, width)


@inlined
def _add_normal_masses(centres: Array, root: float, x: Array, out: Array) -> None:
    """Points with one bound, which are the usual ones, get a loop that vectorises."""
    for i in range(len(out)):
        low, high = x[LOWER, i], x[UPPER, i]
        z = (low - centres[i] if high == np.inf else centres[i] - high) * root
        log_tail = truncated.log_normal_tail(z)
        out[i] += log_tail if high - low == np.inf else 0.0
    log_peak = truncated.log_peak_of(np.inf)
    for i in range(len(out)):
        if x[UPPER, i] - x[LOWER, i] < np.inf:
            out[i] += _log_mass(np.inf, log_peak, centres[i], root, x, i)
