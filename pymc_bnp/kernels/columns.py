"""What the kernels share that take any number of columns, or covariates."""

import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pytensor.graph import ancestors
from pytensor.tensor.random.type import RandomType

from pymc_bnp.kernels.base import Kernel
from pymc_bnp.parameters import is_symbolic, length
from pymc_bnp.tables import Table, refuse_other_order

MAX_TOTAL_COUNT = 1e14
"""A cluster's log evidence is a small difference of terms near 30 times its total count. Rounding
them costs up to 1e-14 of that total, which has to stay below 1."""


@dataclass(frozen=True, eq=False)
class ColumnsKernel(Kernel):
    """A kernel for any number of columns. A vector parameter has an entry for each."""

    takes_gaps = True
    atoms_suffice = True

    @property
    def n_columns(self) -> int:
        return len(self.columns) or max(map(length, self.parameters.values())) or 1

    @property
    def names(self) -> tuple[Any, ...]:
        return self.columns or tuple(range(self.n_columns))

    def check_lengths(self, *names: str, expected: int = 0, unit: str = "columns") -> None:
        expected = expected or self.n_columns
        for name in names:
            if (found := length(getattr(self, name))) not in (0, expected):
                raise ValueError(
                    f"{type(self).__name__}: {name} has length {found}, for {expected} {unit}."
                )

    def by_column(self, *values: Any) -> np.ndarray:
        """Lay parameters out column by column."""
        table = np.empty((self.n_columns, len(values)))
        for position, value in enumerate(values):
            table[:, position] = value
        return table.ravel()

    def of_column(self, values: np.ndarray, column: int) -> np.ndarray:
        """Return one column's (parameter, row, 1) part of rows that are laid out `by_column`."""
        return np.split(values.T, self.n_columns)[column][..., None]

    def name_columns(self, name: str, values: np.ndarray) -> dict[str, np.ndarray]:
        """Name the columns of a (cluster, column) array."""
        if self.n_columns == 1:
            return {name: values[:, 0]}
        return {f"{name}[{column}]": values[:, j] for j, column in enumerate(self.names)}


@dataclass(frozen=True, eq=False)
class CountsKernel(ColumnsKernel):
    """Counts that may each have a size: a number of trials, or an exposure."""

    size_field = ""
    """The field with the sizes: None for 1, a number, a `Table` or ``pm.Data``."""

    discrete = True

    def check_sizes(self, sizes: Table) -> None:
        """Refuse those that are out of range."""

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = self._given_sizes
        if sizes is None or self.size_field in self._checked:
            return
        if is_symbolic(sizes):
            refuse_random(sizes, self.size_field)
        if np.isscalar(sizes) or getattr(sizes, "ndim", None) == 0:
            vars(self)[self.size_field] = self._read_sizes(sizes).values.item()
        elif not is_symbolic(sizes):
            vars(self)[self.size_field] = self._read_sizes(sizes)

    @property
    def _given_sizes(self) -> Any:
        return getattr(self, self.size_field, None)

    def _read_sizes(self, sizes: Any) -> Table:
        table = Table.of(sizes, self.size_field)
        for column, levels in enumerate(table.categories):
            if levels is not None:
                raise ValueError(f"{table.name(column)} must hold numbers.")
        self.check_sizes(table)
        names = table.columns.tolist()
        is_named = not isinstance(table.columns, pd.RangeIndex) and table.columns.is_unique
        if is_named and Counter(names) == Counter(self.columns):
            return table.select([names.index(name) for name in self.columns])
        return table

    @property
    def sizes(self) -> np.ndarray:
        """The (row, column) sizes, where an axis of length 1 serves for all."""
        sizes = 1.0 if self._given_sizes is None else self._given_sizes
        return sizes.values if isinstance(sizes, Table) else np.full((1, 1), sizes)

    def sizes_of(self, column: int) -> np.ndarray:
        return self.sizes[:, column % self.sizes.shape[1]]

    @property
    def row_inputs(self) -> tuple[Any, ...]:
        sizes = self._given_sizes
        if isinstance(sizes, Table):
            return (sizes.values,)
        return (sizes,) if is_symbolic(sizes) else ()

    def given(self, *covariates: Any) -> Self:
        if not covariates:
            return self
        sizes = self._read_sizes(covariates[0])
        if (found := len(sizes.columns)) not in (1, self.n_columns):
            raise ValueError(f"{self.size_field} has {found} columns, for {self.n_columns}.")
        return self._with(**{self.size_field: sizes})

    def settings(self, table: Table) -> dict[str, Any]:
        refuse_other_order(**{table.argument: table, self.size_field: self._given_sizes})
        return super().settings(table)

    def check(self, table: Table) -> None:
        super().check(table)
        self.check_rows(table.argument, len(table.values))
        lacks_size = np.isnan(self.sizes) & ~np.isnan(table.values)
        table.refuse(lacks_size, f"{self.size_field} may be missing only where the count is")

    def unobserved(self) -> Self:
        if not is_symbolic(self._given_sizes) and np.isnan(self.sizes).any():
            raise ValueError(f"Without data, {self.size_field} cannot have missing values.")
        return self

    def with_gaps(self, draws: np.ndarray) -> np.ndarray:
        """Return drawn counts, with none where the size is missing."""
        if not (gaps := np.isnan(self.sizes)).any():
            return draws
        warnings.warn(
            f"Where {self.size_field} is missing, no count can be drawn: those are NaN. To draw "
            f"them, fill in {self.size_field} there, which does not change the fit.",
            stacklevel=1,
        )
        return np.where(gaps, np.nan, draws)


def not_counts(values: np.ndarray) -> np.ndarray:
    """Mark the negative and the fractional values."""
    return (values < 0) | (values > np.floor(values))


def check_total(counts: np.ndarray, name: str) -> None:
    if (total := np.nansum(counts)) > MAX_TOTAL_COUNT:
        raise ValueError(
            f"{name} adds up to {total:.2g}. Past {MAX_TOTAL_COUNT:g}, rounding errors would "
            "decide the clusters. Model such counts, or their shares, as measurements."
        )


def refuse_random(value: Any, argument: str) -> None:
    if any(isinstance(parent.type, RandomType) for parent in ancestors([value])):
        raise ValueError(f"{argument} must be data. For random ones, use bnp.Partition.")
