"""Draw the labels of a block of points from their log densities under each cluster.

Log densities are in double precision, and odds in single. Each label's probabilities are within
(k + 8) 1e-7 of exact. The errors have no preferred sign.
"""

from typing import Any

import numpy as np

from pymc_bnp._numba.jit import inlined
from pymc_bnp._numba.lanes import WIDTH, exp_single, load, maximum, store, truncate, where_equal
from pymc_bnp._numba.numerics import random_bits

Array = np.ndarray

UNIFORM, NEW_ODDS = 0, 1  # the rows of ``singles``

# A choice c > 0 is slots[c - 1], 0 is a new cluster, and a negative one asks for fresh odds.
NEW = 0
SAFE_TOTAL = 1e15
TINY = 1e-25  # above the least odds that exp_single gives, which stand for 0


@inlined
def draw_uniforms(key: np.uint64, block: int, out: Array) -> None:
    half = WIDTH // 2
    for i in range(half):
        bits = random_bits(key, block * half + i)
        out[i] = _open_unit(np.int32(bits >> np.uint64(33)))
        out[half + i] = _open_unit(np.int32(bits & np.uint64(2**31 - 1)))


@inlined
def _open_unit(bits: np.int32) -> np.float32:
    return (np.float32(bits) + np.float32(0.5)) * np.float32(2.0**-31)


@inlined
def weigh(
    slots: Array,
    scores: Array,
    log_weights: Array,
    new_scores: Any,
    odds: Array,
) -> Any:
    """Fill the odds, and return the log scale that makes each point's largest 1."""
    top = new_scores
    for slot in slots:
        top = maximum(top, load(scores, slot) + log_weights[np.uint32(slot)])
    for slot in slots:
        store(odds, slot, exp_single(load(scores, slot) + log_weights[np.uint32(slot)] - top))
    return top


@inlined
def choose_afresh(slots: Array, odds: Array, singles: Array, choices: Array) -> None:
    """Choose independently of the present labels."""
    total = load(singles, NEW_ODDS)
    for slot in slots:
        total = total + load(odds, slot)
    store(choices, 0, truncate(_locate(load(singles, UNIFORM) * total, slots, odds, singles)))


@inlined
def choose_opposite(
    slots: Array,
    odds: Array,
    singles: Array,
    labels: Any,
    dither: float,
    fresh: bool,
    choices: Array,
) -> None:
    """Choose so as to change labels as often as possible.

    Lay the odds round a circle, pick a place on the present label's arc, and go half way round.
    A rotation keeps the uniform law, provided that the order of ``slots`` does not depend on the
    labels. A point whose slot is not listed starts from the arc of a new cluster.
    ``dither`` is uniform on [0, 1).
    """
    uniform, total = load(singles, UNIFORM), load(singles, NEW_ODDS)
    place = uniform * total
    for slot in slots:
        arc = load(odds, slot)
        place = where_equal(labels, slot, uniform * arc + total, place)
        total = total + arc
    # The difference falls on a coarse grid, beside which the arc of a new cluster can be small.
    # Without the dither that arc would always be rounded down.
    place = place - total * 0.5 + total * (dither * 2.0**-18)
    choice = _locate(place + (place < TINY) * total, slots, odds, singles)
    if not fresh:  # a cluster that came or went may have taken the odds out of range
        unsafe = (total < 1 / SAFE_TOTAL) + (total * -1 < -SAFE_TOTAL)
        choice = choice - unsafe * (len(slots) + 1)
    store(choices, 0, truncate(choice))


@inlined
def _locate(place: Any, slots: Array, odds: Array, singles: Array) -> Any:
    choice, cumulative = place * 0, load(singles, NEW_ODDS)
    for slot in slots:
        choice = choice + (cumulative < place)
        cumulative = cumulative + load(odds, slot)
    return choice
