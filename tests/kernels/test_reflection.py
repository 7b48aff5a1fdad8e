"""An atom that is reflected keeps its posterior law, and lands on its far side."""

import numpy as np
import pytest

from pymc_bnp._numba.jit import jit
from pymc_bnp.tables import read_table
from tests.kernels.cases import CLOSED, FILLED
from tests.monte_carlo import assert_mean

CASES = {name: case for name, case in (CLOSED | FILLED).items() if case.scaled().routines[-1]}


@jit
def reflect(family, hyper, stats, slots, atoms, rng):
    family.reflect_atoms(hyper, stats, slots, atoms, rng)


@pytest.mark.parametrize("name", CASES)
def test_reflection_keeps_the_law_and_overshoots(name):
    kernel, rng, n = CASES[name].scaled(), np.random.default_rng(0), 10_000
    points = kernel.points(read_table(CASES[name].y, "y").values)
    stats = np.zeros((1, kernel.n_stats))
    kernel.accumulate(stats, kernel.fill(points, rng), np.zeros(len(points), int))
    stats = stats.repeat(n, axis=0)
    before = kernel.draw_atoms(stats, rng)
    after = before.copy()
    reflect(kernel.family, kernel.hyper, stats, np.arange(n, dtype=np.int32), after, rng)
    # The densities show whether the entries of an atom still fit each other.
    values = np.array([np.c_[a, kernel.log_densities(a, points)] for a in (before, after)])
    values = values[..., values[0].std(axis=0) > 1e-9]
    old, new = np.tanh((values - np.median(values[0], axis=0)) / values[0].std(axis=0))
    assert_mean(np.c_[new - old, new**2 - old**2][None], 0)
    assert np.median((old * new).mean(axis=0) / (old**2).mean(axis=0)) < -0.3
