"""A way back from compiled code to Python, for a prior's numbers that no table holds."""

import weakref
from collections.abc import Callable

import numba
import numpy as np

from pymc_bnp._numba.jit import jitable

Answer = Callable[[int, np.ndarray], float]

_ANSWERS: dict[int, Answer] = {}


def register(holder: np.ndarray, answer: Answer) -> int:
    """Return the key under which `ask_python` finds ``answer``, for as long as the array lives."""
    _ANSWERS[id(holder)] = answer
    weakref.finalize(holder, _ANSWERS.pop, id(holder))
    return id(holder)


def _answer(source: int, count: int, items: np.ndarray) -> float:
    return _ANSWERS[source](count, items)


@jitable
def ask_python(source: int, count: int, items: np.ndarray) -> float:
    with numba.objmode(answer="float64"):
        answer = _answer(source, count, items)
    return answer
