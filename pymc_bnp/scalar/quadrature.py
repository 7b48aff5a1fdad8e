"""Adaptive Clenshaw–Curtis quadrature over the cells of a survey."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from pymc_bnp.scalar.floats import Function, bisect, gap, subdivide
from pymc_bnp.scalar.survey import MAX_POINTS, ResolutionError, Survey
from pymc_bnp.scalar.tails import DivergenceError

# The nodes include both ends of a panel, so that no jump can hide beside one.
NODES = chebyshev.chebpts2(9)
TO_SERIES = np.linalg.inv(chebyshev.chebvander(NODES, len(NODES) - 1))
WEIGHTS = chebyshev.chebval(1, chebyshev.chebint(TO_SERIES, lbnd=-1))
TOLERANCE = 1e-11
"""The error allowed to a panel, relative to the whole integral."""


class Panels(NamedTuple):
    """(panel, node) arrays of points and of the density there times half the panel's width."""

    x: np.ndarray
    mass: np.ndarray


class Quadrature:
    """The normalised distribution of a surveyed density."""

    @np.errstate(all="ignore")
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        log_masses = survey.log_masses()
        self.log_total = max(log_masses.max(), *(tail.log_mass for tail in survey.tails))
        self._noise = 2e-13 * abs(survey.log_density.max())
        panels = self._evaluate(*_join_cells(survey, log_masses > self.log_total - 700))
        x, mass = self._resolve(panels, np.ones_like)[0]
        tail_masses = np.exp([tail.log_mass - self.log_total for tail in survey.tails])
        total = (mass @ WEIGHTS).sum() + tail_masses.sum()
        self.log_total += np.log(total)

        order = np.argsort(x[:, 0])
        self.panels = Panels(x[order], mass[order] / total)
        shares = zip(survey.tails, tail_masses / total, strict=True)
        self._tails = [(tail, share) for tail, share in shares if share > 0]
        self._lower, self._upper = self.panels.x[:, 0].copy(), self.panels.x[:, -1].copy()
        self._integrals = chebyshev.chebint(TO_SERIES @ self.panels.mass.T, lbnd=-1)
        self._before = np.append(0, np.cumsum(self.panels.mass @ WEIGHTS))

    def cdf(self, x: np.ndarray) -> np.ndarray:
        """Return the mass below each point of a vector."""
        panel = np.maximum(np.searchsorted(self._lower, x, side="right") - 1, 0)
        lower, upper = self._lower[panel], self._upper[panel]
        position = 2 * (x.clip(lower, upper) - lower) / (upper - lower) - 1
        within = chebyshev.chebval(position, self._integrals[:, panel], tensor=False)
        below = (self._before[panel] + within).clip(self._before[panel], self._before[panel + 1])
        below = np.where(x <= lower, self._before[panel], below)
        in_tails = sum(share * tail.share_below(x) for tail, share in self._tails)
        return np.minimum(below + in_tails, 1)

    def quantile(self, q: np.ndarray) -> np.ndarray:
        """Return the least points with mass ``q`` below them; for 0 and 1, the support's ends."""
        support = self.survey.level_set(np.finfo(float).min)
        lower, upper = np.full(q.shape, support.min()), np.full(q.shape, support.max())
        inside = bisect(lambda x: self.cdf(x) >= q, upper, lower)
        return np.select([q == 0, q == 1], [lower, upper], inside)

    @np.errstate(all="ignore")
    def expect(self, function: Function) -> float:
        """Return the mean of a function, refining the panels for its own jumps and kinks."""
        panels, integrands = self._resolve(self.panels, function)
        parts = integrands @ WEIGHTS
        total = parts.sum() + sum(share * tail.average(function) for tail, share in self._tails)
        vanishing = panels.mass.max(axis=1) < 1e-250
        if not np.isfinite(total) or np.abs(parts[vanishing]).sum() > 1e-6 * np.abs(parts).sum():
            raise DivergenceError("its integral is not finite")
        return float(total)

    def _evaluate(self, lower: np.ndarray, upper: np.ndarray) -> Panels:
        radius = (upper - lower)[:, None] / 2
        x = lower[:, None] + radius * (NODES + 1)
        x[:, -1] = upper
        log_density = self.survey.target(x.ravel()).reshape(x.shape)
        return Panels(x, np.exp(log_density - self.log_total + np.log(radius)))

    def _resolve(self, panels: Panels, function: Function) -> tuple[Panels, np.ndarray]:
        """Split panels until the integrand is a polynomial on each. Return it too."""
        while True:
            x, mass = panels
            integrands = np.where(mass > 0, mass * function(x.ravel()).reshape(x.shape), 0)
            errors = np.abs(integrands @ TO_SERIES[-2:].T).sum(axis=1)
            sizes = np.abs(integrands) @ WEIGHTS
            rough = errors > TOLERANCE * sizes.sum() + self._noise * sizes
            rough &= gap(x[:, 0], x[:, -1]) >= 8
            # Small errors all over are rounding noise, which no splitting removes.
            if not rough.any() or (rough.sum() > 1000 and errors.sum() < 1e-4 * sizes.sum()):
                return panels, integrands
            if len(x) > MAX_POINTS:
                raise ResolutionError("its density is too rough to integrate")
            lower, upper = x[rough, 0], x[rough, -1]
            edges = np.column_stack([lower, subdivide(lower, upper, 4), upper])
            finer = self._evaluate(edges[:, :-1].ravel(), edges[:, 1:].ravel())
            panels = Panels(np.vstack([x[~rough], finer.x]), np.vstack([mass[~rough], finer.mass]))


def _join_cells(survey: Survey, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of short runs of the kept cells. No run passes over a peak."""
    before, after = np.append(False, kept), np.append(kept, False)
    breaks = before != after
    breaks[::8] = breaks[survey.peaks()] = True
    return survey.x[breaks & after], survey.x[breaks & before]
