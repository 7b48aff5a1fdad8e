"""A pm.Mixture whose weights differ by site, or follow covariates. The posteriors are made up."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.posterior.readers import find_fit
from tests.monte_carlo import assert_mean
from tests.posterior import slow
from tests.posterior.test_stick_breaking_fit import MEANS, Y, made_up, uncompiled  # noqa: F401

pytestmark = pytest.mark.usefixtures("uncompiled")

SITES, SITE = ["north", "south", "west"], np.array([1, 0, 0, 1, 1, 0], np.int8)
WEIGHTS = np.array([[0.5, 0.3, 0.15, 0.05], [0.1, 0.2, 0.69, 0.01], [0.25, 0.25, 0.25, 0.25]])
AT = np.array([-2.0, 0.5, 1.5])


def by_site(index=lambda: SITE, shift=lambda _: 0, n_draws=2):
    w = bnp.StickBreaking("w", bnp.DirichletProcess(np.ones(3)), 4, dims=("site", "atom"))
    site = index()
    pm.NormalMixture("y", w[site], pm.Normal("mu", shape=4) + shift(site), sigma=1, observed=Y)
    idata = made_up(Y, n_draws, w=WEIGHTS[None, None], mu=MEANS)
    posterior = idata["posterior"].to_dataset().rename(w_2="site", w_3="atom")
    idata["posterior"] = posterior.assign_coords(site=SITES)
    return idata


@pytest.fixture
def model():
    with pm.Model(coords={"site": SITES}) as model:
        yield model


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize("index", [lambda: SITE, lambda: pm.Data("of_row", SITE)])
def test_each_site_has_its_density(index):
    idata = by_site(index)
    expected = WEIGHTS @ stats.norm.pdf(AT, MEANS[:, None])
    found = bnp.density(idata, AT)
    assert found.dims[2:] == ("group", "point")
    assert list(found["group"]) == SITES
    np.testing.assert_allclose(found[0, 0], expected)
    np.testing.assert_allclose(bnp.density(idata, AT, group="west")[0, 0], expected[2])
    own = bnp.density(idata, AT, group=pd.Series(SITES[::-1]))
    np.testing.assert_allclose(own[0, 0], expected[[2, 1, 0], [0, 1, 2]])
    medians = bnp.quantile(idata, 0.5)[0, 0].values
    np.testing.assert_allclose((WEIGHTS * stats.norm.cdf(medians, MEANS)).sum(axis=1), 0.5, 1e-5)
    with pytest.raises(ValueError, match="say nothing of a new group"):
        bnp.density(idata, AT, group=bnp.NEW_GROUP)


@pytest.mark.usefixtures("model")
def test_the_components_may_differ_by_site_too():
    shifts = np.array([0.0, 1.0, -1.0])
    idata = by_site(shift=lambda site: pt.as_tensor(shifts)[site][:, None])
    laws = stats.norm(MEANS[:, None] + shifts[:, None, None])
    expected = np.einsum("gk,gkp->gp", WEIGHTS, laws.cdf(AT))
    np.testing.assert_allclose(bnp.cdf(idata, AT)[0, 0], expected)
    rows = bnp.sample_new_rows(idata, 4000, random_seed=0)["y"][0, 0].values
    assert_mean(rows.T[None], WEIGHTS @ MEANS + shifts)


def assert_labels(idata, weights):
    chances = weights * stats.norm.pdf(Y[:, None], MEANS)
    chances /= chances.sum(axis=1, keepdims=True)
    together = slow.together(bnp.labels(idata).values)
    assert_mean(together, np.maximum(chances @ chances.T, np.eye(6)))


@pytest.mark.usefixtures("model")
def test_labels_follow_the_weights_of_their_site():
    idata = by_site(n_draws=300)
    assert_labels(idata, WEIGHTS[SITE])
    diagnosis = bnp.diagnose(idata)
    assert diagnosis.ok
    own = diagnosis.table.loc["density of row 0 in its group", "mean"]
    assert own == pytest.approx(WEIGHTS[1] @ stats.norm.pdf(Y[0], MEANS))


X, SLOPES = np.linspace(-1, 1, 6), np.array([-2.0, 0.5, 3.0])


def probit_sticks(x, ones=lambda v: pt.ones_like(v[:, :1]), n_draws=2):
    v = pm.math.invprobit(x[:, None] * pm.Normal("b", shape=3))
    w = pt.concatenate([v, ones(v)], 1) * pt.concatenate([ones(v), pt.cumprod(1 - v, 1)], 1)
    pm.NormalMixture("y", pm.Deterministic("w", w), pm.Normal("mu", shape=4), sigma=1, observed=Y)
    return made_up(Y, n_draws, b=SLOPES, mu=MEANS)


def probit_weights(x):
    v = stats.norm.cdf(np.outer(x, SLOPES))
    return np.c_[v, np.ones(len(v))] * np.c_[np.ones(len(v)), (1 - v).cumprod(axis=1)]


def test_weights_from_covariates_need_no_prior_of_ours(model):
    idata, new = probit_sticks(pm.Data("x", X), n_draws=300), np.array([-3, 0.2, 0.7])
    expected = (probit_weights(new) * stats.norm.pdf(AT[:, None], MEANS)).sum(axis=1)
    np.testing.assert_allclose(bnp.density(idata, AT, covariates={"x": new})[0, 0], expected)
    rows = bnp.sample_new_rows(idata, covariates={"x": new}, random_seed=0)["y"]
    assert_mean(rows, probit_weights(new) @ MEANS)
    assert_labels(idata, probit_weights(X))
    diagnosis, first = bnp.diagnose(idata), probit_weights(X)[0] @ stats.norm.pdf(Y[0], MEANS)
    assert diagnosis.ok
    assert diagnosis.table.loc["density of row 0 at its covariates", "mean"] == pytest.approx(first)
    assert bnp.cluster(idata).summary()["size"].sum() == 6
    assert find_fit(idata, model).prior_n_clusters(4).sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="covariates="):
        bnp.density(idata, AT)


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize(
    ("build", "covariates", "message"),
    [
        (lambda: probit_sticks(X), None, r"hold the covariates in pm\.Data"),
        (lambda: probit_sticks((x := pm.Data("x", X)) / x.max()), {"x": 1}, "combines the rows"),
        (lambda: probit_sticks(pm.Data("x", X), lambda _: np.ones((6, 1))), {"x": 1}, "for 6 rows"),
    ],
)
def test_weights_that_hold_only_for_the_fitted_rows_are_refused(build, covariates, message):
    with pytest.raises(ValueError, match=message):
        bnp.density(build(), np.zeros(6), covariates=covariates)


@pytest.mark.usefixtures("model")
def test_the_weights_may_be_fixed_numbers():
    pm.NormalMixture("y", WEIGHTS[0], pm.Normal("mu", shape=4), sigma=1, observed=Y)
    found = bnp.density(made_up(Y, 2, mu=MEANS), AT)
    np.testing.assert_allclose(found[0, 0], WEIGHTS[0] @ stats.norm.pdf(AT, MEANS[:, None]))
