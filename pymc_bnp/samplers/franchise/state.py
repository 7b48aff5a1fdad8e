"""The Chinese restaurant franchise: each row sits at a table, and each table serves a cluster.

A restaurant is a group, or a block of groups that share one measure. The engine holds the rows'
labels, and a table's cluster is that of its rows. Whatever is kept here for each cluster is worked
out anew by the move that needs it, so nothing grows with groups times clusters.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pymc_bnp._numba.jit import inlined, jit, jitable
from pymc_bnp._numba.memory import unowned
from pymc_bnp._numba.numerics import uniform
from pymc_bnp.samplers.callbacks import ask_python

Array = np.ndarray


def _record(**fields: type) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


# A mark counts only if it equals the present one, so that none needs clearing.
ROW = _record(group=np.int32, restaurant=np.int32, table=np.int32, opens=np.bool_)
TABLE = _record(n_rows=np.int64, mark=np.int64)
SLOT = _record(n_tables=np.int32, rows_here=np.int32, tables_here=np.int32, log_weight=float)
SIDE = _record(weight=float, mark=np.int64)
KNOWN_V = _record(n_tables=np.int64, k=np.int64, log_v=float)
NOW = _record(
    concentration=float,
    discount=float,
    shared_concentration=float,  # NaN outside the Pitman-Yor family
    shared_discount=float,
    source=np.int64,
    key=np.uint64,
    n_random=np.int64,
    n_tables=np.int64,
    last_opened=np.int64,
    mark=np.int64,
    n_slots=np.int64,  # a bound on the labels
    log_rest=float,  # of the shared measure's weight outside the clusters
    restaurant=np.int64,  # the one to which "here" refers
    tables_here=np.int64,
    tables_0=np.int64,  # of the two sides of a split
    tables_1=np.int64,
    odds=float,
    log_odds=float,
)


class Franchise(NamedTuple):
    """Arrays of the records above, which moves change in place."""

    now: Array
    rows: Array
    tables: Array
    slots: Array
    sides: Array
    """Two for each restaurant."""
    known_v: Array
    members: Array
    """The rows, restaurant after restaurant, and in their own order within each."""
    starts: Array
    """Where each restaurant's start in `members`. Some may have none."""


@inlined
def borrowed(franchise: Franchise) -> Franchise:
    """Return a franchise that costs no bookkeeping to pass on. The original must outlive it."""
    now, rows, tables, slots, sides, known_v, members, starts = franchise
    return Franchise(
        unowned(now),
        unowned(rows),
        unowned(tables),
        unowned(slots),
        unowned(sides),
        unowned(known_v),
        unowned(members),
        unowned(starts),
    )


@inlined
def draw(now: Any) -> float:
    """Return the next number in [0, 1)."""
    now.n_random += 1
    return uniform(now.key, now.n_random)


@inlined
def members_of(franchise: Franchise, restaurant: int) -> Array:
    return franchise.members[franchise.starts[restaurant] : franchise.starts[restaurant + 1]]


@inlined
def is_first_at_table(franchise: Franchise, row: int) -> bool:
    """Tell whether the row is the first of its table to be asked about, since the mark changed."""
    table, mark = franchise.tables[franchise.rows[row].table], franchise.now[0].mark
    is_first, table.mark = table.mark != mark, mark
    return is_first


# Tables


@inlined
def leave_table(franchise: Franchise, row: int) -> bool:
    """Tell whether the table is left empty."""
    table = franchise.tables[franchise.rows[row].table]
    table.n_rows -= 1
    franchise.now[0].n_tables -= table.n_rows == 0
    return table.n_rows == 0


@inlined
def open_table(franchise: Franchise, row: int) -> None:
    now, tables, table = franchise.now[0], franchise.tables, franchise.rows[row].table
    while tables[table].n_rows:
        table = now.last_opened = (now.last_opened + 1) % len(tables)
    franchise.rows[row].table, tables[table].n_rows = table, 1
    now.n_tables += 1


