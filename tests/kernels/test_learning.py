"""What a Mixture learns of a kernel's left-out parameters, against enumeration and quadrature."""

import itertools
from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_bnp as bnp
from pymc_bnp import kernels
from pymc_bnp.kernels import independent
from pymc_bnp.samplers.allocation import allocation_of
from pymc_bnp.samplers.conjugate.selection import column_log_marginals
from pymc_bnp.steps.mixture_start import MixtureState, open_chain
from tests.mixture.fitting import sample
from tests.monte_carlo import assert_mean

PRIOR = bnp.DirichletProcess(1.0)
Y = np.array([-2.1, -1.7, 0.2, 3.9, 4.6])
X = np.array([0.5, -1.0, 0.1, 1.2, -0.6])
COUNTS = np.array([[0, 7], [1, 9], [2, 0], [12, 1], [15, 2]])
ANSWERS = np.array([[1, 1, 0], [1, 1, 1], [1, 1, 0], [0, 0, 1], [0, 0, 0], [0, 0, 1]], bool)


def nodes(law, count):
    """Return Gauss-Legendre nodes and log weights for the prior of a factor's logarithm."""
    mean, sd, limit = law
    points, weights = np.polynomial.legendre.leggauss(count)
    low, high = mean - 5 * sd, min(mean + 5 * sd, limit)
    points = low + (high - low) * (points + 1) / 2
    return points, np.log(weights) + stats.norm(mean, sd).logpdf(points)


def with_values(kernel, values):
    """Return the plain kernel whose factors, named as the model shows them, have these values."""
    values = dict(zip(kernel.hyperprior.names, values, strict=True))

    def evaluate(learned):
        return sum(known * np.prod([values[f.name] for f in fs]) for known, fs in learned.terms)

    return replace(kernel, **{name: evaluate(each) for name, each in kernel.learned.items()})


@pytest.mark.parametrize(
    ("kernel", "y", "algorithm"),
    [
        (kernels.Normal(a=2, b=0.3), Y, "auto"),
        (kernels.Normal(kappa=0.1, a=2), Y, "escobar-west"),
        (kernels.Normal(kappa=0.1), Y, "auto"),
        (kernels.MvNormal(nu=5), np.c_[Y, X], "auto"),
    ],
    ids=["cut-off", "kept-atoms", "two-factors", "matrix"],
)
def test_factors_and_partition_match_quadrature(kernel, y, algorithm):
    with pm.Model():
        bnp.Mixture("y", PRIOR, kernel, observed=y)
        posterior = sample(2500, step=bnp.MacEachern(algorithm=algorithm)).posterior
    scaled = kernel.scaled_to(y)
    names = scaled.hyperprior.names
    axes = [
        np.transpose(nodes(law, 90 if len(names) == 1 else 32)) for law in scaled.hyperprior.laws
    ]
    logs, log_weights = np.array(list(itertools.product(*axes))).transpose(2, 0, 1)
    fits = [bnp.exact_mixture(PRIOR, with_values(scaled, np.exp(each)), y) for each in logs]
    weights = special.softmax(log_weights.sum(axis=1) + [fit.log_evidence for fit in fits])
    drawn = np.log(np.stack([posterior[f"y_{name}"] for name in names], axis=-1))
    assert_mean(drawn, weights @ logs)
    assert_mean(drawn**2, weights @ logs**2)
    counts = posterior["y_n_clusters"].values[..., None] == np.arange(1, 6)
    assert_mean(counts, weights @ [fit.n_clusters_pmf for fit in fits])


