"""Draws of the random measure: the one type from which every summary is computed."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from pymc_bnp._numba.jit import jit
from pymc_bnp._numba.numerics import exp, log

Array = np.ndarray

BATCH_CELLS = 2**18
"""About how many numbers a (component, row) array holds, unless one draw needs more."""
BATCH_ROWS = 4096


class ComponentBatch(Protocol):
    """The laws of some new rows under each component of a batch of draws.

    ``values`` are (draw, row), or (1, row) if all draws share them. Where one is NaN, the result
    is not needed.
    """

    @property
    def size(self) -> int:
        """How many numbers it took to make them, which bounds the length of a batch."""

    def logpdf(self) -> Array:
        """Return the (component, row) log densities of the rows' own values."""

    def logcdf(self, values: Array) -> Array:
        """Return (component, row) values of log P(Y <= value), for rows of one number."""

    def logsf(self, values: Array) -> Array:
        """Return (component, row) values of log P(Y > value), for rows of one number."""

    def moments(self) -> tuple[Array, Array] | None:
        """Return (component, row) means and variances of one number, if they have a closed form."""

    def parameters(self) -> dict[str, Array]:
        """Return the (component, ...) values of each parameter that users know."""

    def sample(self, chosen: Array, rng: np.random.Generator) -> list[Array]:
        """Draw each variable as (draw, row, ...), from the components ``chosen`` for each cell."""


@dataclass(frozen=True, eq=False)
class Measures:
    """A batch of posterior draws of the mixture, for some new rows.

    Draws differ in their numbers of components, so those of all draws lie along one axis, draw
    after draw. A draw's occupied clusters come first, in the order of their labels. Unoccupied
    atoms follow, and then whatever stands for the base measure.
    """

    counts: Array
    """The number of components of each draw."""
    sizes: Array
    """The number of items in each component."""
    weights: Array
    """(component, row), or (component, 1) where the weights are the same for all rows."""
    components: ComponentBatch

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def starts(self) -> Array:
        """Where the components of each draw start, and last where they end."""
        return np.append(0, self.counts.cumsum())

    @cached_property
    def log_weights(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.weights)

    @np.errstate(invalid="ignore")
    def reweighted(self, log_factors: Array) -> "Measures":
        """Multiply the weights by (component, row) factors, and make each draw's add up to 1."""
        terms = log_factors + self.log_weights
        terms -= _log_sums(terms, self.starts).repeat(self.counts, axis=0)
        return replace(self, weights=np.exp(terms))

    def conditioned(self, joint: ComponentBatch, given: ComponentBatch) -> "Measures":
        """Weight each component by its density of some given columns, and divide its own by that.

        Its tails, moments and draws must be conditional on those columns already.
        """
        log_given = given.logpdf()
        components = _Conditionals(self.components, joint, log_given)
        return replace(self.reweighted(log_given), components=components)

    def log_joint(self) -> Array:
        """Return (component, row) log densities of a row and its being from a component."""
        table = self.components.logpdf()
        table += self.log_weights
        return table

    def logpdf(self) -> Array:
        """Return (draw, row) log densities."""
        return _log_sums(self.log_joint(), self.starts)

    def logcdf(self, values: Array) -> Array:
        return self._mixed(self.components.logcdf(values), values)

    def logsf(self, values: Array) -> Array:
        return self._mixed(self.components.logsf(values), values)

    def _mixed(self, log_chances: Array, values: Array) -> Array:
        log_chances += self.log_weights
        sums = _log_sums(log_chances, self.starts)
        return np.where(np.isnan(values), np.nan, np.minimum(sums, 0))

    def sample(self, n_rows: int, rng: np.random.Generator) -> list[Array]:
        """Draw each variable as (draw, row, ...). Given its draw, each row is independent."""
        return self.components.sample(self.choose(n_rows, rng), rng)

    def choose(self, n_rows: int, rng: np.random.Generator) -> Array:
        """Draw the component of each (draw, row)."""
        # Each draw's weights add 1 to the running total, so one search serves all of them.
        totals, firsts = self.weights.cumsum(axis=0), self.starts[:-1]
        targets = np.arange(len(self))[:, None] + rng.random((len(self), n_rows))
        if totals.shape[1] == 1:
            chosen = totals[:, 0].searchsorted(targets, "right")
        else:
            passed = totals <= targets.repeat(self.counts, axis=0)
            chosen = firsts[:, None] + np.add.reduceat(passed, firsts, dtype=int)
        return chosen.clip(firsts[:, None], self.starts[1:, None] - 1)


