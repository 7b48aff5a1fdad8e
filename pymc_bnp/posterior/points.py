"""The points at which a summary is evaluated, and the coordinates that name them."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_bnp.posterior.readers import Fit
from pymc_bnp.posterior.readers.rows import Rows
from pymc_bnp.tables import as_pandas

GRID_SIZE = 200


def default_grid(fit: Fit, size: int = GRID_SIZE, values: np.ndarray | None = None) -> np.ndarray:
    """Cover values, by default the data, with a margin that does not cross zero if they do not."""
    if (levels := fit.categories) is not None:
        return levels.to_numpy()
    if (values := fit.column if values is None else values) is None:
        raise ValueError("at is needed: there is a default only for one column, as with column=.")
    low, high = values.min(), values.max()
    margin = 0.1 * (high - low) or 0.1 * abs(high) or 1.0
    start = max(low - margin, low / 2) if low >= 0 else low - margin
    stop = min(high + margin, (1 + high) / 2) if low > 0 and high < 1 else high + margin
    stop = min(stop, high / 2) if high < 0 else stop
    grid = np.linspace(start, stop, size)
    return np.unique(np.floor(grid)) if fit.discrete else grid


def context_rows(fit: Fit, purpose: str) -> Rows:
    """Return a row for each of the context's, for a summary of one column's whole law."""
    fit.check_one_column(purpose)
    return fit.rows(np.zeros(1))  # the value is a placeholder


def by_point(fit: Fit, values: np.ndarray, coords: dict[str, Any], name: str) -> xr.DataArray:
    """Label (draw, point, ...) values at the `context_rows`. A lone point gets no dimension."""
    if (n_points := values.shape[1] // fit.selection.copies) > 1:
        coords = {"point": context_index(fit, n_points), **coords}
    return fit.labelled_rows(values, coords, name)


def point_coords(fit: Fit, at: Any, n_points: int, is_grid: bool) -> dict[str, pd.Index]:
    """Label a curve's points. A grid is repeated for each row of the context."""
    if is_grid and (n_rows := n_points // len(at)) > 1:
        return {"row": context_index(fit, n_rows).rename("row"), "point": _index(at, len(at))}
    follows_given = fit.given and n_points > np.size(at)
    return {"point": context_index(fit, n_points) if follows_given else _index(at, n_points)}


def context_index(fit: Fit, n_points: int) -> pd.Index:
    """Label points by the given columns or the covariates, whichever differ between them."""
    for rows in fit.context.get("given"), fit.context.get("covariates"):
        if isinstance(rows, dict):
            varying = [values for values in rows.values() if np.size(values) > 1]
            rows = varying[0] if len(varying) == 1 else None
        elif isinstance(rows, list | tuple) and any(map(np.ndim, rows)):
            continue  # they may be those of several parts of a kernel
        if rows is not None and np.shape(rows)[:1] == (n_points,):
            return _index(rows, n_points)
    return pd.RangeIndex(n_points, name="point")


def _index(given: Any, n_points: int) -> pd.Index:
    """Label points by their values if they have one column, and otherwise by their rows."""
    given = as_pandas(given, "at")
    is_column = np.size(given) == n_points and np.shape(given)[:1] in [(), (n_points,)]
    if is_column and not isinstance(given, dict):
        return pd.Index(np.ravel(given), name="point")
    if isinstance(given, pd.DataFrame) and len(given) == n_points:
        return given.index.to_flat_index().rename("point")
    return pd.RangeIndex(n_points, name="point")
