"""The rows that tables and plots of a clustering describe."""

from typing import Any

import pandas as pd

from pymc_bnp.posterior.readers import Fit
from pymc_bnp.tables import as_pandas, refuse_other_order


def data_of(fit: Fit | None, data: Any, items: pd.Index) -> tuple[pd.DataFrame, list[Any]]:
    """Return a row for each item, by default the observed one, and the columns' titles."""
    name = fit.name if data is None and fit is not None else "data"
    data = fit.data if data is None and fit is not None else as_pandas(data, "data")
    if data is None:
        raise ValueError("data is needed, with one row for each thing clustered.")
    if not isinstance(items, pd.RangeIndex) or fit is not None:
        refuse_other_order(**{"the clustering": items.to_series(), "data": data})
    if len(frame := pd.DataFrame(data).infer_objects()) != len(items):
        raise ValueError(f"data has {len(frame)} rows, for {len(items)} labels.")
    if frame.empty:
        raise ValueError("data has no columns.")
    return frame, column_names(frame, name)


def column_names(frame: pd.DataFrame, name: str) -> list[Any]:
    """Return the user's names for the columns, or else ones made from that of the variable."""
    if list(frame.columns) != list(range(frame.shape[1])):
        return list(frame.columns)
    return [name] if frame.shape[1] == 1 else [f"{name}[{column}]" for column in frame.columns]


def positions_of(frame: pd.DataFrame, columns: Any) -> list[int]:
    """Find one named column, or several."""
    names = frame.columns.tolist()
    wanted = list(columns) if pd.api.types.is_list_like(columns) else [columns]
    if not wanted or any(name not in names for name in wanted):
        raise ValueError(f"columns must be among {names}, not {columns!r}.")
    return [names.index(name) for name in wanted]
