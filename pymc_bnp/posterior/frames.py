"""Drawn rows of a table, as a data frame like the user's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from pymc import Model, modelcontext

from pymc_bnp.model.mixture_ops import RowsRV
from pymc_bnp.tables import BOOLEAN, Table


def to_frame(draws: xr.DataArray, *, model: Model | None = None) -> pd.DataFrame:
    """Return drawn rows of a `Mixture` as a data frame, with the data's columns and categories.

    PyMC and xarray hold them as one array of numbers, with a code for each category.

    Parameters
    ----------
    draws : DataArray
        The Mixture's variable, from `sample_new_rows` or from PyMC's prior or posterior predictive.
        Any draws or rows may be selected first.
    model : Model, optional

    Returns
    -------
    DataFrame
        Indexed by chain, draw and row.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=bnp.datasets.faithful())
    ...     idata = pm.sample(200, tune=200, chains=2, progressbar=False, random_seed=1)
    ...     rows = bnp.to_frame(bnp.sample_new_rows(idata, 3)["y"])
    >>> rows.shape, list(rows.columns)
    ((1200, 2), ['eruptions', 'waiting'])
    """
    if not isinstance(draws, xr.DataArray):
        raise TypeError('draws must be one variable, as in idata.posterior_predictive["y"].')
    variable = modelcontext(model).named_vars.get(str(draws.name))
    if variable is None or variable.owner is None or not isinstance(variable.owner.op, RowsRV):
        raise ValueError(f"draws must be those of a Mixture of the model, not of {draws.name!r}.")
    spec = variable.owner.op.spec
    if variable.ndim == 1:
        draws = draws.expand_dims({f"{draws.name}_column": 1}, -1)
    draws = draws.transpose("sample", ..., missing_dims="ignore")
    labels, positions = draws.get_index(draws.dims[-1]), list(range(spec.kernel.n_columns))
    table = spec.layout
    if len(labels) != len(positions) or set(labels) == set(table.columns):
        if not set(labels) <= set(table.columns):
            raise ValueError(f"The last dimension of draws must run over {list(table.columns)}.")
        positions = table.columns.get_indexer(labels).tolist()
        table = table.select(positions)
    first = draws[..., 0]
    rows = first.reset_index("sample", drop=True) if "sample" in first.indexes else first
    values = draws.values.reshape(-1, len(labels))
    table = replace(table, values=values, index=rows.to_series().index)
    discrete = [j for j, column in enumerate(positions) if column in spec.kernel.discrete_columns]
    frame = typed_frame(table, discrete)
    return frame.rename(columns={0: draws.name}) if spec.kernel.n_columns == 1 else frame


def typed_frame(table: Table, discrete: list[int]) -> pd.DataFrame:
    """Return the rows with their categories, and with booleans and counts as such."""
    frame = table.to_frame()
    for j in discrete:
        levels = table.categories[j]
        if (levels is None or levels is BOOLEAN) and not np.isnan(table.values[:, j]).any():
            frame.isetitem(j, table.values[:, j].astype(int if levels is None else bool))
    return frame
