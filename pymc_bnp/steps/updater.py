"""The part of a MacEachern step that looks after one Mixture or one Partition."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from pymc.blocking import PointType
from pymc.model import Model

from pymc_bnp.samplers.options import Options


class Setup(NamedTuple):
    """What the step was built with."""

    model: Model
    initial_point: PointType
    options: Options
    compile_kwargs: dict[str, Any]


class Updater(Protocol):
    """It is built with the model, and updates its own variables in a point.

    It must survive cloudpickle, before and after its first update.
    """

    stats: dict[str, Any]
    """The dtype of each sampler stat. Names start with the name of the variable.

    Text has the dtype ``object``, and is given as an array of one, which PyMC does not pad.
    """

    state: Any
    """All that the next update depends on, besides the point and the generator.

    Made of arrays, numbers and containers of them. None starts a new chain.
    """

    def update(self, point: PointType, rng: np.random.Generator, tune: bool) -> dict[str, Any]:
        """Replace entries of ``point`` by new arrays, and return the sampler stats."""
