"""Minimise the expected loss: exactly for a few items, and by iterated local search for more."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pymc_bnp.posterior.search import loops
from pymc_bnp.posterior.search.batches import refine
from pymc_bnp.posterior.search.draws import Draws, by_size
from pymc_bnp.posterior.search.local import Search, empty_tables
from pymc_bnp.posterior.search.loops import UNPLACED, Problem
from pymc_bnp.posterior.search.losses import Loss

MAX_EXACT_ITEMS = 12
PILOT_ITEMS = 10_000
PILOT_DRAWS = 1000
PILOT_LABELS = 5_000_000
"""A problem of twice the pilot's size is first solved on a sample of its items and draws."""
PILOTS_SHARE, MAX_PILOT_BOOST = 0.04, 3
PASSES_PER_ITEM_AND_CLUSTER = 18
PASSES_PER_ITEM_AFTER_PILOT = 12
SHARE_OF_RESTARTS = 0.4
MIN_LABELS = 50_000
"""Smaller problems get the budget of one this large."""
MIN_SCOUTED_LABELS, MIN_SCOUTED_DRAWS = 1_000_000, 400
"""Past both, a scout makes the restarts on an eighth of the draws, or on at least 100."""
SCOUT_EFFORT, EFFORT_AFTER_SCOUT = 1.3, 0.2
MAX_TABLE_CELLS = 50_000_000
MAX_SWEEP_WORK = 2 * 10**10
MIN_CAP = 64
MANY_CLUSTERS = 30
N_STARTS, N_RIVALS, N_JUDGES = 24, 12, 24


def minimize(
    draws: Draws,
    loss: Loss,
    max_clusters: int,
    rng: np.random.Generator,
    effort: float = 1.0,
    report: Callable[[float], None] = lambda share_done: None,
) -> np.ndarray:
    """Return the best partition found, numbered by size. Its work is counted, never timed."""

    def solve(part: Draws, start: np.ndarray, cap: int, share: float) -> np.ndarray:
        cap = max(min(cap, _affordable_clusters(part)), start.max() + 1)
        return _search(part, loss, cap, rng, share * effort, start)

    if _has_many_clusters(draws) and max_clusters > MANY_CLUSTERS:
        start = by_size(min(draws.sample(N_STARTS, rng).codes.T, key=partial(loss.expected, draws)))
        labels = refine(draws, start, draws.n_items, solve, rng, report)
        if labels.max() >= max_clusters:  # share out the smallest, on draws whose tables fit
            affordable = MAX_TABLE_CELLS / max_clusters / draws.n_clusters.mean()
            few = draws.sample(int(affordable) + 1, rng)
            labels = _search(few, loss, max_clusters, rng, effort / 1000, labels)
            labels = refine(draws, labels, max_clusters, solve, rng, report)
    else:
        labels = _search(draws, loss, max_clusters, rng, effort, None, report)
    rival = _better_draw(draws, labels, loss, max_clusters, rng)
    return labels if rival is None else refine(draws, rival, max_clusters, solve, rng, report)


def default_cap(draws: Draws) -> int:
    """Return the most clusters that a search allows unless it is told otherwise."""
    return draws.n_items if _has_many_clusters(draws) else _affordable_clusters(draws)


