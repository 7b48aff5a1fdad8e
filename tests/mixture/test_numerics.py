"""The compiled arithmetic against NumPy, and the stated bounds on its errors."""

from decimal import Decimal
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pymc_bnp._numba import lanes, numerics, odds
from pymc_bnp._numba.jit import jit
from pymc_bnp.samplers import slice as slices
from tests.monte_carlo import assert_mean

WIDTH = lanes.WIDTH


@jit
def elementary(x):
    single = np.empty((1, WIDTH), np.float32)
    lanes.store(single, 0, lanes.exp_single(lanes.load(np.full((1, WIDTH), x), 0)))
    return numerics.exp(x), single[0, 0]


@jit
def logarithms(x):
    return np.array([numerics.log(each) for each in x])


def relative_error(found, exact):
    return abs(Decimal(found) / exact - 1) if exact else abs(found)


def test_log_keeps_its_bound():
    """It is at its worst where the power of 2 changes, beside √2 and 1/√2."""
    rng = np.random.default_rng(0)
    near = np.outer([0.5**0.5, 1, 2**0.5], rng.normal(1, 0.01, 1000))
    x = np.r_[near.ravel(), 1, 1 + 2**-52, 1 - 2**-53, np.exp(rng.uniform(-708, 709, 1000))]
    exact = (Decimal(each).ln() for each in x)
    assert max(map(relative_error, logarithms(x), exact)) < 1e-15


@settings(max_examples=300)
@given(st.floats(-707, 709))
def test_exp_keeps_its_bounds(x):
    exp, single = elementary(x)
    assert relative_error(exp, Decimal(x).exp()) < 1e-13
    clipped = np.clip(np.exp(x), 2.0**-100, 2.0**100)
    assert single == pytest.approx(clipped, rel=(3 + abs(x)) * 1e-7, abs=0)


@jit
def count_births(new_odds, n_blocks):
    slots, weights = np.zeros(1, np.int32), np.ones((1, WIDTH), np.float32)
    singles, choices = np.full((2, WIDTH), np.float32(new_odds)), np.zeros((1, WIDTH), np.int32)
    labels, key, births = lanes.load(choices, 0), np.uint64(1), 0
    for block in range(n_blocks):
        odds.draw_uniforms(key, block, singles[odds.UNIFORM])
        dither = numerics.uniform(key, -1 - block)
        odds.choose_opposite(slots, weights, singles, labels, dither, True, choices)
        for i in range(WIDTH):
            births += choices[0, i] == odds.NEW
    return births


def test_a_chance_below_single_precision_is_not_rounded_down():
    n_blocks = 3 * 10**7
    expected = 5e-8 * WIDTH * n_blocks
    assert abs(count_births(5e-8, n_blocks) - expected) < 5 * np.sqrt(expected)


def log_gamma_density(x):
    return np.log(x) - x if x > 0 else -np.inf


@pytest.mark.parametrize(
    ("move", "setting"),
    [
        *((slices.by_stepping_out, width) for width in (0.01, 1, 100)),
        *((slices.by_quantiles, slices.Guess(*law)) for law in [(1, 0.3), (2, 1), (-50, 100)]),
    ],
)
def test_a_slice_move_keeps_its_law(move, setting):
    rng = np.random.default_rng(0)
    before = rng.gamma(2, size=4000)
    levels = np.log(before) - before - rng.exponential(size=4000)
    starts = zip(before, levels, strict=True)
    after, densities = np.array([move(log_gamma_density, *each, setting, rng) for each in starts]).T
    assert stats.kstest(after, stats.gamma(2).cdf).pvalue > 1e-4
    assert np.mean(after != before) > 0.8
    np.testing.assert_allclose(densities, np.log(after) - after)


@pytest.mark.parametrize(("mean", "sd"), [(0, 1), (300, 1e-3), (1e4, 1e3)])
def test_tuned_slices_are_nearly_independent_in_few_evaluations(mean, sd):
    log_density = Mock(side_effect=lambda x: -(((x - mean) / sd) ** 2) / 2)
    rng, guess, draws = np.random.default_rng(0), slices.Guess(0.0), [(0.0, log_density(0.0))]
    for _ in range(500):
        draws = [slices.slice_step(log_density, *draws[-1], guess, rng)]
        guess = guess.tuned(draws[-1][0])
    log_density.reset_mock()
    for _ in range(2000):
        draws.append(slices.slice_step(log_density, *draws[-1], guess, rng))
    z = (np.array(draws)[:, 0] - mean) / sd
    assert_mean(np.stack([z, z**2], axis=-1)[None], [0, 1])
    assert abs(np.corrcoef(z[1:], z[:-1])[0, 1]) < 0.2
    assert log_density.call_count < 2.5 * 2000
