"""The weights of each group under a Hierarchical prior, given a draw's tables.

The shared measure follows from the number of tables in each cluster. Given that, a restaurant's is

    Dirichlet(n_1 - d, ..., n_t - d, theta + d t)

over its t tables and a last part, which is a Pitman-Yor(theta + d t, d) process around the shared
measure. Each restaurant has random numbers of its own, so its weights are the same whichever others
are drawn.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp._numba.keyed import restart, restartable
from pymc_bnp._numba.numerics import log_gamma_draw, random_bits, uniform
from pymc_bnp.priors import Hierarchical
from pymc_bnp.priors.seating import Seating
from pymc_bnp.priors.sticks import MAX_ATOMS, Resolution, break_sticks
from pymc_bnp.results.measure import Measures, in_groups
from pymc_bnp.results.weights import Detail, draw_weights, with_values

Array = np.ndarray

STICK_TOLERANCE = 0.01
"""The sticks below this are drawn all at once, with their exact means and covariances."""
NEW_BLOCK, FIRST_RESTAURANT = 8, 9
"""Places in the stream of a draw's key. `restart` reads those before them."""


@dataclass(frozen=True, eq=False)
class Franchises:
    """A batch of draws. A group is known by its code, and a new one has the next after the last."""

    prior: Hierarchical
    values: Array
    """The (draw, field) parameters of the prior."""
    seatings: list[Seating]
    keys: Array

    def shared_weights(self, sizes: Array, detail: Detail, most: Any = MAX_ATOMS) -> Any:
        """Do `draw_weights` for the shared measure, whose items are the tables."""
        width = sizes.shape[-1]
        tables = np.array([np.bincount(each.clusters, minlength=width) for each in self.seatings])
        return draw_weights(self.prior.shared, self._of("shared"), tables, self.keys, detail, most)

    def in_groups(self, shared: Measures, groups: Array | None, detail: Detail) -> Measures:
        """Return the measures of each row's group, or for a column of groups, of each at all rows.

        With no groups, they are those of all groups together, each in proportion to its size.
        """
        if groups is None:
            return replace(shared, weights=self._together(shared, detail)[:, None])
        distinct, places = np.unique(groups.ravel(), return_inverse=True)
        weights = self.weights(shared.weights[:, 0], shared.starts, distinct, detail).T
        is_shared = groups.ndim == len(distinct) == 1
        return in_groups(shared, weights.take([0] if is_shared else places, axis=1), groups)

    def weights(self, shared: Array, starts: Array, groups: Array, detail: Detail) -> Array:
        """Return (group, component) weights, from the shared ones of one draw after another."""
        stops = np.cumsum([0, *(len(each.sizes) for each in self.seatings)])
        tables = [np.concatenate(column) for column in zip(*self.seatings, strict=True)]
        out, asked = np.zeros((len(groups), len(shared))), self._restaurants(groups)
        draws = np.ascontiguousarray(shared), starts, stops, self._within, self.keys
        _fill(*tables[:3], *draws, asked, detail != "occupied", *restartable(), out)
        return out

    @np.errstate(divide="ignore")
    def log_cluster_weights(self, sizes: Array) -> Array:
        """Return the (group, cluster) log weights of a single draw."""
        shared, groups = np.append(*self.shared_weights(sizes, "pooled")), self.prior.levels
        weights = self.weights(shared, np.array([0, len(shared)]), np.arange(len(groups)), "pooled")
        return np.log(weights[:, :-1])

    def _of(self, part: str) -> Array:
        return self.prior.split_values(self.values)[part]

    @cached_property
    def _within(self) -> Array:
        """Each draw's concentration and discount."""
        within = self.prior.within.with_values(*self._of("within").T)
        return np.column_stack(np.broadcast_arrays(within.concentration, within.discount))

    def _restaurants(self, groups: Array) -> Array:
        """Return the restaurant of each (draw, group). That of a new group may have no tables."""
        is_new = groups == len(self.prior.levels)
        found = np.array([each.blocks[groups * ~is_new] for each in self.seatings])
        if is_new.any():
            found[:, is_new] = self._new_blocks()[:, None]
        return found

    def _new_blocks(self) -> Array:
        blocks = np.array([each.n_restaurants for each in self.seatings])
        if self.prior.across is not None:
            uniforms = uniform(self.keys, np.array([NEW_BLOCK]))  # type: ignore[arg-type]
            for draw, values in enumerate(self._of("across")):
                sizes = np.bincount(self.seatings[draw].blocks)
                chances = with_values(self.prior.across, *values).predictive(sizes)
                blocks[draw] = chances[:-1].cumsum().searchsorted(np.take(uniforms, draw), "right")
        return blocks

    def _together(self, shared: Measures, detail: Detail) -> Array:
        """Average the groups' mean weights, which costs nothing for each group."""
        if detail == "occupied":
            return shared.sizes / len(self.prior.codes)
        parts = np.split(shared.weights[:, 0], shared.starts[1:-1])
        for draw, (seating, (theta, sigma)) in enumerate(
            zip(self.seatings, self._within, strict=True)
        ):
            n = seating.restaurant_sizes()
            shares = (seating.sizes - sigma) * (n / n.sum() / (theta + n))[seating.restaurants]
            seated = np.bincount(seating.clusters, shares, len(parts[draw]))
            parts[draw] = seated + max(1 - shares.sum(), 0) * parts[draw]
        return np.concatenate(parts)


