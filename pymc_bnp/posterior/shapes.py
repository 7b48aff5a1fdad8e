"""The modes of the random density."""

from typing import Any, Unpack

import numpy as np
import xarray as xr
from pymc import Model

from pymc_bnp.posterior.densities import Estimator, curves, default_grid
from pymc_bnp.posterior.points import by_point
from pymc_bnp.posterior.readers import Context, find_fit

MODE_GRID_SIZE = 512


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
    column, given, covariates : optional
        As in `density`. Several rows add a dimension ``point``.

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
    draws = curves(fit, "density", grid, estimator, progressbar, is_grid=True)
    heights = draws.values.reshape(-1, draws.sizes["point"])
    counts = _count_peaks(heights, prominence * heights.max(axis=1))
    return by_point(fit, counts.reshape(fit.n_draws, -1), {}, "n_modes")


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
