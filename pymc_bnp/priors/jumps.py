"""The weights of a normalised completely random measure, from its jumps."""

from collections.abc import Callable

import numpy as np

from pymc_bnp.priors.sticks import MAX_ATOMS, Resolution

PANEL = 0.25
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
NODES, WEIGHTS = np.r_[0, (_NODES + 1) / 2, 1], np.r_[0, _WEIGHTS / 2, 0] * PANEL

Process = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Maps points s to a Poisson intensity there and a jump's size, which is about exp(s) for low s."""


def normalize_jumps(
    fixed: np.ndarray,
    process: Process,
    span: tuple[float, float],
    resolution: Resolution,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float, float]:
    """Draw a process's jumps after the fixed ones; return the weights, leftover and total mass.

    Jumps are drawn exactly, by thinning, in panels from the top of ``span`` downwards. The sum of
    the countless smaller ones is a gamma variable with its exact mean and variance, so that the
    weights' law is off only by its third cumulant, of the order of the tolerance cubed.
    """
    tops = np.arange(span[1], span[0], -PANEL)
    intensity, size = process(tops[:, None] - PANEL * NODES)
    ceilings = 1.1 * intensity.max(axis=1)
    means, variances = (moments_below(intensity * size**power @ WEIGHTS) for power in (1, 2))
    largest_left = means + 8 * np.sqrt(variances) + 30 * size[:, -1]
    proposals = PANEL * ceilings.cumsum()
    tolerance = min(resolution.tolerance, 0.01)

    pieces, total, start, budget = [fixed], fixed.sum(), 0, MAX_ATOMS
    while True:
        budget = min(budget, resolution.max_atoms)
        stop = max(int(np.searchsorted(proposals, budget)), start + 1)
        panels = np.arange(start, stop)
        panel = np.repeat(panels, rng.poisson(PANEL * ceilings[panels]))
        height, jumps = process(tops[panel] - PANEL * rng.random(len(panel)))
        kept = rng.random(len(panel)) * ceilings[panel] < height
        panel, jumps = panel[kept], jumps[kept]

        totals = total + np.bincount(panel - start, jumps, len(panels)).cumsum()
        fine = variances[panels] < (tolerance * (totals + means[panels])) ** 2
        fine |= largest_left[panels] <= resolution.leftover * totals
        last = panels[fine.argmax() if fine.any() else -1]
        pieces.append(jumps[panel <= last])
        total = totals[last - start]
        if fine.any() or stop == len(tops) or budget == resolution.max_atoms:
            break
        start, budget = stop, 4 * budget

    mean, variance = means[last], variances[last]
    rest = rng.gamma(mean * (mean / variance), variance / mean) if variance > 0 else mean
    total += rest
    return np.concatenate(pieces) / total, float(rest / total), total


def moments_below(panels: np.ndarray) -> np.ndarray:
    """Sum a moment over all that lies below each panel. The last ones fall geometrically."""
    beyond = panels[-1] / (panels[-2] / panels[-1] - 1) if panels[-1] > 0 else 0.0
    return np.append(beyond, panels[:0:-1]).cumsum()[::-1]