def test_factors_given_the_partition_match_quadrature():
    """On its own the update is so quick that a slight fault shows."""
    kernel, labels = kernels.Normal(kappa=0.1).scaled_to(Y), np.array([0, 0, 1, 2, 2])
    rng = np.random.default_rng(1)
    allocation = allocation_of(PRIOR, np.bincount(labels), 8, rng)
    *_, learner = open_chain(
        MixtureState(labels), kernel, kernel.points(Y[:, None]), allocation, rng
    )
    drawn = np.log([learner.update() or learner.values.copy() for _ in range(300_000)])
    axes = [np.transpose(nodes(law, 32)) for law in kernel.hyperprior.laws]
    logs, log_weights = np.array(list(itertools.product(*axes))).transpose(2, 0, 1)
    fixed = [with_values(kernel, np.exp(each)) for each in logs]
    evidence = [sum(each.log_marginal(Y[labels == j]) for j in range(3)) for each in fixed]
    weights = special.softmax(log_weights.sum(axis=1) + evidence)
    centre = weights @ logs
    assert_mean(drawn.reshape(2, -1, 2), centre)
    assert_mean((drawn - centre).reshape(2, -1, 2) ** 2, weights @ (logs - centre) ** 2)


def test_a_pymc_variable_and_a_learned_factor_feel_each_other():
    with pm.Model():
        bnp.Mixture("y", PRIOR, kernels.Normal(mu=pm.Normal("mu", 6, 2), a=2, b=0.3), observed=Y)
        posterior = sample(1500).posterior
    [law] = kernels.Normal(a=2, b=0.3).scaled_to(Y).hyperprior.laws
    axes = np.transpose(nodes((6, 2, np.inf), 20)), np.transpose(nodes(law, 20))
    points, log_weights = np.array(list(itertools.product(*axes))).transpose(2, 0, 1)
    plain = (kernels.Normal(mu, np.exp(log_kappa), 2, 0.3) for mu, log_kappa in points)
    evidence = [bnp.exact_mixture(PRIOR, kernel, Y).log_evidence for kernel in plain]
    drawn = np.stack([posterior["mu"], np.log(posterior["y_overlap"])], axis=-1)
    assert_mean(drawn, special.softmax(log_weights.sum(axis=1) + evidence) @ points)


@pytest.mark.parametrize(
    ("kernel", "y"),
    [
        (kernels.Normal(), Y),
        (kernels.NormalLocation(), Y),
        (kernels.MvNormal(), np.c_[Y, X, X * Y]),
        (kernels.DiagonalNormal(), np.c_[Y, X]),
        (kernels.LinearRegression(np.c_[X, X**2]), Y),
        (kernels.Poisson(), COUNTS),
        (kernels.Exponential(), COUNTS + 0.5),
        (kernels.Binomial(n=20), COUNTS),
        (kernels.Multinomial(), COUNTS),
        (kernels.Categorical(), COUNTS % 3),
    ],
    ids=lambda each: type(each).__name__,
)
def test_every_kernel_learns_what_its_parameters_say(kernel, y):
    scaled = kernel.scaled_to(y)
    values = scaled.hyperprior.draw(np.random.default_rng(0))
    hyper = scaled.hyperprior.hyper_at(values, scaled.hyper)
    assert not np.allclose(hyper, scaled.hyper)
    np.testing.assert_allclose(hyper, with_values(scaled, values).hyper, atol=1e-12)
    assert not scaled.scaled_to(y).hyperprior.names


def test_the_parts_of_a_product_learn_apart():
    parts = {0: kernels.Normal(), 1: kernels.Poisson(), 2: kernels.Normal(kappa=1, a=2)}
    product = kernels.Product(parts).scaled_to(np.c_[Y, COUNTS[:, 0], X])
    assert {"0_scale", "2_scale", "overlap", "rate_alikeness"} < set(product.hyperprior.names)
    values = product.hyperprior.draw(np.random.default_rng(0))
    learned = product.with_hyper(product.hyperprior.hyper_at(values, product.hyper))
    shares = np.split(values, [3, 5])
    for before, after, own in zip(product.kernels, learned.kernels, shares, strict=True):
        np.testing.assert_allclose(after.hyper, with_values(before, own).hyper)


def test_prior_draws_follow_the_learned_factors():
    with pm.Model():
        bnp.Mixture(
            "y",
            bnp.DirichletProcess(1e-9),
            kernels.NormalLocation(),
            observed=np.arange(400) ** 1.1,
        )
        idata = pm.sample_prior_predictive(300, random_seed=1)
    scale = np.log(idata.prior["y_scale"].values[0])
    assert stats.kstest(scale, stats.norm(0, 1.5).cdf).pvalue > 1e-4
    assert (
        np.corrcoef(scale, np.log(idata.prior_predictive["y"].values[0].std(axis=1)))[0, 1] > 0.98
    )


