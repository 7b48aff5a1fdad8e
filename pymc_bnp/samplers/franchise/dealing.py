"""The prior's part in a split or a merge, whose members are dealt one by one to two sides.

In the order of dealing, some members are the first of their table. A split or a merge keeps those,
and sums over where the others sit. A first member then picks a side by the sides' tables, and any
other by the sides' rows in its own restaurant. The two weights add up to that of the merged
cluster, so the dealing follows the prior exactly, however many groups there are.
"""

import math

import numpy as np

from pymc_bnp._numba.jit import inlined, jitable
from pymc_bnp._numba.numerics import exp
from pymc_bnp.samplers.franchise.state import (
    Franchise,
    borrowed,
    draw,
    in_runs,
    is_first_at_table,
    log_new_cluster,
    seat,
)

Array = np.ndarray


@jitable
def start_dealing(franchise: Franchise, first: int, second: int) -> None:
    """Deal the two founders. If they share a table, no split is possible."""
    now = franchise.now[0]
    now.mark, now.tables_0, now.tables_1, now.odds, now.log_odds = now.mark + 1, 0, 0, 1.0, 0.0
    for side in range(2):
        founder = second if side else first
        deal(franchise, founder, side, side_weights(franchise, founder)[side])


@inlined
def side_weights(franchise: Franchise, row: int) -> tuple[float, float]:
    """Return the next member's prior weights for the sides, over that for the merged cluster."""
    now, sides, member = franchise.now[0], franchise.sides, franchise.rows[row]
    member.opens = is_first_at_table(franchise, row)
    here_0, here_1 = sides[2 * member.restaurant], sides[2 * member.restaurant + 1]
    if here_0.mark != now.mark:
        here_0.mark, here_0.weight, here_1.weight = now.mark, 0.0, 0.0
    if member.opens:
        weight_0, weight_1 = _served(now, now.tables_0), _served(now, now.tables_1)
        merged = _served(now, now.tables_0 + now.tables_1)
    else:
        weight_0, weight_1 = here_0.weight, here_1.weight
        merged = weight_0 + weight_1
    return weight_0 / merged, weight_1 / merged


@inlined
def _served(now: np.record, n_tables: int) -> float:
    return n_tables - now.shared_discount if n_tables else 1.0


@inlined
def deal(franchise: Franchise, row: int, side: int, weight: float) -> None:
    """Give a member to a side, whose weight `side_weights` has just returned."""
    now, member = franchise.now[0], franchise.rows[row]
    franchise.sides[2 * member.restaurant + side].weight += 1 - now.discount * member.opens
    now.tables_0 += member.opens * (1 - side)
    now.tables_1 += member.opens * side
    now.odds *= weight
    if not 1e-100 < now.odds < 1e100:
        now.odds, now.log_odds = 1.0, now.log_odds + math.log(now.odds)


@jitable
def deal_all(franchise: Franchise, rows: Array, scores: Array, sides: Array, replay: bool) -> float:
    """Draw or replay the ``sides`` of the next rows, and return the log probability of that.

    ``scores`` are their (side, row) log likelihoods.
    """
    now, log_probability, probability = franchise.now[0], 0.0, 1.0
    for i in range(len(sides)):
        weight_0, weight_1 = side_weights(franchise, rows[i])
        gain = scores[1, i] - scores[0, i]
        odds_1 = weight_1 * exp(min(gain, 200.0) if gain > -200.0 else -200.0)  # NaN too
        total = weight_0 + odds_1
        if not replay:
            sides[i] = draw(now) * total < odds_1
        deal(franchise, rows[i], sides[i], weight_1 if sides[i] else weight_0)
        probability *= (odds_1 if sides[i] else weight_0) / total
        if probability < 1e-100:
            log_probability, probability = log_probability + math.log(probability), 1.0
    return log_probability + math.log(probability)


@jitable
def log_odds_dealt(franchise: Franchise, k: int) -> float:
    """Return the log prior odds of the split so far, against k clusters with the two merged."""
    now = franchise.now[0]
    return now.log_odds + math.log(now.odds) + log_new_cluster(franchise, k)


@jitable
def log_odds_of_sides(franchise: Franchise, k: int, rows: Array, sides: Array) -> float:
    """Deal all the members, founders first, to the given sides, and return `log_odds_dealt`."""
    franchise = borrowed(franchise)
    start_dealing(franchise, rows[0], rows[1])
    for i in range(2, len(rows)):
        deal(franchise, rows[i], sides[i], side_weights(franchise, rows[i])[sides[i]])
    return log_odds_dealt(franchise, k)


@jitable
def seat_dealt(franchise: Franchise, labels: Array, dealt: Array, n_slots: int) -> None:
    """Finish an accepted split or merge, once the members have their new labels."""
    seat(franchise, labels, in_runs(franchise, labels, dealt, n_slots))
