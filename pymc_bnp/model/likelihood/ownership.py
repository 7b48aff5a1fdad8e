"""A proof that a likelihood treats the items one by one.

Each element of each array in the graph gets an owner: the one item whose label it depends on, the
one slot whose atoms it depends on, or nobody. Indexing by a label passes an element from its slot
to the item. If an Op would give an element two owners, or is not known well enough to tell, the
model is refused. The proof follows the structure of the graph, so that it holds for all values.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.ops import DeepCopyOp, TypeCastingOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, extra_ops, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Argmax, Dot
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.sort import ArgSortOp, SortOp
from pytensor.tensor.special import LogSoftmax, Softmax

from pymc_bnp.compat import GATHERS, SCATTERS
from pymc_bnp.model.likelihood.graphs import (
    SIZED_BY_VALUES,
    Interpreted,
    dependents,
    expand_subgraphs,
    free_inputs,
    nodes,
)

NOBODY = -1

_COPIES = (TypeCastingOp, DeepCopyOp, CheckAndRaise, basic.ScalarFromTensor, basic.TensorFromScalar)
_REARRANGES = (
    DimShuffle,
    basic.Alloc,
    basic.ExtractDiag,
    basic.Join,
    basic.Split,
    extra_ops.Repeat,
    Reshape,
    SpecifyShape,
    JoinDims,
    SplitDims,
)
_ALONG_AXES = (CAReduce, Argmax, extra_ops.CumOp, Softmax, LogSoftmax, SortOp, ArgSortOp)


class CouplingError(ValueError):
    """An element of an array depends on more than one item or slot."""


def on_axis(vector: np.ndarray, ndim: int, axis: int = 0) -> np.ndarray:
    """Shape a vector to broadcast along one axis of an array."""
    return vector.reshape((-1,) + (1,) * (ndim - axis - 1))


class Ownership:
    """The owners of the elements of some graphs. Items come first, then slots from ``n_items``.

    ``sources`` maps inputs to the owners of their elements, and ``point`` the names of all inputs
    to values, of which only shapes and fixed indices matter.
    """

    def __init__(
        self,
        outputs: Sequence[Variable],
        labels: Variable,
        n_slots: int,
        sources: Mapping[Variable, np.ndarray],
        point: Mapping[str, Any],
    ) -> None:
        self.n_items, self.n_slots = labels.type.shape[0], n_slots
        self.is_symmetric = True
        """Whether the graphs read so far ignore which slot a cluster has."""
        self.bystanders: dict[Variable, Any] = {}
        """The values of the arrays without owners that enter an item's arithmetic."""
        self._graphs = dict(zip(outputs, expand_subgraphs(outputs), strict=True))
        graphs = list(self._graphs.values())
        self._owners = {labels: np.arange(self.n_items), **sources}
        self._labels = {labels}
        self._positional: set[Variable] = set()
        self._varying = dependents(graphs, free_inputs(graphs))
        # Zeros are valid indices even into an array that is too short.
        self._values = _evaluate_all(graphs, {**point, labels.name: np.zeros(self.n_items)})

    def __getitem__(self, output: Variable) -> np.ndarray:
        graph = self._graphs[output]
        for node in nodes([graph], self._owners):
            if not isinstance(node.op, Shape | Shape_i) and self._any_owned(node.inputs):
                self._visit(node)
        self.is_symmetric &= graph not in self._labels
        return self._of(graph)

    def row_maps(self) -> list[np.ndarray]:
        """Return, for each axis of an array that runs over items' rows, the item of each row."""
        found = {}
        for variable in filter(self._values.__contains__, self._owners):
            owners = np.where(self._of(variable) < self.n_items, self._of(variable), NOBODY)
            for axis in range(owners.ndim):
                rows = np.moveaxis(owners, axis, 0).reshape(owners.shape[axis], -1).max(axis=1)
                if np.any(rows != rows[0]):
                    found[rows.tobytes()] = rows
        return list(found.values())

    def _any_owned(self, variables: Iterable[Variable]) -> bool:
        return any(variable in self._owners for variable in variables)

    def _value(self, variable: Any) -> Any:
        return variable.data if isinstance(variable, Constant) else self._values[variable]

    def _of(self, variable: Variable) -> np.ndarray:
        return np.broadcast_to(self._owners.get(variable, NOBODY), np.shape(self._value(variable)))

    def _visit(self, node: Apply) -> None:
        try:
            owners, moved = self._apply_rule(node)
        except CouplingError as error:
            raise CouplingError(f"{node.op} {error}") from None
        # A label that is only moved about is still a label. Any other use sees its number.
        if moved and self._labels.issuperset(moved):
            self._labels.update(node.outputs)
        elif not self._labels.isdisjoint(moved or node.inputs) and not _is_fill(node):
            self.is_symmetric = False
        if not isinstance(node.op, GATHERS) and np.max(owners[0], initial=-1) < self.n_items:
            operands = node.inputs[:2] if isinstance(node.op, SCATTERS) else node.inputs
            self.bystanders |= {v: self._value(v) for v in operands if v not in self._owners}
        for output, found in zip(node.outputs, owners, strict=True):
            if np.any(found != NOBODY):
                self._owners[output] = found
                if self._singles_out_slots(node, self._of(output)):
                    self._positional.add(output)

    def _apply_rule(self, node: Apply) -> tuple[Sequence[np.ndarray], Sequence[Variable]]:
        """Return the owners of a node's outputs, and the inputs whose elements it only moves."""
        op, inputs = node.op, node.inputs
        if isinstance(op, GATHERS):
            return [self._gather(node)], inputs[:1]
        if isinstance(op, SCATTERS):
            return [self._scatter(node)], ()
        if isinstance(op, _COPIES) or _keeps_integers(node):
            return [self._of(inputs[0])], inputs[:1]
        if isinstance(op, basic.MakeVector):
            return [np.array([self._of(variable) for variable in inputs])], inputs
        if isinstance(op, _REARRANGES):
            moved = [v for v in inputs if v.ndim] if isinstance(op, basic.Join) else inputs[:1]
            return self._rearrange(node, moved), moved
        if isinstance(op, Elemwise):
            read = inputs[1:] if _is_fill(node) else inputs
            return [self._merge(*map(self._of, read))] * len(node.outputs), ()
        if isinstance(op, _ALONG_AXES):
            return [self._along_axes(node)], ()
        if isinstance(getattr(op, "core_op", op), Dot):
            return [self._product(*map(self._of, inputs))], ()
        return self._blockwise(node), ()

    def _merge(self, *arrays: np.ndarray) -> np.ndarray:
        return self._collapse(np.stack(np.broadcast_arrays(*arrays)), 0)[0]

    def _collapse(self, owners: np.ndarray, axes: Any) -> np.ndarray:
        """Merge along some axes, which stay with length 1."""
        last = owners.max(axis=axes, keepdims=True, initial=NOBODY)
        self._check_agree(owners, last)
        return last

    def _check_agree(self, owners: np.ndarray, others: np.ndarray) -> None:
        clash = (owners != others) & (owners != NOBODY)
        if clash.any():
            first, second = (np.broadcast_to(a, clash.shape)[clash][0] for a in (owners, others))
            raise CouplingError(f"combines {self._describe(first)} with {self._describe(second)}")

    def _describe(self, owner: int) -> str:
        if owner < self.n_items:
            return f"item {owner}"
        return f"the atom of slot {owner - self.n_items}"

    def _check_fixed(self, variables: Iterable[Variable]) -> None:
        if not self._varying.isdisjoint(variables):
            raise CouplingError("has a shape or a position that changes from draw to draw")

    def _rearrange(self, node: Apply, moved: Sequence[Variable]) -> list[np.ndarray]:
        """Run the Op itself on the owners."""
        self._check_fixed(v for v in node.inputs if v not in moved)
        inputs = [v.type.clone(dtype="int64")() if v in moved else v for v in node.inputs]
        values = [self._of(v).copy() if v in moved else self._value(v) for v in node.inputs]
        results: list[list[Any]] = [[None] for _ in node.outputs]
        node.op.perform(node.op.make_node(*inputs), values, results)
        return [result for [result] in results]

    def _along_axes(self, node: Apply) -> np.ndarray:
        self._check_fixed(node.inputs[1:])
        axes = node.op.axis if hasattr(node.op, "axis") else int(self._value(node.inputs[1]))
        owners, [output] = self._of(node.inputs[0]), node.outputs
        merged = self._collapse(owners, tuple(axes) if isinstance(axes, list) else axes)
        if output.ndim == owners.ndim:
            return merged
        return merged.reshape(np.shape(self._value(output)) if merged.size > 1 else ())

    def _product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        rows = self._collapse(left, -1)
        if right.ndim == 1:
            return self._merge(rows[..., 0], self._collapse(right, 0)[0])
        merged = self._merge(rows, self._collapse(right, -2))
        return merged[0] if left.ndim == 1 else merged

    def _blockwise(self, node: Apply) -> list[np.ndarray]:
        """Assume the worst of an Op: that it combines all it is given, batches apart."""
        batch = node.op.batch_ndim(node) if isinstance(node.op, Blockwise) else 0
        owned = [self._of(variable) for variable in node.inputs if variable in self._owners]
        cores = [self._collapse(a, tuple(range(batch, a.ndim))) for a in owned]
        merged = self._merge(*(core.reshape(core.shape[:batch]) for core in cores))
        if isinstance(node.op, SIZED_BY_VALUES):
            self._check_fixed(node.inputs)
        return [merged.reshape(merged.shape + (1,) * (v.ndim - batch)) for v in node.outputs]

    def _indices(self, node: Apply, start: int) -> tuple[list[Any], list[Any]]:
        """Return the indices of a node as variables, and as values."""
        variables = node.inputs[start:]
        both = variables, [self._value(variable) for variable in variables]
        if hasattr(node.op, "idx_list"):
            both = tuple(subtensor.indices_from_subtensor(list(v), node.op.idx_list) for v in both)
        return list(both[0]), list(both[1])

    def _gather(self, node: Apply) -> np.ndarray:
        table = node.inputs[0]
        variables, values = self._indices(node, 1)
        owners, parts, axis = self._of(table), [], 0
        for place, (index, value) in enumerate(zip(variables, values, strict=True)):
            if isinstance(index, slice):
                self._check_fixed([index.start, index.stop, index.step])
            elif index in self._varying:
                if np.asarray(value).dtype.kind not in "iu":
                    self._check_fixed([index])
                if index in self._labels:
                    owners = self._release_slots(table, owners, axis)
                owners = np.broadcast_to(self._collapse(owners, axis), owners.shape)
                parts.append(_spread_index(self._of(index), owners.shape, axis, values, place))
            is_mask = np.asarray(value).dtype.kind == "b"
            axis += np.ndim(value) if is_mask else value is not None
        return self._merge(owners[tuple(values)], *parts)

    def _release_slots(self, table: Variable, owners: np.ndarray, axis: int) -> np.ndarray:
        """Free the elements that a label reaches only through their own slot."""
        if (length := owners.shape[axis]) < self.n_slots:
            raise ValueError(
                f"The labels run up to {self.n_slots - 1}, but index {table.name or 'an array'} of "
                f"length {length}. Give the Partition max_clusters={length}, or use bnp.Atoms."
            )
        is_own = owners == self._slots_along(owners.ndim, axis, length)
        self.is_symmetric &= bool(is_own.any()) and table not in self._positional
        return np.where(is_own, NOBODY, owners)

    def _slots_along(self, ndim: int, axis: int, length: int) -> np.ndarray:
        return self.n_items + on_axis(np.arange(length), ndim, axis)

    def _scatter(self, node: Apply) -> np.ndarray:
        self._check_fixed(node.inputs[2:])
        index = tuple(self._indices(node, 2)[1])
        old, new = self._of(node.inputs[0]), self._of(node.inputs[1])
        owners = old.copy()
        if node.op.set_instead_of_inc:
            owners[index] = new
        else:
            np.maximum.at(owners, index, new)
            self._check_agree(old, owners)
            self._check_agree(new, owners[index])
        return owners

    def _singles_out_slots(self, node: Apply, owners: np.ndarray) -> bool:
        """Tell whether a function of the atoms may treat one slot unlike another."""
        if owners.max() < self.n_items:
            return False
        if not self._positional.isdisjoint(node.inputs):
            return True
        if any(self._differs_by_slot(v) for v in node.inputs if v not in self._owners):
            return True
        for axis in np.flatnonzero(np.array(owners.shape) == self.n_slots):
            is_own = owners == self._slots_along(owners.ndim, int(axis), self.n_slots)
            if np.all(is_own.all(axis) | (owners == NOBODY).all(axis)):
                return False
        return True

    def _differs_by_slot(self, variable: Variable) -> bool:
        value = np.asarray(self._value(variable))
        return any(
            variable in self._varying or np.any(value != value.take([0], axis))
            for axis in np.flatnonzero(np.array(value.shape) == self.n_slots)
        )


