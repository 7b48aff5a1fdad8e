"""A search for the best clusterings of a table, which a chain makes while it is tuning.

A missing or a needless cluster may cost a hundred nats and still stay: the others have grown round
it, so every exact move that would mend it first loses. The search makes such a change, lets the
other clusters adapt, and only then judges it. This does not keep the posterior, so no kept draw
may use it. It also lists the modes that rival the best, between which kept draws make `ModeJumps`.
"""

from collections.abc import Callable

import numpy as np

from pymc_bnp.samplers.conjugate.jumps import Mode
from pymc_bnp.samplers.conjugate.view import Candidate, ChainView

Array = np.ndarray

HURDLES = (2, 20.0), (3, 10.0)
"""After so many more rounds of adapting, a change that is this many nats behind is dropped."""
JUDGED_ROUNDS, SURVEYED_ROUNDS = 3, 20
SMALLEST_BIRTH = 4
RIVAL, MOST_MODES, MOST_NEW_MODES = 8.0, 8, 3
"""A mode is listed if it is within so many nats of the best."""
GAIN = 6.0
"""In nats. A smaller one may be noise."""


class ModeSearch:
    """``relax`` makes a round of ordinary moves, of which the last is a sweep."""

    def __init__(
        self, view: ChainView, relax: Callable[[], None], rng: np.random.Generator
    ) -> None:
        self._view, self._relax, self._rng = view, relax, rng

    def improve(self, modes: tuple[Mode, ...], n_changes: int) -> tuple[tuple[Mode, ...], bool]:
        """Leave the chain at the best of some changes. Return the modes, and whether any is new."""
        best = self._on_average()
        seen, has_gained = [best], False
        for _ in range(n_changes):
            labels = self._changed(best)
            if self._view.prior.log_prob(labels) > -np.inf:
                self._take_up(best._replace(labels=labels))
                if found := self._race(best, labels.max() + 1):
                    has_gained |= found.worth > best.worth + GAIN
                    best = found if found.worth > best.worth else best
                    seen.append(found)
        listed = self._listed(modes, seen)
        self._take_up(best)
        return listed, has_gained or len(listed) > len(modes) > 0

    def _take_up(self, clustering: Candidate) -> None:
        self._view.take_up(clustering.labels, clustering.learned, clustering.filled)

    def _adapt(self, rounds: int) -> Candidate:
        for _ in range(rounds):
            self._relax()
        return self._view.judge()

    def _on_average(self) -> Candidate:
        rounds = [self._adapt(1) for _ in range(JUDGED_ROUNDS)]
        return rounds[-1]._replace(worth=float(np.mean([each.worth for each in rounds])))

    def _race(self, best: Candidate, k: int) -> Candidate | None:
        """Adapt to a change that left k clusters, unless it falls behind or is soon undone."""
        for rounds, allowance in HURDLES:
            found = self._adapt(rounds)
            is_undone = len(found.chances) == len(best.chances) != k
            if found.worth < best.worth - (0 if is_undone else allowance):
                return None
        return self._on_average()

    def _changed(self, clustering: Candidate) -> Array:
        """Return the labels with a cluster dissolved, or one founded, or both."""
        labels, k, chance = clustering.labels.copy(), len(clustering.chances), self._rng.random()
        if k > 1 and chance < 0.45:
            _dissolve(labels, clustering.chances, self._rng)
        if k == 1 or chance > 0.25:
            labels[self._founders(labels, k)] = k
        return np.unique(labels, return_inverse=True)[1].astype(np.int32)

    def _founders(self, labels: Array, k: int) -> Array:
        """Return one side of a cluster, or else the points nearest to one, in any clusters."""
        rng, n, likeness = self._rng, len(labels), self._view.likeness
        near = likeness(point := rng.integers(n))
        if rng.random() < 0.5:
            members = np.flatnonzero(labels == labels[point])
            return members[(near > likeness(rng.choice(members)))[members]]
        size = SMALLEST_BIRTH * max(n / k / SMALLEST_BIRTH, 1) ** rng.random()
        return np.argsort(-near)[: int(size)]

    def _listed(self, modes: tuple[Mode, ...], seen: list[Candidate]) -> tuple[Mode, ...]:
        """Add the best few clusterings that are like no listed mode, and drop what is outdone."""
        listed, n_surveyed = list(modes), 0
        seen = sorted(seen, key=lambda each: -each.worth)
        least = max([seen[0].worth, *(mode.worth for mode in modes)]) - RIVAL
        for each in seen:
            if each.worth < least or n_surveyed == MOST_NEW_MODES:
                break
            if not any(map(self._mode([each], each.chances).is_like, listed)):
                mode, n_surveyed = self._survey(each), n_surveyed + 1
                listed += [] if any(map(mode.is_like, listed)) else [mode]
        listed.sort(key=lambda mode: -mode.worth)
        return tuple(mode for mode in listed[:MOST_MODES] if mode.worth > listed[0].worth - RIVAL)

    def _survey(self, clustering: Candidate) -> Mode:
        """Average a short run. Each of its clusters adds to the component that is most like it."""
        self._take_up(clustering)
        rounds, total = [self._adapt(1) for _ in range(SURVEYED_ROUNDS)], clustering.chances.copy()
        for each in rounds:
            overlaps = each.chances @ total.T / np.linalg.norm(total, axis=1)
            total += np.eye(len(total))[overlaps.argmax(axis=1)].T @ each.chances
        return self._mode(rounds, total / (len(rounds) + 1))

    def _mode(self, rounds: list[Candidate], chances: Array) -> Mode:
        worth = float(np.mean([each.worth for each in rounds]))
        log_learned = np.log([each.learned for each in rounds]).mean(axis=0)
        return Mode.of(worth, chances, log_learned, self._rng)


def _dissolve(labels: Array, chances: Array, rng: np.random.Generator) -> None:
    cluster = rng.integers(len(chances))
    members = labels == cluster
    odds = chances[:, members] / rng.standard_exponential((len(chances), members.sum()))
    odds[cluster] = 0
    labels[members] = odds.argmax(axis=0)
