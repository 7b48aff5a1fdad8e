"""A search for better clusterings of a table, which a chain makes while it is tuning.

A missing or a needless cluster may cost a hundred nats and still stay: the others have grown round
it, so every exact move that would mend it first loses. The search makes such a change, lets the
other clusters adapt, and only then judges it. This does not keep the posterior, so no kept draw
may use it.
"""

from collections.abc import Callable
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

SWEEPS = 5
"""Of one round of adapting, which ends with an update of the learned parameters."""
HURDLES = (2, 20.0), (3, 8.0)
"""After so many more rounds, a change that is this many nats behind is dropped."""
JUDGED_ROUNDS = 3
SMALLEST_BIRTH = 4


class Candidate(NamedTuple):
    """A chain's state, with what the search must know of it."""

    worth: float
    """A noisy estimate of the log posterior probability of it and the partitions like it."""
    labels: Array
    scores: Array
    """(cluster, point) log odds of membership."""
    filled: Array
    learned: Array | None


class ModeSearch:
    """Judges and changes one compiled chain, whose completed data are in ``filled``."""

    def __init__(
        self,
        chain: Any,
        filled: Array,
        learner: Learner | None,
        prior: Prior,
        kernel: Kernel,
        points: Points,
        rng: np.random.Generator,
    ) -> None:
        self._chain, self._filled, self._learner, self._rng = chain, filled, learner, rng
        self._prior, self._kernel, self._family, self._points = prior, kernel, kernel.family, points

    @property
    def _hyper(self) -> Array:
        return self._learner.hyper if self._learner else self._kernel.hyper

    def judge(self) -> Candidate:
        """Return the chain's state. Its atoms must be those of a sweep that it has just made.

        The joint density is divided by that of the labels and of any drawn values, given the atoms.
        Otherwise overlapping clusters would lose, as they spread over many labellings.
        """
        labels, atoms = chains.snapshot(self._chain)
        log_sizes = np.log(np.bincount(labels))[:, None]
        scores = drawn = self._log_densities(atoms, self._points.blocks) + log_sizes
        if self._filled is not self._points.blocks:
            drawn = self._log_densities(atoms, self._filled) + log_sizes
        top = scores.max(axis=0)
        totals = top + np.log(np.exp(scores - top).sum(axis=0))
        stats = chains.occupied_stats(self._chain)
        worth = components.log_marginal(self._family, self._hyper, stats)
        worth += (
            self._prior.log_prob(labels) + (totals - drawn[labels, np.arange(len(labels))]).sum()
        )
        worth += self._learner.log_prior() if self._learner else 0.0
        learned = self._learner.values.copy() if self._learner else None
        return Candidate(float(worth), labels, scores, self._filled.copy(), learned)

    def _log_densities(self, atoms: Array, blocks: Array) -> Array:
        scores = np.empty((len(atoms), len(self._points)))
        components.log_densities(self._family, self._hyper, atoms, blocks, scores)
        return scores

    def improve(self, sweep: Callable[[int], None], n_changes: int) -> float:
        """Try some changes, leave the chain at the best, and return the largest gain of any."""

        def adapt(rounds: int) -> Candidate:
            for _ in range(rounds):
                if self._learner:
                    self._learner.update()
                sweep(SWEEPS)
            return self.judge()

        best, gain = _on_average(adapt), 0.0
        for _ in range(n_changes):
            labels = self._changed(best)
            if self._prior.log_prob(labels) > -np.inf:
                self._take_up(best._replace(labels=labels))
                found = _race(adapt, best, labels.max() + 1)
                if found and found.worth > best.worth:
                    best, gain = found, max(gain, found.worth - best.worth)
        self._take_up(best)
        return gain

    def _take_up(self, clustering: Candidate) -> None:
        if self._filled is not self._points.blocks:
            self._filled[:] = clustering.filled
        chains.relabel(self._chain, clustering.labels)
        if self._learner:
            self._learner.values[:] = clustering.learned
            self._learner.follow(self._kernel)

    def _changed(self, clustering: Candidate) -> Array:
        """Return the labels with a cluster dissolved, or one founded, or both."""
        labels, k, chance = clustering.labels.copy(), len(clustering.scores), self._rng.random()
        if k > 1 and chance < 0.45:
            _dissolve(labels, clustering.scores, self._rng)
        if k == 1 or chance > 0.25:
            labels[self._founders(labels, k)] = k
        return np.unique(labels, return_inverse=True)[1].astype(np.int32)

    def _founders(self, labels: Array, k: int) -> Array:
        """Return one side of a cluster, or else the points nearest to one, in any clusters."""
        rng, n = self._rng, len(labels)
        likeness = self._likeness(point := rng.integers(n))
        if rng.random() < 0.5:
            members = np.flatnonzero(labels == labels[point])
            return members[(likeness > self._likeness(rng.choice(members)))[members]]
        size = SMALLEST_BIRTH * max(n / k / SMALLEST_BIRTH, 1) ** rng.random()
        return np.argsort(-likeness)[: int(size)]

    def _likeness(self, point: Any) -> Array:
        """Score all points as the next of a cluster that holds only this one."""
        stats, scores = np.zeros((1, self._kernel.n_stats)), np.empty(len(self._points))
        alone = in_blocks(self._filled[point // WIDTH, :, point % WIDTH][None])
        components.accumulate(self._family, self._hyper, alone, np.zeros(1, np.int32), stats)
        components.log_predictive(self._family, self._hyper, stats[0], self._points.blocks, scores)
        return scores


def _dissolve(labels: Array, scores: Array, rng: np.random.Generator) -> None:
    cluster = rng.integers(len(scores))
    members = labels == cluster
    odds = scores[:, members] + rng.gumbel(size=(len(scores), members.sum()))
    odds[cluster] = -np.inf
    labels[members] = odds.argmax(axis=0)


def _on_average(adapt: Callable[[int], Candidate]) -> Candidate:
    rounds = [adapt(1) for _ in range(JUDGED_ROUNDS)]
    return rounds[-1]._replace(worth=float(np.mean([each.worth for each in rounds])))


def _race(adapt: Callable[[int], Candidate], best: Candidate, k: int) -> Candidate | None:
    """Adapt to a change that left k clusters, unless it falls behind or is soon undone."""
    for rounds, allowance in HURDLES:
        found = adapt(rounds)
        is_undone = len(found.scores) == len(best.scores) != k
        if found.worth < best.worth - allowance or (is_undone and found.worth < best.worth):
            return None
    return _on_average(adapt)
