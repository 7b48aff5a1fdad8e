"""What a chain has found out about its table's clusterings, and how it shares out its jumps."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from pymc_bnp.samplers.conjugate.jumps import (
    ARRIVALS,
    N_COUNTS,
    PICKS,
    PROMISE,
    TRIES,
    RivalryTable,
)
from pymc_bnp.samplers.conjugate.rivalries import Rivalry, side_by_side
from pymc_bnp.samplers.conjugate.view import Candidate, ChainView

Array = np.ndarray
Cost = Callable[[Array, Array, Array], Array]
"""Reckons a try's milliseconds from its points, its movers and its chance to arrive."""

MOST_PLACES = 4_000_000
"""In the table of all rivalries' chances, of which the least used make way for new ones."""
FAIR_TRIAL, HOPELESS = 300, 3e-5
"""A rivalry is dropped if, after so many tries, so small a share of them would be accepted."""
ENOUGH, FUTILE, MOST_MILLISECONDS = 0.2, 0.005, 1.0
"""A rivalry gets the time for enough accepted jumps in a draw, up to a limit. If even that time
would give a futile number, it gets less."""
DOUBT, LEAST_PRESENCE = 0.15, 0.03
"""Tuning shows only roughly how often the chain is at a side. So a share of each side's record is
credited to the other, and none falls below a floor. That bounds what kept draws can cost."""
N_CARDS = 100
"""Of the side that is picked most often."""
PICK_MILLISECONDS = 6e-5
CLOSE = 5.0
"""In nats: a landmark so near the best may well hold a share of the posterior."""


class Repertoire(NamedTuple):
    landmarks: tuple[Candidate, ...] = ()
    """Good clusterings that differ from each other, best first."""
    n_idle: int = 0
    """The changes that searches have tried since the last new landmark near the best."""
    rivalries: tuple[Rivalry, ...] = ()
    jumps: RivalryTable | None = None
    milliseconds: float = 0.0
    """The time in a draw that the jumps could put to use."""
    picks_per_millisecond: float = 0.0

    @property
    def n_rivals(self) -> int:
        """The number of landmarks that are `CLOSE` to the best, itself included."""
        return sum(each.worth > self.landmarks[0].worth - CLOSE for each in self.landmarks)

    def jump(self, view: ChainView, milliseconds: float) -> None:
        if self.jumps:
            view.jump(self.jumps, round(milliseconds * self.picks_per_millisecond))

    def copy(self) -> Self:
        """Return one with a tally of its own, which is all that ever changes in place."""
        jumps = self.jumps and self.jumps._replace(tally=self.jumps.tally.copy())
        return self._replace(jumps=jumps)

    def revised(self, new: list[Rivalry], cost: Cost) -> "Repertoire":
        """Add some rivalries, and weigh all by their record. Only a tuning chain may do so."""
        rivalries, blank = [*self.rivalries, *new], np.zeros((len(new), 2, N_COUNTS))
        tally = np.vstack([self.jumps.tally, blank]) if self.jumps else blank
        order = _worth_keeping(rivalries, tally)
        if not len(order):
            return Repertoire(self.landmarks, self.n_idle)
        kept, tally = tuple(rivalries[j] for j in order), tally[order]
        totals = tally.sum(axis=1) + 1
        n_points, n_movers = np.array([(len(each.points), each.n_movers) for each in kept]).T
        each_try = cost(n_points, n_movers, totals[:, ARRIVALS] / totals[:, TRIES])[:, None]
        presence = _presence(tally)
        each_pick = PICK_MILLISECONDS + presence * each_try
        # Most jumps succeed when as many start from one side as from the other.
        bias = 1 / presence
        yields = _ease(tally) * (bias * presence).sum(axis=1) / (bias * each_pick).sum(axis=1)
        times = np.minimum(ENOUGH / yields, MOST_MILLISECONDS * np.minimum(yields / FUTILE, 1))
        odds = bias * (times / (bias * each_pick).sum(axis=1))[:, None]
        cards = np.ceil(N_CARDS * odds / odds.max()).astype(int)
        jumps = side_by_side(kept).with_cards(cards)._replace(tally=tally)
        speed = 1 / np.average(each_pick, weights=cards)
        return Repertoire(self.landmarks, self.n_idle, kept, jumps, times.sum(), speed)


def _presence(tally: Array) -> Array:
    """Estimate how often the chain is at each side."""
    shares = (tally[..., TRIES] + 2) / (tally[..., PICKS] + 10)
    return np.maximum((1 - DOUBT) * shares + DOUBT * shares[:, ::-1], LEAST_PRESENCE)


def _ease(tally: Array) -> Array:
    """Estimate the share of tries that are accepted, as if the log ratios were normal."""
    totals = tally.sum(axis=1)
    return ((totals[:, PROMISE] + 0.05) / (totals[:, TRIES] + 1)) ** (4 / 3) / 3


def _worth_keeping(rivalries: list[Rivalry], tally: Array) -> Array:
    ease = _ease(tally)
    is_hopeless = (tally[..., TRIES].sum(axis=1) > FAIR_TRIAL) & (ease < HOPELESS)
    order = np.argsort(-ease * _presence(tally).sum(axis=1), kind="stable")
    order = order[~is_hopeless[order]]
    _, widths, lengths = np.reshape([rivalries[j].chances.shape for j in order], (-1, 3)).T
    return order[2 * (np.maximum.accumulate(widths) + 1) * lengths.cumsum() < MOST_PLACES]
