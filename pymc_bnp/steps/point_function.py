"""Graphs compiled as functions of a sampler's point."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pymc.blocking import PointType
from pymc.pytensorf import compile
from pytensor.compile.mode import get_mode
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor import TensorVariable


def point_function(
    outputs: Sequence[TensorVariable], compile_kwargs: dict[str, Any]
) -> Callable[[PointType], list[np.ndarray]]:
    """Compile graphs whose inputs are read from the point by name."""
    inputs = list(explicit_graph_inputs(outputs))
    # PyTensor 2 would look for a BLAS library on behalf of this rewrite, and warn if it found none.
    mode = get_mode(compile_kwargs.get("mode")).excluding("local_usmm")
    function = compile(inputs, list(outputs), **(compile_kwargs | {"mode": mode}))
    function.trust_input = True
    typed = [(value.name, value.dtype) for value in inputs]
    return lambda point: function(*[np.asarray(point[name], dtype) for name, dtype in typed])
