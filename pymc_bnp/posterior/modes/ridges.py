"""The ways from one component to another, and what the rows along them show.

The rows' moments only choose where to look. Heights come from the model, whatever its kernel.
Columns lie in blocks, between which covariances are ignored: one block, or one for each column.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from pymc_bnp._numba.jit import jit

Array = np.ndarray

STEPS = np.linspace(0, 1, 13)
NEAR, FAR = 6, 12
"""In standard deviations. Normals that are `NEAR` apart have a valley a fiftieth of their height.
A component is followed as `FAR` only to the nearest larger one, in whose tail it may lie."""


@dataclass(frozen=True, eq=False)
class ComponentRows:
    """The components of a batch of draws, one draw after another."""

    rows: Array
    """(row, block, column) values, with NaN for a gap."""
    labels: Array
    """The component of each (draw, row)."""
    counts: Array
    sizes: Array

    @cached_property
    def draws(self) -> Array:
        return np.arange(len(self.counts)).repeat(self.counts)

    @cached_property
    @np.errstate(invalid="ignore")
    def centres(self) -> Array:
        """The means, or in one column the medians, which suit skewed kernels too."""
        flat, labels = self.rows.reshape(len(self.rows), -1), self.labels
        if flat.shape[1] == 1:
            order = np.argsort(flat[:, 0])[: np.count_nonzero(~np.isnan(flat))]
            centres = _medians(flat[order, 0], labels[:, order].copy(), len(self.sizes))
        else:
            starts = len(labels) * np.arange(len(flat) + 1)
            members = sparse.csc_array((np.ones(labels.size), labels.T.ravel(), starts))
            centres = members @ np.nan_to_num(flat) / (members @ ~np.isnan(flat))
        if np.isnan(centres).any():
            centres = np.where(np.isnan(centres), np.nanmedian(flat, axis=0), centres)
        return centres.reshape(-1, *self.rows.shape[1:])

    @cached_property
    def covariances(self) -> Array:
        """Those of small components lean on the draw's pooled one."""
        scatters, width = _scatters(self.rows, self.labels, self.centres), self.rows.shape[2]
        pooled = np.add.reduceat(scatters, self.counts.cumsum() - self.counts) / len(self.rows)
        variances = np.einsum("...ii->...i", pooled)
        variances += np.where(variances > 0, 1e-6 * variances, 1)
        counts = np.bincount(self.labels.ravel(), minlength=len(scatters)) + width
        return (scatters + width * pooled[self.draws]) / counts[:, None, None, None]


