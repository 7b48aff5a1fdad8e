"""Data as users hold them, read into one array of floats."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pytensor.graph.basic import Variable

MAX_CELLS = 2 * 10**8
MAX_MAGNITUDE = 1e100
"""Beyond this, sums of squares could overflow."""

BOOLEAN = pd.Index([False, True])


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of numbers, with NaN for a missing value and a code from 0 for a category."""

    values: np.ndarray
    index: pd.Index
    columns: pd.Index
    categories: tuple[pd.Index | None, ...]
    """For each column, its categories, or None if it is numeric."""
    argument: str
    """The name under which the user passed it."""

    @staticmethod
    def of(data: Any, argument: str) -> "Table":
        return data if isinstance(data, Table) else read_table(data, argument)

    def as_codes(self) -> "Table":
        """Return the table with its categories as plain numbers."""
        return replace(self, categories=(None,) * len(self.columns))

    def refuse(self, cells: np.ndarray, cause: str) -> None:
        """Raise an error that names the first of the marked cells, if there is one."""
        if cells.any():
            row, column = np.unravel_index(np.argmax(cells), cells.shape)
            place = _place(self.index, row, self.columns, column)
            value = self.values[row, column]
            raise ValueError(f"{self.argument} has {value:g} in {place}: {cause}.")

    def refuse_empty_columns(self) -> None:
        if (empty := np.isnan(self.values).all(axis=0)).any():
            raise ValueError(f"{self.name(empty.argmax())} has only missing values.")

    def name(self, column: Any) -> str:
        """Return how an error message calls the column at a position."""
        if _is_unnamed_vector(self.columns):
            return self.argument
        return f"{self.argument}, column {self.columns.tolist()[column]!r},"

    def select(self, positions: list[int]) -> "Table":
        """Return some of the columns."""
        categories = tuple(self.categories[position] for position in positions)
        columns = pd.Index(self.columns[positions].tolist(), dtype=object, tupleize_cols=False)
        return Table(self.values[:, positions], self.index, columns, categories, self.argument)

    def to_frame(self) -> pd.DataFrame:
        """Return the rows with their names and categories."""
        columns = [
            values if levels is None else _categorical(values, levels)
            for values, levels in zip(self.values.T, self.categories, strict=True)
        ]
        frame = pd.DataFrame(dict(enumerate(columns)), index=self.index, copy=False)
        return frame.set_axis(self.columns, axis="columns")


def read_table(data: Any, argument: str, like: Table | None = None) -> Table:
    """Read a list, an array, a Series, a data frame, an xarray object or ``pm.Data``.

    With ``like``, the data are new rows for that table: columns are matched by name where they
    have one, and categories are coded as there.
    """
    frame = _as_frame(data, argument, like)
    if frame.size == 0:
        raise ValueError(f"{argument} has no data.")
    if frame.size > MAX_CELLS:
        raise ValueError(f"{argument} has {frame.size:,} values, over the limit of {MAX_CELLS:,}.")
    if like is not None:
        frame = _match_columns(frame, argument, like)
    columns = [frame.iloc[:, position] for position in range(frame.shape[1])]
    categories = tuple(map(_categories, columns)) if like is None else like.categories
    values = np.empty(frame.shape)
    for position, (column, levels) in enumerate(zip(columns, categories, strict=True)):
        coded = pd.to_numeric(column, errors="coerce") if levels is None else _codes(column, levels)
        if column.dtype.kind in "mMc":
            raise TypeError(f"{argument} has {column.dtype} values: convert them to real numbers.")
        values[:, position] = coded.to_numpy(dtype=float, na_value=np.nan)
        if (unread := np.isnan(values[:, position]) & column.notna().to_numpy()).any():
            row = int(np.argmax(unread))
            cause = "not a number" if levels is None else f"not one of {list(levels)}"
            place = _place(frame.index, row, frame.columns, position)
            raise ValueError(f"{argument} has {column.iloc[row]!r} in {place}: that is {cause}.")
    table = Table(values, frame.index, frame.columns, categories, argument)
    table.refuse(np.isinf(values), "values must be finite")
    table.refuse(np.abs(values) > MAX_MAGNITUDE, f"rescale values beyond {MAX_MAGNITUDE:g}")
    return table


def _as_frame(data: Any, argument: str, like: Table | None) -> pd.DataFrame:
    if isinstance(data, Variable):
        data = data.eval(mode="FAST_COMPILE")
    if isinstance(data, xr.Dataset):
        data = data.to_dataframe()[list(data.data_vars)]
    if isinstance(data, xr.DataArray) and data.ndim in (1, 2):
        data = data.to_pandas()
    if isinstance(data, pd.Series) and like is not None and len(like.columns) > 1:
        data = data.to_frame().T.infer_objects()  # one row, as from frame.iloc[0]
    if isinstance(data, dict) and not any(map(np.ndim, data.values())):
        data = {name: [value] for name, value in data.items()}
    if isinstance(data, pd.DataFrame | dict):
        return pd.DataFrame(data)
    if isinstance(data, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.DataFrame(pd.Series(data))
    # As objects, the numbers of a list stay numbers even if it also holds text.
    array = np.array(data, dtype=object) if isinstance(data, list | tuple) else np.asanyarray(data)
    if array.ndim > 2:
        raise ValueError(f"{argument} has {array.ndim} dimensions: give rows, or rows and columns.")
    if like is not None and len(like.columns) > 1 and array.ndim == 1:
        array = array[None]
    frame = pd.DataFrame(np.atleast_1d(np.ma.getdata(array)))
    if np.ma.is_masked(array):
        frame = frame.astype(object).mask(np.ma.getmaskarray(array).reshape(frame.shape))
    return frame.infer_objects()


def _match_columns(frame: pd.DataFrame, argument: str, like: Table) -> pd.DataFrame:
    named = not any(isinstance(c, pd.RangeIndex) for c in (frame.columns, like.columns))
    if named and max(frame.shape[1], len(like.columns)) > 1 and like.columns.is_unique:
        if lacking := [name for name in like.columns if name not in frame.columns]:
            raise ValueError(f"{argument} lacks the columns {lacking}.")
        return frame[like.columns]
    if frame.shape[1] != len(like.columns):
        raise ValueError(
            f"{argument} has {frame.shape[1]} columns, but the data have {len(like.columns)}."
        )
    return frame.set_axis(like.columns, axis="columns")


def _categories(column: pd.Series) -> pd.Index | None:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.categories
    kind = pd.api.types.infer_dtype(column)
    if kind == "boolean":
        return BOOLEAN
    # Text among numerals is more likely a slip than a category.
    if kind == "string" and pd.to_numeric(column, errors="coerce").isna().all():
        return pd.Categorical(column).categories
    return None


def _codes(column: pd.Series, levels: pd.Index) -> pd.Series:
    return column.astype(object).map({level: code for code, level in enumerate(levels)}.get)


def _categorical(codes: np.ndarray, levels: pd.Index) -> pd.Categorical:
    return pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), levels)


def _is_unnamed_vector(columns: pd.Index) -> bool:
    return len(columns) == 1 and isinstance(columns, pd.RangeIndex)


def _place(index: pd.Index, row: Any, columns: pd.Index, column: Any) -> str:
    where = "" if _is_unnamed_vector(columns) else f", column {columns.tolist()[column]!r}"
    return f"row {index[row]}{where}"
