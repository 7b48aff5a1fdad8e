"""Pictures of the fitted density of one column."""

from typing import Any, Literal, Unpack

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from pymc import Model

from pymc_bnp.plots.style import (
    MAX_NAMED_CLUSTERS,
    NEUTRAL,
    axes,
    cluster_style,
    column_names,
    histogram,
    name_axes,
    percent,
)
from pymc_bnp.posterior.densities import Estimator, curves, default_grid
from pymc_bnp.posterior.intervals import band
from pymc_bnp.posterior.prediction import cluster_densities
from pymc_bnp.posterior.readers import Context, Fit, find_fit

GRID_SIZE = 300
CURVES = {"density": "density", "cdf": "CDF", "survival": "survival", "hazard": "hazard"}


def plot_density(
    idata: Any,
    at: Any = None,
    *,
    kind: Literal["density", "cdf", "survival", "hazard"] = "density",
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    simultaneous: bool = False,
    estimator: Estimator = "full",
    bins: Any = None,
    model: Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
    **context: Unpack[Context],
) -> Axes:
    """Plot the posterior mean density and its credible band over the data.

    Parameters
    ----------
    idata, at, estimator, model, var_name
        As in `pymc_bnp.density`.
    kind : {"density", "cdf", "survival", "hazard"}
        The curve to plot.
    ci_prob, ci_kind, simultaneous
        As in `pymc_bnp.posterior.band`.
    covariates : optional
        One row, at which to plot the conditional curve. The data are then left out.
    bins : int or array_like, optional
        Of the histogram.
    ax : Axes, optional

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=bnp.datasets.galaxies()["velocity"])
    ...     idata = pm.sample(progressbar=False, random_seed=1)
    ...     ax = bnp.plots.plot_density(idata, ci_prob=0.9)
    """
    if kind not in CURVES:
        raise ValueError(f"kind must be one of {list(CURVES)}, not {kind!r}.")
    fit = find_fit(idata, model, var_name, **context)
    grid = _grid(fit, at)
    draws = curves(fit, kind, grid, estimator, progressbar=True)
    edges = band(draws, ci_prob, ci_kind=ci_kind, simultaneous=simultaneous)

    ax = axes(ax)
    values = fit.column
    if values is not None and fit.context.keys() <= {"column"}:
        _show_data(ax, values, kind, bins, fit.discrete)
    label = f"{percent(edges.ci_prob)} {'simultaneous' if simultaneous else 'pointwise'} band"
    _show_band(ax, grid, edges, label, fit.discrete)
    return _finish(ax, fit, grid, CURVES[kind])


def plot_components(
    idata: Any,
    clustering: Any = None,
    at: Any = None,
    *,
    bins: Any = None,
    model: Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
    **context: Unpack[Context],
) -> Axes:
    """Plot each cluster's part of the predictive density. The parts add up to the whole.

    Parameters
    ----------
    idata, clustering, model, var_name
        As in `pymc_bnp.predict`.
    at, covariates, bins, ax
        As in `plot_density`.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=bnp.datasets.faithful()["waiting"])
    ...     idata = pm.sample(progressbar=False, random_seed=1)
    ...     ax = bnp.plots.plot_components(idata)
    """
    fit = find_fit(idata, model, var_name, **context).pooled()
    grid = _grid(fit, at)
    parts: Any = np.exp(cluster_densities(fit, fit.rows(grid), clustering))

    ax = axes(ax)
    if (values := fit.column) is not None and fit.context.keys() <= {"column"}:
        histogram(ax, values, bins, fit.discrete)
    steps: dict[str, Any] = {"drawstyle": "steps-mid"} if fit.discrete else {}
    ax.plot(grid, parts.sum("cluster"), color="k", linewidth=1, zorder=3, label="total", **steps)
    named, others = parts[:, :-1][:, :MAX_NAMED_CLUSTERS], parts[:, MAX_NAMED_CLUSTERS:-1]
    for k, name in enumerate(named["cluster"].values):
        color = cluster_style(k)["color"]
        step: Any = "mid" if fit.discrete else None
        ax.fill_between(grid, named[:, k], color=color, alpha=0.25, linewidth=0, step=step)
        ax.plot(grid, named[:, k], color=color, label=f"cluster {name}", **steps)
    if others.size:
        label = f"{others.sizes['cluster']} more"
        ax.plot(grid, others.sum("cluster"), color=NEUTRAL, label=label, **steps)
    ax.plot(grid, parts[:, -1], color="0.3", linestyle=":", label="new cluster", **steps)
    return _finish(ax, fit, grid, "density")


def _grid(fit: Fit, at: Any) -> np.ndarray:
    fit.check_one_column("This plot")
    return default_grid(fit, GRID_SIZE) if at is None else np.unique(np.asarray(at, dtype=float))


def _show_data(ax: Axes, values: np.ndarray, kind: str, bins: Any, discrete: bool) -> None:
    if kind == "density":
        histogram(ax, values, bins, discrete)
    elif kind != "hazard":
        ax.ecdf(values, complementary=kind == "survival", color=NEUTRAL, label="data")


def _show_band(ax: Axes, x: np.ndarray, edges: xr.Dataset, label: str, discrete: bool) -> None:
    lower, upper = edges["lower"], edges["upper"]
    if discrete:
        ax.plot(x, edges["mean"], "o", color="C0", markersize=4, label="posterior mean")
        ax.vlines(x, lower, upper, color="C0", alpha=0.5, label=label)
    else:
        ax.plot(x, edges["mean"], color="C0", label="posterior mean")
        ax.fill_between(x, lower, upper, color="C0", alpha=0.3, linewidth=0, label=label)


def _finish(ax: Axes, fit: Fit, grid: np.ndarray, curve: str) -> Axes:
    margin = 0.5 if fit.discrete or len(grid) == 1 else 0
    ax.set_xlim(grid[0] - margin, grid[-1] + margin)
    ax.set_ylim(bottom=0)
    ax.legend(fontsize="small")
    column = fit.name if fit.data is None else column_names(fit.data, fit.name)[0]
    return name_axes(ax, column, "probability" if fit.discrete and curve == "density" else curve)
