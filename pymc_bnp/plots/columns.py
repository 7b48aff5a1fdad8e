"""Pictures of a fit to several columns."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from pymc import Model

from pymc_bnp.plots.clusters import MANY_POINTS, clustering_of
from pymc_bnp.plots.style import (
    MAX_NAMED_CLUSTERS,
    NEUTRAL,
    axes,
    cluster_style,
    column_names,
    name_axes,
    percent,
)
from pymc_bnp.posterior.estimate import Clustering
from pymc_bnp.posterior.readers import Fit, find_fit
from pymc_bnp.posterior.workload import evenly
from pymc_bnp.tables import as_pandas

GRID_SIZE = 70
CONTOUR_DRAWS = 100
ROWS_FOR_LEVELS = 2000
USUAL_COLUMNS, MAX_COLUMNS = 6, 15
MAX_NAMED_CATEGORIES = 12


def plot_contours(
    idata: Any,
    columns: Sequence[Any] | None = None,
    *,
    shares: Sequence[float] = (0.5, 0.8, 0.95),
    model: Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot contours of the predictive density of two columns, over the data.

    The density is the mean of 100 evenly spaced draws. Only a `Mixture` may have other columns,
    which are integrated out.

    Parameters
    ----------
    idata, model, var_name
        As in `pymc_bnp.density`.
    columns : pair of names, optional
        By default, the first two that hold measurements, not counts or categories.
    shares : sequence of float
        The share of the data that each contour encloses.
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
    if not len(shares) or not all(0 < share < 1 for share in shares):
        raise ValueError(f"shares must lie between 0 and 1, not {shares}.")
    fit = find_fit(idata, model, var_name)
    frame = _data(fit, None)
    pair = _positions(frame, columns) if columns is not None else _measured(fit, frame)[:2]
    if len(pair) != 2 or not set(pair) <= set(_measured(fit, frame)):
        allowed = frame.columns[_measured(fit, frame)].tolist()
        raise ValueError(f"columns must be two of those that hold measurements, {allowed}.")
    seen = frame.iloc[:, pair].dropna().to_numpy(float)
    if not len(seen):
        raise ValueError("columns: no row has both of them.")
    x, y = np.meshgrid(*map(_span, seen.T))
    grid = np.column_stack([x.ravel(), y.ravel()])
    at = np.vstack([grid, seen[evenly(len(seen), ROWS_FOR_LEVELS)]])
    heights, of_data = np.split(_marginal_density(fit, frame, pair, at), [len(grid)])
    names = {np.quantile(of_data, 1 - share): percent(share) for share in shares}

    ax = axes(ax)
    ax.plot(*seen.T, color=NEUTRAL, marker="o", **_dots(len(seen)))
    lines = ax.contour(x, y, heights.reshape(x.shape), sorted(names), colors="C0")
    ax.clabel(lines, fmt=names, fontsize="small")
    labels = column_names(frame, fit.name)
    return name_axes(ax, labels[pair[0]], labels[pair[1]])


def _measured(fit: Fit, frame: pd.DataFrame) -> list[int]:
    """Return the positions of the columns that have a density."""
    numeric = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind in "iuf"]
    return [j for j in numeric if j not in fit.discrete_columns]


def _span(values: np.ndarray) -> np.ndarray:
    margin = 0.12 * np.ptp(values) or 1.0
    return np.linspace(values.min() - margin, values.max() + margin, GRID_SIZE)


def _marginal_density(fit: Fit, frame: pd.DataFrame, pair: list[int], at: np.ndarray) -> np.ndarray:
    rows = np.full((len(at), frame.shape[1]), np.nan)
    rows[:, pair] = at
    draws, total = evenly(fit.n_draws, CONTOUR_DRAWS), np.zeros(len(at))
    for (_, own), measures in fit.measures(fit.rows(rows), "pooled", draws):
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
    frame = _data(clustering.fit, data)
    if len(frame) != clustering.labels.size:
        raise ValueError(f"data has {len(frame)} rows, for {clustering.labels.size} labels.")
    chosen = _positions(frame, columns)
    names = column_names(frame, "data" if clustering.fit is None else clustering.fit.name)
    groups = np.minimum(clustering.labels.values, MAX_NAMED_CLUSTERS)
    places, levels = zip(*(_places(frame.iloc[:, j]) for j in chosen), strict=True)
    rng = np.random.default_rng(0)
    jittered = [
        values if each is None else values + rng.uniform(-0.3, 0.3, len(values))
        for values, each in zip(places, levels, strict=True)
    ]

    grid = _grid(ax, d := len(chosen))
    for r, c in np.ndindex(d, d):
        panel: Any = grid[r, c]
        if c > r:
            panel.set_axis_off()
            continue
        if c == r:
            _histograms(panel, places[c], groups, levels[c])
            panel.set_yticks([])
        else:
            _scatter(panel, jittered[c], jittered[r], groups)
            _name_levels(panel.yaxis, levels[r])
            panel.sharex(grid[c, c])
        _name_levels(panel.xaxis, levels[c])
        panel.tick_params(labelbottom=r == d - 1, labelleft=c == 0, labelsize="small")
        name_axes(panel, names[chosen[c]] if r == d - 1 else "", "" if c else names[chosen[r]])
    grid[0, -1].legend(handles=_legend(groups), loc="upper right", fontsize="small")
    return grid


def _data(fit: Fit | None, data: Any) -> pd.DataFrame:
    data = fit.data if data is None and fit is not None else data
    if data is None:
        raise ValueError("data is needed, with one row for each thing clustered.")
    return pd.DataFrame(as_pandas(data, "data"))


def _positions(frame: pd.DataFrame, columns: Sequence[Any] | None) -> list[int]:
    names = frame.columns.tolist()
    if columns is None:
        return list(range(min(len(names), USUAL_COLUMNS)))
    wanted = list(columns) if pd.api.types.is_list_like(columns) else [columns]
    if not 0 < len(wanted) <= MAX_COLUMNS or any(name not in names for name in wanted):
        raise ValueError(f"columns must be 1 to {MAX_COLUMNS} of {names}, not {columns!r}.")
    return [names.index(name) for name in wanted]


def _places(column: pd.Series) -> tuple[np.ndarray, pd.Index | None]:
    """Return where each value lies on an axis, and the categories if there are any."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan), None
    coded = pd.Categorical(column)
    return np.where(coded.codes < 0, np.nan, coded.codes), coded.categories


