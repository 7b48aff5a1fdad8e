"""Where a chain of a Mixture starts."""

from typing import Any, NamedTuple

import numpy as np

from pymc_bnp.kernels.algebra import components
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.priors import Prior
from pymc_bnp.samplers.allocation import UrnLink
from pymc_bnp.samplers.conjugate import chain as chains
from pymc_bnp.samplers.conjugate.sampler import make_plan

MOST_STARTING_CLUSTERS = 10

# Data larger than LARGE start from fits to ever larger subsets.
LARGE, FIRST_SUBSET, GROWTH, DRAWS_PER_SUBSET = 20_000, 2_000, 4, 25


class State(NamedTuple):
    """All that a chain's future depends on, besides its generator and its parameters."""

    labels: np.ndarray
    atoms: np.ndarray | None = None
    filled: np.ndarray | None = None
    """The data with their missing values drawn, if any are."""


def open_chain(
    state: State, kernel: Kernel, points: Points, link: UrnLink, rng: np.random.Generator
) -> tuple[Any, np.ndarray]:
    """Return a compiled chain, and the array in which it keeps the completed data."""
    filled = state.filled
    if filled is None:
        filled = kernel.fill(points, rng, state.atoms, state.labels)
    sizes = kernel.n_stats, kernel.n_atom
    data = points.blocks, filled, kernel.gaps(points), state.labels.astype(np.int32)
    chain = chains.new_chain(kernel.family, kernel.hyper, *sizes, link.compiled, rng, *data)
    if state.atoms is not None:
        chains.restore_atoms(chain, state.atoms)
    return chain, filled


def first_state(
    prior: Prior, kernel: Kernel, points: Points, given: Any, rng: np.random.Generator
) -> State:
    """Start from the user's labels, or else from a random partition that the prior allows."""
    n = len(points)
    if given is not None and len(given) == n:
        return _first_allowed(prior, [given])
    link = UrnLink(lambda n_new: prior.urn(np.array([n]), n_new, rng), 64)
    if n > LARGE and not np.isnan(link.compiled.discount):
        return _grow(prior, kernel, points, link, rng)
    return _random_state(prior, points.values, rng)


def _random_state(prior: Prior, values: np.ndarray, rng: np.random.Generator) -> State:
    n = len(values)
    return _first_allowed(prior, [_nearest_centres(values, rng), np.zeros(n, int), np.arange(n)])


def _first_allowed(prior: Prior, candidates: list[np.ndarray]) -> State:
    for labels in candidates:
        if prior.log_prob(labels) > -np.inf:
            return State(np.unique(labels, return_inverse=True)[1])
    raise ValueError(f"initval must be a partition to which {prior} gives some probability.")


def _nearest_centres(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each row to the nearest of a random number of random rows."""
    spreads = np.fmax.reduce(values) - np.fmin.reduce(values)
    labels, nearest = np.zeros(len(values), int), np.full(len(values), np.inf)
    n_clusters = rng.integers(MOST_STARTING_CLUSTERS) + 1
    for label, row in enumerate(rng.integers(len(values), size=n_clusters)):
        gaps = (values - values[row]) / np.where(spreads > 0, spreads, 1)
        # The jitter settles ties in the same way in any units.
        distances = np.nansum(gaps**2, axis=1) * rng.uniform(0.99, 1.01)
        labels[distances < nearest] = label
        nearest = np.minimum(nearest, distances)
    return labels


def _grow(
    prior: Prior, kernel: Kernel, points: Points, link: UrnLink, rng: np.random.Generator
) -> State:
    """Fit ever larger random subsets, each starting from the clusters of the last.

    On all the data, the needless clusters of a random start would take thousands of draws to go.
    """
    order = rng.permutation(len(points))
    subset = points.select(order[:FIRST_SUBSET])
    state = _random_state(prior, subset.values, rng)
    while len(subset) < len(points):
        chain, _ = open_chain(state, kernel, subset, link, rng)
        plan = make_plan(chain, len(subset), link.compiled, n_stats=kernel.n_stats)
        for _ in range(DRAWS_PER_SUBSET):
            plan.run()
        labels, atoms = chains.snapshot(chain)
        _, first_members, sizes = np.unique(labels, return_index=True, return_counts=True)
        subset = points.select(order[: GROWTH * len(subset)])
        state = State(np.empty(len(subset), np.int32), atoms)
        key = rng.integers(2**63, dtype=np.uint64)
        measure = atoms, np.log(sizes), first_members
        components.draw_labels(
            kernel.family, kernel.hyper, *measure, subset.blocks, key, state.labels
        )
    return state._replace(labels=state.labels[np.argsort(order)])
