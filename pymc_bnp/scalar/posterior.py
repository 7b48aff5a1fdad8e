"""The posterior of one continuous scalar, by quadrature."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike

from pymc_bnp.arguments import as_credibility, as_finite
from pymc_bnp.scalar import regions
from pymc_bnp.scalar.density import ScalarDensity, explained, free_scalar
from pymc_bnp.scalar.floats import Function, thin
from pymc_bnp.scalar.losses import Estimate, Loss, decide
from pymc_bnp.scalar.quadrature import Quadrature
from pymc_bnp.scalar.survey import Survey, Target
from pymc_bnp.scalar.tails import DivergenceError


def exact_posterior(
    var: Any,
    *,
    model: pm.Model | None = None,
    points: ArrayLike = (),
    compile_kwargs: dict[str, Any] | None = None,
) -> "ExactPosterior":
    r"""Normalise the posterior of a model's only free variable, a continuous scalar.

    .. math:: p(\theta \mid y) = \frac{p(y \mid \theta)\, p(\theta)}
                                      {\int p(y \mid t)\, p(t)\, dt}

    The prior may be improper, and the posterior may have bounds, poles, jumps, heavy tails and
    narrow modes far apart. Results are on the variable's own scale, whatever its transform.

    Parameters
    ----------
    var : TensorVariable or str
        The variable, or its name.
    model : Model, optional
        By default, the model on the context stack.
    points : array_like, optional
        Further places to look for mass: for a spike that a black-box Op hides from the search.
    compile_kwargs : dict, optional
        Passed to ``pm.compile``.

    Raises
    ------
    ValueError
        If the posterior is improper, or the model has other free variables.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     theta = pm.HalfFlat("theta")
    ...     _ = pm.Cauchy("y", theta, 1, observed=[10, 11, 40, 41])
    ...     posterior = bnp.exact_posterior(theta)
    >>> posterior.hpd(0.95).round(1).tolist()
    [[8.6, 12.8], [38.2, 42.4]]
    """
    model = pm.modelcontext(model)
    variable = free_scalar(var, model)
    if others := [free.name for free in model.free_RVs if free is not variable]:
        raise ValueError(
            f"{variable.name} must be the model's only free variable, but there are other free "
            f"variables: {', '.join(others)}. Fix them with pm.do or pm.observe, or sample with "
            "bnp.AcceptReject."
        )
    points = as_finite(points, "points").ravel()
    density = ScalarDensity(variable, model, all_terms=True, compile_kwargs=compile_kwargs)
    return ExactPosterior(density.target(density.arguments({})), variable.name, points)


class ExactPosterior:
    """A scalar's posterior distribution, as :func:`exact_posterior` returns it.

    Attributes
    ----------
    name : str
        The name of the variable.
    log_evidence : float
        The log of the integral of prior times likelihood. A flat prior counts as density 1.
    """

    def __init__(self, target: Target, name: str, points: ArrayLike = ()) -> None:
        self.name = name
        with explained(name):
            self._survey = Survey(target, points)
            self._quadrature = Quadrature(self._survey)
        self.log_evidence = float(self._quadrature.log_total)

    def __repr__(self) -> str:
        return f"<ExactPosterior of {self.name}: median {self.median():.6g}>"

    def logpdf(self, x: ArrayLike) -> Any:
        """Return the log of the normalised density."""

        def evaluate(x: np.ndarray) -> np.ndarray:
            values = self._survey.target.function(x) - self.log_evidence
            return np.where(np.isnan(values) | np.isinf(x), -np.inf, values)

        return _elementwise(evaluate, x)

    def pdf(self, x: ArrayLike) -> Any:
        """Return the normalised density."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> Any:
        """Return the probability of a value of at most ``x``."""
        return _elementwise(self._quadrature.cdf, x)

    def quantile(self, q: ArrayLike) -> Any:
        """Return the value that has probability ``q`` below it."""
        levels = np.asarray(q, dtype=float)
        if not np.all((levels >= 0) & (levels <= 1)):
            raise ValueError(f"q must lie between 0 and 1; got {levels}.")
        return _elementwise(self._quadrature.quantile, q)

    def median(self) -> float:
        """Return the median."""
        return self._median

    def mean(self) -> float:
        """Return the mean. Raises ValueError if it does not exist."""
        return self._median + self._expect(lambda x: x - self._median, "mean")

    def var(self) -> float:
        """Return the variance. Raises ValueError if it does not exist."""
        mean = self.mean()
        return self._expect(lambda x: (x - mean) ** 2, "variance")

    def std(self) -> float:
        """Return the standard deviation. Raises ValueError if it does not exist."""
        return float(np.sqrt(self.var()))

    def moment(self, order: int, *, central: bool = False) -> float:
        """Return the mean of ``theta**order``, or of ``(theta - mean)**order`` if ``central``."""
        if not isinstance(order, int | np.integer) or order < 1:
            raise ValueError(f"order must be a positive integer; got {order!r}.")
        centre, what = self.mean() if central else 0.0, f"moment of order {order}"
        tilted = self._tilt(lambda x: order * np.log(np.abs(x - centre)), what)
        negative = tilted.cdf(np.array([centre]))[0] if order % 2 else 0
        return float(np.exp(tilted.log_total) * (1 - 2 * negative))

    def log_mgf(self, t: float, about: float = 0.0) -> float:
        """Return the log of the mean of ``exp(t * (theta - about))``."""
        what = f"mean of exp({t:g} * {self.name})"
        result = self._tilt(lambda x: t * (x - about), what).log_total
        if abs(result) < 1e-3:
            # Near zero, a difference of two log-integrals has lost most of its digits.
            result = np.log1p(self._expect(lambda x: np.expm1(t * (x - about)), what))
        return float(result)

    def expect(self, function: Function) -> float:
        """Return the mean of a function, which maps an array of values elementwise."""
        return self._expect(function, "expectation")

    def mode(self) -> float:
        """Return the point of highest density: the middle of a flat top, the last among equals."""
        return regions.highest_mode(self._survey)

    def modes(self) -> np.ndarray:
        """Return the local modes that the search found, however low, in increasing order."""
        return regions.local_modes(self._survey)

    def hpd(self, prob: float | None = None) -> np.ndarray:
        r"""Return the highest-density region, as an (m, 2) array of disjoint intervals.

        It is :math:`\{\theta : p(\theta \mid y) \ge k\}` for the greatest :math:`k` that leaves
        it probability ``prob``, which defaults to ArviZ's ``stats.ci_prob``. Where the density is
        flat at that height, the part around the mode is taken.
        """
        return regions.highest_density_region(self._quadrature, as_credibility(prob, "prob"))

    def eti(self, prob: float | None = None) -> np.ndarray:
        """Return the two ends of the equal-tailed interval of probability ``prob``."""
        prob = as_credibility(prob, "prob")
        return self.quantile([(1 - prob) / 2, (1 + prob) / 2])

    def estimate(
        self,
        loss: Loss = "quadratic",
        *,
        q: float | None = None,
        a: float | None = None,
        tolerance: float | None = None,
    ) -> Estimate:
        """Return the action d that minimises the posterior mean of a loss.

        Parameters
        ----------
        loss : str or callable
            One of the names below, or a function ``loss(theta, d)``.

            - ``"quadratic"``: (θ − d)², minimised by the mean.
            - ``"absolute"``: abs(θ − d), minimised by the median.
            - ``"zero-one"``: 1 if abs(θ − d) > ``tolerance``. The default gives the mode.
            - ``"quantile"``: (θ − d)(``q`` − [θ < d]), minimised by that quantile.
            - ``"linex"``: exp(``a`` (d − θ)) − ``a`` (d − θ) − 1. With ``a`` > 0, too high a
              guess costs more.

        Returns
        -------
        Estimate
            A float with the attribute ``expected_loss``, which heavy tails can make infinite.
        """
        return decide(self, loss, q=q, a=a, tolerance=tolerance)

    def summary(self, prob: float | None = None) -> pd.DataFrame:
        """Return one row of estimates and intervals. A moment that does not exist is NaN."""
        prob = as_credibility(prob, "prob")
        row: dict[str, Any] = {}
        for label, moment in (("mean", self.mean), ("sd", self.std)):
            try:
                row[label] = moment()
            except DivergenceError:
                row[label] = np.nan
        row |= {"median": self.median(), "mode": self.mode()}
        row[f"eti_{100 * prob:g}%"] = self.eti(prob).tolist()
        row[f"hpd_{100 * prob:g}%"] = self.hpd(prob).tolist()
        return pd.DataFrame([row], index=[self.name])

    @cached_property
    def _median(self) -> float:
        return float(self.quantile(0.5))

    def _expect(self, function: Function, what: str) -> float:
        try:
            return self._quadrature.expect(function)
        except DivergenceError as error:
            raise self._missing(what, error) from None

    @np.errstate(all="ignore")
    def _tilt(self, log_weight: Function, what: str) -> Quadrature:
        """Integrate the density times a weight, which may move the mass far into a tail."""
        survey = self._survey
        tilted = Target(
            lambda x: survey.target(x) - self.log_evidence + log_weight(x), survey.target.landmarks
        )
        try:
            return Quadrature(Survey(tilted, thin(survey.x[survey.peaks()], 2048)))
        except DivergenceError as error:
            raise self._missing(what, error) from None

    def _missing(self, what: str, error: DivergenceError) -> DivergenceError:
        return DivergenceError(f"The posterior {what} of {self.name} does not exist: {error}.")


def _elementwise(function: Function, x: ArrayLike) -> Any:
    values = np.asarray(x, dtype=float)
    result = np.full(values.shape, np.nan)
    known = ~np.isnan(values)
    result[known] = function(values[known])
    return result[()]
