"""A self-tuning chain on a partition and its atoms."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pymc_bnp.engine.nonconjugate.atoms import Geometry
from pymc_bnp.engine.nonconjugate.density import Density, State
from pymc_bnp.engine.nonconjugate.run import Schedule, Tally, run
from pymc_bnp.engine.urn import CompiledUrn

LONGEST_WINDOW = 200
"""In rounds, between two adaptations."""

LEAST_AUXILIARIES = 3.0


class Moves(NamedTuple):
    """The part of a `Schedule` that is not tuned."""

    sweeps: int
    split_merges: int
    launched: float


@dataclasses.dataclass
class Memory:
    """What a chain has learned while tuning, and the draws of the base measure that it holds."""

    spread: np.ndarray
    """Of each coordinate under the base measure. Zero for one that is not to be slice-sampled."""
    covariance: np.ndarray
    """Of an atom's posterior given one item, if it shrank as that of a large cluster does."""
    directions: np.ndarray
    reach: np.ndarray
    jumps: np.ndarray
    base_draws: np.ndarray
    used: int = 0
    auxiliaries: float = LEAST_AUXILIARIES
    rounds: int = 0
    window: int = 5

    @classmethod
    def start(cls, spread: np.ndarray) -> "Memory":
        covariance = np.diag(spread**2)
        none = np.empty((len(spread), 0))
        return cls(spread, covariance, *_geometry(covariance, spread), 0 * covariance, none)

    def discard_base_draws(self) -> None:
        """Call this when the base measure changes."""
        self.used = self.base_draws.shape[1]

    def take(self, count: int, draw_base: Callable[[int], np.ndarray]) -> np.ndarray:
        """Return (coordinate, count) unused draws of the base measure."""
        if self.used + count > self.base_draws.shape[1]:
            self.base_draws, self.used = draw_base(count), 0
        self.used += count
        return self.base_draws[:, self.used - count : self.used]


def _geometry(covariance: np.ndarray, spread: np.ndarray) -> Geometry:
    moves = spread > 0
    directions = np.linalg.cholesky(covariance + np.diag(~moves)).T * moves
    lengths = np.linalg.norm(directions / np.where(moves, spread, 1), axis=1)
    return Geometry(np.ascontiguousarray(directions), 6 / np.where(moves, lengths, 1))


def advance(
    density: Density,
    urn: CompiledUrn,
    state: State,
    memory: Memory,
    moves: Moves,
    draw_base: Callable[[int], np.ndarray],
    rng: np.random.Generator,
    tune: bool,
) -> Tally:
    """Make one draw, in place.

    ``draw_base(count)`` returns at least that many draws of the base measure, as a contiguous
    (coordinate, draw) array.
    """
    sweeps, split_merges, launched = moves
    n_slots, has_density = len(state.sizes), bool(memory.spread.all())
    chance = min(memory.auxiliaries / n_slots, 1.0)
    schedule = Schedule(sweeps, split_merges * has_density, launched, chance, not has_density)
    geometry = Geometry(memory.directions, memory.reach)
    tally = Tally.start(len(state.atoms), memory.used)
    while not run(density, urn, geometry, schedule, state, memory.base_draws, tally, rng):
        expected = round(sweeps * (memory.auxiliaries + 1))
        memory.base_draws, tally.base_draws[0] = draw_base(2 * n_slots + expected), 0
    memory.used = int(tally.base_draws[0])
    if tune:
        _adapt(memory, state, tally)
    return tally


def _adapt(memory: Memory, state: State, tally: Tally) -> None:
    """Learn the atoms' covariance from their moves, and offer as many atoms as get taken."""
    singletons = np.count_nonzero(state.sizes == 1)
    memory.auxiliaries += 0.05 * (LEAST_AUXILIARIES + singletons - memory.auxiliaries)
    # Two independent draws differ by twice the variance.
    memory.jumps += tally.jumps / (2 * state.sizes.sum())
    memory.rounds += int(tally.rounds[0])
    if memory.rounds < memory.window:
        return
    estimate = memory.jumps / memory.rounds
    if np.isfinite(estimate).all():
        trust = memory.rounds / (memory.rounds + 2 * len(estimate))
        estimate = trust * estimate + (1 - trust) * _rescaled(memory.covariance, estimate)
        memory.covariance = estimate + 1e-9 * np.diag(np.diag(estimate))
        memory.directions, memory.reach = _geometry(memory.covariance, memory.spread)
    memory.jumps, memory.rounds = np.zeros_like(estimate), 0
    memory.window = min(round(1.3 * memory.window), LONGEST_WINDOW)


def _rescaled(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return the old covariance with the new variances, each cut by a factor of 100 at most."""
    ratio = np.diag(new) / np.where(np.diag(old) > 0, np.diag(old), 1)
    scale = np.sqrt(np.maximum(ratio, 0.01))
    return old * np.outer(scale, scale)
