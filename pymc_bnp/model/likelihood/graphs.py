"""Small tools for PyTensor graphs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.model.fgraph import deepcopy_shared_variable
from pymc.pytensorf import compile
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode, get_mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Apply, Constant, FunctionGraph, Variable, ancestors, rewrite_graph
from pytensor.graph.traversal import io_toposort
from pytensor.tensor import TensorVariable, basic, extra_ops, subtensor
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Reshape, Shape, Shape_i

from pymc_bnp.parameters import has_dims, without_dims

Rule = Callable[[Apply, list[Variable]], Sequence[Variable] | None]

SIZED_BY_VALUES = (basic.ARange, basic.AllocEmpty, basic.Eye, basic.Nonzero, extra_ops.Unique)


def nodes(outputs: Sequence[Variable], known: Iterable[Variable] = ()) -> list[Apply]:
    """Return the nodes between ``known`` and ``outputs``, each after those that feed it."""
    return io_toposort(list(known), list(outputs))


def dependents(outputs: Sequence[Variable], sources: Iterable[Variable]) -> set[Variable]:
    """Return the ``sources``, and the variables behind ``outputs`` that change with them."""
    found: set[Variable] = set(sources)
    resized: set[Variable] = set()
    for node in nodes(outputs):
        if found.isdisjoint(node.inputs):
            continue
        if isinstance(node.op, Shape | Shape_i):
            found.update(node.outputs if node.inputs[0] in resized else ())
            continue
        found.update(node.outputs)
        if not resized.isdisjoint(node.inputs) or not found.isdisjoint(_sizing_inputs(node)):
            resized.update(node.outputs)
    return found


def _sizing_inputs(node: Apply) -> Sequence[Variable]:
    """Return the inputs whose values, and not only whose shapes, decide the outputs' shapes."""
    if isinstance(node.op, SIZED_BY_VALUES):
        return node.inputs
    if isinstance(node.op, basic.Alloc | Reshape | extra_ops.Repeat | subtensor.Subtensor):
        return node.inputs[1:]
    if isinstance(node.op, subtensor.AdvancedSubtensor):
        return [index for index in node.inputs[1:] if getattr(index, "dtype", "") == "bool"]
    return []


def rebuild(
    outputs: Sequence[Variable], replace: Mapping[Variable, Variable], rule: Rule | None = None
) -> list[Variable]:
    """Copy a graph with some variables replaced. ``rule`` may give a node other outputs."""
    new = {old: with_dims_of(old, variable) for old, variable in replace.items()}
    for node in nodes(outputs, replace):
        inputs = [new.get(variable, variable) for variable in node.inputs]
        made = rule(node, inputs) if rule else None
        if made is None and any(a is not b for a, b in zip(inputs, node.inputs, strict=True)):
            made = node.clone_with_new_inputs(inputs, strict=False).outputs
        for old, variable in zip(node.outputs, made or (), strict=False):
            new.setdefault(old, variable)
    return [new.get(output, output) for output in outputs]


def with_dims_of(old: Variable, new: Variable) -> Variable:
    """Let a plain tensor stand for a variable that may be one of ``pymc.dims``."""
    return old.type.filter_variable(new) if has_dims(old) else new


def lower_dims(outputs: Sequence[Variable]) -> list[Variable]:
    """Restate the operations of ``pymc.dims`` as those of plain tensors."""
    if not any(map(has_dims, ancestors(outputs))):
        return list(outputs)
    graph = FunctionGraph(outputs=list(map(without_dims, outputs)), copy_inputs=False)
    return rewrite_graph(graph, include=("lower_xtensor",)).outputs


