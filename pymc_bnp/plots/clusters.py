"""Pictures of the posterior of a partition."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from pymc import Model
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from pymc_bnp.plots.style import (
    NEUTRAL,
    axes,
    cluster_groups,
    cluster_style,
    dots,
    legend,
    name_axes,
    next_color,
    own_label,
    percent,
)
from pymc_bnp.posterior.clustering import cluster
from pymc_bnp.posterior.counts import cluster_counts
from pymc_bnp.posterior.described import data_of
from pymc_bnp.posterior.estimate import Clustering
from pymc_bnp.posterior.partitions import By
from pymc_bnp.posterior.readers import find_fit
from pymc_bnp.posterior.search.draws import Draws
from pymc_bnp.posterior.workload import evenly

MAX_SHOWN_ITEMS = 1000
MAX_NAMED_ITEMS = 30


def plot_n_clusters(
    idata: Any,
    *,
    by: By = "components",
    prior: bool = True,
    color: Any = None,
    label: str | None = None,
    model: Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the posterior of the number of clusters against its prior.

    Parameters
    ----------
    idata, model, var_name
        As in `pymc_bnp.density`.
    by : {"components", "modes"}
        As in `pymc_bnp.cluster`.
    prior : bool
        Whether to show the prior, which is averaged over that of any learned parameter. That of
        the number of modes is not known, and is never shown.
    color, label : optional
        As in `plot_density`.
    ax : Axes, optional

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=bnp.datasets.galaxies()["velocity"])
    ...     idata = pm.sample(progressbar=False, random_seed=1)
    ...     ax = bnp.plots.plot_n_clusters(idata)
    """
    fit = find_fit(idata, model, var_name)
    counts = cluster_counts(fit, by)
    k, frequency = np.unique(counts, return_counts=True)
    last = k[-1]

    ax = axes(ax)
    earlier, color = ax.get_xlim()[1] if ax.has_data() else 0, next_color(ax, color)
    text = own_label(ax, label or "posterior")
    ax.bar(k, frequency / len(counts), color=color, alpha=0.5, label=text)
    if prior and by == "components":
        try:
            pmf = fit.prior_n_clusters(3 * last)
        except ValueError as error:
            raise ValueError(f"{error} Pass prior=False to plot the posterior alone.") from None
        # A heavy tail of the prior must not squeeze the posterior out of sight.
        last = np.clip(np.searchsorted(pmf.cumsum(), 0.99) + 1, last, len(pmf))
        style = "--o" if last < 50 else "--"
        text = own_label(ax, f"{label}: prior" if label else "prior")
        ax.plot(range(1, last + 1), pmf[:last], style, color=color, markersize=4, label=text)
    ax.set_xlim(0.4, max(last + 0.6, earlier))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend(ax)
    return name_axes(ax, f"number of {'modes' if by == 'modes' else 'clusters'}", "probability")


