"""Rows that are copies of one another, as a join or a table of frequencies leaves them.

A mixture takes copies for independent draws. So they multiply the evidence for any chance pattern
among the distinct rows, and the defaults must ask that much more of a cluster.
"""

import numpy as np

FEWEST_DISTINCT_ROWS = 12
MOST_EXAMINED_ROWS = 100_000
IRREGULAR = 0.4
"""The median of |log ratio| of successive gaps between values is 1.1 at random, and 0 on a grid."""
MOST_LOG_PENALTY = 600.0


def distinct_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each distinct row first occurs, and how often. Missing values are all equal."""
    keys = np.nan_to_num(values, nan=np.inf)
    return np.unique(keys, axis=0, return_index=True, return_counts=True)[1:]


def count_copies(values: np.ndarray) -> float:
    """Return the number of copies of a typical row, if three in four distinct rows have any.

    Ties do not count if rounding explains them, as it does when every column lies on a grid.
    """
    keys = np.nan_to_num(values, nan=np.pi)
    if len(keys) > MOST_EXAMINED_ROWS:  # a range of the first column keeps copies together
        keys = keys[np.argpartition(keys[:, 0], MOST_EXAMINED_ROWS)[:MOST_EXAMINED_ROWS]]
    first, counts = distinct_rows(keys)
    fewest, most = np.quantile(counts, [0.25, 0.95], method="lower")
    if fewest == 1 or not any(map(_is_irregular, keys[first].T)):
        return 1.0
    counts = np.minimum(counts, most)
    return float(np.average(counts, weights=counts))


def _is_irregular(column: np.ndarray) -> bool:
    gaps = np.diff(np.unique(column))
    gaps = gaps[gaps > 1e-9 * gaps.sum()]  # 0.1 + 0.2 is a tie with 0.3
    return len(gaps) >= FEWEST_DISTINCT_ROWS and np.median(abs(np.diff(np.log(gaps)))) > IRREGULAR


def cluster_penalty(values: np.ndarray, *covariates: np.ndarray) -> float:
    """Return the odds against a cluster that offset what the copies add to its evidence.

    By chance alone, a cluster gains about half its number of parameters from each copy.
    """
    rows = np.column_stack([values, *covariates])
    d = rows.shape[1]
    chance_gain = 2 + (1 + 2 * d + d * (d - 1) / 2) / 2
    return float(np.exp(min((count_copies(rows) - 1) * chance_gain, MOST_LOG_PENALTY)))
