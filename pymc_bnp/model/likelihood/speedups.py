"""Rewrites that make a likelihood cheaper to evaluate again and again."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Apply, Op, Variable
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.tensor import TensorVariable
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise

from pymc_bnp._numba.jit import inlined
from pymc_bnp._numba.snapshot import OPTIONS, fingerprint
from pymc_bnp.compat import ADVANCED_GATHERS
from pymc_bnp.model.likelihood import special

_FUNCTIONS = {"exp": special.exp, "log": special.log, "log1p": special.log1p}
_LOOPED = {ps.GammaLn: special.gammaln, ps.Sigmoid: special.sigmoid, ps.Softplus: special.softplus}


class _Vectorizable(ps.UnaryScalarOp):
    """A function of ``_FUNCTIONS``, on doubles."""

    __props__ = ("name",)
    output_types_preference = None  # the rewrites of PyTensor 2 read it

    def __init__(self, name: str) -> None:
        self.name = name

    def output_types(self, types: Any) -> Any:
        return types

    def impl(self, x: float) -> float:
        return getattr(np, self.name)(x)

    def c_code(self, node: Apply, name: str, inputs: Any, outputs: Any, sub: Any) -> str:
        # PyTensor 2 fuses only the Ops that have this.
        return f"{outputs[0]} = {self.name}({inputs[0]});"


@register_funcify_and_cache_key(_Vectorizable)
def _funcify(op: _Vectorizable, **kwargs: Any) -> tuple[Any, str]:
    function = _FUNCTIONS[op.name]
    compiled = numba_njit(function, forceinline=True, **OPTIONS)
    return compiled, op.name + fingerprint(function)


class _Looped(Op):
    """A function in a loop of its own, since it is too long to vectorise when fused with others."""

    __props__ = ("function",)

    def __init__(self, function: ps.ScalarOp) -> None:
        self.function = function

    def make_node(self, x: TensorVariable) -> Apply:
        return Apply(self, [x], [x.type()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        outputs[0][0] = np.vectorize(self.function.impl, [float])(inputs[0])


@register_funcify_and_cache_key(_Looped)
def _funcify_looped(op: _Looped, **kwargs: Any) -> tuple[Any, str]:
    function = _LOOPED[type(op.function)]

    def loop(x: np.ndarray) -> np.ndarray:
        flat, values = x.ravel(), np.empty(x.size)
        for i in range(x.size):
            values[i] = function(flat[i])
        return values.reshape(x.shape)

    return numba_njit(loop, **OPTIONS), function.__name__ + fingerprint(loop)


class _Take(Op):
    """``table[index]`` or ``table[rows, columns]``, for up to two axes and vectors of indices."""

    __props__ = ()

    def make_node(self, table: TensorVariable, *indices: TensorVariable) -> Apply:
        shape = (*indices[0].type.shape, *table.type.shape[len(indices) :])
        return Apply(self, [table, *indices], [table.type.clone(shape=shape)()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        outputs[0][0] = inputs[0][tuple(inputs[1:])]


@inlined
def _check(index: np.ndarray, length: int) -> None:
    """Check all indices in a loop of their own, which unlike a check at each look-up vectorises."""
    low = high = 0
    for i in range(len(index)):
        low, high = min(low, index[i]), max(high, index[i])
    if len(index) and (low < -length or high >= length):
        raise IndexError("An index in the likelihood is out of range.")


def _take_elements(table: np.ndarray, index: np.ndarray) -> np.ndarray:
    _check(index, len(table))
    taken = np.empty(len(index), table.dtype)
    for i in range(len(index)):
        taken[i] = table[index[i]]
    return taken


def _take_rows(table: np.ndarray, index: np.ndarray) -> np.ndarray:
    _check(index, len(table))
    taken = np.empty((len(index), table.shape[1]), table.dtype)
    for i in range(len(index)):
        row = index[i]
        for j in range(table.shape[1]):
            taken[i, j] = table[row, j]
    return taken


def _take_cells(table: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    _check(rows, table.shape[0])
    _check(columns, table.shape[1])
    taken = np.empty(len(rows), table.dtype)
    for i in range(len(rows)):
        taken[i] = table[rows[i], columns[i]]
    return taken


@register_funcify_and_cache_key(_Take)
def _funcify_take(op: _Take, node: Apply, **kwargs: Any) -> tuple[Any, str]:
    function: Any = _take_elements if node.inputs[0].ndim == 1 else _take_rows
    function = _take_cells if len(node.inputs) == 3 else function
    return numba_njit(function), function.__name__ + fingerprint(function)


def with_faster_ops(node: Apply, inputs: list[Variable]) -> Sequence[Variable] | None:
    """A rule for `rebuild`: use plain lookups, and functions that a loop can vectorise."""
    if (_is_lookup(node) or _is_lookup(node, 2)) and inputs[0].ndim <= 2:
        return [_Take()(*inputs)]
    scalar_op = node.op.scalar_op if isinstance(node.op, Elemwise) else None
    if type(scalar_op) in (ps.Exp, ps.Log, ps.Log1p) and inputs[0].dtype == "float64":
        return [Elemwise(_Vectorizable(type(scalar_op).__name__.lower()))(*inputs)]
    if type(scalar_op) in _LOOPED and inputs[0].dtype == "float64" and inputs[0].ndim:
        return [_Looped(scalar_op)(*inputs)]
    return None


def before_lookups(node: Apply, inputs: list[Variable]) -> Sequence[Variable] | None:
    """A rule for `rebuild`: turn ``f(table[index])`` into ``f(table)[index]``, which is shorter.

    A logarithm or a Cholesky factor is then taken once for each slot, not for each row.
    """
    op = node.op
    keeps_rows = (
        isinstance(op, Elemwise)
        or (isinstance(op, Blockwise) and op.batch_ndim(node) > 0)
        or (isinstance(op, DimShuffle) and op.new_order[:1] == (0,))
        or (isinstance(op, CAReduce) and op.axis is not None and 0 not in op.axis)
    )
    lookups = [v for v in inputs if v.ndim and not v.type.broadcastable[0]] if keeps_rows else []
    if not lookups or not all(map(_is_long_lookup, lookups)):
        return None
    tables, indices = zip(*(lookup.owner.inputs for lookup in lookups), strict=True)
    if len(set(indices)) > 1 or len({table.type.shape[0] for table in tables}) > 1:
        return None
    short = op.make_node(*(v.owner.inputs[0] if v in lookups else v for v in inputs))
    return [output[indices[0]] for output in short.outputs]


def _is_lookup(node: Apply, n_axes: int = 1) -> bool:
    """Tell whether a node indexes the first axes by equally long vectors of integers."""
    indices, axes = node.inputs[1:], tuple(range(n_axes))
    is_gather = isinstance(node.op, ADVANCED_GATHERS) and len(indices) == n_axes
    if not is_gather or getattr(node.op, "idx_list", axes) != axes:
        return False
    if not all(getattr(v, "ndim", 0) == 1 and v.dtype.startswith("int") for v in indices):
        return False
    return n_axes == 1 or indices[0].type.shape == indices[1].type.shape != (None,)


def _is_long_lookup(variable: Variable) -> bool:
    if not (variable.owner and _is_lookup(variable.owner)):
        return False
    table, index = variable.owner.inputs
    return 1 < (table.type.shape[0] or 0) < (index.type.shape[0] or 0)
