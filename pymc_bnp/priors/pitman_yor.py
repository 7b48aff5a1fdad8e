"""The Pitman-Yor process, and its two special cases."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy import special

from pymc_bnp.parameters import Parameter
from pymc_bnp.priors.conjugate import MeasurePosterior
from pymc_bnp.priors.gibbs import Gibbs
from pymc_bnp.priors.special import log_rising, summation_rule
from pymc_bnp.priors.sticks import Resolution, pitman_yor_weights


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PitmanYorFamily(Gibbs):
    """Base of the priors whose sticks are independent beta variables."""

    has_closed_form = True
    takes_batches = True

    if TYPE_CHECKING:

        @property
        def concentration(self) -> Parameter: ...

    def posterior(self, observations: Any, base: Any) -> MeasurePosterior:
        """Return the law of the random measure, given observations drawn directly from it.

        ``base`` is the base measure: a SciPy distribution, or a PyMC one such as
        ``pm.Normal.dist()``. No observations give the prior.
        """
        self._check_numeric()
        return MeasurePosterior(self, self.concentration, observations, base)

    def _log_new(self, k: Any, xp: Any) -> Any:
        return xp.log(self.concentration + self.discount * xp.arange(1, k))

    def _log_v_formula(self, n: Any, k: Any, xp: Any) -> Any:
        return self._log_new(k, xp).sum() - log_rising(self.concentration + 1, n - 1, xp)

    def _log_v(self, n: int, k: np.ndarray) -> np.ndarray:
        numerators = np.r_[0.0, self._log_new(k.max(), np).cumsum()]
        return numerators[k - 1] - log_rising(self.concentration + 1, n - 1)

    def _log_v_ratios(self, n: int, stop: int) -> np.ndarray:
        return self._log_new(stop, np)

    def _predictive(self, sizes: np.ndarray) -> np.ndarray:
        new = self.concentration + self.discount * len(sizes)
        return np.append(sizes - self.discount, new) / (self.concentration + sizes.sum())

    def _expected_discoveries(self, sizes: np.ndarray, m: int) -> float:
        # The weight of a new block grows in the mean by a factor 1 + discount / (theta + i).
        theta, sigma = self.concentration, self.discount
        i, weights = summation_rule(m)
        rate = weights @ log1p_over(sigma, 1 / (theta + sizes.sum() + i))
        return (theta + sigma * len(sizes)) * rate * special.exprel(sigma * rate)

    def _expected_clusters(self, n: int) -> float:
        return 1 + self._expected_discoveries(np.ones(1), n - 1)

    def _std_clusters(self, n: int) -> float:
        # From the first two rising moments of K + theta / sigma, arranged to hold at sigma = 0.
        theta, sigma = self.concentration, self.discount
        i, weights = summation_rule(n - 1)
        before, after = 1 / (theta + 1 + i), 1 / (theta + 1 + i + sigma)
        growth = math.exp(weights @ np.log1p(sigma * before))
        linear = weights @ log1p_over(sigma, after)
        square = weights @ log1p_over(sigma**2, -(after**2))
        scale = (theta + sigma) * growth
        variance = scale * linear * special.exprel(sigma * linear)
        variance += scale**2 * square * special.exprel(sigma**2 * square)
        return math.sqrt(max(variance, 0.0))

    def _asymptotic_clusters(self, n: int) -> float:
        theta, sigma = self.concentration, self.discount
        if sigma == 0:
            return theta * math.log(n)
        return special.poch(theta + sigma, 1 - sigma) / sigma * n**sigma

    def _sample_openings(self, n: int, count: int, rng: np.random.Generator) -> np.ndarray:
        return sample_openings(n, np.full(count, self.concentration), self.discount, rng)

    def _sample_weights(
        self, sizes: np.ndarray, resolution: Resolution, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        return pitman_yor_weights(sizes, self.concentration, self.discount, resolution, rng)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class DirichletProcess(PitmanYorFamily):
    r"""The Dirichlet process. Among n items it makes about :math:`\theta \log n` clusters.

    .. math:: p(n_1, \dots, n_k) = \frac{\theta^k}{(\theta)_n} \prod_j (n_j - 1)!

    Parameters
    ----------
    concentration : float or PyMC variable
        :math:`\theta > 0`, the weight of a new cluster against one item of an existing one.

    Examples
    --------
    >>> DirichletProcess(1.0).predictive([2, 1])
    array([0.5 , 0.25, 0.25])
    """

    concentration: Parameter
    discount: ClassVar[float] = 0.0
    numeric_fields = ("concentration",)

    def constraints(self) -> dict[str, Any]:
        return {"concentration must be positive": self.concentration > 0}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PitmanYor(PitmanYorFamily):
    r"""The Pitman-Yor process. Its number of clusters grows as :math:`n^\sigma`.

    .. math:: p(n_1, \dots, n_k) = \frac{\prod_{i=1}^{k-1} (\theta + i \sigma)}{(\theta + 1)_{n-1}}
              \prod_j (1 - \sigma)_{n_j - 1}

    Parameters
    ----------
    concentration : float or PyMC variable
        :math:`\theta > -\sigma`.
    discount : float or PyMC variable
        :math:`0 \le \sigma < 1`. Zero gives the Dirichlet process.

    Examples
    --------
    >>> PitmanYor(1.0, 0.5).predictive([2, 1])
    array([0.375, 0.125, 0.5  ])
    """

    concentration: Parameter
    discount: Parameter
    numeric_fields = ("concentration", "discount")

    def constraints(self) -> dict[str, Any]:
        return {
            "discount must lie in [0, 1)": (self.discount >= 0) & (self.discount < 1),
            "concentration must exceed -discount": self.concentration > -self.discount,
            "concentration must exceed -1": self.concentration > -1,
        }


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class NormalizedStable(PitmanYorFamily):
    r"""The normalised stable process: Pitman-Yor with no concentration.

    .. math:: p(n_1, \dots, n_k) = \frac{\sigma^{k-1} (k-1)!}{(n-1)!} \prod_j (1 - \sigma)_{n_j - 1}

    Parameters
    ----------
    discount : float or PyMC variable
        :math:`0 < \sigma < 1`, the index of stability.

    Examples
    --------
    >>> round(NormalizedStable(0.4).tie_probability(), 6)
    0.6
    """

    discount: Parameter
    concentration: ClassVar[float] = 0.0
    numeric_fields = ("discount",)

    def constraints(self) -> dict[str, Any]:
        return {"discount must lie in (0, 1)": (self.discount > 0) & (self.discount < 1)}


def log1p_over(scale: float, x: np.ndarray) -> np.ndarray:
    """Return log(1 + scale x) / scale, or its limit."""
    return np.log1p(scale * x) / scale if scale > 1e-100 else x


def sample_openings(
    n: int, concentrations: np.ndarray, discount: float, rng: np.random.Generator
) -> np.ndarray:
    """Draw which of n items open a block, in one Pitman-Yor urn for each concentration."""
    theta = concentrations[:, None]
    thresholds = rng.random((len(theta), n)) * (theta + np.arange(n)) - theta
    thresholds[:, 0] = -np.inf
    if discount == 0:
        return thresholds < 0
    opens = np.zeros(thresholds.shape, dtype=bool)
    for row, row_thresholds in zip(opens, thresholds, strict=True):
        k = 0
        for i, threshold in enumerate(row_thresholds.tolist()):
            if threshold < discount * k:
                row[i] = True
                k += 1
    return opens
