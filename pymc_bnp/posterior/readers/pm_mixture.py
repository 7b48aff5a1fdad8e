"""The reader of a ``pm.Mixture``, whose weights are in the model and may differ by row."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any, cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import Constant, ancestors
from pytensor.tensor import TensorVariable

from pymc_bnp.model.likelihood.graphs import (
    Interpreted,
    PointFunction,
    Simulator,
    freeze_data,
    rebuild,
)
from pymc_bnp.model.result import Result
from pymc_bnp.posterior.readers.graph import GraphComponents, GraphFit, Ranking, Score
from pymc_bnp.posterior.readers.rows import Arrays, Rows, read_covariates, refuse_coupled_rows
from pymc_bnp.priors import Prior
from pymc_bnp.results.measure import Measures, in_groups
from pymc_bnp.results.weights import Detail

Array = np.ndarray

PRIOR_DRAWS = 4000
MIN_PRIOR_DRAWS = 50
MOST_PRIOR_WEIGHTS = 10**7
REMEMBERED_LABELS = 50_000_000

GROUP = "group of the row"
"""The name of the input that stands for the index of the groups."""


class PmMixtureFit(GraphFit):
    """Every component is a slot. A draw's labels are drawn from their law given its parameters.

    The weights and the components are both graphs, and either may follow the row's covariates.
    """

    prior: Prior | None = None
    remedy = (
        "NUTS cannot split or merge clusters, so a longer run seldom helps. Write the model with "
        "Mixture or Partition, whose samplers can."
    )

    def __init__(self, result: Result, mixture: TensorVariable | None = None) -> None:
        super().__init__(result)
        self.mixture = mixture = self.variable if mixture is None else mixture
        if mixture.ndim != 1 + mixture.owner.op.ndim_supp or mixture.ndim > 2:
            raise ValueError(f"{mixture.name} must have one number or one vector in each row.")
        self.weights, *self.components = mixture.owner.inputs[1:]
        observed = result.observed[mixture.name]
        self.items = self._items(observed)
        self.n_slots = self.evaluate(self.weights).shape[-1]
        # Resized, since their size as fitted comes from the observed data, which is no covariate.
        self._behind = self._ancestors(self._resized(pt.lscalar()))
        behind = [*self._behind, *self._ancestors([self.weights])]
        by_row = result.data_among(behind, len(self.items))
        self._index = self._group_index()
        if self.groups is not None:
            by_row = {name: x for name, x in by_row.items() if not self._is_index(x)}
        values = {mixture.name: observed.values.astype(mixture.dtype)}
        codes = None if self.groups is None else self.groups.codes
        self._fitted = Rows(values, by_row, len(self.items), groups=codes)
        self._compiled = cache(self._compile)
        self._slots = lru_cache(REMEMBERED_LABELS // len(self.items))(self._draw_slots)

    def _ancestors(self, graphs: Sequence[TensorVariable]) -> list[Any]:
        return list(ancestors(graphs, blockers=self.model.basic_RVs))

    def evaluate(self, graph: TensorVariable) -> Array:
        """Return the value of a graph in the first draw, with the data of the fit."""
        return self.result.by_draw([graph])(0)[0]

    def _group_index(self) -> Array | None:
        """Return the values by which the model picks the weights of each row's group."""
        return None

    def _is_index(self, values: Any) -> bool:
        return self._index is not None and np.array_equal(values, self._index)

    @property
    def _can_cross(self) -> bool:
        laws = self.result.on_inputs(self._resized(pt.lscalar()))
        return self.groups is not None and not (self._fitted.covariates or self._indices(laws))

    @property
    def probed_covariates(self) -> Arrays:
        return self._fitted.covariates

    @property
    def component_axes(self) -> set[int]:
        return {self.n_slots - 1, self.n_slots}  # sticks are one fewer than their weights

    @property
    def outcomes(self) -> dict[str, TensorVariable]:
        return {self.mixture.name: self.mixture}

    def _resized(self, n: TensorVariable) -> list[TensorVariable]:
        size = (n, self.n_slots) if len(self.components) == 1 else (n,)
        return [change_dist_size(each, size) for each in self.components]

    def _indices(self, graphs: Sequence[TensorVariable]) -> list[Constant]:
        """Return each use of the index of the groups, once the data are frozen."""
        constants = (each for each in ancestors(graphs) if isinstance(each, Constant))
        return [each for each in constants if self._is_index(each.data)]

    def _restated(self, graph: TensorVariable, covariates: Sequence[str]) -> Any:
        """Do `on_inputs`, with an input for the rows' groups too."""
        graphs, group = self.result.on_inputs([graph], covariates), pt.lvector(GROUP)
        indices = {each: group.astype(each.dtype) for each in self._indices(graphs)}
        return rebuild(graphs, indices)[0]

    def _graph(self, of_law: Callable[..., TensorVariable]) -> TensorVariable:
        """Return the (row, component, ...) results of ``of_law(components, values)``."""
        values = pt.tensor(self.mixture.name, dtype="float64", shape=(None,) * self.mixture.ndim)
        laws = self._resized(values.shape[0])
        if len(laws) == 1:
            return of_law(laws[0], values[:, None])
        return pt.stack([of_law(each, values) for each in laws], axis=1)

    def _compile(self, what: Any, covariates: tuple[str, ...]) -> Any:
        """Return "weights", "draws" or a `Score` of the components, from values by name."""
        if what == "draws":
            return Simulator([self._restated(self._graph(lambda law, _: law), covariates)])
        graph = self.weights if what == "weights" else self._graph(partial(what, warn_rvs=False))
        graph = self._restated(graph, covariates)
        return PointFunction([graph]) if graph.owner else Interpreted([graph])

    def _call(self, what: Any, draw: int, rows: Rows, *arguments: Any) -> Any:
        compiled = self._compiled(what, tuple(rows.covariates))
        given = rows.values | rows.covariates | {GROUP: rows.groups}
        point = self.result.point(
            draw, (each for each in compiled.inputs if each.name not in given)
        )
        return compiled(point | given, *arguments)[0]

    def score(self, function: Score, draw: int, slots: Any, rows: Rows) -> Array:
        return self._call(function, draw, rows).T[slots]

    def simulate(self, draw: int, slots: Array, rows: Rows, rng: Any) -> Sequence[Array]:
        blanks = self._fitted[np.zeros(len(rows), int)].values  # only their shape is read
        [drawn] = self._call("draws", draw, replace(rows, values=blanks), rng, 1)
        return [drawn[np.arange(len(rows)), slots]]

    def _row_weights(self, draw: int, rows: Rows) -> Array:
        """Return (slot, row) weights, or (slot, 1)."""
        if self.groups is not None and rows.groups is None:
            return self._row_weights(draw, self._fitted).mean(axis=1, keepdims=True)
        return np.atleast_2d(self._call("weights", draw, rows)).T.astype(float)

    @np.errstate(divide="ignore")
    def _log_joint(self, draw: int, rows: Rows) -> Array:
        return self._call(pm.logp, draw, rows).T + np.log(self._row_weights(draw, rows))

    def _draw_slots(self, draw: int) -> Array:
        scores = self._log_joint(draw, self._fitted)
        totals = np.exp(scores - scores.max(axis=0)).cumsum(axis=0)
        thresholds = np.random.default_rng(self.keys[draw]).random(len(self.items)) * totals[-1]
        return (totals <= thresholds).sum(axis=0, dtype=np.min_scalar_type(self.n_slots))

    def slots(self, draws: Array) -> Array:
        return np.array([self._slots(draw) for draw in draws.tolist()])

    def _weights(self, draws: Array, ranking: Ranking, detail: Detail) -> Array:
        """Say which slots count. `_measures` weighs them."""
        return ranking.sizes / len(self.items) + (detail != "occupied")

    def _measures(self, draws: Array, rows: Rows, detail: Detail) -> Measures:
        measures = super()._measures(draws, rows, detail)
        if detail == "occupied" and self.weights.ndim == 1:
            return measures
        asked = rows if rows.groups is None else replace(rows, groups=rows.groups.ravel())
        listed = cast(GraphComponents, measures.components).by_draw
        parts = [self._row_weights(draw, asked)[slots] for draw, slots in listed]
        return in_groups(measures, np.vstack([w / w.sum(axis=0) for w in parts]), rows.groups)

    def _example(self, name: str) -> Array:
        return self._fitted.values[name]

    @cached_property
    def _varies_by_row(self) -> bool:
        """Whether the same value scores differently in different rows of one group."""
        fitted = self._fitted
        same = replace(fitted[np.zeros(len(fitted), int)], covariates=fitted.covariates)
        scores = self._log_joint(0, same).T
        return not np.allclose(scores, scores[:1], rtol=1e-12, atol=0, equal_nan=True)

    def _read_covariates(self, covariates: Any) -> Arrays:
        fitted = self._fitted.covariates
        # Data with one value for each component may happen to be as long as the rows.
        by_row = len(self.items) != self.n_slots or self._varies_by_row
        return read_covariates(covariates, fitted, list(fitted) if by_row else [])

    def _check(self, rows: Rows) -> None:
        name, fitted = self.mixture.name, self._fitted
        self._check_groups()

        def scores_given(arrays: Arrays) -> list[Array]:
            values, groups = {name: arrays.pop(name)}, arrays.pop(GROUP, None)
            try:
                return [self._log_joint(0, Rows(values, arrays, len(values[name]), {}, groups)).T]
            except (ValueError, AssertionError, TypeError) as error:  # as each backend has it
                raise ValueError(
                    f"covariates: the graph of {name} works only for {len(fitted)} rows. Take its "
                    "shapes from the pm.Data, as in pt.ones_like(v[:, :1])."
                ) from error

        if rows.covariates:
            groups = {} if fitted.groups is None else {GROUP: fitted.groups}
            refuse_coupled_rows(scores_given, fitted.values | fitted.covariates | groups)
        elif self._varies_by_row:
            raise ValueError(
                f"The weights or the components of {name} differ from row to row. To score new "
                "rows, hold the covariates in pm.Data."
            )

    def check_weights(self, rows: Rows) -> None:
        self._check_groups()
        behind = {each.name for each in self._ancestors([self.weights])}
        if needed := [name for name in self._fitted.covariates if name in behind]:
            raise ValueError(f"The weights of {self.mixture.name} also depend on {needed[0]}.")

    def _check_groups(self) -> None:
        if self.groups is None:
            return
        if (codes := self.selection.codes) is None and not self._can_cross:
            raise ValueError(f"The groups of {self.name!r} cannot be pooled. Name one with group=.")
        if codes is not None and codes.max() == len(self.groups.levels):
            raise ValueError(
                f"group: the weights {self.name!r} of each group stand alone, and say nothing of a "
                "new group. A Mixture with a Hierarchical prior can predict one."
            )

    def prior_n_clusters(self, most: int) -> Array:
        """Estimate the probabilities under the truncation."""
        [graph] = freeze_data([self.weights], self.result.fitted_data)
        size = self.evaluate(self.weights).size
        count = int(np.clip(MOST_PRIOR_WEIGHTS // size, MIN_PRIOR_DRAWS, PRIOR_DRAWS))
        weights = pm.draw(graph, count, random_seed=0, mode="FAST_COMPILE").astype(float)
        weights = weights.reshape(count, -1, self.n_slots)
        sizes = np.random.default_rng(0).multinomial(
            len(self.items) // weights.shape[1], weights / weights.sum(axis=-1, keepdims=True)
        )
        return np.bincount(sizes.any(axis=1).sum(axis=1), minlength=most + 1)[1 : most + 1] / count

    def slot_parameters(self, slots: Array, draws: Array) -> Arrays:
        parameters = {}
        for var in (*self.model.free_RVs, *self.model.deterministics):
            is_small = var.ndim <= self.mixture.ndim + 1
            if var in self._behind and is_small and var.name in self.result.posterior:
                values = self.result.flat(var.name)
                by_row = var.ndim > 1 and len(self.items) == values.shape[1] != self.n_slots
                if self.n_slots in values.shape[1:] and not by_row:
                    values = np.moveaxis(values, values.shape.index(self.n_slots, 1), 1)
                    parameters[var.name] = values[draws[:, None], slots]
        return parameters
