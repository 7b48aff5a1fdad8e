"""PyMC's and ArviZ's usual calls give the right values."""

import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_bnp as bnp
from tests.mixture.fitting import exact_case, sample, standard_kernel
from tests.monte_carlo import assert_mean, posterior_case

CASE = posterior_case("normal-1")
Y, PRIOR = np.array(CASE["y"]), bnp.PitmanYor(1.0, 0.25)
EDGES = np.array([-2.5, -1.2, -0.3, 0.5, 2.0])


def build(y=Y, kernel=None):
    with pm.Model(coords={"item": [f"item {i}" for i in range(len(y))]}) as model:
        data = pm.Data("data", y, dims="item")
        bnp.Mixture("y", PRIOR, kernel or standard_kernel(), observed=data, dims="item")
    return model


@pytest.fixture(scope="module")
def fitted():
    return sample(1000, model=build())


@pytest.fixture(scope="module")
def exact_cdf():
    grid = np.concatenate([-np.geomspace(300, 4.01, 200), np.linspace(-4, 2, 3001)])
    density = np.asarray(bnp.exact.exact_mixture(PRIOR, standard_kernel(), Y).density(grid))
    return [np.trapezoid(density[grid <= x + 1e-9], grid[grid <= x + 1e-9]) for x in EDGES]


def empirical_cdf(rows):
    return (np.asarray(rows)[..., None] < EDGES).mean(axis=-2)


def test_summaries_describe_the_labels(fitted):
    labels = bnp.labels(fitted, model=build())
    assert labels.dims == ("chain", "draw", "item")
    assert labels["item"][0] == "item 0"
    sizes = (labels.values[..., None] == np.arange(9)).sum(axis=-2)
    np.testing.assert_array_equal((sizes > 0).sum(axis=-1), fitted.posterior["y_n_clusters"])
    np.testing.assert_allclose(stats.entropy(sizes, axis=-1), fitted.posterior["y_entropy"])


def test_posterior_predictive(fitted, exact_cdf):
    rows = pm.sample_posterior_predictive(fitted, build(), random_seed=1, progressbar=False)
    assert_mean(empirical_cdf(rows.posterior_predictive["y"]), exact_cdf)


def test_posterior_predictive_and_labels_after_set_data(fitted, exact_cdf):
    with build():
        before = bnp.labels(fitted)
        pm.set_data({"data": np.full(40, 99.0)}, coords={"item": range(40)})
        thinned = fitted.isel(draw=slice(None, None, 3))
        rows = pm.sample_posterior_predictive(thinned, random_seed=1, progressbar=False)
        assert bnp.labels(fitted).equals(before)
    assert rows.posterior_predictive["y"].shape[-1] == 40
    assert_mean(empirical_cdf(rows.posterior_predictive["y"]), exact_cdf)


def test_refit_after_set_data_reads_the_new_data():
    with build():
        step = bnp.MacEachern()
        pm.set_data({"data": Y[4:7]}, coords={"item": range(3)})
        k = sample(1000, step=step).posterior["y_n_clusters"].values
        prior = pm.sample_prior_predictive(50, random_seed=1)
    pmf = exact_case(PRIOR, standard_kernel(), Y[4:7])["n_clusters_pmf"]
    assert_mean(k[..., None] == [1, 2, 3], pmf)
    assert prior.prior["y_n_clusters"].max() == 3


def test_log_likelihood_is_the_random_density_and_loo_is_exact(fitted):
    with build():
        pointwise = pm.compute_log_likelihood(fitted, extend_inferencedata=False, progressbar=False)
        np.testing.assert_allclose(pointwise["y"], np.log(bnp.density(fitted, Y)), atol=1e-9)
    evidence = [
        bnp.exact.exact_mixture(PRIOR, standard_kernel(), np.delete(Y, i)).log_evidence
        for i in range(len(Y))
    ]
    # Importance sampling: the posterior mean of 1 / f(y_i) is 1 / p(y_i | the others).
    assert_mean(np.exp(-pointwise["y"].values), np.exp(np.array(evidence) - CASE["log_evidence"]))


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_a_far_outlier_has_a_finite_log_likelihood():
    with pm.Model():
        bnp.Mixture("y", bnp.DirichletProcess(1), observed=np.append(Y, 100 * Y.std()))
        idata = pm.compute_log_likelihood(sample(200), progressbar=False)
    assert np.isfinite(idata.log_likelihood["y"]).all()
    assert np.isfinite(az.loo(idata, pointwise=True).pareto_k).all()


