"""Sums over every set partition of a few items."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from pymc_bnp.kernels.base import Kernel
from pymc_bnp.priors import Prior, ProductPartition
from pymc_bnp.priors.partitions import set_partitions, subsets
from pymc_bnp.tables import read_table


class ExactMixture:
    """The posterior of a conjugate mixture, summed over all partitions. See ``exact_mixture``.

    Attributes
    ----------
    log_evidence : float
        The log marginal likelihood.
    partitions, probabilities : ndarray
        Every partition's labels, and its posterior probability.
    mode : ndarray
        The labels of the most probable partition.
    n_clusters_pmf : DataArray
        The law of the number of clusters, from 1.
    similarity : DataArray
        The probability that each two rows share a cluster.
    """

    def __init__(self, prior: Prior, kernel: Kernel, y: Any) -> None:
        self._table = read_table(y, "y")
        n = len(self._table.values)
        self.partitions = set_partitions(n)
        self.prior, self.kernel = prior, kernel.scaled_to(self._table)
        if symbolic := [*prior.symbolic, *self.kernel.symbolic]:
            raise TypeError(f"Enumeration needs numbers, not variables, for {', '.join(symbolic)}.")

        # A block is known by its bits. Its statistics are found once, for all its partitions.
        self._members = subsets(n)
        self._points = self.kernel.given(*self.kernel.row_inputs).points(self._table.values)
        self._stats = [self._stats_of(members) for members in self._members[1:]]
        self._blocks = np.zeros((n, len(self.partitions)), dtype=np.int16)
        for item, labels in enumerate(self.partitions.T):
            self._blocks[labels, np.arange(len(labels))] += 1 << item
        self._sizes = self._members.sum(axis=1)
        codes = self._sum_over_blocks((n + 1) ** self._sizes)
        _, first, self._profile = np.unique(codes, return_index=True, return_inverse=True)
        self._profiles = self._sizes[self._blocks[:, first].T]

        log_marginals = np.r_[0, [self.kernel.log_marginal_of_stats(s) for s in self._stats]]
        log_joint = self._log_priors() + self._sum_over_blocks(log_marginals)
        self.log_evidence = float(special.logsumexp(log_joint))
        self.probabilities = np.exp(log_joint - self.log_evidence)
        self.mode = self.partitions[log_joint.argmax()].astype(int)
        self.n_clusters_pmf = xr.DataArray(
            np.bincount(self.partitions.max(axis=1), self.probabilities),
            coords={"n_clusters": np.arange(1, n + 1)},
        )
        is_block = sum(np.bincount(blocks, self.probabilities, 2**n) for blocks in self._blocks)
        index = self._table.index.to_numpy()
        self.similarity = xr.DataArray(
            self._members.T * is_block @ self._members,
            coords={"observation": index, "other_observation": index},
        )

    def __repr__(self) -> str:
        n = self.partitions.shape[1]
        return f"ExactMixture({self.prior}, {n} rows, log_evidence={self.log_evidence:.6g})"

    def _stats_of(self, members: np.ndarray) -> np.ndarray:
        points = self._points.select(np.flatnonzero(members))
        return self.kernel.stats(points, np.zeros(len(points), dtype=int))

    def _sum_over_blocks(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(sum(values[blocks] for blocks in self._blocks))

    def _log_priors(self) -> np.ndarray:
        prior = self.prior
        if not isinstance(prior, ProductPartition):
            return np.array([prior.log_eppf(sizes) for sizes in self._profiles])[self._profile]
        cohesions = [prior.log_cohesion(np.flatnonzero(members)) for members in self._members[1:]]
        log_weights = self._sum_over_blocks(np.r_[0, cohesions])
        if log_weights.max() == -np.inf:
            raise ValueError("The cohesion gives no weight to any partition of these rows.")
        return log_weights - special.logsumexp(log_weights)

    def density(self, at: Any) -> xr.DataArray:
        """Return the posterior predictive density at these points, a new cluster included."""
        return self._density(at, *self._rule())

    def _rule(self) -> tuple[np.ndarray, float]:
        """Return the chances that the next row joins each set of rows, and that it is alone."""
        rules = np.zeros((len(self._profiles), len(self._blocks) + 1))
        for profile in np.flatnonzero(np.bincount(self._profile, self.probabilities)):
            rules[profile] = self.prior.predictive(self._profiles[profile])

        by_size = np.zeros_like(rules)
        np.put_along_axis(by_size, self._profiles, rules[:, :-1], axis=1)
        weights = np.zeros(len(self._members))
        for blocks in self._blocks:
            joins = self.probabilities * by_size[self._profile, self._sizes[blocks]]
            weights += np.bincount(blocks, joins, len(weights))
        return weights, self.probabilities @ rules[self._profile, -1]

    def _density(self, at: Any, weights: np.ndarray, new: float) -> xr.DataArray:
        if self.kernel.row_inputs:
            raise ValueError("The density of a kernel with covariates is not enumerated.")
        table = read_table(at, "at", like=self._table)
        self.kernel.check(table)
        points = self.kernel.points(table.values)
        density = new * np.exp(self.kernel.log_predictive(points))
        for weight, stats in zip(weights[1:], self._stats, strict=True):
            density += weight * np.exp(self.kernel.log_predictive(points, stats[0]))
        where = table.values[:, 0] if len(table.columns) == 1 else table.index.to_numpy()
        return xr.DataArray(density, coords={"point": where}, name="density")
