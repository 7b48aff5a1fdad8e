"""Draws of a partition's atoms from their base measure."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.distribution import DiracDeltaRV
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable
from scipy.special import expit

from pymc_bnp.compat import HurdleRV
from pymc_bnp.model.likelihood.graphs import Simulator, rebuild
from pymc_bnp.model.likelihood.reading import Reading

BATCH = 8192
"""About how many numbers to draw at once from a base measure that never changes."""

PILOT_DRAWS = 2000

TIES = 3
"""Among the pilot draws of a continuous coordinate, this many equal ones show a point mass."""

WITH_POINT_MASSES = (CensoredRV, DiracDeltaRV, HurdleRV)
"""Their masses can be too small to show as ties."""

EDGE = 36.0
"""The logit of the largest double below 1."""


class BaseMeasure:
    """Draws all the atoms of a slot together, as the coordinates of the engine."""

    def __init__(self, reading: Reading) -> None:
        self._coordinates, model = reading.coordinates, reading.model
        others = [rv for rv in model.basic_RVs if rv not in reading.atoms]
        given = dict(zip(others, reading.in_values(others), strict=True))
        bases = [rv.owner.inputs[0] for rv in reading.atoms]
        behind = set(ancestors(bases, blockers=model.basic_RVs))
        self.is_fixed = behind.isdisjoint(model.free_RVs)
        numbers = max(self._coordinates.count, 1) * self._coordinates.n_slots
        # Atoms that are built on others can only be drawn in the shape that they were written in.
        self._sets = max(BATCH // numbers if self.is_fixed else 4, 1)
        self._sets = self._sets if behind.isdisjoint(reading.atoms) else 1
        draws, self._is_transformed = [], np.zeros(self._coordinates.count, bool)
        self._has_mass = np.zeros(self._coordinates.count, bool)
        for rv, block in zip(reading.atoms, self._coordinates.blocks, strict=True):
            base, *rest = rebuild(rv.owner.inputs, given)
            parts = (part for part in ancestors([base], given.values()) if part.owner)
            if base.dtype.startswith("float"):
                ops = [part.owner.op for part in parts]
                self._has_mass[block.rows] = any(isinstance(op, WITH_POINT_MASSES) for op in ops)
            if self._sets > 1:
                base = change_dist_size(base, (self._sets,), expand=True)
            given[rv] = draw = base
            if (transform := model.rvs_to_transforms[rv]) is not None:
                given[rv] = _off_zero_and_infinity(base)
                draw = transform.forward(given[rv], base, *rest)
                draw = pt.switch(pt.isinf(draw), pt.sign(draw) * EDGE, draw)
                self._is_transformed[block.rows] = True
            draws.append(draw)
        self._simulate = Simulator(reading.on_inputs(draws))

    def draw(self, point: Mapping[str, Any], rng: np.random.Generator, count: int) -> np.ndarray:
        """Return at least ``count`` draws, as a (coordinate, draw) array."""
        coordinates = self._coordinates
        if self.is_fixed:
            count = max(count, BATCH // max(coordinates.count, 1) // 2)
        if not coordinates.count:
            return np.empty((0, count))
        batches = self._simulate(point, rng, -(-count // (self._sets * coordinates.n_slots)))
        stacked = map(np.concatenate, zip(*batches, strict=True))
        values = {block.name: next(stacked) for block in coordinates.blocks}
        return coordinates.pack(values, rng)

    def spread(self, point: Mapping[str, Any], rng: np.random.Generator) -> np.ndarray:
        """Return a robust scale of each coordinate, or 0 if it has a point mass."""
        draws = np.sort(self.draw(point, rng, PILOT_DRAWS))
        low, high = np.quantile(draws, [0.16, 0.84], axis=1)
        tied = draws[:, TIES - 1 :]
        is_rounding = self._is_transformed[:, None] & (abs(tied) > EDGE - 10)
        has_mass = self._has_mass | np.any((tied == draws[:, : 1 - TIES]) & ~is_rounding, axis=1)
        return np.where(has_mass, 0.0, np.where(high > low, (high - low) / 2, 1.0))

    def is_normalized(
        self,
        log_density: Callable[[np.ndarray], np.ndarray],
        point: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> bool:
        """Test whether ``log_density`` of (coordinate, slot) arrays is that of the draws.

        For normalised densities p and q, the mean of q / (p + q) under p is that of p / (p + q)
        under q. Here q is a product of logistic laws, fitted to other draws.
        """
        n_slots = self._coordinates.n_slots
        count = -(-PILOT_DRAWS // n_slots) * n_slots
        quartiles = np.quantile(self.draw(point, rng, count), [0.25, 0.5, 0.75], axis=1)
        low, centre, high = quartiles[..., None]
        scale = np.where(high > low, (high - low) / 2, 1.0)
        ours = self.draw(point, rng, count)[:, :count]

        def log_odds(atoms: np.ndarray) -> np.ndarray:
            distance = abs(atoms - centre) / scale
            log_q = -(distance + 2 * np.log1p(np.exp(-distance)) + np.log(scale)).sum(axis=0)
            return np.hstack(list(map(log_density, np.hsplit(atoms, count // n_slots)))) - log_q

        gaps = expit(-log_odds(ours)) - expit(log_odds(rng.logistic(centre, scale, ours.shape)))
        return bool(abs(gaps.mean()) < 5 * gaps.std() / np.sqrt(count) + 1 / count)


def _off_zero_and_infinity(draw: TensorVariable) -> TensorVariable:
    """Undo the underflow of a law such as Gamma(0.001, 1), whose logarithm must be finite."""
    limits = np.finfo(draw.dtype)
    return pt.minimum(pt.switch(pt.eq(draw, 0), limits.tiny * 1e8, draw), limits.max / 1e8)
