"""Moves of rows that are much alike, all at once.

Such rows, as the visits of one subject, hold each other in a cluster: none can leave alone. The
neighbourhoods are fixed before sampling. When all of one's rows share a cluster, they are reseated
as one item, from its exact conditional. They then still share a cluster, so the move is reversible.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from pymc_bnp._numba.blocks import clear, copy, gather
from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp._numba.numerics import draw_index
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.samplers.allocation import log_gibbs_split, log_new
from pymc_bnp.samplers.conjugate.chain import close_slot, flat_labels, make_room, open_slot

LARGEST = 128
MOST_ROWS, MOST_WORK = 2000, 10**9
"""Every pair of rows is compared. The work is their number times the length of the statistics."""


class Neighbourhoods(NamedTuple):
    rows: np.ndarray
    spans: np.ndarray
    """The start and the stop of each among ``rows``. Larger ones are listed more often."""


def find_neighbourhoods(kernel: Kernel, points: Points) -> Neighbourhoods | None:
    """Take the branches of two trees, in which rows are near if each predicts the other well."""
    n = len(points)
    if not 2 < n <= MOST_ROWS or n * n * kernel.n_stats > MOST_WORK:
        return None
    alone = np.zeros((n, kernel.n_stats))
    kernel.accumulate(alone, kernel.fill(points, np.random.default_rng(0)), np.arange(n))
    scores = np.array([kernel.log_predictive(points, stats) for stats in alone])
    losses = scores.diagonal() - scores
    # Rounded, so that ties fall alike in any units.
    distances = np.nan_to_num(squareform(losses + losses.T, checks=False), posinf=1e9).round(6)
    rows: list[int] = []
    spans = []
    for method in "ward", "average":
        tree = hierarchy.linkage(np.sqrt(distances.clip(0)), method)
        order = hierarchy.leaves_list(tree)
        starts = (len(rows) + np.argsort(order)).tolist()
        for left, right, _, size in tree[:-1].astype(int).tolist():
            starts.append(min(starts[left], starts[right]))
            spans += [(starts[-1], starts[-1] + size)] * (min(size, 12) // 2) * (size <= LARGEST)
        rows += order.tolist()
    return Neighbourhoods(np.array(rows, np.int32), np.array(spans))


@jit
def move_neighbourhoods(chain: Any, neighbourhoods: Neighbourhoods, count: int) -> None:
    """Try so many, picked at random. The prior must be of Gibbs type."""
    labels, spans = flat_labels(chain), neighbourhoods.spans
    batch, stats = np.empty((chain.x.shape[1], LARGEST)), np.empty((2, chain.stats.shape[1]))
    for _ in range(count):
        chosen = int(chain.rng.random() * len(spans))
        rows = neighbourhoods.rows[spans[chosen, 0] : spans[chosen, 1]]
        are_together = True
        for row in rows:
            are_together &= labels[row] == labels[rows[0]]
        if are_together:
            gather(chain.filled, rows, batch)
            slot = _reseat(chain, labels[rows[0]], len(rows), batch, stats)
            for row in rows:
                labels[row] = slot


@jitable
def _reseat(chain: Any, old: int, size: int, batch: np.ndarray, stats: np.ndarray) -> int:
    """Take a batch of points out of their slot, and return the one that they are put in."""
    make_room(chain, 1)
    family, hyper, first_row = chain.family, chain.hyper, np.zeros(size, np.int32)
    own, joined = stats[0], stats[1]
    clear(own)
    family.accumulate(hyper, stats, batch, first_row, 0, size, 1.0)
    family.accumulate(hyper, chain.stats[old:], batch, first_row, 0, size, -1.0)
    chain.sizes[old] -= size
    if chain.sizes[old] == 0:
        close_slot(chain.slots, chain.k, old)
        chain.k -= 1

    log_weights = np.empty(chain.k + 1)
    log_weights[chain.k] = log_new(chain.allocation, chain.k) + family.log_marginal(hyper, own)
    for position, slot in enumerate(chain.slots[: chain.k]):
        copy(chain.stats[slot], joined)
        family.combine(hyper, joined, own)
        gain = family.log_marginal(hyper, joined) - family.log_marginal(hyper, chain.stats[slot])
        log_weights[position] = gain - log_gibbs_split(
            chain.allocation.discount, chain.sizes[slot], size
        )
    position = draw_index(log_weights, chain.rng.random())
    slot = chain.slots[position]
    if position == chain.k:
        open_slot(chain.slots, chain.k, chain.sizes, chain.stats)
        chain.k += 1
    family.combine(hyper, chain.stats[slot], own)
    chain.sizes[slot] += size
    return slot
