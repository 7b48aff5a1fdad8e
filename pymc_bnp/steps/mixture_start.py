"""Where a chain of a Mixture starts."""

from typing import Any, NamedTuple

import numpy as np

from pymc_bnp.kernels.algebra import components
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.kernels.conditional import Conditional
from pymc_bnp.model.censoring import response_of
from pymc_bnp.priors import Prior
from pymc_bnp.samplers.allocation import Allocation, allocation_of
from pymc_bnp.samplers.conjugate import chain as chains
from pymc_bnp.samplers.conjugate.effort import Pace
from pymc_bnp.samplers.conjugate.guesses import guess_partitions, with_leading_covariates
from pymc_bnp.samplers.conjugate.learning import Learner
from pymc_bnp.samplers.conjugate.repertoire import Repertoire
from pymc_bnp.samplers.conjugate.sampler import make_plan
from pymc_bnp.samplers.conjugate.view import ChainView

PILOT_DRAWS = 20

# Data larger than LARGE start from fits to ever larger subsets.
LARGE, FIRST_SUBSET, GROWTH, DRAWS_PER_SUBSET = 8_000, 4_000, 4, 25


class MixtureState(NamedTuple):
    """All that a chain's future depends on, besides its generator and its parameters."""

    labels: np.ndarray
    atoms: np.ndarray | None = None
    filled: np.ndarray | None = None
    """The data with their missing values drawn, if any are."""
    learned: np.ndarray | None = None
    """The values of the kernel's `Hyperprior`."""
    pace: Pace = Pace()
    tables: np.ndarray | None = None
    blocks: np.ndarray | None = None
    """Under a `Hierarchical`, each point's table and each group's restaurant."""
    pins: np.ndarray | None = None
    """The places of ``hyper`` that hold what does not differ between clusters."""
    repertoire: Repertoire = Repertoire()


def open_chain(
    state: MixtureState,
    kernel: Kernel,
    points: Points,
    allocation: Allocation,
    rng: np.random.Generator,
) -> tuple[Any, np.ndarray, Learner | None]:
    """Return a compiled chain, the array in which it keeps the completed data, and its learner."""
    filled = state.filled
    if filled is None:
        filled = kernel.fill(points, rng, state.atoms, state.labels)
    sizes = kernel.n_stats, kernel.n_atom
    data = points.blocks, filled, kernel.gaps(points), state.labels.astype(np.int32)
    chain = chains.new_chain(kernel.family, kernel.hyper, *sizes, allocation, rng, *data)
    if state.atoms is not None:
        chains.restore_atoms(chain, state.atoms)
    learns = kernel.hyperprior.names
    learner = Learner(chain, kernel, state.learned, rng, state.pins) if learns else None
    if learner and state.learned is None:
        learner.settle()
    return chain, filled, learner


def first_state(
    prior: Prior, kernel: Kernel, points: Points, given: Any, rng: np.random.Generator
) -> MixtureState:
    """Start from the user's labels, or else from the best of several short runs."""
    n = len(points)
    if given is not None and len(given) == n:
        return _first_allowed(prior, [given])
    allocation = allocation_of(prior, np.array([n]), 64, rng)
    if not allocation.is_gibbs:
        rough = next(guess_partitions(_values(kernel, points)[:, :8], rng))
        return _first_allowed(prior, [rough, np.zeros(n, int), np.arange(n)])
    if n > LARGE:
        return _grow(prior, kernel, points, allocation, rng)
    return _best_pilot(prior, kernel, points, allocation, rng)


def _first_allowed(prior: Prior, candidates: list[np.ndarray]) -> MixtureState:
    for labels in candidates:
        if prior.log_prob(labels) > -np.inf:
            return MixtureState(np.unique(labels, return_inverse=True)[1])
    raise ValueError(f"initval must be a partition to which {prior} gives some probability.")


def _run(
    state: MixtureState,
    draws: int,
    prior: Prior,
    kernel: Kernel,
    points: Points,
    allocation: Allocation,
    rng: np.random.Generator,
) -> tuple[MixtureState, np.ndarray, float]:
    """Return the state after some draws, its ``hyper``, and its `Candidate.worth`."""
    chain, filled, learner = open_chain(state, kernel, points, allocation, rng)
    learn = learner.update if learner else None
    plan = make_plan(chain, kernel, points, allocation, tune=True, learn=learn)
    for _ in range(draws - 1):
        plan.run()
    worth = ChainView(chain, filled, learner, kernel, points).survey(plan.run, 1).worth
    labels, atoms = chains.snapshot(chain)
    state = MixtureState(labels, atoms)
    if learner:
        state = state._replace(learned=learner.values, pins=learner.pins)
    return state, learner.hyper if learner else kernel.hyper, worth


def _values(kernel: Kernel, points: Points) -> np.ndarray:
    return response_of(kernel).rough_values(points) if kernel.censoring else points.values


def _best_pilot(
    prior: Prior, kernel: Kernel, points: Points, allocation: Allocation, rng: np.random.Generator
) -> MixtureState:
    """Run from coarse and from fine partitions, and keep the end of highest posterior probability.

    The clusters' learned width follows the partition and holds it in place, so a chain seldom
    finds its way from a few wide clusters to many narrow ones, or back.
    """
    if isinstance(kernel, Conditional):
        columns = with_leading_covariates(_values(kernel, points), points.covariates[-1])
    else:
        columns = np.column_stack([_values(kernel, points), *points.covariates])
    guesses = guess_partitions(columns, rng)
    allowed = [labels for labels in guesses if prior.log_prob(labels) > -np.inf]
    starts = (_first_allowed(prior, [each]) for each in allowed or [np.zeros(len(points), int)])
    ends = (_run(state, PILOT_DRAWS, prior, kernel, points, allocation, rng) for state in starts)
    return max(ends, key=lambda end: end[2])[0]


def _grow(
    prior: Prior, kernel: Kernel, points: Points, allocation: Allocation, rng: np.random.Generator
) -> MixtureState:
    """Fit ever larger random subsets, each starting from the clusters of the last.

    On all the data, the needless clusters of a random start would take thousands of draws to go.
    """
    order = rng.permutation(len(points))
    subset = points.select(order[:FIRST_SUBSET])
    state = _best_pilot(prior, kernel, subset, allocation, rng)
    while len(subset) < len(points):
        state, hyper, _ = _run(state, DRAWS_PER_SUBSET, prior, kernel, subset, allocation, rng)
        _, first_members, sizes = np.unique(state.labels, return_index=True, return_counts=True)
        subset = points.select(order[: GROWTH * len(subset)])
        state = state._replace(labels=np.empty(len(subset), np.int32))
        key = rng.integers(2**63, dtype=np.uint64)
        measure = state.atoms, np.log(sizes), first_members
        components.draw_labels(kernel.family, hyper, *measure, subset.blocks, key, state.labels)
    return state._replace(labels=state.labels[np.argsort(order)])
