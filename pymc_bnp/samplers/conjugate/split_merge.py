r"""Split-merge moves by sequential allocation (Dahl and Newcomb, 2022), with early stopping.

Two points are picked. If they share a cluster, each founds one side of a split, and the other
members are dealt to the sides with their predictive probabilities. If not, their clusters are
merged, and the same dealing is replayed for the probability of the reverse split. A side's
predictive density changes little once it holds many points, so members are dealt in batches
that grow with the number already dealt, which vectorises.

Let W be the posterior odds of the split over the probability of its dealing. The members dealt so
far give a forecast of W, and most proposals are plainly hopeless after a few of them. So the
forecasts set a ceiling s on the chance of the split, and a ceiling m on that of the merge, and the
dealing stops once the move's uniform number is above its own. The moves are accepted with chances

.. math:: \min(s, m W) \quad \text{and} \quad \min(m, s / W),

whose ratio is W, as detailed balance asks. Both directions deal alike, and so agree on s and m.

Grouped points are dealt with the prior weights of `franchise.dealing`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pymc_bnp._numba.blocks import clear, copy, gather
from pymc_bnp._numba.jit import inlined, jit, jitable
from pymc_bnp._numba.memory import MOST_AT_ONCE, unowned
from pymc_bnp._numba.numerics import exp, random_key, uniform
from pymc_bnp.samplers.allocation import log_gibbs_split, log_new, log_split
from pymc_bnp.samplers.conjugate.chain import close_slot, flat_labels, make_room, open_slot
from pymc_bnp.samplers.franchise import dealing as groups
from pymc_bnp.samplers.franchise.state import Franchise

BATCH_GROWTH = 0.5
MERGED = 2  # the row of Workspace.stats after those of the two sides


class Workspace(NamedTuple):
    dealt: np.ndarray
    """The members in the order of dealing, the two founders first."""
    sides: np.ndarray
    stats: np.ndarray
    batch: np.ndarray
    scores: np.ndarray
    patience: int
    log_margin: float
    franchise: Franchise | None


class Dealing(NamedTuple):
    log_probability: float
    log_split_ceiling: float
    log_merge_ceiling: float
    size_1: int


@jit
def split_merge(
    chain: Any, franchise: Franchise | None, patience: int, margin: float, proposals: int
) -> int:
    """Make that many proposals, and return how many were accepted.

    Forecasts start at twice ``patience`` members. A ceiling allows for one that is wrong by a
    factor of ``margin``. From d members it falls no lower than ``patience / d``, so that a split
    which shows only in many points is still found.
    """
    n, rng = chain.n, chain.rng
    work = Workspace(
        chain.line[0],
        chain.line[1],
        np.empty((3, chain.stats.shape[1])),
        np.empty((chain.x.shape[1], MOST_AT_ONCE)),
        np.empty((2, MOST_AT_ONCE)),
        patience,
        math.log(margin),
        franchise,
    )
    labels, dealt = flat_labels(chain), work.dealt
    accepted = 0
    for _ in range(proposals if n > 1 else 0):
        i, j = int(rng.random() * n), int(rng.random() * (n - 1))
        j += j >= i
        dealt[0], dealt[1] = i, j
        log_u = -rng.standard_exponential()
        if franchise is not None and franchise.rows[i].table == franchise.rows[j].table:
            continue
        if labels[i] == labels[j]:
            size, size_1 = chain.sizes[labels[i]], _try_split(chain, work, labels[i], log_u)
            if not size_1:
                continue
            make_room(chain, 1)
            _split(chain, work, labels, labels[i], size_1)
        elif _try_merge(chain, work, labels[i], labels[j], log_u):
            _merge(chain, work, labels, labels[i], labels[j])
            size = chain.sizes[labels[i]]
        else:
            continue
        accepted += 1
        if franchise is not None:
            groups.seat_dealt(franchise, labels, dealt[:size], len(chain.slots))
    return accepted


@jitable
def _try_split(chain: Any, work: Workspace, whole: int, log_u: float) -> int:
    """Return the size of the new cluster if a split is accepted, and otherwise 0."""
    size = chain.sizes[whole]
    dealing = _deal(chain, work.franchise, work, size, log_u, -np.inf)
    if not log_u < dealing.log_split_ceiling:
        return 0
    log_odds = _log_split_odds(chain, work, chain.k, size - dealing.size_1, dealing.size_1)
    is_accepted = log_u < dealing.log_merge_ceiling + log_odds - dealing.log_probability
    return dealing.size_1 if is_accepted else 0


@jitable
def _try_merge(chain: Any, work: Workspace, whole: int, part: int, log_u: float) -> bool:
    k, size_0, size_1 = chain.k - 1, chain.sizes[whole], chain.sizes[part]
    log_odds = -np.inf  # until the members are known, if the prior needs them
    needs_members = chain.allocation.by_members or work.franchise is not None
    if not needs_members:
        copy(chain.stats[whole], work.stats[0])
        copy(chain.stats[part], work.stats[1])
        log_odds = _log_split_odds(chain, work, k, size_0, size_1)
        if log_u + log_odds > 0:  # clusters far apart end here, before any pass over their points
            return False
    dealing = _deal(chain, work.franchise, work, size_0 + size_1, log_u, log_u + log_odds)
    if not log_u < dealing.log_merge_ceiling:
        return False
    if needs_members:
        log_odds = _log_split_odds(chain, work, k, size_0, size_1)
    return log_u + log_odds < dealing.log_split_ceiling + dealing.log_probability


@inlined
def _split(chain: Any, work: Workspace, labels: np.ndarray, whole: int, size_1: int) -> None:
    part = open_slot(chain.slots, chain.k, chain.sizes, chain.stats)
    for position in range(chain.sizes[whole]):
        labels[work.dealt[position]] = part if work.sides[position] else whole
    copy(work.stats[0], chain.stats[whole])
    copy(work.stats[1], chain.stats[part])
    chain.sizes[whole] -= size_1
    chain.sizes[part] = size_1
    chain.k += 1


@inlined
def _merge(chain: Any, work: Workspace, labels: np.ndarray, whole: int, part: int) -> None:
    chain.sizes[whole] += chain.sizes[part]
    for position in range(chain.sizes[whole]):
        labels[work.dealt[position]] = whole
    chain.family.combine(chain.hyper, chain.stats[whole], chain.stats[part])
    close_slot(chain.slots, chain.k, part)
    chain.k -= 1


@jitable
def _log_bayes_factor(chain: Any, stats: np.ndarray) -> float:
    """Compare the two sides with their union."""
    family, hyper = chain.family, unowned(chain.hyper)
    copy(stats[0], stats[MERGED])
    family.combine(hyper, stats[MERGED], stats[1])
    log_odds = -family.log_marginal(hyper, stats[MERGED])
    for side in range(2):
        log_odds += family.log_marginal(hyper, stats[side])
    return log_odds


@jitable
def _log_split_odds(chain: Any, work: Workspace, k: int, size_0: int, size_1: int) -> float:
    """Return the log posterior odds of the split against the merged state, which has k clusters."""
    log_odds = _log_prior_odds(chain, work.franchise, work, k, size_0, size_1)
    return log_odds + _log_bayes_factor(chain, unowned(work.stats))


@inlined
def _log_prior_odds(
    chain: Any, franchise: Franchise | None, work: Workspace, k: int, size_0: int, size_1: int
) -> float:
    if franchise is not None:
        return groups.log_odds_dealt(franchise, k)
    return log_split(chain.allocation, k, size_0, size_1, work.dealt, work.sides)


@jitable
def _deal(
    chain: Any,
    franchise: Franchise | None,
    work: Workspace,
    size: int,
    log_u: float,
    give_up_below: float,
) -> Dealing:
    """Draw ``work.sides`` for a split, or replay them for a merge, until the move is lost."""
    family, key, n = chain.family, random_key(chain.rng), chain.n
    discount = chain.allocation.discount
    hyper, x, dealt = unowned(chain.hyper), unowned(chain.filled), unowned(work.dealt)
    stats, batch, scores = unowned(work.stats), unowned(work.batch), unowned(work.scores)
    sides, labels = unowned(work.sides), unowned(flat_labels(chain))
    replay = labels[dealt[0]] != labels[dealt[1]]
    cursor, stride = _random_tour(n, key)
    clear(stats[0])
    clear(stats[1])
    sides[0], sides[1] = 0, 1
    gather(x, dealt[:2], batch)
    family.accumulate(hyper, stats, batch, sides, 0, 2, 1.0)
    if franchise is not None:
        groups.start_dealing(franchise, dealt[0], dealt[1])
    done, size_1, next_forecast = 2, 1, 2 * work.patience
    log_probability = log_split_ceiling = log_merge_ceiling = 0.0
    while done < size and log_probability > give_up_below:
        if done >= next_forecast:
            forecast, k = _log_bayes_factor(chain, stats) - log_probability, chain.k - replay
            if franchise is None:
                forecast += log_new(chain.allocation, k)
                forecast += log_gibbs_split(discount, done - size_1, size_1)
            else:
                forecast += groups.log_odds_dealt(franchise, k)
            floor = math.log(work.patience / done)
            log_split_ceiling = _lowered(log_split_ceiling, work.log_margin + forecast, floor)
            log_merge_ceiling = _lowered(log_merge_ceiling, work.log_margin - forecast, floor)
            if not log_u < (log_merge_ceiling if replay else log_split_ceiling):
                break
            next_forecast = 2 * done
        length = min(1 + int(BATCH_GROWTH * done), MOST_AT_ONCE, size - done)
        cursor = _line_up(labels, dealt, sides, done, done + length, cursor, stride)
        gather(x, dealt[done : done + length], batch)
        for side in range(2):
            family.log_predictive(hyper, stats[side], batch, scores[side, :length])
        chosen = sides[done : done + length]
        if franchise is None:
            log_prior_odds = math.log((size_1 - discount) / (done - size_1 - discount))
            log_probability += _deal_batch(scores, log_prior_odds, chosen, replay, key, done)
        else:
            log_probability += groups.deal_all(franchise, dealt[done:], scores, chosen, replay)
        family.accumulate(hyper, stats, batch, chosen, 0, length, 1.0)
        for side in chosen:
            size_1 += side
        done += length
    return Dealing(log_probability, log_split_ceiling, log_merge_ceiling, size_1)


@inlined
def _lowered(log_ceiling: float, wanted: float, floor: float) -> float:
    return min(log_ceiling, wanted if wanted > floor else floor)  # NaN too


@inlined
def _random_tour(n: int, key: np.uint64) -> tuple[int, int]:
    """Return the start and the stride of a walk through all points, which ignores their labels.

    Strides near the golden section spread evenly over sorted data, and cost less than a shuffle.
    """
    stride = int((0.57 + 0.1 * uniform(key, 0)) * n)
    while math.gcd(stride, n) != 1:
        stride += 1
    return int(uniform(key, 1) * n), stride


@inlined
def _line_up(
    labels: np.ndarray,
    dealt: np.ndarray,
    sides: np.ndarray,
    start: int,
    stop: int,
    cursor: int,
    stride: int,
) -> int:
    """List the tour's next members of the founders' clusters, and return where it has got to."""
    i, j, n = dealt[0], dealt[1], len(labels)
    one, other, position = labels[i], labels[j], start
    labels[i] = labels[j] = -1
    while position < stop:
        label = labels[np.uint64(cursor)]
        dealt[np.uint64(position)], sides[np.uint64(position)] = cursor, label == other
        position += (label == one) | (label == other)
        cursor += stride
        cursor -= n if cursor >= n else 0
    labels[i], labels[j] = one, other
    return cursor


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
