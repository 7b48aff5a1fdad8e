"""The numbers of ``np.random.default_rng([seed, purpose])``, without making a generator.

Making one and handing it to compiled code costs more than drawing a whole random measure. So each
thread has one generator, which compiled code already holds, and its state is set anew for each use.
"""

import threading
from typing import Any

import numpy as np
from numba import types
from numba.experimental import structref

from pymc_bnp._numba.jit import jit, jitable

# NumPy's SeedSequence and PCG64, whose streams it keeps the same in every release.
_POOL = 4
_MIXING, _OUTPUT = (0x43B0D7E5, 0x931E8875), (0x8B51F9DD, 0x58F38DED)
_MIX_LEFT, _MIX_RIGHT = 0xCA01F9DD, 0x4973F715
_PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_WORD, _STATE = 2**32 - 1, 2**128 - 1


@structref.register
class HeldType(types.StructRef):
    pass


class Held(structref.StructRefProxy):
    """A generator, as compiled code holds it."""


structref.define_proxy(Held, HeldType, ["rng"])


class Stream:
    """One generator: ``rng`` for Python, and ``held.rng`` for compiled code."""

    def __init__(self) -> None:
        self.rng = np.random.Generator(np.random.PCG64(0))
        self.held = _hold(self.rng)

    def restart(self, seed: int, purpose: int) -> None:
        """Take the state for a seed below 2^63 and a purpose below 2^32."""
        start_high, start_low, step_high, step_low = _seed_words(seed, purpose)
        step = (step_high << 65 | step_low << 1 | 1) & _STATE
        state = ((start_high << 64 | start_low) + step) * _PCG_MULTIPLIER + step & _STATE
        self.rng.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": {"state": state, "inc": step},
            "has_uint32": 0,
            "uinteger": 0,
        }


_of_thread = threading.local()


def stream(seed: int, purpose: int) -> Stream:
    """Return this thread's stream, restarted. It serves until the next call."""
    if not hasattr(_of_thread, "stream"):
        _of_thread.stream = Stream()
    _of_thread.stream.restart(seed, purpose)
    return _of_thread.stream


@jit
def _hold(rng: Any) -> Held:
    return Held(rng)


@jitable
def _hash(word: int, constant: int, multiplier: int) -> tuple[int, int]:
    """Return the hash of a 32-bit word, and the constant for the next."""
    following = constant * multiplier & _WORD
    word = (word ^ constant) * following & _WORD
    return word ^ word >> 16, following


@jit
def _seed_words(seed: int, purpose: int) -> tuple[Any, Any, Any, Any]:
    """Do ``SeedSequence([seed, purpose]).generate_state(4, np.uint64)``."""
    pool = np.zeros(_POOL, np.int64)
    pool[0], pool[1] = seed & _WORD, seed >> 32
    pool[2 if seed > _WORD else 1] = purpose
    constant, multiplier = _MIXING
    for i in range(_POOL):
        pool[i], constant = _hash(pool[i], constant, multiplier)
    for source in range(_POOL):
        for target in range(_POOL):
            if source != target:
                word, constant = _hash(pool[source], constant, multiplier)
                mixed = _MIX_LEFT * pool[target] - _MIX_RIGHT * word & _WORD
                pool[target] = mixed ^ mixed >> 16
    words = np.zeros(4, np.uint64)
    constant, multiplier = _OUTPUT
    for i in range(8):
        word, constant = _hash(pool[i % _POOL], constant, multiplier)
        words[i // 2] |= np.uint64(word << i % 2 * 32)
    return words[0], words[1], words[2], words[3]
