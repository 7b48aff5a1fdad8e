"""A prior's urn, as compiled code reads it."""

import math
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakValueDictionary

import numba
import numpy as np

from pymc_bnp._numba.jit import jitable
from pymc_bnp.priors.urn import Urn


class CompiledUrn(NamedTuple):
    """The numbers of an `Urn`, and a way back to Python for what they leave out."""

    log_new: np.ndarray
    discount: float
    log_cohesion_of_size: np.ndarray
    by_members: bool
    link: int


class UrnLink:
    """Hands an urn to compiled code, and answers it. Keep it alive while that code runs.

    ``make_urn(n_new)`` returns the urn with a ``log_new`` of that length.
    """

    def __init__(self, make_urn: Callable[[int], Urn], n_new: int) -> None:
        self._make_urn = make_urn
        self._urn = make_urn(n_new)
        self._log_new = self._urn.log_new
        _LINKS[id(self)] = self

    @property
    def compiled(self) -> CompiledUrn:
        return CompiledUrn(
            np.array(self._log_new, dtype=float),
            float(self._urn.discount),
            np.require(self._urn.log_cohesion_of_size, float, ["C", "W"]),
            self._urn.log_cohesion_of_block is not None,
            id(self),
        )

    def log_new(self, k: int) -> float:
        if k >= len(self._log_new):
            self._log_new = self._make_urn(2 * k).log_new
        return self._log_new[k]

    def log_cohesion(self, members: np.ndarray) -> float:
        assert self._urn.log_cohesion_of_block is not None
        return float(self._urn.log_cohesion_of_block(np.sort(members)))


_LINKS: WeakValueDictionary[int, UrnLink] = WeakValueDictionary()


def _ask(link: int, k: int, members: np.ndarray) -> float:
    return _LINKS[link].log_cohesion(members) if len(members) else _LINKS[link].log_new(k)


@jitable
def _ask_python(link: int, k: int, members: np.ndarray) -> float:
    with numba.objmode(answer="float64"):
        answer = _ask(link, k, members)
    return answer


@jitable
def log_new_weight(urn: CompiledUrn, k: int) -> float:
    """Return log(V[k + 1] / V[k]), for any k."""
    if k < len(urn.log_new):
        return urn.log_new[k]
    return _ask_python(urn.link, k, np.empty(0, np.int64))


@jitable
def log_size_cohesion(urn: CompiledUrn, size: int) -> float:
    """Return the log cohesion of a block of ``size`` >= 1 items, unless ``urn.by_members``."""
    if math.isnan(urn.discount):
        return urn.log_cohesion_of_size[size]
    return math.lgamma(size - urn.discount) - math.lgamma(1 - urn.discount)


@jitable
def log_join_weight(urn: CompiledUrn, size: int) -> float:
    """Return the gain in log cohesion as an item joins ``size`` >= 0, unless ``urn.by_members``."""
    if not math.isnan(urn.discount):
        return math.log(size - urn.discount) if size else 0.0
    return urn.log_cohesion_of_size[size + 1] - (urn.log_cohesion_of_size[size] if size else 0.0)


@jitable
def log_block_cohesion(urn: CompiledUrn, members: np.ndarray) -> float:
    """Return the log cohesion, in any form, of the block with these int64 indices."""
    if len(members) == 0:
        return 0.0
    if urn.by_members:
        return _ask_python(urn.link, 0, members)
    return log_size_cohesion(urn, len(members))
