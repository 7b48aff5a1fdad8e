"""The default kernels' own moves, each against a law that is known exactly."""

from itertools import product

import numpy as np
import pymc as pm
from scipy import special, stats

import pymc_bnp as bnp
from pymc_bnp.kernels.conditional import Covariates, as_response
from pymc_bnp.kernels.ranks import Ranks
from pymc_bnp.samplers.conjugate.selection import selection_of
from tests.covariates.cases import sample
from tests.monte_carlo import assert_mean, assert_partitions
from tests.partition.enumeration import posterior

LABELS = np.repeat([0, 1], 6)


def scores_evidence(scores, variances, kappa=0.2, a=2.0, b=0.3):
    """Normal-inverse-gamma, with the variance of the ties added to the sum of squares."""
    n = len(scores)
    squares = scores @ scores - scores.sum() ** 2 / (kappa + n) + variances.sum()
    gammas = special.gammaln(a + n / 2) - special.gammaln(a)
    return gammas + a * np.log(b) - (a + n / 2) * np.log(b + squares / 2) - np.log1p(n / kappa) / 2


def line_evidence(x, y, is_censored):
    """A multivariate t, whose last value, if it is censored, is integrated on a grid."""
    design = np.column_stack([np.ones(len(x)), x])
    law = stats.multivariate_t(np.zeros(len(x)), (np.eye(len(x)) + design @ design.T) / 4, 6)
    if not is_censored[-1]:
        return law.logpdf(y)
    steps = np.linspace(-12, 5, 600)
    values = np.tile(y, (len(steps), 1))
    values[:, -1] += np.exp(steps)
    return np.log(np.trapezoid(law.pdf(values) * np.exp(steps), steps))


def test_censored_lines_over_ranks_match_enumeration():
    """The sweeps reflect both kinds of atom."""
    x = np.array([-1.3, -1.1, -0.2, 0.9, 0.9, 4.0])
    y, is_censored = np.array([0.4, 0.1, 2.2, -1.6, -1.2, 0.5]), np.arange(6) == 5
    plain = bnp.DirichletProcess(1.0)
    prior = bnp.CovariateDependent(x, plain, Ranks(mu=0.0, kappa=0.2, a=2.0, b=0.3))
    kernel = bnp.kernels.LinearRegression(x, mu=0, kappa=1, a=3, b=0.75)
    with pm.Model():
        bnp.Mixture("y", prior, kernel, observed=y, censored=is_censored)
        labels = bnp.labels(sample(3000))
    encoded = prior.kernel.encode(x[:, None])

    def evidence(rows):
        of_response = line_evidence(x[rows], y[rows], is_censored[rows])
        return of_response + scores_evidence(*encoded[rows].T)

    assert_partitions(labels, posterior(plain, 6, evidence))


def run_selection(kernel, points, count):
    """Return the pins of a chain that leaves the partition and the factors as they are."""
    rng, pins, share = np.random.default_rng(1), np.full(len(kernel.hyper), np.nan), 0.5
    selection = selection_of(kernel, kernel.stats(points, 0 * LABELS))
    apart, draws = kernel.stats(points, LABELS), []
    for _ in range(count):
        share = selection.update(kernel.hyper, apart, pins, share, rng)
        draws.append(pins.copy())
    return np.array(draws)


def assert_subsets(draws, log_weight):
    """Check (draw, member) choices, which share a chance with a uniform prior."""
    subsets = np.array([*product([False, True], repeat=draws.shape[1])])
    log_prior = special.betaln(1 + subsets.sum(axis=1), 1 + (~subsets).sum(axis=1))
    exact = special.softmax(log_prior + list(map(log_weight, subsets)))
    assert_mean((draws[:, None] == subsets).all(axis=2)[None], exact)


def test_the_choice_of_correlated_covariates_matches_enumeration():
    rng = np.random.default_rng(1)
    table = rng.normal(size=(12, 3)) + rng.normal(size=(12, 1)) + np.outer(LABELS, [6, 5, 4])
    covariates = Covariates.of(table, None)
    kernel, first = covariates.kernel, covariates.kernel.parameters
    columns = kernel.encode(table).reshape(12, 2, 3).T

    def evidence(column, rows):
        return scores_evidence(*column[:, rows], first["kappa"], first["a"], first["b"])

    shared = np.array([scores_evidence(*column, 2.0, 3.0, 3.0) for column in columns])
    gains = [evidence(c, LABELS == 0) + evidence(c, LABELS == 1) for c in columns] - shared

    def log_weight(chosen):
        return (
            gains[chosen].sum() + 6 * np.linalg.slogdet(kernel.correlations[chosen][:, chosen])[1]
        )

    pins = run_selection(kernel, covariates.points, 3000)
    assert_subsets(np.isnan(pins[:, kernel.column_edges[0, :-1]]), log_weight)


def test_the_choice_of_slopes_matches_enumeration():
    """With the noise known, the response is normal whichever slopes are common or vary."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(12, 2))
    y = 0.3 * x[:, 0] + 0.5 * LABELS * x[:, 1] + rng.normal(0, 0.5, 12)
    kernel = as_response(bnp.kernels.LinearRegression(x, a=1e6, b=0.25e6)).scaled_to(y)
    design = np.column_stack([np.ones(12), x - x.mean(axis=0)])

    def log_weight(chosen):
        has_common, varies = np.insert(chosen.reshape(2, 2), 0, True, axis=1)
        common = design * (has_common * kernel.mu_sds**2) @ design.T
        own = design * (varies / kernel.kappa.diagonal()) @ design.T * (LABELS[:, None] == LABELS)
        return stats.multivariate_normal.logpdf(
            y, design @ kernel.mu, common + (own + np.eye(12)) / 4
        )

    pins = run_selection(kernel, kernel.points(y[:, None]), 3000)
    has_common, varies = pins[:, kernel.mu_places] != 0, np.isnan(pins[:, kernel.kappa_places])
    assert_subsets(np.hstack([has_common[:, 1:], varies[:, 1:]]), log_weight)
