"""The law of a Partition's labels under a Hierarchical, jointly with the tables behind them."""

import dataclasses
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pymc_bnp.model.label_law import MOST_REJECTED_LABELS, LabelLaw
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
        tallies = _tallies(self, *(x.astype(np.int64).tobytes() for x in (blocks, tables, labels)))
        try:
            parts = self.prior.bind(*parameters).parts
        except ValueError:  # out of range
            return -np.inf
        if tallies is None:
            return -np.inf
        return sum(log_prob_part(name, part, tallies) for name, part in parts.items())

    def log_mass(self, *parameters: Any) -> float:
        return _log_mass(self, *map(float, parameters)) if self.has_mass else 0.0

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


@lru_cache(maxsize=4)  # they stay the same while the parameters move
def _tallies(law: SeatedLaw, *contents: bytes) -> Tallies | None:
    """Return None unless each table lies in one restaurant and one cluster."""
    blocks, tables, labels = (np.frombuffer(content, np.int64) for content in contents)
    if not all(np.array_equal(pd.factorize(each)[0], each) for each in (blocks, tables)):
        return None
    first, restaurants = np.unique(tables, return_index=True)[1][tables], blocks[law.prior.codes]
    if labels.min() < 0 or any((each[first] != each).any() for each in (restaurants, labels)):
        return None
    return Seating.of_rows(law.prior.codes, blocks, tables, labels).tallies()


@lru_cache(maxsize=8)
def _log_mass(law: SeatedLaw, *parameters: float) -> float:
    try:
        shared = law.prior.bind(*parameters).shared
    except ValueError:
        return 0.0
    # A quick bound: there would be most clusters if each row had a table of its own.
    if logsumexp(shared.n_clusters_logpmf(law.n, law.n_slots)) > -1e-10:
        return 0.0
    return LabelLaw.log_mass(law, *parameters)
