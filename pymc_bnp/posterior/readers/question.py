"""What is asked of a fit: the law of which columns, given what, in which groups."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from pymc_bnp.model.result import Result
from pymc_bnp.posterior.readers.rows import Arrays, Rows, by_name
from pymc_bnp.posterior.readers.selection import GroupChoice
from pymc_bnp.posterior.workload import FEWER_DRAWS, check_fits
from pymc_bnp.priors import Hierarchical, Prior
from pymc_bnp.tables import as_pandas, refuse_other_order
from pymc_bnp.tables.groups import Groups


class Context(TypedDict, total=False):
    """The keywords that every summary of the density takes. `density` describes them."""

    column: Any
    given: Any
    covariates: Any
    group: Any
    prior: bool


class Question(ABC):
    """The part of a `Fit` that reads the user's keywords and points."""

    prior: Prior | None
    """The prior, if there is one, on the variables of the model that reads the result."""
    is_pooled = False
    """Whether the question is about the rows of all groups together."""
    is_latent = False
    """Whether it is about random effects. `data` then holds their posterior means."""

    def __init__(self, result: Result) -> None:
        self.result, self.name, self.n_draws = result, result.name, len(result)
        self.labelled = result.labelled
        self.context: dict[str, Any] = {}
        """The keywords of `Context` that were given, which `rows` and `measures` follow."""

    # What a form of model supplies.

    @property
    @abstractmethod
    def data(self) -> pd.DataFrame | None:
        """The observed rows with the user's column names, if there is one row to an item."""

    @property
    @abstractmethod
    def discrete(self) -> bool:
        """Whether the density of the `asked` columns is a probability mass function."""

    @property
    @abstractmethod
    def column_names(self) -> list[Any]:
        """What ``column`` and ``given`` may name."""

    @abstractmethod
    def _read_values(self, at: Any, argument: str) -> Arrays:
        """Turn the user's points, of the `asked` columns, into numbers."""

    @abstractmethod
    def _read_given(self) -> Arrays:
        """Turn the `given` columns into numbers."""

    @abstractmethod
    def _read_covariates(self, covariates: Any) -> Arrays:
        """Turn the user's covariates into numbers."""

    @abstractmethod
    def _check(self, rows: Rows) -> None:
        """Refuse rows to which the model's likelihood does not apply."""

    @property
    def groups(self) -> Groups | None:
        """Each item's group, if the groups have weights of their own."""
        return self.prior.groups if isinstance(self.prior, Hierarchical) else None

    # What follows from those.

    @property
    def discrete_columns(self) -> list[int]:
        """The positions in `data` of counts and categories."""
        is_discrete = self.about(column=None, given=None).discrete
        return list(range(self.data.shape[1])) if is_discrete and self.data is not None else []

    def about(self, **context: Unpack[Context]) -> Self:
        """Return the same posterior, with these keywords in place of those of its context."""
        fit = object.__new__(type(self))  # `copy` would follow `__reduce__`
        vars(fit).update(vars(self))
        fit.context = _checked_context(self.context | context)
        return fit

    def about_points(self, at: Any) -> Self:
        """Return the posterior about the columns that some points name, if they name no others."""
        named = by_name(as_pandas(at, "at"))
        if "column" in self.context or not named or not set(named) < set(self.asked):
            return self
        return self.about(column=list(named))

    def about_data(self, at: Any) -> Self:
        """Do `about_points` for new observations, which are as the model would record them."""
        return self.about_points(at)

    def pooled(self) -> Self:
        """Return the posterior about all groups together, unless the question names some."""
        fit = self.about()
        fit.is_pooled = "group" not in self.context
        return fit

    @property
    def selection(self) -> GroupChoice:
        """The groups that are asked about."""
        groups = None if self.is_pooled else self.groups
        return GroupChoice.of(groups, self.context.get("group"), self.name)

    def n_points(self, rows: Rows) -> int:
        """Return how many points the user gave. `rows` repeats them for each group."""
        return len(rows) // self.selection.copies

    def labelled_rows(self, values: np.ndarray, coords: dict[str, Any], name: str) -> xr.DataArray:
        """Do `labelled` for (draw, row, ...) values, with any dimension of groups first."""
        coords = self.selection.coords | coords
        return self.labelled(values.reshape(self.n_draws, *map(len, coords.values())), coords, name)

    @property
    def given(self) -> dict[Any, Any]:
        """The user's values of the columns on which the question is conditioned, by name."""
        given = self.context.get("given")
        return {} if given is None else _read_given(given, self.column_names)

    @property
    def is_conditional(self) -> bool:
        """Whether the question is about rows of a stated kind, and not about all of them."""
        return not self.context.keys() <= {"column", "prior"}

    @property
    def asked(self) -> list[Any]:
        """The names of the columns whose law is wanted."""
        return _asked_columns(self.context.get("column"), self.given, self.column_names)

    @property
    def asked_data(self) -> pd.DataFrame | None:
        """Those columns of `data`."""
        if self.data is None or (asked := self.asked) == self.column_names:
            return self.data
        return self.data[asked] if set(asked) <= set(self.data.columns) else None

    @property
    def column(self) -> np.ndarray | None:
        """The observed values, if the question is about one numeric column."""
        if (data := self.asked_data) is None or data.shape[1] != 1:
            return None
        column = data.iloc[:, 0]
        return column.dropna().to_numpy(float) if pd.api.types.is_numeric_dtype(column) else None

    @property
    def categories(self) -> pd.Index | None:
        """Those of the column that the question is about, if it is one of categories."""
        if (data := self.asked_data) is None or data.shape[1] != 1:
            return None
        kind = data.dtypes.iloc[0]
        return kind.categories if isinstance(kind, pd.CategoricalDtype) else None

    def check_one_column(self, purpose: str) -> None:
        data = self.asked_data
        if len(found := self.asked if data is None else list(data.columns)) > 1:
            advice = " Name one with column=." if len(self.asked) > 1 else ""
            raise ValueError(
                f"{purpose} needs one numeric column; {self.name} has {found}.{advice}"
            )
        if self.categories is not None:
            raise ValueError(
                f"{purpose} needs one numeric column; {found[0]!r} holds categories. Their density "
                "is the probability of each."
            )

    def rows(
        self, at: Any, argument: str = "at", count: int | None = None, is_grid: bool = False
    ) -> Rows:
        """Check new rows as users hold them. They and their context have one row, or one each.

        A grid is instead repeated whole, for one row of the context after another.
        """
        at, covariates = as_pandas(at, argument), self.context.get("covariates")
        others = {"covariates": covariates, "given": self.given, "group": self.context.get("group")}
        refuse_other_order(**{argument: at}, **others)
        if at is not None and self.given and not self.asked:
            raise ValueError("given holds every column. Leave out those whose law you want.")
        values = {} if at is None else self._read_values(at, argument)
        given = self._read_given() if self.given else {}
        rows = Rows.matched(
            {} if is_grid else values, self._read_covariates(covariates), count, **given
        )
        selection = self.selection
        if is_grid:
            if selection.names is None:  # a column of groups goes with the context's rows
                rows, selection = selection.rows(rows), GroupChoice()
            rows = rows.on_grid(values)
        self._check(rows)
        if selection.copies > 1:
            shape, advice = (self.n_draws, selection.copies, len(rows)), "Name some with group=, or"
            check_fits("The draws for all these groups", shape, f"{advice} use {FEWER_DRAWS}")
        return selection.rows(rows)

    def as_asked(self, drawn: dict[str, xr.DataArray]) -> xr.Dataset:
        """Keep the draws of the `asked` columns, or all of them if the context names none."""
        is_narrowed = self.context.keys() & {"column", "given"}
        return xr.Dataset({name: drawn[name] for name in (self.asked if is_narrowed else drawn)})

    def no_rows(self) -> Rows:
        """Return rows for measures of which only the weights and the parameters are wanted."""
        return Rows({}, {}, 1)


