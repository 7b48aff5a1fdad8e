"""The normalised generalised gamma process."""

import dataclasses
import math
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import special

from pymc_bnp.parameters import Parameter
from pymc_bnp.priors.gibbs import Gibbs
from pymc_bnp.priors.jumps import normalize_jumps
from pymc_bnp.priors.pitman_yor import DirichletProcess, NormalizedStable, PitmanYorFamily
from pymc_bnp.priors.sticks import Resolution
from pymc_bnp.scalar.peaks import Peaks, log_integrals


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class NormalizedGeneralizedGamma(Gibbs):
    r"""The normalised generalised gamma process.

    Its jumps have intensity

    .. math:: a \, x^{-1-\sigma} e^{-\tau x} / \Gamma(1 - \sigma).

    Its number of clusters grows as :math:`n^\sigma`, with less spread than under Pitman-Yor. Mass
    and tilt matter only through :math:`a \tau^\sigma`, so learn one of them at most.

    Parameters
    ----------
    mass : float or PyMC variable
        :math:`a > 0`.
    discount : float or PyMC variable
        :math:`0 \le \sigma < 1`. Zero gives the Dirichlet process, and 1/2 the normalised inverse
        Gaussian one.
    tilt : float or PyMC variable, default 1
        :math:`\tau \ge 0`. Zero gives the normalised stable process.

    Examples
    --------
    >>> round(NormalizedGeneralizedGamma(1.0, 0.5, 1.0).log_eppf([4]), 6)
    -2.927161
    """

    mass: Parameter
    discount: Parameter
    tilt: Parameter = 1.0
    numeric_fields = ("mass", "discount", "tilt")

    def constraints(self) -> dict[str, Any]:
        return {
            "mass must be positive": self.mass > 0,
            "discount must lie in [0, 1)": (self.discount >= 0) & (self.discount < 1),
            "tilt must not be negative": self.tilt >= 0,
            "discount and tilt must not both be 0": self.discount + self.tilt > 0,
        }

    @cached_property
    def _limit(self) -> PitmanYorFamily | None:
        """The simpler process that this one equals, if any."""
        if self.tilt == 0:
            return NormalizedStable(self.discount)
        return DirichletProcess(self.mass) if self.discount < 1e-100 else None

    @cached_property
    def _log_mass(self) -> float:
        """Of the same process with tilt 1."""
        return math.log(self.mass) + self.discount * math.log(self.tilt)

    @property
    def _reach(self) -> float:
        """Bounds |log u|, since the Laplace exponent grows as exp(discount log u)."""
        return 1e4 / self.discount

    def _log_latent(self, t: np.ndarray, n: Any, k: Any) -> np.ndarray:
        """Return the integrand of V(n, k) at t = log u, without its constant factors."""
        rounded = np.log1p(np.exp(-np.abs(t)))
        power = self.discount * (np.maximum(t, 0) + rounded)
        exponent = np.exp(self._log_mass + power) * np.expm1(-power) / self.discount
        return n * (np.minimum(t, 0) - rounded) + k * power + exponent

    def _log_v(self, n: int, k: np.ndarray) -> np.ndarray:
        if self._limit:
            return self._limit._log_v(n, k)
        integrals = log_integrals(self._log_latent, math.log(n), n, k, reach=self._reach)
        return integrals + k * self._log_mass - math.lgamma(n)

    def _asymptotic_clusters(self, n: int) -> float:
        if self._limit:
            return self._limit._asymptotic_clusters(n)
        # a E[T^-sigma] n^sigma / sigma, for the total mass T (Karlin, 1967).
        sigma = self.discount
        log_moment = log_integrals(
            lambda t: self._log_latent(t, 0, 0) + sigma * t, 0.0, reach=self._reach
        )[0]
        return math.exp(self._log_mass + log_moment - math.lgamma(1 + sigma)) * n**sigma

    def _sample_weights(
        self, sizes: np.ndarray, resolution: Resolution, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        if self._limit:
            return self._limit._sample_weights(sizes, resolution, rng)
        # Given u, the jumps are independent (James, Lijoi and Prünster, 2009); here they are in
        # units of 1 / (1 + u). One item tells nothing, so the prior is the posterior given one.
        sizes, sigma = sizes if len(sizes) else np.ones(1), self.discount
        t = _latent_law(self, int(sizes.sum()), len(sizes)).sample(rng)[0]
        log_scale = self._log_mass + sigma * np.logaddexp(0, t) - special.gammaln(1 - sigma)

        def process(s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            size = np.exp(s)
            return np.exp(log_scale - sigma * s - size), size

        fixed = rng.gamma(sizes - sigma)
        return normalize_jumps(fixed, process, (-40.0, 5.0), resolution, rng)[:2]


@lru_cache(maxsize=64)  # the draws of a fit have few numbers of clusters
def _latent_law(prior: NormalizedGeneralizedGamma, n: int, k: int) -> Peaks:
    return Peaks(prior._log_latent, math.log(n), n, k, reach=prior._reach)
