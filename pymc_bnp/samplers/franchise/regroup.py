"""Moves of the groups among the restaurants, under ``across``.

Given the shared weights, a Dirichlet restaurant gives its rows' labels a Dirichlet-multinomial
probability, with the tables summed out. Single groups move under that law, and restaurants split
and merge by sequential allocation. The restaurants that changed then get new tables. The moves
come in random order, so together they are reversible, and one Metropolis step can correct them
where the prior is not `is_conjugate`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pymc_bnp._numba.family import add_up
from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp._numba.numerics import draw_index
from pymc_bnp.samplers.allocation import Allocation, log_join_of_size, log_new
from pymc_bnp.samplers.clumps import propose
from pymc_bnp.samplers.franchise.state import Franchise, borrowed, in_runs, list_members, seat
from pymc_bnp.samplers.franchise.weights import (
    choose_openers,
    draw_shared_weights,
    like_concentration,
    log_factor_of_tables,
)

Array = np.ndarray


class Blocks(NamedTuple):
    """A partition of the groups. Counts have a column for each cluster, and last their total."""

    of_group: Array
    sizes: Array
    counts: Array
    """Of each restaurant's rows."""
    group_counts: Array
    masses: Array
    """What the shared measure adds to each count."""
    changed: Array


@jit
def regroup(
    franchise: Franchise,
    labels: Array,
    n_slots: int,
    across: Allocation,
    moves: int,
    split_share: float,
    rng: Any,
) -> None:
    """Make that many moves, of which ``split_share`` are splits or merges on average."""
    franchise = borrowed(franchise)
    k = draw_shared_weights(franchise, labels, n_slots, rng)
    blocks = _count(franchise, labels, n_slots, k)
    before = blocks.of_group.copy()
    for _ in range(moves):
        if rng.random() < split_share:
            _split_or_merge(blocks, across, rng)
        else:
            _move_group(blocks, across, int(rng.random() * len(before)), rng)

    rows, count = np.empty(len(labels), np.int32), 0
    for row in range(len(labels)):
        rows[count] = row
        count += blocks.changed[franchise.rows[row].restaurant]
    rows, n_tables = rows[:count], franchise.now[0].n_tables
    runs = in_runs(franchise, labels, rows, n_slots)
    log_old, n_old = choose_openers(franchise, labels, runs, True)
    _assign(franchise, rows, blocks.of_group)
    runs = in_runs(franchise, labels, rows, n_slots)
    log_ratio, n_new = choose_openers(franchise, labels, runs, False)
    log_ratio += log_factor_of_tables(franchise, n_tables - n_old + n_new, k) - log_old
    if -rng.standard_exponential() < log_ratio - log_factor_of_tables(franchise, n_tables, k):
        seat(franchise, labels, runs)
        list_members(franchise)
    else:
        _assign(franchise, rows, before)


@jitable
def _assign(franchise: Franchise, rows: Array, restaurants: Array) -> None:
    for row in rows:
        franchise.rows[row].restaurant = restaurants[franchise.rows[row].group]


@jitable
def _count(franchise: Franchise, labels: Array, n_slots: int, k: int) -> Blocks:
    n_groups, concentration = len(franchise.starts) - 1, like_concentration(franchise.now[0])
    masses, columns, column = np.empty(k + 1), np.empty(n_slots, np.int64), 0
    for slot, cluster in enumerate(franchise.slots[:n_slots]):
        columns[slot], masses[column] = column, concentration * math.exp(cluster.log_weight)
        column += cluster.n_tables > 0
    masses[k] = concentration
    blocks = Blocks(
        np.empty(n_groups, np.int64),
        np.zeros(n_groups, np.int64),
        np.zeros((n_groups, k + 1)),
        np.zeros((n_groups, k + 1)),
        masses,
        np.zeros(n_groups, np.int64),
    )
    for row, member in enumerate(franchise.rows):
        blocks.of_group[member.group] = member.restaurant
        blocks.group_counts[member.group, columns[labels[row]]] += 1
        blocks.group_counts[member.group, k] += 1
    for group, restaurant in enumerate(blocks.of_group):
        _add(blocks.counts[restaurant], blocks.group_counts[group], 1)
        blocks.sizes[restaurant] += 1
    return blocks


@jitable
def _add(counts: Array, more: Array, sign: int) -> None:
    for column in range(len(counts)):
        counts[column] += sign * more[column]


@jitable
def _log_predictive(masses: Array, counts: Array, more: Array) -> float:
    """Return the log probability of further labels in a restaurant."""
    total = 0.0
    for column in range(len(masses)):
        if more[column]:
            mass = masses[column] + counts[column]
            term = math.lgamma(mass + more[column]) - math.lgamma(mass)
            total += term if column < len(masses) - 1 else -term
    return total


@jitable
def _shift(blocks: Blocks, group: int, restaurant: int) -> None:
    old = blocks.of_group[group]
    if restaurant != old:
        _add(blocks.counts[old], blocks.group_counts[group], -1)
        _add(blocks.counts[restaurant], blocks.group_counts[group], 1)
        blocks.sizes[old] -= 1
        blocks.sizes[restaurant] += 1
        blocks.of_group[group], blocks.changed[old], blocks.changed[restaurant] = restaurant, 1, 1


@jitable
def _listed(sizes: Array) -> tuple[Array, int]:
    """Return the occupied restaurants followed by an empty one, and how many are occupied."""
    restaurants, count, empty = np.empty(len(sizes) + 1, np.int64), 0, -1
    for restaurant, size in enumerate(sizes):
        restaurants[count], empty = restaurant, empty if size else restaurant
        count += size > 0
    restaurants[count] = empty
    return restaurants, count


@jitable
def _move_group(blocks: Blocks, across: Allocation, group: int, rng: Any) -> None:
    own, more = blocks.of_group[group], blocks.group_counts[group]
    _add(blocks.counts[own], more, -1)
    blocks.sizes[own] -= 1
    restaurants, count = _listed(blocks.sizes)
    restaurants[count] = restaurants[count] if blocks.sizes[own] else own
    log_odds = np.empty(count + 1)
    for position, restaurant in enumerate(restaurants[: count + 1]):
        size = blocks.sizes[restaurant]
        log_odds[position] = log_join_of_size(across, size) if size else log_new(across, count)
        log_odds[position] += _log_predictive(blocks.masses, blocks.counts[restaurant], more)
    _add(blocks.counts[own], more, 1)
    blocks.sizes[own] += 1
    _shift(blocks, group, restaurants[draw_index(log_odds, rng.random())])


@jitable
def _log_marginal(masses: Array, counts: Array) -> float:
    return _log_predictive(masses, np.zeros_like(counts), counts)


@jitable
def _split_or_merge(blocks: Blocks, across: Allocation, rng: Any) -> None:
    of_group, counts = blocks.of_group, blocks.group_counts
    dealt = propose(add_up, _log_marginal, blocks.masses, counts, of_group, across.discount, rng)
    whole, is_split = of_group[dealt.items[0]], of_group[dealt.items[0]] == of_group[dealt.items[1]]
    restaurants, count = _listed(blocks.sizes)
    log_odds = dealt.log_odds + log_new(across, count if is_split else count - 1)
    if -rng.standard_exponential() < (log_odds if is_split else -log_odds):
        for position, group in enumerate(dealt.items):
            _shift(
                blocks, group, restaurants[count] if is_split and dealt.sides[position] else whole
            )
