"""Iterated local search."""

from collections.abc import Callable

import numpy as np

from pymc_bnp.posterior.search import loops
from pymc_bnp.posterior.search.draws import by_size
from pymc_bnp.posterior.search.loops import UNPLACED, Problem, Tables

MAX_UNCUT_LOOKUPS = 5 * 10**9
CALL_OVERHEAD = 10_000
"""The cost of a call from Python, in table look-ups."""
MAX_SHUFFLED = 2**15
"""Past so many items, a sweep shuffles runs of neighbours, which spares it waiting for memory."""
RUN = 256


def empty_tables(n_items: int, n_clusters: int, n_blocks: int) -> Tables:
    return Tables(
        labels=np.full(n_items, UNPLACED),
        sizes=np.zeros(n_clusters, np.uint64),
        overlaps=np.zeros((n_clusters, n_blocks), np.uint32),
        members=np.zeros(n_clusters, np.int64),
    )


class Search:
    """Descents by moves of single items and by merges, from many starts and after many kicks."""

    def __init__(
        self,
        problem: Problem,
        n_blocks: int,
        max_clusters: int,
        budget: float,
        rng: np.random.Generator,
        report: Callable[[float], None],
    ) -> None:
        """The budget is in passes: visits of one item to all the draws."""
        self.problem, self.max_clusters, self.rng, self.report = problem, max_clusters, rng, report
        self.n_items, self.n_draws = problem.codes.shape
        self.tables = empty_tables(self.n_items, min(max_clusters, 16), n_blocks)
        self.margins = np.zeros(self.n_items)
        self.passes, self.budget = 0.0, budget
        # A descent may overrun the budget, but on a huge problem its long tail is cut off.
        self.limit = max(2 * budget, MAX_UNCUT_LOOKUPS / self.n_draws)
        self.best, self.best_cost = np.zeros(self.n_items, np.int64), np.inf

    def descend_from(self, start: np.ndarray) -> None:
        """Descend from labels, among which some may be unplaced."""
        self._adopt(start)
        self._descend()

    def run(self, share_of_restarts: float) -> np.ndarray:
        """Spend the budget on restarts and then on kicks, and return the best labels."""
        while self.passes < share_of_restarts * self.budget:
            self._restart()
        kicks = (self._dissolve, self._implant, self._split)
        while self.passes < self.budget:
            self._adopt(self.best)
            labels = kicks[self.rng.integers(len(kicks))]()
            self._adopt(labels)
            # Go on from a change only if it pays once its items have settled.
            self._settle(np.flatnonzero(labels != self.best), max_sweeps=3)
            is_new = not np.array_equal(self.tables.labels, self.best)
            if is_new and self._cost() < self.best_cost - self.problem.tolerance:
                self._descend()
        return self.best

    def _descend(self) -> None:
        everything = np.arange(self.n_items)
        while True:
            moved = self._sweep(everything)
            if moved:
                n_doubtful = min(max(4 * moved, self.n_items // 16), self.n_items // 3)
                self._settle(self._doubtful(n_doubtful))
            # While the borders are still far from their places, merges look better than they are.
            merged = moved <= self.n_items // 50 and self._merge()
            if not (moved or merged) or self.passes > self.limit:
                break
        cost = self._cost()
        if cost < self.best_cost - self.problem.tolerance:
            self.best, self.best_cost = self.tables.labels.copy(), cost

    def _doubtful(self, count: int) -> np.ndarray:
        """Return the items with the least lead over their second choice, in order."""
        return np.sort(np.argpartition(self.margins, count)[:count])

    def _settle(self, items: np.ndarray, max_sweeps: int = 10) -> None:
        for _ in range(max_sweeps):
            if not self._sweep(items) or self.passes > self.limit:
                break

    def _sweep(self, items: np.ndarray, may_open: bool = True) -> int:
        self._reserve(2 * int(np.count_nonzero(self.tables.sizes)))
        items = self._shuffled(items)
        order = self._order()[: None if may_open else np.count_nonzero(self.tables.sizes)]
        moves, passes = loops.sweep(self.problem, self.tables, items, order, self.margins)
        self.passes += passes + CALL_OVERHEAD / self.n_draws
        self.report(self.passes / self.budget)
        return moves

    def _shuffled(self, items: np.ndarray) -> np.ndarray:
        if len(items) <= MAX_SHUFFLED:
            return self.rng.permutation(items)
        n_spare = len(items) % RUN
        runs = self.rng.permutation(items[n_spare:].reshape(-1, RUN))
        return np.append(runs, items[:n_spare])

    def _merge(self) -> bool:
        """Merge disjoint pairs of clusters, best first, while that pays."""
        # Merging a lone item is a move of that item.
        counts = np.bincount(self.tables.labels, minlength=len(self.tables.sizes))
        order = self._order()
        clusters = order[counts[order] > 1]
        gains = loops.merge_gains(self.problem, self.tables, clusters)
        self.passes += gains.size
        target = np.arange(len(order))
        while gains.size and gains.max() > self.problem.tolerance:
            a, b = divmod(gains.argmax(), len(gains))
            target[clusters[a]] = clusters[b]
            gains[[a, b]] = gains[:, [a, b]] = 0
        return self._adopt(target[self.tables.labels]) > 0

    def _restart(self) -> None:
        """Start from the largest few blocks of a draw, and share the other items among them."""
        labels = by_size(self.problem.codes[:, self.rng.integers(self.n_draws)])
        n_kept = 1 + int((labels.max() + 1) ** self.rng.random())
        self._adopt(np.where(labels < n_kept, labels, UNPLACED))
        self._sweep(np.flatnonzero(self.tables.labels == UNPLACED), may_open=False)
        self._descend()

    def _dissolve(self) -> np.ndarray:
        """Take one cluster apart."""
        return np.where(self.best == self._random_cluster(), UNPLACED, self.best)

    def _implant(self) -> np.ndarray:
        """Make a cluster of one block of a draw."""
        block = self._random_block(self._random_cluster())
        return np.where(block, self._free_label(), self.best)

    def _split(self) -> np.ndarray:
        """Cut one cluster as a draw does."""
        k = self._random_cluster()
        return np.where(self._random_block(k) & (self.best == k), self._free_label(), self.best)

    def _random_cluster(self) -> int:
        occupied = np.flatnonzero(self.tables.sizes)
        return occupied[self.rng.integers(len(occupied))]

    def _random_block(self, k: int) -> np.ndarray:
        """Mark the items of a random block that meets cluster k."""
        draw = self.problem.codes[:, self.rng.integers(self.n_draws)]
        blocks = np.flatnonzero(np.bincount(draw[self.best == k]))
        return draw == blocks[self.rng.integers(len(blocks))]

    def _free_label(self) -> int:
        return int(np.append(self.tables.sizes, np.uint64(0)).argmin())

    def _order(self) -> np.ndarray:
        return np.argsort(~self.tables.sizes, kind="stable")

    def _cost(self) -> float:
        n_cells = np.count_nonzero(self.tables.sizes) * self.tables.overlaps.shape[1]
        self.passes += n_cells / self.n_draws
        return loops.total_cost(self.problem, self.tables)

    def _adopt(self, labels: np.ndarray) -> int:
        """Adopt the labels, except those past the cap, and return how many items moved."""
        labels = np.where(labels < self.max_clusters, labels, UNPLACED)
        self._reserve(labels.max() + 1)
        items = np.flatnonzero(labels != self.tables.labels)
        loops.assign(self.problem, self.tables, items, labels[items])
        self.passes += len(items) + CALL_OVERHEAD / self.n_draws
        return len(items)

    def _reserve(self, n_clusters: int) -> None:
        """Make room in the tables for so many clusters, or as many as the cap allows."""
        old, n_clusters = self.tables, min(n_clusters, self.max_clusters)
        if n_clusters > len(old.sizes):
            self.tables = empty_tables(self.n_items, n_clusters, old.overlaps.shape[1])
            for roomy, filled in zip(self.tables, old, strict=True):
                roomy[: len(filled)] = filled
