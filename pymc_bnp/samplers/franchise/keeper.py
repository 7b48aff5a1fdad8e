"""What Python holds of a franchise: it builds one, gives it parameters, and reads its tables."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from pymc_bnp._numba.jit import direct, jit
from pymc_bnp.priors import Hierarchical
from pymc_bnp.priors.gibbs import Gibbs
from pymc_bnp.priors.pitman_yor import PitmanYorFamily
from pymc_bnp.priors.seating import Seating
from pymc_bnp.samplers.allocation import allocation_of
from pymc_bnp.samplers.callbacks import register
from pymc_bnp.samplers.franchise import state, weights
from pymc_bnp.samplers.franchise.regroup import regroup
from pymc_bnp.samplers.franchise.state import Franchise

Array = np.ndarray

KNOWN_VALUES, VALUES_AT_ONCE = 4093, 16

MOST_FIRST_BLOCKS = 20
SPLITS_OF_GROUPS, MOST_GROUP_MOVES = 10, 300
CORRECTED_GROUP_MOVES = 6
"""Each takes a pass over the rows, so a draw has few."""


class Keeper:
    """Keeps the franchise of rows with group ``codes``, for an engine with up to ``n_slots``."""

    def __init__(self, codes: Array, n_slots: int) -> None:
        n, self.group_sizes = len(codes), np.bincount(codes)
        self._first_rows = np.unique(codes, return_index=True)[1]
        self.franchise = Franchise(
            np.zeros(1, state.NOW),
            np.zeros(n, state.ROW),
            np.zeros(n, state.TABLE),
            np.zeros(n_slots, state.SLOT),
            np.zeros(2 * len(self.group_sizes), state.SIDE),
            np.zeros(KNOWN_VALUES, state.KNOWN_V),
            np.zeros(n, np.int32),
            np.zeros(len(self.group_sizes) + 1, np.int64),
        )
        self.franchise.rows["group"] = codes
        self._now, self._weights = self.franchise.now[0], _SharedWeights()
        self._now["source"] = register(self.franchise.now, self._weights.log_v)
        self._compiled: dict[Any, Callable[..., Any]] = {}

    def call(self, function: Any, *arguments: Any) -> Any:
        """Call a `jit` function, always with arguments of the same types."""
        if function not in self._compiled:
            self._compiled[function] = direct(function, *arguments)
        return self._compiled[function](*arguments)

    @property
    def tables(self) -> Array:
        """Each row's table, numbered in no particular way, from 0 to below the number of rows."""
        return self.franchise.rows["table"].copy()

    @property
    def blocks(self) -> Array:
        """Each group's restaurant, numbered in no particular way."""
        return self.franchise.rows["restaurant"][self._first_rows]

    @property
    def is_conjugate(self) -> bool:
        return isinstance(self.prior.shared, PitmanYorFamily) and self.prior.within.discount == 0

    def place(self, tables: Array, blocks: Array) -> None:
        rows, sizes = self.franchise.rows, np.bincount(tables, minlength=len(tables))
        rows["table"], rows["restaurant"] = tables, blocks[rows["group"]]
        self.franchise.tables["n_rows"], self._now["n_tables"] = sizes, np.count_nonzero(sizes)
        self.call(state.list_members, self.franchise)

    def follow(self, prior: Hierarchical) -> None:
        """Take up new values of the parameters."""
        self.prior, now, shared = prior, self._now, prior.shared
        now["concentration"], now["discount"] = prior.within.concentration, prior.within.discount
        is_closed = isinstance(shared, PitmanYorFamily)
        now["shared_concentration"] = shared.concentration if is_closed else math.nan
        now["shared_discount"] = shared.discount
        if not is_closed and self._weights.take(shared):
            self.franchise.known_v["k"] = 0

    def restart(self, rng: np.random.Generator) -> None:
        """Take new random numbers from the chain's generator, which alone is saved with it."""
        self._now["key"], self._now["n_random"] = int(rng.random() * 2**53), 0

    def regroup(self, labels: Array, n_slots: int, rng: np.random.Generator) -> None:
        """Move the groups among the restaurants, if ``across`` clusters them."""
        n_groups = len(self.group_sizes)
        if self.prior.across is None or n_groups == 1:
            return
        sizes = np.unique(self.blocks, return_counts=True)[1]
        across = allocation_of(self.prior.across, sizes, 2 * len(sizes) + 16, rng)
        move = partial(self.call, regroup, self.franchise, labels, n_slots, across)
        if self.is_conjugate:
            moves = min(2 * n_groups, max(n_groups, MOST_GROUP_MOVES)) + SPLITS_OF_GROUPS
            move(moves, SPLITS_OF_GROUPS / moves, rng)
        else:
            for _ in range(CORRECTED_GROUP_MOVES):
                move(1 + n_groups // 20, min(0.4, 8 / n_groups), rng)

    def without_tables(
        self, labels: Array, n_slots: int, rng: np.random.Generator
    ) -> Callable[[float], float]:
        """Return the log likelihood of the within concentration, with the tables summed out.

        The prior `is_conjugate`. A new concentration must be handed to `reseat`.
        """
        terms = self.call(weights.count_pairs, self.franchise, labels, n_slots, rng)
        return partial(self.call, weights.log_likelihood, terms)

    def reseat(
        self, labels: Array, n_slots: int, concentration: float, rng: np.random.Generator
    ) -> None:
        self._now["concentration"] = concentration
        self.restart(rng)
        self.call(weights.reseat, self.franchise, labels, n_slots)

    def seating(self, labels: Array, first_members: Array) -> Seating:
        """List the tables. Cluster j is that of the row ``first_members[j]``."""
        restaurants, clusters, sizes = self.call(
            _list_tables, self.franchise, labels, first_members
        )
        if self.prior.across is None:
            return Seating(restaurants, clusters, sizes, np.arange(len(self.group_sizes)))
        blocks, names = pd.factorize(self.blocks)
        numbers = np.empty(len(blocks), np.int64)
        numbers[names] = np.arange(len(names))
        order = np.argsort(numbers[restaurants], kind="stable")
        return Seating(numbers[restaurants[order]], clusters[order], sizes[order], blocks)


def first_seating(
    prior: Hierarchical, codes: Array, labels: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return each row's table and each group's block: a table for each of a block's clusters."""
    blocks = np.arange(len(prior.levels))
    if prior.across is not None:
        blocks = rng.permutation(blocks) % MOST_FIRST_BLOCKS
        blocks *= prior.across.log_prob(blocks) > -np.inf
    return pd.factorize(blocks[codes] * (labels.max() + 1) + labels)[0], blocks


class _SharedWeights:
    """The shared prior's log V, kept for as long as its parameters stay the same."""

    _values: dict[str, Any] | None = None

    def take(self, shared: Gibbs) -> bool:
        """Tell whether its parameters are new."""
        if is_new := shared.parameters != self._values:
            self._values = shared.parameters
            self._run = lru_cache(KNOWN_VALUES)(partial(_run_of_log_v, shared))
        return is_new

    def log_v(self, k: int, n_tables: Array) -> float:
        run, place = divmod(k - 1, VALUES_AT_ONCE)
        return self._run(int(n_tables[0]), run)[place] if k <= n_tables[0] else -np.inf


def _run_of_log_v(shared: Gibbs, n: int, run: int) -> Array:
    start = run * VALUES_AT_ONCE + 1
    return shared._log_v(n, np.arange(start, min(start + VALUES_AT_ONCE, n + 1)))


@jit
def _list_tables(franchise: Franchise, labels: Array, first_members: Array) -> Array:
    franchise = state.borrowed(franchise)
    now, rows, count = franchise.now[0], franchise.rows, 0
    tables = np.empty((3, now.n_tables), np.int64)
    numbers = np.empty(len(franchise.slots), np.int32)
    for cluster, row in enumerate(first_members):
        numbers[labels[row]] = cluster
    now.mark += 1
    for row in franchise.members:
        if state.is_first_at_table(franchise, row):
            tables[0, count], tables[1, count] = rows[row].restaurant, numbers[labels[row]]
            tables[2, count] = franchise.tables[rows[row].table].n_rows
            count += 1
    return tables
