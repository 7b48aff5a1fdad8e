"""A generator that compiled code restarts from a key.

Making a generator and handing it to compiled code costs more than drawing a whole random measure.
So a batch of measures shares one, whose state is written anew for each.
"""

import ctypes

import numpy as np

from pymc_bnp._numba.jit import jitable
from pymc_bnp._numba.numerics import random_bits

_State = ctypes.c_uint64 * 5
"""The four words of SFC64, and one that holds half a number for the next 32-bit draw."""


def restartable() -> tuple[np.random.Generator, np.ndarray]:
    """Return a generator and a view of its state, which is valid while the generator lives."""
    bits = np.random.SFC64(0)
    state = np.frombuffer(_State.from_address(bits.ctypes.state_address), np.uint64)
    if state[:4].tolist() != bits.state["state"]["state"].tolist():
        raise RuntimeError(f"pymc-bnp does not know the generators of NumPy {np.__version__}.")
    return np.random.Generator(bits), state


@jitable
def restart(state: np.ndarray, key: np.uint64) -> None:
    """Make all that the generator draws from now on a function of the key."""
    for word in range(4):
        state[word] = random_bits(key, word + 1)
    state[4] = 0
