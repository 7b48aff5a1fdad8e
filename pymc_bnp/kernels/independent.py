"""Kernels whose columns are independent within a cluster, so that any of them can be left out."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from pymc_bnp.kernels.columns import ColumnsKernel
from pymc_bnp.kernels.defaults.learned import MOST, Learned, factor
from pymc_bnp.kernels.definition import SETTING
from pymc_bnp.tables import Table

FEWEST_COLUMNS_TO_SELECT = 10
MOST_ALIKENESS_IF_WIDE = 2.0

PINNED = 1e9
"""The weight, in observations, of a base measure that gives all clusters one atom."""
MOST_OBSERVATIONS = PINNED / 1e4
"""Against more rows, trials or events than this, that weight would no longer hold them to it."""


def pinned_counts(log_chances: np.ndarray) -> np.ndarray:
    """Return the concentrations of a Dirichlet law that is pinned to some chances."""
    return np.maximum(PINNED * np.exp(log_chances), np.finfo(float).tiny)


@dataclass(frozen=True, eq=False)
class IndependentColumns(ColumnsKernel):
    """In a wide table, with every parameter left out, a column may be irrelevant.

    All clusters then share its part of the atom. The routines need not know: the column's base
    measure is pinned to that part.
    """

    selects_columns: bool = field(default=False, kw_only=True, repr=False, metadata=SETTING)
    selects_among_few: bool = field(default=False, kw_only=True, repr=False, metadata=SETTING)
    """Set for covariates, where the columns of other kernels also count."""

    def _is_wide(self, n_columns: int) -> bool:
        return self.selects_among_few or n_columns >= FEWEST_COLUMNS_TO_SELECT

    def scaled_to(self, y: Any) -> Self:
        table = Table.of(y, "y")
        kernel = super().scaled_to(table)
        is_wide = self._is_wide(len(table.columns))
        is_open = len(kernel.guessed) == len(self.parameters)
        observations = kernel.given(*kernel.row_inputs)._most_observations(table)
        return replace(
            kernel, selects_columns=bool(is_wide and is_open and observations <= MOST_OBSERVATIONS)
        )

    def _alikeness(self, name: str) -> Learned:
        """Return a factor of the base measure's weight.

        In a wide table it is bounded, or columns that are alike in all clusters would pass for
        relevant ones.
        """
        most = MOST_ALIKENESS_IF_WIDE if self._is_wide(self.n_columns) else MOST
        return factor(name, 1.5, most=most)

    def _most_observations(self, table: Table) -> float:
        return len(table.values)

    @property
    def column_edges(self) -> np.ndarray:
        """Where each column starts in ``hyper`` and in the statistics, and where the last ends."""
        widths = len(self.hyper) // self.n_columns, (self.n_stats - 1) // self.n_columns
        return np.outer(widths, np.arange(self.n_columns + 1))

    @property
    def shared_hyper(self) -> np.ndarray:
        """The base measure of the one atom of an irrelevant column."""
        return self.hyper

    def draw_pins(
        self, pooled: np.ndarray, is_relevant: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw the irrelevant columns' atom, given the statistics of all rows as one cluster.

        Returns their ``hyper``, with NaN for that of the other columns.
        """
        [atom] = self.with_hyper(self.shared_hyper).draw_atoms(pooled, rng)
        is_free = is_relevant.repeat(np.diff(self.column_edges[0]))
        return np.where(is_free, np.nan, self.pinned(atom))

    def prior_pins(self, share: float, rng: np.random.Generator) -> np.ndarray:
        """Draw them from the prior, under which a column is relevant with this chance."""
        return self.draw_pins(np.zeros((1, self.n_stats)), rng.random(self.n_columns) < share, rng)

    def relevant(self, hyper: np.ndarray, n_clusters: np.ndarray) -> list[tuple[Any, np.ndarray]]:
        """Mark the draws in which each column differs between clusters."""
        differs = (self.base_weights(hyper) < PINNED / 2) & (n_clusters[:, None] > 1)
        return list(zip(self.columns, differs.T, strict=True))

    @abstractmethod
    def pinned(self, atom: np.ndarray) -> np.ndarray:
        """Return the ``hyper`` of a base measure of weight `PINNED` about an atom."""

    @abstractmethod
    def base_weights(self, hyper: np.ndarray) -> np.ndarray:
        """Return the (draw, column) weights of the base measures of some draws."""
