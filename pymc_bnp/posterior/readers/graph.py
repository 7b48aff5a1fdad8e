"""What the readers share whose atoms are variables of the model, with a slot for each component."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_bnp._numba.numerics import uniform
from pymc_bnp.model.likelihood.lifetimes import logsf
from pymc_bnp.model.result import Result
from pymc_bnp.posterior.readers.fit import Fit
from pymc_bnp.posterior.readers.rows import Arrays, Rows, by_name, read_array
from pymc_bnp.results.measure import Measures
from pymc_bnp.results.weights import Detail

Array = np.ndarray
Score = Callable[..., TensorVariable]
"""``pm.logp``, ``pm.logcdf`` or `logsf`."""


class Ranking(NamedTuple):
    """Each draw's slots: the occupied ones in order of first appearance, then the rest shuffled."""

    slots: Array
    sizes: Array


class GraphFit(Fit):
    """Reads labels and atoms from the posterior, and the law of a row from the model's graph."""

    n_slots: int

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.model, self.variable = result.model, result.variable
        positions = self.labelled(np.arange(self.n_draws), {}, self.name).to_series().index
        self.keys = pd.util.hash_pandas_object(positions).to_numpy(copy=True)
        """What decides each draw's random numbers: its chain, and its number there."""

    # What a form of model supplies.

    @property
    @abstractmethod
    def outcomes(self) -> dict[str, TensorVariable]:
        """The variables whose law depends on the cluster: the observed ones, if there are any."""

    @abstractmethod
    def slots(self, draws: Array) -> Array:
        """Return the slot of each (draw, item)."""

    @abstractmethod
    def score(self, function: Score, draw: int, slots: Array, rows: Rows) -> Array:
        """Return (slot, row) scores."""

    @abstractmethod
    def simulate(self, draw: int, slots: Array, rows: Rows, rng: Any) -> Sequence[Array]:
        """Draw each of `sampled_names`, for rows that lie in ``slots``."""

    @abstractmethod
    def slot_parameters(self, slots: Array, draws: Array) -> Arrays:
        """Return the (draw, slot, ...) values of each parameter, in some slots of each draw."""

    @abstractmethod
    def _weights(self, draws: Array, ranking: Ranking, detail: Detail) -> Array:
        """Return the weights of the ranked slots."""

    @abstractmethod
    def _example(self, name: str) -> Array:
        """Return rows like those of an outcome."""

    # What follows from those.

    @property
    def discrete(self) -> bool:
        return not any(self.outcomes[name].dtype.startswith("float") for name in self.asked)

    @property
    def column_names(self) -> list[Any]:
        return list(self.outcomes)

    @property
    def sampled_names(self) -> list[str]:
        return list(self.outcomes)

    @property
    def data(self) -> pd.DataFrame | None:
        columns = []
        for name, rv in self.outcomes.items():
            values = self.result.observed.get(rv.name)
            if values is None or values.ndim > 2 or len(values) != len(self.items):
                return None
            frame = values.to_pandas() if values.ndim == 2 else pd.DataFrame({name: values.values})
            columns.append(frame.set_axis(self.items))
        return pd.concat(columns, axis=1) if columns else None

    def _items(
        self,
        array: xr.DataArray,
    ) -> pd.Index:
        items = array.get_index(next(d for d in array.dims if d not in self.result.sample_dims))
        is_named = array.name in self.model.named_vars_to_dims
        return self.result.named_items(items if is_named else items.rename(None))

    @property
    def covariate_data(self) -> dict[Any, Any]:
        observed = {each.name for each in ancestors(list(self.model.rvs_to_values.values()))}
        fitted = self.result.data_among(self.model.data_vars, len(self.items))
        return {name: x for name, x in fitted.items() if x.ndim == 1 and name not in observed}

    def prior_values(self, draws: Array) -> Array:
        return np.array([self._prior_in(draw) for draw in draws], float)

    @cached_property
    def _prior_in(self) -> Callable[[int], list[Array]]:
        values = self.prior.parameters.values() if self.prior else ()
        return self.result.by_draw([pt.as_tensor(value) for value in values])

    def rank(self, draws: Array, slots: Array | None = None) -> Ranking:
        slots, n = self.slots(draws) if slots is None else slots, len(self.items)
        cells = (slots + self.n_slots * np.arange(len(draws))[:, None]).ravel()
        firsts = n + uniform(self.keys[draws, None], np.arange(self.n_slots))
        np.minimum.at(firsts.reshape(-1), cells, np.tile(np.arange(n, dtype=float), len(draws)))
        order, sizes = firsts.argsort(axis=1), np.bincount(cells, minlength=firsts.size)
        return Ranking(order, np.take_along_axis(sizes.reshape(order.shape), order, axis=1))

    @property
    def _draw_size(self) -> int:
        return len(self.items) + self.n_slots

    def _labels(self, draws: Array) -> Array:
        slots = self.slots(draws)
        return np.take_along_axis(self.rank(draws, slots).slots.argsort(axis=1), slots, axis=1)

    def _sizes(self, draws: Array) -> Array:
        return self.rank(draws).sizes

    def cluster_parameters(self, labels: Array, draws: Array) -> Arrays:
        """In each draw, give a cluster the slot that holds the most of its members."""
        cells, shape = np.asarray(labels, np.int64) * self.n_slots, (labels.max() + 1, self.n_slots)
        overlaps = (
            np.bincount(cells + slots, minlength=shape[0] * shape[1]).reshape(shape)
            for batch in self.batches(draws)
            for slots in self.slots(batch)
        )
        return self.slot_parameters(np.array([each.argmax(axis=1) for each in overlaps]), draws)

    def _read_values(self, at: Any, argument: str) -> Arrays:
        names, named = self.asked, by_name(at)
        if named and set(named) <= set(names):
            return {n: read_array(named[n], n, self._example(n)) for n in names if n in named}
        if not named and "column" in self.context and np.shape(at)[-1:] == (len(names),) != (1,):
            return self._read_values(dict(zip(names, np.atleast_2d(at).T, strict=True)), argument)
        if len(names) != 1:
            raise ValueError(f"{argument} must be a dict of new values for some of {names}.")
        if named and self.data is not None and set(self.data.columns) <= set(named):
            at = np.column_stack([named[column] for column in self.data.columns])
        return {names[0]: read_array(at, argument, self._example(names[0]))}

    def _read_given(self) -> Arrays:
        """Only the weights follow them, so the variables must be independent within a cluster."""
        for name in [*self.asked, *self.given]:
            parents = set(ancestors(self.outcomes[name].owner.inputs))
            if others := [other for other, rv in self.outcomes.items() if rv in parents]:
                raise ValueError(
                    f"given needs observed variables that are independent within a cluster, but "
                    f"{name} depends on {others[0]}. Hold that in pm.Data, and use covariates=."
                )
        return {n: read_array(values, n, self._example(n)) for n, values in self.given.items()}

    def _measures(self, draws: Array, rows: Rows, detail: Detail) -> Measures:
        """Return the measures before they are conditioned on any given columns."""
        slots, sizes = ranking = self.rank(draws)
        weights = self._weights(draws, ranking, detail)
        listed = (sizes > 0) | (weights > 0)
        counts, size = listed.sum(axis=1), len(draws) * self._draw_size
        components = GraphComponents(self, rows, draws, counts, slots[listed], size)
        return Measures(counts, sizes[listed], weights[listed][:, None], components)

    def _reader(self, rows: Rows, detail: Detail) -> Callable[[Array], Measures]:
        def read(draws: Array) -> Measures:
            measures = self._measures(draws, rows, detail)
            if not rows.given:
                return measures
            components = cast(GraphComponents, measures.components)
            joint, given = (
                replace(components, rows=replace(rows, values=values))
                for values in (rows.values | rows.given, rows.given)
            )
            return measures.conditioned(joint, given)

        return read


