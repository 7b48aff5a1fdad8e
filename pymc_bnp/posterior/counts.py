"""The labels of the draws, and their numbers of clusters and of components."""

from typing import Any

import numpy as np
import xarray as xr
from pymc import Model

from pymc_bnp.posterior.partitions import By, Items, Partitions
from pymc_bnp.posterior.readers import Fit, find_fit
from pymc_bnp.priors import Hierarchical
from pymc_bnp.priors.finite import FiniteMixture
from pymc_bnp.results.weights import with_values

MAX_LABELS = 2 * 10**9


def labels(
    idata: Any,
    *,
    of: Items = "observations",
    by: By = "components",
    model: Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Return posterior draws of each observation's cluster.

    In each draw, clusters are numbered from 0 in order of first appearance. A number means
    nothing from one draw to the next: `cluster` and `similarity` summarise them properly.

    Parameters
    ----------
    idata, model, var_name
        As in `density`.
    of, by
        As in `cluster`.

    Returns
    -------
    DataArray
        With dimensions (chain, draw, observation), or (chain, draw, group).
    """
    fit = find_fit(idata, model, var_name)
    source = Partitions.of_fit(fit, of, by)
    if (count := fit.n_draws * len(source.items)) > MAX_LABELS:
        raise MemoryError(
            f"That would be {count:,} labels, over the limit of {MAX_LABELS:,}. Thin the draws, "
            "as in idata.sel(draw=slice(None, None, 100)), or use bnp.cluster."
        )
    values = source.labels(np.arange(fit.n_draws))
    return fit.labelled(values, {source.items.name: source.items}, f"{fit.name}_labels")


def n_clusters(
    idata: Any, *, by: By = "components", model: Model | None = None, var_name: str | None = None
) -> xr.DataArray:
    """Return (chain, draw) counts of the occupied clusters, for a model of any form.

    The arguments are those of `cluster`.
    """
    fit = find_fit(idata, model, var_name)
    return fit.labelled(cluster_counts(fit, by), {}, "n_clusters")


def cluster_counts(fit: Fit, by: By = "components") -> np.ndarray:
    if by != "components":
        source = Partitions.of_fit(fit, by=by)
        highest = np.concatenate([source.labels(own).max(axis=1) for own in fit.batches()])
        return highest.astype(np.int64) + 1
    if (stored := f"{fit.name}_n_clusters") in fit.result.posterior:
        return fit.result.flat(stored).astype(np.int64)
    return np.concatenate([np.count_nonzero(sizes, axis=1) for sizes in fit.sizes()])


def n_components(
    idata: Any, *, model: Model | None = None, var_name: str | None = None, random_seed: Any = 0
) -> xr.DataArray:
    """Return (chain, draw) counts of a finite mixture's components, the empty ones included.

    The prior must be `MixtureOfFiniteMixtures` or `Gnedin`, or a `Hierarchical` that shares one.
    Each count is drawn from its exact law given that draw's number of clusters.

    Parameters
    ----------
    idata, model, var_name
        As in `density`.
    random_seed : int or Generator

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", bnp.Gnedin(0.5), observed=[0.9, 1.0, 1.1, 9.0, 9.1, 9.2])
    ...     idata = pm.sample(progressbar=False, random_seed=1)
    ...     empty = bnp.posterior.n_components(idata) - bnp.posterior.n_clusters(idata)
    >>> int(empty.min())
    0
    """
    fit = find_fit(idata, model, var_name)
    prior = fit.prior.shared if isinstance(fit.prior, Hierarchical) else fit.prior
    if not isinstance(prior, FiniteMixture):
        kind = "pm.Mixture's weights" if prior is None else f"a {type(prior).__name__}"
        raise ValueError(
            f"The prior of {fit.name} is {kind}. Only "
            "MixtureOfFiniteMixtures and Gnedin have a finite number of components; n_clusters "
            "counts the occupied clusters under any prior."
        )
    rng, values = np.random.default_rng(random_seed), fit.prior_values(np.arange(fit.n_draws))
    n_items = [len(fit.items)] * fit.n_draws
    if isinstance(fit.prior, Hierarchical):  # whose shared prior clusters the tables
        values = fit.prior.split_values(values)["shared"]
        seatings = (each for own in fit.batches() for each in fit.franchises(own).seatings)
        n_items = [len(each.sizes) for each in seatings]
    priors: Any = (with_values(prior, *row) for row in values)
    counts = [
        each.sample_n_components(n, k, rng)
        for each, n, k in zip(priors, n_items, cluster_counts(fit), strict=True)
    ]
    return fit.labelled(np.array(counts), {}, "n_components")
