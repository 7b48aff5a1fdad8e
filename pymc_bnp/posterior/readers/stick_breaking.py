"""The reader of a ``pm.Mixture`` whose weights come from a StickBreaking."""

from functools import cached_property

import numpy as np
import pandas as pd
import pymc as pm
from pymc.model import Model
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.subtensor import AdvancedSubtensor

from pymc_bnp.compat import distinct
from pymc_bnp.model.likelihood.graphs import nodes
from pymc_bnp.model.result import Result
from pymc_bnp.posterior.readers.pm_mixture import PmMixtureFit
from pymc_bnp.priors import PitmanYor
from pymc_bnp.tables.groups import Groups

Array = np.ndarray

MAX_LAST_OCCUPIED = 0.05


class StickBreakingFit(PmMixtureFit):
    """A batch of weights, from which the model picks as in ``w[site]``, gives groups."""

    def __init__(self, result: Result) -> None:
        super().__init__(result, _find_mixture(result.model, result.variable))
        if self.weights is self.variable and self.variable.ndim == 1:
            self.prior = PitmanYor(*self.variable.owner.inputs[2:4])

    @property
    def component_axes(self) -> set[int]:
        return {self.n_slots}

    def _group_index(self) -> Array | None:
        for node in nodes([self.weights], self.model.basic_RVs):
            is_lookup = isinstance(node.op, AdvancedSubtensor)
            if is_lookup and node.inputs[0] is self.variable and self.variable.ndim == 2:
                index = node.inputs[1]
                # An index that is computed is known by its covariates, as any other graph.
                if isinstance(index, TensorVariable) and index.owner is None:
                    values = self.evaluate(index)
                    return values if values.shape == self.items.shape else None
        return None

    @cached_property
    def groups(self) -> Groups | None:
        if self._index is None:
            return None
        draws = self.result.posterior[self.name].transpose(*self.result.sample_dims, ...)
        levels = pd.Index(draws.get_index(draws.dims[-2]).tolist(), tupleize_cols=False)
        return Groups(self._index.astype(np.int64) % len(levels), levels)

    def advice(self, n_clusters: Array) -> list[str]:
        """Say so if the last component, which stands for all further ones, is often in use."""
        uses = [(self.slots(draws) == self.n_slots - 1).any(axis=1) for draws in self.batches()]
        if (used := np.concatenate(uses).mean()) <= MAX_LAST_OCCUPIED:
            return []
        return [
            f"The truncation of {self.name} at {self.n_slots} weights binds: the last component "
            f"holds observations in {used:.0%} of the draws, with a mean weight of "
            f"{self.result.flat(self.name)[..., -1].mean():.2g}. Raise it to {2 * self.n_slots}, "
            "or use Mixture or Partition, which need none."
        ]


def _find_mixture(model: Model, weights: TensorVariable) -> TensorVariable:
    if weights not in model.free_RVs:
        raise ValueError(f"{weights.name} must be unobserved weights.")
    found = [
        rv
        for rv in distinct(model.observed_RVs)
        if isinstance(rv.owner.op, pm.Mixture.rv_type)
        and weights in ancestors(rv.owner.inputs[1:2], blockers=model.basic_RVs)
    ]
    if len(found) != 1:
        raise ValueError(
            f"{weights.name} must be the weights of exactly one observed pm.Mixture or "
            f"pm.NormalMixture; it is those of {len(found)}."
            + " Name one of them with var_name."
            * bool(found)
        )
    return found[0]
