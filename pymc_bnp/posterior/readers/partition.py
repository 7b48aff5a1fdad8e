"""The reader of a Partition and its atoms."""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, cast

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_bnp.model.atoms import partition_of
from pymc_bnp.model.likelihood.new_rows import NewRows, example_of, is_imputed, public_name
from pymc_bnp.model.likelihood.reading import Reading
from pymc_bnp.model.seats import SeatingAccess
from pymc_bnp.posterior.readers.graph import GraphFit, Ranking, Score
from pymc_bnp.posterior.readers.rows import Arrays, Rows, read_covariates
from pymc_bnp.priors import Hierarchical, Prior
from pymc_bnp.results.group_weights import Franchises
from pymc_bnp.results.measure import Measures
from pymc_bnp.results.result import Result
from pymc_bnp.results.weights import Detail, draw_weights

Array = np.ndarray

UNOCCUPIED_ATOMS = 8
"""The most that a measure has. The rest of its unoccupied mass is spread as the base measure."""

BASE_ATOMS = 24
"""The most over which a measure averages, to stand for the base measure."""


class PartitionFit(GraphFit):
    """The empty slots of a draw hold draws from the base measure."""

    prior: Prior

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        law = self.variable.owner.op.law
        self.prior, self.n_slots = law.prior, law.n_slots
        self.max_clusters = law.n_slots if law.is_conditioned else None
        self._slots = self._draws_of(self.name)
        self.items = self._items(
            result.posterior[self.name].transpose(*result.sample_dims, ...), -1
        )
        self._law = cache(self._new_law)
        self._franchises = lru_cache(1)(self._read_franchises)

    def values(self, draw: int) -> Arrays:
        """Return the values of all free variables in a draw."""
        return self.point(draw, self.model.free_RVs)

    @cached_property
    def reading(self) -> Reading:
        return Reading(self.model, self.variable, self.values(-1), False, self.result.fitted_data)

    @cached_property
    def outcomes(self) -> dict[str, TensorVariable]:
        model = self.model
        children = [rv for rv in self.reading.children() if rv in model.basic_RVs]
        children = [rv for rv in children if not is_imputed(rv, model)]
        chosen = [rv for rv in children if rv in model.observed_RVs] or children
        return {public_name(rv, model): rv for rv in chosen}

    @cached_property
    def _descendants(self) -> dict[str, TensorVariable]:
        drawn = [rv for rv in self.reading.descendants() if not is_imputed(rv, self.model)]
        if not drawn:
            raise ValueError(f"No random variable of the model depends on {self.name}.")
        return {public_name(rv, self.model): rv for rv in drawn}

    @property
    def sampled_names(self) -> list[str]:
        return list(self._descendants)

    @property
    def _prior_graphs(self) -> Sequence[TensorVariable]:
        node = self.variable.owner
        learned = dict(zip(self.prior.symbolic, node.op.parameters(node), strict=True))
        return [pt.as_tensor(value) for value in (self.prior.parameters | learned).values()]

    def slots(self, draws: Array) -> Array:
        return self._slots[draws]

    def _weights(self, draws: Array, ranking: Ranking, detail: Detail) -> Array:
        counts = np.count_nonzero(ranking.sizes, axis=1)
        fresh = np.minimum((self.n_slots - counts) // 2, UNOCCUPIED_ATOMS)
        if self.groups is None:
            given = self.prior_values(draws), ranking.sizes, self._weight_keys(draws)
            weights, leftovers = draw_weights(self.prior, *given, detail, fresh)
        else:
            weights, leftovers = self.franchises(draws).shared_weights(ranking.sizes, detail, fresh)
        ranks = np.arange(self.n_slots) - (counts + fresh)[:, None]
        is_base = (ranks >= 0) & (ranks < BASE_ATOMS)
        spread = leftovers / np.maximum(is_base.sum(axis=1), 1)
        weights = weights[:, : self.n_slots] + is_base * spread[:, None]
        return weights / weights.sum(axis=1, keepdims=True)  # at a cap, no new cluster can open

    def _weight_keys(self, draws: Array) -> Array:
        return self.keys[draws] + np.uint64(1)

    def franchises(self, draws: Array) -> Franchises:
        return self._franchises(tuple(draws.tolist()))

    def _read_franchises(self, listed: tuple[int, ...]) -> Franchises:
        prior, draws = cast(Hierarchical, self.prior), np.array(listed)
        seatings = SeatingAccess(self.variable).stored(self.result, draws)
        return Franchises(prior, self.prior_values(draws), seatings, self._weight_keys(draws))

    def _measures(self, draws: Array, rows: Rows, detail: Detail) -> Measures:
        shared = super()._measures(draws, rows, detail)
        if self.groups is None:
            return shared
        return self.franchises(draws).in_groups(shared, rows.groups, detail)

    def _example(self, name: str) -> Array:
        return example_of(self.reading, self.outcomes[name])

    def _read_covariates(self, covariates: Any) -> Arrays:
        fitted = self.data_among(self.model.data_vars)
        return read_covariates(covariates, fitted, ())  # `NewRows` finds any that are lacking

    def _new_law(self, outcomes: tuple[str, ...], covariates: tuple[str, ...]) -> NewRows:
        variables = [self.outcomes[name] for name in outcomes] or [*self._descendants.values()]
        return NewRows(self.reading, variables, covariates)

    def _check(self, rows: Rows) -> None:
        self._law(tuple(rows.values), tuple(rows.covariates))

    def score(self, function: Score, draw: int, slots: Array, rows: Rows) -> Array:
        law = self._law(tuple(rows.values), tuple(rows.covariates))
        return law.score(function, self.values(draw), slots, rows.values | rows.covariates)

    def simulate(self, draw: int, slots: Array, rows: Rows, rng: Any) -> Sequence[Array]:
        law = self._law((), tuple(rows.covariates))
        return law.simulate(self.values(draw), slots, rows.covariates, rng)

    def slot_parameters(self, slots: Array, draws: Array) -> Arrays:
        atoms = [rv.name for rv in self.model.free_RVs if partition_of(rv) is self.variable]
        return {name: self._draws_of(name)[draws[:, None], slots] for name in atoms}

    def advice(self, n_clusters: Array) -> list[str]:
        if (cap := self.max_clusters) is None or n_clusters.max() < cap:
            return []
        return [
            f"{self.name} is at max_clusters={cap} in {np.mean(n_clusters == cap):.1%} of the "
            "draws, so the cap shapes the posterior. Raise it, unless you mean to rule out more "
            "clusters."
        ]
