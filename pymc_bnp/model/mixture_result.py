"""The records of a Mixture in a result, and the rows that they were fitted to."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pymc.model import Model
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_bnp.compat import group
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.model.likelihood.graphs import data_behind
from pymc_bnp.model.mixture_spec import MixtureSpec
from pymc_bnp.model.result import Result
from pymc_bnp.results.categories import saved_categories
from pymc_bnp.results.origin import Origin, checksum
from pymc_bnp.results.record_batch import RecordBatch
from pymc_bnp.results.records import as_bytes, decode, stat_name
from pymc_bnp.results.registry import StoredRecord, draw_id, look_up, stored
from pymc_bnp.tables import Table


class MixtureResult(Result):
    def __init__(self, idata: Any, model: Model, variable: TensorVariable) -> None:
        super().__init__(idata, model, variable)
        self.spec: MixtureSpec = variable.owner.op.spec
        self.covariate_graphs = variable.owner.op.covariates(variable.owner)
        self.parameters = variable.owner.op.parameters(variable.owner)

    def attach(self) -> None:
        """Enter the records in the registry, and refuse a model that would misread them."""
        saved = self._register("sample_stats")
        self._register("warmup_sample_stats")
        if (name := f"{self.name}_draw_id") not in self.posterior and saved is not None:
            saved = self.stat_of_draws(saved)
            self.add(name, saved.copy(data=np.vectorize(draw_id, [float])(saved.values)))
        keys = self.flat(name).tolist()
        self._texts = np.fromiter((look_up(key, self.name) for key in keys), object)
        if not decode(self._texts[0]).origin:
            self._check_saved_categories()
        self._first = self.spec.archive.read(self._texts[:1])
        self.n_rows, self._origin = self._first.n_rows, Origin.decode(self._first[0].origin)
        self._refuse_interventions()
        self._refuse_swapped_columns()
        # pm.compute_log_likelihood wants every free variable, though no row depends on these.
        for suffix in self.spec.kernel.hyperprior.names:
            if (learned := f"{self.name}_{suffix}") not in self.posterior:
                self.add(learned, xr.full_like(self.posterior[name], np.nan))

    def _register(self, stats: str) -> xr.DataArray | None:
        """Replace a file's plain strings by records, which then live as long as ``idata``."""
        if (texts := self.stat(stat_name(self.name), stats)) is None:
            return None
        plain = texts.values.ravel().tolist()
        if not all(isinstance(text, StoredRecord) for text in plain):
            held = np.fromiter((stored(as_bytes(text)) for text in plain), object)
            texts = texts.copy(data=held.reshape(texts.shape)).drop_encoding()
            self.idata[stats][texts.name] = texts
        return texts

    def _check_saved_categories(self) -> None:
        """Format 1 names them only in ``constant_data``."""
        categories = saved_categories(self.name, group(self.idata, "constant_data"))
        Origin.of_categories(categories).check_model(self.spec.archive.origin, self.name)

    def _refuse_interventions(self) -> None:
        for variable in ancestors(self.parameters, blockers=self.model.basic_RVs):
            if variable.name in self.posterior and variable in self.model.data_vars:
                raise ValueError(
                    f"{variable.name} is fixed in this model, but was learned in idata. Use the "
                    "model of the fit, or pm.sample_posterior_predictive, which follows pm.do."
                )

    def _refuse_swapped_columns(self) -> None:
        """Columns without names, as in arrays and in format 1, are known by their values."""
        if self.spec.table is None or self.name not in self.observed:
            return
        own, fitted = self.spec.table.values, self.observed[self.name].values
        if own.shape != fitted.shape or np.array_equal(own, fitted, equal_nan=True):
            return
        sums = [sorted(checksum([column]) for column in each.T) for each in (own, fitted)]
        if sums[0] == sums[1]:
            raise ValueError(f"The draws of {self.name!r} have its columns in another order.")

    def records(self, draws: slice | np.ndarray) -> RecordBatch:
        batch = self.spec.archive.read(self._texts[draws])
        if (batch.n_rows, batch[0].origin) != (self.n_rows, self._first[0].origin):
            raise ValueError("These draws come from different models or data.")
        return batch

    @cached_property
    def kernel(self) -> Kernel:
        """That of the first draw, which knows how the fit encoded its covariates."""
        return self.spec.kernel.with_hyper(self._first[0].hyper)

    @cached_property
    def table(self) -> Table:
        """The observed rows, which the records know by position."""
        if self.name not in self.observed:
            raise ValueError(f"idata has no observed_data of {self.name!r}.")
        rows = self.observed[self.name]
        if not self._origin.rows_checksum:
            self.check_order(rows.to_dataset())
        is_whole = rows.shape[:1] == (self.n_rows,)
        if not is_whole or self._origin.rows_checksum not in ("", checksum([rows.values])):
            raise ValueError(
                f"The rows of {self.name!r} are not the {self.n_rows} of the fit, in their order. "
                "Pass the whole result of pm.sample, and select rows only from a summary."
            )
        return self.spec.read_coded(rows.values, "observed_data")

    @cached_property
    def _has_the_model_s_rows(self) -> bool:
        built_on = self.spec.table
        return built_on is not None and np.array_equal(built_on.values, self.table.values, True)

    @cached_property
    def items(self) -> pd.Index:
        """The names of the rows."""
        index, rows = self.table.index, self.observed[self.name]
        if self.name in self.model.named_vars_to_dims:
            return self.named_items(rows.get_index(rows.dims[0]))
        if self.spec.table is not None and self._has_the_model_s_rows:
            index = self.spec.table.index.to_flat_index()
        return self.named_items(index)

    @cached_property
    def row_data(self) -> list[np.ndarray]:
        """The covariates of the fit, and then the marks of its censored rows."""
        row_data = self.computed(self.variable.owner.op.row_data(self.variable.owner))
        if fitted := self._origin.covariates_checksum:
            are_right = fitted == checksum(row_data, np.float32)
        else:
            are_saved = all(data_behind([graph]) for graph in self.covariate_graphs)
            are_right = are_saved or self._has_the_model_s_rows
        if not are_right:
            what = "covariates or censoring flags" if self.kernel.censoring else "covariates"
            raise ValueError(
                f"The {what} of {self.name!r} are not those of the fit. Only pm.Data are "
                "saved, in constant_data. Use the model of the fit, and its whole result."
            )
        return row_data

    @cached_property
    def points(self) -> Points:
        """The observed rows with their covariates, for compiled code."""
        return self.spec.observed_points(self.table.values, *self.row_data, fitted=self.kernel)


class PriorMixtureResult(MixtureResult):
    """That of ``pm.sample_prior_predictive``. A draw's id and its parameters decide its record."""

    def attach(self) -> None:
        if self.name not in self.observed:  # simulated rows then set the range of a grid
            first = dict.fromkeys(self.sample_dims, 0)
            self.observed = self.posterior[[self.name]].isel(first, drop=True)
        self.n_rows, self._origin = len(self.observed[self.name]), Origin()
        self._items = self.spec.items(self.n_rows, self.computed(self.covariate_graphs))
        self._values = self.by_draw(self.parameters)
        self._first = self.records(slice(1))

    def records(self, draws: slice | np.ndarray) -> RecordBatch:
        ids, draws = self.flat(f"{self.name}_draw_id"), np.arange(len(self))[draws]
        return RecordBatch([self.spec.record(ids[i], self._items, *self._values(i)) for i in draws])
