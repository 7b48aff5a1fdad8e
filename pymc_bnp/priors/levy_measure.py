"""The Laplace exponent and tilted moments of a user's Lévy measure, by quadrature.

With t = log u, the quantities are psi(u) = int (1 - exp(-ux)) nu(dx) and the scaled moments
u^m tau_m(u) = int (ux)^m exp(-ux) nu(dx). Jumps are indexed by s, with x = exp(s), or
x = upper * expit(s) where the density ends at ``upper``.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from pymc_bnp.priors.base import describe
from pymc_bnp.scalar.floats import bisect
from pymc_bnp.scalar.peaks import Peaks, log_integrals, tabulate

REACH = 1e6
"""The largest |t| that is tabulated."""
KNOTS = np.sinh(np.linspace(-1, 1, 119) * np.arcsinh(1.1 * REACH))
EDGE = 150.0
"""Past exp(+-EDGE), where formulas overflow, the density continues as a power law."""
SMALLEST = 1e-300
MAX_CACHED = 5000


class LevyMeasure:
    """A Lévy density on x > 0, checked, with tables that every mass shares."""

    def __init__(self, density: Callable[[Any], Any]) -> None:
        if not callable(density):
            raise TypeError(f"levy_density must be a function of the jump size, got {density!r}.")
        self.function = self.density = density
        try:
            self._evaluate(np.array([0.25, 0.5]))
        except (TypeError, ValueError):
            # Written for one number at a time.
            self.density = np.vectorize(density, otypes=[float])
        self._continue_tails(self._find_end())
        self._check()
        self.splines: dict[int, Any] = {}

    def __repr__(self) -> str:
        return describe(self.function)

    def _evaluate(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.broadcast_to(np.asarray(self.density(x), dtype=float), x.shape)

    def _find_end(self) -> float | None:
        """Return where the density ends or underflows, if it does."""
        x = np.exp(np.arange(-EDGE, EDGE + 1))
        values, positive = self._evaluate(x), self._is_positive(x)
        if positive.all():
            return None
        end = positive.argmin()
        if end < 50 or values[end] < 0 or positive[end:].any():
            raise ValueError(
                "levy_density must be positive from 0 up to where it ends, and 0 after; at "
                f"x={x[end]:.3g} it is {values[end]:.3g}."
            )
        return float(bisect(self._is_positive, x[[end - 1]], x[[end]])[0])

    def _is_positive(self, x: np.ndarray) -> np.ndarray:
        values = self._evaluate(x)
        return (values > SMALLEST) & (values < np.inf)

    def _continue_tails(self, end: float | None) -> None:
        """Fit the lines that stand for the log intensity where it cannot be evaluated."""
        underflows = end is not None and self._evaluate(np.array([0.99 * end]))[0] < 1e-250
        self.upper = None if underflows else end
        top = EDGE if end is None else np.log(0.99 * end) if underflows else 20.0
        self.ends = np.array([-EDGE, top])
        inner = self.ends - [-20.0, 5.0]
        self.slopes = (self._log_inside(self.ends) - self._log_inside(inner)) / (self.ends - inner)
        self.decay = 0.0
        if underflows:
            # A tempered power law, x^p exp(-c x), is continued exactly.
            steps = np.array([-0.25, -0.5])
            falls = self._log_inside(top + steps) - self._log_inside(self.ends[1:])
            slope, decay = np.linalg.solve(np.c_[steps, steps - np.expm1(steps)], falls)
            self.slopes[1], self.decay = slope, max(decay, 0.0)

    def _check(self) -> None:
        if not -1 + 1e-9 < self.slopes[0] < 1e-9:
            raise ValueError(
                "levy_density must grow near 0 like x^-p with 1 <= p < 2, so that the jumps are "
                f"infinitely many but have a finite sum; here p = {1 - self.slopes[0]:.3g}."
            )
        if not self.slopes[1] < -1e-9:
            raise ValueError("levy_density must have a finite integral away from 0.")
        # Only for a smooth density does it not matter where the nodes fall.
        t = np.arange(-20.0, 21.0, 4.0)
        moved = log_integrals(self._log_tilted, self.position(-t) + 0.3, t, 1.0)
        if not np.allclose(moved, self.log_moments(t, 1.0), rtol=0, atol=1e-7):
            raise ValueError(
                "levy_density must be smooth up to where it ends, with no step or kink."
            )

    def log_jump(self, s: np.ndarray) -> np.ndarray:
        """Return log x."""
        return np.log(self.upper) + special.log_expit(s) if self.upper else s

    def _log_inside(self, s: np.ndarray) -> np.ndarray:
        log_x = self.log_jump(s)
        log_slope = 2 * log_x - s - np.log(self.upper) if self.upper else log_x
        return np.log(np.maximum(self._evaluate(np.exp(log_x)), SMALLEST)) + log_slope

    def log_intensity(self, s: np.ndarray) -> np.ndarray:
        """Return the log density of the measure in s."""
        inside = np.clip(s, *self.ends)
        line = self._log_inside(inside) + (s - inside) * np.where(s < inside, *self.slopes)
        past = np.clip(s - inside, 0, 300)
        return line - self.decay * (np.expm1(past) - past)

    def position(self, log_x: Any) -> Any:
        """Return about the s of a jump, or of the largest that occur."""
        if self.upper:
            return np.minimum(log_x - np.log(self.upper), 0.0)
        return log_x if self.ends[1] == EDGE else np.minimum(log_x, self.ends[1])

    def _log_tilted(self, s: np.ndarray, t: np.ndarray, m: np.ndarray) -> np.ndarray:
        log_ux = t + self.log_jump(s)
        return m * log_ux - np.exp(log_ux) + self.log_intensity(s)

    def log_moments(self, t: Any, m: Any) -> np.ndarray:
        """Return log(u^m tau_m(u)), for vectors of t or m."""
        return log_integrals(self._log_tilted, self.position(np.log(m) - t), t, m)

    def log_moments_up_to(self, t: float, n: int) -> np.ndarray:
        """Return ``log_moments`` for m = 0, ..., n, with 0 in place of the first."""
        m, direct = np.arange(1.0, n + 1), 100
        if n < 2 * direct:
            return np.append(0.0, self.log_moments(t, m))

        def remainder(log_m: np.ndarray) -> np.ndarray:
            return self.log_moments(t, np.exp(log_m)) - special.gammaln(np.exp(log_m))

        spline = tabulate(remainder, np.linspace(np.log(direct), np.log(n), 33))
        rest = spline(np.log(m[direct:])) + special.gammaln(m[direct:])
        return np.concatenate([[0.0], self.log_moments(t, m[:direct]), rest])

    def log_moment_of(self, m: int) -> Callable[[np.ndarray], np.ndarray]:
        """Return ``log_moments`` as a fast function of t."""
        if m not in self.splines:
            if len(self.splines) >= MAX_CACHED:
                self.splines.clear()
            self.splines[m] = tabulate(lambda t: self.log_moments(t, m), KNOTS)
        return self.splines[m]

    def sample_log_jumps(self, t: float, m: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw log(ux) for atoms seen m times."""
        peaks = Peaks(self._log_tilted, self.position(np.log(m) - t), t, m)
        return t + self.log_jump(peaks.sample(rng))

    @cached_property
    def log_exponent(self) -> Callable[[np.ndarray], np.ndarray]:
        """The log of psi, as a fast function of t."""
        return tabulate(self._log_exponent, KNOTS)

    def _log_exponent(self, t: np.ndarray) -> np.ndarray:
        # The integrand can be a long plateau between x = 1/u and x = 1. Each edge gets its own
        # integral, and a smooth step shares the plateau between them.
        def log_share(s: np.ndarray, t: np.ndarray, middle: np.ndarray, scale: Any) -> np.ndarray:
            log_ux = t + self.log_jump(s)
            small = np.minimum(log_ux, -40.0) + 40
            log_rise = np.log(-np.expm1(-np.exp(log_ux - small))) + small
            return log_rise + self.log_intensity(s) + special.log_ndtr((s - middle) / scale)

        edge = self.position(-t)
        scale = np.copysign(1 + np.abs(edge) / 16, edge)
        first = log_integrals(log_share, edge, t, edge / 2, scale)
        return np.logaddexp(first, log_integrals(log_share, 0.0, t, edge / 2, -scale))
