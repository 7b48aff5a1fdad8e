"""A Mixture's law of some columns, given others."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from pymc_bnp.kernels.base import Points
from pymc_bnp.results.kernel_measure import KernelComponents
from pymc_bnp.results.measure import Measures

Array = np.ndarray


def conditioned(measures: Measures, columns: list[int], given: Points | None) -> Measures:
    """Weight each component by its density of the given columns, and condition its law on them."""
    joint = cast(KernelComponents, measures.components)
    if given is None:
        return measures
    log_given = replace(joint, points=given).logpdf()
    return replace(measures.reweighted(log_given), components=Conditionals(joint, log_given))


@dataclass(frozen=True, eq=False)
class Conditionals:
    """Implements `ComponentBatch`."""

    joint: KernelComponents
    log_given: Array

    @property
    def size(self) -> int:
        return self.joint.size + self.log_given.size

    def logpdf(self) -> Array:
        return self.joint.logpdf() - np.where(self.log_given > -np.inf, self.log_given, 0)
