"""The routines of probabilities with Dirichlet priors, for any number of groups of outcomes.

``hyper`` holds, for each group, its number of outcomes and then their concentrations. The
statistics are the counts of all outcomes and then a constant, and an atom is their log
probabilities. `COUNTS` reads points laid out like the statistics. `CODES` reads one outcome of
each group, or -1 where it is missing.
"""

import math
from typing import Any

import numpy as np
from numpy import uint64

from pymc_bnp._numba.blocks import clear
from pymc_bnp._numba.family import Routines
from pymc_bnp._numba.jit import inlined, jitable
from pymc_bnp._numba.lanes import WIDTH, load, store, where_equal
from pymc_bnp._numba.memory import scratch
from pymc_bnp._numba.numerics import log, log_gamma_draw, reflect_log_gamma
from pymc_bnp.kernels.algebra import sums
from pymc_bnp.kernels.algebra.sums import log_gamma

Array = np.ndarray

FEW_OUTCOMES = 8


@inlined
def _group(hyper: Array, group: int, start: int) -> tuple[Array, int]:
    """Return the concentrations, indexed like the counts, and the end of a group's counts."""
    return hyper[group + 1 :], start + int(hyper[start + group])


@jitable
def log_marginal(hyper: Array, stats: Array) -> float:
    total, group, start = stats[-1], 0, 0
    while start + group < len(hyper):
        alpha, stop = _group(hyper, group, start)
        prior, count = 0.0, 0.0
        for j in range(start, stop):
            prior, count = prior + alpha[j], count + stats[j]
            if stats[j]:
                total += math.lgamma(alpha[j] + stats[j]) - math.lgamma(alpha[j])
        total -= math.lgamma(prior + count) - math.lgamma(prior)
        group, start = group + 1, stop
    return total


@jitable
def draw_atom(hyper: Array, stats: Array, atom: Array, rng: Any) -> None:
    group, start = 0, 0
    while start < len(atom):
        alpha, stop = _group(hyper, group, start)
        for j in range(start, stop):
            atom[j] = log_gamma_draw(alpha[j] + stats[j], rng)
        _normalize(atom[start:stop])
        group, start = group + 1, stop


@jitable
def reflect_atom(hyper: Array, stats: Array, atom: Array, rng: Any) -> None:
    """Probabilities are gamma variables over their sum, which is independent of them."""
    group, start = 0, 0
    while start < len(atom):
        alpha, stop = _group(hyper, group, start)
        total = 0.0
        for j in range(start, stop):
            total += alpha[j] + stats[j]
        log_sum = log_gamma_draw(total, rng)
        for j in range(start, stop):
            if stats[j]:
                atom[j] = reflect_log_gamma(atom[j] + log_sum, alpha[j] + stats[j], rng)
            else:
                atom[j] = log_gamma_draw(alpha[j], rng)
        _normalize(atom[start:stop])
        group, start = group + 1, stop


@inlined
def _normalize(logs: Array) -> None:
    top, total = -np.inf, 0.0
    for value in logs:
        top = max(top, value)
    for j in range(len(logs)):
        logs[j] -= top
        total += math.exp(logs[j])
    log_total = math.log(total)
    for j in range(len(logs)):
        logs[j] -= log_total


@inlined
def _predict_counts(hyper: Array, stats: Array, x: Array, out: Array) -> None:
    sums.start_from_constants(x, out)
    trials, group, start = scratch(len(out)), 0, 0
    while start + group < len(hyper):
        alpha, stop = _group(hyper, group, start)
        total = 0.0
        clear(trials)
        for j in range(uint64(start), uint64(stop)):
            posterior = alpha[j] + stats[j]
            total, before = total + posterior, math.lgamma(posterior)
            for i in range(len(out)):
                trials[i] += x[j, i]
                out[i] += log_gamma(posterior + x[j, i]) - before
        before = math.lgamma(total)
        for i in range(len(out)):
            out[i] -= log_gamma(total + trials[i]) - before
        group, start = group + 1, stop


@inlined
def _add_code(hyper: Array, stats: Array, x: Array, i: int, weight: float) -> None:
    for group in range(len(x)):
        if x[group, i] >= 0:
            stats[uint64(int(x[group, i]))] += weight


@inlined
def _predict_codes(hyper: Array, stats: Array, x: Array, out: Array) -> None:
    clear(out)
    chances, start = scratch(len(out)), 0
    for group in range(len(x)):
        alpha, stop = _group(hyper, group, start)
        codes, total = x[group], 0.0
        for j in range(uint64(start), uint64(stop)):
            total += alpha[j] + stats[j]
        if stop - start <= len(out):
            for j in range(stop - start):
                chances[j] = log((alpha[start + j] + stats[start + j]) / total)
            _add_by_code(chances[: stop - start], start, codes, out)
        else:
            for i in range(len(out)):
                code = uint64(max(int(codes[i]), 0))
                chances[i] = (alpha[code] + stats[code]) / total if codes[i] >= 0 else 1.0
            for i in range(len(out)):
                out[i] += log(chances[i])
        start = stop


@inlined
def _score_codes(hyper: Array, atom: Array, x: Array, out: Array) -> None:
    clear(out)
    start = 0
    for group in range(len(x)):
        stop = _group(hyper, group, start)[1]
        _add_by_code(atom[start:stop], start, x[group], out)
        start = stop


@inlined
def _add_by_code(values: Array, first_code: int, codes: Array, out: Array) -> None:
    """Add the value of each point's code. Comparisons vectorise, and look-ups do not."""
    n_chunks = len(out) // WIDTH if len(values) <= FEW_OUTCOMES else 0
    for chunk in range(n_chunks):
        own = load(codes, chunk)
        after = before = load(out, chunk)
        for j in range(uint64(len(values))):
            after = where_equal(own, first_code + j, before + values[j], after)
        store(out, chunk, after)
    for i in range(uint64(n_chunks * WIDTH), uint64(len(out))):
        if codes[i] >= 0:
            out[i] += values[uint64(int(codes[i]) - first_code)]


COUNTS = Routines(
    sums.add, log_marginal, _predict_counts, draw_atom, sums.log_density, reflect_atom=reflect_atom
)
CODES = COUNTS._replace(add=_add_code, log_predictive=_predict_codes, log_density=_score_codes)


def smoothed_shares(counts: np.ndarray) -> np.ndarray:
    """Return the shares of outcomes along the last axis, none of them 0."""
    return (counts + 0.5) / (counts + 0.5).sum(axis=-1, keepdims=True)
