r"""The larger clusters of a partition, as components of a mixture with the labels summed out.

Give each cluster of a Gibbs-type prior a mass :math:`g_k \sim` Gamma(size - discount). Those with a
mass below some floor keep their items. Summing over the labels of all other items leaves

.. math:: V_K \prod_k \frac{g_k^{-1-\sigma} e^{-g_k}}{\Gamma(1 - \sigma)} G_0(\theta_k)
    \prod_i \sum_k g_k \, L_i(\theta_k).

The sum includes labellings that leave a component empty, which are no partitions into K clusters.
So a reversible chain on this law, followed by a draw of the labels, is a proposal that is accepted
unless a component gets no item. The floor makes that rare.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pymc_bnp._numba.jit import inlined, jit
from pymc_bnp._numba.numerics import exp, log
from pymc_bnp.samplers.allocation import Allocation
from pymc_bnp.samplers.general.density import Density, State, evaluate

Masses = tuple[float, ...]
Rows = tuple[np.ndarray, ...]

WIDEST_RATIO = 1e9
"""No move may change an item's density by more, up or down, or rounding would decide its fate."""


class Component(NamedTuple):
    """A cluster without its items."""

    slot: int
    mass: float
    position: np.ndarray
    """Its atom, in lengths of the directions of a `Geometry`."""


class Components:
    """The clusters of ``state`` whose mass is at least ``floor``. Only `commit` changes it.

    The prior must be of Gibbs type, and none of the ``directions`` may be zero.
    """

    def __init__(
        self,
        density: Density,
        allocation: Allocation,
        directions: np.ndarray,
        state: State,
        floor: float,
        rng: np.random.Generator,
    ) -> None:
        self._density, self._allocation, self._state, self._rng = density, allocation, state, rng
        self._directions, self._inverse = directions, np.linalg.inv(directions)
        self._log_volume = float(np.log(directions.diagonal()).sum())
        self.floor, self.n_items, self.n_dims = floor, len(state.labels), len(directions)
        slots = np.flatnonzero(state.sizes)
        masses = rng.standard_gamma(state.sizes[slots] - allocation.discount)
        self.all = [
            Component(slot, mass, self.position_of(state.atoms[:, slot]))
            for slot, mass in zip(slots.tolist(), masses.tolist(), strict=True)
            if mass >= floor
        ]
        self._small = set(slots[masses < floor].tolist())
        self._stays = np.isin(np.arange(len(state.sizes)), list(self._small))[state.labels]
        # Likelihoods are held as ratios to that in the item's own cluster, or as 0 if it stays.
        self._totals = np.zeros(self.n_items)
        _fill_ratios(density, state.labels, state.atoms, self._totals, np.empty(self.n_items))
        self._log_units = np.where(self._stays, np.inf, density.terms[: self.n_items])
        self._atoms, self._labels = state.atoms.copy(), np.empty_like(state.labels)
        self._scores = {each.slot: self._score(each) for each in self.all}
        self._add_up()

    @property
    def is_finite(self) -> bool:
        """Whether the likelihoods are in range, as they need not be at the start of a chain."""
        return bool(0 < self._totals.min() <= self._totals.max() < np.inf)

    def empty_slot(self) -> int | None:
        """Pick one at random, which cancels the count of labellings."""
        taken, n_slots = self._small | self._scores.keys(), len(self._state.sizes)
        while len(taken) < n_slots:
            if (slot := int(self._rng.random() * n_slots)) not in taken:
                return slot
        return None

    def position_of(self, atom: np.ndarray) -> np.ndarray:
        return atom @ self._inverse

    def offer(
        self,
        old: Sequence[Component],
        new: Sequence[Component],
        log_ratio: float,
        with_base: bool = True,
    ) -> bool:
        """Replace ``old`` by ``new`` if Metropolis and Hastings agree, and tell whether they did.

        ``log_ratio`` is that of the backward to the forward proposal. Leave the density of the base
        measure out of it, and out of the target, by ``with_base=False``.
        """
        if any(each.mass < self.floor for each in new):
            return False
        before, after = [self._scores[each.slot] for each in old], list(map(self._score, new))
        log_ratio += self._log_prior_ratio(old, new)
        if with_base:
            log_ratio += sum(base for _, base in after) - sum(base for _, base in before)
        masses = [-each.mass for each in old] + [each.mass for each in new]
        rows = [likelihoods for likelihoods, _ in before + after]
        log_ratio += _log_gain(self._totals, *_four(masses, rows))
        if not -self._rng.standard_exponential() < log_ratio:
            return False
        for each in old:
            del self._scores[each.slot]
        self.all = [*(each for each in self.all if each.slot in self._scores), *new]
        self._scores |= {each.slot: score for each, score in zip(new, after, strict=True)}
        self._add_up()
        return True

    def commit(self) -> bool:
        """Draw the labels, and unless a component gets none, put the result in the state."""
        state, labels = self._state, self._state.labels.copy()
        levels = self._rng.random(self.n_items) * self._totals
        for slot, mass, _ in self.all:
            _claim_items(labels, levels, self._scores[slot][0], mass, slot)
        sizes = np.bincount(labels, minlength=len(state.sizes))
        if not all(sizes[each.slot] for each in self.all):
            return False
        state.labels[:], state.sizes[:] = labels, sizes
        for slot, _, position in self.all:
            state.atoms[:, slot] = position @ self._directions
        return True

    def _score(self, component: Component) -> tuple[np.ndarray, float]:
        """Return the items' likelihoods in a component, and the log density of its position."""
        self._atoms[:, component.slot] = component.position @ self._directions
        self._labels.fill(component.slot)
        likelihoods = np.empty(self.n_items)
        _fill_ratios(self._density, self._labels, self._atoms, self._log_units, likelihoods)
        log_base = float(self._density.terms[self.n_items + component.slot])
        return likelihoods, log_base + self._log_volume

    def _add_up(self) -> None:
        self._totals[:] = self._stays
        for start in range(0, len(self.all), 4):
            group = self.all[start : start + 4]
            rows = [self._scores[each.slot][0] for each in group]
            _add(self._totals, *_four([each.mass for each in group], rows))

    def _log_prior_ratio(self, old: Sequence[Component], new: Sequence[Component]) -> float:
        """Of the masses and of their number, which changes by at most one."""
        discount, gained = self._allocation.discount, len(new) - len(old)
        log_ratio = 0.0
        for sign, group in (-1, old), (1, new):
            for each in group:
                log_ratio -= sign * ((1 + discount) * math.log(each.mass) + each.mass)
        if gained:
            fewer = len(self._small) + len(self.all) + min(gained, 0)
            log_ratio += gained * (
                float(self._allocation.log_new[fewer]) - math.lgamma(1 - discount)
            )
        return log_ratio


