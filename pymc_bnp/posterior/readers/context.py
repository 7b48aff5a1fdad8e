"""What a question is about, beside its points: which columns, and given what."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from pymc_bnp.posterior.readers.rows import by_name
from pymc_bnp.tables import as_pandas


class Context(TypedDict, total=False):
    """The keywords that every summary of the density takes. `density` describes them."""

    column: Any
    given: Any
    covariates: Any
    group: Any
    prior: bool


def checked_context(context: Mapping[str, Any]) -> dict[str, Any]:
    """Drop what is None, and turn other libraries' tables into those of pandas."""
    known = list(Context.__annotations__)
    if unknown := [name for name in context if name not in known]:
        raise TypeError(f"Unexpected keyword argument {unknown[0]!r}. Did you mean one of {known}?")
    return {name: as_pandas(value, name) for name, value in context.items() if value is not None}


def read_given(given: Any, names: Sequence[Any]) -> dict[Any, Any]:
    """Return the values of the given columns, by name."""
    if isinstance(given, pd.Series):  # one row, or one column
        given = given.to_dict() if set(given.index) <= set(names) else {given.name: given}
    if (named := by_name(given)) is None:
        raise TypeError("given must be a dict from columns to their values, or a data frame.")
    _refuse_unknown(list(named), names, "given")
    return named


def asked_columns(column: Any, given: Mapping[Any, Any], names: Sequence[Any]) -> list[Any]:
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
