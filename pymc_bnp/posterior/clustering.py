"""From draws of a partition to one clustering, and to the chance that two items share a cluster."""

import warnings
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from pymc import Model

from pymc_bnp.arguments import as_count, check_choice
from pymc_bnp.posterior.estimate import Clustering
from pymc_bnp.posterior.partitions import By, Items, Partitions
from pymc_bnp.posterior.search.draws import Draws, by_size
from pymc_bnp.posterior.search.losses import LOSSES
from pymc_bnp.posterior.search.membership import membership
from pymc_bnp.posterior.search.minimize import default_cap, minimize
from pymc_bnp.posterior.workload import check_fits, optional_count, progress

SLOW_SEARCH = 3_000_000
SLOW_SIMILARITY = 10**10


def cluster(
    idata: Any,
    loss: Literal["vi", "binder", "zero-one"] = "vi",
    *,
    of: Items = "observations",
    by: By = "components",
    max_clusters: int | None = None,
    max_draws: int | None = None,
    effort: float = 1.0,
    model: Model | None = None,
    var_name: str | None = None,
    random_seed: Any = 0,
    progressbar: bool = True,
) -> Clustering:
    r"""Return the partition that minimises the posterior expected loss.

    .. math:: \hat c = \arg\min_c \frac{1}{S} \sum_{s=1}^S L(c, z^{(s)})

    The search covers all partitions, sampled or not. It is exact for up to 12 observations, where
    those that no draw separates count as one. Past that it is a local search from many starts.

    A row of a fit that has no values is never left as a cluster of its own, although the loss may
    favour that. It joins the cluster that it most often lies with.

    Parameters
    ----------
    idata : result of ``pm.sample``, or array_like
        An array holds any integer labels, with shape (draws, n) or (chains, draws, n).
    loss : {"vi", "binder", "zero-one"}
        "vi" is the variation of information, in bits. "binder" is the number of pairs that one
        partition joins and the other separates, times 2 / n². It tends to give each doubtful
        point a cluster of its own. "zero-one" gives the most frequent draw, which means
        something only when n is so small that draws repeat.
    of : {"observations", "groups"}
        What is clustered. "groups" needs a `Hierarchical` prior with ``across``. Two groups then
        share a cluster when they have the very same distribution.
    by : {"components", "modes"}
        What counts as one cluster in a draw: a component of the mixture, or all the components
        that form one hill of its density. "modes" suits groups that are skewed, curved or
        heavy-tailed, and joins groups that have no clear valley between them. It needs a fit to
        measurements, with no covariates. The certainty, `predict` and the plots then follow it.
    max_clusters : int, optional
        The most clusters that the estimate may have.
    max_draws : int, optional
        Use so many evenly spaced draws. By default all are used, up to 250 million labels from
        a fit. The result says how many were.
    effort : float
        Scales the length of the search.
    model, var_name, progressbar
        As in `density`.
    random_seed : int or Generator
        Of the search. The default is fixed, so the same call gives the same answer.

    Examples
    --------
    >>> clustering = cluster([[0, 0, 1, 1], [7, 7, 3, 3], [0, 0, 0, 1]])
    >>> clustering.labels.values
    array([0, 0, 1, 1])
    >>> round(clustering.expected_loss, 3)
    0.396
    """
    check_choice(loss, [*LOSSES, "zero-one"], "loss")
    max_clusters = optional_count(max_clusters, "max_clusters")
    if not 0 < effort < np.inf:
        raise ValueError(f"effort must be a positive number, not {effort}.")
    source = Partitions.of(idata, model, var_name, of, by)
    draws = source.read(source.choose(max_draws), progressbar)
    if loss == "zero-one":
        labels = _most_frequent(draws, max_clusters)
    else:
        labels = search(draws, loss, max_clusters, effort, random_seed, progressbar)
        labels = _place_empty_rows(labels, draws, source)
    return Clustering(labels, loss, draws, source)


def _place_empty_rows(labels: np.ndarray, draws: Draws, source: Partitions) -> np.ndarray:
    """Dissolve the clusters that hold no data: the losses isolate a row that could lie anywhere."""
    if source.fit is None or np.bincount(labels).min() > 1 or source.fit.data is None:
        return labels
    has_data = np.bincount(labels, source.fit.data.notna().any(axis=1)) > 0
    if has_data.all() or not has_data.any():
        return labels
    real, strays = np.flatnonzero(has_data), ~has_data[labels]
    labels[strays] = real[membership(draws, labels)[np.ix_(strays, real)].argmax(axis=1)]
    return by_size(labels)


