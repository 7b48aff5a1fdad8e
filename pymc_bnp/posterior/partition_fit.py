"""The posterior of a Partition and its atoms."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pymc.model import Model
from pytensor.tensor import TensorVariable

from pymc_bnp.compat import group
from pymc_bnp.model.atoms import partition_of
from pymc_bnp.model.likelihood.compiled import CompiledDensity
from pymc_bnp.model.likelihood.graphs import Interpreted, data_behind
from pymc_bnp.model.likelihood.new_rows import NewRows, is_imputed, public_name
from pymc_bnp.model.likelihood.reading import Reading
from pymc_bnp.posterior.atom_draws import flat_draws, matching_atoms
from pymc_bnp.priors import Prior
from pymc_bnp.tables import read_table

UNOCCUPIED_ATOMS = 8
"""The most that a measure has. The rest of its unoccupied mass is spread as the base measure."""

BASE_ATOMS = 24
"""The most over which a measure averages, to stand for the base measure."""


@dataclasses.dataclass(frozen=True)
class Points:
    """New rows, placed in the model's inputs."""

    law: NewRows
    batches: list[dict[str, np.ndarray]]
    count: int

    def __len__(self) -> int:
        return self.count


@dataclasses.dataclass(frozen=True)
class PartitionMeasure:
    """Implements `Measure`. The empty slots of a draw hold draws from the base measure."""

    point: Mapping[str, Any]
    sizes: np.ndarray
    weights: np.ndarray
    slots: np.ndarray
    """Those of the atoms, then those that stand for the base measure."""

    def log_density(self, points: Points) -> np.ndarray:
        return self._score(points.law.log_density, points)

    def cdf(self, points: Points) -> np.ndarray:
        if sum(points.law.examples[name][0].size for name in points.law.variables) > 1:
            raise ValueError("A distribution function needs data of one numeric column.")
        return np.exp(self._score(points.law.log_cdf, points))

    def _score(self, compiled: CompiledDensity, points: Points) -> np.ndarray:
        table = points.law.score(compiled, self.point, self.slots, points.batches, len(points))
        n_atoms = len(self.weights) - 1
        return np.concatenate([table[:n_atoms], _log_mean_exp(table[n_atoms:])])

    def draw_slots(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the slots of new items."""
        n_base = len(self.slots) - len(self.weights) + 1
        weights = np.r_[self.weights[:-1], np.full(n_base, self.weights[-1] / max(n_base, 1))]
        return rng.choice(self.slots, count, p=weights / weights.sum())


class PartitionFit:
    """Implements `Fit`. Data come from ``idata``, so a later ``pm.set_data`` changes nothing."""

    def __init__(self, idata: Any, model: Model, variable: TensorVariable) -> None:
        self.name: str = variable.name
        self.idata, self.model, self.variable = idata, model, variable
        self.law = variable.owner.op.law
        self._posterior: Any = group(idata, "posterior")
        if self._posterior is None or self.name not in self._posterior:
            raise ValueError(f"idata has no posterior draws of the labels {self.name!r}.")
        self.chains, self.draws = (self._posterior.get_index(dim) for dim in ("chain", "draw"))
        labels = self._posterior[self.name].transpose("chain", "draw", ...)
        self.items = labels.get_index(labels.dims[-1])
        if self.name not in model.named_vars_to_dims:
            self.items = self.items.rename("observation")
        self._slots = flat_draws(self._posterior, self.name)
        self._has_fixed_prior = not self.law.prior.symbolic
        self._laws: dict[tuple[tuple[str, ...], ...], NewRows] = {}

    @cached_property
    def _values(self) -> dict[str, np.ndarray]:
        return {rv.name: flat_draws(self._posterior, rv.name) for rv in self.model.free_RVs}

    def point(self, draw: int) -> dict[str, np.ndarray]:
        """Return the values of the free variables in a draw."""
        return {name: values[draw] for name, values in self._values.items()}

    @cached_property
    def reading(self) -> Reading:
        return Reading(self.model, self.variable, self.point(-1), False, self._fitted_data())

    def _fitted_data(self) -> dict[str, Any]:
        """Return the values that ``pm.Data`` and the lengths of dimensions had in the fit."""
        constant, observed = (
            group(self.idata, f"{kind}_data") for kind in ("constant", "observed")
        )
        data: dict[Any, Any] = {}
        for found in self._posterior, constant, observed:
            data |= {} if found is None else found.sizes
        for rv in self.model.observed_RVs:
            value = self.model.rvs_to_values[rv]
            sources = data_behind([value])
            is_copy = value.owner is None or "Cast" in str(value.owner.op)
            if observed is not None and rv.name in observed and len(sources) == 1 and is_copy:
                data[sources[0].name] = observed[rv.name].values
        if constant is not None:
            data |= {name: values.values for name, values in constant.items()}
        return data

    @cached_property
    def outcomes(self) -> dict[str, TensorVariable]:
        """The variables whose law depends on the cluster: the observed ones, if there are any."""
        model = self.model
        children = [rv for rv in self.reading.children() if rv in model.basic_RVs]
        children = [rv for rv in children if not is_imputed(rv, model)]
        chosen = [rv for rv in children if rv in model.observed_RVs] or children
        return {public_name(rv, model): rv for rv in chosen}

    @cached_property
    def discrete(self) -> bool:
        return not any(rv.dtype.startswith("float") for rv in self.outcomes.values())

    @cached_property
    def data(self) -> pd.DataFrame | None:
        observed, columns = group(self.idata, "observed_data"), []
        for name, rv in self.outcomes.items():
            if observed is None or rv.name not in observed or observed[rv.name].ndim > 2:
                return None
            values = observed[rv.name]
            if len(values) != len(self.items):
                return None
            frame = values.to_pandas() if values.ndim == 2 else pd.DataFrame({name: values.values})
            columns.append(frame.set_axis(self.items))
        return pd.concat(columns, axis=1) if columns else None

    def labels(self, draws: np.ndarray) -> np.ndarray:
        labels = np.empty((len(draws), self.law.n), np.min_scalar_type(-self.law.n_slots))
        for row, draw in zip(labels, draws, strict=True):
            row[:] = pd.factorize(self._slots[draw])[0]
        return labels

    @cached_property
    def _prior_parameters(self) -> Interpreted:
        return self.reading.prior_parameters()

    def prior(self, draw: int) -> Prior:
        if self._has_fixed_prior:
            return self.law.prior
        return self.law.prior.bind(*self._prior_parameters(self.point(draw)))

    def slots(self, draw: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return the occupied slots in order of appearance, their sizes, and the rest shuffled."""
        sizes = np.bincount(self._slots[draw], minlength=self.law.n_slots)
        occupied, empty = pd.unique(self._slots[draw]), np.flatnonzero(sizes == 0)
        rng.shuffle(empty)
        return occupied, sizes[occupied], empty

    def measure(self, draw: int) -> PartitionMeasure:
        rng = np.random.default_rng(draw)
        occupied, sizes, empty = self.slots(draw, rng)
        weights, leftover = self.prior(draw).sample_weights(sizes, rng)
        n_atoms = min(len(weights), len(sizes) + min(UNOCCUPIED_ATOMS, len(empty) // 2))
        # At a cap, no new cluster can open.
        leftover = leftover + weights[n_atoms:].sum() if len(empty) else 0.0
        weights = np.append(weights[:n_atoms], leftover)
        slots = np.append(occupied, empty)[: n_atoms + BASE_ATOMS]
        return PartitionMeasure(self.point(draw), sizes, weights / weights.sum(), slots)

    def points(self, at: Any, covariates: Any = None) -> Points:
        names = list(self.outcomes)
        is_named = isinstance(at, Mapping | pd.DataFrame) and set(at) <= set(names)
        if not is_named and len(names) != 1:
            raise ValueError(f"at must be a dict of new values for some of {names}.")
        columns = [] if self.data is None else list(self.data.columns)
        if not is_named and isinstance(at, pd.DataFrame) and columns and set(columns) <= set(at):
            at = at[columns]
        values = dict(at.items()) if is_named else {names[0]: at}
        variables = [self.outcomes[name] for name in names if name in values]
        return self.new_rows(variables, values, covariates)

    def new_rows(
        self,
        variables: list[TensorVariable],
        values: Mapping[str, Any],
        covariates: Any,
        count: int | None = None,
    ) -> Points:
        """Check the ``values`` of variables and of covariates in ``count`` new rows."""
        if not isinstance(covariates, Mapping | pd.DataFrame | None):
            raise TypeError("covariates must be a dict from names of pm.Data to their new values.")
        covariates = {} if covariates is None else dict(covariates.items())
        key = tuple(rv.name for rv in variables), tuple(covariates)
        if key not in self._laws:
            self._laws[key] = NewRows(self.reading, variables, list(covariates))
        law = self._laws[key]
        given = {**values, **covariates}
        rows = {name: _read_rows(given[name], name, law.examples[name]) for name in given}
        lengths = {name: len(array) for name, array in rows.items()}
        lengths |= {} if count is None else {"n": count}
        count = max(lengths.values(), default=1)
        if not set(lengths.values()) <= {1, count}:
            raise ValueError(f"The new rows must be equally many, or else one: {lengths}.")
        rows = {name: np.broadcast_to(a, (count, *a.shape[1:])) for name, a in rows.items()}
        return Points(law, law.place(rows, count), count)

    def cluster_parameters(self, labels: np.ndarray, draws: np.ndarray) -> dict[str, np.ndarray]:
        """Return, in each draw, the atoms of the slot that holds the most of each cluster."""
        slots = matching_atoms(labels, (self._slots[draw] for draw in draws))
        atoms = [rv.name for rv in self.model.free_RVs if partition_of(rv) is self.variable]
        return {
            name: flat_draws(self._posterior, name)[np.asarray(draws)[:, None], slots]
            for name in atoms
        }


@np.errstate(divide="ignore")
def _log_mean_exp(table: np.ndarray) -> np.ndarray:
    """Average over rows, and give -inf for none. SciPy's would be most of a density's cost."""
    top = table.max(axis=0, keepdims=True, initial=np.finfo(float).min)
    return top + np.log(np.exp(table - top).sum(axis=0) / max(len(table), 1))


def _read_rows(data: Any, name: str, example: np.ndarray) -> np.ndarray:
    """Return new rows with the shape and type of those in ``example``."""
    data = [data] if np.ndim(data) == 0 else data
    table = read_table(np.reshape(data, (len(data), -1)) if np.ndim(data) > 2 else data, name)
    if table.values.shape[1] != example[0].size:
        raise ValueError(
            f"{name} must have rows of shape {example.shape[1:]}, but has shape {np.shape(data)}."
        )
    if any(levels is not None and levels.dtype != bool for levels in table.categories):
        raise ValueError(f"{name} must hold numbers, coded as in the model.")
    table.refuse(np.isnan(table.values), "a new row cannot have missing values")
    if example.dtype.kind != "f":
        table.refuse(table.values % 1 != 0, "it must be a whole number")
    return table.values.reshape(-1, *example.shape[1:]).astype(example.dtype)
