r"""The weights of the shared measure and of a restaurant's, and new tables given the former.

Given the tables, the clusters get shared weights :math:`\beta \sim` Dirichlet(tables - discount,
..., c), the last being the rest. Under a Pitman-Yor prior that is their posterior, with c the
weight of a new cluster. Under any other they are auxiliary, with c = 1, and leave behind a factor
that depends on the number of tables.

With Dirichlet processes within, a restaurant's rows are then independent given its own weights,
Dirichlet(rows + concentration :math:`\beta`), and no table needs following. That is the direct
assignment of Teh and others (2006), and is what `is_conjugate` allows.
"""

import math
from typing import Any

import numpy as np

from pymc_bnp._numba.jit import inlined, jit, jitable
from pymc_bnp._numba.numerics import log_gamma_draw, reflect_log_gamma
from pymc_bnp.samplers.franchise.rows import enter
from pymc_bnp.samplers.franchise.state import (
    Franchise,
    borrowed,
    count_tables,
    draw,
    is_first_at_table,
    log_v,
    members_of,
    seat,
    sorted_by,
)

Array = np.ndarray

USUAL_TABLES = 4
"""A Pitman-Yor restaurant is likened to a Dirichlet one that opens tables as it does with these."""


@inlined
def is_conjugate(now: Any) -> bool:
    return now.discount == 0 and not math.isnan(now.shared_concentration)


@inlined
def like_concentration(now: Any) -> float:
    return now.concentration + USUAL_TABLES * now.discount


@inlined
def _shape_of_rest(now: Any, k: int) -> float:
    shape = now.shared_concentration + now.shared_discount * k
    return 1.0 if math.isnan(shape) else shape


@jitable
def draw_shared_weights(franchise: Franchise, labels: Array, n_slots: int, rng: Any) -> int:
    """Draw them given the tables, and return the number of clusters."""
    count_tables(franchise, labels, n_slots)
    now, slots, k, log_total = franchise.now[0], franchise.slots[:n_slots], 0, -np.inf
    for cluster in slots:
        if cluster.n_tables:
            cluster.log_weight = log_gamma_draw(cluster.n_tables - now.shared_discount, rng)
            k, log_total = k + 1, np.logaddexp(log_total, cluster.log_weight)
    now.log_rest = log_gamma_draw(_shape_of_rest(now, k), rng)
    log_total = np.logaddexp(log_total, now.log_rest)
    now.log_rest -= log_total
    for cluster in slots:
        cluster.log_weight -= log_total
    return k


@jitable
def log_factor_of_tables(franchise: Franchise, n_tables: int, k: int) -> float:
    """Return what the shared weights leave of the shared prior, up to a constant."""
    now = franchise.now[0]
    if not math.isnan(now.shared_concentration):
        return 0.0
    return log_v(franchise, n_tables, k) + math.lgamma(n_tables - now.shared_discount * k + 1)


@jitable
def choose_openers(
    franchise: Franchise, labels: Array, runs: Array, replay: bool
) -> tuple[float, int]:
    """Draw which of some rows `in_runs` open a table, given the shared weights, or replay that.

    Returns the choice's log importance weight, against the probability that a Dirichlet
    restaurant of `like_concentration` gives to the labels; and the number of tables.
    """
    now, rows, alike = franchise.now[0], franchise.rows, like_concentration(franchise.now[0])
    now.mark += 1
    restaurant, slot, weight, log_gain = -1, -1, 0.0, 0.0
    n_tables = tables_here = rows_here = tables_of_run = rows_of_run = 0
    for row in runs:
        if rows[row].restaurant != restaurant:
            restaurant, slot, tables_here, rows_here = rows[row].restaurant, -1, 0, 0
        if labels[row] != slot:
            slot, tables_of_run, rows_of_run = labels[row], 0, 0
            weight = math.exp(franchise.slots[slot].log_weight)
        opening = now.concentration + now.discount * tables_here
        total = rows_of_run - now.discount * tables_of_run + opening * weight
        if replay:
            opens = is_first_at_table(franchise, row)
        else:
            opens = rows[row].opens = not rows_of_run or draw(now) * total < opening * weight
        if now.discount and rows_here:
            gain = total / (rows_of_run + alike * weight) if rows_of_run else opening / alike
            log_gain += math.log(gain * (alike + rows_here) / (now.concentration + rows_here))
        rows_here, rows_of_run = rows_here + 1, rows_of_run + 1
        n_tables, tables_here = n_tables + opens, tables_here + opens
        tables_of_run += opens
    return log_gain, n_tables


@jit
def reseat(franchise: Franchise, labels: Array, n_slots: int) -> None:
    """Draw all tables given the labels and the shared weights, if `is_conjugate`."""
    franchise = borrowed(franchise)
    # A Dirichlet restaurant's runs are independent, and so need not follow one another.
    runs = sorted_by(labels, franchise.members, np.empty(n_slots, np.int64))
    choose_openers(franchise, labels, runs, False)
    seat(franchise, labels, runs)


