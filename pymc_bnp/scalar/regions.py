"""Modes and highest-density regions."""

import numpy as np
from scipy.optimize import brentq
from scipy.signal import find_peaks

from pymc_bnp.scalar.floats import bisect, merge
from pymc_bnp.scalar.quadrature import Quadrature
from pymc_bnp.scalar.survey import Survey
from pymc_bnp.scalar.tails import Tail


def _rounding(survey: Survey) -> float:
    """Return the difference in log-density below which two points are equally high."""
    return 1e-10 + 1e-13 * abs(survey.log_density.max())


def local_modes(survey: Survey) -> np.ndarray:
    """Return the local maxima in increasing order; for a flat top, its middle."""
    # On this scale, rounding errors are small at any depth.
    heights = -np.log1p(np.minimum(survey.log_density.max() - survey.log_density, 1e300))
    peaks = find_peaks(heights, prominence=1e4 * _rounding(survey))[0]
    # Equal maxima are all prominent, even if only rounding errors lie between them.
    dips = np.minimum.reduceat(heights, peaks)[:-1]
    peaks = peaks[np.append(True, heights[peaks[1:]] - dips > 1e4 * _rounding(survey))]
    return np.unique([_summit(survey, peak) for peak in peaks])


def highest_mode(survey: Survey) -> float:
    """Return the global maximum: the steepest pole, if any, and the last among equals."""
    poles = [tail for tail in survey.tails if tail.is_pole]
    if poles:
        return max(poles, key=lambda pole: (-round(pole.decay, 4), pole.origin)).origin
    peaks = survey.peaks()
    peaks = peaks[survey.log_density[peaks] > survey.log_density.max() - 0.05]
    peaks = np.sort(peaks[np.argsort(survey.log_density[peaks], stable=True)[-200:]])
    heights = np.array([_climb(survey, peak)[1] for peak in peaks])
    return _summit(survey, peaks[heights >= heights.max() - _rounding(survey)][-1])


def _climb(survey: Survey, peak: int) -> tuple[float, float]:
    """Return the place and the height of the maximum next to a point of the grid."""
    lower, best, upper = survey.x[peak - 1 : peak + 2]
    for _ in range(14):
        x = np.concatenate([np.linspace(lower, best, 9)[:-1], np.linspace(best, upper, 9)])
        values = survey.target(x)
        top = 1 + values[1:-1].argmax()
        lower, best, upper = x[top - 1 : top + 2]
    return best, values[top]


def _is_noise_beside(tail: Tail, survey: Survey, peak: int) -> bool:
    """Tell whether a peak is made of the rounding errors that cut short a ladder to zero."""
    is_cut_short = tail.limit == 0 and abs(tail.edge) > 1e-90
    is_level = tail.log_height > survey.log_density[peak] - 0.01
    return is_cut_short and is_level and abs(survey.x[peak]) < 1e-6 * np.ptp(survey.span(5))


def _summit(survey: Survey, peak: int) -> float:
    for tail in survey.tails:
        if tail.is_pole and tail.edge == survey.x[peak]:
            return tail.origin
        if _is_noise_beside(tail, survey, peak):
            return 0.0
    best, height = _climb(survey, peak)
    # The top of a smooth peak is flat to rounding too. Its middle is the most precise answer.
    level = height - _rounding(survey)
    low = np.concatenate([[-np.inf], survey.x[survey.log_density < level], [np.inf]])
    after = np.searchsorted(low, best)
    inside = np.full(2, best)
    ends = bisect(lambda x: survey.target(x) >= level, inside, low[[after - 1, after]])
    # The exception is a top that leans against the edge of the support.
    at_edge = survey.target(np.nextafter(ends, [-np.inf, np.inf])) == -np.inf
    heights = survey.target(ends.mean() + np.array([-0.4, 0.4]) * np.ptp(ends))
    if at_edge.sum() == 1 and heights[at_edge][0] > heights[~at_edge][0]:
        ends = ends[at_edge]
    return float(ends.mean()) if abs(ends.mean()) > 1e-300 else 0.0


def highest_density_region(quadrature: Quadrature, prob: float) -> np.ndarray:
    """Return the (m, 2) intervals of the smallest set with mass ``prob``."""
    survey = quadrature.survey

    def mass(intervals: np.ndarray) -> float:
        return float(np.diff(quadrature.cdf(intervals.ravel()))[::2].sum())

    top, margin = survey.log_density.max(), _rounding(survey)

    def excess(log_depth: float) -> float:
        return mass(survey.level_set(top + 1 - np.exp(log_depth))) - prob

    shallow, deep = -1.0, np.log(2000)
    log_depth = brentq(excess, shallow, deep, xtol=1e-13) if excess(deep) > 0 else deep
    level = top + 1 - np.exp(log_depth)
    if abs(excess(log_depth)) < 1e-8:
        return survey.level_set(level)
    inner, outer = survey.level_set(level + 10 * margin), survey.level_set(level - 10 * margin)
    return _fill_plateau(quadrature, inner, outer, prob) if mass(outer) > prob else outer


def _fill_plateau(
    quadrature: Quadrature, inner: np.ndarray, outer: np.ndarray, prob: float
) -> np.ndarray:
    """Add to ``inner`` the part of ``outer`` around the mode that makes up the mass.

    The density is flat there, so any other part would do as well.
    """
    centre = quadrature.cdf(np.array([highest_mode(quadrature.survey)]))[0]
    inner_mass, outer_mass = (quadrature.cdf(x.ravel()).reshape(-1, 2) for x in (inner, outer))

    def window(reach: float) -> np.ndarray:
        return centre + reach * np.array([-centre, 1 - centre])

    def excess(reach: float) -> float:
        pieces = np.vstack([inner_mass, outer_mass.clip(*window(reach))])
        return np.diff(merge(pieces)).sum() - prob

    reach = brentq(excess, 0, 1) if excess(0) < 0 else 0
    added = outer.clip(*quadrature.quantile(window(reach)))
    return merge(np.vstack([inner, added[added[:, 0] < added[:, 1]]]))
