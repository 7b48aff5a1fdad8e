"""Joining components into hills: on made-up draws whose hills are known, and on real fits."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.posterior import partitions
from pymc_bnp.posterior.modes import hills
from tests.posterior.fits import sample


def agreement(labels, truth):
    """The share of the rows that lie in the best match of their true group, each matched once."""
    table = pd.crosstab(np.asarray(labels), truth)
    return table.max().sum() / len(truth) if table.idxmax().is_unique else 0


def made_up(means, sizes, sds=1.0):
    """Two draws of a Partition of normals, whose rows lie at their quantiles."""
    slots, (means, sds) = np.arange(len(means)).repeat(sizes), np.broadcast_arrays(means, sds)
    noise = np.hstack([stats.norm.ppf((np.arange(n) + 0.5) / n) for n in sizes])
    y = means[slots] + sds[slots] * noise
    with pm.Model() as model:
        z = bnp.Partition("z", bnp.DirichletProcess(1.0), n=len(y), max_clusters=len(means))
        mu = bnp.Atoms("mu", pm.Normal.dist(0, 10), partition=z)
        sd = bnp.Atoms("sd", pm.HalfNormal.dist(10), partition=z)
        pm.Normal("y", mu[z], sd[z], observed=y)
    posterior = {
        "z": (("chain", "draw", "item"), [[slots, len(means) - 1 - slots]]),
        "mu": (("chain", "draw", "slot"), np.array([[means, means[::-1]]], float)),
        "sd": (("chain", "draw", "slot"), np.array([[sds, sds[::-1]]], float)),
    }
    groups = {"posterior": posterior, "observed_data": {"y": ("item", y)}}
    return xr.DataTree.from_dict({name: xr.Dataset(each) for name, each in groups.items()}), model


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize(
    ("means", "sizes", "expected"),
    [
        ([0], [50], [0]),
        ([0, 1.9], [2000, 2000], [0, 0]),  # equal normals have two modes from 2 sd apart
        ([0, 3], [2000, 2000], [0, 1]),
        ([0, 3], [15, 15], [0, 0]),  # the same valley, in too few rows to be sure of
        ([0, 3], [2000, 100], [0, 0]),  # a shoulder
        ([0, 6], [2000, 100], [0, 1]),
        ([0, 1.5, 3, 4.5, 6, 20], [300] * 6, [0, 0, 0, 0, 0, 1]),
        ([0, 40], [500, 1], [0, 1]),
    ],
)
def test_hills_of_known_normals(means, sizes, expected):
    idata, model = made_up(means, sizes)
    found = bnp.labels(idata, by="modes", model=model)
    np.testing.assert_array_equal(found, [[np.repeat(expected, sizes)] * 2])


@pytest.mark.usefixtures("uncompiled")
def test_a_small_component_in_a_valley_is_no_bridge():
    idata, model = made_up([0, 3, 6], [500, 10, 500])
    found = bnp.labels(idata, by="modes", model=model).values[0, 0]
    assert (found[0], found[-1], found.max()) == (0, 1, 1)


@pytest.mark.usefixtures("uncompiled")
def test_a_new_row_goes_with_its_hill():
    """The first hill has most of its rows in cluster 0, though its second component has none."""
    idata, model = made_up([0, 1.5, 20], [60, 40, 50])
    clustering = bnp.cluster(idata, by="modes", model=model)
    clustering.labels[60:100] = 2
    by_hills, by_components = (
        bnp.predict(idata, [2.0], each, model=model) for each in (clustering, clustering.labels)
    )
    np.testing.assert_allclose(by_hills, [[1, 0, 0, 0]], atol=1e-9)
    assert by_components[0, 2] > 0.5


@pytest.mark.usefixtures("uncompiled")
def test_outliers_in_one_wide_component_go_to_the_hills_beside_them():
    idata, model = made_up([-7, 7, 0], [300, 300, 30], [1, 1, 10])
    clustering = bnp.cluster(idata, by="modes", model=model)
    np.testing.assert_array_equal(clustering.labels, idata.observed_data["y"] > 0)
    chances = bnp.predict(idata, [-20, 20], clustering, model=model)
    np.testing.assert_allclose(chances, np.eye(2, 3), atol=1e-9)
    ax = bnp.plot_components(idata, clustering, model=model)
    grid, total = ax.lines[0].get_data()
    np.testing.assert_allclose(total, bnp.density(idata, grid, model=model).mean(("chain", "draw")))
    plt.close(ax.figure)


@settings(max_examples=50)
@given(st.integers(2, 7), st.integers(0, 2**32))
def test_flooding_a_chain_keeps_the_peaks_that_stand_clear(n, seed):
    """A peak is a hill's if each way to a higher one dips below its floor."""
    rng = np.random.default_rng(seed)
    floors, passes = rng.random(n), rng.random(n - 1)
    roots = hills.flood(floors, np.array([np.arange(n - 1), np.arange(1, n)]), passes)
    clear = [
        all(
            passes[min(i, j) : max(i, j)].min() < floors[i]
            for j in np.flatnonzero(floors > floors[i])
        )
        for i in range(n)
    ]
    np.testing.assert_array_equal(np.unique(roots), np.flatnonzero(clear))


def fitted(rows, prior=None):
    with pm.Model() as model:
        bnp.Mixture("y", prior, observed=rows)
        return sample(100), model


TRUTH = np.arange(400) % 2
SKEWED = np.random.default_rng(0).gamma(1.2, 1.5, 400) + 20 * TRUTH


