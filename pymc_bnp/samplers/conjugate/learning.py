"""Updates of a kernel's learned parameters, given the partition and with the atoms integrated out.

They read only the clusters' statistics, and so cost little beside a sweep.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pymc_bnp._numba.jit import direct, jit, jitable
from pymc_bnp.kernels.base import Kernel
from pymc_bnp.kernels.defaults.hyperprior import Layout, lay_out, log_prior
from pymc_bnp.samplers.conjugate.chain import log_joint, occupied_stats, set_hyper
from pymc_bnp.samplers.conjugate.selection import selection_of
from pymc_bnp.samplers.slice import shrink

Array = np.ndarray

SLICE_WIDTH = 5.0
"""In prior sds, for one cluster. Shrinking a wide slice costs less than widening a narrow one."""
SETTLING_UPDATES = 10


class Factors(NamedTuple):
    """What compiled moves need to know of the learned parameters. By default, there are none."""

    values: Array = np.empty(0)
    laws: Array = np.empty((0, 3))
    pins: Array = np.empty(0)
    layout: Layout = Layout(np.empty(0, int), np.empty(0), *np.empty((2, 0, 3), int))


@jitable
def log_posterior(chain: Any, factors: Factors) -> float:
    """Return that of the clusters, the completed data and the factors' logarithms."""
    total = log_joint(chain, chain.hyper, chain.slots[: chain.k], chain.sizes, chain.stats)
    return total + log_prior(factors.laws, factors.values)


class Learner:
    """Holds the values of a kernel's `Hyperprior`, and keeps a chain's ``hyper`` in step."""

    def __init__(
        self,
        chain: Any,
        kernel: Kernel,
        values: Array | None,
        rng: np.random.Generator,
        pins: Array | None = None,
    ) -> None:
        self._chain, self._rng, self._prior = chain, rng, kernel.hyperprior
        self.values = self._prior.first_values() if values is None else values.copy()
        self.pins = np.full(len(kernel.hyper), np.nan) if pins is None else pins.copy()
        self._selections = [
            (part, selection_of(part.kernel, pooled_stats(chain)[:, part.stats].copy()))
            for part in self._prior.wide_parts
        ]
        self.follow(kernel)
        self._update_factors = direct(update_factors, chain, self.factors)

    def follow(self, kernel: Kernel) -> None:
        """Take up new values of the parameters that are not learned here."""
        prior, self._kernel = self._prior, kernel
        self.hyper = prior.hyper_at(self.values, kernel.hyper, self.pins)
        self.factors = Factors(self.values, prior.laws, self.pins, prior.layout)
        set_hyper(self._chain, self.hyper)

    def update(self) -> None:
        if self._selections:
            self._select_columns()
        self._update_factors(self._chain, self.factors)

    def settle(self) -> None:
        """Fit the factors to a starting partition, which a sweep under the guess might undo."""
        for _ in range(SETTLING_UPDATES):
            self._update_factors(self._chain, self.factors)

    def log_weight_of_pins(self) -> float:
        return sum(each.log_weight(self.pins[part.hyper]) for part, each in self._selections)

    def _select_columns(self) -> None:
        free = self._prior.hyper_at(self.values, self._kernel.hyper)
        stats = occupied_stats(self._chain)
        for position, (part, selection) in enumerate(self._selections, len(self._prior.laws)):
            own = free[part.hyper], stats[:, part.stats].copy(), self.pins[part.hyper]
            self.values[position] = selection.update(*own, self.values[position], self._rng)


@jit
def update_factors(chain: Any, factors: Factors) -> None:
    """Slice-sample the logarithm of each factor. Pins overrule ``hyper`` where not NaN."""
    rng, width = chain.rng, SLICE_WIDTH / math.sqrt(math.sqrt(chain.k))
    current, laws = 0.0, factors.laws
    for j in range(len(laws)):
        start = math.log(factors.values[j])
        current = current if j else _log_density(start, chain, factors, j)
        level = current - rng.standard_exponential()
        left = start - width * laws[j, 1] * rng.random()
        right = left + width * laws[j, 1]
        current = shrink(_log_density, level, left, start, right, rng, (chain, factors, j))[1]
    set_hyper(chain, chain.hyper)


@jitable
def _log_density(log_value: float, chain: Any, factors: Factors, j: int) -> float:
    factors.values[j] = math.exp(log_value)
    lay_out(factors.layout, factors.values, factors.pins, chain.hyper)
    total = log_prior(factors.laws, factors.values)
    for slot in chain.slots[: chain.k]:
        total += chain.family.log_marginal(chain.hyper, chain.stats[slot])
    return total


@jit
def pooled_stats(chain: Any) -> Array:
    """Return the statistics of all the points, as one cluster."""
    stats = np.zeros((1, chain.stats.shape[1]))
    for slot in chain.slots[: chain.k]:
        chain.family.combine(chain.hyper, stats[0], chain.stats[slot])
    return stats
