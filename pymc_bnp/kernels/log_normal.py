"""The log-normal kernel."""

from dataclasses import dataclass

import numpy as np

from pymc_bnp.kernels.algebra import laws
from pymc_bnp.kernels.diagonal_normal import DiagonalNormal

LARGEST_LOG = 700.0
"""The prior predictive law has no moments, and its rare far draws would overflow."""


@dataclass(frozen=True, eq=False)
class LogNormal(DiagonalNormal):
    r"""Positive columns whose logarithms follow `DiagonalNormal`.

    .. math:: \log y_j \sim N(m_j, \sigma_j^2)

    Densities are those of y itself.

    Parameters
    ----------
    mu, kappa, a, b : optional
        As in `DiagonalNormal`, for the logarithms.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> round(bnp.kernels.LogNormal(mu=0, kappa=1, a=1, b=1).log_marginal([1.0]), 3)
    -1.386
    """

    support = "positive numbers"

    @np.errstate(divide="ignore")
    def _to_normal(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(values, 0))

    def outside(self, values: np.ndarray) -> np.ndarray:
        return values <= 0

    def encode(self, values: np.ndarray) -> np.ndarray:
        logs = np.log(values)
        return np.column_stack([logs, -np.nansum(logs, axis=1)])

    def sample(self, atoms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.exp(super().sample(atoms, rng).clip(-LARGEST_LOG, LARGEST_LOG))

    def law(self, atoms: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        return laws.Exponentiated(super().law(atoms, column, given))

    def prior_law(self, hyper: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        return laws.Exponentiated(super().prior_law(hyper, column, given))
