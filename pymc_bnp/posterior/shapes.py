"""Quantiles and modes of the random density."""

from collections.abc import Callable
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
    curves,
    default_grid,
    density_of,
    measures,
    single_column,
)
from pymc_bnp.posterior.fit import Fit
from pymc_bnp.posterior.fits import find_fit

MODE_GRID_SIZE = 512
SUBDIVISIONS = np.linspace(0, 1, 17)
MAX_ROUNDS = 30
BRACKET_MASS = 1e-3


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
        Probabilities strictly between 0 and 1.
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

    def prepare(x: np.ndarray) -> Any:
        return fit.points(x, repeated(covariates, len(x)))

    grid = _wide_grid(fit)
    grid_points, values = prepare(grid), []
    for measure, weights in measures(fit, estimator, "quantile", progressbar):
        values.append(
            invert(
                lambda x, m=measure, w=weights: cdf_of(m, w, prepare(x)),  # type: ignore[misc]
                levels,
                grid,
                cdf_of(measure, weights, grid_points),
                fit.discrete,
            )
        )
    return by_chain(fit, np.array(values), "value", pd.Index(levels, name="quantile"))


def invert(
    cdf: Callable[[np.ndarray], np.ndarray],
    levels: np.ndarray,
    grid: np.ndarray,
    heights: np.ndarray,
    discrete: bool,
) -> np.ndarray:
    """Narrow a bracket around each level until it holds next to no mass, then interpolate.

    ``heights`` are the CDF on ``grid``. A quantile beyond the grid is infinite.
    """
    rows = np.arange(len(levels))[:, None]
    x, y = np.tile(grid, (len(levels), 1)), np.tile(heights, (len(levels), 1))
    beyond = np.select([levels <= heights[0], levels > heights[-1]], [-np.inf, np.inf], 0)
    for _ in range(MAX_ROUNDS):
        above = (y < levels[:, None]).sum(axis=1).clip(1, y.shape[1] - 1)
        ends = above[:, None] + [-1, 0]
        (left, right), (low, high) = x[rows, ends].T, y[rows, ends].T
        if discrete:
            done = right - left <= 1
        else:
            done = high - low <= BRACKET_MASS * np.minimum(levels, 1 - levels)
        if np.all(done | (beyond != 0)):
            break
        x = left[:, None] + (right - left)[:, None] * SUBDIVISIONS
        x = np.floor(x) if discrete else x
        y = cdf(x.ravel()).reshape(x.shape)
    share = 1 if discrete else (levels - low) / np.where(high > low, high - low, 1)
    return np.where(beyond != 0, beyond, left + share * (right - left))


def _wide_grid(fit: Fit) -> np.ndarray:
    """Follow the data, and then reach far into both tails."""
    values = single_column(fit)
    bulk = np.quantile(np.zeros(1) if values is None else values, np.linspace(0, 1, 33))
    reach = (np.ptp(bulk) or 1.0) * 16.0 ** np.arange(-1, 13)
    grid = np.concatenate([bulk[0] - reach, bulk, bulk[-1] + reach])
    return np.unique(np.floor(grid) if fit.discrete else grid)


def repeated(covariates: Any, times: int) -> Any:
    """Repeat one row of covariates."""
    if covariates is None:
        return None
    if isinstance(covariates, dict):
        return {name: repeated(value, times) for name, value in covariates.items()}
    if np.ndim(covariates) == 0 or len(covariates) != 1:
        raise ValueError(f"covariates must hold one row; got shape {np.shape(covariates)}.")
    if isinstance(covariates, pd.DataFrame):
        return covariates.iloc[[0] * times]
    return np.repeat(covariates, times, axis=0)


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
    grid = default_grid(fit, MODE_GRID_SIZE) if at is None else np.asarray(at, dtype=float)
    if grid.ndim != 1 or not np.all(np.diff(grid) > 0):
        raise ValueError("at must be an increasing sequence of numbers.")
    covariates = repeated(covariates, len(grid))
    draws = curves(fit, "density", density_of, grid, estimator, covariates, progressbar)
    counts = [
        len(find_peaks(np.pad(curve, 1), prominence=prominence * curve.max())[0])
        for curve in draws.values.reshape(-1, len(grid))
    ]
    return by_chain(fit, np.array(counts), "n_modes")
