"""A normalised Lévy process with the user's own Lévy measure."""

import dataclasses
import math
from typing import Any

import numpy as np
from scipy import special

from pymc_bnp.arguments import check_reach
from pymc_bnp.parameters import Parameter
from pymc_bnp.priors.base import Prior
from pymc_bnp.priors.cohesions import MAX_ITEMS, SizeCohesions
from pymc_bnp.priors.jumps import normalize_jumps
from pymc_bnp.priors.levy_measure import REACH, LevyMeasure
from pymc_bnp.priors.sticks import Resolution
from pymc_bnp.priors.urn import Urn
from pymc_bnp.scalar.peaks import DEPTH, Peaks, log_sum_exp

MAX_ITEMS_FOR_LAW = 500
"""For the law of the number of clusters, whose cost is cubic."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class NormalizedLevy(Prior):
    r"""A normalised increasing Lévy process, with jumps of intensity :math:`a \nu(x)`.

    .. math:: p(n_1, \dots, n_k) = \frac{a^k}{\Gamma(n)} \int_0^\infty u^{n-1} e^{-a \psi(u)}
              \prod_j \tau_{n_j}(u) \, du

    Here :math:`\psi(u) = \int (1 - e^{-ux}) \nu(x) dx` and
    :math:`\tau_m(u) = \int x^m e^{-ux} \nu(x) dx`, both found by quadrature.

    Parameters
    ----------
    levy_density : callable
        :math:`\nu(x)`, best written for arrays. It must be smooth, though it may end at some x,
        and grow near 0 like :math:`x^{-p}` with :math:`1 \le p < 2`.
    mass : float or PyMC variable, default 1
        :math:`a > 0`.

    Examples
    --------
    The gamma process gives the Dirichlet process.

    >>> prior = NormalizedLevy(lambda x: np.exp(-x) / x, mass=3.0)
    >>> round(prior.tie_probability(), 6)
    0.25
    """

    levy_density: Any
    mass: Parameter = 1.0
    numeric_fields = ("mass",)
    has_latent = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.levy_density, LevyMeasure):
            object.__setattr__(self, "levy_density", LevyMeasure(self.levy_density))

    def constraints(self) -> dict[str, Any]:
        return {"mass must be positive": self.mass > 0}

    def _latent(self, sizes: np.ndarray) -> Peaks:
        """Return the integrand of the EPPF in t = log u, without its constant factors."""
        measure = self.levy_density
        distinct, repeats = np.unique(sizes, return_counts=True)
        moments = [measure.log_moment_of(m) for m in distinct.tolist()]

        def log_density(t: np.ndarray) -> np.ndarray:
            cohesions = sum(r * moment(t) for r, moment in zip(repeats, moments, strict=True))
            return cohesions - self.mass * np.exp(measure.log_exponent(t))

        peak = Peaks(log_density, math.log(sizes.sum()), reach=REACH)
        if peak.values[0, [0, -1]].max() > peak.values.max() - DEPTH / 2:
            raise ValueError(f"{self} is out of reach: its total mass is too often nearly 0.")
        return peak

    def _log_eppf(self, sizes: np.ndarray) -> float:
        constant = len(sizes) * math.log(self.mass) - math.lgamma(sizes.sum())
        return constant + self._latent(sizes).log_integrals()[0]

    def urn(self, sizes: np.ndarray, n_new: int, rng: np.random.Generator) -> Urn:
        self._check_numeric()
        t = self._latent(sizes[sizes > 0]).sample(rng)[0]
        log_new = np.where(np.arange(n_new) > 0, math.log(self.mass), 0.0)
        cohesions = self.levy_density.log_moments_up_to(t, int(sizes.sum()))
        return Urn(log_new, log_cohesion_of_size=cohesions)

    def _discoveries_logpmf(self, sizes: np.ndarray, m: int) -> np.ndarray:
        check_reach(
            m, MAX_ITEMS_FOR_LAW, "Under a NormalizedLevy, the law of the number of clusters"
        )
        if not m:
            return np.zeros(1)
        # The latent variable lies between where the most and the fewest clusters put it.
        extremes = np.append(sizes, np.ones(m, dtype=int)), sizes + m * (np.arange(len(sizes)) == 0)
        center = math.log(sizes.sum() + m)
        ends = np.arcsinh([self._latent(e).points(np.array([0, 1])) - center for e in extremes])

        def log_sum(unit: np.ndarray) -> np.ndarray:
            x = ends.min() + np.ptp(ends) * unit
            values = [self._log_discoveries_given(t, sizes, m) for t in center + np.sinh(x)]
            return log_sum_exp(np.transpose(values) + np.log(np.cosh(x)))

        constant = len(sizes) * math.log(self.mass) - self._log_eppf(sizes)
        constant += math.lgamma(m + 1) - math.lgamma(sizes.sum() + m) + math.log(np.ptp(ends))
        law = constant + log_sum(np.arange(32) / 32) - math.log(32)
        for steps in 2 ** np.arange(5, 12):
            between = constant + log_sum((np.arange(steps) + 0.5) / steps) - math.log(steps)
            settled = np.allclose(np.maximum(law, -600), np.maximum(between, -600), 0, 1e-5)
            law = np.logaddexp(law, between) - math.log(2)
            if settled:
                break
        return law

    def _log_discoveries_given(self, t: float, sizes: np.ndarray, m: int) -> np.ndarray:
        """Sum the integrand over the ways in which m more items open 0, ..., m blocks.

        The sums are coefficients of products of the blocks' exponential generating functions.
        """
        moments = self.levy_density.log_moments_up_to(t, sizes.max() + m)
        r = np.arange(m + 1)
        log_factorials = special.gammaln(r + 1)
        new = moments[1 : m + 1] - log_factorials[1:] + math.log(self.mass)
        # A common geometric factor keeps the series in the range of floating point.
        decay = (new[-1] - new[0]) / max(m - 1, 1)
        new -= decay * r[:-1]

        series, log_scale = (r == 0) * 1.0, 0.0
        for size in sizes:
            factor = moments[size : size + m + 1] - log_factorials - decay * r
            series, log_scale = multiply(series, log_scale, factor)
        last, log_scales = np.empty(m + 1), np.empty(m + 1)
        for j in r:
            last[j], log_scales[j] = series[-1], log_scale
            if j < m:
                series, log_scale = multiply(series[:-1], log_scale, new)
        with np.errstate(divide="ignore", over="ignore"):
            exponent = self.mass * np.exp(self.levy_density.log_exponent(t))
            return np.log(last) + log_scales + decay * (m - r) - log_factorials - exponent

    def _sample_jumps(
        self, sizes: np.ndarray, resolution: Resolution, rng: np.random.Generator
    ) -> tuple[np.ndarray, float, float]:
        """Draw the weights, the leftover and the log of the total mass."""
        # Given u, the jumps are independent (James, Lijoi and Prünster, 2009).
        measure, t = self.levy_density, self._latent(sizes).sample(rng)[0]

        def process(s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            size = np.exp(t + measure.log_jump(s))
            return self.mass * np.exp(measure.log_intensity(s) - size), size

        fixed, top = np.exp(measure.sample_log_jumps(t, sizes, rng)), measure.position(5 - t)
        # Where jumps are bounded, those next to the bound lie far up the scale of s.
        span = (top - 45, -20 / measure.slopes[1] if measure.upper and top > -1 else top + 1)
        weights, leftover, total = normalize_jumps(fixed, process, span, resolution, rng)
        return weights, leftover, math.log(total) - t

    def _sample_weights(
        self, sizes: np.ndarray, resolution: Resolution, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        # One item tells nothing, so the prior is the posterior given one.
        sizes = sizes if len(sizes) else np.ones(1, dtype=int)
        return self._sample_jumps(sizes, resolution, rng)[:2]

    def _sample_partitions(self, n: int, count: int, rng: np.random.Generator) -> np.ndarray:
        check_reach(n, MAX_ITEMS, "A draw from a NormalizedLevy")
        labels = np.empty((count, n), dtype=np.int64)
        for row in labels:
            # u is a Gamma(n) variable over the total mass, and given u the law is a product.
            log_total = self._sample_jumps(np.ones(1, dtype=int), Resolution(1e-4), rng)[2]
            moments = self.levy_density.log_moments_up_to(math.log(rng.gamma(n)) - log_total, n)
            row[:] = SizeCohesions(moments + math.log(self.mass)).sample(1, rng)[0]
        return labels


def multiply(
    series: np.ndarray, log_scale: float, log_factor: np.ndarray
) -> tuple[np.ndarray, float]:
    """Multiply a scaled power series by one given in logs, keeping its length."""
    log_factor = log_factor[: len(series)]
    product = np.convolve(series, np.exp(log_factor - log_factor.max()))[: len(series)]
    largest = max(product.max(), 1e-300)
    return product / largest, log_scale + log_factor.max() + math.log(largest)
