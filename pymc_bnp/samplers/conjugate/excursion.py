r"""A move for one long column, whose steps do not shrink as the rows grow in number.

Give each cluster an atom and a weight g, as the sweep does. Those lighter than a floor keep their
rows. Summing over the labels of all other rows leaves a law of the remaining *components*,

.. math:: V_k \prod_j \frac{g_j^{-1-\sigma} e^{-g_j}}{\Gamma(1 - \sigma)} G_0(\theta_j)
    \prod_i \sum_j g_j f(y_i \mid \theta_j).

Many reversible steps are made with a `Surrogate` in place of the rows. Their end is accepted by the
ratio of the true likelihood to the surrogate's (surrogate transitions), and the labels are drawn.
The sum includes labellings that leave a component empty, so such a draw is rejected too.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pymc_bnp._numba.blocks import block_length, clear, copy
from pymc_bnp._numba.jit import inlined, jit, jitable
from pymc_bnp._numba.lanes import WIDTH, load
from pymc_bnp._numba.memory import scratch, unowned
from pymc_bnp._numba.numerics import draw_index, exp, log, log_gamma_draw, random_key
from pymc_bnp._numba.odds import UNIFORM, choose_afresh, draw_uniforms, weigh
from pymc_bnp.samplers.allocation import log_new
from pymc_bnp.samplers.conjugate.chain import flat_labels, make_room, refresh_stats
from pymc_bnp.samplers.conjugate.surrogate import Surrogate

Array = np.ndarray

MOST_COMPONENTS = 64
LEAST_SHARE = 1e-6
"""Of a node's rows. Smaller ones are dropped, as far nodes would cost the statistics precision."""


class Walk(NamedTuple):
    """What the steps work on, besides the chain's ``atoms`` and ``log_weights``."""

    slots: Array
    """The components' slots, and then the free ones."""
    n_kept: int
    log_floor: float
    x: Array
    weights: Array
    scores: Array
    """(slot, node) log densities."""
    mixed: Array
    """(2, node) log densities of the present mixture and of the proposed one."""
    shares: Array
    stats: Array


@jit
def excursion(chain: Any, surrogate: Surrogate, floor: float, n_steps: int) -> bool:
    """Make the move, and tell whether it was accepted. It leaves the atoms undefined."""
    make_room(chain, MOST_COMPONENTS + 2)
    is_kept, k = _draw_components(chain, math.log(floor))
    if not 0 < k <= MOST_COMPONENTS:
        return False
    walk = _start_walk(chain, surrogate, is_kept, k, math.log(floor))
    log_ratio = -_log_correction(chain, walk, k, is_kept)
    for _ in range(n_steps):
        k = _step(chain, walk, k)
    log_ratio += _log_correction(chain, walk, k, is_kept)
    return -chain.rng.standard_exponential() < log_ratio and _relabel(chain, walk, k, is_kept)


@jitable
def _draw_components(chain: Any, log_floor: float) -> tuple[Array, int]:
    """Draw the atoms and weights. Mark the slots that keep their rows, and count the others."""
    slots, is_kept, k = chain.slots[: chain.k], np.zeros(len(chain.slots), np.bool_), chain.k
    chain.family.draw_atoms(chain.hyper, chain.stats, slots, chain.atoms, chain.rng)
    for slot in slots:
        shape = chain.sizes[slot] - chain.allocation.discount
        chain.log_weights[slot] = log_gamma_draw(shape, chain.rng)
        is_kept[slot] = chain.log_weights[slot] < log_floor
        k -= is_kept[slot]
    return is_kept, k


@jitable
def _start_walk(chain: Any, surrogate: Surrogate, is_kept: Array, k: int, log_floor: float) -> Walk:
    weights, slots, n_kept = surrogate.weights.copy(), chain.slots.copy(), 0
    for i, slot in enumerate(flat_labels(chain)):
        if is_kept[slot]:
            weights[surrogate.node_of_row[i]] = max(weights[surrogate.node_of_row[i]] - 1, 0.0)
    for position, slot in enumerate(chain.slots):
        slots[position - n_kept] = slot
        n_kept += is_kept[slot]
    scores, mixed = np.empty((len(slots), len(weights))), np.empty((2, len(weights)))
    chain.family.log_densities(chain.hyper, chain.atoms, slots[:k], surrogate.x, scores)
    _mix(slots[:k], chain.log_weights, scores, mixed[0])
    work = scores, mixed, np.empty(len(weights)), np.zeros(chain.stats.shape)
    return Walk(slots[: len(slots) - n_kept], n_kept, log_floor, surrogate.x, weights, *work)


