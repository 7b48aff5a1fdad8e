"""The random measure of one draw of a Mixture."""

from functools import cached_property

import numpy as np

from pymc_bnp.distributions.records import Record
from pymc_bnp.engine.conjugate import components
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.priors import Prior

# From 1: NumPy gives [seed, 0] the stream of the seed alone, which draws a prior partition.
MEASURE, LABELS, GAPS = 1, 2, 3


class MixtureMeasure:
    """Weights and atoms, drawn from their law given a record's clusters, and from its seed.

    The occupied clusters come first, then unoccupied atoms. The last weight is the mass that is
    left over, which is spread as the base measure.
    """

    def __init__(self, record: Record, prior: Prior, kernel: Kernel) -> None:
        self.record, self.prior, self.kernel = record, prior, kernel
        self.sizes = record.sizes

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([int(self.record.seed * 2**53), purpose])

    @cached_property
    def weights(self) -> np.ndarray:
        weights, leftover = self.prior.sample_weights(self.sizes, self._measure_rng)
        return np.append(weights, leftover)

    @cached_property
    def atoms(self) -> np.ndarray:
        count = len(self.weights) - 1 if self.prior.consistent else len(self.sizes)
        stats = np.zeros((count, self.kernel.n_stats))
        stats[: len(self.sizes)] = self.record.stats
        return self.kernel.draw_atoms(stats, self._measure_rng)

    @cached_property
    def _measure_rng(self) -> np.random.Generator:
        """One generator for the weights and then the atoms: making it costs more than they do."""
        return self._rng(MEASURE)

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
        return kernel.impute(self.occupied_atoms[labels[rows]], data.values[rows], self._rng(GAPS))

    def fill_labels(self, data: Points, out: np.ndarray) -> None:
        """Give the data their stored labels, or else draw these from their exact conditional."""
        if len(self.record.labels):
            out[:] = self.record.labels
            return
        kernel, rng = self.kernel, self._rng(LABELS)
        shapes = self.sizes - self.prior.urn(self.sizes, 1, rng).discount
        log_weights = np.log(rng.gamma(shapes + 1)) - rng.exponential(1 / shapes)
        components.draw_labels(
            kernel.family,
            kernel.hyper,
            self.occupied_atoms,
            log_weights,
            self.record.first_members,
            data.blocks,
            rng.integers(2**63, dtype=np.uint64),
            out,
        )
