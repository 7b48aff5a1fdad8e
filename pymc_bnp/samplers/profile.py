"""The covariates' share in the allocation of a Partition's items: their evidence in each cluster.

A sweep draws an atom of the covariates' kernel for each cluster, so that one table serves it, and
weighs a new cluster by the prior predictive density, as in Neal's (2000) algorithm 2. A split or a
merge integrates those atoms out. Nothing is kept between moves but the drawn missing values.

Each function takes None for a prior without covariates. Numba then compiles none of its body.
"""

from typing import Any, NamedTuple

import numpy as np

from pymc_bnp._numba.blocks import block_length, gather
from pymc_bnp._numba.jit import inlined, jitable
from pymc_bnp._numba.lanes import WIDTH
from pymc_bnp._numba.numerics import exp

Array = np.ndarray

LONGEST_BATCH = 128
NEW, TOP = -2, -1
"""The last rows of a table of `affinities`: for a new cluster, and the logarithm of the unit."""


class Profile(NamedTuple):
    """The covariates, laid out as for a chain of a Mixture."""

    family: Any
    hyper: Array
    n_stats: int
    x: Array
    filled: Array
    gaps: Array
    log_prior_predictive: Array
    atoms: Array
    """A row for each slot."""
    rng: Any


@jitable
def draw_atoms(profile: Profile | None, labels: Array, sizes: Array) -> None:
    """Start a sweep."""
    if profile is None:
        return
    stats, own = np.zeros((len(sizes), profile.n_stats)), np.empty(WIDTH, np.int32)
    for block in range(len(profile.x)):
        length = block_length(len(labels), block)
        for i in range(length):
            own[i] = labels[block * WIDTH + i]
        profile.family.accumulate(profile.hyper, stats, profile.filled[block], own, 0, length, 1.0)
    for slot in range(len(sizes)):
        if sizes[slot]:
            _draw_atom(profile, stats[slot : slot + 1], slot)


@jitable
def draw_lone_atom(profile: Profile | None, item: int, slot: int) -> None:
    """Give an atom to the cluster that an item opens."""
    if profile is None:
        return
    (block, i), stats = divmod(item, WIDTH), np.zeros((1, profile.n_stats))
    filled, first = profile.filled[block], np.zeros(WIDTH, np.int32)
    profile.family.fill_new(profile.hyper, profile.x[block], i, filled, profile.rng)
    profile.family.accumulate(profile.hyper, stats, filled, first, i, i + 1, 1.0)
    _draw_atom(profile, stats, slot)


@jitable
def _draw_atom(profile: Profile, stats: Array, slot: int) -> None:
    atom, first = profile.atoms[slot : slot + 1], np.zeros(1, np.int32)
    profile.family.draw_atoms(profile.hyper, stats, first, atom, profile.rng)


@jitable
def fill_gaps(profile: Profile | None, labels: Array) -> None:
    """End a sweep, which has integrated the missing values out."""
    if profile is None:
        return
    for item in profile.gaps:
        (block, i), atom = divmod(item, WIDTH), profile.atoms[labels[item]]
        x, filled = profile.x[block], profile.filled[block]
        profile.family.fill(profile.hyper, atom, x, i, filled, profile.rng)


@jitable
def affinities(profile: Profile | None, sizes: Array, slots: Array) -> Array | None:
    """Return the densities of the items' covariates in some slots, as ratios to each item's top."""
    if profile is None:
        return None
    prior_scores = profile.log_prior_predictive
    table = np.empty((len(slots) + 2, len(prior_scores)))
    for item in range(len(prior_scores)):
        table[NEW, item] = table[TOP, item] = prior_scores[item]
    for row, slot in enumerate(slots):
        if sizes[slot]:
            _score(profile, slot, table[row])
            for item in range(len(prior_scores)):
                table[TOP, item] = max(table[TOP, item], table[row, item])
    for row in range(len(slots) + 1):
        if row == len(slots) or sizes[slots[row]]:
            _to_ratios(table, row)
    return table


