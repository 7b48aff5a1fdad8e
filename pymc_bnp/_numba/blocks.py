"""Points in blocks of `WIDTH`, and plain loops over arrays."""

import numpy as np

from pymc_bnp._numba.jit import inlined, jitable
from pymc_bnp._numba.lanes import WIDTH


def in_blocks(x: np.ndarray) -> np.ndarray:
    """Lay out (point, column) data as (block, column, WIDTH), repeating points to fill up."""
    n_blocks = -(-len(x) // WIDTH)
    padded = np.resize(x, (n_blocks, WIDTH, x.shape[1]))
    return np.array(padded.transpose(0, 2, 1), dtype=float, order="C")


@jitable
def block_length(n: int, block: int) -> int:
    return min(WIDTH, n - block * WIDTH)


@jitable
def clear(values: np.ndarray) -> None:
    for j in range(len(values)):
        values[j] = 0


@jitable
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Do ``target[:] = source``, which takes numba seconds to compile."""
    for j in range(len(source)):
        target[j] = source[j]


@inlined
def gather(x: np.ndarray, points: np.ndarray, batch: np.ndarray) -> None:
    """Copy some points from their blocks into the columns of a batch."""
    width = np.uint64(WIDTH)
    for column in range(len(batch)):
        for position in range(len(points)):
            point = np.uint64(points[position])
            batch[column, position] = x[point // width, column, point % width]
