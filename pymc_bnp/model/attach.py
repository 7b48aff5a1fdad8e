"""Connect a result of ``pm.sample`` to the clustered variables of a model."""

from importlib import import_module
from typing import Any

from pymc.model import Model, modelcontext
from pytensor.tensor import TensorVariable

from pymc_bnp.results.result import Result

# Named rather than imported, so that one form of model does not load the samplers of the others.
_CLUSTERED_OPS = ("RowsRV", "PartitionRV", "StickBreakingRV")


def open_result(idata: Any, model: Model | None = None, var_name: str | None = None) -> Result:
    """Return the checked posterior of the model's Mixture, Partition or StickBreaking."""
    model = modelcontext(model)
    found = _clustered_variables(model)
    if var_name is None and len(found) == 1:
        [var_name] = found
    elif var_name is not None and var_name not in found:
        var_name = model.name_for(var_name)
    if var_name not in found:
        raise ValueError(f"var_name must be one of {list(found)}, not {var_name!r}.")
    variable, kind = found[var_name], Result
    if type(variable.owner.op).__name__ == "RowsRV":
        kind = import_module("pymc_bnp.model.mixture_result").MixtureResult
    result = kind(idata, model.root, variable)
    result.attach()
    return result


def _clustered_variables(model: Model) -> dict[str, TensorVariable]:
    found = {rv.name: rv for rv in model.basic_RVs if type(rv.owner.op).__name__ in _CLUSTERED_OPS}
    if not found:
        raise ValueError("The model has no Mixture, Partition or StickBreaking.")
    return found
