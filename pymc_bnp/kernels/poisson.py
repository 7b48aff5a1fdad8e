"""The Poisson kernel."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import special

from pymc_bnp.kernels.algebra.sums import encode_pairs
from pymc_bnp.kernels.base import SETTING
from pymc_bnp.kernels.columns import not_counts, row_input, row_numbers
from pymc_bnp.kernels.rates import GammaRates
from pymc_bnp.parameters import is_symbolic
from pymc_bnp.tables import Table


@dataclass(frozen=True, eq=False)
class Poisson(GammaRates):
    r"""Counts, in one column or in several that are independent within a cluster.

    .. math:: \lambda \sim \text{Gamma}(\alpha, \beta), \quad y \sim \text{Poisson}(e \lambda)

    Parameters
    ----------
    alpha, beta : float, vector or PyMC variable, optional
        The shape and the rate of each column's gamma. By default its mean is that of the data,
        and its shape is 1, or less if the data spread more widely than that.
    exposure : array-like or ``pm.Data``, optional
        The e of each row, or of each row and column: a time or a population. By default, 1.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> round(bnp.kernels.Poisson(alpha=1, beta=1).log_marginal([0]), 3)
    -0.693
    """

    exposure: Any = field(default=None, kw_only=True, repr=False, metadata=SETTING)

    discrete = True
    support = "whole numbers from 0"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.exposure is not None and not isinstance(self.exposure, np.ndarray):
            object.__setattr__(self, "exposure", row_input(self.exposure, "exposure"))

    @property
    def row_inputs(self) -> tuple[Any, ...]:
        return () if self.exposure is None else (self.exposure,)

    def given(self, *covariates: Any) -> Self:
        if not covariates:
            return self
        exposure = row_numbers(covariates[0], "exposure")
        if exposure.shape[1] not in (1, self.n_columns):
            raise ValueError(f"exposure has {exposure.shape[1]} columns, for {self.n_columns}.")
        if len(rows := np.flatnonzero((exposure <= 0).any(axis=1))):
            raise ValueError(f"exposure must be positive, and is not in row {rows[0]}.")
        return self._with(exposure=exposure)

    @property
    def _exposure(self) -> np.ndarray:
        return np.ones((1, 1)) if self.exposure is None else self.exposure

    def defaults(self, table: Table) -> dict[str, Any]:
        counts = table.values
        exposure = np.where(np.isnan(counts), 0, self._exposure)
        mean = np.maximum(np.nansum(counts, axis=0), 0.5) / exposure.sum(axis=0)
        alpha = 1 / np.clip(np.nanvar(counts / self._exposure, axis=0) / mean**2, 1, 10)
        shape = alpha if self.alpha is None or is_symbolic(self.alpha) else self.alpha
        return {"alpha": alpha, "beta": shape / mean}

    def outside(self, values: np.ndarray) -> np.ndarray:
        return not_counts(values)

    def encode(self, values: np.ndarray) -> np.ndarray:
        constants = values * np.log(self._exposure) - special.gammaln(values + 1)
        return encode_pairs(values, self._exposure, constants)

    def sample(self, atoms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(self.rates(atoms) * self._exposure)

    def cdf(self, atoms: np.ndarray, values: np.ndarray) -> np.ndarray:
        means = self.rates(atoms) * self._exposure[:, 0]
        return special.pdtr(np.floor(np.abs(values)), means) * (values >= 0)

    def prior_cdf(self, values: np.ndarray) -> np.ndarray:
        alpha, beta = self.hyper
        share = beta / (beta + self._exposure[:, 0])
        return special.betainc(alpha, np.floor(np.abs(values)) + 1, share) * (values >= 0)
