"""The exponential kernel."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_bnp.kernels.algebra import laws
from pymc_bnp.kernels.algebra.sums import encode_pairs
from pymc_bnp.kernels.rates import LEAST_RATE, GammaRates
from pymc_bnp.tables import Table


@dataclass(frozen=True, eq=False)
class Exponential(GammaRates):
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
        return encode_pairs(np.ones(1), values, 0 * values)

    def sample(self, atoms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.exponential(1 / np.maximum(self.rates(atoms), LEAST_RATE))

    def law(self, atoms: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        return laws.Waiting(self.rates(atoms)[:, [column]])

    def prior_law(self, hyper: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        return laws.Lomax(*self.of_column(hyper, column))
