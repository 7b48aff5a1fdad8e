"""Say what to do when ``pm.set_data`` gives a Partition other items than it has.

PyMC's predictive then fails with a bare error about shapes, in a graph that holds nothing of the
Partition but its draws. So the advice has to come earlier, from the model's own ``set_data``.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
from pymc import Model
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, ancestors
from pytensor.tensor import TensorVariable

from pymc_bnp.compat import GATHERS
from pymc_bnp.model.likelihood.graphs import dependents, nodes


def watch_data(model: Model, labels: TensorVariable) -> None:
    """Have this one model, and the one that it is nested in, check new data against the labels."""
    for each in {model, model.root}:
        each.set_data = partial(_set_data, each, labels, vars(each).get("set_data"))


def _set_data(
    model: Model, labels: TensorVariable, earlier: Any, name: str, values: Any, coords: Any = None
) -> None:
    data = model[name]
    before = np.shape(data.get_value(borrow=True)) if isinstance(data, SharedVariable) else ()
    (earlier or partial(type(model).set_data, model))(name, values, coords=coords)
    if before and _are_other_items(model.root, labels, data, before[0]):
        warnings.warn(
            f"{name} no longer fits the {labels.type.shape[0]} items of {labels.name}, which are "
            "fixed, so pm.sample_posterior_predictive will fail. Draw new items with "
            f"bnp.sample_new_rows(idata, covariates={{{name!r}: ...}}), which needs no "
            "pm.set_data. To fit other items, build the model again.",
            stacklevel=3,
        )


def _are_other_items(model: Model, labels: TensorVariable, data: Any, before: int) -> bool:
    below = dependents(model.basic_RVs, [labels])
    variables = [rv for rv in model.basic_RVs if rv in below]
    if data not in ancestors([*variables, *(model.rvs_to_values[rv] for rv in variables)]):
        return False
    values, n = data.get_value(borrow=True), labels.type.shape[0]
    gathers = (node for node in nodes(variables) if isinstance(node.op, GATHERS))
    picks = [node.inputs[:2] for node in gathers if len(node.inputs) > 1]
    indices = [index for table, index in picks if table in below and getattr(index, "ndim", 0) > 0]
    if data in indices:
        return bool(np.any(values >= n))
    # Rows may come and go if a pm.Data says whose they are. It may be set before or after.
    free = [len(i.get_value()) for i in ancestors(indices, [labels]) if _is_index_data(i)]
    fixed = [n, *(len(index.data) for index in indices if isinstance(index, Constant))]
    return before in fixed and len(values) not in fixed and not {before, len(values)} & set(free)


def _is_index_data(variable: Any) -> bool:
    return isinstance(variable, SharedVariable) and getattr(variable, "ndim", 0) == 1
