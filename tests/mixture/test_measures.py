"""A record's seed defines one measure, whichever function reads it and in whichever release."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.posterior.fits import find_fit
from pymc_bnp.results import sticks
from pymc_bnp.results.streams import stream

# Records that the first release sampled, and what it read from them.
SAVED = json.loads((Path(__file__).parents[1] / "reference" / "format-1.json").read_text())
Y, AT = SAVED["y"], SAVED["at"]
PRIORS = {
    "dirichlet": lambda: bnp.DirichletProcess(pm.Gamma("alpha", 2, 2)),
    "pitman-yor": lambda: bnp.PitmanYor(1.0, 0.25),
    "stable": lambda: bnp.NormalizedStable(0.95),
    "finite": lambda: bnp.MixtureOfFiniteMixtures(stats.poisson(3, loc=1)),
    "generalized-gamma": lambda: bnp.NormalizedGeneralizedGamma(1.0, 0.25, 1.0),
}


def build(prior):
    with pm.Model() as model:
        bnp.Mixture("y", PRIORS[prior](), bnp.kernels.Normal(0, 0.1, 2, 1), observed=Y)
    return model


def result(texts):
    """Return one chain of these records."""
    coords = {"chain": [0], "draw": np.arange(len(texts))}
    groups = {
        "posterior": xr.Dataset(coords=coords),
        "sample_stats": xr.Dataset({"y_clusters": (list(coords), np.array([texts], "S"))}, coords),
        "observed_data": xr.Dataset({"y": ("row", Y)}),
    }
    return xr.DataTree.from_dict(groups)


@pytest.mark.parametrize("prior", PRIORS)
def test_a_saved_result_keeps_its_numbers(prior):
    saved = SAVED["fits"][prior]
    idata = result(saved["records"])
    with build(prior):
        for estimator in "full", "occupied":
            density = bnp.density(idata, AT, estimator=estimator)[0]
            np.testing.assert_allclose(density, saved[estimator], rtol=1e-10)
        np.testing.assert_allclose(bnp.posterior.cdf(idata, AT)[0], saved["cdf"], rtol=1e-10)
        np.testing.assert_array_equal(bnp.labels(idata)[0], saved["labels"])


@pytest.mark.parametrize("prior", PRIORS)
def test_batches_give_the_density_that_the_likelihood_sees(prior):
    idata, at = result(SAVED["fits"][prior]["records"] * 90), np.linspace(-30, 30, 70)
    model = build(prior)
    fit = find_fit(idata, model)
    expected = [fit.measure(s).log_mixture_density(fit.points(at)) for s in range(3)]
    density = bnp.density(idata, at, model=model)[0]
    np.testing.assert_allclose(density, np.exp(expected * 90), rtol=1e-10, atol=1e-300)


def test_threads_do_not_share_a_stream():
    idata, model = result(SAVED["fits"]["pitman-yor"]["records"] * 300), build("pitman-yor")
    with ThreadPoolExecutor(3) as pool:
        densities = list(pool.map(lambda _: bnp.density(idata, AT, model=model)[0], range(3)))
    np.testing.assert_allclose(densities, [SAVED["fits"]["pitman-yor"]["full"] * 300] * 3, 1e-10)


@pytest.mark.parametrize("seed", [0, 7, 2**32 - 1, 2**32, 2**53 - 1, 4_503_599_627_382_841])
def test_a_stream_is_that_of_a_new_generator(seed):
    for purpose in 1, 2, 3:
        rng = stream(seed, purpose).rng
        assert rng.bit_generator.state == np.random.default_rng([seed, purpose]).bit_generator.state
        rng.random(dtype=np.float32)  # leaves half a number behind


@pytest.mark.parametrize("sizes", [[1], [40, 1, 3], [10**6, 5]])
@pytest.mark.parametrize(
    "law", [(1.0, 0.0), (1e-3, 0.0), (50.0, 0.0), (-0.2, 0.25), (1.0, 0.9), (-0.9, 0.95)]
)
def test_compiled_weights_are_those_of_the_prior(law, sizes):
    for seed in range(20):
        source, rng = stream(seed, 1), np.random.default_rng([seed, 1])
        expected = np.append(*bnp.PitmanYor(*law).sample_weights(sizes, rng))
        weights = sticks.draw_weights(*law, np.array(sizes), source)
        np.testing.assert_allclose(weights, expected, rtol=1e-9, atol=1e-15)
        assert source.rng.random() == rng.random()


def test_draws_of_another_model_are_refused():
    texts = {prior: SAVED["fits"][prior]["records"] for prior in ("dirichlet", "pitman-yor")}
    with build("pitman-yor"):
        with pytest.raises(ValueError, match="another prior or kernel"):
            bnp.density(result(texts["dirichlet"]), AT)
        with pytest.raises(ValueError, match="different models"):
            bnp.density(result(texts["pitman-yor"] + texts["dirichlet"]), AT)
