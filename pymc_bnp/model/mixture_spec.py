"""What a Mixture is made of, and the numbers that its graph computes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from pytensor.tensor import TensorVariable
from scipy.stats import entropy

from pymc_bnp.kernels.algebra import components
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.kernels.conditional import Conditional
from pymc_bnp.kernels.defaults.copies import cluster_penalty
from pymc_bnp.model.censoring import censored_points, with_stand_ins
from pymc_bnp.model.covariates import draw_partition
from pymc_bnp.model.numeric import remembered
from pymc_bnp.parameters import without_dims
from pymc_bnp.priors import Hierarchical, Prior
from pymc_bnp.priors.seating import Seating
from pymc_bnp.results import kernel_measure
from pymc_bnp.results.archive import Archive
from pymc_bnp.results.measure import BATCH_CELLS, Measures
from pymc_bnp.results.record_batch import RecordBatch
from pymc_bnp.results.records import Record
from pymc_bnp.tables import Table, read_table

UNSAMPLED = 0.0
"""The draw id before the first update. Posterior ids are positive, and prior ones negative."""

USUAL_COMPONENTS = 16
"""Of a draw of the measure, to reckon how many draws fit in a batch."""


@dataclass(eq=False)
class MixtureSpec:
    """Shared by the variables of one Mixture, and by their copies in other models.

    ``values`` are those of its `parameters`, or of the prior's or the kernel's among them.
    """

    name: str
    prior: Prior
    kernel: Kernel
    n_rows: TensorVariable
    table: Table | None
    """The data that the Mixture was built on, for their names and categories."""
    initial_labels: np.ndarray | None = None
    penalty: float | None = None
    """What the default prior asks of a cluster, because rows have copies."""
    _last_score: tuple[Any, ...] | None = field(default=None, repr=False)
    _last_measures: tuple[Any, ...] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.archive = Archive(self.name, self.prior, self.kernel, self.table)
        self.n_covariates, self._n_of_prior = len(self.kernel.row_inputs), len(self.prior.symbolic)
        self.n_row_data = self.n_covariates + len(self.kernel.censoring)

    @property
    def parameters(self) -> list[TensorVariable]:
        """The PyMC variables among the parameters, the prior's first."""
        return [*self.prior.symbolic.values(), *map(without_dims, self.kernel.symbolic.values())]

    @property
    def clusters_groups(self) -> bool:
        return isinstance(self.prior, Hierarchical) and self.prior.across is not None

    @property
    def summaries(self) -> list[str]:
        """The ends of the names of the variables that describe a draw."""
        of_groups = ["n_group_clusters"] * self.clusters_groups
        return ["n_clusters", "entropy", *of_groups, *self.kernel.hyperprior.names]

    def split(self, values: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        """Return the prior's values and the kernel's."""
        return values[: self._n_of_prior], values[self._n_of_prior :]

    def items(self, n_rows: Any, covariates: Sequence[Any]) -> Any:
        """Return what the prior partitions: a number of rows, or the covariates that it follows."""
        return covariates[-1] if isinstance(self.kernel, Conditional) else n_rows

    def kernel_for(self, rows: np.ndarray, *row_data: np.ndarray) -> Kernel:
        """Return the kernel with its defaults scaled to the rows about to be fitted."""
        table = self.read_coded(rows, "observed")
        covariates, marks = row_data[: self.n_covariates], row_data[self.n_covariates :]
        is_as_built = self.table and not row_data and _same(table.values, self.table.values)
        if self.penalty and not is_as_built:
            penalty = cluster_penalty(table.values, *covariates)
            if not np.isclose(np.log(penalty), np.log(self.penalty), rtol=0.5):
                raise ValueError(
                    "observed has other numbers of copied rows than the default prior was made "
                    "for. Build the model again."
                )
        if is_as_built or not any(part.guessed for part in self.kernel.kernels):
            return self.kernel
        numeric = self.kernel.given(*covariates)
        numeric.check_data(table := with_stand_ins(numeric, table, marks) if marks else table)
        kernel = numeric.rescaled(table)
        if kernel.hyperprior.names != self.kernel.hyperprior.names:
            raise ValueError("observed has changed too much for its kernel. Build the model again.")
        return kernel

    def read_coded(self, values: np.ndarray, argument: str) -> Table:
        """Read rows as the graph holds them, with categories already coded."""
        table = read_table(np.asarray(values, float), argument)
        if self.table is not None and len(self.table.columns) == len(table.columns):
            table = replace(table, columns=self.table.columns, categories=self.table.categories)
        return table

    @cached_property
    def layout(self) -> Table:
        """A table with the names and the categories of the columns."""
        return self.read_coded(np.zeros((1, self.kernel.n_columns)), "observed")

    def observed_points(
        self, values: np.ndarray, *row_data: np.ndarray, fitted: Kernel | None = None
    ) -> Points:
        """Check observations, their covariates and any censoring as the graph holds them.

        ``fitted`` is the kernel of a stored draw, which decides how covariates are encoded.
        """
        table = self.read_coded(values, "observed")
        kernel = (fitted or self.kernel).given(*row_data[: self.n_covariates])
        self.prior.check_items(len(table.values), "observed")
        if marks := row_data[self.n_covariates :]:
            return censored_points(kernel, table, marks)
        kernel.check_data(table)
        return kernel.points(table.values)

    def record(self, draw: float, items: Any, *values: np.ndarray) -> Record:
        """Find a posterior draw and give it these parameters, or make a prior draw from its id."""
        of_prior, of_kernel = self.split(values)
        prior = self.prior.bind(*of_prior)
        if draw > UNSAMPLED:
            record = self.archive.find(float(draw))
            numbers = np.where(self._is_prior_variable, prior_values(prior), record.prior_values)
            return record._replace(prior_values=numbers, hyper=self._hyper(record, *of_kernel))
        kernel = self.kernel.bind(*of_kernel)
        labels, seating = self._prior_draw(prior, draw, items)
        _, first_members, sizes = np.unique(labels, return_index=True, return_counts=True)
        clusters = np.column_stack([sizes, first_members, np.zeros((len(sizes), kernel.n_stats))])
        hyper = kernel.hyperprior.draw_hyper(_learning_rng(draw))
        return Record(-draw, prior_values(prior), hyper, clusters, labels, seating=seating)

    def _hyper(self, record: Record, *values: np.ndarray) -> np.ndarray:
        """Return a record's ``hyper``, with these values for the kernel's variables."""
        if not values:
            return record.hyper
        kernel = self.kernel.with_hyper(record.hyper) if self.n_covariates else self.kernel
        return np.where(self._is_variable, kernel.bind(*values).hyper, record.hyper)

    @cached_property
    def _is_prior_variable(self) -> np.ndarray:
        return np.array([name in self.prior.symbolic for name in self.prior.numeric_fields], bool)

    @cached_property
    def _is_variable(self) -> np.ndarray:
        """Marks the places in ``hyper`` that the kernel's variables decide."""
        return self.kernel.with_examples(1.0).hyper != self.kernel.with_examples(2.0).hyper

    def _partition(self, draw: float, items: Any, *values: np.ndarray) -> tuple[np.ndarray, Any]:
        """Return the sizes of a draw's clusters, and any `Seating`."""
        if draw > UNSAMPLED:
            record = self.archive.find(float(draw))
            return record.sizes, record.seating
        labels, seating = self._prior_draw(self.prior.bind(*values), draw, items)
        return np.bincount(labels), seating

    def n_clusters(self, *inputs: Any) -> int:
        return len(self._partition(*inputs)[0])

    def entropy(self, *inputs: Any) -> float:
        return entropy(self._partition(*inputs)[0])

    def n_blocks(self, *inputs: Any) -> int:
        return self._partition(*inputs)[1].n_restaurants

    def learned(self, position: int, draw: float) -> float:
        """Return NaN for a draw that was fitted with other defaults, or with none."""
        hyperprior = self.kernel.hyperprior
        if draw <= UNSAMPLED:
            return hyperprior.draw(_learning_rng(draw))[position]
        learned = self.archive.find(float(draw)).learned
        return learned[position] if len(learned) == len(hyperprior.names) else np.nan

    def log_prior(self, draw: float, *values: np.ndarray) -> float:
        """Return the log probability of a draw's partition."""
        try:
            prior = self.prior.bind(*values)
        except ValueError:  # a sampler's proposal is out of range
            return -np.inf
        if draw == UNSAMPLED:
            return 0.0
        record = self.archive.find(float(draw))
        if isinstance(prior, Hierarchical) and record.seating:
            return prior.log_prob_seating(record.seating)
        return prior.log_eppf(record.sizes) if prior.exchangeable else prior.log_prob(record.labels)

    def log_evidence(self, draw: float, *values: np.ndarray) -> float:
        """Return the log density of the data given a draw's partition, with no atoms."""
        record = None if draw == UNSAMPLED else self.archive.find(float(draw))
        try:
            if record is None:
                self.kernel.bind(*values)
                return 0.0
            hyper = self._hyper(record, *values)
        except ValueError:  # a sampler's proposal is out of range
            return -np.inf
        return components.log_marginal(self.kernel.family, hyper, record.stats)

    def evidence_gain(self, draw: float, n: int, *values: np.ndarray) -> float:
        """Return each fitted row's share of the evidence under these values, less the draw's."""
        if draw != UNSAMPLED and self.archive.find(float(draw)).sizes.sum() != n:
            return 0.0
        return (self.log_evidence(draw, *values) - self.log_evidence(draw)) / n

    def log_density(self, draw: float, *data: np.ndarray) -> np.ndarray:
        """Return each row's log density under a draw of the measure, from rows and covariates."""
        if draw == UNSAMPLED:
            return np.zeros(len(data[0]))
        most = max(BATCH_CELLS // (USUAL_COMPONENTS * max(len(data[0]), 1)), 1)
        records, position = self.archive.locate(float(draw), most)
        # The next call is for the next draw, or for another step's proposal with the same one.
        scored, known, points, scores = self._last_score or (None, None, None, None)
        is_same_data = points is not None and all(map(_same, known, data))
        if not (is_same_data and scored is records):
            kernel = self.kernel.with_hyper(records.hyper[0])
            if not is_same_data or self.n_covariates:
                known = list(map(np.copy, data))
                points = self.observed_points(*data, fitted=kernel)
            scores = kernel_measure.log_density(self.prior, kernel, records, points)
            self._last_score = records, known, points, scores
        return scores[position]

    def sample(self, seed: float, draw: float, n: int, *inputs: np.ndarray) -> np.ndarray:
        """Draw n rows: from a posterior draw of the measure, or with a prior draw's clusters."""
        covariates, values = inputs[: self.n_covariates], inputs[self.n_covariates :]
        rng = np.random.default_rng(int(seed * 2**53))
        self.prior.check_items(int(n), "the Mixture")
        if draw > UNSAMPLED and self._rows_are_alike and self._are_stored(draw, *values):
            [rows] = self._stored_measure(draw).sample(int(n), rng)
            return rows.reshape(int(n), -1)
        record = self.record(draw, self.items(n, covariates), *values)
        kernel = self.kernel.with_hyper(record.hyper).given(*covariates)
        kernel.check_rows("The Mixture", int(n))
        own = draw <= UNSAMPLED
        return kernel_measure.sample(self.prior, kernel, RecordBatch([record]), int(n), own, rng)

    @cached_property
    def _rows_are_alike(self) -> bool:
        return self.prior.exchangeable and self.prior.consistent and not self.n_covariates

    def _are_stored(self, draw: float, *values: np.ndarray) -> bool:
        """Tell whether the parameters are those of a draw, as they are unless a user set them."""
        if not values:
            return True
        record, (of_prior, of_kernel) = self.archive.find(float(draw)), self.split(values)
        given, stored = list(of_prior), record.prior_values[self._is_prior_variable].tolist()
        if of_kernel:
            given, stored = [*given, *self._hyper(record, *of_kernel)], [*stored, *record.hyper]
        return all(map(partial(math.isclose, rel_tol=1e-12), given, stored))

    def _stored_measure(self, draw: float) -> Measures:
        records, position = self.archive.locate(float(draw))
        drawn, measures = self._last_measures or (None, None)
        if drawn is not records:
            kernel = self.kernel.with_hyper(records.hyper[0])
            measures = list(kernel_measure.each_measure(self.prior, kernel, records))
            self._last_measures = records, measures
        return measures[position]

    def _prior_draw(
        self, prior: Prior, draw: float, items: Any
    ) -> tuple[np.ndarray, Seating | None]:
        """Return the labels for which a prior draw's id stands, and any tables."""
        seed = int(-draw * 2**53)
        if isinstance(prior, Hierarchical):
            return prior.sample_seating(seed)
        if isinstance(self.kernel, Conditional):
            rows = self.kernel.covariates.given(np.asarray(items, float)).rows
            return self._dependent_labels(draw, rows, *prior_values(prior)), None
        return prior.sample_partition(int(items), random_seed=seed), None

    @remembered  # the rows and each summary ask for the same draw
    def _dependent_labels(self, draw: float, rows: np.ndarray, *values: float) -> np.ndarray:
        example: Any = self.kernel.with_examples(1.0)  # the response's variables have no say
        if cast(Conditional, self.kernel).covariates.kernel.symbolic:
            raise ValueError(
                "Draws from the prior need numbers for the parameters of the covariates' kernel."
            )
        hyper = example.hyperprior.draw_hyper(_learning_rng(draw))
        kernel = example.with_hyper(hyper).covariates.kernel
        prior, rng = self.prior.with_values(*values), np.random.default_rng(int(-draw * 2**53))
        return draw_partition(prior, kernel, kernel.points(rows), rng)


def _learning_rng(prior_draw: float) -> np.random.Generator:
    return np.random.default_rng([int(-prior_draw * 2**53), 7])


def _same(old: np.ndarray, new: np.ndarray) -> bool:
    return np.array_equal(old, new, equal_nan=True)


def prior_values(prior: Prior) -> np.ndarray:
    return np.array(list(prior.parameters.values()), dtype=float)
