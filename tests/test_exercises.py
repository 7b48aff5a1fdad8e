"""The answers of the worked exercises, against values found by hand."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pymc_bnp as bnp
from tests.monte_carlo import STANDARD_ERRORS, assert_mean


@pytest.fixture(scope="module")
def solved():
    names = runpy.run_path(Path(__file__).parents[1] / "examples" / "10_exercises.py")
    plt.close("all")
    return SimpleNamespace(**names)


def test_1_independence_alone_is_not_exchangeability(solved):
    assert_allclose(solved.two_orders, [0.06, 0.56])


@pytest.mark.parametrize("mass", [0.1, 1, 10])
def test_2_mean_number_of_blocks(solved, mass):
    assert_allclose(solved.mean_blocks[mass], sum(mass / (mass + i) for i in range(100)))


@pytest.mark.parametrize("theta", [2.0, 0.0, -0.25])
def test_3_urn_ties_any_two_items_equally_often(solved, theta):
    runs = np.array([solved.pitman_yor_urn(4, theta, 0.5, solved.rng.normal) for _ in range(2000)])
    i, j = np.triu_indices(4, 1)
    assert_mean([runs[:, i] == runs[:, j]], 0.5 / (1 + theta))


def test_4_frequencies_match_the_eppf(solved):
    table = solved.urn_table
    exact = table["exact"]
    assert_allclose(64 * exact[["0000", "0001", "0011", "0012", "0123"]], [5, 3, 1, 4, 20])
    assert_allclose(64 * exact.groupby(table["blocks"]).sum(), [5, 15, 24, 20])
    errors = np.sqrt(exact * (1 - exact) / len(solved.runs))
    assert (abs(table["simulated"] - exact) < STANDARD_ERRORS * errors).all()


@pytest.mark.parametrize("parameters", [(2.0, 0.5, 1.0), (0.7, 0.3, 4.0)])
def test_5_formula_is_the_generalized_gamma_eppf(solved, parameters):
    prior = bnp.NormalizedGeneralizedGamma(*parameters)
    sizes = [np.bincount(labels) for labels in bnp.set_partitions(4)]
    found = [solved.generalized_gamma_eppf(each, *parameters) for each in sizes]
    assert_allclose(sum(found), 1, rtol=1e-6)
    assert_allclose(found, np.exp([prior.log_eppf(each) for each in sizes]), rtol=1e-6)


@pytest.mark.parametrize("mass", [1.0, 2.0])
def test_5_without_tilt_the_mass_drops_out(solved, mass):
    assert_allclose(solved.generalized_gamma_eppf([3, 1, 1], mass, 0.5, 0.0), 1 / 64, rtol=1e-6)


def test_6_only_the_eppf_obeys_the_addition_rule(solved):
    assert solved.rule_a
    assert not solved.rule_b
    assert_allclose(solved.q, [1 / 2, 1 / 3, 1 / 4])


def test_7_modal_partition_has_fewer_than_the_modal_number_of_blocks(solved):
    assert solved.modes["in 24"].idxmax() == "0000"
    assert_allclose(solved.by_blocks.T, [[1, 7, 6, 1], [6, 2, 1, 1], [6, 11, 6, 1]])
