"""Reading fits by group, against posteriors that are known exactly."""

from functools import cache

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax

import pymc_bnp as bnp
from pymc_bnp.posterior.readers import fit as fits
from pymc_bnp.steps import mixture_chain
from tests.monte_carlo import assert_mean, assert_partitions
from tests.posterior.fits import sample
from tests.priors.test_hierarchical import CASES, kernel_of, prior_of

EVERY = ["a", "b", "c", bnp.NEW_GROUP]
GRID = np.linspace(-3, 4, 8)


def mixture(case):
    bnp.Mixture("y", prior_of(case), kernel_of(case), observed=case["y"])


def partition(case):
    z, kernel = bnp.Partition("z", prior_of(case)), case["kernel"]
    variance = bnp.Atoms("variance", pm.InverseGamma.dist(kernel["a"], kernel["b"]), z)
    shift = bnp.Atoms("shift", pm.Normal.dist(0, kernel["kappa"] ** -0.5), z)
    pm.Normal("y", (shift * variance**0.5)[z], variance[z] ** 0.5, observed=case["y"])


FORMS = {"mixture": mixture, "partition": partition}


@cache
def fitted(name, form):
    with pm.Model() as model:
        FORMS[form](CASES[name])
        return model, sample(500, chains=2)


@pytest.fixture(
    params=[*((name, "mixture") for name in CASES), ("nested", "partition")], ids="-".join
)
def known(request):
    """A case and its fit, whose model is in context."""
    model, idata = fitted(*request.param)
    with model:
        yield CASES[request.param[0]], idata


both_forms = pytest.mark.parametrize("form", FORMS)


@pytest.fixture
def form():
    return "mixture"


@pytest.fixture
def nested(form):
    model, idata = fitted("nested", form)
    with model:
        yield idata


@pytest.fixture
def few(nested):
    return nested.sel(draw=slice(None, None, 50))


@pytest.fixture
def hpy():
    model, idata = fitted("hpy", "mixture")
    with model:
        yield idata.copy()


def test_predictive_densities_match_the_reference(known):
    case, idata = known
    at, expected = case["predictive"].values()
    assert_mean(bnp.density(idata, at, group=EVERY), list(expected.values()))


def test_leaving_a_row_out_matches_enumeration(known):
    assert_left_out(*known)


def assert_left_out(case, idata):
    groups, y = np.array(case["groups"]), np.array(case["y"])
    scores = bnp.pointwise_log_likelihood(idata, extend_inferencedata=False)["y"].values
    for row in 0, 2, 6:
        prior = prior_of(case | {"groups": np.delete(groups, row)})
        others = bnp.exact_mixture(prior, kernel_of(case), np.delete(y, row))
        assert_mean(np.exp(-scores[..., row]), np.exp(others.log_evidence - case["log_evidence"]))


@both_forms
def test_the_groups_are_clustered(nested):
    case = CASES["nested"]
    labels = bnp.labels(nested, of="groups")
    assert labels["group"].values.tolist() == EVERY[:3]
    exact = {"n_clusters_pmf": case["n_group_clusters_pmf"], "similarity": case["group_similarity"]}
    assert_partitions(labels, exact)
    same = labels.sel(group="a") == labels.sel(group="b")
    assert bnp.similarity(nested, of="groups").loc["a", "b"] == pytest.approx(float(same.mean()))
    assert "3 groups" in repr(bnp.cluster(nested, of="groups"))
    assert bnp.diagnose(nested).table.loc["density of row 0 in its group", "r_hat"] < 1.05


def test_a_finite_shared_prior_has_its_number_of_components():
    case, counts = CASES["finite-top"], np.arange(1, 13)
    given_count = (
        bnp.Hierarchical(
            case["groups"],
            bnp.MixtureOfFiniteMixtures(stats.randint(count, count + 1), 1.0),
            prior_of(case).within,
        )
        for count in counts
    )
    evidence = [bnp.exact_mixture(p, kernel_of(case), case["y"]).log_evidence for p in given_count]
    chances = softmax(evidence + stats.poisson.logpmf(counts, 3, loc=1))
    model, idata = fitted("finite-top", "mixture")
    assert_mean(bnp.n_components(idata, model=model), chances @ counts)


