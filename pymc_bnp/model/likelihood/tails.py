"""The survival function of a PyMC distribution, accurate in its tail."""

from typing import Any

import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.scalar.math import BetaInc, GammaInc, GammaIncC
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import Elemwise

from pymc_bnp.model.likelihood.graphs import rebuild

_COMPLEMENTS = {
    GammaInc: pt.gammaincc,
    GammaIncC: pt.gammainc,
    BetaInc: lambda a, b, x: pt.betainc(b, a, 1 - x),
}


def logsf(rv: TensorVariable, value: TensorVariable, **kwargs: Any) -> TensorVariable:
    """Return log P(Y > value).

    For most laws, ``pm.logccdf`` works from the log CDF, so needs that to be accurate near 0. It is
    not where PyMC takes the logarithm of an incomplete gamma or beta function.
    """
    return rebuild([pm.logccdf(rv, value, **kwargs)], {}, _log_from_complement)[0]


def _log_from_complement(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
    if _kind(node) is not ps.Log or (kind := _kind(inputs[0].owner)) not in _COMPLEMENTS:
        return None
    rest = _COMPLEMENTS[kind](*inputs[0].owner.inputs)
    return [pt.switch(rest < 0.5, pt.log1p(-rest), pt.log(inputs[0]))]


def _kind(node: Apply | None) -> Any:
    return type(node.op.scalar_op) if node and isinstance(node.op, Elemwise) else None
