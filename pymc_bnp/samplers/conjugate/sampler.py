"""Which moves make one draw of a conjugate mixture."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pymc_bnp._numba.jit import direct
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.kernels.conditional import Conditional
from pymc_bnp.samplers.allocation import Allocation
from pymc_bnp.samplers.conjugate import classic
from pymc_bnp.samplers.conjugate.chain import loosen_gaps, renew_censored
from pymc_bnp.samplers.conjugate.effort import LARGE, STATS_OF_ONE_COLUMN, Costs, Effort
from pymc_bnp.samplers.conjugate.excursion import MOST_COMPONENTS, excursion
from pymc_bnp.samplers.conjugate.neighbourhoods import (
    Neighbourhoods,
    find_neighbourhoods,
    move_neighbourhoods,
)
from pymc_bnp.samplers.conjugate.split_merge import split_merge
from pymc_bnp.samplers.conjugate.surrogate import Surrogate, make_surrogate
from pymc_bnp.samplers.conjugate.sweep import sweep
from pymc_bnp.samplers.options import Options

CLASSIC = {
    "escobar-west": classic.ESCOBAR_WEST,
    "neal2": classic.NEAL_2,
    "neal3": classic.NEAL_3,
    "neal8": classic.NEAL_8,
}

# Split-merge's forecasts. The more statistics a cluster has, the more points they wait for.
PATIENCE, MARGIN, _STATS_PER_PATIENCE = 8, 4.0, 16

SWEEPS_PER_LEARNING = 5

# An excursion's least weight, which is seldom left without a row, and its steps over sqrt(n).
FLOOR, STEPS_PER_ROOT = 3.0, 4
SHARE_OF_TUNING = 0.1
"""Excursions are costly, tune nothing and go far, so only this share of tuning draws moves."""


class Aids(NamedTuple):
    """What some moves need to know of the data. It is worked out once, for all chains."""

    surrogate: Surrogate | None = None
    neighbourhoods: Neighbourhoods | None = None
    searches: bool = False
    """Whether a tuning chain makes a `RivalSearch`, and kept draws jump between what it found."""


def find_aids(kernel: Kernel, points: Points, allocation: Allocation, options: Options) -> Aids:
    if not allocation.is_gibbs or options.algorithm != "auto" or options.split_merges == 0:
        return Aids()
    is_table = options == Options() and kernel.n_stats > STATS_OF_ONE_COLUMN
    is_table &= not _is_along_a_line(kernel, points)
    neighbourhoods = find_neighbourhoods(kernel, points) if is_table else None
    searches = is_table and len(points) <= LARGE and not kernel.hyperprior.wide_parts
    return Aids(make_surrogate(kernel, points), neighbourhoods, searches)


def _is_along_a_line(kernel: Kernel, points: Points) -> bool:
    """Tell whether one covariate orders the clusters of one response.

    They then have no far modes, but slide along it, fastest in an unbroken run of reflections.
    """
    if not isinstance(kernel, Conditional) or len(points) > LARGE:
        return False
    return kernel.n_columns == kernel.covariates.kernel.n_columns == 1


class Plan(NamedTuple):
    """The moves of one draw of a chain, in rounds: learning, split-merge proposals, and sweeps."""

    learn: Callable[[], None] | None
    split_merge: Callable[[int], int]
    sweep: Callable[[int], None]
    rounds: list[tuple[int, int]]
    first: Sequence[Callable[[], Any]]
    """The moves that come once, in the first round."""
    milliseconds: Callable[[float], float] | None
    """Reckons a draw's time from the number of clusters, if a slow chain may repeat its moves."""
    travels: bool
    effort: Effort
    costs: Costs

    def rests(self, k: int, rng: np.random.Generator) -> bool:
        """Decide whether a tuning draw leaves its k clusters as they are."""
        return self.travels and k <= MOST_COMPONENTS and rng.random() > SHARE_OF_TUNING

    def run(
        self,
        more_sweeps: float = 1,
        more_proposals: float = 1,
        jump: Callable[[], None] | None = None,
    ) -> int:
        """Make a draw, and return the number of splits and merges accepted.

        It takes so many times its sweeps and its proposals, and may ``jump`` in each round.
        """
        accepted = 0
        for position, (proposals, sweeps) in enumerate(self.rounds):
            if self.learn:  # it also pins the irrelevant columns, so no move may come before it
                self.learn()
            for move in () if position else self.first:
                move()
            if jump:
                jump()
            if proposals:
                accepted += self.split_merge(round(more_proposals * proposals))
            self.sweep(round(more_sweeps * sweeps))
        return accepted


