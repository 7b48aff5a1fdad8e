"""A reader for each form of model, from a result to draws of labels and of the measure."""

from collections.abc import Callable
from typing import Any, Unpack

from pymc import Mixture, Model

from pymc_bnp.model.attach import open_result
from pymc_bnp.model.dependent_law import DependentLaw, covariates_stat
from pymc_bnp.model.mixture_ops import RowsRV
from pymc_bnp.model.partition import PartitionRV
from pymc_bnp.model.result import Result
from pymc_bnp.model.stick_breaking import StickBreakingRV
from pymc_bnp.posterior.readers.covariates import DependentFit
from pymc_bnp.posterior.readers.fit import Fit
from pymc_bnp.posterior.readers.mixture import MixtureFit
from pymc_bnp.posterior.readers.partition import PartitionFit
from pymc_bnp.posterior.readers.pm_mixture import PmMixtureFit
from pymc_bnp.posterior.readers.question import Context
from pymc_bnp.posterior.readers.stick_breaking import StickBreakingFit

__all__ = ["Context", "Fit", "find_fit"]


def _partition_fit(result: Result) -> Fit:
    if isinstance(result.variable.owner.op.law, DependentLaw):
        return DependentFit(result)
    if result.stat(covariates_stat(result.name)) is not None:
        raise ValueError(
            f"The draws of {result.name!r} were fitted with a CovariateDependent prior, which this "
            "model lacks. Use the model of the fit."
        )
    return PartitionFit(result)


READERS: dict[type, Callable[[Any], Fit]] = {
    RowsRV: MixtureFit,
    PartitionRV: _partition_fit,
    StickBreakingRV: StickBreakingFit,
    Mixture.rv_type: PmMixtureFit,
}


def find_fit(
    idata: Any, model: Model | None = None, var_name: str | None = None, **context: Unpack[Context]
) -> Fit:
    """Return the posterior of the model's Mixture, Partition or StickBreaking."""
    result = open_result(idata, model, var_name, context.get("prior", False))
    return READERS[type(result.variable.owner.op)](result).about(**context)
