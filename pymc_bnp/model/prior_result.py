"""The result of ``pm.sample_prior_predictive``, read like that of ``pm.sample``."""

from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from pymc_bnp.compat import group
from pymc_bnp.model.likelihood.graphs import Interpreted, freeze_data, rebuild
from pymc_bnp.model.mixture_result import MixtureResult
from pymc_bnp.results.origin import Origin
from pymc_bnp.results.record_batch import RecordBatch
from pymc_bnp.results.records import Record


def as_posterior(idata: Any) -> dict[str, xr.Dataset]:
    """Return the groups of a result, with its prior draws in the posterior's place."""
    if not (draws := group(idata, "prior")):
        raise ValueError("prior=True needs the whole result of pm.sample_prior_predictive.")
    data = {name: group(idata, name) for name in ("observed_data", "constant_data")}
    return {"posterior": draws, **data}


class PriorMixtureResult(MixtureResult):
    """A prior draw stores no record: its id and its parameters decide one."""

    def attach(self) -> None:
        if self.name not in self.observed:  # simulated rows then set the range of a grid
            first = dict.fromkeys(self.sample_dims, 0)
            self.observed = self.posterior[[self.name]].isel(first, drop=True)
        self.n_rows, self._origin = len(self.observed[self.name]), Origin()
        self._ids = self.flat(f"{self.name}_draw_id")
        self._values = {each.name: self.flat(each.name) for each in self._parameters.inputs}
        self._first = self.records(slice(1))

    @cached_property
    def _parameters(self) -> Interpreted:
        graphs = self.variable.owner.op.parameters(self.variable.owner)
        inputs = {rv: rv.type(rv.name) for rv in self.model.free_RVs}
        return Interpreted(freeze_data(rebuild(graphs, inputs), self.fitted_data))

    def records(self, draws: slice | np.ndarray) -> RecordBatch:
        return RecordBatch([self._record(draw) for draw in np.arange(len(self))[draws]])

    def _record(self, draw: int) -> Record:
        values = self._parameters({name: each[draw] for name, each in self._values.items()})
        return self.spec.record(self._ids[draw], self.n_rows, *map(np.copy, values))