@jit
def count_pairs(franchise: Franchise, labels: Array, n_slots: int, rng: Any) -> Array:
    """Draw the shared weights, and return all that `log_likelihood` needs to know.

    That is a row (weight, count, power) for each rising factorial: one for each cluster of a
    restaurant, and one for its total.
    """
    franchise = borrowed(franchise)
    draw_shared_weights(franchise, labels, n_slots, rng)
    terms, count = np.empty((2 * franchise.now[0].n_tables, 3)), 0
    for restaurant in range(len(franchise.starts) - 1):
        size = len(members_of(franchise, restaurant))
        if size:
            enter(franchise, labels, restaurant)
            terms[count, 0], terms[count, 1], terms[count, 2] = 1.0, size, -1.0
            count += 1
            for cluster in franchise.slots[:n_slots]:
                if cluster.rows_here > 0:
                    terms[count, 0] = math.exp(cluster.log_weight)
                    terms[count, 1], terms[count, 2] = cluster.rows_here, 1.0
                    count += 1
    return terms[:count]


@jit
def log_likelihood(terms: Array, concentration: float) -> float:
    """Return the log probability of the labels given the shared weights, if `is_conjugate`."""
    total = 0.0
    for term in terms:
        mass, count, power = concentration * term[0], term[1], term[2]
        if count < 20 or mass > 1e9:  # the first is quicker, and the second more exact
            total += power * _log_rising(mass, int(count))
        else:
            total += power * (math.lgamma(mass + count) - math.lgamma(mass))
    return total


@inlined
def _log_rising(start: float, count: int) -> float:
    product, log_product = 1.0, 0.0
    for step in range(count):
        product *= start + step
        if product > 1e100:
            product, log_product = 1.0, log_product + math.log(product)
    return log_product + math.log(product)


# A restaurant's own weights, for the blocked sweep. They need not add up to 1.


@jitable
def draw_own_weights(
    franchise: Franchise,
    labels: Array,
    members: Array,
    occupied: Array,
    log_weights: Array,
    kept: Array,
    rng: Any,
) -> float:
    """Fill in those of the occupied slots, and return the log weight of the rest."""
    now, slots = franchise.now[0], franchise.slots
    for slot in occupied:
        slots[slot].rows_here = 0
    for row in members:
        slots[labels[row]].rows_here += 1
    for slot in occupied:
        shape = slots[slot].rows_here + now.concentration * math.exp(slots[slot].log_weight)
        place = 0
        while kept[place, 0] < np.inf and kept[place, 0] != slots[slot].log_weight:
            place += 1
        if kept[place, 0] < np.inf:
            log_weights[slot] = reflect_log_gamma(kept[place, 1], shape, rng)
        else:
            log_weights[slot] = log_gamma_draw(shape, rng)
    return log_gamma_draw(now.concentration * math.exp(now.log_rest), rng)


@jitable
def keep_own_weights(
    franchise: Franchise, occupied: Array, log_weights: Array, kept: Array
) -> None:
    """List (shared, own) log weights for reflection, once the labels are drawn. Infinity ends them.

    The shared weight alone decides which are kept. To go by a cluster's age or its slot would bias
    the sweep, since those say something of its own weight.
    """
    place, least = 0, -math.log(len(kept) - 0.5)  # fewer than len(kept) can weigh so much
    for slot in occupied:
        if franchise.slots[slot].log_weight > least:
            kept[place, 0], kept[place, 1] = franchise.slots[slot].log_weight, log_weights[slot]
            place += 1
    kept[place, 0] = np.inf


@jitable
def _log_beta_draw(first: float, second: float, rng: Any) -> tuple[float, float]:
    """Return the logarithms of a beta draw and of its complement."""
    log_first, log_second = log_gamma_draw(first, rng), log_gamma_draw(second, rng)
    log_total = np.logaddexp(log_first, log_second)
    return log_first - log_total, log_second - log_total


@jitable
def break_off(
    franchise: Franchise, slot: int, k: int, log_rest: float, rng: Any
) -> tuple[float, float]:
    """Take a new cluster's weights from the rests. Return its own, and what is left of that."""
    now, cluster = franchise.now[0], franchise.slots[slot]
    taken, left = _log_beta_draw(1 - now.shared_discount, _shape_of_rest(now, k + 1), rng)
    cluster.log_weight, now.log_rest = now.log_rest + taken, now.log_rest + left
    taken, left = _log_beta_draw(
        1 + now.concentration * math.exp(cluster.log_weight),
        now.concentration * math.exp(now.log_rest),
        rng,
    )
    return log_rest + taken, log_rest + left


@jitable
def give_back(franchise: Franchise, slot: int) -> None:
    """Return the shared weight of a cluster that has closed to the rest."""
    now = franchise.now[0]
    now.log_rest = np.logaddexp(now.log_rest, franchise.slots[slot].log_weight)
