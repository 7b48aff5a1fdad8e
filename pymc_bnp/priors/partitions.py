"""Every set partition, and every subset, of a few items."""

import numpy as np

from pymc_bnp.arguments import as_count, check_reach

MAX_ITEMS = 12
"""Twelve items have 4,213,597 partitions."""


def set_partitions(n: int) -> np.ndarray:
    """Return every partition of up to 12 items, as rows of labels in order of first appearance.

    Examples
    --------
    >>> set_partitions(3).tolist()
    [[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 1], [0, 1, 2]]
    """
    n = as_count(n, "n")
    check_reach(n, MAX_ITEMS, "Enumeration")
    labels = np.zeros((1, 1), dtype=np.int8)
    for _ in range(1, n):
        choices = labels.max(axis=1).astype(int) + 2
        last = np.arange(choices.sum()) - np.repeat(choices.cumsum() - choices, choices)
        labels = np.column_stack([np.repeat(labels, choices, axis=0), last.astype(np.int8)])
    return labels


def subsets(n: int) -> np.ndarray:
    """Return a (2^n, n) mask whose row i holds the items whose bits are set in i."""
    return (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(bool)
