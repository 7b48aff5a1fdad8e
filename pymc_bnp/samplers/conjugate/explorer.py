"""The draws of a table's chain, which searches while it is tuning and jumps ever after."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from pymc_bnp.priors import Prior
from pymc_bnp.samplers.conjugate.effort import STAGE, Pace
from pymc_bnp.samplers.conjugate.repertoire import Repertoire
from pymc_bnp.samplers.conjugate.rivalries import Rivalry
from pymc_bnp.samplers.conjugate.sampler import SWEEPS_PER_LEARNING, Plan
from pymc_bnp.samplers.conjugate.search import RivalSearch
from pymc_bnp.samplers.conjugate.view import ChainView

DRAWS_PER_SEARCH, SEARCH_MILLISECONDS = 10, 30.0
FEWEST_ROUNDS, MOST_ROUNDS = 50, 300
"""Of a search. If the fewest take longer than that, searches are further apart."""
WANDERING_DRAWS = 2 * STAGE
"""A search's scores are rough. After these draws, exact moves choose among close rivals."""
DRAWS_PER_REVISION = 37
"""It divides a stage, so the jumps are weighed anew within a trial and straight after it."""
CHANGES_PER_CLUSTER = 30
"""A chain that mixes well stops searching once so many changes in a row have found nothing."""
USUAL_JUMPS, MOST_JUMPS = 0.1, 0.5
"""The shares that jumps may take of a usual draw's time, and of a slow chain's extra time."""
SWEEPS = 0.7
"""Their share of the rest of the extra time. Split-merge has what is left."""
LIGHT_JUMPS = 0.4
"""Milliseconds in a light draw, in which they are put to the test."""
SWEEPS_PER_RUN = 40
"""Between the moves that need not grow with the extra time."""


class Explorer:
    def __init__(self, view: ChainView, full: Plan, light: Plan, repertoire: Repertoire) -> None:
        self._view, self._full, self._light, self.repertoire = view, full, light, repertoire

    def runs(
        self, pace: Pace, tune: bool, k: int, prior: Prior, rng: np.random.Generator
    ) -> list[Callable[[], int]]:
        """Return the parts of one draw of a chain that now has k clusters."""
        if tune and pace.n_tuned % DRAWS_PER_REVISION == 0:
            self._revise([], k)
        if not tune or pace.is_on_trial:
            return self._stretched(pace)
        if pace.repeats > 1 or self.repertoire.n_idle < CHANGES_PER_CLUSTER * k:
            self._search_if_due(pace.n_tuned, k, prior, rng)
        return [
            partial(self._run, self._light, 1, 1, min(self.repertoire.milliseconds, LIGHT_JUMPS))
        ]

    def _search_if_due(self, n_tuned: int, k: int, prior: Prior, rng: np.random.Generator) -> None:
        costs = self._full.costs
        n_rounds = SEARCH_MILLISECONDS / (costs.learning(k) + SWEEPS_PER_LEARNING * costs.sweep(k))
        spacing = math.ceil(FEWEST_ROUNDS / n_rounds)
        if n_tuned % (spacing * DRAWS_PER_SEARCH) == DRAWS_PER_SEARCH // 2:
            search = RivalSearch(self._view, prior, self._relax, self.repertoire, rng)
            n_rounds = min(spacing * n_rounds, MOST_ROUNDS)
            self.repertoire, new = search.run(n_rounds, wanders=n_tuned < WANDERING_DRAWS)
            self._revise(new, k)

    def _revise(self, new: list[Rivalry], k: int) -> None:
        self.repertoire = self.repertoire.revised(new, partial(self._full.costs.jump, k))

    def _stretched(self, pace: Pace) -> list[Callable[[], int]]:
        costs, usual, k = self._full.costs, self._full.effort, pace.k
        time = costs.draw(usual, k)
        extra = (pace.repeats - 1) * time
        for_jumps = min(self.repertoire.milliseconds, USUAL_JUMPS * time + MOST_JUMPS * extra)
        rest = max(extra + USUAL_JUMPS * time - for_jumps, 0) if extra else 0
        sweeps = usual.sweeps + rest * SWEEPS / costs.sweep(k)
        proposals = usual.split_merges + rest * (1 - SWEEPS) / costs.proposal(k)
        n_runs = math.ceil(sweeps / SWEEPS_PER_RUN)
        more = sweeps / n_runs / usual.sweeps, proposals / n_runs / usual.split_merges
        return [partial(self._run, self._full, *more, for_jumps / n_runs)] * n_runs

    def _run(self, plan: Plan, more_sweeps: float, more_proposals: float, jumping: float) -> int:
        jump = partial(self.repertoire.jump, self._view, jumping / len(plan.rounds))
        return plan.run(more_sweeps, more_proposals, jump)

    def _relax(self) -> None:
        if self._full.learn:
            self._full.learn()
        self._full.sweep(SWEEPS_PER_LEARNING)
