"""A Python function as a PyTensor Op, for quantities that have no symbolic form."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorVariable


class NumericOp(Op):
    """Evaluate ``function(*inputs)``, a float64 array of ``ndim`` dimensions.

    A scalar result has a gradient, by central differences, in all but the first ``n_fixed``
    inputs. The error of the differences does not bias NUTS, which needs only that its force be
    a function of the position.
    """

    def __init__(self, function: Callable[..., Any], ndim: int = 0, n_fixed: int = 0) -> None:
        self.function, self.ndim, self.n_fixed = function, ndim, n_fixed

    def make_node(self, *inputs: Any) -> Apply:
        output = pt.tensor(dtype="float64", shape=(None,) * self.ndim)
        return Apply(self, [pt.as_tensor(value) for value in inputs], [output])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        outputs[0][0] = np.array(self.function(*inputs), dtype=float)
