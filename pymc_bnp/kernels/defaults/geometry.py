"""The shape of a typical cluster of several columns, from which kernels take their defaults.

The covariance of the whole table is a poor guess at it, being stretched along the very lines that
separate the clusters. Near neighbours mostly share a cluster, so their differences show its shape.
Who is near depends in turn on the shape, and a few rounds settle both. The idea is that of Art,
Gnanadesikan and Kettenring (1982). All results follow a change of any column's units.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from pymc_bnp.kernels.defaults.copies import distinct_rows
from pymc_bnp.kernels.defaults.gaps import groups_by_gaps
from pymc_bnp.kernels.defaults.learned import factor
from pymc_bnp.kernels.defaults.scales import FEWEST_LEVELS_OF_A_GRID, rounding_floors, scales

MOST_ROWS = 800
N_ROUNDS = 6
NEIGHBOUR_SHARE, FEWEST_NEIGHBOURS = 0.08, 5
SHARE_OF_A_CLUSTER = 0.3
"""What those neighbours make up, if there are three or four clusters."""
SHRINKAGE = 0.3
"""The weight of the diagonal, in rows for each column."""
LEAST_VARIANCE = 1e-10
"""As a share of a column's. It keeps a cluster on a line from being infinitely thin."""
FLAT_VARIANCE = 0.01
"""As a share of a cluster's, in a direction in which the data have none."""

SMALLEST_KAPPA, COLUMNS_PER_KAPPA = 0.012, 1300
"""A wide base measure keeps stray points from founding clusters. But every column adds to its
cost, so that with many columns it would hide real ones."""


class DataGeometry(NamedTuple):
    centre: np.ndarray
    within: np.ndarray
    """A guess at one cluster's covariance, or at its diagonal."""
    kappa: float
    """The ratio of that covariance to the one of the clusters' means."""
    floor: np.ndarray
    """Prior sums of squares, laid out alike, at which a cluster on tied values no longer pays."""
    least: np.ndarray
    """The covariance under which no learned size can take the clusters."""

    def sums_of_squares(self, weight: Any, scale: Any) -> Any:
        """Return those of a prior that is worth so many rows."""
        return weight * (scale * self.within + self.least) + self.floor


def measure_geometry(values: np.ndarray, diagonal: bool = False) -> DataGeometry:
    """Measure (row, column) values, which may have gaps."""
    centre, reach, spread, width, steps, ties, _ = np.transpose(list(map(scales, values.T)))
    rows = (_some_rows(values) - centre).clip(-reach, reach) / spread
    n_groups, group_width = groups_by_gaps(rows)
    share = min(NEIGHBOUR_SHARE, SHARE_OF_A_CLUSTER / n_groups)
    within = _cluster_covariance(rows, np.minimum(width / spread, group_width), share, diagonal)
    d, filled = len(centre), np.nan_to_num(rows)
    excess = np.trace(np.linalg.solve(within, filled.T @ filled / len(rows))) / d
    kappa = np.clip(d / COLUMNS_PER_KAPPA, SMALLEST_KAPPA, 0.3) / max(excess, 1)
    # Where the data do not vary at all, a learned size would shrink without end.
    flat = _flat_directions(rows, diagonal)
    varying = np.eye(d) - flat
    least, floor = rounding_floors(steps / spread, ties)
    if len(rows) < FEWEST_LEVELS_OF_A_GRID:  # so few distinct rows are groups, not a grid
        least, floor = (width / spread) ** 2 / 12, 0 * floor
    least = FLAT_VARIANCE * np.trace(within) / d * flat + np.diag(least + LEAST_VARIANCE)
    least += _repeated_share(values) * _nearest_spacing(rows, within) * within
    within, floors, least = (
        each.diagonal() * spread**2 if diagonal else (each + each.T) / 2 * np.outer(spread, spread)
        for each in (varying @ within @ varying, np.diag(floor), least)
    )
    return DataGeometry(centre, within, float(kappa), floors, least)


def _repeated_share(values: np.ndarray) -> float:
    """Return the share of the distinct rows that occur more than once."""
    _, counts = distinct_rows(values[: 20 * MOST_ROWS])
    return float(np.mean(counts > 1))


