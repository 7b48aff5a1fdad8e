"""Which moves make one draw of a conjugate mixture."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from pymc_bnp._numba.jit import direct
from pymc_bnp.samplers.allocation import Allocation
from pymc_bnp.samplers.conjugate import classic
from pymc_bnp.samplers.conjugate.chain import loosen_gaps
from pymc_bnp.samplers.conjugate.effort import Effort
from pymc_bnp.samplers.conjugate.excursion import excursion
from pymc_bnp.samplers.conjugate.neighbourhoods import Neighbourhoods, move_neighbourhoods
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

SWEEPS_PER_LEARNING = 5

# An excursion's least weight, which is seldom left without a row, and its steps over sqrt(n).
FLOOR, STEPS_PER_ROOT = 3.0, 4


class Plan(NamedTuple):
    """The moves of one draw of a chain, in rounds: learning, split-merge proposals, and sweeps."""

    learn: Callable[[], None] | None
    split_merge: Callable[[int], int]
    sweep: Callable[[int], None]
    rounds: list[tuple[int, int]]
    first: Sequence[Callable[[], Any]]
    """The moves that come once, in the first round."""

    def run(self) -> int:
        """Make a draw, and return the number of splits and merges accepted."""
        accepted = 0
        for position, (proposals, sweeps) in enumerate(self.rounds):
            if self.learn:  # it also pins the irrelevant columns, so no move may come before it
                self.learn()
            for move in () if position else self.first:
                move()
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
    neighbourhoods: Neighbourhoods | None = None,
) -> Plan:
    """Choose what the user left open from the problem alone, so that runs can be repeated."""
    usual = Effort.usual(n, n_stats, tune)
    if algorithm == "auto" and allocation.is_gibbs:
        run_sweeps = partial(direct(sweep, chain, 0), chain)
    else:
        run_sweeps = partial(
            classic.classic_sweep, chain, algorithm=CLASSIC.get(algorithm, classic.NEAL_3)
        )
        if algorithm != "auto":
            usual = Effort(1, 0)
        else:
            usual = (
                Effort(1, 4)
                if allocation.by_members
                else Effort(math.ceil(usual.sweeps / 4), usual.split_merges)
            )
    sweeps = usual.sweeps if sweeps is None else sweeps
    split_merges = usual.split_merges if split_merges is None else split_merges
    n_rounds = max(1, min(sweeps // 4, split_merges // 10))  # a sweep gains from the one before it
    if learn:
        n_rounds = max(n_rounds, sweeps // SWEEPS_PER_LEARNING)
    rounds = zip(_shares(split_merges, n_rounds), _shares(sweeps, n_rounds), strict=True)
    patience = PATIENCE * max(n_stats // _STATS_PER_PATIENCE, 1)
    propose = direct(split_merge, chain, 0, 0.0, 0) if split_merges else split_merge
    first: list[tuple[Any, ...]] = []
    if gaps_factorize and algorithm == "auto":
        first.append((loosen_gaps, chain))
    if surrogate:
        first.append((excursion, chain, surrogate, FLOOR, round(STEPS_PER_ROOT * math.sqrt(n))))
    if neighbourhoods:
        first.append((move_neighbourhoods, chain, neighbourhoods, split_merges))
    moves = [partial(direct(move, *arguments), *arguments) for move, *arguments in first]
    return Plan(learn, partial(propose, chain, patience, MARGIN), run_sweeps, list(rounds), moves)


def _shares(total: int, parts: int) -> list[int]:
    return [(total + part) // parts for part in range(parts)]
