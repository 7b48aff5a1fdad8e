"""The groups that a question is about, from ``group=``."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from pymc_bnp.posterior.readers.rows import Rows
from pymc_bnp.tables.groups import NEW_GROUP, Groups

SHOWN_NAMES = 8


class GroupChoice(NamedTuple):
    """Codes of groups. That of a new group is the next after the last."""

    codes: np.ndarray | None = None
    """None if the fit has no groups."""
    names: pd.Index | None = None
    """The result's ``group`` dimension. Without it, there is one code, or one for each point."""

    @classmethod
    def of(cls, groups: Groups | None, group: Any, name: str) -> Self:
        if groups is None:
            if group is not None:
                raise ValueError(f"group: {name!r} has no groups. Its prior is not Hierarchical.")
            return cls()
        if group is None:
            return cls(np.arange(len(groups.levels)), groups.levels.rename("group"))
        known = {label: code for code, label in enumerate([*groups.levels.tolist(), NEW_GROUP])}
        if isinstance(group, xr.DataArray) and group.ndim == 1 and group.dims != ("group",):
            group = group.to_series()
        is_one = group in known if isinstance(group, tuple) else not _is_several(group)
        labels = _as_index(group, is_one)
        codes = np.array([_code(label, known) for label in labels], np.int64)
        if is_one or isinstance(group, pd.Series):
            return cls(codes)
        if labels.has_duplicates:
            raise ValueError(
                f"group lists {labels[labels.duplicated()].tolist()[0]!r} twice. A list gives "
                "every point under each of its groups. To give each point its own group, pass a "
                "column of a data frame, or pd.Series(groups)."
            )
        return cls(codes, labels)

    @property
    def copies(self) -> int:
        """How many rows each point becomes."""
        return 1 if self.names is None else len(self.names)

    @property
    def coords(self) -> dict[str, pd.Index]:
        return {} if self.names is None else {"group": self.names}

    def rows(self, points: Rows) -> Rows:
        """Give each point its group, or repeat all the points for one group after another."""
        if (codes := self.codes) is None:
            return points
        n = len(points)
        if self.names is not None:
            return replace(points[np.tile(np.arange(n), len(codes))], groups=codes.repeat(n))
        if 1 not in (n, len(codes)) and n != len(codes):
            raise ValueError(
                f"group is a column of {len(codes)} labels, which gives each point its own group, "
                f"but there are {n} points. For every point under each group, pass a list."
            )
        places, codes = np.broadcast_arrays(np.arange(n), codes)
        return replace(points[places], groups=codes.copy())


def _is_several(group: Any) -> bool:
    return pd.api.types.is_list_like(group) and getattr(group, "ndim", 1) > 0


def _as_index(group: Any, is_one: bool) -> pd.Index:
    if isinstance(group, xr.DataArray | np.ndarray):
        group, is_one = np.atleast_1d(group), False
    if isinstance(group, set | dict) or getattr(group, "ndim", 1) > 1:
        raise TypeError("group must be a label, a list of labels, or a column with one per point.")
    if not (labels := [group] if is_one else list(group)):
        raise ValueError("group selects nothing.")
    return pd.Index(labels, name="group", tupleize_cols=False)


def _code(label: Any, known: dict[Any, int]) -> int:
    if isinstance(label, Hashable) and label in known:
        return known[label]
    names = list(known)[:-1]
    shown = ", ".join(map(repr, names[:SHOWN_NAMES])) + ", ..." * (len(names) > SHOWN_NAMES)
    raise ValueError(
        f"group: {label!r} is not one of the {len(names)} groups of the fit ({shown}). For a group "
        "that was not in the data, use bnp.NEW_GROUP."
    )
