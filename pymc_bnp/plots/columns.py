"""Pictures of a fit to several columns."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from pymc import Model

from pymc_bnp.plots.clusters import clustering_of
from pymc_bnp.plots.observed import bin_edges
from pymc_bnp.plots.questions import check_one_curve
from pymc_bnp.plots.style import (
    NEUTRAL,
    axes,
    cluster_groups,
    cluster_style,
    dots,
    legend,
    name_axes,
    name_levels,
    new_panels,
    next_color,
    own_label,
    percent,
)
from pymc_bnp.posterior.described import data_of, positions_of
from pymc_bnp.posterior.estimate import Clustering
from pymc_bnp.posterior.readers import Context, Fit, find_fit
from pymc_bnp.posterior.workload import evenly

GRID_SIZE = 70
CONTOUR_DRAWS = 100
ROWS_FOR_LEVELS = 2000
USUAL_COLUMNS, MAX_COLUMNS = 6, 15


def plot_contours(
    idata: Any,
    columns: Sequence[Any] | None = None,
    *,
    shares: Sequence[float] = (0.5, 0.8, 0.95),
    color: Any = None,
    label: str | None = None,
    model: Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
    **context: Unpack[Context],
) -> Axes:
    """Plot contours of the predictive density of two columns, over the data.

    The density is the mean of 100 evenly spaced draws. Other columns are integrated out.

    Parameters
    ----------
    idata, model, var_name
        As in `pymc_bnp.density`.
    columns : pair of names, optional
        By default, the first two that hold measurements, not counts or categories.
    shares : sequence of float
        The share of the data that each contour encloses. Under ``given``, ``covariates``, ``group``
        or ``prior``, it is a share of the probability in view.
    column : optional
        Two random effects of a `Partition`, as in `pymc_bnp.density`. The points are then the
        items' posterior means, and the shares are of the probability in view.
    given, covariates, group, prior : optional
        As in `pymc_bnp.density`, but one row or one group.
    color, label : optional
        As in `plot_density`.
    ax : Axes, optional

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=bnp.datasets.faithful())
    ...     idata = pm.sample(200, tune=200, chains=2, progressbar=False, random_seed=1)
    ...     ax = plot_contours(idata)
    """
    if not np.size(shares) or not all(0 < share < 1 for share in np.ravel(shares)):
        raise ValueError(f"shares must lie between 0 and 1, not {shares}.")
    fit = find_fit(idata, model, var_name, **context).pooled()
    frame, labels = data_of(fit, None, fit.items)
    columns = None if fit.is_latent else fit.context.get("column", columns)
    measured = _measured(fit, frame)
    pair = measured[:2] if columns is None else positions_of(frame, columns)
    if len(pair) != 2 or not set(pair) <= set(measured):
        allowed = frame.columns[measured].tolist()
        raise ValueError(f"columns must be two of those that hold measurements, {allowed}.")
    seen = frame.iloc[:, pair].dropna().to_numpy(float)
    if not len(seen):
        raise ValueError("columns: no row has both of them.")
    x, y = np.meshgrid(*(_span(each, fit.is_latent) for each in seen.T))
    grid = np.column_stack([x.ravel(), y.ravel()])
    points = np.vstack([grid, seen[evenly(len(seen), ROWS_FOR_LEVELS)]])
    at = pd.DataFrame(points, columns=frame.columns[pair].tolist())
    heights, of_data = np.split(_marginal_density(fit, at), [len(grid)])
    rest = 1 - np.ravel(shares)
    if fit.is_conditional or fit.is_latent or fit.context.get("prior"):
        levels = np.quantile(heights, rest, weights=heights, method="inverted_cdf")
    else:
        levels = np.quantile(of_data, rest)
    names = dict(zip(levels, map(percent, np.ravel(shares)), strict=True))

    ax = axes(ax)
    ax.plot(*seen.T, color=NEUTRAL, marker="o", **dots(len(seen)))
    color = next_color(ax, color)
    lines = ax.contour(x, y, heights.reshape(x.shape), sorted(names), colors=[color])
    if label is not None:
        ax.plot([], [], color=color, label=own_label(ax, label))
        legend(ax)
    ax.clabel(lines, fmt=names, fontsize="small")
    return name_axes(ax, labels[pair[0]], labels[pair[1]])


def _measured(fit: Fit, frame: pd.DataFrame) -> list[int]:
    """Return the positions of the columns that have a density."""
    numeric = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind in "iuf"]
    discrete, given = fit.discrete_columns, fit.given
    return [j for j in numeric if j not in discrete and frame.columns[j] not in given]


def _span(values: np.ndarray, are_shrunk: bool) -> np.ndarray:
    margin = (0.6 if are_shrunk else 0.12) * np.ptp(values) or 1.0
    return np.linspace(values.min() - margin, values.max() + margin, GRID_SIZE)


def _marginal_density(fit: Fit, at: pd.DataFrame) -> np.ndarray:
    if set(at.columns) <= set(fit.column_names):
        fit = fit.about(column=list(at.columns))
    check_one_curve(fit, at)
    rows = fit.rows(at)
    draws, total = evenly(fit.n_draws, CONTOUR_DRAWS), np.zeros(len(at))
    for (_, own), measures in fit.measures(rows, "pooled", draws):
        total[own] += np.exp(measures.logpdf()).sum(axis=0)
    return total / len(draws)


def plot_pairs(
    idata: Any,
    clustering: Clustering | None = None,
    *,
    columns: Sequence[Any] | None = None,
    data: Any = None,
    model: Model | None = None,
    var_name: str | None = None,
    ax: Any = None,
) -> np.ndarray:
    """Plot each pair of columns, coloured by cluster, with histograms on the diagonal.

    Categories are spread out at random so that their points do not hide each other. A row appears
    in every panel for which it has the values.

    Parameters
    ----------
    idata, clustering, data, model, var_name
        As in `plot_clusters`.
    columns : list of names, optional
        Up to 15. By default, the first six.
    ax : square array of Axes, optional

    Returns
    -------
    ndarray of Axes

    Examples
    --------
    >>> rows = {"a": [0.1, 0.2, 3.0, 3.2], "b": [1.0, 1.1, 0.2, 0.1]}
    >>> plot_pairs([[0, 0, 1, 1], [0, 0, 1, 1]], data=rows).shape
    (2, 2)
    """
    clustering = clustering_of(idata, clustering, model, var_name)
    frame, names = data_of(clustering.fit, data, clustering.items)
    chosen = range(len(names))[:USUAL_COLUMNS] if columns is None else positions_of(frame, columns)
    if (d := len(chosen)) > MAX_COLUMNS:
        raise ValueError(f"columns must be 1 to {MAX_COLUMNS} names, not {d}.")
    if ax is not None and np.size(ax) != d * d:
        raise ValueError(f"ax must be a {d} by {d} array of axes, one for each pair of columns.")
    groups, entries = cluster_groups(clustering.labels.values)
    places, levels = zip(*(_places(frame.iloc[:, j]) for j in chosen), strict=True)
    rng = np.random.default_rng(0)
    jittered = [
        values if each is None else values + rng.uniform(-0.3, 0.3, len(values))
        for values, each in zip(places, levels, strict=True)
    ]

    size = max(1.7 * d, 5)
    grid = new_panels((d, d), (size, size)) if ax is None else np.reshape(ax, (d, d))
    for r, c in np.ndindex(d, d):
        panel: Any = grid[r, c]
        if c > r:
            panel.set_axis_off()
            continue
        if c == r:
            _histograms(panel, places[c], groups, levels[c])
            panel.set_yticks([])
        else:
            for k in range(len(entries)):
                points = jittered[c][groups == k], jittered[r][groups == k]
                panel.plot(*points, alpha=0.8, **dots(len(frame)) | cluster_style(k))
            name_levels(panel.yaxis, levels[r])
            panel.sharex(grid[c, c])
        name_levels(panel.xaxis, levels[c])
        panel.tick_params(labelbottom=r == d - 1, labelleft=c == 0, labelsize="small")
        name_axes(panel, names[chosen[c]] if r == d - 1 else "", "" if c else names[chosen[r]])
    handles = [
        Line2D([], [], ls="", label=name, **cluster_style(k)) for k, name in enumerate(entries)
    ]
    grid[0, -1].legend(handles=handles, loc="upper right", fontsize="small")
    return grid


def _places(column: pd.Series) -> tuple[np.ndarray, pd.Index | None]:
    """Return where each value lies on an axis, and the categories if there are any."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan), None
    coded = pd.Categorical(column)
    return np.where(coded.codes < 0, np.nan, coded.codes), coded.categories


def _histograms(ax: Axes, values: np.ndarray, groups: np.ndarray, levels: Any) -> None:
    if not len(seen := values[np.isfinite(values)]):
        return
    edges = bin_edges(seen, levels is not None, fineness=1.5)
    for k in range(groups.max() + 1):
        counts, color = np.histogram(values[groups == k], edges)[0], cluster_style(k)["color"]
        ax.stairs(counts, edges, color=color, fill=True, alpha=0.3, linewidth=0)
        ax.stairs(counts, edges, color=color)
