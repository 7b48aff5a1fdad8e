"""Quantiles and modes of the random density."""

from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr
from pymc import Model
from scipy.special import ndtri, ndtri_exp

from pymc_bnp.posterior.densities import Estimator, checked, curves, default_grid, point_index
from pymc_bnp.posterior.readers import Context, Fit, find_fit
from pymc_bnp.posterior.readers.rows import Rows
from pymc_bnp.posterior.roots import find_roots
from pymc_bnp.posterior.workload import FEWER_DRAWS, check_fits
from pymc_bnp.results.measure import Measures

MODE_GRID_SIZE = 512
FARTHEST = 1e14
"""In ranges of the data."""
HIGH_LEVEL = 0.999
"""Above this, a quantile is found from the survival function, which is more precise there."""


def quantile(
    idata: Any,
    q: Any,
    *,
    estimator: Estimator = "full",
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
    **context: Unpack[Context],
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
        As in `density`. Several rows give quantile curves, as (chain, draw, point, quantile).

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
    fit = find_fit(idata, model, var_name, **context)
    fit.check_one_column("A quantile")
    seen = np.zeros(1) if fit.column is None else fit.column
    points = fit.rows(seen[:1])  # the value is a placeholder
    shape = fit.n_draws, len(points), len(levels)
    check_fits("The quantiles", shape, f"Use fewer of them, or {FEWER_DRAWS}")
    values = np.empty(shape)
    for upper in np.unique(levels > HIGH_LEVEL):
        own = (levels > HIGH_LEVEL) == upper
        rows = points[np.arange(len(points)).repeat(own.sum())]
        found = _invert(fit, rows, np.tile(levels[own], len(points)), seen, estimator, progressbar)
        values[..., own] = found.reshape(*shape[:2], -1)
    if (n_points := fit.n_points(points)) == 1:
        return fit.labelled_rows(values, {"quantile": levels}, "value")
    covariates = fit.context.get("covariates", fit.given)
    if isinstance(covariates, dict) and len(covariates) == 1:
        [covariates] = covariates.values()
    is_list_of_parts = isinstance(covariates, list | tuple) and len(points.covariates) > 1
    index = point_index({} if is_list_of_parts else covariates, n_points)
    coords = {"point": index, "quantile": levels}
    return fit.labelled_rows(values, coords, "value")


def _invert(
    fit: Fit, rows: Rows, levels: np.ndarray, seen: np.ndarray, estimator: Estimator, show: bool
) -> np.ndarray:
    """Return the (draw, row) quantiles of a level for each row. Each batch guides the next."""
    span = np.ptp(seen) or 1.0
    guesses = np.array([np.quantile(seen, levels), np.full(len(levels), span / 6)])
    values = np.empty((fit.n_draws, len(rows)))
    for cells, measures in fit.measures(rows, checked(estimator), progressbar=show):
        own = guesses[:, cells[1]]
        x, run = own[:, None].repeat(len(measures), axis=1)
        excess = partial(_excess, measures, levels[cells[1]])
        values[cells], run = find_roots(excess, x, run, FARTHEST * span, fit.discrete)
        typical = np.quantile([values[cells], run], 0.5, axis=1, method="lower")
        np.copyto(own, typical, where=np.isfinite(typical[0]))
    return values


def _excess(measures: Measures, levels: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Compare F(x) with the levels as normal scores, in which most laws are nearly straight."""
    if levels[0] > HIGH_LEVEL:
        return -ndtri_exp(measures.logsf(x)) - ndtri(levels)
    return ndtri_exp(measures.logcdf(x)) - ndtri(levels)


def n_modes(
    idata: Any,
    at: Any = None,
    *,
    prominence: float = 0.01,
    estimator: Estimator = "full",
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
    **context: Unpack[Context],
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
    fit = find_fit(idata, model, var_name, **context)
    fit.check_one_column("Counting modes")
    grid = default_grid(fit, MODE_GRID_SIZE) if at is None else np.asarray(at, dtype=float)
    if grid.ndim != 1 or not np.all(np.diff(grid) > 0):
        raise ValueError("at must be an increasing sequence of numbers.")
    draws = curves(fit, "density", grid, estimator, progressbar)
    heights = draws.values.reshape(-1, draws.sizes["point"])
    return fit.labelled_rows(_count_peaks(heights, prominence * heights.max(axis=1)), {}, "n_modes")


def _count_peaks(heights: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Walk along all curves at once. One turns when it is ``least`` back from its last extreme."""
    counts, extreme = np.zeros(len(heights), int), np.zeros(len(heights))
    rising = np.ones(len(heights), bool)
    for height in np.pad(heights.T, [(0, 1), (0, 0)]):
        back = np.where(rising, extreme - height, height - extreme)
        turns = (back > 0) & (back >= least)
        counts += turns & rising
        rising ^= turns
        extreme = np.where(turns | (back < 0), height, extreme)
    return counts