@pytest.fixture(scope="module")
def skewed_fit():
    return fitted(SKEWED)


@pytest.fixture
def skewed(skewed_fit):
    idata, model = skewed_fit
    with model:
        yield idata


def test_skewed_groups_are_whole(skewed):
    assert agreement(bnp.cluster(skewed).labels, TRUTH) < 0.9
    clustering = bnp.cluster(skewed, by="modes")
    assert agreement(clustering.labels, TRUTH) > 0.98
    assert clustering.certainty.mean() > 0.95
    assert "by modes" in repr(clustering)
    table = clustering.summary()
    assert table.columns[-1] == "weight_upper"
    np.testing.assert_allclose(table["weight"][:2], 0.5, atol=0.02)


def test_every_summary_reads_the_same_draws(skewed):
    draws = bnp.labels(skewed, by="modes")
    np.testing.assert_array_equal(bnp.cluster(skewed, by="modes").labels, bnp.cluster(draws).labels)
    np.testing.assert_array_equal(bnp.similarity(skewed, by="modes"), bnp.similarity(draws))
    np.testing.assert_array_equal(
        bnp.frequent_partitions(skewed, by="modes")["labels"],
        bnp.frequent_partitions(draws)["labels"],
    )
    counts = bnp.n_clusters(skewed, by="modes")
    np.testing.assert_array_equal(counts, draws.max(draws.dims[-1]) + 1)
    ax = bnp.plot_n_clusters(skewed, by="modes")
    shares = np.unique(counts, return_counts=True)[1] / counts.size
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], shares)
    assert not ax.lines
    plt.close(ax.figure)


def test_hills_depend_on_their_draw_alone(skewed, monkeypatch):
    whole = bnp.labels(skewed, by="modes").values[0]
    monkeypatch.setattr(hills, "BATCH_CELLS", 1)
    some = bnp.labels(skewed.sel(draw=slice(None, None, 10)), by="modes").values[0]
    np.testing.assert_array_equal(some, whole[::10])


def test_prediction_reuses_the_hills_of_the_same_draws_only(skewed, monkeypatch):
    clustering, new = bnp.cluster(skewed, by="modes"), [0.5, 4, 20.5, 24]
    expected = np.eye(clustering.n_clusters + 1)[clustering.labels.values[[0, 0, 1, 1]]]
    first, second = skewed.sel(draw=slice(49)), skewed.sel(draw=slice(50, None))
    of_first = pickle.loads(pickle.dumps(bnp.cluster(first, by="modes")))
    for idata, each in (second, of_first), (first, clustering):
        assert (bnp.predict(idata, new, each).max("cluster") > 0.95).all()
    monkeypatch.setattr(partitions, "Hills", None)
    np.testing.assert_allclose(bnp.predict(skewed, new, clustering), expected, atol=0.05)
    plt.close(bnp.plot_components(skewed, clustering).figure)


def test_curved_groups_are_whole_in_any_units():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, np.pi, 400)
    arcs = np.column_stack([np.cos(angles), np.sin(angles)])
    rows = rng.normal(np.where(TRUTH[:, None], [1, 0.5] - arcs, arcs), 0.06)
    idata, model = fitted(rows * [1e-4, 1e5] + [0, 1e9])
    assert agreement(bnp.cluster(idata, model=model).labels, TRUTH) < 0.6
    assert agreement(bnp.cluster(idata, by="modes", model=model).labels, TRUTH) > 0.98


def test_categories_keep_apart_what_the_measurements_join():
    rng, truth = np.random.default_rng(0), np.arange(400) % 4
    answers = {name: (truth < 2) ^ (rng.random(400) < 0.03) for name in "abcde"}
    table = pd.DataFrame({"size": SKEWED, **answers})
    table.loc[rng.random(400) < 0.03, "size"] = np.nan
    idata, model = fitted(table)
    assert agreement(bnp.cluster(idata, by="modes", model=model).labels, truth) > 0.95


def test_groups_share_the_hills_of_their_pooled_density():
    idata, model = fitted(SKEWED, bnp.Hierarchical(np.arange(400) % 3))
    clustering = bnp.cluster(idata, by="modes", model=model)
    assert agreement(clustering.labels, TRUTH) > 0.98
    chances = bnp.predict(idata, [21.0], clustering, group=0, model=model)
    assert chances[0, clustering.labels.item(1)] > 0.95


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kernel": bnp.kernels.Poisson()}, "only counts or categories"),
        ({"kernel": bnp.kernels.LinearRegression(np.arange(6.0))}, "covariates"),
        ({"prior": bnp.CovariateDependent(np.arange(6.0))}, "covariates"),
        ({"censored": np.arange(6) > 3}, "censored"),
    ],
)
def test_models_without_one_density_of_measurements_are_refused(options, cause):
    with pm.Model():
        bnp.Mixture("y", observed=[1, 2, 4, 11, 12, 15], **options)
        idata = pm.sample(2, tune=0, chains=1, progressbar=False, compute_convergence_checks=False)
        with pytest.raises(ValueError, match=f'by="modes".*{cause}'):
            bnp.cluster(idata, by="modes")


def test_bad_requests_are_named(skewed):
    with pytest.raises(ValueError, match="by must be"):
        bnp.cluster(skewed, by="hills")
    with pytest.raises(ValueError, match="not an array of labels"):
        bnp.cluster([[0, 1]], by="modes")
    with pytest.raises(ValueError, match='cannot go with of="groups"'):
        bnp.cluster(skewed, of="groups", by="modes")
