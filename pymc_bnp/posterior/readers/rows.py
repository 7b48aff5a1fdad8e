"""New rows and their covariates, read in one way for every form of model."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from pytensor.graph import Variable

from pymc_bnp.model.result import Arrays, Result
from pymc_bnp.tables import read_table


@dataclass(frozen=True, eq=False)
class Rows:
    """Checked numbers by name, each with a first axis of length ``count``."""

    values: Arrays
    covariates: Arrays
    count: int
    given: Arrays = field(default_factory=dict)
    """Other columns of the same rows, on which the law of ``values`` is conditioned."""
    groups: np.ndarray | None = None
    """The code of each row's group. With none, the rows come from all groups together."""
    members: "Members | None" = None
    """If each of these rows is only the first of a subject's, all of the subjects' rows."""

    @classmethod
    def matched(
        cls, values: Arrays, covariates: Arrays, count: int | None, **given: np.ndarray
    ) -> Self:
        """Repeat whatever was given as one row."""
        lengths = {name: len(array) for name, array in (values | covariates | given).items()}
        lengths |= {} if count is None else {"n": count}
        count = max(lengths.values(), default=1)
        if not set(lengths.values()) <= {1, count}:
            advice = " For a whole curve at each row, leave out at." * ("at" in lengths)
            raise ValueError(f"The new rows must be equally many, or else one: {lengths}.{advice}")
        values, covariates, given = (
            {name: np.broadcast_to(each, (count, *each.shape[1:])) for name, each in part.items()}
            for part in (values, covariates, given)
        )
        return cls(values, covariates, count, given)

    def on_grid(self, values: Arrays) -> Self:
        """Give all of these values to one row after another."""
        grid = self.matched(values, {}, None)
        own, places = np.divmod(np.arange(len(self) * len(grid)), len(grid))
        return replace(self[own], values=grid[places].values)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, which: slice | np.ndarray) -> Self:
        values, covariates, given = (
            {name: np.array(each[which]) for name, each in part.items()}
            for part in (self.values, self.covariates, self.given)
        )
        count = len(range(self.count)[which] if isinstance(which, slice) else which)
        groups = None if self.groups is None else self.groups[which]
        members = self.members and self.members.of(which)
        return type(self)(values, covariates, count, given, groups, members)

    def with_values(self, values: Arrays) -> Self:
        """Add values, of which a subject has one for all its rows."""
        if members := self.members:
            repeated = {name: each.repeat(members.sizes, axis=0) for name, each in values.items()}
            members = replace(members, rows=members.rows.with_values(repeated))
        return replace(self, values=self.values | values, members=members)

    @property
    def numbers(self) -> np.ndarray:
        """The (1, row) values, for rows of one number."""
        if (width := sum(array[0].size for array in self.values.values())) != 1:
            raise ValueError(
                f"A distribution function needs one column, not {width}. Name it with column=."
            )
        [values] = self.values.values()
        return values.reshape(1, -1).astype(float)


