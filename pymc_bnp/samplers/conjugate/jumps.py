r"""Exact jumps between the modes that a `ModeSearch` found while tuning.

A mode is a table of each point's chance of each component. The chain's clusters are paired with the
components of the nearest mode, a, and another mode, b, is picked at random. Each point then goes to
a component of b by the maximal coupling of its two laws, so that only those move which must. As the
coupling is the same both ways, the jump from z to z' is accepted with chance

.. math:: \min\left(1, \frac{p(z')}{p(z)} \prod_i \frac{a_i(z_i)}{b_i(z'_i)}\right),

provided that b is nearest to z', and pairs the new clusters with the components that made them.
The logarithms of the learned factors shift by the difference of their means in the two modes.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from pymc_bnp.samplers.conjugate.view import ChainView

Array = np.ndarray

LEAST_CHANCE = 1e-4
"""Below it, a mode's chances are noise, and their ratios would reject a good jump."""
FEWEST_POINTS = 2
"""Of a component. Smaller clusters come and go, and a jump leaves them as they are."""
ALIKE = 0.9
"""The least cosine between the chances of two components that count as the same."""


class Mode(NamedTuple):
    worth: float
    chances: Array
    """(component, point), and a last row of zeros that stands for no component."""
    favourites: Array
    votes: Array
    """Each point's likeliest component, and its say in which cluster that is."""
    log_learned: Array
    norm: float

    @classmethod
    def of(cls, worth: float, chances: Array, log_learned: Array, rng: np.random.Generator) -> Self:
        sizes = np.bincount(chances.argmax(axis=0), minlength=len(chances))
        chances = chances[sizes >= min(FEWEST_POINTS, int(sizes.max()))] + LEAST_CHANCE
        chances /= chances.sum(axis=0)
        # The jitter breaks ties, which would make the pairing depend on how clusters are numbered.
        votes = chances.max(axis=0) * rng.uniform(0.99, 1.01, chances.shape[1])
        padded = np.vstack([chances, np.zeros(chances.shape[1])])
        return cls(
            worth, padded, chances.argmax(axis=0), votes, log_learned, np.linalg.norm(chances)
        )

    @property
    def k(self) -> int:
        return len(self.chances) - 1

    def clusters(self, labels: Array) -> Array:
        """Return the cluster that each component's points vote for."""
        width = labels.max() + 1
        tally = np.bincount(self.favourites * width + labels, self.votes, self.k * width)
        return tally.reshape(self.k, width).argmax(axis=1)

    def numbers(self, labels: Array) -> bool:
        """Tell whether each component has points, and is paired with the label that it bears."""
        is_paired = np.array_equal(self.clusters(labels), range(self.k))
        return is_paired and bool(np.bincount(labels).all())

    def components(self, labels: Array) -> Array:
        """Return the component of each cluster, or -1 for a spare one."""
        components = np.full(labels.max() + 1, -1)
        components[self.clusters(labels)] = np.arange(self.k)
        return components

    def closeness(self, labels: Array) -> float:
        """Return a multiple of the cosine, or -1 if two components claim one cluster."""
        components = self.components(labels)
        if np.count_nonzero(components >= 0) < self.k:
            return -1.0
        return self.chances[components[labels], np.arange(len(labels))].sum() / self.norm

    def is_like(self, other: "Mode") -> bool:
        if self.k != other.k:
            return False
        cosines = _cosines(self, other)
        return bool(cosines[linear_sum_assignment(-cosines)].min() > ALIKE)


def _cosines(one: Mode, other: Mode) -> Array:
    a, b = (mode.chances[:-1] for mode in (one, other))
    return a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))


class ModeJumps:
    def __init__(self, modes: Sequence[Mode]) -> None:
        self.modes = tuple(modes)
        self._counterparts: dict[tuple[int, int], Array] = {}
        """From one mode to another: each component's counterpart, or -1."""
        for a, b in combinations(range(len(modes)), 2):
            ours, theirs = linear_sum_assignment(-_cosines(modes[a], modes[b]))
            onward, back = np.full(modes[a].k, -1), np.full(modes[b].k, -1)
            onward[ours], back[theirs] = theirs, ours
            self._counterparts |= {(a, b): onward, (b, a): back}

    def nearest(self, labels: Array) -> int:
        """Return the position of a mode, or -1 if none can be paired with the clusters."""
        return int(np.argmax([0, *(mode.closeness(labels) for mode in self.modes)])) - 1

    def run(self, view: ChainView, count: int, rng: np.random.Generator) -> None:
        """Try so many jumps."""
        if len(self.modes) < 2 or (a := self.nearest(labels := view.labels)) < 0:
            return
        learned = view.learned
        current = view.log_posterior(labels, learned)
        for step in rng.integers(1, len(self.modes), size=count).tolist():
            b = (a + step) % len(self.modes)
            new_labels, log_ratio = self._propose(a, b, labels, rng)
            if not self.modes[b].numbers(new_labels):
                continue
            shifted = learned * np.exp(self.modes[b].log_learned - self.modes[a].log_learned)
            proposed = view.log_posterior(new_labels, shifted)
            is_likely = proposed - current + log_ratio > -rng.standard_exponential()
            if is_likely and self.nearest(new_labels) == b:
                a, labels, learned, current = b, new_labels, shifted, proposed
                view.take_up(labels, learned)

    def _propose(
        self, a: int, b: int, labels: Array, rng: np.random.Generator
    ) -> tuple[Array, float]:
        """Return new labels, and the log chance of the way back over that of the way there.

        They are the components of b, and then the spare clusters.
        """
        source, target = self.modes[a].chances, self.modes[b].chances
        components = self.modes[a].components(labels)
        points = np.flatnonzero(components[labels] >= 0)
        old = components[labels[points]]
        new, before = self._counterparts[a, b][old], source[old, points]
        leaves = rng.random(len(points)) * before >= target[new, points]
        leavers = points[leaves]
        excess = target[:-1, leavers] - source[:, leavers][self._counterparts[b, a]]
        totals = excess.clip(0).cumsum(axis=0)
        new[leaves] = (totals < rng.random(len(leavers)) * totals[-1]).sum(axis=0)
        new_labels = (self.modes[b].k - 1 + (components < 0).cumsum(dtype=np.int32))[labels]
        new_labels[points] = new
        return new_labels, np.log(before / target[new, points]).sum()
