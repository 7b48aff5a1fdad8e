"""Sums over a law of the number of components, however heavy its tail."""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pymc_bnp.priors.special import log_rising
from pymc_bnp.scalar.peaks import DEPTH, log_sum_exp

LAST_POWER = 52
DENSE_POWER = 17
"""A law that is not smooth has up to 2^17 values summed term by term."""


class Stretch(NamedTuple):
    """Evenly spaced offsets, whose weighted terms stand for all the integers between them."""

    offsets: np.ndarray
    log_weights: np.ndarray


def stretch(start: int, stop: int, stride: int) -> Stretch:
    """Return a rule for the sum from start to stop, with half of each end but 0.

    Trapezoid sums at 1, 2 and 4 strides are extrapolated to a stride of one.
    """
    offsets = np.arange(start, stop + 1, stride, dtype=float)
    squares = {step: float(step * stride) ** 2 for step in (1, 2, 4)}
    weights = np.zeros(len(offsets))
    for step, square in squares.items():
        others = [(1 - other) / (square - other) for other in squares.values() if other != square]
        weights[::step] += step * stride * np.prod(others)
    weights[[0, -1] if start else -1] /= 2
    return Stretch(offsets, np.log(weights))


@cache
def stretches(n_values: float, dense_power: int) -> list[Stretch]:
    """Return rules that together sum a law of so many values, the first 2^dense_power exactly."""
    edges = [0, 32, 128, 512, *range(1024, 2**dense_power + 1, 1024)]
    rules = [stretch(start, stop, 1) for start, stop in pairwise(edges) if start < n_values]
    powers = [p for p in range(dense_power, LAST_POWER) if 2**p < n_values]
    return rules + [stretch(2**p, 2 ** (p + 1), 2 ** (p - 9)) for p in powers]


