"""A model's likelihood, applied to rows that it has not seen.

The graph keeps the shapes that it was written with. Each new row takes the place of one item, in
all the rows that the item has, so no graph needs to be resized.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pytensor.graph import Variable, ancestors
from pytensor.tensor import TensorVariable

from pymc_bnp.model.likelihood.compiled import CompiledDensity, Term
from pymc_bnp.model.likelihood.graphs import (
    Interpreted,
    Simulator,
    input_like,
    rebuild,
    with_dims_of,
)
from pymc_bnp.model.likelihood.latents import ItemReading, public_name
from pymc_bnp.model.likelihood.lifetimes import uncensored
from pymc_bnp.model.likelihood.ownership import CouplingError, Ownership, on_axis
from pymc_bnp.model.likelihood.reading import Reading
from pymc_bnp.model.likelihood.terms import without_checks
from pymc_bnp.parameters import without_dims
from pymc_bnp.samplers.general.density import score_labelings

Arrays = dict[str, np.ndarray]


def _whole(rv: TensorVariable) -> TensorVariable:
    """Return a variable's law before any of its values were masked, where it survives."""
    return rv.owner.inputs[0] if isinstance(rv.owner.op, PartialObservedRV) else rv


def example_of(reading: Reading, rv: TensorVariable) -> np.ndarray:
    """Return a variable's rows in the fit, with any gaps filled."""
    name, is_masked = public_name(rv, reading.model), _whole(rv) is not rv
    if rv.ndim != reading.model[name].ndim and not is_masked:
        raise NotImplementedError(
            f"New rows of {name} are out of reach: imputation has flattened its columns."
        )
    graphs = reading.on_inputs(reading.in_values([reading.model[name] if is_masked else rv]))
    return Interpreted(graphs)(reading.point)[0]


