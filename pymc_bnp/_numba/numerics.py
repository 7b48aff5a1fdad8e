"""Elementary functions that vectorise, and categorical draws.

Numba sends ``exp`` and ``log`` to the C library one number at a time, which keeps any loop
around them scalar.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from pymc_bnp._numba.jit import inlined, jitable

LOG_2, LOG_PI, LOG_2_PI = math.log(2), math.log(math.pi), math.log(2 * math.pi)
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_TERMS = tuple(1 / math.factorial(k) for k in range(11, -1, -1))
_ATANH_TERMS = tuple(2 / k for k in range(19, 0, -2))


@intrinsic
def _reinterpret(context: Any, value: Any) -> Any:
    """Read the bits of an int64 as a float64, or the reverse."""
    result = types.float64 if value == types.int64 else types.int64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(value), generate


@inlined
def polynomial(terms: tuple[float, ...], x: float) -> float:
    """Horner's rule on an even number of terms, in two chains that the processor can overlap."""
    odd, even, square = terms[0], terms[1], x * x
    for k in range(2, len(terms), 2):
        odd, even = odd * square + terms[k], even * square + terms[k + 1]
    return odd * x + even


@inlined
def exp(x: float) -> float:
    """Return e^x to a relative 1e-13. It is 0 below -708 and stops growing at 709.

    With x = p log 2 + t and |p| <= 1023, t is off by 2.4e-14 through the rounding of `LOG_2`, and
    by 5.7e-14 through that of the product. Cutting the series at |t| <= 0.347 costs 0.9e-14, and
    summing it less than 0.1e-14.
    """
    clipped = min(max(x, -708.0), 709.0)
    power = np.rint(clipped * (1 / LOG_2))
    scale = _reinterpret((np.int64(np.int32(power)) + 1023) << 52)
    return polynomial(_EXP_TERMS, clipped - power * LOG_2) * scale if x > -708.0 else 0.0


@inlined
def log(x: float) -> float:
    """Return the logarithm of a positive, normal, finite number, to a relative 1e-15.

    With x = 2^p m and m within √2 of 1, log m = 2 atanh((m - 1) / (m + 1)). In units of 2^-53, the
    ratio costs 3.1 (m - 1 is exact), cutting the series 0.3, summing it 2.2 and the product 1.
    The worst case is |p| = 1, where log x can be as small as log m: `LOG_2` then adds 0.6 and the
    last sum 1. That makes 8.2, and 1e-15 is 9.
    """
    bits = _reinterpret(x)
    biased_power = (bits - _SQRT_HALF_BITS + (1023 << 52)) >> 52 & 0xFFF
    mantissa = _reinterpret(bits - ((biased_power - 1023) << 52))
    ratio = (mantissa - 1) / (mantissa + 1)
    return np.int32(biased_power - 1023) * LOG_2 + ratio * polynomial(_ATANH_TERMS, ratio * ratio)


@jitable
def random_key(rng: np.random.Generator) -> np.uint64:
    """Start a stream for `random_bits`."""
    return np.uint64(rng.random() * 2.0**53)


@jitable
def random_bits(key: np.uint64, position: int) -> np.uint64:
    """Return the number at any position of a stream: SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = key + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jitable
def uniform(key: np.uint64, position: int) -> float:
    """Return the number in [0, 1) at any position of a stream."""
    return np.int64(random_bits(key, position) >> np.uint64(11)) * 2.0**-53


@jitable
def draw_index(log_weights: np.ndarray, u: float) -> int:
    """Turn a uniform ``u`` into an index with the given log weights, which are overwritten."""
    top = -np.inf
    for log_weight in log_weights:
        top = max(top, log_weight)
    total = 0.0
    for j in range(len(log_weights)):
        total += 1.0 if log_weights[j] == top else math.exp(log_weights[j] - top)  # top may be inf
        log_weights[j] = total
    index = 0
    for j in range(len(log_weights) - 1):
        index += log_weights[j] <= u * total
    return index


@jitable
def log_gamma_draw(shape: float, rng: np.random.Generator) -> float:
    """Return the logarithm of a Gamma(shape, 1) draw, which for a small shape would underflow."""
    if shape >= 1:
        return math.log(rng.standard_gamma(shape))
    return math.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential() / shape


@inlined
def reflect_log_gamma(log_g: float, shape: float, rng: np.random.Generator) -> float:
    """Send a Gamma(shape) variable to the far side of its mode, keeping its law.

    Its cube root is nearly symmetric. That is reflected, and Metropolis makes up the rest.
    """
    if shape <= 0.5:  # too skewed
        return log_gamma_draw(shape, rng)
    mode = shape - 1 / 3
    log_mode = math.log(mode)
    root = math.exp((log_g - log_mode) / 3)
    new_root = 2 - root
    if new_root <= 0:
        return log_g
    new_log_g = log_mode + 3 * math.log(new_root)
    log_ratio = mode * (new_log_g - log_g - new_root**3 + root**3)
    return new_log_g if -rng.standard_exponential() < log_ratio else log_g
