"""Quantile curves of one column along another, or along a covariate."""

from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from pymc import Model

from pymc_bnp.plots.curves import MAX_OVERLAID_BANDS
from pymc_bnp.plots.questions import (
    argument_of,
    each_group,
    each_row,
    largest_groups,
    matching,
    predictor_label,
    predictors,
    response_label,
    restated,
    stated,
)
from pymc_bnp.plots.style import (
    NEUTRAL,
    axes,
    band_label,
    dots,
    legend,
    name_axes,
    next_color,
    once,
    own_label,
    percent,
    show_band,
)
from pymc_bnp.posterior.densities import Estimator
from pymc_bnp.posterior.intervals import band
from pymc_bnp.posterior.quantiles import quantiles
from pymc_bnp.posterior.readers import Context, Fit, find_fit

GRID_SIZE = 60
DASHES = "--", ":", "-."


def plot_quantiles(
    idata: Any,
    q: Any = (0.1, 0.5, 0.9),
    *,
    x: Any = None,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    estimator: Estimator = "full",
    color: Any = None,
    label: str | None = None,
    model: Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
    **context: Unpack[Context],
) -> Axes:
    """Plot conditional quantile curves and their pointwise credible bands, over the data.

    Parameters
    ----------
    idata, estimator, column, group, prior, model, var_name
        As in `pymc_bnp.density`.
    q : float or array_like
        The probabilities of the quantiles.
    x : name, optional
        The other column, or the covariate, along which the curves run. It may be left out where
        there is only one, or only one with several values in ``given`` or ``covariates``.
    given, covariates : optional
        Values at which to hold the rest: up to four rows, each of which gets its own curves. Where
        one is a category, only its data are shown. They may instead hold the values of ``x``,
        which by default cover its observed range.
    ci_prob, ci_kind
        As in `pymc_bnp.band`.
    color, label, ax
        As in `plot_density`.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=bnp.datasets.faithful())
    ...     idata = pm.sample(200, tune=200, chains=2, progressbar=False, random_seed=1)
    ...     ax = bnp.plot_quantiles(idata, column="waiting", x="eruptions")
    """
    fit, note = largest_groups(find_fit(idata, model, var_name, **context), MAX_OVERLAID_BANDS)
    held = stated(fit)
    n_rows = 1 if x is None or x in held else max(map(np.size, held.values()), default=1)
    found = []
    for group, in_group in each_group(fit):
        for row, question in each_row(in_group, n_rows, MAX_OVERLAID_BANDS):
            question, x, grid = _along(question, x)
            draws = quantiles(question, q, estimator, progressbar=True)
            draws = draws.assign_coords(point=grid).sortby("point")
            prefix = "".join(f"{each}: " for each in (label, group, row) if each is not None)
            found.append((prefix, question, band(draws, ci_prob, ci_kind=ci_kind)))

    ax = axes(ax)
    for prefix, fit, edges in found:
        shade = next_color(ax, color)
        _show_data(ax, fit, x, shade)
        _show_curves(ax, edges, shade, prefix)
    legend(ax, title=note)
    return name_axes(ax, predictor_label(fit, x), response_label(fit))


def _along(fit: Fit, x: Any) -> tuple[Fit, Any, np.ndarray]:
    """Return the question with a row for each value of x, the name of x, and those values."""
    known, held = predictors(fit), stated(fit)
    varying = [name for name, values in held.items() if len(pd.unique(np.ravel(values))) > 1]
    asked = fit.asked if "column" in fit.context else []
    options = varying or [name for name in known if name not in held and name not in asked]
    if not options:
        raise ValueError("Quantile curves need a covariate or another column that is free to vary.")
    if x is None and len(options) == 1:
        [x] = options
    if x not in options:
        advice = " Name the response with column=." if len(fit.asked) > 1 else ""
        raise ValueError(f"x must be one of {options}, not {x!r}.{advice}")
    values = np.ravel(held[x]) if varying else _observed(known[x], matching(fit)[0])
    if values.dtype.kind not in "iuf":
        raise ValueError(f"x must hold numbers, but {x!r} holds categories.")
    if varying:
        return fit, x, values
    grid = np.linspace(values.min(), values.max(), GRID_SIZE)
    if fit.about(column=x).discrete if argument_of(fit, x) == "given" else values.dtype.kind != "f":
        grid = np.unique(grid.round())
    held = {name: np.ravel(each)[0] for name, each in held.items()}
    return restated(fit, held | {x: grid}), x, grid


def _observed(column: pd.Series, rows: np.ndarray) -> np.ndarray:
    """Return the values in some rows, or in all if those span no range."""
    return np.ravel((column[rows] if column[rows].nunique() > 1 else column).dropna())


def _show_data(ax: Axes, fit: Fit, x: Any, color: Any) -> None:
    """Scatter the rows of the group and of the stated categories: in colour, unless that is all."""
    known, data = predictors(fit), fit.asked_data
    if x not in known or data is None or fit.context.get("prior"):
        return
    others = {name: values for name, values in stated(fit).items() if name != x}
    shown = matching(restated(fit.about(given=None, covariates=None), others))[0]
    style = {"color": NEUTRAL, "label": once(ax, "data")} if shown.all() else {"color": color}
    points = known[x].to_numpy(float)[shown], data.iloc[:, 0].to_numpy(float)[shown]
    ax.plot(*points, marker="o", alpha=0.6, zorder=1, **dots(len(data)), **style)


def _show_curves(ax: Axes, edges: xr.Dataset, color: Any, prefix: str) -> None:
    """Draw the quantiles that are equally far from the median in one style."""
    levels = edges["quantile"].values
    distances = np.abs(levels - 0.5).round(10)
    for rank, distance in enumerate(np.unique(distances)):
        own = np.flatnonzero(distances == distance)
        style = DASHES[(rank - 1) % len(DASHES)] if rank else "-"
        names = " and ".join(map(percent, levels[own]))
        text = prefix + (f"{names} quantile{'s' * (len(own) > 1)}" if distance else "median")
        for j in own:
            curve, label = edges.isel(quantile=j), own_label(ax, text) if j == own[0] else None
            ax.plot(edges["point"], curve["mean"], color=color, linestyle=style, label=label)
            show_band(ax, edges["point"], curve, color, band_label(edges.ci_prob))
