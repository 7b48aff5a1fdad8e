"""The scales of a column of data, from which kernels take their defaults.

All of them follow a change of units.
"""

from typing import NamedTuple

import numpy as np

FEWEST_LEVELS_OF_A_GRID = 5
"""Fewer distinct values are taken for groups, not for a rounded measurement."""


class Scales(NamedTuple):
    centre: float
    spread: float
    """The root mean square distance from the centre."""
    width: float
    """A guess at the standard deviation of one cluster."""
    rounding: float
    """A prior sum of squares at which a cluster on one rounded value no longer pays."""


def scales(column: np.ndarray) -> Scales:
    """Measure a column, ignoring missing values."""
    values = np.sort(column[~np.isnan(column)])
    centre = float(np.median(values))
    # A constant has no scale but its own size.
    spread = float(np.sqrt(np.mean((values - centre) ** 2))) or abs(centre) / 10 or 1.0
    if hair := 1e-6 * (values[3 * len(values) // 4] - values[len(values) // 4]):
        values = np.round((values - centre) / hair) * hair  # 0.1 + 0.2 is a tie with 0.3
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < FEWEST_LEVELS_OF_A_GRID:
        gap = np.diff(levels).min() if len(levels) > 1 else spread
        return Scales(centre, spread, min(spread, gap) / 2, 0.0)
    # A cluster of the m points on one value then has a variance of step^2 / 6, at which its
    # density is below that of the smooth curve that the rounding came from.
    rounding = (counts.max() - 1) * float(np.median(np.diff(levels))) ** 2 / 6
    return Scales(centre, spread, min(_local_width(values), spread), rounding)


def _local_width(values: np.ndarray) -> float:
    """Return the sd of a normal that holds half the data and peaks at their typical density.

    Unlike the overall sd, it ignores long tails and the gaps between groups.
    """
    reach = max(len(values) // 10, 2)
    spans = values[reach:] - values[:-reach]
    density = reach / len(values) / (np.median(spans) or np.median(spans[spans > 0]))
    return float(0.5 * 0.35 / density)
