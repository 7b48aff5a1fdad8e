"""Censored fits against enumeration."""

import numpy as np
import pymc as pm
import pytest

import pymc_bnp as bnp
from pymc_bnp.kernels.algebra.gaps import GappedClusters
from pymc_bnp.kernels.algebra.renewal import renew_censored_values
from pymc_bnp.model.censoring import censored_points
from pymc_bnp.tables import read_table
from tests.censoring.cases import CASES, LOWER, UPPER, X, clusters
from tests.covariates.cases import X_KERNEL, normal_evidence
from tests.mixture.fitting import sample
from tests.monte_carlo import assert_mean, assert_partitions

PRIOR = bnp.PitmanYor(0.8, 0.2)


def fit(name, prior=PRIOR, draws=3000, **step):
    with pm.Model() as model:
        bnp.Mixture("y", prior, CASES[name].kernel, observed=LOWER, censored={"upper": UPPER})
        return model, sample(draws, step=bnp.MacEachern(**step))


@pytest.mark.parametrize("name", CASES)
def test_labels_and_imputed_values_match_enumeration(name):
    case, (model, idata) = CASES[name], fit(name)
    assert_partitions(bnp.labels(idata, model=model), case.exact(PRIOR))

    law, cut = case.nodes[1], 4.0
    beyond = (law.sf(np.full(6, cut))[:, 2] + 1e-300) / (case.likelihood[:, 2] + 1e-300)
    own = [next(c for c in clusters(labels) if 2 in c) for labels in case.partitions]
    means = {members: case.mean_given(members, beyond) for members in set(own)}
    drawn = bnp.impute(idata, model=model)["y"]
    assert drawn["y_row"].values.tolist() == [2, 3, 4, 5]
    assert_mean(drawn[..., 0] > cut, case.chances(PRIOR) @ [means[members] for members in own])
    assert not np.any((drawn < LOWER[2:]) | (drawn > UPPER[2:]))


@pytest.mark.parametrize(
    "step",
    [
        {"sweeps": 2, "split_merges": 0},
        {"sweeps": 1, "split_merges": 40},
        *({"algorithm": each} for each in ["escobar-west", "neal2", "neal3", "neal8"]),
    ],
    ids=str,
)
def test_each_move_matches_enumeration(step):
    model, idata = fit("log-normal", **step)
    assert_partitions(bnp.labels(idata, model=model), CASES["log-normal"].exact(PRIOR))


def test_groups_match_enumeration():
    prior = bnp.Hierarchical(list("ababba"), bnp.DirichletProcess(2), bnp.DirichletProcess(1))
    model, idata = fit("log-normal", prior)
    assert_partitions(bnp.labels(idata, model=model), CASES["log-normal"].exact(prior))


def test_covariate_dependent_weights_match_enumeration():
    model, idata = fit("log-normal", bnp.CovariateDependent(X, PRIOR, X_KERNEL))
    exact = CASES["log-normal"].exact(PRIOR, lambda own: np.exp(normal_evidence(X_KERNEL, X[own])))
    assert_partitions(bnp.labels(idata, model=model), exact)


@pytest.mark.parametrize("name", ["log-normal", "exponential"])
def test_renewal_alone_keeps_the_law_of_the_atoms(name):
    case, rng, copies = CASES[name], np.random.default_rng(0), 4000
    table = read_table(LOWER, "observed")
    kernel = case.kernel.for_censored(("upper",)).scaled_to(table)
    points = censored_points(kernel, table, [UPPER])
    many = points.select(np.tile(np.arange(6), copies))
    labels = (2 * np.arange(copies)[:, None] + [0, 0, 1, 1, 0, 0]).ravel().astype(np.int32)
    filled, stats = kernel.fill(many, rng), np.zeros((2 * copies, kernel.n_stats))
    kernel.accumulate(stats, filled, labels)
    state = many.blocks, filled, kernel.gaps(many), labels, np.bincount(labels), 0 * stats, stats
    for _ in range(40):
        renew_censored_values(
            kernel.family, kernel.hyper, kernel.n_atom, GappedClusters(*state), rng
        )
    chances = np.exp(kernel.log_densities(kernel.draw_atoms(stats, rng), points))
    for k, members in enumerate([(0, 1, 4, 5), (2, 3)]):
        assert_mean(chances[None, k::2], case.mean_given(members, case.likelihood))
