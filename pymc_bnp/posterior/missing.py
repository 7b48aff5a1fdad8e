"""The posterior of missing values."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr
from pymc import Model

from pymc_bnp.arguments import as_count
from pymc_bnp.posterior.frames import typed_frame
from pymc_bnp.posterior.readers import Context, find_fit
from pymc_bnp.posterior.readers.mixture import MixtureFit
from pymc_bnp.posterior.readers.rows import by_name
from pymc_bnp.posterior.workload import allocate, evenly, tracked
from pymc_bnp.tables import Table, as_pandas, read_table

SLOW_IMPUTATION = 20_000_000


def impute(
    idata: Any,
    new_data: Any = None,
    *,
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
    **context: Unpack[Context],
) -> xr.Dataset:
    """Return posterior draws of the values that a `Mixture`'s data, or new rows, lack.

    Each is drawn given the rest of its row and the row's cluster. The values of one draw belong
    together, so filling the table with them gives one completed data set: see `complete`.
    A censored value counts as a gap, and is drawn between its bounds.

    Parameters
    ----------
    idata, model, var_name, progressbar
        As in `density`.
    new_data : DataFrame, dict or array_like, optional
        Rows with gaps, or without some of the columns. Each is completed on its own, and none
        changes the fit. By default, the observed rows.
    covariates, group : optional
        Those of ``new_data``, as in `density`.

    Returns
    -------
    Dataset
        A variable for each column with gaps, of dimensions (chain, draw, ``<column>_row``). The
        last holds the index of the rows. Categories come back as such. The columns of an array
        ``y`` are called ``y_0``, ``y_1`` and so on.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> table = bnp.datasets.faithful()
    >>> table.loc[[0, 1], "waiting"] = None
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=table)
    ...     idata = pm.sample(200, tune=200, chains=2, progressbar=False, random_seed=1)
    ...     gaps = bnp.posterior.impute(idata)
    >>> gaps["waiting"].mean(["chain", "draw"]).round(-1).values
    array([80., 50.])
    """
    fit, table = _open(idata, new_data, model, var_name, context)
    if not (gaps := np.isnan(table.values)).any():
        owner = f"The data of {fit.name!r}" if new_data is None else "The rows of new_data"
        raise ValueError(f"{owner} have no missing values.")
    values = _draw_gaps(fit, table, np.arange(fit.n_draws), progressbar)
    variables = {}
    for j, drawn in enumerate(np.split(values, gaps.sum(axis=0).cumsum()[:-1], axis=1)):
        if drawn.size:
            name, levels = _name(fit.name, table.columns, j), table.categories[j]
            shown = drawn if levels is None else levels.to_numpy()[drawn.astype(int)]
            rows = table.index[gaps[:, j]].to_flat_index().rename(f"{name}_row")
            variables[name] = fit.labelled(shown, {rows.name: rows}, name)
    return xr.Dataset(variables)


def complete(
    idata: Any,
    new_data: Any = None,
    *,
    n: int = 5,
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
    **context: Unpack[Context],
) -> list[pd.DataFrame]:
    """Return copies of a `Mixture`'s data, or of new rows, with every gap filled by a draw.

    They are the data sets of a multiple imputation: analyse each, and pool the results.

    Parameters
    ----------
    idata, new_data, covariates, model, var_name, progressbar
        As in `impute`. Columns of ``new_data`` that the model lacks are kept as they are.
    n : int
        The number of copies. They come from evenly spaced posterior draws.

    Returns
    -------
    list of DataFrame
        With the data's index, column names and categories.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=bnp.datasets.faithful())
    ...     idata = pm.sample(200, tune=200, chains=2, progressbar=False, random_seed=1)
    ...     tables = bnp.complete(idata, {"eruptions": [1.8, 4.5]})
    >>> len(tables), list(tables[0].columns)
    (5, ['eruptions', 'waiting'])
    """
    fit, table = _open(idata, new_data, model, var_name, context)
    if (n := as_count(n, "n")) > fit.n_draws:
        raise ValueError(f"n is {n}, but each copy needs one of idata's {fit.n_draws} draws.")
    named, frames = by_name(as_pandas(new_data, "new_data")) or {}, []
    for drawn in _draw_gaps(fit, table, evenly(fit.n_draws, n), progressbar):
        values = table.values.copy()
        values.T[np.isnan(values.T)] = drawn
        frame = typed_frame(replace(table, values=values), fit.discrete_columns)
        if not set(named) <= set(frame.columns):
            frame = pd.DataFrame(named | dict(frame.items()))
        frames.append(frame)
    return frames


def _open(
    idata: Any, new_data: Any, model: Model | None, var_name: str | None, context: Context
) -> tuple[MixtureFit, Table]:
    """Return the rows to complete, and the posterior, which is given them if they are new."""
    fit = find_fit(idata, model, var_name, **context)
    if not isinstance(fit, MixtureFit):
        raise ValueError(f"{fit.name!r} is not a Mixture. PyMC itself imputes other likelihoods.")
    if fit.context.keys() & {"column", "given"} or (new_data is None and fit.context):
        raise ValueError(f"{list(context)} cannot be used here. Put the rows to fill in new_data.")
    if new_data is None:
        values = fit.result.points.values  # in which a censored value is a gap
        own = (fit.result.spec.table or fit.layout).index
        index = own if own.equals(fit.items) else fit.items  # whose name may be made up
        return fit, replace(fit.result.table, values=values, index=index)
    new_data = as_pandas(new_data, "new_data")
    if (named := by_name(new_data)) and named.keys() & set(fit.column_names):
        new_data = dict.fromkeys(fit.column_names, np.nan) | named
    if fit.pooled().selection.names is not None:
        raise ValueError("group must be one label, or a column with a label for each new row.")
    table = read_table(new_data, "new_data", like=fit.layout)
    return fit.about(given=table.to_frame()).pooled(), table


def _draw_gaps(fit: MixtureFit, table: Table, draws: np.ndarray, progressbar: bool) -> np.ndarray:
    """Return (draw, gap) values, with the gaps of one column after those of another."""
    gaps, rng = np.isnan(table.values), np.random.default_rng(0)
    values = allocate("The imputation", (len(draws), int(gaps.sum())))
    rows = np.flatnonzero(gaps.any(axis=1))
    if fit.given:
        places = gaps.T.cumsum().reshape(gaps.T.shape).T - 1
        measures = fit.measures(fit.rows(None, count=len(gaps))[rows], "full", draws, progressbar)
        for (some, own), batch in measures:
            [drawn], lacks = batch.sample(len(rows[own]), rng), gaps[rows[own]]
            values[some, places[rows[own]][lacks]] = drawn.reshape(-1, *lacks.shape)[:, lacks]
    elif len(rows):
        slow = progressbar and len(draws) * gaps.size > SLOW_IMPUTATION
        batches = fit.batches(np.arange(len(draws)), len(rows) * fit.kernel.n_atom)
        for batch_of_draws in tracked(batches, "Imputation", slow):
            drawn = fit.imputed(rows, draws[batch_of_draws], rng)
            values[batch_of_draws] = drawn.mT[:, gaps[rows].T]
    return values


def _name(mixture: str, columns: pd.Index, position: int) -> str:
    if columns.is_unique and not isinstance(columns, pd.RangeIndex):
        return str(columns[position])
    return mixture if len(columns) == 1 else f"{mixture}_{position}"
