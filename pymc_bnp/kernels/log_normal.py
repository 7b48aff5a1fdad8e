"""The log-normal kernel."""

from dataclasses import dataclass

import numpy as np

from pymc_bnp._numba.family import Routines
from pymc_bnp.kernels.algebra import laws
from pymc_bnp.kernels.algebra.bounds import normal_with_bounds
from pymc_bnp.kernels.censorable import Censorable
from pymc_bnp.kernels.diagonal_normal import DiagonalNormal, first_student
from pymc_bnp.kernels.normal import mean_of

CENSORED = normal_with_bounds(DiagonalNormal.routines, mean_of, first_student, 0)


@dataclass(frozen=True, eq=False)
class LogNormal(Censorable, DiagonalNormal):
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
    log = True

    @property
    def routines(self) -> Routines:  # type: ignore[override]
        return CENSORED if self.censoring else DiagonalNormal.routines

    def _to_normal(self, values: np.ndarray) -> np.ndarray:
        return self.working_scale(values)

    def outside(self, values: np.ndarray) -> np.ndarray:
        return values <= 0

    def encode(self, values: np.ndarray) -> np.ndarray:
        logs = np.log(values)
        return self.after_bounds(np.column_stack([logs, -np.nansum(logs, axis=1)]))

    def sample(self, atoms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.own_scale(super().sample(atoms, rng))

    def law(self, atoms: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        return laws.Exponentiated(super().law(atoms, column, given))

    def prior_law(self, hyper: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        return laws.Exponentiated(super().prior_law(hyper, column, given))
