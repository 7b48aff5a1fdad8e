"""Six censored rows under each kernel, with posteriors from quadrature over a cluster's atom."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import special, stats

import pymc_bnp as bnp
from pymc_bnp.priors.partitions import set_partitions

# Two exact values, two censored on the right, one on the left, and one within an interval.
LOWER = np.array([0.6, 3.0, 2.5, 6.0, np.nan, 0.8])
UPPER = np.array([0.6, 3.0, np.inf, np.inf, 0.9, 2.0])
X = np.array([-1.0, 0.5, 1.0, -0.5, 0.0, 0.0])
MU, KAPPA, A, B = 0.5, 0.4, 3.0, 0.8


def normal_nodes(n_coefficients):
    """The trapezoid rule, in the log precision and the standardised coefficients."""
    axes = [np.linspace(-7, 3.8, 37), *[np.linspace(-7, 7, 51)] * n_coefficients]
    log_precision, *standard = (each.ravel() for each in np.meshgrid(*axes))
    log_weights = A * log_precision - B * np.exp(log_precision) - sum(u**2 / 2 for u in standard)
    sigma = np.exp(-log_precision / 2)[:, None]
    coefficients = MU + np.column_stack(standard) * sigma / np.sqrt(KAPPA)
    means = coefficients @ np.array([np.ones(6), X])[:n_coefficients]
    return special.softmax(log_weights), means, sigma


def normal_laws(n_coefficients, log):
    weights, means, sigma = normal_nodes(n_coefficients)
    return weights, stats.lognorm(
        sigma, scale=np.exp(means.clip(-300, 300))
    ) if log else stats.norm(means, sigma)


def exponential_laws():
    rates = np.exp(np.linspace(-14, 4, 200))
    return special.softmax(A * np.log(rates) - 4 * rates), stats.expon(scale=1 / rates[:, None])


@dataclass
class Case:
    kernel: Any
    make_laws: Any

    @cached_property
    def nodes(self):
        """Their weights, and the (node, row) laws."""
        return self.make_laws()

    @cached_property
    def likelihood(self):
        law, lower = self.nodes[1], np.nan_to_num(LOWER, nan=-np.inf)
        return np.where(LOWER == UPPER, law.pdf(LOWER), law.sf(lower) - law.sf(UPPER))

    @cached_property
    def partitions(self):
        return np.array(set_partitions(6))

    def chances(self, prior, of_cluster=lambda members: 1.0):
        """The posterior of the partitions, with any further factor for each cluster."""

        @cache
        def evidence(members):
            own = self.likelihood[:, members].prod(axis=1)
            return self.nodes[0] @ own * of_cluster(list(members))

        chances = [
            np.exp(prior.log_prob(labels)) * np.prod(list(map(evidence, clusters(labels))))
            for labels in self.partitions
        ]
        return chances / np.sum(chances)

    def exact(self, *arguments):
        chances, labels = self.chances(*arguments), self.partitions
        return {
            "n_clusters_pmf": np.bincount(labels.max(axis=1), chances),
            "similarity": np.tensordot(chances, labels[:, None] == labels[..., None], 1),
        }

    def mean_given(self, members, values):
        """Average a function of the atom over its posterior."""
        posterior = self.nodes[0] * self.likelihood[:, members].prod(axis=1)
        return posterior @ values / posterior.sum()


def clusters(labels):
    return [tuple(np.flatnonzero(labels == k)) for k in range(labels.max() + 1)]


kernels = bnp.kernels
CASES = {
    "normal": Case(kernels.Normal(MU, KAPPA, A, B), lambda: normal_laws(1, False)),
    "log-normal": Case(kernels.LogNormal(MU, KAPPA, A, B), lambda: normal_laws(1, True)),
    "exponential": Case(kernels.Exponential(A, 4.0), exponential_laws),
    "log regression": Case(
        kernels.LinearRegression(X, MU, KAPPA, A, B, log=True), lambda: normal_laws(2, True)
    ),
}
