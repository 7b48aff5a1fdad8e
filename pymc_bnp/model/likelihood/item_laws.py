"""The variables of a Partition's items that a question may name, and their laws in a new item."""

import re
from collections.abc import Collection, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_bnp.model.likelihood.graphs import Interpreted, data_behind, dependents
from pymc_bnp.model.likelihood.latents import ItemReading
from pymc_bnp.model.likelihood.new_rows import NewDraws, NewRows, example_of
from pymc_bnp.model.likelihood.normal_rows import NormalRows
from pymc_bnp.parameters import without_dims

Names = tuple[str, ...]


class ItemLaws:
    """A name is that of a variable, or of one element of it. ``dim`` is that of the items."""

    def __init__(self, reading: ItemReading, dim: Any) -> None:
        self.reading, self.model, self.dim = reading, reading.model, dim
        self.graph, self.example = cache(self._graph), cache(self._example)
        self.law, self.scorer = cache(self._law), cache(self._scorer)
        self.sampler = cache(lambda *arguments: NewDraws(self.law(*arguments)))

    @cached_property
    def variables(self) -> dict[str, TensorVariable]:
        """The random variables of an item, the atoms, and the Deterministics of either."""
        reading, deterministics = self.reading, list(self.model.deterministics)
        below = dependents(deterministics, [*reading.atoms, *reading.drawn.values()])
        others = [*reading.atoms, *(each for each in deterministics if each in below)]
        return {each.name: each for each in others} | reading.drawn

    @cached_property
    def observed(self) -> list[str]:
        return [name for name, rv in self.reading.drawn.items() if rv in self.model.observed_RVs]

    @cached_property
    def usual(self) -> list[str]:
        """The variables whose own law depends on the cluster: the observed ones, if any are."""
        children = self.reading.children()
        names = [name for name, rv in self.reading.drawn.items() if rv in children]
        return [name for name in names if name in self.observed] or names

    def by_default(self, covariates: Collection[str]) -> list[str]:
        """Return the `usual` ones, unless the covariates show that the observed ones are meant."""
        if not covariates or not self.observed or self.usual[0] in self.observed:
            return self.usual
        only_observed = self.data_of(self.observed) - self.data_of(self.usual)
        return self.observed if only_observed.intersection(covariates) else self.usual

    def data_of(self, names: Collection[str]) -> set[str]:
        """Return the names of the ``pm.Data`` behind some variables."""
        return {data.name for data in data_behind(list(map(self.graph, names)))}

    def _graph(self, name: str) -> TensorVariable:
        """Return a random variable as it is, and anything else with its rows first."""
        if name in self.reading.drawn:
            return self.reading.drawn[name]
        if name in self.variables:
            return self.by_row(name)
        whole = re.sub(r"\[.*\]$", "", str(name), flags=re.DOTALL)
        known = self.elements(whole) if whole in self.variables else list(self.variables)
        if name not in known:
            raise ValueError(f"column: {name!r} is not one of the columns {known}.")
        place = np.unravel_index(known.index(name), self.example(whole).shape[1:])
        return self.by_row(whole)[:, *map(int, place)]

    def by_row(self, name: str) -> TensorVariable:
        """Return the values of something, with the items or their rows on the first axis."""
        if (variable := self.variables.get(name)) is None:
            return self.graph(name)
        if variable in self.reading.atoms:
            return without_dims(variable)[self.reading.partition]
        return pt.moveaxis(without_dims(variable), self._axis(name), 0)

    def _axis(self, name: str) -> int:
        if along := self.reading.latents.get(self.variables[name]):
            return along.axis
        dims = list(self.model.named_vars_to_dims.get(name, ()))
        return dims.index(self.dim) if self.dim in dims and name not in self.observed else 0

    def _example(self, name: str) -> np.ndarray:
        if name in self.reading.drawn:
            return np.moveaxis(example_of(self.reading, self.graph(name)), self._axis(name), 0)
        return self.fitted([name])(self.reading.point)[0]

    def fitted(self, names: Sequence[str]) -> Interpreted:
        """Return the function from a draw to the fitted items' values."""
        reading = self.reading
        return Interpreted(reading.on_inputs(reading.in_values(list(map(self.by_row, names)))))

    def elements(self, name: str) -> list[str]:
        """Name the numbers in one row's value as ArviZ does, as in ``effect[slope]``."""
        if not (shape := self.example(name).shape[1:]):
            return [name]
        dims = list(self.model.named_vars_to_dims.get(name) or [None] * (len(shape) + 1))
        del dims[self._axis(name)]
        levels = [self.model.coords.get(d) or range(n) for d, n in zip(dims, shape, strict=True)]
        labels = (map(lambda own, i: str(own[i]), levels, at) for at in np.ndindex(shape))
        return [f"{name}[{', '.join(each)}]" for each in labels]

    def _behind(self, names: Collection[str]) -> list[str]:
        """Return the item's random variables that are named, or on which the named ones depend."""
        behind = set(ancestors(list(map(self.graph, names))))
        return [name for name, rv in self.reading.drawn.items() if rv in behind]

    def hidden(self, names: Collection[str]) -> list[str]:
        """Return the latent variables that must be integrated out for the law of some others."""
        return [name for name in self._behind(names) if name not in [*names, *self.observed]]

    def _law(self, names: Names, covariates: Names, lifetimes: Names) -> NewRows:
        """Return the joint law of the named variables and those behind them."""
        drawn, variables = self.reading.drawn, self._behind(names)
        derived = {name: self.graph(name) for name in names if name not in drawn}
        # What depends on a censored value needs it as it would be recorded.
        parents = set(ancestors([p for name in variables for p in drawn[name].owner.inputs]))
        lifetimes = tuple(name for name in lifetimes if self.graph(name) not in parents)
        return NewRows(self.reading, [drawn[n] for n in variables], covariates, lifetimes, derived)

    def _scorer(self, names: Names, covariates: Names, lifetimes: Names) -> NewRows | NormalRows:
        """Return the law of the named variables, with any latent ones integrated out."""
        drawn = self.reading.drawn
        if self.hidden(names) or not set(names) <= set(drawn):
            return NormalRows(self.law(names, covariates, lifetimes), names)
        variables = [rv for name, rv in drawn.items() if name in names]
        return NewRows(self.reading, variables, covariates, lifetimes)
