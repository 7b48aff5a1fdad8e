"""A search for the best clusterings of a table, which a chain makes while it is tuning.

A missing or a needless cluster may cost a hundred nats and still stay: the others have grown round
it, so every exact move that would mend it first loses. The search makes such a change, lets the
other clusters adapt, and only then judges it. This does not keep the posterior, so no kept draw
may use it. It also lists the rivalries that it comes upon, between whose sides kept draws `jump`.
"""

from collections.abc import Callable

import numpy as np

from pymc_bnp.priors import Prior
from pymc_bnp.samplers.conjugate.jumps import PROMISE
from pymc_bnp.samplers.conjugate.repertoire import CLOSE, Repertoire
from pymc_bnp.samplers.conjugate.rivalries import (
    Rivalry,
    are_alike,
    rivalries_between,
    side_by_side,
)
from pymc_bnp.samplers.conjugate.view import Candidate, ChainView

Array = np.ndarray

HURDLES = (2, 25.0), (3, 14.0)
"""After so many more rounds of adapting, a change that is this many nats behind is dropped."""
JUDGED_ROUNDS, SURVEYED_ROUNDS = 3, 12
SMALLEST_BIRTH = 4
RIVAL, GAIN = 10.0, 6.0
"""In nats: how far apart two clusterings may be and still be rivals, and the noise in that."""
ROUNDS_PER_COMPARISON = 3
"""What it costs to compare two clusterings, or to make the jumps of one trial."""
MOST_LANDMARKS = 16
HOME, TEMPERATURE = 0.5, 3.0
"""That share of changes starts where the chain is. The others draw a landmark by tempered odds."""
TRIALS, TRIAL_JUMPS, LEAST_PROMISE = 3, 30, 0.2
"""A rivalry is listed if the promise of so many jumps from its better side adds up to that."""


class RivalSearch:
    """``relax`` makes a round of ordinary moves, of which the last is a sweep."""

    def __init__(
        self,
        view: ChainView,
        prior: Prior,
        relax: Callable[[], None],
        repertoire: Repertoire,
        rng: np.random.Generator,
    ) -> None:
        self._view, self._prior, self._relax_once, self._rng = view, prior, relax, rng
        self._repertoire, self._landmarks = repertoire, list(repertoire.landmarks)
        self._new: list[Rivalry] = []
        self._n_rounds, self._n_idle = 0, repertoire.n_idle

    def run(self, n_rounds: float, wanders: bool) -> tuple[Repertoire, list[Rivalry]]:
        """Try changes for about so many rounds, and move the chain if one is clearly better.

        If it ``wanders``, any lead will do, and so later searches see more of the posterior.
        Returns the repertoire with its landmarks brought up to date, and the new rivalries.
        """
        best = start = self._view.survey(self._relax, SURVEYED_ROUNDS)
        self._note(start)
        while self._n_rounds < n_rounds:
            source = best if self._rng.random() < HOME else self._some_landmark()
            labels = self._changed(source)
            self._n_rounds, self._n_idle = self._n_rounds + 1, self._n_idle + 1
            if self._prior.log_prob(labels) > -np.inf:
                self._take_up(source._replace(labels=labels))
                if (found := self._race(source, labels.max() + 1)) and self._is_news(source, found):
                    found = self._view.survey(self._relax, SURVEYED_ROUNDS)
                    self._compare(source, found)
                    self._note(found)
                    best = found if found.worth > best.worth else best
        end, top = best if wanders else start, self._landmarks[0]
        self._take_up(top if top.worth > end.worth + GAIN else end)
        noted = self._repertoire._replace(landmarks=tuple(self._landmarks), n_idle=self._n_idle)
        return noted, self._new

    def _some_landmark(self) -> Candidate:
        worths = np.array([each.worth for each in self._landmarks]) / TEMPERATURE
        return self._landmarks[np.argmax(worths + self._rng.gumbel(size=len(worths)))]

    def _note(self, found: Candidate) -> None:
        """Make it a landmark if it is good and new, and look for rivalries with another."""
        if self._landmarks:
            self._compare(self._some_landmark(), found)
        others = [each for each in self._landmarks if not are_alike(each, found)]
        is_new = len(others) == len(self._landmarks)
        if is_new and others and found.worth > others[0].worth - CLOSE:
            self._n_idle = 0
        ranked = sorted([found, *others], key=lambda each: -each.worth)[:MOST_LANDMARKS]
        self._landmarks = [each for each in ranked if each.worth > ranked[0].worth - RIVAL]

    def _relax(self) -> None:
        self._n_rounds += 1
        self._relax_once()

    def _take_up(self, clustering: Candidate) -> None:
        self._view.take_up(clustering.labels, clustering.learned, clustering.filled)

    def _race(self, best: Candidate, k: int) -> Candidate | None:
        """Adapt to a change that left k clusters, unless it falls behind or is soon undone."""
        for rounds, allowance in HURDLES:
            for _ in range(rounds - 1):
                self._relax()
            found = self._view.survey(self._relax, 1)
            is_undone = len(found.chances) == len(best.chances) != k
            if found.worth < best.worth - (0 if is_undone else allowance):
                return None
        return self._view.survey(self._relax, JUDGED_ROUNDS)

    def _is_news(self, best: Candidate, found: Candidate) -> bool:
        lead = found.worth - best.worth
        return lead > GAIN or (lead > -RIVAL and bool(self._unlisted(best, found)))

    def _unlisted(self, one: Candidate, other: Candidate) -> list[Rivalry]:
        self._n_rounds += ROUNDS_PER_COMPARISON
        rivalries = rivalries_between(one, other, self._rng)
        listed = *self._repertoire.rivalries, *self._new
        return [each for each in rivalries if not any(map(each.is_like, listed))]

    def _compare(self, *pair: Candidate) -> None:
        """List the rivalries between two clusterings."""
        better, worse = sorted(pair, key=lambda each: -each.worth)
        if better.worth < worse.worth + RIVAL:
            unlisted = self._unlisted(better, worse)
            self._new += [each for each in unlisted if self._is_promising(each, better)]

    def _is_promising(self, rivalry: Rivalry, start: Candidate) -> bool:
        jumps = side_by_side([rivalry])
        self._take_up(start)
        for _ in range(TRIALS):
            self._n_rounds += ROUNDS_PER_COMPARISON
            self._view.jump(jumps, TRIAL_JUMPS)
            if jumps.tally[..., PROMISE].sum() > LEAST_PROMISE:
                return True
            self._relax()
        return False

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


def _dissolve(labels: Array, chances: Array, rng: np.random.Generator) -> None:
    cluster = rng.integers(len(chances))
    members = labels == cluster
    odds = chances[:, members] / rng.standard_exponential((len(chances), members.sum()))
    odds[cluster] = 0
    labels[members] = odds.argmax(axis=0)
