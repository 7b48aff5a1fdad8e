"""Moves of the parameters that all clusters share, along the ridge that they form with the atoms.

When a fixed effect grows, each cluster's intercept must fall by its members' mean covariate. So a
line through the shared parameters carries every atom along, by the regression that the curvature of
its members' likelihoods implies. The lines depend only on the labels and on what tuning has
learned, so a slice along one is exact, however wrong the curvature.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from pymc_bnp.samplers.general.atoms import BRACKET
from pymc_bnp.samplers.general.density import Density, State, evaluate
from pymc_bnp.samplers.slice import by_stepping_out

SPACING = 3e-3
"""Of the finite differences, in standard deviations."""


class Ridge(NamedTuple):
    """Curvatures, in lengths of the rows of ``atom_lines`` and ``shared_lines``."""

    atom_lines: np.ndarray
    shared_lines: np.ndarray
    of_items: np.ndarray
    """(item, atom line, any line)"""
    of_base: np.ndarray

    def shear(self, members: np.ndarray) -> np.ndarray:
        """Return the (cluster, atom line, shared line) slopes, from (cluster, item) indicators."""
        _, n_dims, n_lines = self.of_items.shape
        totals = (members @ self.of_items.reshape(-1, n_dims * n_lines)).reshape(
            -1, n_dims, n_lines
        )
        return -np.linalg.solve(totals[..., :n_dims] + self.of_base, totals[..., n_dims:])


def slice_shared(
    density: Density, ridge: Ridge, state: State, shared: np.ndarray, rng: np.random.Generator
) -> None:
    """Move ``shared``, which the density reads, and the atoms along each line in turn."""
    labels, atoms, sizes = state
    slots = np.flatnonzero(sizes)
    counted = np.concatenate([np.arange(len(labels)), len(labels) + slots, [-1]])
    shears = np.zeros((len(shared), *atoms.shape))
    shears[..., slots] = ridge.atom_lines.T @ ridge.shear(labels == slots[:, None]).T

    def log_density(step: float, *ends: np.ndarray) -> float:
        shared[:], atoms[:] = ends[0] + step * ends[1], ends[2] + step * ends[3]
        return evaluate(density, labels, atoms).take(counted).sum()

    current = evaluate(density, labels, atoms).take(counted).sum()
    for line, shear in zip(ridge.shared_lines, shears, strict=True):
        level, ends = current - rng.standard_exponential(), (shared + 0, line, atoms + 0, shear)
        _, current = by_stepping_out(log_density, 0.0, level, BRACKET, rng, ends)


def learn_ridge(
    density: Density,
    ridge: Ridge | None,
    atom_lines: np.ndarray,
    spread: np.ndarray,
    state: State,
    shared: np.ndarray,
) -> Ridge | None:
    """Measure the ridge at the present state, or keep the old one if the density is not finite."""
    n_items, n_dims, slots = len(state.labels), len(atom_lines), np.flatnonzero(state.sizes)
    shared_lines = ridge.shared_lines if ridge else np.eye(len(shared)) / n_items**0.5
    curvatures = _curvatures(density, block_diag(atom_lines, shared_lines), state, shared)
    if not np.isfinite(curvatures[np.r_[:n_items, n_items + slots, -1]]).all():
        return ridge
    # An outlier under heavy tails curves the other way, but asks for the same slope.
    of_items = curvatures[:n_items, :n_dims]
    of_items = of_items * np.sign(of_items.trace(axis1=1, axis2=2))[:, None, None]
    scaled = atom_lines / np.where(spread > 0, spread, 1)
    ridge = Ridge(atom_lines, shared_lines, of_items, scaled @ scaled.T + np.diag(spread == 0))

    members = state.labels == slots[:, None]
    of_clusters = np.tensordot(members, curvatures[:n_items], 1) + curvatures[n_items + slots]
    lines = np.hstack([ridge.shear(members), np.tile(np.eye(len(shared)), (len(slots), 1, 1))])
    precision = (lines.transpose(0, 2, 1) @ of_clusters @ lines).sum(axis=0)
    precisions, axes = np.linalg.eigh(precision + curvatures[-1, n_dims:, n_dims:])
    whiten = axes / np.sqrt(np.maximum(abs(precisions), 0.1))
    of_items[..., n_dims:] = of_items[..., n_dims:] @ whiten
    return ridge._replace(shared_lines=whiten.T @ shared_lines)


def _curvatures(
    density: Density, lines: np.ndarray, state: State, shared: np.ndarray
) -> np.ndarray:
    """Return minus the (term, line, line) second derivatives, with all atoms moved alike."""
    origin, n_dims = shared.copy(), len(state.atoms)

    def at(step: np.ndarray) -> np.ndarray:
        shared[:] = origin + SPACING * step[n_dims:]
        return evaluate(density, state.labels, state.atoms + SPACING * step[:n_dims, None]).copy()

    curvatures = np.empty((len(density.terms), len(lines), len(lines)))
    for i, j in itertools.combinations_with_replacement(range(len(lines)), 2):
        along, across = lines[i] + lines[j], lines[i] - lines[j]
        with np.errstate(all="ignore"):
            bend = (at(across) + at(-across) - at(along) - at(-along)) / (2 * SPACING) ** 2
        curvatures[:, i, j] = curvatures[:, j, i] = bend
    shared[:] = origin
    return curvatures
