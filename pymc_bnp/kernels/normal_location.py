"""The normal kernel with known variance."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_bnp._numba.family import Routines
from pymc_bnp._numba.jit import inlined
from pymc_bnp._numba.numerics import LOG_2_PI
from pymc_bnp.kernels.algebra import laws
from pymc_bnp.kernels.algebra.moments import add, combine, moments, unless_missing
from pymc_bnp.kernels.defaults.learned import factor
from pymc_bnp.kernels.defaults.scales import one_column_floors, scales
from pymc_bnp.kernels.normal import LOG_PEAK, MEAN, PRECISION, NormalAtoms, log_density
from pymc_bnp.parameters import Parameter
from pymc_bnp.tables import Table

SIGMA, MU, MU_SIGMA = range(3)


@inlined
def _posterior(hyper: np.ndarray, stats: np.ndarray) -> tuple[float, float]:
    """Return the mean and the variance of the cluster's location."""
    count, mean, _ = moments(stats)
    prior_share = 1 / (1 + count * (hyper[MU_SIGMA] / hyper[SIGMA]) ** 2)
    return mean - prior_share * (mean - hyper[MU]), prior_share * hyper[MU_SIGMA] ** 2


@inlined
def log_marginal(hyper: np.ndarray, stats: np.ndarray) -> float:
    count, mean, squares = moments(stats)
    variance = hyper[SIGMA] ** 2
    inflation = 1 + count * hyper[MU_SIGMA] ** 2 / variance
    misfit = (squares + count * (mean - hyper[MU]) ** 2 / inflation) / variance
    return -(count * (LOG_2_PI + math.log(variance)) + math.log(inflation) + misfit) / 2


@inlined
def log_predictive(hyper: np.ndarray, stats: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    mean, variance = _posterior(hyper, stats)
    variance += hyper[SIGMA] ** 2
    log_peak, half_precision = -(LOG_2_PI + math.log(variance)) / 2, 0.5 / variance
    for i in range(len(out)):
        out[i] = unless_missing(x[0, i], log_peak - half_precision * (x[0, i] - mean) ** 2)


@inlined
def draw_atom(hyper: np.ndarray, stats: np.ndarray, atom: np.ndarray, rng: Any) -> None:
    mean, variance = _posterior(hyper, stats)
    atom[MEAN] = mean + math.sqrt(variance) * rng.standard_normal()
    atom[PRECISION] = 1 / hyper[SIGMA] ** 2
    atom[LOG_PEAK] = -LOG_2_PI / 2 - math.log(hyper[SIGMA])


@inlined
def reflect_atom(hyper: np.ndarray, stats: np.ndarray, atom: np.ndarray, rng: Any) -> None:
    atom[MEAN] = 2 * _posterior(hyper, stats)[0] - atom[MEAN]


@dataclass(frozen=True, eq=False)
class NormalLocation(NormalAtoms):
    r"""Normal clusters that differ only in their means.

    .. math:: m \sim N(\mu, \text{mu\_sigma}^2), \quad y \sim N(m, \sigma^2)

    Parameters
    ----------
    sigma : float or PyMC variable, optional
        The standard deviation of every cluster. It sets the resolution of the fit, and by default
        `Mixture` learns it.
    mu, mu_sigma : float or PyMC variable, optional
        The centre and standard deviation of the means. By default mu is the data's median, and
        `Mixture` learns mu_sigma.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> round(bnp.kernels.NormalLocation(sigma=1, mu=0, mu_sigma=1).log_marginal([0.0]), 3)
    -1.266
    """

    sigma: Parameter = None
    mu: Parameter = None
    mu_sigma: Parameter = None

    routines = Routines(
        add,
        log_marginal,
        log_predictive,
        draw_atom,
        log_density,
        combine,
        reflect_atom=reflect_atom,
    )

    def __post_init__(self) -> None:
        self.check_numbers(real=("mu",), positive=("sigma", "mu_sigma"))

    def defaults(self, table: Table) -> dict[str, Any]:
        column = scales(table.values[:, 0])
        sigma = factor("scale", 1.5) * column.width + math.sqrt(one_column_floors(column)[0])
        mu_sigma = factor("spread", 1.5) * column.spread
        return {"sigma": sigma, "mu": column.centre, "mu_sigma": mu_sigma}

    def prior_law(self, hyper: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        sigma, mu, mu_sigma = hyper.T[..., None]
        return laws.Gaussian(mu, np.hypot(sigma, mu_sigma))
