"""What the kernels share that take any number of columns, or covariates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph import ancestors
from pytensor.tensor.random.type import RandomType

from pymc_bnp.kernels.base import Kernel
from pymc_bnp.parameters import is_symbolic
from pymc_bnp.tables import read_table


@dataclass(frozen=True, eq=False)
class ColumnsKernel(Kernel):
    """A kernel for any number of columns. A vector parameter has an entry for each."""

    takes_gaps = True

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

    def name_columns(self, name: str, values: np.ndarray) -> dict[str, np.ndarray]:
        """Name the columns of a (cluster, column) array."""
        if self.n_columns == 1:
            return {name: values[:, 0]}
        return {f"{name}[{column}]": values[:, j] for j, column in enumerate(self.names)}


def length(value: Any) -> int:
    """Return the length of a parameter, or 0 if it is a scalar or left out."""
    if not getattr(value, "ndim", 0):
        return 0
    if isinstance(value, np.ndarray):
        return len(value)
    return value.type.shape[0] or int(value.shape[0].eval(mode="FAST_COMPILE"))


def not_counts(values: np.ndarray) -> np.ndarray:
    """Mark the negative and the fractional values."""
    return (values < 0) | (values > np.floor(values))


def row_input(value: Any, argument: str) -> Any:
    """Return complete (row, column) numbers. ``pm.Data`` stays as it is, to be read later."""
    if not is_symbolic(value):
        return row_numbers(value, argument)
    if any(isinstance(parent.type, RandomType) for parent in ancestors([value])):
        raise ValueError(f"{argument} must be data. For random ones, use bnp.Partition.")
    return value


def row_numbers(value: Any, argument: str) -> np.ndarray:
    table = read_table(value, argument)
    for column, levels in enumerate(table.categories):
        if levels is not None:
            raise ValueError(f"{table.name(column)} must hold numbers.")
    table.refuse(np.isnan(table.values), "it has no model, so it cannot be missing")
    return table.values
