"""A reader for each form of model, from a result to draws of labels and of the measure."""

from collections.abc import Callable
from typing import Any, Unpack

from pymc import Mixture, Model

from pymc_bnp.model.attach import open_result
from pymc_bnp.model.mixture_ops import RowsRV
from pymc_bnp.model.partition import PartitionRV
from pymc_bnp.model.stick_breaking import StickBreakingRV
from pymc_bnp.posterior.readers.context import Context
from pymc_bnp.posterior.readers.fit import Fit
from pymc_bnp.posterior.readers.mixture import MixtureFit
from pymc_bnp.posterior.readers.partition import PartitionFit
from pymc_bnp.posterior.readers.pm_mixture import PmMixtureFit
from pymc_bnp.posterior.readers.stick_breaking import StickBreakingFit

__all__ = ["Context", "Fit", "find_fit"]

READERS: dict[type, Callable[[Any], Fit]] = {
    RowsRV: MixtureFit,
    PartitionRV: PartitionFit,
    StickBreakingRV: StickBreakingFit,
    Mixture.rv_type: PmMixtureFit,
}


def find_fit(
    idata: Any, model: Model | None = None, var_name: str | None = None, **context: Unpack[Context]
) -> Fit:
    """Return the posterior of the model's Mixture, Partition or StickBreaking."""
    result = open_result(idata, model, var_name, context.get("prior", False))
    return READERS[type(result.variable.owner.op)](result).about(**context)
