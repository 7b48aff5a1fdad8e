"""What the kernels share that take censored values."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pymc_bnp.kernels.algebra.bounds import N_BOUNDS, UPPER
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.kernels.definition import SETTING

LARGEST_LOG = 700.0
"""A prior predictive law has no moments on this scale, and its rare far draws would overflow."""


@dataclass(frozen=True, eq=False)
class Censorable(Kernel):
    """With `censoring`, its routines are those of `algebra.bounds`. Its layouts stay the same."""

    censoring: tuple[str, ...] = field(default=(), kw_only=True, repr=False, metadata=SETTING)

    log = False
    """Whether the routines read the logarithms of the values."""

    def for_censored(self, sides: tuple[str, ...]) -> Self:
        kernel = replace(self, censoring=sides)
        # A subclass may have routines of its own.
        return kernel if kernel.routines.fills_gaps else super().for_censored(sides)

    @property
    def least(self) -> float:
        """The lower end of the values' range."""
        return 0.0 if self.log else -np.inf

    @np.errstate(divide="ignore")
    def working_scale(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(values, 0)) if self.log else values

    def own_scale(self, values: np.ndarray) -> np.ndarray:
        """Undo `working_scale`."""
        return np.exp(values.clip(-LARGEST_LOG, LARGEST_LOG)) if self.log else values

    def encode(self, values: np.ndarray) -> np.ndarray:
        return self.after_bounds(values)

    def after_bounds(self, encoded: np.ndarray) -> np.ndarray:
        """Leave room for the bounds, if there may be any. New rows have none."""
        if not self.censoring:
            return encoded
        return np.hstack([np.full((len(encoded), N_BOUNDS), np.nan), encoded])

    def set_bounds(self, points: Points, bounds: np.ndarray) -> None:
        """Give (row, 2) bounds to the points of this kernel, or of a product that it leads."""
        padded = np.resize(self.working_scale(bounds), points.blocks[:, :N_BOUNDS].mT.shape)
        points.blocks[:, :N_BOUNDS] = padded.mT

    def rough_values(self, points: Points) -> np.ndarray:
        """Return the points' columns, with a censored value at its bound or between its two."""
        bounds = np.ma.masked_invalid(
            np.hstack(list(points.blocks[:, :N_BOUNDS]))[:, : len(points)]
        )
        own = self.working_scale(points.values[:, 0])
        own = np.where(np.isnan(own), bounds.mean(axis=0).filled(np.nan), own)
        return np.column_stack([own, points.values[:, 1:]])

    def drawn_values(self, filled: np.ndarray, n: int) -> np.ndarray:
        """Return the values drawn for censored points, with NaN for the other points."""
        return self.own_scale(filled[:, UPPER].ravel()[:n])

    @property
    def title(self) -> str:
        return ("Censored" if self.censoring else "") + super().title

    @property
    def variant(self) -> tuple[str, ...]:
        return tuple(f"censored: {side}" for side in self.censoring)
