"""Partitions and atoms in nested models, and beside variables of ``pymc.dims``."""

import numpy as np
import pymc as pm
import pytest

import pymc_bnp as bnp
from tests.mixture.fitting import interpreted, sample

Y = np.r_[np.linspace(-1, 1, 6), np.linspace(7, 9, 6)]


def test_nested_models_keep_their_own_shapes():
    with pm.Model():
        shared = bnp.Partition("z", bnp.DirichletProcess(1.0), n=10)
        for name, width in ("a", 2), ("b", 3):
            with pm.Model(name):
                bnp.Atoms("mu", pm.Normal.dist(shape=width), partition=shared)
        prior = pm.sample_prior_predictive(3, compile_kwargs={"mode": "FAST_COMPILE"}).prior
    assert (prior["a::mu"].shape[-1], prior["b::mu"].shape[-1]) == (2, 3)


@pytest.mark.filterwarnings("ignore:.*experimental")
def test_variables_of_pymc_dims_serve_as_data_and_parameters():
    import pymc.dims as pmd

    with pm.Model(coords={"row": range(12)}):
        z = bnp.Partition("z", bnp.DirichletProcess(pmd.Gamma("alpha", 2, 10)), dims="row")
        means = pmd.as_xtensor(bnp.Atoms("mu", pm.Normal.dist(4, 5), partition=z)[z], dims=("row",))
        pmd.Normal("y", means, pmd.Data("sigma", 1.0), observed=pmd.Data("data", Y, dims="row"))
        idata = sample(100, chains=1)
        pm.sample_posterior_predictive(idata, **interpreted())  # in PyMC 5, it alters the model
        assert bnp.cluster(idata).labels.values.tolist() == [0] * 6 + [1] * 6
        assert bnp.cdf(idata, [4.0]).mean() == pytest.approx(0.5, abs=0.1)
        assert abs(bnp.sample_new_rows(idata, 5, random_seed=1)["y"] - 4).median() > 3
    with pm.Model() as other:
        bnp.Partition("z", bnp.PitmanYor(1, 0.5), n=12)
    with pytest.raises(ValueError, match="fitted with the prior DirichletProcess"):
        bnp.labels(idata, model=other)


def two_means(**options):
    with pm.Model() as model:
        z = bnp.Partition("z", bnp.DirichletProcess(1.0), n=12, **options)
        pm.Normal("y", bnp.Atoms("mu", pm.Normal.dist(4, 100), partition=z)[z], 1, observed=Y)
    return model


@pytest.mark.filterwarnings("ignore:`find_MAP` will")
def test_an_optimizer_needs_given_labels():
    options = {"progressbar": False, "method": "Powell"}
    with pytest.raises(ValueError, match=r"Only pm\.sample.* can fit a Partition"):
        pm.find_MAP(model=two_means(), **options)
    best = pm.find_MAP(model=two_means(initval=[0] * 6 + [1] * 6, max_clusters=2), **options)
    np.testing.assert_allclose(best["mu"], [0, 8], atol=1e-2)


@pytest.mark.parametrize("mode", ["FAST_COMPILE", "NUMBA"])
def test_steps_that_take_labels_for_integers_are_refused(mode):
    with two_means(), pytest.raises(ValueError, match=r"Only pm\.sample.* can fit a Partition"):
        pm.Metropolis(compile_kwargs={"mode": mode})


def test_sequential_monte_carlo_is_refused():
    with two_means(), pytest.raises(ValueError, match=r"Only pm\.sample.* can fit a Partition"):
        pm.sample_smc(10, chains=1, cores=1, **interpreted())


def test_variational_inference_is_refused():
    with pytest.raises(Exception, match="Discrete variables are not supported by VI"):
        pm.fit(model=two_means())
