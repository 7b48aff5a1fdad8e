"""Functions of any float that a compiled loop can vectorise."""

import math

import numpy as np

from pymc_bnp._numba import numerics
from pymc_bnp._numba.jit import inlined

_TINY = np.finfo(float).tiny
_STIRLING_TERMS = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_SINE_TERMS = tuple((-(np.pi**2)) ** k / math.factorial(2 * k + 1) for k in range(9, -1, -1))
"""Of sin(πx) / πx, in powers of x²."""


def exp(x: float) -> float:
    return numerics.exp(x) if x <= 709 else x * np.inf


@inlined
def log(x: float) -> float:
    """Extend the engine's logarithm to every float."""
    is_tiny = x < _TINY
    value = numerics.log(x * 2.0**54 if is_tiny else x) - (54 * np.log(2) if is_tiny else 0.0)
    value = value if x < np.inf else x
    return value if x > 0 else (-np.inf if x == 0 else np.nan)


@inlined
def log1p(x: float) -> float:
    return x * (1 - x * (1 / 2 - x / 3)) if abs(x) < 1e-4 else log(1 + x)


@inlined
def sigmoid(x: float) -> float:
    small = numerics.exp(-abs(x))
    return (1.0 if x > 0 else small) / (1 + small) if x == x else x


@inlined
def softplus(x: float) -> float:
    return (0.0 if x < 0 else x) + log1p(numerics.exp(-abs(x)))


@inlined
def gammaln(x: float) -> float:
    """Sum Stirling's series, eight steps further up if x is small, and reflect a negative x."""
    y, fraction = 1 - x if x < 0 else x, abs(x - np.rint(x))
    pair, far = y * (y + 7), y + 8 if y < 8 else y
    steps = pair * (pair + 6) * (pair + 10) * (pair + 12) if y < 8 else 1.0
    sine = fraction * numerics.polynomial(_SINE_TERMS, fraction * fraction) if x < 0 else 1.0
    series = (
        numerics.polynomial(_STIRLING_TERMS, 1 / (far * far)) / far + (np.log(2 * np.pi) - 1) / 2
    )
    value = (far - 0.5) * (numerics.log(far) - 1) + series - log(steps / sine)
    return -value if x < 0 else value
