"""A self-tuning chain on a partition and its atoms."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from pymc_bnp._numba.jit import direct
from pymc_bnp.samplers.allocation import Allocation
from pymc_bnp.samplers.franchise.state import Franchise
from pymc_bnp.samplers.general.atoms import BRACKET, Geometry
from pymc_bnp.samplers.general.components import Components
from pymc_bnp.samplers.general.density import Density, State, evaluate, new_stream
from pymc_bnp.samplers.general.jumps import Jumps
from pymc_bnp.samplers.general.run import (
    ACCEPTED,
    BASE_DRAWS,
    CLUSTERS,
    MOST_CLUSTERS,
    Schedule,
    run,
)
from pymc_bnp.samplers.general.shared import Ridge, learn_ridge, slice_shared
from pymc_bnp.samplers.general.singletons import Singletons
from pymc_bnp.samplers.general.split_merge import exchange
from pymc_bnp.samplers.slice import by_stepping_out

LONGEST_WINDOW = 100
"""In draws, between two adaptations."""

LEAST_AUXILIARIES = 3.0

HYPERPARAMETER_SCANS = 2

LARGE = 6.0
"""The least mass of a cluster that jumps. One of that mass is left empty once in 400 times."""

MOST_JUMPING = 24
"""Further clusters earn no more jumps, since the cost of each grows with their number too."""

SHARP = 30.0
"""Items get atoms made for them if the base measure has this many times the volume one fits."""

SETTLING = 50
"""The tuning draws that pass before that is judged."""


class Moves(NamedTuple):
    """The part of a `Schedule` that is not tuned."""

    sweeps: int
    split_merges: int
    launched: float = 0.1
    scans: int = 1
    in_order: bool = False
    jumps: int = 0
    """For each large cluster, the number of moves with the labels summed out. See `can_jump`."""
    exchanges: int = 0
    """The number of proposals to merge and split at once, if no further cluster may open."""
    singletons: bool = False
    """Whether each round may start with a sweep of `Singletons`."""


class Report(NamedTuple):
    """What happened in a draw."""

    n_clusters: int
    most_clusters: int
    accepted: int


@dataclasses.dataclass
class Memory:
    """What a chain has learned while tuning, and the draws of the base measure that it holds."""

    spread: np.ndarray
    """Of each coordinate under the base measure. Zero for one that is not to be slice-sampled."""
    directions: np.ndarray
    reach: np.ndarray
    jumps: np.ndarray
    base_draws: np.ndarray
    used: int = 0
    auxiliaries: float = LEAST_AUXILIARIES
    large_clusters: float = 6.0
    draws: int = 0
    window: int = 4
    age: int = 0
    ridge: Ridge | None = None
    singletons: Singletons | None = None

    @classmethod
    def start(cls, spread: np.ndarray) -> "Memory":
        geometry, count = _geometry(np.diag(spread[spread > 0]), spread), len(spread)
        return cls(spread, *geometry, np.zeros((count, count)), np.empty((count, 0)))

    def discard_base_draws(self) -> None:
        """Call this when the base measure changes."""
        self.used = self.base_draws.shape[1]


def _geometry(factor: np.ndarray, spread: np.ndarray) -> Geometry:
    """Complete the Cholesky factor of the coordinates that move."""
    moves = spread > 0
    directions = np.zeros((len(spread), len(spread)))
    directions[np.ix_(moves, moves)] = factor.T
    lengths = np.linalg.norm(directions / np.where(moves, spread, 1), axis=1)
    return Geometry(directions, 6 / np.where(moves, lengths, 1))


def advance(
    density: Density,
    allocation: Allocation,
    state: State,
    memory: Memory,
    moves: Moves,
    draw_base: Callable[[int], np.ndarray],
    rng: np.random.Generator,
    tune: bool,
    shared: np.ndarray | None = None,
    franchise: Franchise | None = None,
) -> Report:
    """Make one draw, in place.

    ``draw_base(count)`` returns at least that many draws of the base measure, as a contiguous
    (coordinate, draw) array. ``shared`` holds other parameters that the density reads, to be moved.
    Grouped items have a ``franchise``, whose weights replace the allocation's. They cannot jump.
    """
    sweeps, split_merges, launched, scans, in_order, jumps, exchanges, singletons = moves
    n_slots, has_density = len(state.sizes), np.count_nonzero(memory.spread) == len(memory.spread)
    chance = min(memory.auxiliaries / n_slots, 1.0)
    schedule = Schedule(
        sweeps, split_merges * has_density, launched, scans, chance, not has_density, in_order
    )
    accepted = _jump(density, allocation, state, memory, jumps, draw_base, rng) if jumps else 0
    geometry = Geometry(memory.directions, memory.reach)
    fixed = density, allocation, franchise, geometry, schedule, state
    tally, stream = np.array([0, memory.used, 0, accepted, 0]), new_stream(rng)
    drift = np.zeros(state.atoms.shape)
    if exchanges and has_density and _is_full(allocation, state):
        exchange(density, allocation, franchise, geometry, state, exchanges, stream)
    last = max(sweeps, 1)
    for until in range(1 if memory.ridge or memory.singletons else last, last + 1):
        if memory.singletons:
            memory.singletons.sweep(density, allocation, franchise, state, rng)
        if memory.ridge and shared is not None:
            slice_shared(density, memory.ridge, state, shared, rng)
        while not run(*fixed, memory.base_draws, tally, drift, stream, until):
            expected = round(sweeps * (memory.auxiliaries + 1))
            memory.base_draws, tally[BASE_DRAWS] = draw_base(3 * n_slots + expected), 0
    counts = tally.tolist()
    memory.used = counts[BASE_DRAWS]
    if tune:
        _adapt(memory, state, drift)
        if shared is not None and memory.draws == 0:
            lines = memory.directions, memory.spread
            memory.ridge = learn_ridge(density, memory.ridge, *lines, state, shared)
        if memory.singletons:
            if memory.age < 5 * SETTLING or memory.age % 4 == 0:
                memory.singletons.learn(density, geometry, rng)
        elif singletons and memory.age >= SETTLING and _is_sharp(memory):
            memory.singletons = Singletons.start(state, memory.directions)
    return Report(counts[CLUSTERS], counts[MOST_CLUSTERS], counts[ACCEPTED])


def slice_hyperparameters(
    density: Density, values: np.ndarray, memory: Memory, rng: np.random.Generator, tune: bool
) -> None:
    """Update in place values that were compiled as the atom of one cluster without items.

    They move along learned directions, as atoms do, since they may be strongly correlated.
    """
    state, start = State(np.empty(0, np.int64), values, np.ones(1, np.int64)), values.copy()
    terms_at = direct(evaluate, density, state.labels, values)

    def log_density(step: float, origin: np.ndarray, line: np.ndarray) -> float:
        values[:] = origin + step * line
        return terms_at(density, state.labels, values).item(0)

    current = log_density(0.0, start, start)
    for line in [*memory.directions[..., None]] * HYPERPARAMETER_SCANS:
        level, arguments = current - rng.standard_exponential(), (values.copy(), line)
        _, current = by_stepping_out(log_density, 0.0, level, BRACKET, rng, arguments)
    if tune:
        _adapt(memory, state, values - start)


def _is_full(allocation: Allocation, state: State) -> bool:
    """Tell whether there are several clusters, and the slots or the prior allow no more."""
    k = np.count_nonzero(state.sizes)
    return bool(k > 1 and (k == len(state.sizes) or allocation.log_new[k] == -np.inf))


def _is_sharp(memory: Memory) -> bool:
    return np.log(memory.spread / memory.directions.diagonal()).sum() > math.log(SHARP)


def can_jump(allocation: Allocation, memory: Memory) -> bool:
    """Tell whether the prior is of Gibbs type, and there are atoms with a density."""
    return allocation.is_gibbs and len(memory.spread) > 0 and bool(memory.spread.all())


def _jump(
    density: Density,
    allocation: Allocation,
    state: State,
    memory: Memory,
    per_cluster: int,
    draw_base: Callable[[int], np.ndarray],
    rng: np.random.Generator,
) -> int:
    """Move the large clusters with the labels summed out, and count the splits and merges."""
    components = Components(density, allocation, memory.directions, state, LARGE, rng)
    if not components.is_finite:
        return 0
    count = math.ceil(per_cluster * min(memory.large_clusters, MOST_JUMPING))

    def draw_atom() -> np.ndarray:
        if memory.used == memory.base_draws.shape[1]:
            # The sweep that follows needs three for each slot.
            memory.base_draws, memory.used = draw_base(count + 3 * len(state.sizes)), 0
        memory.used += 1
        return memory.base_draws[:, memory.used - 1]

    accepted = Jumps(components, draw_atom, rng).run(count)
    return accepted if components.commit() else 0


def _adapt(memory: Memory, state: State, drift: np.ndarray) -> None:
    """Learn the atoms' covariance from their moves, and offer as many atoms as get taken."""
    singletons = np.count_nonzero(state.sizes == 1)
    memory.auxiliaries += 0.05 * (LEAST_AUXILIARIES + singletons - memory.auxiliaries)
    memory.large_clusters += 0.05 * (np.count_nonzero(state.sizes > LARGE) - memory.large_clusters)
    # Two independent draws differ by twice the variance.
    memory.jumps += drift @ drift.T / (2 * state.sizes.sum())
    memory.draws, memory.age = memory.draws + 1, memory.age + 1
    if memory.draws < memory.window:
        return
    moving = np.ix_(memory.spread > 0, memory.spread > 0)
    estimate = memory.jumps[moving] / memory.draws
    if estimate.size and np.isfinite(estimate).all():
        factor = _refined(memory.directions[moving].T, estimate, memory.draws)
        memory.directions, memory.reach = _geometry(factor, memory.spread)
    memory.jumps, memory.draws = np.zeros_like(memory.jumps), 0
    memory.window = min(round(1.2 * memory.window), LONGEST_WINDOW)


def _refined(factor: np.ndarray, covariance: np.ndarray, draws: int) -> np.ndarray:
    """Move a Cholesky factor towards that of a noisy estimate of the covariance."""
    whitened = solve_triangular(
        factor, solve_triangular(factor, covariance, lower=True).T, lower=True
    )
    trust = draws / (draws + 2 * len(factor))
    variances, axes = np.linalg.eigh(trust * whitened + (1 - trust) * np.diag(np.diag(whitened)))
    # A move is at most as long as its interval, so one that nearly fills it calls for a leap.
    growth = np.sqrt(np.maximum(variances, 1e-3))
    growth = np.where(growth > 1.5, np.minimum(growth**3, 10), growth)
    return factor @ np.linalg.cholesky((axes * growth**2) @ axes.T)
