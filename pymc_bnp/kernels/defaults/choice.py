"""The kernels that columns get when the user names none."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_bnp.kernels.base import Kernel
from pymc_bnp.kernels.binomial import Bernoulli
from pymc_bnp.kernels.categorical import Categorical
from pymc_bnp.kernels.diagonal_normal import DiagonalNormal
from pymc_bnp.kernels.mv_normal import MvNormal
from pymc_bnp.kernels.normal import Normal
from pymc_bnp.kernels.normal_location import NormalLocation
from pymc_bnp.tables import BOOLEAN, Table

MOST_CORRELATED_COLUMNS = 40
"""Past this, a full covariance for each cluster takes too many rows to learn, and too much room."""


def usual_parts(table: Table, positions: list[int]) -> list[tuple[list[int], Kernel]]:
    """Group some columns of a table by their kind, and give each group its kernel."""
    numeric = [j for j in positions if table.categories[j] is None]
    boolean = [j for j in positions if table.categories[j] is BOOLEAN]
    categorical = sorted(set(positions) - {*numeric, *boolean})
    constant = [j for j in numeric if _is_constant(table.values[:, j])]
    constant = constant if len(constant) < len(table.columns) else []
    varying = sorted(set(numeric) - set(constant))
    normal = Normal() if len(varying) == 1 else MvNormal()
    parts = [
        (varying, normal if len(varying) <= MOST_CORRELATED_COLUMNS else DiagonalNormal()),
        (boolean, Bernoulli()),
        (categorical, Categorical()),
        *(([j], Constant()) for j in constant),
    ]
    return [(where, kernel) for where, kernel in parts if where]


def _is_constant(column: np.ndarray) -> bool:
    return bool(np.fmin.reduce(column) == np.fmax.reduce(column))


@dataclass(frozen=True, eq=False)
class Constant(NormalLocation):
    """The kernel under which a constant column says nothing about the clusters.

    If its variance were learned, a larger cluster would fit it better, and groups would merge.
    """

    def defaults(self, table: Table) -> dict[str, Any]:
        if not _is_constant(table.values[:, 0]):
            raise ValueError(
                f"{table.name(0)} was constant when the Mixture was built, and now varies. "
                "Build the model again."
            )
        value = np.nanmax(table.values)
        sigma = abs(value) / 1000 or 0.001
        return {"sigma": sigma, "mu": value, "mu_sigma": sigma / 1e6}