class NewRows:
    """The joint law of ``variables`` in a new item, given new values of some ``pm.Data``.

    ``variables`` has parents first. ``derived`` are functions of them, such as a non-centred
    effect. Those named in ``lifetimes`` lose their censoring, unless new limits are given.
    """

    def __init__(
        self,
        reading: ItemReading,
        variables: Sequence[TensorVariable],
        covariates: Sequence[str],
        lifetimes: Collection[str] = (),
        derived: Mapping[str, TensorVariable] | None = None,
    ) -> None:
        self.reading, model = reading, reading.model
        self.variables = {public_name(rv, model): rv for rv in variables}
        self.derived = dict(derived or {})
        self.laws = {
            name: uncensored(_whole(rv), covariates) if name in lifetimes else _whole(rv)
            for name, rv in self.variables.items()
        }
        self.examples: Arrays = {}
        """For each variable and covariate, an array like that of the fit, with its rows first."""
        self.inputs: dict[str, TensorVariable] = {}
        self.data: dict[Variable, Variable] = {}
        self._owners: Arrays = {}
        self._row_maps = [np.arange(reading.law.n)]
        for name, rv in self.variables.items():
            self._add_variable(name, rv)
        for name, graph in self.derived.items():
            self._add_owners(name, self._restated(graph))
        for name in covariates:
            self._add_covariate(name)
        names = [*self.variables, *self.derived]
        self.items = np.flatnonzero(np.all([self._counts(name) for name in names], axis=0))
        """Those whose place a new row can take."""
        if not len(self.items):
            raise ValueError(f"No item has all of {names}.")
        self._terms(pm.logp)
        for name, graph in self.derived.items():
            self._check_nothing_else_varies(name, self._ownership(self._restated(graph))[0])
        self._compiled = cache(self._compile)

    def axis(self, name: str) -> int:
        """Return the axis of a variable that runs over its rows."""
        along = self.reading.latents.get(self.variables[name])
        return along.axis if along else 0

    def value(self, name: str) -> TensorVariable:
        """Return a variable's input, laid out as the variable is."""
        return pt.moveaxis(self.inputs[name], 0, self.axis(name))

    def is_per_item(self, name: str) -> bool:
        """Tell whether an item has one value of a variable or covariate, however many rows."""
        return bool(self._counts(name).max() == 1)

    def _add_variable(self, name: str, rv: TensorVariable) -> None:
        self.examples[name] = np.moveaxis(example_of(self.reading, rv), self.axis(name), 0)
        self.inputs[name] = input_like(f"new {name}", self.examples[name], rv.dtype)
        if along := self.reading.latents.get(rv):
            self._owners[name] = along.owners
            self._row_maps.append(along.owners)
        else:
            self._add_owners(name, without_checks(self._factor(name, pm.logp))[0])

    def _ownership(self, graph: TensorVariable) -> tuple[Ownership, np.ndarray]:
        reading = self.reading
        sources = {**reading.slots(), **self._sources()}
        ownership = Ownership([graph], reading.labels, reading.law.n_slots, sources, self._point)
        return ownership, ownership[graph]

    def _add_owners(self, name: str, graph: TensorVariable) -> None:
        ownership, owners = self._ownership(graph)
        self._row_maps += ownership.row_maps()
        rows = owners.reshape(len(owners), -1) if owners.ndim else np.empty((0, 1))
        if not rows.size or np.any(rows != rows[:, :1]) or rows.max() >= self.reading.law.n:
            raise ValueError(f"The first axis of {name} must run over rows, each of one item.")
        self._owners[name] = rows[:, 0]

    def _add_covariate(self, name: str) -> None:
        data = self.reading.model[name]
        example = np.asarray(self.reading.data.get(name, data.get_value()), data.dtype)
        choices = [*self._owners.values(), *self._row_maps]
        if not (fitting := [rows for rows in choices if rows.shape == example.shape[:1]]):
            raise ValueError(
                f"covariates: the first axis of {name!r} does not run over the rows of "
                f"{', '.join(self.derived or self.variables)}. To ask about another variable, name "
                "it with column=."
            )
        self.examples[name], self._owners[name] = example, fitting[0]
        self.inputs[name] = self.data[data] = input_like(f"new {name}", example, data.dtype)

    def _counts(self, name: str) -> np.ndarray:
        return np.bincount(self._owners[name] + 1, minlength=self.reading.law.n + 1)[1:]

    def _sources(self) -> dict[Variable, np.ndarray]:
        known = ((name, each) for name, each in self.inputs.items() if name in self._owners)
        return {each: on_axis(self._owners[name], each.ndim) for name, each in known}

    @property
    def _point(self) -> dict[str, Any]:
        examples = {self.inputs[name].name: value for name, value in self.examples.items()}
        return {**self.reading.point, **examples}

    def _values(self, but: str = "") -> dict[Variable, Variable]:
        return {
            rv: with_dims_of(rv, self.value(name))
            for name, rv in self.variables.items()
            if name != but and name in self.inputs and _whole(rv) is rv
        }

    def _restated(self, graph: TensorVariable) -> TensorVariable:
        reading = self.reading
        return reading.on_inputs(reading.in_values([graph], self._values()), self.data)[0]

    def _factor(self, name: str, function: Callable[..., Any]) -> TensorVariable:
        """Return a function such as ``pm.logp`` of one variable's new values."""
        reading, law = self.reading, self.laws[name]
        parameters = reading.in_values(law.owner.inputs, self._values(but=name))
        node = law.owner.clone_with_new_inputs(parameters, False)
        value = with_dims_of(law, self.value(name))
        factor = function(node.outputs[law.index], value, warn_rvs=False)
        return reading.on_inputs([factor], self.data)[0]

    def _terms(self, function: Callable[..., Any]) -> list[Term]:
        """Return terms whose sum, for an item, is the density of one row of each variable."""
        terms = []
        for name, rv in self.variables.items():
            factor = {rv: self._factor(name, function)}
            try:
                found, ownership = self.reading.own_terms(factor, self._sources(), self._point)
            except CouplingError as error:
                raise ValueError(f"covariates must enter {name} row by row. {error}") from None
            self._check_nothing_else_varies(name, ownership)
            shares = 1 / np.maximum(self._counts(name), 1)
            terms += [Term(logp * shares[owners], owners) for logp, owners in found]
        return terms

    def _check_nothing_else_varies(self, name: str, ownership: Ownership) -> None:
        lengths = set(map(len, self._row_maps))
        for variable, value in ownership.bystanders.items():
            value = np.asarray(value)
            axes = [axis for axis, length in enumerate(value.shape) if length in lengths]
            if any(np.any(value != value.take([0], axis)) for axis in axes[:1]):
                roots = (v for v in ancestors([variable]) if v.owner is None and v.name)
                names = [v.name for v in roots if lengths & set(getattr(v.type, "shape", ()))]
                raise ValueError(
                    f"The law of {name} differs between rows through "
                    f"{', '.join(names) or 'an unnamed array'}. Give its new values as "
                    "covariates={name: values}. For that, it must be a pm.Data of the model."
                )

    def place(self, rows: Mapping[str, np.ndarray], held: np.ndarray) -> Arrays:
        """Return the inputs in which each item's rows are copies of the new row that it holds."""
        return {self.inputs[name].name: rows[name][held[..., self._owners[name]]] for name in rows}

    def batches(self, n_rows: int) -> Iterator[np.ndarray]:
        """Yield the new row that each item holds. A small batch is repeated to fill the items."""
        width, held = min(n_rows, len(self.items)), np.zeros(self.reading.law.n, int)
        held[self.items] = np.arange(len(self.items)) % width
        return (np.minimum(start + held, n_rows - 1) for start in range(0, n_rows, width))

    def _compile(self, function: Callable[..., Any]) -> CompiledDensity:
        changing = [variable.name for variable in self.inputs.values()]
        reading, terms = self.reading, self._terms(function)
        return CompiledDensity(terms, reading.labels, reading.coordinates, self._point, changing)

    def score(
        self,
        function: Callable[..., Any],
        point: Mapping[str, Any],
        slots: np.ndarray,
        rows: Arrays,
    ) -> np.ndarray:
        """Return the (slot, row) values of a function such as ``pm.logp``, in one draw."""
        compiled, n_rows = self._compiled(function), max(map(len, rows.values()))
        width = min(n_rows, len(self.items))
        copies = min(len(self.items) // width, len(slots))
        items, calls = self.items[: copies * width], -(-len(slots) // copies)
        places = np.arange(calls * copies).reshape(calls, copies)
        labelings = np.zeros((calls, self.reading.law.n), np.int64)
        labelings[:, items] = slots.take(places, mode="wrap").repeat(width, axis=1)
        atoms, blocks = self.reading.coordinates.pack(point, None), []
        compiled.at(point)
        for held in self.batches(n_rows):
            table = score_labelings(compiled.changed(self.place(rows, held)), labelings, atoms)
            blocks.append(table.take(items, axis=1).reshape(-1, width))
        return np.concatenate(blocks, axis=1)[: len(slots), :n_rows]

    def fixed(self) -> dict[Variable, Variable]:
        """Return the values of the model's other random variables."""
        others = [rv for rv in self.reading.model.basic_RVs if rv not in self.variables.values()]
        return dict(zip(others, self.reading.in_values(others), strict=True))

    def outputs(self, names: Sequence[str], given: Mapping[Variable, Variable]) -> list[Variable]:
        """Return graphs with their rows first, where ``given`` replaces every random variable."""
        graphs = [
            rebuild([self.derived[name]], given)[0]
            if name in self.derived
            else pt.moveaxis(without_dims(given[self.variables[name]]), self.axis(name), 0)
            for name in names
        ]
        return self.reading.on_inputs(graphs, self.data)

    def first_rows(self, name: str) -> np.ndarray:
        """Return the first row that each of `items` has in a variable."""
        items, firsts = np.unique(self._owners[name], return_index=True)
        return firsts[np.searchsorted(items, self.items)]


class NewDraws:
    """Draws the variables of a law, and what is derived from them."""

    def __init__(self, law: NewRows) -> None:
        self.law = law
        self._first_rows = {name: law.first_rows(name) for name in [*law.variables, *law.derived]}
        self._per_item = tuple(filter(law.is_per_item, law.variables))
        self._simulator = cache(self._compile)

    def __call__(
        self,
        point: Mapping[str, Any],
        slots: np.ndarray,
        covariates: Arrays,
        rng: np.random.Generator,
        leaders: np.ndarray | None = None,
    ) -> Arrays:
        """Draw rows whose clusters are in ``slots``. ``leaders`` are their subjects' first rows."""
        drawn = self._draw(point, slots, covariates, (), rng)
        if leaders is None or not self._per_item:
            return drawn
        shared = {name: drawn[name][leaders] for name in self._per_item}
        return self._draw(point, slots, covariates | shared, self._per_item, rng)

    def _compile(self, held: tuple[str, ...]) -> Simulator:
        law, given = self.law, self.law.fixed()
        for name, rv in law.variables.items():
            given[rv] = law.value(name) if name in held else rebuild([law.laws[name]], given)[0]
        return Simulator(law.outputs(list(self._first_rows), given))

    def _draw(
        self,
        point: Mapping[str, Any],
        slots: np.ndarray,
        known: Arrays,
        held: tuple[str, ...],
        rng: np.random.Generator,
    ) -> Arrays:
        law, width, parts = self.law, min(len(slots), len(self.law.items)), []
        for rows in law.batches(len(slots)):
            values = {**point, **law.place(known, rows), law.reading.labels.name: slots[rows]}
            parts += self._simulator(held)(values, rng, 1)
        return {
            name: np.concatenate([part[i][rows[:width]] for part in parts])[: len(slots)]
            for i, (name, rows) in enumerate(self._first_rows.items())
        }
