"""Inputs that follow ``pm.Data``, without PyMC seeing the data as their parents.

Only prior draws read them. If PyMC saw them, then after ``pm.set_data`` version 6 would warn about
every prediction, and version 5 would predict from the prior. But a copy of the model, as from
``pm.do``, then leaves them reading the original's data. So a rewrite points them to the copy's.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable

from pymc_bnp.model.likelihood.graphs import data_behind, rebuild
from pymc_bnp.model.numeric import NumericOp
from pymc_bnp.parameters import current_value


class PresentValue(NumericOp):
    """That of a graph of data, as floats. It has no inputs."""

    def __init__(self, graph: TensorVariable) -> None:
        super().__init__(partial(current_value, graph), graph.ndim)
        self.graph = graph

    def do_constant_folding(self, fgraph: FunctionGraph, node: Apply) -> bool:
        return False


class OriginalValue(PresentValue):
    """One whose data are those of the model in which it was made."""


def hidden(graph: TensorVariable) -> TensorVariable:
    """Return the input for a variable whose generator is a `new_stream`. See `follow_copies`."""
    return OriginalValue(graph)() if data_behind([graph]) else graph


def new_stream() -> Any:
    """Return a generator that shows whether it has been copied: a copy keeps only its tag."""
    stream = pytensor.shared(np.random.default_rng())
    stream.tag.original = stream.container
    return stream


def follow_copies(op_type: type, own_input: Callable[..., TensorVariable]) -> None:
    """Have ``own_input(fgraph, node, graph)`` replace the `hidden` input of a copied variable."""

    @node_rewriter([op_type])
    def rewrite(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
        stream, inputs = node.inputs[0], list(node.inputs)
        if not hasattr(stream.tag, "original") or stream.tag.original is stream.container:
            return None
        for position, value in enumerate(inputs):
            if value.owner and isinstance(op := value.owner.op, OriginalValue):
                inputs[position] = own_input(fgraph, node, op.graph)
                return node.op.make_node(*inputs).outputs
        return None

    name = f"bnp_copied_{op_type.__name__}"
    optdb.register(name, in2out(rewrite), "fast_run", "fast_compile", position=-1)


def in_the_copy(node: Apply, graph: TensorVariable, is_unused: Any = np.False_) -> TensorVariable:
    """Restate a graph on the data of the node's model, or else refuse it when it is used.

    A node does not know its model, so that can be found only if it is the current one.
    """
    named = [each for each in data_behind([graph]) if each.name]  # only those are copied
    model, own = pm.Model.get_context(error_if_none=False), {}
    if model is not None and _holds(model := model.root, node):
        own = {**model.dim_lengths, **{each.name: each for each in model.data_vars}}
    if not (unknown := [each.name for each in named if each.name not in own]):
        return PresentValue(rebuild([graph], {each: own[each.name] for each in named})[0])()
    message = (
        "In a copy of a model, as from pm.do, this draw from the prior needs the copy's pm.Data "
        f"{', '.join(unknown)}. Draw it inside `with copy:`, from a copy that has those data."
    )
    return CheckAndRaise(ValueError, message)(PresentValue(graph)(), is_unused)


def _holds(model: pm.Model, node: Apply) -> bool:
    streams = (rv.owner.inputs[0] for rv in model.basic_RVs)
    return any(getattr(each, "container", None) is node.inputs[0].container for each in streams)
