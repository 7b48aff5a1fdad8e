"""The posterior of a Dirichlet or Pitman-Yor process that is observed directly."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from pymc_bnp.arguments import as_count, as_credibility
from pymc_bnp.bands import simultaneous_band
from pymc_bnp.priors.gibbs import Gibbs
from pymc_bnp.priors.measure import DiscreteMeasure, base_cdf, draw_atoms, is_discrete
from pymc_bnp.tables import read_table

N_STICKS = 200
N_BAND_DRAWS = 4000


class MeasurePosterior:
    r"""The law of a random measure P, given numbers drawn from it. See ``prior.posterior``.

    With k distinct values :math:`x_j`, seen :math:`n_j` times,

    .. math:: P = \sum_j w_j \delta_{x_j} + w_0 Q, \qquad (w_1, \dots, w_k, w_0) \sim
              \operatorname{Dirichlet}(n_1 - \sigma, \dots, n_k - \sigma, \theta + k \sigma),

    where Q is Pitman-Yor with concentration :math:`\theta + k \sigma`. Without a discount, P is
    again a Dirichlet process, of concentration :math:`\theta + n`.

    Attributes
    ----------
    atoms, counts : ndarray
        The distinct values, in increasing order, and how often each was seen.
    weights : ndarray
        The mean weight of each, and last of the base measure.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> from scipy import stats
    >>> posterior = bnp.DirichletProcess(1.0).posterior([0.1, 0.2, 0.9], stats.uniform())
    >>> posterior.cdf([0.5])["mean"].values
    array([0.625])
    """

    def __init__(self, prior: Gibbs, concentration: float, observations: Any, base: Any) -> None:
        if prior.discount > 0 and is_discrete(base):
            raise ValueError(
                "With a discount, base must be continuous: under a discrete one, equal "
                "observations need not be the same atom, and the posterior is not conjugate."
            )
        self.prior, self.base = prior, base
        observations = as_numbers(observations, "observations")
        self.atoms, self.counts = np.unique(observations, return_counts=True)
        self.weights = prior.predictive(self.counts)
        self._concentration, self._total = concentration, concentration + self.counts.sum()

    def __repr__(self) -> str:
        return f"MeasurePosterior({self.prior}, {self.counts.sum()} observations)"

    def sample_measure(self, leftover: float = 1e-3, random_seed: Any = None) -> DiscreteMeasure:
        """Draw P, until the mass left out is at most ``leftover``."""
        rng = np.random.default_rng(random_seed)
        weights, left = self.prior.sample_weights_to(leftover, self.counts, rng)
        fresh = draw_atoms(self.base, len(weights) - len(self.atoms), rng)
        return DiscreteMeasure(np.append(self.atoms, fresh), weights, left)

    def sample_cdf(self, at: Any, size: int = 1, random_seed: Any = None) -> np.ndarray:
        """Draw the CDF of P at the given points, as a (size, point) array.

        The draws are exact for a Dirichlet process. With a discount, the atoms of Q after the
        200th are replaced by a Dirichlet process with the same means and covariances.
        """
        points, position = np.unique(as_numbers(at, "at"), return_inverse=True)
        rng, size = np.random.default_rng(random_seed), as_count(size, "size")
        levels = np.maximum.accumulate(base_cdf(self.base, points))
        cells = self._sample_unseen(levels, size, rng)
        if len(self.atoms):
            shapes = self.weights * self._total
            seen = np.bincount(np.searchsorted(points, self.atoms), shapes[:-1], len(points) + 1)
            shares = rng.dirichlet(np.append(seen, shapes[-1]), size)
            cells = shares[:, :-1] + shares[:, -1:] * cells
        return np.minimum(cells.cumsum(axis=1), 1.0)[:, position]

    def _sample_unseen(self, levels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the mass that Q gives to each interval between the base's quantile levels."""
        sigma = self.prior.discount
        theta = self._concentration + sigma * len(self.atoms)
        cells, left = np.zeros((size, len(levels) + 1)), np.ones(size)
        for _ in range(N_STICKS if sigma else 0):
            theta += sigma
            weight = left * rng.beta(1 - sigma, theta, size)
            cells[np.arange(size), np.searchsorted(levels, rng.random(size))] += weight
            left -= weight
        widths = np.diff(levels, prepend=0.0, append=1.0)
        return cells + left[:, None] * rng.dirichlet((theta + sigma) / (1 - sigma) * widths, size)

    def cdf(
        self,
        at: Any,
        ci_prob: float | None = None,
        simultaneous: bool = False,
        random_seed: Any = None,
    ) -> xr.Dataset:
        """Return the ``mean``, ``std`` and an equal-tailed band (``lower``, ``upper``) of the CDF.

        The mean and std are exact, as is a Dirichlet process's pointwise band; other bands come
        from 4,000 draws. A ``simultaneous`` band holds the CDF at all the points together with
        probability ``ci_prob``, which by default is ArviZ's.
        """
        ci_prob = as_credibility(ci_prob)
        points = as_numbers(at, "at")
        mean, variance = self._moments(points)
        tails = np.array([1 - ci_prob, 1 + ci_prob]) / 2
        if simultaneous:
            band = simultaneous_band(self.sample_cdf(points, N_BAND_DRAWS, random_seed), ci_prob)
        elif self.prior.discount:
            band = np.quantile(self.sample_cdf(points, N_BAND_DRAWS, random_seed), tails, 0)
        else:
            band = special.betaincinv(self._total * mean, self._total * (1 - mean), tails[:, None])
            band = np.where((mean > 0) & (mean < 1), band, mean)
        columns = {"mean": mean, "std": np.sqrt(variance), "lower": band[0], "upper": band[1]}
        return xr.Dataset(
            {name: ("point", values) for name, values in columns.items()},
            coords={"point": points},
            attrs={"ci_prob": ci_prob},
        )

    def _moments(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        level, unseen = base_cdf(self.base, points), self.weights[-1]
        seen = np.r_[0.0, self.weights[:-1].cumsum()][np.searchsorted(self.atoms, points, "right")]
        mean = np.clip(seen + unseen * level, 0, 1)
        # The discount takes from the variance that a Dirichlet process with this mean would have.
        spread = mean * (1 - mean) - self.prior.discount * unseen * level * (1 - level)
        return mean, np.maximum(spread, 0) / (self._total + 1)


def as_numbers(values: Any, name: str) -> np.ndarray:
    """Return one column of finite numbers, which may be empty."""
    if not np.size(values):
        return np.empty(0)
    table = read_table([values] if np.isscalar(values) else values, name)
    if len(table.columns) != 1 or table.categories[0] is not None:
        raise ValueError(f"{name} must be one column of numbers.")
    table.refuse(np.isnan(table.values), "it must have no missing values")
    return table.values[:, 0]
