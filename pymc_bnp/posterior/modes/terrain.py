"""A fit's density over its measurements, at points that differ from draw to draw."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pymc_bnp.posterior.angles import angle_names
from pymc_bnp.posterior.readers import Fit

Array = np.ndarray

BATCH_WORK = 3_000_000
"""About how many multiplications take as long as starting to read a batch of draws."""
MOST_BINS = 8


class Terrain:
    """The measurements of a fit, its other columns, and the density of the former."""

    def __init__(self, fit: Fit) -> None:
        nothing: Any = dict.fromkeys(fit.context)
        self._whole = fit.about(**nothing).pooled()
        self._fit, frame = _about_measurements(self._whole)
        assert fit.data is not None
        self.values = np.ascontiguousarray(frame.to_numpy(float, na_value=np.nan))
        self.traits = [_coded(own) for name, own in fit.data.items() if name not in frame.columns]
        """The codes in each column of categories or counts, with -1 for a gap."""
        try:
            self._observed = self._whole.rows(fit.data)
            self._example = self._fit.rows(frame.fillna(frame.median())[:1])
        except ValueError as error:
            cause = "has observed variables that do not make one table"
            if "covariates" in str(error):
                cause = "has another density for each value of its covariates"
            raise _refusal(fit, cause) from error

    def heights(self, draws: Array, counts: Array, owners: Array, points: Array) -> Array:
        """Return the log density at (path, step, column) points, each path under its own draw.

        ``owners`` are sorted positions in ``draws``, which have ``counts`` components.
        """
        starts, width = owners.searchsorted(np.arange(len(draws) + 1)), points.shape[2]
        # A batch scores all of its points under all of its draws, which is cheaper for a few.
        work = counts.mean() * points[..., 0].size / len(draws) * (width + 8) ** 2
        step = int(np.sqrt(BATCH_WORK / work)) + 1
        heights = np.empty(points.shape[:2])
        for first, last in pairwise([*range(0, len(draws), step), len(draws)]):
            if (own := slice(starts[first], starts[last])).start < own.stop:
                table = self._table(draws[first:last], points[own].reshape(-1, width))
                table = table.reshape(last - first, -1, points.shape[1])
                heights[own] = table[owners[own] - first, np.arange(table.shape[1])]
        return heights

    def rehoused(self, draws: Array, labels: Array, is_closed: Array) -> Array:
        """Move the rows of some components to the likeliest of their draws' others.

        The (draw, row) ``labels`` number the components through all the draws.
        """
        moves, labels = is_closed[labels], labels.copy()
        busy, movers = np.flatnonzero(moves.any(axis=1)), np.flatnonzero(moves.any(axis=0))
        if not len(busy):
            return labels
        firsts, rows = labels[:, 0].copy(), self._observed[movers]
        for (batch, own), measures in self._whole.measures(rows, "occupied", draws[busy]):
            tables = np.split(measures.log_joint(), measures.starts[1:-1])
            counts = np.add.reduceat(measures.sizes > 0, measures.starts[:-1], dtype=int)
            for draw, table, count in zip(busy[batch], tables, counts, strict=True):
                others = np.flatnonzero(~is_closed[firsts[draw] :][:count])
                table = table[others]
                goes = moves[draw, movers[own]] & (table.max(axis=0) > -np.inf)
                labels[draw, movers[own][goes]] = firsts[draw] + others[table[:, goes].argmax(0)]
        return labels

    def _table(self, draws: Array, points: Array) -> Array:
        values, start = {}, 0
        for name, like in self._example.values.items():
            own = points[:, start : (start := start + like.size)]
            values[name] = own.reshape(-1, *like.shape[1:]).astype(like.dtype)
        rows = replace(self._example, values=values, count=len(points))
        table = np.empty((len(draws), len(points)))
        for cells, measures in self._fit.measures(rows, "occupied", draws):
            table[cells] = measures.logpdf()
        return table


def _about_measurements(fit: Fit) -> tuple[Fit, pd.DataFrame]:
    if fit.is_latent:
        raise _refusal(fit, "clusters random effects, which are not observed")
    if fit.bounds is not None:
        raise _refusal(fit, "has censored values, whose places are not known")
    names = [name for name in fit.column_names if fit.data is not None]
    if any(fit.about(column=[name]).discrete for name in names if names.count(name) == 1):
        names = [name for name in names if not fit.about(column=[name]).discrete]
        if not names:
            raise _refusal(fit, "has only counts or categories")
        fit = fit.about(column=names)
    if (frame := fit.asked_data) is None:
        raise _refusal(fit, "has no observed row of them for each thing clustered")
    if angle_names(fit.result.model):
        raise _refusal(fit, "has angles, whose hills may wrap around")
    return fit, frame


def _refusal(fit: Fit, cause: str) -> ValueError:
    return ValueError(
        f'by="modes" looks for the hills of one density of measurements, but {fit.name!r} {cause}. '
        'Use by="components".'
    )


def _coded(column: pd.Series) -> Array:
    if column.dtype.kind in "iuf" and column.nunique() > MOST_BINS:
        column = np.ceil(column.rank(pct=True) * MOST_BINS)
    return pd.factorize(column)[0]
