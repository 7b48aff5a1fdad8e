"""Plain versions of published ways to join normal components, to compare with ``by="modes"``.

Each takes the `Normals` of one draw, and returns the joined label of each row.
"""

from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import logsumexp, softmax


class Normals:
    """The moments of a draw's components. Each covariance has a few rows' worth of the pooled."""

    def __init__(self, rows, labels):
        rows = np.nan_to_num((rows - np.nanmean(rows, axis=0)) / np.nanstd(rows, axis=0))
        self.rows, self.labels, self.sizes, d = rows, labels, np.bincount(labels), rows.shape[1]
        parts = [rows[labels == k] for k in range(len(self.sizes))]
        self.means = np.array([part.mean(axis=0) for part in parts])
        scatters = np.array([len(x) * np.cov(x.T, bias=True).reshape(d, d) for x in parts])
        pooled = scatters.sum(axis=0) / len(rows) + 1e-9 * np.eye(d)
        self.covariances = (scatters + d * pooled) / (self.sizes + d)[:, None, None]
        self.precisions = np.linalg.inv(self.covariances)
        self.log_dets = np.linalg.slogdet(self.covariances)[1]

    def terms(self, points, which=slice(None)):
        """Return (component, point) logs of weight times density, up to a constant."""
        shifts = points - self.means[which, None]
        squares = (shifts @ self.precisions[which] * shifts).sum(axis=2)
        return (np.log(self.sizes) - self.log_dets / 2)[which, None] - squares / 2

    def blend(self, shares, which=slice(None)):
        """Return the precision-weighted means for (point, component) shares."""
        precisions = self.precisions[which]
        pulls = np.tensordot(shares, precisions @ self.means[which, :, None], 1)
        return np.linalg.solve(np.tensordot(shares, precisions, 1), pulls)[..., 0]

    def linked(self, is_near):
        near = np.zeros((len(self.sizes),) * 2, bool)
        for pair in combinations(range(len(near)), 2):
            near[pair] = is_near(list(pair))
        return connected_components(near, directed=False)[1][self.labels]


def ridge_ratio(normals, least=0.2):
    """Join a pair if the dip on its ridge line is at least so high a share of its lower mode."""
    steps = np.linspace(0, 1, 41)

    def is_near(pair):
        ridge = normals.blend(np.column_stack([1 - steps, steps]), pair)
        heights = np.logaddexp(*normals.terms(ridge, pair))
        left, right = np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1]
        return (heights - np.minimum(left, right)).min() >= np.log(least)

    return normals.linked(is_near)


def bhattacharyya(normals, least=0.1):
    """Join a pair whose Bhattacharyya coefficient is at least so large."""

    def is_near(pair):
        gap, both = np.subtract(*normals.means[pair]), normals.covariances[pair].mean(axis=0)
        shapes = np.linalg.slogdet(both)[1] - normals.log_dets[pair].mean()
        return gap @ np.linalg.solve(both, gap) / 8 + shapes / 2 <= -np.log(least)

    return normals.linked(is_near)


def climbing(normals):
    """Join the components whose means climb to the same mode, by modal EM."""
    points = normals.means
    for _ in range(100):
        points = normals.blend(softmax(normals.terms(points), axis=0).T)
    return normals.linked(lambda pair: np.linalg.norm(np.subtract(*points[pair])) < 0.05)


def level_set(normals, noise=0.1):
    """Link near rows where the density is high. The others go with the nearest of those."""
    heights = logsumexp(normals.terms(normals.rows), axis=0)
    core = KDTree(normals.rows[heights >= np.quantile(heights, noise)])
    reach = np.quantile(core.query(core.data, [int(np.log(core.n)) + 2])[0], 0.99)
    near = core.sparse_distance_matrix(core, reach, output_type="coo_matrix")
    return connected_components(near, directed=False)[1][core.query(normals.rows)[1]]


WAYS = {
    "Ridge ratio": ridge_ratio,
    "Distance": bhattacharyya,
    "Climbing": climbing,
    "Level set": level_set,
}
