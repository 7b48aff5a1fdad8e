"""Find the clustered variable of a model, and read its labels."""

from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr
from pymc.model import Model, modelcontext

from pymc_bnp.posterior.fit import Fit

MAX_LABELS = 2 * 10**9

# The Op of each form of model, and the class that reads its posterior. They are named rather than
# imported, so that one form does not load the samplers of the others.
_FITS = {
    "RowsRV": ("mixture_fit", "MixtureFit"),
    "PartitionRV": ("partition_fit", "PartitionFit"),
    "StickBreakingRV": ("stick_breaking_fit", "StickBreakingFit"),
}


def find_fit(idata: Any, model: Model | None = None, var_name: str | None = None) -> Fit:
    """Return the posterior of the model's Mixture, Partition or StickBreaking."""
    model = modelcontext(model)
    found = {rv.name: rv for rv in model.basic_RVs if type(rv.owner.op).__name__ in _FITS}
    if not found:
        raise ValueError("The model has no Mixture, Partition or StickBreaking.")
    if var_name is None and len(found) == 1:
        [var_name] = found
    if var_name not in found:
        raise ValueError(f"var_name must be one of {list(found)}, not {var_name!r}.")
    variable = found[var_name]
    module, name = _FITS[type(variable.owner.op).__name__]
    return getattr(import_module(f"pymc_bnp.posterior.{module}"), name)(idata, model, variable)


def labels(idata: Any, *, model: Model | None = None, var_name: str | None = None) -> xr.DataArray:
    """Return posterior draws of each observation's cluster.

    In each draw, clusters are numbered from 0 in order of first appearance. A number means
    nothing from one draw to the next: `cluster` and `similarity` summarise them properly.

    Parameters
    ----------
    idata : DataTree or InferenceData
        The result of ``pm.sample``.
    model : Model, optional
    var_name : str, optional
        Needed if the model has several clustered variables.

    Returns
    -------
    DataArray
        With dimensions (chain, draw, observation).
    """
    fit = find_fit(idata, model, var_name)
    shape = len(fit.chains), len(fit.draws), len(fit.items)
    if (count := shape[0] * shape[1] * shape[2]) > MAX_LABELS:
        raise MemoryError(
            f"That would be {count:,} labels, over the limit of {MAX_LABELS:,}. Thin the draws, "
            "as in idata.sel(draw=slice(None, None, 100)), or use bnp.cluster."
        )
    values = fit.labels(np.arange(shape[0] * shape[1])).reshape(shape)
    coords = {"chain": fit.chains, "draw": fit.draws, fit.items.name: fit.items}
    return xr.DataArray(values, coords, list(coords), name=f"{fit.name}_labels")
