"""The default kernel of numeric covariates: normal clusters of their normal scores.

A point is each column's score, and then the variance of the scores that its ties stand for. Its
log density is the mean over those, so a cluster gains nothing from being all ties. ``hyper``, the
statistics and the atoms are those of `DiagonalNormal`.
"""

import math
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from pymc_bnp._numba.blocks import clear
from pymc_bnp._numba.jit import inlined
from pymc_bnp._numba.numerics import log
from pymc_bnp.kernels.algebra import moments
from pymc_bnp.kernels.algebra.moments import N_STATS, SQUARES, unless_missing
from pymc_bnp.kernels.defaults.learned import factor
from pymc_bnp.kernels.definition import SETTING
from pymc_bnp.kernels.diagonal_normal import DiagonalNormal, column_posterior
from pymc_bnp.kernels.normal import reflect_precision
from pymc_bnp.tables import Table

Array = np.ndarray

LEAST_VARIANCE, MOST_OVERLAP = 1e-4, 2.0
KNOT_GAP = 6.0
"""Between the scores that are matched exactly, over the cube root of the number of rows."""


@inlined
def add(hyper: Array, stats: Array, x: Array, i: int, weight: float) -> None:
    d = len(x) // 2
    for j in range(d):
        moments.add(hyper, stats[N_STATS * j :], x[j:], i, weight)
        stats[N_STATS * j + SQUARES] += unless_missing(x[j, i], weight * x[d + j, i])


@inlined
def log_predictive(hyper: Array, stats: Array, x: Array, out: Array) -> None:
    clear(out)
    d, last_a, by_count = len(x) // 2, 0.0, 0.0
    for j in range(d):
        kappa, a, mu, b = column_posterior(hyper, stats, j)
        if a != last_a:
            last_a, by_count = a, math.lgamma(a + 0.5) - math.lgamma(a)
        precision = kappa / (2 * b * (kappa + 1))
        log_peak = by_count + log(precision / math.pi) / 2
        for i in range(len(out)):
            growth = precision * (x[j, i] - mu) ** 2 + x[d + j, i] / (2 * b)
            out[i] += unless_missing(x[j, i], log_peak - (a + 0.5) * log(1 + growth))


