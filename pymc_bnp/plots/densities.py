"""Pictures of the fitted density of one column."""

from typing import Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from pymc import Model

from pymc_bnp.arguments import as_count
from pymc_bnp.plots.curves import MAX_OVERLAID_BANDS, Kind, curves_of, finish, grid_of, places
from pymc_bnp.plots.observed import show_data
from pymc_bnp.plots.questions import check_one_curve, largest_groups
from pymc_bnp.plots.style import (
    MAX_NAMED_CLUSTERS,
    NEUTRAL,
    axes,
    cluster_style,
    legend,
    next_color,
    once,
)
from pymc_bnp.posterior.densities import Estimator
from pymc_bnp.posterior.prediction import cluster_densities
from pymc_bnp.posterior.readers import Context, find_fit
from pymc_bnp.posterior.workload import evenly


def plot_density(
    idata: Any,
    at: Any = None,
    *,
    kind: Kind = "density",
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    simultaneous: bool = False,
    estimator: Estimator = "full",
    bins: Any = None,
    curves: int = 0,
    color: Any = None,
    label: str | None = None,
    model: Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
    **context: Unpack[Context],
) -> Axes:
    """Plot the posterior mean density and its credible band over the data.

    Parameters
    ----------
    idata, at, estimator, column, prior, model, var_name
        As in `pymc_bnp.density`.
    kind : {"density", "cdf", "survival", "hazard"}
        The curve to plot. Data censored on the right show as Kaplan-Meier steps.
    ci_prob, ci_kind, simultaneous
        As in `pymc_bnp.posterior.band`.
    given, covariates : optional
        Up to ten rows, each of which gets a conditional curve. If they state only categories, the
        data of those are shown.
    group : optional
        One group is plotted over its data. Several are overlaid, with bands for up to four: by
        default, the ten largest. `plot_groups` gives each a panel.
    bins : int or array_like, optional
        Of the histogram.
    curves : int
        How many single draws to add, as thin lines.
    color : optional
        By default, the next in the colour cycle of the axes.
    label : str, optional
        The curve's name in the legend.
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
    n_draws = as_count(curves or 0, "curves", minimum=0)
    fit, note = largest_groups(find_fit(idata, model, var_name, **context), MAX_NAMED_CLUSTERS)
    grid = grid_of(fit, kind, at)
    found = curves_of(fit, kind, grid, estimator, ci_prob, ci_kind, simultaneous)
    count, is_few = len(found), len(found) <= MAX_OVERLAID_BANDS

    ax = axes(ax)
    earlier = ax.get_xlim() if ax.has_data() else ()
    for k, curve in enumerate(found):
        shade = next_color(ax, color)
        if count == 1 or (is_few and kind != "density"):
            show_data(ax, curve.fit, kind, grid, bins, shade)
        x = places(fit, grid) + (0.6 * (k - (count - 1) / 2) / count if fit.discrete else 0)
        name = ": ".join(str(each) for each in (label, curve.name) if each is not None)
        curve.show(ax, x, shade, name, with_band=is_few or fit.discrete)
        draws = curve.draws.values.reshape(-1, len(x))
        for draw in draws[evenly(len(draws), n_draws)] if n_draws else ():
            ax.plot(x, draw, color=shade, linewidth=0.6, alpha=0.6, label=once(ax, "single draws"))
    legend(ax, title=note)
    return finish(ax, fit, kind, grid, earlier)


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
    at, column, given, covariates, bins, ax
        As in `plot_density`, but one row.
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
    fit.check_one_column("This plot")
    grid = grid_of(fit, "density", at)
    check_one_curve(fit, grid)
    parts: Any = np.exp(cluster_densities(fit, fit.rows(grid), clustering))

    ax = axes(ax)
    show_data(ax, fit, "density", grid, bins)
    steps: dict[str, Any] = {"drawstyle": "steps-mid"} if fit.discrete else {}
    ax.plot(grid, parts.sum("cluster"), color="k", linewidth=1, zorder=3, label="total", **steps)
    named, others = parts[:, :-1][:, :MAX_NAMED_CLUSTERS], parts[:, MAX_NAMED_CLUSTERS:-1]
    step: Any = "mid" if fit.discrete else None
    for k, name in enumerate(named["cluster"].values):
        color = cluster_style(k)["color"]
        ax.fill_between(grid, named[:, k], color=color, alpha=0.25, linewidth=0, step=step)
        ax.plot(grid, named[:, k], color=color, label=f"cluster {name}", **steps)
    if others.size:
        label = f"{others.sizes['cluster']} more"
        ax.plot(grid, others.sum("cluster"), color=NEUTRAL, label=label, **steps)
    ax.plot(grid, parts[:, -1], color="0.3", linestyle=":", label="new cluster", **steps)
    legend(ax)
    return finish(ax, fit, "density", grid)
