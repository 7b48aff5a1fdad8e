"""Where two clusterings differ, in the form that `jump` needs.

Most of their clusters are usually the same. Each set of clusters that trade points makes a rivalry
of its own, which then serves whatever the other clusters are.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components

from pymc_bnp.samplers.conjugate.jumps import N_COUNTS, RivalryTable
from pymc_bnp.samplers.conjugate.view import Candidate

Array = np.ndarray

LEAST_SIZE = 1.5
"""Of a component. Smaller clusters come and go, and count among the rest."""
RELATED, ALIKE = 0.3, 0.9
"""The least cosines between the chances of a component and its counterpart, or its double."""
TRADE = 0.1
"""Two components are linked if they trade this share of the smaller."""
NEGLIGIBLE, LEAST_CHANCE = 2e-3, 1e-4
"""A point is left out below the first chance. Below the second, a ratio of chances is noise."""
N_ANCHORS, ANCHOR_POWER = 4, 12


class Rivalry(NamedTuple):
    points: Array
    chances: Array
    """(side, component, point). A component that a side lacks has zeros there."""
    shift: Array
    """Of the learned factors' logarithms, from side 0 to side 1."""
    anchors: Array
    """(side, choice, component)"""

    @classmethod
    def of(cls, chances: Array, shift: Array, rng: np.random.Generator) -> Self:
        points = np.flatnonzero(chances.sum(axis=1).max(axis=0) > NEGLIGIBLE)
        chances = chances[..., points]
        races = chances[:, None] ** ANCHOR_POWER / rng.exponential(size=(N_ANCHORS, 1, len(points)))
        return cls(points, chances, shift, points[races.argmax(axis=-1)])

    @property
    def n_movers(self) -> float:
        """Of a typical jump."""
        changes = self.chances[1] - self.chances[0]
        return float(abs(changes).sum() + abs(changes.sum(axis=0)).sum()) / 2

    def is_like(self, other: "Rivalry") -> bool:
        """Tell whether all components have doubles, with the sides either way round."""
        if self.chances.shape[1] != other.chances.shape[1]:
            return False
        shared = np.intersect1d(self.points, other.points, assume_unique=True, return_indices=True)
        ours, theirs = _unit(self.chances)[..., shared[1]], _unit(other.chances)[..., shared[2]]
        counts = self.chances.any(axis=2).sum(axis=1), other.chances.any(axis=2).sum(axis=1)
        for way in 1, -1:
            n_doubles = (ours @ theirs[::way].mT > ALIKE).any(axis=2).sum(axis=1)
            if (n_doubles == counts[0]).all() and (n_doubles == counts[1][::way]).all():
                return True
        return False


def _unit(chances: Array) -> Array:
    return chances / np.maximum(np.linalg.norm(chances, axis=-1, keepdims=True), 1e-300)


def are_alike(one: Candidate, other: Candidate) -> bool:
    ours, theirs = _components(one), _components(other)
    if len(ours) != len(theirs):
        return False
    return bool((_unit(ours) @ _unit(theirs).T > ALIKE).any(axis=1).all())


def _components(clustering: Candidate) -> Array:
    sizes = clustering.chances.sum(axis=1)
    return clustering.chances[sizes >= min(LEAST_SIZE, sizes.max())]


def rivalries_between(
    one: Candidate, other: Candidate, rng: np.random.Generator
) -> Iterator[Rivalry]:
    if are_alike(one, other):
        return
    sides = _aligned(_components(one), _components(other))
    has_changed = np.vecdot(*_unit(sides)) < ALIKE
    gains, losses = (sides[1] - sides[0]).clip(0), (sides[0] - sides[1]).clip(0)
    trade = losses @ (gains / np.maximum(gains.sum(axis=0), NEGLIGIBLE)).T
    sizes = sides.sum(axis=2).max(axis=0)
    _, sets = connected_components(trade > TRADE * np.minimum.outer(sizes, sizes), directed=False)
    for each in np.unique(sets[has_changed]):
        yield Rivalry.of(sides[:, sets == each], other.log_learned - one.log_learned, rng)


def _aligned(one: Array, other: Array) -> Array:
    """Return (side, component, point) chances, in which counterparts share their number."""
    cosines = _unit(one) @ _unit(other).T
    ours, theirs = linear_sum_assignment(-cosines)
    places = np.full(len(other), -1)
    places[theirs] = np.where(cosines[ours, theirs] > RELATED, ours, -1)
    n_new = np.count_nonzero(places < 0)
    places[places < 0] = len(one) + np.arange(n_new)
    sides = np.zeros((2, len(one) + n_new, one.shape[1]))
    sides[0, : len(one)], sides[1, places] = one, other
    return sides


def side_by_side(rivalries: Sequence[Rivalry]) -> RivalryTable:
    starts = np.cumsum([0, *(len(each.points) for each in rivalries)])
    width = 1 + max(each.chances.shape[1] for each in rivalries)
    chances, sizes = np.zeros((starts[-1], 2, width)), np.zeros((len(rivalries), 2, width))
    anchors = np.zeros((len(rivalries), 2, N_ANCHORS, width), np.int32)
    for j, each in enumerate(rivalries):
        own, columns = chances[starts[j] : starts[j + 1]], slice(1, 1 + each.chances.shape[1])
        sizes[j, :, columns], anchors[j, ..., columns] = each.chances.sum(axis=2), each.anchors
        own[..., columns] = each.chances.transpose(2, 0, 1)
        own[..., 0] = (1 - own.sum(axis=2)).clip(0) + LEAST_CHANCE
        own += LEAST_CHANCE * (sizes[j] > 0)
        own /= own.sum(axis=2, keepdims=True)
    points = np.concatenate([each.points for each in rivalries])
    shifts = np.array([each.shift for each in rivalries])
    cards, tally = np.ones((len(rivalries), 2), int), np.zeros((len(rivalries), 2, N_COUNTS))
    layout = starts, points, chances.mT.copy(), sizes, anchors, shifts
    return RivalryTable(*layout, cards, np.arange(cards.size), tally)
