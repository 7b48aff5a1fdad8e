"""The reader of a Mixture."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from pytensor.graph import ancestors

from pymc_bnp.kernels import DiagonalNormal, Kernel, Multinomial, MvNormal, Product
from pymc_bnp.kernels.conditional import Conditional
from pymc_bnp.kernels.gibbs import atoms_given_labels
from pymc_bnp.model.censoring import bounds_of, response_of
from pymc_bnp.model.likelihood.graphs import data_behind
from pymc_bnp.model.mixture_result import MixtureResult
from pymc_bnp.posterior.readers.fit import Fit
from pymc_bnp.posterior.readers.rows import (
    Arrays,
    Rows,
    by_name,
    through_graphs,
)
from pymc_bnp.posterior.readers.shared_covariates import for_each_part
from pymc_bnp.priors import Hierarchical, Prior
from pymc_bnp.results import kernel_measure
from pymc_bnp.results.categories import tables_of
from pymc_bnp.results.group_weights import Franchises
from pymc_bnp.results.kernel_components import KernelComponents
from pymc_bnp.results.measure import Measures
from pymc_bnp.results.weights import Detail
from pymc_bnp.tables import read_table


class MixtureFit(Fit):
    """Reads the clusters from the draws' records."""

    result: MixtureResult
    prior: Prior

    def __init__(self, result: MixtureResult) -> None:
        super().__init__(result)
        self.prior = result.spec.prior.bind(*result.spec.split(result.parameters)[0])
        self.kernel, self.layout = result.kernel, result.spec.layout

    @property
    def items(self) -> pd.Index:  # type: ignore[override]
        return self.result.items  # only on request: a density needs no observed rows

    @cached_property
    def data(self) -> pd.DataFrame:
        return self.result.table.to_frame().set_axis(self.items)

    @cached_property
    def bounds(self) -> np.ndarray | None:
        if not self.kernel.censoring:
            return None
        marks = self.result.row_data[self.result.spec.n_covariates :]
        return bounds_of(self.kernel, self.result.table, marks)

    @property
    def discrete(self) -> bool:
        return set(self._positions(self.asked)) <= set(self.discrete_columns)

    @property
    def column_names(self) -> list[Any]:
        return self.layout.columns.tolist()

    def _positions(self, names: list[Any]) -> list[int]:
        if names == (known := self.column_names):  # which need not all differ
            return list(range(len(known)))
        places = {name: place for place, name in enumerate(known)}
        return [places[name] for name in names]

    @property
    def discrete_columns(self) -> list[int]:
        return self.kernel.discrete_columns

    @property
    def normal_columns(self) -> pd.DataFrame:
        parts = self._parts_with(self.column_names) if len(self.column_names) > 1 else []
        normal = (where for part, where in parts if type(part) in (MvNormal, DiagonalNormal))
        return self.data.iloc[:, sorted(chain.from_iterable(normal))]

    @property
    def sampled_names(self) -> list[str]:
        return [self.name]

    def prior_values(self, draws: np.ndarray) -> np.ndarray:
        return np.vstack([self.result.records(each).prior_values for each in self.batches(draws)])

    @cached_property
    def _draw_size(self) -> int:
        return self.result.n_rows + self.result.records(slice(1)).stats.size

    def _sizes(self, draws: np.ndarray) -> np.ndarray:
        return self.result.records(draws).padded_sizes

    def _labels(self, draws: np.ndarray) -> np.ndarray:
        labels, data = np.empty((len(draws), len(self.items)), np.int32), self.result.points
        for row in self.result.records(draws).fill_labels(labels):
            record = self.result.records(draws[[row]])
            kernel_measure.draw_labels(self.prior, self.kernel, record, data, labels[row])
        return labels

    def franchises(self, draws: np.ndarray) -> Franchises:
        return kernel_measure.franchises(cast(Hierarchical, self.prior), self.result.records(draws))

    def cluster_parameters(self, labels: np.ndarray, draws: np.ndarray) -> Arrays:
        hypers = (self.result.records(each).hyper for each in self.batches(draws))
        kernels = [self.kernel.with_hyper(hyper.copy()) for batch in hypers for hyper in batch]
        rng = np.random.default_rng(0)
        atoms = atoms_given_labels(kernels, self.result.points, np.asarray(labels), rng)
        named = [kernel.name_atoms(own) for kernel, own in zip(kernels, atoms, strict=True)]
        return {name: np.stack([each[name] for each in named]) for name in named[0]}

    def imputed(self, rows: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return some (draw, row, column) observations, with gaps drawn given their clusters."""
        data, records = self.result.points, self.result.records(draws)
        kernel = self.kernel.given(*(each[rows] for each in data.covariates))
        clusters = KernelComponents.of(kernel, records, records.n_clusters)
        chosen = records.starts[:-1, None] + self._labels(draws)[:, rows]
        drawn = clusters.impute(chosen, data.values[rows], rng)
        if self.kernel.censoring:
            points, response = data.select(rows), response_of(self.kernel)
            for own, labels in zip(drawn[..., 0], chosen, strict=True):
                filled = self.kernel.fill(points, rng, clusters.atoms, labels)
                bounded = response.drawn_values(filled, len(rows))
                np.copyto(own, bounded, where=~np.isnan(bounded))
        return drawn

    def as_asked(self, drawn: dict[str, xr.DataArray]) -> xr.Dataset:
        rows = drawn[self.name]
        if self.kernel.row_shape:
            dim, model = rows.dims[-1], self.result.model
            if self.name not in model.named_vars_to_dims or dim not in model.coords:
                rows = rows.assign_coords({dim: self.layout.columns.to_flat_index().rename(dim)})
            if "column" in self.context:
                rows = rows[..., self._positions(self.asked)]
        return xr.Dataset({self.name: rows})

    def _read_values(self, at: Any, argument: str) -> Arrays:
        return {argument: self._read_columns(at, argument, self.asked)}

    def _read_given(self) -> Arrays:
        return {"given": self._read_columns(self.given, "given", list(self.given))}

    def _read_columns(self, data: Any, argument: str, names: list[Any]) -> np.ndarray:
        is_whole = names == self.column_names
        like = self.layout if is_whole else self.layout.select(self._positions(names))
        return read_table(data, argument, like=like).values

    def _padded(self, parts: Arrays, names: list[Any]) -> np.ndarray:
        """Return whole rows, with gaps for all but the named columns."""
        values = np.hstack(list(parts.values()))
        rows = np.full((len(values), self.kernel.n_columns), np.nan)
        rows[:, self._positions(names)] = values
        return rows

    def _read_covariates(self, covariates: Any) -> Arrays:
        """Take new values of ``pm.Data``, or else those of the kernel's own covariates."""
        count = len(graphs := self.result.covariate_graphs)
        names = ["covariates"] if count == 1 else [f"covariates[{j}]" for j in range(count)]
        if covariates is None and count and not self._needs_covariates:
            unread = (np.nan_to_num(each[:1], nan=1) for each in self.result.row_data[:count])
            return dict(zip(names, self.kernel.given(*unread).row_inputs, strict=True))
        if (covariates is None) != (count == 0):
            state = "needs them: one row, or one for each point" if count else "has none"
            raise ValueError(f"covariates: the kernel of {self.name!r} {state}.")
        if count and self._names_data(covariates):
            parts = through_graphs(self.result, graphs, covariates, self._data_by_row)
        elif isinstance(self.kernel, Conditional) and count > 1:
            parts = for_each_part(covariates, self.kernel)
        elif count > 1 and not (isinstance(covariates, list | tuple) and len(covariates) == count):
            raise ValueError(f"covariates must list those of the {count} parts that have any.")
        else:
            # A kernel would take an array of floats for the codes of categories, not their values.
            parts = covariates if count > 1 else [covariates] * count
            parts = [
                each.astype(object) if isinstance(each, np.ndarray) else each for each in parts
            ]
        return dict(zip(names, self.kernel.given(*parts).row_inputs, strict=True))

    def _parts_with(self, names: list[Any]) -> list[tuple[Kernel, list[int]]]:
        """Return the parts of the kernel that read some of these columns, with all of their own."""
        kernel, wanted = self.kernel, set(self._positions(names))
        if not isinstance(kernel, Product) or isinstance(kernel, Conditional):
            return [(kernel, list(range(kernel.n_columns)))]
        parts = zip(kernel.kernels, kernel.positions, strict=True)
        return [(part, list(own)) for part, own in parts if not wanted.isdisjoint(own)]

    @property
    def _needs_covariates(self) -> bool:
        parts = self._parts_with(self.asked) + self._parts_with(list(self.given))
        return any(part.row_inputs for part, _ in parts)

    @cached_property
    def _data_by_row(self) -> Arrays:
        """The fitted values of each ``pm.Data`` from whose rows the covariates are computed."""
        return self.result.data_among(ancestors(self.result.covariate_graphs), self.result.n_rows)

    @property
    def covariate_data(self) -> dict[Any, Any]:
        if not self.result.row_data or not self.result.spec.n_covariates:  # the first checks them
            return {}
        if self._data_by_row:
            return {name: values for name, values in self._data_by_row.items() if values.ndim == 1}
        tables = tables_of(self.layout, self.kernel)[1:]
        return {name: x.array for table in tables for name, x in table.to_frame().items()}

    @property
    def followed(self) -> pd.DataFrame | None:
        if not isinstance(self.kernel, Conditional):
            return None
        rows = self.result.row_data[self.result.spec.n_covariates - 1]
        return self.kernel.covariates.to_frame(rows, self.items)

    def _names_data(self, covariates: Any) -> bool:
        named, known = by_name(covariates), self._data_by_row
        is_dict = isinstance(covariates, dict)
        if not all(data_behind([graph]) for graph in self.result.covariate_graphs):
            return False  # the others would keep the rows of the fit
        return bool(known) and named is not None and (is_dict or set(named) == set(known))

    def _check(self, rows: Rows) -> None:
        kernel = self.kernel.given(*rows.covariates.values())
        if (rows.given or self.asked != self.column_names) and not kernel.takes_gaps:
            raise ValueError("column and given need a kernel that takes missing values.")
        for names in self.asked if rows.values else [], list(self.given):
            for part, own in self._parts_with(names) if names else ():
                if isinstance(part, Multinomial) and not set(own) <= set(self._positions(names)):
                    raise ValueError(
                        f"The columns {self.layout.columns[own].tolist()} of a Multinomial go "
                        "together: ask about all of them, or give all of them."
                    )
        for argument in rows.values:
            # A row outside the support has no density, and is scored as a gap.
            check = kernel.check if kernel.takes_gaps else kernel.check_data
            check(self.result.spec.read_coded(self._padded(rows.values, self.asked), argument))
        if rows.given:
            given = self._padded(rows.given, list(self.given))
            kernel.check(table := self.result.spec.read_coded(given, "given"))
            table.refuse(kernel.outside(given), "no cluster can give that value")

    def _reader(self, rows: Rows, detail: Detail) -> Callable[[np.ndarray], Measures]:
        kernel = self.kernel.given(*rows.covariates.values()) if rows.covariates else self.kernel
        parts, names = rows.values | rows.given, [*self.asked, *self.given]
        points = kernel.points(self._padded(parts, names)) if rows.values else None
        given = kernel.points(self._padded(rows.given, list(self.given))) if rows.given else None

        column = min(self._positions(self.asked), default=0)

        def read(draws: np.ndarray) -> Measures:
            records = self.result.records(draws)
            measures = kernel_measure.measures(
                self.prior, kernel, records, points, detail, rows.groups
            )
            laws = cast(KernelComponents, measures.components)
            measures = replace(measures, components=replace(laws, column=column, given=given))
            if given is None:
                return measures
            return measures.conditioned(laws, replace(laws, points=given))

        return read
