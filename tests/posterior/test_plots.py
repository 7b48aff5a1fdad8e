import numpy as np
import pandas as pd
import pytest

import pymc_bnp as bnp
from pymc_bnp.plots.clusters import plot_clusters, plot_n_clusters, plot_similarity
from pymc_bnp.plots.densities import plot_components, plot_density
from pymc_bnp.plots.observed import histogram
from tests.posterior.fits import CASE, NAMES


def line(ax, label):
    return next(line for line in ax.lines if line.get_label() == label)


@pytest.mark.parametrize("kind", ["density", "cdf", "survival", "hazard"])
def test_density(short, ax, kind):
    assert plot_density(short, kind=kind, ci_prob=0.5, simultaneous=True, ax=ax) is ax
    x, y = line(ax, "posterior mean").get_data()
    edges = bnp.posterior.band(getattr(bnp.posterior, kind)(short, x), 0.5, simultaneous=True)
    np.testing.assert_allclose(y, edges["mean"])
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == edges["upper"].max()
    assert (ax.get_xlabel(), ax.xaxis.label.get_parse_math()) == ("$y_1$", False)


def test_components_add_up_to_the_density(short, ax):
    plot_components(short, at=np.linspace(-6, 6, 600), ax=ax)
    x, total = line(ax, "total").get_data()
    parts = [each.get_ydata() for each in ax.lines if "cluster" in each.get_label()]
    np.testing.assert_allclose(np.sum(parts, axis=0), total)
    assert np.trapezoid(total, x) == pytest.approx(1)


def test_n_clusters(short, ax):
    plot_n_clusters(short, ax=ax)
    k, prior = line(ax, "prior").get_data()
    np.testing.assert_allclose(prior, bnp.DirichletProcess(1.0).n_clusters_pmf(9)[k - 1])
    mean = sum(bar.get_center()[0] * bar.get_height() for bar in ax.patches)
    assert mean == pytest.approx(bnp.posterior.n_clusters(short).mean())


def test_similarity_keeps_clusters_together(short, ax):
    clustering = bnp.cluster(short)
    plot_similarity(short, clustering, ax=ax)
    names = [text.get_text() for text in ax.get_xticklabels()]
    assert sorted(names) == NAMES
    assert not any(text.get_parse_math() for text in ax.get_xticklabels() + ax.get_yticklabels())
    expected = bnp.similarity(short).sel(unit=names, unit_other=names)
    np.testing.assert_allclose(ax.images[0].get_array(), expected)
    assert np.count_nonzero(np.diff(clustering.labels.sel(unit=names))) == clustering.n_clusters - 1


def test_doubtful_points_are_hollow(short, ax):
    clustering = bnp.cluster(short)
    plot_clusters(clustering, doubtful_below=0.93, ax=ax)
    hollow = [x for each in ax.lines if each.get_mfc() == "none" for x in each.get_xdata()]
    assert 0 < len(hollow) < 9
    np.testing.assert_array_equal(sorted(hollow), np.array(CASE["y"])[clustering.certainty < 0.93])


def test_two_columns_and_many_clusters(ax):
    data = pd.DataFrame({"name": list("abcdefghijkl"), r"$\x$": range(12), "_b": range(12, 24)})
    plot_clusters([range(12)], data=data, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"$\x$", "_b")
    np.testing.assert_array_equal(line(ax, "other clusters (2)").get_xydata(), [[10, 22], [11, 23]])
    with pytest.raises(ValueError, match="columns must"):
        plot_clusters([range(12)], data=data, columns="name", ax=ax)


@pytest.mark.parametrize(
    "values", [[3.0], [1, 1, 2, 5], np.arange(900) % 47, np.geomspace(1, 9, 99)]
)
def test_the_histogram_holds_all_the_data(ax, values):
    histogram(ax, np.array(values, float), None, discrete=False)
    heights, edges, _ = ax.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1)


def test_a_few_values_make_no_spikes(ax):
    histogram(ax, np.array([2.41, 2.42, 2.59, 2.8, 3.6]), None, discrete=False)
    assert len(ax.patches[0].get_data()[0]) <= 3


def test_clusters_are_shown_in_the_columns_that_part_them(ax):
    labels, noise = np.arange(40) % 2, np.random.default_rng(0).normal(size=(4, 40))
    data = {"noise": 1000 * noise[0], "flag": labels == 1, "fair": noise[1] + 3 * labels}
    data |= {"constant": np.ones(40), "best": noise[2] + 9 * labels}
    data |= {"gaps": np.where(np.arange(40) < 6, noise[3] + 99 * labels, np.nan)}
    plot_clusters([labels], data=pd.DataFrame(data), ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("fair", "best")
