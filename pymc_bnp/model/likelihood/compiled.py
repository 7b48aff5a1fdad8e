"""Terms of a log density, compiled into the C function that the engine calls."""

import math
import pickle
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable, rewrite_graph
from pytensor.tensor import TensorType, TensorVariable

from pymc_bnp._numba.linking import Density, link
from pymc_bnp.compat import numba_function
from pymc_bnp.model.likelihood.coordinates import Coordinates
from pymc_bnp.model.likelihood.graphs import Interpreted, free_inputs, nodes, rebuild
from pymc_bnp.model.likelihood.speedups import before_lookups, with_faster_ops
from pymc_bnp.samplers.general.density import evaluate

LONGEST_SHAPE = 8


class Term(NamedTuple):
    """An array of log densities, and for each element, the item or slot that it belongs to."""

    logp: TensorVariable
    owners: np.ndarray


class CompiledDensity:
    """The sum of ``terms`` by owner, as a function of the labels and of ``coordinates``.

    Whatever depends on neither is computed outside the compiled function, by `at`. That saves
    repeating it, and lets PyTensor's cache serve the same model with other data. Inputs named in
    ``changing`` are passed straight in instead.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        labels: TensorVariable,
        coordinates: Coordinates,
        point: Mapping[str, Any],
        changing: Sequence[str] = (),
    ) -> None:
        self._n_items, self._coordinates = labels.type.shape[0], coordinates
        self.size = max(self._n_items, *(term.owners.size for term in terms), 1)
        """The length of the longest term, as a measure of what one evaluation costs."""
        terms = _grouped(terms)
        moved, outputs = self._in_engine_layout([term.logp for term in terms], labels)
        with pytensor.config.change_flags(cxx=""):  # or folding constants would call a compiler
            outputs = rewrite_graph(outputs, include=("canonicalize", "stabilize"))
            outputs = rebuild(outputs, {}, before_lookups)
            direct = [v for v in free_inputs(outputs) if v.name in changing]
            outside = _frontier(outputs, [*moved, *direct])
            stand_ins = {variable: variable.type() for variable in outside}
            outputs = rebuild(outputs, stand_ins, with_faster_ops)
            outputs = [pt.cast(output, "float64") for output in outputs]
            inputs = [*moved, *direct, *stand_ins.values()]
            self._function = pytensor.function(
                inputs, outputs, mode="NUMBA", on_unused_input="ignore"
            )
        self._rows = [variable.type.shape for variable in moved[1:]]
        values = [np.asarray(point[v.name], v.dtype) for v in direct] + Interpreted(outside)(point)
        self._buffers = [np.array(value, order="C") for value in values]
        self._direct = [variable.name for variable in direct]
        self._stale = [len(direct) + i for i, v in enumerate(outside) if free_inputs([v])]
        self._recompute = Interpreted([outside[i - len(direct)] for i in self._stale])
        last = self._n_items + coordinates.n_slots
        self._owners = [np.where(term.owners < 0, last, term.owners).ravel() for term in terms]

    def _in_engine_layout(
        self, outputs: list[Variable], labels: TensorVariable
    ) -> tuple[list[Variable], list[Variable]]:
        named = {variable.name: variable for variable in free_inputs(outputs)}
        moved, replace = [labels], {}
        for block in self._coordinates.blocks:
            rows, value = self._coordinates.symbolic(block)
            moved.append(rows)
            if block.name in named:
                replace[named[block.name]] = value
        # Rewriting works in place, on nodes that other graphs share.
        return moved, pytensor.graph.clone_replace(rebuild(outputs, replace))

    def at(self, point: Mapping[str, Any]) -> Density:
        """Set the other variables of the model, and return the function for the engine."""
        if self._stale:
            for index, value in zip(self._stale, self._recompute(point), strict=True):
                self._buffers[index][...] = value
        return self._linked[0]

    def changed(self, values: Mapping[str, Any]) -> Density:
        """Set the ``changing`` inputs, and return the function for the engine."""
        for buffer, name in zip(self._buffers, self._direct, strict=False):
            buffer[...] = values[name]
        return self._linked[0]

    def buffer(self, name: str) -> np.ndarray:
        """Return the array that holds a ``changing`` input. The function sees any edit to it."""
        return self._buffers[self._direct.index(name)]

    def terms(self, labels: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        """Evaluate from Python, at the point last set: return the items' terms, then the slots'."""
        density = self._linked[0]
        return evaluate(density, labels.astype(np.int64), np.ascontiguousarray(atoms))[:-1].copy()

    @cached_property
    def _linked(self) -> tuple[Density, Any]:
        graph, shape = numba_function(self._function), (self._n_items, self._coordinates.n_slots)
        try:
            with warnings.catch_warnings():
                # It is about the layouts that PyTensor chose, which a user cannot change.
                warnings.filterwarnings("ignore", ".*is faster on contiguous arrays")
                return link(graph, *shape, self._rows, self._buffers, self._owners)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise OSError(
                f"PyTensor's cache in {pytensor.config.base_compiledir} is damaged or cannot be "
                "written. Delete that folder, or set PYTENSOR_FLAGS=numba__cache=False."
            ) from error

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_linked"}


def _grouped(terms: Sequence[Term]) -> list[Term]:
    """Return vectors, in as few terms as adding up within an owner allows."""
    groups: dict[bytes, Term] = {}
    for logp, owners in terms:
        if not owners.size:
            continue
        same = [a for a in range(owners.ndim) if np.all(owners == owners.take([0], a))]
        owners = owners[tuple(0 if a in same else slice(None) for a in range(owners.ndim))].ravel()
        logp = (logp.sum(axis=same) if same else logp).flatten()
        if (key := owners.tobytes()) in groups:
            logp = groups[key].logp + logp
        groups[key] = Term(logp, owners)
    return list(groups.values())


def _frontier(outputs: Sequence[Variable], moved: Sequence[Variable]) -> list[Variable]:
    """Return the arrays that do not depend on ``moved``, but feed something that does."""
    inside, operands = set(moved), list(outputs)
    for node in nodes(outputs):
        if not inside.isdisjoint(node.inputs):
            inside.update(node.outputs)
            operands += node.inputs
    found = {}
    for variable in operands:
        if variable in inside or _is_literal(variable):
            continue
        if isinstance(variable.type, TensorType):
            found[variable] = True
        elif variable.owner:
            operands += variable.owner.inputs
    return list(found)


def _is_literal(variable: Variable) -> bool:
    """Tell whether a constant is a number or a shape, which rewrites need to see."""
    if not isinstance(variable, Constant) or not isinstance(variable.type, TensorType):
        return False
    is_shape = variable.ndim == 1 and variable.dtype == "int64"
    return math.prod(variable.data.shape) <= (LONGEST_SHAPE if is_shape else 1)
