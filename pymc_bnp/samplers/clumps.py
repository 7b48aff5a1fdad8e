"""Split-merge by sequential allocation, for items that each hold many rows: tables, or groups."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pymc_bnp._numba.jit import jitable
from pymc_bnp.samplers.allocation import log_gibbs_split

Array = np.ndarray


class Proposal(NamedTuple):
    items: Array
    """The members, first the two founders. It is a split if those share a label."""
    sides: Array
    stats: Array
    """Of each side, and of both together."""
    log_odds: float
    """Of the split against the merge, over the chance of its dealing, and without `log_new`."""


@jitable
def propose(
    combine: Callable[..., None],
    log_marginal: Callable[..., float],
    hyper: Array,
    stats: Array,
    labels: Array,
    discount: float,
    rng: Any,
) -> Proposal:
    """Pick two of the items, which have ``stats``, and deal or replay their clusters' members."""
    items = _members(labels, rng)
    sides, totals = np.empty(len(items), np.int64), np.zeros((3, stats.shape[1]))
    trial, scores, gains = np.empty((2, stats.shape[1])), np.zeros(2), np.empty(2)
    is_split, log_odds, size_1 = labels[items[0]] == labels[items[1]], 0.0, 0
    for position, item in enumerate(items):
        for side in range(2):
            for j in range(stats.shape[1]):
                trial[side, j] = totals[side, j]
            combine(hyper, trial[side], stats[item])
            gains[side] = log_marginal(hyper, trial[side]) - scores[side]
        chosen = position
        if position >= 2:
            tilt = math.log((size_1 - discount) / (position - size_1 - discount))
            tilt += gains[1] - gains[0]
            if is_split:
                chosen = int(-rng.standard_exponential() < -np.logaddexp(0.0, -tilt))
            else:
                chosen = int(labels[item] == labels[items[1]])
            log_odds += np.logaddexp(0.0, -tilt if chosen else tilt)
        combine(hyper, totals[chosen], stats[item])
        sides[position], size_1 = chosen, size_1 + chosen
        scores[chosen] += gains[chosen]
    for side in range(2):
        combine(hyper, totals[2], totals[side])
    log_odds += scores[0] + scores[1] - log_marginal(hyper, totals[2])
    log_odds += log_gibbs_split(discount, len(items) - size_1, size_1)
    return Proposal(items, sides, totals, log_odds)


@jitable
def _members(labels: Array, rng: Any) -> Array:
    first = int(rng.random() * len(labels))
    second = (first + 1 + int(rng.random() * (len(labels) - 1))) % len(labels)
    items, count = np.empty(len(labels), np.int64), 2
    items[0], items[1] = first, second
    for item, label in enumerate(labels):
        is_member = label == labels[first] or label == labels[second]
        if is_member and item != first and item != second:
            place = 2 + int(rng.random() * (count - 1))
            items[count], items[place] = items[place], item
            count += 1
    return items[:count]