def _is_fill(node: Apply) -> bool:
    """Tell whether a node reads only the shape of its first input."""
    return isinstance(getattr(node.op, "scalar_op", None), ps.Second)


def _keeps_integers(node: Apply) -> bool:
    scalar_op = node.op.scalar_op if isinstance(node.op, Elemwise) else None
    is_widening = isinstance(scalar_op, ps.Cast) and node.outputs[0].dtype in ("int32", "int64")
    return is_widening or isinstance(scalar_op, ps.Identity)


def _spread_index(
    owners: np.ndarray, table_shape: tuple[int, ...], axis: int, indices: list[Any], place: int
) -> np.ndarray:
    """Return, for each element gathered from a table, the owner of the index that picked it."""
    shape = (*table_shape[:axis], owners.size, *table_shape[axis + 1 :])
    table = np.broadcast_to(on_axis(owners, len(shape), axis), shape)
    positions = np.arange(owners.size).reshape(owners.shape)
    return table[(*indices[:place], positions, *indices[place + 1 :])]


def _evaluate_all(outputs: Sequence[Variable], point: Mapping[str, Any]) -> dict[Variable, Any]:
    variables = [*free_inputs(outputs), *(v for node in nodes(outputs) for v in node.outputs)]
    return dict(zip(variables, Interpreted(variables)(point), strict=True))
