"""With every default, a fit finds the groups that are plainly there, and no others."""

import numpy as np
import pymc as pm
import pytest

import pymc_bnp as bnp
from benchmarks.truths import DENSITIES, GROUPS, around, copied, lattice
from pymc_bnp import kernels
from tests.kernels.test_defaults import estimate
from tests.mixture.fitting import sample


def heaped(rng):
    weights = rng.normal(70, 9, 500)
    reported = np.where(rng.random(500) < 0.6, 5 * np.round(weights / 5), weights.round(1))
    return reported, np.zeros(500, int)


def zeros_and_groups(rng):
    rows, labels = around(rng, lattice(15, 6), [200, 40, 40, 40, 40, 40])
    return rows * (labels > 0)[:, None], labels


def wild_in_one_column(rng):
    rows, labels = around(rng, [0, 10, 20], 80)
    return np.append(rows, 1e9), np.append(labels, 3)


def among_indicators(rng):
    rows, labels = around(rng, [0, 7], 300)
    return np.column_stack([rows, rng.integers(2, size=(600, 8))]), labels


CASES = GROUPS | {
    "Among 0/1 columns": among_indicators,
    "Heaps": heaped,
    "Zeros": zeros_and_groups,
    "Wild, 1 column": wild_in_one_column,
    "Widths, 1 column": lambda rng: around(rng, [0, 40, 80, 120], 60, [0.001, 0.03, 1, 4]),
    "Unequal copies": lambda rng: copied(rng, lattice(9, 2, 1), 50, rng.integers(2, 11, 100)),
}


def assert_finds(found, labels):
    """Of the pairs that either partition joins, both must join nine in ten."""
    ours, truth = found[:, None] == found, labels[:, None] == labels
    assert (ours & truth).sum() > 0.9 * (ours | truth).sum()


@pytest.mark.parametrize("name", CASES)
def test_default_kernel(name):
    rows, labels = CASES[name](np.random.default_rng(0))
    assert_finds(estimate(rows, 50), labels)


@pytest.mark.parametrize(
    ("kernel", "draw"),
    [
        (kernels.NormalLocation(), lambda rng, z: rng.normal(30 * z)),
        (kernels.DiagonalNormal(), lambda rng, z: rng.normal(15 * np.c_[z % 4, z // 4])),
        (kernels.LogNormal(), lambda rng, z: rng.lognormal(z, 0.05)),
        (kernels.Poisson(), lambda rng, z: rng.poisson(30 * 3.0**z)),
        (kernels.Multinomial(), lambda rng, z: rng.multinomial(3000, (1 + np.eye(12))[z] / 13)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_other_kernels_find_a_dozen_groups(kernel, draw):
    labels = np.arange(300) % 12
    assert_finds(estimate(draw(np.random.default_rng(0), labels), kernel=kernel), labels)


def test_regression_finds_many_lines():
    rng, labels = np.random.default_rng(0), np.arange(400) % 8
    x = rng.uniform(1, 2, 400)
    y = rng.normal(30 * labels + 5 * x * (-1) ** labels, 0.5)
    with pm.Model():
        bnp.Mixture("y", kernel=kernels.LinearRegression(x), observed=y)
        assert_finds(bnp.cluster(sample(100, chains=1)).labels.values, labels)


def test_the_columns_that_matter_are_reported():
    rows, _ = GROUPS["3 columns of 200 matter"](np.random.default_rng(1))
    with pm.Model():
        bnp.Mixture("y", observed={f"gene {j}": column for j, column in enumerate(rows.T)})
        idata = sample(60, chains=1)
        chances, summary = bnp.relevance(idata), bnp.cluster(idata).summary(ci_prob=0.9)
    assert chances[chances > 0.5].index.tolist() == ["gene 50", "gene 51", "gene 52"]
    width = summary["mu[gene 0]_upper"] - summary["mu[gene 0]_lower"]
    np.testing.assert_allclose(width, 2 * 1.645 / np.sqrt(len(rows)), rtol=0.4)


def test_relevance_is_refused_where_it_was_not_learned():
    with pm.Model():
        bnp.Mixture("y", observed=[1.0, 2.0, 9.0])
        with pytest.raises(ValueError, match="takes every column for relevant"):
            bnp.relevance(sample(10))


@pytest.mark.parametrize(
    ("kernel", "y"),
    [
        (None, np.arange(4000) % 2),
        (None, np.ones(500)),
        (kernels.Exponential(), np.arange(400) % 2 * np.arange(400)),
    ],
    ids=["two values", "constant", "zero times"],
)
def test_ties_do_not_drive_a_factor_to_zero(kernel, y):
    with pm.Model():
        bnp.Mixture("y", kernel=kernel, observed=y)
        assert all(
            draws.min() > 1e-12
            for name, draws in sample(30, chains=1).posterior.items()
            if name not in ("y_entropy", "y_draw_id")
        )


def test_predictions_have_no_absurd_tails():
    y, _ = around(np.random.default_rng(0), [0, 8], 50)
    with pm.Model():
        bnp.Mixture("y", observed=y)
        beyond = bnp.survival(sample(500), [1e4]).mean()
    assert beyond < 1e-6


def test_the_band_holds_a_density_with_narrow_peaks():
    law = DENSITIES["Claw"]
    y, at = (law.rvs(n, np.random.default_rng(n)) for n in (1000, 300))
    with pm.Model():
        bnp.Mixture("y", observed=y)
        band = bnp.band(bnp.density(sample(200), at), 0.9)
    assert np.mean((band["lower"] < law.pdf(at)) & (law.pdf(at) < band["upper"])) > 0.55


@pytest.mark.parametrize("is_regression", [False, True])
def test_a_refit_follows_the_new_data(is_regression):
    rng = np.random.default_rng(0)
    (y, labels), x = around(rng, [0, 12], 50), rng.normal(size=100)
    with pm.Model():
        kernel = kernels.LinearRegression(pm.Data("x", x)) if is_regression else None
        bnp.Mixture("y", kernel=kernel, observed=pm.Data("rows", y[:, 0]))
        new = {"rows": 5 + (y[:, 0] + 9 * x * is_regression) / 1e6}
        pm.set_data(new | ({"x": 1e3 + x / 1e5} if is_regression else {}))
        assert_finds(bnp.cluster(sample(100)).labels.values, labels)


def test_a_refit_does_not_keep_the_prior_for_copied_rows():
    y = np.random.default_rng(0).normal(size=200)
    with pm.Model():
        bnp.Mixture("y", observed=pm.Data("rows", y[:40].repeat(5)))
        pm.set_data({"rows": y})
        with pytest.raises(ValueError, match="other numbers of copied rows"):
            sample(1)
