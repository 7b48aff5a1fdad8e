"""The kernels that data get by default, and the hard cases that they must survive."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_bnp as bnp
from pymc_bnp import kernels
from pymc_bnp.kernels.defaults.scales import scales
from pymc_bnp.samplers.allocation import allocation_of
from pymc_bnp.samplers.conjugate import chain as chains
from pymc_bnp.samplers.conjugate.sampler import make_plan
from pymc_bnp.steps.mixture_start import MixtureState, open_chain
from tests.mixture.fitting import sample

FAITHFUL = bnp.datasets.faithful()


def groups(d, k, n, apart, seed=0):
    """Normal groups at the corners of a simplex, or on a line, seen through correlated columns."""
    rng, labels = np.random.default_rng(seed), np.arange(n) % k
    centres = np.eye(d)[:k] / 2**0.5 if k <= d else np.outer(range(k), np.eye(d)[0])
    mixing = np.eye(d) + rng.normal(size=(d, d)) / 2 / d**0.5 + 1 / d
    return rng.normal(apart * centres[labels]) @ mixing, labels


def estimate(y, draws=100, **kwargs):
    with pm.Model():
        bnp.Mixture("y", observed=y, **kwargs)
        idata = sample(draws, chains=1)
        assert all(draws.max() < 1e6 for draws in idata.posterior.data_vars.values())
        assert np.isfinite(np.log(bnp.density(idata.sel(draw=slice(5)), y))).all()
        return bnp.cluster(idata, effort=0.2).labels.values


def agreement(found, labels):
    """The share of the pairs that both partitions treat alike."""
    return np.mean((found[:, None] == found) == (labels[:, None] == labels))


def test_old_faithful_mixes():
    with pm.Model():
        bnp.Mixture("y", observed=FAITHFUL)
        idata = sample(1000, chains=4)
        density = bnp.density(idata, FAITHFUL[:4])
        labels = bnp.cluster(idata, max_draws=500).labels.values
    posterior = idata.posterior
    for draws in [posterior[name] for name in posterior.data_vars] + list(density.T):
        assert az.rhat(draws.transpose("chain", "draw").values * 1.0) < 1.01
    assert agreement(labels, FAITHFUL["eruptions"].to_numpy() > 3) > 0.98


@pytest.mark.parametrize(("d", "k"), [(2, 1), (15, 1), (2, 4), (5, 3), (15, 3)])
def test_known_groups_are_recovered(d, k):
    y, labels = groups(d, k, 180, 8)
    found = estimate(y)
    assert found.max() + 1 == k
    assert agreement(found, labels) > 0.99


def test_groups_are_recovered_with_gaps_an_outlier_and_a_coarse_column():
    (y, labels), rng = groups(5, 3, 180, 12), np.random.default_rng(1)
    y = np.column_stack([y, rng.integers(2, size=180)])
    y[rng.random(y.shape) < 0.1] = np.nan
    y[0, 0] = 1000
    assert agreement(estimate(y), labels) > 0.95


@pytest.mark.parametrize("d", [6, 10, 20])
def test_one_cluster_splits_within_100_sweeps(d):
    (y, labels), rng = groups(d, 2, 400, 10), np.random.default_rng(0)
    kernel, prior = kernels.MvNormal().scaled_to(y), bnp.DirichletProcess(1.0)
    urn = allocation_of(prior, np.array([400]), 64, rng)
    for _ in range(5):
        chain, *_ = open_chain(MixtureState(0 * labels), kernel, kernel.points(y), urn, rng)
        plan = make_plan(chain, kernel, kernel.points(y), urn, tune=True)
        for _ in range(100 // sum(sweeps for _, sweeps in plan.rounds)):
            plan.run()
        assert agreement(chains.export(chain, 400)[2], labels) > 0.95


@pytest.mark.parametrize("kernel", [kernels.MvNormal(), kernels.DiagonalNormal()])
def test_defaults_follow_each_columns_units(kernel):
    y = FAITHFUL.to_numpy()[:60].copy()
    y[::7, 1] = np.nan
    scale, shift = np.array([1e6, -1e-3]), np.array([1e9, 5])
    scores = []
    for rows in y, scale * y + shift:
        scaled = kernel.scaled_to(rows)
        cluster = scaled.stats(scaled.points(rows[1:7]), np.zeros(6, int))
        scores.append(scaled.log_predictive(scaled.points(rows), cluster[0]))
    jacobian = np.isfinite(y) @ np.log(abs(scale))
    np.testing.assert_allclose(scores[1] + jacobian, scores[0], atol=1e-4)


def test_regression_defaults_follow_the_units():
    x, y = FAITHFUL.to_numpy().T
    near = kernels.LinearRegression(x).scaled_to(y).log_marginal(y)
    far = kernels.LinearRegression(1e-3 * x + 1e3).scaled_to(1e6 * y + 1e9)
    assert far.log_marginal(1e6 * y + 1e9) + len(y) * np.log(1e6) == pytest.approx(near, abs=1e-4)


def test_ties_are_groups_but_rounding_is_not():
    labels = np.repeat([0, 1], 20)
    assert agreement(estimate(np.column_stack([labels + 1.0] * 2)), labels) == 1
    rounded = np.random.default_rng(0).normal(0, 1.5, (400, 2)).round()
    assert estimate(rounded).max() == 0
    cells = np.unique(rounded, axis=0, return_inverse=True)[1].ravel()
    assert estimate(rounded, initval=cells).max() == 0


def test_a_constant_column_changes_nothing():
    y, prior = np.array([0, 0.3, 0.4, 2, 2.5, 5]), bnp.DirichletProcess(1.0)
    plain = bnp.exact.exact_mixture(prior, kernels.Normal(), y)
    padded = bnp.exact.exact_mixture(prior, kernels.Product(), np.column_stack([y, 0 * y + 7]))
    np.testing.assert_allclose(padded.similarity, plain.similarity, atol=1e-9)


@pytest.mark.parametrize("extra", [lambda y: 0 * y[:, 0] + 7, lambda y: y.sum(axis=1)])
def test_a_column_that_adds_nothing_hides_no_group(extra):
    y, labels = groups(3, 3, 180, 8)
    found = estimate(np.column_stack([y, extra(y)]), kernel=kernels.MvNormal())
    assert agreement(found, labels) > 0.99


@pytest.mark.parametrize("shape", [(1, 3), (2, 2), (5, 12)])
def test_few_rows(shape):
    y = np.random.default_rng(0).normal(size=shape)
    assert len(estimate(y)) == len(y)


def test_wide_data_get_the_diagonal_kernel():
    rng, labels = np.random.default_rng(0), np.arange(500) % 3
    y = rng.normal(rng.normal(0, 0.5, (3, 256))[labels])
    assert agreement(estimate(y, 20), labels) == 1
    assert (
        kernels.Product().scaled_to(y).title == "Mixture[DiagonalNormal: 256 columns from 0 to 255]"
    )


@pytest.mark.parametrize(
    ("kernel", "draw"),
    [
        (kernels.Poisson(), lambda rng, z: rng.poisson(np.array([1, 30, 1000])[z])),
        (kernels.LogNormal(), lambda rng, z: rng.lognormal(3 * z, 0.3)),
        (kernels.Binomial(n=100), lambda rng, z: rng.binomial(100, 0.1 + 0.4 * z)),
        (kernels.Multinomial(), lambda rng, z: rng.multinomial(40, 0.1 + 0.7 * np.eye(3)[z])),
        (None, lambda rng, z: rng.random((len(z), 30)) < 0.1 + 0.8 * np.eye(3)[z].repeat(10, 1)),
    ],
)
def test_other_kernels_recover_groups(kernel, draw):
    labels = np.arange(150) % 3
    found = estimate(draw(np.random.default_rng(0), labels), kernel=kernel)
    assert agreement(found, labels) > 0.98


@pytest.mark.parametrize(
    ("kernel", "y", "message"),
    [
        (kernels.Poisson(), [1, -2], "observed has -2 in row 1: Poisson takes whole numbers"),
        (kernels.Poisson(), {"a": [1, 2], "b": [0, 2.5]}, "2.5 in row 1, column 'b'"),
        (kernels.Poisson(), ["a", "b"], "observed holds categories such as 'a'"),
        (kernels.Poisson([1, 2, 3]), [[1, 2]], "alpha has length 3, for 2 columns"),
        (kernels.Exponential(), [1, -0.5], "-0.5 in row 1: Exponential takes numbers from 0"),
        (kernels.LogNormal(), [1, 0], "0 in row 1: LogNormal takes positive numbers"),
        (kernels.Bernoulli(), [0, 2], "2 in row 1: Bernoulli takes"),
        (kernels.Binomial(n=3), [1, 4], "4 in row 1: Binomial takes whole numbers from 0 to n"),
        (kernels.Binomial(n=[3, 3, 3]), [1, 2], "2 rows, but the covariates have 3"),
        (kernels.Categorical([1, 1]), [0, 2], "2 in row 1: Categorical takes"),
        (kernels.Categorical(), [0, 10**6], "over the limit of 2,000"),
        (kernels.Multinomial(), [[1, 2], [3, np.nan]], "row 1, column 1: Multinomial needs"),
        (kernels.MvNormal(nu=1.5), np.eye(3), "nu must exceed 2 for 3 columns"),
        (kernels.MvNormal(psi=np.eye(2)), np.eye(3), "psi has length 2, for 3 columns"),
        (kernels.MvNormal(), np.zeros((2, 300)), "up to 200 columns"),
        (kernels.Normal(), np.eye(2), "observed has 2 columns; Normal takes 1"),
        (kernels.Product({"c": kernels.Normal()}), {"a": [1]}, "names the column 'c', but"),
        (kernels.Product({"a": kernels.Poisson()}), {"a": [0.5], "b": [1]}, "row 0, column 'a'"),
        (kernels.LinearRegression([1, 2, 3]), [1, 2], "2 rows, but the covariates have 3"),
        (None, pd.DataFrame({"a": [1, 2], "b": np.nan}), "column 'b', has only missing values"),
    ],
)
def test_bad_data_are_refused_and_leave_the_model_empty(kernel, y, message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        bnp.Mixture("y", kernel=kernel, observed=y)
    assert not model.named_vars


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: kernels.Poisson(-1, 1), "Poisson: alpha must be positive and finite, not -1"),
        (lambda: kernels.Poisson([1, np.nan]), "alpha must be positive and finite, not nan"),
        (lambda: kernels.Poisson("y"), "alpha must be a number"),
        (lambda: kernels.MvNormal(psi=[[1, 2], [2, 1]]), "psi must be symmetric and positive"),
        (lambda: kernels.MvNormal(psi=[[1, 0.5], [0, 1]]), "psi must be symmetric and positive"),
        (lambda: kernels.Poisson(exposure=[1, 0]), "0 in row 1: exposure must be positive"),
        (lambda: kernels.Binomial(), "needs its number of trials"),
        (lambda: kernels.Binomial(n=2.5), "n must be a whole number"),
        (lambda: kernels.LinearRegression(), "needs covariates"),
        (lambda: kernels.LinearRegression([1, np.nan]), "covariates has nan in row 1"),
        (lambda: kernels.LinearRegression(pm.Normal.dist(shape=3)), "must be data"),
        (lambda: kernels.LinearRegression([1, 2], mu=[0, 0, 0]), "mu has length 3"),
        (lambda: kernels.Product([kernels.Normal()]), "takes a dict"),
        (lambda: kernels.Product({"a": kernels.Normal}), "'a' needs a kernel"),
    ],
)
def test_bad_parameters_are_refused(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_logarithms_of_rounded_values_do_not_become_clusters():
    homes = bnp.datasets.radon()
    y = homes["log_radon"].to_numpy()
    assert scales(np.exp(y).round(1)).step == pytest.approx(0.1, rel=1e-3)
    with pm.Model():
        bnp.Mixture("y", bnp.Hierarchical(homes["county"]), observed=y)
        assert sample(10, tune=30).posterior["y_n_clusters"].max() < 50  # of 155 values
