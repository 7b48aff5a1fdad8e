"""Rows of numbers and categories, and their reader."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pytensor.graph.basic import Variable

from pymc_bnp.tables.frames import as_pandas, check_size, without_arrow
from pymc_bnp.tables.text import AS_CATEGORIES, are_numerals, check_categories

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
    is_labelled: bool = False
    """Whether the index is the user's, and not just a count of the rows."""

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
        return _names(self.argument, self.columns)[column]

    def select(self, positions: list[int]) -> "Table":
        """Return some of the columns."""
        categories = tuple(self.categories[position] for position in positions)
        columns = pd.Index(self.columns[positions].tolist(), dtype=object, tupleize_cols=False)
        return replace(
            self, values=self.values[:, positions], columns=columns, categories=categories
        )

    def to_frame(self) -> pd.DataFrame:
        """Return the rows with their names and categories."""
        columns = [
            values if levels is None else _categorical(values, levels)
            for values, levels in zip(self.values.T, self.categories, strict=True)
        ]
        frame = pd.DataFrame(dict(enumerate(columns)), index=self.index, copy=False)
        return frame.set_axis(self.columns, axis="columns")


def read_table(
    data: Any, argument: str, like: Table | None = None, takes_infinity: bool = False
) -> Table:
    """Read a list, an array, a sparse matrix, a series, a data frame, xarray or ``pm.Data``.

    With ``like``, the data are new rows for that table: columns are matched by name where they
    have one, and categories are coded as there.
    """
    frame = _as_frame(data, argument, like)
    if frame.size == 0:
        raise ValueError(f"{argument} has no data.")
    check_size(frame.shape, argument)
    if like is not None:
        frame = _match_columns(frame, argument, like)
    columns = [without_arrow(frame.iloc[:, position]) for position in range(frame.shape[1])]
    names = _names(argument, frame.columns)
    categories = tuple(map(_categories, columns, names)) if like is None else like.categories
    values = np.empty(frame.shape)
    for position, (column, levels) in enumerate(zip(columns, categories, strict=True)):
        if column.dtype.kind in "mMc":
            raise TypeError(
                f"{names[position]} has {column.dtype} values: convert them to real numbers."
            )
        coded = pd.to_numeric(column, errors="coerce") if levels is None else _codes(column, levels)
        values[:, position] = coded.to_numpy(dtype=float, na_value=np.nan)
        if (unread := np.isnan(values[:, position]) & column.notna().to_numpy()).any():
            row = int(np.argmax(unread))
            cause = "not a number" if levels is None else f"not one of {list(levels)}"
            place = _place(frame.index, row, frame.columns, position)
            advice = f" Convert it, or make it missing. {AS_CATEGORIES}" if like is None else ""
            raise ValueError(
                f"{argument} has {column.iloc[row]!r} in {place}: that is {cause}.{advice}"
            )
    is_labelled = bool(_row_labels(data)) and not isinstance(data, list | tuple)
    table = Table(values, frame.index, frame.columns, categories, argument, is_labelled)
    table.refuse(np.isinf(values) & (not takes_infinity), "values must be finite")
    is_huge = np.isfinite(values) & (np.abs(values) > MAX_MAGNITUDE)
    table.refuse(is_huge, f"rescale values beyond {MAX_MAGNITUDE:g}")
    return table


def refuse_other_order(**arguments: Any) -> None:
    """Refuse tables, or dicts and lists of them, that label the same rows in different orders.

    Rows are paired by position. Pairing them by label would be as wrong for a table that was
    shuffled and then lost its index, and only the user can tell which happened.
    """
    labelled = [(name, index) for name, data in arguments.items() for index in _row_labels(data)]
    for name, index in labelled[1:]:
        first_name, first = labelled[0]
        if len(index) == len(first) and not index.equals(first) and set(index) == set(first):
            raise ValueError(
                f"{name} has the index of {first_name}, in another order. To pair the rows by "
                "label, reorder them with .loc[...]. To pair them as they stand, use "
                ".reset_index(drop=True) on both."
            )


def _row_labels(data: Any) -> list[pd.Index]:
    """Return the index of each table in ``data`` that has one of its own."""
    if isinstance(data, pd.Series | pd.DataFrame):
        return [data.index]
    if isinstance(data, xr.DataArray):
        return [data.indexes[dim] for dim in data.dims[:1] if dim in data.indexes]
    if isinstance(data, Mapping):
        return [index for column in data.values() for index in _row_labels(column)]
    if isinstance(data, list | tuple) and data and isinstance(data[0], Sized):
        return [index for part in data for index in _row_labels(part)]
    return [data.index] if isinstance(data, Table) and data.is_labelled else []


def _as_frame(data: Any, argument: str, like: Table | None) -> pd.DataFrame:
    if isinstance(data, Variable):
        data = data.eval(mode="FAST_COMPILE")
    data = as_pandas(data, argument)
    if isinstance(data, xr.Dataset):
        data = data.to_dataframe()[list(data.data_vars)]
    if isinstance(data, xr.DataArray) and data.ndim in (1, 2):
        data = data.to_pandas()
    if isinstance(data, pd.Series) and like is not None and len(like.columns) > 1:
        data = data.to_frame().T.infer_objects()  # one row, as from frame.iloc[0]
    if isinstance(data, dict) and not any(map(np.ndim, data.values())):
        data = {name: [value] for name, value in data.items()}
    if isinstance(data, dict):
        return _from_columns({name: as_pandas(x, argument) for name, x in data.items()}, argument)
    if isinstance(data, pd.DataFrame):
        return data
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


def _from_columns(columns: dict[Any, Any], argument: str) -> pd.DataFrame:
    try:
        return pd.DataFrame(columns)
    except ValueError as error:
        shapes = {name: np.shape(column) for name, column in columns.items()}
        raise ValueError(
            f"{argument} must hold columns of one length, or single values, not shapes {shapes}."
        ) from error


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


def _categories(column: pd.Series, name: str) -> pd.Index | None:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.categories
    kind = pd.api.types.infer_dtype(column)
    if kind == "boolean":
        return BOOLEAN
    if kind != "string":
        return None
    texts = pd.Series(column.dropna().unique(), dtype=object)
    if are_numerals(texts):
        return None
    check_categories(texts, name)
    return pd.Categorical(column).categories


def _codes(column: pd.Series, levels: pd.Index) -> pd.Series:
    return column.astype(object).map({level: code for code, level in enumerate(levels)}.get)


def _categorical(codes: np.ndarray, levels: pd.Index) -> pd.Categorical:
    return pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), levels)


def _is_unnamed_vector(columns: pd.Index) -> bool:
    return len(columns) == 1 and isinstance(columns, pd.RangeIndex)


def _names(argument: str, columns: pd.Index) -> list[str]:
    if _is_unnamed_vector(columns):
        return [argument]
    return [f"{argument}, column {column!r}," for column in columns.tolist()]


def _place(index: pd.Index, row: Any, columns: pd.Index, column: Any) -> str:
    where = "" if _is_unnamed_vector(columns) else f", column {columns.tolist()[column]!r}"
    return f"row {index[row]}{where}"
