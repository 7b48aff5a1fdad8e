"""Pictures of data in groups."""

import math
from typing import Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from pymc import Model

from pymc_bnp.plots.curves import Kind, curves_of, finish, grid_of, places
from pymc_bnp.plots.observed import show_data
from pymc_bnp.plots.questions import check_one_curve, largest_groups, matching
from pymc_bnp.plots.style import (
    MAX_NAMED_CLUSTERS,
    NEUTRAL,
    axes,
    cluster_style,
    legend,
    name_axes,
    new_panels,
    next_color,
    percent,
)
from pymc_bnp.posterior.densities import Estimator
from pymc_bnp.posterior.groups import weights_by_group
from pymc_bnp.posterior.intervals import band
from pymc_bnp.posterior.readers import Context, find_fit

USUAL_PANELS, MAX_PANELS = 12, 100
USUAL_BARS = 30


def plot_groups(
    idata: Any,
    at: Any = None,
    *,
    kind: Kind = "density",
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    simultaneous: bool = False,
    estimator: Estimator = "full",
    bins: Any = None,
    model: Model | None = None,
    var_name: str | None = None,
    ax: Any = None,
    **context: Unpack[Context],
) -> np.ndarray:
    """Plot each group's density and its credible band over its data, in a panel of its own.

    The arguments are those of `plot_density`, which overlays the groups. ``group`` lists up to 100
    groups, by default the 12 largest. ``ax`` holds an Axes for each.

    Returns
    -------
    ndarray of Axes

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> table = bnp.datasets.faithful()
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", bnp.Hierarchical(table.index // 100), observed=table["waiting"])
    ...     idata = pm.sample(200, tune=200, chains=2, progressbar=False, random_seed=1)
    ...     panels = bnp.plot_groups(idata)
    >>> panels.shape
    (1, 3)
    """
    fit, note = largest_groups(find_fit(idata, model, var_name, **context), USUAL_PANELS)
    if (names := fit.selection.names) is None or len(names) > MAX_PANELS:
        raise ValueError(f"This plot needs a fit with groups, and a list of up to {MAX_PANELS}.")
    if ax is not None and np.size(ax) < len(names):
        raise ValueError(f"ax must hold {len(names)} Axes, one for each group, not {np.size(ax)}.")
    grid = grid_of(fit, kind, at)
    check_one_curve(fit.about(group=names[0]), grid)
    found = curves_of(fit, kind, grid, estimator, ci_prob, ci_kind, simultaneous)

    panels = _panels(len(names), note) if ax is None else np.atleast_1d(ax)
    for panel, curve in zip(panels.flat, found, strict=False):
        show_data(panel, curve.fit, kind, grid, bins)
        curve.show(panel, places(fit, grid), next_color(panel))
        size = matching(curve.fit)[0].sum()
        panel.set_title(f"{curve.name} (n = {size:,})", fontsize="medium", parse_math=False)
    for panel in panels.flat[: len(names)]:  # afterwards, since a limit freezes a shared axis
        finish(panel, fit, kind, grid)
    legend(panels.flat[0])
    return panels


def _panels(count: int, note: str | None) -> np.ndarray:
    """Name the axes only at the edges, and hide the panels that are left over."""
    width = count if count <= 3 else math.ceil(math.sqrt(count))
    height = math.ceil(count / width)
    size = 2.6 * width + 0.6, 2.0 * height + 0.7
    panels = new_panels((height, width), size, sharex=True, sharey=True)
    if note:
        panels[0, 0].figure.suptitle(note, parse_math=False)
    for place, panel in enumerate(panels.flat):
        panel.set_visible(place < count)
        panel.xaxis.label.set_visible(is_lowest := place + width >= count)
        panel.yaxis.label.set_visible(place % width == 0)
        panel.tick_params(labelbottom=is_lowest)
    return panels


def plot_group_weights(
    idata: Any,
    clustering: Any = None,
    *,
    group: Any = None,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    model: Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each group's mean weights on the clusters, as a bar that they divide.

    A line gives the interval of the weight on the first cluster, by which the groups are sorted
    unless ``group`` lists them. By default the 30 largest are shown.

    Parameters
    ----------
    idata, clustering, group, model, var_name
        As in `pymc_bnp.group_weights`.
    ci_prob, ci_kind
        As in `pymc_bnp.posterior.band`.
    ax : Axes, optional
    """
    fit, note = largest_groups(find_fit(idata, model, var_name, group=group), USUAL_BARS)
    edges = band(weights_by_group(fit, clustering), ci_prob, ci_kind=ci_kind)
    if "group" not in edges.dims:
        edges = edges.expand_dims(group=[str(group)])
    if group is None:
        edges = edges.isel(group=np.argsort(-edges["mean"].values[:, 0], kind="stable"))
    means, rows = edges["mean"].values, np.arange(edges.sizes["group"])

    ax = axes(ax, (6.4, 1.2 + 0.22 * max(len(rows), 6)))
    lefts, names = means.cumsum(axis=1) - means, edges["cluster"].values
    for k, name in enumerate(names[:-1][:MAX_NAMED_CLUSTERS]):
        color = cluster_style(k)["color"]
        ax.barh(rows, means[:, k], left=lefts[:, k], color=color, label=f"cluster {name}")
    rest = lefts[:, min(len(names) - 1, MAX_NAMED_CLUSTERS)]
    label = "new" if len(names) - 1 <= MAX_NAMED_CLUSTERS else "others"
    ax.barh(rows, 1 - rest, left=rest, color=NEUTRAL, alpha=0.4, label=label)
    label = f"{percent(edges.ci_prob)} interval\nof cluster {names[0]}"
    ax.hlines(rows, edges["lower"][:, 0], edges["upper"][:, 0], "k", linewidth=1, label=label)
    ax.set_yticks(rows, map(str, edges.get_index("group")), parse_math=False, fontsize="small")
    ax.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6))
    ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return name_axes(ax, "weight", note or "")
