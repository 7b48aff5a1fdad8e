"""Which valleys between components are real. docs/modes.md gives the rule in words."""

import numpy as np
from scipy.special import entr, ndtri

from pymc_bnp.kernels.defaults.choice import MOST_CORRELATED_COLUMNS
from pymc_bnp.posterior.modes.ridges import STEPS, ComponentRows, Pairs
from pymc_bnp.posterior.modes.terrain import Terrain
from pymc_bnp.posterior.readers import Fit
from pymc_bnp.posterior.search.draws import renumber

Array = np.ndarray

LEVEL = 0.05
"""The chance of taking some dip of a draw for a valley, where the truth is a level ridge."""
DEEPEST_SEAM = 1.2
"""The log depth that normals may leave where a ridge bends. On a straight one, the normals with the
moments of two level halves leave 0.81."""
COVER = 3
"""A component lies under another hill if that one's peak is within so many of its own sd."""
BATCH_CELLS = 2**22
PSEUDO_COUNTS = 2


class Hills:
    """Draws of the labels, with the components of each hill joined.

    A draw's hills depend on that draw alone.
    """

    def __init__(self, fit: Fit) -> None:
        self.fit, self.terrain = fit, Terrain(fit)
        n, width = self.terrain.values.shape
        blocks = (1, width) if width <= MOST_CORRELATED_COLUMNS else (width, 1)
        self._rows = self.terrain.values.reshape(n, *blocks)

    def labels(self, draws: Array) -> Array:
        """Return (draw, item) labels, from 0 in order of first appearance."""
        labels = self.fit.labels(draws)
        counts = labels.max(axis=1).astype(np.int64) + 1
        pair_size = len(STEPS) * self._rows[0].size * self._rows.shape[2]
        step = max(BATCH_CELLS // int(len(self._rows) + np.mean(counts**2) * pair_size), 1)
        for start in range(0, len(draws), step):
            own = slice(start, start + step)
            flat = labels[own] + (counts[own].cumsum() - counts[own])[:, None]
            components = ComponentRows(self._rows, flat, counts[own], np.bincount(flat.ravel()))
            labels[own] = renumber(self._hills_of_rows(draws[own], components))[0]
        return labels

    def _hills_of_rows(self, draws: Array, components: ComponentRows) -> Array:
        pairs, labels = Pairs.among(components), components.labels
        if not pairs.ends.size:
            return labels
        unlikeness = _unlikeness(self.terrain.traits, pairs)
        hills = self._join(draws, pairs, unlikeness)
        # One wide component may hold the outliers of several hills. Each goes to its likeliest.
        is_peak = hills[pairs.ends] == pairs.ends
        apart = np.not_equal(*hills[pairs.ends]) & (unlikeness == 0)
        is_shared = np.zeros(len(hills), bool)
        is_shared[pairs.ends[apart & ~is_peak & is_peak[::-1] & (pairs.reaches() < COVER)]] = True
        return hills[self.terrain.rehoused(draws, labels, is_shared)]

    def _join(self, draws: Array, pairs: Pairs, unlikeness: Array) -> Array:
        """Return the highest component of each component's hill."""
        sizes, z = pairs.components.sizes, _critical_values(pairs.components)
        margins = 2 * z / np.sqrt(sizes)  # about z standard errors of a log height
        ends, passes, bends = self._survey(draws, pairs)
        is_thin = pairs.thinning() > z[pairs.ends[0]]
        # Straight pieces of a bent ridge leave seams in the density, where the rows go on evenly.
        seams = np.minimum(2 * bends, DEEPEST_SEAM)
        if self._rows[0].size > 1:  # of many joints, some have pieces that lie beside each other
            seams += z[pairs.ends[0]] - ndtri(1 - LEVEL)
        passes += np.where(is_thin, 0, seams)
        # In many columns a narrow component is so tall that it drowns the valley beside it.
        passes[is_thin & (pairs.side_depths() > margins[pairs.ends[0]])] = -np.inf
        passes -= unlikeness
        peaks = np.full(len(sizes), np.inf)
        peaks[pairs.ends] = ends
        return flood(peaks - margins, pairs.ends, passes)

    @np.errstate(invalid="ignore")
    def _survey(self, draws: Array, pairs: Pairs) -> tuple[Array, Array, Array]:
        """Return the log density at both ends, at the pass, and its gain over a straight way."""
        own, points = pairs.components, pairs.lines()
        if self._rows[0].size > 1:
            points = np.hstack([points, pairs.ridges()])
        points = points.reshape(*points.shape[:2], -1)
        heights = self.terrain.heights(draws, own.counts, own.draws[pairs.ends[0]], points)
        line, ridge = np.hsplit(heights, [len(STEPS)])
        ends, straight = line[:, [0, -1]], line.min(axis=1)
        passes = np.maximum(straight, np.c_[ends, ridge].min(axis=1)) if ridge.size else straight
        return ends.T, passes, np.nan_to_num(passes - straight, posinf=DEEPEST_SEAM)


def _critical_values(components: ComponentRows) -> Array:
    """Share `LEVEL` among the valleys of each component's draw. Tiny components hardly count."""
    entropies = np.bincount(components.draws, entr(components.sizes / len(components.rows)))
    return ndtri(1 - LEVEL / np.maximum(np.exp(entropies) - 1, 1))[components.draws]


def _unlikeness(traits: list[Array], pairs: Pairs) -> Array:
    """Return the log depth of the valley that the categories of each pair stand for.

    It is that between two like normals which overlap as much, by Bhattacharyya's measure.
    """
    own, distances = pairs.components, np.zeros(pairs.ends.shape[1])
    for codes in traits:
        width = codes.max() + 2
        cells = own.labels * width + codes + 1
        tally = np.bincount(cells.ravel(), minlength=len(own.sizes) * width).reshape(-1, width)
        counts = tally[pairs.ends, 1:] + 1e-9
        both = counts.sum(axis=0)
        counts += PSEUDO_COUNTS * both / both.sum(axis=1, keepdims=True)
        shares = counts / counts.sum(axis=2, keepdims=True)
        distances -= np.log(np.sqrt(shares.prod(axis=0)).sum(axis=1))
    return np.maximum(distances - np.log(2), 0)


def flood(floors: Array, ends: Array, passes: Array) -> Array:
    """Lower a level, and join two hills when it reaches their pass, unless both stand clear of it.

    ``floors`` are the least heights that the components may have. A hill has that of its highest,
    so a low component between two hills joins one of them, and is no bridge.
    """
    parents, tops = list(range(len(floors))), floors.tolist()

    def root(component: int) -> int:
        while parents[component] != component:
            component = parents[component]
        return component

    order = np.argsort(-passes, kind="stable")
    for pair, height in zip(ends.T[order].tolist(), passes[order].tolist(), strict=True):
        lower, higher = sorted(map(root, pair), key=tops.__getitem__)
        if height >= tops[lower]:
            parents[lower] = higher
    return np.array([root(component) for component in range(len(floors))])
