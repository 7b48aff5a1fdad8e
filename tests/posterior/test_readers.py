"""What every form of model does alike. The graphs' posteriors are made up."""

import pickle
from types import SimpleNamespace

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.compat import group
from pymc_bnp.posterior.quantiles import find_roots
from pymc_bnp.results.measure import Measures
from tests.monte_carlo import assert_mean
from tests.posterior.fits import sample

DP = bnp.DirichletProcess(1.0)
X, Y = np.arange(6), np.array([0.1, 1.2, 1.9, -3.2, -3.8, -5.1])
SLOPES = np.array([1.0, -1.0, 0.3, 2.0])


@pytest.fixture(autouse=True, scope="module")
def _interpret():
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def made_up(observed, **values):
    """Two chains of 20 draws that stay at these values."""
    posterior = {
        name: (("chain", "draw", f"{name}_dim_0"), np.tile(value, (2, 20, 1)))
        for name, value in values.items()
    }
    groups = {
        "posterior": xr.Dataset(posterior, {"chain": [0, 1], "draw": np.arange(20)}),
        "observed_data": xr.Dataset({"y": ("y_dim_0", observed)}),
    }
    return xr.DataTree.from_dict(groups)


@pytest.fixture(scope="module", params=["Mixture", "Partition", "StickBreaking"])
def lines(request):
    with pm.Model() as model:
        x = pm.Data("x", X.astype(float))
        if request.param == "Mixture":
            bnp.Mixture("y", DP, bnp.kernels.LinearRegression(x), observed=Y)
            return model, sample(20, chains=2)
        if request.param == "Partition":
            z = bnp.Partition("z", DP, n=6, max_clusters=4)
            pm.Normal("y", bnp.Atoms("b", pm.Normal.dist(), partition=z)[z] * x, observed=Y)
            return model, made_up(Y, z=X // 3, b=SLOPES)
        w = bnp.StickBreaking("w", DP, truncation=4)
        pm.NormalMixture("y", w, x[:, None] * pm.Normal("b", shape=4), sigma=1, observed=Y)
        return model, made_up(Y, w=[0.5, 0.3, 0.1, 0.1], b=SLOPES)


def test_quantile_curves_split_the_new_rows(lines):
    model, idata = lines
    new = pd.DataFrame({"x": np.repeat([0.5, 4.0], 50)})
    curves = bnp.quantile(idata, [0.2, 0.7], covariates={"x": [0.5, 4.0]}, model=model)
    assert curves.dims == ("chain", "draw", "point", "quantile")
    rows = bnp.sample_new_rows(idata, covariates=new, model=model, random_seed=1)["y"]
    below = rows.values[..., None] <= curves.sel(point=new["x"].values).values
    assert_mean(below.reshape(1, -1, 2), [0.2, 0.7])


def test_extracted_draws_keep_their_measures(lines):
    model, idata = lines
    options = {"covariates": {"x": [1.0, 2.0, 3.0]}, "model": model}
    some = az.extract(group(idata, "posterior"), num_samples=7, keep_dataset=True)
    whole, found = bnp.density(idata, 0.5, **options), bnp.density(some, 0.5, **options)
    assert found.dims == ("sample", "point")
    np.testing.assert_allclose(found, whole.values[some["chain"].values, some["draw"].values])
    assert bnp.band(found)["mean"].dims == ("point",)
    assert bnp.labels(some, model=model).shape == (7, 6)
    assert bnp.labels(idata.isel(chain=0), model=model).shape == (1, 20, 6)
    with pytest.raises(ValueError, match="compares chains"):
        bnp.diagnose(some, model=model)


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (None, "covariates"),
        ({"age": [1.0]}, "'age' is not a pm.Data"),
        ({"x": [1.0, 2.0, 3.0]}, "equally many"),
        ({"x": [np.nan]}, "x has nan in row 0"),
        ({"x": pd.Series([1.0, 2.0], ["b", "a"])}, "in another order"),
    ],
)
def test_bad_covariates_get_the_same_errors(lines, covariates, message):
    model, idata = lines
    with pytest.raises(ValueError, match=message):
        bnp.density(idata, pd.Series([0.0, 1.0], ["a", "b"]), covariates=covariates, model=model)


