r"""Distances between partitions, as sums of a function f over a contingency table.

With sizes :math:`a_j` and :math:`b_k` and overlaps :math:`n_{jk}`, each distance is
:math:`(\sum f(a_j) + \sum f(b_k) - 2 \sum f(n_{jk})) / \text{scale}`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pymc_bnp.posterior.search.draws import Draws


class Loss(NamedTuple):
    f: Callable[[np.ndarray], np.ndarray]
    power: int
    """The scale is the number of items to this power."""

    def table(self, n: int) -> np.ndarray:
        """Return f(0), ..., f(n)."""
        return self.f(np.arange(n + 1.0))

    def distances(self, draws: Draws, labels: np.ndarray) -> np.ndarray:
        """Return the distance from a partition, numbered from 0, to each draw."""
        f = self.table(draws.n_items)
        overlaps = draws.overlaps(labels)
        shared = np.bincount(overlaps.indices, f[overlaps.data], draws.n_blocks)
        total = f[np.bincount(labels)].sum() + draws.sum_by_draw(f[draws.block_sizes] - 2 * shared)
        return np.maximum(total, 0) / float(draws.n_items) ** self.power

    def expected(self, draws: Draws, labels: np.ndarray) -> float:
        return self.distances(draws, labels).mean()


LOSSES = {
    "vi": Loss(lambda m: m * np.log2(np.maximum(m, 1)), power=1),
    "binder": Loss(np.square, power=2),
}
