"""What the plots of a fitted mixture share: axes, text, colours and the histogram."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

MANY_POINTS = 5000
MAX_BINS = 120
MAX_NAMED_CLUSTERS = 10
MARKERS = "osD^v"
NEUTRAL = "0.55"


def axes(ax: Axes | None) -> Axes:
    return ax or plt.subplots(layout="constrained")[1]


def name_axes(ax: Axes, x: Any, y: Any) -> Axes:
    """Label both axes with text that shows as typed."""
    ax.set_xlabel(str(x), parse_math=False)
    ax.set_ylabel(str(y), parse_math=False)
    return ax


def column_names(frame: pd.DataFrame, name: str) -> list[Any]:
    """Return the user's names for the columns, or else ones made from that of the variable."""
    if list(frame.columns) != list(range(frame.shape[1])):
        return list(frame.columns)
    return [name] if frame.shape[1] == 1 else [f"{name}[{column}]" for column in frame.columns]


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def cluster_style(k: int) -> dict[str, Any]:
    """Give a cluster a colour of the active style, and another marker once those run out."""
    if k >= MAX_NAMED_CLUSTERS:
        return {"color": NEUTRAL, "marker": "o"}
    n_colors = len(plt.rcParams["axes.prop_cycle"])
    return {"color": f"C{k}", "marker": MARKERS[k // n_colors % len(MARKERS)]}


def cluster_groups(labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Pool the clusters that get no colour of their own, and name each group for a legend."""
    groups = np.minimum(labels, MAX_NAMED_CLUSTERS)
    names = [*(f"cluster {k}" for k in range(MAX_NAMED_CLUSTERS)), "other clusters"]
    return groups, [f"{names[k]} ({count:,})" for k, count in enumerate(np.bincount(groups))]


def dots(n: int, scale: float = 1.0) -> dict[str, Any]:
    """Return the style of a scatter of n points."""
    size, is_many = scale * np.clip(14 / n**0.25, 1, 5), n > MANY_POINTS
    return {"linestyle": "", "markersize": size, "markeredgewidth": 0, "rasterized": is_many}


def histogram(ax: Axes, values: np.ndarray, bins: Any, discrete: bool) -> None:
    """Draw the data on the scale of a density."""
    edges = _bin_edges(values, discrete) if bins is None else np.histogram_bin_edges(values, bins)
    heights = np.histogram(values, edges)[0] / (len(values) * np.diff(edges))
    ax.stairs(heights, edges, fill=True, color=NEUTRAL, alpha=0.3, linewidth=0, label="data")


def _bin_edges(values: np.ndarray, discrete: bool) -> np.ndarray:
    """Use finer bins than is usual, to show several modes. Rounded data get whole steps."""
    distinct = np.unique(values)
    step = 1.0 if discrete or len(distinct) == 1 else np.diff(distinct).min()
    wanted = np.ptp(values) / np.clip(2.5 * np.sqrt(len(values)), 10, MAX_BINS)
    is_pmf = discrete and np.ptp(values) <= MAX_BINS
    width = step if is_pmf else step * max(np.round(wanted / step), 1)
    return distinct[0] - step / 2 + width * np.arange((np.ptp(values) + step / 2) // width + 2)
