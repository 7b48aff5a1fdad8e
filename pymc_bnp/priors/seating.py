"""The state of a Chinese restaurant franchise: tables in restaurants, and a cluster for each."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pymc_bnp.priors.base import Prior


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
        shared = np.bincount(self.clusters)
        with_exactly = np.bincount(np.bincount(self.restaurants))
        with_at_least = with_exactly[::-1].cumsum()[::-1]
        counts = shared[shared > 0], np.bincount(self.blocks), with_at_least[2:]
        repeats = *_repeats(self.restaurant_sizes()), *_repeats(self.sizes)
        return Tallies(*(each.astype(float) for each in counts + repeats))


def sample_tables(within: Prior, restaurants: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Seat (draw, row) rows in their restaurants. Tables are numbered by first appearance."""
    count, n = restaurants.shape
    each = (restaurants + (restaurants.max() + 1) * np.arange(count)[:, None]).ravel()
    order, sizes = np.argsort(each, kind="stable"), np.bincount(each)
    starts, tables = sizes.cumsum() - sizes, np.empty(count * n, np.int64)
    for size in np.unique(sizes[sizes > 0]).tolist():
        first = starts[sizes == size, None]
        drawn = within.sample_partition(size, len(first), rng)
        tables[order[first + np.arange(size)]] = first + drawn
    tables = pd.factorize(tables)[0].reshape(count, n)
    return tables - tables[:, :1]


def sample_clusters(shared: Prior, tables: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the cluster of each of (draw, row) rows, given their tables."""
    # A draw with fewer tables takes the first items of the partition, which have the right law.
    clusters = shared.sample_partition(tables.max() + 1, len(tables), rng)
    return np.take_along_axis(clusters, tables, axis=1)


def _repeats(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    repeats = np.bincount(counts)
    distinct = np.flatnonzero(repeats)
    return distinct, repeats[distinct]
