"""The state of one chain, and its bookkeeping.

A cluster lives in a slot, a row of the per-cluster arrays. ``slots[:k]`` are the occupied ones,
and the rest are free. The arrays double when they fill, so there is no cap.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.experimental import structref

from pymc_bnp._numba.blocks import block_length, clear, copy
from pymc_bnp._numba.family import Family
from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp._numba.lanes import WIDTH
from pymc_bnp._numba.memory import MOST_AT_ONCE, doubled, unowned, zeros
from pymc_bnp.kernels.algebra.gaps import GappedClusters, redraw_sparse_columns
from pymc_bnp.kernels.algebra.renewal import renew_censored_values
from pymc_bnp.samplers.allocation import Allocation, log_new


@structref.register
class ChainType(types.StructRef):
    pass


class Chain(structref.StructRefProxy):
    """Held by Python between draws, since handing over its parts would cost more than a draw."""


structref.define_proxy(
    Chain,
    ChainType,
    [
        "family",
        "hyper",
        "allocation",
        "rng",
        "n",
        "x",  # (block, column, WIDTH)
        "filled",  # x with its gaps drawn, where the kernel needs that, and otherwise x itself
        "gaps",  # the points that have such gaps
        "labels",  # (block, WIDTH): the slot of each point
        "log_prior_predictive",  # (block, WIDTH)
        "k",
        "slots",
        "sizes",
        "stats",
        "atoms",
        "log_weights",
        "scores",  # (slot, WIDTH): log densities of one block
        "odds",  # (slot, WIDTH): its unnormalised label probabilities
        "block_singles",
        "block_choices",
        "line",  # (2, n): the work space of a split or a merge
    ],
)


@jit
def new_chain(
    family: Family,
    hyper: np.ndarray,
    n_stats: int,
    n_atom: int,
    allocation: Allocation,
    rng: np.random.Generator,
    x: np.ndarray,
    filled: np.ndarray,
    gaps: np.ndarray,
    labels: np.ndarray,
) -> Chain:
    """Start from labels that take every value from 0 to k - 1."""
    k = 0
    blocked_labels = zeros((len(x), WIDTH), np.int32)
    for i in range(len(labels)):
        blocked_labels[i // WIDTH, i % WIDTH] = labels[i]
        k = max(k, labels[i] + 1)
    room = k + 8
    chain: Any = Chain(
        family,
        hyper,
        allocation,
        rng,
        len(labels),
        x,
        filled,
        gaps,
        blocked_labels,
        zeros((len(x), WIDTH), np.float64),
        k,
        zeros(room, np.int32),
        zeros(room, np.int64),
        zeros((room, n_stats), np.float64),
        zeros((room, n_atom), np.float64),
        zeros(room, np.float64),
        zeros((room, WIDTH), np.float64),
        zeros((room, WIDTH), np.float32),
        zeros((2, WIDTH), np.float32),
        zeros((1, WIDTH), np.int32),
        zeros((2, max(len(labels), 2)), np.int32),
    )
    for slot in range(room):
        chain.slots[slot] = slot
    for label in labels:
        chain.sizes[label] += 1
    refresh_stats(chain)
    set_hyper(chain, hyper)
    return chain


@jit
def set_allocation(chain: Any, allocation: Allocation) -> None:
    chain.allocation = allocation


@jit
def set_hyper(chain: Any, hyper: np.ndarray) -> None:
    chain.hyper = hyper
    x, out = unowned(chain.x), unowned(chain.log_prior_predictive).reshape(-1)
    # Several blocks at once, since each call works out the predictive law anew.
    empty, batch = (
        zeros(chain.stats.shape[1], np.float64),
        zeros((x.shape[1], MOST_AT_ONCE), np.float64),
    )
    for start in range(0, len(out), MOST_AT_ONCE):
        scores = out[start : start + MOST_AT_ONCE]
        for place in range(0, len(scores), WIDTH):
            for column in range(len(batch)):
                copy(x[(start + place) // WIDTH, column], unowned(batch)[column, place:])
        chain.family.log_predictive(chain.hyper, empty, batch, scores)


@jitable
def refresh_stats(chain: Any) -> None:
    """Recompute the sufficient statistics, so that rounding errors never pile up."""
    x, labels, n = unowned(chain.filled), unowned(chain.labels), chain.n
    hyper, stats, accumulate = unowned(chain.hyper), unowned(chain.stats), chain.family.accumulate
    for slot in chain.slots[: chain.k]:
        clear(stats[slot])
    for block in range(len(x)):
        accumulate(hyper, stats, x[block], labels[block], 0, block_length(n, block), 1.0)


@jitable
def log_joint(
    chain: Any, hyper: np.ndarray, slots: np.ndarray, sizes: np.ndarray, stats: np.ndarray
) -> float:
    """Return that of the completed data and some clusters, but for a constant. Gibbs type only."""
    allocation, log_marginal, stats = chain.allocation, chain.family.log_marginal, unowned(stats)
    total = -len(slots) * math.lgamma(1 - allocation.discount)
    for k, slot in enumerate(slots):
        total += log_new(allocation, k) if k else 0.0
        total += math.lgamma(sizes[slot] - allocation.discount) + log_marginal(hyper, stats[slot])
    return total


@jitable
def fill_gaps(chain: Any) -> None:
    """Draw the missing values, given the labels and the atoms."""
    fill, hyper, rng = chain.family.fill, unowned(chain.hyper), unowned(chain.rng)
    x, filled = unowned(chain.x), unowned(chain.filled)
    labels, atoms = chain.labels, unowned(chain.atoms)
    for point in chain.gaps:
        block, i = divmod(point, WIDTH)
        fill(hyper, atoms[labels[block, i]], x[block], i, filled[block], rng)


@jitable
def _gapped(chain: Any) -> GappedClusters:
    labels, known = flat_labels(chain), zeros(chain.stats.shape, np.float64)
    return GappedClusters(
        chain.x, chain.filled, chain.gaps, labels, chain.sizes, known, chain.stats
    )


@jit
def loosen_gaps(chain: Any) -> None:
    """Redraw the columns that much of a cluster lacks. This integrates the atoms out."""
    clusters = _gapped(chain)
    redraw_sparse_columns(chain.family, chain.hyper, chain.atoms.shape[1], clusters, chain.rng)


@jit
def renew_censored(chain: Any) -> None:
    """Redraw the censored values, under new atoms. This integrates the atoms out."""
    clusters = _gapped(chain)
    renew_censored_values(chain.family, chain.hyper, chain.atoms.shape[1], clusters, chain.rng)


@jitable
def make_room(chain: Any, n_free: int) -> None:
    """Ensure that many free slots. Arrays read from the chain before this are stale after it."""
    while chain.k + n_free > len(chain.slots):
        room = len(chain.slots)
        chain.slots = doubled(chain.slots)
        for slot in range(room, 2 * room):
            chain.slots[slot] = slot
        chain.sizes = doubled(chain.sizes)
        chain.stats = doubled(chain.stats)
        chain.atoms = doubled(chain.atoms)
        chain.log_weights = doubled(chain.log_weights)
        chain.scores = doubled(chain.scores)
        chain.odds = doubled(chain.odds)


def most_room(n: int) -> int:
    """Return a bound on the number of slots, since no move asks for more than two blocks' room."""
    return 2 * (n + 2 * WIDTH)


