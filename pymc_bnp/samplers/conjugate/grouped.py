"""The sweeps of a Mixture whose points are sorted by group, and a move of whole tables."""

import math
from typing import Any

import numpy as np

from pymc_bnp._numba.blocks import block_length, copy
from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp._numba.lanes import WIDTH, load, store
from pymc_bnp._numba.memory import unowned
from pymc_bnp._numba.numerics import draw_index, exp, random_key
from pymc_bnp._numba.odds import weigh
from pymc_bnp.samplers.conjugate.chain import (
    close_slot,
    fill_gaps,
    flat_labels,
    found_cluster,
    make_room,
    open_slot,
    refresh_stats,
)
from pymc_bnp.samplers.conjugate.split_merge import split_merge
from pymc_bnp.samplers.conjugate.sweep import draw_labels, renew_atoms
from pymc_bnp.samplers.franchise.rows import join_weight, leave, new_table_weights, sit
from pymc_bnp.samplers.franchise.state import (
    Franchise,
    borrowed,
    count_tables,
    draw,
    is_first_at_table,
    log_new_cluster,
    members_of,
)
from pymc_bnp.samplers.franchise.weights import draw_own_weights, draw_shared_weights, reseat

Array = np.ndarray


@jit
def blocked_sweep(chain: Any, franchise: Franchise, group_sizes: Array, repeats: int) -> None:
    """Run the default sweep under each restaurant's own weights. The prior `is_conjugate`."""
    franchise, labels, rng = borrowed(franchise), unowned(flat_labels(chain)), unowned(chain.rng)
    draw_shared_weights(franchise, labels, len(chain.slots), rng)
    for repeat in range(repeats):
        renew_atoms(chain, repeat > 0)
        key = random_key(rng)
        for restaurant in range(len(group_sizes)):
            members, position, log_rest = members_of(franchise, restaurant), 0, 0.0
            if len(members):
                occupied, log_weights = unowned(chain.slots)[: chain.k], unowned(chain.log_weights)
                log_rest = draw_own_weights(franchise, labels, members, occupied, log_weights, rng)
            while position < len(members):
                start = np.int64(members[position])
                size = group_sizes[franchise.rows[start].group]
                log_rest = draw_labels(chain, franchise, key, start, start + size, log_rest)
                position += size
        fill_gaps(chain)
        refresh_stats(chain)
    reseat(franchise, labels, len(chain.slots))


@jit
def collapsed_sweep(chain: Any, franchise: Franchise, repeats: int) -> None:
    """Draw the atoms, then each point's table in turn. It serves any prior."""
    franchise = borrowed(franchise)
    count_tables(franchise, flat_labels(chain), len(chain.slots))
    for repeat in range(repeats):
        renew_atoms(chain, repeat > 0)
        position = np.int64(0)
        while position < chain.n:
            make_room(chain, 1)
            position = _seat_while_room(chain, franchise, position)
        fill_gaps(chain)
        refresh_stats(chain)


@jitable
def _seat_while_room(chain: Any, franchise: Franchise, first: int) -> int:
    family, hyper, x = chain.family, unowned(chain.hyper), unowned(chain.x)
    labels, slots, sizes = unowned(flat_labels(chain)), unowned(chain.slots), unowned(chain.sizes)
    atoms, scores, odds = unowned(chain.atoms), unowned(chain.scores), unowned(chain.odds)
    prior_scores, k, scored = unowned(chain.log_prior_predictive), chain.k, -1
    unweighted, totals, log_odds_new = (
        np.zeros(len(slots)),
        np.empty(len(slots)),
        np.empty((1, WIDTH)),
    )
    for position in range(first, chain.n):
        if k == len(slots):
            return position
        row = franchise.members[position]
        block, i = row // WIDTH, row % WIDTH
        leave(franchise, labels, row)
        sizes[labels[row]] -= 1
        if not sizes[labels[row]]:
            close_slot(slots, k, labels[row])
            k, chain.k, scored = k - 1, k - 1, -1
        if block != scored:
            family.log_densities(hyper, atoms, slots[:k], x[block], scores)
            top = weigh(slots[:k], scores, unweighted, load(prior_scores, block) - np.inf, odds)
            store(log_odds_new, 0, load(prior_scores, block) - top)
            scored = block
        weight_new, factor = new_table_weights(franchise, k)
        total, choice = 0.0, 0
        for j in range(k):
            total = totals[j] = total + join_weight(franchise, slots[j], factor) * odds[slots[j], i]
        level = draw(franchise.now[0]) * (total + weight_new * exp(min(log_odds_new[0, i], 600.0)))
        for j in range(k):
            choice += totals[j] <= level
        if choice < k:
            labels[row] = slots[choice]
            sizes[labels[row]] += 1
        else:
            found_cluster(chain, block, i)
            k, chain.k, scored = k + 1, k + 1, -1
        sit(franchise, labels, row, labels[row], factor)
    return chain.n


@jit
def split_merge_groups(
    chain: Any, franchise: Franchise, patience: int, margin: float, proposals: int
) -> int:
    return split_merge(chain, borrowed(franchise), patience, margin, proposals)


@jit
def move_tables(chain: Any, franchise: Franchise, rows_each: float) -> None:
    """Draw the clusters of some whole tables, with the atoms integrated out.

    A table of ``rows_each`` points or more is always taken, and a smaller one in proportion.
    """
    franchise, labels = borrowed(franchise), flat_labels(chain)
    count_tables(franchise, labels, len(chain.slots))
    picks, places, sizes = _pick_tables(franchise, labels, rows_each)
    own, later = _table_stats(chain, franchise, picks, places)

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
