r"""Exact jumps between the two sides of a `Rivalry`: two ways to cluster one part of the data.

Each side gives a point its chance of each of the side's components, and of the *rest*: any other
cluster. A jump finds the clusters that stand for the components of side a, and moves each point by
the maximal coupling of its laws under a and b, so that only those move which must. As the coupling
is the same both ways, the jump from z to z' is accepted with chance

.. math:: \min\left(1, \frac{p(z')}{p(z)} \prod_i \frac{a_i(z_i)}{b_i(z'_i)}\right),

provided that the way back would find the components of b in the clusters that they made. Within
the rest, a point that comes or goes has its predictive probabilities, given the points that stay.
The logarithms of the learned factors shift by the difference of their means on the two sides.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pymc_bnp._numba.blocks import clear, copy, gather
from pymc_bnp._numba.jit import inlined, jit, jitable
from pymc_bnp._numba.memory import MOST_AT_ONCE, unowned
from pymc_bnp._numba.numerics import draw_index, random_key, uniform
from pymc_bnp.kernels.defaults.hyperprior import lay_out, log_prior
from pymc_bnp.samplers.conjugate.chain import (
    close_slot,
    flat_labels,
    log_joint,
    make_room,
    refresh_stats,
    set_hyper,
)
from pymc_bnp.samplers.conjugate.learning import Factors, log_posterior

Array = np.ndarray

REST, UNDECIDED = 0, -1
PICKS, TRIES, CHANCES = range(3)
SIZE_SHARE, SIZE_SLACK = 0.35, 2.0
"""A cluster stands for a component only if their sizes differ by less than that share and slack."""


class RivalryTable(NamedTuple):
    """Rivalries side by side. Components count from 1, and one that a side lacks has size 0."""

    starts: Array
    points: Array
    chances: Array
    """(place among ``points``, side, component)"""
    sizes: Array
    """(rivalry, side, component)"""
    anchors: Array
    """(rivalry, side, choice, component): points that show which cluster a component is."""
    shifts: Array
    """(rivalry, factor), from side 0 to side 1."""
    deck: Array
    """The rivalries, each as often as it should be picked."""
    tally: Array
    """How often each was picked and then tried, and the sum of its acceptance chances."""


class Transfer(NamedTuple):
    labels: Array
    sizes: Array
    stats: Array
    hyper: Array
    values: Array
    slots: Array
    """Those of the rest, and then those of the components."""
    slot_of: Array
    component_of: Array
    movers: Array
    batch: Array
    batch_labels: Array
    scores: Array


@jit
def jump(chain: Any, jumps: RivalryTable, factors: Factors, count: int) -> None:
    """Pick a rivalry and a direction so many times. The prior must be of Gibbs type."""
    rng, width, has_moved = chain.rng, jumps.sizes.shape[2], False
    current, new = log_posterior(chain, factors), _blank(chain, factors, width)
    for _ in range(count):
        rivalry, side = jumps.deck[int(rng.random() * len(jumps.deck))], int(rng.random() * 2)
        jumps.tally[rivalry, PICKS] += 1
        anchors = unowned(jumps.anchors)[rivalry, :, int(rng.random() * jumps.anchors.shape[2])]
        sizes = unowned(jumps.sizes)[rivalry]
        if not _is_at(flat_labels(chain), chain.sizes, anchors[side], sizes[side], new.slot_of):
            continue
        jumps.tally[rivalry, TRIES] += 1
        n_rest, k = _line_up(chain, new, sizes[side], sizes[1 - side])
        n_movers, log_ratio = _couple(chain, new, jumps, rivalry, side)
        if not _arrives(new, n_rest, anchors[1 - side], sizes[side], sizes[1 - side]):
            continue
        for j in range(len(new.values)):
            new.values[j] = factors.values[j] * math.exp((1 - 2 * side) * jumps.shifts[rivalry, j])
        lay_out(factors.layout, new.values, factors.pins, new.hyper)
        log_ratio += _move(chain, new, new.hyper if side else chain.hyper, n_rest, n_movers)
        if not log_ratio > -np.inf:
            continue
        proposed = log_joint(chain, new.hyper, new.slots[:k], new.sizes, new.stats)
        proposed += log_prior(factors.laws, new.values)
        chance = math.exp(min(proposed - current + log_ratio, 0.0))
        jumps.tally[rivalry, CHANCES] += chance
        if rng.random() < chance:
            _accept(chain, new, factors)
            current, new = log_posterior(chain, factors), _blank(chain, factors, width)
            has_moved = True
    if has_moved:
        set_hyper(chain, chain.hyper)


@jitable
def _blank(chain: Any, factors: Factors, width: int) -> Transfer:
    make_room(chain, width)
    room = len(chain.slots)
    hyper = np.empty(len(chain.hyper))
    copy(chain.hyper, hyper)
    return Transfer(
        np.empty(chain.n, np.int32),
        np.empty(room, np.int64),
        np.empty((room, chain.stats.shape[1])),
        hyper,
        np.empty(len(factors.values)),
        np.empty(room, np.int32),
        np.empty(width, np.int32),
        np.empty(room, np.int32),
        np.empty(chain.n, np.int32),
        np.empty((chain.x.shape[1], MOST_AT_ONCE)),
        np.empty(MOST_AT_ONCE, np.int32),
        np.empty((room, MOST_AT_ONCE)),
    )


@inlined
def _fits(size: int, expected: float) -> bool:
    return abs(size - expected) < SIZE_SHARE * expected + SIZE_SLACK


@inlined
def _is_at(labels: Array, sizes: Array, anchors: Array, expected: Array, slot_of: Array) -> bool:
    """Find each component's cluster, and tell whether they are all distinct and of a fit size."""
    for component in range(1, len(expected)):
        slot_of[component] = UNDECIDED
        if expected[component]:
            slot = slot_of[component] = labels[anchors[component]]
            if not _fits(sizes[slot], expected[component]):
                return False
            for other in range(1, component):
                if slot_of[other] == slot:
                    return False
    return True