def _affordable_clusters(draws: Draws) -> int:
    """Bound the memory of the tables and the time of a sweep."""
    affordable = min(MAX_TABLE_CELLS // draws.n_blocks, MAX_SWEEP_WORK // draws.codes.size)
    return max(affordable, MIN_CAP, int(draws.n_clusters.max()) + 1)


def _has_many_clusters(draws: Draws) -> bool:
    """Tell whether to search in batches. Huge data need them only if the tables outgrow them."""
    k = draws.n_clusters.mean()
    tables_are_small = k * draws.n_blocks < min(draws.codes.size, MAX_TABLE_CELLS)
    return k > MANY_CLUSTERS and not (_needs_pilot(*draws.codes.shape) and tables_are_small)


def _needs_pilot(n_items: int, n_draws: int) -> bool:
    return n_items > 2 * PILOT_ITEMS or n_items * n_draws > 2 * PILOT_LABELS


def _better_draw(
    draws: Draws, labels: np.ndarray, loss: Loss, max_clusters: int, rng: np.random.Generator
) -> np.ndarray | None:
    """Look among some draws for one that beats the labels. A few judges rule out most at once."""
    judges = draws.sample(N_JUDGES, rng)
    own, close = loss.distances(judges, labels), [labels]
    for s in rng.permutation(np.flatnonzero(draws.n_clusters <= max_clusters))[:N_RIVALS]:
        rival = draws.codes[:, s].copy()
        excess = (loss.distances(judges, rival) - own).round(12)
        if excess.any() and excess.mean() < 3 * excess.std() / np.sqrt(len(excess)):
            close.append(rival)
    best = min(close, key=partial(loss.expected, draws)) if len(close) > 1 else labels
    return None if best is labels else by_size(best)


def _search(
    draws: Draws,
    loss: Loss,
    max_clusters: int,
    rng: np.random.Generator,
    effort: float,
    start: np.ndarray | None,
    report: Callable[[float], None] = lambda share_done: None,
) -> np.ndarray:
    """Search among all the items at once, and end no worse than a start that is within the cap."""
    first, group = draws.twins()
    # The cost is concave in the number of twins moved, so some optimum keeps them together.
    # Leaving them out takes a copy of the draws, which must be worth its memory.
    if len(first) > max(draws.n_items // 2, PILOT_ITEMS):
        first = group = np.arange(draws.n_items)
    problem = _pose(draws, loss, first, np.bincount(group))
    max_clusters = min(max_clusters, len(first))
    if len(first) <= MAX_EXACT_ITEMS:
        return by_size(_solve_exactly(problem, draws.n_blocks, max_clusters)[group])

    passes: float = PASSES_PER_ITEM_AND_CLUSTER * min(draws.n_clusters.mean(), MANY_CLUSTERS)
    starts, share_of_restarts = ([] if start is None else [start]), 0.0
    if _needs_pilot(len(first), draws.n_draws):
        passes = PASSES_PER_ITEM_AFTER_PILOT
        if start is None:
            # A pilot that is a tiny part of the whole looks harder, and the whole less.
            boost = np.clip(PILOTS_SHARE * problem.codes.size / PILOT_LABELS, 1, MAX_PILOT_BOOST)
            starts.append(_pilot(draws, loss, max_clusters, rng, effort * boost))
            passes /= boost
    elif problem.codes.size >= MIN_SCOUTED_LABELS and draws.n_draws >= MIN_SCOUTED_DRAWS:
        passes *= EFFORT_AFTER_SCOUT
        few = draws.sample(max(draws.n_draws // 8, MIN_SCOUTED_DRAWS // 4), rng)
        starts.append(_search(few, loss, max_clusters, rng, effort * SCOUT_EFFORT, start))
    else:
        share_of_restarts = SHARE_OF_RESTARTS
    if not starts:  # one cluster and a draw lie on either side of most optima
        starts = [np.zeros(draws.n_items, np.int64), by_size(draws.sample(1, rng).codes[:, 0])]
    budget = effort * passes * max(len(first), MIN_LABELS / draws.n_draws)
    search = Search(problem, draws.n_blocks, max_clusters, budget, rng, report)
    for each in starts:
        search.descend_from(each[first])
    return by_size(search.run(share_of_restarts)[group])


def _pilot(
    draws: Draws, loss: Loss, max_clusters: int, rng: np.random.Generator, effort: float
) -> np.ndarray:
    """Cluster a sample of the items, and leave the others unplaced."""
    kept = rng.permutation(draws.n_draws)[:PILOT_DRAWS]
    items = rng.permutation(draws.n_items)[: min(PILOT_ITEMS, PILOT_LABELS // len(kept))]
    sample = Draws(draws.codes[np.ix_(items, kept)], draws.n_clusters[kept])
    labels = np.full(draws.n_items, UNPLACED)
    labels[items] = minimize(sample, loss, max_clusters, rng, effort)
    return labels


def _pose(draws: Draws, loss: Loss, items: np.ndarray, weights: np.ndarray) -> Problem:
    f = loss.table(draws.n_items)
    return Problem(
        codes=draws.codes if len(items) == draws.n_items else draws.codes[items],
        offsets=draws.offsets,
        weights=weights.astype(np.uint64),
        mates=loops.average_over_blocks(draws.codes, draws.offsets, draws.block_sizes)[items],
        f=f,
        steps=np.diff(f, prepend=0),
        tolerance=1e-13 * f[-1],
    )


def _solve_exactly(problem: Problem, n_blocks: int, max_clusters: int) -> np.ndarray:
    """Use dynamic programming over subsets, allowing one more cluster in each round."""
    n = len(problem.weights)
    costs = loops.subset_costs(problem, empty_tables(n, 1, n_blocks))
    least, firsts = costs, [np.arange(len(costs))]
    for _ in range(max_clusters - 1):
        least, first = loops.cheapest_splits(costs, least)
        firsts.append(first)
    labels, left = np.zeros(n, np.int64), len(costs) - 1
    for k, first in enumerate(reversed(firsts)):
        labels[first[left] >> np.arange(n) & 1 == 1] = k
        left ^= first[left]
    return labels
