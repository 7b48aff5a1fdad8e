"""Bayes estimators from posterior draws."""

import math
from typing import Any

import numpy as np
from scipy.special import logsumexp

from pymc_bnp.arguments import as_finite
from pymc_bnp.scalar.floats import Function
from pymc_bnp.scalar.losses import Estimate, Loss, decide, minimise


def bayes_estimate(
    idata: Any,
    loss: Loss = "quadratic",
    *,
    var_name: str | None = None,
    q: float | None = None,
    a: float | None = None,
    tolerance: float | None = None,
) -> Estimate:
    """Return the action that minimises the average loss over posterior draws of a scalar.

    Parameters
    ----------
    idata : result of ``pm.sample``, or array_like
        The draws. An array has shape (draw,) or (chain, draw).
    loss, q, a, tolerance
        As in :meth:`ExactPosterior.estimate`. The 0–1 loss without a tolerance gives the peak
        of a kernel density estimate.
    var_name : str, optional
        The variable, if the posterior or a data frame has several.

    Examples
    --------
    >>> from pymc_bnp.exact import bayes_estimate
    >>> bayes_estimate([1.0, 2.0, 6.0], "quadratic")
    Estimate(3, expected_loss=4.66667)
    """
    return decide(Sample(scalar_draws(idata, var_name)), loss, q=q, a=a, tolerance=tolerance)


def scalar_draws(idata: Any, var_name: str | None) -> np.ndarray:
    """Return the draws of one scalar as a vector."""
    draws = getattr(idata, "posterior", idata)
    if names := list(getattr(draws, "data_vars", getattr(draws, "columns", []))):
        if var_name not in names and (var_name is not None or len(names) != 1):
            raise ValueError(f"var_name must be one of {names}; got {var_name!r}.")
        draws = draws[var_name or names[0]]
    values = as_finite(draws, "The draws")
    sizes = [
        n for dim, n in getattr(draws, "sizes", {}).items() if dim in ("chain", "draw", "sample")
    ]
    if not values.size or values.size > math.prod(sizes or values.shape[:2]):
        raise ValueError(f"Expected draws of one scalar; got an array of shape {values.shape}.")
    return values.ravel()


class Sample:
    """The empirical distribution of some draws."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = np.sort(values)

    def mean(self) -> float:
        return float(self.values.mean())

    def cdf(self, x: Any) -> Any:
        return np.searchsorted(self.values, x, side="right") / len(self.values)

    def quantile(self, q: Any) -> Any:
        # Unlike an interpolated quantile, this one minimises the average quantile loss.
        return np.quantile(self.values, q, method="averaged_inverted_cdf")

    @np.errstate(all="ignore")
    def expect(self, function: Function) -> float:
        return float(np.mean(function(self.values)))

    def log_mgf(self, t: float, about: float = 0.0) -> float:
        return float(logsumexp(t * (self.values - about), b=1 / len(self.values)))

    def mode(self) -> float:
        # The densest tenth sets the bandwidth: far modes and heavy tails inflate other spreads.
        n = len(self.values)
        lag = -(-n // 10) if n > 1 else 0
        widths = self.values[lag:] - self.values[: n - lag]
        if widths.min() == 0:
            return float(self.values[widths.argmin()])
        bandwidth = 4 * widths.min() * n ** (-1 / 7)

        def depth(x: float) -> float:
            return -self.expect(lambda theta: np.exp(-0.5 * ((theta - x) / bandwidth) ** 2))

        return minimise(depth, self.quantile(np.linspace(0, 1, 101))).value
