"""The law of some columns, given others."""

from dataclasses import dataclass, replace

import numpy as np

from pymc_bnp.results.measure import ComponentBatch, Measures

Array = np.ndarray


def conditioned(measures: Measures, joint: ComponentBatch, given: ComponentBatch) -> Measures:
    """Weight each component by its density of the given columns, and divide its density by that.

    The tails, moments and draws of ``measures`` must be conditional within a component already.
    """
    log_given = given.logpdf()
    components = Conditionals(measures.components, joint, log_given)
    return replace(measures.reweighted(log_given), components=components)


@dataclass(frozen=True, eq=False)
class Conditionals:
    """Implements `ComponentBatch`."""

    asked: ComponentBatch
    joint: ComponentBatch
    log_given: Array

    @property
    def size(self) -> int:
        return self.asked.size + self.log_given.size

    def logpdf(self) -> Array:
        return self.joint.logpdf() - np.where(self.log_given > -np.inf, self.log_given, 0)

    def logcdf(self, values: Array) -> Array:
        return self.asked.logcdf(values)

    def logsf(self, values: Array) -> Array:
        return self.asked.logsf(values)

    def moments(self) -> tuple[Array, Array] | None:
        return self.asked.moments()

    def parameters(self) -> dict[str, Array]:
        return self.asked.parameters()

    def sample(self, chosen: Array, rng: np.random.Generator) -> list[Array]:
        return self.asked.sample(chosen, rng)
