"""A search that tries its restarts and its large kicks on a sample of the draws first."""

from collections.abc import Callable

import numpy as np

from pymc_bnp.posterior.search import loops
from pymc_bnp.posterior.search.local import CALL_OVERHEAD, Search
from pymc_bnp.posterior.search.loops import Problem

SHARE_OF_BUDGET = 0.3
"""Of the budget of a plain search. It buys more trials than that has, since most end early."""
SHARE_OF_LEADS = 0.25
LEAST_SHARE_OF_KICKS = 0.4
MAX_LEADS = 20
STANDARD_ERRORS = 3
MIN_SCOUTED_LOOKUPS = 4 * CALL_OVERHEAD
MAX_PUSHED_CLUSTERS = 20
MAX_SCOUTED_CLUSTERS = 150
"""Past this, a sweep's time goes into visiting clusters, and fewer draws save little."""


class ScoutedSearch(Search):
    """The scout only rules out what is clearly worse. All the draws decide among the rest."""

    def __init__(
        self, problem: Problem, n_blocks: int, scout: Search, report: Callable[[float], None]
    ) -> None:
        budget = SHARE_OF_BUDGET * scout.budget
        super().__init__(problem, n_blocks, scout.max_clusters, budget, scout.rng, report)
        self.scout, self.limit = scout, scout.limit
        self.is_scouted = True
        self.scouted_best, self.costs_of_best = self.best, np.empty(0)

    def run(self, start: np.ndarray, share_of_restarts: float) -> np.ndarray:
        super().run(start, share_of_restarts)
        if self.is_scouted:
            self._push_borders()
        return self.best

    def _push_borders(self) -> None:
        """Give each large cluster all the doubtful items, and let those go that will.

        Where a border comes to rest depends on the side that it comes from, by too little for
        the scout to see.
        """
        self.adopt(self.best)
        self._sweep(np.arange(self.n_items))
        doubtful = self._doubtful(self.n_items // 16)
        sizes = np.bincount(self.best)
        for k in np.argsort(-sizes, kind="stable")[: min(np.sum(sizes > 1), MAX_PUSHED_CLUSTERS)]:
            labels = self.best.copy()
            labels[doubtful] = k
            super()._try_kick(labels)

    def _explore(self, share: float) -> None:
        """Descend from the scout's results, the best first."""
        if np.count_nonzero(self.tables.sizes) > MAX_SCOUTED_CLUSTERS:
            self.budget, self.is_scouted = self.budget / SHARE_OF_BUDGET, False
            super()._explore(share)
            return
        leads = self._leads(self.passes + share * self.budget)
        stop = self.passes + SHARE_OF_LEADS * self.budget
        for costs, labels in leads:
            if self.passes < stop and _may_be_lower(costs, leads[0][0]):
                self.adopt(aligned(labels, self.tables.labels))
                self._descend()
        self.budget = max(self.budget, self.passes + LEAST_SHARE_OF_KICKS * self.budget)

    def _leads(self, stop: float) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the costs and labels of the scout's best few restarts, without repeats."""
        leads: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        while self.passes < stop:
            self.scout.restart()
            costs = self._scout_costs()
            rounded = round(costs.mean() / (1000 * self.problem.tolerance))
            leads[rounded] = costs, self.scout.tables.labels.copy()
            leads = {key: leads[key] for key in sorted(leads)[:MAX_LEADS]}
        return list(leads.values())

    def _try_kick(self, labels: np.ndarray) -> None:
        lookups = np.count_nonzero(labels != self.best) * self.n_draws
        if self.is_scouted and lookups >= MIN_SCOUTED_LOOKUPS:
            if self.scouted_best is not self.best:
                self.scout.adopt(self.best)
                self.scouted_best, self.costs_of_best = self.best, self._scout_costs()
            self.scout.absorb(labels, self.best)
            if not _may_be_lower(self._scout_costs(), self.costs_of_best):
                return
            labels = aligned(self.scout.tables.labels, self.best)
        super()._try_kick(labels)

    def _scout_costs(self) -> np.ndarray:
        """Return the cost of the scout's partition under each of its draws, and charge its work."""
        scout = self.scout
        self.passes += scout.passes * scout.n_draws / self.n_draws
        scout.passes = 0.0
        self.report(self.passes / self.budget)
        return loops.draw_costs(scout.problem, scout.tables)


def _may_be_lower(costs: np.ndarray, rival_costs: np.ndarray) -> bool:
    excess = costs - rival_costs
    return excess.mean() <= STANDARD_ERRORS * excess.std() / np.sqrt(len(excess))


def aligned(labels: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Rename the clusters so that few items differ from ``like``. The largest overlaps decide."""
    size = max(labels.max(), like.max()) + 1
    pairs, counts = np.unique(labels * size + like, return_counts=True)
    names, is_free = np.full(size, -1), np.ones(size, bool)
    for pair in pairs[np.argsort(-counts, kind="stable")].tolist():
        cluster, name = divmod(pair, size)
        if names[cluster] < 0 and is_free[name]:
            names[cluster], is_free[name] = name, False
    names[names < 0] = np.flatnonzero(is_free)
    return names[labels]
