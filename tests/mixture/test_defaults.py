"""With no prior and no kernel given, the fit is good on awkward data."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pymc_bnp as bnp
from tests.mixture.fitting import GALAXIES, sample


def fit(y, draws=150, **kwargs):
    with pm.Model() as model:
        bnp.Mixture("y", observed=y)
    return sample(draws, model=model, **kwargs), model


def mean_density(y, at):
    idata, model = fit(y)
    return bnp.density(idata, at, model=model).mean(["chain", "draw"]).values


def test_units_change_nothing():
    first, second = (
        bnp.labels(idata, model=model)
        for idata, model in map(fit, [GALAXIES, 1e6 * GALAXIES + 1e9])
    )
    assert first.equals(second)


@settings(max_examples=60)
@given(
    st.lists(st.integers(-40, 40), min_size=2, max_size=60).filter(lambda y: len(set(y)) > 1),
    st.floats(1e-9, 1e9),
    st.floats(-1e4, 1e4),
)
def test_default_kernel_follows_a_change_of_units(y, scale, shift):
    mu, kappa, a, b = bnp.kernels.Normal().scaled_to(y).hyper
    moved = bnp.kernels.Normal().scaled_to(scale * (np.array(y) + shift)).hyper
    np.testing.assert_allclose(moved[0] / scale, mu + shift, atol=1e-6)
    np.testing.assert_allclose(moved[1:], [kappa, a, b * scale**2], rtol=1e-4)


@pytest.mark.parametrize(
    "law",
    [stats.lognorm(1), stats.t(2), stats.norm(5, 2)],
    ids=["skewed", "heavy-tailed", "normal"],
)
def test_density_predicts_almost_as_well_as_the_truth(law):
    y, new = law.rvs((2, 600), random_state=np.random.default_rng(1))
    assert np.mean(law.logpdf(new) - np.log(mean_density(y, new))) < 0.08


@pytest.mark.parametrize("noise", [0, 1e-13])
def test_rounding_makes_no_spikes(noise):
    rng = np.random.default_rng(2)
    y = rng.normal(0, 2, 2000).round() + noise * rng.integers(3, size=2000)
    at = np.arange(-4, 4.1, 0.25)
    np.testing.assert_allclose(
        mean_density(y, at), stats.norm(y.mean(), y.std()).pdf(at), rtol=0.05
    )


@pytest.mark.parametrize(
    "groups",
    [
        np.random.default_rng(3).normal([[-50], [0], [50]], size=(3, 167)),
        np.repeat([[1.0], [2.0]], 20, axis=1),
        np.stack([np.zeros(200), np.random.default_rng(4).normal(10, 1, 200)]),
        np.random.default_rng(5).normal(size=(1, 400)),
        np.full((1, 30), 7.0),
    ],
    ids=["far-apart", "two-values", "many-zeros", "one-group", "constant"],
)
def test_groups_are_found(groups):
    idata, model = fit(groups.ravel())
    expected = np.repeat(np.arange(len(groups)), groups.shape[1])
    found = np.asarray(bnp.cluster(idata, model=model).labels)
    np.testing.assert_array_equal(found[:, None] == found, expected[:, None] == expected)


@pytest.mark.parametrize("y", [[3.0], [0.0], [1.0, 4.0]])
def test_one_or_two_points_give_a_finite_fit(y):
    at = np.unique(np.add.outer(y, 1e-4 * np.sinh(np.linspace(-19, 19, 1001))))
    assert np.trapezoid(mean_density(y, at), at) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("column", ["eruptions", "waiting"])
def test_old_faithful_mixes(column):
    y = bnp.datasets.faithful()[column]
    idata, model = fit(y, 1000, chains=4)
    density = bnp.density(idata, y.quantile([0.2, 0.4, 0.7]), model=model)
    posterior = idata.posterior
    for draws in posterior["y_n_clusters"], posterior["y_concentration"], *density.T:
        assert az.rhat(draws.transpose("chain", "draw").values) < 1.01


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: bnp.Mixture("y"), ValueError, "Give observed data"),
        (lambda: bnp.Mixture("y", observed=[]), ValueError, "observed has no data"),
        (lambda: bnp.Mixture("y", observed=[1, np.inf]), ValueError, "inf in row 1"),
        (lambda: bnp.Mixture("y", observed=[1, 2, "n/a"]), ValueError, "'n/a' in row 2"),
        (lambda: bnp.Mixture("y", observed=[1, 2], dims="item"), ValueError, "length 3"),
        (lambda: bnp.Mixture("y", observed=[1, 2], initval=[0]), ValueError, "initval"),
        (lambda: bnp.Mixture("y", 1.0, observed=[1, 2]), TypeError, "prior must be"),
        (lambda: bnp.Mixture("y", None, pm.Normal, observed=[1]), TypeError, "kernel must be"),
        (lambda: bnp.Mixture(bnp.DirichletProcess(1), observed=[1]), TypeError, "its name"),
        (lambda: bnp.kernels.Normal(kappa=0), ValueError, "kappa must be positive"),
        (lambda: bnp.kernels.Normal(mu=[0, 1]), TypeError, "mu must be one number"),
        (lambda: bnp.kernels.NormalLocation(mu=np.nan), ValueError, "mu must be finite"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_model_alone(build, error, message):
    with pm.Model(coords={"item": ["a", "b", "c"]}) as model, pytest.raises(error, match=message):
        build()
    assert not model.named_vars


def test_a_variable_that_starts_out_of_range_is_refused_before_sampling():
    with pm.Model():
        bnp.Mixture("y", bnp.DirichletProcess(pm.Normal("alpha", -1)), observed=GALAXIES)
        with pytest.raises(ValueError, match="concentration must be positive"):
            bnp.MacEachern()


def test_two_seeds_differ_only_on_doubtful_points():
    y = bnp.datasets.faithful()["waiting"]
    fits = (fit(y, 500, random_seed=seed) for seed in (1, 2))
    first, second = (bnp.cluster(idata, model=model) for idata, model in fits)
    assert first.n_clusters == second.n_clusters == 2
    assert np.all(first.certainty.values[first.labels.values != second.labels.values] < 0.7)
