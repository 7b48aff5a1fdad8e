"""How many moves make one draw.

The choice follows the problem and the tuning draws, never a clock, so runs can be repeated.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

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

STAGE, TRIAL, N_STAGES = 330, 110, 3
"""Each of the first stages of tuning ends with a trial of full draws, to see how they mix."""
SLOW, WANTED = 4.5, 2.5
"""Autocorrelation times: past the first, a chain takes enough moves to reach the second."""
MOST_MILLISECONDS = 8.0
"""Of a kept draw, as `Effort.milliseconds` reckons them. A default run then takes a minute."""

DRAWS_PER_SEARCH, SEARCH_MILLISECONDS, MOST_CHANGES = 20, 70.0, 40
"""Outside the trials, a table's chain searches now and then, for up to so long."""
SWEEPS_PER_CHANGE = 30
CHANGES_PER_CLUSTER = 30
"""It stops once so many changes in a row have found nothing."""
MOST_STRETCH, JUMPS = 3, 3
"""A slow table gains most from sweeps and split-merge, so it makes up to that many times the usual
ones between its other moves. So many jumps go with each."""
RIVAL_TO_VISIT = 3.0
"""A trial that never visits a mode within so many nats of the best shows a slow chain."""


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

    def milliseconds(self, n: int, n_stats: int, k: float, n_gaps: int) -> float:
        """Reckon the time of these moves, to within a factor of two on a common machine."""
        if n_stats <= STATS_OF_ONE_COLUMN:
            sweep = 1e-7 * n * (k + 4) * (n_stats + 10) + 5e-6 * n_gaps * k * n_stats
            return 0.3 + self.sweeps * sweep + self.split_merges * 2.5e-7 * n * (n_stats + 20)
        sweep = 2e-6 * n * k + n_stats * (7.5e-7 * n + 9e-5 * k + 1e-6 * n_gaps * (k + 8))
        proposal = 1.5e-3 + n_stats * (7e-5 + 2.5e-7 * (n + 1000) / k + 9e-6 * k)
        return 0.3 + 2.5e-4 * n + self.sweeps * (0.005 + sweep) + self.split_merges * proposal


class Pace(NamedTuple):
    """How often a chain's draw repeats its usual moves, which trials while tuning decide."""

    repeats: int = 1
    n_tuned: int = 0
    trial: tuple[list[float], ...] = ()
    """Summaries of the draws of the current trial, the number of clusters first."""
    is_at_most: bool = False
    """Whether a draw can afford no more repeats, so that a trial would settle nothing."""
    n_idle: int = 0
    """The changes that searches have tried since their last gain."""

    @property
    def is_on_trial(self) -> bool:
        stage, position = divmod(self.n_tuned, STAGE)
        return stage < N_STAGES and position >= STAGE - TRIAL and not self.is_at_most

    @property
    def stretched(self) -> tuple[int, float]:
        """The repeats as a number of longer runs, and the stretch of each."""
        runs = math.ceil(self.repeats / MOST_STRETCH)
        return runs, self.repeats / runs

    def n_changes(self, k: int, n: int, n_stats: int, n_gaps: int) -> int:
        """Return how many a search among k clusters should now try."""
        is_due = self.n_tuned % DRAWS_PER_SEARCH == DRAWS_PER_SEARCH // 2 and not self.is_on_trial
        if not is_due or self.n_idle >= CHANGES_PER_CLUSTER * k:
            return 0
        each = Effort(SWEEPS_PER_CHANGE, 0).milliseconds(n, n_stats, k, n_gaps)
        return min(math.ceil(SEARCH_MILLISECONDS / each), MOST_CHANGES)

    def after_search(self, n_changes: int, has_found: bool) -> "Pace":
        return self._replace(n_idle=0 if has_found else self.n_idle + n_changes)

    def after(
        self, summaries: list[float], milliseconds: Callable[[float], float], n_rivals: int = 0
    ) -> "Pace":
        """Take in a tuning draw. The usual moves take ``milliseconds(number of clusters)``.

        If there are rival modes, the last summary is the rank of the nearest mode.
        """
        trial = (*self.trial, summaries) if self.is_on_trial else ()
        pace = self._replace(n_tuned=self.n_tuned + 1, trial=trial)
        if len(trial) < TRIAL:
            return pace
        series = np.array(trial)
        most = int(MOST_MILLISECONDS / milliseconds(series[:, 0].mean()))
        repeats = repeats_needed(series, self.repeats, most)
        if n_rivals > 1 and not np.isin(range(n_rivals), series[:, -1]).all():
            repeats = max(repeats, min(MOST_STRETCH * self.repeats, most))
        return pace._replace(repeats=repeats, trial=(), is_at_most=repeats >= most)


def repeats_needed(trial: np.ndarray, repeats: int, most: int) -> int:
    """Return how often a draw should repeat its usual moves, from (draw, summary) values."""
    if (time := slowest_time(trial)) < SLOW:
        return repeats
    return max(repeats, min(round(repeats * time / WANTED), most))
