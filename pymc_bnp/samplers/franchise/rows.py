"""Moving one row at a time, with every weight integrated out.

A sweep calls `count_tables`, and then goes through ``franchise.members``. For each row it calls
`leave`, weighs the clusters with `new_table_weights` and `join_weight`, and calls `sit`.
"""

import numpy as np

from pymc_bnp._numba.jit import inlined, jitable
from pymc_bnp.samplers.franchise.state import (
    Franchise,
    cluster_chances,
    draw,
    is_first_at_table,
    join_table,
    leave_table,
    members_of,
    open_table,
)

Array = np.ndarray


@jitable
def enter(franchise: Franchise, labels: Array, restaurant: int) -> None:
    """Count the rows and the tables that each cluster has in a restaurant."""
    now, slots = franchise.now[0], franchise.slots
    now.restaurant, now.tables_here, now.mark = restaurant, 0, now.mark + 1
    for slot in range(now.n_slots):
        slots[slot].rows_here = slots[slot].tables_here = 0
    for row in members_of(franchise, restaurant):
        cluster, is_first = slots[labels[row]], is_first_at_table(franchise, row)
        cluster.rows_here += 1
        cluster.tables_here += is_first
        now.tables_here += is_first


@inlined
def leave(franchise: Franchise, labels: Array, row: int) -> None:
    """Take a row from its table. It must still have its label."""
    now, cluster = franchise.now[0], franchise.slots[labels[row]]
    if franchise.rows[row].restaurant != now.restaurant:
        enter(franchise, labels, franchise.rows[row].restaurant)
    cluster.rows_here -= 1
    if leave_table(franchise, row):
        cluster.n_tables -= 1
        cluster.tables_here -= 1
        now.tables_here -= 1


@inlined
def new_table_weights(franchise: Franchise, k: int) -> tuple[float, float]:
    """Return the weight of a new cluster beside k others, and the factor for `join_weight`."""
    now = franchise.now[0]
    weight = now.concentration + now.discount * now.tables_here if now.tables_here else 1.0
    new, factor = cluster_chances(franchise, k)
    return weight * new, weight * factor


@inlined
def _weight_of_tables(franchise: Franchise, slot: int) -> float:
    cluster = franchise.slots[slot]
    return cluster.rows_here - franchise.now[0].discount * cluster.tables_here


@inlined
def join_weight(franchise: Franchise, slot: int, factor: float) -> float:
    """Return the weight of an occupied slot: of its tables here, and of a new one."""
    served = franchise.slots[slot].n_tables - franchise.now[0].shared_discount
    return _weight_of_tables(franchise, slot) + factor * served


@inlined
def sit(franchise: Franchise, labels: Array, row: int, slot: int, factor: float) -> None:
    """Seat a row at a table of the slot that it has chosen."""
    now, cluster = franchise.now[0], franchise.slots[slot]
    now.n_slots = max(now.n_slots, slot + 1)  # the engine may have made more
    of_tables = _weight_of_tables(franchise, slot)
    if cluster.rows_here and draw(now) * join_weight(franchise, slot, factor) < of_tables:
        join_table(franchise, labels, row, slot, members_of(franchise, now.restaurant))
    else:
        open_table(franchise, row)
        cluster.n_tables += 1
        cluster.tables_here += 1
        now.tables_here += 1
    cluster.rows_here += 1
