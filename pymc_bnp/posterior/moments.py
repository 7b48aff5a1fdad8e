"""The mean, the variance and the restricted mean of the random density."""

import warnings
from typing import Any, Literal, Unpack

import numpy as np
import xarray as xr
from numpy.polynomial.legendre import leggauss
from pymc import Model

from pymc_bnp.posterior.densities import Estimator, checked
from pymc_bnp.posterior.points import by_point, context_rows
from pymc_bnp.posterior.quantiles import invert
from pymc_bnp.posterior.readers import Context, Fit, find_fit
from pymc_bnp.posterior.readers.rows import Rows
from pymc_bnp.posterior.workload import FEWER_DRAWS, allocate, check_fits, evenly
from pymc_bnp.results.measure import Measures

Array = np.ndarray

LANDMARKS = np.array([0.02, 0.15, 0.5, 0.85, 0.98])
REACHES = 8.0 ** np.arange(-1, 8)
"""How far panels lie beyond the landmarks, in units of their range."""
TOLERANCE = 1e-4
"""On the coarse rule's error in a panel, as a share of the spread. The fine rule is far better."""
MOST_HALVINGS = 30

(_FINE, _FINE_WEIGHTS), (_COARSE, _COARSE_WEIGHTS) = leggauss(8), leggauss(4)
NODES = (1 + np.r_[_FINE, _COARSE]) / 2
RULES = np.array([np.r_[_FINE_WEIGHTS, 0 * _COARSE], np.r_[0 * _FINE, _COARSE_WEIGHTS]]).T / 2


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
def _mixed(measures: Measures, means: Array, variances: Array) -> list[Array]:
    """Return the (draw, row) means and variances, from those of the components."""

    def average(values: Array) -> Array:
        terms = np.where(measures.weights > 0, measures.weights * values, 0)
        return np.add.reduceat(terms, measures.starts[:-1])

    centres = average(means)
    spreads = average(variances + (means - centres.repeat(measures.counts, axis=0)) ** 2)
    return [centres, np.where(np.isfinite(centres), spreads, np.inf)]


class Areas:
    """Integrates each draw's tail at each of ``points``, on panels that all of them share."""

    def __init__(self, fit: Fit, points: Rows, estimator: Estimator, progressbar: bool) -> None:
        self.fit, self.points, self.estimator, self.progressbar = (
            fit,
            points,
            estimator,
            progressbar,
        )
        found = invert(fit, points, LANDMARKS, evenly(fit.n_draws, 5), estimator, False)
        marks = np.quantile(found[np.isfinite(found)], LANDMARKS, method="nearest")
        self.centre, self.spread = np.quantile(marks, 0.5), np.ptp(marks) or 1.0
        edges = np.r_[marks, marks[0] - self.spread * REACHES, marks[-1] + self.spread * REACHES]
        self.edges = np.unique(self._whole(edges))

    def restricted_means(self, limits: Array) -> Array:
        """Return the (draw, point, limit) areas under the survival function, from 0."""
        # A step near the middle of a panel would fool both rules, so a fraction stands alone.
        whole = np.r_[np.floor(limits), np.ceil(limits)] if self.fit.discrete else []
        edges = np.r_[0, limits, whole, self.edges]
        edges = np.unique(edges[(edges >= 0) & (edges <= limits.max())])
        areas = self._panels(edges, "upper", min(self.spread, limits.min()) * np.ones(1))
        return areas[0].cumsum(axis=-1)[..., edges.searchsorted(limits) - 1]

    @np.errstate(invalid="ignore")
    def moments(self) -> tuple[Array, Array]:
        """Return (draw, point) means and variances: infinite, if the last panel still counts."""
        edges, scales = self.edges, self.spread ** np.array([1, 2])
        below = self._panels(edges[edges <= self.centre], "lower", scales)[..., ::-1]
        above = self._panels(edges[edges >= self.centre], "upper", scales)
        below, above = (
            np.where(side[..., -1] > TOLERANCE * scales[:, None, None], np.inf, side.sum(axis=-1))
            for side in (below, above)
        )
        shift, square = above[0] - below[0], above[1] + below[1]
        return self.centre + shift, np.where(np.isinf(square), np.inf, square - shift**2)

    def _whole(self, x: Array) -> Array:
        return np.floor(x) if self.fit.discrete else x

    def _panels(self, edges: Array, side: Literal["lower", "upper"], scales: Array) -> Array:
        """Return (power, draw, point, panel) parts of E|Y - centre|^power. Each has a scale."""
        starts, stops, owners = edges[:-1], edges[1:], np.arange(len(edges) - 1)
        totals = np.zeros((len(scales), self.fit.n_draws, len(self.points), len(owners)))
        tolerance = TOLERANCE / 100 if self.fit.discrete else TOLERANCE  # steps fool both rules
        for halvings in range(MOST_HALVINGS + 1):
            fine, coarse = self._rules(starts, stops, side, len(scales))
            errors = np.abs(fine - coarse) / np.maximum(fine, scales[:, None, None, None])
            middles = self._whole((starts + stops) / 2)
            is_rough = errors.mean(axis=1).max(axis=(0, 1)) > tolerance
            is_rough &= (middles > starts) & (halvings < MOST_HALVINGS)
            np.add.at(totals.T, owners[~is_rough], fine[..., ~is_rough].T)
            if not is_rough.any():
                break
            starts, middles, stops = starts[is_rough], middles[is_rough], stops[is_rough]
            starts, stops = np.r_[starts, middles], np.r_[middles, stops]
            owners = np.tile(owners[is_rough], 2)
        return totals

    def _rules(self, starts: Array, stops: Array, side: str, n_powers: int) -> Array:
        """Return (rule, power, draw, point, panel) areas."""
        widths, n_points = (stops - starts)[:, None], len(self.points)
        x = starts[:, None] + widths * NODES
        at, places = np.unique(self._whole(x), return_inverse=True)
        shape = self.fit.n_draws, n_points, *x.shape
        check_fits("The integral", shape, f"Use fewer points, or {FEWER_DRAWS}")
        rows, at = self.points[np.arange(n_points).repeat(len(at))], np.tile(at, (1, n_points))
        logs = np.empty((self.fit.n_draws, len(rows)))
        for cells, measures in self.fit.measures(rows, self.estimator, None, self.progressbar):
            tail = measures.logsf if side == "upper" else measures.logcdf
            logs[cells] = tail(at[:, cells[1]])
        heights = np.exp(logs, out=logs).reshape(*shape[:2], -1)[..., places.reshape(x.shape)]
        slopes = np.array([np.ones(x.shape), 2 * np.abs(x - self.centre)])[:n_powers]
        return np.einsum("dipn,kpn,nr->rkdip", heights, slopes * widths, RULES, optimize=True)
