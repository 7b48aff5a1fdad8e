"""Curves of one column with their bands, and the data that they describe."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import stats

from pymc_bnp.plots.stated import each_row, matching, response_label
from pymc_bnp.plots.style import (
    MAX_NAMED_CLUSTERS,
    NEUTRAL,
    band_curve,
    band_label,
    histogram,
    name_axes,
    name_levels,
    next_color,
    once,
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
CURVES = {"density": "density", "cdf": "CDF", "survival": "survival", "hazard": "hazard"}


class Curve(NamedTuple):
    name: str | None
    """What tells it from the others."""
    fit: Fit
    """The question about this curve alone."""
    draws: xr.DataArray
    edges: xr.Dataset


@dataclass(frozen=True, eq=False)
class Bands:
    """A curve for each group and each row of ``given`` or ``covariates`` that is asked about."""

    fit: Fit
    kind: str
    grid: np.ndarray
    curves: list[Curve]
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
        if kind != "density" or fit.categories is None:
            fit.check_one_column("This plot")
        grid, found = grid_of(fit, at), []
        for row, question in each_row(fit, fit.n_points(fit.rows(grid[:1])), MAX_NAMED_CLUSTERS):
            draws = curves(question, kind, grid, estimator, progressbar=True)
            parts = draws.transpose("group", ...) if "group" in draws.dims else [draws]
            for (group, own), part in zip(each_group(question), parts, strict=True):
                name = ", ".join(each for each in (group, row) if each is not None) or None
                edges = band(part, ci_prob, ci_kind=ci_kind, simultaneous=simultaneous)
                found.append(Curve(name, own, part, edges))
        return cls(fit, kind, grid, found, band_label(edges.ci_prob, simultaneous))

    @property
    def places(self) -> np.ndarray:
        """Where the grid lies on the axis."""
        return self.grid if self.fit.categories is None else np.arange(len(self.grid))

    def overlay(self, ax: Axes, bins: Any, color: Any, label: Any, n_draws: int) -> None:
        """Draw all the curves, with their bands and data if they are few enough to tell apart."""
        count, is_few = len(self.curves), len(self.curves) <= MAX_OVERLAID_BANDS
        for k, curve in enumerate(self.curves):
            shade = next_color(ax, color)
            if count == 1 or (is_few and self.kind != "density"):
                self.show_data(ax, curve.fit, bins, shade)
            names = [str(each) for each in (label, curve.name) if each is not None]
            shift = 0.6 * (k - (count - 1) / 2) / count if self.fit.discrete else 0
            self.show(ax, curve, shade, ": ".join(names), n_draws, shift, is_few)

    def show(
        self,
        ax: Axes,
        curve: Curve,
        color: Any = None,
        label: str = "",
        n_draws: int = 0,
        shift: float = 0,
        with_band: bool = True,
    ) -> None:
        """Draw one curve's mean and band, and some of its draws."""
        label = label or ("prior mean" if self.fit.context.get("prior") else "posterior mean")
        x, discrete = self.places + shift, self.fit.discrete
        text = self.label if with_band or discrete else None
        color = band_curve(
            ax, x, curve.edges, color=color, label=label, band_label=text, discrete=discrete
        )
        draws = curve.draws.values.reshape(-1, len(x))
        for j in evenly(len(draws), n_draws) if n_draws else ():
            style: dict[str, Any] = {"color": color, "linewidth": 0.6, "alpha": 0.6}
            ax.plot(x, draws[j], label=once(ax, "single draws"), **style)

    def show_data(self, ax: Axes, fit: Fit, bins: Any, color: Any = NEUTRAL) -> None:
        """Draw the observations that a question is about: in colour, unless that is all of them."""
        if not (rows := shown_rows(fit)).any() or self.kind == "hazard":
            return
        color = NEUTRAL if rows.all() else color
        if fit.categories is not None:
            assert fit.asked_data is not None
            shares = fit.asked_data[rows].iloc[:, 0].value_counts(normalize=True)
            heights = shares.reindex(self.grid, fill_value=0)
            ax.bar(self.places, heights, color=color, alpha=0.3, label=once(ax, "data"))
        elif self.kind == "density":
            show_histogram(ax, fit, bins, color)
        else:
            _show_steps(ax, _bounds(fit)[rows], self.kind, color)

    def finish(self, ax: Axes, earlier: tuple[float, ...] = ()) -> Axes:
        if self.fit.categories is not None:
            name_levels(ax.xaxis, self.grid, slant=len(self.grid) > MAX_OVERLAID_BANDS)
        return finish(ax, self.fit, self.places, CURVES[self.kind], earlier)


