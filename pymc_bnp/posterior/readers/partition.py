"""The reader of a Partition and its atoms."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from pytensor.tensor import TensorVariable

from pymc_bnp.model.atoms import partition_of
from pymc_bnp.model.likelihood.item_laws import ItemLaws, Names
from pymc_bnp.model.likelihood.kept_laws import laws_of
from pymc_bnp.model.likelihood.latents import ItemReading
from pymc_bnp.model.likelihood.lifetimes import bounds_within, limit_names, limits_of
from pymc_bnp.model.likelihood.new_rows import NewDraws, NewRows
from pymc_bnp.model.likelihood.normal_rows import NoClosedFormError, NormalRows
from pymc_bnp.model.result import Result
from pymc_bnp.model.seats import SeatingAccess
from pymc_bnp.posterior.readers.effects import NormalComponents, SampledComponents
from pymc_bnp.posterior.readers.graph import GraphFit, Ranking, Score
from pymc_bnp.posterior.readers.rows import Arrays, Rows, by_name, read_covariates
from pymc_bnp.posterior.workload import evenly
from pymc_bnp.priors import Hierarchical, Prior
from pymc_bnp.results.group_weights import Franchises
from pymc_bnp.results.measure import Measures
from pymc_bnp.results.records import damaged
from pymc_bnp.results.weights import Detail, draw_weights
from pymc_bnp.tables import as_pandas

Array = np.ndarray

UNOCCUPIED_ATOMS = 8
"""The most that a measure has. The rest of its unoccupied mass is spread as the base measure."""

BASE_ATOMS = 24
"""The most over which a measure averages, to stand for the base measure."""

EFFECT_DRAWS = 100
"""How many draws of the fitted items' effects set a default grid, and place them in a plot."""


