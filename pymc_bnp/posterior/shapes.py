"""Quantiles and modes of the random density."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pymc import Model
from scipy.signal import find_peaks

from pymc_bnp.posterior.densities import (
    Estimator,
    by_chain,
    cdf_of,
    check_one_column,
    curves,
    default_grid,
    density_of,
    measures,
    single_column,
)
from pymc_bnp.posterior.fit import Fit
from pymc_bnp.posterior.fits import find_fit

MODE_GRID_SIZE = 512
SUBDIVISIONS = 32
BRACKET_MASS = 1e-3
CACHED_BRACKETS = 4096
SLOW_QUANTILES = 10_000

Bracket = tuple[float, float] | None
"""An interval, or None for the whole line."""


def quantile(
    idata: Any,
    q: Any,
    *,
    estimator: Estimator = "full",
    covariates: Any = None,
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
) -> xr.DataArray:
    r"""Return posterior draws of :math:`\inf\{x : F(x) \ge q\}`, as (chain, draw, quantile).

    Parameters
    ----------
    idata, estimator, model, var_name, progressbar
        As in `density`.
    q : float or array_like
        Probabilities strictly between 0 and 1. A quantile is infinite if it lies beyond 1e14
        times the range of the data.
    covariates : optional
        As in `density`, but one row.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=[0.9, 1.0, 1.1, 1.2, 9.0, 9.1, 9.2])
    ...     idata = pm.sample(chains=2, progressbar=False, random_seed=1)
    ...     quartiles = bnp.posterior.quantile(idata, [0.25, 0.75])
    >>> quartiles.dims
    ('chain', 'draw', 'quantile')
    """
    levels = np.atleast_1d(np.asarray(q, dtype=float))
    if levels.ndim != 1 or not len(levels) or not np.all((levels > 0) & (levels < 1)):
        raise ValueError(f"q must be probabilities strictly between 0 and 1, not {q}.")
    fit = find_fit(idata, model, var_name)

    grid = _wide_grid(fit)

    # Checking points costs more than scoring them, and most brackets recur from draw to draw.
    @lru_cache(maxsize=CACHED_BRACKETS)
    def subdivide(bracket: Bracket) -> tuple[np.ndarray, Any]:
        x = grid if bracket is None else np.linspace(*bracket, SUBDIVISIONS + 1)
        x = np.unique(np.floor(x) if fit.discrete else x)
        return x, fit.points(x, covariates)

    slow = progressbar and len(fit.chains) * len(fit.draws) * len(levels) > SLOW_QUANTILES
    values = [
        _invert(partial(cdf_of, measure, weights), subdivide, levels, fit.discrete)
        for measure, weights in measures(fit, estimator, "quantile", slow)
    ]
    return by_chain(fit, np.array(values), "value", pd.Index(levels, name="quantile"))


def _invert(
    cdf: Callable[[Any], np.ndarray],
    subdivide: Callable[[Bracket], tuple[np.ndarray, Any]],
    levels: np.ndarray,
    discrete: bool,
) -> list[float]:
    """Narrow a bracket around each level until it holds next to no mass, then interpolate."""

    def solve(level: float, x: np.ndarray, y: np.ndarray) -> float:
        above = min(max(int(y.searchsorted(level)), 1), len(x) - 1)
        left, right, low, high = x[above - 1], x[above], y[above - 1], y[above]
        if right <= max(left + discrete, np.nextafter(left, np.inf)):
            return right
        if not discrete and high - low <= BRACKET_MASS * min(level, 1 - level):
            return np.interp(level, (low, high), (left, right))
        x, points = subdivide((left, right))
        return solve(level, x, cdf(points))

    grid, points = subdivide(None)
    heights = cdf(points)
    return [
        solve(q, grid, heights) if heights[0] < q <= heights[-1] else (q - heights[0]) * np.inf
        for q in levels
    ]


def _wide_grid(fit: Fit) -> np.ndarray:
    """Follow the data, and then reach far into both tails."""
    check_one_column(fit, "A quantile")
    values = single_column(fit)
    bulk = np.quantile(np.zeros(1) if values is None else values, np.linspace(0, 1, 33))
    reach = (np.ptp(bulk) or 1.0) * 16.0 ** np.arange(-1, 13)
    return np.concatenate([bulk[0] - reach, bulk, bulk[-1] + reach])


def n_modes(
    idata: Any,
    at: Any = None,
    *,
    prominence: float = 0.01,
    estimator: Estimator = "full",
    covariates: Any = None,
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
) -> xr.DataArray:
    """Return (chain, draw) counts of the modes of the random density on a grid.

    Parameters
    ----------
    idata, estimator, model, var_name, progressbar
        As in `density`.
    at : array_like, optional
        An increasing grid. By default, 512 points over the data. An end of the grid is a mode if
        the density falls from it.
    prominence : float
        How far a mode must rise above the dip that parts it from a higher one, as a share of the
        highest. With 0 every local maximum counts, and atoms of negligible weight make some.
    covariates : optional
        As in `density`, but one row.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=bnp.datasets.faithful()["waiting"])
    ...     idata = pm.sample(progressbar=False, random_seed=1)
    ...     counts = bnp.posterior.n_modes(idata)
    >>> bool((counts >= 2).mean() > 0.99)
    True
    """
    if not 0 <= prominence <= 1:
        raise ValueError(f"prominence must lie between 0 and 1, not {prominence}.")
    fit = find_fit(idata, model, var_name)
    check_one_column(fit, "Counting modes")
    grid = default_grid(fit, MODE_GRID_SIZE) if at is None else np.asarray(at, dtype=float)
    if grid.ndim != 1 or not np.all(np.diff(grid) > 0):
        raise ValueError("at must be an increasing sequence of numbers.")
    draws = curves(fit, "density", density_of, grid, estimator, covariates, progressbar)
    counts = [
        len(find_peaks(np.pad(curve, 1), prominence=prominence * curve.max())[0])
        for curve in draws.values.reshape(-1, len(grid))
    ]
    return by_chain(fit, np.array(counts), "n_modes")