@jitable
def _line_up(chain: Any, new: Transfer, before: Array, after: Array) -> tuple[int, int]:
    """Give slots to newborn components. Return the size of the rest, and the new number in all."""
    n_open = chain.k
    copy(chain.sizes, new.sizes)
    clear(new.component_of)
    new.slot_of[REST] = UNDECIDED
    for component in range(1, len(before)):
        if after[component] and not before[component]:
            new.slot_of[component], n_open = chain.slots[n_open], n_open + 1
            new.sizes[new.slot_of[component]] = 0
        if after[component] or before[component]:
            new.component_of[new.slot_of[component]] = component
    n_rest = 0
    for slot in chain.slots[: chain.k]:
        if new.component_of[slot] == REST:
            new.slots[n_rest], n_rest = slot, n_rest + 1
    k = n_rest
    for component in range(1, len(after)):
        if after[component]:
            new.slots[k], k = new.slot_of[component], k + 1
    return n_rest, k


@jitable
def _couple(
    chain: Any, new: Transfer, jumps: RivalryTable, rivalry: int, side: int
) -> tuple[int, float]:
    """Draw labels, `UNDECIDED` within the rest. Return the movers' number, and the log ratio."""
    labels, key, chances = unowned(flat_labels(chain)), random_key(chain.rng), jumps.chances
    copy(labels, new.labels)
    n_movers, ratio, log_ratio = 0, 1.0, 0.0
    for place in range(jumps.starts[rivalry], jumps.starts[rivalry + 1]):
        point = jumps.points[place]
        component = new.component_of[labels[point]]
        before, after = chances[place, side, component], chances[place, 1 - side, component]
        if uniform(key, place) * before >= after:
            component = _draw_from_excess(unowned(chances)[place], side, uniform(key, -1 - place))
            after, new.labels[point] = chances[place, 1 - side, component], new.slot_of[component]
            new.movers[n_movers], n_movers = point, n_movers + 1
            new.sizes[labels[point]] -= 1
            if component != REST:
                new.sizes[new.labels[point]] += 1
        ratio *= before / after
        if not 1e-200 < ratio < 1e200:
            ratio, log_ratio = 1.0, log_ratio + math.log(ratio)
    return n_movers, log_ratio + math.log(ratio)


@inlined
def _draw_from_excess(chances: Array, side: int, u: float) -> int:
    total = 0.0
    for component in range(chances.shape[1]):
        total += max(chances[1 - side, component] - chances[side, component], 0.0)
    left, chosen = u * total, REST
    for component in range(chances.shape[1]):
        excess = chances[1 - side, component] - chances[side, component]
        if excess > 0 and left >= 0:
            left, chosen = left - excess, component
    return chosen


