"""Models in which sweeps and single splits or merges hardly move."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats
from scipy.special import betaln, softmax

import pymc_bnp as bnp
from pymc_bnp.model.likelihood.reading import SHARED, Reading
from tests.monte_carlo import assert_mean, assert_partitions
from tests.partition.enumeration import log_joint, posterior, summarize

DP = bnp.DirichletProcess(1.0)


@pytest.fixture(autouse=True, scope="module")
def _interpret():
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def run_alone(model, draws, tune=200):
    """Return (1, draw, ...) values from MacEachern, without NUTS to make up for its faults."""
    step, points = bnp.MacEachern(model=model, rng=1), [model.initial_point()]
    for draw in range(-tune, draws):
        step.tune = draw < 0
        points.append(step.step(points[-1])[0])
    return {name: np.array([[each[name] for each in points[-draws:]]]) for name in points[0]}


def assert_mixes(*series):
    """A default run of 4,000 draws would have 400 effective ones."""
    for values in series:
        assert az.ess(values.astype(float), method="mean") > values.size / 10


def test_fixed_effects_move_along_their_ridge_with_the_atoms():
    rng, subject = np.random.default_rng(0), np.arange(15) // 3
    # Far from centred, and one column is constant within a subject. It varies too little to stand
    # in for the clusters, which would make a second mode.
    x = np.c_[rng.normal(100, 1, 15), rng.normal(30, 0.2, 5)[subject]]
    y = np.array([0, 0.3, 2, 2.2, 2.6])[subject] + x @ [0.05, -0.1] + rng.normal(0, 0.3, 15)
    with pm.Model() as model:
        z = bnp.Partition("z", DP, n=5)
        mu = bnp.Atoms("mu", pm.Normal.dist(0, 5), partition=z)
        pm.Normal("y", mu[z[subject]] + x @ pm.Normal("beta", shape=2), 0.3, observed=y)
    draws = run_alone(model, 1500)

    partitions, logs = log_joint(DP, 5, lambda block: 0.0)
    rows = partitions[:, subject]
    covariances = 25 * (rows[:, None] == rows[..., None]) + x @ x.T + 0.09 * np.eye(15)
    chances = softmax(logs + [stats.multivariate_normal(cov=c).logpdf(y) for c in covariances])
    gains = x.T @ np.linalg.inv(covariances)
    means, variances = gains @ y, 1 - (gains @ x).diagonal(axis1=1, axis2=2)
    assert_partitions(draws["z"], summarize(partitions, chances))
    assert_mean(draws["beta"], chances @ means)
    assert_mean(draws["beta"] ** 2, chances @ (means**2 + variances))
    assert_mixes(draws["beta"][..., 0], draws["beta"][..., 1])


def test_the_density_of_shared_parameters_is_the_model_s():
    y = np.array([0.3, 1.2, 2.0])
    with pm.Model() as model:
        z = bnp.Partition("z", bnp.DirichletProcess(pm.Gamma("alpha", 2, 2)), n=3, max_clusters=2)
        mu = bnp.Atoms("mu", pm.Normal.dist(centre := pm.Normal("centre")), partition=z)
        scale, power = pm.HalfNormal("scale", pm.HalfNormal("spread")), pm.Beta("power", 2, 2)
        solved = pytensor.tensor.linalg.det(pm.Normal("matrix", shape=(2, 2)))
        many = pm.Normal("many", shape=20).sum()
        pm.Normal("y", mu[z] + centre + solved + many, scale, observed=y)
        pm.Potential("tempered", power * (3 - (mu[z] ** 2).sum() + scale) - scale**2)
    point = model.initial_point() | {"z": np.array([0, 1, 1], "int16"), "mu": np.array([0.5, 2])}
    reading = Reading(model, z, point)
    shared = reading.shared()
    assert shared == [scale, power]
    compiled, _ = reading.compile_clusters(shared)
    density, logp, gaps = compiled.at(point), model.compile_logp(), []
    for values in [0.0, 0.0], [0.7, -1.0]:
        compiled.buffer(SHARED)[:] = values
        compiled.terms(point["z"], point["mu"][None])
        moved = dict(zip(["scale_log__", "power_logodds__"], np.array(values), strict=True))
        gaps.append(logp(point | moved) - density.terms.sum())
    assert gaps[0] == pytest.approx(gaps[1])


def test_sharp_items_leave_and_join_clusters():
    """Deep read counts in four samples. The last item is at the edge of the others' cluster."""
    reads = np.array([[300, 700, 20, 80]] * 6 + [[348, 654, 34, 109]])
    reads[:6] += np.random.default_rng(0).integers(-6, 7, (6, 4))
    item, sample = np.divmod(np.arange(28), 4)
    with pm.Model() as model:
        z = bnp.Partition("z", DP, n=7)
        p = bnp.Atoms("p", pm.Beta.dist(1, 1), partition=z, shape=4)
        pm.Binomial("y", 1000, p[z[item], sample], observed=reads.ravel())
    labels = run_alone(model, 1000)["z"]

    def log_marginal(block):
        return betaln(1 + reads[block].sum(axis=0), 1 + (1000 - reads[block]).sum(axis=0)).sum()

    exact = posterior(DP, 7, log_marginal)
    assert 0.1 < exact["n_clusters_pmf"][0] < 0.9
    assert_partitions(labels, exact)
    assert_mixes(labels.max(axis=-1))


@pytest.mark.parametrize("copies", [1, 8], ids=["items", "groups"])
def test_clusters_regroup_under_a_binding_cap(copies):
    """Of ten evenly spaced values, any one of the three clusters may have four."""
    y = np.repeat(5.0 * np.arange(10), copies)
    with pm.Model() as model:
        z = bnp.Partition("z", DP, n=len(y), max_clusters=3)
        pm.Normal("y", bnp.Atoms("mu", pm.Normal.dist(22.5, 300), z)[z], 1, observed=y)
    labels = run_alone(model, 500, tune=50)["z"][..., ::copies]
    is_first, is_last = labels[..., 0] == labels[..., 3], labels[..., 6] == labels[..., 9]
    assert_mean(np.stack([is_first, is_last], axis=-1), 1 / 3)
    assert_mixes(is_first, is_last)
