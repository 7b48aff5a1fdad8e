"""The draws of a table's chain, which searches while it is tuning and jumps ever after."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from pymc_bnp.priors import Prior
from pymc_bnp.samplers.conjugate.effort import STAGE, Pace
from pymc_bnp.samplers.conjugate.repertoire import Repertoire
from pymc_bnp.samplers.conjugate.sampler import SWEEPS_PER_LEARNING, Plan
from pymc_bnp.samplers.conjugate.search import RivalSearch
from pymc_bnp.samplers.conjugate.view import ChainView

DRAWS_PER_SEARCH, SEARCH_MILLISECONDS = 10, 30.0
FEWEST_ROUNDS, MOST_ROUNDS = 50, 300
"""Of a search. If the fewest take longer than that, searches are further apart."""
WANDERING_DRAWS = 2 * STAGE
"""A search's scores are rough. After these draws, exact moves choose among close rivals."""
CHANGES_PER_CLUSTER = 30
"""A chain that mixes well stops searching once so many changes in a row have found nothing."""
USUAL_JUMPS = 8
SHARES = 0.45, 0.25, 0.3
"""Of a slow chain's extra time: for sweeps, for split-merge, and for jumps if it has any."""
SWEEPS_PER_RUN = 40
"""Between the moves that need not grow with the extra time."""


class Explorer:
    def __init__(self, view: ChainView, full: Plan, light: Plan, repertoire: Repertoire) -> None:
        self._view, self._full, self._light, self.repertoire = view, full, light, repertoire

    def runs(
        self, pace: Pace, tune: bool, k: int, prior: Prior, rng: np.random.Generator
    ) -> list[Callable[[], int]]:
        """Return the parts of one draw of a chain that now has k clusters."""
        if not tune or pace.is_on_trial:
            return self._stretched(pace)
        if pace.n_tuned % STAGE == 0:
            self.repertoire = self.repertoire.revised([])
        if pace.repeats > 1 or self.repertoire.n_idle < CHANGES_PER_CLUSTER * k:
            self._search_if_due(pace.n_tuned, k, prior, rng)
        return [partial(self._run, self._light, 1, 1, USUAL_JUMPS)]

    def _search_if_due(self, n_tuned: int, k: int, prior: Prior, rng: np.random.Generator) -> None:
        costs = self._full.costs
        n_rounds = SEARCH_MILLISECONDS / (costs.learning(k) + SWEEPS_PER_LEARNING * costs.sweep(k))
        spacing = math.ceil(FEWEST_ROUNDS / n_rounds)
        if n_tuned % (spacing * DRAWS_PER_SEARCH) == DRAWS_PER_SEARCH // 2:
            search = RivalSearch(self._view, prior, self._relax, self.repertoire, rng)
            n_rounds = min(spacing * n_rounds, MOST_ROUNDS)
            self.repertoire = search.run(n_rounds, wanders=n_tuned < WANDERING_DRAWS)

    def _stretched(self, pace: Pace) -> list[Callable[[], int]]:
        costs, usual, k = self._full.costs, self._full.effort, pace.k
        shares = np.multiply(SHARES, [1, 1, bool(self.repertoire.jumps)])
        times = (pace.repeats - 1) * costs.draw(usual, k) * shares / shares.sum()
        counts = np.array([*usual, USUAL_JUMPS])
        counts = counts + times / [costs.sweep(k), costs.proposal(k), costs.jump(k)]
        n_runs = math.ceil(counts[0] / SWEEPS_PER_RUN)
        sweeps, proposals, jumps = (counts / n_runs).tolist()
        more = sweeps / usual.sweeps, proposals / usual.split_merges
        return [partial(self._run, self._full, *more, jumps)] * n_runs

    def _run(self, plan: Plan, more_sweeps: float, more_proposals: float, n_jumps: float) -> int:
        self.repertoire.jump(self._view, n_jumps)
        return plan.run(more_sweeps, more_proposals)

    def _relax(self) -> None:
        if self._full.learn:
            self._full.learn()
        self._full.sweep(SWEEPS_PER_LEARNING)
