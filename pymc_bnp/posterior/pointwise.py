"""The log likelihood of each item of a Partition, with its label summed out."""

from typing import Any

import numpy as np
import xarray as xr
from pymc import Model
from scipy.special import logsumexp

from pymc_bnp.model.likelihood.compiled import CompiledDensity
from pymc_bnp.model.likelihood.graphs import dependents
from pymc_bnp.model.likelihood.new_rows import is_imputed, public_name
from pymc_bnp.posterior.left_out import grouped_mixture_scores, log_cluster_chances
from pymc_bnp.posterior.readers import find_fit
from pymc_bnp.posterior.readers.covariates import DependentFit
from pymc_bnp.posterior.readers.mixture import MixtureFit
from pymc_bnp.posterior.readers.partition import PartitionFit
from pymc_bnp.posterior.workload import FEWER_DRAWS, check_fits, tracked
from pymc_bnp.results.weights import with_values
from pymc_bnp.samplers.allocation import allocation_of, log_joins
from pymc_bnp.samplers.general.density import score_labelings

AUXILIARY_ATOMS = 30
"""The most that stand for the base measure in a pointwise likelihood."""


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

    It also serves a `Mixture` with a `Hierarchical` prior, of up to 4,096 rows. There it sums out
    the groups' weights too, which a small group's own rows largely decide.

    Under a `CovariateDependent` prior, the chances are also given the item's covariates. So
    ``az.loo`` leaves out :math:`y_i` and keeps :math:`x_i`, as for an ordinary regression.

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
    fit = find_fit(idata, model, var_name)
    check_fits("The log likelihood", (fit.n_draws, len(fit.items)), f"Use {FEWER_DRAWS}")
    if isinstance(fit, PartitionFit):
        result = _partition_scores(fit, progressbar).to_dataset()
    elif isinstance(fit, MixtureFit) and fit.groups is not None:
        result = grouped_mixture_scores(fit, progressbar).to_dataset()
    else:
        raise TypeError(f"{fit.name} is not a Partition. pm.compute_log_likelihood serves for it.")
    if not extend_inferencedata:
        return result
    idata["log_likelihood"] = result
    return idata


def _partition_scores(fit: PartitionFit, progressbar: bool) -> xr.DataArray:
    factors = _observed_factors(fit)
    reading, shape = fit.reading, (fit.n_draws, len(fit.items))
    terms, _ = reading.own_terms({factor: reading.logps[factor] for factor in factors})
    compiled = CompiledDensity(terms, reading.labels, reading.coordinates, reading.point)
    values = np.empty(shape)
    for draw in tracked(range(shape[0]), "Log likelihood", progressbar):
        values[draw] = _with_labels_summed_out(fit, compiled, draw)
    has_data = np.isin(np.arange(len(fit.items)), np.concatenate([t.owners.ravel() for t in terms]))
    name = public_name(factors[0], fit.model) if len(factors) == 1 else fit.name
    return fit.labelled(values[:, has_data], {fit.items.name: fit.items[has_data]}, name)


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


def _log_gains(fit: PartitionFit, draw: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> Any:
    """Return each item's log weights for the clusters of the others, and last for a new one."""
    if fit.groups is not None:
        return log_cluster_chances(fit.franchises(draw), labels)
    prior, rng = (
        with_values(fit.prior, *fit.prior_values(draw)[0]),
        np.random.default_rng(fit.keys[draw[0]]),
    )
    allocation = allocation_of(prior, sizes, len(sizes) + 1, rng)
    gains = log_joins(allocation, labels, np.append(sizes, 0))
    gains[-1] += allocation.log_new[len(sizes) - (sizes[labels] == 1)]
    if isinstance(fit, DependentFit):
        gains += fit.log_densities(fit.records(draw), np.array([len(gains)]), 1, fit.points)
    return gains


def _with_labels_summed_out(fit: PartitionFit, compiled: CompiledDensity, draw: int) -> np.ndarray:
    """Sum over the clusters of the other items, and over auxiliary atoms for a new one.

    An item that is alone counts its own atom among the auxiliary ones, as in Neal's algorithm 8.
    The mean of the reciprocal is then exactly that of the leave-one-out density.
    """
    draws, point, n_slots = np.array([draw]), fit.values(draw), fit.n_slots
    [ranked], [sizes] = fit.rank(draws)
    labels, sizes = ranked.argsort()[fit.slots(draws)[0]], sizes[sizes > 0]
    slots = ranked[: len(sizes) + AUXILIARY_ATOMS]

    is_alone = sizes[labels] == 1
    n_others = len(sizes) - is_alone
    n_auxiliary = np.minimum(n_slots - n_others, AUXILIARY_ATOMS)
    gains = _log_gains(fit, draws, labels, sizes)
    log_join, log_new = gains[:-1], gains[-1] - np.log(np.maximum(n_auxiliary, 1))
    log_join[labels[is_alone], np.flatnonzero(is_alone)] = log_new[is_alone]
    ranks = np.arange(len(slots) - len(sizes))[:, None]
    log_weights = np.vstack([log_join, np.where(ranks + is_alone < n_auxiliary, log_new, -np.inf)])
    # An infinite gain means that the item's block is impossible without it.
    log_weights = np.minimum(log_weights - np.minimum(log_weights.max(axis=0), 1e300), 0)

    labelings = slots.repeat(len(labels)).reshape(len(slots), -1)
    atoms = fit.reading.coordinates.pack(point, None)
    table = score_labelings(compiled.at(point), labelings, atoms)
    return logsumexp(log_weights + table, axis=0) - np.log(np.exp(log_weights).sum(axis=0))