@inlined
def reflect_atom(hyper: Array, stats: Array, atom: Array, rng: Any) -> None:
    for j in range(len(atom) // 3):
        _, a, mu, b = column_posterior(hyper, stats, j)
        atom[3 * j] = mu - (atom[3 * j] - mu) * reflect_precision(atom[3 * j + 1 :], a, b, rng)


@inlined
def log_density(hyper: Array, atom: Array, x: Array, out: Array) -> None:
    clear(out)
    d = len(x) // 2
    for j in range(d):
        mean, half_precision, log_peak = atom[3 * j], atom[3 * j + 1] / 2, atom[3 * j + 2]
        for i in range(len(out)):
            square = (x[j, i] - mean) ** 2 + x[d + j, i]
            out[i] += unless_missing(x[j, i], log_peak - half_precision * square)


class Ladder(NamedTuple):
    """A column's distinct values, and the moments of the slice of a standard normal for each.

    Between a few knots the means are linear in the values. Exact ranks would close the gaps in
    the column, where one cluster can best give way to the next.
    """

    values: Array
    means: Array
    variances: Array

    @classmethod
    def of(cls, column: Array) -> "Ladder":
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        edges = special.ndtri(np.append(0, counts.cumsum()) / counts.sum())
        heights, shares = stats.norm.pdf(edges), counts / counts.sum()
        means = -np.diff(heights) / shares
        squares = 1 - np.diff(np.nan_to_num(edges) * heights) / shares
        count = math.ceil(np.ptp(means) * np.cbrt(counts.sum()) / KNOT_GAP) + 1
        wanted = np.linspace(means[0], means[-1], count)
        knots = np.unique(_nearest(means, wanted))
        smooth = np.interp(values, values[knots], means[knots])
        smooth -= shares @ smooth
        if smooth.any():  # give back the variance of the exact means
            smooth *= np.sqrt((shares @ means**2) / (shares @ smooth**2))
        return cls(values, smooth, np.maximum(squares - means**2, 0))

    def nearest(self, scores: Array) -> Array:
        """Return the values whose scores lie nearest."""
        return self.values[_nearest(self.means, scores)]


def _nearest(ascending: Array, values: Array) -> Array:
    return ((ascending[1:] + ascending[:-1]) / 2).searchsorted(values - 1e-9)  # ties go down


@dataclass(frozen=True, eq=False)
class Ranks(DiagonalNormal):
    """A covariate counts by its smoothed rank, and past the column's range by the nearest value's.

    Every column is then nearly standard normal, whatever its skew or its ties. So none
    calls for a cluster unless the response, or another column, goes with it.
    """

    ladders: tuple[Ladder, ...] = field(default=(), kw_only=True, repr=False, metadata=SETTING)
    """Those of the first rows that it was scaled to. A stored atom has no meaning without them."""
    correlations: Any = field(default=None, kw_only=True, repr=False, metadata=SETTING)
    """Of the scores."""
    n_rows: int = field(default=0, kw_only=True, repr=False, metadata=SETTING)

    takes_weights = False
    routines = DiagonalNormal.routines._replace(
        add=add, log_predictive=log_predictive, log_density=log_density, reflect_atom=reflect_atom
    )

    @property
    def variant(self) -> tuple[str, ...]:
        numbers = np.hstack([np.hstack(ladder[:2]) for ladder in self.ladders]).round(4) + 0.0
        return (f"checksum {zlib.crc32(numbers.astype('<f4')):x}",)

    def settings(self, table: Table) -> dict[str, Any]:
        self._check_kinds(table)
        ladders = self.ladders or tuple(map(Ladder.of, table.values.T))
        encoded = self._with(ladders=ladders).encode(table.values)
        scores, variances = np.hsplit(np.nan_to_num(encoded), 2)
        # The 1 keeps a column from being wholly explained by others.
        scores /= np.sqrt(1 + (scores**2 + variances).sum(axis=0))
        correlations = scores.T @ scores
        np.fill_diagonal(correlations, 1)
        found = {"ladders": ladders, "correlations": correlations, "n_rows": len(scores)}
        return super().settings(table) | found

    def defaults(self, table: Table) -> dict[str, Any]:
        for column, (values, ladder) in enumerate(zip(table.values.T, self.ladders, strict=True)):
            if np.mean((values < ladder.values[0]) | (values > ladder.values[-1])) > 0.5:
                raise ValueError(
                    f"{table.name(column)} now lies mostly outside the range that the prior was "
                    "made for. Build the model again."
                )
        a = factor("covariate_alikeness", 1.0)
        variance = factor("covariate_scale", 2.0, 0.1, most=1.0) + LEAST_VARIANCE
        # Bounded, or columns that are alike in all clusters would pass for relevant ones.
        kappa = factor("covariate_overlap", 1.5, 0.03, most=MOST_OVERLAP)
        return {"mu": 0.0, "kappa": kappa, "a": a, "b": a * variance}

    @cached_property
    def shared_hyper(self) -> Array:
        """About the standard law. Under the vaguer first guess, noise would pass for relevant."""
        return self.by_column(MOST_OVERLAP, 3.0, 0.0, 3.0)

    def encode(self, values: Array) -> Array:
        pairs = list(zip(values.T, self.ladders, strict=True))
        means = [np.interp(column, each.values, each.means) for column, each in pairs]
        variances = [np.interp(column, each.values, each.variances) for column, each in pairs]
        return np.where(np.tile(np.isnan(values), 2), np.nan, np.column_stack(means + variances))

    def _from_scores(self, scores: Array) -> Array:
        pairs = zip(self.ladders, scores.T, strict=True)
        return np.column_stack([ladder.nearest(column) for ladder, column in pairs])

    def name_atoms(self, atoms: Array) -> dict[str, Array]:
        return self.name_columns("median", self._from_scores(atoms[:, ::3]))

    def sample(self, atoms: Array, rng: np.random.Generator) -> Array:
        return self._from_scores(super().sample(atoms, rng))
