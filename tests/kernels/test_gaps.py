"""Clusters that lack much of a correlated column."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.kernels.algebra.gaps import GappedClusters, redraw_sparse_columns
from pymc_bnp.kernels.gibbs import atoms_given_labels
from tests.mixture.fitting import sample
from tests.monte_carlo import assert_mean

MU, KAPPA, NU = np.array([0.0, 1.0, -1.0]), 0.1, 9.0
PSI = 5 * np.array([[1, 0.6, 0.5], [0.6, 1, 0.95], [0.5, 0.95, 1]])
KERNEL = bnp.kernels.MvNormal(MU, KAPPA, NU, PSI)
LEVELS = np.array([0.05, 0.5, 0.95])


def wishart_draws(y, size, rng):
    """Means and covariances given complete rows of the first few columns."""
    n, d = y.shape
    mean = (KAPPA * MU[:d] + y.sum(axis=0)) / (KAPPA + n)
    psi = PSI[:d, :d] + (y - mean).T @ (y - mean) + KAPPA * np.outer(MU[:d] - mean, MU[:d] - mean)
    cov = stats.invwishart(NU - 3 + d + n, psi).rvs(size, rng).reshape(size, d, d)
    noise = np.linalg.cholesky(cov / (KAPPA + n)) @ rng.normal(size=(size, d, 1))
    return mean + noise[..., 0], cov


@pytest.mark.parametrize("n_complete", [0, 2])
@pytest.mark.parametrize("in_product", [False, True])
def test_the_mean_of_two_scarce_columns_has_its_exact_law(n_complete, in_product):
    rng = np.random.default_rng(0)
    y = rng.multivariate_normal([3, 3, 0], PSI / 5, 150)
    y[n_complete:, 1:] = np.nan
    # The complete rows give the regression on the first column, and all the rows give its mean.
    mean, cov = wishart_draws(y[:n_complete], 40_000, rng)
    first = wishart_draws(y[:, :1], 40_000, rng)[0][:, 0]
    exact = mean[:, 2] + cov[:, 0, 2] / cov[:, 0, 0] * (first - mean[:, 0])

    kernel = KERNEL
    if in_product:
        y = np.column_stack([y, np.where(rng.random(150) < 0.8, np.nan, 2)])
        kernel = bnp.kernels.Product({3: bnp.kernels.Poisson(1.0, 1.0), (0, 1, 2): KERNEL})
    kernel = kernel.scaled_to(y)
    atoms = atoms_given_labels([kernel] * 1500, kernel.points(y), np.zeros(150, int), rng)
    drawn = kernel.name_atoms(np.vstack(list(atoms)))["mu[2]"][None]
    assert_mean(drawn[..., None] < np.quantile(exact, LEVELS), LEVELS, 0.5 / np.sqrt(40_000))
    assert az.ess(drawn) > 750


def test_any_pattern_of_gaps_keeps_the_joint_law():
    """Rows from the model, with some values redrawn given the rest, are rows from the model."""
    rng, n_clusters = np.random.default_rng(1), 20_000
    hidden = np.array([[0, 1, 1], [1, 1, 0], [0, 1, 1], [1, 0, 1], [1, 1, 1]], bool)
    mean, cov = wishart_draws(np.empty((0, 3)), n_clusters, rng)
    y = mean[:, None] + rng.normal(size=(n_clusters, 5, 3)) @ np.linalg.cholesky(cov).mT
    kernel, labels = KERNEL.scaled_to(y[0]), np.arange(n_clusters, dtype=np.int32).repeat(5)
    complete, points = (kernel.points(x.reshape(-1, 3)) for x in (y, np.where(hidden, np.nan, y)))
    sums, filled = kernel.stats(complete, labels), complete.blocks.copy()
    clusters = GappedClusters(
        points.blocks, filled, kernel.gaps(points), labels, np.bincount(labels), 0 * sums, sums
    )
    for _ in range(5):
        redraw_sparse_columns(kernel.family, kernel.hyper, kernel.n_atom, clusters, rng)

    redrawn = filled.transpose(0, 2, 1).reshape(-1, 3)[: len(labels)].reshape(y.shape)
    np.testing.assert_array_equal(redrawn[:, ~hidden], y[:, ~hidden])
    assert np.all(np.mean(redrawn[:, hidden] != y[:, hidden], axis=0) > 0.8)
    # The differences between rows show the covariances, which their means would hide.
    centred = np.column_stack(
        [redrawn[:, 0] - MU, np.diff(redrawn, axis=1).reshape(n_clusters, -1)]
    )
    rows = np.vstack([np.eye(5)[0], np.diff(np.eye(5), axis=0)])
    expected = np.kron(rows @ (np.eye(5) + 1 / KAPPA) @ rows.T, PSI / (NU - 4))
    i, j = np.triu_indices(15)
    assert_mean((centred[:, i] * centred[:, j])[None], expected[i, j])
    again = kernel.stats(kernel.points(redrawn.reshape(-1, 3)), labels)
    assert kernel.log_marginal_of_stats(sums) == pytest.approx(kernel.log_marginal_of_stats(again))


def test_a_fit_mixes_over_a_column_never_measured_and_gives_an_empty_row_no_cluster():
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.normal(size=(241, 2)), columns=["a", "b"])
    table["a"] += np.repeat([0, 30, -30], [90, 80, 71])
    table.loc[:89, "b"] = table.loc[240] = np.nan
    kernel = bnp.kernels.MvNormal([0, 0], 0.01, 10, 7 * np.eye(2))
    with pm.Model():
        bnp.Mixture("y", bnp.DirichletProcess(0.01), kernel, observed=table)
        idata = sample(500)
        gap, summary = bnp.impute(idata)["b"].values[..., 0], bnp.cluster(idata).summary()
    assert az.ess(gap) > 500
    scale = np.sqrt(7 * (1 + 1 / 0.01 + table["a"][0] ** 2 / 7) / 10)
    assert_mean(gap[..., None] < stats.t(10, 0, scale).ppf(LEVELS), LEVELS)
    assert summary["size"].tolist() == [91, 80, 70]
