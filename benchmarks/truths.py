"""Simulated data whose density, or whose groups, are known."""

from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass
class Normals:
    weights: np.ndarray
    means: np.ndarray
    sds: np.ndarray

    def __init__(self, weights, means, sds):
        self.weights, self.means, self.sds = np.broadcast_arrays(
            *np.atleast_1d(weights, means, sds)
        )

    def __add__(self, other):
        return Normals(*map(np.append, vars(self).values(), vars(other).values()))

    def pdf(self, x):
        return self.weights @ stats.norm(self.means[:, None], self.sds[:, None]).pdf(x)

    def rvs(self, size, random_state):
        chosen = random_state.choice(len(self.weights), size, p=self.weights / self.weights.sum())
        return self.means[chosen] + self.sds[chosen] * random_state.standard_normal(size)


_THIRDS, _HALVES = (2 / 3) ** np.arange(8), 0.5 ** np.arange(6)
_STEPS = np.array([0.5, 1, 1.5])

# The first fifteen are those of Marron and Wand (1992, Annals of Statistics 20, 712-736).
DENSITIES = {
    "Gaussian": Normals(1, 0, 1),
    "Skewed": Normals([0.2, 0.2, 0.6], [0, 0.5, 13 / 12], [1, 2 / 3, 5 / 9]),
    "Strongly skewed": Normals(1 / 8, 3 * _THIRDS - 3, _THIRDS),
    "Kurtotic": Normals([2 / 3, 1 / 3], 0, [1, 0.1]),
    "Outlier": Normals([0.1, 0.9], 0, [1, 0.1]),
    "Bimodal": Normals(0.5, [-1, 1], 2 / 3),
    "Separated": Normals(0.5, [-1.5, 1.5], 0.5),
    "Skewed bimodal": Normals([0.75, 0.25], [0, 1.5], [1, 1 / 3]),
    "Trimodal": Normals(0.45, [-1.2, 1.2], 0.6) + Normals(0.1, 0, 0.25),
    "Claw": Normals(0.5, 0, 1) + Normals(0.1, np.linspace(-1, 1, 5), 0.1),
    "Double claw": Normals(0.49, [-1, 1], 2 / 3)
    + Normals(1 / 350, np.linspace(-1.5, 1.5, 7), 0.01),
    "Asymmetric claw": Normals(0.5, 0, 1)
    + Normals(8 / 31 * _HALVES[:5], np.arange(-1.5, 3), 0.4 * _HALVES[:5]),
    "Asymmetric double claw": Normals(0.46, [-1, 1], 2 / 3)
    + Normals(1 / 300, -_STEPS, 0.01)
    + Normals(7 / 300, _STEPS, 0.07),
    "Smooth comb": Normals(32 / 63 * _HALVES, (65 - 96 * _HALVES) / 21, 32 / 63 * _HALVES),
    "Discrete comb": Normals(2 / 7, np.array([-15, -3, 9]) / 7, 2 / 7)
    + Normals(1 / 21, np.array([16, 18, 20]) / 7, 1 / 21),
    "Log-normal": stats.lognorm(1),
    "Student's t, 3": stats.t(3),
    "Uniform": stats.uniform(),
}


def around(rng, centres, sizes, sds=1.0):
    """Return spherical normal groups, in random order, and their labels."""
    centres = np.reshape(centres, (len(centres), -1))
    labels = rng.permutation(np.arange(len(centres)).repeat(sizes))
    sds = np.broadcast_to(sds, len(centres))[labels, None]
    return rng.normal(centres[labels], sds), labels


def lattice(gap, *shape):
    return gap * np.array(list(np.ndindex(shape)))


def wild_value(rng):
    rows, labels = around(rng, lattice(8, 2, 2), 80)
    rows[0, 1], labels[0] = -99_999_999, 4
    return rows, labels


def copied(rng, centres, size, copies):
    return tuple(each.repeat(copies, axis=0) for each in around(rng, centres, size))


def rounded(rng):
    rows, labels = around(rng, [[0, 0], [14, 0]], 400, 1.5)
    return rows.round(), labels


GROUPS = {
    "One group": lambda rng: around(rng, np.zeros((1, 4)), 400),
    "8 on a line": lambda rng: around(rng, lattice(15, 8), 80),
    "12 on a line, far apart": lambda rng: around(rng, lattice(500, 12), 25),
    "40 on a line": lambda rng: around(rng, lattice(10, 40), 50),
    "20 on a line, in 3 columns": lambda rng: around(rng, lattice(10, 20, 1, 1), 40),
    "40 on a grid": lambda rng: around(rng, lattice(12, 8, 5), 20),
    "64 on a tight grid": lambda rng: around(rng, lattice(7, 8, 8), 30),
    "Sizes from 1,200 to 8": lambda rng: around(rng, lattice(9, 2, 3), [1200, 250, 80, 25, 8, 8]),
    "Widths from 0.01 to 10": lambda rng: around(rng, lattice(60, 2, 2), 100, [0.01, 0.1, 1, 10]),
    "3 columns of 200 matter": lambda rng: around(rng, 7 * np.eye(3, 200, 50), 80),
    "3 columns of 30 matter": lambda rng: around(rng, 7 * np.eye(3, 30, 10), 80),
    "One wild value": wild_value,
    "Every row 5 times": lambda rng: copied(rng, lattice(9, 3, 1), 50, 5),
    "Every row 10 times, 1 column": lambda rng: copied(rng, lattice(10, 4), 25, 10),
    "Rounded": rounded,
}