@dataclass(frozen=True, eq=False)
class Members:
    """The rows of some subjects, one subject after another."""

    rows: Rows
    sizes: np.ndarray
    places: np.ndarray
    """Where the user had each row."""

    @property
    def starts(self) -> np.ndarray:
        return self.sizes.cumsum() - self.sizes

    @property
    def leaders(self) -> np.ndarray:
        """For each row, the first of its subject's."""
        return self.starts.repeat(self.sizes)

    def of(self, subjects: slice | np.ndarray) -> Self:
        sizes = self.sizes[subjects]
        shifts = self.starts[subjects] - (sizes.cumsum() - sizes)
        own = np.arange(sizes.sum()) + shifts.repeat(sizes)
        return type(self)(self.rows[own], sizes, self.places[own])

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Add up (any, row, ...) values by subject."""
        return np.add.reduceat(values, self.starts, axis=1)


def by_name(data: Any) -> dict[Any, Any] | None:
    """Return the entries of a dict or the columns of a data frame, and None for anything else."""
    return dict(data.items()) if isinstance(data, Mapping | pd.DataFrame) else None


def read_covariates(
    given: Any,
    fitted: Mapping[str, np.ndarray],
    needed: Sequence[str],
    limits: Collection[str] = (),
) -> Arrays:
    """Check new values of ``pm.Data``. ``fitted`` holds those that may have some.

    Those among ``limits`` may be infinite.
    """
    named = {} if given is None else by_name(given)
    if named is None:
        raise TypeError("covariates must be a dict from names of pm.Data to their new values.")
    if unknown := [name for name in named if name not in fitted]:
        raise ValueError(
            f"covariates: {unknown[0]!r} is not a pm.Data that runs over the rows: {list(fitted)}."
        )
    if lacking := [name for name in needed if name not in named]:
        raise ValueError(
            f"The law of a row depends on {lacking[0]}. Give one row of it, or one for each point, "
            f"as in covariates={{{lacking[0]!r}: ...}}."
        )
    return {
        name: read_array(data, name, fitted[name], name in limits) for name, data in named.items()
    }


def through_graphs(
    result: Result, graphs: Sequence[Variable], given: Any, fitted: Arrays
) -> list[np.ndarray]:
    """Compute covariates from new values of all the ``pm.Data`` in ``fitted``."""
    real = {name: values.astype(float) for name, values in fitted.items()}
    new = Rows.matched({}, read_covariates(given, real, list(real)), None).covariates
    refuse_coupled_rows(partial(result.computed, graphs), fitted)
    return result.computed(graphs, new)


def read_array(data: Any, argument: str, example: np.ndarray, is_limit: bool = False) -> np.ndarray:
    """Return complete rows with the shape and type of those in ``example``."""
    if np.ndim(data) == 0 or (np.shape(data) == example.shape[1:] and example[0].size > 1):
        data = [data]
    flat = np.reshape(data, (len(data), -1)) if np.ndim(data) > 2 else data
    table = read_table(flat, argument, takes_infinity=is_limit)
    if table.values.shape[1] != example[0].size:
        raise ValueError(
            f"{argument} must have rows of shape {example.shape[1:]}, but has shape "
            f"{np.shape(data)}."
        )
    if any(levels is not None and levels.dtype != bool for levels in table.categories):
        raise ValueError(f"{argument} must hold numbers, coded as in the model.")
    table.refuse(np.isnan(table.values), "a new row cannot have missing values")
    if example.dtype.kind != "f":
        ends = np.iinfo(example.dtype if example.dtype.kind in "iu" else np.int8)
        low, high = max(ends.min, -(2**53)), min(ends.max, 2**53)
        table = replace(table, values=np.nan_to_num(table.values, neginf=low, posinf=high))
        table.refuse(table.values % 1 != 0, "it must be a whole number")
        beyond = (table.values < ends.min) | (table.values > ends.max)
        table.refuse(beyond, f"the model holds it as {example.dtype}, which is too small")
    return table.values.reshape(-1, *example.shape[1:]).astype(example.dtype)


def refuse_coupled_rows(
    evaluate: Callable[[dict[str, np.ndarray]], Sequence[np.ndarray]],
    fitted: Mapping[str, np.ndarray],
) -> None:
    """Check that rows of the fit, each given alone, get the results that they had among the rest.

    ``evaluate`` maps values like those in ``fitted`` to arrays. In both, the first axis runs over
    the rows.
    """
    with np.errstate(all="ignore"):
        together = evaluate(dict(fitted))
        for row in _telling_rows(fitted):
            apart = evaluate({name: values[[row]] for name, values in fitted.items()})
            for alone, among in zip(apart, together, strict=True):
                expected = among[[row]] if len(alone) < len(among) else among
                if alone.shape != expected.shape or not np.allclose(alone, expected):
                    raise ValueError(
                        "covariates: the model combines the rows of its pm.Data, as in "
                        "x - x.mean(), so new rows would be transformed differently. Transform "
                        "them beforehand."
                    )


def _telling_rows(fitted: Mapping[str, np.ndarray]) -> set[int]:
    """Return the ends and the extremes, since any one row may be the mean, or start a sum."""
    rows: set[int] = set()
    for values in fitted.values():
        columns = values.reshape(len(values), -1)
        widest = columns[:, columns.std(axis=0).argmax()]
        rows |= {0, len(values) - 1, int(widest.argmin()), int(widest.argmax())}
    return rows
