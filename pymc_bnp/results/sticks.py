"""The priors' own Pitman-Yor weights, compiled."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from pymc_bnp._numba.jit import OPTIONS, jit, jitable
from pymc_bnp.priors.sticks import (
    MAX_ATOMS,
    TOLERANCE,
    Resolution,
    break_sticks,
    draw_betas,
    draw_shares,
    is_fine,
    join,
    pitman_yor_weights,
)
from pymc_bnp.results.streams import Stream

Array = np.ndarray

MAX_DISCOUNT = 0.9
"""Past this every shape of a Dirichlet draw may be under 0.1, where NumPy has another method."""

for _function in is_fine, break_sticks, pitman_yor_weights:
    jitable(_function)


def _compiled_form_of(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    declare = overload(function, jit_options=OPTIONS, strict=False)
    return lambda loops: declare(lambda *types: loops)


@_compiled_form_of(draw_betas)
def _draw_betas(a: Array, b: float, rng: Any) -> Array:
    draws = np.empty(len(a))
    for j in range(len(a)):
        draws[j] = rng.beta(a[j], b)
    return draws


@_compiled_form_of(draw_shares)
def _draw_shares(shapes: Array, rng: Any) -> Array:
    shares, total = np.empty(len(shapes)), 0.0
    for j in range(len(shapes)):
        shares[j] = rng.standard_gamma(shapes[j])
        total += shares[j]
    for j in range(len(shapes)):
        shares[j] /= total
    return shares


@_compiled_form_of(join)
def _join(first: Array, second: Array) -> Array:
    both = np.empty(len(first) + len(second))
    for j in range(len(both)):
        both[j] = first[j] if j < len(first) else second[j - len(first)]
    return both


def draw_weights(concentration: float, discount: float, sizes: Array, source: Stream) -> Array:
    """Do ``PitmanYor.sample_weights``, with the mass left out as the last weight."""
    if discount > MAX_DISCOUNT:
        return _weights(concentration, discount, sizes, source.rng)
    return _compiled_weights(concentration, discount, sizes, source.held)


@jitable
def _weights(concentration: float, discount: float, sizes: Array, rng: Any) -> Array:
    resolution = Resolution(TOLERANCE, 0.0, MAX_ATOMS)
    weights, leftover = pitman_yor_weights(sizes, concentration, discount, resolution, rng)
    return join(weights, np.full(1, leftover))


@jit
def _compiled_weights(concentration: float, discount: float, sizes: Array, held: Any) -> Array:
    return _weights(concentration, discount, sizes, held.rng)
