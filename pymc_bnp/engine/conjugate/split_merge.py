"""Split-merge moves by sequential allocation (Dahl and Newcomb, 2022), in growing batches.

Two points are picked. If they share a cluster, each founds one side of a split, and the other
members are dealt to the sides with their predictive probabilities. If not, their clusters are
merged, and the same dealing is replayed for the probability of the reverse split. A side's
predictive density changes little once it holds many points, so members are dealt in batches
that grow with the number already dealt, which vectorises.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pymc_bnp.engine.conjugate.chain import (
    clear,
    close_slot,
    copy,
    flat_labels,
    make_room,
    open_slot,
)
from pymc_bnp.engine.jit import inlined, jit, jitable
from pymc_bnp.engine.lanes import WIDTH, unowned
from pymc_bnp.engine.numerics import exp, random_key, uniform
from pymc_bnp.engine.urn import (
    log_block_cohesion,
    log_new_weight,
    log_size_cohesion,
)

BATCH_GROWTH = 0.3
MAX_BATCH = 256
MERGED = 2  # the row of Workspace.stats after those of the two sides


class Workspace(NamedTuple):
    members: np.ndarray
    dealt: np.ndarray
    """The members in the order of dealing, the two founders first."""
    sides: np.ndarray
    stats: np.ndarray
    batch: np.ndarray
    scores: np.ndarray


@jit
def split_merge(chain: Any, proposals: int) -> int:
    """Make that many proposals, and return how many were accepted."""
    n, rng = chain.n, chain.rng
    work = Workspace(
        chain.line[0],
        chain.line[1],
        chain.line[2],
        np.empty((3, chain.stats.shape[1])),
        np.empty((chain.x.shape[1], MAX_BATCH)),
        np.empty((2, MAX_BATCH)),
    )
    labels = flat_labels(chain)
    accepted = 0
    for _ in range(proposals if n > 1 else 0):
        i, j = int(rng.random() * n), int(rng.random() * (n - 1))
        j += j >= i
        log_u = -rng.standard_exponential()
        if labels[i] == labels[j]:
            accepted += _try_split(chain, work, labels, i, j, log_u)
        else:
            accepted += _try_merge(chain, work, labels, i, j, log_u)
    return accepted


@jitable
def _try_split(
    chain: Any, work: Workspace, labels: np.ndarray, i: int, j: int, log_u: float
) -> bool:
    whole, dealt, sides = labels[i], work.dealt, work.sides
    size = _line_up(work, labels, i, j, chain.rng)
    log_proposal = _deal(chain, work, size, False, -np.inf)
    n_moved = 0
    for position in range(size):
        n_moved += sides[position]
    copy(chain.stats[whole], work.stats[MERGED])
    log_ratio = _log_split_ratio(chain, work, chain.k, size - n_moved, n_moved)
    if not log_u < log_ratio - log_proposal:
        return False
    make_room(chain, 1)
    part = open_slot(chain.slots, chain.k, chain.sizes, chain.stats)
    chain.k += 1
    for position in range(size):
        labels[dealt[position]] = part if sides[position] else whole
    chain.sizes[whole], chain.sizes[part] = size - n_moved, n_moved
    copy(work.stats[0], chain.stats[whole])
    copy(work.stats[1], chain.stats[part])
    return True


@jitable
def _try_merge(
    chain: Any, work: Workspace, labels: np.ndarray, i: int, j: int, log_u: float
) -> bool:
    family, sizes, stats = chain.family, chain.sizes, chain.stats
    dealt, whole, part = work.dealt, labels[i], labels[j]
    copy(stats[whole], work.stats[0])
    copy(stats[part], work.stats[1])
    copy(stats[whole], work.stats[MERGED])
    family.combine(chain.hyper, work.stats[MERGED], stats[part])
    size = sizes[whole] + sizes[part]
    if chain.urn.by_members:
        _line_up_with_sides(work, labels, i, j, chain.rng)
    least_log_proposal = log_u + _log_split_ratio(
        chain, work, chain.k - 1, sizes[whole], sizes[part]
    )
    if least_log_proposal > 0:  # clusters far apart end here, before any pass over their points
        return False
    _line_up_with_sides(work, labels, i, j, chain.rng)
    if not _deal(chain, work, size, True, least_log_proposal) > least_log_proposal:
        return False
    for position in range(size):
        labels[dealt[position]] = whole
    sizes[whole] = size
    copy(work.stats[MERGED], stats[whole])
    close_slot(chain.slots, chain.k, part)
    chain.k -= 1
    return True


@jitable
def _log_split_ratio(chain: Any, work: Workspace, k: int, size_0: int, size_1: int) -> float:
    """Return the log posterior odds of the split against the merged state, which has k clusters."""
    family, urn, stats = chain.family, chain.urn, work.stats
    log_ratio = log_new_weight(urn, k) - family.log_marginal(chain.hyper, stats[MERGED])
    for side in range(2):
        log_ratio += family.log_marginal(chain.hyper, stats[side])
    if not urn.by_members:
        apart = log_size_cohesion(urn, size_0) + log_size_cohesion(urn, size_1)
        return log_ratio + apart - log_size_cohesion(urn, size_0 + size_1)
    by_side, ends = np.empty(size_0 + size_1, np.int64), np.array((0, size_0))
    for position in range(size_0 + size_1):
        side = work.sides[position]
        by_side[ends[side]] = work.dealt[position]
        ends[side] += 1
    apart = log_block_cohesion(urn, by_side[:size_0])
    apart += log_block_cohesion(urn, by_side[size_0:])
    return log_ratio + apart - log_block_cohesion(urn, by_side)


@jitable
def _line_up(work: Workspace, labels: np.ndarray, i: int, j: int, rng: np.random.Generator) -> int:
    """Put the points in the clusters of i and j in an order that ignores their labels."""
    members, dealt = work.members, work.dealt
    one, other, count = labels[i], labels[j], 0
    labels[i] = labels[j] = -1
    for point in range(len(labels)):
        members[np.uint64(count)] = point
        count += (labels[point] == one) | (labels[point] == other)
    labels[i], labels[j] = one, other
    dealt[0], dealt[1] = i, j
    # Strides near the golden section spread evenly over sorted data, and cost less than a shuffle.
    position, stride = int(rng.random() * count), int((0.57 + 0.1 * rng.random()) * count)
    while count and math.gcd(stride, count) != 1:
        stride += 1
    for turn in range(count):
        dealt[np.uint64(2 + turn)] = members[np.uint64(position)]
        position += stride
        position -= count if position >= count else 0
    return count + 2


@jitable
def _line_up_with_sides(
    work: Workspace, labels: np.ndarray, i: int, j: int, rng: np.random.Generator
) -> None:
    dealt, sides, part = work.dealt, work.sides, labels[j]
    for position in range(_line_up(work, labels, i, j, rng)):
        sides[position] = labels[np.uint64(dealt[position])] == part


@jitable
def _deal(chain: Any, work: Workspace, size: int, replay: bool, give_up_below: float) -> float:
    """Draw ``work.sides``, or replay them, and return their log probability."""
    family, key = chain.family, random_key(chain.rng)
    discount = 0.0 if math.isnan(chain.urn.discount) else chain.urn.discount
    hyper, x, dealt = unowned(chain.hyper), unowned(chain.filled), unowned(work.dealt)
    stats, batch, scores = unowned(work.stats), unowned(work.batch), unowned(work.scores)
    sides = unowned(work.sides)
    clear(stats[0])
    clear(stats[1])
    sides[0], sides[1] = 0, 1
    _gather(x, dealt[:2], batch)
    family.accumulate(hyper, stats, batch, sides, 0, 2, 1.0)
    done, size_1, log_probability = 2, 1, 0.0
    while done < size and log_probability > give_up_below:
        length = min(1 + int(BATCH_GROWTH * done), MAX_BATCH, size - done)
        _gather(x, dealt[done : done + length], batch)
        for side in range(2):
            family.log_predictive(hyper, stats[side], batch, scores[side, :length])
        log_prior_odds = math.log((size_1 - discount) / (done - size_1 - discount))
        chosen = sides[done : done + length]
        log_probability += _deal_batch(scores, log_prior_odds, chosen, replay, key, done)
        family.accumulate(hyper, stats, batch, chosen, 0, length, 1.0)
        for side in chosen:
            size_1 += side
        done += length
    return log_probability


@inlined
def _gather(x: np.ndarray, points: np.ndarray, batch: np.ndarray) -> None:
    width = np.uint64(WIDTH)
    for column in range(len(batch)):
        for position in range(len(points)):
            point = np.uint64(points[position])
            batch[column, position] = x[point // width, column, point % width]


@inlined
def _deal_batch(
    scores: np.ndarray,
    log_prior_odds: float,
    sides: np.ndarray,
    replay: bool,
    key: np.uint64,
    start: int,
) -> float:
    log_numerator, denominator = 0.0, 1.0
    for i in range(len(sides)):
        log_odds = scores[1, i] - scores[0, i] + log_prior_odds
        log_odds = min(log_odds, 700.0) if log_odds > -700.0 else -700.0  # NaN too
        total = 1 + exp(-abs(log_odds))
        if not replay:
            sides[i] = (uniform(key, start + i) * total < 1) == (log_odds > 0)
        log_numerator += min(log_odds if sides[i] else -log_odds, 0.0)
        denominator *= total
    return log_numerator - math.log(denominator)
