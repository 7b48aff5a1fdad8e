"""One running chain of a Mixture under a `Hierarchical` prior."""

import math
from functools import partial

import numpy as np
from pymc.blocking import PointType

from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.priors import DirichletProcess, Hierarchical, Prior
from pymc_bnp.priors.pitman_yor import PitmanYorFamily
from pymc_bnp.results.records import Record
from pymc_bnp.samplers.allocation import Allocation, allocation_of
from pymc_bnp.samplers.conjugate import grouped, tables
from pymc_bnp.samplers.conjugate.chain import labels_and_room, most_room
from pymc_bnp.samplers.conjugate.effort import LARGE, STATS_OF_ONE_COLUMN
from pymc_bnp.samplers.conjugate.sampler import MARGIN, Aids, Plan, patience_for
from pymc_bnp.samplers.franchise.keeper import Keeper, first_seating
from pymc_bnp.samplers.options import Options
from pymc_bnp.steps.concentration_updater import ConcentrationUpdater
from pymc_bnp.steps.mixture_chain import DRAWS_AT_ONCE, MixtureChain
from pymc_bnp.steps.mixture_start import MixtureState, first_state

FEW_TABLES, ROWS_PER_TABLE, TABLE_PROPOSALS = 100, 20.0, 4
"""Where tables are many, a move takes one for so many rows, and costs what a sweep does."""

FEW_ROWS, SHORT_ROUNDS, SHORT_SWEEPS, FEWER_PROPOSALS = 5_000, 4, 3, 10
"""In one column of a few large groups, moves of whole tables do more than splits of rows."""

LARGE_GROUP, SPARING_CONCENTRATION = 1_000, 1e-3

COST_OF_GROUPS = 2.0
MANY_GROUPS, MORE_TIME = 20, 2.5
"""The labels of many groups hold a learned concentration back, so a slow draw gets more time."""
SWEEPS_PER_COLLAPSED = 25
"""Blocked sweeps, of which a collapsed one costs about six."""


def first_grouped_state(
    prior: Hierarchical,
    kernel: Kernel,
    points: Points,
    given: np.ndarray | None,
    rng: np.random.Generator,
) -> MixtureState:
    """Start from the clusters of all groups pooled. The state's rows are sorted by group."""
    # In large groups, needless clusters of the start would take thousands of draws to go.
    are_large = len(points) > max(LARGE, LARGE_GROUP * len(prior.levels))
    is_sparing = are_large and isinstance(prior.shared, PitmanYorFamily)
    pooled = DirichletProcess(SPARING_CONCENTRATION) if is_sparing else prior.shared
    state, order = first_state(pooled, kernel, points, given, rng), _by_group(prior)
    labels = state.labels[order]
    tables, blocks = first_seating(prior, prior.codes[order], labels, rng)
    return state._replace(labels=labels, tables=tables, blocks=blocks)


def _by_group(prior: Hierarchical) -> np.ndarray:
    return np.argsort(prior.codes, kind="stable")


