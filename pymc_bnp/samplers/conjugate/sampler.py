"""Which moves make one draw of a conjugate mixture."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pymc_bnp._numba.jit import direct
from pymc_bnp.samplers.allocation import Allocation
from pymc_bnp.samplers.conjugate import classic
from pymc_bnp.samplers.conjugate.chain import loosen_gaps
from pymc_bnp.samplers.conjugate.excursion import excursion
from pymc_bnp.samplers.conjugate.split_merge import split_merge
from pymc_bnp.samplers.conjugate.surrogate import Surrogate
from pymc_bnp.samplers.conjugate.sweep import sweep

CLASSIC = {
    "escobar-west": classic.ESCOBAR_WEST,
    "neal2": classic.NEAL_2,
    "neal3": classic.NEAL_3,
    "neal8": classic.NEAL_8,
}

# Split-merge's forecasts. The more statistics a cluster has, the more points they wait for.
PATIENCE, MARGIN, _STATS_PER_PATIENCE = 8, 4.0, 16

SWEEPS_PER_LEARNING = 3

# An excursion's least weight, which is seldom left without a row, and its steps over sqrt(n).
FLOOR, STEPS_PER_ROOT = 3.0, 4

# Points, and the sweeps and split-merge proposals of one draw. Up to 1,000 points they make
# draws nearly independent. Far past that, they keep a default run to minutes.
_EFFORT = np.array(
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
_STATS_OF_ONE_COLUMN, _STATS_AT_FULL_EFFORT = 4, 80


class Plan(NamedTuple):
    """The moves of one draw of a chain, in rounds: learning, split-merge proposals, and sweeps."""

    learn: Callable[[], None] | None
    split_merge: Callable[[int], int]
    sweep: Callable[[int], None]
    rounds: list[tuple[int, int]]
    loosen_gaps: Callable[[], None] | None
    excursion: Callable[[], bool] | None

    def run(self) -> int:
        """Make a draw, and return the number of splits and merges accepted."""
        accepted = 0
        if self.loosen_gaps:
            self.loosen_gaps()
        if self.excursion:
            self.excursion()
        for proposals, sweeps in self.rounds:
            if self.learn:
                self.learn()
            if proposals:
                accepted += self.split_merge(proposals)
            self.sweep(sweeps)
        return accepted


def make_plan(
    chain: Any,
    n: int,
    allocation: Allocation,
    tune: bool = False,
    algorithm: str = "auto",
    sweeps: int | None = None,
    split_merges: int | None = None,
    n_stats: int = 1,
    gaps_factorize: bool = False,
    learn: Callable[[], None] | None = None,
    surrogate: Surrogate | None = None,
) -> Plan:
    """Choose what the user left open from the problem alone, so that runs can be repeated."""
    usual = [round(np.interp(math.log(n), np.log(_EFFORT[:, 0]), _EFFORT[:, j])) for j in (1, 2)]
    if n_stats > _STATS_OF_ONE_COLUMN:  # single points seldom found a cluster in several columns
        usual[1] = max(usual[1], min(n // 3, 16)) if n <= 10_000 else usual[1]
        usual = [math.ceil(count / max(n_stats / _STATS_AT_FULL_EFFORT, 1)) for count in usual]
    if tune and n <= 10_000:  # nothing is tuned, and the start is soon forgotten
        usual = [math.ceil(count / 6) for count in usual]
    if algorithm == "auto" and allocation.is_gibbs:
        run_sweeps = partial(direct(sweep, chain, 0), chain)
    else:
        run_sweeps = partial(
            classic.classic_sweep, chain, algorithm=CLASSIC.get(algorithm, classic.NEAL_3)
        )
        if algorithm != "auto":
            usual = [1, 0]
        else:
            usual = [1, 4] if allocation.by_members else [math.ceil(usual[0] / 4), usual[1]]
    sweeps = usual[0] if sweeps is None else sweeps
    split_merges = usual[1] if split_merges is None else split_merges
    n_rounds = max(1, min(sweeps // 4, split_merges // 10))  # a sweep gains from the one before it
    if learn:
        n_rounds = max(n_rounds, sweeps // SWEEPS_PER_LEARNING)
    rounds = zip(_shares(split_merges, n_rounds), _shares(sweeps, n_rounds), strict=True)
    patience = PATIENCE * max(n_stats // _STATS_PER_PATIENCE, 1)
    propose = direct(split_merge, chain, 0, 0.0, 0) if split_merges else split_merge
    loosens = gaps_factorize and algorithm == "auto"
    loosen = partial(direct(loosen_gaps, chain), chain) if loosens else None
    travel = None
    if surrogate and split_merges and allocation.is_gibbs:
        arguments = chain, surrogate, FLOOR, round(STEPS_PER_ROOT * math.sqrt(n))
        travel = partial(direct(excursion, *arguments), *arguments)
    run_proposals = partial(propose, chain, patience, MARGIN)
    return Plan(learn, run_proposals, run_sweeps, list(rounds), loosen, travel)


def _shares(total: int, parts: int) -> list[int]:
    return [(total + part) // parts for part in range(parts)]
