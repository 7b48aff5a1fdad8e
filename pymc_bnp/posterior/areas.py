"""Areas under the tails of the random density, where no closed form gives them."""

from typing import Literal

import numpy as np
from numpy.polynomial.legendre import leggauss

from pymc_bnp.posterior.densities import Estimator
from pymc_bnp.posterior.quantiles import invert
from pymc_bnp.posterior.readers import Fit
from pymc_bnp.posterior.readers.rows import Rows
from pymc_bnp.posterior.workload import FEWER_DRAWS, check_fits, evenly

Array = np.ndarray

LANDMARKS = np.array([0.02, 0.15, 0.5, 0.85, 0.98])
REACHES = 8.0 ** np.arange(-1, 8)
"""How far panels lie beyond the landmarks, in units of their range."""
TOLERANCE = 1e-4
"""On the coarse rule's error in a panel, as a share of the spread. The fine rule is far better."""
MOST_HALVINGS = 30

(_FINE, _FINE_WEIGHTS), (_COARSE, _COARSE_WEIGHTS) = leggauss(8), leggauss(4)
NODES = (1 + np.r_[_FINE, _COARSE]) / 2
RULES = np.array([np.r_[_FINE_WEIGHTS, 0 * _COARSE], np.r_[0 * _FINE, _COARSE_WEIGHTS]]).T / 2


class Areas:
    """Integrates each draw's tail at each of ``points``, on panels that all of them share."""

    def __init__(self, fit: Fit, points: Rows, estimator: Estimator, progressbar: bool) -> None:
        self.fit, self.points, self.estimator, self.progressbar = (
            fit,
            points,
            estimator,
            progressbar,
        )
        found = invert(fit, points, LANDMARKS, evenly(fit.n_draws, 5), estimator, False)
        marks = np.quantile(found[np.isfinite(found)], LANDMARKS, method="nearest")
        self.centre, self.spread = np.quantile(marks, 0.5), np.ptp(marks) or 1.0
        edges = np.r_[marks, marks[0] - self.spread * REACHES, marks[-1] + self.spread * REACHES]
        self.edges = np.unique(self._whole(edges))

    def restricted_means(self, limits: Array) -> Array:
        """Return the (draw, point, limit) areas under the survival function, from 0."""
        # A step near the middle of a panel would fool both rules, so a fraction stands alone.
        whole = np.r_[np.floor(limits), np.ceil(limits)] if self.fit.discrete else []
        edges = np.r_[0, limits, whole, self.edges]
        edges = np.unique(edges[(edges >= 0) & (edges <= limits.max())])
        areas = self._panels(edges, "upper", min(self.spread, limits.min()) * np.ones(1))
        return areas[0].cumsum(axis=-1)[..., edges.searchsorted(limits) - 1]

    @np.errstate(invalid="ignore")
    def moments(self) -> tuple[Array, Array]:
        """Return (draw, point) means and variances: infinite, if the last panel still counts."""
        edges, scales = self.edges, self.spread ** np.array([1, 2])
        below = self._panels(edges[edges <= self.centre], "lower", scales)[..., ::-1]
        above = self._panels(edges[edges >= self.centre], "upper", scales)
        below, above = (
            np.where(side[..., -1] > TOLERANCE * scales[:, None, None], np.inf, side.sum(axis=-1))
            for side in (below, above)
        )
        shift, square = above[0] - below[0], above[1] + below[1]
        return self.centre + shift, np.where(np.isinf(square), np.inf, square - shift**2)

    def _whole(self, x: Array) -> Array:
        return np.floor(x) if self.fit.discrete else x

    def _panels(self, edges: Array, side: Literal["lower", "upper"], scales: Array) -> Array:
        """Return (power, draw, point, panel) parts of E|Y - centre|^power. Each has a scale."""
        starts, stops, owners = edges[:-1], edges[1:], np.arange(len(edges) - 1)
        totals = np.zeros((len(scales), self.fit.n_draws, len(self.points), len(owners)))
        tolerance = TOLERANCE / 100 if self.fit.discrete else TOLERANCE  # steps fool both rules
        for halvings in range(MOST_HALVINGS + 1):
            fine, coarse = self._rules(starts, stops, side, len(scales))
            errors = np.abs(fine - coarse) / np.maximum(fine, scales[:, None, None, None])
            middles = self._whole((starts + stops) / 2)
            is_rough = errors.mean(axis=1).max(axis=(0, 1)) > tolerance
            is_rough &= (middles > starts) & (halvings < MOST_HALVINGS)
            np.add.at(totals.T, owners[~is_rough], fine[..., ~is_rough].T)
            if not is_rough.any():
                break
            starts, middles, stops = starts[is_rough], middles[is_rough], stops[is_rough]
            starts, stops = np.r_[starts, middles], np.r_[middles, stops]
            owners = np.tile(owners[is_rough], 2)
        return totals

    def _rules(self, starts: Array, stops: Array, side: str, n_powers: int) -> Array:
        """Return (rule, power, draw, point, panel) areas."""
        widths, n_points = (stops - starts)[:, None], len(self.points)
        x = starts[:, None] + widths * NODES
        at, places = np.unique(self._whole(x), return_inverse=True)
        shape = self.fit.n_draws, n_points, *x.shape
        check_fits("The integral", shape, f"Use fewer points, or {FEWER_DRAWS}")
        rows, at = self.points[np.arange(n_points).repeat(len(at))], np.tile(at, (1, n_points))
        logs = np.empty((self.fit.n_draws, len(rows)))
        for cells, measures in self.fit.measures(rows, self.estimator, None, self.progressbar):
            tail = measures.logsf if side == "upper" else measures.logcdf
            logs[cells] = tail(at[:, cells[1]])
        heights = np.exp(logs, out=logs).reshape(*shape[:2], -1)[..., places.reshape(x.shape)]
        slopes = np.array([np.ones(x.shape), 2 * np.abs(x - self.centre)])[:n_powers]
        return np.einsum("dipn,kpn,nr->rkdip", heights, slopes * widths, RULES, optimize=True)
