"""The parts of a log-density's graph that tell where its narrow features are, and their zeros."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Variable, ancestors
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Sum
from scipy.optimize.elementwise import find_root

from pymc_bnp.compat import LOG_SUMS
from pymc_bnp.scalar.floats import Function, thin

Arrays: TypeAlias = Callable[[np.ndarray], Sequence[np.ndarray]]
"""Maps a vector of points to some arrays, each with one row for each point."""


def residuals(log_density: Variable, point: Variable) -> list[Variable]:
    """Return the expressions at whose zeros there may be a peak, a kink or a jump.

    A narrow mode sits where something squared vanishes, such as ``y - f(theta)``, whether or not
    any number in the model is near it.
    """
    found = []
    for result in ancestors([log_density]):
        operation = _scalar_op(result)
        if operation is None:
            continue
        first, last = result.owner.inputs[0], result.owner.inputs[-1]
        is_comparison = isinstance(operation, ps.LT | ps.LE | ps.GT | ps.GE)
        is_product_with_itself = isinstance(operation, ps.Mul) and first is last
        if is_comparison or operation in (ps.maximum, ps.minimum):
            found.append(first.astype("float64") - last)
        elif is_product_with_itself or isinstance(
            operation, ps.Sqr | ps.Pow | ps.Abs | ps.Sign | ps.Softplus
        ):
            found.append(first)
    return _involving(point, found)


def components(log_density: Variable, point: Variable) -> list[Variable]:
    """Return the log-densities of mixture components: a wide one can bury a narrow one's flanks."""
    found = []
    for result in ancestors([log_density]):
        if (node := result.owner) is None:
            continue
        # PyTensor 3 has Ops for these. PyTensor 2 spells them out.
        if isinstance(node.op, LOG_SUMS):
            found += node.inputs
        elif isinstance(node.op, Sum) or isinstance(_scalar_op(result), ps.Add):
            found += [term.owner.inputs[0] for term in node.inputs if _scalar_op(term) == ps.exp]
    return _involving(point, found)


def _scalar_op(result: Variable) -> ps.ScalarOp | None:
    op = result.owner and result.owner.op
    return op.scalar_op if isinstance(op, Elemwise) else None


def _involving(point: Variable, expressions: list[Variable]) -> list[Variable]:
    return [each for each in dict.fromkeys(expressions) if point in ancestors([each])]


def slopes(function: Arrays) -> Arrays:
    """Return a function that has the signs of the derivatives."""

    def differences(x: np.ndarray) -> list[np.ndarray]:
        step = 1e-6 * np.abs(x)
        pairs = zip(function(x - step), function(x + step), strict=True)
        return [above - below for below, above in pairs]

    return differences


def zero_crossings(function: Arrays, grid: np.ndarray, limit: int, batch: int) -> np.ndarray:
    """Return points where an entry of ``function(points)`` changes sign along a sorted grid.

    Long arrays share ``limit`` points, and short ones as many again. No call receives more than
    ``batch + 1`` points.
    """
    essential = 0

    def table(x: np.ndarray) -> np.ndarray:
        nonlocal essential
        blocks = [array.reshape(len(x), -1) for array in function(x)]
        long = [block for block in blocks if block.shape[1] > 16]
        # The extremes of a long array bound the support, so they must survive the thinning.
        short = [block for block in blocks if block.shape[1] <= 16]
        short += [f(block, axis=1, keepdims=True) for block in long for f in (np.min, np.max)]
        essential = sum(block.shape[1] for block in short)
        return np.hstack([*short, *long], dtype=float)

    cells, columns, starts, stops = _brackets(table, grid, batch)
    first = columns < essential
    kept = np.concatenate([thin(np.flatnonzero(group), limit) for group in (first, ~first)])
    roots = [
        _solve(table, columns[k], grid[cells[k]], grid[cells[k] + 1], starts[k], stops[k])
        for k in (kept[start : start + batch] for start in range(0, len(kept), batch))
    ]
    return np.concatenate([np.empty(0), *roots])


def _brackets(table: Function, grid: np.ndarray, batch: int) -> list[np.ndarray]:
    found = []
    for start in range(0, len(grid) - 1, batch):
        values = table(grid[start : start + batch + 1])
        negative = values < 0
        cells, columns = np.nonzero(negative[:-1] != negative[1:])
        before, after = values[cells, columns], values[cells + 1, columns]
        off_zero = (grid[start + cells] > 0) | (grid[start + cells + 1] < 0)
        real = off_zero & ~np.isnan(before) & ~np.isnan(after)
        found.append([part[real] for part in (start + cells, columns, before, after)])
    return [np.concatenate(parts) for parts in zip(*found, strict=True)]


def _solve(
    table: Function,
    columns: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
) -> np.ndarray:
    def evaluate(points: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return table(points)[np.arange(len(points)), columns]

    # Most residuals are linear, and one secant step is exact.
    roots = lower + (upper - lower) * (before / (before - after))
    error = np.abs(evaluate(roots, columns))
    curved = ~(error <= 1e-9 * np.minimum(np.abs(before), np.abs(after)))
    if curved.any():
        # The arcsinh tames residuals that grow exponentially or overflow.
        roots[curved] = find_root(
            lambda x, columns: np.arcsinh(evaluate(x, columns).clip(-1e300, 1e300)),
            (lower[curved], upper[curved]),
            args=(columns[curved],),
        ).x
    return roots