def test_the_default_prior_does_not_rule_out_a_small_shift():
    """The means differ by two standard errors, so neither 0 nor that much is excluded."""
    scores = stats.norm.ppf((np.arange(100) + 0.5) / 100)
    with pm.Model():
        y = np.r_[scores, scores + 0.28]
        bnp.Mixture("y", bnp.Hierarchical(np.arange(200) // 100), observed=y)
        gap = bnp.mean(sample(600)).diff("group")
    assert gap.quantile(0.01) < 0 < 0.28 < gap.quantile(0.99)


def test_groups_in_one_block_have_no_distance(few):
    labels = bnp.labels(few, of="groups").values
    distances = bnp.group_distance(few)
    assert (distances.values[labels[..., None] == labels[..., None, :]] == 0).all()
    grid = np.linspace(-30, 30, 3001)
    heights = bnp.density(few, grid)
    exact = abs(heights.sel(group="a") - heights.sel(group="c")).integrate("point") / 2
    np.testing.assert_allclose(distances.sel(group="a", group_other="c"), exact, atol=0.02)


def test_the_distance_between_categories_is_that_of_their_probabilities():
    with pm.Model():
        answers = pd.Series(list("xxyyzzx"), dtype="category")
        bnp.Mixture("y", prior_of(CASES["hdp"]), bnp.kernels.Categorical(0.7), observed=answers)
        idata = sample(5)
        chances, found = bnp.density(idata), bnp.group_distance(idata)
    apart = abs(chances - chances.rename(group="group_other")).sum("point") / 2
    xr.testing.assert_allclose(found, apart)


@pytest.mark.parametrize(
    ("curve", "form"), [(bnp.cdf, "mixture"), (bnp.hazard, "mixture"), (bnp.density, "partition")]
)
def test_a_group_is_the_same_however_it_is_asked_for(few, curve, monkeypatch):
    every = curve(few, GRID, group=EVERY)
    assert every.dims == ("chain", "draw", "group", "point")
    np.testing.assert_allclose(curve(few, GRID), every[:, :, :3])
    for group in EVERY:
        np.testing.assert_allclose(curve(few, GRID, group=group), every.sel(group=group))
    own = np.arange(len(GRID)) % 4
    paired = curve(few, GRID, group=pd.Series(EVERY)[own])
    np.testing.assert_allclose(paired, every.values[..., own, np.arange(len(GRID))])
    np.testing.assert_allclose(curve(few.sel(chain=[1]), GRID, group=EVERY), every[1:])
    for name, size in ("BATCH_CELLS", 3 * len(GRID)), ("BATCH_ROWS", 5):
        monkeypatch.setattr(fits, name, size)
        np.testing.assert_allclose(curve(few, GRID, group=EVERY), every)


def test_quantiles_invert_each_group_s_distribution(few):
    one = few.isel(chain=[0], draw=[3])
    found = bnp.quantile(one, [0.2, 0.7])
    assert found.dims[2:] == ("group", "quantile")
    for group in "abc":
        levels = bnp.cdf(one, found.sel(group=group).values.ravel(), group=group)
        np.testing.assert_allclose(levels[0, 0], [0.2, 0.7], atol=1e-5)
    assert bnp.n_modes(few).dims == ("chain", "draw", "group")


def test_new_rows_follow_their_groups(hpy):
    below = bnp.cdf(hpy, 0.0, group=EVERY).values
    rows = bnp.sample_new_rows(hpy, 2, group=EVERY, random_seed=0)["y"]
    assert rows.dims == ("chain", "draw", "group", "row")
    assert_mean((rows.values < 0) - below, 0)
    again = pm.sample_posterior_predictive(hpy, random_seed=0, progressbar=False)
    own = below[:, :, prior_of(CASES["hpy"]).codes, 0]
    assert_mean((again["posterior_predictive"]["y"].values < 0) - own, 0)


def test_the_log_likelihood_is_the_density_in_the_row_s_own_group(hpy):
    idata, case = hpy.sel(draw=slice(0, 200)), CASES["hpy"]
    pm.compute_log_likelihood(idata, progressbar=False)
    own = bnp.density(idata, case["y"], group=pd.Series(case["groups"]))
    np.testing.assert_allclose(idata["log_likelihood"]["y"], np.log(own))


def test_weights_are_the_areas_of_the_clusters_parts(hpy):
    labels, grid = [0, 0, 1, 0, 0, 1, 1], np.linspace(-25, 25, 501)
    weights = bnp.group_weights(hpy, labels, group=EVERY)
    assert weights["cluster"].values.tolist() == [0, 1, "new"]
    np.testing.assert_allclose(weights.sum("cluster"), 1)
    chances = bnp.predict(hpy, grid, labels, group=EVERY)
    heights = bnp.density(hpy, grid, group=EVERY).mean(["chain", "draw"]).values
    areas = np.trapezoid(chances.values * heights[..., None], grid, axis=1)
    assert_mean(weights, areas, weights.std(["chain", "draw"]).values / np.sqrt(1000))
    thinned = bnp.group_weights(hpy, labels, group="b", max_draws=100)
    np.testing.assert_allclose(thinned, weights.sel(group="b", draw=thinned["draw"]))


def test_weights_follow_a_clustering_by_modes(hpy):
    idata = hpy.sel(draw=slice(None, None, 10))
    clustering, grid = bnp.cluster(idata, by="modes"), np.linspace(-25, 25, 501)
    weights = bnp.group_weights(idata, clustering, group="c")
    heights = bnp.density(idata, grid, group="c").mean(["chain", "draw"]).values
    areas = np.trapezoid(bnp.predict(idata, grid, clustering, group="c").T * heights, grid)
    np.testing.assert_allclose(weights.mean(["chain", "draw"]), areas, atol=0.02)


def test_weights_take_no_hills_from_as_many_other_draws(hpy):
    idata = hpy.isel(chain=[0], draw=slice(100))
    whole, thinned = (bnp.cluster(idata, by="modes", max_draws=most) for most in (None, 34))
    whole.labels[:] = thinned.labels[:] = [0, 0, 1, 0, 0, 1, 1]
    xr.testing.assert_equal(*(bnp.group_weights(idata, c, max_draws=34) for c in (whole, thinned)))


@settings(max_examples=10)
@given(st.lists(st.sampled_from(EVERY), min_size=1, unique=True), st.integers(0, 499))
def test_any_groups_in_any_order_keep_their_draws(groups, draw):
    model, idata = fitted("nested", "mixture")
    every = bnp.cdf(idata.isel(draw=slice(draw, draw + 3)), GRID, group=EVERY, model=model)
    some = bnp.cdf(idata.isel(draw=[draw]), GRID, group=groups, model=model)
    xr.testing.assert_allclose(some, every.sel(draw=[draw], group=groups))


@pytest.mark.parametrize("name", ["hpy", "nested"])
def test_labels_of_large_data_are_drawn_under_their_own_group_s_weights(name, monkeypatch):
    monkeypatch.setattr(mixture_chain, "MOST_STORED_LABELS", 0)
    with pm.Model():
        mixture(CASES[name])
        idata = sample(1000)
        assert_partitions(bnp.labels(idata), CASES[name])
        if name == "nested":
            assert_left_out(CASES[name], idata)
            return
        with pytest.raises(ValueError, match=r"Use pm\.compute_log_likelihood"):
            bnp.pointwise_log_likelihood(idata)


@both_forms
def test_a_saved_result_reads_the_same(few, tmp_path):
    few.to_netcdf(tmp_path / "fit.nc")
    loaded = az.from_netcdf(tmp_path / "fit.nc")
    xr.testing.assert_equal(bnp.density(loaded, GRID), bnp.density(few, GRID))
    xr.testing.assert_equal(bnp.labels(loaded, of="groups"), bnp.labels(few, of="groups"))


@pytest.mark.parametrize(
    "holder",
    [list, tuple, np.array, pd.Index, pd.Categorical, lambda x: xr.DataArray(x, dims="group")],
)
def test_groups_are_listed_as_users_hold_them(hpy, holder):
    found = bnp.density(hpy.isel(draw=[0]), GRID, group=holder(["c", "a"]))
    assert found["group"].values.tolist() == ["c", "a"]


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ("d", r"'d' is not one of the 3 groups.*NEW_GROUP"),
        (0, "0 is not one of"),
        (["a", None], "is not one of"),
        (["a", "a"], r"'a' twice.*pd\.Series"),
        ([], "selects nothing"),
        (pd.Series(["a", "b"]), "column of 2 labels.*8 points"),
        (pd.Series(list("abcabcab"))[::-1], "in another order"),
    ],
)
def test_wrong_groups_are_refused(hpy, group, message):
    with pytest.raises(ValueError, match=message):
        bnp.density(hpy, pd.Series(GRID), group=group)


