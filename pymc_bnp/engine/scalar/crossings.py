"""The zeros of many functions at once."""

import numpy as np

from pymc_bnp.engine.scalar.floats import Function, bisect, thin


def zero_crossings(
    residuals: Function, grid: np.ndarray, *, limit: int, essential: int, batch: int
) -> np.ndarray:
    """Return points where a column of ``residuals(points)`` changes sign along a sorted grid.

    The first ``essential`` columns and the rest give at most ``limit`` points each. No call
    receives more than ``batch + 1`` points.
    """
    cells, columns, starts, stops = _brackets(residuals, grid, batch)
    first = columns < essential
    kept = np.concatenate([thin(np.flatnonzero(group), limit) for group in (first, ~first)])
    roots = [
        _solve(residuals, columns[k], grid[cells[k]], grid[cells[k] + 1], starts[k], stops[k])
        for k in (kept[start : start + batch] for start in range(0, len(kept), batch))
    ]
    return np.concatenate([np.empty(0), *roots])


def _brackets(residuals: Function, grid: np.ndarray, batch: int) -> list[np.ndarray]:
    found = []
    for start in range(0, len(grid) - 1, batch):
        values = residuals(grid[start : start + batch + 1])
        negative = values < 0
        cells, columns = np.nonzero(negative[:-1] != negative[1:])
        before, after = values[cells, columns], values[cells + 1, columns]
        off_zero = (grid[start + cells] > 0) | (grid[start + cells + 1] < 0)
        real = off_zero & ~np.isnan(before) & ~np.isnan(after)
        found.append([part[real] for part in (start + cells, columns, before, after)])
    return [np.concatenate(parts) for parts in zip(*found, strict=True)]


def _solve(
    residuals: Function,
    columns: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
) -> np.ndarray:
    def evaluate(points: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return residuals(points)[np.arange(len(points)), columns]

    # Most residuals are linear, and one secant step is exact.
    roots = lower + (upper - lower) * (before / (before - after))
    error = np.abs(evaluate(roots, columns))
    curved = ~(error <= 1e-9 * np.minimum(np.abs(before), np.abs(after)))
    if curved.any():
        roots[curved] = bisect(
            lambda points: (evaluate(points, columns[curved]) < 0) == (before[curved] < 0),
            lower[curved],
            upper[curved],
        )
    return roots
