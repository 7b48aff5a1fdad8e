"""A compiled chain as the moves that are written in Python see it."""

from typing import Any, NamedTuple

import numpy as np

from pymc_bnp._numba.blocks import in_blocks
from pymc_bnp._numba.lanes import WIDTH
from pymc_bnp.kernels.algebra import components
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.priors import Prior
from pymc_bnp.samplers.conjugate import chain as chains
from pymc_bnp.samplers.conjugate.learning import Learner

Array = np.ndarray


class Candidate(NamedTuple):
    """A chain's state, with what a search must know of it."""

    worth: float
    """A noisy estimate of the log posterior probability of it and the partitions like it."""
    labels: Array
    chances: Array
    """(cluster, point) probabilities of membership, given the atoms."""
    learned: Array
    filled: Array


class ChainView:
    """Scores partitions of a chain's points, and moves the chain to one.

    ``filled`` is the array in which the chain keeps the completed data.
    """

    def __init__(
        self,
        chain: Any,
        filled: Array,
        learner: Learner | None,
        prior: Prior,
        kernel: Kernel,
        points: Points,
    ) -> None:
        self._chain, self._filled, self._learner = chain, filled, learner
        self.prior, self.kernel, self._points = prior, kernel, points
        self._family, self._n_stats = kernel.family, kernel.n_stats

    @property
    def labels(self) -> Array:
        return chains.snapshot(self._chain)[0]

    @property
    def learned(self) -> Array:
        return self._learner.values.copy() if self._learner else np.empty(0)

    @property
    def _hyper(self) -> Array:
        return self._learner.hyper if self._learner else self.kernel.hyper

    def take_up(self, labels: Array, learned: Array, filled: Array | None = None) -> None:
        """Move the chain. Its atoms are then stale."""
        if filled is not None and self._filled is not self._points.blocks:
            self._filled[:] = filled
        chains.relabel(self._chain, labels)
        if self._learner:
            self._learner.values[:] = learned
            self._learner.follow(self.kernel)

    def log_posterior(self, labels: Array, learned: Array) -> float:
        """Return the log joint density with the completed data, and the factors' logarithms."""
        total, hyper = self.prior.log_eppf(np.bincount(labels)), self.kernel.hyper
        if self._learner:
            total += self._learner.log_prior(learned)
            hyper = self.kernel.hyperprior.hyper_at(learned, hyper, self._learner.pins)
        stats = np.zeros((labels.max() + 1, self._n_stats))
        components.accumulate(self._family, hyper, self._filled, labels, stats)
        return float(total + components.log_marginal(self._family, hyper, stats))

    def judge(self) -> Candidate:
        """Return the chain's state. Its atoms must be those of a sweep that it has just made.

        The joint density is divided by that of the labels and of any drawn values, given the atoms.
        Otherwise overlapping clusters would lose, as they spread over many labellings.
        """
        (labels, atoms), learned = chains.snapshot(self._chain), self.learned
        log_sizes = np.log(np.bincount(labels))[:, None]
        scores = drawn = self._log_densities(atoms, self._points.blocks) + log_sizes
        if self._filled is not self._points.blocks:
            drawn = self._log_densities(atoms, self._filled) + log_sizes
        top = scores.max(axis=0)
        odds = np.exp(np.maximum(scores - top, -100))
        totals = odds.sum(axis=0)
        log_chance = (drawn[labels, np.arange(len(labels))] - top - np.log(totals)).sum()
        worth = self.log_posterior(labels, learned) - float(log_chance)
        return Candidate(worth, labels, odds / totals, learned, self._filled.copy())

    def _log_densities(self, atoms: Array, blocks: Array) -> Array:
        scores = np.empty((len(atoms), len(self._points)))
        components.log_densities(self._family, self._hyper, atoms, blocks, scores)
        return scores

    def likeness(self, point: Any) -> Array:
        """Score all points as the next of a cluster that holds only this one."""
        stats, scores = np.zeros((1, self._n_stats)), np.empty(len(self._points))
        alone = in_blocks(self._filled[point // WIDTH, :, point % WIDTH][None])
        components.accumulate(self._family, self._hyper, alone, np.zeros(1, np.int32), stats)
        components.log_predictive(self._family, self._hyper, stats[0], self._points.blocks, scores)
        return scores
