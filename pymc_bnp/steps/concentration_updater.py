"""A further update of the concentration within groups, with the tables summed out.

Given thousands of tables it is known to a few percent, whereas the labels may leave it open over
orders of magnitude. Updates given the tables alone would creep.
"""

from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from pymc.blocking import PointType
from pymc.model import Model
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_bnp.model.likelihood.graphs import PointFunction
from pymc_bnp.parameters import without_dims
from pymc_bnp.priors import Prior
from pymc_bnp.samplers.franchise.keeper import Keeper
from pymc_bnp.samplers.slice import by_stepping_out
from pymc_bnp.steps.updater import Setup

SLICE_WIDTH = 1.0


def used_elsewhere(
    graphs: Sequence[TensorVariable], own: Collection[TensorVariable], model: Model
) -> set[Any]:
    """Return what acts directly on some graphs, or on any factor of the model but ``own``."""
    inputs = [each for rv in model.basic_RVs if rv not in own for each in rv.owner.inputs]
    bounded = [
        transform.backward(model.rvs_to_values[rv], *rv.owner.inputs)
        for rv, transform in model.rvs_to_transforms.items()
        if transform is not None and rv not in own
    ]
    return set(ancestors([*graphs, *inputs, *bounded, *model.potentials], model.basic_RVs))


class ConcentrationUpdater:
    def __init__(
        self, variable: TensorVariable, concentration: TensorVariable, setup: Setup
    ) -> None:
        model = setup.model
        self._name = model.rvs_to_values[variable].name
        [value] = model.replace_rvs_by_values([concentration])
        log_prior = without_dims(model.logp(variable))
        outputs = [log_prior, pt.cast(value, "float64")]
        self._function = PointFunction(outputs, **setup.compile_kwargs)

    @classmethod
    def if_possible(
        cls,
        prior: Prior,
        parameters: Sequence[TensorVariable],
        own: Collection[TensorVariable],
        setup: Setup,
    ) -> Self | None:
        """Find a scalar that acts on the model only through the concentration.

        The variables ``own`` hold the clusters. Their ``parameters`` start with the prior's.
        """
        if "within_concentration" not in prior.symbolic:
            return None
        others, model = list(parameters), setup.model
        concentration = others.pop(list(prior.symbolic).index("within_concentration"))
        elsewhere = used_elsewhere(others, own, model)
        for variable in ancestors([concentration], model.basic_RVs):
            is_scalar = variable in model.free_RVs and variable.ndim == 0
            if is_scalar and variable.dtype == "float64" and variable not in elsewhere:
                return cls(variable, concentration, setup)
        return None

    def update(
        self,
        point: PointType,
        keeper: Keeper,
        labels: np.ndarray,
        n_slots: int,
        rng: np.random.Generator,
    ) -> None:
        """Change the point, and draw new tables to go with it."""
        if not keeper.is_conjugate:
            return
        log_likelihood = keeper.without_tables(labels, n_slots, rng)

        def log_density(value: float) -> float:
            point[self._name] = np.array(value)
            log_prior, concentration = map(float, self._function(point))
            is_valid = 0 < concentration < 1e100
            return log_prior + log_likelihood(concentration) if is_valid else -np.inf

        start = float(point[self._name])
        level = log_density(start) - rng.standard_exponential()
        value, _ = by_stepping_out(log_density, start, level, SLICE_WIDTH, rng)
        point[self._name] = np.array(value)
        keeper.reseat(labels, n_slots, float(self._function(point)[1]), rng)
