"""The scales of a column of data, from which kernels take their defaults.

All of them follow a change of units.
"""

import math
from typing import NamedTuple

import numpy as np

FEWEST_LEVELS_OF_A_GRID = 5
"""Fewer distinct values are taken for groups, not for a rounded measurement."""

WILD = 30
"""A value is wild at this many times the distance from the centre that holds 90% of the others."""

HEAP = 3
"""A heap has over this many times the copies of the values beside it."""

UNEVEN = 1.5
"""On a grid, the gaps on the two sides of a value differ by less than this factor."""

SPIKE, STEPS_IN_A_WIDTH = 8, 8
"""A value with that many times the copies of any other, as zeros often have, is a spike. The
column then counts as rounded."""


class Scales(NamedTuple):
    centre: float
    reach: float
    """The distance from the centre past which a value is wild."""
    spread: float
    """The root mean square distance from the centre, counting none as more than the reach."""
    width: float
    """A guess at the standard deviation of one cluster."""
    step: float
    """The usual gap between neighbouring values, or 0 for a constant."""
    ties: int
    """The most copies that any value has."""
    n_levels: int


def scales(column: np.ndarray) -> Scales:
    """Measure a column, ignoring missing values."""
    values = np.sort(column[~np.isnan(column)])
    centre = float(np.median(values))
    if hair := 1e-6 * (values[3 * len(values) // 4] - values[len(values) // 4]):
        values = np.round((values - centre) / hair) * hair + centre  # 0.1 + 0.2 is a tie with 0.3
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) == 1:
        size = abs(centre) / 10 or 1.0  # a constant has no other scale
        return Scales(centre, WILD * size, size, size / 2, 0.0, len(values) - 1, 1)
    distances, gaps = np.abs(values - centre), np.diff(levels)
    reach = WILD * float(np.quantile(distances[distances > 0], 0.9, method="lower"))
    spread = float(np.sqrt(np.mean(np.minimum(distances, reach) ** 2)))
    is_grid = len(levels) >= FEWEST_LEVELS_OF_A_GRID
    width = min(_local_width(values), spread) if is_grid else min(spread, gaps.min()) / 2
    step = _heap_step(levels, counts) or float(np.quantile(gaps, 0.5, method="lower"))
    step = max(step, _warped_step(gaps, counts))
    *_, next_most, most = np.sort(counts)
    if most > SPIKE * next_most:  # it would draw every cluster's learned width down to its own
        step = max(step, width / STEPS_IN_A_WIDTH)
    return Scales(centre, reach, spread, width, step, int(counts.max()) - 1, len(levels))


def _heap_step(levels: np.ndarray, counts: np.ndarray) -> float:
    """Return the gap between round numbers that many values heap on, as reported weights do, or 0.

    Unlike narrow groups, heaps have other values all the way from one to the next.
    """
    beside = np.maximum(np.append(0, counts[:-1]), np.append(counts[1:], 0))
    heaps = np.flatnonzero(counts > HEAP * np.maximum(beside, 1))
    if len(heaps) < FEWEST_LEVELS_OF_A_GRID - 1:
        return 0.0
    steps = np.diff(levels[heaps])
    widest = np.maximum.reduceat(np.diff(levels[: heaps[-1] + 1]), heaps[:-1])
    return float(np.median(steps)) if np.median(widest / steps) < 0.5 else 0.0


def _warped_step(gaps: np.ndarray, counts: np.ndarray) -> float:
    """Return the step at the coarse end of a grid that most values lie on, or 0.

    Values that were rounded and then transformed, as by a logarithm, have steps of many sizes. The
    usual one would let each value at the coarse end become a cluster.
    """
    narrower, wider = np.sort([gaps[:-1], gaps[1:]], axis=0)
    on_grid = (wider < UNEVEN * narrower) & (counts[:-2] > 1) & (counts[2:] > 1)
    steps = narrower[on_grid].repeat(counts[1:-1][on_grid])
    if on_grid.sum() < FEWEST_LEVELS_OF_A_GRID or 2 * len(steps) < counts.sum():
        return 0.0
    return float(np.quantile(steps, 0.9, method="lower"))


def rounding_floors(step: np.ndarray | float, ties: np.ndarray | int) -> tuple:
    """Return a least variance, and a prior sum of squares, that keep ties from becoming clusters.

    Normals of variance v, one on each value of a grid, ripple by 2 exp(-2 pi^2 v / step^2). At the
    least variance, all the ripples together gain about as much as one cluster costs. The sum of
    squares does the same for a lone cluster, whose own rows would outweigh the prior's variance.
    """
    least = np.maximum(np.log(np.maximum(ties, 1)) / (2 * math.pi**2), 1 / 12) * step**2
    return least, ties * step**2 / 6


def _local_width(values: np.ndarray) -> float:
    """Return the sd of a normal that holds half the data and peaks at their typical density.

    Unlike the overall sd, it ignores long tails and the gaps between groups.
    """
    reach = max(len(values) // 10, 2)
    spans = values[reach:] - values[:-reach]
    density = reach / len(values) / (np.median(spans) or np.median(spans[spans > 0]))
    return float(0.5 * 0.35 / density)


def one_column_floors(column: Scales) -> tuple[float, float]:
    """Return the `rounding_floors` of a column that stands alone, where few values are groups."""
    if column.n_levels < FEWEST_LEVELS_OF_A_GRID:
        return (column.width / 10) ** 2, 0.0
    return rounding_floors(column.step, column.ties)
