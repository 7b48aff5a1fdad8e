"""The random measure of a draw of a Mixture."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, partial

import numpy as np

from pymc_bnp.kernels.algebra import components
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.priors import Prior
from pymc_bnp.priors.pitman_yor import PitmanYorFamily
from pymc_bnp.results import sticks
from pymc_bnp.results.record_batch import RecordBatch
from pymc_bnp.results.records import Record
from pymc_bnp.results.streams import Stream, stream

# From 1: NumPy gives [seed, 0] the stream of the seed alone, which draws a prior partition.
MEASURE, LABELS, GAPS = 1, 2, 3

WeightSampler = Callable[[np.ndarray, Stream], np.ndarray]


class MixtureMeasure:
    """Weights and atoms, drawn from their law given a record's clusters, and from its seed.

    The occupied clusters come first, then unoccupied atoms. The last weight is the mass that is
    left over, which is spread as the base measure.
    """

    def __init__(self, record: Record, prior: Prior, kernel: Kernel) -> None:
        self.record, self.prior, self.kernel = record, prior, kernel
        self.sizes = record.sizes

    @property
    def weights(self) -> np.ndarray:
        return self._weights_and_atoms[0]

    @cached_property
    def atoms(self) -> np.ndarray:
        if self.prior.consistent:
            return self._weights_and_atoms[1]
        return self._draw_atoms(len(self.sizes), _stream(self.record.seed, MEASURE))

    @cached_property
    def _weights_and_atoms(self) -> tuple[np.ndarray, np.ndarray]:
        source = _stream(self.record.seed, MEASURE)
        weights = _draw_weights(self.prior, self.sizes, source)
        return weights, self._draw_atoms(len(weights) - 1, source)

    def _draw_atoms(self, count: int, source: Stream) -> np.ndarray:
        kernel = self.kernel
        return components.draw_measure_atoms(
            kernel.family, kernel.hyper, self.record.stats, count, kernel.n_atom, source.held
        )

    @property
    def occupied_atoms(self) -> np.ndarray:
        return self.atoms[: len(self.sizes)]

    def log_density(self, points: Points) -> np.ndarray:
        """Return (atoms + 1, point) log densities."""
        kernel = self.kernel
        return np.vstack([kernel.log_densities(self.atoms, points), kernel.log_predictive(points)])

    def cdf(self, points: Points) -> np.ndarray:
        """Return (atoms + 1, point) distribution functions."""
        if (d := points.values.shape[1]) > 1:
            raise ValueError(f"A distribution function needs data of one column, not {d}.")
        values, kernel = points.values[:, 0], self.kernel.given(*points.covariates)
        return np.vstack([kernel.cdf(self.atoms, values), kernel.prior_cdf(values)])

    def log_mixture_density(self, points: Points) -> np.ndarray:
        """Return the log density at each point, in memory that does not grow with the atoms."""
        kernel = self.kernel
        if not self.prior.consistent:
            scores = kernel.log_densities(self.occupied_atoms, points)
            return scores[self._own_labels(len(points)), np.arange(len(points))]
        with np.errstate(divide="ignore"):
            log_weights = np.log(self.weights)
        total = kernel.log_predictive(points) + log_weights[-1]
        components.add_mixture(
            kernel.family, kernel.hyper, self.atoms, log_weights, points.blocks, total
        )
        return total

    def atoms_of_new_rows(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the atom of each of n further rows."""
        if not self.prior.consistent:
            return self.occupied_atoms[self._own_labels(n)]
        chosen = rng.choice(len(self.weights), n, p=self.weights)
        fresh = chosen == len(self.atoms)
        atoms = self.atoms.take(chosen, axis=0, mode="clip")
        if fresh.any():
            atoms[fresh] = self.kernel.draw_atoms(np.zeros((fresh.sum(), self.kernel.n_stats)), rng)
        return atoms

    def _own_labels(self, n: int) -> np.ndarray:
        """Without a predictive rule, all that can be said of a row is said by its own cluster."""
        if n != len(self.record.labels):
            raise ValueError(f"{type(self.prior).__name__} has no predictive rule for new rows.")
        return self.record.labels

    def impute(self, data: Points, rows: np.ndarray) -> np.ndarray:
        """Return some rows of the data, with their gaps drawn given their clusters' atoms."""
        labels = np.empty(len(data), np.int32)
        self.fill_labels(data, labels)
        kernel = self.kernel.given(*(each[rows] for each in data.covariates))
        atoms = self.occupied_atoms[labels[rows]]
        return kernel.impute(atoms, data.values[rows], _stream(self.record.seed, GAPS).rng)

    def fill_labels(self, data: Points, out: np.ndarray) -> None:
        """Give the data their stored labels, or else draw these from their exact conditional."""
        if len(self.record.labels):
            out[:] = self.record.labels
            return
        kernel, atoms = self.kernel, self.occupied_atoms
        rng = _stream(self.record.seed, LABELS).rng
        shapes = self.sizes - self.prior.urn(self.sizes, 1, rng).discount
        log_weights = np.log(rng.gamma(shapes + 1)) - rng.exponential(1 / shapes)
        components.draw_labels(
            kernel.family,
            kernel.hyper,
            atoms,
            log_weights,
            self.record.first_members,
            data.blocks,
            rng.integers(2**63, dtype=np.uint64),
            out,
        )


