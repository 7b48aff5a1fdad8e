"""New rows: their clusters, and draws of them."""

import warnings
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr
from pymc import Model
from scipy.special import logsumexp, softmax

from pymc_bnp.posterior.estimate import with_new
from pymc_bnp.posterior.matching import Matching
from pymc_bnp.posterior.partitions import Partitions
from pymc_bnp.posterior.readers import Context, Fit, find_fit
from pymc_bnp.posterior.readers.partition import PartitionFit
from pymc_bnp.posterior.readers.rows import Members, Rows, by_name
from pymc_bnp.posterior.workload import FEWER_DRAWS, check_fits, optional_count
from pymc_bnp.tables import refuse_other_order
from pymc_bnp.tables.groups import read_groups

FEW_DRAWS = 30


def predict(
    idata: Any,
    new_data: Any,
    clustering: Any = None,
    *,
    subjects: Any = None,
    max_draws: int | None = None,
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
    **context: Unpack[Context],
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
        Rows like the observed ones. Each is predicted on its own, unless they have subjects.
    clustering : Clustering or array_like, optional
        The result of `cluster`, which is the default, or one integer label for each observation.
        If it was found by modes, an atom stands for the cluster that holds the most of its hill.
    subjects : label or array_like, optional
        As in `sample_new_rows`. All the rows of a subject then decide its cluster together.
    covariates : optional
        As in `density`.
    max_draws, model, var_name, progressbar
        As in `cluster`.

    Returns
    -------
    DataArray
        (row, cluster) probabilities, or (subject, cluster). The last cluster is "new".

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
    fit = find_fit(idata, model, var_name, **context).about_data(new_data)
    rows, whose = rows_by_subject(fit, new_data, subjects)
    parts = cluster_densities(fit, rows, clustering, max_draws, progressbar)
    if whose is not None:
        parts = parts.rename(row="subject").assign_coords(subject=whose.cat.categories.to_numpy())
    if len(impossible := np.argwhere(~np.isfinite(parts.values.max(axis=-1)))):
        dim = parts.dims[-2]
        which = parts[dim].values[impossible[0, -1]]
        raise ValueError(f"new_data: {dim} {which} has no density under any cluster.")
    chances = parts.copy(data=softmax(parts.values, axis=-1)).rename("membership")
    has_index = whose is None and isinstance(new_data, pd.Series | pd.DataFrame)
    if has_index and len(new_data) == fit.n_points(rows):
        return chances.assign_coords(row=new_data.index.to_flat_index().rename("row"))
    return chances


def cluster_densities(
    fit: Fit, rows: Rows, clustering: Any, max_draws: int | None = None, progressbar: bool = True
) -> xr.DataArray:
    """Return the log of each cluster's part of the predictive density, as (row, cluster)."""
    source = Partitions.of_fit(fit)
    chosen = source.choose(max_draws)
    matching = Matching.of(fit, clustering, chosen, progressbar)
    names = matching.names
    check_fits("The prediction", (len(rows), len(names) + 1), "Predict fewer rows at a time.")

    totals = np.full((len(names) + 1, len(rows)), -np.inf)
    squares = np.full(len(rows), -np.inf)
    for (batch, own), measures in fit.measures(rows, "pooled", chosen, progressbar):
        terms, shares = matching.log_joint(batch, measures), matching.shares(batch, measures)
        parts, by_draw = _log_parts(terms, shares, measures.starts[:-1])
        squares[own] = np.logaddexp(squares[own], logsumexp(2 * by_draw, axis=0))
        totals[:, own] = np.logaddexp(totals[:, own], parts)
    if rows.members:
        _warn_of_few_draws(logsumexp(totals, axis=0), squares, len(chosen))
    points = pd.RangeIndex(fit.n_points(rows), name="row")
    coords = [*fit.selection.coords.values(), points, with_new(names)]
    return xr.DataArray(
        totals.T.reshape([len(each) for each in coords]) - np.log(len(chosen)),
        coords,
        attrs={"n_draws": len(chosen), "total_draws": source.total},
    )


@np.errstate(divide="ignore")
def _log_parts(terms: np.ndarray, shares: np.ndarray, starts: np.ndarray) -> list[np.ndarray]:
    """Split the summed density of some draws: by the clusters' `Matching.shares`, and by draw."""
    peak = np.nan_to_num(terms.max(axis=0))
    scaled = np.exp(terms - peak)
    return [np.log(each) + peak for each in (shares @ scaled, np.add.reduceat(scaled, starts))]


@np.errstate(invalid="ignore")
def _warn_of_few_draws(log_sums: np.ndarray, log_squares: np.ndarray, n_draws: int) -> None:
    """A subject with many rows may suit only a few of the draws, which then decide alone."""
    effective = np.nanmin(np.exp(2 * log_sums - log_squares), initial=np.inf)
    if effective < min(FEW_DRAWS, n_draws / 10):
        warnings.warn(
            f"The prediction for a subject rests on about {effective:.0f} of the {n_draws} draws, "
            "so it is rough. Use more draws, or add the subject to the fit.",
            stacklevel=4,
        )


def sample_new_rows(
    idata: Any,
    n: int | None = None,
    *,
    subjects: Any = None,
    model: Model | None = None,
    var_name: str | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
    **context: Unpack[Context],
) -> xr.Dataset:
    """Draw rows of new items from the posterior predictive law.

    In each posterior draw, every row joins a cluster or opens a new one. Under a `Partition`, it
    then draws all of an item's variables, latent ones included, whereas
    ``pm.sample_posterior_predictive`` draws more rows for the fitted items, with their labels.

    Parameters
    ----------
    idata : result of ``pm.sample``
    n : int, optional
        The number of rows, unless ``given`` or ``covariates`` sets it. The default is 1.
    subjects : label or array_like, optional
        Where the items of a `Partition` have several rows each, whose the new rows are: one label
        for all, or one for each. A subject's rows share its cluster and its random effects. All are
        new subjects, whatever their labels. The model's subject index among ``covariates`` does
        the same.
    column, given, covariates, model, var_name, progressbar
        As in `density`.
    random_seed : int or Generator, optional

    Returns
    -------
    Dataset
        With dimensions (chain, draw, row, ...). Within a draw, new items are independent given its
        density. A table's columns are named. Categories come as codes, which `to_frame` names.
    """
    fit, rng = find_fit(idata, model, var_name, **context), np.random.default_rng(random_seed)
    rows, whose = rows_by_subject(fit, None, subjects, optional_count(n, "n"))
    n_rows = len(rows.members.rows if rows.members else rows)
    values: dict[str, np.ndarray] = {}
    for (draws, own), measures in fit.measures(rows, progressbar=progressbar):
        batch = measures.sample(len(some := rows[own]), rng)
        for name, drawn in zip(fit.sampled_names, batch, strict=True):
            if name not in values:
                shape = fit.n_draws, n_rows, *drawn.shape[2:]
                check_fits(f"The draws of {name}", shape, f"Ask for fewer rows, or {FEWER_DRAWS}")
                values[name] = np.empty(shape, drawn.dtype)
            values[name][draws, some.members.places if some.members else own] = drawn
    found = fit.as_asked({name: _labelled(fit, name, array) for name, array in values.items()})
    return found if whose is None else found.assign_coords(subject=("row", np.asarray(whose)))


def _labelled(fit: Fit, name: str, values: np.ndarray) -> xr.DataArray:
    model, coords = fit.result.model, {"row": np.arange(values.shape[1] // fit.selection.copies)}
    dims = model.named_vars_to_dims.get(name) or [None] * (values.ndim - 1)
    if fit.items.name in dims[1:]:
        dims = [None, *(dim for dim in dims if dim != fit.items.name)]
    for axis, (dim, length) in enumerate(zip(dims[1:], values.shape[2:], strict=False), 1):
        coords[dim or f"{name}_dim_{axis}"] = np.array(model.coords.get(dim) or range(length))
    return fit.labelled_rows(values, coords, name)


def rows_by_subject(
    fit: Fit, at: Any, subjects: Any, count: int | None = None
) -> tuple[Rows, pd.Series | None]:
    """Return a row for each new item. If they are subjects, also return each point's subject."""
    if subjects is None and isinstance(fit, PartitionFit):
        named = by_name(fit.context.get("covariates")) or {}
        subjects = next((named[n] for n in named if n in fit.reading.subject_indices), None)
    is_several = subjects is not None and np.ndim(subjects) > 0
    if is_several:
        refuse_other_order(new_data=at, covariates=fit.context.get("covariates"), subjects=subjects)
    labels = read_groups(subjects if is_several else [subjects or 0], "subjects")
    rows = fit.rows(at, "new_data", count)
    if fit.n_points(rows) == 1 < len(labels.codes) and count is None:
        rows = fit.rows(at, "new_data", len(labels.codes))
    n_points = fit.n_points(rows)
    if subjects is None:
        if isinstance(fit, PartitionFit) and n_points > 1:
            _warn_if_repeated(fit, rows)
        return rows, None
    if not isinstance(fit, PartitionFit) or fit.reading.most_rows == 1:
        raise ValueError(
            f"subjects: each item of {fit.name} is one row, so new rows have nothing to share. "
            "For subjects with several rows, use a Partition of them, as in mu[z[subject]]."
        )
    if len(labels.codes) not in (1, n_points):
        raise ValueError(f"subjects has {len(labels.codes)} labels for {n_points} rows.")
    codes = np.broadcast_to(labels.codes, n_points)
    in_groups = codes + len(labels.levels) * np.arange(fit.selection.copies)[:, None]
    grouped = _grouped(rows, in_groups.ravel(), fit)
    return grouped, pd.Series(pd.Categorical.from_codes(codes, labels.levels), name="subject")


def _warn_if_repeated(fit: PartitionFit, rows: Rows) -> None:
    if fit.varying_within_items(rows):
        warnings.warn(
            f"The items of {fit.name} have several rows each, but every new row is taken as "
            "another subject. Say whose they are with subjects=: one label for all, or one each.",
            stacklevel=4,
        )


def _grouped(rows: Rows, codes: np.ndarray, fit: PartitionFit) -> Rows:
    places = codes.argsort(kind="stable")
    members = Members(rows[places], np.bincount(codes), places)
    varying = fit.varying_within_items(rows)
    columns = rows.values | rows.covariates | rows.given | {"group": rows.groups}
    for name, values in columns.items():
        if values is not None and name not in varying:
            own = values[places]
            if not np.array_equal(own, own[members.leaders], equal_nan=True):
                raise ValueError(f"A subject has one value of {name}, but its new rows differ.")
    return replace(rows[places[members.starts]], members=members)