@jit
def _fill(
    restaurants: Array,
    clusters: Array,
    sizes: Array,
    shared: Array,
    starts: Array,
    table_starts: Array,
    within: Array,
    keys: Array,
    asked: Array,
    is_random: bool,
    rng: Any,
    state: Array,
    out: Array,
) -> None:
    for draw in range(len(keys)):
        start, stop, offset = starts[draw], starts[draw + 1], table_starts[draw]
        own, base = restaurants[offset : table_starts[draw + 1]], shared[start:stop]
        theta, sigma = within[draw, 0], within[draw, 1]
        for group in range(len(out)):
            restaurant, weights = asked[draw, group], out[group, start:stop]
            restart(state, random_bits(keys[draw], FIRST_RESTAURANT + restaurant))
            first, last = _place(own, restaurant), _place(own, restaurant + 1)
            total, rest = 0.0, theta + sigma * (last - first)
            for table in range(offset + first, offset + last):
                mass = rng.standard_gamma(sizes[table] - sigma) if is_random else sizes[table]
                weights[clusters[table]] += mass
                total += mass
            if is_random:
                fresh = rng.standard_gamma(rest) if total > 0 else 1.0
                _spread(fresh, rest, sigma, base, rng, weights)
            elif total == 0:
                _add(1.0, base, weights)
            total = weights.sum()
            for component in range(len(weights)):
                weights[component] /= total


@jitable
def _place(ascending: Array, value: Any) -> int:
    """Count the entries below a value, as ``searchsorted`` does at twice the time to compile."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low


@jitable
def _add(mass: float, shares: Array, weights: Array) -> None:
    scale = mass / shares.sum()
    for component in range(len(weights)):
        weights[component] += scale * shares[component]


@jitable
def _spread(mass: float, theta: float, sigma: float, base: Array, rng: Any, weights: Array) -> None:
    """Add ``mass`` times a Pitman-Yor process around ``base``. With no discount, it is exact."""
    if sigma > 0:
        scale = Resolution(STICK_TOLERANCE, 0.0, MAX_ATOMS)
        sticks, left = break_sticks(1.0, theta, sigma, scale, rng)
        totals = base.cumsum()
        for stick in sticks:
            weights[_place(totals, rng.random() * totals[-1])] += mass * stick
        # This Dirichlet process has the same chance of a tie as the rest of the sticks.
        mass, theta = mass * left, (theta + sigma * (len(sticks) + 1)) / (1 - sigma)
    shares, top = np.empty(len(base)), -np.inf
    for component in range(len(base)):
        shares[component] = log_gamma_draw(max(theta * base[component], 1e-300), rng)
        top = max(top, shares[component])
    for component in range(len(base)):
        shares[component] = math.exp(shares[component] - top)
    _add(mass, shares, weights)
