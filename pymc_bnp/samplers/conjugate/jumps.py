r"""Exact jumps between the two sides of a `Rivalry`: two ways to cluster one part of the data.

Each side gives a point its chance of each of the side's components, and of the *rest*: any other
cluster. A jump finds the clusters that stand for the components of side a, and moves each point by
the maximal coupling of its laws under a and b, so that only those move which must. As the coupling
is the same both ways, the jump from z to z' is accepted with chance

.. math:: \min\left(1, \frac{p(z')}{p(z)} \prod_i \frac{a_i(z_i)}{b_i(z'_i)}\right),

provided that the way back would find the components of b in the clusters that they made. That is
times the ratio for what `transfer` leaves to chance, and that of the odds of picking either side.
The logarithms of the learned factors shift by the difference of their means on the two sides.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pymc_bnp._numba.blocks import clear, copy
from pymc_bnp._numba.jit import inlined, jit, jitable
from pymc_bnp._numba.lanes import WIDTH
from pymc_bnp._numba.memory import unowned
from pymc_bnp._numba.numerics import random_key, uniform
from pymc_bnp.kernels.defaults.hyperprior import lay_out, log_prior
from pymc_bnp.samplers.conjugate.chain import (
    close_slot,
    flat_labels,
    log_joint,
    refresh_stats,
    set_hyper,
)
from pymc_bnp.samplers.conjugate.learning import Factors, log_posterior
from pymc_bnp.samplers.conjugate.transfer import (
    REST,
    UNDECIDED,
    Transfer,
    blank_transfer,
    carry_out,
)

Array = np.ndarray

N_COUNTS = 4
PICKS, TRIES, ARRIVALS, PROMISE = range(N_COUNTS)
SIZE_SHARE, SIZE_SLACK = 0.35, 2.0
"""A cluster stands for a component only if their sizes differ by less than that share and slack."""


class RivalryTable(NamedTuple):
    """Rivalries side by side. Components count from 1, and one that a side lacks has size 0."""

    starts: Array
    points: Array
    chances: Array
    """(place among ``points``, component, side)"""
    sizes: Array
    """(rivalry, side, component)"""
    anchors: Array
    """(rivalry, side, choice, component): points that show which cluster a component is."""
    shifts: Array
    """(rivalry, factor), from side 0 to side 1."""
    cards: Array
    """(rivalry, side): the odds of picking it."""
    deck: Array
    """The flat positions in ``cards``, each so many times."""
    tally: Array
    """(rivalry, side, count): the picks, those tried, those that arrived, and their promise.

    A jump's promise is the fourth root of its acceptance ratio. The mean of the ratio itself rests
    on a few lucky jumps in thousands.
    """

    def with_cards(self, cards: Array) -> "RivalryTable":
        return self._replace(cards=cards, deck=np.arange(cards.size).repeat(cards.ravel()))


@jit
def jump(chain: Any, table: RivalryTable, factors: Factors, has_gaps: Array, count: int) -> None:
    """Pick a rivalry and a side to leave so many times. The prior must be of Gibbs type.

    ``has_gaps`` marks the points whose gaps are drawn anew if they move. The atoms are left stale.
    """
    has_moved = False
    while count > 0:
        new = blank_transfer(chain, len(factors.values), table.sizes.shape[2])
        n_picks, is_accepted = _jump_once(chain, new, table, factors, has_gaps, count)
        count, has_moved = count - n_picks, has_moved or is_accepted
    if has_moved:
        set_hyper(chain, chain.hyper)


@jitable
def _jump_once(
    chain: Any, new: Transfer, table: RivalryTable, factors: Factors, has_gaps: Array, count: int
) -> tuple[int, bool]:
    """Go on until a jump is accepted. Return the number of picks, and whether one was."""
    new, table, rng = unowned(new), unowned(table), unowned(chain.rng)
    labels, sizes = unowned(flat_labels(chain)), unowned(chain.sizes)
    current = log_posterior(chain, factors)
    for pick in range(count):
        rivalry, side = divmod(table.deck[int(rng.random() * len(table.deck))], 2)
        tally, cards = table.tally[rivalry, side], table.cards[rivalry]
        tally[PICKS] += 1
        anchors = table.anchors[rivalry, :, int(rng.random() * table.anchors.shape[2])]
        before, after = table.sizes[rivalry, side], table.sizes[rivalry, 1 - side]
        if not _is_at(labels, sizes, anchors[side], before, new.slot_of):
            continue
        tally[TRIES] += 1
        n_rest, k = _line_up(chain, new, before, after)
        movers, log_ratio = _couple(chain, new, table, rivalry, side)
        if not _arrives(new, n_rest, anchors[1 - side], before, after):
            continue
        tally[ARRIVALS] += 1
        for j in range(len(new.values)):
            new.values[j] = factors.values[j] * math.exp((1 - 2 * side) * table.shifts[rivalry, j])
        lay_out(factors.layout, new.values, factors.pins, new.hyper)
        hyper_of_side_0 = new.hyper if side else chain.hyper
        log_ratio += carry_out(chain, new, movers, has_gaps, new.slots[:n_rest], hyper_of_side_0)
        log_ratio += log_joint(chain, new.hyper, new.slots[:k], new.sizes, new.stats)
        log_ratio += log_prior(factors.laws, new.values) - current
        log_ratio = log_ratio if log_ratio > -np.inf else -np.inf  # NaN too
        tally[PROMISE] += math.exp(min(log_ratio, 0.0) / 4)
        if rng.random() * cards[side] < math.exp(log_ratio) * cards[1 - side]:
            _accept(chain, new, factors, movers, has_gaps)
            return pick + 1, True
    return count, False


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
    chain: Any, new: Transfer, table: RivalryTable, rivalry: int, side: int
) -> tuple[Array, float]:
    """Draw labels, `UNDECIDED` within the rest. Return the points that move, and the log ratio."""
    labels, key = unowned(flat_labels(chain)), random_key(chain.rng)
    own = slice(table.starts[rivalry], table.starts[rivalry + 1])
    points, chances, there = table.points[own], table.chances[own], np.uint64(1 - side)
    n_movers, numerator, denominator, log_ratio = np.uint64(0), 1.0, 1.0, 0.0
    for place in range(np.uint64(len(points))):  # without branches, which would be mispredicted
        component = np.uint32(new.component_of[np.uint32(labels[np.uint32(points[place])])])
        before, after = chances[place, component, np.uint64(side)], chances[place, component, there]
        moves = uniform(key, place) * before >= after
        new.movers[n_movers], n_movers = place, n_movers + np.uint64(moves)
        numerator, denominator = numerator * before, denominator * (1.0 if moves else after)
        if min(numerator, denominator) < 1e-200:
            numerator, denominator, log_ratio = 1, 1, log_ratio + math.log(numerator / denominator)
    copy(labels, new.labels)
    movers = new.movers[:n_movers]
    for i, place in enumerate(movers):
        point = movers[i] = points[place]
        component = _draw_from_excess(chances[place], side, uniform(key, -1 - place))
        denominator *= chances[place, component, there]
        if denominator < 1e-200:
            denominator, log_ratio = 1.0, log_ratio - math.log(denominator)
        new.labels[point] = new.slot_of[component]
        new.sizes[labels[point]] -= 1
        if component != REST:
            new.sizes[new.labels[point]] += 1
    return movers, log_ratio + math.log(numerator / denominator)


@inlined
def _draw_from_excess(chances: Array, side: int, u: float) -> int:
    sign, total = 1 - 2 * side, 0.0
    for component in range(len(chances)):
        total += max(sign * (chances[component, 1] - chances[component, 0]), 0.0)
    left, chosen = u * total, REST
    for component in range(len(chances)):
        excess = max(sign * (chances[component, 1] - chances[component, 0]), 0.0)
        chosen = component if (excess > 0) & (left >= 0) else chosen
        left -= excess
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
def _accept(chain: Any, new: Transfer, factors: Factors, movers: Array, has_gaps: Array) -> None:
    for point in movers:
        for column in range(new.filled.shape[1] * has_gaps[point]):
            chain.filled[point // WIDTH, column, point % WIDTH] = new.filled[point, column]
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
