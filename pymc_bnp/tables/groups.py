"""Each row's group, read from labels as users hold them."""

import enum
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pytensor.graph.basic import Variable

from pymc_bnp.tables.frames import as_pandas, without_arrow


class NewGroup(enum.Enum):
    """The type of `NEW_GROUP`, which no label of the user's can equal."""

    NEW_GROUP = "new group"

    def __repr__(self) -> str:
        return "bnp.NEW_GROUP"

    __str__ = __repr__


NEW_GROUP = NewGroup.NEW_GROUP
"""Stands for a group that is not in the data, wherever a group can be named."""


@dataclass(frozen=True, eq=False, repr=False)
class Groups:
    """Every group has at least one row."""

    codes: np.ndarray
    """Each row's position in ``levels``."""
    levels: pd.Index
    labelled: pd.Series | None = None
    """The labels, if they came with an index for the rows."""

    def __repr__(self) -> str:
        return f"<{len(self.codes)} rows in {len(self.levels)} groups>"

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes)


def read_groups(data: Any, argument: str = "groups") -> Groups:
    """Code a label for each row. The groups are sorted, or keep a categorical's order."""
    if isinstance(data, Groups):
        return data
    column = without_arrow(_as_series(data, argument))
    if column.empty:
        raise ValueError(f"{argument} has no rows.")
    if (is_missing := column.isna()).any():
        raise ValueError(
            f"{argument} has no label in row {is_missing.idxmax()} ({is_missing.sum()} missing in "
            "all). Drop such rows, or give them a group of their own."
        )
    try:
        codes, levels = pd.factorize(column, sort=True)
    except TypeError as error:
        raise TypeError(f"{argument} must hold one label for each row: {error}.") from None
    levels = pd.Index(levels.tolist(), name=column.name, tupleize_cols=False)
    has_index = isinstance(data, pd.Series | pd.DataFrame) or (
        isinstance(data, xr.DataArray) and bool(data.indexes)
    )
    return Groups(codes.astype(np.int64), levels, column if has_index else None)


def _as_series(data: Any, argument: str) -> pd.Series:
    if isinstance(data, Variable):
        raise TypeError(
            f"{argument} must be the labels themselves, not pm.Data or another PyMC variable: they "
            "cannot change once the prior is made. To predict, name a group with group= in bnp's "
            "summaries."
        )
    data = as_pandas(data, argument)
    if isinstance(data, xr.DataArray) and data.ndim == 1:
        return data.to_series()
    if isinstance(data, pd.DataFrame) and data.shape[1] == 1:
        return data.iloc[:, 0]
    if isinstance(data, pd.MultiIndex):
        data = data.to_flat_index()
    if isinstance(data, list | tuple | range):
        return pd.Series(data)  # NumPy would turn numbers and NaN among text into text
    if np.ndim(data) != 1:
        raise ValueError(
            f"{argument} must be a vector with one label for each row; got shape {np.shape(data)}. "
            "To cross several columns, use frame.groupby([...]).ngroup()."
        )
    if np.ma.is_masked(data):
        return pd.Series(data.tolist())
    return pd.Series(data)
