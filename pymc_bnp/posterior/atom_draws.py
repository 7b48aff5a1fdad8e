"""Reading atoms from a posterior in which they are variables of the model."""

from collections.abc import Iterable

import numpy as np
import xarray as xr


def flat_draws(posterior: xr.Dataset, name: str) -> np.ndarray:
    """Return a variable's draws along one axis, one chain after another."""
    if name not in posterior:
        raise ValueError(f"idata has no posterior draws of {name!r}.")
    values = posterior[name].transpose("chain", "draw", ...).values
    return values.reshape(-1, *values.shape[2:])


def matching_atoms(labels: np.ndarray, atoms_of_items: Iterable[np.ndarray]) -> np.ndarray:
    """Return, for each draw and each cluster of ``labels``, the atom with most of its items."""
    labels = np.asarray(labels, np.int64)
    n_clusters, matches = labels.max() + 1, []
    for atoms in atoms_of_items:
        n_atoms = int(atoms.max()) + 1
        overlaps = np.bincount(labels * n_atoms + atoms, minlength=n_clusters * n_atoms)
        matches.append(overlaps.reshape(n_clusters, n_atoms).argmax(axis=1))
    return np.array(matches)
