"""From the records of a Mixture to its measures.

Weights and atoms are drawn from their law given a record's clusters. The record's seed alone
decides the random numbers, so a draw is the same measure in whichever batch it is read.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import cast

import numpy as np

from pymc_bnp._numba.lanes import WIDTH
from pymc_bnp.kernels.algebra import components
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.kernels.conditional import Conditional
from pymc_bnp.priors import Hierarchical, Prior
from pymc_bnp.results.group_weights import Franchises
from pymc_bnp.results.kernel_components import KernelComponents, Responses
from pymc_bnp.results.measure import BATCH_ROWS, Measures
from pymc_bnp.results.record_batch import GROUP_LABELS, LABELS, WEIGHTS, RecordBatch
from pymc_bnp.results.weights import Detail, draw_weights, with_values

Array = np.ndarray


def measures(
    prior: Prior,
    kernel: Kernel,
    records: RecordBatch,
    points: Points | None,
    detail: Detail,
    groups: Array | None = None,
) -> Measures:
    """Return the records' measures at ``points``, whose covariates the kernel has been given.

    `Franchises.in_groups` describes ``groups``.
    """
    if points is None and isinstance(kernel, Conditional):
        points = kernel.blank_points
    return _at_covariates(_measures(prior, kernel, records, points, detail, groups))


def _at_covariates(plain: Measures) -> Measures:
    """Weight each component by its density of the rows' covariates, if the weights follow any."""
    laws = plain.components
    return plain.reweighted(laws.log_covariates()) if isinstance(laws, Responses) else plain


def _measures(
    prior: Prior,
    kernel: Kernel,
    records: RecordBatch,
    points: Points | None,
    detail: Detail,
    groups: Array | None,
) -> Measures:
    if isinstance(prior, Hierarchical):
        draws = franchises(prior, records)
        shared = shared_measures(draws, kernel, records, points, detail)
        return draws.in_groups(shared, groups, detail)
    sizes = records.padded_sizes
    drawn = draw_weights(prior, records.prior_values, sizes, records.keys(WEIGHTS), detail)
    return _listed(kernel, records, points, sizes, drawn)


def franchises(prior: Hierarchical, records: RecordBatch, purpose: int = WEIGHTS) -> Franchises:
    return Franchises(prior, records.prior_values, records.seatings, records.keys(purpose))


def shared_measures(
    draws: Franchises, kernel: Kernel, records: RecordBatch, points: Points | None, detail: Detail
) -> Measures:
    """Return the measures around which those of the groups vary."""
    sizes = records.padded_sizes
    return _listed(kernel, records, points, sizes, draws.shared_weights(sizes, detail))


def _listed(
    kernel: Kernel,
    records: RecordBatch,
    points: Points | None,
    sizes: Array,
    drawn: tuple[Array, Array],
) -> Measures:
    """Draw an atom for each of the weights that are not 0."""
    weights = np.column_stack(drawn)
    all_sizes = np.zeros(weights.shape, int)
    all_sizes[:, : sizes.shape[1]] = sizes
    listed = (all_sizes > 0) | (weights > 0)
    listed[:, -1] = True
    counts = listed.sum(axis=1)
    kind = Responses if isinstance(kernel, Conditional) else KernelComponents
    laws = kind.of(kernel, records, counts, points)
    return Measures(counts, all_sizes[listed], weights[listed][:, None], laws)


def log_density(prior: Prior, kernel: Kernel, records: RecordBatch, data: Points) -> Array:
    """Return the (draw, row) log densities of possible rows under the records' measures."""
    if not prior.consistent:
        batch = measures(prior, kernel, records, data, "occupied")
        own = batch.starts[:-1, None] + _own_labels(prior, records, len(data))
        return np.take_along_axis(batch.components.logpdf(), own, axis=0)
    scores = np.empty((len(records), len(data)))
    for own, measure in _by_rows(prior, kernel, records, len(data), data):
        scores[:, own] = measure.logpdf()
    return scores


def _by_rows(
    prior: Prior, kernel: Kernel, records: RecordBatch, n: int, data: Points | None
) -> Iterator[tuple[slice, Measures]]:
    """Yield runs of n rows with the records' measures, which are those of each row's own group."""
    codes = prior.codes if isinstance(prior, Hierarchical) else None
    groups = None if codes is None else np.arange(codes.max() + 1)
    whole = _measures(prior, kernel, records, None, "full", groups)
    for start in range(0, max(n, 1), BATCH_ROWS):
        own = slice(start, min(start + BATCH_ROWS, n))
        weights = whole.weights if codes is None else whole.weights.take(codes[own], axis=1)
        blocks = slice(start // WIDTH, (start + BATCH_ROWS) // WIDTH)
        part = data and Points(data.values[own], data.blocks[blocks])
        laws = replace(cast(KernelComponents, whole.components), points=part)
        yield own, _at_covariates(replace(whole, weights=weights, components=laws))


def each_measure(prior: Prior, kernel: Kernel, records: RecordBatch) -> Iterator[Measures]:
    """Give each record's measure as a batch of its own, having drawn them all at once."""
    batch = measures(prior, kernel, records, None, "full")
    atoms = cast(KernelComponents, batch.components).atoms
    for draw, (start, stop) in enumerate(pairwise(batch.starts.tolist())):
        hyper, count = records.hyper[draw : draw + 1], batch.counts[draw : draw + 1]
        laws = KernelComponents(kernel, hyper, count, atoms[start:stop], None, 0)
        yield Measures(count, batch.sizes[start:stop], batch.weights[start:stop], laws)


def sample(
    prior: Prior, kernel: Kernel, record: RecordBatch, n: int, own: bool, rng: np.random.Generator
) -> Array:
    """Draw n rows from one record's measure, or with ``own``, each from its cluster there."""
    if prior.consistent and not own:
        chosen = np.empty((1, n), int)
        data = kernel.blank_points if isinstance(kernel, Conditional) else None
        for some, measure in _by_rows(prior, kernel, record, n, data):
            chosen[:, some] = measure.choose(some.stop - some.start, rng)
    else:
        measure = measures(prior, kernel, record, None, "occupied")
        chosen = _own_labels(prior, record, n)
    [rows] = measure.components.sample(chosen, rng)
    return rows.reshape(n, -1)


def _own_labels(prior: Prior, records: RecordBatch, n: int) -> Array:
    """Without a predictive rule, all that can be said of a row is said by its own cluster."""
    labels = np.empty((len(records), n), np.int64)
    if n != records.n_rows or len(records.fill_labels(labels)):
        raise ValueError(f"{type(prior).__name__} has no predictive rule for new rows.")
    return labels


def draw_labels(
    prior: Prior, kernel: Kernel, record: RecordBatch, data: Points, out: Array
) -> None:
    """Draw the labels of one record that holds none, from their exact conditional law."""
    rng, sizes = np.random.default_rng(record.keys(LABELS)), record.sizes
    atoms = KernelComponents.of(kernel, record, record.n_clusters).atoms
    if isinstance(prior, Hierarchical):
        own = franchises(prior, record, GROUP_LABELS).log_cluster_weights(sizes)
        log_weights, by_group = np.zeros(len(sizes)), (prior.codes, own)
    else:
        shapes = sizes - with_values(prior, *record.prior_values[0]).urn(sizes, 1, rng).discount
        log_weights, by_group = np.log(rng.gamma(shapes + 1)) - rng.exponential(1 / shapes), None
    measure = record.hyper[0], atoms, log_weights, record.first_members
    key = rng.integers(2**63, dtype=np.uint64)
    components.draw_labels(kernel.family, *measure, data.blocks, key, out, by_group)
