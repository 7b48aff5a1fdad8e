"""The law of a Partition's labels under a `CovariateDependent` prior."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from pymc_bnp.arguments import as_labels
from pymc_bnp.kernels.base import Points
from pymc_bnp.kernels.conditional import Covariates
from pymc_bnp.model.covariates import draw_partition
from pymc_bnp.model.label_law import LabelLaw
from pymc_bnp.model.numeric import remembered
from pymc_bnp.parameters import is_symbolic
from pymc_bnp.priors import Prior

MOST_ATTEMPTS = 100
"""At a partition that fits under the cap. Each takes a chain."""


@dataclasses.dataclass(frozen=True, eq=False)
class DependentLaw(LabelLaw):
    """That of the plain ``prior``, times the evidence of each cluster's covariates."""

    covariates: Covariates

    def __post_init__(self) -> None:
        if symbolic := self.covariates.kernel.symbolic:
            raise ValueError(
                f"In a Partition, the kernel of the covariates takes no PyMC variables, as for "
                f"{', '.join(symbolic)}. Give a number, or leave it out to have it learned."
            )
        self.points_of(self.covariates)

    def points_of(self, covariates: Covariates) -> Points:
        if len(points := covariates.points) != self.n:
            raise ValueError(
                f"covariates has {len(points)} rows, but the Partition has {self.n} items."
            )
        return points

    @cached_property
    def has_evidence(self) -> bool:
        """Whether it has a closed form: nothing is learned or drawn, and the rows cannot change."""
        kernel, rows = self.covariates.kernel, self.covariates.rows
        is_fixed = isinstance(rows, np.ndarray) and not kernel.hyperprior.names
        return is_fixed and not len(kernel.gaps(self.covariates.points))

    @remembered
    def log_evidence(self, labels: np.ndarray) -> float:
        kernel = self.covariates.kernel
        return kernel.log_marginal_of_stats(kernel.stats(self.covariates.points, as_labels(labels)))

    def draw(self, seed: np.ndarray, *inputs: Any) -> np.ndarray:
        """Covariates that can change come last, as those of a copied model are not the law's."""
        if not is_symbolic(self.covariates.rows):
            return super().draw(seed, *inputs)
        covariates = self.covariates.given(inputs[-1].astype(float))
        return dataclasses.replace(self, covariates=covariates).draw(seed, *inputs[:-1])

    def _draw_blocks(self, prior: Prior, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.array([self._draw_one(prior, rng) for _ in range(count)])

    def _draw_one(self, prior: Prior, rng: np.random.Generator) -> np.ndarray:
        kernel = self.covariates.kernel
        kernel = kernel.with_hyper(kernel.hyperprior.draw_hyper(rng))
        for _ in range(MOST_ATTEMPTS):
            labels = draw_partition(prior, kernel, self.points_of(self.covariates), rng)
            if labels.max() < self.n_slots:
                return labels
            if not self.capped:
                raise self.out_of_slots("a draw from the prior")
        raise self.too_rare(prior)


def covariates_stat(partition: str) -> str:
    return f"{partition}_covariates"
