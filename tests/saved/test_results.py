"""A result works wherever it is held, and is right or refused."""

import gc
import pickle

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.compat import group
from pymc_bnp.results import archive
from pymc_bnp.results.archive import Archive
from pymc_bnp.results.records import Record, decode, encode
from pymc_bnp.results.registry import draw_id
from tests.mixture.fitting import interpreted, sample
from tests.saved.models import two_groups

TABLE = pd.DataFrame(two_groups(30, 2) + np.array([170, 60]), columns=["height", "weight"])
AT = TABLE[:2]


def build(observed=TABLE, prior=None, kernel=None):
    with pm.Model(coords={"row": range(len(observed))}) as model:
        dims = ("row", "column")[: np.ndim(observed)]
        bnp.Mixture("y", prior or bnp.DirichletProcess(1), kernel, observed=observed, dims=dims)
    return model


def fit(model, **options):
    return sample(20, model=model, compile_kwargs={"mode": "FAST_COMPILE"}, **options)


def mean_height(idata, model, **options):
    rows = pm.sample_posterior_predictive(idata, model, random_seed=1, **interpreted(), **options)
    return float(rows.posterior_predictive["y"][..., 0].median(["row"]).mean())


@pytest.fixture(scope="module")
def model():
    return build()


@pytest.fixture(scope="module")
def fitted(model):
    return fit(model)


def test_extracted_and_thinned_draws_are_those_of_the_whole(fitted, model):
    density, labels = bnp.density(fitted, AT, model=model), bnp.labels(fitted, model=model)
    extracted = az.extract(fitted, num_samples=7)
    at = {dim: xr.DataArray(extracted[dim].values, dims="sample") for dim in ("chain", "draw")}
    np.testing.assert_allclose(bnp.density(extracted, AT, model=model), density.sel(at))
    np.testing.assert_array_equal(bnp.labels(extracted, model=model), labels.sel(at))
    thinned = fitted.isel(draw=slice(None, None, 5))
    thinned = az.thin(fitted, factor=5) if hasattr(az, "thin") else thinned
    assert bnp.labels(thinned, model=model).equals(labels[:, ::5])
    assert bnp.labels(fitted.sel(chain=1), model=model).equals(labels[1:])


@pytest.mark.parametrize("cores", [1, 2])
def test_the_latest_posterior_works_without_its_result(cores):
    model = build()
    extracted = az.extract(fit(model, cores=cores, random_seed=10 + cores))
    gc.collect()
    assert 169 < mean_height(extracted, model, sample_dims=["sample"]) < 179


@pytest.mark.parametrize("cores", [1, 2])
def test_draws_that_are_read_ahead_are_those_read_alone(cores, monkeypatch):
    model = build()  # PyMC 5 lists a model's data twice after its posterior predictive

    def read(idata):
        scores = pm.compute_log_likelihood(
            idata, model=model, extend_inferencedata=False, **interpreted()
        )
        rows = pm.sample_posterior_predictive(idata, model, random_seed=1, **interpreted())
        return scores["y"].values, rows.posterior_predictive["y"].values

    idata, lengths, whole_read = fit(model, cores=cores, random_seed=40 + cores), [], Archive.read
    monkeypatch.setattr(Archive, "read", lambda *a: lengths.append(len(a[1])) or whole_read(*a))
    ahead = read(idata)
    assert max(lengths) >= 8
    monkeypatch.setattr(archive, "BYTES_AHEAD", 0)
    for alone, together in zip(read(idata), ahead, strict=True):
        np.testing.assert_allclose(alone, together)


def test_refits_forget_only_the_results_that_nobody_holds():
    model = build()
    step = bnp.MacEachern(model=model)
    held, twin, dropped = (fit(model, step=step, random_seed=seed) for seed in (20, 20, 21))
    pickled, posterior = pickle.dumps(dropped), group(dropped, "posterior")
    del twin, dropped
    fit(model, step=step, random_seed=22)
    gc.collect()
    assert 169 < mean_height(group(held, "posterior"), model) < 179
    with pytest.raises(LookupError, match=r"call bnp\.attach\(idata\)"):
        mean_height(posterior, model)
    assert 169 < mean_height(pickle.loads(pickled), model) < 179


def test_a_zarr_trace_holds_the_same_draws(fitted, model):
    if pm.__version__.startswith("5.") and not pytest.importorskip("zarr").__version__ < "3":
        pytest.skip("PyMC 5 needs zarr 2")
    from pymc.backends.zarr import ZarrTrace

    assert 169 < mean_height(fit(model, trace=ZarrTrace(), random_seed=30), model) < 179
    expected = bnp.density(fitted, AT, model=model)
    np.testing.assert_allclose(
        bnp.density(fit(model, trace=ZarrTrace()), AT, model=model), expected
    )


