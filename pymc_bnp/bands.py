"""The band that holds a random curve at all its points at once."""

import numpy as np
from scipy.stats import rankdata

N_FOLDS = 20


def simultaneous_band(curves: np.ndarray, ci_prob: float) -> np.ndarray:
    """Return the (2, point) edges that hold a fresh curve with probability ``ci_prob``.

    As many of the (draw, point) ``curves`` are cut from both tails at every point. Curves fit a
    band made from themselves too well, so each run of neighbouring draws is judged by the others.
    """
    if len(curves) < 2:
        raise ValueError("A simultaneous band needs at least 2 draws.")
    is_known = np.isfinite(curves).all(axis=0)
    known, edges = curves[:, is_known], np.full((2, curves.shape[1]), np.nan)
    folds = np.array_split(np.arange(len(known)), min(N_FOLDS, len(known)))
    # A curve's depth is the least number of others that are at least as extreme, at any point.
    depths = np.full(len(known), len(known))
    for side in known, -known:
        own = np.concatenate([rankdata(side[fold], "max", axis=0) for fold in folds])
        others = rankdata(side, "max", axis=0) - own
        depths = np.minimum(depths, others.min(axis=1, initial=len(known)))
    depth = np.quantile(depths, 1 - ci_prob, method="lower") * len(folds) / (len(folds) - 1)
    if depth := min(int(depth), (len(known) + 1) // 2):
        edges[:, is_known] = np.sort(known, axis=0)[[depth - 1, -depth]]
    else:
        edges[:, is_known] = _widened(known, folds, ci_prob)
    return edges


def _widened(curves: np.ndarray, folds: list[np.ndarray], ci_prob: float) -> np.ndarray:
    """Stretch the range of the curves, which are too few for it to hold enough fresh ones."""
    low, high = curves.min(axis=0), curves.max(axis=0)
    least_range = np.maximum((high - low) / 100, np.finfo(float).tiny)
    overshoots = np.empty(len(curves))
    for fold in folds:
        others = np.delete(curves, fold, axis=0)
        beyond = np.maximum(others.min(axis=0) - curves[fold], curves[fold] - others.max(axis=0))
        overshoots[fold] = (beyond / np.maximum(np.ptp(others, axis=0), least_range)).max(axis=1)
    margin = np.quantile(overshoots, ci_prob, method="higher") * (high - low)
    # Densities and probabilities keep to their limits.
    limits = (0 if low.min() >= 0 else None), (1 if high.max() <= 1 else np.inf)
    return np.clip([low - margin, high + margin], *limits)
