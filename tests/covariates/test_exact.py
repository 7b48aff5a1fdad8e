"""Both forms of model against posteriors that are known exactly."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
from pymc.model.fgraph import clone_model

import pymc_bnp as bnp
from tests.covariates import cases
from tests.covariates.cases import BINARY, NORMAL, X_KERNEL, Y_KERNEL, X, prior_of, sample
from tests.monte_carlo import assert_mean, assert_partitions
from tests.partition.enumeration import posterior

Y_EVIDENCE = partial(cases.normal_evidence, Y_KERNEL)


@pytest.fixture(scope="module")
def mixture():
    with pm.Model() as model:
        bnp.Mixture("y", prior_of(NORMAL), Y_KERNEL, observed=NORMAL["y"])
        return sample(), model


@pytest.fixture(scope="module")
def partition():
    with pm.Model() as model:
        z = bnp.Partition("z", prior_of(BINARY))
        logit = bnp.Atoms("logit", pm.Normal.dist(0, 2), partition=z)
        pm.Bernoulli("y", logit_p=logit[z], observed=BINARY["y"])
        return sample(), model


def test_a_mixture_matches_the_reference(mixture):
    assert_partitions(bnp.labels(mixture[0], model=mixture[1]), NORMAL)


def test_a_partition_matches_the_reference(partition):
    assert_partitions(partition[0].posterior["z"], BINARY)


def test_a_mixture_leaves_out_a_response_and_keeps_its_covariate(mixture):
    idata, model = mixture
    scores = pm.compute_log_likelihood(
        idata, model=model, extend_inferencedata=False, progressbar=False
    )["y"].values
    prior, rows = bnp.DirichletProcess(1.0), [0, 1, 5, 6]
    exact = [cases.left_out(prior, X, NORMAL["y"], Y_EVIDENCE, row) for row in rows]
    assert_mean(np.exp(-scores[..., rows]), 1 / np.array(exact))


def test_a_partition_leaves_out_a_response_and_keeps_its_covariate(partition):
    idata, model = partition
    scores = bnp.pointwise_log_likelihood(
        idata.isel(draw=slice(300)), model=model, extend_inferencedata=False, progressbar=False
    )["y"].values
    prior = bnp.PitmanYor(0.5, 0.25)
    exact = [cases.left_out(prior, X, BINARY["y"], cases.binary_evidence, row) for row in range(8)]
    assert_mean(np.exp(-scores), 1 / np.array(exact))


@pytest.mark.parametrize("x", [-1.0, 1.1, np.nan])
def test_a_new_row_weights_the_clusters_by_its_covariate(mixture, x):
    """Each draw is the ratio of two densities of the joint model, whose seeds are the same."""
    joint_kernel = bnp.kernels.Product({"y": Y_KERNEL, "x": X_KERNEL})
    with pm.Model():
        table = {"y": NORMAL["y"], "x": X}
        bnp.Mixture("y", bnp.DirichletProcess(1.0), joint_kernel, observed=table)
        idata = sample(500)
        joint = bnp.density(idata, {"y": [-1.5, 0.2, 2.0], "x": [x] * 3})
        expected = (joint / bnp.density(idata, {"y": np.nan, "x": x}).values).values
    found = bnp.density(mixture[0], [-1.5, 0.2, 2.0], covariates=x, model=mixture[1]).values
    assert_mean(found[:, :500] - expected, 0)


def test_a_partition_predicts_by_the_covariate(partition):
    idata, model = partition
    chances = bnp.density(idata.isel(draw=slice(400)), 1, covariates=[-1.1, 1.0], model=model)
    low, high = chances.mean(["chain", "draw"]).values
    assert low < 0.35 < 0.55 < high


@pytest.mark.parametrize("form", ["mixture", "partition"])
def test_draws_from_the_prior_follow_the_covariates(form):
    x, plain = X[:5], bnp.PitmanYor(0.5, 0.25)
    prior = bnp.CovariateDependent(x, plain, X_KERNEL)
    exact = posterior(plain, 5, lambda block: cases.normal_evidence(X_KERNEL, x[block]))
    if form == "partition":
        labels = pm.draw(bnp.Partition.dist(prior), 400, random_seed=1)
    else:  # each cluster's rows are all but equal
        kernel = bnp.kernels.NormalLocation(sigma=1e-9, mu=0.0, mu_sigma=1.0)
        labels = pm.draw(bnp.Mixture.dist(prior, kernel, shape=5), 400, random_seed=1).round(5)
    assert_partitions(labels[None], exact)


def on_data(form, x):
    """Return a model whose prior all but surely joins the rows with equal ``x``, and no others."""
    kernel = bnp.kernels.NormalLocation(sigma=1e-3, mu=0.0, mu_sigma=10.0)
    with pm.Model() as model:
        prior = bnp.CovariateDependent(pm.Data("x", x), bnp.DirichletProcess(1e-3), kernel)
        if form == "partition":
            bnp.Partition("y", prior)
        else:
            bnp.Mixture("y", prior, Y_KERNEL, observed=NORMAL["y"])
    return model


def drawn(model, names):
    return pm.draw([model[name] for name in names], 3, random_seed=1, mode="FAST_COMPILE")


@pytest.mark.parametrize("names", [["y_n_clusters"], ["y_n_clusters", "y"]])
@pytest.mark.parametrize("form", ["mixture", "partition"])
def test_a_copy_of_a_model_draws_from_the_prior_with_its_own_covariates(form, names):
    pairs, fours = np.arange(8.0) // 2, np.arange(8.0) // 4
    original = on_data(form, pairs)
    changed = clone_model(original)
    changed.set_data("x", fours)
    for copy in changed, pm.do(original, {"x": fours}), clone_model(changed):
        with copy:
            assert (drawn(copy, names)[0] == 2).all()
            assert (drawn(original, names)[0] == 4).all()
    original.set_data("x", np.zeros(8))
    assert (drawn(original, names)[0] == 1).all()


@pytest.mark.parametrize("form", ["mixture", "partition"])
def test_a_copy_s_prior_draws_are_refused_where_its_covariates_are_unknown(form):
    with (
        on_data(form, np.arange(8.0)) as original,
        pytest.raises(ValueError, match="Draw it inside"),
    ):
        drawn(clone_model(original), ["y_n_clusters"])


def test_a_copy_of_a_model_is_fitted_to_its_own_covariates():
    with pm.Model() as original:
        prior = bnp.CovariateDependent(
            pm.Data("x", np.arange(8.0)), bnp.DirichletProcess(1.0), X_KERNEL
        )
        z = bnp.Partition("z", prior)
        logit = bnp.Atoms("logit", pm.Normal.dist(0, 2), partition=z)
        pm.Bernoulli("y", logit_p=logit[z], observed=BINARY["y"])
    with pm.do(original, {"x": np.arange(100.0, 108)}):
        profiles = bnp.cluster(sample(20, tune=0, chains=1)).summary().filter(regex="^mu")
    assert profiles.to_numpy()[0, 0] > 20


def test_the_logp_of_labels_holds_the_evidence():
    prior, plain = prior_of(BINARY), bnp.PitmanYor(0.5, 0.25)
    labels = np.array([0, 0, 1, 1, 2, 2, 2, 0])
    gain = pm.logp(bnp.Partition.dist(prior, max_clusters=20), labels) - pm.logp(
        bnp.Partition.dist(plain, 8, max_clusters=20), labels
    )
    evidence = sum(cases.normal_evidence(X_KERNEL, X[labels == k]) for k in range(3))
    assert gain.eval(mode="FAST_COMPILE") == pytest.approx(evidence)


def test_a_profile_shows_the_covariates(mixture, partition):
    for idata, model in mixture, partition:
        clustering = bnp.cluster(idata.isel(draw=slice(50)), model=model)
        assert set(clustering.profile().to_frame().index) == {"size", "y", "covariates"}


def test_the_exported_weights_need_covariates(mixture, partition):
    for idata, model in mixture, partition:
        with pytest.raises(ValueError, match="covariates"):
            bnp.mixing_measure(idata, model=model)
