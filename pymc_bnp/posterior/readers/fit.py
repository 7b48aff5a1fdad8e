"""What the summaries know of a fitted model, whichever form it has."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from pymc_bnp.model.likelihood.graphs import freeze_data
from pymc_bnp.model.result import Result
from pymc_bnp.posterior.readers.prior_counts import averaged_pmf
from pymc_bnp.posterior.readers.question import Question
from pymc_bnp.posterior.readers.rows import Arrays, Rows
from pymc_bnp.posterior.workload import progress
from pymc_bnp.results.group_weights import Franchises
from pymc_bnp.results.measure import BATCH_CELLS, BATCH_ROWS, Measures
from pymc_bnp.results.weights import Detail

SLOW_EVALUATIONS = 5_000_000

Cells = tuple[slice, slice]
"""The place of a batch in a (draw, row) array."""


class Fit(Question):
    """The posterior of one Mixture, Partition or StickBreaking, as labels and as measures.

    Draws are numbered from 0 through all chains. What a method draws at random for a draw is the
    same at every call, and in any selection of the result's draws.
    """

    items: pd.Index
    """The things clustered. Its name is that of their dimension."""
    max_clusters: int | None = None
    """A cap on which the prior is conditioned."""
    remedy = (
        "Sample with more tune and draws. If that is not enough, propose more splits and merges "
        "with step=bnp.MacEachern(split_merges=...). For a Mixture of several columns, raise tune "
        "further instead, since tuning searches for better clusterings."
    )
    """What helps when the chains stay with different partitions."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out the compiled graphs. Plain pickle, as in a process pool, takes no model."""
        return _reopen, (type(self), cloudpickle.dumps(self.result)), {"context": self.context}

    # What a form of model supplies.

    @property
    @abstractmethod
    def sampled_names(self) -> list[str]:
        """The variables that `Measures.sample` draws."""

    @property
    @abstractmethod
    def covariate_data(self) -> dict[Any, Any]:
        """The fitted values of each covariate that has one for each item, by its name."""

    @property
    def followed(self) -> pd.DataFrame | None:
        """The fitted covariates of a `CovariateDependent` prior."""
        return None

    @abstractmethod
    def prior_values(self, draws: np.ndarray) -> np.ndarray:
        """Return the (draw, field) values of the prior's `numeric_fields`."""

    @abstractmethod
    def cluster_parameters(self, labels: np.ndarray, draws: np.ndarray) -> Arrays:
        """Return (draw, cluster, ...) draws of each parameter, given the partition ``labels``."""

    @property
    @abstractmethod
    def _draw_size(self) -> int:
        """About how many numbers it takes to read a draw."""

    @abstractmethod
    def _labels(self, draws: np.ndarray) -> np.ndarray:
        """Do `labels` for one batch."""

    @abstractmethod
    def _sizes(self, draws: np.ndarray) -> np.ndarray:
        """Do `sizes` for one batch."""

    @abstractmethod
    def _reader(self, rows: Rows, detail: Detail) -> Callable[[np.ndarray], Measures]:
        """Prepare the rows, and return the function from draws to their measures there."""

    @property
    def bounds(self) -> np.ndarray | None:
        """If `data` are one censored column, the (row, 2) bounds of its values."""
        return None

    @property
    def normal_columns(self) -> pd.DataFrame:
        """The data of those columns of a table that are known to be normal within a cluster."""
        return pd.DataFrame()

    def advice(self, n_clusters: np.ndarray) -> list[str]:
        """Say so if a cap or a truncation shapes the posterior."""
        return []

    def franchises(self, draws: np.ndarray) -> Franchises:
        """Return the tables of some draws, if the prior is a `Hierarchical`."""
        raise NotImplementedError

    def check_weights(self, rows: Rows) -> None:
        """Refuse rows without values or covariates, if their weights cannot be known."""

    @property
    def probed_covariates(self) -> Arrays:
        """The fitted covariates, if only densities can show whether their effect has mixed."""
        return {}

    @property
    def component_axes(self) -> set[int]:
        """The lengths by which an axis of a variable shows that it runs over the components."""
        return set()

    @property
    def _can_cross(self) -> bool:
        """Whether `_reader` takes a column of groups, and then returns `CrossedMeasures`."""
        return self.groups is not None

    # What follows from those.

    def batches(self, draws: np.ndarray | None = None, extra: int = 0) -> list[np.ndarray]:
        """Split draws, by default all, into runs that fit in memory with ``extra`` numbers each."""
        draws = np.arange(self.n_draws) if draws is None else draws
        size = max(BATCH_CELLS // (self._draw_size + extra), 1)
        return np.split(draws, range(size, len(draws), size))

    def labels(self, draws: np.ndarray) -> np.ndarray:
        """Return (draw, item) labels, from 0 in order of first appearance, of a small dtype."""
        labels = np.empty((len(draws), len(self.items)), np.int8)
        for own in self.batches(np.arange(len(draws))):
            batch = self._labels(draws[own])
            needed = np.promote_types(labels.dtype, np.min_scalar_type(-int(batch.max()) - 2))
            labels = labels.astype(needed, copy=False)
            labels[own] = batch
        return labels

    def sizes(self) -> Iterator[np.ndarray]:
        """Yield batches of (draw, cluster) sizes, with zeros after a draw's last cluster."""
        return map(self._sizes, self.batches())

    def measures(
        self,
        rows: Rows,
        detail: Detail = "full",
        draws: np.ndarray | None = None,
        progressbar: bool = False,
        crossed: bool = False,
    ) -> Iterator[tuple[Cells, Measures]]:
        """Yield the measures of some draws, by default all, in batches of bounded memory.

        ``crossed`` says that `CrossedMeasures` will do, for rows that come straight from `rows`.
        """
        draws = np.arange(self.n_draws) if draws is None else draws
        total = len(draws) * len(rows)
        with progress("Draws", progressbar and total > SLOW_EVALUATIONS) as report:
            for own, some in self._runs(rows, crossed):
                read, start, length = self._reader(some, detail), 0, 1
                count = own.stop - own.start
                while start < len(draws):
                    measures = read(draws[start : start + length])
                    yield (slice(start, start + len(measures)), own), measures
                    start += len(measures)
                    report((own.start * len(draws) + start * count) / total)
                    # How many components a draw has shows only once it is read.
                    cells = len(measures.sizes) * (len(some) + count // len(some) - 1)
                    cells += measures.components.size + len(measures) * (count - len(some))
                    length = int(np.clip(length * BATCH_CELLS // cells, 1, 8 * length))

    def _runs(self, rows: Rows, crossed: bool) -> Iterator[tuple[slice, Rows]]:
        """Split the rows. Where it can be, a run of whole groups is their points only once."""
        n = self.n_points(rows) if crossed and self._can_cross else len(rows)
        groups = rows.groups if n < len(rows) and n <= BATCH_ROWS else None
        step = BATCH_ROWS if groups is None else n * min(BATCH_CELLS // n, BATCH_ROWS)
        for first in range(0, len(rows), step):
            own = slice(first, min(first + step, len(rows)))
            if groups is None:
                yield own, rows[own]
            else:
                yield own, replace(rows[:n], groups=groups[own][::n, None])

    def prior_n_clusters(self, most: int) -> np.ndarray:
        """Return the prior probabilities of 1 to ``most`` clusters."""
        assert self.prior is not None
        learned = freeze_data(list(self.prior.symbolic.values()), self.result.fitted_data)
        return averaged_pmf(self.prior.bind(*learned), len(self.items), self.max_clusters, most)


def _reopen(reader: Callable[[Result], Fit], result: bytes) -> Fit:
    return reader(cloudpickle.loads(result))
