"""Under a Hierarchical, the law of each row's cluster given the tables of all other rows."""

from typing import cast

import numpy as np
from scipy.special import logsumexp

from pymc_bnp.posterior.readers.mixture import MixtureFit
from pymc_bnp.priors import Hierarchical
from pymc_bnp.priors.gibbs import Gibbs
from pymc_bnp.priors.seating import Seating
from pymc_bnp.results import kernel_measure
from pymc_bnp.results.group_weights import Franchises
from pymc_bnp.results.kernel_components import KernelComponents
from pymc_bnp.results.measure import Measures

Array = np.ndarray

SEATS = 7
"""The use of a draw's key here, as against that for its weights."""


def grouped_mixture_scores(fit: MixtureFit, number: int) -> Array:
    """Return each row's log density in a draw, given the others' tables and their atoms."""
    record, points = fit.result.records(np.array([number])), fit.result.points
    draw = kernel_measure.franchises(cast(Hierarchical, fit.prior), record)
    if len(labels := record[0].labels):
        counts = record.n_clusters + 1
        table = KernelComponents.of(fit.kernel, record, counts, points).logpdf()
        chances = log_cluster_chances(draw, labels.astype(np.int64))
    else:
        shared = kernel_measure.shared_measures(draw, fit.kernel, record, points, "full")
        table = shared.components.logpdf()
        chances = _log_chances_without_labels(draw, shared, table)
    return logsumexp(chances + table, axis=0)


@np.errstate(divide="ignore")
def _log_chances_without_labels(draw: Franchises, shared: Measures, table: Array) -> Array:
    """Return (component, row) log probabilities, given the shared measure and the others' labels.

    A record of many rows holds no labels, so they are drawn from the (component, row) ``table`` of
    log densities. Their tables are not known, and only a Dirichlet process needs none.
    """
    within, codes = draw.prior.with_values(*draw.values[0]).within, draw.prior.codes
    if within.discount != 0:
        raise ValueError(
            "With so many rows, this needs a Dirichlet process as within. Use "
            "pm.compute_log_likelihood."
        )
    own = draw.in_groups(shared, codes, "full").reweighted(table)
    [labels] = own.choose(len(codes), np.random.default_rng([draw.keys[0], SEATS]))
    restaurants = draw.seatings[0].blocks[codes]
    sizes = np.zeros((len(table), restaurants.max() + 1))
    np.add.at(sizes, (labels, restaurants), 1)
    chances = sizes[:, restaurants]
    chances[labels, np.arange(len(codes))] -= 1
    chances += within.concentration * shared.weights
    return np.log(chances / chances.sum(axis=0))


@np.errstate(divide="ignore")
def log_cluster_chances(draw: Franchises, labels: Array) -> Array:
    """Return (cluster, row) log probabilities for a single draw. The last cluster is a new one.

    A row joins a table of its restaurant, or opens one, whose cluster follows from all the tables.
    """
    [seating], [key] = draw.seatings, draw.keys
    prior = draw.prior.with_values(*draw.values[0])
    theta, sigma = prior.within.concentration, prior.within.discount
    restaurants, rows = seating.blocks[draw.prior.codes], np.arange(len(labels))
    sizes, tables, singles = (
        _by_cell(seating, each)[:, restaurants] for each in (seating.sizes, 1, seating.sizes == 1)
    )
    # The rows of one restaurant and cluster are equally likely to be the ones that sit alone.
    uniforms = np.random.default_rng([key, SEATS]).random(len(labels))
    is_alone = uniforms * sizes[labels, rows] < singles[labels, rows]
    sizes[labels, rows] -= 1
    tables[labels, rows] -= is_alone
    n_others = sizes.sum(axis=0)
    opens = np.where(n_others > 0, theta + sigma * tables.sum(axis=0), 1)
    chances = opens * _new_table_chances(prior.shared, seating, labels, is_alone)
    chances[:-1] += sizes - sigma * tables
    return np.log(chances / chances.sum(axis=0))


def _by_cell(seating: Seating, values: Array | int) -> Array:
    """Sum a value of each table by (cluster, restaurant)."""
    totals = np.zeros((seating.clusters.max() + 1, seating.n_restaurants))
    np.add.at(totals, (seating.clusters, seating.restaurants), values)
    return totals


def _new_table_chances(shared: Gibbs, seating: Seating, labels: Array, is_alone: Array) -> Array:
    """Return each row's law of a new table's cluster. A row that sat alone has left no table."""
    counts = np.bincount(seating.clusters)
    laws = [shared.predictive(counts - gone) for gone in np.eye(len(counts), dtype=int)]
    laws.append(shared.predictive(counts))
    return np.transpose(laws)[:, np.where(is_alone, labels, -1)]
