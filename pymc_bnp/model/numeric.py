"""A Python function as a PyTensor Op, for quantities that have no symbolic form."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial, wraps
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorVariable

from pymc_bnp.compat import run_in_python_under_numba

RELATIVE_STEP = 1e-5


class NumericOp(Op):
    """Evaluate ``function(*inputs)``, a float64 array of ``ndim`` dimensions.

    The first ``n_fixed`` inputs are data, with a gradient of zero. A scalar result has a gradient
    in the others by finite differences. Their error does not bias NUTS, which needs only that its
    force be a function of the position.
    """

    def __init__(self, function: Callable[..., Any], ndim: int = 0, n_fixed: int = 0) -> None:
        self.function, self.ndim, self.n_fixed = function, ndim, n_fixed

    def make_node(self, *inputs: Any) -> Apply:
        output = pt.tensor(dtype="float64", shape=(None,) * self.ndim)
        return Apply(self, [pt.as_tensor(value) for value in inputs], [output])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        outputs[0][0] = np.array(self.function(*inputs), dtype=float, order="C")

    def pullback(
        self, inputs: Sequence[TensorVariable], outputs: Any, cotangents: Sequence[TensorVariable]
    ) -> list[TensorVariable]:
        def gradient(index: int, value: TensorVariable) -> TensorVariable:
            if index < self.n_fixed or not value.dtype.startswith("float"):
                return pt.zeros_like(value, dtype="float64")
            if self.ndim:
                return grad_not_implemented(self, index, value)
            slope = NumericOp(partial(_differences, self.function, index), value.ndim)
            return cotangents[0] * pt.specify_shape(slope(*inputs), value.type.shape)

        return [gradient(index, value) for index, value in enumerate(inputs)]

    L_op = pullback  # its name in PyTensor 2


def _differences(function: Callable[..., Any], index: int, *inputs: np.ndarray) -> np.ndarray:
    """Differentiate in one input: centrally, or on one side at the edge of its range."""
    start = np.asarray(inputs[index], dtype=float)

    def moved(element: tuple[int, ...], step: float) -> float:
        value = start.copy()
        value[element] += step
        return float(function(*inputs[:index], value, *inputs[index + 1 :]))

    slopes = np.zeros_like(start)
    for element in np.ndindex(start.shape):
        step = RELATIVE_STEP * (abs(float(start[element])) or 1.0)
        for high, low in (step, -step), (step, 0.0), (0.0, -step):
            slope = (moved(element, high) - moved(element, low)) / (high - low)
            if np.isfinite(slope):
                slopes[element] = slope
                break
    return slopes


run_in_python_under_numba(NumericOp)


def contents(array: np.ndarray) -> tuple[bytes, np.dtype, tuple[int, ...]]:
    """Return a key that is the same for equal arrays."""
    return array.tobytes(), array.dtype, array.shape


def remembered(method: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a method's last few results, by the contents of its arrays.

    NUTS asks for a partition's probability at every step, though it is seldom new.
    """

    @lru_cache(maxsize=8)
    def by_contents(self: Any, *keys: tuple[bytes, np.dtype, tuple[int, ...]]) -> Any:
        arrays = (np.frombuffer(data, dtype).reshape(shape).copy() for data, dtype, shape in keys)
        return method(self, *arrays)

    @wraps(method)
    def wrapper(self: Any, *values: Any) -> Any:
        return by_contents(self, *(contents(np.array(value)) for value in values))

    return wrapper
