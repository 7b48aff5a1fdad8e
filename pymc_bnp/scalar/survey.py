"""Find where a density has its mass, and cut the line into cells on which it is monotone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pymc_bnp.scalar.floats import Function, bisect, gap, merge, subdivide, thin
from pymc_bnp.scalar.tails import DivergenceError, climb_ladders, fit_pole

MAX_POINTS = 300_000
LADDER = np.concatenate([np.arange(0, 4, 0.125), np.arange(4, 20, 0.5), np.arange(20, 101, 4)])
QUICK_LADDER = np.array([0, 1, 2, 3, 4, 6, 8, 10, 12, 13, 14, 16, 20, 40, 70, 100.0])


class ResolutionError(ValueError):
    """A density is nowhere to be found, or has more detail than can be followed."""


@dataclass(frozen=True)
class Target:
    """An unnormalised log-density, and a way to ask where it may change abruptly."""

    function: Function
    landmarks: Callable[[np.ndarray, bool], np.ndarray] = lambda grid, thorough: np.empty(0)
    """Given a sorted grid, and whether to be thorough, returns points worth a look."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Evaluate. An undefined value, or the very point of a pole, carries no mass."""
        values = self.function(x)
        return np.where(values < np.inf, values, -np.inf)


class Survey:
    """A log-density on an adaptive grid over the whole line.

    The grid starts from ladders of powers of ten, the target's landmarks and the given
    ``points``. The local maxima are then zoomed in on, even low ones, and every cell is split
    until its two ends agree about its mass. A ``thorough`` survey goes on to comb the
    surroundings of what it found until nothing new turns up.

    Raises
    ------
    DivergenceError
        If the density has no finite integral.
    ResolutionError
        If it is zero everywhere, or cannot be resolved.
    """

    @np.errstate(all="ignore")
    def __init__(self, target: Target, points: ArrayLike = (), *, thorough: bool = True) -> None:
        self.target = target
        self._tolerance = 2e-4 if thorough else 2e-3
        rungs, values, self.tails = climb_ladders(target, LADDER if thorough else QUICK_LADDER)
        self.x, first = np.unique(rungs, return_index=True)
        self.log_density = values[first]
        self._visit(np.concatenate([target.landmarks(self.x, thorough), np.ravel(points)]))
        if self.log_density.max() == -np.inf:
            raise ResolutionError(
                "its density is zero or undefined at every point tried; if the data are "
                "possible, name a value in the support with points="
            )
        self._refine()
        if thorough:
            self._comb()
        self._fit_poles()
        self._check_resolution()

    def cells(self) -> np.ndarray:
        """Tell which intervals between neighbouring points are not left to a tail."""
        lower, upper = self.x[:-1], self.x[1:]
        free = (lower > 0) | (upper < 0)
        for pole in self.tails[4:]:
            free &= (upper <= min(pole.origin, pole.edge)) | (lower >= max(pole.origin, pole.edge))
        return free

    def tops(self) -> np.ndarray:
        """Return the greater of the log-densities at the ends of each cell."""
        ends = np.maximum(self.log_density[:-1], self.log_density[1:])
        return np.where(self.cells(), ends, -np.inf)

    def log_masses(self) -> np.ndarray:
        """Return the log of each cell's width times its top."""
        return self.tops() + np.log(self.x[1:] - self.x[:-1])

    def slack(self, log_density: np.ndarray) -> np.ndarray:
        """Return how far a maximum may rise above a point of the grid with this log-density."""
        depth = self.log_density.max() - log_density
        return 0.01 + 5e-4 * np.where(depth < np.inf, depth, 0)

    def span(self, depth: float) -> tuple[float, float]:
        """Return the range of the cells whose log-mass is within ``depth`` of the greatest."""
        log_masses = self.log_masses()
        heavy = np.flatnonzero(log_masses >= log_masses.max() - depth)
        return self.x[heavy[0]], self.x[heavy[-1] + 1]

    def hints(self) -> np.ndarray:
        """Return points from which to survey a similar density."""
        lower, upper = self.span(7)
        margin = (upper - lower) / 2
        modes = thin(self.x[self._heavy_modes()], 32)
        return np.append(np.linspace(lower - margin, upper + margin, 80), modes)

    def peaks(self) -> np.ndarray:
        """Return the indices of the local maxima."""
        left, middle, right = self.log_density[:-2], self.log_density[1:-1], self.log_density[2:]
        highest = (middle >= np.maximum(left, right)) & (middle > np.minimum(left, right))
        return 1 + np.flatnonzero(highest)

    def level_set(self, level: float) -> np.ndarray:
        """Return the (m, 2) intervals on which the log-density is at least ``level``."""
        above = np.concatenate([[False], self.log_density >= level, [False]])
        changes = np.flatnonzero(above[1:] != above[:-1])
        x = np.concatenate([[-np.inf], self.x, [np.inf]])
        inside, outside = x[changes + above[changes + 1]], x[changes + above[changes]]
        cell = np.concatenate([[False], self.cells(), [False]])[changes]
        limits = {tail.edge: tail.limit for tail in self.tails}
        ends = np.array([limits.get(point, point) for point in inside])
        ends[cell] = bisect(lambda x: self.target(x) >= level, inside[cell], outside[cell])
        return merge(ends.reshape(-1, 2))

    def _add(self, points: np.ndarray) -> None:
        if len(self.x) + points.size > MAX_POINTS:
            raise ResolutionError(f"its density is too rough to resolve with {MAX_POINTS:,} points")
        self.x, first = np.unique(np.concatenate([self.x, points.ravel()]), return_index=True)
        self.log_density = np.concatenate([self.log_density, self.target(points.ravel())])[first]

    def _visit(self, points: np.ndarray) -> None:
        """Add points and others halfway between them: a support may end at two landmarks."""
        points = np.unique(points)
        points = np.concatenate([points, points[:-1] / 2 + points[1:] / 2])
        top, above_zero, bottom, below_zero = (tail.edge for tail in self.tails)
        reached = (bottom < points) & (points < top)
        self._add(points[reached & ((points < below_zero) | (points > above_zero))])

    def _refine(self) -> None:
        while True:
            divisible = self.cells() & (gap(self.x[:-1], self.x[1:]) > 1)
            chosen = np.flatnonzero(divisible & (self._uncertain() | self._beside_sharp_peak()))
            if not len(chosen):
                return
            # A call costs as much as many points, so a few cells are cut into many parts.
            parts = min(max(128 // len(chosen), 4), 32)
            self._add(subdivide(self.x[chosen], self.x[chosen + 1], parts))

    def _uncertain(self) -> np.ndarray:
        log_masses = self.log_masses()
        masses = np.exp(log_masses - log_masses.max())
        doubts = -masses * np.expm1(-np.abs(self.log_density[1:] - self.log_density[:-1]))
        return doubts > self._tolerance * masses.sum()

    def _beside_sharp_peak(self) -> np.ndarray:
        peaks = self.peaks()
        heights = self.log_density[peaks]
        drops = heights - self.log_density[[peaks - 1, peaks + 1]]
        widths = np.abs(self.x[peaks] - self.x[[peaks - 1, peaks + 1]])
        # A cell is also suspect if the slope that leads into it could carry on upwards.
        # Only so far: over a much shorter cell, that slope may be a rounding error.
        rises = np.where(drops < np.inf, drops, 0)[::-1] * np.minimum(widths / widths[::-1], 16)
        sharpness = np.maximum(drops, rises)
        # Among very many peaks, those that are too deep to matter are left alone.
        promising = heights + 2 * sharpness.max(axis=0) > self.log_density.max() - 50
        promising[np.argsort(heights)[-256:]] = True
        left, right = promising & (sharpness > self.slack(heights))
        sharp = np.zeros(len(self.x) - 1, dtype=bool)
        sharp[peaks[left] - 1] = sharp[peaks[right]] = True
        return sharp

    def _comb(self) -> None:
        """Look between and around the modes, ever more finely, until no new one appears."""
        size, known = 128, -1
        while len(modes := self._heavy_modes()) > known:
            known = len(modes)
            grids = [np.linspace(*self.span(depth), size + 1) for depth in (5, 30)]
            lower, upper = self.span(12)
            grids.append(np.linspace(2 * lower - upper, 2 * upper - lower, size))
            offsets = np.geomspace(upper - lower, upper - lower + abs(upper), 32)
            grids += [lower - offsets, upper + offsets]
            landmarks = self.target.landmarks(grids[1], True)
            self._visit(np.concatenate([*grids, landmarks]))
            self._refine()
            size = 2 * size + 1

    def _heavy_modes(self) -> np.ndarray:
        """Return the maxima that carry mass and that a real dip parts from the one before."""
        peaks, log_masses = self.peaks(), self.log_masses()
        peaks = peaks[np.maximum(log_masses[peaks - 1], log_masses[peaks]) > log_masses.max() - 25]
        if len(peaks) < 2:
            return peaks
        dips = np.minimum.reduceat(self.log_density, peaks)[:-1]
        shoulders = np.minimum(self.log_density[peaks[:-1]], self.log_density[peaks[1:]])
        return peaks[np.append(True, shoulders - dips > 0.01)]

    def _fit_poles(self) -> None:
        peaks = self.peaks()
        steps = gap(self.x[:-1], self.x[1:])
        for peak in peaks[np.minimum(steps[peaks - 1], steps[peaks]) == 1]:
            holes = [k for k in (peak - 1, peak + 1) if self.log_density[k] == -np.inf]
            origin = self.x[holes[0] if holes else peak]
            if all(
                abs(origin - pole.origin) > abs(pole.edge - pole.origin) for pole in self.tails[4:]
            ):
                self.tails += fit_pole(self.target, origin)
        for pole in self.tails[4:]:
            self._add(np.array([pole.edge]))
            lower, upper = sorted((pole.origin, pole.edge))
            outside = (self.x <= lower) | (self.x >= upper)
            self.x, self.log_density = self.x[outside], self.log_density[outside]

    def _check_resolution(self) -> None:
        log_masses = self.log_masses()
        total = np.logaddexp.reduce([*(tail.log_mass for tail in self.tails), log_masses.max()])
        for tail in self.tails:
            if np.exp(tail.log_mass - total) * tail.doubt / tail.decay > 1e-3:
                raise DivergenceError(
                    f"its integral diverges towards {tail.limit:g}, or converges too slowly to tell"
                )
        indivisible = gap(self.x[:-1], self.x[1:]) == 1
        masses = np.exp(log_masses - total)
        if masses[indivisible].max(initial=0) > 0.01 * max(masses.sum(), 1):
            raise ResolutionError(
                f"its mass lies within rounding error of {self.x[log_masses.argmax()]:.17g}; "
                "centre the variable, or change its units"
            )
