"""The posterior of missing values."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pymc import Model

from pymc_bnp.posterior.readers import find_fit
from pymc_bnp.posterior.readers.mixture import MixtureFit
from pymc_bnp.posterior.workload import FEWER_DRAWS, check_fits, tracked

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
    fit = find_fit(idata, model, var_name)
    if not isinstance(fit, MixtureFit):
        raise ValueError(f"{fit.name!r} is not a Mixture. PyMC itself imputes other likelihoods.")
    table = fit.result.table
    gaps = np.isnan(table.values)
    rows = np.flatnonzero(gaps.any(axis=1))
    if not len(rows):
        raise ValueError(f"The data of {fit.name!r} have no missing values.")
    shape = fit.n_draws, int(gaps.sum())
    check_fits("The imputation", shape, f"Use {FEWER_DRAWS}")
    values, rng = np.empty(shape), np.random.default_rng(0)
    slow = progressbar and fit.n_draws * gaps.size > SLOW_IMPUTATION
    for draws in tracked(fit.batches(extra=len(rows) * fit.kernel.n_atom), "Imputation", slow):
        values[draws] = fit.imputed(rows, draws, rng).mT[:, gaps[rows].T]

    variables = {}
    for j, drawn in enumerate(np.split(values, gaps.sum(axis=0).cumsum()[:-1], axis=1)):
        if drawn.size:
            name, levels = _name(fit.name, table.columns, j), table.categories[j]
            shown = drawn if levels is None else levels.to_numpy()[drawn.astype(int)]
            dim = f"{name}_row"
            variables[name] = fit.labelled(shown, {dim: fit.items[gaps[:, j]].rename(dim)}, name)
    return xr.Dataset(variables)


def _name(mixture: str, columns: pd.Index, position: int) -> str:
    if columns.is_unique and not isinstance(columns, pd.RangeIndex):
        return str(columns[position])
    return mixture if len(columns) == 1 else f"{mixture}_{position}"