def test_a_clustering_can_be_pickled(lines):
    model, idata = lines
    clustering = bnp.cluster(idata, model=model)
    copy = pickle.loads(pickle.dumps(clustering))
    pd.testing.assert_frame_equal(copy.summary(), clustering.summary())


@pytest.mark.parametrize(
    ("form", "law", "reference", "far"),
    [
        ("Partition", lambda a, **k: pm.Gamma("y", a, 1, **k), stats.gamma, 300),
        ("StickBreaking", lambda a: pm.Weibull.dist(a, 1), stats.weibull_min, 15),
        ("StickBreaking", pm.Poisson.dist, stats.poisson, 60),
        (
            "StickBreaking",
            lambda a: pm.NegativeBinomial.dist(n=a, p=0.5),
            lambda a: stats.nbinom(a, 0.5),
            300,
        ),
    ],
    ids=["gamma", "weibull", "poisson", "negative-binomial"],
)
def test_the_survival_of_a_graph_far_in_the_tail(form, law, reference, far):
    y, shapes = np.array([1, 2, 3]), np.full(2, 2.0)
    with pm.Model():
        if form == "Partition":
            z = bnp.Partition("z", DP, n=3, max_clusters=2)
            law(bnp.Atoms("a", pm.HalfNormal.dist(), partition=z)[z], observed=y)
        else:
            w = bnp.StickBreaking("w", DP, truncation=2)
            pm.Mixture("y", w, law(pm.HalfNormal("a", shape=2)), observed=y)
        idata = made_up(y, z=[0, 0, 0], w=[0.5, 0.5], a=shapes)
        found = bnp.survival(idata, [1, far])
    np.testing.assert_allclose(found[0, 0], reference(2.0).sf([1, far]), rtol=1e-6)


@settings(max_examples=60)
@given(st.floats(-1e9, 1e9), st.floats(-6, 6), st.booleans(), st.booleans())
def test_roots_are_found_at_any_scale_and_at_jumps(root, log_scale, jumps, whole):
    def function(x):
        return np.where(x < root, -1.0, 1.0) if jumps else np.arcsinh((x - root) / 10**log_scale)

    [found], _ = find_roots(function, np.zeros(1), np.ones(1), 1e14, whole)
    if whole or jumps:
        assert found == (np.ceil(root) if whole else root)
    else:
        assert found == pytest.approx(root, abs=2e-4 * 10**log_scale, rel=1e-15)


def test_a_root_out_of_reach_is_infinite():
    signs = np.array([-1.0, 1.0])
    found, _ = find_roots(lambda x: signs, np.zeros(2), np.ones(2), 1e14, False)
    np.testing.assert_array_equal(found, [np.inf, -np.inf])


def test_weights_may_differ_between_rows():
    """Two draws, of two and three components. Each is a point mass at its own position."""
    weights = np.array([[0.9, 0.2], [0.1, 0.8], [0.5, 0.0], [0.3, 0.4], [0.2, 0.6]])
    point_masses = SimpleNamespace(
        logcdf=lambda values: np.where(np.arange(5)[:, None] <= values, 0.0, -np.inf),
        sample=lambda chosen, rng: [chosen],
    )
    measures = Measures(np.array([2, 3]), np.ones(5), weights, point_masses)
    np.testing.assert_allclose(np.exp(measures.logcdf(np.array([[0, 3]]))), [[0.9, 1], [0, 0.4]])
    rng = np.random.default_rng(0)
    chosen = np.array([measures.sample(2, rng)[0] for _ in range(2000)])
    assert_mean((chosen[:, None] == np.arange(5)[:, None, None]).any(axis=2)[None], weights)
