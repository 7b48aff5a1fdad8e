"""Parameters that are angles, whose draws near π and near -π are neighbours."""

import numpy as np
import pymc as pm
from pytensor.graph import ancestors
from pytensor.tensor.elemwise import DimShuffle

from pymc_bnp.compat import GATHERS


def angle_names(model: pm.Model) -> set[str]:
    """Name the variables that have a circular support, or are the direction of a von Mises law."""
    names = {
        rv.name
        for rv, transform in model.rvs_to_transforms.items()
        if getattr(transform, "name", None) == "circular"
    }
    for variable in ancestors(model.basic_RVs):
        if variable.owner and isinstance(variable.owner.op, pm.VonMises):
            direction = variable.owner.op.dist_params(variable.owner)[0]
            while direction.owner and isinstance(direction.owner.op, (DimShuffle, *GATHERS)):
                direction = direction.owner.inputs[0]
            names |= {each.name for each in (variable, direction) if each.name}
    return names


def circular_mean(angles: np.ndarray) -> np.ndarray:
    """Return the mean direction along the first axis: from -π, or from 0 if the draws pass π."""
    mean = np.angle(np.exp(1j * angles).sum(axis=0))
    return mean % (2 * np.pi) if angles.max() > np.pi else mean


def unwrapped(angles: np.ndarray) -> np.ndarray:
    """Turn each draw by whole circles, to within π of the mean direction."""
    mean = circular_mean(angles)
    return angles - 2 * np.pi * np.round((angles - mean) / (2 * np.pi))
