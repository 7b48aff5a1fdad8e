"""The mean, the variance and the restricted mean of the random density."""

import warnings
from typing import Any, Unpack

import numpy as np
import xarray as xr
from pymc import Model

from pymc_bnp.posterior.areas import Areas
from pymc_bnp.posterior.densities import Estimator, checked
from pymc_bnp.posterior.points import by_point, context_rows
from pymc_bnp.posterior.readers import Context, Fit, find_fit
from pymc_bnp.posterior.workload import allocate
from pymc_bnp.results.measure import Measures


def mean(
    idata: Any,
    *,
    estimator: Estimator = "full",
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
    **context: Unpack[Context],
) -> xr.DataArray:
    r"""Return posterior draws of the mean of one column.

    .. math:: m = \sum_j w_j \, E(Y \mid \theta_j)

    The sum includes a new cluster, whose tails can be too heavy for a mean: always under
    `LogNormal`, and under `Exponential` with alpha up to 1. Such draws are infinite, or NaN if
    both tails are too heavy, and a warning says so. `restricted_mean` and `quantile` always exist.

    Parameters
    ----------
    idata, estimator, column, given, covariates, model, var_name, progressbar
        As in `density`.

    Returns
    -------
    DataArray
        As (chain, draw). Several rows of ``given`` or ``covariates`` give a regression curve, as
        (chain, draw, point).

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=bnp.datasets.faithful())
    ...     idata = pm.sample(200, tune=200, chains=2, progressbar=False, random_seed=1)
    ...     waits = bnp.mean(idata, column="waiting", given={"eruptions": [1.8, 4.5]})
    >>> waits.mean(["chain", "draw"]).round(-1).values
    array([50., 80.])
    """
    return _moment(find_fit(idata, model, var_name, **context), "mean", estimator, progressbar)


def variance(
    idata: Any,
    *,
    estimator: Estimator = "full",
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
    **context: Unpack[Context],
) -> xr.DataArray:
    """Return posterior draws of the variance of one column: within clusters and between them.

    The arguments and the dimensions are those of `mean`. A draw is infinite, with a warning, if a
    new cluster's tails are too heavy for a variance.
    """
    return _moment(find_fit(idata, model, var_name, **context), "variance", estimator, progressbar)


def restricted_mean(
    idata: Any,
    limit: Any,
    *,
    estimator: Estimator = "full",
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
    **context: Unpack[Context],
) -> xr.DataArray:
    r"""Return posterior draws of the area under the survival function, from 0 to ``limit``.

    .. math:: \int_0^\tau S(t) \, dt

    For a lifetime, that is the mean time lived before the limit. It exists under any tails.

    Parameters
    ----------
    idata, estimator, column, given, covariates, model, var_name, progressbar
        As in `density`.
    limit : float or array_like
        Positive and finite.

    Returns
    -------
    DataArray
        With the dimensions of `mean`, and then ``limit`` if that is an array.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=bnp.datasets.faithful()["waiting"])
    ...     idata = pm.sample(200, tune=200, chains=2, progressbar=False, random_seed=1)
    ...     waited = bnp.restricted_mean(idata, 60)
    >>> round(float(waited.mean()))
    58
    """
    limits = np.atleast_1d(np.asarray(limit, dtype=float))
    if limits.ndim != 1 or not len(limits) or not np.all((limits > 0) & (limits < np.inf)):
        raise ValueError(f"limit must be positive and finite, not {limit}.")
    fit = find_fit(idata, model, var_name, **context)
    areas = Areas(fit, context_rows(fit, "A restricted mean"), estimator, progressbar)
    draws = by_point(fit, areas.restricted_means(limits), {"limit": limits}, "restricted_mean")
    return draws if np.ndim(limit) else draws.squeeze("limit")


def _moment(fit: Fit, name: str, estimator: Estimator, progressbar: bool) -> xr.DataArray:
    points, order = context_rows(fit, f"A {name}"), ["mean", "variance"].index(name)
    values = allocate(f"The {name}", (fit.n_draws, len(points)), "points")
    for cells, measures in fit.measures(points, checked(estimator), progressbar=progressbar):
        if (moments := measures.components.moments()) is None:
            values = Areas(fit, points, estimator, progressbar).moments()[order]
            break
        values[cells] = _mixed(measures, *moments)[order]
    if share := np.mean(~np.isfinite(values).all(axis=1)):
        warnings.warn(
            f"The {name} does not exist in {100 * share:.3g}% of the draws, as their tails are too "
            'heavy. If those are a new cluster\'s, estimator="occupied" leaves them out. quantile '
            "and restricted_mean always exist.",
            stacklevel=3,
        )
    return by_point(fit, values, {}, name)


@np.errstate(invalid="ignore", over="ignore")
def _mixed(measures: Measures, means: np.ndarray, variances: np.ndarray) -> list[np.ndarray]:
    """Return the (draw, row) means and variances, from those of the components."""

    def average(values: np.ndarray) -> np.ndarray:
        terms = np.where(measures.weights > 0, measures.weights * values, 0)
        return np.add.reduceat(terms, measures.starts[:-1])

    centres = average(means)
    spreads = average(variances + (means - centres.repeat(measures.counts, axis=0)) ** 2)
    return [centres, np.where(np.isfinite(centres), spreads, np.inf)]