def largest_groups(fit: Fit, most: int) -> tuple[Fit, str | None]:
    """Ask about the largest groups if there are many and none is named.

    The text is a heading for the groups: the name of their column, and whether some are left out.
    """
    if fit.groups is None:
        return fit, None
    levels = fit.groups.levels
    name = levels.name if isinstance(levels.name, str) else None
    if "group" in fit.context or len(levels) <= most:
        return fit, name
    chosen = np.sort(np.argsort(-fit.groups.sizes, kind="stable")[:most])
    note = f"the {most} largest of {len(levels):,} groups"
    return fit.about(group=list(levels[chosen])), f"{name}: {note}" if name else note


def each_group(fit: Fit) -> list[tuple[str | None, Fit]]:
    """Split a question into one for each of its groups, with their names."""
    if (names := fit.selection.names) is None:
        group = fit.context.get("group")
        return [(None if group is None or np.ndim(group) else str(group), fit)]
    return [(str(name), fit.about(group=name)) for name in names]


def grid_of(fit: Fit, at: Any) -> np.ndarray:
    """Return the user's points, or else cover the data, and the prior if that is asked about."""
    if fit.categories is not None:
        return default_grid(fit) if at is None else np.atleast_1d(np.asarray(at, object))
    if at is not None:
        return np.unique(np.asarray(at, dtype=float))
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


def shown_rows(fit: Fit) -> np.ndarray:
    """Mark the observations that have the law in question: none, given a measurement."""
    if fit.asked_data is None or fit.is_latent or not fit.result.model.observed_RVs:
        return np.zeros(1, bool)
    marks, is_all = matching(fit)
    return marks & is_all


def _bounds(fit: Fit) -> np.ndarray:
    assert fit.asked_data is not None
    return fit.asked_data.to_numpy(float).repeat(2, axis=1) if fit.bounds is None else fit.bounds


def show_histogram(ax: Axes, fit: Fit, bins: Any, color: Any = NEUTRAL) -> None:
    """Draw the `shown_rows`, unless some are censored, which no histogram can show."""
    if (rows := shown_rows(fit)).any():
        lower, upper = _bounds(fit)[rows].T
        if len(values := lower[lower == upper]) and not (lower < upper).any():
            histogram(ax, values, bins, fit.discrete, color)


def _show_steps(ax: Axes, bounds: np.ndarray, kind: str, color: Any) -> None:
    """Draw the data's own curve, if they are exact or censored on the right."""
    lower, upper = bounds[~np.isnan(bounds[:, 0])].T
    is_open = upper == np.inf
    if len(lower) and (is_open | (lower == upper)).all():
        found = stats.ecdf(stats.CensoredData.right_censored(lower, is_open))
        steps, x = found.sf if kind == "survival" else found.cdf, np.unique(lower)
        name = once(ax, "Kaplan–Meier" if is_open.any() else "data")
        y = steps.evaluate(np.r_[-np.inf, x])
        ax.step(np.r_[x[0], x], y, where="post", color=color, linewidth=0.8, label=name)


def finish(ax: Axes, fit: Fit, x: np.ndarray, curve: str, earlier: tuple[float, ...] = ()) -> Axes:
    """Name the axes, and bring into view the points x and the ``earlier`` limits."""
    margin = 0.5 if fit.discrete or len(x) == 1 else 0
    ends = [x[0] - margin, x[-1] + margin, *earlier]
    ax.set_xlim(min(ends), max(ends))
    ax.autoscale(axis="y")
    ax.set_ylim(bottom=0)
    if fit.discrete and fit.categories is None:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    height = "probability" if fit.discrete and curve == "density" else curve
    return name_axes(ax, response_label(fit), height)
