"""A few weighted rows, over which a smooth function has nearly its sum over a whole column."""

from typing import NamedTuple

import numpy as np

from pymc_bnp._numba.memory import MOST_AT_ONCE
from pymc_bnp.kernels.base import Kernel, Points

Array = np.ndarray

FEWEST_ROWS = 20_000
"""On fewer, the gain would not repay the compilation."""
MOST_NODES, NODES_IN_A_BIN = MOST_AT_ONCE, 4


class Surrogate(NamedTuple):
    x: Array
    """The nodes as the kernel reads them, (column, node)."""
    weights: Array
    node_of_row: Array
    """The nearest."""


def make_surrogate(kernel: Kernel, points: Points) -> Surrogate | None:
    """Summarise the rows, if they are one long column. With few distinct values, that is exact."""
    is_column = points.values.shape[1] == 1 and not points.covariates and kernel.takes_weights
    if not is_column or len(points) < FEWEST_ROWS or np.isnan(points.values).any():
        return None
    # The kernel's own scale, such as the logarithm, is the one on which its densities are smooth.
    column = points.blocks[:, np.ptp(points.blocks, axis=(0, 2)).astype(bool).argmax()].ravel()
    column = column[: len(points)]
    values, rows, counts = np.unique(column, return_index=True, return_counts=True)
    rules = [_quadrature(values, counts, each) for each in _bins(values, counts)]
    nodes, weights = map(np.concatenate, zip(*rules, strict=True))
    block, place = np.divmod(rows[nodes], points.blocks.shape[2])
    x = np.ascontiguousarray(points.blocks[block, :, place].T)
    return Surrogate(x, weights, _nearest(values[nodes], column).astype(np.uint8))


def _bins(values: Array, counts: Array) -> list[range]:
    """Halve the fullest and the widest bin by turns, which serves both peaks and tails."""
    below, bins = np.append(0, counts.cumsum()), [range(len(values))]
    while sum(min(len(each), NODES_IN_A_BIN) for each in bins) + NODES_IN_A_BIN <= MOST_NODES:
        ruler = below if len(bins) % 2 else values
        if not (inexact := [each for each in bins if len(each) > NODES_IN_A_BIN]):
            break
        whole = max(inexact, key=lambda each: ruler[each[-1]] - ruler[each[0]])
        middle = (ruler[whole[0]] + ruler[whole[-1]]) / 2
        cut = max(ruler[whole.start : whole[-1]].searchsorted(middle), 1)
        position = bins.index(whole)
        bins[position : position + 1] = whole[:cut], whole[cut:]
    return bins


def _quadrature(values: Array, counts: Array, span: range) -> tuple[Array, Array]:
    """Return the positions of the values nearest to a bin's Gauss nodes, and their weights."""
    values, counts = values[span.start : span.stop], counts[span.start : span.stop]
    if len(span) <= NODES_IN_A_BIN:
        return np.array(span), counts.astype(float)
    unit = (values - values[0]) / np.ptp(values)
    powers = np.vander(unit, NODES_IN_A_BIN, increasing=True)
    basis = np.linalg.qr(powers * np.sqrt(counts)[:, None])[0]
    nodes = np.unique(_nearest(unit, np.linalg.eigvalsh(basis.T * unit @ basis)))  # Golub-Welsch
    weights = np.linalg.lstsq(powers[nodes].T, counts @ powers, rcond=None)[0]
    return span.start + nodes, weights.clip(0)


def _nearest(ascending: Array, values: Array) -> Array:
    return ((ascending[1:] + ascending[:-1]) / 2).searchsorted(values)
