"""The state of a Chinese restaurant franchise: tables in restaurants, and a cluster for each."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd


class Tallies(NamedTuple):
    """All that the prior probability of a `Seating` depends on, as vectors or as their graphs.

    None grows with the number of restaurants, of which there may be thousands.
    """

    shared: Any
    """The number of tables of each cluster."""
    across: Any
    """The number of groups of each restaurant."""
    further_tables: Any
    """How many restaurants have a second table, a third, and so on."""
    restaurant_sizes: Any
    """The distinct numbers of rows in a restaurant."""
    restaurant_repeats: Any
    """How many restaurants have each of those."""
    table_sizes: Any
    table_repeats: Any


class Seating(NamedTuple):
    """The tables of one draw, sorted by restaurant. All four vectors hold int64.

    A restaurant is a group, or a block of the groups that ``across`` gave one measure.
    """

    restaurants: np.ndarray
    """Each table's restaurant."""
    clusters: np.ndarray
    """Each table's cluster."""
    sizes: np.ndarray
    """Each table's number of rows."""
    blocks: np.ndarray
    """Each group's restaurant, numbered in order of first appearance."""

    @classmethod
    def of_rows(
        cls, codes: np.ndarray, blocks: np.ndarray, tables: np.ndarray, labels: np.ndarray
    ) -> Self:
        """Gather each row's group, table and cluster, and each group's block.

        Tables and blocks may be numbered in any way. Clusters keep their numbers.
        """
        blocks = pd.factorize(blocks)[0].astype(np.int64)
        _, first, sizes = np.unique(tables, return_index=True, return_counts=True)
        order = np.argsort(blocks[codes[first]], kind="stable")
        first = first[order]
        return cls(blocks[codes[first]], labels[first].astype(np.int64), sizes[order], blocks)

    @property
    def n_restaurants(self) -> int:
        return int(self.restaurants[-1]) + 1

    def restaurant_sizes(self) -> np.ndarray:
        return np.bincount(self.restaurants, self.sizes).astype(np.int64)

    def tallies(self) -> Tallies:
        shared, with_exactly = (
            np.bincount(self.clusters),
            np.bincount(np.bincount(self.restaurants)),
        )
        with_at_least = with_exactly[::-1].cumsum()[::-1]
        counts = shared[shared > 0], np.bincount(self.blocks), with_at_least[2:]
        repeats = *_repeats(self.restaurant_sizes()), *_repeats(self.sizes)
        return Tallies(*(each.astype(float) for each in counts + repeats))


def _repeats(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    repeats = np.bincount(counts)
    distinct = np.flatnonzero(repeats)
    return distinct, repeats[distinct]
