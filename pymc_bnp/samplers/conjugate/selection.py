"""Which columns, or which slopes, matter. The others are pinned to one value for all clusters.

Each update takes a part's ``hyper`` without its pins, the clusters' statistics and the prior chance
of mattering. It rewrites the pins in place, and returns the next chance.
"""

import math
from typing import Any

import numpy as np
from scipy import linalg, special

from pymc_bnp._numba.blocks import copy
from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp.kernels.algebra import components
from pymc_bnp.kernels.algebra.least_squares import HALF_LOG_DET
from pymc_bnp.kernels.algebra.triangles import unpack
from pymc_bnp.kernels.base import Kernel
from pymc_bnp.kernels.independent import PINNED
from pymc_bnp.kernels.ranks import Ranks
from pymc_bnp.kernels.slopes import SharedSlopes
from pymc_bnp.samplers.slice import by_stepping_out

Array = np.ndarray

SLICE_WIDTH = 2.0
MOST_LOGIT = 30.0
"""Not far past it, a share would round to 1."""
MOST_FLIPS = 8
"""Of slopes between varying and not, in one update. Each costs a factorisation for each cluster."""


class Selection:
    """Decides which columns of a wide part differ between clusters.

    An irrelevant column has one atom for all rows, drawn from the kernel's ``shared_hyper``.
    """

    def __init__(self, kernel: Any, pooled: Array) -> None:
        self._kernel, self._pooled, self._edges = kernel, pooled, kernel.column_edges
        self._log_evidence_pooled = self._log_evidence(kernel.shared_hyper, pooled)

    def _log_evidence(self, hyper: Array, stats: Array) -> Array:
        return column_log_marginals(self._kernel.family, hyper, stats, self._edges)

    def update(self, hyper: Array, stats: Array, pins: Array, share: float, rng: Any) -> float:
        log_odds = self._log_evidence(hyper, stats) - self._log_evidence_pooled
        is_relevant, share = self._choose(log_odds, pins, share, rng)
        pins[:] = self._kernel.draw_pins(self._pooled, is_relevant, rng)
        return share

    def _choose(self, log_odds: Array, pins: Array, share: float, rng: Any) -> tuple[Array, float]:
        share = _next_share(share, log_odds, rng)
        return rng.logistic(size=len(log_odds)) < log_odds + special.logit(share), share

    def log_weight(self, pins: Array) -> float:
        """Return what the choice adds to the log evidence of the pinned kernel."""
        return 0.0


class RankSelection(Selection):
    """The irrelevant columns are a normal regression on the others (Raftery and Dean, 2006).

    So a correlation among covariates is explained without clusters, and calls for none.
    """

    def _choose(self, log_odds: Array, pins: Array, share: float, rng: Any) -> tuple[Array, float]:
        is_relevant, kernel = self._is_relevant(pins), self._kernel
        levels = rng.logistic(size=len(log_odds)) - log_odds - special.logit(share)
        choose_subset(np.pad(kernel.correlations, (0, 1)), kernel.n_rows / 2, levels, is_relevant)
        return is_relevant, _share_given(is_relevant, rng)

    def _is_relevant(self, pins: Array) -> Array:
        return np.isnan(pins[self._edges[0, :-1]])

    def log_weight(self, pins: Array) -> float:
        chosen, kernel = self._is_relevant(pins), self._kernel
        return kernel.n_rows / 2 * np.linalg.slogdet(kernel.correlations[chosen][:, chosen])[1]


class SlopeSelection:
    """Draws the common parts of `SharedSlopes`, and which of them vary."""

    def __init__(self, kernel: Any, pooled: Array) -> None:
        self._kernel = kernel

    def update(self, hyper: Array, stats: Array, pins: Array, share: float, rng: Any) -> float:
        kernel, free = self._kernel, hyper[self._kernel.kappa_places]
        hyper = np.where(np.isnan(pins), hyper, pins)
        has_common = (hyper[kernel.mu_places] != kernel.mu) | (kernel.level != 0)
        common = self._draw_common(hyper, stats, has_common, share, rng)
        hyper[kernel.mu_places] = kernel.mu + common

        varies, pinned = np.isnan(pins[kernel.kappa_places]), PINNED * kernel.mean_squares
        tried = rng.permutation(kernel.slopes)[:MOST_FLIPS]
        signs = np.where(varies[tried], -1, 1)
        levels = rng.logistic(size=len(tried)) - signs * special.logit(share)
        others, places = np.where(varies, pinned, free)[tried], kernel.kappa_places[tried]
        varies[tried] ^= flip_slopes(kernel.family, hyper, stats, places, others, levels)
        pins[:] = kernel.pins(common, varies)
        return _share_given(np.append(has_common[kernel.slopes], varies[kernel.slopes]), rng)

    def _draw_common(
        self, hyper: Array, stats: Array, has_common: Array, share: float, rng: Any
    ) -> Array:
        """Update ``has_common`` given each cluster's noise, and then draw those parts."""
        kernel, sds = self._kernel, self._kernel.mu_sds
        atoms, kappa = np.empty((len(stats), kernel.n_atom)), hyper[kernel.kappa_places]
        components.draw_atoms(kernel.family, hyper, stats, atoms, rng)
        products = _products(stats, kernel.mu)
        # With the clusters' own lines integrated out, this much is known of their common part.
        known = kappa[:, None] * np.linalg.solve(products[..., :-1] + np.diag(kappa), products)
        known = np.tensordot(atoms[:, -2], known, 1) * np.outer(sds, np.append(sds, 1))
        precision, pull = known[:, :-1] + np.eye(len(sds)), known[:, -1]

        levels = rng.logistic(size=len(sds)) - special.logit(share)
        bordered = np.block([[precision, pull[:, None]], [pull, 0]])
        choose_subset(bordered, -0.5, np.where(kernel.level == 0, levels, -np.inf), has_common)
        root, common = np.linalg.cholesky(precision[has_common][:, has_common]), np.zeros(len(sds))
        whitened = np.linalg.solve(root, pull[has_common]) + rng.standard_normal(len(root))
        common[has_common] = linalg.solve_triangular(root.T, whitened, check_finite=False)
        return common * sds

    def log_weight(self, pins: Array) -> float:
        return 0.0


