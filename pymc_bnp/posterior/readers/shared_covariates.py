"""One table of new covariates, for both a `CovariateDependent` prior and its regressions."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_bnp.kernels import LinearRegression
from pymc_bnp.kernels.conditional import Conditional, pick_columns
from pymc_bnp.posterior.readers.rows import by_name
from pymc_bnp.tables import Table, as_pandas, read_table


def for_each_part(covariates: Any, kernel: Conditional) -> list[Any]:
    """Return those of each part of the kernel that has any, and last those of the prior."""
    count = len(kernel.row_inputs)
    tables = [part.known for part in kernel.kernels if isinstance(part, LinearRegression)]
    tables.append(kernel.covariates.known)
    widest = max(tables, key=lambda table: len(table.columns))
    places = [_places(table, widest) for table in tables]
    is_nested = len(tables) == count and all(where is not None for where in places)
    if isinstance(covariates, list | tuple) and len(covariates) == count:
        parts = [as_pandas(each, "covariates") for each in covariates]
        if not is_nested or all(_is_table(each, len(widest.columns)) for each in parts):
            return [each.astype(object) if isinstance(each, np.ndarray) else each for each in parts]
    if is_nested:
        values = read_table(covariates, "covariates", like=widest).values
        return [values[:, where] for where in places]
    if len(tables) == count and (named := by_name(covariates)) and _names_agree(tables):
        return [pick_columns(named, table) for table in tables]
    raise ValueError(
        f"covariates must be a list of {count}: the kernel's own data on each new row, and then "
        "the covariates of the prior. One table serves only if they share its columns."
    )


def _places(table: Table, widest: Table) -> list[int] | None:
    """Find each column in a wider table, by its values."""
    places = []
    for column, name in enumerate(table.columns):
        same = [j for j in range(len(widest.columns)) if _are_same(table, column, widest, j)]
        if not same:
            return None
        places.append(next((j for j in same if widest.columns[j] == name), same[0]))
    return places


def _are_same(first: Table, i: int, second: Table, j: int) -> bool:
    levels = [
        None if each is None else list(each) for each in (first.categories[i], second.categories[j])
    ]
    same_values = np.array_equal(first.values[:, i], second.values[:, j], equal_nan=True)
    return same_values and levels[0] == levels[1]


def _names_agree(tables: list[Table]) -> bool:
    """Tell whether a name means the same in all of them, unlike in X and log(X)."""
    first_use: dict[Any, tuple[Table, int]] = {}
    return all(
        _are_same(*first_use.setdefault(name, (table, column)), table, column)
        for table in tables
        for column, name in enumerate(table.columns)
    )


def _is_table(part: Any, n_columns: int) -> bool:
    """Tell a table from one row of a list of rows."""
    is_array = isinstance(part, np.ndarray | pd.Series) and part.ndim > (n_columns > 1)
    return is_array or by_name(part) is not None
