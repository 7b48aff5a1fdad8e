"""Plots of a table's columns, of prior draws and of traces, and repeated calls on one axes."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib.colors import same_color
from scipy import stats

import pymc_bnp as bnp
from tests.posterior.fits import KERNEL, TABLE, sample


def line(ax, label):
    [found] = (line for line in ax.lines if line.get_label() == label)
    return found


def entries(ax):
    return [text.get_text().strip() for text in ax.get_legend().get_texts()]


def averaged(draws):
    return draws.mean(["chain", "draw"])


PLOTS = {
    "density": lambda idata, **options: bnp.plot_density(idata, column="a", **options),
    "quantiles": lambda idata, **options: bnp.plot_quantiles(
        idata, 0.5, column="a", x="b", **options
    ),
    "n_clusters": bnp.plot_n_clusters,
    "cdf": lambda _, **options: bnp.plot_measure_cdf(
        bnp.DirichletProcess(1.0), stats.norm(), draws=1, random_seed=1, **options
    ),
}


@pytest.mark.parametrize("plot", PLOTS.values(), ids=PLOTS)
def test_repeated_calls_follow_the_colour_cycle(few, ax, plot):
    ax.set_prop_cycle(color=["red", "green", "blue"])
    ax.plot([0], [0])
    plot(few, ax=ax)
    plot(few, ax=ax)
    plot(few, ax=ax, color="gold", label="_$mine")
    for color in "green", "blue", "gold":
        assert any(same_color(each.get_color(), color) for each in ax.lines)
    assert sum(same_color(each.get_color(), "red") for each in ax.lines) == 1
    assert len(set(entries(ax))) == len(entries(ax))
    assert any(text.startswith("_$mine") for text in entries(ax))


def test_a_second_density_keeps_the_first_in_view(few, ax):
    bnp.plot_density(few, [5.0, 6.0], column="a", ax=ax)
    bnp.plot_density(few, [-1.0, 0.0], column="a", label="second", ax=ax)
    assert ax.get_xlim() == (-1, 6)
    assert ax.get_ylim()[1] > line(ax, "second").get_ydata().max()
    assert len(ax.patches) == 1


def test_a_curve_for_each_given_row(few, ax):
    bnp.plot_density(few, column="b", given={"a": [-1, 2], "ward": "east"}, ax=ax)
    for a in -1, 2:
        x, y = line(ax, f"a = {a}").get_data()
        expected = bnp.density(few, x, column="b", given={"a": a, "ward": "east"})
        np.testing.assert_allclose(y, averaged(expected))
    assert ax.get_xlabel() == "b"
    assert not ax.patches


def test_each_category_is_drawn_over_its_own_data(few, ax):
    wards = {"ward": ["east", "west"]}
    bnp.plot_density(few, column="b", given=wards, kind="cdf", ax=ax)
    quantiles = bnp.plot_quantiles(few, 0.5, column="b", x="a", given=wards)
    for j, ward in enumerate(wards["ward"]):
        own = TABLE[TABLE["ward"] == ward]
        assert set(ax.lines[2 * j].get_xdata()) == set(own["b"])
        x, y = line(quantiles, f"ward = {ward}: median").get_data()
        assert (x[0], x[-1]) == (own["a"].min(), own["a"].max())
        expected = bnp.quantile(few, 0.5, column="b", given={"a": x, "ward": ward})
        np.testing.assert_allclose(y, averaged(expected)[:, 0], atol=1e-4)


def test_censored_data_show_as_kaplan_meier_and_never_as_a_histogram(ax):
    with pm.Model():
        kernel, flags = bnp.kernels.Normal(2, 1, 3, 1), [False, True, False, True]
        bnp.Mixture("y", bnp.DirichletProcess(1.0), kernel, observed=[1, 2, 3, 4], censored=flags)
        idata = sample(5)
        bnp.plot_density(idata, kind="survival", ax=ax)
        assert not bnp.plot_density(idata).patches
    steps = line(ax, "Kaplan–Meier").get_ydata()
    np.testing.assert_allclose(steps, [1, 3 / 4, 3 / 4, 3 / 8, 3 / 8])
    assert ax.get_xlim()[1] == 4  # where the follow-up ends


def test_the_density_of_categories(few, ax):
    bnp.plot_density(few, column="ward", ax=ax)
    chances = averaged(bnp.density(few, column="ward"))
    np.testing.assert_allclose(line(ax, "posterior mean").get_ydata(), chances)
    assert [text.get_text() for text in ax.get_xticklabels()] == ["east", "north", "west"]
    with pytest.raises(ValueError, match="holds categories"):
        bnp.plot_density(few, column="ward", kind="cdf")


def test_prior_draws_of_a_mixture_without_data(ax):
    with pm.Model():
        bnp.Mixture("y", bnp.DirichletProcess(1.0), KERNEL, shape=20)
        draws = pm.sample_prior_predictive(10, random_seed=1)
        bnp.plot_density(draws, prior=True, curves=3, ax=ax)
        x, y = line(ax, "prior mean").get_data()
        np.testing.assert_allclose(y, averaged(bnp.density(draws, x, prior=True)))
    assert len(ax.lines) == 4
    assert x[0] < -1.5 < 1.5 < x[-1]


def test_quantile_curves_of_a_category(few, ax):
    bnp.plot_quantiles(few, column="b", x="a", given={"ward": "west"}, ax=ax)
    x, y = line(ax, "median").get_data()
    expected = bnp.quantile(few, 0.5, column="b", given={"a": x, "ward": "west"})
    np.testing.assert_allclose(y, averaged(expected)[:, 0], atol=1e-4)
    west = TABLE.loc[TABLE["ward"] == "west", ["a", "b"]]
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), west)
    assert (x[0], x[-1], ax.get_xlabel(), ax.get_ylabel()) == (0.1, 1.9, "a", "b")
    with pytest.raises(ValueError, match="x must be one of"):
        bnp.plot_quantiles(few, column="b")


@pytest.mark.parametrize("held", ["frame", "array", "pm.Data"])
def test_quantile_curves_along_a_covariate(ax, held):
    with pm.Model():
        x = {"frame": TABLE[["a"]], "array": TABLE["a"].values}.get(held)
        kernel = bnp.kernels.LinearRegression(pm.Data("a", TABLE["a"]) if x is None else x)
        bnp.Mixture("y", bnp.DirichletProcess(1.0), kernel, observed=TABLE["b"])
        idata = sample(10)
        bnp.plot_quantiles(idata, 0.9, ax=ax)
        grid = np.array([3.0, 1.0, 2.0])
        new = grid if held == "array" else {"a": grid}
        bnp.plot_quantiles(idata, 0.9, covariates=new, label="new", ax=ax)
        expected = averaged(bnp.quantile(idata, 0.9, covariates=new)).sortby("point")
    np.testing.assert_allclose(line(ax, "new: 90% quantile").get_ydata(), expected[:, 0])
    np.testing.assert_array_equal(line(ax, "data").get_xydata(), TABLE[["a", "b"]])


def test_plots_of_one_curve_refuse_several(few):
    with pytest.raises(ValueError, match="takes one row of given"):
        bnp.plot_contours(few, given={"ward": ["east", "west"]})
    with pytest.raises(ValueError, match="takes one row of given"):
        bnp.plot_components(few, column="a", given={"ward": ["east", "west"]})
    with pytest.raises(ValueError, match="at must be finite"):
        bnp.plot_density(few, [0, np.nan], column="a")


def test_pairs_pass_over_values_that_have_no_place(ax):
    rows = {"a": [1, np.inf, 2, 2], "b": [np.nan] * 4}
    panels = bnp.plot_pairs([[0, 0, 0, 0]], data=rows)
    assert panels[0, 0].patches[0].get_data()[0].sum() == 3


def test_traces(short, ax):
    panels = bnp.plot_trace(short, max_panels=3)
    titles = [panel.get_title("left").split(":")[0] for panel in panels]
    others = bnp.diagnose(short).table["ess_bulk"].drop(["n_clusters", "entropy"])
    assert titles == ["n_clusters", "entropy", others.idxmin()]
    np.testing.assert_array_equal(
        [each.get_ydata() for each in panels[0].lines], bnp.n_clusters(short)
    )
    assert bnp.plot_trace(short.isel(chain=0), ax=ax).tolist() == [ax]


@pytest.mark.parametrize("name", ["draw", "chain", "cluster", "point"])
def test_an_index_may_have_the_name_of_a_dimension(name):
    values = pd.Series([0.1, 0.2, 3.0], pd.Index([7, 8, 9], name=name))
    with pm.Model():
        bnp.Mixture("y", bnp.DirichletProcess(1.0), KERNEL, observed=values)
        idata = sample(10)
        labels, membership = bnp.labels(idata), bnp.cluster(idata).membership
        assert bnp.complete(idata)[0].index.name == name
    assert labels[labels.dims[2]].values.tolist() == [7, 8, 9]
    assert len({*labels.dims, *membership.dims}) == 4


def test_one_chain_or_no_draws(short):
    np.testing.assert_array_equal(bnp.density(short.isel(chain=1), 0)[0], bnp.density(short, 0)[1])
    with pytest.raises(ValueError, match="no posterior draws"):
        bnp.density(short.isel(draw=slice(0)))
