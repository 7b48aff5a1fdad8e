"""Rough partitions of the data, from which a chain may start."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

MOST_CLUSTERS, FEWEST_ROWS_IN_A_CLUSTER = 250, 6
RUNG = 3
"""The ratio between the numbers of clusters of successive guesses."""
MOST_DIMENSIONS = 8
TELLING_COLUMNS = 3
N_BINS, FALSE_LEADS = 5, 0.001
"""The share of unrelated covariates that pass for leading ones."""


def guess_partitions(values: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Cut (row, column) values at several resolutions, from coarse to fine."""
    most = min(len(values) / FEWEST_ROWS_IN_A_CLUSTER, MOST_CLUSTERS)
    for view in _views(values):
        yield from _nearest_centres(view, max(most, 1) * RUNG ** -rng.uniform(0, 0.5), rng)


def with_leading_covariates(response: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Return the response beside up to two covariates whose quartiles depend on its own.

    Clusters cut along a needless covariate cost little, and so are slow to go.
    """
    cells = N_BINS * _bins(response[:, :1]) + _bins(covariates)
    counts = (cells[..., None] == np.arange(N_BINS**2)).sum(axis=0).reshape(-1, N_BINS, N_BINS)
    expected = counts.sum(1, keepdims=True) * counts.sum(2, keepdims=True) / len(cells)
    squares = ((counts - expected) ** 2 / (expected + 1)).sum(axis=(1, 2))
    freedom = (counts.any(axis=1).sum(axis=1) - 1) * (counts.any(axis=2).sum(axis=1) - 1)
    excess = squares / stats.chi2.isf(FALSE_LEADS, np.maximum(freedom, 1))
    best = np.argsort(-excess, kind="stable")[:2]
    return np.hstack([response, covariates[:, best[excess[best] > 1]]])


def _bins(values: np.ndarray) -> np.ndarray:
    """Number the quartiles of each column, and give its gaps the last bin."""
    shares = stats.rankdata(values, axis=0, nan_policy="omit") / (1 + np.isfinite(values).sum(0))
    return np.nan_to_num(shares * (N_BINS - 1), nan=N_BINS - 1).astype(int)


def _views(values: np.ndarray) -> list[np.ndarray]:
    """Return a few columns in which distance may show the groups."""
    seen = values[:, ~np.isnan(values).all(axis=0)]
    low, middle, high = np.nanquantile(seen, [0.05, 0.5, 0.95], axis=0)
    rows = np.nan_to_num((seen - middle) / np.where(high > low, high - low, 1)).clip(-5, 5)
    if rows.shape[1] <= MOST_DIMENSIONS:
        return [rows]
    # Over many columns, noise drowns a distance. Groups show where columns agree, or have gaps.
    rows -= rows.mean(axis=0)
    rows /= np.where(rows.any(axis=0), rows.std(axis=0), 1)
    directions, lengths, _ = np.linalg.svd(rows, full_matrices=False)
    principal = (directions * lengths)[:, : MOST_DIMENSIONS // 2]
    return [principal, rows[:, np.argsort(-_best_cuts(rows))[:TELLING_COLUMNS]]]


def _best_cuts(standard: np.ndarray) -> np.ndarray:
    """Return the sum of squares that each column's best cut in two explains."""
    below = np.arange(1, len(standard))[:, None]
    sums = np.sort(standard, axis=0).cumsum(axis=0)[:-1]
    return (sums**2 / below / (len(standard) - below)).max(axis=0, initial=0)


def _nearest_centres(
    rows: np.ndarray, most: float, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Add centres as k-means++ does (Arthur and Vassilvitskii, 2007), and stop at each rung."""
    rungs = set(np.ceil(most / RUNG ** np.arange(np.log(max(most, RUNG)) / np.log(RUNG))))
    labels, nearest = np.zeros(len(rows), int), np.full(len(rows), np.inf)
    chosen = rng.integers(len(rows))
    for label in range(int(max(rungs))):
        # The jitter settles ties in the same way in any units.
        distances = ((rows - rows[chosen]) ** 2).sum(axis=1) * rng.uniform(0.99, 1.01)
        labels[distances < nearest] = label
        nearest = np.minimum(nearest, distances)
        if label + 1 in rungs or not nearest.any():
            yield labels.copy()
        if not nearest.any():
            return
        chosen = nearest.cumsum().searchsorted(rng.random() * nearest.sum())
