"""The posterior of a directly observed process, and the pictures of random measures."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.plots.measures import plot_measure, plot_measure_cdf
from tests.priors.cases import assert_independent_mean, build

Y, AT = [0.3, 1.1, 1.1, -0.5, 2.0], np.array([1.1, -1.0, 0.5, 2.5])


def test_dirichlet_posterior_has_beta_marginals():
    found = bnp.DirichletProcess(2.0).posterior(Y, stats.norm()).cdf(AT, ci_prob=0.9)
    below = 2 * stats.norm.cdf(AT) + (np.array(Y) <= AT[:, None]).sum(axis=1)
    law = stats.beta(below, 7 - below)
    assert_allclose(found.to_dataarray(), [law.mean(), law.std(), *law.interval(0.9)])


@pytest.mark.parametrize("observations", [Y, []], ids=["posterior", "prior"])
@pytest.mark.parametrize("name", ["dirichlet", "pitman-yor", "negative-concentration"])
def test_both_samplers_have_the_exact_moments(name, observations):
    posterior, rng = build(name).posterior(observations, stats.norm()), np.random.default_rng(1)
    exact = posterior.cdf(AT, random_seed=rng)
    measures = [posterior.sample_measure(0.003, rng) for _ in range(300)]
    from_atoms = [measure.cdf(AT) + measure.leftover * stats.norm.cdf(AT) for measure in measures]
    for draws in posterior.sample_cdf(AT, 10_000, rng), np.array(from_atoms):
        assert_independent_mean(draws[:, :3], exact["mean"][:3])
        assert_independent_mean((draws - exact["mean"].values)[:, :3] ** 2, exact["std"][:3] ** 2)


def test_bands_cover_the_measure_that_made_the_data():
    prior, base, rng = bnp.PitmanYor(3.0, 0.3), stats.uniform(), np.random.default_rng(2)
    levels = []
    for _ in range(150):
        truth = prior.sample_measure(base, 1e-5, rng)
        y = rng.choice(truth.atoms, 6, p=truth.weights / truth.weights.sum())
        levels.append(np.mean(prior.posterior(y, base).sample_cdf([0.4], 99, rng) < truth.cdf(0.4)))
    assert_independent_mean(np.array(levels)[:, None] < [0.2, 0.5, 0.8], [0.2, 0.5, 0.8])


@pytest.mark.parametrize("simultaneous", [False, True])
def test_bands_have_their_probability(simultaneous):
    posterior, at = build("pitman-yor").posterior(Y, stats.norm()), np.linspace(-1, 2.2, 30)
    band = posterior.cdf(at, 0.8, simultaneous, random_seed=3)
    draws = posterior.sample_cdf(at, 1000, random_seed=4)
    inside = (band.lower.values <= draws) & (draws <= band.upper.values)
    assert_independent_mean(inside.all(axis=1) if simultaneous else inside, 0.8)


def test_bases_and_observations_as_users_hold_them():
    prior, at = bnp.DirichletProcess(2.0), [-1, 0.5, 3, 200]
    expected = prior.posterior([1, 4, 4], stats.poisson(3)).cdf(at)
    found = prior.posterior(pd.Series([1, 4, 4], dtype="Int64"), pm.Poisson.dist(3.0)).cdf(at)
    assert_allclose(found.to_dataarray(), expected.to_dataarray(), atol=1e-6)
    assert expected.lower[0] == expected.upper[0] == 0
    with pytest.raises(ValueError, match="base must be continuous"):
        build("pitman-yor").posterior([1, 4, 4], stats.poisson(3))
    with pytest.raises(ValueError, match="observations has nan in row 1"):
        prior.posterior([1, np.nan], stats.norm())


def test_stems_are_the_weights():
    measure = build("dirichlet").sample_measure(stats.poisson(2), random_seed=1)
    ax = Figure().subplots()
    assert plot_measure(measure, ax=ax) is ax
    x, height = np.array(ax.collections[0].get_segments())[:, 1].T
    assert_allclose(height.cumsum(), measure.cdf(x))


def test_posterior_cdf_plot():
    posterior = bnp.DirichletProcess(2.0).posterior(Y, stats.norm())
    ax = plot_measure_cdf(posterior, draws=3, ci_prob=0.9, random_seed=1, ax=Figure().subplots())
    lines = {line.get_label(): line.get_data() for line in ax.lines}
    x, mean = lines["posterior mean"]
    assert len(ax.lines) == 6
    assert set(Y) <= set(x)
    assert_allclose(mean, (5 * lines["empirical"][1] + 2 * lines["base measure"][1]) / 7)
    assert ax.collections[0].get_label() == "90% pointwise band"


@pytest.mark.parametrize("name", ["stable", "generalized-gamma", "gnedin"])
def test_prior_cdf_plot(name):
    ax = plot_measure_cdf(build(name), stats.cauchy(), random_seed=1, ax=Figure().subplots())
    x, curves = ax.lines[0].get_xdata(), np.array([line.get_ydata() for line in ax.lines])
    assert np.ptp(x) < 30
    assert np.all(np.diff(curves) >= 0)
    assert 0 <= curves.min() < curves.max() <= 1 + 1e-12
