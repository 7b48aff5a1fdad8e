"""What a Mixture is made of, and the numbers that its graph computes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable
from scipy.stats import entropy

from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.kernels.defaults.hyperprior import Hyperprior
from pymc_bnp.priors import Prior
from pymc_bnp.results import kernel_measure
from pymc_bnp.results.categories import CheckedArchive
from pymc_bnp.results.record_batch import RecordBatch
from pymc_bnp.results.records import Record
from pymc_bnp.tables import Table, read_table

UNSAMPLED = 0.0
"""The draw id before the first update. Posterior ids are positive, and prior ones negative."""


@dataclass(eq=False)
class MixtureSpec:
    """Shared by the variables of one Mixture. ``values`` are those of its `parameters`."""

    prior: Prior
    kernel: Kernel
    n_rows: TensorVariable
    table: Table | None
    """The data that the Mixture was built on, for their names and categories."""
    archive: CheckedArchive
    initial_labels: np.ndarray | None = None
    _last_score: tuple[Any, ...] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.n_prior_values = len(self.prior.symbolic)
        self.n_covariates = len(self.kernel.row_inputs)
        self._scaled_to = [] if self.table is None else [self.table.values]
        self._hyperprior: Hyperprior | None = None

    @property
    def parameters(self) -> list[TensorVariable]:
        """The PyMC variables among the parameters, the prior's first."""
        return [*self.prior.symbolic.values(), *self.kernel.symbolic.values()]

    def bind(self, *values: np.ndarray) -> tuple[Prior, Kernel]:
        split = self.n_prior_values
        return self.prior.bind(*values[:split]), self.kernel.bind(*values[split:])

    def follow_data(self, values: np.ndarray, *covariates: np.ndarray) -> None:
        """Scale the kernel's defaults to the rows about to be fitted, if these have changed."""
        if not any(part.guessed for part in self.kernel.kernels):
            return
        table = self.read_coded(values, "observed")
        data = [table.values, *covariates]
        if len(data) == len(self._scaled_to) and all(map(_same, data, self._scaled_to)):
            return
        numeric = self.kernel.given(*covariates)
        numeric.check_data(table)
        kernel = numeric.rescaled(table)
        if kernel.hyperprior.names != self.kernel.hyperprior.names:
            raise ValueError("observed has changed too much for its kernel. Build the model again.")
        self.kernel, self._scaled_to, self._hyperprior = kernel, data, None

    def log_evidence(self, kernel: Kernel, record: Record) -> float:
        """Score a record's clusters under a bound kernel, with what the record has learned."""
        hyperprior = self._hyperprior = self._hyperprior or kernel.hyperprior
        if hyperprior.names:
            kernel = kernel.with_hyper(hyperprior.carry_over(record.hyper, kernel.hyper))
        return kernel.log_marginal_of_stats(record.stats)

    def read_coded(self, values: np.ndarray, argument: str) -> Table:
        """Read rows as the graph holds them, with categories already coded."""
        table = read_table(np.asarray(values, float), argument)
        if self.table is not None and len(self.table.columns) == len(table.columns):
            table = replace(table, columns=self.table.columns, categories=self.table.categories)
        return table

    def observed_points(
        self, values: np.ndarray, *covariates: np.ndarray, fitted: Kernel | None = None
    ) -> Points:
        """Check observations and their covariates as the graph holds them.

        ``fitted`` is the kernel of a stored draw, which decides how covariates are encoded.
        """
        table, kernel = (
            self.read_coded(values, "observed"),
            (fitted or self.kernel).given(*covariates),
        )
        kernel.check_data(table)
        return kernel.points(table.values)

    def kernel_of(self, record: Record) -> Kernel:
        """Return the kernel with the parameters that were stored in a record."""
        kernel = self.kernel.with_hyper(record.hyper)
        names = self.prior.numeric_fields
        if (len(record.prior_values), record.clusters.shape[1]) != (len(names), 2 + kernel.n_stats):
            raise ValueError(
                f"The draws of {self.archive.mixture!r} come from another prior or kernel than "
                "this model's, or from data with other columns or categories."
            )
        return kernel

    def record(self, draw: float, *values: np.ndarray, n: int | None = None) -> Record:
        """Find a posterior draw, or make a prior one from its id."""
        if draw > 0:
            return self.archive.find(float(draw))
        prior, kernel = self.bind(*values)
        n = int(self.n_rows.eval(mode="FAST_COMPILE")) if n is None else n
        labels = prior.sample_partition(n, random_seed=int(-draw * 2**53))
        _, first_members, sizes = np.unique(labels, return_index=True, return_counts=True)
        clusters = np.column_stack([sizes, first_members, np.zeros((len(sizes), kernel.n_stats))])
        return Record(
            -draw,
            prior_values(prior),
            kernel.hyperprior.draw_hyper(_learning_rng(draw)),
            clusters,
            labels,
        )

    def n_clusters(self, draw: float, *values: np.ndarray) -> int:
        return len(self.record(draw, *values).clusters)

    def entropy(self, draw: float, *values: np.ndarray) -> float:
        return entropy(self.record(draw, *values).sizes)

    def learned(self, position: int, draw: float, *values: np.ndarray) -> float:
        if draw > 0:
            raise ValueError("What a kernel learns is in the posterior, and cannot be drawn again.")
        return self.kernel.hyperprior.draw(_learning_rng(draw))[position]

    def log_joint(self, draw: float, *values: np.ndarray) -> float:
        """Return the log density of the partition and the data, with the atoms integrated out."""
        try:
            prior, kernel = self.bind(*values)
        except ValueError:  # a sampler's proposal is out of range
            return -np.inf
        if draw <= UNSAMPLED:
            return 0.0
        record = self.archive.find(float(draw))
        return log_prior(prior, record) + self.log_evidence(kernel, record)

    def log_density(self, draw: float, *data: np.ndarray) -> np.ndarray:
        """Return each row's log density under a draw of the measure, from rows and covariates."""
        if draw <= UNSAMPLED:
            return np.zeros(len(data[0]))
        # Other steps ask again at each of their own proposals.
        scored, known, points, scores = self._last_score or (None, None, None, None)
        is_same_data = points is not None and all(map(_same, known, data))
        if not (is_same_data and scored == draw):
            record = self.archive.find(float(draw))
            kernel = self.kernel_of(record)
            if not is_same_data or self.n_covariates:
                known = list(map(np.copy, data))
                points = self.observed_points(*data, fitted=kernel)
            scores = kernel_measure.log_density(self.prior, kernel, RecordBatch([record]), points)
            self._last_score = float(draw), known, points, scores
        return scores

    def sample(self, seed: float, draw: float, n: int, *inputs: np.ndarray) -> np.ndarray:
        """Draw n rows: from a posterior draw of the measure, or with a prior draw's clusters."""
        covariates, values = inputs[: self.n_covariates], inputs[self.n_covariates :]
        rng = np.random.default_rng(int(seed * 2**53))
        record = self.record(draw, *values, n=int(n))
        kernel = self.kernel_of(record).given(*covariates)
        kernel.check_rows("The Mixture", int(n))
        own = draw <= UNSAMPLED
        return kernel_measure.sample(self.prior, kernel, RecordBatch([record]), int(n), own, rng)


def _learning_rng(prior_draw: float) -> np.random.Generator:
    return np.random.default_rng([int(-prior_draw * 2**53), 7])


def _same(old: np.ndarray, new: np.ndarray) -> bool:
    return np.array_equal(old, new, equal_nan=True)


def prior_values(prior: Prior) -> np.ndarray:
    return np.array([getattr(prior, name) for name in prior.numeric_fields], dtype=float)


def log_prior(prior: Prior, record: Record) -> float:
    return prior.log_eppf(record.sizes) if prior.exchangeable else prior.log_prob(record.labels)