@jitable
def renew_affinities(profile: Profile | None, table: Any, slots: Array, slot: int) -> None:
    """Fill the row of a slot in which a cluster has opened."""
    if profile is None:
        return
    for row in range(len(slots)):
        if slots[row] == slot:
            _score(profile, slot, table[row])
            _to_ratios(table, row)


@inlined
def affinity(table: Array | None, row: int, item: int, size: int) -> float:
    """Return the factor of an item's weight in the slot of a row, which holds ``size`` others."""
    if table is None:
        return 1.0
    return table[row if size else NEW, item]


@jitable
def _score(profile: Profile, slot: int, out: Array) -> None:
    atom, first = profile.atoms[slot : slot + 1], np.zeros(1, np.int32)
    scores = np.empty((1, WIDTH))
    for block in range(len(profile.x)):
        profile.family.log_densities(profile.hyper, atom, first, profile.x[block], scores)
        for i in range(block_length(len(out), block)):
            out[block * WIDTH + i] = scores[0, i]


@jitable
def _to_ratios(table: Array, row: int) -> None:
    for item in range(table.shape[1]):
        table[row, item] = exp(table[row, item] - table[TOP, item])


class Halves(NamedTuple):
    """The two sides of a split, and the batch of its members that is being dealt to them."""

    stats: Array
    batch: Array
    sides: Array
    scores: Array
    span: Array
    """The start and the stop of the batch among the members."""


@jitable
def new_halves(profile: Profile | None) -> Halves | None:
    if profile is None:
        return None
    return Halves(
        np.zeros((2, profile.n_stats)),
        np.empty((profile.x.shape[1], LONGEST_BATCH)),
        np.empty(LONGEST_BATCH, np.int32),
        np.empty((2, LONGEST_BATCH)),
        np.zeros(2, np.int64),
    )


@jitable
def log_leaning(
    profile: Profile | None, halves: Any, members: Array, labels: Array, position: int
) -> float:
    """Return the log odds that a member's covariates give the second side, for a proposal.

    Call it for each position from 2 on, once the members before it have their labels. It learns
    from them in growing batches, since each call of a kernel works out the predictive law anew.
    """
    if profile is None:
        return 0.0
    start, stop = halves.span
    if position >= stop:
        for place in range(start, position):
            halves.sides[place - start] = labels[members[place]] != labels[members[0]]
        _add_batch(profile, halves, members[start:position])
        start, stop = position, min(position + min(position // 2, LONGEST_BATCH), len(members))
        halves.span[0], halves.span[1] = start, stop
        gather(profile.filled, members[start:stop], halves.batch)
        for side in range(2):
            out = halves.scores[side][: stop - start]
            profile.family.log_predictive(profile.hyper, halves.stats[side], halves.batch, out)
    return halves.scores[1, position - start] - halves.scores[0, position - start]


@jitable
def log_split_evidence(profile: Profile | None, members: Array, sides: Array) -> float:
    """Return the log Bayes factor of the covariates for a split."""
    if profile is None:
        return 0.0
    halves: Any = new_halves(profile)
    for start in range(0, len(members), LONGEST_BATCH):
        some = members[start : start + LONGEST_BATCH]
        for place in range(len(some)):
            halves.sides[place] = sides[start + place]
        _add_batch(profile, halves, some)
    family, hyper, first, second = profile.family, profile.hyper, halves.stats[0], halves.stats[1]
    apart = family.log_marginal(hyper, first) + family.log_marginal(hyper, second)
    family.combine(hyper, first, second)
    return apart - family.log_marginal(hyper, first)


@jitable
def _add_batch(profile: Profile, halves: Halves, items: Array) -> None:
    gather(profile.filled, items, halves.batch)
    stats, batch, sides = halves.stats, halves.batch, halves.sides
    profile.family.accumulate(profile.hyper, stats, batch, sides, 0, len(items), 1.0)
