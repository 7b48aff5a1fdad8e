"""Stand-ins for censored values, to which a kernel's defaults can be scaled.

The bounds themselves would not do: they understate the spread, and where a study ended on one day,
they pass for a spike.
"""

import numpy as np
from scipy import stats

from pymc_bnp.kernels.defaults.scales import FEWEST_LEVELS_OF_A_GRID, scales

Array = np.ndarray

ROUNDS = 12
MOST_FITTED = 2000
GOLDEN_SECTION = (5**0.5 - 1) / 2


def stand_ins(exact: Array, bounds: Array) -> Array:
    """Spread (row, 2) bounded values as one normal law would, which also fits the exact ones."""
    # Evenly mixed levels, dealt in an order that does not depend on that of the rows.
    order = np.lexsort(bounds.T)
    bounds, levels = bounds[order], (0.5 + GOLDEN_SECTION * np.arange(len(bounds))) % 1
    some = slice(None, None, len(bounds) // MOST_FITTED + 1)
    recorded = scales(np.append(exact, bounds[np.isfinite(bounds)]))
    exact = exact.clip(recorded.centre - recorded.reach, recorded.centre + recorded.reach)
    centre, spread = recorded.centre, recorded.spread
    weights = np.append(np.ones(len(exact)), np.full(len(bounds[some]), some.step))
    for _ in range(ROUNDS):
        values = np.append(exact, _quantiles(levels[some], bounds[some], centre, spread))
        centre = np.average(values, weights=weights)
        spread = np.average((values - centre) ** 2, weights=weights) ** 0.5
        spread = max(spread, recorded.width / 2)
    return _rounded_like(exact, _quantiles(levels, bounds, centre, spread))[np.argsort(order)]


def _quantiles(levels: Array, bounds: Array, centre: float, spread: float) -> Array:
    low, high = ((bounds - centre) / spread).T
    values = stats.truncnorm.ppf(levels, low, high, centre, spread)
    return np.where(np.isnan(values), centre, values).clip(*bounds.T)  # NaN if the bounds meet


def _rounded_like(exact: Array, values: Array) -> Array:
    """If the exact values lie on a grid, the defaults must still see its step."""
    levels = np.unique(exact)
    if not FEWEST_LEVELS_OF_A_GRID <= len(levels) < len(exact):
        return values
    nearest = levels[((levels[1:] + levels[:-1]) / 2).searchsorted(values)]
    step, ends = scales(exact).step, values.clip(levels[0], levels[-1])
    return nearest + step * np.round((values - ends) / step)