def test_a_posterior_without_its_draw_ids_gets_them_back(fitted, model):
    idata = fit(model, var_names=["y_n_clusters"])
    assert bnp.labels(idata, model=model).equals(bnp.labels(fitted, model=model))


@pytest.mark.parametrize("rows", [slice(10), slice(None, None, -1), [0, *range(29)]])
def test_other_rows_have_a_density_but_no_labels(fitted, model, rows):
    selected = fitted.isel(row=rows)
    assert bnp.density(selected, AT, model=model).equals(bnp.density(fitted, AT, model=model))
    with pytest.raises(ValueError, match="not the 30 of the fit, in their order"):
        bnp.cluster(selected, model=model)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"observed": TABLE[["weight", "height"]]}, r"the columns \['height', 'weight'\]"),
        ({"kernel": bnp.kernels.DiagonalNormal()}, "the kernel MvNormal, but .* DiagonalNormal"),
        ({"prior": bnp.NormalizedStable(0.5)}, "the prior DirichletProcess, but"),
    ],
)
@pytest.mark.parametrize("read", [bnp.attach, mean_height])
def test_another_model_is_refused(fitted, other, message, read):
    with pytest.raises(ValueError, match=message):
        read(fitted, build(**other))


def test_a_prior_is_known_by_its_functions_too():
    first, second = (bnp.MixtureOfFiniteMixtures(stats.poisson(rate, loc=1)) for rate in (2, 9))
    with pytest.raises(ValueError, match="the prior MixtureOfFiniteMixtures whose"):
        bnp.attach(fit(build(prior=first)), build(prior=second))


def test_a_model_of_other_rows_reads_the_same_posterior(fitted, model):
    new = 2 * TABLE[:5] - TABLE.mean()
    for other in build(new), build(new.to_numpy()):
        assert bnp.labels(fitted, model=other).equals(bnp.labels(fitted, model=model))
        scores = pm.compute_log_likelihood(
            fitted, model=other, extend_inferencedata=False, **interpreted()
        )
        np.testing.assert_allclose(np.exp(scores["y"]), bnp.density(fitted, new, model=model))


def with_first_record(idata, text):
    groups = {name: group(idata, name).copy(deep=True) for name in idata}
    groups["sample_stats"]["y_clusters"].values[0, 0, 0] = text
    groups["posterior"]["y_draw_id"].values[0, 0] = draw_id(text)
    return groups


@pytest.mark.parametrize(
    ("field", "place", "value"),
    [
        ("clusters", (0, 0), 0),
        ("clusters", (0, 0), 1e6),
        ("clusters", (0, 1), 1e9),
        ("clusters", (0, 1), -5),
        ("clusters", (0, 3), np.nan),
        ("hyper", 0, 500),
        ("labels", 3, 200),
    ],
)
def test_numbers_that_compiled_code_would_index_by_are_checked(fitted, model, field, place, value):
    record = decode(fitted.sample_stats["y_clusters"].values.flat[0])
    getattr(record, field)[place] = value
    with pytest.raises(ValueError, match=r"damaged|another prior or kernel|not the 1000"):
        bnp.labels(with_first_record(fitted, encode(record)), model=model)


@given(st.integers(0, 300))
def test_a_cut_record_is_refused(fitted, model, length):
    text = fitted.sample_stats["y_clusters"].values.flat[0][:length]
    with pytest.raises(ValueError, match="damaged"):
        bnp.labels(with_first_record(fitted, text), model=model)


def test_a_later_format_is_refused(fitted):
    with pytest.raises(ValueError, match="format 4: open it with a later pymc-bnp"):
        decode(b"BA" + fitted.sample_stats["y_clusters"].values.flat[0][2:])


@pytest.mark.parametrize(("width", "dtype"), [(4, np.uint8), (2001, np.uint32)])
def test_a_record_comes_back_whole_and_its_zeros_take_no_room(width, dtype):
    rng = np.random.default_rng(0)
    clusters, labels = rng.poisson(20 / width, (30, width)).astype(float), np.zeros(100, dtype)
    record = Record(0.5, rng.random(1), np.ones(width), clusters, labels, rng.random(2), b"y\0")
    stored = np.array([encode(record), b"a" * 9000]).tolist()[0]
    for field, expected in zip(decode(stored), record, strict=True):
        np.testing.assert_array_equal(field, expected)
    assert len(stored) < 8 * np.count_nonzero(clusters) + 4000
