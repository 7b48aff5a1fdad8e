"""Power laws that continue a density where floating point cannot follow it.

That is towards infinity, towards zero and next to a pole. They also tell whether an integral
converges.
"""

from typing import NamedTuple

import numpy as np

from pymc_bnp.scalar.floats import Function

MIN_DECAY = 1e-6
"""A slower decay is that of 1/x, up to rounding."""


class DivergenceError(ValueError):
    """An integral is infinite, or converges too slowly to be told from one that is."""


class Tail(NamedTuple):
    """The density on one side of ``origin``, beyond ``edge`` if ``outward``, else up to it.

    The mass that lies t e-folds of distance past the edge is ``exp(log_mass - decay * t)``.
    """

    origin: float
    edge: float
    outward: bool
    log_height: float
    decay: float
    doubt: float
    """How much the decay changed just before the edge."""

    @classmethod
    def fit(cls, origin: float, points: np.ndarray, log_density: np.ndarray) -> "Tail":
        """Extrapolate from three points, the last of which is the edge."""
        log_distance = np.log(np.abs(points - origin))
        steps = log_distance[1:] - log_distance[:-1]
        outward, edge = bool(steps[0] > 0), float(points[-1])
        # At such a depth the density is nil, and its differences are rounding errors.
        if not log_density.min() > -1e12:
            return cls(origin, edge, outward, -np.inf, 1.0, 0.0)
        log_mass = log_density + log_distance
        before, decay = (log_mass[:-1] - log_mass[1:]) / np.abs(steps)
        tail = cls(origin, edge, outward, log_density[-1], decay, abs(decay - before))
        if decay < MIN_DECAY:
            raise DivergenceError(f"its integral diverges towards {tail.limit:g}")
        return tail

    @property
    def limit(self) -> float:
        """The end that the tail approaches."""
        return float(np.copysign(np.inf, self.edge)) if self.outward else self.origin

    @property
    def is_pole(self) -> bool:
        """Whether the density grows without bound."""
        return not self.outward and self.decay < 0.999

    @property
    def log_mass(self) -> float:
        """The log of the integral."""
        return self.log_height + np.log(abs(self.edge - self.origin) / self.decay)

    def share_below(self, x: np.ndarray) -> np.ndarray:
        """Return the fraction of the tail's mass that lies below each point."""
        with np.errstate(divide="ignore", over="ignore"):
            ratio = np.maximum((x - self.origin) / (self.edge - self.origin), 0)
            past = np.minimum(np.abs(ratio) ** (-self.decay if self.outward else self.decay), 1)
        return past if self.limit < self.edge else 1 - past

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Draw points. One that would round to the limit takes a number just short of it."""
        folds = rng.exponential(1 / self.decay, size)
        radius = self.edge - self.origin
        log_distance = np.log(abs(radius)) + (folds if self.outward else -folds)
        distance = np.maximum(np.exp(log_distance.clip(-700, 700)), abs(np.spacing(self.origin)))
        return self.origin + np.copysign(distance, radius)

    def average(self, function: Function) -> float:
        """Return the mean over the tail of a function that is itself a power law there."""
        # A very slow tail has its mass far past the edge, so the function is tried there too.
        far = np.exp(min(5 / self.decay, 460)) if self.outward else 1
        distances = np.outer([0.1 if self.outward else 10, 1], [1, far]) * (self.edge - self.origin)
        before, last = function(self.origin + distances.ravel()).reshape(2, 2) * 1.0
        growth = np.where(np.sign(before) * np.sign(last) > 0, np.log10(last / before), 0)
        if not np.all(self.decay - growth > MIN_DECAY + self.doubt * (growth > self.decay / 2)):
            raise DivergenceError(f"its integral diverges towards {self.limit:g}")
        return last[0] * self.decay / (self.decay - growth[0])


def climb_ladders(
    log_density: Function, exponents: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[Tail]]:
    """Evaluate a density from ±1 towards ±infinity and towards zero, and fit the four tails.

    A ladder ends where rounding errors take over. Differences of log-gamma functions, for one,
    are noise beyond 1e12, and the noise would pass for modes.
    """
    # The odd factor keeps the rungs off the round numbers where models have their jumps.
    rungs = 10.0 ** np.array([exponents, -exponents]) * 1.0471975
    rungs = np.concatenate([rungs, -rungs])
    probes = rungs * np.array([1, 1 - 1e-7, 1 + 1e-7])[:, None, None]
    values, below, above = log_density(probes.ravel()).reshape(probes.shape)
    noisy = np.abs(below + above - 2 * values) > 1e-3 + 1e-6 * np.abs(values)
    noisy &= exponents > 5
    stops = np.where(noisy.any(axis=1), noisy.argmax(axis=1) - 1, len(exponents))
    tails = [
        Tail.fit(0.0, rungs[ladder, stop - 3 : stop], values[ladder, stop - 3 : stop])
        for ladder, stop in enumerate(stops)
    ]
    trusted = np.arange(len(exponents)) < stops[:, None]
    return rungs[trusted], values[trusted], tails


def fit_pole(log_density: Function, origin: float) -> list[Tail]:
    """Return a tail for each side on which the density grows without bound towards a point."""
    tails = []
    for side in (-1, 1):
        points = origin + side * abs(np.spacing(origin)) * 16.0 ** np.arange(7, 1, -1)
        values = log_density(points)
        rises = np.diff(values)
        if rises[-1] > 3e-3 and abs(rises[-2] / rises[-1] - 1) < 0.25:
            # Far off, the rest of the density bends the power law. Close by, rounding does.
            start = np.nanargmin(np.abs(np.diff(rises)))
            tails.append(Tail.fit(origin, points[start : start + 3], values[start : start + 3]))
    return tails