def _four(masses: list[float], rows: list[np.ndarray]) -> tuple[Masses, Rows]:
    """Pad up to four components, so that one compiled loop reads them all in one pass."""
    spare = 4 - len(masses)
    return tuple(masses + [0.0] * spare), tuple(rows + rows[:1] * spare)


@inlined
def _mixed(masses: Masses, rows: Rows, item: int) -> float:
    first = masses[0] * rows[0][item] + masses[1] * rows[1][item]
    return first + masses[2] * rows[2][item] + masses[3] * rows[3][item]


@jit
def _fill_ratios(
    density: Density, labels: np.ndarray, atoms: np.ndarray, log_units: np.ndarray, out: np.ndarray
) -> None:
    terms = evaluate(density, labels, atoms)
    for item in range(len(out)):
        out[item] = exp(terms[item] - log_units[item])


@jit
def _add(totals: np.ndarray, masses: Masses, rows: Rows) -> None:
    for item in range(len(totals)):
        totals[item] += _mixed(masses, rows, item)


@jit
def _log_gain(totals: np.ndarray, masses: Masses, rows: Rows) -> float:
    """Return the gain in the sum of the logarithms, or -inf beyond `WIDEST_RATIO`."""
    gain, inside = 0.0, 0
    for item in range(len(totals)):
        ratio = 1 + _mixed(masses, rows, item) / totals[item]
        inside += (ratio > 1 / WIDEST_RATIO) & (ratio < WIDEST_RATIO)
        gain += log(ratio)
    return gain if inside == len(totals) else -np.inf


@jit
def _claim_items(
    labels: np.ndarray, levels: np.ndarray, likelihoods: np.ndarray, mass: float, slot: int
) -> None:
    """Give a slot the items whose levels the components before it have not used up."""
    for item in range(len(labels)):
        is_open = (levels[item] >= 0) & (likelihoods[item] > 0)
        labels[item] = slot if is_open else labels[item]
        levels[item] -= mass * likelihoods[item]
