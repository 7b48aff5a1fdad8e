"""The weights of a batch of draws of the random measure, given their clusters' sizes."""

from functools import lru_cache
from typing import Any, Literal

import numpy as np

from pymc_bnp._numba.blocks import copy
from pymc_bnp._numba.jit import as_helper, jit
from pymc_bnp._numba.keyed import restart, restartable
from pymc_bnp.priors import Prior
from pymc_bnp.priors.pitman_yor import PitmanYorFamily
from pymc_bnp.priors.sticks import MAX_ATOMS, TOLERANCE, Resolution, pitman_yor_weights

Array = np.ndarray

Detail = Literal["full", "pooled", "occupied"]
"""What becomes of the mass that no cluster holds.

"full" draws unoccupied atoms for it. "pooled" leaves it all over, to be spread as the base measure,
which is its mean. "occupied" drops it, and weights the clusters by their shares of the data.
"""


def draw_weights(
    prior: Prior, values: Array, sizes: Array, keys: Array, detail: Detail, most: Any = MAX_ATOMS
) -> tuple[Array, Array]:
    """Return (draw, atom) weights, the clusters' first, and the mass that each draw leaves over.

    Each draw has a row of the prior's ``values``, a row of ``sizes`` that ends in zeros, and a key
    that decides its random numbers. It gets at most ``most`` unoccupied atoms.
    """
    if detail == "occupied":
        return sizes / sizes.sum(axis=1, keepdims=True), np.zeros(len(sizes))
    counts, most = np.count_nonzero(sizes, axis=1), np.full(len(sizes), most) * (detail == "full")
    weights, leftovers = np.zeros((len(sizes), sizes.shape[1] + most.max())), np.empty(len(sizes))
    if isinstance(prior, PitmanYorFamily):
        batch = prior.with_values(*values.T)
        laws = np.column_stack(np.broadcast_arrays(batch.concentration, batch.discount))
        _pitman_yor(laws, sizes, counts, most, keys, *restartable(), weights, leftovers)
        return weights, leftovers
    for draw, (count, key) in enumerate(zip(counts, keys, strict=True)):
        drawn, left = with_values(prior, *values[draw]).sample_weights(
            sizes[draw, :count], np.random.default_rng(key), TOLERANCE if most[draw] else 1.0
        )
        kept, others = np.split(drawn, [count + most[draw]])
        weights[draw, : len(kept)], leftovers[draw] = kept, left + others.sum()
    return weights, leftovers


@lru_cache(maxsize=1)  # fixed parameters are the same in every draw
def with_values(prior: Prior, *values: float) -> Prior:
    """Return the prior with numbers for all of its `numeric_fields`."""
    return prior.with_values(*values)


_one_draw = as_helper(pitman_yor_weights)


@jit
def _pitman_yor(
    laws: Array,
    sizes: Array,
    counts: Array,
    most: Array,
    keys: Array,
    rng: Any,
    state: Array,
    weights: Array,
    leftovers: Array,
) -> None:
    for draw in range(len(keys)):
        restart(state, keys[draw])
        own, resolution = sizes[draw, : counts[draw]], Resolution(TOLERANCE, 0.0, most[draw])
        drawn, leftovers[draw] = _one_draw(own, laws[draw, 0], laws[draw, 1], resolution, rng)
        copy(drawn, weights[draw])
