"""Parameters that are known only up to factors, which the sampler learns.

A kernel's default is written as arithmetic, such as ``factor("scale", 2) * guess + floor``.
The result is a sum of terms, each a known array times some factors.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

MOST = 1e6
"""The usual limit of a factor. Far past it, rounding would swamp the evidence."""


@dataclass(frozen=True, eq=False)
class Factor:
    """A log-normal number. The model shows it as ``<mixture>_<name>``."""

    name: str
    log_sd: float
    median: float
    most: float
    """Where the prior is cut off. The median is that before the cut."""


class Monomial(NamedTuple):
    known: Any
    factors: tuple[Factor, ...] = ()


@dataclass(frozen=True)
class Learned:
    """A sum of terms, which can be added to and multiplied by numbers, arrays and other sums."""

    terms: tuple[Monomial, ...]

    __array_ufunc__ = None  # so that an array on the left leaves the operation to this class

    def __add__(self, other: Any) -> "Learned":
        return Learned(self.terms + terms_of(other))

    def __mul__(self, other: Any) -> "Learned":
        pairs = ((ours, theirs) for ours in self.terms for theirs in terms_of(other))
        return Learned(tuple(Monomial(a.known * b.known, a.factors + b.factors) for a, b in pairs))

    def __truediv__(self, other: Any) -> "Learned":
        return self * (1 / other)

    __radd__, __rmul__ = __add__, __mul__


def factor(name: str, log_sd: float, median: float = 1.0, most: float = MOST) -> Learned:
    """Return a positive number that is learned, under a log-normal prior.

    Use it in a kernel's ``defaults``, in sums and products with numbers and arrays.

    Parameters
    ----------
    name : str
        A Mixture called ``y`` shows it as ``y_<name>``.
    log_sd, median : float
        Of the prior.
    most : float
        Where the prior is cut off.
    """
    return Learned((Monomial(1.0, (Factor(name, log_sd, min(median, most / 2), most),)),))


def terms_of(value: Any) -> tuple[Monomial, ...]:
    return value.terms if isinstance(value, Learned) else (Monomial(value),)


def first_guess(value: Any) -> Any:
    """Return a value with every factor at its median."""
    return sum(known * np.prod([f.median for f in factors]) for known, factors in terms_of(value))