def expand_subgraphs(outputs: Sequence[Variable]) -> list[Variable]:
    """Write out every Op that wraps a graph of its own."""

    def expand(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
        if not isinstance(node.op, OpFromGraph):
            return None
        inner = dict(zip(node.op.inner_inputs, inputs, strict=True))
        return rebuild(node.op.inner_outputs, inner, remake)

    def remake(node: Apply, inputs: list[Variable]) -> list[Variable]:
        # The nodes of an inner graph may be frozen, and cannot be cloned.
        return expand(node, inputs) or node.op.make_node(*inputs).outputs

    return rebuild(outputs, {}, expand)


def data_behind(outputs: Sequence[Variable]) -> list[SharedVariable]:
    """Return the ``pm.Data`` and the lengths of dimensions that a graph reads."""
    shared = (v for v in ancestors(outputs) if isinstance(v, SharedVariable))
    return [variable for variable in shared if not isinstance(variable.type, RandomType)]


@np.errstate(invalid="ignore")
def freeze_data(outputs: Sequence[Variable], values: Mapping[str, Any]) -> list[Variable]:
    """Replace data by the ``values`` of their names, or else by those that they have now."""
    constants = {}
    for data in data_behind(outputs):
        value = np.asarray(values.get(data.name, data.get_value()))
        # Whole numbers in the fit need not be whole in new rows.
        fits = data.dtype.startswith("float") or np.array_equal(value.astype(data.dtype), value)
        constants[data] = pt.constant(value, data.name, dtype=data.dtype if fits else None)
    return lower_dims(rebuild(outputs, constants))


def input_like(name: str, value: Any, dtype: str) -> TensorVariable:
    """Return an input whose shape is fixed at that of ``value``."""
    return pt.tensor(name, dtype=dtype, shape=np.shape(value))


def free_inputs(outputs: Sequence[Variable]) -> list[Variable]:
    """Return the variables that must be given to compute a graph."""
    roots = (variable for variable in ancestors(outputs) if variable.owner is None)
    return [root for root in roots if not isinstance(root, Constant | SharedVariable)]


class PointFunction:
    """Graphs compiled as a function of a mapping from the names of their inputs, like a point."""

    def __init__(self, outputs: Sequence[Variable], **compile_kwargs: Any) -> None:
        self.inputs = free_inputs(outputs)
        self._typed = [(each.name, each.dtype) for each in self.inputs]
        self._function = self._compile(list(outputs), **compile_kwargs)
        self._function.trust_input = True

    def _compile(self, outputs: list[Variable], mode: Any = None, **options: Any) -> Any:
        # PyTensor 2 would look for a BLAS library for this rewrite, and warn if it found none.
        return compile(self.inputs, outputs, mode=get_mode(mode).excluding("local_usmm"), **options)

    def __call__(self, values: Mapping[str, Any]) -> list[Any]:
        return self._function(*[np.asarray(values[name], dtype) for name, dtype in self._typed])


class Interpreted(PointFunction):
    """One that NumPy runs. That costs microseconds for each Op, where compiling costs seconds."""

    def _compile(self, outputs: list[Variable], *_: Any, **__: Any) -> Any:
        borrowed = [pytensor.Out(output, borrow=True) for output in outputs]
        return pytensor.function(self.inputs, borrowed, mode=Mode("py", None), accept_inplace=True)

    @np.errstate(all="ignore")
    def __call__(self, values: Mapping[str, Any]) -> list[Any]:
        return super().__call__(values)


class Simulator:
    """Like `Interpreted`, for random graphs. The draws depend only on the generator it is given."""

    def __init__(self, outputs: Sequence[Variable]) -> None:
        roots = (v for v in ancestors(outputs) if not v.owner and isinstance(v.type, RandomType))
        streams = {root: deepcopy_shared_variable(root) for root in roots}
        outputs = rebuild(outputs, streams)
        with pytensor.config.change_flags(cxx=""):
            self._draw = PointFunction(outputs, mode="FAST_COMPILE", random_seed=0)
        self._streams, self.inputs = list(streams.values()), self._draw.inputs

    @np.errstate(all="ignore")
    def __call__(
        self, values: Mapping[str, Any], rng: np.random.Generator, times: int
    ) -> list[list[np.ndarray]]:
        for stream in self._streams:
            stream.set_value(np.random.default_rng(rng.integers(2**63)), borrow=True)
        return [self._draw(values) for _ in range(times)]
