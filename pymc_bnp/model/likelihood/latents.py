"""What an item has beside its label: rows of data, and latent variables such as random effects."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph import Variable, ancestors
from pytensor.tensor import TensorVariable

from pymc_bnp.compat import GATHERS
from pymc_bnp.model.hyperparameters import is_part_of_clusters
from pymc_bnp.model.likelihood.graphs import nodes
from pymc_bnp.model.likelihood.ownership import CouplingError, Ownership, on_axis
from pymc_bnp.model.likelihood.reading import Reading


def public_name(rv: TensorVariable, model: pm.Model) -> str:
    """Return the name that the user gave a variable, which imputation changes."""
    name = rv.name.removesuffix("_observed")
    return name if f"{name}_unobserved" in model.named_vars else rv.name


def is_imputed(rv: TensorVariable, model: pm.Model) -> bool:
    """Tell whether a variable holds the missing values of another."""
    name = rv.name.removesuffix("_unobserved")
    return name != rv.name and f"{name}_observed" in model.named_vars


class Along(NamedTuple):
    """The axis of an array that runs over the items or their rows, and the item at each place."""

    axis: int
    owners: np.ndarray

    def spread(self, ndim: int) -> np.ndarray:
        """Return the owners in a shape that broadcasts against the array."""
        return on_axis(self.owners, ndim, self.axis)


class ItemReading(Reading):
    """Also finds the free variables of which each element is one item's own.

    They need not descend from the labels: the standard normals of a non-centred effect do not.
    """

    def declare(self, dim: str) -> None:
        """In a model without clusters, take the free variables along ``dim`` for the items' own."""
        dims, items = self.model.named_vars_to_dims, np.arange(self.law.n)
        along = [rv for rv in self.model.free_RVs if dim in dims.get(rv.name, ())]
        found = {rv: Along(list(dims[rv.name]).index(dim), items) for rv in along}
        if not found:
            raise ValueError(f"dim: no free variable has the dimension {dim!r}. Give them dims=.")
        if not self._separates(self.entered_by(along), found):
            raise ValueError(
                f"dim: the model ties the values of {', '.join(map(str, along))} along {dim!r} "
                "together, so one of them cannot be left out. Use K-fold cross-validation."
            )
        self.latents = self._completed(found)

    @cached_property
    def latents(self) -> dict[TensorVariable, Along]:
        return self._completed({})

    def _completed(self, found: dict[TensorVariable, Along]) -> dict[TensorVariable, Along]:
        while more := next(self._further_latents(found), None):
            found |= more
        return found

    def _further_latents(
        self, found: dict[TensorVariable, Along]
    ) -> Iterator[dict[TensorVariable, Along]]:
        reached, below = self.factors_of(found), self.descendants()
        waiting = [
            rv
            for rv in self.model.free_RVs
            if rv.ndim and rv not in found and not is_imputed(rv, self.model)
            if not is_part_of_clusters(rv)
        ]
        row_maps = self._row_maps(found) if waiting else []
        # Descendants go first. A crossed effect as long as the items is then seen to couple them.
        for rv in sorted(waiting, key=lambda rv: rv not in below):
            entered = self.entered_by([rv])
            if any(factor in reached for factor in entered):
                shape = self.inputs[rv].type.shape
                options = (
                    {rv: Along(axis, rows)}
                    for axis, length in enumerate(shape)
                    for rows in row_maps
                    if len(rows) == length
                )
                yield from (each for each in options if self._separates(entered, found | each))

    def factors_of(self, latents: Mapping[TensorVariable, Along]) -> list[TensorVariable]:
        """Return the children, and the variables and potentials that some latents enter."""
        reached = [*self.children(), *self.entered_by(latents)]
        return [factor for factor in self.logps if factor in reached]

    def sources(self, latents: Mapping[TensorVariable, Along]) -> dict[Variable, np.ndarray]:
        """Return the owners of the elements of some latents' inputs."""
        return {self.inputs[rv]: along.spread(rv.ndim) for rv, along in latents.items()}

    def _ownership(
        self, factors: Sequence[TensorVariable], latents: Mapping[TensorVariable, Along]
    ) -> Ownership:
        return self.own_terms({rv: self.logps[rv] for rv in factors}, self.sources(latents))[1]

    def _separates(
        self, factors: Sequence[TensorVariable], latents: Mapping[TensorVariable, Along]
    ) -> bool:
        try:
            self._ownership(factors, latents)
        except CouplingError:
            return False
        return True

    def _row_maps(self, latents: Mapping[TensorVariable, Along]) -> list[np.ndarray]:
        factors = self.factors_of(latents)
        found = self._ownership(factors, latents).row_maps() if factors else []
        return [np.arange(self.law.n), *found]

    @cached_property
    def drawn(self) -> dict[str, TensorVariable]:
        """The random variables that a new item has values of, by name and parents first."""
        model, own = self.model, self.descendants(*self.latents)
        return {public_name(rv, model): rv for rv in own if not is_imputed(rv, model)}

    @cached_property
    def subject_indices(self) -> list[str]:
        """The ``pm.Data`` that say whose each row is, as ``subject`` does in ``mu[z[subject]]``."""
        logps = [self.logps[factor] for factor in self.factors_of(self.latents)]
        indices = [
            i for node in nodes(logps) if isinstance(node.op, GATHERS) for i in node.inputs[1:]
        ]
        blockers = list(self.inputs.values())
        names = {data.name for data in self.model.data_vars}
        frozen = [each for each in ancestors(indices, blockers) if each.name in names]
        groupings = [pd.factorize(rows)[0] for rows in self._row_maps(self.latents)[1:]]
        return [
            data.name
            for data in frozen
            if data.ndim == 1
            and any(np.array_equal(pd.factorize(data.data)[0], each) for each in groupings)
            and len(np.unique(data.data)) < len(data.data)
        ]

    @cached_property
    def most_rows(self) -> int:
        """The most rows that an item has in any variable."""
        return int(max(np.bincount(rows[rows >= 0]).max() for rows in self._row_maps(self.latents)))