class _Conditionals:
    """A `ComponentBatch` that has conditional densities, and is otherwise ``asked``."""

    def __init__(self, asked: ComponentBatch, joint: ComponentBatch, log_given: Array) -> None:
        self.asked, self.joint, self.log_given = asked, joint, log_given
        self.size = asked.size + log_given.size

    def logpdf(self) -> Array:
        return self.joint.logpdf() - np.where(self.log_given > -np.inf, self.log_given, 0)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.asked, name)


@dataclass(frozen=True, eq=False)
class CrossedMeasures(Measures):
    """The same rows under one group after another, for which the components are scored only once.

    It gives densities and tails, as (draw, group and row), at values that all groups share.
    """

    group_weights: Array
    """(component, group). They multiply ``weights``, which hold only what the rows add."""

    def logpdf(self) -> Array:
        return self._means(self.components.logpdf())

    def logcdf(self, values: Array) -> Array:
        return np.minimum(self._means(self.components.logcdf(self._once(values))), 0)

    def logsf(self, values: Array) -> Array:
        return np.minimum(self._means(self.components.logsf(self._once(values))), 0)

    def _once(self, values: Array) -> Array:
        return values[:, : values.shape[1] // self.group_weights.shape[1]]

    @np.errstate(invalid="ignore")
    def _means(self, table: Array) -> Array:
        means = self._sums(table + self.log_weights)
        means -= self._sums(self.log_weights)
        return means.reshape(len(self), -1)

    @np.errstate(divide="ignore", invalid="ignore")
    def _sums(self, terms: Array) -> Array:
        """Return (draw, group, row) logs of the weighted sums of ``exp(terms)``."""
        sums = np.empty((len(self), self.group_weights.shape[1], terms.shape[1]))
        tops = np.maximum.reduceat(terms, self.starts[:-1])
        scaled = np.exp(np.fmin(terms - tops.repeat(self.counts, axis=0), 0))  # a top may be inf
        for draw, (start, stop) in enumerate(pairwise(self.starts)):
            np.matmul(self.group_weights[start:stop].T, scaled[start:stop], out=sums[draw])
        np.log(sums, out=sums)
        sums += tops[:, None]
        return sums


def in_groups(shared: Measures, weights: Array, groups: Array | None) -> Measures:
    """Give measures the weights of each row's group, or of each in a column of ``groups``."""
    if groups is None or groups.ndim == 1:
        return replace(shared, weights=weights)
    ones = np.ones((len(weights), 1))
    return CrossedMeasures(shared.counts, shared.sizes, ones, shared.components, weights)


@jit
def _log_sums(terms: Array, starts: Array) -> Array:
    """Do ``logsumexp`` over the components of each draw."""
    n_rows = terms.shape[1]
    sums, total = np.empty((len(starts) - 1, n_rows)), np.empty(n_rows)
    for draw in range(len(sums)):
        top = sums[draw]
        for i in range(n_rows):
            top[i], total[i] = -np.inf, 0
        for component in range(starts[draw], starts[draw + 1]):
            for i in range(n_rows):
                top[i] = max(top[i], terms[component, i])
        for component in range(starts[draw], starts[draw + 1]):
            for i in range(n_rows):
                total[i] += exp(terms[component, i] - top[i])
        for i in range(n_rows):
            top[i] += log(max(total[i], 1.0))  # the total is 0 if the top is infinite
    return sums