@dataclass(frozen=True, eq=False)
class GraphComponents:
    """Implements `ComponentBatch`. The graph takes one draw's variables at a time."""

    fit: GraphFit
    rows: Rows
    draws: Array
    counts: Array
    slots: Array
    size: int

    @cached_property
    def by_draw(self) -> list[tuple[int, Array]]:
        return list(zip(self.draws, np.split(self.slots, self.counts.cumsum()[:-1]), strict=True))

    def logpdf(self) -> Array:
        return np.vstack([self.fit.score(pm.logp, *own, self.rows) for own in self.by_draw])

    def logcdf(self, values: Array) -> Array:
        return self._log_tail(pm.logcdf, values)

    def logsf(self, values: Array) -> Array:
        return self._log_tail(logsf, values)

    def _log_tail(self, function: Score, values: Array) -> Array:
        [(name, like)], tables = self.rows.values.items(), []
        values = np.broadcast_to(values, (len(self.draws), len(like)))
        filled = np.nan_to_num(values).astype(like.dtype).reshape(-1, *like.shape)
        are_idle = np.isnan(values).all(axis=1)
        for (draw, slots), own, is_idle in zip(self.by_draw, filled, are_idle, strict=True):
            if is_idle:
                tables.append(np.zeros((len(slots), len(own))))
            else:
                rows = replace(self.rows, values={name: own})
                tables.append(self.fit.score(function, draw, slots, rows))
        return np.vstack(tables)

    def moments(self) -> tuple[Array, Array] | None:
        return None

    def parameters(self) -> Arrays:
        named = self.fit.slot_parameters(self.slots[:, None], self.draws.repeat(self.counts))
        return {name: values[:, 0] for name, values in named.items()}

    def sample(self, chosen: Array, rng: np.random.Generator) -> list[Array]:
        pairs = zip(self.draws, self.slots[chosen], strict=True)
        drawn = [self.fit.simulate(draw, slots, self.rows, rng) for draw, slots in pairs]
        return [np.stack(variable) for variable in zip(*drawn, strict=True)]
