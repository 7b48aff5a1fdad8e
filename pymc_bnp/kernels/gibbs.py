"""The atoms of a fixed partition."""

from collections.abc import Iterator, Sequence

import numpy as np

from pymc_bnp.kernels.algebra.gaps import GappedClusters, redraw_sparse_columns
from pymc_bnp.kernels.algebra.renewal import renew_censored_values
from pymc_bnp.kernels.base import Kernel, Points

BURN_IN = 40
THINNING = 5


def atoms_given_labels(
    kernels: Sequence[Kernel], points: Points, labels: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Draw the clusters' atoms under each kernel in turn.

    The draws are independent, unless missing values must be drawn too. Then they are a Gibbs chain.
    """
    first = kernels[0]
    gaps = first.gaps(points)
    complete = np.delete(np.arange(len(points)), gaps)
    known = np.zeros((labels.max() + 1, first.n_stats))
    first.accumulate(known, points.select(complete).blocks, labels[complete])
    if not len(gaps):
        yield from (kernel.draw_atoms(known, rng) for kernel in kernels)
        return
    sizes, points, labels = np.bincount(labels), points.select(gaps), labels[gaps].astype(np.int32)
    filled = first.fill(points, rng, first.draw_atoms(known, rng), labels)
    stats = known.copy()
    first.accumulate(stats, filled, labels)
    for position, kernel in enumerate([*[first] * BURN_IN, *kernels]):
        if kernel.gaps_factorize or kernel.censoring:
            clusters = GappedClusters(
                points.blocks, filled, np.arange(len(gaps)), labels, sizes, known, stats
            )
            loosen = renew_censored_values if kernel.censoring else redraw_sparse_columns
            loosen(kernel.family, kernel.hyper, kernel.n_atom, clusters, rng)
        for _ in range(THINNING):
            atoms = kernel.draw_atoms(stats, rng)
            filled, stats = kernel.fill(points, rng, atoms, labels), known.copy()
            kernel.accumulate(stats, filled, labels)
        if position >= BURN_IN:
            yield atoms
