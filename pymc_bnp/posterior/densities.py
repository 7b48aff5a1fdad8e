"""Draws of the random density, of its distribution function and hazard, and of its modes."""

from collections.abc import Callable
from typing import Any, Literal, Unpack

import numpy as np
import xarray as xr
from pymc import Model
from scipy.signal import find_peaks

from pymc_bnp.arguments import check_choice
from pymc_bnp.posterior.points import (
    by_point,
    default_grid,
    point_coords,
)
from pymc_bnp.posterior.readers import Context, Fit, find_fit
from pymc_bnp.posterior.readers.rows import Rows
from pymc_bnp.posterior.workload import allocate
from pymc_bnp.results.measure import Measures

Estimator = Literal["full", "occupied"]
MODE_GRID_SIZE = 512


def density(
    idata: Any,
    at: Any = None,
    *,
    estimator: Estimator = "full",
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
    **context: Unpack[Context],
) -> xr.DataArray:
    r"""Return posterior draws of the random density, with dimensions (chain, draw, point).

    .. math:: f(x) = \sum_j w_j \, k(x \mid \theta_j)

    Their mean is the posterior predictive density, and `band` gives a credible band. For counts
    and categories, the density is the probability mass function.

    Parameters
    ----------
    idata : result of ``pm.sample``
    at : array_like or DataFrame, optional
        The points, held as the data were. For one column, the default is a grid over the
        data, or its categories. Several rows of ``given`` or ``covariates`` then each get that
        whole grid, along a dimension ``row``.
    estimator : {"full", "occupied"}
        "full" sums over all atoms of the random measure. "occupied" sums over the occupied
        clusters alone, with weights :math:`n_j / n`. It omits the discount and the chance of a
        new cluster, so its tails are too light and its bands too narrow.
    column : name or list of names, optional
        The columns of a table whose density is wanted. By default, those that ``at`` names, or
        else all that are not given. The other columns are integrated out. Under a `Partition`, it
        names any variable with a value for each item, such as a random effect or an `Atoms`, or
        one element of it, as in ``"effect[slope]"``.
    given : dict or DataFrame, optional
        Values of other columns, to condition on: one row, or one for each point. Each draw is
        then that draw's own conditional density. A missing value conditions on nothing.
    covariates : array_like, DataFrame or dict, optional
        One row, or one for each point: new values of ``pm.Data`` variables by name, or for a
        kernel, its covariates as it was given them. One point may stand with many rows.
    group : optional
        Under a `Hierarchical` prior, or weights by group from a `StickBreaking`. By default the
        result has a dimension ``group``, before ``point``, and a list chooses its groups. One label
        gives that group alone. A column of a data frame gives each point its own group. With
        ``bnp.NEW_GROUP``, each draw is the density of another group that is not in the data.
    prior : bool
        Whether to read the draws of ``pm.sample_prior_predictive`` in place of the posterior.
    model : Model, optional
    var_name : str, optional
        The Mixture, Partition or StickBreaking, if the model has several.
    progressbar : bool
        Whether a long computation shows its progress.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=[0.9, 1.0, 1.1, 1.2, 9.0, 9.1, 9.2])
    ...     idata = pm.sample(chains=2, progressbar=False, random_seed=1)
    ...     draws = bnp.density(idata, [1.0, 5.0, 9.0])
    >>> draws.shape
    (2, 1000, 3)
    """
    fit = find_fit(idata, model, var_name, **context)
    return curves(fit, "density", at, estimator, progressbar)


def cdf(
    idata: Any,
    at: Any = None,
    *,
    estimator: Estimator = "full",
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
    **context: Unpack[Context],
) -> xr.DataArray:
    r"""Return posterior draws of :math:`F(x) = P(Y \le x)`, for one numeric column.

    The arguments and the dimensions are those of `density`.
    """
    fit = find_fit(idata, model, var_name, **context)
    return curves(fit, "cdf", at, estimator, progressbar)


def survival(
    idata: Any,
    at: Any = None,
    *,
    estimator: Estimator = "full",
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
    **context: Unpack[Context],
) -> xr.DataArray:
    """Return posterior draws of :math:`S(x) = P(Y > x)`. The arguments are those of `cdf`."""
    fit = find_fit(idata, model, var_name, **context)
    return curves(fit, "survival", at, estimator, progressbar)


def hazard(
    idata: Any,
    at: Any = None,
    *,
    estimator: Estimator = "full",
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
    **context: Unpack[Context],
) -> xr.DataArray:
    r"""Return posterior draws of the hazard :math:`f(x) / P(Y \ge x)`.

    The arguments and the dimensions are those of `density`. A draw is NaN where it leaves no
    mass at or beyond x.
    """
    fit = find_fit(idata, model, var_name, **context)
    return curves(fit, "hazard", at, estimator, progressbar)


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
    heights = np.pad(draws.values.reshape(-1, draws.sizes["point"]), [(0, 0), (1, 1)])
    counts = [len(find_peaks(each, prominence=prominence * each.max())[0]) for each in heights]
    return by_point(fit, np.reshape(counts, (fit.n_draws, -1)), {}, "n_modes")


@np.errstate(invalid="ignore")
def _log_hazard(measures: Measures, rows: Rows, discrete: bool) -> np.ndarray:
    height, beyond = measures.logpdf(), measures.logsf(rows.numbers)
    at_risk = np.logaddexp(height, beyond) if discrete else beyond
    return np.where(at_risk > -np.inf, height - at_risk, np.nan)


LOG_CURVES: dict[str, Callable[[Measures, Rows, bool], np.ndarray]] = {
    "density": lambda measures, rows, _: measures.logpdf(),
    "cdf": lambda measures, rows, _: measures.logcdf(rows.numbers),
    "survival": lambda measures, rows, _: measures.logsf(rows.numbers),
    "hazard": _log_hazard,
}


def curves(
    fit: Fit,
    kind: str,
    at: Any = None,
    estimator: Estimator = "full",
    progressbar: bool = False,
    is_grid: bool = False,
) -> xr.DataArray:
    """Evaluate one of `LOG_CURVES` in each draw, and undo the logarithm."""
    fit, is_grid = fit.about_points(at), is_grid or at is None
    at = default_grid(fit) if at is None else np.atleast_1d(at) if np.isscalar(at) else at
    rows = fit.rows(at, is_grid=is_grid)
    values = allocate(f"The {kind}", (fit.n_draws, len(rows)), "points")
    for cells, measures in fit.measures(rows, checked(estimator), None, progressbar, crossed=True):
        np.exp(LOG_CURVES[kind](measures, rows[cells[1]], fit.discrete), out=values[cells])
    return fit.labelled_rows(values, point_coords(fit, at, fit.n_points(rows), is_grid), kind)


def checked(estimator: Estimator) -> Estimator:
    check_choice(estimator, Estimator, "estimator")
    return estimator
