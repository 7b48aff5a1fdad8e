"""Updates a Partition under a `Hierarchical` prior, with its tables and its blocks of groups."""

import dataclasses
from typing import Any

import numpy as np
from pymc.blocking import PointType
from pytensor.tensor import TensorVariable

from pymc_bnp.model.likelihood.reading import Reading
from pymc_bnp.model.partition import unset_label
from pymc_bnp.model.seats import SeatingAccess
from pymc_bnp.priors import Prior
from pymc_bnp.samplers.allocation import Allocation, allocation_of
from pymc_bnp.samplers.franchise.keeper import Keeper, first_seating
from pymc_bnp.samplers.general.chain import Moves
from pymc_bnp.steps.concentration_updater import ConcentrationUpdater
from pymc_bnp.steps.partition_updater import ChainState, PartitionUpdater
from pymc_bnp.steps.updater import Setup, Updater

SWEEPS_PER_ROUND, MOST_ROUNDS = 2, 12
ITEMS_PER_DRAW = 60_000
"""A draw makes more than three rounds only as far as they pass over this many items."""


class SeatedUpdater(PartitionUpdater):
    """The point holds the whole seating, from which each round sets the franchise.

    A slow chain makes more rounds in a draw. More sweeps would not do, as the concentrations
    would hold them back.
    """

    _keeper: Keeper | None = None

    def __init__(
        self, variable: TensorVariable, setup: Setup, hyperparameters: Updater | None
    ) -> None:
        if setup.options.sweeps == 0:
            raise ValueError("sweeps is 0, but only a sweep opens the tables of a Hierarchical.")
        node, self._access = variable.owner, SeatingAccess(variable)
        own = [variable, *node.op.seats(node)]
        self._concentration, self._of_prior = None, hyperparameters
        if not node.op.law.is_conditioned:
            self._concentration = ConcentrationUpdater.if_possible(
                node.op.law.prior, node.op.parameters(node), own, setup
            )
        super().__init__(variable, setup)

    def _read(self, reading: Reading) -> None:
        _refuse_dependents(reading)
        super()._read(reading)

    def update(self, point: PointType, rng: np.random.Generator, tune: bool) -> dict[str, Any]:
        chain = self.state = self.state or self._start(point, rng)
        stats, accepted = self._round(point, rng, tune), f"{self.name}_splits_and_merges"
        for _ in range(1, self._n_rounds(chain) if self._is_automatic else 1):
            if self._of_prior:
                self._of_prior.update(point, rng, tune)
            earlier, stats = stats, self._round(point, rng, tune)
            stats[accepted] += earlier[accepted]
            stats["warning"] = stats["warning"] or earlier["warning"]
        if tune:
            chain.tuning[-1].append(float(self._access.seats(point)[0].max()))
        return stats

    @property
    def _is_automatic(self) -> bool:
        return self.options.algorithm == "auto" and self.options.sweeps is None

    def _n_rounds(self, chain: ChainState) -> int:
        affordable = min(max(ITEMS_PER_DRAW // self.law.n, 3), MOST_ROUNDS)
        # Tuning is too short to see the rare excursions of a slow chain, and so flatters it.
        return min(2 * chain.effort - 1, affordable)

    def _moves(self, chain: ChainState, allocation: Allocation) -> Moves:
        moves = super()._moves(dataclasses.replace(chain, effort=1), allocation)
        return moves._replace(sweeps=SWEEPS_PER_ROUND) if self._is_automatic else moves

    def _round(self, point: PointType, rng: np.random.Generator, tune: bool) -> dict[str, Any]:
        keeper = self._keeper = self._keeper or Keeper(self.law.prior.codes, self.law.n_slots)
        self._franchise = keeper.franchise
        keeper.place(*self._access.seats(point))
        self._move_seats(keeper, point, rng)
        stats = super().update(point, rng, tune)
        self._access.write(point, keeper.tables, keeper.blocks)
        return stats

    def _move_seats(self, keeper: Keeper, point: PointType, rng: np.random.Generator) -> None:
        """Update the blocks, the within concentration and the tables, given the labels."""
        labels = point[self.name].astype(np.int32)
        n_slots = int(labels.max()) + 1
        keeper.follow(self._bound(point))
        keeper.restart(rng)
        keeper.regroup(labels, n_slots, rng)
        if self._concentration:
            self._concentration.update(point, keeper, labels, n_slots, rng)
        elif keeper.is_conjugate:
            keeper.without_tables(labels, n_slots, rng)
            keeper.reseat(labels, n_slots, keeper.prior.within.concentration, rng)

    def _bound(self, point: PointType) -> Any:
        return super()._prior(point)

    def _prior(self, point: PointType) -> Prior:
        """Return the part that decides which partitions are possible."""
        return self._bound(point).shared

    def _allocation(
        self, point: PointType, sizes: np.ndarray, rng: np.random.Generator
    ) -> Allocation:
        """It only tells how many clusters there may be. The moves ask the franchise for weights."""
        if self._last_allocation is None:
            whole, rng = np.array([self.law.n]), np.random.default_rng(0)
            self._last_allocation = allocation_of(self._prior(point), whole, len(sizes), rng)
        return self._last_allocation

    def _start(self, point: PointType, rng: np.random.Generator) -> ChainState:
        is_unset = np.all(point[self.name] == unset_label(self.law))
        chain, (tables, blocks) = super()._start(point, rng), self._access.seats(point)
        prior, labels = self._bound(point), point[self.name].astype(np.int64)
        if is_unset and not (prior.across and blocks.any()):
            self._access.write(point, *first_seating(prior, prior.codes, labels, rng))
        elif self.law.log_prob(labels, *self.prior_parameters(point), blocks, tables) == -np.inf:
            raise ValueError(
                f"initvals: the prior rules out this start of {self.name}. Tables and blocks are "
                "numbered from 0 in order of first appearance, and the rows at a table share their "
                "cluster and their block."
            )
        return chain

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_keeper": None, "_franchise": None}


def _refuse_dependents(reading: Reading) -> None:
    """The moves of the tables and the blocks know only the prior."""
    partition = reading.partition
    seats = partition.owner.op.seats(partition.owner)
    for seat in seats:
        for factor in reading.entered_by([seat]):
            if factor not in (partition, *seats):
                raise ValueError(
                    f"{factor.name} depends on {seat.name}, which can follow only the prior of "
                    f"{partition.name}. Index atoms by the labels, as in mu[{partition.name}]."
                )
