"""The standard normal and Student laws between two bounds: their mass there, and draws.

Both stay right far in the tails. One bound may be infinite. The normal law has ``nu`` = ∞.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from pymc_bnp._numba.jit import inlined, jitable
from pymc_bnp._numba.numerics import exp, log, polynomial

FAR = 1e150
"""Its square does not overflow."""
NARROW = 1e-5
"""Over an interval so narrow the density is level, and the difference of two tails is noise."""
MOST_TERMS, TRIES, HALVINGS = 1000, 8, 64

_PIVOT = 3.75


def _scaled_erfc(t: np.ndarray) -> np.ndarray:
    """Smooth on [-1, 1], which stands for x from 0 to ∞ (Shepherd and Laframboise, 1981)."""
    x = _PIVOT * (1 + t) / (1 - t)
    return (1 + 2 * x) * special.erfcx(x)


_SERIES = np.polynomial.Chebyshev.interpolate(_scaled_erfc, 19)
_ERFC_TERMS = tuple(_SERIES.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


@inlined
def log_normal_tail(z: float) -> float:
    """Return log P(Z > z), to about 1e-12, in a form that vectorises."""
    x = min(abs(z), FAR) * math.sqrt(0.5)
    scaled = polynomial(_ERFC_TERMS, (x - _PIVOT) / (x + _PIVOT)) / (2 + 4 * x)
    return log(scaled if z > 0 else 1 - scaled * exp(-x * x)) - (x * x if z > 0 else 0.0)


@jitable
def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function, by its convergents."""
    top, bottom, last_top, last_bottom = 1.0, 1.0, 0.0, 1.0
    for term in range(1, MOST_TERMS):
        m = term // 2
        step = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        step *= x / ((a + term - 1) * (a + term))
        scale = 1 / (bottom + step * last_bottom)
        top, last_top = (top + step * last_top) * scale, top * scale
        bottom, last_bottom = 1.0, bottom * scale
        if term % 2 and not abs(top - last_top * (1 / last_bottom)) > 1e-14 * abs(top):
            break
    return top


@jitable
def log_peak_of(nu: float) -> float:
    """Return the log density at 0."""
    if nu == np.inf:
        return -math.log(2 * math.pi) / 2
    return math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - math.log(nu * math.pi) / 2


@inlined
def _log_fall(nu: float, z: float) -> float:
    """Return the log density at z, less that at 0."""
    return -z * z / 2 if nu == np.inf else -(nu + 1) / 2 * math.log1p(z * z / nu)


@jitable
def _log_tail(nu: float, log_peak: float, z: float) -> float:
    if nu == np.inf:
        return log_normal_tail(z)
    size = min(abs(z), FAR)
    log_front, square = log_peak + _log_fall(nu, size) + math.log(size), size * size
    if square * (nu + 2) < 3 * nu:
        central = math.exp(log_front) * _beta_fraction(0.5, nu / 2, square / (nu + square))
        return math.log(0.5 - math.copysign(central, z))
    outer = log_front + math.log(_beta_fraction(nu / 2, 0.5, nu / (nu + square)) / nu)
    return outer if z > 0 else math.log1p(-math.exp(outer))


@jitable
def log_mass(nu: float, log_peak: float, low: float, high: float, width: float) -> float:
    """Return log P(low < Z < high). ``width`` is their difference, before any rounding."""
    low, high = (low, high) if high >= -low else (-high, -low)
    if width < NARROW * (1 / (1 + abs(low)) if nu == np.inf else 1 + abs(low) / (nu + 1)):
        return log_peak + _log_fall(nu, low + width / 2) + math.log(width)
    beyond = _log_tail(nu, log_peak, low)
    if high == np.inf:
        return beyond
    return beyond + math.log(-math.expm1(min(_log_tail(nu, log_peak, high) - beyond, -1e-300)))


@jitable
def draw_normal(low: float, high: float, rng: Any) -> float:
    """Draw by rejection (Robert, 1995), which takes about a third of the proposals or more."""
    sign, low, high = (1.0, low, high) if high >= -low else (-1.0, -high, -low)
    nearest = max(low, 0.0)
    rate = (nearest + math.hypot(nearest, 2.0)) / 2
    while True:
        if (high - low) * rate < 1.5:
            z = low + (high - low) * rng.random()
            is_rejected = 2 * rng.standard_exponential() < (z - nearest) * (z + nearest)
        elif low < 0:
            z = rng.standard_normal()
            is_rejected = z < low or z > high
        else:
            wait = rng.standard_exponential()
            z = low + wait / rate
            is_rejected = z > high or 2 * rng.standard_exponential() < ((wait - 1) / rate) ** 2
        if not is_rejected:
            return sign * z


@jitable
def draw_student(nu: float, low: float, high: float, rng: Any) -> float:
    """Try plain draws, and if none falls between the bounds, invert the distribution function."""
    sign, low, high = (1.0, low, high) if high >= -low else (-1.0, -high, -low)
    for _ in range(TRIES):
        z = rng.standard_normal() * math.sqrt(nu / 2 / rng.standard_gamma(nu / 2))
        if low < z < min(high, FAR):
            return sign * z
    log_peak, high = log_peak_of(nu), min(high, FAR)
    wanted = log_mass(nu, log_peak, low, high, high - low) - rng.standard_exponential()
    left, right = math.asinh(max(low, -FAR)), math.asinh(high)
    for _ in range(HALVINGS):
        middle = (left + right) / 2
        z = min(math.sinh(middle), high)
        is_past = log_mass(nu, log_peak, z, high, high - z) < wanted
        left, right = (left, middle) if is_past else (middle, right)
    return sign * z
