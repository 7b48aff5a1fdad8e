"""A picture of what sets each cluster apart."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from pymc import Model

from pymc_bnp.plots.clusters import clustering_of
from pymc_bnp.plots.style import axes
from pymc_bnp.posterior.estimate import Clustering
from pymc_bnp.posterior.profile import ALL, Statistic, cells, lines_of

DARKEST = 2.0
"""The difference, in standard deviations, at which the colours end."""
MAX_NAME_LENGTH = 40


def plot_profile(
    idata: Any,
    clustering: Clustering | None = None,
    *,
    data: Any = None,
    columns: Any = None,
    statistic: Statistic = "mean",
    model: Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the profile as a table, red where a cluster's mean is high and blue where it is low.

    It shows the 10 largest clusters, and the 25 columns that differ most between clusters.

    Parameters
    ----------
    idata, clustering, model, var_name, ax
        As in `plot_similarity`.
    data, columns, statistic
        As in `pymc_bnp.posterior.Clustering.profile`.

    Examples
    --------
    >>> rows = {"age": [23, 31, 64, 70], "smokes": [True, True, False, True]}
    >>> ax = plot_profile([[0, 0, 1, 1], [0, 0, 1, 1]], data=rows)
    """
    clustering = clustering_of(idata, clustering, model, var_name)
    profile = clustering.profile(data, columns=columns, statistic=statistic)
    names, lines = zip(*lines_of(profile.top()), strict=True)
    names = tuple(n if len(n) <= MAX_NAME_LENGTH else n[: MAX_NAME_LENGTH - 1] + "…" for n in names)
    differences = np.array([line["difference"] for line in lines])
    clusters = lines[0]["cluster"].tolist()
    width = 1.5 + 0.08 * max(map(len, names)) + 0.85 * len(clusters)
    ax = axes(ax, (max(width, 4.5), max(0.8 + 0.26 * len(lines), 2.6)))

    image = ax.imshow(differences, cmap="RdBu_r", vmin=-DARKEST, vmax=DARKEST, aspect="auto")
    label = "SDs from the overall mean"
    ax.figure.colorbar(image, ax=ax, label=label, extend="both", shrink=min(12 / len(lines), 1))
    for row, line in enumerate(lines):
        for place, text in enumerate(cells(line, statistic, spread=False)):
            color = "white" if abs(differences[row, place]) > 0.6 * DARKEST else "black"
            ax.text(place, row, text, ha="center", va="center", color=color, fontsize="small")
    headings = [f"{k if k == ALL else f'cluster {k}'}\nn = {profile.sizes[k]:,}" for k in clusters]
    ax.set_xticks(range(len(clusters)), headings, fontsize="small")
    ax.set_yticks(range(len(names)), names, parse_math=False, fontsize="small")
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    ax.grid(False)
    return ax
