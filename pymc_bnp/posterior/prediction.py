"""The clusters of new rows."""

import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pymc import Model
from scipy.special import softmax

from pymc_bnp.posterior.clustering import search
from pymc_bnp.posterior.densities import SLOW_EVALUATIONS
from pymc_bnp.posterior.estimate import Clustering, with_new
from pymc_bnp.posterior.fit import Fit, Measure
from pymc_bnp.posterior.fits import find_fit
from pymc_bnp.posterior.partitions import Partitions, integer_labels
from pymc_bnp.posterior.workload import check_fits, tracked


def predict(
    idata: Any,
    new_data: Any,
    clustering: Any = None,
    *,
    covariates: Any = None,
    max_draws: int | None = None,
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
) -> xr.DataArray:
    r"""Return the probability that each new row joins each cluster, or starts a new one.

    In each draw, a row x joins an atom with weight :math:`w_j f_j(x)`. An occupied atom stands
    for the cluster of ``clustering`` that holds the most of its observations, and the others for
    a new cluster:

    .. math:: P(k \mid x) \propto \sum_s \sum_{j \to k} w_j^{(s)} f_j^{(s)}(x)

    Parameters
    ----------
    idata : result of ``pm.sample``
    new_data : array_like or DataFrame
        Rows like the observed ones. Each is predicted on its own.
    clustering : Clustering or array_like, optional
        The result of `cluster`, which is the default, or one integer label for each observation.
    covariates : optional
        As in `density`.
    max_draws, model, var_name, progressbar
        As in `cluster`.

    Returns
    -------
    DataArray
        (row, cluster) probabilities. The last cluster is "new".

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=[0.9, 1.0, 1.1, 1.2, 9.0, 9.1, 9.2])
    ...     idata = pm.sample(progressbar=False, random_seed=1)
    ...     chances = bnp.predict(idata, [1.0, 9.0], [0, 0, 0, 0, 1, 1, 1])
    >>> chances.argmax("cluster").values
    array([0, 1])
    """
    fit = find_fit(idata, model, var_name)
    try:
        points = fit.points(new_data, covariates)
    except ValueError as error:
        raise ValueError(re.sub("^at ", "new_data ", str(error))) from None
    parts = cluster_densities(fit, points, clustering, max_draws, progressbar)
    if len(impossible := np.flatnonzero(~np.isfinite(parts.values.max(axis=1)))):
        raise ValueError(f"new_data: row {impossible[0]} has no density under any cluster.")
    rows = new_data.index if isinstance(new_data, pd.Series | pd.DataFrame) else parts["row"].values
    chances = parts.copy(data=softmax(parts.values, axis=1)).rename("membership")
    return chances.assign_coords(row=pd.Index(rows).to_flat_index().rename("row"))


def cluster_densities(
    fit: Fit, points: Any, clustering: Any, max_draws: int | None = None, progressbar: bool = True
) -> xr.DataArray:
    """Return the log of each cluster's part of the predictive density, as (row, cluster)."""
    source = Partitions.of_fit(fit)
    given = None if clustering is None else labels_of(clustering, len(fit.items))
    chosen = source.choose(max_draws)
    draws = source.read(chosen, progressbar)
    if given is None:
        given = search(draws, progressbar=progressbar)
    names, labels = np.unique(given, return_inverse=True)
    check_fits("The prediction", (len(points), len(names) + 1), "Predict fewer rows at a time.")
    overlaps = np.split(draws.overlaps(labels).toarray(), draws.offsets[1:], axis=1)

    totals = np.full((len(names) + 1, len(points)), -np.inf)
    slow = progressbar and len(chosen) * len(points) > SLOW_EVALUATIONS
    for s, overlap in zip(tracked(chosen, "Prediction", slow), overlaps, strict=True):
        totals = np.logaddexp(totals, _log_shares(fit.measure(s), overlap, points))
    return xr.DataArray(
        totals.T - np.log(len(chosen)),
        [pd.RangeIndex(len(points), name="row"), with_new(names)],
        attrs={"n_draws": len(chosen), "total_draws": source.total},
    )


def labels_of(clustering: Any, n: int) -> np.ndarray:
    """Return the labels of a `Clustering`, or check those that the user gave in its place."""
    given = clustering.labels if isinstance(clustering, Clustering) else clustering
    labels = integer_labels(given, "The labels of clustering")
    if labels.shape != (n,):
        raise ValueError(f"clustering must label the {n} observations; got shape {labels.shape}.")
    return labels


@np.errstate(divide="ignore")
def _log_shares(measure: Measure, overlap: np.ndarray, points: Any) -> np.ndarray:
    """Split one draw's log density among the clusters, given their overlaps with its atoms."""
    n_occupied, weights = len(measure.sizes), measure.weights.copy()
    if weights[-1] > 0:
        # Unoccupied atoms are draws from the base measure, whose mean has less noise.
        weights[-1] = weights[n_occupied:].sum()
        weights[n_occupied:-1] = 0
    terms = np.log(weights)[:, None] + measure.log_density(points)
    leads = overlap == overlap.max(axis=0)
    peak = np.nan_to_num(terms.max(axis=0))
    terms = np.exp(terms - peak)
    shares = [(leads / leads.sum(axis=0)) @ terms[:n_occupied], terms[n_occupied:].sum(axis=0)]
    return np.log(np.vstack(shares)) + peak
