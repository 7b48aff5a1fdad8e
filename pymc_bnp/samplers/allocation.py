"""How a prior allocates items to clusters, for the compiled moves of both engines.

A move takes an item out with `remove`, weighs its choices with `log_join` and `log_new`, and puts
it back with `add`; or it weighs a whole split or merge with `log_split`. Only these know the
prior's form. Faster moves that need a prior of Gibbs type run only if ``is_gibbs``.

Under covariates, a Partition's sweep also multiplies those weights by the `affinities` of the
``profile``. A Mixture needs none: there the covariates are part of the kernel.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pymc_bnp._numba.jit import inlined, jit, jitable
from pymc_bnp.priors import Prior, Urn
from pymc_bnp.samplers.callbacks import ask_python, register
from pymc_bnp.samplers.profile import Profile, draw_lone_atom, log_split_evidence

Array = np.ndarray


class Allocation(NamedTuple):
    """The numbers of a prior's `Urn`, and a way back to Python for what they leave out."""

    log_new: Array
    is_gibbs: bool
    discount: float
    """It is 0 for a prior of any other type, whose proposals then follow a Dirichlet process."""
    by_members: bool
    """Whether a weight depends on which items share a cluster, and not only on how many."""
    log_cohesion_of_size: Array
    source: int
    profile: Profile | None = None


def allocation_of(prior: Prior, sizes: Array, n_new: int, rng: np.random.Generator) -> Allocation:
    """Draw any latent variable given the clusters' sizes, and tabulate ``n_new`` of `log_new`."""
    # A longer table may be asked for at any time, and must then find the same latent variable.
    seed = rng.integers(2**63) if prior.has_latent else None

    def make_urn(length: int) -> Urn:
        urn = prior.urn(sizes, length, rng if seed is None else np.random.default_rng(seed))
        if len(urn.log_new) < length or 0 < len(urn.log_cohesion_of_size) <= sizes.sum():
            raise ValueError(f"The urn of {prior} has a table that is too short.")
        return urn

    urn = make_urn(n_new)
    log_new = np.array(urn.log_new, dtype=float)
    return Allocation(
        log_new,
        urn.is_gibbs,
        float(urn.discount) if urn.is_gibbs else 0.0,
        urn.log_cohesion_of_block is not None,
        np.require(urn.log_cohesion_of_size, float, ["C", "W"]),
        # Whoever holds the allocation, in Python or in compiled code, holds this array.
        register(log_new, _Source(urn, make_urn).answer),
    )


class _Source:
    def __init__(self, urn: Urn, make_urn: Callable[[int], Urn]) -> None:
        self._urn, self._make_urn = urn, make_urn

    def answer(self, k: int, members: Array) -> float:
        """Return the log cohesion of the members, or without any, ``log_new[k]``."""
        if len(members) and self._urn.log_cohesion_of_block:
            return float(self._urn.log_cohesion_of_block(np.sort(members)))
        if k >= len(self._urn.log_new):
            self._urn = self._make_urn(2 * k)
        return float(self._urn.log_new[k])


@inlined
def remove(allocation: Allocation, labels: Array, sizes: Array, item: int) -> bool:
    """Take an item out of its cluster, and tell whether that is left empty."""
    slot, labels[item] = labels[item], -1
    sizes[slot] -= 1
    return sizes[slot] == 0


@inlined
def add(allocation: Allocation, labels: Array, sizes: Array, item: int, slot: int) -> bool:
    """Put an item in a slot, and tell whether it opens a cluster."""
    labels[item] = slot
    sizes[slot] += 1
    if sizes[slot] == 1:
        draw_lone_atom(allocation.profile, item, slot)
    return sizes[slot] == 1


@jitable
def log_new(allocation: Allocation, k: int) -> float:
    """Return the log weight of opening a cluster beside k others, to be added to `log_join`."""
    if k < len(allocation.log_new):
        return allocation.log_new[k]
    return ask_python(allocation.source, k, np.empty(0, np.int64))


@inlined
def log_join(allocation: Allocation, labels: Array, item: int, slot: int, size: int) -> float:
    """Return the log weight with which a removed item joins the ``size`` >= 0 items in a slot."""
    if allocation.by_members:
        return _log_join_of_members(allocation.source, labels, item, slot, size)
    return log_join_of_size(allocation, size)


@jitable
def _log_join_of_members(source: int, labels: Array, item: int, slot: int, size: int) -> float:
    members, count = np.empty(size + 1, np.int64), 0
    for other in range(len(labels)):
        members[count] = other
        count += labels[other] == slot
    members[size] = item
    before = ask_python(source, 0, members[:size]) if size else 0.0
    return ask_python(source, 0, members) - before


@inlined
def log_join_of_size(allocation: Allocation, size: int) -> float:
    """Return `log_join` for any item and slot, unless ``by_members``."""
    if allocation.is_gibbs:
        return math.log(size - allocation.discount) if size else 0.0
    table = allocation.log_cohesion_of_size
    return table[size + 1] - (table[size] if size else 0.0)


@jit
def log_joins(allocation: Allocation, labels: Array, sizes: Array) -> Array:
    """Return the (slot, item) values of `log_join`, with each item removed in turn."""
    table = np.empty((len(sizes), len(labels)))
    for item, own in enumerate(labels):
        remove(allocation, labels, sizes, item)
        for slot, size in enumerate(sizes):
            table[slot, item] = log_join(allocation, labels, item, slot, size)
        add(allocation, labels, sizes, item, own)
    return table


@jitable
def log_split(
    allocation: Allocation, k: int, size_0: int, size_1: int, members: Array, sides: Array
) -> float:
    """Return the log prior odds of splitting one of k clusters, against keeping it whole.

    Its members, and the side that each takes, are read only if ``by_members``, or for covariates.
    """
    log_odds, size = log_new(allocation, k), size_0 + size_1
    log_odds += log_split_evidence(allocation.profile, members, sides)
    if allocation.is_gibbs:
        return log_odds + log_gibbs_split(allocation.discount, size_0, size_1)
    if not allocation.by_members:
        table = allocation.log_cohesion_of_size
        return log_odds + table[size_0] + table[size_1] - table[size]
    by_side, first, second = np.empty(size, np.int64), 0, size_0
    for position in range(size):
        by_side[second if sides[position] else first] = members[position]
        first, second = first + 1 - sides[position], second + sides[position]
    for part in by_side[:size_0], by_side[size_0:]:
        log_odds += ask_python(allocation.source, 0, part)
    return log_odds - ask_python(allocation.source, 0, by_side)


@inlined
def log_gibbs_split(discount: float, size_0: int, size_1: int) -> float:
    """Return the part of `log_split` that depends on the sizes, for a prior of Gibbs type."""
    apart = math.lgamma(size_0 - discount) + math.lgamma(size_1 - discount)
    return apart - math.lgamma(size_0 + size_1 - discount) - math.lgamma(1 - discount)
