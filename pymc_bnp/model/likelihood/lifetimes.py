"""Lifetimes in a model's graph: the parts of a ``pm.Censored`` variable, and accurate tails."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pytensor.graph import Apply, Variable
from pytensor.scalar.math import BetaInc, GammaInc, GammaIncC
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import Elemwise

from pymc_bnp.model.likelihood.graphs import data_behind, rebuild

_COMPLEMENTS = {
    GammaInc: pt.gammaincc,
    GammaIncC: pt.gammainc,
    BetaInc: lambda a, b, x: pt.betainc(b, a, 1 - x),
}


def limits_of(rv: TensorVariable) -> list[TensorVariable]:
    """Return the lower and the upper limit of a censored variable, and nothing for any other."""
    return list(rv.owner.inputs[1:3]) if isinstance(rv.owner.op, CensoredRV) else []


def limit_names(rv: TensorVariable) -> set[str]:
    """Return the names of the ``pm.Data`` that set a variable's limits."""
    return {data.name for data in data_behind(limits_of(rv))}


def bounds_within(values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return the (row, 2) bounds of recorded values. One that lies at a limit is censored there."""
    ends = np.where(values <= lower, -np.inf, values), np.where(values >= upper, np.inf, values)
    return np.column_stack(ends)


def uncensored(rv: TensorVariable, covariates: Collection[str]) -> TensorVariable:
    """Return the law of the lifetime, unless new limits are among the covariates."""
    is_lifetime = limits_of(rv) and limit_names(rv).isdisjoint(covariates)
    return rv.owner.inputs[0] if is_lifetime else rv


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