@jitable
def _log_correction(chain: Any, walk: Walk, k: int, is_kept: Array) -> float:
    """Return the log likelihood of the rows that are not kept, less the surrogate's."""
    hyper, atoms, x = unowned(chain.hyper), unowned(chain.atoms), unowned(chain.x)
    slots, log_weights = unowned(walk.slots)[:k], unowned(chain.log_weights)
    labels, scores, mixed = unowned(chain.labels), unowned(chain.scores), scratch(WIDTH)
    total, log_densities = -_dot(walk.weights, walk.mixed[0]), chain.family.log_densities
    for block in range(len(x)):
        log_densities(hyper, atoms, slots, x[block], scores)
        _mix(slots, log_weights, scores, mixed)
        for i in range(block_length(chain.n, block)):
            total += 0.0 if is_kept[np.uint32(labels[block, i])] else mixed[i]
    return total


@jitable
def _step(chain: Any, walk: Walk, k: int) -> int:
    """Propose a birth, a death or neither, with a *host* that makes up for it. Return the new k.

    The data pin the sum of overlapping components, so only a light one could come or go alone.
    ``slots`` is arranged as: any that dies, the host, the rest, the new host, and any that is born.
    """
    family, hyper, rng, slots = chain.family, chain.hyper, chain.rng, walk.slots
    atoms, log_weights, discount = chain.atoms, chain.log_weights, chain.allocation.discount
    change = int(3 * rng.random()) - 1
    if not 0 < k + change <= MOST_COMPONENTS:
        return k
    dead, born, log_ratio = max(-change, 0), max(change, 0), 0.0
    dying, newborn, new_host = slots[:dead], slots[k + 1 : k + 1 + born], slots[k : k + 1]
    if dead:
        _swap(slots, 0, int(k * rng.random()))
        log_ratio -= _log_birth(chain, walk, k - 1, log_weights[slots[0]])
    if born:
        log_weights[newborn[0]] = walk.log_floor + rng.random() * _log_range(chain, walk)
        log_ratio += _log_birth(chain, walk, k, log_weights[newborn[0]])
        clear(walk.stats[newborn[0]])
        family.draw_atoms(hyper, walk.stats, newborn, atoms, rng)
        family.log_densities(hyper, atoms, newborn, walk.x, walk.scores)
    odds = scratch(k - dead)
    for j in range(k - dead):  # hosts of births and deaths are picked by weight, others evenly
        odds[j] = log_weights[slots[dead + j]] * abs(change)
    _swap(slots, dead, dead + draw_index(odds, rng.random()))

    size = _share_out(chain, walk, slots[: dead + 1], newborn, walk.mixed[0], slots[k])
    if not (size >= 1 and log_ratio > -np.inf):
        return k
    family.draw_atoms(hyper, walk.stats, new_host, atoms, rng)
    log_weights[slots[k]] = log_gamma_draw(size - discount, rng)
    if log_weights[slots[k]] < walk.log_floor:
        return k
    family.log_densities(hyper, atoms, new_host, walk.x, walk.scores)
    log_ratio += _log_prior_over_proposal(chain, walk, slots[k], size)

    proposed = slots[dead + 1 : k + 1 + born]
    _mix(proposed, log_weights, walk.scores, walk.mixed[1])
    log_ratio += _dot(walk.weights, walk.mixed[1]) - _dot(walk.weights, walk.mixed[0])
    size = _share_out(chain, walk, slots[k : k + 1 + born], dying, walk.mixed[1], slots[dead])
    if not size >= 1:
        return k
    log_ratio -= _log_prior_over_proposal(chain, walk, slots[dead], size)
    if change:
        log_ratio += _log_share(slots[k], slots[dead + 1 : k + 1], log_weights)
        log_ratio -= _log_share(slots[dead], slots[dead:k], log_weights)
    if not -rng.standard_exponential() < log_ratio:
        return k
    copy(walk.mixed[1], walk.mixed[0])
    for j in range(len(proposed)):
        _swap(slots, j, j + dead + 1)
    return len(proposed)


@jitable
def _log_range(chain: Any, walk: Walk) -> float:
    """A newborn's log weight is uniform over this much above the floor."""
    return math.log(chain.n) - walk.log_floor


@jitable
def _log_birth(chain: Any, walk: Walk, k: int, log_weight: float) -> float:
    """Return the log ratio of priors and proposals, for a birth from G0 beside k components."""
    discount, log_range = chain.allocation.discount, _log_range(chain, walk)
    if log_weight > walk.log_floor + log_range:  # it could not have been born, and so cannot die
        return np.inf
    log_prior = -discount * log_weight - math.exp(log_weight) - math.lgamma(1 - discount)
    return log_new(chain.allocation, walk.n_kept + k) + log_prior + math.log(log_range / (k + 1))


