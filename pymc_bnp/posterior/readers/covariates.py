"""The reader of a Partition whose weights follow covariates."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import ancestors

from pymc_bnp.kernels.base import Points
from pymc_bnp.kernels.conditional import Covariates, name_covariates
from pymc_bnp.kernels.gibbs import atoms_given_labels
from pymc_bnp.model.dependent_law import covariates_stat
from pymc_bnp.model.result import Result
from pymc_bnp.parameters import is_symbolic
from pymc_bnp.posterior.readers.partition import BASE_ATOMS, UNOCCUPIED_ATOMS, PartitionFit
from pymc_bnp.posterior.readers.rows import (
    Arrays,
    Rows,
    by_name,
    through_graphs,
)
from pymc_bnp.results.archive import Archive
from pymc_bnp.results.kernel_components import KernelComponents
from pymc_bnp.results.measure import Measures
from pymc_bnp.results.origin import Origin, checksum
from pymc_bnp.results.record_batch import RecordBatch
from pymc_bnp.results.records import as_bytes
from pymc_bnp.results.weights import Detail

Array = np.ndarray

FOLLOWED = "covariates of the prior"
"""Their name among those of `Rows`, whose others are ``pm.Data`` of the likelihood."""


class DependentFit(PartitionFit):
    """Each draw has a record of its clusters' covariates, like that of a Mixture."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.covariates: Covariates = self.variable.owner.op.law.covariates
        self._graph = pt.as_tensor(self.covariates.rows)
        self._archive = Archive(
            self.name, self.prior, self.covariates.kernel, self.covariates.known
        )

    @cached_property
    def _texts(self) -> list[bytes]:
        result = self.result
        if (texts := result.stat(covariates_stat(self.name))) is None:
            raise ValueError(
                f"idata has no sample_stats {covariates_stat(self.name)!r}, which say how the "
                "weights follow the covariates. Pass the whole result of this model's pm.sample."
            )
        return list(map(as_bytes, result.stat_of_draws(texts).values.ravel().tolist()))

    def records(self, draws: Array) -> RecordBatch:
        records = self._archive.read([self._texts[draw] for draw in draws])
        if not np.array_equal(records.sizes, (sizes := self.rank(draws).sizes)[sizes > 0]):
            raise ValueError(f"The posterior of {self.name} and its sample_stats do not match.")
        return records

    @cached_property
    def points(self) -> Points:
        """The covariates of the fit."""
        [rows] = self.result.computed([self._graph])
        points = self.covariates.given(rows.astype(float)).points
        origin = Origin.decode(self.records(np.zeros(1, int))[0].origin)
        if origin.rows_checksum != checksum([points.values]):
            raise ValueError(f"The covariates of {self.name!r} are not those of the fit.")
        return points

    @property
    def followed(self) -> pd.DataFrame:
        return self.covariates.to_frame(self.points.values, self.items)

    @property
    def covariate_data(self) -> dict[Any, Any]:
        held = super().covariate_data
        if held and is_symbolic(self.covariates.rows):
            return held
        return held | {name: column.array for name, column in self.followed.items()}

    def _read_covariates(self, covariates: Any) -> Arrays:
        """Names of ``pm.Data`` go to the likelihood, and to the prior if it is built on them."""
        if covariates is None:
            raise ValueError(
                f"covariates: the prior of {self.name!r} needs them: one row, or one a point."
            )
        fitted, named = self.result.data_among(self.model.data_vars), by_name(covariates) or {}
        own = super()._read_covariates({name: named[name] for name in named if name in fitted})
        behind = self.result.data_among(ancestors([self._graph]), len(self.items))
        if named and behind:
            new = {name: named[name] for name in behind if name in named}
            [rows] = through_graphs(self.result, [self._graph], new, behind)
            return own | {FOLLOWED: self.covariates.given(rows.astype(float)).rows}
        if named:
            covariates = self.covariates.among(named)
        return own | {FOLLOWED: self.covariates.read(covariates).rows}

    def no_rows(self) -> Rows:
        return self.rows(None)  # the weights need covariates

    def _check(self, rows: Rows) -> None:
        super()._check(_of_likelihood(rows))

    def _reader(self, rows: Rows, detail: Detail) -> Callable[[Array], Measures]:
        read = super()._reader(_of_likelihood(rows), detail)
        points = self.covariates.kernel.points(rows.covariates[FOLLOWED])

        def reweighted(draws: Array) -> Measures:
            measures, records = read(draws), self.records(draws)
            # The last slots, if any, stand for the base measure: they get its predictive law.
            spare, counts = self.n_slots - records.n_clusters, measures.counts
            fresh = np.minimum(spare // 2, UNOCCUPIED_ATOMS)
            n_base = np.minimum(spare - fresh, BASE_ATOMS) * (counts > records.n_clusters + fresh)
            return measures.reweighted(self.log_densities(records, counts, n_base, points))

        return reweighted

    def log_densities(
        self, records: RecordBatch, counts: Array, n_base: Any, points: Points
    ) -> Array:
        """Score covariates in ``counts`` components of each draw. The last few have no atom."""
        n_atoms = counts - n_base
        table = KernelComponents.of(self.covariates.kernel, records, n_atoms + 1, points).logpdf()
        ranks = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        firsts = (n_atoms + 1).cumsum() - (n_atoms + 1)
        return table[firsts.repeat(counts) + np.minimum(ranks, n_atoms.repeat(counts))]

    def cluster_parameters(self, labels: Array, draws: Array) -> Arrays:
        """Add the profile of each cluster: the parameters of its covariates."""
        kernel, rng = self.covariates.kernel, np.random.default_rng(0)
        hypers = (self.records(each).hyper for each in self.batches(draws))
        kernels = [kernel.with_hyper(hyper.copy()) for batch in hypers for hyper in batch]
        atoms = atoms_given_labels(kernels, self.points, np.asarray(labels), rng)
        named = [name_covariates(kernel, own) for own in atoms]
        profiles = {name: np.stack([each[name] for each in named]) for name in named[0]}
        return super().cluster_parameters(labels, draws) | profiles


def _of_likelihood(rows: Rows) -> Rows:
    own = {name: values for name, values in rows.covariates.items() if name != FOLLOWED}
    return replace(rows, covariates=own)
