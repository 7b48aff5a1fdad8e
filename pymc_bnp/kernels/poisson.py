"""The Poisson kernel."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from pymc_bnp.kernels.algebra import laws
from pymc_bnp.kernels.algebra.sums import encode_pairs
from pymc_bnp.kernels.columns import CountsKernel, check_total, not_counts
from pymc_bnp.kernels.definition import SETTING
from pymc_bnp.kernels.rates import GammaRates
from pymc_bnp.tables import Table


@dataclass(frozen=True, eq=False)
class Poisson(CountsKernel, GammaRates):
    r"""Counts, in one column or in several that are independent within a cluster.

    .. math:: \lambda \sim \text{Gamma}(\alpha, \beta), \quad y \sim \text{Poisson}(e \lambda)

    Parameters
    ----------
    alpha, beta : float, vector or PyMC variable, optional
        The shape and the rate of each column's gamma. By default `Mixture` learns both, starting
        from the mean and the spread of the data.
    exposure : array-like or ``pm.Data``, optional
        The e of each row, or of each row and column: a time or a population. By default, 1.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> round(bnp.kernels.Poisson(alpha=1, beta=1).log_marginal([0]), 3)
    -0.693
    """

    exposure: Any = field(default=None, kw_only=True, repr=False, metadata=SETTING)

    size_field = "exposure"
    support = "whole numbers from 0"

    def check_sizes(self, sizes: Table) -> None:
        sizes.refuse(sizes.values <= 0, "exposure must be positive")

    def check_data(self, table: Table) -> None:
        super().check_data(table)
        check_total(table.values, table.argument)

    def defaults(self, table: Table) -> dict[str, Any]:
        counts = table.values
        exposure = np.where(np.isnan(counts), 0, self.sizes)
        mean = np.maximum(np.nansum(counts, axis=0), 0.5) / exposure.sum(axis=0)
        alpha = 1 / np.clip(np.nanvar(counts / self.sizes, axis=0) / mean**2, 1, 10)
        return self._around(alpha, mean)

    def _most_observations(self, table: Table) -> float:
        return np.nansum(table.values, axis=0).max()

    def outside(self, values: np.ndarray) -> np.ndarray:
        return not_counts(values)

    def encode(self, values: np.ndarray) -> np.ndarray:
        constants = values * np.log(self.sizes) - special.gammaln(values + 1)
        return encode_pairs(values, self.sizes, constants)

    def sample(self, atoms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.with_gaps(rng.poisson(self.rates(atoms) * np.nan_to_num(self.sizes)))

    def law(self, atoms: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        return laws.Events(self.rates(atoms)[:, [column]] * self.sizes_of(column))

    def prior_law(self, hyper: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        alpha, beta = self.of_column(hyper, column)
        return laws.NegativeBinomial(alpha, self.sizes_of(column) / beta)
