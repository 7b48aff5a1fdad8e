"""Draw the labels of a block of points from their log densities under each cluster.

Log densities are in double precision, and odds in single. Each label's probabilities are within
(k + 8) 1e-7 of exact. The sweep lists its smallest clusters first, which keeps their relative error
about as small.
"""

from typing import Any

import numpy as np

from pymc_bnp.engine.jit import inlined
from pymc_bnp.engine.lanes import WIDTH, exp_single, load, maximum, store, truncate
from pymc_bnp.engine.numerics import random_bits

UNIFORM, NEW_ODDS = 0, 1  # the rows of ``singles``

# A choice c > 0 is slots[c - 1], 0 is a new cluster, and a negative one asks for fresh odds.
NEW = 0
SAFE_TOTAL = 1e15


@inlined
def draw_uniforms(key: np.uint64, block: int, out: np.ndarray) -> None:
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
    slots: np.ndarray,
    scores: np.ndarray,
    log_weights: np.ndarray,
    new_scores: Any,
    odds: np.ndarray,
) -> Any:
    """Fill the odds, and return the log scale that makes each point's largest 1."""
    top = new_scores
    for slot in slots:
        top = maximum(top, load(scores, slot) + log_weights[np.uint32(slot)])
    for slot in slots:
        store(odds, slot, exp_single(load(scores, slot) + log_weights[np.uint32(slot)] - top))
    return top


@inlined
def choose(
    slots: np.ndarray, odds: np.ndarray, singles: np.ndarray, fresh: bool, choices: np.ndarray
) -> None:
    total = load(singles, NEW_ODDS)
    for slot in slots:
        total = total + load(odds, slot)
    threshold = load(singles, UNIFORM) * total
    choice = total * 0
    if not fresh:  # a cluster that came or went may have taken the odds out of range
        choice = ((total < 1 / SAFE_TOTAL) + (choice + SAFE_TOTAL < total)) * -(len(slots) + 1)
    cumulative = load(singles, NEW_ODDS)
    for slot in slots:
        choice = choice + (cumulative < threshold)
        cumulative = cumulative + load(odds, slot)
    store(choices, 0, truncate(choice))
