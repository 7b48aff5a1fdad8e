"""Graphs compiled as functions of a sampler's point."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pymc.blocking import PointType
from pymc.model import Model
from pymc.pytensorf import compile
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable


def point_function(
    model: Model, outputs: Sequence[TensorVariable], compile_kwargs: dict[str, Any]
) -> Callable[[PointType], list[np.ndarray]]:
    """Compile graphs of value variables, reading from the point only what they use."""
    used = set(ancestors(outputs))
    inputs = [value for value in model.value_vars if value in used]
    function = compile(inputs, list(outputs), **compile_kwargs)
    function.trust_input = True
    typed = [(value.name, value.dtype) for value in inputs]
    return lambda point: function(*[np.asarray(point[name], dtype) for name, dtype in typed])
