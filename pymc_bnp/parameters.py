"""Immutable objects whose parameters are numbers or PyMC variables."""

import dataclasses
from typing import Any, Self, TypeAlias

import numpy as np
from pytensor.graph.basic import Constant, Variable

Parameter: TypeAlias = Any
"""A number, an array or a PyMC variable."""


def is_symbolic(value: Parameter) -> bool:
    """Tell whether a parameter is a PyMC variable."""
    return isinstance(value, Variable)


def current_value(value: Parameter) -> np.ndarray:
    """Return a number, an array, or the value that a graph of data has now."""
    if isinstance(value, Constant):
        return np.asarray(value.data)
    return np.asarray(value.eval(mode="FAST_COMPILE") if is_symbolic(value) else value)


def length(value: Any) -> int:
    """Return the length of a parameter, or 0 if it is a scalar or left out."""
    if not getattr(value, "ndim", 0):
        return 0
    if isinstance(value, np.ndarray):
        return len(value)
    return value.type.shape[0] or int(current_value(value.shape[0]))


def has_dims(value: Parameter) -> bool:
    """Tell whether a parameter is a variable of ``pymc.dims``, which PyMC 5 warns on importing."""
    return is_symbolic(value) and hasattr(value.type, "dims")


def without_dims(value: Parameter) -> Parameter:
    """Return the plain tensor of a ``pymc.dims`` variable, and anything else as it is."""
    return value.values if has_dims(value) else value


@dataclasses.dataclass(frozen=True, eq=False)
class Parameterized:
    """Base of priors and kernels: a frozen dataclass that checks itself in ``__post_init__``."""

    @property
    def variant(self) -> tuple[str, ...]:
        """The settings, in words, that change what the parameters mean."""
        return ()

    @property
    def symbolic(self) -> dict[str, Variable]:
        """The parameters that are PyMC variables, in the order of the signature."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {name: value for name, value in values.items() if is_symbolic(value)}

    def bind(self, *values: Any) -> Self:
        """Return a copy with ``values`` in place of the symbolic parameters, in their order.

        Raises ValueError if a value is out of range.
        """
        if not values:
            return self
        return dataclasses.replace(self, **dict(zip(self.symbolic, values, strict=True)))
