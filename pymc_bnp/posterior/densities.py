"""Draws of the random density, and of its distribution function and hazard."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from pymc import Model

from pymc_bnp.posterior.fit import DensityFit, Fit, Measure
from pymc_bnp.posterior.fits import find_fit
from pymc_bnp.posterior.workload import check_fits, tracked

Estimator = Literal["full", "occupied"]

GRID_SIZE = 200
BATCH = 50
DENSITY_BATCH = 250
SLOW_EVALUATIONS = 5_000_000
LEAST_SURVIVAL = 1e-10


def density(
    idata: Any,
    at: Any = None,
    *,
    estimator: Estimator = "full",
    covariates: Any = None,
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
) -> xr.DataArray:
    r"""Return posterior draws of the random density, with dimensions (chain, draw, point).

    .. math:: f(x) = \sum_j w_j \, k(x \mid \theta_j)

    Their mean is the posterior predictive density, and `band` gives a credible band. For counts
    and categories, the density is the probability mass function.

    Parameters
    ----------
    idata : result of ``pm.sample``
    at : array_like or DataFrame, optional
        The points, held as the data were. For one column, the default is a grid over the data.
    estimator : {"full", "occupied"}
        "full" sums over all atoms of the random measure. "occupied" sums over the occupied
        clusters alone, with weights :math:`n_j / n`. It omits the discount and the chance of a
        new cluster, so its tails are too light and its bands too narrow.
    covariates : array_like or dict, optional
        One row, or one for each point: an array for a regression kernel, or new values of
        ``pm.Data`` variables by name.
    model : Model, optional
    var_name : str, optional
        The Mixture, Partition or StickBreaking, if the model has several.
    progressbar : bool
        Whether a long computation shows its progress.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=[0.9, 1.0, 1.1, 1.2, 9.0, 9.1, 9.2])
    ...     idata = pm.sample(chains=2, progressbar=False, random_seed=1)
    ...     draws = bnp.density(idata, [1.0, 5.0, 9.0])
    >>> draws.shape
    (2, 1000, 3)
    """
    fit = find_fit(idata, model, var_name)
    return curves(fit, "density", density_of, at, estimator, covariates, progressbar)


def cdf(
    idata: Any,
    at: Any = None,
    *,
    estimator: Estimator = "full",
    covariates: Any = None,
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
) -> xr.DataArray:
    r"""Return posterior draws of :math:`F(x) = P(Y \le x)`, for data of one numeric column.

    The arguments and the dimensions are those of `density`.
    """
    fit = find_fit(idata, model, var_name)
    return curves(fit, "cdf", cdf_of, at, estimator, covariates, progressbar)


def survival(idata: Any, at: Any = None, **kwargs: Any) -> xr.DataArray:
    """Return posterior draws of :math:`S(x) = P(Y > x)`. The arguments are those of `cdf`."""
    return (1 - cdf(idata, at, **kwargs)).rename("survival")


def hazard(
    idata: Any,
    at: Any = None,
    *,
    estimator: Estimator = "full",
    covariates: Any = None,
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
) -> xr.DataArray:
    r"""Return posterior draws of the hazard :math:`f(x) / P(Y \ge x)`.

    The arguments and the dimensions are those of `density`. A draw is NaN where it leaves less
    than 1e-10 of its mass beyond x, since rounding would swamp the ratio.
    """
    fit = find_fit(idata, model, var_name)

    def hazard_of(measure: Measure, weights: np.ndarray, points: Any) -> np.ndarray:
        height = density_of(measure, weights, points)
        at_risk = 1 - cdf_of(measure, weights, points) + (height if fit.discrete else 0)
        return height / np.where(at_risk < LEAST_SURVIVAL, np.nan, at_risk)

    return curves(fit, "hazard", hazard_of, at, estimator, covariates, progressbar)


def density_of(measure: Measure, weights: np.ndarray, points: Any) -> np.ndarray:
    return weights @ np.exp(measure.log_density(points)[: len(weights)])


def cdf_of(measure: Measure, weights: np.ndarray, points: Any) -> np.ndarray:
    return np.minimum(weights @ measure.cdf(points)[: len(weights)], 1)


def curves(
    fit: Fit,
    name: str,
    evaluate: Callable[[Measure, np.ndarray, Any], np.ndarray],
    at: Any = None,
    estimator: Estimator = "full",
    covariates: Any = None,
    progressbar: bool = False,
) -> xr.DataArray:
    """Evaluate a function of each draw's measure at some points."""
    at = default_grid(fit) if at is None else np.atleast_1d(at) if np.isscalar(at) else at
    points = fit.points(at, covariates)
    shape = (len(fit.chains) * len(fit.draws), len(points))
    check_fits(
        f"The {name}",
        shape,
        "Use fewer points, or fewer draws: idata.sel(draw=slice(0, None, 10)).",
    )
    values = np.empty(shape)
    slow = progressbar and values.size > SLOW_EVALUATIONS
    if evaluate is density_of and isinstance(fit, DensityFit):
        occupied = _is_occupied(estimator)
        for batch in _batches(len(values), DENSITY_BATCH, name, slow):
            fit.fill_densities(batch, points, occupied, values[batch])
    else:
        for s, (measure, weights) in enumerate(measures(fit, estimator, name, slow)):
            values[s] = evaluate(measure, weights, points)
    return by_chain(fit, values, name, _point_index(at, len(points)))


