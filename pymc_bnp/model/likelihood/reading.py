"""How a model depends on one of its partitions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pymc.model import Model
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_bnp.compat import distinct
from pymc_bnp.model.atoms import partition_of
from pymc_bnp.model.hyperparameters import is_part_of_clusters
from pymc_bnp.model.label_law import LabelLaw
from pymc_bnp.model.likelihood.compiled import CompiledDensity, Term
from pymc_bnp.model.likelihood.coordinates import Coordinates
from pymc_bnp.model.likelihood.graphs import (
    Interpreted,
    data_behind,
    dependents,
    freeze_data,
    input_like,
    rebuild,
)
from pymc_bnp.model.likelihood.ownership import CouplingError, Ownership, on_axis
from pymc_bnp.model.likelihood.shared import MOST_SHARED, is_cheap, size_of
from pymc_bnp.model.likelihood.terms import split_into_terms

OCCUPIED, SHARED, UNUSED = "occupied slots", "shared parameters", "unused labels"
"""Names of inputs that no variable of a model can have."""


class Reading:
    """The factors of a model's density, as graphs of inputs with the shapes of ``point``.

    An input has the name of the value that it stands for, so a point gives its value: a sampler's
    point if ``transformed``, and a draw of the posterior if not. ``data`` overrides ``pm.Data``.
    """

    def __init__(
        self,
        model: Model,
        partition: TensorVariable,
        point: Mapping[str, Any],
        transformed: bool = True,
        data: Mapping[str, Any] | None = None,
    ) -> None:
        self.model, self.partition, self.point, self.data = model, partition, point, data or {}
        self.law: LabelLaw = partition.owner.op.law
        self.atoms = [rv for rv in model.free_RVs if partition_of(rv) is partition]
        self.clusters = [partition, *self.atoms]
        self._values = dict(model.rvs_to_values)
        self._transforms = dict(model.rvs_to_transforms) if transformed else {}
        self.inputs = {}
        for rv in model.free_RVs:
            value = self._values[rv] = self._values[rv] if transformed else rv.type(rv.name)
            dtype = "int64" if rv is partition else value.dtype
            self.inputs[rv] = input_like(value.name, point[value.name], dtype)
        if partition not in self.inputs:  # it only counts the items of a model without clusters
            self._values[partition] = partition.type()
            self.inputs[partition] = input_like(UNUSED, np.empty(self.law.n), "int64")
            self.point = {**point, UNUSED: np.zeros(self.law.n, np.int64)}
        self.labels = self.inputs[partition]
        self.coordinates = Coordinates([self.inputs[rv] for rv in self.atoms], self.law.n_slots)
        logps = transformed_conditional_logp(
            model.basic_RVs, rvs_to_values=self._values, rvs_to_transforms=self._transforms
        )
        logps = [*logps, *self.in_values(model.potentials)]
        self._data_read = {variable: variable.get_value() for variable in data_behind(logps)}
        factors = distinct([*model.basic_RVs, *model.potentials])
        self.logps = dict(zip(factors, self.on_inputs(logps), strict=True))

    def in_values(
        self, graphs: Sequence[Variable], values: Mapping[Variable, Variable] | None = None
    ) -> list[Variable]:
        """Restate graphs of random variables as graphs of their values, or of given ``values``."""
        if not graphs:
            return []
        return replace_rvs_by_values(
            graphs,
            rvs_to_values={**self._values, **(values or {})},
            rvs_to_transforms=self._transforms,
        )

    def on_inputs(
        self, graphs: Sequence[Variable], data: Mapping[Variable, Variable] | None = None
    ) -> list[Variable]:
        """Restate graphs of values as graphs of the inputs. Data outside ``data`` are frozen."""
        inputs = {self._values[rv]: new for rv, new in self.inputs.items()}
        return freeze_data(rebuild(graphs, {**inputs, **(data or {})}), self.data)

    def prior_parameters(self) -> Interpreted:
        """Return the function from a point to the arguments of ``law.prior.bind``."""
        node = self.partition.owner
        return Interpreted(self.on_inputs(self.in_values(node.op.parameters(node))))

    def data_have_changed(self) -> bool:
        """Tell whether ``pm.set_data`` has made this reading out of date."""
        return not all(
            np.array_equal(variable.get_value(), value, equal_nan=True)
            for variable, value in self._data_read.items()
        )

    def entered_by(self, variables: Iterable[TensorVariable]) -> list[TensorVariable]:
        """Return the variables and potentials whose density some free variables enter."""
        moving = dependents(list(self.logps.values()), [self.inputs[rv] for rv in variables])
        return [factor for factor, logp in self.logps.items() if logp in moving]

    def children(self) -> list[TensorVariable]:
        """Return the others whose density the labels or the atoms enter."""
        return [factor for factor in self.entered_by(self.clusters) if factor not in self.clusters]

    def own_terms(
        self,
        logps: Mapping[TensorVariable, TensorVariable],
        sources: Mapping[Variable, np.ndarray] | None = None,
        point: Mapping[str, Any] | None = None,
        shared: Sequence[Variable] = (),
    ) -> tuple[list[Term], Ownership]:
        """Split factors into terms of one item or one slot each, or refuse them.

        ``sources`` gives the owners of further inputs, and ``point`` their values. Terms are
        kept if they depend on the inputs ``shared``, though they may have no owner.
        """
        n_slots, owned = self.law.n_slots, {**self.slots(), **(sources or {})}
        moved = [self.labels, *owned]
        parts = {rv: split_into_terms(logp, moved, shared) for rv, logp in logps.items()}
        outputs = [term for part in parts.values() for term in part]
        ownership = Ownership(outputs, self.labels, n_slots, owned, {**self.point, **(point or {})})
        terms = [self._owned(rv, term, ownership) for rv, part in parts.items() for term in part]
        return terms, ownership

    def _owned(self, factor: TensorVariable, term: TensorVariable, ownership: Ownership) -> Term:
        z = self.partition.name
        try:
            owners = ownership[term]
        except CouplingError as error:
            raise CouplingError(
                f"The density of {factor.name} couples the items of {z}: {error}. Each of its "
                f"elements may depend on one item's label, and on that item's atoms as in mu[{z}]."
            ) from None
        if factor in self.atoms and np.any((owners >= 0) & (owners < self.law.n)):
            raise CouplingError(f"The base measure of {factor.name} depends on the labels {z}.")
        if factor not in self.atoms and np.any(owners >= self.law.n):
            raise CouplingError(
                f"The density of {factor.name} uses the atom of a fixed slot, but slots of {z} "
                f"have no meaning of their own. Index atoms by the labels, as in mu[{z}]."
            )
        return Term(term, owners)

    def descendants(self, *others: TensorVariable) -> list[TensorVariable]:
        """Return the random variables drawn given the clusters, and any others, parents first."""
        variables = [rv for rv in self.model.named_vars.values() if rv in self.model.basic_RVs]
        below = dependents(variables, [*self.clusters, *others])
        return [rv for rv in variables if rv in below and rv not in self.clusters]

    def shared(self) -> list[TensorVariable]:
        """Return a few continuous variables that enter only the children and their own priors."""
        found: list[TensorVariable] = []
        children = self.children()
        clusters = [self.inputs[rv] for rv in self.clusters]
        for rv, value in sorted(self.inputs.items(), key=lambda pair: size_of(pair[1])):
            count = sum(size_of(self.inputs[each]) for each in (*found, rv))
            # Tuning holds a matrix of curvatures for each item.
            if count > MOST_SHARED or self.law.n * (count + self.coordinates.count) ** 2 > 1e7:
                break
            others = set(self.entered_by([rv])) - {rv}
            is_ours = is_part_of_clusters(rv) or rv in children
            if value.dtype == "float64" and not is_ours and others and others.issubset(children):
                found += [rv] * is_cheap([self.logps[f] for f in (rv, *others)], value, clusters)
        return found

    def compile_clusters(
        self, shared: Sequence[TensorVariable] = ()
    ) -> tuple[CompiledDensity, bool]:
        """Return the density of the labels and atoms, and whether slots are interchangeable.

        It is that of the ``shared`` variables too, which it reads from its one changing input.
        """
        inputs = [self.inputs[rv] for rv in shared]
        logps = self._guarded([*self.atoms, *self.children(), *shared], self.atoms)
        terms, ownership = self.own_terms(logps, shared=inputs)
        packing = Coordinates(inputs, 1)
        point = {**self.point, SHARED: packing.pack(self.point, None).ravel()}
        vector = input_like(SHARED, point[SHARED], "float64")
        parts = [vector[block.rows].reshape(block.shape) for block in packing.blocks]
        graphs = rebuild([term.logp for term in terms], dict(zip(inputs, parts, strict=True)))
        terms = [term._replace(logp=graph) for term, graph in zip(terms, graphs, strict=True)]
        density = CompiledDensity(terms, self.labels, self.coordinates, point, [SHARED])
        return density, ownership.is_symmetric

    def hyperparameters(self) -> list[TensorVariable]:
        """Return the free variables of the base measure, other than those of partitions."""
        others = (rv for rv in self.inputs if not is_part_of_clusters(rv))
        return [rv for rv in others if not set(self.entered_by([rv])).isdisjoint(self.atoms)]

    def compile_hyperparameters(self) -> tuple[CompiledDensity, Coordinates]:
        """Return their density with the atoms of empty slots integrated out, as one slot's."""
        variables = self.hyperparameters()
        inputs = [self.inputs[rv] for rv in variables]
        logps = self._guarded(self.entered_by(variables), variables)
        point = {**self.point, OCCUPIED: np.ones(self.law.n_slots, bool)}
        occupied = input_like(OCCUPIED, point[OCCUPIED], "bool")
        totals = []
        for rv, logp in logps.items():
            terms = split_into_terms(logp, inputs)
            totals += self._occupied_only(terms, occupied) if rv in self.atoms else terms
        total = Term(pt.add(0.0, *(term.sum() for term in totals)), np.zeros((), int))
        no_items = pt.tensor("no items", dtype="int64", shape=(0,))
        coordinates = Coordinates(inputs, 1)
        return CompiledDensity([total], no_items, coordinates, point), coordinates

    def _occupied_only(
        self, terms: list[TensorVariable], occupied: TensorVariable
    ) -> list[TensorVariable]:
        """Drop from the atoms' density the elements that belong to empty slots."""
        ownership = Ownership(terms, self.labels, self.law.n_slots, self.slots(), self.point)
        counts = pt.concatenate([pt.ones(1, "bool"), occupied])
        places = [np.maximum(ownership[term] - self.law.n + 1, 0) for term in terms]
        return [pt.switch(counts[p], term, 0.0) for p, term in zip(places, terms, strict=True)]

    def slots(self) -> dict[Variable, np.ndarray]:
        """Return the owners of the atoms' elements."""
        slots = self.law.n + np.arange(self.law.n_slots)
        return {self.inputs[rv]: on_axis(slots, self.inputs[rv].ndim) for rv in self.atoms}

    def _guarded(
        self, factors: Sequence[TensorVariable], moved: Sequence[TensorVariable]
    ) -> dict[TensorVariable, TensorVariable]:
        """Keep discrete values that are outside their support from being used, say as indices."""
        logps = {rv: self.logps[rv] for rv in factors}
        for rv in moved:
            if not (value := self.inputs[rv]).dtype.startswith("float"):
                logp = split_into_terms(logps[rv], [value])[0]
                is_valid = pt.shape_padright(logp > -np.inf, value.ndim - logp.ndim)
                start = self.point[value.name][:1] if rv in self.atoms else self.point[value.name]
                safe = {value: pt.switch(is_valid, value, start).astype(value.dtype)}
                others = [other for other in factors if other is not rv]
                logps.update(zip(others, rebuild([logps[o] for o in others], safe), strict=True))
        return logps
