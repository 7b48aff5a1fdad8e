"""The records of a Mixture in a result, and the rows that they were fitted to."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pymc.model import Model
from pytensor.graph import Constant, clone_replace
from pytensor.tensor import TensorVariable

from pymc_bnp.compat import group
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.model.likelihood.graphs import data_behind
from pymc_bnp.model.mixture_spec import MixtureSpec
from pymc_bnp.results.record_batch import RecordBatch
from pymc_bnp.results.records import decode, stat_name
from pymc_bnp.results.result import Result
from pymc_bnp.tables import Table


class MixtureResult(Result):
    def __init__(self, idata: Any, model: Model, variable: TensorVariable) -> None:
        super().__init__(idata, model, variable)
        self.spec: MixtureSpec = variable.owner.op.spec
        self.covariate_graphs = variable.owner.op.covariates(variable.owner)

    def attach(self) -> None:
        stats, stat = group(self.idata, "sample_stats"), stat_name(self.name)
        if stat not in stats:
            raise ValueError(f"idata must be the whole result of pm.sample for {self.name!r}.")
        self.spec.archive.check(self.idata)
        texts = stats[stat].sel({dim: self.posterior[dim] for dim in self.sample_dims})
        self._texts = texts.transpose(*self.sample_dims, ...).values.ravel()
        self.spec.kernel_of(decode(self._texts[0]))

    def records(self, draws: slice | np.ndarray) -> RecordBatch:
        return RecordBatch.of(map(decode, self._texts[draws].tolist()))

    @cached_property
    def kernel(self) -> Kernel:
        """That of the first draw, which knows how the fit encoded its covariates."""
        return self.spec.kernel.with_hyper(self.records(slice(1))[0].hyper)

    @cached_property
    def table(self) -> Table:
        """The observed rows."""
        return self.spec.read_coded(self.observed[self.name].values, "observed_data")

    @cached_property
    def _has_the_model_s_rows(self) -> bool:
        built_on = self.spec.table
        return built_on is not None and np.array_equal(built_on.values, self.table.values, True)

    @cached_property
    def items(self) -> pd.Index:
        """The names of the rows."""
        index, rows = self.table.index, self.observed[self.name]
        if self.name in self.model.named_vars_to_dims:
            return rows.get_index(rows.dims[0])
        if self.spec.table is not None and self._has_the_model_s_rows:
            index = self.spec.table.index.to_flat_index()
        return index.rename(index.name if isinstance(index.name, str) else "observation")

    @cached_property
    def covariates(self) -> list[np.ndarray]:
        """Those of the fit."""
        are_saved = all(data_behind([graph]) for graph in self.covariate_graphs)
        if not (are_saved or self._has_the_model_s_rows):
            raise ValueError(
                f"The covariates of {self.name!r} were not saved, as they are no pm.Data, and this "
                "model has other rows. Use the model of the fit."
            )
        return self.covariates_at({})

    def covariates_at(self, data: dict[str, Any]) -> list[np.ndarray]:
        """Evaluate the covariates with new values of some ``pm.Data``, and the fit's for others."""
        known = self.fitted_data | data
        evaluated = []
        for graph in self.covariate_graphs:
            new = {
                each: pt.constant(np.asarray(known[each.name]))
                for each in data_behind([graph])
                if each.name in known
            }
            graph = clone_replace(graph, new, rebuild_strict=False)
            is_constant = isinstance(graph, Constant)
            evaluated.append(graph.data if is_constant else graph.eval(mode="FAST_COMPILE"))
        return evaluated

    @cached_property
    def points(self) -> Points:
        """The observed rows with their covariates, for compiled code."""
        return self.spec.observed_points(self.table.values, *self.covariates, fitted=self.kernel)