def test_only_across_says_whether_groups_are_the_same(hpy):
    with pytest.raises(ValueError, match=r"across=.*group_distance"):
        bnp.similarity(hpy, of="groups")


def test_a_fit_without_groups_has_none_to_ask_for(short):
    for ask in lambda: bnp.density(short, group="a"), lambda: bnp.group_weights(short):
        with pytest.raises(ValueError, match="has no groups"):
            ask()


def test_plots_show_each_group(few):
    means = bnp.density(few, GRID).mean(["chain", "draw"])
    ax = bnp.plot_density(few, GRID)
    assert [text.get_text() for text in ax.get_legend().get_texts()][:-1] == EVERY[:3]
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], means)
    panels = bnp.plot_groups(few, GRID, kind="density").ravel()
    titles = [f"{name} (n = {CASES['nested']['groups'].count(name)})" for name in EVERY[:3]]
    assert [panel.get_title() for panel in panels] == titles
    np.testing.assert_allclose([panel.lines[0].get_ydata() for panel in panels], means)
    labels = [0, 0, 1, 0, 0, 1, 1]
    bars = bnp.plot_group_weights(few, labels, group=["c", "a"]).containers
    weights = bnp.group_weights(few, labels, group=["c", "a"]).mean(["chain", "draw"])
    np.testing.assert_allclose([each.datavalues for each in bars], weights.T)
    assert bnp.plot_components(few, labels, GRID).lines[0].get_ydata().max() < means.max()
    plt.close("all")


def test_plots_name_the_column_of_the_groups():
    case, name = CASES["hpy"], "cost, $1 or $2"
    with pm.Model():
        mixture(case | {"groups": pd.Series(case["groups"], name=name)})
        idata = sample(5)
        heading = bnp.plot_density(idata, GRID).get_legend().get_title()
        assert (heading.get_text(), heading.get_parse_math()) == (name, False)
        assert bnp.plot_groups(idata, GRID)[0, 0].figure.get_suptitle() == name
    plt.close("all")
