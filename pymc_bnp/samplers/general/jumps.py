"""Moves on a mixture's components, whose steps do not shrink as the items grow in number.

Given the labels, a cluster's size moves by a random walk, and takes about as many sweeps to vanish
as it has items. Here it is born, dies, splits or merges at once (Richardson and Green, 1997).

The data hardly notice a component of fewer than about sqrt(n) items, so those come from the base
measure. A larger one that they do not call for must lie near another, so those come from splits.
"""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from pymc_bnp.samplers.general.components import Component, Components

Pair = tuple[Component, Component]

LARGEST_BIRTH, SMALLEST_TWIN = 2.0, 0.5
"""Masses, in units of sqrt(n)."""

SHARES = {"birth": 0.25, "death": 0.25} | dict.fromkeys(("split", "merge", "shift", "trade"), 0.125)
"""Of each move. A move and its reverse have the same."""


class Jumps:
    """Reversible moves on ``components``. ``draw_atom`` draws from the base measure."""

    def __init__(
        self, components: Components, draw_atom: Callable[[], np.ndarray], rng: np.random.Generator
    ) -> None:
        self._components, self._draw_atom, self._rng = components, draw_atom, rng
        self._root, self._n_dims = math.sqrt(components.n_items), components.n_dims
        self._largest_birth = max(LARGEST_BIRTH * self._root, 2 * components.floor)
        self._smallest_twin = max(SMALLEST_TWIN * self._root, components.floor)
        # Twins are one standard error apart if the data prefer a single atom, and n^(1/4) of them
        # if the data cannot tell.
        self._spreads = [1.5 * self._root**power for power in (0, 0.25, 0.5)]
        self._reach = self._spreads[-1] * (math.sqrt(self._n_dims) + 2)
        self._twins = self._twins_among(components.all, [])

    def run(self, count: int) -> int:
        """Make moves in random order, which keeps the whole reversible. Count splits and merges."""
        moves = self._rng.choice(list(SHARES), count, p=list(SHARES.values())).tolist()
        return sum(getattr(self, move)() and move in ("split", "merge") for move in moves)

    def birth(self) -> bool:
        """Add a component with an atom from the base measure, and a uniform log mass."""
        components = self._components
        if (slot := components.empty_slot()) is None:
            return False
        mass = components.floor * (self._largest_birth / components.floor) ** self._rng.random()
        born = Component(slot, mass, components.position_of(self._draw_atom()))
        return self._offer([], [born], self._log_birth(born), with_base=False)

    def death(self) -> bool:
        if not (mortal := self._mortal(self._components.all)):
            return False
        dying = mortal[self._index(mortal)]
        return self._offer([dying], [], -self._log_birth(dying), with_base=False)

    def _log_birth(self, born: Component) -> float:
        """Return the log ratio of the proposal of a death to that of the birth."""
        width = math.log(self._largest_birth / self._components.floor)
        return math.log(born.mass * width / (1 + len(self._mortal(self._others([born])))))

    def split(self) -> bool:
        """Make twins with the mass and the mean atom of their parent."""
        parents, slot = self._parents(self._components.all), self._components.empty_slot()
        if not parents or slot is None:
            return False
        parent, spread = parents[self._index(parents)], self._spreads[self._index(self._spreads)]
        share = 1 / (1 + math.exp(self._widest_logit(parent) * (2 * self._rng.random() - 1)))
        gap = self._step(spread / math.sqrt(parent.mass * share * (1 - share)))
        twins = _parted(parent, slot, share, gap)
        if not self._are_twins(*twins):
            return False
        n_pairs = len(self._twins_after([parent], twins))
        return self._offer([parent], twins, self._log_split(parent, twins, n_pairs))

    def merge(self) -> bool:
        if not (pairs := self._twins):
            return False
        twins = pairs[self._index(pairs)]
        parent = _merged(*twins)
        return self._offer(twins, [parent], -self._log_split(parent, twins, len(pairs)))

    def _log_split(self, parent: Component, twins: Pair, n_pairs: int) -> float:
        """Return the log ratio of the proposal of a merge, one of ``n_pairs``, to the split's."""
        others, mass, separation = self._others(twins), _reduced_mass(*twins), _separation(*twins)
        choices = len(self._parents([parent, *others])) / n_pairs
        logs = [-((separation / s) ** 2) / 2 - self._n_dims * math.log(s) for s in self._spreads]
        log_gap = float(np.logaddexp.reduce(logs)) - math.log(len(logs))
        log_gap += self._n_dims / 2 * math.log(mass / (2 * math.pi))
        return math.log(choices * 2 * self._widest_logit(parent) * mass) - log_gap

    def shift(self) -> bool:
        """Take a random step in the atom and the log mass of one component."""
        if not (components := self._components.all):
            return False
        old, stretch = components[self._index(components)], self._root ** self._rng.random()
        forth = self._step_length(old.mass, stretch)
        log_growth = forth * self._rng.standard_normal()
        mass = old.mass * math.exp(log_growth)
        back = self._step_length(mass, stretch)
        step = self._step(math.sqrt(forth * back / self._n_dims))
        new = Component(old.slot, mass, old.position + step)
        log_ratio = log_growth + math.log(forth / back) + log_growth**2 * (forth**-2 - back**-2) / 2
        return self._offer([old], [new], log_ratio)

    def _step_length(self, mass: float, stretch: float) -> float:
        """Return ``stretch`` standard errors, or as far as the data would let any component go."""
        return min(stretch / math.sqrt(mass), 2 * self._root / mass + 1 / math.sqrt(mass), 1.0)

    def trade(self) -> bool:
        """Move mass between twins, keeping the mean and the variance of their atoms."""
        if not (pairs := self._twins):
            return False
        old = first, second = pairs[self._index(pairs)]
        parent, step = _merged(*old), 2 * 0.1 ** self._rng.random() * self._rng.standard_normal()
        share = 1 / (1 + first.mass / second.mass * math.exp(step))
        growth = share * (1 - share) * parent.mass / _reduced_mass(*old)
        new = _parted(parent, second.slot, share, (second.position - first.position) / growth**0.5)
        if not self._are_twins(*new):
            return False
        log_choices = math.log(len(pairs) / len(self._twins_after(old, new)))
        log_jacobian = (1 - self._n_dims / 2) * math.log(growth)
        return self._offer(old, new, log_choices + log_jacobian)

    def _mortal(self, among: Sequence[Component]) -> list[Component]:
        return [each for each in among if each.mass < self._largest_birth]

    def _parents(self, among: Sequence[Component]) -> list[Component]:
        return [each for each in among if each.mass > 2 * self._smallest_twin]

    def _are_twins(self, first: Component, second: Component) -> bool:
        """Tell whether a split could have made them."""
        are_large = min(first.mass, second.mass) >= self._smallest_twin
        return are_large and _separation(first, second) < self._reach

    def _twins_after(self, old: Sequence[Component], new: Sequence[Component]) -> list[Pair]:
        """Return all pairs of twins, each in both orders, as they are if a move is accepted."""
        gone = {each.slot for each in old}
        kept = [
            pair for pair in self._twins if pair[0].slot not in gone and pair[1].slot not in gone
        ]
        return kept + self._twins_among(new, self._others([*old, *new]))

    def _twins_among(self, new: Sequence[Component], others: Sequence[Component]) -> list[Pair]:
        pairs = itertools.chain(itertools.combinations(new, 2), itertools.product(new, others))
        return [twins for pair in pairs if self._are_twins(*pair) for twins in (pair, pair[::-1])]

    def _offer(
        self,
        old: Sequence[Component],
        new: Sequence[Component],
        log_ratio: float,
        with_base: bool = True,
    ) -> bool:
        if accepted := self._components.offer(old, new, log_ratio, with_base):
            self._twins = self._twins_after(old, new)
        return accepted

    def _widest_logit(self, parent: Component) -> float:
        return math.log(parent.mass / self._smallest_twin - 1)

    def _others(self, excluded: Sequence[Component]) -> list[Component]:
        slots = [each.slot for each in excluded]
        return [each for each in self._components.all if each.slot not in slots]

    def _step(self, scale: float) -> np.ndarray:
        return self._rng.normal(0, scale, self._n_dims)

    def _index(self, choices: Sequence[object]) -> int:
        return int(self._rng.random() * len(choices))


def _reduced_mass(first: Component, second: Component) -> float:
    return first.mass * second.mass / (first.mass + second.mass)


def _separation(first: Component, second: Component) -> float:
    """Return the distance between two atoms, in standard errors of their difference."""
    distance = math.dist(first.position.tolist(), second.position.tolist())
    return distance * math.sqrt(_reduced_mass(first, second))


def _merged(first: Component, second: Component) -> Component:
    mass = first.mass + second.mass
    mean = first.position + (second.position - first.position) * (second.mass / mass)
    return Component(first.slot, mass, mean)


def _parted(parent: Component, slot: int, share: float, gap: np.ndarray) -> Pair:
    """Undo `_merged`, giving ``share`` of the mass to a component in ``slot``."""
    return (
        Component(parent.slot, parent.mass * (1 - share), parent.position - share * gap),
        Component(slot, parent.mass * share, parent.position + (1 - share) * gap),
    )
