"""Normal columns that are independent within a cluster.

``hyper`` is each column's kappa, a, mu and b. The statistics are each column's `moments`, and
then the sum of the points' last entries, which hold the log Jacobian of their encoding. An atom
is each column's mean, precision and log peak.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from pymc_bnp._numba.family import Routines
from pymc_bnp._numba.jit import inlined
from pymc_bnp._numba.numerics import LOG_2_PI, log
from pymc_bnp.kernels.algebra import laws, moments
from pymc_bnp.kernels.algebra.moments import N_STATS, unless_missing
from pymc_bnp.kernels.algebra.sums import start_from_constants
from pymc_bnp.kernels.defaults.geometry import measure_geometry, size_factors
from pymc_bnp.kernels.defaults.learned import first_guess
from pymc_bnp.kernels.independent import PINNED, IndependentColumns
from pymc_bnp.kernels.normal import LEAST_PRECISION, describe_student
from pymc_bnp.parameters import Parameter
from pymc_bnp.tables import Table

Array = np.ndarray
KAPPA, A, MU, B, N_HYPER = range(5)


@inlined
def add(hyper: Array, stats: Array, x: Array, i: int, weight: float) -> None:
    d = len(x) - 1
    for j in range(d):
        moments.add(hyper, stats[N_STATS * j :], x[j:], i, weight)
    stats[N_STATS * d] += weight * x[d, i]


@inlined
def combine(hyper: Array, stats: Array, other: Array) -> None:
    for start in range(0, len(stats) - 1, N_STATS):
        moments.combine(hyper, stats[start:], other[start:])
    stats[-1] += other[-1]


@inlined
def column_posterior(hyper: Array, stats: Array, j: int) -> tuple[float, float, float, float]:
    """Return a column's posterior kappa, a, mu and b."""
    own, (count, mean, squares) = hyper[N_HYPER * j :], moments.moments(stats[N_STATS * j :])
    prior_share, gap = own[KAPPA] / (own[KAPPA] + count), mean - own[MU]
    b = own[B] + (squares + count * prior_share * gap * gap) / 2
    return own[KAPPA] + count, own[A] + count / 2, mean - prior_share * gap, b


