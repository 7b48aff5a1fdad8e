"""The observations behind a curve: as a histogram, as bars or as steps."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import StepPatch
from scipy import stats

from pymc_bnp.plots.questions import matching
from pymc_bnp.plots.style import NEUTRAL, once
from pymc_bnp.posterior.readers import Fit

MAX_BINS = 120


def show_data(
    ax: Axes, fit: Fit, kind: str, grid: np.ndarray, bins: Any, color: Any = NEUTRAL
) -> None:
    """Draw the observations that have the law in question: in colour, unless all of them do."""
    data = fit.asked_data
    if data is None or fit.is_latent or not fit.result.model.observed_RVs or kind == "hazard":
        return
    rows, is_all_stated = matching(fit)
    if not (is_all_stated and rows.any()):  # a given measurement matches no rows
        return
    color = NEUTRAL if rows.all() else color
    if fit.categories is not None:
        heights = data[rows].iloc[:, 0].value_counts(normalize=True).reindex(grid, fill_value=0)
        ax.bar(range(len(grid)), heights, color=color, alpha=0.3, label=once(ax, "data"))
        return
    bounds = (data.to_numpy(float).repeat(2, axis=1) if fit.bounds is None else fit.bounds)[rows]
    lower, upper = bounds[~np.isnan(bounds[:, 0])].T
    is_exact, is_open = lower == upper, upper == np.inf
    if len(lower) and kind == "density" and is_exact.all():
        histogram(ax, lower, bins, fit.discrete, color)
    elif len(lower) and kind != "density" and (is_exact | is_open).all():
        _steps(ax, lower, is_open, kind, color)


def _steps(ax: Axes, values: np.ndarray, is_open: np.ndarray, kind: str, color: Any) -> None:
    found = stats.ecdf(stats.CensoredData.right_censored(values, is_open))
    steps, x = found.sf if kind == "survival" else found.cdf, np.unique(values)
    name = once(ax, "Kaplan–Meier" if is_open.any() else "data")
    y = steps.evaluate(np.r_[-np.inf, x])
    ax.step(np.r_[x[0], x], y, where="post", color=color, linewidth=0.8, label=name)


def histogram(
    ax: Axes,
    values: np.ndarray,
    bins: Any,
    discrete: bool,
    color: Any = NEUTRAL,
    label: str = "data",
) -> None:
    """Draw values on the scale of a density, for which those outside the bins count too."""
    edges = bin_edges(values, discrete) if bins is None else np.histogram_bin_edges(values, bins)
    heights = np.histogram(values, edges)[0] / (len(values) * np.diff(edges))
    drawn = (each.get_data()[0] for each in ax.patches if isinstance(each, StepPatch))
    if not any(np.array_equal(heights, each) for each in drawn):
        alpha = 0.3 if color is NEUTRAL else 0.15
        ax.stairs(heights, edges, fill=True, color=color, alpha=alpha, lw=0, label=once(ax, label))


def bin_edges(values: np.ndarray, discrete: bool, fineness: float = 2.5) -> np.ndarray:
    """Use finer bins than is usual, to show several modes. Rounded data get whole steps."""
    distinct = np.unique(values)
    step = 1.0 if discrete or len(distinct) == 1 else np.diff(distinct).min()
    # A bin for each of a few values would give spikes that dwarf the curve.
    count = min(fineness * np.sqrt(len(values)), len(values) / 3)
    wanted = np.ptp(values) / np.clip(count, 2, MAX_BINS)
    is_pmf = discrete and np.ptp(values) <= MAX_BINS
    width = step if is_pmf else step * max(np.round(wanted / step), 1)
    return distinct[0] - step / 2 + width * np.arange((np.ptp(values) + step / 2) // width + 2)