def selection_of(kernel: Kernel, pooled: Array) -> Selection | SlopeSelection:
    """Return that of a part, given its statistics of all the rows as one cluster."""
    kinds: dict[type, Any] = {Ranks: RankSelection, SharedSlopes: SlopeSelection}
    return kinds.get(type(kernel), Selection)(kernel, pooled)


def _next_share(share: float, log_odds: Array, rng: np.random.Generator) -> float:
    """Update the prior chance that a column is relevant, which is uniform, given only the odds."""

    def log_density(logit: float) -> float:
        if abs(logit) > MOST_LOGIT:
            return -np.inf
        columns = np.logaddexp(0, logit + log_odds).sum()
        return columns + logit - (len(log_odds) + 2) * np.logaddexp(0, logit)

    logit = np.clip(special.logit(share), -MOST_LOGIT, MOST_LOGIT)
    level = log_density(logit) - rng.standard_exponential()
    return special.expit(by_stepping_out(log_density, logit, level, SLICE_WIDTH, rng)[0])


def _share_given(chosen: Array, rng: np.random.Generator) -> float:
    return rng.beta(1 + chosen.sum(), 1 + (~chosen).sum())


def _products(stats: Array, line: Array) -> Array:
    """Return each cluster's sums of regressors, times those and times residuals from a line."""
    p = len(line)
    count, origin, sums, packed = np.hsplit(stats, [1, p + 2, 2 * p + 3])
    lower, first = unpack(packed, p + 1), origin[..., None]
    to_residual = np.eye(p + 1)
    to_residual[:p, p] = -line
    about_origin = (lower + np.tril(lower, -1).mT + first * sums[:, None]) @ to_residual
    return (about_origin + (sums + count * origin)[..., None] * (first.mT @ to_residual))[:, :p]


@jit
def column_log_marginals(family: Any, hyper: Array, stats: Array, edges: Array) -> Array:
    """Score each column's clusters as those of a table that has no other column."""
    totals = np.zeros(edges.shape[1] - 1)
    for j in range(len(totals)):
        alone = np.zeros(edges[1, j + 1] - edges[1, j] + 1)  # the last is the data's constant
        for cluster in range(len(stats)):
            copy(stats[cluster, edges[1, j] : edges[1, j + 1]], alone)
            totals[j] += family.log_marginal(hyper[edges[0, j] : edges[0, j + 1]], alone)
    return totals


@jit
def choose_subset(matrix: Array, power: float, levels: Array, chosen: Array) -> None:
    """Choose each index in turn if it gains more log weight than its level. This spoils ``matrix``.

    That is A bordered by b, and a subset's log weight is ``power`` log det A + b' A^-1 b / 2.
    """
    for j in range(len(chosen)):
        if chosen[j]:
            _pivot(matrix, j)
    for j in range(len(chosen)):
        variance = -1 / matrix[j, j] if chosen[j] else matrix[j, j]
        gain = power * math.log(variance) + matrix[j, -1] ** 2 / abs(matrix[j, j]) / 2
        if (gain > levels[j]) != chosen[j]:
            _pivot(matrix, j)
            chosen[j] = not chosen[j]


@jitable
def _pivot(matrix: Array, j: int) -> None:
    """Apply the sweep operator (Goodnight, 1979), or undo it."""
    pivot, row = matrix[j, j], matrix[j].copy()
    for r in range(len(row)):
        for c in range(len(row)):
            matrix[r, c] -= row[r] * row[c] / pivot
    for r in range(len(row)):
        matrix[r, j] = matrix[j, r] = row[r] / abs(pivot)
    matrix[j, j] = -1 / pivot


@jit
def flip_slopes(
    family: Any, hyper: Array, stats: Array, places: Array, others: Array, levels: Array
) -> Array:
    """Give entries of kappa's diagonal their other values, where that gains over the level."""
    flipped, current = (
        np.zeros(len(places), np.bool_),
        components.log_marginal(family, hyper, stats),
    )
    for j, place in enumerate(places):
        trial = hyper.copy()
        trial[place] = others[j]
        trial[HALF_LOG_DET] += math.log(others[j] / hyper[place]) / 2
        proposed = components.log_marginal(family, trial, stats)
        if proposed - current > levels[j]:
            hyper, current, flipped[j] = trial, proposed, True
    return flipped
