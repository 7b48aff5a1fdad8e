"""Predictions of a model with a Partition, with the label of the predicted item summed out."""

from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from pymc import Model
from scipy.special import logsumexp

from pymc_bnp.model.likelihood.compiled import CompiledDensity
from pymc_bnp.model.likelihood.graphs import dependents
from pymc_bnp.model.likelihood.new_rows import is_imputed, public_name
from pymc_bnp.posterior.densities import by_chain
from pymc_bnp.posterior.fit import Fit
from pymc_bnp.posterior.fits import find_fit
from pymc_bnp.posterior.partition_fit import PartitionFit
from pymc_bnp.posterior.workload import check_fits, optional_count, tracked
from pymc_bnp.priors.urn import Urn
from pymc_bnp.samplers.general.density import score_labelings

AUXILIARY_ATOMS = 30
"""The most that stand for the base measure in a pointwise likelihood."""


def _partition_fit(idata: Any, model: Model | None, var_name: str | None) -> PartitionFit:
    fit = find_fit(idata, model, var_name)
    if not isinstance(fit, PartitionFit):
        raise TypeError(f"{fit.name} is not a Partition. PyMC's own functions serve for it.")
    return fit


def sample_new_rows(
    idata: Any,
    n: int | None = None,
    *,
    covariates: Any = None,
    model: Model | None = None,
    var_name: str | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> xr.Dataset:
    """Draw rows of new items from the posterior predictive of a model with a `Partition`.

    In each posterior draw, every row joins a cluster or opens a new one. It then draws all the
    variables that descend from the labels, latent ones included. By contrast,
    ``pm.sample_posterior_predictive`` draws more rows for the fitted items, with their labels.

    Parameters
    ----------
    idata : result of ``pm.sample``
    n : int, optional
        The number of rows, unless ``covariates`` gives it. The default is 1.
    covariates : dict, optional
        New values, by name, of each ``pm.Data`` that differs between rows.
    model : Model, optional
    var_name : str, optional
        The Partition, if the model has several clustered variables.
    random_seed : int or Generator, optional
    progressbar : bool

    Returns
    -------
    Dataset
        With dimensions (chain, draw, row, ...). Within a draw, rows are independent given its
        density, whose unoccupied mass rests on a few dozen atoms.
    """
    n = optional_count(n, "n")
    fit, rng = _partition_fit(idata, model, var_name), np.random.default_rng(random_seed)
    variables = [rv for rv in fit.reading.descendants() if not is_imputed(rv, fit.model)]
    if not variables:
        raise ValueError(f"No random variable of the model depends on {fit.name}.")
    points = fit.new_rows(variables, {}, covariates, n)
    total, examples = len(fit.chains) * len(fit.draws), points.law.examples
    values = {}
    for name in points.law.variables:
        shape = (total, len(points), *examples[name].shape[1:])
        check_fits(f"The draws of {name}", shape, "Ask for fewer rows, or thin the draws.")
        values[name] = np.empty(shape, examples[name].dtype)
    for draw in tracked(range(total), "New rows", progressbar):
        measure = fit.measure(draw)
        slots = measure.draw_slots(len(points), rng)
        for name, rows in points.law.simulate(measure.point, slots, points.batches, rng).items():
            values[name][draw] = rows
    return xr.Dataset({name: _labelled(fit, name, array) for name, array in values.items()})


def _labelled(fit: PartitionFit, name: str, values: np.ndarray) -> xr.DataArray:
    dims = fit.model.named_vars_to_dims.get(name) or [None] * (values.ndim - 1)
    indexes = [pd.RangeIndex(values.shape[1], name="row")]
    for axis, (dim, length) in enumerate(zip(dims[1:], values.shape[2:], strict=True), 1):
        coords = fit.model.coords.get(dim) or range(length)
        indexes.append(pd.Index(coords, name=dim or f"{name}_dim_{axis}"))
    return by_chain(cast(Fit, fit), values, name, *indexes)


def pointwise_log_likelihood(
    idata: Any,
    *,
    model: Model | None = None,
    var_name: str | None = None,
    extend_inferencedata: bool = True,
    progressbar: bool = True,
) -> Any:
    r"""Compute each item's log likelihood with its label summed out, for ``az.loo``.

    .. math:: \log \sum_k P(z_i = k \mid z_{-i}) \, f(y_i \mid \theta_k)

    ``pm.compute_log_likelihood`` conditions on the item's own label, which the item largely
    decides, so that importance sampling cannot leave it out. Here :math:`y_i` is all that depends
    on item i: every row of a subject, every observed variable and any potential.

    Parameters
    ----------
    idata : result of ``pm.sample``
    model : Model, optional
    var_name : str, optional
        The Partition, if the model has several clustered variables.
    extend_inferencedata : bool
        Whether to set the ``log_likelihood`` group of ``idata`` and return ``idata``, or to return
        the group alone.
    progressbar : bool
    """
    fit = _partition_fit(idata, model, var_name)
    factors = _observed_factors(fit)
    reading, shape = fit.reading, (len(fit.chains) * len(fit.draws), fit.law.n)
    check_fits("The log likelihood", shape, "Thin the draws: idata.sel(draw=slice(0, None, 10)).")
    terms, _ = reading.own_terms({factor: reading.logps[factor] for factor in factors})
    compiled = CompiledDensity(terms, reading.labels, reading.coordinates, reading.point)
    values = np.empty(shape)
    for draw in tracked(range(shape[0]), "Log likelihood", progressbar):
        values[draw] = _with_labels_summed_out(fit, compiled, draw)
    has_data = np.isin(np.arange(fit.law.n), np.concatenate([t.owners.ravel() for t in terms]))
    name = public_name(factors[0], fit.model) if len(factors) == 1 else fit.name
    result = by_chain(cast(Fit, fit), values[:, has_data], name, fit.items[has_data]).to_dataset()
    if not extend_inferencedata:
        return result
    idata["log_likelihood"] = result
    return idata


def _observed_factors(fit: PartitionFit) -> list[Any]:
    reading, model = fit.reading, fit.model
    factors = [rv for rv in reading.logps if rv not in model.free_RVs]
    for latent in reading.descendants():
        if latent in model.free_RVs and not is_imputed(latent, model):
            below = dependents([reading.logps[rv] for rv in factors], [reading.inputs[latent]])
            if any(reading.logps[rv] in below for rv in factors):
                raise ValueError(
                    f"The data depend on {fit.name} through the latent {latent.name}, which would "
                    "have to be integrated out too. Use K-fold cross-validation."
                )
    if not (factors := [rv for rv in reading.children() if rv in factors]):
        raise ValueError(f"Nothing observed depends on {fit.name}.")
    return factors


def _with_labels_summed_out(fit: PartitionFit, compiled: CompiledDensity, draw: int) -> np.ndarray:
    """Sum over the clusters of the other items, and over auxiliary atoms for a new one.

    An item that is alone counts its own atom among the auxiliary ones, as in Neal's algorithm 8.
    The mean of the reciprocal is then exactly that of the leave-one-out density.
    """
    rng, point, n_slots = np.random.default_rng(draw), fit.point(draw), fit.law.n_slots
    occupied, sizes, empty = fit.slots(draw, rng)
    [labels] = fit.labels(np.array([draw])).astype(np.int64)
    urn = fit.prior(draw).urn(sizes, len(sizes) + 1, rng)
    slots = np.append(occupied, empty[:AUXILIARY_ATOMS]).astype(np.int64)

    is_alone = sizes[labels] == 1
    n_others = len(sizes) - is_alone
    n_auxiliary = np.minimum(n_slots - n_others, AUXILIARY_ATOMS)
    log_joins, log_single = _log_gains(urn, labels, sizes)
    log_new = urn.log_new[n_others] + log_single - np.log(np.maximum(n_auxiliary, 1))
    log_joins[labels[is_alone], np.flatnonzero(is_alone)] = log_new[is_alone]
    ranks = np.arange(len(slots) - len(sizes))[:, None]
    log_weights = np.vstack([log_joins, np.where(ranks + is_alone < n_auxiliary, log_new, -np.inf)])
    # An infinite gain means that the item's block is impossible without it.
    log_weights = np.minimum(log_weights - np.minimum(log_weights.max(axis=0), 1e300), 0)

    labelings = slots.repeat(len(labels)).reshape(len(slots), -1)
    atoms = fit.reading.coordinates.pack(point, None)
    table = score_labelings(compiled.at(point), labelings, atoms)
    return logsumexp(log_weights + table, axis=0) - np.log(np.exp(log_weights).sum(axis=0))


@np.errstate(divide="ignore", invalid="ignore")
def _log_gains(urn: Urn, labels: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, Any]:
    """Return the (cluster, item) gains in log cohesion as an item joins, and that of it alone."""
    is_member = labels == np.arange(len(sizes))[:, None]
    others = sizes[:, None] - is_member
    if not np.isnan(urn.discount):
        return np.log(others - urn.discount), 0.0
    if (cohesion := urn.log_cohesion_of_block) is None:
        table = urn.log_cohesion_of_size
        return table[others + 1] - table[others], table[1]
    gains = np.zeros(others.shape)
    for cluster, item in zip(*np.nonzero(others), strict=True):
        block = np.flatnonzero(is_member[cluster])
        gains[cluster, item] = cohesion(np.union1d(block, [item])) - cohesion(block[block != item])
    return gains, np.array([cohesion(np.array([item])) for item in range(len(labels))])
