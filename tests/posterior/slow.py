"""Obvious versions of the partition summaries, which share nothing with the package."""

from collections import Counter
from functools import cache

import numpy as np


@cache
def all_partitions(n):
    rows = [[0]]
    for _ in range(n - 1):
        rows = [[*row, k] for row in rows for k in range(max(row) + 2)]
    return np.array(rows)


def together(labels):
    labels = np.asarray(labels)
    return labels[..., :, None] == labels[..., None, :]


def distances(loss, candidates, draws):
    """Return (candidate, draw) losses, from which pairs each partition joins."""
    a, b = together(np.atleast_2d(candidates)), together(draws)
    if loss == "binder":
        return np.array([(a != each).mean(axis=(1, 2)) for each in b]).T
    sizes = a.sum(axis=2)
    return np.array(
        [np.log2(sizes * each.sum(axis=1) / (a & each).sum(axis=2) ** 2).mean(axis=1) for each in b]
    ).T


def expected_loss(loss, candidates, draws):
    return distances(loss, candidates, draws).mean(axis=1)


def membership(labels, draws):
    n_clusters = labels.max() + 1
    shares = np.zeros((len(labels), n_clusters + 1))
    for draw in draws:
        for i, own in enumerate(labels):
            mates = Counter(labels[j] for j in np.flatnonzero(draw == draw[i]) if j != i)
            if mates:
                shares[i, max(mates, key=lambda k: (mates[k], k == own, -k))] += 1
            else:
                shares[i, own if (labels == own).sum() == 1 else n_clusters] += 1
    return shares / len(draws)


def noisy_draws(rng, n, n_draws, n_groups=3, noise=0.3):
    """Mix two groupings, and scatter some items of each draw."""
    truths = rng.integers(n_groups, size=(2, n))
    draws = truths[(rng.random(n_draws) < 0.35).astype(int)]
    return np.where(
        rng.random(draws.shape) < noise, rng.integers(n_groups + 2, size=draws.shape), draws
    )
