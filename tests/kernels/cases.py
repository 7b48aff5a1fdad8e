"""Each kernel on a few rows, beside its textbook mathematics written with SciPy.

One cluster's marginal likelihood is found by Bayes' identity at a point:
marginal = prior * likelihood / posterior.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pymc_bnp import kernels

NAN = np.nan


def gamma_poisson(alpha, beta, y, exposure=1.0):
    exposure = np.broadcast_to(exposure, y.shape)[~np.isnan(y)]
    y, rate = y[~np.isnan(y)], 1.7
    prior = stats.gamma.logpdf(rate, alpha, scale=1 / beta)
    posterior = stats.gamma.logpdf(rate, alpha + y.sum(), scale=1 / (beta + exposure.sum()))
    return prior + stats.poisson.logpmf(y, rate * exposure).sum() - posterior


def gamma_exponential(alpha, beta, y):
    y, rate = y[~np.isnan(y)], 0.6
    prior = stats.gamma.logpdf(rate, alpha, scale=1 / beta)
    posterior = stats.gamma.logpdf(rate, alpha + len(y), scale=1 / (beta + y.sum()))
    return prior + stats.expon.logpdf(y, scale=1 / rate).sum() - posterior


def dirichlet_multinomial(alpha, counts):
    counts = counts[~np.isnan(counts).any(axis=1)]
    p = np.full(len(alpha), 1 / len(alpha))
    likelihood = sum(stats.multinomial.logpmf(row, row.sum(), p) for row in counts)
    posterior = stats.dirichlet.logpdf(p, alpha + counts.sum(axis=0))
    return stats.dirichlet.logpdf(p, alpha) + likelihood - posterior


def beta_binomial(alpha, beta, y, n=1):
    return dirichlet_multinomial(np.array([alpha, beta]), np.column_stack([y, n - y]))


def dirichlet_categorical(alpha, y):
    return dirichlet_multinomial(np.array(alpha), np.eye(len(alpha))[y[~np.isnan(y)].astype(int)])


def regression(mu, kappa, a, b, x, y):
    x, y = x[~np.isnan(y)], y[~np.isnan(y)]
    new_kappa = kappa + x.T @ x
    new_mu = np.linalg.solve(new_kappa, kappa @ mu + x.T @ y)
    new_b = b + (y @ y + mu @ kappa @ mu - new_mu @ new_kappa @ new_mu) / 2
    beta, variance = np.full(len(mu), 0.3), 0.8

    def log_density(mu, kappa, a, b):
        normal = stats.multivariate_normal.logpdf(beta, mu, variance * np.linalg.inv(kappa))
        return normal + stats.invgamma.logpdf(variance, a, scale=b)

    likelihood = stats.norm.logpdf(y, x @ beta, variance**0.5).sum()
    posterior = log_density(new_mu, new_kappa, a + len(y) / 2, new_b)
    return log_density(mu, kappa, a, b) + likelihood - posterior


def normal(mu, kappa, a, b, y):
    return regression(np.array([mu]), np.array([[kappa]]), a, b, np.ones((len(y), 1)), y)


def normal_location(sigma, mu, mu_sigma, y):
    y = y[~np.isnan(y)]
    covariance = sigma**2 * np.eye(len(y)) + mu_sigma**2
    return stats.multivariate_normal.logpdf(y, np.full(len(y), mu), covariance) if len(y) else 0.0


def wishart_update(mu, kappa, nu, psi, y):
    total = kappa + len(y)
    new_mu = (kappa * mu + y.sum(axis=0)) / total
    new_psi = psi + y.T @ y + kappa * np.outer(mu, mu) - total * np.outer(new_mu, new_mu)
    return new_mu, total, nu + len(y), new_psi


def wishart(mu, kappa, nu, psi, y):
    mean, covariance = np.zeros(len(mu)), np.eye(len(mu))

    def log_density(mu, kappa, nu, psi):
        normal = stats.multivariate_normal.logpdf(mean, mu, covariance / kappa)
        return normal + stats.invwishart.logpdf(covariance, nu, psi)

    prior, posterior = (mu, kappa, nu, psi), wishart_update(mu, kappa, nu, psi, y)
    return log_density(*prior) + stats.norm.logpdf(y).sum() - log_density(*posterior)


def wishart_with_gaps(mu, kappa, nu, psi, y, first):
    """For two columns, of which ``first`` is known wherever the other is.

    The law then factors into that of one column, and the regression of the other on it.
    """
    y, other = y[~np.isnan(y[:, first])], 1 - first
    slope = psi[0, 1] / psi[first, first]
    x = np.column_stack([np.ones(len(y)), y[:, first] - mu[first]])
    prior = np.array([mu[other], slope]), np.diag([kappa, psi[first, first]])
    given = regression(*prior, nu / 2, (psi[other, other] - slope * psi[0, 1]) / 2, x, y[:, other])
    return given + normal(mu[first], kappa, (nu - 1) / 2, psi[first, first] / 2, y[:, first])


@dataclass
class Case:
    kernel: kernels.Kernel
    y: Any
    log_marginal: Any
    """Of the rows at some positions."""

    def scaled(self):
        kernel = self.kernel.scaled_to(self.y)
        return kernel.given(*kernel.row_inputs)


COUNTS = np.array([[0, 3], [1, NAN], [7, 0], [9, 1], [NAN, NAN], [4, 2]])
EXPOSURE = np.array([0.5, 1, 2, 3, 1, 0.2])
TRIALS = np.array([3, 4, 9, 9, 5, 20])
TIMES = np.array([[0.1, 3], [0.4, NAN], [7, 0.2], [9, 1], [NAN, NAN], [2, 2]])
FLAGS = np.array([[0, 1, 1], [0, 1, NAN], [1, 0, 0], [1, 0, 1], [NAN, 0, 0], [0, 0, 1]])
CODES = np.array([[0, 1], [0, NAN], [2, 0], [2, 0], [NAN, 1], [1, 1]])
WORDS = np.array([[3, 0, 1], [5, 1, 0], [0, 4, 4], [NAN] * 3, [0, 2, 1], [1, 1, 1]])
X = np.array([[-1, 0.3], [0, 1], [1, 0], [2, 0.5], [0.5, 2], [-2, 1]])
RESPONSE = np.array([-1.1, 0.2, 0.9, -1.8, NAN, 2.2])
CLOUD = np.array([[0, 0.2, 1], [0.4, 0.1, 1], [2, 2, 0], [2.5, 1.7, 0], [1, 1, 1], [-1, 0, 3]])
PAIRS = np.array([[0, 0.2], [0.4, NAN], [2, 2.2], [2.5, 1.7], [NAN, NAN], [1, NAN]])

PSI = np.array([[1, 0.3, 0], [0.3, 0.5, -0.2], [0, -0.2, 0.8]])
WISHART_3 = np.array([0.5, 1, 0]), 0.3, 5.0, PSI
WISHART_2 = np.array([0.5, 1]), 0.3, 7.0, 3 * PSI[:2, :2]
LINE = np.array([0.2, 0, -0.1]), PSI, 3.0, 0.7

TABLE = pd.DataFrame(
    {
        "colour": pd.Categorical.from_codes([0, 0, 2, 2, -1, 1], ["red", "green", "blue"]),
        "u": PAIRS[:, 0],
        "member": pd.array([True, None, False, False, None, True]),
        "v": PAIRS[:, 1],
    }
)
TABLE_KERNEL = kernels.Product(
    {
        ("u", "v"): kernels.MvNormal(*WISHART_2),
        "member": kernels.Bernoulli(0.5, 1.5),
        "colour": kernels.Categorical([0.5, 1, 2]),
    }
)


def _log_normal(rows):
    logs = np.log(TIMES[rows])
    return normal(0, 0.2, 3, 1, logs[:, 0]) + normal(1, 0.2, 3, 1, logs[:, 1]) - np.nansum(logs)


def _table(rows):
    flags = TABLE["member"].to_numpy(float, na_value=NAN)[rows]
    discrete = beta_binomial(0.5, 1.5, flags) + dirichlet_categorical([0.5, 1, 2], CODES[rows, 0])
    return discrete + wishart_with_gaps(*WISHART_2, PAIRS[rows], 0)


CLOSED = {
    "normal": Case(
        kernels.Normal(0, 0.2, 3, 1), RESPONSE, lambda rows: normal(0, 0.2, 3, 1, RESPONSE[rows])
    ),
    "location": Case(
        kernels.NormalLocation(0.5, 0, 2),
        RESPONSE,
        lambda rows: normal_location(0.5, 0, 2, RESPONSE[rows]),
    ),
    "poisson": Case(
        kernels.Poisson([1, 2], 0.3),
        COUNTS,
        lambda rows: (
            gamma_poisson(1, 0.3, COUNTS[rows, 0]) + gamma_poisson(2, 0.3, COUNTS[rows, 1])
        ),
    ),
    "exposure": Case(
        kernels.Poisson(1.5, 0.3, exposure=EXPOSURE),
        COUNTS[:, 0],
        lambda rows: gamma_poisson(1.5, 0.3, COUNTS[rows, 0], EXPOSURE[rows]),
    ),
    "exponential": Case(
        kernels.Exponential(3, [1, 2]),
        TIMES,
        lambda rows: sum(gamma_exponential(3, j + 1, TIMES[rows, j]) for j in range(2)),
    ),
    "log-normal": Case(kernels.LogNormal([0, 1], 0.2, 3, 1), TIMES, _log_normal),
    "diagonal": Case(
        kernels.DiagonalNormal(1, 0.2, 3, [1, 2]),
        TIMES,
        lambda rows: sum(normal(1, 0.2, 3, j + 1, TIMES[rows, j]) for j in range(2)),
    ),
    "bernoulli": Case(
        kernels.Bernoulli(0.5, [1, 2, 3]),
        FLAGS,
        lambda rows: sum(beta_binomial(0.5, j + 1, FLAGS[rows, j]) for j in range(3)),
    ),
    "binomial": Case(
        kernels.Binomial(0.7, 2, n=TRIALS),
        COUNTS,
        lambda rows: sum(beta_binomial(0.7, 2, COUNTS[rows, j], TRIALS[rows]) for j in range(2)),
    ),
    "categorical": Case(
        kernels.Categorical([0.5, 1, 2, 0.3, 0.6]),
        CODES,
        lambda rows: (
            dirichlet_categorical([0.5, 1, 2], CODES[rows, 0])
            + dirichlet_categorical([0.3, 0.6], CODES[rows, 1])
        ),
    ),
    "multinomial": Case(
        kernels.Multinomial([0.5, 1, 2]),
        WORDS,
        lambda rows: dirichlet_multinomial(np.array([0.5, 1, 2]), WORDS[rows]),
    ),
    "regression": Case(
        kernels.LinearRegression(X, *LINE),
        RESPONSE,
        lambda rows: regression(*LINE, np.column_stack([np.ones(6), X])[rows], RESPONSE[rows]),
    ),
    "mv-normal": Case(
        kernels.MvNormal(*WISHART_3), CLOUD, lambda rows: wishart(*WISHART_3, CLOUD[rows])
    ),
}
"""Those whose statistics take their gaps."""

FILLED = {
    "second-missing": Case(
        kernels.MvNormal(*WISHART_2),
        PAIRS,
        lambda rows: wishart_with_gaps(*WISHART_2, PAIRS[rows], 0),
    ),
    "first-missing": Case(
        kernels.MvNormal(*WISHART_2),
        PAIRS[:, ::-1],
        lambda rows: wishart_with_gaps(*WISHART_2, PAIRS[rows, ::-1], 1),
    ),
    "table": Case(TABLE_KERNEL, TABLE, _table),
}
"""Those whose gaps the sampler draws."""