def fill_densities(
    records: RecordBatch,
    prior: Prior,
    kernel: Kernel,
    points: Points,
    occupied: bool,
    out: np.ndarray,
) -> None:
    """Fill each row with the density of a record's `MixtureMeasure`, without making one.

    With ``occupied``, the weights are the clusters' shares of the data.
    """
    family, n_atom, blocks = kernel.family, kernel.n_atom, points.blocks
    all_sizes, stats = records.sizes, records.stats
    stops = records.n_clusters.cumsum().tolist()
    rows = map(slice, [0, *stops], stops)
    samplers = _weight_samplers(prior, records.prior_values)
    draws = zip(records.seeds.tolist(), records.hyper, rows, samplers, out, strict=True)
    for seed, hyper, own, draw_weights, density in draws:
        source, sizes = _stream(seed, MEASURE), all_sizes[own]
        if prior.consistent or not occupied:  # the atoms follow the weights in the stream
            weights = draw_weights(sizes, source)
        if occupied:
            weights = np.append(sizes / sizes.sum(), 0.0)
        components.draw_density(
            family, hyper, stats[own], weights, n_atom, source.held, blocks, density
        )
    if points.impossible is not None:
        out[:, points.impossible] = 0


@lru_cache(maxsize=1)  # fixed parameters are the same in every draw
def with_values(prior: Prior, *values: float) -> Prior:
    """Return the prior with the numeric parameters of a record."""
    return replace(prior, **dict(zip(prior.numeric_fields, values, strict=True)))


def _stream(seed: float, purpose: int) -> Stream:
    return stream(int(seed * 2**53), purpose)


def _draw_weights(prior: Prior, sizes: np.ndarray, source: Stream) -> np.ndarray:
    law = prior.sample_stick_law(sizes, source.rng)
    if law is None:
        return np.append(*prior.sample_weights(sizes, source.rng))
    return sticks.draw_weights(*law, sizes, source)


def _weight_samplers(prior: Prior, values: np.ndarray) -> Iterator[WeightSampler]:
    """Give `_draw_weights` for each row of parameters."""
    if not isinstance(prior, PitmanYorFamily):
        return (partial(_draw_weights, with_values(prior, *row)) for row in values.tolist())
    # One batch of priors checks all the values, for less than it costs to make two priors.
    batch = replace(prior, **dict(zip(prior.numeric_fields, values.T, strict=True)))
    laws = np.column_stack(np.broadcast_arrays(batch.concentration, batch.discount))
    return (partial(sticks.draw_weights, *law) for law in laws.tolist())
