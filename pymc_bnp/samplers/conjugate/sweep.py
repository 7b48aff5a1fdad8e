r"""The default Gibbs sweep, for any Gibbs-type prior.

Give each cluster an atom from its posterior and a weight g ~ Gamma(size - discount). The joint law
is then proportional to

.. math::

    V_k \prod_j g_j^{n_j - \text{discount} - 1} e^{-g_j} G_0(\theta_j)
    \prod_i f(y_i \mid \theta_{z_i}),

so a point joins cluster j with odds :math:`g_j f(y \mid \theta_j)`, and opens a cluster with odds
:math:`V_{k+1} / V_k` times its prior predictive density. That is Neal's algorithm 2 with weights
in place of counts, and like it needs no truncation. The odds change only when a cluster opens or
closes, so a whole block of labels is drawn at once, and drawn again from any such point onwards.

Weights, labels and some kernels' atoms overshoot on purpose, which carries points between
overlapping clusters faster than a random walk would.

Grouped points have their restaurant's weights instead, with one for all unoccupied atoms together:
see `franchise.weights`.
"""

from typing import Any

import numpy as np

from pymc_bnp._numba.jit import inlined, jit, jitable
from pymc_bnp._numba.lanes import WIDTH, exp_single, load, store
from pymc_bnp._numba.memory import unowned
from pymc_bnp._numba.numerics import log_gamma_draw, random_key, reflect_log_gamma, uniform
from pymc_bnp._numba.odds import (
    NEW,
    NEW_ODDS,
    UNIFORM,
    choose_opposite,
    draw_uniforms,
    weigh,
)
from pymc_bnp.samplers.allocation import log_new
from pymc_bnp.samplers.conjugate.chain import (
    close_slot,
    fill_gaps,
    found_cluster,
    make_room,
    refresh_stats,
)
from pymc_bnp.samplers.franchise.state import Franchise
from pymc_bnp.samplers.franchise.weights import break_off, give_back


@jit
def sweep(chain: Any, repeats: int) -> None:
    """Draw the atoms and weights, then every label."""
    for repeat in range(repeats):
        renew_atoms(chain, repeat > 0)
        _renew_weights(chain, repeat > 0)
        draw_labels(chain, None, random_key(chain.rng), np.int64(0), chain.n, 0.0)
        fill_gaps(chain)
        refresh_stats(chain)


@jitable
def renew_atoms(chain: Any, reflect: bool) -> None:
    """Atoms and weights may be reflected only straight after a sweep, as other moves drop them."""
    hyper, stats, atoms = unowned(chain.hyper), unowned(chain.stats), unowned(chain.atoms)
    renew = chain.family.reflect_atoms if reflect else chain.family.draw_atoms
    renew(hyper, stats, unowned(chain.slots)[: chain.k], atoms, unowned(chain.rng))


@jitable
def _renew_weights(chain: Any, reflect: bool) -> None:
    rng, discount = unowned(chain.rng), chain.allocation.discount
    slots, sizes = unowned(chain.slots)[: chain.k], unowned(chain.sizes)
    log_weights = unowned(chain.log_weights)
    for slot in slots:
        shape = sizes[slot] - discount
        if reflect:
            log_weights[slot] = reflect_log_gamma(log_weights[slot], shape, rng)
        else:
            log_weights[slot] = log_gamma_draw(shape, rng)


@jitable
def draw_labels(
    chain: Any, franchise: Franchise | None, key: np.uint64, start: int, stop: int, log_rest: float
) -> float:
    """Draw the labels of a run of points. Only a restaurant has a ``log_rest`` to return."""
    _sort_by_weight(unowned(chain.slots)[: chain.k], unowned(chain.log_weights))
    while start < stop:
        if chain.k + WIDTH > len(chain.slots):
            make_room(chain, 2 * WIDTH)
        start, log_rest = _draw_while_room(chain, franchise, key, start, stop, log_rest)
    return log_rest