def make_plan(
    chain: Any,
    kernel: Kernel,
    points: Points,
    allocation: Allocation,
    options: Options = Options(),  # noqa: B008
    tune: bool = False,
    learn: Callable[[], None] | None = None,
    aids: Aids = Aids(),  # noqa: B008
) -> Plan:
    """Choose what the user left open from the problem alone, so that runs can be repeated."""
    n, n_stats, n_gaps = costs = Costs(len(points), kernel.n_stats, len(kernel.gaps(points)))
    slides = options == Options() and _is_along_a_line(kernel, points)
    usual = Effort.along_a_line(n, tune) if slides else Effort.usual(n, n_stats, tune)
    effort = _effort(usual, allocation, options)
    sweeps, split_merges = effort
    n_rounds = max(1, min(sweeps // 4, split_merges // 10))  # a sweep gains from the one before it
    if learn:
        n_rounds = max(n_rounds, sweeps // SWEEPS_PER_LEARNING)
    n_rounds = 1 if slides else n_rounds
    rounds = zip(_shares(split_merges, n_rounds), _shares(sweeps, n_rounds), strict=True)
    propose = direct(split_merge, chain, None, 0, 0.0, 0) if split_merges else split_merge
    first: list[tuple[Any, ...]] = []
    if n_gaps and sweeps and kernel.gaps_factorize and options.algorithm == "auto":
        first.append((loosen_gaps, chain))
    if kernel.censoring and options.algorithm == "auto":
        first.append((renew_censored, chain))
    if aids.surrogate:
        steps = round(STEPS_PER_ROOT * math.sqrt(n))
        first.append((excursion, chain, aids.surrogate, FLOOR, steps))
    if aids.neighbourhoods:
        first.append((move_neighbourhoods, chain, aids.neighbourhoods, split_merges))
    adapts = options == Options() and allocation.is_gibbs and n <= LARGE and not slides
    return Plan(
        learn,
        partial(propose, chain, None, patience_for(kernel), MARGIN),
        _sweeper(chain, allocation, options),
        list(rounds),
        [partial(direct(move, *arguments), *arguments) for move, *arguments in first],
        partial(costs.draw, effort) if adapts else None,
        aids.surrogate is not None,
        effort,
        costs,
    )


def patience_for(kernel: Kernel) -> int:
    return PATIENCE * max(kernel.n_stats // _STATS_PER_PATIENCE, 1)


def _effort(usual: Effort, allocation: Allocation, options: Options) -> Effort:
    if options.algorithm != "auto":
        usual = Effort(1, 0)
    elif allocation.by_members:
        usual = Effort(1, 4)
    elif not allocation.is_gibbs:
        usual = Effort(math.ceil(usual.sweeps / 4), usual.split_merges)
    return Effort(
        usual.sweeps if options.sweeps is None else options.sweeps,
        usual.split_merges if options.split_merges is None else options.split_merges,
    )


def _sweeper(chain: Any, allocation: Allocation, options: Options) -> Callable[[int], None]:
    if options.algorithm == "auto" and allocation.is_gibbs:
        return partial(direct(sweep, chain, 0), chain)
    algorithm = CLASSIC.get(options.algorithm, classic.NEAL_3)
    return partial(classic.classic_sweep, chain, algorithm=algorithm)


def _shares(total: int, parts: int) -> list[int]:
    return [(total + part) // parts for part in range(parts)]
