"""A Dirichlet process with its concentration integrated out, which is again of Gibbs type."""

import dataclasses
import math
from collections.abc import Callable
from functools import lru_cache
from typing import ClassVar

import numpy as np

from pymc_bnp.priors.gibbs import Gibbs
from pymc_bnp.priors.special import log_rising
from pymc_bnp.scalar.peaks import Peaks

LARGEST_LOG = 300.0
"""Of a concentration or its inverse. Its square is still a float."""


def log_normal(t: np.ndarray, mu: float, sigma: float) -> np.ndarray:
    """Return the log density of the logarithm of a log-normal variable."""
    return -(((t - mu) / sigma) ** 2 + math.log(2 * math.pi)) / 2 - math.log(sigma)


def gamma(t: np.ndarray, shape: float, scale: float) -> np.ndarray:
    """Return the log density of the logarithm of a gamma variable."""
    return shape * (t - math.log(scale)) - np.exp(t) / scale - math.lgamma(shape)


@dataclasses.dataclass(frozen=True, repr=False)
class MixedDirichlet(Gibbs):
    """The logarithm of the concentration has the log-concave density ``law(t, *arguments)``."""

    law: Callable[..., np.ndarray]
    arguments: tuple[float, ...]
    discount: ClassVar[float] = 0.0

    def draw_log_concentrations(
        self, n: int, k: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw one for each number of clusters among n items."""
        return np.maximum(self._table(n, k)[0].sample(rng, k - 1), -LARGEST_LOG)

    def _log_v(self, n: int, k: np.ndarray) -> np.ndarray:
        return self._table(n, k)[1][k - 1]

    def _table(self, n: int, k: np.ndarray) -> tuple[Peaks, np.ndarray]:
        return _integrands(self, n, min(max(2 ** int(k.max()).bit_length(), 128), n))

    def _log_integrand(self, t: np.ndarray, n: int, k: np.ndarray) -> np.ndarray:
        rising = log_rising(np.exp(np.minimum(t, LARGEST_LOG)) + 1, n - 1)
        total = self.law(t, *self.arguments) + (k - 1) * t - rising
        return np.where(t < LARGEST_LOG, total, -np.inf)


@lru_cache(maxsize=16)
def _integrands(prior: MixedDirichlet, n: int, most: int) -> tuple[Peaks, np.ndarray]:
    """Return those of V(n, 1) to V(n, most), and the logs of their integrals."""
    peaks = Peaks(prior._log_integrand, 0.0, n, np.arange(1, most + 1))
    return peaks, peaks.log_integrals()
