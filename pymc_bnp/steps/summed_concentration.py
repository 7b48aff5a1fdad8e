"""Finds a concentration that a Mixture's moves can integrate out.

It then cannot hold back the number of clusters, and costs no update between the moves. Each draw
gets one from its exact law given that number.
"""

import math
from typing import NamedTuple

from pymc.logprob.transforms import LogTransform
from pymc.model import Model
from pytensor.graph import Constant, graph_inputs
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import GammaRV, LogNormalRV

from pymc_bnp.model.mixture_ops import RowsRV
from pymc_bnp.priors import DirichletProcess, mixed
from pymc_bnp.steps.concentration_updater import used_elsewhere

LAWS = {LogNormalRV: mixed.log_normal, GammaRV: mixed.gamma}


class SummedConcentration(NamedTuple):
    variable: TensorVariable
    prior: mixed.MixedDirichlet


def summed_concentration(
    draw: TensorVariable, ours: list[TensorVariable], model: Model
) -> SummedConcentration | None:
    """It must be among ``ours``, have a fixed law of `LAWS`, and act on nothing but this prior."""
    parts = [rv for rv in model.basic_RVs if draw in rv.owner.inputs]
    rows = next((rv.owner for rv in parts if isinstance(rv.owner.op, RowsRV)), None)
    if rows is None or type(prior := rows.op.spec.prior) is not DirichletProcess:
        return None
    if not prior.symbolic:
        return None
    variable, *others = rows.op.parameters(rows)
    if variable not in ours or variable in used_elsewhere(others, parts, model):
        return None
    law = next((law for kind, law in LAWS.items() if isinstance(variable.owner.op, kind)), None)
    is_on_log_scale = isinstance(model.rvs_to_transforms[variable], LogTransform)
    if law is None or not is_on_log_scale or variable.dtype != "float64":
        return None
    arguments = variable.owner.op.dist_params(variable.owner)
    if not all(isinstance(each, Constant) for each in graph_inputs(arguments)):
        return None
    numbers = tuple(float(each.eval(mode="FAST_COMPILE")) for each in arguments)
    if not (all(map(math.isfinite, numbers)) and min(numbers[law is mixed.log_normal :]) > 0):
        return None  # PyMC's own check of the starting point names the fault
    return SummedConcentration(variable, mixed.MixedDirichlet(law, numbers))
