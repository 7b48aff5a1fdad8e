"""The normal kernel with unknown mean and variance."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_bnp._numba.family import Routines
from pymc_bnp._numba.jit import inlined
from pymc_bnp._numba.numerics import LOG_2_PI, log, reflect_log_gamma
from pymc_bnp.kernels.algebra import laws
from pymc_bnp.kernels.algebra.bounds import normal_with_bounds
from pymc_bnp.kernels.algebra.moments import N_STATS, add, combine, moments, unless_missing
from pymc_bnp.kernels.base import Kernel
from pymc_bnp.kernels.censorable import Censorable
from pymc_bnp.kernels.defaults.learned import factor, first_guess
from pymc_bnp.kernels.defaults.scales import one_column_floors, scales
from pymc_bnp.parameters import Parameter
from pymc_bnp.tables import Table

MU, KAPPA, A, B = range(4)
MEAN, PRECISION, LOG_PEAK = range(3)

# Under a tiny shape a, a draw of the precision can round to 0, and its mean to infinity.
LEAST_PRECISION = 1e-250
LEAST_LOG_PRECISION = math.log(LEAST_PRECISION)


@inlined
def _posterior(hyper: np.ndarray, stats: np.ndarray) -> tuple[float, float, float, float]:
    count, mean, squares = moments(stats)
    kappa, gap = hyper[KAPPA] + count, mean - hyper[MU]
    prior_share = hyper[KAPPA] / kappa
    b = hyper[B] + (squares + count * prior_share * gap * gap) / 2
    return mean - prior_share * gap, kappa, hyper[A] + count / 2, b


@inlined
def log_marginal(hyper: np.ndarray, stats: np.ndarray) -> float:
    _, kappa, a, b = _posterior(hyper, stats)
    variance = math.lgamma(a) - a * math.log(b) - math.lgamma(hyper[A])
    variance += hyper[A] * math.log(hyper[B])
    return variance + (math.log(hyper[KAPPA] / kappa) - moments(stats)[0] * LOG_2_PI) / 2


@inlined
def log_predictive(hyper: np.ndarray, stats: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    mu, kappa, a, b = _posterior(hyper, stats)
    precision = kappa / (2 * b * (kappa + 1))
    log_peak = math.lgamma(a + 0.5) - math.lgamma(a) + math.log(precision / math.pi) / 2
    for i in range(len(out)):
        score = log_peak - (a + 0.5) * log(1 + precision * (x[0, i] - mu) ** 2)
        out[i] = unless_missing(x[0, i], score)


@inlined
def draw_atom(hyper: np.ndarray, stats: np.ndarray, atom: np.ndarray, rng: Any) -> None:
    mu, kappa, a, b = _posterior(hyper, stats)
    precision = max(rng.standard_gamma(a) / b, LEAST_PRECISION)
    atom[MEAN] = mu + rng.standard_normal() / math.sqrt(kappa * precision)
    atom[PRECISION] = precision
    atom[LOG_PEAK] = (math.log(precision) - LOG_2_PI) / 2


@inlined
def reflect_precision(pair: np.ndarray, a: float, b: float, rng: Any) -> float:
    """Reflect a gamma precision, held beside its log peak, and return the ratio of the widths."""
    log_b, log_precision = math.log(b), 2 * pair[1] + LOG_2_PI
    reflected = max(reflect_log_gamma(log_precision + log_b, a, rng) - log_b, LEAST_LOG_PRECISION)
    widening = math.exp((log_precision - reflected) / 2)
    pair[0], pair[1] = pair[0] / widening / widening, (reflected - LOG_2_PI) / 2
    return widening


@inlined
def reflect_atom(hyper: np.ndarray, stats: np.ndarray, atom: np.ndarray, rng: Any) -> None:
    """The precision and the standardised mean are independent, and each is reflected."""
    mu, _, a, b = _posterior(hyper, stats)
    atom[MEAN] = mu - (atom[MEAN] - mu) * reflect_precision(atom[PRECISION:], a, b, rng)


@inlined
def log_density(hyper: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    mean, half_precision, log_peak = atom[MEAN], atom[PRECISION] / 2, atom[LOG_PEAK]
    for i in range(len(out)):
        out[i] = unless_missing(x[0, i], log_peak - half_precision * (x[0, i] - mean) ** 2)


@inlined
def mean_of(atom: np.ndarray, x: np.ndarray, i: int) -> float:
    return atom[MEAN]


@inlined
def describe_student(
    mu: float, kappa: float, a: float, b: float, centres: np.ndarray, scales: np.ndarray
) -> float:
    """Give all points the predictive law of these parameters, and return its degrees of freedom."""
    for i in range(len(centres)):
        centres[i], scales[i] = mu, math.sqrt(b * (kappa + 1) / (a * kappa))
    return 2 * a


@inlined
def _student(hyper: Any, stats: Any, x: Any, centres: Any, scales: Any) -> float:
    mu, kappa, a, b = _posterior(hyper, stats)
    return describe_student(mu, kappa, a, b, centres, scales)


EXACT = Routines(
    add, log_marginal, log_predictive, draw_atom, log_density, combine, reflect_atom=reflect_atom
)
CENSORED = normal_with_bounds(EXACT, mean_of, _student, 0)


@dataclass(frozen=True, eq=False)
class NormalAtoms(Kernel):
    """What the kernels share whose atoms are univariate normals."""

    n_stats = N_STATS
    n_atom = 3
    takes_gaps = True
    takes_weights = True
    atoms_suffice = True

    def name_atoms(self, atoms: np.ndarray) -> dict[str, np.ndarray]:
        return {"mu": atoms[:, MEAN], "sigma": atoms[:, PRECISION] ** -0.5}

    def sample(self, atoms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(atoms[:, [MEAN]], atoms[:, [PRECISION]] ** -0.5)

    def law(self, atoms: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        return laws.Gaussian(atoms[:, [MEAN]], atoms[:, [PRECISION]] ** -0.5)


@dataclass(frozen=True, eq=False)
class Normal(Censorable, NormalAtoms):
    r"""Normal clusters, each with its own mean and variance.

    .. math::

        \sigma^2 \sim \text{InverseGamma}(a, b), \quad
        m \sim N(\mu, \sigma^2 / \kappa), \quad y \sim N(m, \sigma^2)

    Parameters
    ----------
    mu : float or PyMC variable, optional
        The centre of the clusters' means. By default, the median of the data.
    kappa : float or PyMC variable, optional
        The variance of a cluster over that of the means. By default `Mixture` learns it, as
        ``<name>_overlap``.
    a, b : float or PyMC variable, optional
        The shape and scale of a cluster's variance. By default `Mixture` learns both: a is 1 +
        ``<name>_alikeness``, and b / a is ``<name>_scale`` times a guess at the variance, but never
        so small that rounded values become clusters. If only b is given, a is 2.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> round(bnp.kernels.Normal(mu=0, kappa=0.1, a=2, b=1).log_marginal([0.3, -0.2]), 3)
    -2.849
    """

    mu: Parameter = None
    kappa: Parameter = None
    a: Parameter = None
    b: Parameter = None

    @property
    def routines(self) -> Routines:
        return CENSORED if self.censoring else EXACT

    def __post_init__(self) -> None:
        self.check_numbers(real=("mu",), positive=("kappa", "a", "b"))

    def defaults(self, table: Table) -> dict[str, Any]:
        column = scales(table.values[:, 0])
        least, floor = one_column_floors(column)
        # With a shape under 1, the rows of a new cluster would have no mean.
        scale, a = factor("scale", 3.0), 1 + factor("alikeness", 2.5)
        a = self.given_or("a", a if self.b is None else first_guess(a))
        b = a * (scale * column.width**2 + least) + floor / 2
        kappa = factor("overlap", 4.0, median=(column.width / column.spread) ** 2, most=100.0)
        return {"mu": column.centre, "kappa": kappa, "a": a, "b": b}

    def prior_law(self, hyper: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        mu, kappa, a, b = hyper.T[..., None]
        return laws.Student(2 * a, mu, np.sqrt(b * (kappa + 1) / (a * kappa)))
