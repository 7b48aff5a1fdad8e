"""Sums over the seatings of a Chinese restaurant franchise, whose groups are fixed."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import reduce

import numpy as np
from scipy.special import gammaln, logsumexp

from pymc_bnp.arguments import check_reach
from pymc_bnp.priors.gibbs import Gibbs
from pymc_bnp.priors.partitions import set_partitions
from pymc_bnp.priors.pitman_yor import PitmanYorFamily
from pymc_bnp.priors.special import log_stirling

Array = np.ndarray

MAX_CLUSTERED_GROUPS = 8
"""Eight groups have 4,140 partitions."""
MAX_ROWS = 10_000
"""For the probability of labels, whose cost is quadratic under a Dirichlet ``within``."""
MAX_CELLS = 10**7
"""Under any other, there is a term for each number of tables of each group and cluster."""
UNDERFLOW = 1e-300


def group_partitions(across: Gibbs | None, n_groups: int) -> tuple[Array, Array]:
    """Return the ways to put the groups in restaurants, and the log probability of each."""
    if across is None:
        return np.arange(n_groups)[None], np.zeros(1)
    if n_groups > MAX_CLUSTERED_GROUPS:
        raise ValueError(
            f"With across, this sums over the partitions of the groups, which is out of reach for "
            f"{n_groups} of them: the limit is {MAX_CLUSTERED_GROUPS}. Use sample_partition."
        )
    blocks = set_partitions(n_groups).astype(np.int64)
    return blocks, log_eppfs(across, counts_by_row(blocks))


def counts_by_row(labels: Array) -> Array:
    """Return (partition, block) sizes, which end in zeros."""
    return (labels[:, None, :] == np.arange(labels.shape[1])[:, None]).sum(axis=2)


def log_eppfs(prior: Gibbs, sizes: Array) -> Array:
    """Return the log EPPF of each row of (partition, block) sizes, which may be 0."""
    totals, counts = sizes.sum(axis=1), np.count_nonzero(sizes, axis=1)
    return _log_v(prior, totals, counts) + _log_cohesions(prior, sizes).sum(axis=1)


def _log_v(prior: Gibbs, n: Array, k: Array) -> Array:
    """Return log V(n, k) element by element, and 0 for no items."""
    n, k = np.broadcast_arrays(n, k)
    log_v = np.zeros(n.shape)
    for total in np.unique(n[n > 0]).tolist():
        distinct, which = np.unique(k[n == total], return_inverse=True)
        log_v[n == total] = prior._log_v(total, distinct)[which]
    return log_v


def _log_cohesions(prior: Gibbs, sizes: Array) -> Array:
    return gammaln(np.maximum(sizes, 1) - prior.discount) - gammaln(1 - prior.discount)


# The number of clusters


def n_tables_pmf(within: Gibbs, across: Gibbs | None, group_sizes: Array) -> Array:
    """Return the probabilities of 0, 1, ... tables in all, as far as they do not underflow."""
    chances: Counter[tuple[int, ...]] = Counter()
    for blocks, log_prob in zip(*group_partitions(across, len(group_sizes)), strict=True):
        sizes = np.sort(np.bincount(blocks, group_sizes)).astype(int)
        chances[tuple(sizes.tolist())] += np.exp(log_prob)
    needed = set().union(*chances)
    laws = {n: law for n, law in enumerate(_laws(within, max(needed)), 1) if n in needed}
    pmf = np.zeros(group_sizes.sum() + 1)
    for restaurants, chance in chances.items():
        fewest, total = len(restaurants), np.ones(1)
        for size in restaurants:
            total = np.convolve(total, laws[size])
            first, last = np.flatnonzero(total > UNDERFLOW)[[0, -1]]
            fewest, total = fewest + first, total[first : last + 1]
        pmf[fewest : fewest + len(total)] += chance * total
    return np.trim_zeros(pmf, "b")


def n_clusters_pmf(shared: Gibbs, tables_pmf: Array, most: int) -> Array:
    """Return the probabilities of 1 to ``most`` clusters, given the law of the number of tables."""
    pmf = np.zeros(most)
    for chance, law in zip(tables_pmf[1:], _laws(shared, len(tables_pmf) - 1), strict=True):
        pmf[: len(law)] += chance * law[:most]
    return pmf


def _laws(prior: Gibbs, n: int) -> Iterator[Array]:
    """Yield the law of the number of blocks, from 1 on, among 1, 2, ..., n items."""
    pmf, stride = np.ones(1), 256
    yield pmf
    for start in range(1, n, stride):
        stop, pmf = min(start + stride, n), pmf[: np.flatnonzero(pmf > UNDERFLOW)[-1] + 1]
        reachable = np.arange(1, len(pmf) + stop - start + 1)
        for log_chance in prior._log_opening_chances(start, stop, reachable):
            opened, pmf = pmf * np.exp(log_chance), np.append(-pmf * np.expm1(log_chance), 0.0)
            pmf[1:] += opened
            yield pmf


# The probability of labels


def log_prob_counts(
    shared: Gibbs, within: PitmanYorFamily, across: Gibbs | None, counts: Array
) -> float:
    """Return the log probability of a partition with these (group, cluster) counts."""
    check_reach(int(counts.sum()), MAX_ROWS, "Under a Hierarchical, the probability of labels")
    total = _sum_by_convolution if within.discount == 0 else _sum_term_by_term
    terms = []
    for blocks, log_prob in zip(*group_partitions(across, len(counts)), strict=True):
        merged = np.zeros((blocks.max() + 1, counts.shape[1]), np.int64)
        np.add.at(merged, blocks, counts)
        terms.append(log_prob + total(shared, within, merged))
    return float(logsumexp(terms))


def _sum_by_convolution(shared: Gibbs, within: PitmanYorFamily, counts: Array) -> float:
    """In a Dirichlet process each table costs the same factor, whatever its restaurant."""
    log_first = _log_v(within, counts.sum(axis=1), np.ones(1, int)).sum()
    of_clusters = []
    for column in counts.T:
        ways = [log_stirling(count - 1, 0.0, 1, 1) for count in column[column > 0].tolist()]
        tables = np.arange(len(ways), column.sum() + 1)
        of_clusters.append(reduce(_log_convolve, ways) + _log_cohesions(shared, tables))
    tables = np.arange(np.count_nonzero(counts), counts.sum() + 1)
    further = (tables - len(counts)) * math.log(within.concentration)
    log_v = _log_v(shared, tables, np.array(counts.shape[1]))
    return log_first + logsumexp(reduce(_log_convolve, of_clusters) + further + log_v)


def _log_convolve(a: Array, b: Array) -> Array:
    short, long = sorted([a, b], key=len)
    out = np.full(len(a) + len(b) - 1, -np.inf)
    for start, value in enumerate(short.tolist()):
        window = out[start : start + len(long)]
        np.logaddexp(window, long + value, out=window)
    return out


def _sum_term_by_term(shared: Gibbs, within: Gibbs, counts: Array) -> float:
    n_terms = math.prod(counts[counts > 0].tolist())
    if n_terms * sum(counts.shape) > MAX_CELLS:
        raise ValueError(
            "Unless within is a Dirichlet process, the probability of labels is a sum over the "
            "numbers of tables of each group and cluster, which is out of reach for so many rows."
        )
    in_restaurants, of_clusters = (np.zeros((n_terms, size), np.int64) for size in counts.shape)
    terms, rest = np.zeros(n_terms), np.arange(n_terms)
    for restaurant, cluster in np.argwhere(counts):
        rest, further = np.divmod(rest, counts[restaurant, cluster])
        terms += log_stirling(counts[restaurant, cluster] - 1, within.discount, 1, 1)[further]
        in_restaurants[:, restaurant] += 1 + further
        of_clusters[:, cluster] += 1 + further
    terms += _log_v(within, counts.sum(axis=1), in_restaurants).sum(axis=1)
    return logsumexp(terms + log_eppfs(shared, of_clusters))