@jitable
def _share_out(
    chain: Any, walk: Walk, leaving: Array, arriving: Array, mixed: Array, host: int
) -> float:
    """Give a host the rows expected of some components, less those of others, and count them."""
    shares, scores, size = unowned(walk.shares), unowned(walk.scores), 0.0
    clear(shares)
    for slots, sign in (leaving, 1.0), (arriving, -1.0):
        for slot in slots:
            own, log_weight = scores[slot], chain.log_weights[slot]
            for i in range(len(shares)):
                shares[i] += sign * exp(own[i] + log_weight - mixed[i])
    hyper, stats, x = unowned(chain.hyper), unowned(walk.stats)[host:], unowned(walk.x)
    labels, accumulate = np.zeros(len(shares), np.int32), chain.family.accumulate
    clear(stats[0])
    for i in range(len(shares)):
        shares[i] = shares[i] * walk.weights[i] if shares[i] > LEAST_SHARE else 0.0
        if shares[i] > 0:
            accumulate(hyper, stats, x, labels, i, i + 1, shares[i])
            size += shares[i]
    return size


@jitable
def _log_prior_over_proposal(chain: Any, walk: Walk, host: int, size: float) -> float:
    """A host is drawn from its posterior given `_share_out`, so Bayes' rule gives the ratio."""
    log_likelihood = size * chain.log_weights[host] + _dot(walk.shares, walk.scores[host])
    log_marginal = chain.family.log_marginal(chain.hyper, walk.stats[host])
    return math.lgamma(size - chain.allocation.discount) + log_marginal - log_likelihood


@jitable
def _relabel(chain: Any, walk: Walk, k: int, is_kept: Array) -> bool:
    """Draw the labels of the rows that are not kept, and adopt them if each component has one."""
    hyper, atoms, x = unowned(chain.hyper), unowned(chain.atoms), unowned(chain.x)
    slots, log_weights = unowned(walk.slots)[:k], unowned(chain.log_weights)
    scores, odds, choices = unowned(chain.scores), unowned(chain.odds), chain.block_choices
    labels, sizes = chain.labels.copy(), np.zeros(len(chain.sizes), np.int64)
    singles, no_new_cluster = np.zeros((2, WIDTH), np.float32), np.full((1, WIDTH), -np.inf)
    key, log_densities = random_key(chain.rng), chain.family.log_densities
    for block in range(len(x)):
        log_densities(hyper, atoms, slots, x[block], scores)
        draw_uniforms(key, block, unowned(singles)[UNIFORM])
        weigh(slots, scores, log_weights, load(no_new_cluster, 0), odds)
        choose_afresh(slots, odds, singles, choices)
        for i in range(block_length(chain.n, block)):
            if not is_kept[np.uint32(labels[block, i])]:
                labels[block, i] = slots[np.uint32(choices[0, i] - 1)]
            sizes[np.uint32(labels[block, i])] += 1
    for slot in slots:
        if sizes[slot] == 0:
            return False
    n_kept = 0
    for slot in chain.slots:
        chain.slots[n_kept] = slot
        n_kept += is_kept[slot]
    copy(walk.slots, chain.slots[n_kept:])
    chain.labels, chain.sizes, chain.k = labels, sizes, n_kept + k
    refresh_stats(chain)
    return True


@inlined
def _mix(slots: Array, log_weights: Array, scores: Array, out: Array) -> None:
    """Fill ``out`` with the log density of a mixture, from its components' ``scores``."""
    top, total, scores = scratch(len(out)), scratch(len(out)), unowned(scores)
    for i in range(len(out)):
        top[i], total[i] = -np.inf, 0.0
    for slot in slots:
        own, log_weight = scores[slot], log_weights[slot]
        for i in range(len(out)):
            top[i] = max(top[i], own[i] + log_weight)
    for slot in slots:
        own, log_weight = scores[slot], log_weights[slot]
        for i in range(len(out)):
            total[i] += exp(own[i] + log_weight - top[i])
    for i in range(len(out)):
        out[i] = top[i] + log(total[i])


@jitable
def _log_share(slot: int, among: Array, log_weights: Array) -> float:
    total = 0.0
    for other in among:
        total += math.exp(log_weights[other])
    return log_weights[slot] - math.log(total)


@inlined
def _dot(weights: Array, values: Array) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * values[i] if weights[i] > 0 else 0.0  # the value may be infinite
    return total


@inlined
def _swap(slots: Array, i: int, j: int) -> None:
    slots[i], slots[j] = slots[j], slots[i]
