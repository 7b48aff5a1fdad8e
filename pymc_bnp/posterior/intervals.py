"""Credible intervals and bands from draws."""

from typing import Any

import numpy as np
import xarray as xr

from pymc_bnp.arguments import as_credibility
from pymc_bnp.bands import simultaneous_band

SAMPLE_DIMS = ("chain", "draw")


def band(
    draws: xr.DataArray,
    ci_prob: float | None = None,
    *,
    ci_kind: str | None = None,
    simultaneous: bool = False,
) -> xr.Dataset:
    """Return the ``mean`` of draws of a curve, and the ``lower`` and ``upper`` edges of a band.

    Parameters
    ----------
    draws : DataArray
        With dimensions chain and draw, or sample, as from `density`, `cdf`, `survival` or `hazard`.
    ci_prob : float, optional
        By default, ArviZ's ``rcParams["stats.ci_prob"]``.
    ci_kind : {"eti", "hdi"}, optional
        Equal-tailed or shortest intervals at each point. By default, ArviZ's
        ``rcParams["stats.ci_kind"]``, or "eti" where it has none.
    simultaneous : bool
        If False, the band holds the curve at any one point with probability ``ci_prob``. If
        True, it holds the whole curve with that probability: it is the equal-tailed band whose
        width, by cross-validation, contains that share of fresh draws at every point at once.

    Examples
    --------
    >>> draws = xr.DataArray(np.arange(101.0)[None, :, None], dims=("chain", "draw", "point"))
    >>> band(draws, 0.9, ci_kind="eti")["upper"].values
    array([95.])
    """
    found = draws.dims if isinstance(draws, xr.DataArray) else ()
    if not (dims := [dim for dim in (*SAMPLE_DIMS, "sample") if dim in found]):
        raise TypeError("draws must be a DataArray with dimensions chain and draw, or sample.")
    ci_prob = as_credibility(ci_prob)
    if simultaneous and ci_kind not in (None, "eti"):
        raise ValueError(
            f"ci_kind: a simultaneous band is equal-tailed, so it cannot be {ci_kind!r}."
        )
    mean = draws.mean(dims, skipna=False)
    values = draws.transpose(*dims, ...).values.reshape(-1, mean.size).astype(float, copy=False)
    edges = (
        simultaneous_band(values, ci_prob) if simultaneous else interval(values, ci_prob, ci_kind)
    )
    lower, upper = (mean.copy(data=edge.reshape(mean.shape)) for edge in edges)
    return xr.Dataset({"mean": mean, "lower": lower, "upper": upper}, attrs={"ci_prob": ci_prob})


def interval(values: np.ndarray, ci_prob: float, ci_kind: str | None) -> np.ndarray:
    """Return the (2, column) ends of the intervals of (draw, column) values."""
    import arviz as az  # Takes longer than clustering a small fit, which need not pay for it.

    ci_kind = ci_kind or az.rcParams.get("stats.ci_kind", "eti")
    if ci_kind == "eti":
        method: Any = "nearest" if np.isinf(values).any() else "linear"  # which would give NaN
        return np.quantile(values, [(1 - ci_prob) / 2, (1 + ci_prob) / 2], axis=0, method=method)
    if ci_kind == "hdi":
        dataset = xr.Dataset({"values": ((*SAMPLE_DIMS, "column"), values[None])})
        return az.hdi(dataset, ci_prob)["values"].transpose(..., "column").values
    raise ValueError(f'ci_kind must be "eti" or "hdi", not {ci_kind!r}.')
