"""These posteriors are made up, so that each answer follows from known parameters."""

import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.posterior import cdf, hazard, n_clusters, quantile
from tests.monte_carlo import assert_mean
from tests.posterior import slow

Y = np.array([-2.2, -2.0, -1.7, 0.1, 1.9, 2.1])
WEIGHTS, MEANS = np.array([0.5, 0.3, 0.15, 0.05]), np.array([-2.0, 2.0, 0.0, 30.0])


def made_up(y, n_draws=100, **values):
    """Two chains that stay at these values, or at those of each chain or draw."""
    posterior = {}
    for name, value in values.items():
        value = np.asarray(value) if np.ndim(value) > 2 else np.asarray(value)[None, None]
        dims = ("chain", "draw", *(f"{name}_{axis}" for axis in range(2, value.ndim)))
        posterior[name] = dims, np.broadcast_to(value, (2, n_draws, *value.shape[2:]))
    return xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset(posterior, {"chain": [0, 1], "draw": np.arange(n_draws)}),
            "observed_data": xr.Dataset({"y": xr.DataArray(y)}),
        }
    )


@pytest.fixture
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def sticks():
    return bnp.StickBreaking("w", bnp.DirichletProcess(1.0), truncation=4)


@pytest.fixture
def normal_mixture():
    with pm.Model() as model:
        pm.NormalMixture("y", sticks(), pm.Normal("mu", shape=4), observed=pm.Data("d", Y))
        yield model


@pytest.fixture
def switching(normal_mixture):
    """The same mixture in every draw, with its first three components shuffled."""
    order = np.random.default_rng(0).random((2, 500, 4))
    order[..., -1] = 1
    order = order.argsort()
    return made_up(Y, 500, w=WEIGHTS[order], mu=MEANS[order])


def test_the_data_may_be_listed_twice(normal_mixture, switching):
    normal_mixture.observed_RVs.append(normal_mixture["y"])  # as PyMC 5's posterior predictive does
    assert bnp.density(switching.isel(draw=[0]), [0.0]).min() > 0


def test_density_and_cdf(switching):
    at = np.array([-2, 0.5, 30])
    for function, law in (bnp.density, stats.norm.pdf), (cdf, stats.norm.cdf):
        expected = np.broadcast_to(law(at[:, None], MEANS) @ WEIGHTS, (2, 500, 3))
        np.testing.assert_allclose(function(switching, at), expected, rtol=1e-6)


def test_labels_follow_their_conditional_law(switching):
    chances = WEIGHTS * stats.norm.pdf(Y[:, None], MEANS)
    chances /= chances.sum(axis=1, keepdims=True)
    labels = bnp.labels(switching).values
    assert_mean(slow.together(labels), np.maximum(chances @ chances.T, np.eye(6)))
    np.testing.assert_array_equal(n_clusters(switching), labels.max(axis=-1) + 1)


def test_summaries_ignore_label_switching(switching):
    clustering = bnp.cluster(switching)
    np.testing.assert_array_equal(clustering.labels, [0, 0, 0, 2, 1, 1])
    table = clustering.summary(0.2, "eti")
    np.testing.assert_array_equal(table["mu_lower"], MEANS[:3])
    chances = bnp.predict(switching, [-3, 3, 30], clustering)
    assert chances.idxmax("cluster").values.tolist() == [0, 1, "new"]


def test_a_truncation_that_binds_is_reported(normal_mixture):
    assert bnp.diagnose(made_up(Y, 500, w=WEIGHTS, mu=MEANS)).ok
    [problem] = bnp.diagnose(made_up(Y, 500, w=WEIGHTS, mu=MEANS[::-1])).problems
    assert "truncation of w at 4 weights binds" in problem


