"""Which parameters of a likelihood the sampler moves along with the atoms."""

import math

from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_bnp.model.likelihood.graphs import dependents, expand_subgraphs, nodes

MOST_SHARED = 16
"""Numbers in all. Each evaluation of the likelihood repeats the arithmetic on them."""

_PLAIN = (
    *(f"pytensor.tensor.{name}" for name in ("basic", "elemwise", "math", "shape", "subtensor")),
    "pytensor.compile.ops",
    "pytensor.raise_op",
    "pymc.logprob",
)


def size_of(variable: Variable) -> int:
    """Return the number of elements, as far as the type tells."""
    return math.prod(length or 1 for length in getattr(variable.type, "shape", ()))


def is_cheap(logps: list[TensorVariable], value: Variable, clusters: list[Variable]) -> bool:
    """Tell whether ``value`` meets only plain arithmetic before the variables of ``clusters``.

    A factorisation or a differential equation is better computed once a draw.
    """
    graphs = expand_subgraphs(logps)
    before = dependents(graphs, [value]) - dependents(graphs, clusters)
    largest = MOST_SHARED * max(map(size_of, graphs))
    return all(
        type(getattr(node.op, "core_op", node.op)).__module__.startswith(_PLAIN)
        and size_of(node.outputs[0]) <= largest
        for node in nodes(graphs)
        if node.outputs[0] in before
    )
