"""The atoms of a fixed partition."""

from collections.abc import Iterator, Sequence

import numpy as np

from pymc_bnp.kernels.base import Kernel, Points

BURN_IN = 200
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
    points, labels, atoms = points.select(gaps), labels[gaps], first.draw_atoms(known, rng)
    for position, kernel in enumerate(kernels):
        for _ in range(THINNING if position else BURN_IN):
            stats = known.copy()
            kernel.accumulate(stats, kernel.fill(points, rng, atoms, labels), labels)
            atoms = kernel.draw_atoms(stats, rng)
        yield atoms
