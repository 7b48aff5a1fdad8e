"""Moves of a grouped Mixture's whole tables among the clusters, with the atoms integrated out.

Row by row, a group would take very long to trade one cluster for another that is much like it.
"""

import math
from typing import Any

import numpy as np

from pymc_bnp._numba.blocks import block_length, copy
from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp._numba.lanes import WIDTH
from pymc_bnp._numba.memory import unowned
from pymc_bnp._numba.numerics import draw_index
from pymc_bnp.samplers.clumps import propose
from pymc_bnp.samplers.conjugate.chain import close_slot, flat_labels, make_room, open_slot
from pymc_bnp.samplers.franchise.state import (
    Franchise,
    borrowed,
    count_tables,
    draw,
    is_first_at_table,
    log_new_cluster,
)

Array = np.ndarray


@jit
def move_tables(chain: Any, franchise: Franchise, rows_each: float, proposals: int) -> None:
    """Draw the clusters of some tables, and if that is all of them, propose splits and merges.

    A table of ``rows_each`` points or more is always taken, and a smaller one in proportion.
    """
    franchise, labels = borrowed(franchise), flat_labels(chain)
    count_tables(franchise, labels, len(chain.slots))
    picks, places, sizes = _pick_tables(franchise, labels, rows_each)
    own, later = _table_stats(chain, franchise, picks, places)
    _draw_clusters(chain, franchise, places, sizes, own, later)
    if len(places) == franchise.now[0].n_tables > 1:
        for _ in range(proposals):
            _split_or_merge(chain, franchise, places, sizes, own[: len(places)])
    for row in range(len(labels)):
        position = picks[franchise.rows[row].table]
        labels[row] = places[position] if position >= 0 else labels[row]


@jitable
def _pick_tables(franchise: Franchise, labels: Array, rows_each: float) -> tuple[Array, ...]:
    """Return each table's position among those picked, or -1, and their slots and sizes."""
    now, picks, count = franchise.now[0], np.empty(len(labels), np.int64), 0
    places, sizes = np.empty(now.n_tables, np.int64), np.empty(now.n_tables, np.int64)
    now.mark += 1
    for row in range(len(labels)):
        if is_first_at_table(franchise, row):
            table = franchise.rows[row].table
            places[count], sizes[count] = labels[row], franchise.tables[table].n_rows
            is_picked = draw(now) * rows_each < sizes[count]
            picks[table] = count if is_picked else -1
            count += is_picked
    return picks, places[:count], sizes[:count]


@jitable
def _table_stats(
    chain: Any, franchise: Franchise, picks: Array, places: Array
) -> tuple[Array, Array]:
    """Return each picked table's statistics, and its cluster's without it or those before it."""
    family, hyper, count = chain.family, unowned(chain.hyper), len(places)
    stats = np.zeros((count + len(chain.slots), chain.stats.shape[1]))
    targets, labels = np.empty(WIDTH, np.int32), unowned(chain.labels)
    for block in range(len(labels)):
        length = block_length(chain.n, block)
        for i in range(length):
            pick = picks[franchise.rows[block * WIDTH + i].table]
            targets[i] = pick if pick >= 0 else count + labels[block, i]
        family.accumulate(hyper, stats, chain.filled[block], targets, 0, length, 1.0)
    later = np.empty((count, stats.shape[1]))
    for pick in range(count - 1, -1, -1):
        copy(stats[count + places[pick]], later[pick])
        family.combine(hyper, stats[count + places[pick]], stats[pick])
    return stats, later


@jitable
def _draw_clusters(
    chain: Any, franchise: Franchise, places: Array, sizes: Array, own: Array, later: Array
) -> None:
    # Statistics cannot be subtracted, so a cluster's are put together from those of its tables.
    family, hyper, clusters = chain.family, unowned(chain.hyper), franchise.slots
    earlier = np.zeros((len(chain.slots) + len(places), own.shape[1]))
    log_marginals, joined = np.empty(len(earlier)), np.empty(own.shape[1])
    for slot in chain.slots[: chain.k]:
        log_marginals[slot] = family.log_marginal(hyper, chain.stats[slot])
    for pick, slot in enumerate(places):
        make_room(chain, 1)
        slots, stats = unowned(chain.slots), unowned(chain.stats)
        copy(later[pick], stats[slot])
        family.combine(hyper, stats[slot], earlier[slot])
        log_marginals[slot] = family.log_marginal(hyper, stats[slot])
        chain.sizes[slot] -= sizes[pick]
        clusters[slot].n_tables -= 1
        if not clusters[slot].n_tables:
            close_slot(slots, chain.k, slot)
            chain.k -= 1
        k, log_odds = chain.k, np.empty(chain.k + 1)
        for j, other in enumerate(slots[:k]):
            copy(stats[other], joined)
            family.combine(hyper, joined, own[pick])
            log_odds[j] = math.log(clusters[other].n_tables - franchise.now[0].shared_discount)
            log_odds[j] += family.log_marginal(hyper, joined) - log_marginals[other]
        log_odds[k] = log_new_cluster(franchise, k) + family.log_marginal(hyper, own[pick])
        choice = draw_index(log_odds, draw(franchise.now[0]))
        slot = places[pick] = (
            slots[choice] if choice < k else open_slot(slots, k, chain.sizes, stats)
        )
        chain.k += choice == k
        chain.sizes[slot] += sizes[pick]
        clusters[slot].n_tables += 1
        family.combine(hyper, stats[slot], own[pick])
        family.combine(hyper, earlier[slot], own[pick])
        log_marginals[slot] = family.log_marginal(hyper, stats[slot])


@jitable
def _split_or_merge(
    chain: Any, franchise: Franchise, places: Array, sizes: Array, own: Array
) -> None:
    family, discount, rng = chain.family, franchise.now[0].shared_discount, unowned(chain.rng)
    hyper = unowned(chain.hyper)
    dealt = propose(family.combine, family.log_marginal, hyper, own, places, discount, rng)
    whole, part = places[dealt.items[0]], places[dealt.items[1]]
    is_split = whole == part
    log_odds = dealt.log_odds + log_new_cluster(franchise, chain.k if is_split else chain.k - 1)
    if not -rng.standard_exponential() < (log_odds if is_split else -log_odds):
        return
    if is_split:
        make_room(chain, 1)
        part = open_slot(chain.slots, chain.k, chain.sizes, chain.stats)
        copy(dealt.stats[1], chain.stats[part])
    else:
        close_slot(chain.slots, chain.k, part)
    chain.k += 1 if is_split else -1
    copy(dealt.stats[0 if is_split else 2], chain.stats[whole])
    for position, table in enumerate(dealt.items):
        chain.sizes[places[table]] -= sizes[table]
        places[table] = part if is_split and dealt.sides[position] else whole
        chain.sizes[places[table]] += sizes[table]
