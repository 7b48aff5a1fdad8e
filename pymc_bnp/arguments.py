"""Arguments as users hold them, checked and turned into clean values."""

import numbers
from typing import Any, get_args

import numpy as np


def as_count(value: Any, name: str, minimum: int = 1) -> int:
    """Return a whole number of at least ``minimum``; 1e6 counts as one."""
    number = np.asarray(value)
    if number.ndim or number.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a whole number, got {value!r}.")
    if not (minimum <= number < np.inf and number == np.floor(number)):
        raise ValueError(f"{name} must be a whole number of at least {minimum}, got {value!r}.")
    return int(number)


def as_sizes(values: Any, name: str = "sizes") -> np.ndarray:
    """Return block sizes as a vector of integers, zeros included."""
    sizes = np.asarray(values)
    if sizes.dtype == object and all(isinstance(size, numbers.Real) for size in sizes.flat):
        sizes = sizes.astype(float)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a vector of counts, one for each block, got {values!r}.")
    bad = sizes < 0
    if sizes.dtype.kind == "f":
        bad |= ~np.isfinite(sizes) | (sizes != np.floor(sizes))
    if bad.any():
        at = bad.argmax()
        raise ValueError(f"{name} must hold counts, but entry {at} is {sizes[at]}.")
    return sizes.astype(np.int64, copy=False)


def occupied(values: Any, name: str = "sizes") -> np.ndarray:
    """Return the block sizes that are not zero."""
    sizes = as_sizes(values, name)
    return sizes[sizes > 0]


def as_labels(values: Any) -> np.ndarray:
    """Return a partition's labels as 0, 1, ..., in the order of their values."""
    labels = np.asarray(values)
    if labels.ndim != 1:
        raise ValueError(f"labels must be a vector, one for each item; got shape {labels.shape}.")
    if labels.dtype.kind == "f" and np.isnan(labels).any():
        raise ValueError(f"labels has no value at entry {np.isnan(labels).argmax()}.")
    return np.unique(labels, return_inverse=True)[1]


def as_finite(values: Any, name: str) -> np.ndarray:
    """Return an array of finite floats."""
    try:
        return np.asarray_chkfinite(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be finite numbers: {error}") from None


def check_fraction(value: float, name: str) -> None:
    """Refuse a number outside the open unit interval."""
    if not 0 < value < 1:
        raise ValueError(f"{name} must lie between 0 and 1, got {value!r}.")


def check_choice(value: Any, options: Any, name: str) -> None:
    """Refuse a word that is not among some options, which may be those of a ``Literal``."""
    *others, last = options = get_args(options) or tuple(options)
    if not isinstance(value, str) or value not in options:
        listed = ", ".join(map(repr, others))
        raise ValueError(f"{name} must be {listed} or {last!r}, not {value!r}.")


def check_reach(size: int, limit: int, what: str) -> None:
    """Refuse a calculation that would take minutes."""
    if size > limit:
        raise ValueError(f"{what} is out of reach for {size:,} items: the limit is {limit:,}.")


def as_credibility(prob: float | None, name: str = "ci_prob") -> float:
    """Return the probability of an interval: by default, ArviZ's."""
    import arviz as az  # Takes seconds, which a model that only names a prior need not pay.

    prob = az.rcParams["stats.ci_prob"] if prob is None else prob
    check_fraction(prob, name)
    return float(prob)