@jit
def labels_and_room(chain: Any) -> tuple[np.ndarray, int]:
    """Return the labels themselves, which are slots, and the present number of slots."""
    return flat_labels(chain), len(chain.slots)


@jitable
def open_slot(slots: np.ndarray, k: int, sizes: np.ndarray, stats: np.ndarray) -> int:
    """Empty the first free slot and put it at the front. The caller adds 1 to k."""
    slot = slots[k]
    for position in range(k, 0, -1):
        slots[position] = slots[position - 1]
    slots[0], sizes[slot] = slot, 0
    clear(stats[slot])
    return slot


@jitable
def found_cluster(chain: Any, block: int, i: int) -> int:
    """Put a removed point in a new cluster, with an atom. The caller adds 1 to k."""
    family, hyper, rng = chain.family, unowned(chain.hyper), unowned(chain.rng)
    slots, sizes, stats = unowned(chain.slots), unowned(chain.sizes), unowned(chain.stats)
    filled, labels = unowned(chain.filled)[block], unowned(chain.labels)[block]
    slot = open_slot(slots, chain.k, sizes, stats)
    labels[i], sizes[slot] = slot, 1
    family.fill_new(hyper, unowned(chain.x)[block], i, filled, rng)
    family.accumulate(hyper, stats, filled, labels, i, i + 1, 1.0)
    family.draw_atoms(hyper, stats, slots[:1], unowned(chain.atoms), rng)
    return slot