def test_prior_predictive():
    kernel = bnp.kernels.NormalLocation(sigma=1e-6, mu=3, mu_sigma=2)
    with pm.Model():
        bnp.Mixture("y", bnp.DirichletProcess(pm.Exponential("alpha", 1)), kernel, shape=6)
        prior = pm.sample_prior_predictive(1500, random_seed=1).prior
        with pytest.raises(ValueError, match="no observed data"):
            sample()
    alpha, y, k = (prior[name].values for name in ("alpha", "y", "y_n_clusters"))
    assert_mean(k - alpha * (special.digamma(alpha + 6) - special.digamma(alpha)), 0)
    assert_mean(y[..., 0] < 5, stats.norm.cdf(1))
    groups = 1 + (np.diff(np.sort(y), axis=-1) > 1e-4).sum(axis=-1)
    assert (groups == k).mean() > 0.99
    assert np.all((prior["y_entropy"] == 0) == (k == 1))


def test_dist_draws_from_the_prior():
    kernel = bnp.kernels.NormalLocation(sigma=1, mu=0, mu_sigma=2)
    y = pm.draw(bnp.Mixture.dist(PRIOR, kernel, shape=2), 2000, random_seed=1)[None]
    assert_mean(y[..., 0] * y[..., 1], 4 * PRIOR.tie_probability())


def test_prior_atoms_are_independent_of_the_prior_partition():
    kernel = bnp.kernels.NormalLocation(sigma=1e-6, mu=0, mu_sigma=1)
    y = pm.draw(bnp.Mixture.dist(bnp.DirichletProcess(0.1), kernel, shape=2), 3000, random_seed=1)
    apart = y[np.ptp(y, axis=1) > 1e-4]
    assert_mean(apart[None] ** 2, 1.0)


@pytest.mark.parametrize("summary", ["y_n_clusters", "y_entropy", "y_draw_id"])
def test_a_factor_on_the_summaries_is_refused(summary):
    with build() as model:
        pm.Deterministic("harmless", 2 * model[summary])
        bnp.MacEachern()
        pm.Potential("penalty", -50 * model["harmless"])
        with pytest.raises(ValueError, match=f"penalty depends on {summary}"):
            bnp.MacEachern()


def test_printed_forms():
    with pm.Model() as model:
        bnp.Mixture("y", observed=Y)
    assert "DirichletProcess(y_concentration)" in model.str_repr()
    assert r"\operatorname{NormalMixture}" in model.str_repr(formatting="latex")
    graph = pm.model_to_graphviz(model).source
    assert "y_concentration -> y_n_clusters" in graph
    assert "y_draw_id -> y\n" in graph


def test_a_nested_model_keeps_its_prefix():
    with pm.Model("outer"):
        bnp.Mixture("y", bnp.DirichletProcess(1), observed=Y)
        idata = sample(10)
        assert bnp.labels(idata, var_name="outer::y").shape == (2, 10, 9)
    assert "outer::y_n_clusters" in idata.posterior


RELOAD = """
import sys, arviz as az, numpy as np, pymc as pm, pymc_bnp as bnp
from tests.mixture.test_workflow import read_back
np.savez(sys.argv[2], **read_back(az.from_netcdf(sys.argv[1])))
"""


def read_back(idata):
    # The kernel's parameters come from the file, not from the model that reads it.
    with build(kernel=bnp.kernels.Normal()):
        bnp.attach(idata)
        rows = pm.sample_posterior_predictive(idata, random_seed=1, progressbar=False)
        pointwise = pm.compute_log_likelihood(idata, extend_inferencedata=False, progressbar=False)
        return {
            "labels": bnp.labels(idata).values,
            "density": bnp.density(idata, Y).values,
            "rows": rows.posterior_predictive["y"].values,
            "pointwise": pointwise["y"].values,
        }


def test_netcdf_opens_in_a_new_process(fitted, tmp_path):
    idata = fitted.isel(draw=slice(30))
    idata.to_netcdf(tmp_path / "fit.nc")
    command = [sys.executable, "-c", RELOAD, tmp_path / "fit.nc", tmp_path / "read.npz"]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
    with np.load(tmp_path / "read.npz") as read:
        for name, expected in read_back(idata).items():
            np.testing.assert_array_equal(read[name], expected)
        np.testing.assert_array_equal(read["density"], bnp.density(idata, Y, model=build()))
