"""How groups differ: in their weights on the clusters, and in their distributions."""

from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr
from pymc import Model
from scipy.spatial.distance import pdist, squareform

from pymc_bnp.posterior.clustering import search
from pymc_bnp.posterior.densities import curves, default_grid
from pymc_bnp.posterior.estimate import with_new
from pymc_bnp.posterior.partitions import Partitions
from pymc_bnp.posterior.prediction import labels_of, matched_clusters
from pymc_bnp.posterior.readers import Context, Fit, find_fit
from pymc_bnp.posterior.readers.rows import Rows
from pymc_bnp.posterior.workload import FEWER_DRAWS, check_fits

EDGES = 50
"""So many bins of a distance are equally wide, and so many hold equal shares of the data."""
ROUNDING = 1e-12
FEWER_GROUPS = f"Name some groups with group=, or use {FEWER_DRAWS}"


def group_weights(
    idata: Any,
    clustering: Any = None,
    *,
    group: Any = None,
    max_draws: int | None = None,
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
) -> xr.DataArray:
    """Return posterior draws of each group's weight on each cluster.

    A weight is the share of the group's population, and not only of its observed rows, that lies
    in the cluster. As in `predict`, each atom of a draw stands for the cluster of ``clustering``
    that holds the most of its observations. `band` gives the means and their intervals.

    Parameters
    ----------
    idata, group, model, var_name, progressbar
        As in `density`.
    clustering : Clustering or array_like, optional
        The result of `cluster`, which is the default, or one integer label for each observation.
    max_draws : int, optional
        Thin the chains to about so many draws in all. The default is that of `cluster`.

    Returns
    -------
    DataArray
        With dimensions (chain, draw, group, cluster). The last cluster is "new": the weight of the
        clusters that no observation has shown.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> site = ["a"] * 6 + ["b"] * 6
    >>> y = [0.9, 1.0, 1.1, 1.2, 1.0, 9.1, 9.0, 9.1, 9.2, 8.9, 9.3, 1.1]
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", bnp.Hierarchical(site), observed=y)
    ...     idata = pm.sample(chains=2, progressbar=False, random_seed=1)
    ...     weights = bnp.group_weights(idata, [0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 0])
    >>> weights.mean(["chain", "draw"]).argmax("cluster").values
    array([0, 1])
    """
    fit = find_fit(idata, model, var_name, group=group)
    return weights_by_group(fit, clustering, max_draws, progressbar)


def weights_by_group(
    fit: Fit, clustering: Any, max_draws: int | None = None, progressbar: bool = True
) -> xr.DataArray:
    codes = _asked_codes(fit)
    if fit.selection.names is None and len(codes) > 1:
        raise ValueError("group must be one label or a list of labels, not a column.")
    rows, source = Rows({}, {}, len(codes), groups=codes), Partitions.of_fit(fit)
    fit.check_weights(rows)
    usable = source.choose(max_draws)
    if clustering is None:
        clustering = search(source.read(usable, progressbar), progressbar=progressbar)
    names, labels = np.unique(labels_of(clustering, len(fit.items)), return_inverse=True)
    thinning = {fit.result.sample_dims[-1]: slice(None, None, -(-fit.n_draws // len(usable)))}
    kept = fit.labelled(np.arange(fit.n_draws), {}, "weight").isel(thinning)
    chosen, shape = kept.values.ravel(), (kept.size, len(codes), len(names) + 1)
    check_fits("The weights", shape, FEWER_GROUPS)

    values = np.empty(shape)
    for (batch, own), measures in fit.measures(rows, "full", chosen, progressbar):
        overlaps = source.read(chosen[batch], progressbar=False).overlaps(labels).toarray()
        for cluster, shares in enumerate(matched_clusters(measures, overlaps)):
            parts = shares[:, None] * measures.weights
            values[batch, own, cluster] = np.add.reduceat(parts, measures.starts[:-1])
    coords = fit.selection.coords | {"cluster": with_new(names)}
    values = values.reshape(*kept.shape, *map(len, coords.values()))
    return xr.DataArray(values, coords, [*kept.dims, *coords], "weight").assign_coords(kept.coords)


def _asked_codes(fit: Fit) -> np.ndarray:
    if (codes := fit.selection.codes) is None:
        raise ValueError(f"{fit.name!r} has no groups. Its prior is not Hierarchical.")
    return codes


def group_distance(
    idata: Any,
    *,
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
    **context: Unpack[Context],
) -> xr.DataArray:
    r"""Return posterior draws of the total variation distance between each pair of groups.

    .. math:: d(g, h) = \frac12 \int |f_g(y) - f_h(y)| \, dy

    It is the most by which the two groups' probabilities of any event differ: 0 for the same
    distribution, and 1 for no overlap. It is computed from about 100 bins of one numeric column.

    Small groups that are truly alike still have a distance, since the data leave room for one. So
    read the upper end of its interval as the most that they can differ. For the probability that
    they are exactly alike, fit with ``across``, and see `similarity`.

    Parameters
    ----------
    idata, model, var_name, progressbar
        As in `density`.
    **context
        As in `density`. ``group`` lists the groups to compare, by default all. A table needs
        ``column``. ``given`` and ``covariates`` have one row.

    Returns
    -------
    DataArray
        With dimensions (chain, draw, group, group_other).
    """
    fit = find_fit(idata, model, var_name, **context)
    count = len(_asked_codes(fit))
    if (names := fit.selection.names) is None or count < 2:
        raise ValueError("group must be a list of at least two groups.")
    fit.check_one_column("A distance")
    check_fits("The distances", (fit.n_draws, count, count), FEWER_GROUPS)
    edges = _bin_edges(fit)
    if fit.n_points(fit.rows(edges[:1])) > 1:
        raise ValueError("A distance needs one row of any covariates and of any given columns.")
    below = curves(fit, "cdf", edges, progressbar=progressbar).values.reshape(-1, count, len(edges))
    values = np.empty((fit.n_draws, count, count))
    for draw, own in enumerate(below):
        values[draw] = squareform(pdist(np.diff(own, prepend=0, append=1), "cityblock")) / 2
    values[values < ROUNDING] = 0  # so that groups with the very same measure have no distance
    other: pd.Index = names.rename("group_other")
    return fit.labelled(values, {"group": names, "group_other": other}, "distance")


def _bin_edges(fit: Fit) -> np.ndarray:
    if fit.column is None:
        raise ValueError(f"A distance needs the observed values of {fit.name!r}, one for each row.")
    seen = np.quantile(fit.column, np.linspace(0, 1, EDGES), method="nearest")
    return np.union1d(default_grid(fit, EDGES), seen)
