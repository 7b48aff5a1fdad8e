"""Sums over every seating of a few rows in groups."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pymc_bnp.arguments import check_reach
from pymc_bnp.exact.enumeration import ExactMixture
from pymc_bnp.kernels.base import Kernel
from pymc_bnp.priors import Hierarchical
from pymc_bnp.priors.franchise import counts_by_row, group_partitions, log_eppfs
from pymc_bnp.priors.gibbs import Gibbs
from pymc_bnp.priors.partitions import set_partitions
from pymc_bnp.tables import read_table
from pymc_bnp.tables.groups import NEW_GROUP

Array = np.ndarray

MAX_ROWS, MAX_ROWS_WITH_ACROSS = 10, 8


class Clusterings(NamedTuple):
    """Every partition of some tables into clusters."""

    labels: Array
    chances: Array
    shares: Array
    """The chance that a new table joins each table's cluster, split among the cluster's tables."""

    @classmethod
    def of(cls, shared: Gibbs, n_tables: int) -> "Clusterings":
        labels = set_partitions(n_tables).astype(np.int64)
        sizes = counts_by_row(labels)
        shares = _joining_chances(shared, sizes) / np.maximum(sizes, 1)
        return cls(labels, np.exp(log_eppfs(shared, sizes)), np.take_along_axis(shares, labels, 1))


class RowTables(NamedTuple):
    """One partition of the rows into tables."""

    members: Array
    """(table, row) flags."""
    chances: Array
    """Its prior probability, jointly with each partition of the groups."""
    joins: Array
    """(group, table) chances of where the next row sits. The last group is a new one."""
    clusterings: Clusterings
    places: Array
    """The place of each clustering among the partitions of the rows."""


class ExactGroups(ExactMixture):
    """An `ExactMixture` under a `Hierarchical`, whose partitions are those into clusters.

    Attributes
    ----------
    n_tables_pmf : DataArray
        The law of the number of tables in all restaurants.
    group_partitions, group_probabilities : ndarray
        Every partition of the groups, and its posterior probability. There is one unless the prior
        has ``across``.
    n_group_clusters_pmf : DataArray
        The law of the number of blocks of groups.
    group_similarity : DataArray
        The probability that each two groups have the same distribution.
    """

    prior: Hierarchical

    def __init__(self, prior: Hierarchical, kernel: Kernel, y: Any) -> None:
        table = read_table(y, "y")
        prior.check_complete()
        prior.check_items(len(table.values), "y", [table])
        limit = MAX_ROWS_WITH_ACROSS if prior.across else MAX_ROWS
        check_reach(prior.n_items, limit, "Enumeration under this Hierarchical")
        super().__init__(prior, kernel, y)
        self._sum_over_seatings()
        blocks, levels = self.group_partitions, prior.levels.to_numpy()
        self.n_group_clusters_pmf = xr.DataArray(
            np.bincount(blocks.max(axis=1), self.group_probabilities),
            coords={"n_group_clusters": np.arange(1, len(levels) + 1)},
        )
        self.group_similarity = xr.DataArray(
            np.tensordot(self.group_probabilities, blocks[:, :, None] == blocks[:, None], 1),
            coords={"group": levels, "group_other": levels},
        )

    def density(self, at: Any, group: Any = None) -> xr.DataArray:
        """Return the posterior predictive density of each group, of some, or of `NEW_GROUP`."""
        levels = self.prior.levels
        if group is None or isinstance(group, list):
            names = levels.to_numpy() if group is None else group
            return xr.concat([self.density(at, name) for name in names], "group").assign_coords(
                group=names
            )
        if group is not NEW_GROUP and group not in levels:
            raise ValueError(f"group must be one of {levels.tolist()} or bnp.NEW_GROUP: {group!r}.")
        return self._density(at, *self._rules[-1 if group is NEW_GROUP else levels.get_loc(group)])

    def _log_priors(self) -> Array:
        self._priors = np.zeros(len(self.partitions))
        for tables in self._seatings():
            self._priors[tables.places] += tables.chances.sum() * tables.clusterings.chances
        with np.errstate(divide="ignore"):
            return np.log(self._priors)

    def _sum_over_seatings(self) -> None:
        """Given the clusters, the data say nothing more of the tables or of the groups' blocks."""
        n, gains = self.prior.n_items, self.probabilities / np.maximum(self._priors, 1e-300)
        self.group_partitions = self._group_law[0]
        self.group_probabilities, counts = np.zeros(len(self.group_partitions)), np.zeros(n)
        weights = np.zeros((len(self.prior.levels) + 1, 2**n))
        for members, chances, joins, (labels, priors, shares), places in self._seatings():
            posterior = priors * gains[places]
            self.group_probabilities += chances * posterior.sum()
            posterior *= chances.sum()
            counts[len(members) - 1] += posterior.sum()
            # A cluster is known by the bits of its rows.
            bits = ((labels[:, :, None] == labels[:, None]) @ (members @ 2 ** np.arange(n))).ravel()
            for own, join in zip(weights, joins, strict=True):
                joined = posterior[:, None] * (join + (1 - join.sum()) * shares)
                own += np.bincount(bits, joined.ravel(), 2**n)
        self._rules = [(own, max(1 - own.sum(), 0.0)) for own in weights]
        self.n_tables_pmf = xr.DataArray(counts, coords={"n_tables": np.arange(1, n + 1)})

    @cached_property
    def _group_law(self) -> tuple[Array, Array, Array]:
        """The partitions of the groups, their log priors, and where each group's next row goes."""
        across, n_groups = self.prior.across, len(self.prior.levels)
        blocks, log_priors = group_partitions(across, n_groups)
        of_new = _joining_chances(across, counts_by_row(blocks)) if across else 0.0 * blocks
        of_old = np.eye(n_groups)[blocks]
        return blocks, log_priors, np.concatenate([of_old, of_new[:, None]], axis=1)

    def _seatings(self) -> Iterator[RowTables]:
        prior, n = self.prior, self.prior.n_items
        blocks, log_priors, restaurants = self._group_law
        clusterings = [Clusterings.of(prior.shared, count) for count in range(1, n + 1)]
        digits = n ** np.arange(n)[::-1]
        codes, of_rows = self.partitions @ digits, blocks[:, prior.codes]
        for tables in self.partitions:
            members = tables == np.arange(tables.max() + 1)[:, None]
            of_tables = of_rows[:, members.argmax(axis=1)]
            if not (fits := (of_tables[:, tables] == of_rows).all(axis=1)).any():
                continue
            is_in = of_tables[fits, None] == np.arange(blocks.shape[1])[:, None]
            sizes = (is_in * members.sum(axis=1)).reshape(-1, len(members))
            log_within = log_eppfs(prior.within, sizes).reshape(len(is_in), -1).sum(axis=1)
            chances = np.zeros(len(blocks))
            chances[fits] = np.exp(log_priors[fits] + log_within)
            joins = restaurants[fits] @ _joining_chances(prior.within, sizes).reshape(is_in.shape)
            joins = np.tensordot(chances[fits], joins, 1) / max(chances.sum(), 1e-300)
            own = clusterings[len(members) - 1]
            places = np.searchsorted(codes, own.labels @ (members @ digits))
            yield RowTables(members, chances, joins, own, places)


def _joining_chances(prior: Gibbs, sizes: Array) -> Array:
    """Return the chance that the next item joins each block of (partition, block) sizes."""
    largest = sizes.argmax(axis=1)[:, None]
    log_before = log_eppfs(prior, sizes)
    log_after = log_eppfs(prior, sizes + (np.arange(sizes.shape[1]) == largest))
    chance = np.exp(log_after - np.where(log_before > -np.inf, log_before, 0.0))[:, None]
    weights = np.where(sizes > 0, sizes - prior.discount, 0.0)
    return chance * weights / (np.maximum(sizes.max(axis=1), 1) - prior.discount)[:, None]
