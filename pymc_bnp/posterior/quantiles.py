"""Quantiles of the random density."""

from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr
from pymc import Model
from scipy.special import ndtri, ndtri_exp

from pymc_bnp.posterior.densities import Estimator, checked
from pymc_bnp.posterior.points import by_point, context_rows
from pymc_bnp.posterior.readers import Context, Fit, find_fit
from pymc_bnp.posterior.readers.rows import Rows
from pymc_bnp.posterior.roots import find_roots
from pymc_bnp.posterior.workload import FEWER_DRAWS, check_fits
from pymc_bnp.results.measure import Measures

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
    column, given, covariates : optional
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
    return quantiles(find_fit(idata, model, var_name, **context), q, estimator, progressbar)


def quantiles(fit: Fit, q: Any, estimator: Estimator, progressbar: bool) -> xr.DataArray:
    levels = np.atleast_1d(np.asarray(q, dtype=float))
    if levels.ndim != 1 or not len(levels) or not np.all((levels > 0) & (levels < 1)):
        raise ValueError(f"q must be probabilities strictly between 0 and 1, not {q}.")
    points = context_rows(fit, "A quantile")
    shape = fit.n_draws, len(points), len(levels)
    check_fits("The quantiles", shape, f"Use fewer of them, or {FEWER_DRAWS}")
    values, draws = np.empty(shape), np.arange(fit.n_draws)
    for upper in np.unique(levels > HIGH_LEVEL):
        own = (levels > HIGH_LEVEL) == upper
        values[..., own] = invert(fit, points, levels[own], draws, estimator, progressbar)
    return by_point(fit, values, {"quantile": levels}, "value")


def invert(
    fit: Fit, points: Rows, levels: np.ndarray, draws: np.ndarray, estimator: Estimator, show: bool
) -> np.ndarray:
    """Return (draw, point, level) quantiles. Each batch guides the next."""
    rows = points[np.arange(len(points)).repeat(len(levels))]
    levels, seen = np.tile(levels, len(points)), np.zeros(1) if fit.column is None else fit.column
    span = np.ptp(seen) or 1.0
    guesses = np.array([np.quantile(seen, levels), np.full(len(levels), span / 6)])
    values = np.empty((len(draws), len(rows)))
    for cells, measures in fit.measures(rows, checked(estimator), draws, show):
        own = guesses[:, cells[1]]
        x, run = own[:, None].repeat(len(measures), axis=1)
        excess = partial(_excess, measures, levels[cells[1]])
        values[cells], run = find_roots(excess, x, run, FARTHEST * span, fit.discrete)
        typical = np.quantile([values[cells], run], 0.5, axis=1, method="lower")
        np.copyto(own, typical, where=np.isfinite(typical[0]))
    return values.reshape(len(draws), len(points), -1)


def _excess(measures: Measures, levels: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Compare F(x) with the levels as normal scores, in which most laws are nearly straight."""
    if levels[0] > HIGH_LEVEL:
        return -ndtri_exp(measures.logsf(x)) - ndtri(levels)
    return ndtri_exp(measures.logcdf(x)) - ndtri(levels)
