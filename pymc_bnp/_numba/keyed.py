"""A generator that compiled code restarts from a key.

Making a generator and handing it to compiled code costs more than drawing a whole random measure.
So each thread has one, whose state is written anew for each measure.
"""

import ctypes
import threading

import numpy as np

from pymc_bnp._numba.jit import jitable
from pymc_bnp._numba.numerics import random_bits

_State = ctypes.c_uint64 * 5
"""The four words of SFC64, and one that holds half a number for the next 32-bit draw."""


class _Shared(threading.local):
    def __init__(self) -> None:
        bits = np.random.SFC64(0)
        self.rng = np.random.Generator(bits)
        self.state = np.frombuffer(_State.from_address(bits.ctypes.state_address), np.uint64)
        if self.state[:4].tolist() != bits.state["state"]["state"].tolist():
            raise RuntimeError(f"pymc-bnp does not know the generators of NumPy {np.__version__}.")


_shared = _Shared()


def restartable() -> tuple[np.random.Generator, np.ndarray]:
    """Return this thread's generator, and a view of its state for `restart`."""
    return _shared.rng, _shared.state


@jitable
def restart(state: np.ndarray, key: np.uint64) -> None:
    """Make all that the generator draws from now on a function of the key."""
    for word in range(4):
        state[word] = random_bits(key, word + 1)
    state[4] = 0