def test_a_wide_part_works_beside_a_pymc_variable():
    rng = np.random.default_rng(0)
    table = {"x": rng.normal(9 * (np.arange(600) % 2))} | dict(
        enumerate(rng.random((12, 600)) < 0.5)
    )
    with pm.Model():
        bnp.Mixture(
            "y", kernel=kernels.Product({"x": kernels.Normal(pm.Normal("m", 4))}), observed=table
        )
        assert pm.sample_prior_predictive(3, random_seed=1).prior["y_relevance"].size == 3
        assert bnp.relevance(sample(100, chains=1)).mean() < 0.5


def test_relevance_matches_enumeration(monkeypatch):
    monkeypatch.setattr(independent, "FEWEST_COLUMNS_TO_SELECT", 3)
    with pm.Model():
        bnp.Mixture("y", PRIOR, observed=ANSWERS)
        idata = sample(3000)
        chances = [bnp.relevance(idata.isel(draw=slice(s, s + 100))) for s in range(0, 3000, 100)]

    def evidence(rows, weight):
        return special.betaln(weight + rows.sum(0), weight + (~rows).sum(0)) - special.betaln(
            weight, weight
        )

    [law] = kernels.Bernoulli().scaled_to(ANSWERS).hyperprior.laws
    logs, log_weights = nodes(law, 40)
    choices = np.array(list(itertools.product([0, 1], repeat=3)))
    n_relevant, cells, terms = choices.sum(axis=1), [], []
    for labels in map(np.asarray, bnp.set_partitions(6)):
        apart = sum(evidence(ANSWERS[labels == k], np.exp(logs)[:, None]) for k in set(labels))
        columns = apart @ choices.T + (1 - choices) @ evidence(ANSWERS, 1.0)
        columns += special.betaln(1 + n_relevant, 4 - n_relevant)
        terms.append(PRIOR.log_prob(labels) + special.logsumexp(columns.T + log_weights, axis=1))
        cells.append(len(set(labels)))
    weights = special.softmax(terms)
    assert_mean(np.array(chances)[None], weights[np.array(cells) > 1].sum(axis=0) @ choices)
    assert_mean(idata.posterior["y_relevance"], weights.sum(axis=0) @ (1 + n_relevant) / 5)
    assert_mean(idata.posterior["y_n_clusters"], weights.sum(axis=1) @ cells)


@pytest.mark.parametrize(
    ("kernel", "y"),
    [
        (kernels.DiagonalNormal(), np.c_[Y, 1e6 * X]),
        (kernels.Poisson(), COUNTS),
        (kernels.Binomial(n=20), COUNTS),
        (kernels.Categorical(), COUNTS % [2, 4]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_an_irrelevant_column_has_one_atom_and_no_say(kernel, y):
    scaled, rng = kernel.scaled_to(y), np.random.default_rng(0)
    points = scaled.points(y * 1.0)
    pooled, apart = (
        scaled.stats(points, labels) for labels in (np.zeros(5, int), np.arange(5) % 2)
    )
    by_column = column_log_marginals(scaled.family, scaled.hyper, apart, scaled.column_edges)
    assert by_column.sum() + pooled[0, -1] == pytest.approx(scaled.log_marginal_of_stats(apart))

    atoms = scaled.draw_atoms(pooled, rng)
    pinned = scaled.with_hyper(scaled.pinned(atoms[0]))
    likelihood = scaled.log_densities(atoms, points).sum()
    for clusters in pooled, apart:
        assert pinned.log_marginal_of_stats(clusters) == pytest.approx(likelihood, abs=1e-4)
    weights = scaled.base_weights(np.stack([scaled.hyper, pinned.hyper]))
    np.testing.assert_array_equal(weights > independent.PINNED / 2, [[False] * 2, [True] * 2])
