"""Product partition models."""

import dataclasses
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from pymc_bnp.arguments import as_labels, as_sizes, check_reach
from pymc_bnp.priors.base import Prior
from pymc_bnp.priors.cohesions import MAX_ITEMS, MAX_MEMBERS, MemberCohesions, SizeCohesions
from pymc_bnp.priors.partitions import subsets
from pymc_bnp.priors.pitman_yor import DirichletProcess
from pymc_bnp.priors.urn import Urn

remembered = lru_cache(maxsize=32)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ProductPartition(Prior):
    r"""A product partition model (Hartigan, 1990), with your own cohesion c.

    .. math:: p(B_1, \dots, B_k) \propto \prod_j c(B_j)

    It need be neither exchangeable nor consistent, so it has no random measure, and in general
    no predictive rule. Its normalising constant is exact up to ``max_normalized`` items.

    Parameters
    ----------
    cohesion : callable
        Takes the indices of a block's items, as a sorted integer array, and returns a number
        that is not negative.
    log : bool, default False
        Whether ``cohesion`` returns the logarithm, which cannot overflow in large blocks.
    by_size : bool, default False
        Whether ``cohesion`` takes the block's size in place of its items. This is much faster.

    Examples
    --------
    Neighbours in a sequence tend to share a block:

    >>> prior = ProductPartition(lambda block: 2.0 ** -np.ptp(block))
    >>> prior.log_prob([0, 0, 1]) > prior.log_prob([0, 1, 0])
    True

    All 15 partitions of four items are equally likely:

    >>> 15 * ProductPartition(lambda size: 1, by_size=True).n_clusters_pmf(4)
    array([1., 7., 6., 1.])
    """

    cohesion: Callable[[Any], float]
    _: dataclasses.KW_ONLY
    log: bool = False
    by_size: bool = False
    consistent = False

    def __post_init__(self) -> None:
        if not callable(self.cohesion):
            raise TypeError(f"cohesion must be a function of a block, got {self.cohesion!r}.")
        self.log_cohesion(np.arange(1))

    @property
    def exchangeable(self) -> bool:  # type: ignore[override]
        """Whether the cohesion is known to depend on a block's size alone."""
        return self.by_size

    @property
    def max_normalized(self) -> int:
        """The most items for which ``log_prob`` is normalised."""
        return MAX_ITEMS if self.by_size else MAX_MEMBERS

    def log_cohesion(self, block: np.ndarray) -> float:
        """Return the log cohesion of the block that holds these items."""
        return self._evaluate(len(block) if self.by_size else np.sort(block).astype(np.int64))

    def _evaluate(self, argument: Any) -> float:
        try:
            value = self.cohesion(argument)
        except OverflowError:
            value = math.inf
        if self.log and value < math.inf:
            return float(value)
        if not self.log and 0 <= value < math.inf:
            return math.log(value) if value else -math.inf
        block = f"size {argument}" if self.by_size else np.array2string(argument, threshold=8)
        hint = " If it overflows, return its logarithm and pass log=True." if value > 0 else ""
        raise ValueError(
            f"A cohesion must be finite and not negative, but the block {block} got {value}.{hint}"
        )

    @remembered
    def _by_size(self, n: int) -> np.ndarray:
        """Return the log cohesions of sizes 0 (unused) to n, where size alone decides them."""
        if self.by_size:
            return np.r_[0, [*map(self._evaluate, range(1, n + 1))]]
        table = self._by_members(n)
        by_size = table[2 ** np.arange(n + 1) - 1]
        if not np.allclose(table, by_size[subsets(n).sum(axis=1)], rtol=1e-12, atol=1e-12):
            raise ValueError(
                "This ProductPartition is not exchangeable: its cohesion depends on which items a "
                "block holds, so block sizes give no EPPF or predictive rule. Use log_prob(labels)."
            )
        return by_size

    @remembered
    def _by_members(self, n: int) -> np.ndarray:
        check_reach(n, MAX_MEMBERS, "Unless by_size=True, a sum over a ProductPartition")
        blocks = (np.flatnonzero(members) for members in subsets(n)[1:])
        return np.r_[0, [*map(self._evaluate, blocks)]]

    @remembered
    def _law(self, n: int) -> SizeCohesions | MemberCohesions:
        law: SizeCohesions | MemberCohesions
        if self.by_size:
            check_reach(n, MAX_ITEMS, "A sum over a ProductPartition")
            law = SizeCohesions(self._by_size(n))
        else:
            law = MemberCohesions(self._by_members(n))
        if law.log_total == -np.inf:
            raise ValueError(f"The cohesion gives no weight to any partition of {n} items.")
        return law

    def log_prob(self, labels: Any) -> float:
        """Return the log probability, up to a constant above ``max_normalized`` items."""
        labels = as_labels(labels)
        if not (n := len(labels)):
            return 0.0
        blocks = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
        log_total = self._law(n).log_total if n <= self.max_normalized else 0.0
        return float(sum(map(self.log_cohesion, blocks)) - log_total)

    def _log_eppf(self, sizes: np.ndarray) -> float:
        n = int(sizes.sum())
        return -self._law(n).log_total + self._by_size(n)[sizes].sum()

    def predictive(self, sizes: Any) -> np.ndarray:
        """Return the predictive rule, which only the Dirichlet process's cohesion has."""
        sizes = as_sizes(sizes)
        # Up to a factor c^size, which cancels, that cohesion is concentration (size - 1)!.
        m = np.arange(1, max(sizes.sum() + 1, 4) + 1)
        excess = self._by_size(len(m))[1:] - special.gammaln(m)
        if not (np.isfinite(excess).all() and np.allclose(np.diff(excess, 2), 0, atol=1e-8)):
            self._check_consistent("predictive rule")
        return DirichletProcess(math.exp(2 * excess[0] - excess[1])).predictive(sizes)

    def _n_clusters_logpmf(self, n: int, most: int) -> np.ndarray:
        law = self._law(n)
        return law.log_totals_by_blocks()[:most] - law.log_total

    def _sample_partitions(self, n: int, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._law(n).sample(count, rng)

    def urn(self, sizes: np.ndarray, n_new: int, rng: np.random.Generator) -> Urn:
        if self.by_size:
            return Urn(np.zeros(n_new), log_cohesion_of_size=self._by_size(int(np.sum(sizes))))
        return Urn(np.zeros(n_new), log_cohesion_of_block=self.log_cohesion)
