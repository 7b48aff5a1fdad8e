"""The multivariate normal kernel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pymc_bnp.kernels.algebra import laws, scatter
from pymc_bnp.kernels.algebra.triangles import pack_positive_definite, triangle, unpack
from pymc_bnp.kernels.algebra.wishart import HALF_LOG_DET, KAPPA, MU, NU, ROUTINES
from pymc_bnp.kernels.columns import ColumnsKernel
from pymc_bnp.kernels.defaults.geometry import measure_geometry, size_factors
from pymc_bnp.kernels.defaults.learned import first_guess
from pymc_bnp.parameters import Parameter, is_symbolic
from pymc_bnp.tables import Table

MAX_COLUMNS = 200
"""Each stored cluster holds half a matrix: at this size, 4,000 draws of one take a gigabyte."""


@dataclass(frozen=True, eq=False)
class MvNormal(ColumnsKernel):
    r"""Multivariate normal clusters, each with its own mean and covariance.

    .. math::

        \Sigma \sim \text{InverseWishart}(\nu, \Psi), \quad
        m \sim N(\mu, \Sigma / \kappa), \quad y \sim N(m, \Sigma)

    Parameters
    ----------
    mu : float, vector or PyMC variable, optional
        The centre of the clusters' means. By default, that of the data.
    kappa : float or PyMC variable, optional
        The covariance of a cluster over that of the means. By default, the means spread
        about ten times as widely as the data.
    nu : float or PyMC variable, optional
        The degrees of freedom, above d - 1 for d columns. The larger, the more alike are the
        clusters' covariances. By default it is d + 1 + ``<name>_alikeness``, which `Mixture`
        learns along with psi.
    psi : matrix or PyMC variable, optional
        The scale matrix. A number or a vector stands for a diagonal one. By default it is nu
        times the covariance among near neighbours, times ``<name>_scale``, which `Mixture` learns.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> kernel = bnp.kernels.MvNormal(mu=0, kappa=1, nu=3, psi=[[1, 0], [0, 1]])
    >>> round(kernel.log_marginal([[0.0, 0.0]]), 3)
    -1.838
    """

    mu: Parameter = None
    kappa: Parameter = None
    nu: Parameter = None
    psi: Parameter = None

    routines = ROUTINES
    gaps_factorize = True

    def __post_init__(self) -> None:
        self.check_numbers(positive=("kappa", "nu"))
        self.check_numbers(real=("mu",), ndim=1)
        self.check_numbers(real=("psi",), ndim=2)
        self.check_lengths("mu", "psi")
        d = self.n_columns
        if d > MAX_COLUMNS:
            raise ValueError(
                f"MvNormal takes up to {MAX_COLUMNS} columns, not {d}. Use DiagonalNormal."
            )
        if isinstance(self.nu, float) and self.nu <= d - 1:
            raise ValueError(f"MvNormal: nu must exceed {d - 1} for {d} columns, not {self.nu:g}.")
        if self.psi is not None and not is_symbolic(self.psi):
            self._scale_matrix  # noqa: B018

    @cached_property
    def _scale_matrix(self) -> tuple[np.ndarray, float]:
        return pack_positive_definite(self.psi, self.n_columns, "MvNormal: psi")

    @property
    def n_stats(self) -> int:
        return scatter.n_stats(self.n_columns)

    @property
    def n_atom(self) -> int:
        return 1 + self.n_columns + triangle(self.n_columns)

    @cached_property
    def hyper(self) -> np.ndarray:
        psi, half_log_determinant = self._scale_matrix
        numbers = self.n_columns, self.kappa, self.nu, half_log_determinant
        return np.concatenate([numbers, self.by_column(self.mu), psi])

    @property
    def size_places(self) -> Any:
        return [0]

    @property
    def places(self) -> dict[str, Any]:
        d = self.n_columns
        return {"kappa": KAPPA, "nu": NU, "psi": MU + d + np.arange(triangle(d))}

    @property
    def determinants(self) -> dict[str, tuple[int, int]]:
        return {"psi": (HALF_LOG_DET, self.n_columns)}

    def defaults(self, table: Table) -> dict[str, Any]:
        geometry = measure_geometry(table.values)
        factors = size_factors()
        scale, alikeness = factors if self.psi is None else map(first_guess, factors)
        nu = self.given_or("nu", self.n_columns + 1 + alikeness)
        psi = geometry.sums_of_squares(nu, scale)
        return {"mu": geometry.centre, "kappa": geometry.kappa * scale, "nu": nu, "psi": psi}

    def _split(self, atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return atoms[:, 1 : 1 + self.n_columns], atoms[:, 1 + self.n_columns :]

    def name_atoms(self, atoms: np.ndarray) -> dict[str, np.ndarray]:
        means, whiteners = self._split(atoms)
        factors = np.linalg.inv(unpack(whiteners, self.n_columns))
        sigmas = np.linalg.norm(factors, axis=2)
        factors /= sigmas[..., None]
        correlations, names = factors @ factors.mT, self.names
        named = self.name_columns("mu", means) | self.name_columns("sigma", sigmas)
        for r, c in zip(*np.triu_indices(len(names), 1), strict=True):
            named[f"corr[{names[r]}, {names[c]}]"] = correlations[:, r, c]
        return named

    def sample(self, atoms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means, whiteners = self._split(atoms)
        shifts = rng.standard_normal(means.shape)
        for r in range(self.n_columns):
            row = whiteners[:, triangle(r) : triangle(r + 1)]
            shifts[:, r] = (shifts[:, r] - np.vecdot(row[:, :r], shifts[:, :r])) / row[:, r]
        return means + shifts

    def impute(self, atoms: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        blocks = self.fill(self.points(values), rng, atoms, np.arange(len(values)))
        return blocks.transpose(0, 2, 1).reshape(-1, self.n_columns)[: len(values)]

    def law(self, atoms: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        means, packed = self._split(atoms)
        centres, scales, _ = laws.condition_normal(
            means, unpack(packed, self.n_columns), column, given
        )
        return laws.Gaussian(centres, scales)

    def prior_law(self, hyper: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        d, kappa = self.n_columns, hyper[:, [KAPPA]]
        psi = unpack(hyper[:, MU + d :] * (1 + 1 / kappa), d)
        whiteners = np.linalg.inv(np.linalg.cholesky(psi))
        means = hyper[:, MU : MU + d]
        centres, scales, distances = laws.condition_normal(means, whiteners, column, given)
        nu = hyper[:, [NU]] + 1 - np.isnan(given).sum(axis=1)
        return laws.Student(nu, centres, scales * np.sqrt((1 + distances) / nu))
