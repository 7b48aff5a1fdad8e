"""Variables of a model, as the (coordinate, slot) array of real numbers that the engine moves."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable


class Block(NamedTuple):
    """The rows that hold one variable."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    """Of the whole variable."""
    rows: slice

    @property
    def is_discrete(self) -> bool:
        return not self.dtype.startswith("float")


class Coordinates:
    """Packs variables whose first axis runs over ``n_slots``, or with one slot, any variables.

    A discrete value k is held as a uniform draw between k - 1/2 and k + 1/2, so that the same moves
    serve for it.
    """

    def __init__(self, variables: Sequence[TensorVariable], n_slots: int) -> None:
        self.n_slots, self.count, self.blocks = n_slots, 0, []
        for variable in variables:
            start, shape = self.count, variable.type.shape
            self.count += math.prod(shape) // n_slots
            self.blocks.append(
                Block(variable.name, variable.dtype, shape, slice(start, self.count))
            )

    def pack(self, values: Mapping[str, np.ndarray], rng: np.random.Generator | None) -> np.ndarray:
        """Return a new array, with a column for each slot. Without ``rng``, integers stay whole."""
        parts = [np.empty((0, self.n_slots))] if not self.blocks else []
        for block in self.blocks:
            rows = values[block.name].reshape(-1, block.rows.stop - block.rows.start).T
            if block.is_discrete and rng is not None:
                rows = rows + rng.random(rows.shape) - 0.5
            parts.append(rows)
        return np.ascontiguousarray(np.concatenate(parts), dtype=float)

    def unpack(self, packed: np.ndarray) -> dict[str, np.ndarray]:
        """Return new arrays for the variables."""
        values = {}
        for block in self.blocks:
            rows = np.floor(packed[block.rows] + 0.5) if block.is_discrete else packed[block.rows]
            values[block.name] = np.array(rows.T.reshape(block.shape), block.dtype, order="C")
        return values

    def symbolic(self, block: Block) -> tuple[TensorVariable, TensorVariable]:
        """Return an input with the memory layout of a block's rows, and the variable it holds."""
        shape = block.shape if self.n_slots == 1 else (*block.shape[1:], self.n_slots)
        rows = pt.tensor(f"{block.name}_rows", dtype="float64", shape=shape)
        value = rows if self.n_slots == 1 else pt.moveaxis(rows, -1, 0)
        return rows, (pt.floor(value + 0.5) if block.is_discrete else value).astype(block.dtype)
