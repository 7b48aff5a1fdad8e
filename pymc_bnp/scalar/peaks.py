"""Integrals of, and draws from, many single-peaked functions at once, in log space.

The line is mapped by t = center + sinh(x), which shortens long tails. The trapezoid rule in x
converges geometrically for a smooth function, once a search has found where its mass lies.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

DEPTH = 38.0
"""How far below its peak, in log units, a function is negligible."""
UNIT_GRID = np.linspace(0, 1, 65)
MAX_POINTS = 4097
ROWS_AT_ONCE = 256


def log_sum_exp(values: np.ndarray) -> np.ndarray:
    """Sum over the last axis. SciPy's version costs 100 microseconds a call."""
    peak = np.maximum(values.max(axis=-1), -1e300)
    with np.errstate(divide="ignore"):
        return peak + np.log(np.exp(values - peak[..., None]).sum(axis=-1))


class Peaks:
    """The functions ``exp(log_f(t, *parameters))`` on the line, one for each row of parameters.

    ``center`` is where a function changes fastest, if it is not smooth on the scale of its width.
    Nothing further than ``reach`` from it is looked at.
    """

    def __init__(
        self, log_f: Callable[..., np.ndarray], center: Any, *parameters: Any, reach: float = 1e15
    ) -> None:
        self.log_f = log_f
        columns = np.broadcast_arrays(np.atleast_1d(center), *parameters)
        self.center, *self.parameters = (column[:, None] for column in columns)
        self.rows = np.arange(len(self.center))
        self.low = np.full(len(self.rows), -np.arcsinh(reach))
        self.width = -2 * self.low
        self.values = self._zoom()

    def points(self, unit: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        """Return the t at these fractions of each row's window."""
        return self.center[rows] + np.sinh(self.low[rows, None] + self.width[rows, None] * unit)

    def _evaluate(self, unit: np.ndarray, rows: Any) -> np.ndarray:
        x = self.low[rows, None] + self.width[rows, None] * unit
        parameters = (column[rows] for column in self.parameters)
        with np.errstate(over="ignore"):
            return self.log_f(self.center[rows] + np.sinh(x), *parameters) + np.log(np.cosh(x))

    def _zoom(self) -> np.ndarray:
        """Narrow each window until its function fills a good part of it."""
        values, rows, last = (
            np.empty((len(self.rows), len(UNIT_GRID))),
            self.rows,
            len(UNIT_GRID) - 1,
        )
        while len(rows):
            values[rows] = found = self._evaluate(UNIT_GRID, rows)
            matters = found >= found.max(axis=1, keepdims=True) - DEPTH
            start = np.maximum(matters.argmax(axis=1) - 1, 0)
            span = np.minimum(last + 1 - matters[:, ::-1].argmax(axis=1), last) - start
            loose = (span < 0.6 * last) & (self.width[rows] > 1e-9)
            rows = rows[loose]
            self.low[rows] += self.width[rows] * start[loose] / last
            self.width[rows] *= span[loose] / last
        return values

    def log_integrals(self) -> np.ndarray:
        """Return the log of each function's integral, halving the step until it settles."""
        steps, rows = len(UNIT_GRID) - 1, self.rows
        estimates = log_sum_exp(self.values) - np.log(steps)
        previous = log_sum_exp(self.values[:, ::2]) - np.log(steps / 2)
        while steps < MAX_POINTS - 1:
            rows = rows[differ(estimates[rows], previous)]
            if not len(rows):
                break
            previous = estimates[rows]
            between = self._evaluate((np.arange(steps) + 0.5) / steps, rows)
            estimates[rows] = np.logaddexp(previous, log_sum_exp(between) - np.log(steps))
            estimates[rows] -= np.log(2)
            steps *= 2
        return estimates + np.log(self.width)

    def sample(self, rng: np.random.Generator, chosen: Any = slice(None)) -> np.ndarray:
        """Draw one t from each chosen function, by rejection from a staircase above it."""
        steps, tries, chosen = len(UNIT_GRID) - 1, 8, self.rows[chosen]
        # Across a step a function rises above its ends by about an eighth of the second difference.
        stairs = np.maximum(self.values[chosen, :-1], self.values[chosen, 1:]) + 0.5
        totals = np.exp(stairs - stairs.max(axis=1, keepdims=True)).cumsum(axis=1)
        drawn, rows = np.empty(len(chosen)), np.arange(len(chosen))
        while len(rows):
            levels = rng.random((len(rows), tries, 1)) * totals[rows, None, -1:]
            step = (totals[rows, None, :] < levels).sum(axis=2)
            unit = (step + rng.random(step.shape)) / steps
            gaps = stairs[rows[:, None], step] - self._evaluate(unit, chosen[rows])
            accepted = ~(rng.standard_exponential(step.shape) < gaps)
            drawn[rows] = unit[np.arange(len(rows)), accepted.argmax(axis=1)]
            rows = rows[~accepted.any(axis=1)]
        return self.points(drawn[:, None], chosen)[:, 0]


def differ(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Tell which of two estimates of a log differ by more than rounding."""
    slack = 1e-9 + 1e-14 * np.minimum(np.abs(new), 1e300)
    return (new > old + slack) | (old > new + slack)


def log_integrals(
    log_f: Callable[..., np.ndarray], center: Any, *parameters: Any, **options: float
) -> np.ndarray:
    """Integrate ``Peaks``, a cache-sized batch at a time."""
    columns = np.broadcast_arrays(np.atleast_1d(center), *parameters)
    batches = (
        Peaks(log_f, *(column[start : start + ROWS_AT_ONCE] for column in columns), **options)
        for start in range(0, len(columns[0]), ROWS_AT_ONCE)
    )
    return np.concatenate([batch.log_integrals() for batch in batches])


def tabulate(function: Callable[[np.ndarray], np.ndarray], knots: np.ndarray) -> Any:
    """Return a spline of a smooth function, with knots added until it is good to about 1e-9."""
    values, doubtful = function(knots), np.ones(len(knots) - 1, dtype=bool)
    spline = scipy.interpolate.make_interp_spline(knots, values, k=5)
    while doubtful.any() and len(knots) < 3000:
        after = np.flatnonzero(doubtful) + 1
        middles = (knots[after - 1] + knots[after]) / 2
        found = function(middles)
        wrong = np.abs(spline(middles) - found) > 2e-8 + 1e-11 * (np.abs(found) + np.abs(middles))
        doubtful[doubtful] = wrong
        doubtful = np.insert(doubtful, after, wrong)
        knots, values = np.insert(knots, after, middles), np.insert(values, after, found)
        spline = scipy.interpolate.make_interp_spline(knots, values, k=5)
    return spline
