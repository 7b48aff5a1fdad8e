"""The exponential kernel."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_bnp._numba.family import Routines
from pymc_bnp._numba.jit import inlined
from pymc_bnp.kernels.algebra import laws
from pymc_bnp.kernels.algebra.bounds import LOWER, N_BOUNDS, UPPER, is_censored, with_bounds
from pymc_bnp.kernels.algebra.sums import encode_pairs
from pymc_bnp.kernels.censorable import Censorable
from pymc_bnp.kernels.rates import LEAST_RATE, GammaRates, gamma_posterior
from pymc_bnp.tables import Table

Array = np.ndarray

MOST_LOG_GROWTH = 500.0
"""Under a tiny shape, a draw from the prior predictive law could overflow."""


@inlined
def _log_mass(before: float, within: float) -> float:
    """Turn the cumulative hazards before an interval and within it into its log probability."""
    return -before if within == np.inf else math.log(-math.expm1(-within)) - before


@inlined
def _draw_hazard(within: float, rng: Any) -> float:
    """Draw the part of an interval's cumulative hazard that passes before the event."""
    return -math.log1p(rng.random() * math.expm1(-within))


@inlined
def _add_predictive_masses(hyper: Array, stats: Array, x: Array, out: Array) -> None:
    shape, time = gamma_posterior(hyper, stats, 0)
    for i in range(len(out)):
        if is_censored(x, i):
            within = math.log1p((x[UPPER, i] - x[LOWER, i]) / (time + x[LOWER, i]))
            out[i] += _log_mass(shape * math.log1p(x[LOWER, i] / time), shape * within)


@inlined
def _add_masses(hyper: Array, atom: Array, x: Array, out: Array) -> None:
    rate = max(-atom[1], LEAST_RATE)
    for i in range(len(out)):
        if is_censored(x, i):
            out[i] += _log_mass(rate * x[LOWER, i], rate * (x[UPPER, i] - x[LOWER, i]))


@inlined
def _draw(atom: Array, x: Array, i: int, rng: Any) -> float:
    rate = max(-atom[1], LEAST_RATE)
    return x[LOWER, i] + _draw_hazard(rate * (x[UPPER, i] - x[LOWER, i]), rng) / rate


@inlined
def _draw_new(hyper: Array, x: Array, i: int, rng: Any) -> float:
    shape, time = hyper[0], hyper[1] + x[LOWER, i]
    hazard = _draw_hazard(shape * math.log1p((x[UPPER, i] - x[LOWER, i]) / time), rng)
    return x[LOWER, i] + time * math.expm1(min(hazard / shape, MOST_LOG_GROWTH))


@inlined
def _store(x: Array, i: int, value: float, out: Array) -> None:
    """A time without an event is conjugate as it stands, so the statistics need no draw."""
    has_ended = x[UPPER, i] < np.inf
    out[N_BOUNDS, i], out[N_BOUNDS + 1, i] = has_ended, value if has_ended else x[LOWER, i]


CENSORED = with_bounds(
    GammaRates.routines, _add_predictive_masses, _add_masses, _draw, _draw_new, _store
)


@dataclass(frozen=True, eq=False)
class Exponential(Censorable, GammaRates):
    r"""Waiting times, in one column or in several that are independent within a cluster.

    .. math:: \lambda \sim \text{Gamma}(\alpha, \beta), \quad y \sim \text{Exponential}(\lambda)

    A mixture of these has a falling hazard. For any other shape, use `LogNormal`.

    Parameters
    ----------
    alpha, beta : float, vector or PyMC variable, optional
        The shape and the rate of each column's gamma. By default `Mixture` learns both, starting
        from a shape of 1/2 and a mean rate of one over the data's lower quartile.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> round(bnp.kernels.Exponential(alpha=1, beta=1).log_marginal([1.0]), 3)
    -1.386
    """

    support = "numbers from 0"
    least = 0.0

    @property
    def routines(self) -> Routines:  # type: ignore[override]
        return CENSORED if self.censoring else GammaRates.routines

    def defaults(self, table: Table) -> dict[str, Any]:
        positive = [column[column > 0] for column in table.values.T]
        quartiles = np.array([np.quantile(each, 0.25) if len(each) else 1.0 for each in positive])
        defaults = self._around(0.5, 1 / quartiles)
        # Exact zeros would reward ever higher rates, so they count as half the least other time.
        least = np.array([each.min() if len(each) else 1.0 for each in positive])
        return defaults | {"beta": defaults["beta"] + (table.values == 0).sum(axis=0) * least / 2}

    def outside(self, values: np.ndarray) -> np.ndarray:
        return values < 0

    def encode(self, values: np.ndarray) -> np.ndarray:
        return self.after_bounds(encode_pairs(np.ones(1), values, 0 * values))

    def sample(self, atoms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.exponential(1 / np.maximum(self.rates(atoms), LEAST_RATE))

    def law(self, atoms: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        return laws.Waiting(self.rates(atoms)[:, [column]])

    def prior_law(self, hyper: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        return laws.Lomax(*self.of_column(hyper, column))
