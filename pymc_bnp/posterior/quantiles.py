"""Quantiles of the random density."""

from collections.abc import Callable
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
from pymc_bnp.posterior.workload import allocate
from pymc_bnp.results.measure import Measures
from pymc_bnp.scalar.floats import halfway

Array = np.ndarray

FARTHEST = 1e14
"""In ranges of the data."""
HIGH_LEVEL = 0.999
"""Above this, a quantile is found from the survival function, which is more precise there."""
TOLERANCE = 1e-4
"""On a function's value. One more secant step is then taken on trust."""
PLAIN_STEPS = 30
"""After these, brackets are halved by counting floats, which finds a jump at any scale."""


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
    values = allocate("The quantiles", (fit.n_draws, len(points), len(levels)), "of them")
    draws = np.arange(fit.n_draws)
    for upper in np.unique(levels > HIGH_LEVEL):
        own = (levels > HIGH_LEVEL) == upper
        values[..., own] = invert(fit, points, levels[own], draws, estimator, progressbar)
    return by_point(fit, values, {"quantile": levels}, "value")


def invert(
    fit: Fit, points: Rows, levels: Array, draws: Array, estimator: Estimator, show: bool
) -> Array:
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


def _excess(measures: Measures, levels: Array, x: Array) -> Array:
    """Compare F(x) with the levels as normal scores, in which most laws are nearly straight."""
    if levels[0] > HIGH_LEVEL:
        return -ndtri_exp(measures.logsf(x)) - ndtri(levels)
    return ndtri_exp(measures.logcdf(x)) - ndtri(levels)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def find_roots(
    function: Callable[[Array], Array], x: Array, run: Array, limit: float, whole: bool
) -> tuple[Array, Array]:
    """Return the least x, or ``whole`` x, at which each function reaches 0, and its last ``run``.

    ``x`` and ``run`` are guesses at the root and at one over the slope. ``function`` finds NaN in
    place of the roots that are done. A root further than ``limit`` from its guess is infinite.

    These are secant steps inside a bracket. SciPy's solvers first need the bracket, and gain
    nothing from a good guess, so they take twice as many evaluations.
    """
    roots, runs, cells = np.empty(x.shape), np.empty(x.shape), np.arange(x.size)
    start = np.round(x) if whole else x
    x, run = start.ravel(), run.ravel()
    low, high, last_x, last_y = (np.full(x.size, v) for v in (-np.inf, np.inf, np.nan, np.nan))
    reach, step = 2 * run, 0
    while len(cells):
        asked = np.full(roots.shape, np.nan)
        asked.put(cells, x)
        y = function(asked).take(cells)
        low, high = np.where(y < 0, x, low), np.where(y < 0, high, x)
        secant = (x - last_x) / (y - last_y)
        run = np.where((secant > 0) & (secant < np.inf), secant, run)
        guess = x - np.clip(y * run, -reach, reach)
        middle = (low + high) / 2 if step < PLAIN_STEPS else halfway(low, high)
        if whole:
            guess, middle = np.ceil(guess).clip(low + 1, high - 1), np.floor(middle)

        is_open = np.isinf(high - low)
        is_close = (np.abs(y) < TOLERANCE) & (step > 0 and not whole)
        is_shut = ~is_open & ((middle <= low) | (middle >= high))
        is_beyond = is_open & (np.abs(x - start.take(cells)) > limit)
        roots.put(cells, np.select([is_close, is_shut], [guess.clip(low, high), high], low + high))
        runs.put(cells, run)

        gains = (low < guess) & (guess < high) & ~(np.abs(y) >= np.abs(last_y) / 2)
        outwards = x + np.where(y < 0, 1, -1) * (np.ceil(reach) if whole else reach)
        following = np.where(gains, guess, np.where(is_open, outwards, middle))
        left, step = np.flatnonzero(~(is_close | is_shut | is_beyond)), step + 1
        cells, x, last_x, last_y, low, high, run, reach = (
            each[left] for each in (cells, following, x, y, low, high, run, 4 * reach)
        )
    return roots, runs
