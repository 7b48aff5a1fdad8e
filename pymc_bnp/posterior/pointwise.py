"""The log likelihood of each item of a Partition, with its label summed out."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pymc import Model, modelcontext
from scipy.special import log_softmax, logsumexp

from pymc_bnp.compat import group
from pymc_bnp.model.hyperparameters import is_part_of_clusters
from pymc_bnp.model.likelihood.latents import ItemReading
from pymc_bnp.model.partition import Partition
from pymc_bnp.model.result import Result
from pymc_bnp.posterior.item_scores import ItemScores
from pymc_bnp.posterior.left_out import grouped_mixture_scores, log_cluster_chances
from pymc_bnp.posterior.readers import Fit, find_fit
from pymc_bnp.posterior.readers.covariates import DependentFit
from pymc_bnp.posterior.readers.mixture import MixtureFit
from pymc_bnp.posterior.readers.partition import PartitionFit
from pymc_bnp.posterior.workload import allocate, tracked
from pymc_bnp.priors import DirichletProcess
from pymc_bnp.results.weights import with_values
from pymc_bnp.samplers.allocation import allocation_of, log_joins

AUXILIARY_ATOMS = 30
"""The most that stand for the base measure in a pointwise likelihood."""

Scorer = tuple[Result, pd.Index, str, Callable[[int], np.ndarray]]
"""A result, its items with data, the data's name, and the items' log likelihoods in a draw."""


def pointwise_log_likelihood(
    idata: Any,
    *,
    model: Model | None = None,
    var_name: str | None = None,
    dim: str | None = None,
    extend_inferencedata: bool = True,
    progressbar: bool = True,
) -> Any:
    r"""Compute each item's log likelihood with its label summed out, for ``az.loo``.

    .. math:: \log \sum_k P(z_i = k \mid z_{-i}) \, f(y_i \mid \theta_k)

    ``pm.compute_log_likelihood`` conditions on the item's own label, which the item largely
    decides, so that importance sampling cannot leave it out. Here :math:`y_i` is all that depends
    on item i: every row of a subject, every observed variable and any potential. The item's own
    continuous latent variables, such as random effects, are integrated out too.

    It also serves a `Mixture` with a `Hierarchical` prior. There it sums out the groups' weights
    too, which a small group's own rows largely decide. Past 4,096 rows, ``within`` must be a
    Dirichlet process.

    Under a `CovariateDependent` prior, the chances are also given the item's covariates. So
    ``az.loo`` leaves out :math:`y_i` and keeps :math:`x_i`, as for an ordinary regression.

    Parameters
    ----------
    idata, model, var_name, progressbar
        As in `density`.
    dim : str, optional
        For a model without clusters, such as one with Gaussian random effects: the dimension of
        its subjects. Its free variables along it are integrated out, so that ``az.compare`` can set
        it beside a Partition of the same subjects.
    extend_inferencedata : bool
        Whether to set the ``log_likelihood`` group of ``idata`` and return ``idata``, or to return
        the group alone.
    """
    if dim is None:
        scores = _clustered_scores(find_fit(idata, model, var_name))
    else:
        scores = _subject_scores(idata, modelcontext(model).root, dim)
    result, items, name, of_draw = scores
    values = allocate("The log likelihood", (len(result), len(items)))
    for draw in tracked(range(len(result)), "Log likelihood", progressbar):
        values[draw] = of_draw(draw)
    found = result.labelled(values, {items.name: items}, name).to_dataset()
    if not extend_inferencedata:
        return found
    idata["log_likelihood"] = found
    return idata


def _clustered_scores(fit: Fit) -> Scorer:
    if isinstance(fit, PartitionFit):
        scores = ItemScores(fit.reading, fit.result.flat)
        name = scores.name or (fit.name if fit.name != fit.items.name else "data")
        of_draw = partial(_with_labels_summed_out, fit, scores)
        return fit.result, fit.items[scores.has_data], name, of_draw
    if isinstance(fit, MixtureFit) and fit.groups is not None:
        return fit.result, fit.items, fit.name, partial(grouped_mixture_scores, fit)
    raise TypeError(f"{fit.name} is not a Partition. pm.compute_log_likelihood serves for it.")


def _subject_scores(idata: Any, model: Model, dim: str) -> Scorer:
    if any(map(is_part_of_clusters, model.free_RVs)):
        raise ValueError("dim is for a model without clusters. A Partition knows its items.")
    if dim not in (posterior := group(idata, "posterior")).dims or dim not in model.dim_lengths:
        raise ValueError(f"dim must be one of the model's {list(model.dim_lengths)}, not {dim!r}.")
    items = posterior.get_index(dim)
    together = Partition.dist(DirichletProcess(1), len(items), max_clusters=1)
    together.name = dim
    result = Result(idata, model, together)
    result.attach()
    reading = ItemReading(model, together, result.point(-1), False, result.fitted_data)
    reading.declare(dim)
    scores, slots = ItemScores(reading, result.flat), np.zeros(1, int)

    def of_draw(draw: int) -> np.ndarray:
        return scores(result.point(draw), slots, draw)[0, scores.has_data]

    return result, items[scores.has_data], scores.name or "data", of_draw


def _log_gains(fit: PartitionFit, draw: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> Any:
    """Return each item's log weights for the clusters of the others, and last for a new one."""
    if fit.groups is not None:
        return log_cluster_chances(fit.franchises(draw), labels)
    prior = with_values(fit.prior, *fit.prior_values(draw)[0])
    allocation = allocation_of(
        prior, sizes, len(sizes) + 1, np.random.default_rng(fit.keys[draw[0]])
    )
    gains = log_joins(allocation, labels, np.append(sizes, 0))
    gains[-1] += allocation.log_new[len(sizes) - (sizes[labels] == 1)]
    if isinstance(fit, DependentFit):
        gains += fit.log_densities(fit.records(draw), np.array([len(gains)]), 1, fit.points)
    return gains


def _with_labels_summed_out(fit: PartitionFit, scores: ItemScores, draw: int) -> np.ndarray:
    """Sum over the clusters of the other items, and over auxiliary atoms for a new one.

    An item that is alone counts its own atom among the auxiliary ones, as in Neal's algorithm 8.
    The mean of the reciprocal is then exactly that of the leave-one-out density.
    """
    draws, point, n_slots = np.array([draw]), fit.result.point(draw), fit.n_slots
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
    log_weights = np.minimum(log_weights, 1e300)

    table = scores(point, slots, fit.keys[draw])
    return logsumexp(log_softmax(log_weights, axis=0) + table, axis=0)[scores.has_data]