@jitable
def _arrives(new: Transfer, n_rest: int, anchors: Array, before: Array, after: Array) -> bool:
    """Tell whether the way back is open."""
    for component in range(1, len(after)):
        slot = new.slot_of[component]
        if after[component]:
            is_anchored = new.labels[anchors[component]] == slot
            if not (is_anchored and _fits(new.sizes[slot], after[component])):
                return False
        elif before[component] and new.sizes[slot]:
            return False
    is_kept = True
    for slot in new.slots[:n_rest]:
        is_kept &= new.sizes[slot] > 0
    return is_kept


@jitable
def _move(chain: Any, new: Transfer, hyper: Array, n_rest: int, n_movers: int) -> float:
    """Work out the new statistics. Return the log ratio of the dealing within the rest.

    Both directions deal under the same ``hyper``.
    """
    labels, movers = flat_labels(chain), unowned(new.movers)[:n_movers]
    for slot in new.slot_of:
        if slot != UNDECIDED:
            clear(new.stats[slot])
    for slot in chain.slots[: chain.k]:
        copy(chain.stats[slot], new.stats[slot])
    _accumulate(chain, new, movers, labels, -1.0)
    n_crossing = 0
    for place in range(n_movers):
        point = movers[place]
        if new.labels[point] == UNDECIDED or new.component_of[labels[point]] == REST:
            movers[place], movers[n_crossing] = movers[n_crossing], point
            n_crossing += 1
    if n_crossing and not n_rest:
        return -np.inf
    log_ratio = 0.0
    for start in range(0, n_crossing, MOST_AT_ONCE):
        batch = movers[start : min(start + MOST_AT_ONCE, n_crossing)]
        log_ratio += _deal_within_rest(chain, new, hyper, new.slots[:n_rest], batch)
    for point in movers[:n_crossing]:
        new.sizes[new.labels[point]] += new.component_of[new.labels[point]] == REST
    _accumulate(chain, new, movers, new.labels, 1.0)
    return log_ratio


@jitable
def _accumulate(chain: Any, new: Transfer, points: Array, labels: Array, weight: float) -> None:
    for start in range(0, len(points), MOST_AT_ONCE):
        batch = points[start : start + MOST_AT_ONCE]
        gather(chain.filled, batch, new.batch)
        for i in range(len(batch)):
            new.batch_labels[i] = labels[batch[i]]
        own = new.stats, new.batch, new.batch_labels
        chain.family.accumulate(chain.hyper, *own, 0, len(batch), weight)


@jitable
def _deal_within_rest(chain: Any, new: Transfer, hyper: Array, rest: Array, points: Array) -> float:
    """Seat the points that join the rest, and find how those that leave it would come back."""
    labels, scores, log_weights = flat_labels(chain), unowned(new.scores), np.empty(len(rest))
    gather(chain.filled, points, new.batch)
    for slot in rest:
        chain.family.log_predictive(hyper, new.stats[slot], new.batch, scores[slot, : len(points)])
        log_size = math.log(new.sizes[slot])
        for i in range(len(points)):
            scores[slot, i] += log_size
    log_ratio = 0.0
    for i, point in enumerate(points):
        top = -np.inf
        for position, slot in enumerate(rest):
            log_weights[position], top = scores[slot, i], max(top, scores[slot, i])
        drawn = rest[draw_index(log_weights, chain.rng.random())]
        log_total = top + math.log(log_weights[-1])
        if new.labels[point] == UNDECIDED:
            new.labels[point] = drawn
            log_ratio -= scores[drawn, i] - log_total
        else:
            log_ratio += scores[labels[point], i] - log_total
    return log_ratio


@jitable
def _accept(chain: Any, new: Transfer, factors: Factors) -> None:
    copy(new.labels, flat_labels(chain))
    copy(new.sizes, chain.sizes)
    for slot in new.slot_of:  # the newborn are the first free slots, in order
        chain.k += slot == chain.slots[chain.k]
    for slot in new.slot_of:
        if slot != UNDECIDED and not chain.sizes[slot]:
            close_slot(chain.slots, chain.k, slot)
            chain.k -= 1
    refresh_stats(chain)
    if len(new.values):
        copy(new.values, factors.values)
        copy(new.hyper, chain.hyper)