def search(
    draws: Draws,
    loss: str = "vi",
    max_clusters: int | None = None,
    effort: float = 1.0,
    random_seed: Any = 0,
    progressbar: bool = False,
) -> np.ndarray:
    """Return the labels of the estimate, from draws already read."""
    cap = max_clusters or default_cap(draws)
    rng = np.random.default_rng(random_seed)
    with progress("Search", progressbar and effort * draws.codes.size > SLOW_SEARCH) as report:
        labels = minimize(draws, LOSSES[loss], cap, rng, effort, report)
    if max_clusters is None and labels.max() + 1 == cap < draws.n_items:
        warnings.warn(
            f"The estimate has {cap} clusters, the most that a search of this size allows by "
            'default. A larger max_clusters may lower its loss; loss="vi" gives fewer clusters.',
            stacklevel=3,
        )
    return labels


def _most_frequent(draws: Draws, max_clusters: int | None) -> np.ndarray:
    first, counts = draws.frequencies()
    allowed = np.flatnonzero(draws.n_clusters[first] <= (max_clusters or draws.n_items))
    if not len(allowed):
        raise ValueError(f"max_clusters: every draw has more than {max_clusters} clusters.")
    if counts[allowed[0]] == 1 < draws.n_draws:
        warnings.warn(
            'No partition was drawn twice, so the most frequent one is arbitrary. Use loss="vi".',
            stacklevel=3,
        )
    return by_size(draws.codes[:, first[allowed[0]]])


def frequent_partitions(
    idata: Any,
    top: int = 10,
    *,
    of: Items = "observations",
    by: By = "components",
    model: Model | None = None,
    var_name: str | None = None,
) -> xr.Dataset:
    """Return the ``labels`` and the ``probability`` of the partitions drawn most often.

    Parameters
    ----------
    idata, of, by, model, var_name
        As in `cluster`.
    top : int
        How many partitions to list.

    Examples
    --------
    >>> frequent_partitions([[0, 0, 1], [4, 4, 2], [0, 1, 1], [1, 1, 0]])["probability"].values
    array([0.75, 0.25])
    """
    top = as_count(top, "top")
    source = Partitions.of(idata, model, var_name, of, by)
    draws = source.read(source.choose(None), progressbar=False)
    first, counts = draws.frequencies()
    labels = np.array([by_size(draws.codes[:, s]) for s in first[:top]])
    rank = pd.RangeIndex(len(labels), name="rank")
    return xr.Dataset(
        {
            "labels": xr.DataArray(labels, [rank, source.items]),
            "probability": xr.DataArray(counts[:top] / draws.n_draws, [rank]),
        },
        attrs={"n_draws": draws.n_draws, "total_draws": source.total},
    )


def similarity(
    idata: Any,
    *,
    of: Items = "observations",
    by: By = "components",
    observations: Any = None,
    max_draws: int | None = None,
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
) -> xr.DataArray:
    r"""Return the posterior probability that each pair of observations shares a cluster.

    .. math:: p_{ij} = \frac{1}{S} \sum_{s=1}^S 1[z_i^{(s)} = z_j^{(s)}]

    A matrix past 4 GiB, or about 23,000 observations, is refused.

    Parameters
    ----------
    idata, of, by, max_draws, model, var_name, progressbar
        As in `cluster`.
    observations : array_like or slice, optional
        The positions of the observations to include, or a boolean mask.

    Returns
    -------
    DataArray
        The second dimension has the name of the first with "_other" added. The attributes
        ``n_draws`` and ``total_draws`` say how many draws were used.

    Examples
    --------
    >>> similarity([[0, 0, 1], [0, 1, 1]]).values
    array([[1. , 0.5, 0. ],
           [0.5, 1. , 0.5],
           [0. , 0.5, 1. ]])
    """
    source = Partitions.of(idata, model, var_name, of, by)
    positions = _positions(observations, len(source.items))
    check_fits(
        "The similarity matrix",
        (len(positions), len(positions)),
        "Choose some with observations=, or use bnp.cluster, which needs no matrix.",
    )
    draws = source.read(source.choose(max_draws), progressbar, positions)
    slow = progressbar and draws.n_items * draws.codes.size > SLOW_SIMILARITY
    with progress("Similarity", slow) as report:
        matrix = draws.similarity(report)
    items = source.items[positions]
    return xr.DataArray(
        matrix,
        [items, items.rename(f"{items.name}_other")],
        name="similarity",
        attrs={"n_draws": draws.n_draws, "total_draws": source.total},
    )


def _positions(observations: Any, n: int) -> np.ndarray:
    if observations is None:
        return np.arange(n)
    try:
        index = observations if isinstance(observations, slice) else np.ravel(observations)
        positions = np.arange(n)[index]
    except IndexError as error:
        raise ValueError(f"observations must be positions among {n} rows: {error}") from None
    if not len(positions):
        raise ValueError("observations selects nothing.")
    return positions