@pytest.mark.usefixtures("uncompiled")
def test_chains_that_differ_only_in_who_is_with_whom_are_caught():
    y = np.array([-10.0, 0, 10]).repeat(5)
    with pm.Model():
        pm.NormalMixture("y", sticks(), pm.Normal("mu", shape=4), sigma=1, observed=y)
        idata = made_up(y, w=WEIGHTS, mu=[[[-5, 10, 99, 99]], [[-10, 5, 99, 99]]])
        idata["sample_stats"] = xr.Dataset({"diverging": xr.DataArray(np.eye(2, 100, dtype=bool))})
        diagnosis = bnp.diagnose(idata)
    assert diagnosis.table.loc[["n_clusters", "entropy"], "r_hat"].isna().all()
    assert diagnosis.chain_distances.loc[0, 1] == pytest.approx(4 / 3)
    assert "disagree about the partition" in diagnosis.problems[0]
    assert "diverged in 2 draws" in diagnosis.problems[-1]


@pytest.mark.usefixtures("uncompiled")
def test_counts_from_a_list_of_components():
    rates, y, x = np.array([1.0, 5, 20, 300]), np.array([0, 2, 7, 19]), np.arange(500)
    with pm.Model():
        rate = pm.Exponential("rate", shape=4)
        pm.Mixture("y", sticks(), [pm.Poisson.dist(rate[k]) for k in range(4)], observed=y)
        idata = made_up(y, 2, w=WEIGHTS, rate=rates)
        pmf = stats.poisson.pmf(x[:, None], rates) @ WEIGHTS
        at_risk = pmf[::-1].cumsum()[::-1]
        np.testing.assert_allclose(hazard(idata, x[:9])[0, 0], (pmf / at_risk)[:9], rtol=1e-6)
        levels = [0.01, 0.5, 0.9, 0.99]
        np.testing.assert_array_equal(
            quantile(idata, levels)[0, 0], pmf.cumsum().searchsorted(levels)
        )


@pytest.mark.usefixtures("uncompiled")
def test_a_mixture_of_regressions_needs_covariates():
    with pm.Model():
        x = pm.Data("x", np.arange(6.0))
        pm.NormalMixture("y", sticks(), x[:, None] * pm.Normal("b", shape=4), sigma=1, observed=Y)
        idata = made_up(Y, 2, w=WEIGHTS, b=MEANS)
        found = bnp.density(idata, [1.0, 2.0], covariates={"x": [0.5, -1]})
        means = np.outer([0.5, -1], MEANS)
        np.testing.assert_allclose(found[0, 0], stats.norm.pdf([[1], [2]], means) @ WEIGHTS, 1e-6)
        assert bnp.density(idata, [0.0, 2.0], covariates={"x": [-1]})[0, 0, 1] == found[0, 0, 1]
        with pytest.raises(ValueError, match="covariates="):
            bnp.density(idata, np.zeros(6))


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize(
    "transform", [lambda x: x - x.mean(), lambda x: x / x.std(), lambda x: x.cumsum()]
)
def test_covariates_combined_in_the_graph_are_refused_for_new_rows(transform):
    with pm.Model():
        # The first row is the mean, so centring it alone changes nothing.
        x = transform(pm.Data("x", [2.0, 0, 1, 3, 4, 2]))
        pm.NormalMixture("y", sticks(), x[:, None] * pm.Normal("b", shape=4), sigma=1, observed=Y)
        idata = made_up(Y, 2, w=WEIGHTS, b=MEANS)
        with pytest.raises(ValueError, match="combines the rows"):
            bnp.density(idata, [1.0, 2.0], covariates={"x": [0.5, -1]})
        assert bnp.labels(idata).shape == (2, 2, 6)


@pytest.mark.usefixtures("uncompiled")
def test_several_columns():
    y, means = np.column_stack([Y, -Y]), np.column_stack([MEANS, -MEANS])
    with pm.Model():
        components = pm.MvNormal.dist(pm.Normal("mu", shape=(4, 2)), np.eye(2))
        pm.Mixture("y", sticks(), components, observed=y)
        idata = made_up(y, 2, w=WEIGHTS, mu=means)
        expected = stats.norm.pdf(y[:, None], means).prod(axis=-1) @ WEIGHTS
        np.testing.assert_allclose(bnp.density(idata, y)[0, 0], expected, rtol=1e-6)


def test_weights_without_a_mixture_are_refused():
    with pm.Model():
        sticks()
        with pytest.raises(ValueError, match=r"exactly one observed pm\.Mixture"):
            bnp.cluster(made_up(Y, w=WEIGHTS))
