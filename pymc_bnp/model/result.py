"""The groups of a result of ``pm.sample``, in whichever shape the user holds them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_observations
from pymc.model import Model
from pytensor.compile import SharedVariable
from pytensor.graph import Variable, ancestors
from pytensor.scalar import Cast
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import Elemwise

from pymc_bnp.compat import group
from pymc_bnp.model.likelihood.graphs import Interpreted, freeze_data, rebuild
from pymc_bnp.parameters import current_value
from pymc_bnp.results.origin import Origin, describe_fixed_prior

Arrays = dict[str, np.ndarray]


class Result:
    """The posterior of one clustered variable.

    Its draws are numbered from 0 through all chains, one chain after another. Its data are those of
    the fit, so a later ``pm.set_data`` is not felt. A posterior alone takes the model's data.
    """

    def __init__(self, idata: Any, model: Model, variable: TensorVariable) -> None:
        self.idata, self.model, self.variable = idata, model, variable
        self.name: str = variable.name
        posterior = group(idata, "posterior")
        is_stacked = "sample" in posterior.dims and "draw" not in posterior.dims
        self.sample_dims = ("sample",) if is_stacked else ("chain", "draw")
        for dim in self.sample_dims:
            if dim not in posterior.dims and dim not in posterior.coords:
                raise ValueError(f"idata must hold the posterior of pm.sample, with its {dim}s.")
            if dim not in posterior.dims:  # as after idata.sel(chain=0)
                posterior = posterior.expand_dims(dim)
        self.posterior = posterior
        self._flat: Arrays = {}
        self.sample_shape = tuple(posterior.sizes[dim] for dim in self.sample_dims)
        if not len(self):
            raise ValueError("idata has no posterior draws.")

    def __len__(self) -> int:
        return math.prod(self.sample_shape)

    def attach(self) -> None:
        """Refuse draws that the model would misread."""
        if (stat := self.stat(f"{self.name}_prior")) is not None:  # only a Partition has one
            own = Origin(prior=describe_fixed_prior(self.variable.owner.op.law.prior))
            Origin(prior=str(stat.values.flat[0])).check_model(own, self.name)
        for variable in self.model.free_RVs:
            if variable.name in self.posterior:
                self._check_shape(variable)
        for dataset in self.posterior, self.observed, group(self.idata, "constant_data"):
            self.check_order(dataset)

    def _check_shape(self, variable: TensorVariable) -> None:
        sizes = self.posterior[variable.name].sizes
        found = tuple(size for dim, size in sizes.items() if dim not in self.sample_dims)
        expected = variable.type.shape
        fits = (length in (None, size) for length, size in zip(expected, found, strict=True))
        if len(found) != len(expected) or not all(fits):
            raise ValueError(
                f"A draw of {variable.name!r} has shape {found} in idata, but {expected} in the "
                "model. Use the model of the fit, and select from a summary, not from idata."
            )

    def check_order(self, dataset: xr.Dataset) -> None:
        """The model's graph knows rows by position, so it would pair them with the wrong data."""
        for dim, index in dataset.indexes.items():
            labels = self.model.coords.get(dim)
            expected = pd.RangeIndex(len(index)) if labels is None else pd.Index(labels)
            if dim in ("sample", "chain", "draw") or index.equals(expected):
                continue
            if set(index) == set(expected):
                raise ValueError(
                    f"idata has {dim!r} in another order than the model. Use the model of the fit, "
                    "and reorder a summary, not idata."
                )

    def stat(self, name: str, stats: str = "sample_stats") -> xr.DataArray | None:
        """Return a sampler stat, if it is there. ``ZarrTrace`` puts a prefix before its name."""
        for key, values in group(self.idata, stats).items():
            if re.sub(r"^sampler_\d+__", "", str(key)) == name:
                return values
        return None

    def stat_of_draws(self, stat: xr.DataArray) -> xr.DataArray:
        """Keep a stat's value for each draw of the posterior, which may hold only some."""
        stat = stat.expand_dims([dim for dim in ("chain", "draw") if dim not in stat.dims])
        stat = stat.sel({dim: self.posterior[dim] for dim in ("chain", "draw")})
        stat = stat.squeeze([dim for dim in stat.dims if dim not in self.sample_dims], drop=True)
        return stat.transpose(*self.sample_dims)

    def add(self, name: str, draws: xr.DataArray) -> None:
        """Add a variable to the user's posterior."""
        is_alone = "posterior" not in self.idata
        held = self.idata if is_alone else self.idata["posterior"]
        held[name] = draws.squeeze([dim for dim in draws.dims if dim not in held.dims]).variable
        self.posterior = self.posterior.assign({name: draws})

    def flat(self, name: str) -> np.ndarray:
        """Return a variable's draws along one axis."""
        if name not in self.posterior:
            raise ValueError(f"idata has no posterior draws of {name!r}.")
        if name not in self._flat:
            values = self.posterior.variables[name].transpose(*self.sample_dims, ...).values
            self._flat[name] = values.reshape(len(self), *values.shape[len(self.sample_dims) :])
        return self._flat[name]

    def point(self, draw: int, variables: Iterable[Variable] | None = None) -> Arrays:
        """Return the values in a draw of some variables, by default all the free ones."""
        variables = self.model.free_RVs if variables is None else variables
        return {each.name: self.flat(each.name)[draw] for each in variables}

    def on_inputs(self, graphs: Sequence[Variable], covariates: Iterable[str] = ()) -> list[Any]:
        """Restate graphs on named inputs for the free variables and ``covariates``."""
        inputs = [*self.model.free_RVs, *(self.model[name] for name in covariates)]
        graphs = rebuild(graphs, {each: each.type(each.name) for each in inputs})
        return freeze_data(graphs, self.fitted_data)

    def by_draw(self, graphs: Sequence[Variable]) -> Callable[[int], list[np.ndarray]]:
        """Return the function from a draw to the values of some graphs, with the fit's data."""
        evaluate = Interpreted(self.on_inputs(graphs))
        return lambda draw: list(map(np.copy, evaluate(self.point(draw, evaluate.inputs))))

    def computed(self, graphs: Sequence[Variable], data: Arrays | None = None) -> list[np.ndarray]:
        """Evaluate graphs of ``pm.Data``, with new values of some and the fit's of the others."""
        return list(map(current_value, freeze_data(graphs, self.fitted_data | (data or {}))))

    def data_among(self, variables: Iterable[Variable], n_rows: int | None = None) -> Arrays:
        """Return the fit's values of the ``pm.Data`` arrays among some variables.

        With ``n_rows``, keep only those of that length.
        """
        known = set(self.model.data_vars)
        arrays = {
            each.name: np.asarray(self.fitted_data.get(each.name, each.get_value()), each.dtype)
            for each in variables
            if each in known and isinstance(each, SharedVariable) and each.ndim
        }
        return {name: each for name, each in arrays.items() if n_rows in (None, len(each))}

    def named_items(self, items: pd.Index) -> pd.Index:
        """Name the dimension of the items, so that it is none of the others that summaries have."""
        is_taken = items.name in ("chain", "draw", "cluster", "rank", *self.sample_dims)
        return (
            items if isinstance(items.name, str) and not is_taken else items.rename("observation")
        )

    def labelled(self, values: np.ndarray, coords: Mapping[Any, Any], name: str) -> xr.DataArray:
        """Give (draw, ...) values the posterior's sample dimensions, and then ``coords``."""
        shaped = values.reshape(*self.sample_shape, *values.shape[1:])
        array = xr.DataArray(shaped, coords, [*self.sample_dims, *coords], name=name)
        for dim in self.sample_dims:
            array = array.assign_coords(self.posterior[dim].coords)
        return array

    @cached_property
    def observed(self) -> xr.Dataset:
        if saved := group(self.idata, "observed_data"):
            return saved
        coords, named = coords_and_dims_for_inferencedata(self.model)
        observed = {}
        for name, values in find_observations(self.model).items():
            given = named.get(name, [None] * values.ndim)
            dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(given)]
            observed[name] = xr.DataArray(values, {d: coords[d] for d in dims if d in coords}, dims)
        return xr.Dataset(observed)

    @cached_property
    def fitted_data(self) -> dict[Any, Any]:
        """The values that ``pm.Data`` and the lengths of dimensions had in the fit."""
        constant = group(self.idata, "constant_data")
        data: dict[Any, Any] = {**self.posterior.sizes, **constant.sizes, **self.observed.sizes}
        for rv in self.model.observed_RVs:
            value = self.model.rvs_to_values[rv]
            sources = [each for each in ancestors([value]) if isinstance(each, SharedVariable)]
            op = value.owner and value.owner.op
            is_copy = op is None or (isinstance(op, Elemwise) and isinstance(op.scalar_op, Cast))
            if rv.name in self.observed and len(sources) == 1 and is_copy:
                data[sources[0].name] = self.observed[rv.name].values
        return data | {name: values.values for name, values in constant.items()}
