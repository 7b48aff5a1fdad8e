"""Other libraries' tables as those of pandas."""

import math
from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd
from scipy import sparse

MAX_CELLS = 2 * 10**8


def check_size(shape: tuple[int, ...], argument: str) -> None:
    if (size := math.prod(shape)) > MAX_CELLS:
        raise ValueError(f"{argument} has {size:,} values, over the limit of {MAX_CELLS:,}.")


def as_pandas(data: Any, argument: str) -> Any:
    """Turn any library's data frame or series into pandas', and a sparse matrix into an array.

    Anything else comes back as it is.
    """
    if sparse.issparse(data):
        check_size(data.shape, argument)
        return data.toarray()
    if isinstance(data, pd.Series | pd.DataFrame):
        return data
    if type(data).__module__.startswith("pyarrow"):
        return data.to_pandas()  # which keeps the order of categories, and pandas' own index
    foreign = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(foreign, nw.Series):
        return _series(foreign)
    if not isinstance(foreign, nw.DataFrame | nw.LazyFrame):
        return data
    frame = foreign.collect() if isinstance(foreign, nw.LazyFrame) else foreign
    check_size(frame.shape, argument)
    return pd.DataFrame({column.name: _series(column) for column in frame.iter_columns()})


def _series(column: Any) -> pd.Series:
    """Do ``column.to_pandas()``, for which polars would need pyarrow."""
    values = column.to_numpy()
    if column.dtype == nw.Enum:
        values = pd.Categorical(values, column.dtype.categories)
    elif column.dtype == nw.Categorical:
        values = pd.Categorical(values)
    return pd.Series(values, name=column.name or None)


def without_arrow(column: pd.Series) -> pd.Series:
    """Return an Arrow-backed column with pandas' usual types. In Arrow, NaN is not missing."""
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    return nw.from_native(column, series_only=True).to_arrow().to_pandas().set_axis(column.index)
