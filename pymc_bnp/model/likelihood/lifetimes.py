"""The parts of a ``pm.Censored`` variable: the law of the lifetime, and the limits."""

from collections.abc import Collection

import numpy as np
from pymc.distributions.censored import CensoredRV
from pytensor.tensor import TensorVariable

from pymc_bnp.model.likelihood.graphs import data_behind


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
