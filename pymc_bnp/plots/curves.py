"""Curves of one column with their bands, and the axes on which they lie."""

from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pymc_bnp.arguments import as_finite, check_choice
from pymc_bnp.plots.questions import each_group, each_row, response_label
from pymc_bnp.plots.style import (
    MAX_NAMED_CLUSTERS,
    band_label,
    name_axes,
    name_levels,
    own_label,
    show_band,
)
from pymc_bnp.posterior.densities import Estimator, curves
from pymc_bnp.posterior.intervals import band
from pymc_bnp.posterior.points import context_rows, default_grid
from pymc_bnp.posterior.quantiles import invert
from pymc_bnp.posterior.readers import Fit
from pymc_bnp.posterior.workload import evenly

GRID_SIZE = 300
MAX_OVERLAID_BANDS = 4
DRAWS_FOR_RANGE = 50

Kind = Literal["density", "cdf", "survival", "hazard"]


class Curve(NamedTuple):
    name: str | None
    """What tells it from the others."""
    fit: Fit
    """The question about this curve alone."""
    draws: xr.DataArray
    edges: xr.Dataset
    band_label: str

    def show(
        self, ax: Axes, x: np.ndarray, color: Any, label: str = "", with_band: bool = True
    ) -> None:
        label = label or ("prior mean" if self.fit.context.get("prior") else "posterior mean")
        dots: Any = {"marker": "o", "markersize": 4, "linestyle": ""} if self.fit.discrete else {}
        ax.plot(x, self.edges["mean"], color=color, label=own_label(ax, label), **dots)
        if with_band:
            show_band(ax, x, self.edges, color, self.band_label, self.fit.discrete)


def curves_of(
    fit: Fit,
    kind: str,
    grid: np.ndarray,
    estimator: Estimator,
    ci_prob: float | None,
    ci_kind: str | None,
    simultaneous: bool,
) -> list[Curve]:
    """Return a curve for each group, and for each row of ``given`` or ``covariates``."""
    found = []
    for row, question in each_row(fit, fit.n_points(fit.rows(grid[:1])), MAX_NAMED_CLUSTERS):
        draws = curves(question, kind, grid, estimator, progressbar=True)
        parts = draws.transpose("group", ...) if "group" in draws.dims else [draws]
        for (group, own), part in zip(each_group(question), parts, strict=True):
            name = ", ".join(each for each in (group, row) if each is not None) or None
            edges = band(part, ci_prob, ci_kind=ci_kind, simultaneous=simultaneous)
            found.append(Curve(name, own, part, edges, band_label(edges.ci_prob, simultaneous)))
    return found


def places(fit: Fit, grid: np.ndarray) -> np.ndarray:
    """Return where the grid lies on the axis."""
    return grid if fit.categories is None else np.arange(len(grid))


def grid_of(fit: Fit, kind: str, at: Any) -> np.ndarray:
    """Return the user's points, or else cover the data, and the prior if that is asked about."""
    check_choice(kind, Kind, "kind")
    if kind == "density" and fit.categories is not None:
        return default_grid(fit) if at is None else np.atleast_1d(np.asarray(at, object))
    fit.check_one_column("This plot")
    if at is not None:
        return np.unique(as_finite(at, "at"))
    if not fit.context.get("prior"):
        return _within_follow_up(default_grid(fit, GRID_SIZE), fit.bounds)
    draws, levels = evenly(fit.n_draws, DRAWS_FOR_RANGE), np.array([0.02, 0.98])
    ends = invert(fit, context_rows(fit, "This plot"), levels, draws, "full", False)
    ends = np.quantile(ends[np.isfinite(ends)], [0.05, 0.95], method="nearest")
    ends = ends if fit.column is None else np.r_[ends, fit.column]
    return default_grid(fit, GRID_SIZE, ends)


def _within_follow_up(grid: np.ndarray, bounds: np.ndarray | None) -> np.ndarray:
    """End at the last value if it is censored on the right: beyond it lies only the prior."""
    if bounds is None:
        return grid
    last = bounds[np.isfinite(bounds)].max(initial=-np.inf)
    is_open = np.all(bounds == [last, np.inf], axis=1).any()
    return np.r_[grid[grid < last], last] if is_open else grid


def finish(
    ax: Axes, fit: Fit, kind: str, grid: np.ndarray, earlier: tuple[float, ...] = ()
) -> Axes:
    """Name the axes, and bring into view the grid and the ``earlier`` limits."""
    if fit.categories is not None:
        name_levels(ax.xaxis, grid, slant=len(grid) > MAX_OVERLAID_BANDS)
    elif fit.discrete:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    x, margin = places(fit, grid), 0.5 if fit.discrete or len(grid) == 1 else 0
    ends = [x[0] - margin, x[-1] + margin, *earlier]
    ax.set_xlim(min(ends), max(ends))
    ax.autoscale(axis="y")
    ax.set_ylim(bottom=0)
    heights = {"cdf": "CDF", "density": "probability" if fit.discrete else "density"}
    return name_axes(ax, response_label(fit), heights.get(kind, kind))
