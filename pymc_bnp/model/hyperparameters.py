"""Which variables MacEachern samples."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pymc as pm
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

MAX_SLICED_SIZE = 64
"""Larger variables behind a parameter are left to NUTS."""

Role = Literal["draw id", "summary", "labels", "atoms", "seats"]
"""What a variable holds of the clusters. Its Op has this as ``role``, which needs no import."""


def role_of(variable: TensorVariable) -> Role | None:
    return variable.owner and getattr(variable.owner.op, "role", None)


def is_part_of_clusters(variable: TensorVariable) -> bool:
    return role_of(variable) is not None


def is_claimed(variable: TensorVariable) -> bool:
    return getattr(variable.tag, "mixture_hyperparameter", False)


def claim_hyperparameters(parameters: Sequence[TensorVariable], model: pm.Model) -> None:
    """Mark the variables behind some parameters for MacEachern, which is quicker at them than NUTS.

    A copy of the model may lose the marks. PyMC's own steps then sample them, just as correctly.
    """
    model = model.root  # a nested model lists only its own variables
    for variable in ancestors(parameters, blockers=model.basic_RVs):
        if variable in model.free_RVs and variable.dtype.startswith("float"):
            shape = variable.type.shape
            is_small = None not in shape and np.prod(shape) <= MAX_SLICED_SIZE
            if is_small and not is_part_of_clusters(variable):
                variable.tag.mixture_hyperparameter = True