def measures(
    fit: Fit, estimator: Estimator, name: str, progressbar: bool
) -> Iterator[tuple[Measure, np.ndarray]]:
    """Give each draw's measure, and the estimator's weights for its first atoms."""
    total, occupied = len(fit.chains) * len(fit.draws), _is_occupied(estimator)
    # Taking one stage at a time through a batch is kinder to the processor's caches.
    for draws in _batches(total, BATCH, name, progressbar):
        batch = [fit.measure(s) for s in range(total)[draws]]
        weights = [m.sizes / m.sizes.sum() if occupied else m.weights for m in batch]
        yield from zip(batch, weights, strict=True)


def _is_occupied(estimator: Estimator) -> bool:
    if estimator not in ("full", "occupied"):
        raise ValueError(f'estimator must be "full" or "occupied", not {estimator!r}.')
    return estimator == "occupied"


def _batches(total: int, size: int, name: str, progressbar: bool) -> Iterator[slice]:
    starts = tracked(range(0, total, size), name.capitalize(), progressbar)
    return (slice(start, start + size) for start in starts)


def by_chain(fit: Fit, values: np.ndarray, name: str, *indexes: pd.Index) -> xr.DataArray:
    """Label an array whose first axis runs through the draws of all chains."""
    coords = [fit.chains.rename("chain"), fit.draws.rename("draw"), *indexes]
    return xr.DataArray(values.reshape([len(index) for index in coords]), coords, name=name)


def single_column(fit: Fit) -> np.ndarray | None:
    """Return the observed values, if the data are one numeric column."""
    if fit.data is None or fit.data.shape[1] != 1:
        return None
    column = fit.data.iloc[:, 0]
    return column.dropna().to_numpy(float) if pd.api.types.is_numeric_dtype(column) else None


def check_one_column(fit: Fit, purpose: str) -> None:
    if fit.data is not None and single_column(fit) is None:
        columns = list(fit.data.columns)
        raise ValueError(f"{purpose} needs data of one numeric column; {fit.name} has {columns}.")


def default_grid(fit: Fit, size: int = GRID_SIZE) -> np.ndarray:
    """Cover the data with a margin, which does not cross zero when the data do not."""
    values = single_column(fit)
    if values is None:
        raise ValueError("at is needed: there is a default only for data of one numeric column.")
    low, high = values.min(), values.max()
    margin = 0.1 * (high - low) or 0.1 * abs(high) or 1.0
    start = max(low - margin, low / 2) if low >= 0 else low - margin
    stop = min(high + margin, (1 + high) / 2) if low > 0 and high < 1 else high + margin
    stop = min(stop, high / 2) if high < 0 else stop
    grid = np.linspace(start, stop, size)
    return np.unique(np.floor(grid)) if fit.discrete else grid


def _point_index(at: Any, n_points: int) -> pd.Index:
    """Label points by their values if they have one column, and otherwise by their rows."""
    if np.size(at) == n_points and not isinstance(at, dict):
        return pd.Index(np.ravel(at), name="point")
    rows = at.index.to_flat_index() if isinstance(at, pd.DataFrame) else pd.RangeIndex(n_points)
    return rows.rename("point")