class GroupedChain(MixtureChain):
    """It holds the points sorted by group, so that a block of them shares its weights."""

    _allowance = 1.0

    def __init__(
        self,
        state: MixtureState,
        prior: Hierarchical,
        kernel: Kernel,
        points: Points,
        options: Options,
        rng: np.random.Generator,
    ) -> None:
        if options.algorithm != "auto" or options.sweeps == 0:
            raise ValueError("A Hierarchical prior needs algorithm='auto', and at least one sweep.")
        assert state.tables is not None
        assert state.blocks is not None
        order = _by_group(prior)
        self._places: np.ndarray = np.argsort(order)
        self._favours_tables = (
            options == Options()
            and kernel.n_stats <= STATS_OF_ONE_COLUMN
            and ROWS_PER_TABLE * len(prior.levels) <= len(points) <= FEW_ROWS
        )
        self._keeper = Keeper(prior.codes[order], most_room(len(points)))
        self._keeper.follow(prior)
        self._keeper.place(state.tables, state.blocks)
        self._unused_allocation = allocation_of(DirichletProcess(1), np.ones(1, int), 1, rng)
        super().__init__(state, prior, kernel, points.select(order), options, rng, Aids())
        self._full, self._light = self._with_groups(self._full), self._with_groups(self._light)
        self.draws_at_once = DRAWS_AT_ONCE if self._favours_tables else self.draws_at_once

    @property
    def state(self) -> MixtureState:
        return super().state._replace(tables=self._keeper.tables, blocks=self._keeper.blocks)

    def follow(self, prior: Prior, kernel: Kernel) -> None:
        assert isinstance(prior, Hierarchical)
        super().follow(prior, kernel)
        self._keeper.follow(prior)

    def update_concentration(self, updater: ConcentrationUpdater, point: PointType) -> None:
        """Do so with the tables summed out. `follow` must come before, and again after."""
        updater.update(point, self._keeper, *self._labels_and_room(), self.rng)
        self._allowance = MORE_TIME if len(self._keeper.group_sizes) >= MANY_GROUPS else 1.0

    def _allocation(self, rng: np.random.Generator) -> Allocation:
        return self._unused_allocation  # the moves ask the franchise

    def _labels_and_room(self) -> tuple[np.ndarray, int]:
        return self._keeper.call(labels_and_room, self._compiled)

    def _record(self, seed: float, origin: bytes) -> tuple[Record, float]:
        record, entropy = super()._record(seed, origin)
        first_members = self._places[record.clusters[:, 1].astype(np.int64)]
        seating = self._keeper.seating(self._labels_and_room()[0], first_members)
        return record._replace(seating=seating), entropy

    def _set_pace(self, summaries: list[float]) -> None:
        """Watch the concentration within groups too, which is often the slowest."""
        concentration = self._keeper.prior.within.concentration
        super()._set_pace([*summaries, math.log1p(abs(concentration))])

    def _with_groups(self, plan: Plan) -> Plan:
        n_sweeps, reckon = plan.effort.sweeps, plan.milliseconds
        return plan._replace(
            split_merge=self._split_merge,
            sweep=self._sweep,
            first=[*plan.first, partial(self._once, n_sweeps)],
            milliseconds=reckon and (lambda k: COST_OF_GROUPS * reckon(k) / self._allowance),
        )

    def _move(self, move: object, *arguments: object) -> int:
        return self._keeper.call(move, self._compiled, self._keeper.franchise, *arguments)

    def _once(self, n_sweeps: int) -> None:
        self._keeper.restart(self.rng)
        self._keeper.regroup(*self._labels_and_room(), self.rng)
        # Under a restaurant's own weights, a lone outlier is slow to find a cluster of its own.
        if self._keeper.is_conjugate and self.rng.random() * SWEEPS_PER_COLLAPSED < n_sweeps:
            self._move(grouped.collapsed_sweep, 1)

    def _split_merge(self, proposals: int) -> int:
        proposals = math.ceil(proposals / (FEWER_PROPOSALS if self._favours_tables else 1))
        return self._move(grouped.split_merge_groups, patience_for(self.kernel), MARGIN, proposals)

    def _sweep(self, repeats: int) -> None:
        is_short = self._favours_tables and repeats > SHORT_SWEEPS
        rounds, repeats = (SHORT_ROUNDS, SHORT_SWEEPS) if is_short else (1, repeats)
        for _ in range(rounds):
            # This may follow the number of tables, because the move leaves that as it is.
            n_tables, n = self._keeper.franchise.now["n_tables"][0], len(self._places)
            rows_each = 0.0 if n_tables <= FEW_TABLES + n / ROWS_PER_TABLE else ROWS_PER_TABLE
            self._move(tables.move_tables, rows_each, TABLE_PROPOSALS)
            if self._keeper.is_conjugate:
                self._move(grouped.blocked_sweep, self._keeper.group_sizes, repeats)
            else:
                self._move(grouped.collapsed_sweep, math.ceil(repeats / 2))
