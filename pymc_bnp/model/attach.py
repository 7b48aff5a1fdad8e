"""Connect a result of ``pm.sample`` to the clustered variables of a model."""

from typing import Any

from pymc import Mixture
from pymc.model import Model, modelcontext
from pytensor.tensor import TensorVariable

from pymc_bnp.compat import group
from pymc_bnp.model.mixture_ops import RowsRV
from pymc_bnp.model.mixture_result import MixtureResult, PriorMixtureResult
from pymc_bnp.model.partition import PartitionRV
from pymc_bnp.model.result import Result
from pymc_bnp.model.stick_breaking import StickBreakingRV


def attach(idata: Any, model: Model | None = None) -> Any:
    """Check a loaded result against its model, and make it usable by PyMC's own functions.

    Call it before ``pm.sample_posterior_predictive`` or ``pm.compute_log_likelihood`` on a result
    that was read from a file. A fresh result needs no such step, nor do this library's functions.

    Parameters
    ----------
    idata : DataTree or InferenceData
        The whole result of ``pm.sample``. It is changed in place: the records in ``sample_stats``
        become objects, and a variable that only today's default kernels learn is added as NaN.
    model : Model, optional

    Returns
    -------
    DataTree or InferenceData
        ``idata`` itself.

    Raises
    ------
    ValueError
        If ``idata`` is damaged, or was fitted with another prior, kernel, columns or categories.

    Examples
    --------
    >>> import arviz as az
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():  # doctest: +SKIP
    ...     bnp.Mixture("y", observed=bnp.datasets.galaxies()["velocity"])
    ...     idata = bnp.attach(az.from_netcdf("galaxies.nc"))
    ...     pm.compute_log_likelihood(idata)
    """
    model = modelcontext(model)
    for name in _clustered_variables(model):
        open_result(idata, model, name)
    return idata


def open_result(
    idata: Any, model: Model | None = None, var_name: str | None = None, prior: bool = False
) -> Result:
    """Return the checked draws of the model's Mixture, Partition or StickBreaking."""
    model = modelcontext(model)
    found = _clustered_variables(model)
    if var_name is not None:
        found = found | _pymc_mixtures(model)
    if var_name is None and len(found) == 1:
        [var_name] = found
    elif var_name is not None and var_name not in found:
        var_name = model.name_for(var_name)
    if var_name not in found:
        raise ValueError(f"var_name must be one of {list(found)}, not {var_name!r}.")
    variable = found[var_name]
    if prior:
        idata = _prior_as_posterior(idata)
    elif group(idata, "prior") and not group(idata, "posterior"):
        raise ValueError("idata has only prior draws. For their density, pass prior=True.")
    of_mixture = PriorMixtureResult if prior else MixtureResult
    kind = of_mixture if isinstance(variable.owner.op, RowsRV) else Result
    result = kind(idata, model.root, variable)
    result.attach()
    return result


def _prior_as_posterior(idata: Any) -> dict[str, Any]:
    if not (draws := group(idata, "prior")):
        raise ValueError("prior=True needs the whole result of pm.sample_prior_predictive.")
    data = {name: group(idata, name) for name in ("observed_data", "constant_data")}
    return {"posterior": draws, **data}


def _clustered_variables(model: Model) -> dict[str, TensorVariable]:
    forms = RowsRV, PartitionRV, StickBreakingRV
    found = {rv.name: rv for rv in model.basic_RVs if isinstance(rv.owner.op, forms)}
    if not (found := found or _pymc_mixtures(model)):
        raise ValueError("The model has no Mixture, Partition or StickBreaking.")
    return found


def _pymc_mixtures(model: Model) -> dict[str, TensorVariable]:
    return {rv.name: rv for rv in model.observed_RVs if isinstance(rv.owner.op, Mixture.rv_type)}
