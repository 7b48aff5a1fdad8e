"""The posterior of a ``pm.Mixture`` whose weights are a StickBreaking."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.model import Model
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors, clone_replace
from pytensor.tensor import TensorVariable

from pymc_bnp.compat import group
from pymc_bnp.posterior.atom_draws import flat_draws, matching_atoms
from pymc_bnp.posterior.covariates import refuse_coupled_rows
from pymc_bnp.priors import PitmanYor, Prior
from pymc_bnp.tables import read_table

PRIOR_DRAWS = 4000
MAX_LAST_OCCUPIED = 0.05


@dataclass(frozen=True, eq=False)
class Rows:
    """Values of the mixture, with those of its ``pm.Data`` variables."""

    values: np.ndarray
    data: list[np.ndarray]

    def __len__(self) -> int:
        return len(self.values)


class StickBreakingFit:
    """Implements `Fit`. Each draw's labels are drawn from their law given its parameters."""

    def __init__(self, idata: Any, model: Model, variable: TensorVariable) -> None:
        self.name: str = variable.name
        self.model, self.variable = model, variable
        self.mixture = _find_mixture(model, variable)
        self.components = self.mixture.owner.inputs[2:]
        self.discrete = not self.mixture.dtype.startswith("float")
        posterior, observed = group(idata, "posterior"), group(idata, "observed_data")
        if posterior is None or observed is None or self.mixture.name not in observed:
            raise ValueError("idata must have the posterior and observed_data of this model.")
        self.posterior = posterior
        self.chains, self.draws = posterior.indexes["chain"], posterior.indexes["draw"]
        self.weights = self._draws_of(variable)
        self.observed = observed[self.mixture.name]
        self.items = self.observed.get_index(self.observed.dims[0])
        if self.mixture.name not in model.named_vars_to_dims:
            self.items = self.items.rename("observation")
        self._constants: Any = group(idata, "constant_data") or {}
        self._inputs = self._inputs_of(self._graph(pm.logp)[1])
        self._values = [self._draws_of(rv) for rv in self._inputs if rv in model.free_RVs]
        self._data = [var for var in self._inputs if var not in model.free_RVs]
        self._occupancy: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def _draws_of(self, variable: TensorVariable) -> np.ndarray:
        return flat_draws(self.posterior, variable.name).astype(variable.dtype)

    def _inputs_of(self, graph: TensorVariable) -> list[TensorVariable]:
        """Return the free variables that a graph reads, and then the ``pm.Data``."""
        found = set(ancestors([graph], blockers=self.model.basic_RVs))
        data = [var for var in self.model.data_vars if isinstance(var, SharedVariable)]
        return [var for var in (*self.model.free_RVs, *data) if var in found]

    def _graph(self, score: Callable[..., TensorVariable]) -> tuple[TensorVariable, TensorVariable]:
        """Return an input of rows, and their (row, component) scores."""
        rows = pt.tensor(dtype="float64", shape=(None,) * self.mixture.ndim)
        if len(self.components) == 1:
            resized = change_dist_size(self.components[0], (rows.shape[0], self.weights.shape[1]))
            return rows, score(resized, rows[:, None], warn_rvs=False)
        resized = [change_dist_size(each, (rows.shape[0],)) for each in self.components]
        return rows, pt.stack([score(each, rows, warn_rvs=False) for each in resized], axis=-1)

    def _compile(self, score: Callable[..., TensorVariable]) -> Callable[[int, Rows], np.ndarray]:
        rows, scores = self._graph(score)
        dummies = [var.type() for var in self._inputs]
        scores = clone_replace(scores, dict(zip(self._inputs, dummies, strict=True)))
        function = pm.compile([rows, *dummies], scores, on_unused_input="ignore")
        return lambda s, at: function(at.values, *(each[s] for each in self._values), *at.data).T

    @cached_property
    def log_densities(self) -> Callable[[int, Rows], np.ndarray]:
        """Return a draw's (component, row) log densities."""
        return self._compile(pm.logp)

    @cached_property
    def log_cdfs(self) -> Callable[[int, Rows], np.ndarray]:
        if self.mixture.ndim > 1:
            raise ValueError(f"{self.mixture.name} has several columns, so it has no CDF.")
        return self._compile(pm.logcdf)

    @cached_property
    def data(self) -> pd.DataFrame | None:
        values = self.observed.values
        if values.ndim == 1:
            return pd.DataFrame({self.mixture.name: values}, self.items)
        return pd.DataFrame(values, self.items, self.observed.get_index(self.observed.dims[1]))

    @cached_property
    def _rows(self) -> Rows:
        """The data of the fit, which a later ``pm.set_data`` does not change."""
        data = [
            np.asarray(self._constants.get(var.name, var.get_value()), var.dtype)
            for var in self._data
        ]
        return Rows(self.observed.values.astype(float), data)

    def points(self, at: Any, covariates: Any = None) -> Rows:
        assert self.data is not None
        table = read_table(at, "at", like=read_table(self.data[:1], "observed_data"))
        table.refuse(np.isnan(table.values), "pm.Mixture takes no missing values")
        values = table.values.reshape(-1, *self.observed.shape[1:])
        names = [var.name for var in self._data]
        covariates = {} if covariates is None else covariates
        if not isinstance(covariates, dict) or not set(covariates) <= set(names):
            raise ValueError(f"covariates must be a dict whose keys are among {names}.")
        fitted = dict(zip(names, self._rows.data, strict=True))
        data = fitted | {name: np.asarray(x, fitted[name].dtype) for name, x in covariates.items()}
        for name in self._covariate_names:
            if name not in covariates or np.shape(data[name])[:1] not in ((1,), (len(values),)):
                raise ValueError(
                    f"The components of {self.mixture.name} depend on {name}. Give one row of it, "
                    f"or one for each point, as in covariates={{{name!r}: ...}}."
                )
            data[name] = np.broadcast_to(data[name], (len(values), *data[name].shape[1:])).copy()
        by_row = {name: fitted[name] for name in self._covariate_names}
        if by_row:
            refuse_coupled_rows(self._scores_given, {self.mixture.name: self._rows.values} | by_row)
        return Rows(values, list(data.values()))

    def _scores_given(self, given: dict[str, np.ndarray]) -> list[np.ndarray]:
        """Return a draw's (row, component) scores, with values and ``pm.Data`` given by name."""
        fitted = zip(self._data, self._rows.data, strict=True)
        data = [given.get(var.name, values) for var, values in fitted]
        return [self.log_densities(0, Rows(given[self.mixture.name], data)).T]

    @cached_property
    def _covariate_names(self) -> list[str]:
        """Those of the ``pm.Data`` through which the components differ from row to row."""
        if not self._varies_by_row:
            return []
        data = zip(self._data, self._rows.data, strict=True)
        if names := [var.name for var, values in data if values.shape[:1] == self.items.shape]:
            return names
        raise ValueError(
            f"The components of {self.mixture.name} differ from row to row. To score new rows, "
            "hold the covariates in pm.Data."
        )

    @cached_property
    def _varies_by_row(self) -> bool:
        """Whether the same value scores differently in different rows."""
        same = np.broadcast_to(self._rows.values[:1], self._rows.values.shape).copy()
        scores = self.log_densities(0, Rows(same, self._rows.data))
        return not np.allclose(scores, scores[:, :1], rtol=1e-12, atol=0, equal_nan=True)

    def components_of_rows(self, draw: int) -> np.ndarray:
        """Draw the component of each observation."""
        scores = self.log_densities(draw, self._rows) + np.log(self.weights[draw])[:, None]
        totals = np.exp(scores - scores.max(axis=0)).cumsum(axis=0)
        thresholds = np.random.default_rng(draw).random(totals.shape[1]) * totals[-1]
        return (totals <= thresholds).sum(axis=0)

    def occupancy(self, draw: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the occupied components in order of first appearance, and their sizes."""
        if draw not in self._occupancy:
            labels, occupied = pd.factorize(self.components_of_rows(draw))
            self._occupancy[draw] = occupied, np.bincount(labels)
        return self._occupancy[draw]

    def labels(self, draws: np.ndarray) -> np.ndarray:
        labels = np.empty((len(draws), len(self.items)), np.min_scalar_type(-self.weights.shape[1]))
        for draw, row in zip(draws, labels, strict=True):
            row[:], occupied = pd.factorize(self.components_of_rows(draw))
            self._occupancy[draw] = occupied, np.bincount(row)
        return labels

    def measure(self, draw: int) -> "TruncatedMeasure":
        return TruncatedMeasure(self, draw)

    @cached_property
    def _prior_values(self) -> Callable[[int], list[np.ndarray]]:
        parameters = pt.stack(self.variable.owner.inputs[2:4])
        inputs = [var for var in self._inputs_of(parameters) if var in self.model.free_RVs]
        values = [self._draws_of(var) for var in inputs]
        function = pytensor.function(inputs, parameters, mode="FAST_COMPILE")
        return lambda draw: function(*(each[draw] for each in values))

    def prior(self, draw: int) -> Prior:
        return PitmanYor(*self._prior_values(draw))

    def prior_n_clusters(self, most: int) -> np.ndarray:
        """Estimate the prior probabilities of 1 to ``most`` clusters, under the truncation."""
        weights = pm.draw(self.variable, PRIOR_DRAWS, random_seed=0, mode="FAST_COMPILE")
        weights = weights.astype(float)
        sizes = np.random.default_rng(0).multinomial(
            len(self.items), weights / weights.sum(axis=1, keepdims=True)
        )
        return np.bincount((sizes > 0).sum(axis=1), minlength=most + 1)[1 : most + 1] / PRIOR_DRAWS

    def cluster_parameters(self, labels: np.ndarray, draws: np.ndarray) -> dict[str, np.ndarray]:
        """In each draw, give a cluster the component that holds the most of its members."""
        truncation = self.weights.shape[1]
        matches = matching_atoms(labels, map(self.components_of_rows, draws))
        behind = set(ancestors(self.components, blockers=self.model.basic_RVs))
        parameters = {}
        for var in (*self.model.free_RVs, *self.model.deterministics):
            if var in behind and var.name in self.posterior:
                values = self._draws_of(var)
                by_row = var.ndim > 1 and len(self.items) == values.shape[1] != truncation
                if (
                    truncation in values.shape[1:]
                    and var.ndim <= self.mixture.ndim + 1
                    and not by_row
                ):
                    values = np.moveaxis(values, values.shape.index(truncation, 1), 1)
                    parameters[var.name] = values[draws[:, None], matches]
        return parameters

    def truncation_advice(self) -> list[str]:
        """Say so if the last component, which stands for all further ones, is often in use."""
        truncation = self.weights.shape[1]
        used = np.mean([truncation - 1 in self.occupancy(s)[0] for s in range(len(self.weights))])
        if used <= MAX_LAST_OCCUPIED:
            return []
        return [
            f"The truncation of {self.name} at {truncation} weights binds: the last component "
            f"holds observations in {used:.0%} of the draws, with a mean weight of "
            f"{self.weights[:, -1].mean():.2g}. Raise it to {2 * truncation}, or use Mixture or "
            "Partition, which need none."
        ]


class TruncatedMeasure:
    """Implements `Measure`. Every component is an atom, so no mass is left to spread."""

    def __init__(self, fit: StickBreakingFit, draw: int) -> None:
        self.fit, self.draw = fit, draw
        occupied, self.sizes = fit.occupancy(draw)
        empty = np.ones(fit.weights.shape[1], bool)
        empty[occupied] = False
        self.order = np.append(occupied, np.flatnonzero(empty))
        self.weights = np.append(fit.weights[draw, self.order], 0.0)

    def log_density(self, points: Rows) -> np.ndarray:
        return self._ordered(self.fit.log_densities(self.draw, points))

    def cdf(self, points: Rows) -> np.ndarray:
        return np.exp(self._ordered(self.fit.log_cdfs(self.draw, points)))

    def _ordered(self, logs: np.ndarray) -> np.ndarray:
        return np.vstack([logs[self.order], np.full(logs.shape[1], -np.inf)])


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
