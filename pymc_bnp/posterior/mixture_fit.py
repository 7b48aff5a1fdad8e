"""The posterior of a Mixture."""

from collections.abc import Iterable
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
from pymc_bnp.kernels.gibbs import atoms_given_labels
from pymc_bnp.model.likelihood.graphs import data_behind
from pymc_bnp.model.mixture_spec import MixtureSpec
from pymc_bnp.posterior.covariates import refuse_coupled_rows
from pymc_bnp.priors import Prior
from pymc_bnp.results.measure import MixtureMeasure, fill_densities
from pymc_bnp.results.record_batch import RecordBatch
from pymc_bnp.results.records import decode, stat_name

SAMPLE_DIMS = ("chain", "draw")
BATCH = 500


class MixtureFit:
    """A `Fit` and `DensityFit`. Data come from ``idata``: a later ``pm.set_data`` is not felt."""

    def __init__(self, idata: Any, model: Model, variable: TensorVariable) -> None:
        self.name: str = variable.name
        self.spec: MixtureSpec = variable.owner.op.spec
        self.discrete = self.spec.kernel.discrete
        self.discrete_columns = self.spec.kernel.discrete_columns
        posterior, stats, observed = (
            group(idata, name) for name in ("posterior", "sample_stats", "observed_data")
        )
        stat = stat_name(self.spec.archive.mixture)
        if not observed or stat not in stats:
            raise ValueError(
                f"idata must be the whole result of pm.sample for {self.name!r}, with its "
                "posterior, sample_stats and observed_data."
            )
        self.spec.archive.check(idata)
        self.chains, self.draws = posterior.indexes["chain"], posterior.indexes["draw"]
        records = stats[stat]
        if not all(records.indexes[dim].equals(posterior.indexes[dim]) for dim in SAMPLE_DIMS):
            records = records.sel(chain=self.chains, draw=self.draws)  # which copies them
        self._records = records.transpose(*SAMPLE_DIMS, ...).values  # to be read through flat
        rows = observed[self.name]
        self.table = self.spec.read_coded(rows.values, "observed_data")
        self.items = self._items(rows, model)
        self._covariates = variable.owner.op.covariates(variable.owner)
        self._constant_data: Any = group(idata, "constant_data") or {}

    @property
    def _has_the_model_s_rows(self) -> bool:
        built_on = self.spec.table
        return built_on is not None and np.array_equal(built_on.values, self.table.values, True)

    def _items(self, rows: Any, model: Model) -> pd.Index:
        if self.name in model.named_vars_to_dims:
            return rows.get_index(rows.dims[0])
        original = self.spec.table
        if original is None or not self._has_the_model_s_rows:
            return self.table.index.rename("observation")
        index = original.index.to_flat_index()
        return index.rename(index.name if isinstance(index.name, str) else "observation")

    @cached_property
    def data(self) -> pd.DataFrame | None:
        return self.table.to_frame().set_axis(self.items)

    @cached_property
    def data_points(self) -> Points:
        are_saved = all(_data_names([each]) for each in self._covariates)
        if not (are_saved or self._has_the_model_s_rows):
            raise ValueError(
                f"The covariates of {self.name!r} were not saved, as they are no pm.Data, and this "
                "model has other rows. Use the model of the fit."
            )
        covariates = self._covariates_at({})
        return self.spec.observed_points(self.table.values, *covariates, fitted=self._kernel)

    @cached_property
    def _kernel(self) -> Kernel:
        return self.measure(0).kernel

    def _covariates_at(self, data: dict[str, Any]) -> list[np.ndarray]:
        """Evaluate the covariates with new values of ``pm.Data``, or else those of the fit."""
        known = {name: array.values for name, array in self._constant_data.items()} | data
        evaluated = []
        for covariates in self._covariates:
            new = {
                each: pt.constant(np.asarray(known[each.name]))
                for each in data_behind([covariates])
                if each.name in known
            }
            covariates = clone_replace(covariates, new, rebuild_strict=False)
            is_constant = isinstance(covariates, Constant)
            evaluated.append(
                covariates.data if is_constant else covariates.eval(mode="FAST_COMPILE")
            )
        return evaluated

    def measure(self, draw: int) -> MixtureMeasure:
        return self.spec.measure(decode(self._records.flat[draw]))

    def fill_densities(self, draws: slice, points: Points, occupied: bool, out: np.ndarray) -> None:
        records = RecordBatch.of(map(decode, self._records.flat[draws].tolist()))
        fill_densities(records, self.spec.prior, self._kernel, points, occupied, out)

    def prior(self, draw: int) -> Prior:
        return self.measure(draw).prior

    def points(self, at: Any, covariates: Any = None) -> Points:
        return self.spec.new_points(at, "at", self._new_covariates(covariates), self._kernel)

    def _new_covariates(self, covariates: Any) -> list[Any]:
        count = len(self._covariates)
        if (covariates is None) != (count == 0):
            state = "needs them: one row, or one for each point" if count else "has none"
            raise ValueError(f"covariates: the kernel of {self.name!r} {state}.")
        names = _data_names(self._covariates)
        if isinstance(covariates, dict) and names:
            if not set(covariates) <= names:
                raise ValueError(f"covariates may name only the pm.Data variables {sorted(names)}.")
            self._refuse_coupled_rows(covariates)
            return self._covariates_at({k: np.atleast_1d(v) for k, v in covariates.items()})
        if count > 1 and not (isinstance(covariates, list | tuple) and len(covariates) == count):
            raise ValueError(f"covariates must list those of the {count} parts that have any.")
        # A kernel would take an array of floats for the codes of categories, not their values.
        parts = covariates if count > 1 else [covariates] * count
        return [part.astype(object) if isinstance(part, np.ndarray) else part for part in parts]

    def _refuse_coupled_rows(self, names: Iterable[str]) -> None:
        fitted = {name: self._constant_data[name] for name in names if name in self._constant_data}
        n = len(self.items)
        by_row = {name: each.values for name, each in fitted.items() if each.shape[:1] == (n,)}
        refuse_coupled_rows(self._covariates_at, by_row)

    def labels(self, draws: np.ndarray) -> np.ndarray:
        labels = np.empty((len(draws), len(self.items)), np.int8)
        for start in range(0, len(draws), BATCH):
            batch = draws[start : start + BATCH]
            records = RecordBatch.of(map(decode, self._records.flat[batch].tolist()))
            needed = np.min_scalar_type(-records.n_clusters.max() - 1)
            labels = labels.astype(np.promote_types(labels.dtype, needed), copy=False)
            rows, data = labels[start : start + BATCH], self.data_points
            for row in records.fill_labels(rows):
                self.measure(batch[row]).fill_labels(data, rows[row])
        return labels

    def cluster_parameters(self, labels: np.ndarray, draws: np.ndarray) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(0)
        kernels = [self.measure(draw).kernel for draw in draws]
        atoms = atoms_given_labels(kernels, self.data_points, np.asarray(labels), rng)
        named = list(map(kernels[0].name_atoms, atoms))
        return {name: np.stack([each[name] for each in named]) for name in named[0]}


def _data_names(graphs: list[TensorVariable]) -> set[str]:
    return {each.name for each in data_behind(graphs) if each.name}
