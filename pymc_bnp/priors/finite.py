"""Mixtures with a finite but unknown number of components."""

import dataclasses
import math
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy import special

from pymc_bnp.arguments import as_count, as_sizes
from pymc_bnp.parameters import Parameter
from pymc_bnp.priors.components import ComponentLaw
from pymc_bnp.priors.gibbs import Gibbs
from pymc_bnp.priors.pitman_yor import sample_openings
from pymc_bnp.priors.special import NUMPY, log_rising
from pymc_bnp.priors.sticks import Resolution, pitman_yor_weights

MAX_COMPONENTS = 2**62
"""Draws are capped here, to fit an integer. No sample can tell this many from more."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class FiniteMixture(Gibbs):
    """Base of the priors with a random number of components and symmetric Dirichlet weights."""

    @abstractmethod
    def _log_prior_components(self, m: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _sample_components(self, n: int, k: int, count: int, rng: np.random.Generator) -> Any: ...

    def _as_evidence(self, n: int, k: int) -> tuple[int, int, float]:
        """Check k clusters among n items, and return them with their log V."""
        self._check_numeric()
        n, k = as_count(n, "n", minimum=0), as_count(k, "k", minimum=min(n, 1))
        if k > n:
            raise ValueError(f"k must be at most n: {n} items cannot form {k} clusters.")
        # One item tells nothing.
        return (n, k, self._log_v_given(n, k)) if n else (1, 1, 0.0)

    def n_components_pmf(self, n: int, k: int, m: Any) -> np.ndarray:
        """Return the probabilities of m components, given that n items occupy k of them.

        ``m`` is a count or a vector of counts; n = k = 0 gives the prior. The tail can be heavy:
        what the probabilities of ``m = 1, ..., M`` lack of 1 lies above M.
        """
        n, k, log_v = self._as_evidence(n, k)
        counts = as_sizes(np.ravel(m), "m")
        possible, gamma = np.maximum(counts, k).astype(float), -self.discount
        log_pmf = self._log_prior_components(possible) + k * math.log(gamma) - log_v
        log_pmf += log_rising(possible - k + 1, k) - log_rising(gamma * possible, n)
        return np.where(counts >= k, np.exp(log_pmf), 0.0).reshape(np.shape(m))[()]

    def sample_n_components(
        self, n: int, k: int, rng: np.random.Generator, size: int | None = None
    ) -> Any:
        """Draw the number of components, given that n items occupy k of them."""
        n, k, _ = self._as_evidence(n, k)
        count = 1 if size is None else as_count(size, "size", minimum=0)
        drawn = self._sample_components(n, k, count, rng).astype(np.int64)
        return int(drawn[0]) if size is None else drawn

    def _sample_openings(self, n: int, count: int, rng: np.random.Generator) -> np.ndarray:
        m = self._sample_components(1, 1, count, rng)
        return sample_openings(n, -self.discount * m, self.discount, rng)

    def _sample_weights(
        self, sizes: np.ndarray, resolution: Resolution, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        m = self._sample_components(max(sizes.sum(), 1), max(len(sizes), 1), 1, rng)[0]
        return pitman_yor_weights(sizes, -self.discount * m, self.discount, resolution, rng)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class MixtureOfFiniteMixtures(FiniteMixture):
    r"""A mixture of m components with Dirichlet(:math:`\gamma`) weights, and a prior on m.

    It is of Gibbs type, with discount :math:`-\gamma` (Miller and Harrison, 2018):

    .. math:: V_{n,k} = \gamma^k \sum_m P(m) \frac{m!}{(m - k)! \, (\gamma m)_n}

    Parameters
    ----------
    components : frozen SciPy distribution
        The law of m, on 1, 2, .... It is kept as ``components.distribution``.
    gamma : float or PyMC variable, default 1
        :math:`\gamma > 0`. Larger values make the weights more alike.

    Examples
    --------
    >>> from scipy import stats
    >>> prior = MixtureOfFiniteMixtures(stats.poisson(3, loc=1), gamma=1.0)
    >>> prior.n_components_pmf(n=100, k=3, m=[2, 3, 4]).round(2)
    array([0.  , 0.89, 0.1 ])
    """

    components: Any
    gamma: Parameter = 1.0
    numeric_fields = ("gamma",)

    def __post_init__(self) -> None:
        if not isinstance(self.components, ComponentLaw):
            object.__setattr__(self, "components", ComponentLaw(self.components))
        super().__post_init__()

    @property
    def discount(self) -> Parameter:
        """The discount of the Gibbs form."""
        return -self.gamma

    def constraints(self) -> dict[str, Any]:
        return {"gamma must be positive": self.gamma > 0}

    def _log_v(self, n: int, k: np.ndarray) -> np.ndarray:
        return k * math.log(self.gamma) + self.components.log_sums(n, k, self.gamma)

    def _log_prior_components(self, m: np.ndarray) -> np.ndarray:
        return self.components.logpmf(m)

    def _sample_components(self, n: int, k: int, count: int, rng: np.random.Generator) -> Any:
        if k > self.components.values[-1]:
            self._log_v_given(n, k)
        return self.components.sample(n, k, self.gamma, count, rng)

    def _expected_clusters(self, n: int) -> float:
        m, gamma = self.components.values, self.gamma
        others = gamma * np.maximum(m - 1, 1)
        # The chance that a component stays empty; the difference cancels when it is near 1.
        log_empty = log_rising(others, gamma) - log_rising(others + n, gamma)
        many = others > 1e4 * (1 + gamma)
        log_empty[many] = -gamma * np.log1p(n / (others[many] + (gamma - 1) / 2))
        return self.components.mass @ np.where(m > 1, -m * np.expm1(log_empty), 1.0)

    def _asymptotic_clusters(self, n: int) -> float:
        mean = self.components.distribution.mean()
        return mean if np.isfinite(mean) else super()._asymptotic_clusters(n)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Gnedin(FiniteMixture):
    r"""Gnedin's (2010) mixture: finitely many components, but with an infinite mean.

    The weights are uniform on the simplex, :math:`P(m) = \gamma (1 - \gamma)_{m-1} / m!`, and

    .. math:: V_{n,k} = \frac{(k - 1)! \, (1 - \gamma)_{k-1} (\gamma)_{n-k}}
                             {(n - 1)! \, (1 + \gamma)_{n-1}}

    Parameters
    ----------
    gamma : float or PyMC variable
        :math:`0 < \gamma < 1`, the probability of a single component.

    Examples
    --------
    >>> Gnedin(0.5).n_components_pmf(0, 0, m=[1, 2, 3])
    array([0.5   , 0.125 , 0.0625])
    """

    gamma: Parameter
    discount: ClassVar[float] = -1.0
    numeric_fields = ("gamma",)
    has_closed_form = True

    def constraints(self) -> dict[str, Any]:
        return {"gamma must lie in (0, 1)": (self.gamma > 0) & (self.gamma < 1)}

    def _log_v_formula(self, n: Any, k: Any, xp: Any) -> Any:
        gamma, gammaln = self.gamma, xp.gammaln
        numerator = gammaln(k) + gammaln(k - gamma) + gammaln(n - k + gamma) + xp.log(gamma)
        return numerator - gammaln(n) - gammaln(n + gamma) - gammaln(1 - gamma)

    def _log_v(self, n: int, k: np.ndarray) -> np.ndarray:
        return self._log_v_formula(n, k, NUMPY)

    def _log_stirling(self, m: int, n: int, k: int) -> np.ndarray:
        # Lah numbers.
        j = np.arange(m + 1)
        return log_rising(m - j + 1.0, j) - special.gammaln(j + 1) + log_rising(n + k + j, m - j)

    def _log_prior_components(self, m: np.ndarray) -> np.ndarray:
        gamma = self.gamma
        return math.log(gamma) - math.lgamma(1 - gamma) - log_rising(m - gamma, 1 + gamma)

    def _sample_components(self, n: int, k: int, count: int, rng: np.random.Generator) -> Any:
        # The empty ones are beta negative binomial.
        shapes = [k, k - self.gamma, n - k + self.gamma]
        first, second, divisor = rng.gamma(shapes, size=(count, 3)).T
        rate = first * second / np.maximum(divisor, 1e-200)
        return np.minimum(k + rng.poisson(np.minimum(rate, MAX_COMPONENTS)), MAX_COMPONENTS) * 1.0

    def _expected_clusters(self, n: int) -> float:
        return math.gamma(1 + self.gamma) * special.poch(n + self.gamma, 1 - self.gamma)

    def _asymptotic_clusters(self, n: int) -> float:
        return math.gamma(1 + self.gamma) * n ** (1 - self.gamma)
