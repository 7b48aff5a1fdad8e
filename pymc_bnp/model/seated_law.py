"""The law of a Partition's labels under a Hierarchical, jointly with the tables behind them."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pymc_bnp.model.label_law import MOST_REJECTED_LABELS, LabelLaw
from pymc_bnp.model.numeric import remembered
from pymc_bnp.priors import Hierarchical
from pymc_bnp.priors.franchise import MAX_CLUSTERED_GROUPS
from pymc_bnp.priors.hierarchical import log_prob_part
from pymc_bnp.priors.seating import Seating, Tallies

Array = np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class SeatedLaw(LabelLaw):
    """Its functions take the prior's variables, then each group's block and each row's table.

    Blocks and tables are numbered in order of first appearance.
    """

    prior: Hierarchical

    @property
    def has_mass(self) -> bool:
        """Whether `log_mass` is within reach."""
        return not self.prior.across or len(self.prior.levels) <= MAX_CLUSTERED_GROUPS

    def log_prob(self, labels: Array, *inputs: Any) -> float:
        """Return the log probability of the blocks, the tables and the partition."""
        *parameters, blocks, tables = inputs
        prior, tallies = self.bound(*parameters), self._tallies(blocks, tables, labels)
        if prior is None or tallies is None:
            return -np.inf
        return sum(log_prob_part(name, part, tallies) for name, part in prior.parts.items())

    @remembered
    def _tallies(self, blocks: Array, tables: Array, labels: Array) -> Tallies | None:
        """Return None unless each table lies in one restaurant and one cluster."""
        if not all(np.array_equal(pd.factorize(each)[0], each) for each in (blocks, tables)):
            return None
        codes, first = self.prior.codes, np.unique(tables, return_index=True)[1][tables]
        if labels.min() < 0 or any((each[first] != each).any() for each in (blocks[codes], labels)):
            return None
        return Seating.of_rows(codes, blocks, tables, labels).tallies()

    @remembered
    def log_mass(self, *parameters: Any) -> float:
        if not self.has_mass or (prior := self.bound(*parameters)) is None:
            return 0.0
        # A quick bound: there would be most clusters if each row had a table of its own.
        if logsumexp(prior.shared.n_clusters_logpmf(self.n, self.n_slots)) > -1e-10:
            return 0.0
        return super().log_mass(*parameters)

    def draw(self, seed: Array, *inputs: Any) -> Array:
        *parameters, _, tables = inputs
        shared, tables = self.prior.bind(*parameters).shared, pd.factorize(tables)[0]
        return LabelLaw(shared, tables.max() + 1, self.n_slots, self.capped).draw(seed)[tables]

    def draw_blocks(self, seed: Array, *parameters: Any) -> Array:
        return self._draw_rows([int(seed), 0], parameters)[0]

    def draw_tables(self, seed: Array, *inputs: Any) -> Array:
        return self._draw_rows([int(seed), 1], inputs[:-1], inputs[-1])[1]

    def _draw_rows(self, seed: list[int], parameters: Any, *given: Array) -> list[Array]:
        """A cap on the clusters also conditions the blocks and the tables."""
        prior, rng, count = self.prior.bind(*parameters), np.random.default_rng(seed), 1
        while count == 1 or count * self.n <= MOST_REJECTED_LABELS:
            fixed = (np.tile(each.astype(np.int64), (count, 1)) for each in given)
            drawn = prior.sample_rows(count, rng, *fixed)
            fits = (drawn[-1].max(axis=1) < self.n_slots) | (not self.capped)
            if fits.any():
                return [each[fits.argmax()] for each in drawn]
            count *= 4
        raise self.too_rare(prior)