def _checked_context(context: Mapping[str, Any]) -> dict[str, Any]:
    """Drop what is None, and turn other libraries' tables into those of pandas."""
    known = list(Context.__annotations__)
    if unknown := [name for name in context if name not in known]:
        raise TypeError(f"Unexpected keyword argument {unknown[0]!r}. Did you mean one of {known}?")
    return {name: as_pandas(value, name) for name, value in context.items() if value is not None}


def _read_given(given: Any, names: Sequence[Any]) -> dict[Any, Any]:
    """Return the values of the given columns, by name."""
    if isinstance(given, pd.Series):  # one row, or one column
        given = given.to_dict() if set(given.index) <= set(names) else {given.name: given}
    if (named := by_name(given)) is None:
        raise TypeError("given must be a dict from columns to their values, or a data frame.")
    _refuse_unknown(list(named), names, "given")
    return named


def _asked_columns(column: Any, given: Mapping[Any, Any], names: Sequence[Any]) -> list[Any]:
    """Return the names of the columns whose law is wanted: by default, all that are not given."""
    if column is None:
        return [name for name in names if name not in given]
    is_several = np.ndim(column) and not (isinstance(column, tuple) and column in names)
    asked = list(column) if is_several else [column]
    _refuse_unknown(asked, names, "column")
    if not asked or len(set(asked)) < len(asked):
        raise ValueError(f"column must name one column or several different ones, not {asked}.")
    if both := [name for name in asked if name in given]:
        raise ValueError(f"{both[0]!r} is both asked about and given. Leave it out of given.")
    return asked


def _refuse_unknown(wanted: Sequence[Any], names: Sequence[Any], argument: str) -> None:
    counts = Counter(names)
    for name in wanted:
        if not counts[name]:
            advice = " A covariate goes in covariates=." * (argument == "given")
            raise ValueError(
                f"{argument}: {name!r} is not one of the columns {list(names)}.{advice}"
            )
        if counts[name] > 1:
            raise ValueError(f"{argument}: the data have several columns called {name!r}.")
