"""The groups and the values of other columns that a question states, and the data that fit it."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_bnp.posterior.described import column_names
from pymc_bnp.posterior.points import context_index
from pymc_bnp.posterior.readers import Fit
from pymc_bnp.posterior.readers.rows import by_name

MAX_NAMED_PREDICTORS = 2
FEW_VALUES = 5
"""Numbers with no more distinct values, such as the arms of a trial, divide the data."""


def predictors(fit: Fit) -> dict[Any, pd.Series]:
    """Return the observed values of the covariates, and of the columns that may be given."""
    columns = {} if fit.data is None else dict(fit.data.items())
    others = {name: x.array for name, x in columns.items() if len(fit.column_names) > 1}
    return {name: pd.Series(values) for name, values in (fit.covariate_data | others).items()}


def argument_of(fit: Fit, name: Any) -> str:
    return "given" if len(fit.column_names) > 1 and name in fit.column_names else "covariates"


def stated(fit: Fit) -> dict[Any, Any]:
    """Return the values that the context gives to the predictors, by name."""
    return _named_covariates(fit) | fit.given


def _named_covariates(fit: Fit) -> dict[Any, Any]:
    """Name the columns of an array. A list for several parts of a kernel gets no names."""
    covariates = fit.context.get("covariates", {})
    if (named := by_name(covariates)) is not None:
        return named
    if isinstance(covariates, list | tuple):
        rows = fit.rows(None)
        is_column = all(map(np.isscalar, covariates)) and fit.n_points(rows) == len(covariates)
        if len(rows.covariates) == len(covariates) > 1 and not is_column:
            return {}
    names, values = list(fit.covariate_data) or [0], np.asarray(covariates, object)
    if values.size % len(names):
        return {}
    return dict(pd.DataFrame(values.reshape(-1, len(names)), columns=names).infer_objects().items())


def restated(fit: Fit, values: dict[Any, Any]) -> Fit:
    """Return the question with these values of the predictors in place of its own."""
    context: Any = {}
    for name, value in values.items():
        context.setdefault(argument_of(fit, name), {})[name] = value
    return fit.about(**context)


def largest_groups(fit: Fit, most: int) -> tuple[Fit, str | None]:
    """Ask about the largest groups if there are many and none is named.

    The text is a heading for the groups: the name of their column, and whether some are left out.
    """
    if fit.groups is None:
        return fit, None
    levels = fit.groups.levels
    name = levels.name if isinstance(levels.name, str) else None
    if "group" in fit.context or len(levels) <= most:
        return fit, name
    chosen = np.sort(np.argsort(-fit.groups.sizes, kind="stable")[:most])
    note = f"the {most} largest of {len(levels):,} groups"
    return fit.about(group=list(levels[chosen])), f"{name}: {note}" if name else note


def each_group(fit: Fit) -> list[tuple[str | None, Fit]]:
    """Split a question into one for each of its groups, with their names."""
    if (names := fit.selection.names) is None:
        group = fit.context.get("group")
        return [(None if group is None or np.ndim(group) else str(group), fit)]
    return [(str(name), fit.about(group=name)) for name in names]


def each_row(fit: Fit, n: int, most: int) -> list[tuple[str | None, Fit]]:
    """Split a question about n rows into one for each, named by what differs between them."""
    if n == 1:
        return [(None, fit)]
    if n > most:
        raise ValueError(
            f"This plot draws a curve for each row of given or covariates: up to {most}, not {n}."
        )
    rows = {name: np.atleast_1d(np.asarray(x, object)) for name, x in stated(fit).items()}
    varying = [name for name, x in rows.items() if x.shape == (n,) and len(pd.unique(x)) > 1]
    questions: list[tuple[str | None, Fit]] = []
    for j, place in enumerate(context_index(fit, n)):
        own = {name: (x[[j]] if len(x) == n else x).tolist() for name, x in rows.items()}
        text = ", ".join(_equation(fit, name, rows[name][j]) for name in varying)
        is_readable = 0 < len(varying) <= MAX_NAMED_PREDICTORS
        questions.append((text if is_readable else f"row {place}", restated(fit, own)))
    return questions


def check_one_curve(fit: Fit, at: Any) -> None:
    if len(fit.rows(at[:1])) > 1:
        what = "group, or none" if fit.selection.copies > 1 else "row of given or covariates"
        raise ValueError(f"This plot takes one {what}.")


def _equation(fit: Fit, name: Any, value: Any) -> str:
    shown = "any" if pd.isna(value) else f"{value:g}" if isinstance(value, float) else value
    return f"{predictor_label(fit, name)} = {shown}"


def predictor_label(fit: Fit, name: Any) -> str:
    if isinstance(name, str):
        return name
    return f"{fit.name if argument_of(fit, name) == 'given' else 'covariates'}[{name}]"


def response_label(fit: Fit) -> Any:
    if len(fit.column_names) > 1 or fit.asked_data is None:
        return predictor_label(fit, fit.asked[0])
    return column_names(fit.asked_data, fit.name)[0]


def matching(fit: Fit) -> tuple[np.ndarray, bool]:
    """Mark the observations of the stated groups and categories. Say if nothing else is stated."""
    marks = np.ones(len(fit.items), bool)
    if fit.groups is not None and (codes := fit.selection.codes) is not None:
        marks = np.isin(fit.groups.codes, codes)
    if not fit.context.keys() & {"given", "covariates"}:
        return marks, True
    known, is_all = predictors(fit), "covariates" not in fit.context or bool(_named_covariates(fit))
    for name, values in stated(fit).items():
        if len(values := pd.Series(np.ravel(values)).dropna()):
            if name in known and _divides(known[name], values):
                marks &= known[name].isin(values).to_numpy()
            else:
                is_all = False
    return marks, is_all


def _divides(column: pd.Series, values: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    return column.nunique() <= min(FEW_VALUES, len(column) / 2) and values.isin(column).all()
