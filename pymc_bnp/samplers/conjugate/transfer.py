"""The statistics of the partition that a `jump` proposes, from those of the present one.

Two things about a moving point are left to chance, each with probabilities that the way back would
work out alike. If it joins the rest, it picks a cluster by its predictive density, given the points
that stay. If it has gaps, they are drawn from its new cluster's predictive law: the old values suit
the old cluster, and would hold it there.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pymc_bnp._numba.blocks import clear, copy, gather
from pymc_bnp._numba.jit import inlined, jitable
from pymc_bnp._numba.lanes import WIDTH
from pymc_bnp._numba.memory import MOST_AT_ONCE, unowned, zeros
from pymc_bnp._numba.numerics import draw_index
from pymc_bnp.samplers.conjugate.chain import flat_labels, make_room

Array = np.ndarray

REST, UNDECIDED = 0, -1


class Transfer(NamedTuple):
    labels: Array
    sizes: Array
    stats: Array
    hyper: Array
    values: Array
    """Of the learned factors."""
    filled: Array
    """(point, column), for the movers whose gaps are drawn anew."""
    slots: Array
    """Those of the rest, and then those of the components."""
    slot_of: Array
    component_of: Array
    movers: Array
    chosen: Array
    """Work space for some of the movers. So are the fields that follow."""
    batch: Array
    batch_labels: Array
    scores: Array


@jitable
def blank_transfer(chain: Any, n_values: int, n_components: int) -> Transfer:
    make_room(chain, n_components)
    n, room, n_columns = chain.n, len(chain.slots), chain.x.shape[1]
    hyper = zeros(len(chain.hyper), np.float64)
    copy(chain.hyper, hyper)
    return Transfer(
        zeros(n, np.int32),
        zeros(room, np.int64),
        zeros((room, chain.stats.shape[1]), np.float64),
        hyper,
        zeros(n_values, np.float64),
        zeros((n if len(chain.gaps) else 0, n_columns), np.float64),
        zeros(room, np.int32),
        zeros(n_components, np.int32),
        zeros(room, np.int32),
        zeros(n, np.int32),
        zeros(n, np.int32),
        zeros((n_columns, MOST_AT_ONCE), np.float64),
        zeros(MOST_AT_ONCE, np.int32),
        zeros((room, MOST_AT_ONCE), np.float64),
    )


@jitable
def carry_out(
    chain: Any, new: Transfer, movers: Array, has_gaps: Array, rest: Array, dealing_hyper: Array
) -> float:
    """Complete the labels and the statistics. Return the log chance of the way back over theirs."""
    labels, log_ratio = unowned(flat_labels(chain)), 0.0
    for slot in new.slot_of[1:]:
        if slot != UNDECIDED:
            clear(new.stats[slot])
    stats = unowned(chain.stats)
    for slot in chain.slots[: chain.k]:
        copy(stats[slot], new.stats[slot])
    for point in movers[::-1]:
        if has_gaps[point]:
            log_ratio += _remove_with_gaps(chain, new, point)
    _accumulate(chain, new, movers, has_gaps, labels, -1.0)
    log_ratio += _deal_within_rest(chain, new, movers, rest, dealing_hyper)
    if log_ratio > -np.inf:
        _accumulate(chain, new, movers, has_gaps, new.labels, 1.0)
        for point in movers:
            if has_gaps[point]:
                log_ratio -= _add_with_gaps(chain, new, point)
    return log_ratio


@jitable
def _accumulate(
    chain: Any, new: Transfer, movers: Array, has_gaps: Array, labels: Array, weight: float
) -> None:
    """Add or remove the movers that keep their values."""
    count = 0
    for place, point in enumerate(movers):
        new.chosen[count], new.batch_labels[count] = point, labels[point]
        count += not has_gaps[point]
        if count == MOST_AT_ONCE or place == len(movers) - 1:
            gather(chain.filled, new.chosen[:count], new.batch)
            own = new.stats, new.batch, new.batch_labels
            chain.family.accumulate(chain.hyper, *own, 0, count, weight)
            count = 0


@jitable
def _deal_within_rest(chain: Any, new: Transfer, movers: Array, rest: Array, hyper: Array) -> float:
    """Seat the points that join the rest, and find how those that leave it would come back."""
    labels, count, log_ratio = flat_labels(chain), 0, 0.0
    for point in movers:
        new.chosen[count] = point
        count += new.labels[point] == UNDECIDED or new.component_of[labels[point]] == REST
    if count and not len(rest):
        return -np.inf
    for start in range(0, count, MOST_AT_ONCE):
        points = new.chosen[start : min(start + MOST_AT_ONCE, count)]
        log_ratio += _deal_batch(chain, new, points, rest, hyper)
    for point in new.chosen[:count]:
        new.sizes[new.labels[point]] += new.component_of[new.labels[point]] == REST
    return log_ratio


@inlined
def _deal_batch(chain: Any, new: Transfer, points: Array, rest: Array, hyper: Array) -> float:
    labels, scores, log_ratio = flat_labels(chain), new.scores, 0.0
    gather(chain.x, points, new.batch)
    predict = chain.family.log_predictive
    for slot in rest:
        predict(hyper, new.stats[slot], new.batch, scores[slot, : len(points)])
        log_size = math.log(new.sizes[slot])
        for i in range(len(points)):
            scores[slot, i] += log_size
    weights = zeros(len(rest), np.float64)
    for i, point in enumerate(points):
        top = -np.inf
        for position, slot in enumerate(rest):
            weights[position], top = scores[slot, i], max(top, scores[slot, i])
        drawn = rest[draw_index(weights, chain.rng.random())]
        log_total = top + math.log(weights[-1])
        if new.labels[point] == UNDECIDED:
            new.labels[point] = drawn
            log_ratio -= scores[drawn, i] - log_total
        else:
            log_ratio += scores[labels[point], i] - log_total
    return log_ratio


@inlined
def _remove_with_gaps(chain: Any, new: Transfer, point: int) -> float:
    """Return the log density of its drawn values, given what is left of its cluster."""
    block, i = divmod(point, WIDTH)
    for column in range(len(new.batch)):
        new.batch[column, 0] = chain.filled[block, column, i]
    slot = new.batch_labels[0] = chain.labels[block, i]
    chain.family.accumulate(chain.hyper, new.stats, new.batch, new.batch_labels, 0, 1, -1.0)
    return _log_density_of_gaps(chain, new, point, chain.hyper, new.stats[slot])


@inlined
def _add_with_gaps(chain: Any, new: Transfer, point: int) -> float:
    """Draw its gaps, and return their log density. The kernel's ``gaps_factorize`` must hold."""
    block, i = divmod(point, WIDTH)
    slot = new.batch_labels[0] = new.labels[point]
    given, drawn = zeros((len(new.batch), 1), np.float64), new.filled[point].reshape(-1, 1)
    for column in range(len(given)):
        given[column, 0] = drawn[column, 0] = chain.x[block, column, i]
    chain.family.draw_atoms(new.hyper, new.stats, new.batch_labels[:1], chain.atoms, chain.rng)
    chain.family.fill(new.hyper, chain.atoms[slot], given, 0, drawn, chain.rng)
    for column in range(len(given)):
        new.batch[column, 0] = drawn[column, 0]
    log_density = _log_density_of_gaps(chain, new, point, new.hyper, new.stats[slot])
    chain.family.accumulate(new.hyper, new.stats, new.batch, new.batch_labels, 0, 1, 1.0)
    return log_density


@jitable
def _log_density_of_gaps(
    chain: Any, new: Transfer, point: int, hyper: Array, stats: Array
) -> float:
    """The batch must start with the completed point."""
    block, i = divmod(point, WIDTH)
    for column in range(len(new.batch)):
        new.batch[column, 1] = chain.x[block, column, i]
    chain.family.log_predictive(hyper, stats, new.batch, new.scores[0, :2])
    return new.scores[0, 0] - new.scores[0, 1]
