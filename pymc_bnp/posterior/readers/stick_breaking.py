"""The reader of a ``pm.Mixture`` whose weights are a StickBreaking."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.model import Model
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_bnp.model.likelihood.graphs import Simulator, free_inputs
from pymc_bnp.posterior.readers.graph import GraphFit, Ranking, Score
from pymc_bnp.posterior.readers.rows import Arrays, Rows, read_covariates, refuse_coupled_rows
from pymc_bnp.priors import PitmanYor
from pymc_bnp.results.result import Result
from pymc_bnp.results.weights import Detail

Array = np.ndarray

PRIOR_DRAWS = 4000
MAX_LAST_OCCUPIED = 0.05
REMEMBERED_LABELS = 50_000_000


class StickBreakingFit(GraphFit):
    """Every component is a slot. A draw's labels are drawn from their law given its parameters."""

    remedy = (
        "NUTS cannot split or merge clusters, so a longer run seldom helps. Write the model with "
        "Mixture or Partition, whose samplers can."
    )

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.mixture = _find_mixture(self.model, self.variable)
        self.components = self.mixture.owner.inputs[2:]
        self.prior = PitmanYor(*self._prior_graphs)
        self.weights = self._draws_of(self.name).astype(float)
        self.n_slots = self.weights.shape[1]
        observed = result.observed[self.mixture.name]
        self.items = self._items(observed, 0)
        # Resized, since their size as fitted comes from the observed data, which is no covariate.
        self._behind = list(ancestors(self._resized(pt.lscalar()), blockers=self.model.basic_RVs))
        by_row = {
            name: values
            for name, values in self.data_among(self._behind).items()
            if values.shape[:1] == self.items.shape
        }
        values = {self.mixture.name: observed.values.astype(self.mixture.dtype)}
        self._fitted = Rows(values, by_row, len(self.items))
        self._compiled = cache(self._compile)
        self._slots = lru_cache(REMEMBERED_LABELS // len(self.items))(self._draw_slots)

    @property
    def outcomes(self) -> dict[str, TensorVariable]:
        return {self.mixture.name: self.mixture}

    @property
    def sampled_names(self) -> list[str]:
        return [self.mixture.name]

    @property
    def _prior_graphs(self) -> Sequence[TensorVariable]:
        return self.variable.owner.inputs[2:4]

    def _resized(self, n: TensorVariable) -> list[TensorVariable]:
        size = (n, self.n_slots) if len(self.components) == 1 else (n,)
        return [change_dist_size(each, size) for each in self.components]

    def _graph(self, of_law: Callable[..., TensorVariable], covariates: Sequence[str]) -> Any:
        """Return the (row, component, ...) results of ``of_law(components, values)``."""
        values = pt.tensor(self.mixture.name, dtype="float64", shape=(None,) * self.mixture.ndim)
        laws = self._resized(values.shape[0])
        if len(laws) == 1:
            graph = of_law(laws[0], values[:, None])
        else:
            graph = pt.stack([of_law(each, values) for each in laws], axis=1)
        return self.on_inputs([graph], covariates)[0]

    def _compile(self, function: Score | None, covariates: tuple[str, ...]) -> Any:
        """Return a score, or else draws of the components, as a function of values by name."""
        if function is None:
            simulator = Simulator([self._graph(lambda law, _: law, covariates)])
            return simulator, simulator.inputs
        graph = self._graph(lambda law, values: function(law, values, warn_rvs=False), covariates)
        inputs = free_inputs([graph])
        compiled = pm.compile(inputs, graph)
        return lambda given: compiled(*(np.asarray(given[v.name], v.dtype) for v in inputs)), inputs

    def _call(self, function: Score | None, draw: int, rows: Rows, *arguments: Any) -> Any:
        compiled, inputs = self._compiled(function, tuple(rows.covariates))
        given = rows.values | rows.covariates
        point = self.point(draw, (each for each in inputs if each.name not in given))
        return compiled(point | given, *arguments)

    def score(self, function: Score, draw: int, slots: Any, rows: Rows) -> Array:
        return self._call(function, draw, rows).T[slots]

    def simulate(self, draw: int, slots: Array, rows: Rows, rng: Any) -> Sequence[Array]:
        blanks = self._fitted[np.zeros(len(rows), int)].values  # only their shape is read
        [[drawn]] = self._call(None, draw, Rows(blanks, rows.covariates, len(rows)), rng, 1)
        return [drawn[np.arange(len(rows)), slots]]

    @np.errstate(divide="ignore")
    def _draw_slots(self, draw: int) -> Array:
        scores = self._call(pm.logp, draw, self._fitted).T + np.log(self.weights[draw])[:, None]
        totals = np.exp(scores - scores.max(axis=0)).cumsum(axis=0)
        thresholds = np.random.default_rng(self.keys[draw]).random(len(self.items)) * totals[-1]
        return (totals <= thresholds).sum(axis=0, dtype=np.min_scalar_type(self.n_slots))

    def slots(self, draws: Array) -> Array:
        return np.array([self._slots(draw) for draw in draws.tolist()])

    def _weights(self, draws: Array, ranking: Ranking, detail: Detail) -> Array:
        weights = np.take_along_axis(self.weights[draws], ranking.slots, axis=1)
        return weights / weights.sum(axis=1, keepdims=True)

    def _example(self, name: str) -> Array:
        return self._fitted.values[name]

    @cached_property
    def _varies_by_row(self) -> bool:
        """Whether the same value scores differently in different rows."""
        fitted = self._fitted
        same = Rows(fitted[np.zeros(len(fitted), int)].values, fitted.covariates, len(fitted))
        scores = self._call(pm.logp, 0, same)
        return not np.allclose(scores, scores[:1], rtol=1e-12, atol=0, equal_nan=True)

    def _read_covariates(self, covariates: Any) -> Arrays:
        fitted = self._fitted.covariates
        # Data with one value for each component may happen to be as long as the rows.
        by_row = len(self.items) != self.n_slots or self._varies_by_row
        return read_covariates(covariates, fitted, list(fitted) if by_row else [])

    def _check(self, rows: Rows) -> None:
        name, fitted = self.mixture.name, self._fitted

        def scores_given(arrays: Arrays) -> list[Array]:
            values = {name: arrays.pop(name)}
            return [self._call(pm.logp, 0, Rows(values, arrays, len(values[name])))]

        if rows.covariates:
            refuse_coupled_rows(scores_given, fitted.values | fitted.covariates)
        elif self._varies_by_row:
            raise ValueError(
                f"The components of {name} differ from row to row. To score new rows, hold the "
                "covariates in pm.Data."
            )

    def prior_n_clusters(self, most: int) -> Array:
        """Estimate the probabilities under the truncation."""
        weights = pm.draw(self.variable, PRIOR_DRAWS, random_seed=0, mode="FAST_COMPILE")
        weights = weights.astype(float)
        sizes = np.random.default_rng(0).multinomial(
            len(self.items), weights / weights.sum(axis=1, keepdims=True)
        )
        return np.bincount((sizes > 0).sum(axis=1), minlength=most + 1)[1 : most + 1] / PRIOR_DRAWS

    def cluster_parameters(self, labels: Array, draws: Array) -> Arrays:
        """In each draw, give a cluster the component that holds the most of its members."""
        slots, parameters = self.matching_slots(labels, draws), {}
        for var in (*self.model.free_RVs, *self.model.deterministics):
            is_small = var.ndim <= self.mixture.ndim + 1
            if var in self._behind and is_small and var.name in self.result.posterior:
                values = self._draws_of(var.name)
                by_row = var.ndim > 1 and len(self.items) == values.shape[1] != self.n_slots
                if self.n_slots in values.shape[1:] and not by_row:
                    values = np.moveaxis(values, values.shape.index(self.n_slots, 1), 1)
                    parameters[var.name] = values[draws[:, None], slots]
        return parameters

    def advice(self, n_clusters: Array) -> list[str]:
        """Say so if the last component, which stands for all further ones, is often in use."""
        uses = [(self.slots(draws) == self.n_slots - 1).any(axis=1) for draws in self.batches()]
        if (used := np.concatenate(uses).mean()) <= MAX_LAST_OCCUPIED:
            return []
        return [
            f"The truncation of {self.name} at {self.n_slots} weights binds: the last component "
            f"holds observations in {used:.0%} of the draws, with a mean weight of "
            f"{self.weights[:, -1].mean():.2g}. Raise it to {2 * self.n_slots}, or use Mixture or "
            "Partition, which need none."
        ]


def _find_mixture(model: Model, weights: TensorVariable) -> TensorVariable:
    if weights.ndim != 1 or weights not in model.free_RVs:
        raise ValueError(f"{weights.name} must be one unobserved vector of weights.")
    found = [
        rv
        for rv in model.observed_RVs
        if isinstance(rv.owner.op, pm.Mixture.rv_type) and rv.owner.inputs[1] is weights
    ]
    if len(found) != 1:
        raise ValueError(
            f"{weights.name} must be the weights of exactly one observed pm.Mixture or "
            f"pm.NormalMixture; it is those of {len(found)}."
        )
    if found[0].ndim != 1 + found[0].owner.op.ndim_supp or found[0].ndim > 2:
        raise ValueError(f"{found[0].name} must have one number or one vector in each row.")
    return found[0]