def _nearest_spacing(rows: np.ndarray, within: np.ndarray) -> float:
    """Return the usual squared distance from a row to the nearest other, as a multiple of within.

    Under clusters narrower than that, each row would make one with its own copies.
    """
    if len(rows) < FEWEST_LEVELS_OF_A_GRID:
        return 0.0
    white = np.linalg.solve(np.linalg.cholesky(within), np.nan_to_num(rows).T).T
    nearest = np.partition(cdist(white, white, "sqeuclidean"), 1, axis=1)[:, 1]
    return float(np.median(nearest)) / len(within)


def _flat_directions(rows: np.ndarray, diagonal: bool) -> np.ndarray:
    """Return the projection onto constant columns, and onto exact relations among columns."""
    complete = rows[~np.isnan(rows).any(axis=1)]
    if diagonal or len(complete) < 2 * rows.shape[1] + 2:
        is_constant = ~(np.fmin.reduce(rows) < np.fmax.reduce(rows))
        return np.diag(is_constant * (0.0 if is_constant.all() else 1.0))
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(complete.T)))
    flat = directions[:, variances < LEAST_VARIANCE * variances.max()]
    return flat @ flat.T


def size_factors() -> tuple[Any, Any]:
    """Return the clusters' size relative to the guess, and how alike their shapes are."""
    return factor("scale", 2.0), factor("alikeness", 1.5, median=10.0)


def _some_rows(values: np.ndarray) -> np.ndarray:
    """Choose distinct rows, always the same ones, since a copy says nothing of a shape."""
    order = np.random.default_rng(0).permutation(len(values))[: 20 * MOST_ROWS]
    rows = values[order[~np.isnan(values[order]).all(axis=1)]]
    first, _ = distinct_rows(rows)
    return rows[np.sort(first)[:MOST_ROWS]]


def _cluster_covariance(
    rows: np.ndarray, widths: np.ndarray, share: float, diagonal: bool
) -> np.ndarray:
    n, d = rows.shape
    covariance = np.diag(widths**2)
    if n <= FEWEST_NEIGHBOURS + 1:
        return covariance
    rows = _completed(rows / widths) * widths
    off_diagonal = 0 if diagonal else n / (n + SHRINKAGE * d)
    for _ in range(N_ROUNDS):
        white = np.linalg.solve(np.linalg.cholesky(covariance), rows.T).T
        weights = _neighbours(cdist(white, white, "sqeuclidean"), share * n)
        weights += weights.T
        covariance = rows.T @ (weights.sum(axis=1)[:, None] * rows - weights @ rows) / weights.sum()
        # Neighbours agree on a column with few values, and each round would make more of it.
        variances = np.maximum(covariance.diagonal(), widths**2 / 100)
        covariance = off_diagonal * (covariance + covariance.T) / 2
        np.fill_diagonal(covariance, variances)
    # The nearest part of a normal cluster has only this much of its variance.
    reach = special.gammaincinv(d / 2, SHARE_OF_A_CLUSTER)
    return covariance * SHARE_OF_A_CLUSTER / special.gammainc(d / 2 + 1, reach)


def _neighbours(distances: np.ndarray, count: float) -> np.ndarray:
    """Weigh each row's nearest, fading to 0 so that ties need no breaking."""
    last = min(max(int(count), FEWEST_NEIGHBOURS), distances.shape[1] - 1)
    reach = 1.001 * np.partition(distances, last, axis=1)[:, [last]] + 1e-12
    # An outlier's neighbours are far away, and would swamp the rest.
    return np.maximum(1 - distances / reach, 0) ** 0.5 / np.maximum(reach / np.median(reach) / 4, 1)


def _completed(rows: np.ndarray) -> np.ndarray:
    """Fill each gap from the rows that are most like its own."""
    seen, filled = ~np.isnan(rows) * 1.0, np.nan_to_num(rows)
    if seen.all():
        return rows
    squares = filled**2 @ seen.T
    distances = (np.maximum(squares + squares.T - 2 * filled @ filled.T, 0) + 2) / (
        seen @ seen.T + 0.1
    )
    for j in np.flatnonzero(seen.any(axis=0) & ~seen.all(axis=0)):
        has = seen[:, j] > 0
        weights = _neighbours(distances[~has][:, has], 0)
        filled[~has, j] = weights @ rows[has, j] / weights.sum(axis=1)
    return filled
