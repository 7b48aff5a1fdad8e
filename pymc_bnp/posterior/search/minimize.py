"""Minimise the expected loss: exactly for a few items, and by iterated local search for more."""

from collections.abc import Callable

import numpy as np

from pymc_bnp.posterior.search import loops
from pymc_bnp.posterior.search.draws import Draws, by_size
from pymc_bnp.posterior.search.local import Search, empty_tables
from pymc_bnp.posterior.search.loops import UNPLACED, Problem
from pymc_bnp.posterior.search.losses import Loss
from pymc_bnp.posterior.search.scouted import ScoutedSearch

MAX_EXACT_ITEMS = 12
PILOT_ITEMS = 10_000
PILOT_DRAWS = 1000
PILOT_LABELS = 5_000_000
"""A problem of twice the pilot's size is first solved on a sample of its items and draws."""
PILOTS_SHARE, MAX_PILOT_BOOST = 0.04, 3
PASSES_PER_ITEM_AND_CLUSTER = 18
PASSES_PER_ITEM_AFTER_PILOT = 30
SHARE_OF_RESTARTS = 0.4
MIN_LABELS = 50_000
"""Smaller problems get the budget of one this large."""
MIN_SCOUTED_LABELS = 1_000_000
MIN_SCOUT_DRAWS = 100
SCOUT_STRIDE = 8


def minimize(
    draws: Draws,
    loss: Loss,
    max_clusters: int,
    rng: np.random.Generator,
    effort: float = 1.0,
    report: Callable[[float], None] = lambda share_done: None,
) -> np.ndarray:
    """Return the best partition found, numbered by size. Its work is counted, never timed."""
    first, group = draws.twins()
    # The cost is concave in the number of twins moved, so some optimum keeps them together.
    # Leaving them out takes a copy of the draws, which must be worth its memory.
    if len(first) > max(draws.n_items // 2, PILOT_ITEMS):
        first = group = np.arange(draws.n_items)
    problem = _pose(draws, loss, first, np.bincount(group))
    max_clusters = min(max_clusters, len(first))
    if len(first) <= MAX_EXACT_ITEMS:
        return by_size(_solve_exactly(problem, draws.n_blocks, max_clusters)[group])

    if len(first) <= 2 * PILOT_ITEMS and problem.codes.size <= 2 * PILOT_LABELS:
        passes = PASSES_PER_ITEM_AND_CLUSTER * np.clip(draws.n_clusters.mean(), 1, 30)
        start, share_of_restarts = np.zeros(len(first), np.int64), SHARE_OF_RESTARTS
        boost = 1.0
    else:
        passes = PASSES_PER_ITEM_AFTER_PILOT
        start, share_of_restarts = np.full(len(first), UNPLACED), 0.0
        pilot, sample = _sample(draws, rng)
        # A pilot that is a tiny part of the whole looks harder, and the whole less.
        boost = np.clip(PILOTS_SHARE * problem.codes.size / sample.codes.size, 1, MAX_PILOT_BOOST)
        start[group[pilot]] = minimize(sample, loss, max_clusters, rng, effort * boost)
    budget = effort * passes * max(len(first), MIN_LABELS / draws.n_draws)
    if (few := _scouts_draws(draws, len(first))) is None:
        search = Search(problem, draws.n_blocks, max_clusters, budget, rng, report)
    else:
        rough = _pose(few, loss, first, problem.weights)
        scout = Search(rough, few.n_blocks, max_clusters, budget, rng, lambda share_done: None)
        search = ScoutedSearch(problem, draws.n_blocks, scout, report)
    search.budget /= boost
    return by_size(search.run(start, share_of_restarts)[group])


def _scouts_draws(draws: Draws, n_items: int) -> Draws | None:
    """Return evenly spaced draws, if they can be both enough and a small part of many."""
    stride = min(SCOUT_STRIDE, draws.n_draws // MIN_SCOUT_DRAWS)
    if stride < SCOUT_STRIDE // 2 or n_items * draws.n_draws < MIN_SCOUTED_LABELS:
        return None
    return Draws(draws.codes[:, ::stride].copy(), draws.n_clusters[::stride])


def _sample(draws: Draws, rng: np.random.Generator) -> tuple[np.ndarray, Draws]:
    kept = rng.permutation(draws.n_draws)[:PILOT_DRAWS]
    items = rng.permutation(draws.n_items)[: min(PILOT_ITEMS, PILOT_LABELS // len(kept))]
    return items, Draws(draws.codes[np.ix_(items, kept)], draws.n_clusters[kept])


def _pose(draws: Draws, loss: Loss, items: np.ndarray, weights: np.ndarray) -> Problem:
    f = loss.table(draws.n_items)
    return Problem(
        codes=draws.codes if len(items) == draws.n_items else draws.codes[items],
        offsets=draws.offsets,
        weights=weights.astype(np.uint64),
        mates=draws.average(draws.block_sizes)[items],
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