class ComponentLaw:
    """A SciPy distribution on 1, 2, ..., checked, with what sums over it need."""

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution
        lowest, highest = self._support()
        self.lowest = max(lowest, 1.0)
        n_values = highest - self.lowest + 1
        is_smooth = n_values > 2**DENSE_POWER and self._adopt(stretches(n_values, 10)) < 1e-10
        if not (is_smooth or self._adopt(stretches(n_values, DENSE_POWER)) < 1e-8):
            raise ValueError(
                f"components is out of reach: {self} must be smooth past its first "
                f"{2**DENSE_POWER:,} values."
            )

    def _adopt(self, rules: list[Stretch]) -> float:
        """Sum the law itself by these rules, and return how far the total is from 1."""
        self.stretches = rules
        m = self.lowest + np.concatenate([rule.offsets for rule in self.stretches])
        log_pmf = self.logpmf(m)
        mass = np.exp(log_pmf + np.concatenate([rule.log_weights for rule in self.stretches]))
        self.last_rise = m[1:][log_pmf[1:] > log_pmf[:-1] + 1e-9].max(initial=0)
        # A power law has mass beyond the last stretch, where all counts act alike.
        is_cut = m[-1] > 2**LAST_POWER and mass[-1] > 1e-20
        self.beyond = max(1 - mass.sum(), 0.0) if is_cut else 0.0
        mass[-1] += self.beyond
        self.values, self.mass = m[mass > 0], mass[mass > 0]
        return abs(mass.sum() - 1)

    def _support(self) -> tuple[float, float]:
        expected = "a frozen SciPy distribution on 1, 2, ..., such as scipy.stats.poisson(3, loc=1)"
        if not hasattr(self.distribution, "logpmf") or getattr(self.distribution, "numargs", False):
            raise TypeError(f"components must be {expected}; got {self.distribution!r}.")
        lowest, highest = self.distribution.support()
        if np.ndim(lowest) or not float(lowest).is_integer():
            raise ValueError(f"components must be {expected}; {self} starts at {lowest}.")
        if lowest < 1 and self.distribution.cdf(0) > 0:
            raise ValueError(f"components must be {expected}; {self} can be 0 or less.")
        return float(lowest), float(highest)

    def __repr__(self) -> str:
        law = self.distribution
        if not hasattr(law, "dist"):
            return type(law).__name__
        arguments = [*map(str, law.args), *(f"{name}={value}" for name, value in law.kwds.items())]
        return f"{law.dist.name}({', '.join(arguments)})"

    def logpmf(self, m: np.ndarray) -> np.ndarray:
        """Return the log probabilities of m components."""
        with np.errstate(divide="ignore", over="ignore"):
            return self.distribution.logpmf(m)

    def log_terms(self, n: int, k: np.ndarray, gamma: float, offsets: np.ndarray) -> np.ndarray:
        """Return log P(m) m! / (m - k)! / (gamma m)_n, for each k and each offset of m."""
        k = k[:, None]
        m = np.maximum(k, self.lowest) + offsets
        least, most = m.min(), m.max()
        if most - least > m.size / 2 or self.lowest > 1:
            return self.logpmf(m) + log_rising(m - k + 1, k) - log_rising(gamma * m, n)
        # Many rows share their values of m.
        each = np.arange(least, most + 1)
        table = self.logpmf(each) + special.gammaln(each + 1) - log_rising(gamma * each, n)
        return table[(m - least).astype(np.intp)] - special.gammaln(offsets + 1)

    def walk(
        self, n: int, k: np.ndarray, gamma: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield each stretch's offsets, with the terms of the k still unsettled, and all sums."""
        totals, rows = np.full(len(k), -np.inf), np.arange(len(k))
        for offsets, log_weights in self.stretches:
            terms = self.log_terms(n, k[rows], gamma, offsets)
            totals[rows] = np.logaddexp(totals[rows], log_sum_exp(terms + log_weights))
            end = np.maximum(k[rows], self.lowest) + offsets[-1]
            if self.beyond and offsets[-1] == 2**LAST_POWER:
                lump = terms[:, -1] - self.logpmf(end) + np.log(self.beyond)
                totals[rows] = np.logaddexp(totals[rows], lump)
            yield offsets, terms, totals
            fading = (end > self.last_rise) & (terms[:, -1] <= terms[:, -2])
            rows = rows[~(fading & (terms[:, -1] + np.log(end) <= totals[rows] - DEPTH))]
            if not len(rows):
                return

    def log_sums(self, n: int, k: np.ndarray, gamma: float) -> np.ndarray:
        """Return the log of the sum of ``log_terms`` over m, for each k."""
        sums = np.empty(len(k))
        for start in range(0, len(k), 1024):
            for _, _, totals in self.walk(n, k[start : start + 1024], gamma):
                sums[start : start + 1024] = totals
        return sums

    def sample(self, n: int, k: int, gamma: float, count: int, rng: np.random.Generator) -> Any:
        """Draw m in proportion to ``log_terms``, by rejection from a staircase above them."""
        offsets, widths, stairs, totals = staircase(self, n, k, gamma)
        drawn, missing = np.empty(count), np.arange(count)
        while len(missing):
            step = np.searchsorted(totals, totals[-1] * rng.random(len(missing)), side="right")
            drawn[missing] = offsets[step] + np.floor(widths[step] * rng.random(len(missing)))
            missing, step = missing[widths[step] > 1], step[widths[step] > 1]
            if len(missing):
                gaps = stairs[step] - self.log_terms(n, np.array([k]), gamma, drawn[missing])[0]
                missing = missing[rng.standard_exponential(len(missing)) < gaps]
        return max(k, self.lowest) + drawn


@lru_cache(maxsize=32)
def staircase(law: ComponentLaw, n: int, k: int, gamma: float) -> tuple[np.ndarray, ...]:
    """Return the offsets, widths, log heights and cumulative areas of steps above the terms."""
    grids, rows, sums = zip(*law.walk(n, np.array([k]), gamma), strict=True)
    offsets, first = np.unique(np.concatenate(grids), return_index=True)
    terms, end = np.hstack(rows)[0, first], offsets[-1]
    widths = np.diff(offsets, append=end + 1)
    stairs = np.where(widths > 1, np.maximum(terms, np.roll(terms, -1)) + 0.1, terms)
    areas = widths * np.exp(stairs - sums[-1])
    if law.beyond and end == 2**LAST_POWER:
        areas[-1] = law.beyond * np.exp(terms[-1] - law.logpmf(law.lowest + end) - sums[-1][0])
    return offsets, widths, stairs, areas.cumsum()
