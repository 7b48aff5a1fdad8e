"""The classic sweeps, one point at a time, numbered as in Neal (2000).

They serve any prior. Algorithm 3 is also the default sweep for priors that are not of Gibbs type.
"""

import math
from typing import Any

import numpy as np

from pymc_bnp._numba.blocks import clear, copy
from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp._numba.lanes import WIDTH
from pymc_bnp._numba.numerics import draw_index
from pymc_bnp.samplers.allocation import add, log_join, log_new, remove
from pymc_bnp.samplers.conjugate.chain import (
    close_slot,
    fill_gaps,
    flat_labels,
    make_room,
    open_slot,
    refresh_stats,
)

ESCOBAR_WEST, NEAL_2, NEAL_3, NEAL_8 = 1, 2, 3, 8
N_AUXILIARY = 3


@jit
def classic_sweep(chain: Any, repeats: int, algorithm: int) -> None:
    point = np.empty((chain.x.shape[1], 1))
    for _ in range(repeats):
        if algorithm in (NEAL_2, NEAL_8):
            redraw_atoms(chain)
        for i in range(chain.n):
            make_room(chain, N_AUXILIARY)
            copy(chain.filled[i // WIDTH, :, i % WIDTH], point[:, 0])
            _reseat(chain, i, point, algorithm)
        if len(chain.gaps):
            if algorithm == NEAL_3:
                redraw_atoms(chain)
            fill_gaps(chain)
        refresh_stats(chain)


@jit
def redraw_atoms(chain: Any) -> None:
    """Draw each cluster's atom from its posterior: the step that MacEachern added."""
    slots = chain.slots[: chain.k]
    chain.family.draw_atoms(chain.hyper, chain.stats, slots, chain.atoms, chain.rng)


@jitable
def _reseat(chain: Any, i: int, point: np.ndarray, algorithm: int) -> None:
    family, hyper, rng = chain.family, chain.hyper, chain.rng
    slots, sizes, stats, labels = chain.slots, chain.sizes, chain.stats, flat_labels(chain)
    label = labels[i : i + 1]
    family.accumulate(hyper, stats, point, label, 0, 1, -1.0)
    own = labels[i]
    was_alone = remove(chain.allocation, labels, sizes, i)
    if was_alone:
        close_slot(slots, chain.k, own)
        chain.k -= 1
    k = chain.k

    n_new = N_AUXILIARY if algorithm == NEAL_8 else 1
    if algorithm == NEAL_8:  # a lone point's own atom, now in the first free slot, is one of them
        auxiliary = slots[k + was_alone : k + n_new]
        for slot in auxiliary:
            clear(stats[slot])
        family.draw_atoms(hyper, stats, auxiliary, chain.atoms, rng)
    log_odds = _log_likelihoods(chain, point, n_new, algorithm)
    _add_log_prior(chain, i, log_odds)

    choice = draw_index(log_odds, rng.random())
    if choice < k:
        add(chain.allocation, labels, sizes, i, slots[choice])
    else:
        slots[k], slots[choice] = slots[choice], slots[k]
        add(chain.allocation, labels, sizes, i, open_slot(slots, k, sizes, stats))
        chain.k += 1
    family.accumulate(hyper, stats, point, label, 0, 1, 1.0)
    if choice >= k and algorithm in (ESCOBAR_WEST, NEAL_2):
        family.draw_atoms(hyper, stats, label, chain.atoms, rng)


@jitable
def _log_likelihoods(chain: Any, point: np.ndarray, n_new: int, algorithm: int) -> Any:
    """Score the point under the k clusters, then under each candidate for a new one."""
    family, hyper, k = chain.family, chain.hyper, chain.k
    slots, scores = chain.slots[: k + n_new], np.empty((len(chain.slots), 1))
    if algorithm == NEAL_3:
        for slot in slots[:k]:
            family.log_predictive(hyper, chain.stats[slot], point, scores[slot])
    else:
        scored = slots if algorithm == NEAL_8 else slots[:k]
        family.log_densities(hyper, chain.atoms, scored, point, scores)
    if algorithm != NEAL_8:
        clear(chain.stats[slots[k]])
        family.log_predictive(hyper, chain.stats[slots[k]], point, scores[slots[k]])
    ordered = np.empty(len(slots))
    for position in range(len(slots)):
        ordered[position] = scores[slots[position], 0]
    return ordered


@jitable
def _add_log_prior(chain: Any, i: int, log_odds: np.ndarray) -> None:
    allocation, labels, k = chain.allocation, flat_labels(chain), chain.k
    log_candidate = log_new(allocation, k) - math.log(len(log_odds) - k)
    for position in range(len(log_odds)):
        slot = chain.slots[position]
        gain = log_join(allocation, labels, i, slot, chain.sizes[slot] if position < k else 0)
        log_odds[position] += gain if position < k else gain + log_candidate
