"""What all plots share: axes, text and colours."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes

MANY_POINTS = 5000
MAX_NAMED_CLUSTERS = 10
MAX_NAMED_CATEGORIES = 12
MARKERS = "osD^v"
NEUTRAL = "0.55"
SHARED_ENTRIES = "pointwise band", "simultaneous band", "data", "Kaplan–Meier", "single draws"
"""They follow the curves' own in a legend."""


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    return ax or plt.subplots(figsize=size, layout="constrained")[1]


def new_panels(shape: tuple[int, int], size: tuple[float, float], **options: Any) -> np.ndarray:
    return plt.subplots(*shape, figsize=size, squeeze=False, layout="constrained", **options)[1]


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
    shown = ax.legend(*entries, fontsize="small", title_fontsize="small", **options)
    for text in shown.get_title(), *shown.get_texts():
        text.set_parse_math(False)


def band_label(ci_prob: float, simultaneous: bool = False) -> str:
    return f"{percent(ci_prob)} {'simultaneous' if simultaneous else 'pointwise'} band"


def show_band(
    ax: Axes, x: Any, edges: xr.Dataset, color: Any, label: str, discrete: bool = False
) -> None:
    """Shade the space between the edges that `band` gives."""
    shade = {"color": color, "label": once(ax, label)}
    if discrete:
        ax.vlines(x, edges["lower"], edges["upper"], alpha=0.5, **shade)
    else:
        ax.fill_between(x, edges["lower"], edges["upper"], alpha=0.25, linewidth=0, **shade)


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
