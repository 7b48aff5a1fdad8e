"""Sums and draws over all partitions, weighted by a product of cohesions.

Both recursions single out the block that holds the first item.
"""

from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from pymc_bnp.arguments import check_reach
from pymc_bnp.priors.partitions import subsets
from pymc_bnp.scalar.peaks import log_sum_exp

MAX_ITEMS = 20_000
"""For cohesions by size, at a quadratic cost."""
MAX_ITEMS_FOR_LAW = 1_000
"""For the law of the number of clusters under cohesions by size, at a cubic cost."""
MAX_MEMBERS = 14
"""For cohesions by members, at a cost of 3^n."""


class SizeCohesions:
    """The partitions of n items, given the log cohesions of sizes 0 (unused) to n."""

    def __init__(self, log_cohesions: np.ndarray) -> None:
        self.n = len(log_cohesions) - 1
        self.terms = log_cohesions[1:] - special.gammaln(np.arange(1, self.n + 1))

    @cached_property
    def _sums(self) -> np.ndarray:
        """The log of the total weight of the partitions of i items, over i!."""
        sums = np.zeros(self.n + 1)
        for i in range(1, self.n + 1):
            sums[i] = log_sum_exp(self.terms[:i] + sums[i - 1 :: -1]) - np.log(i)
        return sums

    @property
    def log_total(self) -> float:
        """The log of the total weight."""
        return self._sums[-1] + special.gammaln(self.n + 1)

    def log_totals_by_blocks(self) -> np.ndarray:
        """Return the log weight of the partitions into 1, ..., n blocks."""
        check_reach(self.n, MAX_ITEMS_FOR_LAW, "The law of the number of clusters")
        # sums[r] is for k + r items in k blocks.
        sums, totals = self.terms - np.log(np.arange(1, self.n + 1)), np.empty(self.n)
        for k in range(1, self.n):
            totals[k - 1], length = sums[-1], self.n - k
            padded = np.append(np.full(length - 1, -np.inf), sums[:-1])
            sums = log_sum_exp(sliding_window_view(padded, length) + self.terms[length - 1 :: -1])
            sums -= np.log(k + 1 + np.arange(length))
        totals[-1] = sums[-1]
        return totals + special.gammaln(self.n + 1)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw (count, n) labels in order of first appearance."""
        labels = np.empty((count, self.n), dtype=np.int64)
        for row in labels:
            free, label = np.arange(self.n), 0
            while len(free):
                log_weights = self.terms[: len(free)] + self._sums[len(free) - 1 :: -1]
                mates = rng.choice(len(free) - 1, draw_index(log_weights, rng), replace=False)
                joins = np.append(0, 1 + mates)
                row[free[joins]] = label
                free, label = np.delete(free, joins), label + 1
        return labels


class MemberCohesions:
    """The partitions of n items, given the log cohesion of each subset, indexed by its bits."""

    def __init__(self, log_cohesions: np.ndarray) -> None:
        self.n = len(log_cohesions).bit_length() - 1
        self.log_cohesions = log_cohesions
        self.members = subsets(self.n)
        # Entry (subset, k) is the log weight of the subset's partitions into k blocks.
        self._sums = np.full((2**self.n, self.n + 1), -np.inf)
        self._sums[0, 0] = 0.0
        for subset in range(1, 2**self.n):
            blocks, size = self._first_blocks(subset), subset.bit_count()
            terms = self._sums[subset ^ blocks, :size].T + log_cohesions[blocks]
            self._sums[subset, 1 : size + 1] = log_sum_exp(terms)
        self._totals = log_sum_exp(self._sums)
        self.log_total = self._totals[-1]

    def _first_blocks(self, subset: int) -> np.ndarray:
        first, *others = 1 << np.flatnonzero(self.members[subset])
        return first + self.members[: 2 ** len(others), : len(others)] @ np.array(others, dtype=int)

    def log_totals_by_blocks(self) -> np.ndarray:
        """Return the log weight of the partitions into 1, ..., n blocks."""
        return self._sums[-1, 1:]

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw (count, n) labels in order of first appearance."""
        labels = np.empty((count, self.n), dtype=np.int64)
        for row in labels:
            free, label = 2**self.n - 1, 0
            while free:
                blocks = self._first_blocks(free)
                log_weights = self.log_cohesions[blocks] + self._totals[free ^ blocks]
                block = blocks[draw_index(log_weights, rng)]
                row[self.members[block]] = label
                free, label = free ^ block, label + 1
        return labels


def draw_index(log_weights: np.ndarray, rng: np.random.Generator) -> int:
    """Draw an index in proportion to its weight."""
    totals = np.exp(log_weights - log_weights.max()).cumsum()
    return int(totals.searchsorted(rng.random() * totals[-1], side="right"))
