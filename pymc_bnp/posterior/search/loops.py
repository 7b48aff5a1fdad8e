r"""Compiled loops over the contingency tables between one partition and many draws.

Up to a constant and a factor, the expected loss of a partition is a sum over its clusters C of

.. math:: \text{cost}(C) = f(|C|) - \frac{2}{S} \sum_s \sum_{B \in \text{draw } s} f(|C \cap B|),

with f(m) = m log m for the variation of information and f(m) = m² for Binder's loss. Every
cluster B of every draw is a *block*, and has one column in the tables.
"""

from typing import NamedTuple

import numpy as np

from pymc_bnp._numba.jit import inlined, jit, jitable

UNPLACED = -1


class Problem(NamedTuple):
    """What stays fixed during a search. Unsigned indices spare the loops a test of sign."""

    codes: np.ndarray
    """(item, draw) labels, from 0."""
    offsets: np.ndarray
    """In draw s, item i lies in block ``offsets[s] + codes[i, s]``."""
    weights: np.ndarray
    """How many observations each item stands for."""
    mates: np.ndarray
    """The mean size of each item's block."""
    f: np.ndarray
    """f(0), ..., f(n)."""
    steps: np.ndarray
    """f(m) - f(m - 1), which halves the look-ups for a single observation."""
    tolerance: float
    """Changes of cost below this are rounding."""


class Tables(NamedTuple):
    """A partition under construction."""

    labels: np.ndarray
    sizes: np.ndarray
    overlaps: np.ndarray
    """(cluster, block) counts."""
    members: np.ndarray
    """The exclusive-or of each cluster's items, which names the item of a singleton."""


@jit
def recode(draws: np.ndarray, n_values: int) -> np.ndarray:
    """Renumber each row in order of first appearance, in place, and count its clusters."""
    n_clusters = np.zeros(len(draws), np.int64)
    seen_in = np.full(n_values, -1)
    code = np.zeros(n_values, np.int32)
    for s in range(len(draws)):
        for i in range(draws.shape[1]):
            label = draws[s, i]
            if seen_in[label] != s:
                seen_in[label] = s
                code[label] = n_clusters[s]
                n_clusters[s] += 1
            draws[s, i] = code[label]
    return n_clusters


