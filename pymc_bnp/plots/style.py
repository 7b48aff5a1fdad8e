"""What the plots of a fitted mixture share: axes, text, colours and the histogram."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import StepPatch

MANY_POINTS = 5000
MAX_BINS = 120
MAX_NAMED_CLUSTERS = 10
MAX_NAMED_CATEGORIES = 12
MARKERS = "osD^v"
NEUTRAL = "0.55"
SHARED_ENTRIES = "pointwise band", "simultaneous band", "data", "Kaplan–Meier", "single draws"
"""They follow the curves' own in a legend."""


def axes(ax: Axes | None) -> Axes:
    return ax or plt.subplots(layout="constrained")[1]


def name_axes(ax: Axes, x: Any, y: Any) -> Axes:
    """Label both axes with text that shows as typed."""
    ax.set_xlabel(str(x), parse_math=False)
    ax.set_ylabel(str(y), parse_math=False)
    return ax


def name_levels(axis: Any, levels: Any, slant: bool = True) -> None:
    """Name the categories along an axis, if there are any, and few enough to read."""
    if levels is not None:
        shown = levels if len(levels) <= MAX_NAMED_CATEGORIES else []
        turn = {"rotation": 90} if slant and axis.axis_name == "x" else {}
        axis.set_ticks(range(len(shown)), list(map(str, shown)), parse_math=False, **turn)


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def next_color(ax: Axes, color: Any = None) -> Any:
    """Return the user's colour, or else take the next from the cycle of the axes."""
    if color is None:
        [line] = ax.plot([], [])
        line.remove()
        return line.get_color()
    return color


def once(ax: Axes, label: str) -> str | None:
    """Label something that repeated calls share, unless the legend has it already."""
    return None if label in ax.get_legend_handles_labels()[1] else label


def own_label(ax: Axes, label: Any) -> str:
    """Label a curve, with a number if the legend has that text already."""
    text, taken = str(label), ax.get_legend_handles_labels()[1]
    text = f" {text}" if text.startswith("_") else text  # or Matplotlib would leave it out
    options = [text, *(f"{text} ({number + 2})" for number in range(len(taken)))]
    return next(option for option in options if option not in taken)


def legend(ax: Axes, **options: Any) -> None:
    """Show a legend whose text shows as typed."""
    handles, labels = ax.get_legend_handles_labels()
    order = sorted(range(len(labels)), key=lambda j: labels[j].endswith(SHARED_ENTRIES))
    entries = [handles[j] for j in order], [labels[j] for j in order]
    shown = ax.legend(*entries, fontsize="small", **options)
    for text in shown.get_title(), *shown.get_texts():
        text.set_parse_math(False)


def band_label(ci_prob: float, simultaneous: bool = False) -> str:
    return f"{percent(ci_prob)} {'simultaneous' if simultaneous else 'pointwise'} band"


def band_curve(
    ax: Axes,
    x: Any,
    edges: xr.Dataset,
    *,
    color: Any = None,
    label: Any = None,
    band_label: str | None = None,
    discrete: bool = False,
    **line: Any,
) -> Any:
    """Draw the mean that `band` gives, and its edges if they have a label. Return the colour."""
    color, label = next_color(ax, color), None if label is None else own_label(ax, label)
    line |= {"marker": "o", "markersize": 4, "linestyle": ""} if discrete else {}
    ax.plot(x, edges["mean"], color=color, label=label, **line)
    if band_label is not None:
        shade = {"color": color, "label": once(ax, band_label)}
        if discrete:
            ax.vlines(x, edges["lower"], edges["upper"], alpha=0.5, **shade)
        else:
            ax.fill_between(x, edges["lower"], edges["upper"], alpha=0.25, linewidth=0, **shade)
    return color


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


def histogram(
    ax: Axes, values: np.ndarray, bins: Any, discrete: bool, color: Any = NEUTRAL
) -> None:
    """Draw the data on the scale of a density."""
    edges = _bin_edges(values, discrete) if bins is None else np.histogram_bin_edges(values, bins)
    heights = np.histogram(values, edges)[0] / (len(values) * np.diff(edges))
    drawn = (each.get_data()[0] for each in ax.patches if isinstance(each, StepPatch))
    if not any(np.array_equal(heights, each) for each in drawn):
        style: dict[str, Any] = {
            "color": color,
            "alpha": 0.3 if color is NEUTRAL else 0.15,
            "linewidth": 0,
        }
        ax.stairs(heights, edges, fill=True, label=once(ax, "data"), **style)


def _bin_edges(values: np.ndarray, discrete: bool) -> np.ndarray:
    """Use finer bins than is usual, to show several modes. Rounded data get whole steps."""
    distinct = np.unique(values)
    step = 1.0 if discrete or len(distinct) == 1 else np.diff(distinct).min()
    # A bin for each of a few values would give spikes that dwarf the curve.
    count = min(2.5 * np.sqrt(len(values)), len(values) / 3)
    wanted = np.ptp(values) / np.clip(count, 2, MAX_BINS)
    is_pmf = discrete and np.ptp(values) <= MAX_BINS
    width = step if is_pmf else step * max(np.round(wanted / step), 1)
    return distinct[0] - step / 2 + width * np.arange((np.ptp(values) + step / 2) // width + 2)
