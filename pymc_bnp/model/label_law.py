"""The law of a vector of labels: a random partition whose blocks take slots at random."""

import dataclasses
import math
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from pymc_bnp.model.numeric import remembered
from pymc_bnp.priors import Hierarchical, Prior
from pymc_bnp.priors.gibbs import Gibbs, seat_items
from pymc_bnp.priors.special import log_stirling_columns

MAX_CLUSTERS = 30_000
"""Labels are int16, which a trace records many times faster than int64."""

SPARE_SLOTS = 20
"""Beyond one for each item. Their atoms stand for the base measure in predictions."""

MOST_REJECTED_LABELS = 10**7


def default_slots(prior: Prior | None, n: int) -> int:
    """Return a number of slots that the clusters of n items are unlikely to fill."""
    if n <= 100:
        return n + SPARE_SLOTS
    prior = prior.shared if isinstance(prior, Hierarchical) else prior  # tables are at most n
    typical = math.sqrt(n)
    if isinstance(prior, Gibbs) and not prior.symbolic and n <= 5_000:
        typical = prior.expected_clusters(n)
    return min(n + SPARE_SLOTS, 100 + math.ceil(3 * typical), MAX_CLUSTERS)


@dataclasses.dataclass(frozen=True, eq=False)
class LabelLaw:
    """Labels of ``n`` items in ``range(n_slots)``.

    If ``capped``, the user chose ``n_slots``, and the prior is conditioned on having at most that
    many blocks. Otherwise it is left as it is, and running out of slots is an error.
    """

    prior: Prior
    n: int
    n_slots: int
    capped: bool

    @property
    def is_conditioned(self) -> bool:
        """Whether the cap rules out some partitions."""
        return self.capped and self.n_slots < self.n

    def out_of_slots(self, name: str) -> RuntimeError:
        """Return the error for a partition that fills the slots that the library chose."""
        return RuntimeError(
            f"The clusters of {name} filled all {self.n_slots} slots, so going on would change the "
            f"answer. Raise the limit: bnp.Partition(..., max_clusters={4 * self.n_slots})."
        )

    def too_rare(self, prior: Prior) -> ValueError:
        return ValueError(
            f"{prior} so rarely puts {self.n} items in max_clusters={self.n_slots} clusters that "
            "no such partition could be drawn."
        )

    def tables(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return log V by number of blocks and log cohesion by size, if they are fixed numbers."""
        if self.prior.symbolic or not isinstance(self.prior, Gibbs):
            return None
        most, log_v = min(self.n, self.n_slots), np.full(self.n_slots + 1, -np.inf)
        log_v[1 : most + 1] = self.prior._log_v(self.n, np.arange(1, most + 1))
        joins = np.log(np.arange(1, self.n) - self.prior.discount)
        return log_v, np.r_[0.0, 0.0, joins.cumsum()]

    def bound(self, *parameters: Any) -> Any:
        """Return the prior with these values, or None if a sampler proposed some out of range."""
        try:
            return self.prior.bind(*parameters)
        except ValueError:
            return None

    @remembered
    def log_prob(self, labels: np.ndarray, *parameters: Any) -> float:
        """Return the prior's log probability of the partition."""
        prior = self.bound(*parameters)
        return -np.inf if prior is None else prior.log_prob(labels.astype(np.int64))

    def log_mass(self, *parameters: Any) -> float:
        """Return the prior's log probability that the blocks fit in the slots."""
        prior = self.bound(*parameters)
        if prior is None or self.n > getattr(prior, "max_normalized", self.n):
            return 0.0
        return float(logsumexp(prior.n_clusters_logpmf(self.n, self.n_slots)))

    def draw(self, seed: np.ndarray, *parameters: Any) -> np.ndarray:
        """Draw a vector of labels for each element of ``seed``."""
        rng = np.random.default_rng(np.ravel(seed))
        if not parameters:
            blocks = self._draw_blocks(self.prior, seed.size, rng)
        else:
            rows = zip(*(np.broadcast_to(p, seed.shape).ravel() for p in parameters), strict=True)
            blocks = np.vstack([self._draw_blocks(self.prior.bind(*row), 1, rng) for row in rows])
        slots = rng.random((seed.size, self.n_slots)).argsort(axis=1)
        return np.take_along_axis(slots, blocks, axis=1).reshape(*seed.shape, self.n)

    def _draw_blocks(self, prior: Prior, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.is_conditioned and isinstance(prior, Gibbs):
            return seat_items(self._draw_openings(prior, count, rng), prior.discount, rng)
        blocks, rejected = prior.sample_partition(self.n, count, rng), 0
        while len(again := np.flatnonzero(blocks.max(axis=1) >= self.n_slots)):
            if not self.capped:
                raise self.out_of_slots("a draw from the prior")
            if (rejected := rejected + max(self.n, 10_000)) > MOST_REJECTED_LABELS:
                raise self.too_rare(prior)
            blocks[again] = prior.sample_partition(self.n, len(again), rng)
        return blocks

    def _draw_openings(self, prior: Gibbs, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the number of blocks, and then from the last item back, which items open one."""
        table = _log_stirling_table(self.n, self.n_slots, prior.discount)
        k = 1 + rng.choice(
            self.n_slots, count, p=softmax(prior.n_clusters_logpmf(self.n, self.n_slots))
        )
        opens = np.empty((count, self.n), dtype=bool)
        for item in range(self.n - 1, -1, -1):
            opens[:, item] = rng.random(count) < np.exp(table[item, k - 1] - table[item + 1, k])
            k = k - opens[:, item]
        return opens


@lru_cache(maxsize=2)
def _log_stirling_table(n: int, most: int, discount: float) -> np.ndarray:
    """Return the log total cohesion of the partitions of 0...n items into 0...most blocks."""
    table = np.full((n + 1, most + 1), -np.inf)
    table[0, 0] = 0.0
    for k, column in enumerate(log_stirling_columns(n, most, discount), 1):
        table[k:, k] = column
    return table