@jit
def count_overlaps(
    codes: np.ndarray, offsets: np.ndarray, items: np.ndarray, sizes: np.ndarray, n_blocks: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (cluster, block) counts in CSR form, from the items listed cluster by cluster."""
    room = 0
    for size in sizes:
        room += min(size * len(offsets), n_blocks)
    counts, blocks = np.empty(room, np.int32), np.empty(room, np.int64)
    starts, row = np.zeros(len(sizes) + 1, np.int64), np.zeros(n_blocks, np.int32)
    for k, size in enumerate(sizes):
        stop = starts[k]
        for i in items[:size]:
            item = codes[i]
            for s in range(len(item)):
                block = offsets[s] + item[s]
                if row[block] == 0:
                    blocks[stop] = block
                    stop += 1
                row[block] += 1
        for entry in range(starts[k], stop):
            counts[entry], row[blocks[entry]] = row[blocks[entry]], 0
        starts[k + 1], items = stop, items[size:]
    return counts[: starts[-1]], blocks[: starts[-1]], starts


@jit
def average_over_blocks(codes: np.ndarray, offsets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each item, average the values of its blocks."""
    means = np.empty(len(codes))
    for i in range(len(codes)):
        item, total = codes[i], 0.0
        for s in range(len(item)):
            total += values[offsets[s] + item[s]]
        means[i] = total / len(item)
    return means


@jit
def tally_over_blocks(
    codes: np.ndarray, offsets: np.ndarray, items: np.ndarray, votes: np.ndarray, out: np.ndarray
) -> None:
    """For each of the items and each draw, add one to the column that its block votes for."""
    for i in items:
        item = codes[i]
        for s in range(len(item)):
            out[i, votes[offsets[s] + item[s]]] += 1


@jitable
def _count_equal(a: np.ndarray, b: np.ndarray) -> np.int32:
    count = np.int32(0)
    for s in range(len(a)):
        count = np.int32(count + (a[s] == b[s]))
    return count


@jit
def co_clustering(codes: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """Fill some rows of the similarity matrix up to the diagonal, and their mirror image."""
    for j in range(stop):
        for i in range(max(start, j), stop):
            out[i, j] = out[j, i] = _count_equal(codes[i], codes[j])


@inlined
def _gain(problem: Problem, tables: Tables, i: int, k: int) -> tuple[float, float]:
    """Return the cost that item i saves in cluster k, and the mean count of its mates there."""
    f, offsets, item, row = problem.f, problem.offsets, problem.codes[i], tables.overlaps[k]
    weight = problem.weights[i]
    # The tables count the item in its own cluster already.
    below = weight if tables.labels[i] == k else np.uint64(0)
    above = weight - below
    total, mates = 0.0, np.uint64(0)
    if weight == 1:
        steps = problem.steps[above:]
        for s in range(len(item)):
            count = row[offsets[s] + item[s]]
            total += steps[count]
            mates += count
    else:
        for s in range(len(item)):
            count = row[offsets[s] + item[s]]
            total += f[count + above] - f[count - below]
            mates += count
    size = tables.sizes[k]
    return 2 * total / len(item) - (f[size + above] - f[size - below]), mates / len(item)


@inlined
def _gain_beside(problem: Problem, i: int, j: int) -> tuple[float, float]:
    """Return the same for the cluster of one observation, j, by a comparison that vectorises."""
    f, weight = problem.f, problem.weights[i]
    together = _count_equal(problem.codes[i], problem.codes[j]) / problem.codes.shape[1]
    step = f[weight + np.uint64(1)] - f[1]
    return 2 * (together * step + (1 - together) * f[weight]) - step, together


@inlined
def _gain_bound(f: np.ndarray, weight: int, size: int, mates: float) -> float:
    """Bound the gain in a cluster that holds at most ``mates`` of the item's mates on average.

    The increments of f are rising and concave, so Jensen's inequality applies.
    """
    count = np.minimum(size, np.uint64(max(mates, 0.0) + 1))
    return 2 * (f[count + weight] - f[count]) - (f[size + weight] - f[size])


@inlined
def _move(problem: Problem, tables: Tables, i: int, k: int) -> None:
    offsets, item, weight = problem.offsets, problem.codes[i], problem.weights[i]
    old = tables.labels[i]
    if old != UNPLACED:
        row = tables.overlaps[old]
        for s in range(len(item)):
            row[offsets[s] + item[s]] -= weight
        tables.sizes[old] -= weight
        tables.members[old] ^= i
    if k != UNPLACED:
        row = tables.overlaps[k]
        for s in range(len(item)):
            row[offsets[s] + item[s]] += weight
        tables.sizes[k] += weight
        tables.members[k] ^= i
    tables.labels[i] = k


@jit
def assign(problem: Problem, tables: Tables, items: np.ndarray, labels: np.ndarray) -> None:
    """Move the items to the given clusters."""
    for j in range(len(items)):
        _move(problem, tables, items[j], labels[j])


@jit
def sweep(
    problem: Problem, tables: Tables, items: np.ndarray, order: np.ndarray, margins: np.ndarray
) -> tuple[int, int]:
    """Move each item in turn to the cluster where it costs least.

    ``order`` lists every cluster, the large ones first: once those account for an item's
    mates, a bound rules out the rest unseen. ``margins`` receives a lower bound on each item's
    lead over its second choice. Returns the number of moves and of passes over the draws.
    """
    f, sizes = problem.f, tables.sizes
    moves = passes = 0
    n_reached = len(order)  # past these, and at the last of them, all clusters are empty
    while n_reached > 1 and sizes[order[n_reached - 1]] == sizes[order[n_reached - 2]] == 0:
        n_reached -= 1
    for i in items:
        own, weight, mates = tables.labels[i], problem.weights[i], problem.mates[i]
        best, best_gain, second_gain = own, -np.inf, -np.inf
        if own != UNPLACED:
            best_gain, found = _gain(problem, tables, i, own)
            mates -= found
            passes += 1
        tried_empty = False
        for k in order[:n_reached]:
            if k == own or (sizes[k] == 0 and tried_empty):
                continue
            gain = _gain_bound(f, weight, sizes[k], mates)
            if sizes[k] == 0:
                tried_empty = True
            elif gain > best_gain:
                if sizes[k] == 1:
                    gain, found = _gain_beside(problem, i, tables.members[k])
                else:
                    gain, found = _gain(problem, tables, i, k)
                    passes += 1
                mates -= found
            second_gain = max(second_gain, min(gain, best_gain))
            if gain > best_gain + problem.tolerance:
                best, best_gain = k, gain
        margins[i] = best_gain - second_gain
        if best != own:
            _move(problem, tables, i, best)
            moves += 1
            n_reached += best == order[n_reached - 1] and n_reached < len(order)
    return moves, passes + moves


@jit
def total_cost(problem: Problem, tables: Tables) -> float:
    """Return the cost of the partition."""
    cost = 0.0
    for k, size in enumerate(tables.sizes):
        if size > 0:
            total = 0.0
            for count in tables.overlaps[k]:
                total += problem.f[count]
            cost += problem.f[size] - 2 * total / problem.codes.shape[1]
    return cost


@jit
def merge_gains(problem: Problem, tables: Tables, clusters: np.ndarray) -> np.ndarray:
    """Return the cost saved by merging each pair of clusters, below the diagonal.

    It is quickest with the large clusters first.
    """
    f = problem.f
    gains = np.zeros((len(clusters), len(clusters)))
    blocks = np.empty(tables.overlaps.shape[1], np.uint32)
    for a in range(1, len(clusters)):
        row, size = tables.overlaps[clusters[a]], tables.sizes[clusters[a]]
        n_blocks = 0
        for block in range(len(row)):
            blocks[n_blocks] = block
            n_blocks += row[block] > 0
        for b in range(a):
            other, other_size = tables.overlaps[clusters[b]], tables.sizes[clusters[b]]
            total = 0.0
            for block in blocks[:n_blocks]:
                total += f[row[block] + other[block]] - f[row[block]] - f[other[block]]
            penalty = f[size + other_size] - f[size] - f[other_size]
            gains[a, b] = 2 * total / problem.codes.shape[1] - penalty
    return gains


@jit
def subset_costs(problem: Problem, tables: Tables) -> np.ndarray:
    """Return the cost of every subset of the items, by bit mask. ``tables`` must be empty."""
    costs = np.zeros(1 << len(problem.weights))
    subset = 0
    for step in range(1, len(costs)):
        # Gray's code: each subset differs from the last in one item.
        i = 0
        while not step >> i & 1:
            i += 1
        leaves = subset >> i & 1
        gain = _gain(problem, tables, i, np.int64(0))[0]
        _move(problem, tables, i, UNPLACED if leaves else 0)
        costs[subset ^ 1 << i] = costs[subset] + (gain if leaves else -gain)
        subset ^= 1 << i
    return costs


@jit
def cheapest_splits(costs: np.ndarray, rest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split every subset into one cluster and a remainder whose cost is in ``rest``.

    Returns the least total cost, and the cluster, which holds the subset's first item.
    """
    least, first = np.zeros(len(costs)), np.zeros(len(costs), np.int64)
    for subset in range(1, len(costs)):
        least[subset], first[subset] = costs[subset], subset
        others = subset & (subset - 1)
        remainder = others
        while remainder:
            total = costs[subset ^ remainder] + rest[remainder]
            if total < least[subset]:
                least[subset], first[subset] = total, subset ^ remainder
            remainder = (remainder - 1) & others
    return least, first