@inlined
def log_marginal(hyper: Array, stats: Array) -> float:
    total, last, by_count = stats[-1], (0.0, 0.0, 0.0), 0.0
    for j in range(len(stats) // N_STATS):
        own, count = hyper[N_HYPER * j :], stats[N_STATS * j]
        _, a, _, b = column_posterior(hyper, stats, j)
        if count != last[0] or own[KAPPA] != last[1] or own[A] != last[2]:  # seldom
            by_count = math.lgamma(a) - math.lgamma(own[A])
            by_count -= (math.log1p(count / own[KAPPA]) + count * LOG_2_PI) / 2
            last = count, own[KAPPA], own[A]
        total += by_count - own[A] * log(b / own[B]) - count / 2 * log(b)
    return total


@inlined
def log_predictive(hyper: Array, stats: Array, x: Array, out: Array) -> None:
    start_from_constants(x, out)
    last_a, by_count = 0.0, 0.0
    for j in range(len(x) - 1):
        kappa, a, mu, b = column_posterior(hyper, stats, j)
        if a != last_a:
            last_a, by_count = a, math.lgamma(a + 0.5) - math.lgamma(a)
        precision = kappa / (2 * b * (kappa + 1))
        log_peak = by_count + log(precision / math.pi) / 2
        for i in range(len(out)):
            score = log_peak - (a + 0.5) * log(1 + precision * (x[j, i] - mu) ** 2)
            out[i] += unless_missing(x[j, i], score)


@inlined
def first_student(hyper: Array, stats: Array, x: Array, centres: Array, scales: Array) -> float:
    """Describe the predictive law of the first column."""
    kappa, a, mu, b = column_posterior(hyper, stats, 0)
    return describe_student(mu, kappa, a, b, centres, scales)


@inlined
def draw_atom(hyper: Array, stats: Array, atom: Array, rng: Any) -> None:
    for j in range(len(atom) // 3):
        kappa, a, mu, b = column_posterior(hyper, stats, j)
        precision = max(rng.standard_gamma(a) / b, LEAST_PRECISION)
        atom[3 * j] = mu + rng.standard_normal() / math.sqrt(kappa * precision)
        atom[3 * j + 1] = precision
        atom[3 * j + 2] = (log(precision) - LOG_2_PI) / 2


@inlined
def log_density(hyper: Array, atom: Array, x: Array, out: Array) -> None:
    start_from_constants(x, out)
    for j in range(len(x) - 1):
        mean, half_precision, log_peak = atom[3 * j], atom[3 * j + 1] / 2, atom[3 * j + 2]
        for i in range(len(out)):
            out[i] += unless_missing(x[j, i], log_peak - half_precision * (x[j, i] - mean) ** 2)


@dataclass(frozen=True, eq=False)
class DiagonalNormal(IndependentColumns):
    r"""Normal columns that are independent within a cluster: `Normal`, for each column.

    .. math::

        \sigma_j^2 \sim \text{InverseGamma}(a, b_j), \quad
        m_j \sim N(\mu_j, \sigma_j^2 / \kappa), \quad y_j \sim N(m_j, \sigma_j^2)

    Its cost grows with the number of columns, and that of `MvNormal` with the square. It needs
    several clusters to describe one group whose columns are correlated.

    Parameters
    ----------
    mu, b : float, vector or PyMC variable, optional
    kappa, a : float or PyMC variable, optional
        As in `Normal`. The defaults are the diagonal of those of `MvNormal`. With all four left
        out and ten or more columns, `Mixture` also learns which columns matter: see `relevance`.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> kernel = bnp.kernels.DiagonalNormal(mu=0, kappa=0.1, a=2, b=1)
    >>> round(kernel.log_marginal([[0.3, 0.3], [-0.2, -0.2]]), 3)
    -5.698
    """

    mu: Parameter = None
    kappa: Parameter = None
    a: Parameter = None
    b: Parameter = None

    takes_weights = True
    routines = Routines(add, log_marginal, log_predictive, draw_atom, log_density, combine)

    def __post_init__(self) -> None:
        self.check_numbers(positive=("kappa", "a"))
        self.check_numbers(real=("mu",), positive=("b",), ndim=1)
        self.check_lengths("mu", "b")

    @property
    def n_stats(self) -> int:
        return N_STATS * self.n_columns + 1

    @property
    def n_atom(self) -> int:
        return 3 * self.n_columns

    @cached_property
    def hyper(self) -> np.ndarray:
        return self.by_column(self.kappa, self.a, self.mu, self.b)

    def with_hyper(self, hyper: np.ndarray) -> Self:
        if len(hyper) < N_HYPER * self.n_columns:  # format 1 held kappa and a only once
            hyper = self.by_column(hyper[KAPPA], hyper[A], hyper[MU::2], hyper[B::2])
        return super().with_hyper(hyper)

    @property
    def places(self) -> dict[str, Any]:
        starts = N_HYPER * np.arange(self.n_columns)
        return {"kappa": starts + KAPPA, "a": starts + A, "b": starts + B}

    def pinned(self, atom: np.ndarray) -> np.ndarray:
        return self.by_column(PINNED, PINNED / 2, atom[::3], PINNED / 2 / atom[1::3])

    def base_weights(self, hyper: np.ndarray) -> np.ndarray:
        return hyper[:, KAPPA::N_HYPER]

    def _to_normal(self, values: np.ndarray) -> np.ndarray:
        return values

    def defaults(self, table: Table) -> dict[str, Any]:
        geometry = measure_geometry(self._to_normal(table.values), diagonal=True)
        factors = size_factors()
        scale, alikeness = factors if self.b is None else map(first_guess, factors)
        a = self.given_or("a", 1 + alikeness / 2)
        b = geometry.sums_of_squares(2 * a, scale) / 2
        return {"mu": geometry.centre, "kappa": geometry.kappa * scale, "a": a, "b": b}

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.column_stack([values, np.zeros(len(values))])

    def name_atoms(self, atoms: np.ndarray) -> dict[str, np.ndarray]:
        means, sigmas = atoms[:, ::3], atoms[:, 1::3] ** -0.5
        return self.name_columns("mu", means) | self.name_columns("sigma", sigmas)

    def sample(self, atoms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(atoms[:, ::3], atoms[:, 1::3] ** -0.5)

    def law(self, atoms: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        mean, precision, _ = self.of_column(atoms, column)
        return laws.Gaussian(mean, precision**-0.5)

    def prior_law(self, hyper: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        kappa, a, mu, b = self.of_column(hyper, column)
        return laws.Student(2 * a, mu, np.sqrt(b * (kappa + 1) / (a * kappa)))