@inlined
def join_table(franchise: Franchise, labels: Array, row: int, slot: int, others: Array) -> None:
    """Seat a row with one of ``others`` in a slot, at a table chosen by its size less discount."""
    now = franchise.now[0]
    while True:
        other = others[int(draw(now) * len(others))]
        if labels[other] == slot and other != row:
            table = franchise.rows[other].table
            if not now.discount or draw(now) * franchise.tables[table].n_rows >= now.discount:
                franchise.rows[row].table = table
                franchise.tables[table].n_rows += 1
                return


@jitable
def sorted_by(keys: Array, rows: Array, starts: Array) -> Array:
    """Sort rows stably by small keys, and write where each key's start."""
    for key in range(len(starts)):
        starts[key] = 0
    for row in rows:
        starts[keys[row]] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    ordered = np.empty(len(rows), np.int32)
    for row in rows[::-1]:
        starts[keys[row]] -= 1
        ordered[starts[keys[row]]] = row
    return ordered


@jitable
def in_runs(franchise: Franchise, labels: Array, rows: Array, n_slots: int) -> Array:
    """Bring together the rows of each restaurant, and of each cluster in it, in their order."""
    by_label = sorted_by(labels, rows, np.empty(n_slots, np.int64))
    return sorted_by(franchise.rows["restaurant"], by_label, np.empty_like(franchise.starts))


@jit
def list_members(franchise: Franchise) -> None:
    everyone = np.empty(len(franchise.rows), np.int32)
    for row in range(len(everyone)):
        everyone[row] = row
    for position, row in enumerate(
        sorted_by(franchise.rows["restaurant"], everyone, franchise.starts)
    ):
        franchise.members[position] = row


@jitable
def seat(franchise: Franchise, labels: Array, runs: Array) -> None:
    """Give new tables to rows that are `in_runs`, given which of them are to open one."""
    rows, start = franchise.rows, 0
    for row in runs:
        leave_table(franchise, row)
    for position, row in enumerate(runs):
        first = runs[start]
        if labels[row] != labels[first] or rows[row].restaurant != rows[first].restaurant:
            start = position
        if rows[row].opens:
            open_table(franchise, row)
        else:
            join_table(franchise, labels, row, labels[row], runs[start:position])


@jitable
def count_tables(franchise: Franchise, labels: Array, n_slots: int) -> None:
    """Count each cluster's tables."""
    now, slots = franchise.now[0], franchise.slots
    now.mark, now.n_slots, now.restaurant = now.mark + 1, n_slots, -1
    for slot in range(n_slots):
        slots[slot].n_tables = 0
    for row in range(len(labels)):
        slots[labels[row]].n_tables += is_first_at_table(franchise, row)


# The shared prior, whose items are the tables


@jitable
def log_v(franchise: Franchise, n_tables: int, k: int) -> float:
    """Return the shared prior's log V, from Python unless it was asked for lately."""
    known = franchise.known_v[(61 * n_tables + k) % len(franchise.known_v)]
    if known.n_tables != n_tables or known.k != k:
        count = np.empty(1, np.int64)
        count[0] = n_tables
        known.log_v = ask_python(franchise.now[0].source, k, count)
        known.n_tables, known.k = n_tables, k
    return known.log_v


@inlined
def log_new_cluster(franchise: Franchise, k: int) -> float:
    """Return `allocation.log_new` for the present number of tables."""
    now = franchise.now[0]
    if k == 0:
        return 0.0
    if math.isnan(now.shared_concentration):
        return log_v(franchise, now.n_tables, k + 1) - log_v(franchise, now.n_tables, k)
    return math.log(now.shared_concentration + now.shared_discount * k)


@inlined
def cluster_chances(franchise: Franchise, k: int) -> tuple[float, float]:
    """Return the chance that one more table serves a new cluster, and a factor for the old ones.

    An old cluster's chance is that factor times its tables less the discount.
    """
    now = franchise.now[0]
    if k == 0:
        return 1.0, 0.0
    if math.isnan(now.shared_concentration):
        before, after = log_v(franchise, now.n_tables, k), now.n_tables + 1
        new, old = log_v(franchise, after, k + 1), log_v(franchise, after, k)
        return math.exp(new - before), math.exp(old - before)
    factor = 1 / (now.shared_concentration + now.n_tables)
    return (now.shared_concentration + now.shared_discount * k) * factor, factor