class PartitionFit(GraphFit):
    """The empty slots of a draw hold draws from the base measure."""

    prior: Prior
    is_about_data = False
    """Whether new rows are observations, which a censored variable's limits apply to."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        node, law = self.variable.owner, self.variable.owner.op.law
        self.prior, self.n_slots = law.prior.bind(*node.op.parameters(node)), law.n_slots
        self.max_clusters = law.n_slots if law.is_conditioned else None
        self._slots = result.flat(self.name)
        if not 0 <= self._slots.min() <= self._slots.max() < self.n_slots:
            raise damaged(f"a label of {self.name} is not one of its {self.n_slots} slots")
        self.items = self._items(result.posterior[self.name])
        # Shared with the copies that `about` makes.
        self._read_laws = cache(partial(laws_of, result, self.items.name))
        self._franchises = lru_cache(1)(self._read_franchises)

    @property
    def laws(self) -> ItemLaws:
        return self._read_laws()

    @property
    def reading(self) -> ItemReading:
        return self.laws.reading

    @property
    def _effects(self) -> list[str]:
        """The names in ``column``, if they are not all among the usual ones."""
        names = np.atleast_1d(self.context.get("column", [])).tolist()
        is_usual = set(names) <= set(self.laws.usual)
        if is_usual and ("given" in self.context or set(names) <= set(self.laws.observed)):
            return []
        return names

    @property
    def outcomes(self) -> dict[str, TensorVariable]:
        names = self._effects or self.laws.by_default(by_name(self.context.get("covariates")) or ())
        return {name: self.laws.graph(name) for name in names}

    @property
    def sampled_names(self) -> list[str]:
        if not (names := self._effects or list(self.reading.drawn)):
            raise ValueError(f"No random variable of the model depends on {self.name}.")
        return names

    def about_points(self, at: Any) -> Self:
        named = list(by_name(as_pandas(at, "at")) or ())
        are_others = set(named) <= set(self.reading.drawn) and not set(named) <= set(self.asked)
        if are_others and not self.context.keys() & {"column", "given"}:
            return self.about(column=named)
        return super().about_points(at)

    def about_data(self, at: Any) -> Self:
        fit = self.about_points(at).about()
        if "column" not in fit.context and not set(fit.asked) & set(self.laws.observed):
            fit = fit.about(column=self.laws.observed or None)
        fit.is_about_data = True
        return fit

    @property
    def is_latent(self) -> bool:  # type: ignore[override]
        return not set(self._effects) <= set(self.laws.observed)

    @property
    def data(self) -> pd.DataFrame | None:
        if not self.is_latent:
            return super().data
        if any(len(self._example(name)) != len(self.items) for name in self._effects):
            return None
        names = [each for name in self._effects for each in self.laws.elements(name)]
        return pd.DataFrame(self._fitted_effects().mean(axis=0), self.items, names)

    @property
    def column(self) -> Array | None:
        if not self.is_latent or self.data is None:
            return super().column
        values = self._fitted_effects()
        return values.ravel() if values.shape[2] == 1 else None

    def _fitted_effects(self) -> Array:
        """Return (draw, item, element) values, in some of the draws."""
        evaluate, shape = self.laws.fitted(self._effects), (len(self.items), -1)
        draws = map(evaluate, map(self.result.point, evenly(self.n_draws, EFFECT_DRAWS)))
        return np.array([np.hstack([np.reshape(each, shape) for each in own]) for own in draws])

    @property
    def discrete_columns(self) -> list[int]:
        return [] if self.is_latent and not self.discrete else super().discrete_columns

    @property
    def bounds(self) -> Array | None:
        rv, *others = (self.outcomes[name] for name in self.asked)
        if others or not limits_of(rv) or self.is_latent or (values := self.column) is None:
            return None
        return bounds_within(values, *self.result.by_draw(limits_of(rv))(-1))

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
        own = vars(shared.components)
        if effects := self._sampled_effects(rows):
            components = SampledComponents(**own, effects=effects, shares=shared.weights[:, 0])
            shared = replace(shared, components=components)
        elif rows.values and isinstance(law := self._scorer(rows), NormalRows):
            shared = replace(shared, components=NormalComponents(**own, law=law))
        if self.groups is None:
            return shared
        return self.franchises(draws).in_groups(shared, rows.groups, detail)

    def _example(self, name: str) -> Array:
        return self.laws.example(name)

    def _read_covariates(self, covariates: Any) -> Arrays:
        if named := by_name(covariates):  # an index of subjects only says which rows go together
            covariates = {n: named[n] for n in named if n not in self.reading.subject_indices}
        limits = set().union(*map(limit_names, self.reading.drawn.values()))
        fitted = self.result.data_among(self.model.data_vars)
        return read_covariates(covariates, fitted, (), limits)  # `NewRows` finds any that lack

    def _question(self, names: Iterable[str], rows: Rows) -> tuple[Names, Names, Names]:
        """Return the arguments for the law of some variables. Given ones are as recorded."""
        names = tuple(names)
        lifetimes = () if self.is_about_data else tuple(n for n in names if n not in self.given)
        covariates = [name for name in rows.covariates if name in self.model]
        if set(names) <= set(self.given):  # the others may be for the columns that are asked about
            covariates = [name for name in covariates if name in self.laws.data_of(names)]
        return names, tuple(covariates), lifetimes

    def _scorer(self, rows: Rows) -> NewRows | NormalRows:
        return self.laws.scorer(*self._question(rows.values, rows))

    def _sampled_effects(self, rows: Rows) -> NewDraws | None:
        """Return the law of the items' effects, if only draws of them can give a prediction."""
        if not self.is_about_data or rows.given or not (hidden := self.laws.hidden(rows.values)):
            return None
        law = self.laws.law(*self._question(rows.values, rows))
        if not all(map(law.is_per_item, hidden)):
            return None
        with suppress(NoClosedFormError):
            is_normal = isinstance(self._scorer(rows), NormalRows)
            if is_normal and not any(map(law.is_per_item, rows.values)):
                return None
        read = self.laws.data_of(hidden)
        return self.laws.sampler(tuple(hidden), tuple(n for n in rows.covariates if n in read), ())

    def _check(self, rows: Rows) -> None:
        if not rows.values:
            self.laws.law(*self._question(self.sampled_names, rows))
        if (both := rows.values | rows.given) and not self._sampled_effects(rows):
            is_integrated = isinstance(self._scorer(replace(rows, values=both)), NormalRows)
            if rows.given and is_integrated:
                raise ValueError(
                    "given needs observed variables that are independent within a cluster, but "
                    "these depend on an item's latent variables."
                )

    def varying_within_items(self, rows: Rows) -> list[str]:
        """Return the variables and covariates of a question that have several rows in an item."""
        if self.reading.most_rows == 1:
            return []
        names = [*rows.values, *rows.given] if rows.values else self.sampled_names
        law = self.laws.law(*self._question(names, rows))
        return [name for name in [*law.inputs, *law.derived] if not law.is_per_item(name)]

    def score(self, function: Score, draw: int, slots: Array, rows: Rows) -> Array:
        law, point = cast(NewRows, self._scorer(rows)), self.result.point(draw)
        own = rows.members.rows if rows.members else rows
        every = own.values | own.given | own.covariates
        table = law.score(function, point, slots, {name: every[name] for name in law.inputs})
        if rows.members is None:
            return table
        totals = rows.members.totals(table)
        if once := {name: each for name, each in rows.values.items() if law.is_per_item(name)}:
            read = self.laws.data_of(once)
            covariates = {name: each for name, each in rows.covariates.items() if name in read}
            repeated = self.score(function, draw, slots, Rows(once, covariates, len(rows)))
            totals -= (rows.members.sizes - 1) * np.where(repeated > -np.inf, repeated, 0)
        return totals

    def simulate(self, draw: int, slots: Array, rows: Rows, rng: Any) -> Sequence[Array]:
        sample = self.laws.sampler(*self._question(self.sampled_names, rows))
        point, covariates, leaders = self.result.point(draw), rows.covariates, None
        if members := rows.members:
            covariates = {name: members.rows.covariates[name] for name in covariates}
            slots, leaders = slots.repeat(members.sizes), members.leaders
        drawn = sample(point, slots, covariates, rng, leaders)
        return [drawn[name] for name in self.sampled_names]

    def slot_parameters(self, slots: Array, draws: Array) -> Arrays:
        atoms = [rv.name for rv in self.model.free_RVs if partition_of(rv) is self.variable]
        return {name: self.result.flat(name)[draws[:, None], slots] for name in atoms}

    def advice(self, n_clusters: Array) -> list[str]:
        if (cap := self.max_clusters) is None or n_clusters.max() < cap:
            return []
        return [
            f"{self.name} is at max_clusters={cap} in {np.mean(n_clusters == cap):.1%} of the "
            "draws, so the cap shapes the posterior. Raise it, unless you mean to rule out more "
            "clusters."
        ]
