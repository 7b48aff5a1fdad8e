"""A sweep in which each item is offered an atom made for it.

If one item pins its atom down far more than the base measure does, a draw of the base measure never
fits it, and clusters of one are neither born nor given up. Here the auxiliary atom of Neal's (2000)
algorithm 8 comes from a law fitted, while tuning, to the item's posterior when alone. Its weight
makes up for that.

The prior must be of Gibbs type, the base density normalised, and the slots interchangeable.
"""

import dataclasses
import math

import numpy as np

from pymc_bnp._numba.jit import jit
from pymc_bnp._numba.numerics import draw_index
from pymc_bnp.samplers.allocation import Allocation, add, remove
from pymc_bnp.samplers.franchise.rows import join_weight, leave, new_table_weights, sit
from pymc_bnp.samplers.franchise.state import Franchise, borrowed, count_tables
from pymc_bnp.samplers.general.atoms import Geometry, slice_atoms
from pymc_bnp.samplers.general.density import (
    Density,
    State,
    copy_atom,
    draw,
    evaluate,
    new_stream,
    occupied,
    score_items,
)
from pymc_bnp.samplers.general.split_merge import LOGISTIC_SCALE
from pymc_bnp.samplers.profile import affinities, affinity, draw_atoms, fill_gaps, renew_affinities

MEMORY = 100
"""About how many tuning draws a fit rests on."""


@dataclasses.dataclass
class Singletons:
    """For each item, a chain on its atom when alone, and that chain's moments. Items come first."""

    atoms: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    factors: np.ndarray
    inverses: np.ndarray
    draws: int = 0

    @classmethod
    def start(cls, state: State, directions: np.ndarray) -> "Singletons":
        atoms, factors = (
            state.atoms.T[state.labels],
            np.tile(directions.T, (len(state.labels), 1, 1)),
        )
        covariances = factors @ directions
        return cls(atoms, atoms.copy(), covariances, factors, np.linalg.inv(factors))

    def learn(self, density: Density, geometry: Geometry, rng: np.random.Generator) -> None:
        for items, alone in _each_alone(density, self.atoms):
            _slice_alone(density, geometry, alone, items, rng.random() < 0.1, new_stream(rng))
            self.atoms[items] = alone.atoms.T[: len(items)]
        self.draws += 1
        rate, gaps = max(1 / (self.draws + 10), 1 / MEMORY), self.atoms - self.means
        self.means += rate * gaps
        self.covariances += rate * (gaps[:, None] * gaps[..., None] - self.covariances)
        if self.draws % 10 == 0:
            padded = self.covariances * (1 + 1e-9 * np.eye(density.n_coordinates))
            self.factors = np.linalg.cholesky(
                padded + np.finfo(float).tiny * np.eye(len(padded[0]))
            )
            self.inverses = np.linalg.inv(self.factors)

    def sweep(
        self,
        density: Density,
        allocation: Allocation,
        franchise: Franchise | None,
        state: State,
        rng: np.random.Generator,
    ) -> None:
        n_items, own = len(state.labels), state.atoms.T[state.labels]
        # Item by item, the standardised values of its cluster's atom and of a new one.
        noise = rng.logistic(size=(2, *own.shape))
        noise[0] = np.einsum("ijk,ik->ij", self.inverses, own - self.means) / LOGISTIC_SCALE
        fresh = self.means + LOGISTIC_SCALE * np.einsum("ijk,ik->ij", self.factors, noise[1])
        scales = LOGISTIC_SCALE * self.factors.diagonal(axis1=1, axis2=2)
        log_weights = (abs(noise) + np.log(scales * (1 + np.exp(-abs(noise))) ** 2)).sum(axis=2)
        for row, batches in enumerate([[(np.arange(n_items), state)], _each_alone(density, fresh)]):
            for items, (labels, atoms, _) in batches:
                terms = evaluate(density, labels, atoms)
                log_weights[row, items] += terms[items] + terms[n_items + labels[items]]
        _reseat(density, allocation, franchise, state, fresh.T.copy(), log_weights, new_stream(rng))


def _each_alone(density: Density, atoms: np.ndarray) -> list[tuple[np.ndarray, State]]:
    """Return batches of items, and states in which each of a batch has a slot with its own atom."""
    everyone, n_slots, batches = np.arange(len(atoms)), density.n_slots, []
    for start in range(0, len(atoms), n_slots):
        columns = atoms.T.take(np.arange(start, start + n_slots), axis=1, mode="wrap")
        alone = State(everyone % n_slots, columns, np.ones(n_slots, np.int64))
        batches.append((everyone[start : start + n_slots], alone))
    return batches


@jit
def _slice_alone(
    density: Density,
    geometry: Geometry,
    alone: State,
    items: np.ndarray,
    wide: bool,
    stream: np.ndarray,
) -> None:
    slice_atoms(density, geometry, alone, items, alone.labels[: len(items)], wide, stream)


@jit
def _reseat(
    density: Density,
    allocation: Allocation,
    franchise: Franchise | None,
    state: State,
    fresh: np.ndarray,
    log_weights: np.ndarray,
    stream: np.ndarray,
) -> None:
    """Redraw each label. An item that is alone has its own atom for the auxiliary one."""
    labels, atoms, sizes = state
    slots, logs = occupied(sizes), np.empty(len(sizes) + 1)
    table = score_items(density, state, slots)
    draw_atoms(allocation.profile, labels, sizes)
    by_covariates = affinities(allocation.profile, sizes, slots)
    n_clusters = len(slots)
    if franchise is not None:
        seats = borrowed(franchise)
        count_tables(seats, labels, len(sizes))
    for position in range(len(labels)):
        item = position
        if franchise is not None:
            item = seats.members[position]
            leave(seats, labels, item)
        slot = labels[item]
        is_alone = remove(allocation, labels, sizes, item)
        n_clusters -= is_alone
        if franchise is not None:
            new_weight, factor = new_table_weights(seats, n_clusters)
        for row in range(len(slots)):
            size = sizes[slots[row]]
            weight = size - allocation.discount
            if franchise is not None:
                weight = join_weight(seats, slots[row], factor)
            logs[row] = math.log(weight) + table[row, item] if size else -np.inf
            logs[row] += math.log(affinity(by_covariates, row, item, size))
        logs[len(slots)] = -np.inf
        if n_clusters < len(sizes):
            log_new = allocation.log_new[n_clusters] if franchise is None else math.log(new_weight)
            logs[len(slots)] = log_new + log_weights[1 - is_alone, item]
            logs[len(slots)] += math.log(affinity(by_covariates, 0, item, 0))
        row = draw_index(logs[: len(slots) + 1], draw(stream))
        if row < len(slots):
            add(allocation, labels, sizes, item, slots[row])
        elif is_alone or n_clusters == len(sizes):
            add(allocation, labels, sizes, item, slot)
            renew_affinities(allocation.profile, by_covariates, slots, slot)
        else:
            while sizes[slot]:
                slot = (slot + 1) % len(sizes)
            copy_atom(fresh, item, atoms, slot)
            add(allocation, labels, sizes, item, slot)
            slots = occupied(sizes)
            table = score_items(density, state, slots)
            by_covariates = affinities(allocation.profile, sizes, slots)
        n_clusters += sizes[labels[item]] == 1
        if franchise is not None:
            sit(seats, labels, item, labels[item], factor)
    fill_gaps(allocation.profile, labels)
