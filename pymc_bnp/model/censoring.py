"""Reads ``censored=``: which of a Mixture's values are known only to lie between bounds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_bnp.kernels import Kernel, LogNormal, Normal
from pymc_bnp.kernels.base import Points
from pymc_bnp.kernels.censorable import Censorable
from pymc_bnp.kernels.columns import refuse_random
from pymc_bnp.kernels.defaults.censored import stand_ins
from pymc_bnp.parameters import is_symbolic, without_dims
from pymc_bnp.tables import Table, read_table, refuse_other_order

Array = np.ndarray
SIDES = ("right", "left", "upper")


def read_censored(
    censored: Any, table: Table | None, kernel: Kernel | None
) -> tuple[Kernel, list[TensorVariable]]:
    """Return the kernel for censored data, and the marks of each of its sides."""
    if table is None:
        raise ValueError("censored describes observed values, but none are given.")
    if len(table.columns) != 1 or table.categories[0] is not None:
        raise ValueError(
            "censored needs observed to be one numeric column. To cluster by other columns too, "
            "give them to bnp.CovariateDependent."
        )
    marks = dict(censored) if isinstance(censored, Mapping) else {"right": censored}
    sides = tuple(side for side in SIDES if side in marks)
    if not sides or len(sides) < len(marks) or ("upper" in sides and len(sides) > 1):
        raise ValueError(
            f"censored must have the keys 'right', 'left' or both, or else 'upper': {list(marks)}."
        )
    tensors = [_as_tensor(side, without_dims(marks[side]), table) for side in sides]
    if kernel is None:
        is_lifetime = "left" not in sides or np.nanmin(table.values, initial=np.inf) > 0
        kernel = LogNormal() if is_lifetime and not (table.values < 0).any() else Normal()
    return kernel.for_censored(sides), tensors


def _as_tensor(side: str, marks: Any, table: Table) -> TensorVariable:
    read = _read_marks(side, marks, table)
    if not is_symbolic(marks):
        return pt.constant(read)
    refuse_random(marks, "censored")
    return marks


def _read_marks(side: str, marks: Any, table: Table) -> Array:
    """Return a number for each row: a flag as 0 or 1, or an upper bound."""
    argument = "censored" if side == "right" else f"censored[{side!r}]"
    read = read_table(marks, argument, takes_infinity=True)
    if read.values.shape != table.values.shape:
        raise ValueError(
            f"{argument} must have one entry for each of the {len(table.values)} rows of observed, "
            f"not the shape {np.shape(read.values.squeeze())}."
        )
    refuse_other_order(**{table.argument: table, argument: read})
    if (levels := read.categories[0]) is not None:
        if levels.dtype.kind not in "biuf" and len(levels):
            raise ValueError(
                f"{argument} holds categories such as {levels[0]!r}. Compare them with the one "
                "that marks a censored row, as in status == 'censored'."
            )
        read = replace(read, values=read.to_frame().astype(float).to_numpy())
    if side != "upper":
        _check_flags(read, table)
    return read.values[:, 0]


def _check_flags(flags: Table, table: Table) -> None:
    if np.nanmax(flags.values, initial=0) == 2 and np.nanmin(flags.values) == 1:
        raise ValueError(
            f"{flags.argument} holds 1 and 2, as a status does in R, where 1 is censored and 2 is "
            "an event. Pass status == 1."
        )
    is_missing = np.isnan(flags.values)
    flags.refuse(~is_missing & ~np.isin(flags.values, [0, 1]), "a flag is True or False, 1 or 0")
    flags.refuse(
        is_missing & ~np.isnan(table.values), "a flag may be missing only where the value is"
    )


def response_of(kernel: Kernel) -> Censorable:
    """Return the part of a kernel that reads the censored column."""
    return cast(Censorable, kernel.kernels[0])


def bounds_of(kernel: Kernel, table: Table, marks: Sequence[Any]) -> Array:
    """Return the (row, 2) bounds of each value. They meet if it is exact, or are NaN if missing."""
    response, values = response_of(kernel), table.values
    read = {
        side: _read_marks(side, own, table)[:, None]
        for side, own in zip(response.censoring, marks, strict=True)
    }
    name, least = type(response).__name__, response.least
    table.refuse(values < least, f"{name} takes {response.support}")
    if "upper" in read:
        lower = np.fmax(values, least)
        upper = np.where(np.isnan(read["upper"]), np.inf, read["upper"])
        table.refuse(upper < lower, "that is above its bound in censored['upper']")
    else:
        is_right, is_left = (read.get(side, 0 * values) == 1 for side in ("right", "left"))
        table.refuse(is_right & is_left, "it is marked as censored on both sides")
        lower, upper = np.where(is_left, least, values), np.where(is_right, np.inf, values)
    bounds = np.hstack([lower, upper])
    if response.log:  # an event on day 0 came before the first day that the data can tell from it
        bounds[upper[:, 0] == 0, 1] = bounds[bounds > 0].min(initial=np.inf)
    is_unknown = np.isnan(bounds).any(axis=1) | (bounds == [least, np.inf]).all(axis=1)
    return np.where(is_unknown[:, None], np.nan, bounds)


def with_stand_ins(kernel: Any, table: Any, marks: Sequence[Any]) -> Table:
    """Return the table to which the defaults are scaled, with likely values for censored ones."""
    response, bounds = response_of(kernel), bounds_of(kernel, table, marks)
    if (response.left_out or response.guessed) and not np.isfinite(bounds[:, 1]).any():
        raise ValueError(
            "Every row is censored on the right, so the data give the defaults no scale. True in "
            "censored marks a row whose event was not seen."
        )
    values, is_censored = bounds[:, 0].copy(), bounds[:, 0] < bounds[:, 1]
    if is_censored.any():
        scale = LogNormal() if response.least == 0 else Normal()
        exact = scale.working_scale(values[~is_censored])
        drawn = stand_ins(exact[np.isfinite(exact)], scale.working_scale(bounds[is_censored]))
        values[is_censored] = scale.own_scale(drawn)
    return replace(table, values=values[:, None])


def censored_points(kernel: Kernel, table: Table, marks: Sequence[Any]) -> Points:
    """Check observations and their marks. A censored value becomes a gap with bounds."""
    bounds = bounds_of(kernel, table, marks)
    is_exact = bounds[:, :1] == bounds[:, 1:]
    kernel.check_data(table := replace(table, values=np.where(is_exact, bounds[:, :1], np.nan)))
    points = kernel.points(table.values)
    response_of(kernel).set_bounds(points, np.where(is_exact, np.nan, bounds))
    return points
