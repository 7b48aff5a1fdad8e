"""Simulated groups that are not normal, and normal ones that overlap."""

import numpy as np

from benchmarks.truths import around, lattice


def shifted(rng, centres, size, noise):
    """Return groups that differ only in place. ``noise`` draws an array of a given shape."""
    centres = np.reshape(centres, (len(centres), -1))
    labels = rng.permutation(np.arange(len(centres)).repeat(size))
    return centres[labels] + noise(centres[labels].shape), labels


def rings(rng):
    labels, angles = rng.integers(2, size=800), rng.uniform(0, 2 * np.pi, 800)
    radii = rng.normal(1 + 1.5 * labels, 0.12)
    return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]), labels


def spirals(rng):
    labels, turns = rng.integers(2, size=1000), 2 + 7 * np.sqrt(rng.random(1000))
    angles = turns + np.pi * labels
    arms = turns[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return rng.normal(arms, 0.3), labels


def moons(rng):
    labels, angles = rng.integers(2, size=500), rng.uniform(0, np.pi, 500)
    arcs = np.column_stack([np.cos(angles), np.sin(angles)])
    return rng.normal(np.where(labels[:, None], [1, 0.5] - arcs, arcs), 0.07), labels


def bananas(rng):
    rows, labels = around(rng, np.zeros((3, 5)), 200)
    rows[:, 1] = 0.4 * rows[:, 1] + rows[:, 0] ** 2 + 5 * labels
    return rows, labels


def with_gaps(rng):
    rows, labels = shifted(
        rng, 14 * np.eye(3, 4) + lattice(8, 3), 200, lambda s: rng.gamma(1, 1, s)
    )
    return np.where(rng.random(rows.shape) < 0.1, np.nan, rows), labels


def waves(rng):
    labels, x = rng.integers(3, size=900), rng.uniform(0, 9, 900)
    return np.column_stack([x, rng.normal(np.sin(x) + 2.5 * labels, 0.2)]), labels


SHAPES = {
    "One skewed group": lambda rng: shifted(
        rng, [[0] * 3], 600, lambda s: rng.lognormal(0, 0.8, s)
    ),
    "Skewed, 1 column": lambda rng: shifted(
        rng, lattice(15, 3), 300, lambda s: rng.gamma(1, 1.5, s)
    ),
    "Skewed, 8 columns": lambda rng: shifted(
        rng, 12 * np.eye(3, 8), 250, lambda s: rng.lognormal(0, 0.6, s)
    ),
    "Skewed, with gaps": with_gaps,
    "Heavy tails, 6 columns": lambda rng: shifted(
        rng, 12 * np.eye(3, 6), 200, lambda s: rng.standard_t(3, s)
    ),
    "Squares": lambda rng: shifted(rng, lattice(1.4, 2, 2), 250, rng.random),
    "Moons": moons,
    "Rings": rings,
    "Spirals": spirals,
    "Three waves": waves,
    "Bananas, 5 columns": bananas,
}

OVERLAPS = {
    "3 sd apart": lambda rng: around(rng, [0, 3], 500),
    "3.5 sd apart, 2 columns": lambda rng: around(rng, [[0, 0], [3.5, 0]], 300),
    "4 sd apart, sizes 9 to 1": lambda rng: around(rng, [0, 4], [900, 100]),
    "4 sd apart, 10 columns": lambda rng: around(rng, 4 * np.eye(2, 10) / 2**0.5, 300),
    "5 in a row, 4 sd apart": lambda rng: around(rng, lattice(4, 5, 1), 150),
}


def horseshoe(rng):
    labels, angles = (rng.random(700) < 0.3).astype(int), rng.uniform(0, 1.5 * np.pi, 700)
    arc = 4 * np.column_stack([np.cos(angles), np.sin(angles)])
    return rng.normal(arc * (1 - labels[:, None]), 0.3 + 0.3 * labels[:, None]), labels


def links(rng):
    labels, angles = rng.integers(2, size=800), rng.uniform(0, 2 * np.pi, 800)
    across = np.sin(angles)
    circles = np.column_stack([np.cos(angles) + labels, across * labels, across * (1 - labels)])
    return rng.normal(circles, 0.1), labels


def zigzags(rng):
    labels, x = rng.integers(2, size=700), rng.uniform(0, 4, 700)
    return rng.normal(np.column_stack([x, abs(x % 2 - 1) + labels]), 0.07), labels


def fans(rng):
    labels = rng.choice(3, 700, p=[0.6, 0.3, 0.1])
    return np.exp(rng.normal(2.5 * np.eye(3)[labels], 0.4)), labels


NEW_SHAPES = {
    "Horseshoe round a ball": horseshoe,
    "Linked rings, 3 columns": links,
    "Two zigzags": zigzags,
    "Log-normal, unequal": fans,
    "Cauchy tails": lambda rng: shifted(rng, lattice(30, 3, 1), 200, rng.standard_cauchy),
}
"""The rule for joining components was not developed on these."""
