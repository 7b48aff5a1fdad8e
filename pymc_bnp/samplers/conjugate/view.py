"""A compiled chain as the moves that are written in Python see it."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pymc_bnp._numba.blocks import block_length, in_blocks
from pymc_bnp._numba.jit import direct, jit
from pymc_bnp._numba.lanes import WIDTH
from pymc_bnp._numba.memory import zeros
from pymc_bnp._numba.numerics import exp
from pymc_bnp.kernels.algebra import components
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.samplers.conjugate import chain as chains
from pymc_bnp.samplers.conjugate.jumps import RivalryTable, jump
from pymc_bnp.samplers.conjugate.learning import Factors, Learner, log_posterior

Array = np.ndarray


class Candidate(NamedTuple):
    """The end of a short run of a chain, and averages over that run."""

    labels: Array
    learned: Array
    filled: Array
    worth: float
    """A noisy estimate of the log posterior probability of the partitions like this one."""
    chances: Array
    """(cluster, point) probabilities of membership."""
    log_learned: Array


class ChainView:
    """Scores a chain's clusters, and moves it to others. The prior must be of Gibbs type.

    ``filled`` is the array in which the chain keeps the completed data.
    """

    def __init__(
        self, chain: Any, filled: Array, learner: Learner | None, kernel: Kernel, points: Points
    ) -> None:
        self.chain, self._filled, self._learner = chain, filled, learner
        self._points, self._family, self._n_stats = points, kernel.family, kernel.n_stats
        self.kernel = kernel
        self._has_gaps = np.zeros(len(points), bool)
        self._has_gaps[kernel.gaps(points)] = kernel.gaps_factorize and not kernel.censoring

    @property
    def factors(self) -> Factors:
        return self._learner.factors if self._learner else Factors()

    @property
    def _hyper(self) -> Array:
        return self._learner.hyper if self._learner else self.kernel.hyper

    def take_up(self, labels: Array, learned: Array, filled: Array | None = None) -> None:
        """Move the chain. Its atoms are then stale."""
        if filled is not None and self._filled is not self._points.blocks:
            self._filled[:] = filled
        chains.relabel(self.chain, labels)
        if self._learner:
            self._learner.values[:] = learned
            self._learner.follow(self.kernel)

    def jump(self, table: RivalryTable, count: int) -> None:
        jump(self.chain, table, self.factors, self._has_gaps, count)

    def survey(self, move: Callable[[], Any], rounds: int) -> Candidate:
        """Make a move so many times. It must end with a sweep."""
        totals: dict[int, Array] = {}
        worth, log_learned = 0.0, np.zeros(len(self.factors.values))
        for _ in range(rounds):
            move()
            value, slots, chances = self._judge(self.chain, self.factors)
            rows = zip(slots.tolist(), chances, strict=True)
            totals = {slot: totals.get(slot, 0) + row for slot, row in rows}
            worth += value + (self._learner.log_weight_of_pins() if self._learner else 0.0)
            log_learned += np.log(self.factors.values)
        end = chains.snapshot(self.chain)[0], self.factors.values.copy(), self._filled.copy()
        chances = np.array(list(totals.values()))
        return Candidate(*end, worth / rounds, chances / rounds, log_learned / rounds)

    @cached_property
    def _judge(self) -> Callable[..., tuple[float, Array, Array]]:
        return direct(_judge, self.chain, self.factors)

    def likeness(self, point: Any) -> Array:
        """Score all points as the next of a cluster that holds only this one."""
        stats, scores = np.zeros((1, self._n_stats)), np.empty(len(self._points))
        alone = in_blocks(self._filled[point // WIDTH, :, point % WIDTH][None])
        components.accumulate(self._family, self._hyper, alone, np.zeros(1, np.int32), stats)
        components.log_predictive(self._family, self._hyper, stats[0], self._points.blocks, scores)
        return scores


@jit
def _judge(chain: Any, factors: Factors) -> tuple[float, Array, Array]:
    """Return a chain's worth, its slots, and each point's chances of them under the last atoms.

    The joint density is divided by that of the labels and of any drawn values, given the atoms.
    Otherwise overlapping clusters would lose, as they spread over many labellings.
    """
    worth, slots, scores = log_posterior(chain, factors), chain.slots[: chain.k], chain.scores
    chances = zeros((chain.k, chain.n), np.float64)
    tops, totals = zeros(WIDTH, np.float64), zeros(WIDTH, np.float64)
    for block in range(len(chain.x)):
        length = block_length(chain.n, block)
        chain.family.log_densities(chain.hyper, chain.atoms, slots, chain.filled[block], scores)
        for i in range(length):
            worth -= scores[chain.labels[block, i], i]
            tops[i], totals[i] = -np.inf, 0.0
        if len(chain.gaps):
            chain.family.log_densities(chain.hyper, chain.atoms, slots, chain.x[block], scores)
        for slot in slots:
            for i in range(length):
                tops[i] = max(tops[i], scores[slot, i])
        for position, slot in enumerate(slots):
            row, size = chances[position, block * WIDTH :], chain.sizes[slot]
            for i in range(length):
                row[i] = size * exp(scores[slot, i] - tops[i])
                totals[i] += row[i]
        for position in range(chain.k):
            for i in range(length):
                chances[position, block * WIDTH + i] /= totals[i]
        for i in range(length):
            worth += tops[i] + math.log(totals[i] / chain.sizes[chain.labels[block, i]])
    return worth, slots, chances
