"""How many moves make one draw.

The choice follows the problem and the tuning draws, never a clock, so runs can be repeated.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pymc_bnp.samplers.autocorrelation import slowest_time

# Points, and the sweeps and split-merge proposals of one draw. In one column and up to 1,000 points
# they make draws nearly independent. Far past that, they keep a default run to minutes.
_USUAL = np.array(
    [
        (10, 4, 2),
        (100, 10, 4),
        (300, 12, 40),
        (1_000, 10, 100),
        (10_000, 8, 240),
        (100_000, 3, 200),
        (1_000_000, 1, 15),
    ]
)

# A point's cost grows with the size of a cluster's statistics, and wide data get fewer moves.
STATS_OF_ONE_COLUMN, _STATS_AT_FULL_EFFORT = 4, 80

LARGE = 10_000
TUNING_SHARE = 1 / 6
"""Of the moves of a kept draw, unless the data are `LARGE`."""

STAGE, TRIAL, N_STAGES = 333, 110, 3
"""Each of the first stages of tuning ends with a trial of full draws, to see how they mix."""
SLOW, WANTED = 4.5, 2.5
"""Autocorrelation times: past the first, a chain takes enough moves to reach the second."""
MOST_MILLISECONDS = 7.0
"""Of a kept draw, as `Costs` reckons them. A default run then takes under a minute."""
REPEATS_FOR_RIVALS = 4
"""A trial is too short to see rare visits to a rival, so each adds a repeat, up to so many."""
WIDER, LEAST_SPREADS = 3.0, (0.3, 0.03)
"""A chain is slow too if its search strayed so many times as far as a trial does, in mean square.
Less than those spreads of the number of clusters and of the entropy does not count."""


class Effort(NamedTuple):
    sweeps: int
    split_merges: int

    @classmethod
    def usual(cls, n: int, n_stats: int, tune: bool) -> "Effort":
        sweeps, proposals = (
            round(np.interp(math.log(n), np.log(_USUAL[:, 0]), _USUAL[:, j])) for j in (1, 2)
        )
        if n_stats > STATS_OF_ONE_COLUMN and n <= LARGE:
            proposals = max(proposals, min(n // 3, 60))  # a single point seldom founds a cluster
        share = min(_STATS_AT_FULL_EFFORT / n_stats, 1) * (
            TUNING_SHARE if tune and n <= LARGE else 1
        )
        return cls(math.ceil(sweeps * share - 1e-9), math.ceil(proposals * share - 1e-9))

    @classmethod
    def along_a_line(cls, n: int, tune: bool) -> "Effort":
        """A border between clusters moves by about 1 / sqrt(n) in a sweep."""
        share = TUNING_SHARE if tune else 1
        return cls(math.ceil(share * max(math.sqrt(n) / 2, 10)), math.ceil(share * 30))


class Costs(NamedTuple):
    """Reckons milliseconds among k clusters, to a factor of about two on a common machine."""

    n: int
    n_stats: int
    n_gaps: int

    def sweep(self, k: float) -> float:
        n, n_stats, n_gaps = self
        if n_stats <= STATS_OF_ONE_COLUMN:
            return 1e-7 * n * (k + 4) * (n_stats + 10) + 5e-6 * n_gaps * k * n_stats
        points = 3e-7 * n * (10 * k + n_stats) + 5e-6 * n_gaps * (n_stats + 7)
        return 1.2e-3 + points + 2.4e-5 * n_stats * k

    def proposal(self, k: float) -> float:
        if self.n_stats <= STATS_OF_ONE_COLUMN:
            return 2.5e-7 * self.n * (self.n_stats + 20)
        return 5e-4 + 7e-6 * self.n_stats + 1.2e-5 * (self.n + 25 * self.n_stats) / k

    def jump(self, k: float, n_points: Any, n_movers: Any, arrivals: Any) -> Any:
        """Of a try that looks at so many points. Only the share that arrives is scored."""
        n, n_stats, n_gaps = self
        each_mover = 1.5e-5 + 5e-7 * n_stats + 7e-5 * n_stats * n_gaps / n
        scoring = 1e-3 + 1e-5 * k * (n_stats + 10) + n_movers * each_mover
        return 3e-4 + 3e-6 * n_points + 1.5e-5 * n_movers + arrivals * scoring

    def learning(self, k: float) -> float:
        return 0.01 + 4e-6 * self.n + 7e-5 * k * (self.n_stats + 20)

    def draw(self, effort: Effort, k: float) -> float:
        total = 0.3 + effort.sweeps * self.sweep(k) + effort.split_merges * self.proposal(k)
        if self.n_stats <= STATS_OF_ONE_COLUMN:
            return total
        neighbourhood = 8e-4 + 8e-6 * self.n_stats * k
        return total + effort.split_merges * neighbourhood + 2 * self.learning(k)


class Pace(NamedTuple):
    """How many times as long as the usual one a chain's draw is. Trials while tuning decide it."""

    repeats: float = 1
    k: float = 1
    """The mean number of clusters in the last trial."""
    n_tuned: int = 0
    stage: tuple[list[float], ...] = ()
    """Summaries of the draws of the current stage, the number of clusters first."""
    is_at_most: bool = False
    """Whether a draw can afford no more repeats, so that a trial would settle nothing.

    The last one still takes place: it lets the chain recover from its search, and tests the jumps.
    """

    @property
    def is_on_trial(self) -> bool:
        stage, position = divmod(self.n_tuned, STAGE)
        is_needed = stage == N_STAGES - 1 or (stage < N_STAGES and not self.is_at_most)
        return is_needed and position >= STAGE - TRIAL

    def after(
        self, summaries: list[float], milliseconds: Callable[[float], float], n_rivals: int = 0
    ) -> "Pace":
        """Take in a tuning draw. The usual moves take ``milliseconds(number of clusters)``.

        ``n_rivals`` counts the clusterings that a search finds nearly best, if there is one.
        """
        pace = self._replace(n_tuned=self.n_tuned + 1)
        if self.n_tuned >= N_STAGES * STAGE:
            return pace
        if pace.n_tuned % STAGE:
            return pace._replace(stage=(*self.stage, summaries))
        _, before, trial = np.split(np.array([*self.stage, summaries]), [TRIAL // 2, -TRIAL])
        k = trial[:, 0].mean()
        most = max(MOST_MILLISECONDS / milliseconds(k), 1)
        is_slow = self.is_at_most or (n_rivals > 1 and _has_strayed(before[:, :2], trial[:, :2]))
        repeats = most if is_slow else repeats_needed(trial, self.repeats, most)
        repeats = max(repeats, min(n_rivals, REPEATS_FOR_RIVALS, most))
        return Pace(repeats, k, pace.n_tuned, (), repeats >= most)


def _has_strayed(before: np.ndarray, trial: np.ndarray) -> bool:
    """Tell whether a search took the chain to clusterings that its exact moves did not reach."""
    squares = ((before - trial.mean(axis=0)) ** 2).mean(axis=0)
    return bool((squares > WIDER * trial.var(axis=0) + np.square(LEAST_SPREADS)).any())


def repeats_needed(trial: np.ndarray, repeats: float, most: float) -> float:
    """Return how often a draw should repeat its usual moves, from (draw, summary) values."""
    if (time := slowest_time(trial)) < SLOW:
        return min(repeats, most)
    return min(round(repeats * time / WANTED), most)
