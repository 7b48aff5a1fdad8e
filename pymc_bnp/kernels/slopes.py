"""What `LinearRegression` becomes by default when the clusters' weights follow the covariates."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pymc_bnp.kernels.algebra.least_squares import MU
from pymc_bnp.kernels.algebra.triangles import triangle
from pymc_bnp.kernels.base import Kernel
from pymc_bnp.kernels.defaults.learned import Learned, factor
from pymc_bnp.kernels.defaults.scales import scales
from pymc_bnp.kernels.definition import SETTING
from pymc_bnp.kernels.independent import PINNED
from pymc_bnp.kernels.linear_regression import LinearRegression
from pymc_bnp.tables import Table

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class SharedSlopes(LinearRegression):
    """Each cluster holds few rows, so with several slopes the clusters learn them together.

    A slope may have a common part, which is its entry of ``mu``, and may differ between clusters.
    If it does not, ``kappa`` pins it to ``mu``. Each of the two has the same learned chance.
    """

    spread: float = field(default=1.0, kw_only=True, repr=False, metadata=SETTING)
    """Of the response. One common slope may explain all of it."""
    selects_columns: bool = field(default=False, kw_only=True, repr=False, metadata=SETTING)

    @property
    def title(self) -> str:
        return super().title.replace(type(self).__name__, LinearRegression.__name__)

    @classmethod
    def in_place_of(cls, kernel: Kernel) -> Kernel:
        """Replace a regression whose prior on the lines is left out, and no other kernel."""
        if type(kernel) is not LinearRegression or not {"mu", "kappa"} <= set(kernel.left_out):
            return kernel
        return cls(**{each.name: getattr(kernel, each.name) for each in fields(kernel)})

    def scaled_to(self, y: Any) -> Self:
        table = Table.of(y, "y")
        kernel, response = super().scaled_to(table), scales(self.working_scale(table.values[:, 0]))
        spread = np.hypot(response.spread, 0 if self.level.any() else response.centre)
        return replace(kernel, spread=spread, selects_columns=len(self.slopes) > 1)

    @cached_property
    def slopes(self) -> Array:
        """Their positions among the coefficients."""
        return np.flatnonzero(self.level == 0)

    def _line_alikeness(self) -> Learned:
        of_level = factor("level_alikeness", 2.0) * np.diag(self.level != 0)
        of_slopes = factor("slope_alikeness", 1.5) * np.diag(self.level == 0)
        return of_level + of_slopes if self.level.any() else of_slopes

    @cached_property
    def mu_places(self) -> Array:
        return MU + np.arange(len(self.level))

    @cached_property
    def kappa_places(self) -> Array:
        """Those of its diagonal."""
        p = len(self.level)
        return MU + p + np.array([triangle(j) + j for j in range(p)])

    @cached_property
    def mu_sds(self) -> Array:
        """The prior standard deviation of each common part."""
        return self.spread / np.sqrt(self.mean_squares)

    def pins(self, common: Array, varies: Array) -> Array:
        """Return the places of ``hyper`` that these decide, with NaN for the others."""
        pins = np.full(len(self.hyper), np.nan)
        pins[self.mu_places] = self.mu + common
        pins[self.kappa_places] = np.where(varies, np.nan, PINNED * self.mean_squares)
        return pins

    def prior_pins(self, share: float, rng: np.random.Generator) -> Array:
        has_common, varies = (rng.random((2, len(self.level))) < share) | (self.level != 0)
        return self.pins(has_common * rng.normal(0, self.mu_sds), varies)

    def relevant(self, hyper: Array, n_clusters: Array) -> list[tuple[Any, Array]]:
        """Mark the draws in which each covariate has a slope."""
        weights = hyper[:, self.kappa_places]
        is_free = weights < PINNED / 2 * self.mean_squares
        has_slope = (is_free | (hyper[:, self.mu_places] != 0)) & (self.level == 0)
        widths = [1 if levels is None else len(levels) - 1 for levels in self.known.categories]
        parts = np.hsplit(has_slope[:, bool(self.intercept) :], np.cumsum(widths)[:-1])
        return list(zip(self.known.columns, (own.any(axis=1) for own in parts), strict=True))
