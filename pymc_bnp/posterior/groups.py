"""How groups differ: in their weights on the clusters, and in their distributions."""

from itertools import pairwise
from typing import Any, Unpack

import numpy as np
import xarray as xr
from pymc import Model
from scipy.spatial.distance import pdist, squareform

from pymc_bnp.posterior.densities import curves
from pymc_bnp.posterior.estimate import with_new
from pymc_bnp.posterior.matching import Matching
from pymc_bnp.posterior.partitions import Partitions
from pymc_bnp.posterior.points import default_grid
from pymc_bnp.posterior.readers import Context, Fit, find_fit
from pymc_bnp.posterior.readers.rows import Rows
from pymc_bnp.posterior.workload import allocate

EDGES = 50
"""So many bins of a distance are equally wide, and so many hold equal shares of the data."""
REACHES = np.geomspace(0.03, 10, 15)
"""Further edges lie so many ranges beyond the data, where a small group may have much weight."""
ROUNDING = 1e-12
FEWER_GROUPS = "groups, named with group="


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
    rows = Rows({}, {}, len(codes), groups=codes)
    fit.check_weights(rows)
    step = -(-fit.n_draws // len(Partitions.of_fit(fit).choose(max_draws)))
    kept = fit.labelled(np.arange(fit.n_draws), {}, "weight")[..., ::step]
    matching = Matching.of(fit, clustering, chosen := kept.values.ravel(), progressbar)
    values = allocate("The weights", (kept.size, len(codes), len(matching.names) + 1), FEWER_GROUPS)
    for (batch, own), measures in fit.measures(rows, "full", chosen, progressbar):
        shares = matching.shares(batch, measures)
        for draw, (start, stop) in enumerate(pairwise(measures.starts), batch.start):
            values[draw, own] = (shares[:, start:stop] @ measures.weights[start:stop]).T
    coords = fit.selection.coords | {"cluster": with_new(matching.names)}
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
    distribution, and 1 for no overlap. It is computed for one column, from its categories or
    from about 130 bins.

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
    values = allocate("The distances", (fit.n_draws, count, count), FEWER_GROUPS)
    for draw, own in enumerate(_masses(fit, progressbar).reshape(fit.n_draws, count, -1)):
        values[draw] = squareform(pdist(own, "cityblock")) / 2
    values[values < ROUNDING] = 0  # so that groups with the very same measure have no distance
    return fit.labelled(
        values, {"group": names, "group_other": names.rename("group_other")}, "distance"
    )


def _masses(fit: Fit, progressbar: bool) -> np.ndarray:
    """Return the groups' probabilities of each category, or else of each bin."""
    at = _bin_edges(fit) if fit.categories is None else default_grid(fit)
    if fit.n_points(fit.rows(at[:1])) > 1:
        raise ValueError("A distance needs one row of any covariates and of any given columns.")
    if fit.categories is not None:
        return curves(fit, "density", at, progressbar=progressbar).values
    return np.diff(curves(fit, "cdf", at, progressbar=progressbar), prepend=0, append=1)


def _bin_edges(fit: Fit) -> np.ndarray:
    fit.check_one_column("A distance")
    if fit.column is None:
        raise ValueError(f"A distance needs the observed values of {fit.name!r}, one for each row.")
    grid = default_grid(fit, EDGES)
    seen = np.quantile(fit.column, np.linspace(0, 1, EDGES), method="nearest")
    beyond = np.ptp(grid) * REACHES
    edges = np.r_[grid, seen, grid[0] - beyond, grid[-1] + beyond]
    return np.unique(np.floor(edges) if fit.discrete else edges)
