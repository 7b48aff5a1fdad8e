"""The posterior of missing values."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pymc import Model

from pymc_bnp.posterior.densities import by_chain
from pymc_bnp.posterior.fits import find_fit
from pymc_bnp.posterior.workload import check_fits, tracked

SLOW_IMPUTATION = 20_000_000


def impute(
    idata: Any, *, model: Model | None = None, var_name: str | None = None, progressbar: bool = True
) -> xr.Dataset:
    """Return posterior draws of the values that a `Mixture`'s data lack.

    Each is drawn given the rest of its row and the row's cluster. The values of one draw belong
    together, so filling the table with them gives one completed data set of a multiple imputation.

    Parameters
    ----------
    idata, model, var_name, progressbar
        As in `density`.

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
    fit: Any = find_fit(idata, model, var_name)
    if not hasattr(fit, "table"):
        raise ValueError(f"{fit.name!r} is not a Mixture. PyMC itself imputes other likelihoods.")
    gaps = np.isnan(fit.table.values)
    rows = np.flatnonzero(gaps.any(axis=1))
    if not len(rows):
        raise ValueError(f"The data of {fit.name!r} have no missing values.")
    shape = len(fit.chains) * len(fit.draws), int(gaps.sum())
    check_fits("The imputation", shape, "Use fewer draws: idata.sel(draw=slice(0, None, 10)).")
    values, cells = np.empty(shape), gaps[rows].T
    slow = progressbar and shape[0] * gaps.size > SLOW_IMPUTATION
    for draw in tracked(range(shape[0]), "Imputation", slow):
        values[draw] = fit.measure(draw).impute(fit.data_points, rows).T[cells]

    variables = {}
    for j, draws in enumerate(np.split(values, gaps.sum(axis=0).cumsum()[:-1], axis=1)):
        if draws.size:
            name, levels = _name(fit, j), fit.table.categories[j]
            shown = draws if levels is None else levels.to_numpy()[draws.astype(int)]
            variables[name] = by_chain(
                fit, shown, name, fit.items[gaps[:, j]].rename(f"{name}_row")
            )
    return xr.Dataset(variables)


def _name(fit: Any, position: int) -> str:
    columns = fit.table.columns
    if columns.is_unique and not isinstance(columns, pd.RangeIndex):
        return str(columns[position])
    return fit.name if len(columns) == 1 else f"{fit.name}_{position}"