def plot_similarity(
    idata: Any,
    clustering: Clustering | None = None,
    *,
    model: Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the similarity matrix, ordered and outlined by cluster.

    Past 1,000 observations, that many are shown, evenly spaced through the clusters.

    Parameters
    ----------
    idata, model, var_name
        As in `pymc_bnp.cluster`. A `Clustering` may stand in place of ``idata``.
    clustering : Clustering, optional
        By default, the result of `pymc_bnp.cluster`.
    ax : Axes, optional

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> ax = bnp.plots.plot_similarity([[0, 1, 0, 1], [0, 1, 0, 1], [0, 1, 1, 1]])
    """
    clustering = clustering_of(idata, clustering, model, var_name)
    labels, n = clustering.labels.values, clustering.labels.size
    shown = np.argsort(labels, kind="stable")[evenly(n, MAX_SHOWN_ITEMS)]
    matrix = Draws.from_array(clustering.draws.codes[shown].T).similarity()
    order = _order(matrix, labels[shown])
    shown, matrix = shown[order], matrix[np.ix_(order, order)]

    ax = axes(ax)
    image = ax.imshow(matrix, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="probability of sharing a cluster")
    _, starts, sizes = np.unique(labels[shown], return_index=True, return_counts=True)
    for corner, size in zip(starts - 0.5, sizes, strict=True):
        ax.add_patch(Rectangle((corner, corner), size, size, fill=False, color="C1", linewidth=1))
    names = [str(item) for item in clustering.items[shown]] if n <= MAX_NAMED_ITEMS else []
    ax.set_xticks(range(len(names)), names, parse_math=False, rotation=90, fontsize="small")
    ax.set_yticks(range(len(names)), names, parse_math=False, fontsize="small")
    ax.grid(False)
    count = f"{n:,}" if len(shown) == n else f"{len(shown):,} of {n:,}"
    kind = "groups" if clustering.items.name == "group" else "observations"
    return name_axes(ax, f"{count} {kind}", "ordered by cluster")


def _order(matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Keep each cluster together, and put similar observations side by side."""
    if len(matrix) < 3:
        return np.arange(len(matrix))
    # Further than any two members of a cluster, so that the tree joins those first.
    distances = 1 - matrix + (labels[:, None] != labels)
    return leaves_list(linkage(squareform(distances), "average", optimal_ordering=True))


def plot_clusters(
    idata: Any,
    clustering: Clustering | None = None,
    *,
    data: Any = None,
    columns: Any = None,
    doubtful_below: float = 0.8,
    model: Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the data coloured by cluster, with hollow markers for the doubtful points.

    Two columns are plotted against each other, and one against the certainty of membership.

    Parameters
    ----------
    idata, clustering, model, var_name, ax
        As in `plot_similarity`.
    data : array_like or DataFrame, optional
        One row for each thing clustered. By default, the observed data.
    columns : name or list of names, optional
        One or two columns. By default, the two numeric ones in which the clusters differ most.
    doubtful_below : float
        The certainty under which a point is doubtful.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> draws = [[0, 0, 1, 1], [0, 0, 1, 1], [0, 0, 0, 1]]
    >>> ax = bnp.plots.plot_clusters(draws, data=[0.0, 0.4, 1.9, 3.0])
    """
    if not 0 <= doubtful_below <= 1:
        raise ValueError(f"doubtful_below must lie between 0 and 1, not {doubtful_below}.")
    clustering = clustering_of(idata, clustering, model, var_name)
    frame = _columns(clustering, data, columns)
    certainty = clustering.certainty.values
    names = [*frame.columns, "certainty of membership"][:2]
    x, y = [*frame.to_numpy(float, na_value=np.nan).T, certainty][:2]
    groups, entries = cluster_groups(clustering.labels.values)
    doubtful = certainty < doubtful_below

    ax = axes(ax)
    solid = dots(len(x), 1.4)
    size = solid["markersize"]
    hollow = {"markerfacecolor": "none", "markeredgewidth": size / 6}
    for k, name in enumerate(entries):
        sure, unsure = (groups == k) & ~doubtful, (groups == k) & doubtful
        style = solid | cluster_style(k)
        ax.plot(x[sure], y[sure], label=name, **style)
        ax.plot(x[unsure], y[unsure], **style | hollow)
    if doubtful.any():
        label = f"under {percent(doubtful_below)} certain"
        ax.plot([], [], "o", color=NEUTRAL, markersize=size, label=label, **hollow)
    if frame.shape[1] == 1:
        ax.set_ylim(-0.04, 1.04)
    place: dict[str, Any] = {"ncols": 1 + groups.max() // 6}
    if groups.max() >= 5 and ax.figure.get_layout_engine():  # so long a legend would hide data
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    # The frame keeps the legend's markers from passing for data.
    ax.legend(fontsize="small", frameon=True, markerscale=6 / size, **place)
    return name_axes(ax, *names)


def clustering_of(
    idata: Any, clustering: Clustering | None, model: Model | None, var_name: str | None
) -> Clustering:
    clustering = idata if isinstance(idata, Clustering) else clustering
    if clustering is None:
        return cluster(idata, model=model, var_name=var_name)
    if not isinstance(clustering, Clustering):
        raise TypeError(f"clustering must come from bnp.cluster; got {type(clustering).__name__}.")
    return clustering


def _columns(clustering: Clustering, data: Any, columns: Any) -> pd.DataFrame:
    """Return the one or two columns to plot."""
    frame, names = data_of(clustering.fit, data, clustering.items)
    numeric = list(frame.select_dtypes(["number", "bool"]).columns)
    chosen = _most_telling(frame[numeric], clustering.labels.values) if columns is None else columns
    chosen = list(chosen) if pd.api.types.is_list_like(chosen) else [chosen]
    if len(chosen) not in (1, 2) or not set(chosen) <= set(numeric):
        raise ValueError(f"columns must be one or two of the numeric columns, {numeric}.")
    return frame[chosen].rename(columns=dict(zip(frame.columns, names, strict=True)))


def _most_telling(frame: pd.DataFrame, labels: np.ndarray) -> list[Any]:
    """Name the two columns with most variance between the clusters, in the table's order.

    Gaps count against a column, and one of two values comes last: its points hide each other.
    """
    values = pd.DataFrame(frame.to_numpy(float, na_value=np.nan))
    scores = ((values - values.mean()) / values.std()).groupby(labels)
    between = (scores.mean() ** 2 * scores.count()).sum().where(values.nunique() > 2, -1)
    return frame.columns[np.sort(between.nlargest(2).index)].tolist()