def _grid(ax: Any, d: int) -> np.ndarray:
    if ax is None:
        size = max(1.7 * d, 5)
        return plt.subplots(d, d, figsize=(size, size), squeeze=False, layout="constrained")[1]
    if np.size(ax) != d * d:
        raise ValueError(f"ax must be a {d} by {d} array of axes, one for each pair of columns.")
    return np.reshape(ax, (d, d))


def _dots(n: int) -> dict[str, Any]:
    size = np.clip(14 / n**0.25, 1, 6)
    return {
        "linestyle": "",
        "markersize": size,
        "markeredgewidth": 0,
        "rasterized": n > MANY_POINTS,
    }


def _scatter(ax: Axes, x: np.ndarray, y: np.ndarray, groups: np.ndarray) -> None:
    for k in range(groups.max() + 1):
        ax.plot(x[groups == k], y[groups == k], alpha=0.8, **_dots(len(x)) | cluster_style(k))


def _histograms(ax: Axes, values: np.ndarray, groups: np.ndarray, levels: Any) -> None:
    seen = values[~np.isnan(values)]
    edges = np.histogram_bin_edges(seen, int(np.clip(1.5 * len(seen) ** 0.5, 8, 40)))
    if len(seen) and (seen % 1 == 0).all():  # each bin gets as many whole numbers
        step = 1 if levels is not None else np.ceil(edges[1] - edges[0])
        edges = np.arange(seen.min(), seen.max() + step + 0.5, step) - 0.5
    for k in range(groups.max() + 1):
        counts, color = np.histogram(values[groups == k], edges)[0], cluster_style(k)["color"]
        ax.stairs(counts, edges, color=color, fill=True, alpha=0.3, linewidth=0)
        ax.stairs(counts, edges, color=color)


def _name_levels(axis: Any, levels: pd.Index | None) -> None:
    if levels is not None:
        shown = levels if len(levels) <= MAX_NAMED_CATEGORIES else []
        slant = {"rotation": 90} if axis.axis_name == "x" else {}
        axis.set_ticks(range(len(shown)), list(map(str, shown)), parse_math=False, **slant)


def _legend(groups: np.ndarray) -> list[Line2D]:
    names = [*(f"cluster {k}" for k in range(MAX_NAMED_CLUSTERS)), "other clusters"]
    return [
        Line2D([], [], linestyle="", label=f"{names[k]} ({count:,})", **cluster_style(k))
        for k, count in enumerate(np.bincount(groups))
    ]