@jitable
def close_slot(slots: np.ndarray, k: int, slot: int) -> None:
    """Make a slot the first free one. The caller takes 1 from k."""
    for position in range(k - 1):
        if slots[position] == slot:
            slots[position], slots[position + 1] = slots[position + 1], slot


@jitable
def flat_labels(chain: Any) -> np.ndarray:
    return chain.labels.reshape(chain.labels.size)[: chain.n]


@jit
def export(
    chain: Any, n_labels: int, places: np.ndarray | None = None
) -> tuple[np.ndarray, float, np.ndarray]:
    """Number the clusters in order of first appearance, in the user's order of the points.

    ``places`` gives each point's place in the chain, if the orders differ.

    Returns a row for each cluster (size, first member, sufficient statistics), the entropy, and
    the first ``n_labels`` labels.
    """
    labels, sizes, stats, n = flat_labels(chain), chain.sizes, chain.stats, chain.n
    table = zeros((chain.k, 2 + stats.shape[1]), np.float64)
    rank = zeros(len(sizes), np.int32)
    seen, entropy = 0, 0.0
    for i in range(n):
        slot = labels[i if places is None else places[i]]
        if rank[slot] == 0:
            table[seen, 0], table[seen, 1] = sizes[slot], i
            copy(stats[slot], table[seen, 2:])
            entropy += sizes[slot] / n * np.log(n / sizes[slot])
            seen += 1
            rank[slot] = seen
            if seen == len(table):
                break
    ranked = zeros(n_labels, np.uint32)
    for i in range(n_labels):
        ranked[i] = rank[labels[i if places is None else places[i]]] - 1
    return table, entropy, ranked


@jit
def occupied_stats(chain: Any) -> np.ndarray:
    stats = zeros((chain.k, chain.stats.shape[1]), np.float64)
    for position in range(chain.k):
        copy(chain.stats[chain.slots[position]], stats[position])
    return stats


@jit
def snapshot(chain: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels and the atoms, with clusters numbered as in ``slots``."""
    position = zeros(len(chain.slots), np.int32)
    atoms = zeros((chain.k, chain.atoms.shape[1]), np.float64)
    for j in range(chain.k):
        position[chain.slots[j]] = j
        copy(chain.atoms[chain.slots[j]], atoms[j])
    labels = flat_labels(chain).copy()
    for i in range(len(labels)):
        labels[i] = position[labels[i]]
    return labels, atoms


@jit
def relabel(chain: Any, labels: np.ndarray) -> None:
    """Take up labels that have every value from 0 to k - 1. The atoms are then stale."""
    k, own = 0, flat_labels(chain)
    for i in range(chain.n):
        own[i] = labels[i]
        k = max(k, labels[i] + 1)
    chain.k = k
    make_room(chain, 1)
    for slot in range(len(chain.slots)):
        chain.slots[slot], chain.sizes[slot] = slot, 0
    for label in labels:
        chain.sizes[label] += 1
    refresh_stats(chain)


@jit
def restore_atoms(chain: Any, atoms: np.ndarray) -> None:
    for slot in range(len(atoms)):
        copy(atoms[slot], chain.atoms[slot])
