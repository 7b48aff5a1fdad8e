"""The laws of one column. Their parameters broadcast to (atom, point)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pymc_bnp.kernels.algebra import tails

Array = np.ndarray
Moments = tuple[Array, Array]


class ColumnLaw(Protocol):
    def log_tail(self, values: Array, upper: bool) -> Array:
        """Return log P(Y > value) if ``upper``, and else log P(Y <= value), as (atom, point).

        ``values`` have that shape too. A NaN among them marks a result that is not needed.
        """

    def moments(self) -> Moments | None:
        """Return the mean and the variance, if they have a closed form.

        One that diverges is infinite. A mean that diverges in both tails is NaN.
        """


@dataclass(frozen=True, eq=False)
class FromCdf:
    cdf: Callable[[Array], Array]

    def log_tail(self, values: Array, upper: bool) -> Array:
        cdf = self.cdf(np.nan_to_num(values))
        return np.log1p(-np.minimum(cdf, 1)) if upper else np.log(cdf)

    def moments(self) -> None:
        return None


@dataclass(frozen=True, eq=False)
class Gaussian:
    centre: Array
    scale: Array

    def log_tail(self, values: Array, upper: bool) -> Array:
        return tails.normal((values - self.centre) / self.scale, upper)

    def moments(self) -> Moments:
        return self.centre, self.scale**2


@dataclass(frozen=True, eq=False)
class Student:
    nu: Array
    centre: Array
    scale: Array

    def log_tail(self, values: Array, upper: bool) -> Array:
        return tails.student(self.nu, (values - self.centre) / self.scale, upper)

    def moments(self) -> Moments:
        variance = self.scale**2 * self.nu / np.maximum(self.nu - 2, 0)
        return np.where(self.nu > 1, self.centre, np.nan), variance


@dataclass(frozen=True, eq=False)
class Exponentiated:
    """The law of a variable whose logarithm follows ``of_log``."""

    of_log: ColumnLaw

    def log_tail(self, values: Array, upper: bool) -> Array:
        return self.of_log.log_tail(np.log(np.maximum(values, 0)), upper)

    def moments(self) -> Moments:
        if not isinstance(self.of_log, Gaussian):  # the tail of a t law outgrows every power
            return np.full((1, 1), np.inf), np.full((1, 1), np.inf)
        centre, variance = self.of_log.moments()
        mean = np.exp(centre + variance / 2)
        return mean, mean**2 * np.expm1(variance)


@dataclass(frozen=True, eq=False)
class Waiting:
    """The exponential law."""

    rate: Array

    def log_tail(self, values: Array, upper: bool) -> Array:
        return tails.exponential(self.rate * np.maximum(values, 0), upper)

    def moments(self) -> Moments:
        return 1 / self.rate, self.rate**-2.0


@dataclass(frozen=True, eq=False)
class Lomax:
    """The exponential law, with a gamma rate."""

    alpha: Array
    beta: Array

    def log_tail(self, values: Array, upper: bool) -> Array:
        return tails.exponential(self.alpha * np.log1p(np.maximum(values, 0) / self.beta), upper)

    def moments(self) -> Moments:
        mean = self.beta / np.maximum(self.alpha - 1, 0)
        return mean, mean**2 * self.alpha / np.maximum(self.alpha - 2, 0)


@dataclass(frozen=True, eq=False)
class Events:
    """The Poisson law."""

    mean: Array

    def log_tail(self, values: Array, upper: bool) -> Array:
        return tails.poisson(self.mean, values, upper)

    def moments(self) -> Moments:
        return self.mean, self.mean


@dataclass(frozen=True, eq=False)
class NegativeBinomial:
    alpha: Array
    odds: Array

    def log_tail(self, values: Array, upper: bool) -> Array:
        return tails.negative_binomial(self.alpha, self.odds, values, upper)

    def moments(self) -> Moments:
        return self.alpha * self.odds, self.alpha * self.odds * (1 + self.odds)


@dataclass(frozen=True, eq=False)
class Successes:
    """The binomial law. Both chances are held, as either may be too near 1 to give the other."""

    n: Array
    q: Array
    p: Array

    def log_tail(self, values: Array, upper: bool) -> Array:
        return tails.binomial(self.n, self.q, self.p, values, upper)

    def moments(self) -> Moments:
        return self.n * self.p, self.n * self.p * self.q


@dataclass(frozen=True, eq=False)
class BetaBinomial:
    n: Array
    alpha: Array
    beta: Array

    def log_tail(self, values: Array, upper: bool) -> Array:
        return tails.beta_binomial(self.n, self.alpha, self.beta, values, upper)

    def moments(self) -> Moments:
        total = self.alpha + self.beta
        mean = self.n * self.alpha / total
        return mean, mean * self.beta / total * (total + self.n) / (total + 1)


def condition_normal(
    means: Array, whiteners: Array, column: int, given: Array
) -> tuple[Array, Array, Array]:
    """Condition normal laws, each of precision W'W, on the (point, column) values that are there.

    Returns one column's (atom, point) means and standard deviations, and the squared Mahalanobis
    distances of the given values.
    """
    centres, scales, distances = np.empty((3, len(means), len(given)))
    patterns, which = np.unique(np.isnan(given), axis=0, return_inverse=True)
    for number, lacks in enumerate(patterns):
        own, known = which.ravel() == number, np.flatnonzero(~lacks)
        others = np.setdiff1d(np.flatnonzero(lacks), column)
        # Made triangular in this order, each row whitens one column given those after it.
        factors = np.linalg.qr(whiteners[..., [*others, column, *known]], mode="r")
        factors = factors[:, len(others) :, len(others) :]
        deviations = given[own][:, known].T - means[:, known, None]
        white, precision_root = factors[..., 1:] @ deviations, factors[:, :1, 0]
        centres[:, own] = means[:, [column]] - white[:, 0] / precision_root
        scales[:, own] = 1 / np.abs(precision_root)
        distances[:, own] = (white[:, 1:] ** 2).sum(axis=1)
    return centres, scales, distances