@dataclass(frozen=True, eq=False)
class Pairs:
    """Neighbouring components of the same draw, in order of the draws. The first is the smaller."""

    components: ComponentRows
    ends: Array
    """(2, pair)."""

    @classmethod
    def among(cls, components: ComponentRows) -> Self:
        starts, sizes = components.counts.cumsum() - components.counts, components.sizes
        parts = zip(starts, components.counts, strict=True)
        ends = np.hstack([start + np.array(np.triu_indices(count, 1)) for start, count in parts])
        ends = np.where(sizes[ends[0]] <= sizes[ends[1]], ends, ends[::-1])
        # No single column sets two components farther apart than all columns do.
        variances = np.einsum("...ii->...i", components.covariances)[ends].mean(axis=0)
        ends = ends[:, (cls(components, ends).gaps ** 2 < FAR**2 * variances).all(axis=(1, 2))]
        distances, nearest = cls(components, ends).distances, np.full(len(sizes), float(FAR))
        np.minimum.at(nearest, ends[0], distances)
        return cls(components, ends[:, (distances < NEAR) | (distances == nearest[ends[0]])])

    @cached_property
    def gaps(self) -> Array:
        return np.subtract(*self.components.centres[self.ends[::-1]])

    @cached_property
    def _covariances(self) -> Array:
        return self.components.covariances[self.ends]

    @cached_property
    def _directions(self) -> Array:
        """Fisher's discriminants."""
        return np.linalg.solve(self._covariances.mean(axis=0), self.gaps[..., None])[..., 0]

    @cached_property
    def distances(self) -> Array:
        return np.sqrt(np.einsum("pbi,pbi->p", self._directions, self.gaps).clip(1e-12))

    @cached_property
    def _widths(self) -> Array:
        """The (2, pair) standard deviations along the discriminant, as shares of the distance."""
        along = self._directions
        variances = np.einsum("pbi,epbij,pbj->ep", along, self._covariances, along)
        return np.sqrt(variances.clip(1e-24)) / self.distances**2

    @cached_property
    def _steps(self) -> Array:
        """The (pair, step) shares of the way, which lie closer near the narrower component."""
        first, second = self._widths[..., None]
        return STEPS * first / (STEPS * first + (1 - STEPS) * second)

    def reaches(self) -> Array:
        """Return the (2, pair) distances to the other end, in each end's standard deviations."""
        pulls = np.linalg.solve(self._covariances, self.gaps[None, ..., None])[..., 0]
        return np.sqrt(np.einsum("epbi,pbi->ep", pulls, self.gaps).clip(0))

    def lines(self) -> Array:
        """Return (pair, step, block, column) points on the straight line between the centres."""
        starts = self.components.centres[self.ends[0], None]
        return starts + self._steps[..., None, None] * self.gaps[:, None]

    def ridges(self) -> Array:
        """Return the inner steps of the ridge line, on which two normals have modes and saddles.

        See Ray and Lindsay (2005, Annals of Statistics 33, 2042-2065).
        """
        shares = 1 - self._steps[:, -2:0:-1, None, None, None]
        first, second = self._covariances[:, :, None]
        blends = shares * first + (1 - shares) * second
        pulls = np.linalg.solve(blends, self.gaps[:, None, ..., None])
        return self.components.centres[self.ends[0], None] + (shares * first @ pulls)[..., 0]

    def side_depths(self) -> Array:
        """Return the log depth of the valley that each pair alone shows along its discriminant."""
        widths, sizes = self._widths[..., None], self.components.sizes[self.ends][..., None]
        z = (self._steps - np.arange(2)[:, None, None]) / widths
        heights = np.logaddexp(*(np.log(sizes / widths) - z**2 / 2))
        return heights[:, [0, -1]].min(axis=1) - heights.min(axis=1)

    def thinning(self) -> Array:
        """Return z-scores that a pair's rows thin out between its centres.

        Along the discriminant, the rows score 1 at either centre and -1 half way. If they are
        spread evenly, or on an even slope, their mean score is 0.
        """
        own, axes = self.components, self._directions / self.distances[:, None, None] ** 2
        return _thinning(own.rows, own.labels, own.centres, self.ends.copy(), axes)


@jit
def _medians(ordered: Array, labels: Array, n_components: int) -> Array:
    medians, left = np.full((n_components, 1), np.nan), np.zeros(n_components)
    for label in labels.ravel():
        left[label] += 1
    for draw in range(len(labels)):
        for i in range(len(ordered)):
            if left[labels[draw, i]] > 0:
                medians[labels[draw, i], 0] = ordered[i]
            left[labels[draw, i]] -= 2
    return medians


@jit
def _scatters(rows: Array, labels: Array, centres: Array) -> Array:
    """A gap counts as lying at the centre."""
    n_rows, n_blocks, width = rows.shape
    scatters, shift = np.zeros((len(centres), n_blocks, width, width)), np.empty(width)
    for draw in range(len(labels)):
        for i in range(n_rows):
            k = labels[draw, i]
            for b in range(n_blocks):
                for r in range(width):
                    shift[r] = 0 if np.isnan(rows[i, b, r]) else rows[i, b, r] - centres[k, b, r]
                for r in range(width):
                    for c in range(width):
                        scatters[k, b, r, c] += shift[r] * shift[c]
    return scatters


@jit
def _thinning(rows: Array, labels: Array, centres: Array, ends: Array, axes: Array) -> Array:
    """Rows with gaps have no place on the axis, and are passed over."""
    n_rows, n_blocks, width = rows.shape
    head, following = np.full(len(centres), -1), np.empty(labels.size, np.int64)
    for draw in range(len(labels)):
        for i in range(n_rows):
            following[draw * n_rows + i] = head[labels[draw, i]]
            head[labels[draw, i]] = draw * n_rows + i
    scores = np.zeros(len(axes))
    for pair in range(len(axes)):
        total, count, origin = 0.0, 0, ends[0, pair]
        for end in range(2):
            cell = head[ends[end, pair]]
            while cell >= 0:
                place, i = 0.0, cell % n_rows
                for b in range(n_blocks):
                    for c in range(width):
                        place += axes[pair, b, c] * (rows[i, b, c] - centres[origin, b, c])
                if 0 <= place <= 1:
                    total, count = total + np.cos(2 * np.pi * place), count + 1
                cell = following[cell]
        scores[pair] = total / np.sqrt(max(count, 1) / 2)
    return scores
