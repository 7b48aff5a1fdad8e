"""Updates of a kernel's learned parameters, given the partition and with the atoms integrated out.

They read only the clusters' statistics, and so cost little beside a sweep.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from pymc_bnp._numba.blocks import copy
from pymc_bnp._numba.jit import direct, jit, jitable
from pymc_bnp.kernels.base import Kernel
from pymc_bnp.kernels.defaults.hyperprior import Layout, Part, lay_out, log_prior
from pymc_bnp.samplers.conjugate.chain import occupied_stats, set_hyper
from pymc_bnp.samplers.slice import by_stepping_out

Array = np.ndarray

SLICE_WIDTH = 2.0
SETTLING_UPDATES = 10
MOST_LOGIT = 30.0
"""Not far past it, a share would round to 1."""


class Learner:
    """Holds the values of a kernel's `Hyperprior`, and keeps a chain's ``hyper`` in step."""

    def __init__(
        self, chain: Any, kernel: Kernel, values: Array | None, rng: np.random.Generator
    ) -> None:
        self._chain, self._rng, self._prior = chain, rng, kernel.hyperprior
        self.values = self._prior.first_values() if values is None else values.copy()
        self._selections = [Selection(part, chain) for part in self._prior.wide_parts]
        self._pins = np.full(len(kernel.hyper), np.nan)
        self.follow(kernel)
        self._update_factors = direct(update_factors, *self._arguments)

    def follow(self, kernel: Kernel) -> None:
        """Take up new values of the parameters that are not learned here."""
        prior, self._kernel = self._prior, kernel
        self.hyper = prior.hyper_at(self.values, kernel.hyper)
        self._arguments = (
            self._chain,
            self.hyper,
            self._pins,
            prior.layout,
            self.values,
            prior.laws,
        )
        set_hyper(self._chain, self.hyper)

    def update(self) -> None:
        if self._selections:
            self._select_columns()
        self._update_factors(*self._arguments)

    def settle(self) -> None:
        """Fit the factors to a starting partition, which a sweep under the guess might undo."""
        for _ in range(SETTLING_UPDATES):
            self._update_factors(*self._arguments)

    def log_posterior(self) -> float:
        """Return the log density of the factors' logarithms and the data, given the partition."""
        kernel, stats = self._kernel.with_hyper(self.hyper), occupied_stats(self._chain)
        return kernel.log_marginal_of_stats(stats) + log_prior(self._prior.laws, self.values)

    def _select_columns(self) -> None:
        self.hyper[:] = self._prior.hyper_at(self.values, self._kernel.hyper)
        stats = occupied_stats(self._chain)
        for position, selection in enumerate(self._selections, len(self._prior.laws)):
            log_odds = selection.log_odds(self.hyper, stats)
            share = self.values[position] = _next_share(self.values[position], log_odds, self._rng)
            is_relevant = self._rng.logistic(size=len(log_odds)) < log_odds + special.logit(share)
            self._pins[selection.hyper] = selection.pins(is_relevant, self._rng)


class Selection:
    """Decides which columns of a wide part differ between clusters.

    An irrelevant column has one atom for all rows, drawn from the base measure of the first guess.
    """

    def __init__(self, part: Part, chain: Any) -> None:
        self._kernel: Any = part.kernel
        self._edges = self._kernel.column_edges
        self.hyper, self._stats = part.hyper, part.stats
        self._pooled = pooled_stats(chain)[:, self._stats].copy()
        self._log_evidence_pooled = self._log_evidence(part.kernel.hyper, self._pooled)

    def _log_evidence(self, hyper: Array, stats: Array) -> Array:
        return column_log_marginals(self._kernel.family, hyper, stats, self._edges)

    def log_odds(self, hyper: Array, stats: Array) -> Array:
        """Return each column's log Bayes factor for being relevant."""
        apart = self._log_evidence(hyper[self.hyper], stats[:, self._stats].copy())
        return apart - self._log_evidence_pooled

    def pins(self, is_relevant: Array, rng: np.random.Generator) -> Array:
        return self._kernel.draw_pins(self._pooled, is_relevant, rng)


def _next_share(share: float, log_odds: Array, rng: np.random.Generator) -> float:
    """Update the prior chance that a column is relevant, which is uniform, given only the odds."""

    def log_density(logit: float) -> float:
        if abs(logit) > MOST_LOGIT:
            return -np.inf
        columns = np.logaddexp(0, logit + log_odds).sum()
        return columns + logit - (len(log_odds) + 2) * np.logaddexp(0, logit)

    logit = np.clip(special.logit(share), -MOST_LOGIT, MOST_LOGIT)
    level = log_density(logit) - rng.standard_exponential()
    return special.expit(by_stepping_out(log_density, logit, level, SLICE_WIDTH, rng)[0])


@jit
def update_factors(
    chain: Any,
    hyper: Array,
    pins: Array,
    layout: Layout,
    values: Array,
    laws: Array,
) -> None:
    """Slice-sample the logarithm of each factor. ``pins`` overrule ``hyper`` where not NaN."""
    rng, width = chain.rng, SLICE_WIDTH / math.sqrt(math.sqrt(chain.k))
    for j in range(len(laws)):
        arguments = chain, hyper, pins, layout, values, laws, j
        start = math.log(values[j])
        level = _log_density(start, *arguments) - rng.standard_exponential()
        by_stepping_out(_log_density, start, level, width, rng, arguments)
    set_hyper(chain, hyper)


@jitable
def _log_density(
    log_value: float,
    chain: Any,
    hyper: Array,
    pins: Array,
    layout: Layout,
    values: Array,
    laws: Array,
    j: int,
) -> float:
    values[j] = math.exp(log_value)
    lay_out(layout, values, hyper)
    for place in range(len(hyper)):
        hyper[place] = hyper[place] if np.isnan(pins[place]) else pins[place]
    total = log_prior(laws, values)
    for slot in chain.slots[: chain.k]:
        total += chain.family.log_marginal(hyper, chain.stats[slot])
    return total


@jit
def pooled_stats(chain: Any) -> Array:
    """Return the statistics of all the points, as one cluster."""
    stats = np.zeros((1, chain.stats.shape[1]))
    for slot in chain.slots[: chain.k]:
        chain.family.combine(chain.hyper, stats[0], chain.stats[slot])
    return stats


@jit
def column_log_marginals(family: Any, hyper: Array, stats: Array, edges: Array) -> Array:
    """Score each column's clusters as those of a table that has no other column."""
    totals = np.zeros(edges.shape[1] - 1)
    for j in range(len(totals)):
        alone = np.zeros(edges[1, j + 1] - edges[1, j] + 1)  # the last is the data's constant
        for cluster in range(len(stats)):
            copy(stats[cluster, edges[1, j] : edges[1, j + 1]], alone)
            totals[j] += family.log_marginal(hyper[edges[0, j] : edges[0, j + 1]], alone)
    return totals