@inlined
def _sort_by_weight(slots: np.ndarray, log_weights: np.ndarray) -> None:
    """An insertion sort: the order hardly changes. Sizes would not do, as they follow labels."""
    for last in range(1, len(slots)):
        slot, position = slots[last], last
        while position > 0 and log_weights[slots[position - 1]] > log_weights[slot]:
            slots[position] = slots[position - 1]
            position -= 1
        slots[position] = slot


@jitable
def _draw_while_room(
    chain: Any, franchise: Franchise | None, key: np.uint64, start: int, end: int, log_rest: float
) -> tuple[int, float]:
    """Go through the blocks for as long as there is room, and return the next point."""
    family, allocation, rng = chain.family, chain.allocation, unowned(chain.rng)
    hyper, x, labels = unowned(chain.hyper), unowned(chain.x), unowned(chain.labels)
    slots, sizes = unowned(chain.slots), unowned(chain.sizes)
    atoms, log_weights = unowned(chain.atoms), unowned(chain.log_weights)
    prior_scores = unowned(chain.log_prior_predictive)
    scores, odds = unowned(chain.scores), unowned(chain.odds)
    singles, choices = unowned(chain.block_singles), unowned(chain.block_choices)
    k = chain.k
    log_opening = log_new(allocation, k) if franchise is None else log_rest
    for block in range(start // WIDTH, (end - 1) // WIDTH + 1):
        i, stop = max(start - block * WIDTH, 0), min(end - block * WIDTH, WIDTH)
        if k + WIDTH > len(slots):
            return block * WIDTH + i, log_rest
        fresh = seated = True
        draw_uniforms(key, block, singles[UNIFORM])
        dither = uniform(key, -1 - block)
        family.log_densities(hyper, atoms, slots[:k], x[block], scores)
        top = load(prior_scores, block)
        while i < stop:
            new_scores = load(prior_scores, block) + log_opening
            if fresh:
                top = weigh(slots[:k], scores, log_weights, new_scores, odds)
            store(singles, NEW_ODDS, exp_single(new_scores - top))
            choose_opposite(slots[:k], odds, singles, load(labels, block), dither, fresh, choices)
            i, seated = _commit(i, stop, seated, choices[0], slots, sizes, labels[block])
            if i == stop:
                break
            fresh = False
            if seated:
                close_slot(slots, k, labels[block, i])
                k, seated = k - 1, False
                if franchise is not None:
                    give_back(franchise, labels[block, i])
                    log_rest = np.logaddexp(log_rest, log_weights[labels[block, i]])
            elif choices[0, i] == NEW:
                slot = found_cluster(chain, block, i)
                family.log_densities(hyper, atoms, slots[:1], x[block], scores)
                if franchise is None:
                    log_weights[slot] = log_gamma_draw(1 - allocation.discount, rng)
                else:
                    log_weights[slot], log_rest = break_off(franchise, slot, k, log_rest, rng)
                store(odds, slot, exp_single(load(scores, slot) + log_weights[slot] - top))
                _sort_by_weight(slots[: k + 1], log_weights)
                i, k, seated = i + 1, k + 1, True
            else:
                fresh = True
            chain.k = k
            log_opening = log_new(allocation, k) if franchise is None else log_rest
    return end, log_rest


@inlined
def _commit(
    start: int,
    stop: int,
    seated: bool,
    choices: np.ndarray,
    slots: np.ndarray,
    sizes: np.ndarray,
    labels: np.ndarray,
) -> tuple[int, bool]:
    """Move points up to the first that needs more than a new label, and return that one.

    It is still seated if it is alone in its cluster, and otherwise has left it.
    """
    for position in range(start, stop):
        i = np.uint64(position)  # spares the test for a negative index
        if seated:
            old = np.uint32(labels[i])
            if sizes[old] == 1:
                return position, True
            sizes[old] -= 1
        if choices[i] <= NEW:
            return position, False
        labels[i] = slots[np.uint32(choices[i] - 1)]
        sizes[np.uint32(labels[i])] += 1
        seated = True
    return stop, True
