"""Pictures of the fitted density of one column."""

from dataclasses import dataclass
from typing import Any, Literal, Self, Unpack

import numpy as np
import pandas as pd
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
MAX_OVERLAID_BANDS = 4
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
    group : optional
        One group is plotted over its data. Several are overlaid, with bands for up to four: by
        default, the ten largest. `plot_groups` gives each a panel.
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
    fit, note = largest_groups(find_fit(idata, model, var_name, **context), MAX_NAMED_CLUSTERS)
    bands = Bands.of(fit, kind, at, estimator, ci_prob, ci_kind, simultaneous)

    ax = axes(ax)
    if fit.selection.names is None:
        bands.show(ax, fit, bands.edges[0], bins)
        return bands.finish(ax)
    bands.overlay(ax, fit.selection.names, note)
    return bands.finish(ax, legend=False)


def largest_groups(fit: Fit, most: int) -> tuple[Fit, str | None]:
    """Ask about the largest groups if there are many and none is named, and then say so."""
    if fit.groups is None or "group" in fit.context or len(levels := fit.groups.levels) <= most:
        return fit, None
    chosen = np.sort(np.argsort(-fit.groups.sizes, kind="stable")[:most])
    return fit.about(group=list(levels[chosen])), f"the {most} largest of {len(levels):,} groups"


@dataclass(frozen=True, eq=False)
class Bands:
    """The mean and the band of a curve, for each group that is asked about or else just once."""

    fit: Fit
    kind: str
    grid: np.ndarray
    edges: list[xr.Dataset]
    label: str

    @classmethod
    def of(
        cls,
        fit: Fit,
        kind: str,
        at: Any,
        estimator: Estimator,
        ci_prob: float | None,
        ci_kind: str | None,
        simultaneous: bool,
    ) -> Self:
        if kind not in CURVES:
            raise ValueError(f"kind must be one of {list(CURVES)}, not {kind!r}.")
        grid = _grid(fit, at)
        draws = curves(fit, kind, grid, estimator, progressbar=True)
        parts = draws.transpose("group", ...) if "group" in draws.dims else [draws]
        edges = [band(each, ci_prob, ci_kind=ci_kind, simultaneous=simultaneous) for each in parts]
        label = (
            f"{percent(edges[0].ci_prob)} {'simultaneous' if simultaneous else 'pointwise'} band"
        )
        return cls(fit, kind, grid, edges, label)

    def show(self, ax: Axes, fit: Fit, edges: xr.Dataset, bins: Any) -> None:
        """Draw one curve over the data that ``fit`` is asked about."""
        if len(values := _shown_values(fit)):
            _show_data(ax, values, self.kind, bins, fit.discrete)
        _show_band(ax, self.grid, edges, self.label, fit.discrete)

    def overlay(self, ax: Axes, names: pd.Index, note: str | None) -> None:
        """Draw the groups' means, with their bands if they are few enough to tell apart."""
        lines, is_few, discrete = [], len(names) <= MAX_OVERLAID_BANDS, self.fit.discrete
        for k, edges in enumerate(self.edges):
            color, marker = cluster_style(k).values()
            style: dict[str, Any] = {"marker": marker if discrete else "", "markersize": 4}
            lines += ax.plot(self.grid, edges["mean"], color=color, **style)
            if is_few:
                ends = edges["lower"], edges["upper"]
                ax.fill_between(self.grid, *ends, color=color, alpha=0.2, linewidth=0)
        named = list(map(str, names[:MAX_NAMED_CLUSTERS]))
        style = {"fontsize": "small", "title_fontsize": "small"}
        title = f"{self.label}s" if is_few else note
        legend = ax.legend(lines[: len(named)], ["group"] * len(named), title=title, **style)
        for text, name in zip(legend.get_texts(), named, strict=True):
            text.set(text=name, parse_math=False)  # afterwards, or "_a" would be left out

    def finish(self, ax: Axes, legend: bool = True) -> Axes:
        return _finish(ax, self.fit, self.grid, CURVES[self.kind], legend)


def _shown_values(fit: Fit) -> np.ndarray:
    """Return the observations whose law is asked about: none, if that is conditional."""
    data, codes = fit.asked_data, fit.selection.codes
    if data is None or not fit.context.keys() <= {"column", "group"}:
        return np.empty(0)
    if fit.groups is not None and codes is not None:
        data = data[np.isin(fit.groups.codes, codes)]
    return data.iloc[:, 0].dropna().to_numpy(float)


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
    group : optional
        One label. By default, all groups together, each in proportion to its size.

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
    if fit.selection.names is not None:
        raise ValueError("group must be one label. Leave it out for all groups together.")
    grid = _grid(fit, at)
    parts: Any = np.exp(cluster_densities(fit, fit.rows(grid), clustering))

    ax = axes(ax)
    if len(values := _shown_values(fit)):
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


def _finish(ax: Axes, fit: Fit, grid: np.ndarray, curve: str, legend: bool = True) -> Axes:
    margin = 0.5 if fit.discrete or len(grid) == 1 else 0
    ax.set_xlim(grid[0] - margin, grid[-1] + margin)
    ax.set_ylim(bottom=0)
    if legend:
        ax.legend(fontsize="small")
    column = fit.name if fit.data is None else column_names(fit.data, fit.name)[0]
    return name_axes(ax, column, "probability" if fit.discrete and curve == "density" else curve)
