"""The posterior of a Mixture."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pymc.model import Model
from pytensor.tensor import TensorVariable

from pymc_bnp.compat import group
from pymc_bnp.distributions.measure import MixtureMeasure
from pymc_bnp.distributions.mixture_spec import MixtureSpec
from pymc_bnp.distributions.records import decode, stat_name
from pymc_bnp.kernels.base import Points
from pymc_bnp.priors import Prior


class MixtureFit:
    """Implements `Fit`. Data come from ``idata``, so a later ``pm.set_data`` changes nothing."""

    def __init__(self, idata: Any, model: Model, variable: TensorVariable) -> None:
        self.name: str = variable.name
        self.spec: MixtureSpec = variable.owner.op.spec
        self.discrete = self.spec.kernel.discrete
        posterior, stats, observed = (
            group(idata, name) for name in ("posterior", "sample_stats", "observed_data")
        )
        stat = stat_name(self.spec.archive.mixture)
        if posterior is None or stats is None or observed is None or stat not in stats:
            raise ValueError(
                f"idata must be the whole result of pm.sample for {self.name!r}, with its "
                "posterior, sample_stats and observed_data."
            )
        self.chains, self.draws = posterior.indexes["chain"], posterior.indexes["draw"]
        records = stats[stat].sel(chain=self.chains, draw=self.draws)
        self._records = records.transpose("chain", "draw", ...).values.ravel()
        rows = observed[self.name]
        self.table = self.spec.read_coded(rows.values, "observed_data")
        self.items = self._items(rows, model)

    def _items(self, rows: Any, model: Model) -> pd.Index:
        if self.name in model.named_vars_to_dims:
            return rows.get_index(rows.dims[0])
        original = self.spec.table
        if original is None or not np.array_equal(original.values, self.table.values, True):
            return self.table.index.rename("observation")
        index = original.index.to_flat_index()
        return index.rename(index.name if isinstance(index.name, str) else "observation")

    @cached_property
    def data(self) -> pd.DataFrame | None:
        return self.table.to_frame().set_axis(self.items)

    @cached_property
    def data_points(self) -> Points:
        return self.spec.kernel.points(self.table.values)

    def measure(self, draw: int) -> MixtureMeasure:
        return self.spec.measure(decode(self._records[draw]))

    def prior(self, draw: int) -> Prior:
        return self.measure(draw).prior

    def points(self, at: Any, covariates: Any = None) -> Points:
        if covariates is not None:
            raise ValueError(f"covariates: the kernel of {self.name!r} has none.")
        return self.spec.kernel.points(self.spec.read(at, "at").values)

    def labels(self, draws: np.ndarray) -> np.ndarray:
        most = max(len(decode(self._records[draw]).clusters) for draw in draws)
        labels = np.empty((len(draws), len(self.items)), np.min_scalar_type(-most - 1))
        for draw, row in zip(draws, labels, strict=True):
            self.measure(draw).fill_labels(self.data_points, row)
        return labels

    def cluster_parameters(self, labels: np.ndarray, draws: np.ndarray) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(0)
        kernels = [self.measure(draw).kernel for draw in draws]
        stats = kernels[0].stats(self.data_points, np.asarray(labels))
        named = [kernel.name_atoms(kernel.draw_atoms(stats, rng)) for kernel in kernels]
        return {name: np.stack([each[name] for each in named]) for name in named[0]}
