"""What a chain has found out about its table's clusterings, and how it shares out its jumps."""

from typing import NamedTuple, Self

import numpy as np

from pymc_bnp.samplers.conjugate.jumps import CHANCES, PICKS, TRIES, RivalryTable
from pymc_bnp.samplers.conjugate.rivalries import Rivalry, side_by_side
from pymc_bnp.samplers.conjugate.view import Candidate, ChainView

MOST_PLACES = 4_000_000
"""In the table of all rivalries' chances, of which the least used make way for new ones."""
FAIR_TRIAL, LEAST_CHANCES = 500, 0.01
"""A rivalry is dropped if, after so many tries, their acceptance chances add up to less."""
EASY, MOST_CARDS = 0.05, 8
"""A rivalry whose jumps are accepted less often than that gets more of them, up to a limit."""
MOST_PICKS_PER_TRY = 20
CLOSE = 5.0
"""In nats: a landmark so near the best may well hold a share of the posterior."""


class Repertoire(NamedTuple):
    landmarks: tuple[Candidate, ...] = ()
    """Good clusterings that differ from each other, best first."""
    n_idle: int = 0
    """The changes that searches have tried since the last new landmark near the best."""
    rivalries: tuple[Rivalry, ...] = ()
    jumps: RivalryTable | None = None
    picks_per_try: float = 1.0
    """A pick costs next to nothing unless the chain is at that side of the rivalry."""

    @property
    def n_rivals(self) -> int:
        """The number of landmarks that are `CLOSE` to the best, itself included."""
        return sum(each.worth > self.landmarks[0].worth - CLOSE for each in self.landmarks)

    def jump(self, view: ChainView, n_tries: float) -> None:
        if self.jumps:
            view.jump(self.jumps, round(n_tries * self.picks_per_try))

    def copy(self) -> Self:
        """Return one with a tally of its own, which is all that ever changes in place."""
        jumps = self.jumps and self.jumps._replace(tally=self.jumps.tally.copy())
        return self._replace(jumps=jumps)

    def revised(self, new: list[Rivalry]) -> Self:
        """Add some rivalries, and weigh all by their record. Only a tuning chain may do so."""
        rivalries = [*self.rivalries, *new]
        tally = np.vstack([*([self.jumps.tally] if self.jumps else []), np.zeros((len(new), 3))])
        ease = (tally[:, CHANCES] + LEAST_CHANCES) / (tally[:, TRIES] + 1)
        order = np.argsort(-(tally[:, CHANCES] + 1) / (tally[:, PICKS] + 1), kind="stable")
        order = order[((tally[:, TRIES] < FAIR_TRIAL) | (tally[:, CHANCES] > LEAST_CHANCES))[order]]
        _, widths, lengths = np.reshape([rivalries[j].chances.shape for j in order], (-1, 3)).T
        order = order[2 * (np.maximum.accumulate(widths) + 1) * lengths.cumsum() < MOST_PLACES]
        if not len(order):
            return self._replace(rivalries=(), jumps=None)
        kept, tally = tuple(rivalries[j] for j in order), tally[order]
        cards = np.ceil(EASY / ease[order]).clip(1, MOST_CARDS).astype(int)
        jumps = side_by_side(kept)._replace(deck=np.arange(len(kept)).repeat(cards), tally=tally)
        share = np.average((tally[:, TRIES] + 1) / (tally[:, PICKS] + 2), weights=cards)
        return self._replace(
            rivalries=kept, jumps=jumps, picks_per_try=min(1 / share, MOST_PICKS_PER_TRY)
        )
