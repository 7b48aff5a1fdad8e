"""Draws of the mixing measure, for any question that no summary answers."""

from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np
import pandas as pd
from pymc import Model

from pymc_bnp.posterior.densities import Estimator, checked
from pymc_bnp.posterior.readers import Context, find_fit
from pymc_bnp.posterior.workload import FEWER_DRAWS, check_fits


def mixing_measure(
    idata: Any,
    *,
    estimator: Estimator = "full",
    model: Model | None = None,
    var_name: str | None = None,
    progressbar: bool = True,
    **context: Unpack[Context],
) -> pd.DataFrame:
    """Return posterior draws of the weights and the parameters of the mixture's components.

    These are the draws from which `density` and the other summaries are computed.

    Parameters
    ----------
    idata, estimator, model, var_name, progressbar
        As in `density`.
    given, covariates, group : optional
        As in `density`, but one row or one group. They can change only the weights.

    Returns
    -------
    DataFrame
        A row for each (chain, draw, component), with its ``weight``, its ``size`` in observations
        and its parameters. A draw's clusters come first, numbered as in `labels`, and then atoms
        that no observation has. Under a `Mixture` the last row has no parameters: its weight is
        what those leave over, and is spread as the base measure.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=bnp.datasets.faithful()["waiting"])
    ...     idata = pm.sample(200, tune=200, chains=2, progressbar=False, random_seed=1)
    ...     components = bnp.mixing_measure(idata)
    >>> list(components.columns)
    ['weight', 'size', 'mu', 'sigma']
    """
    fit = find_fit(idata, model, var_name, **context).pooled()
    rows = fit.rows(None) if fit.is_conditional else fit.no_rows()
    if len(rows) > 1:
        raise ValueError(f"mixing_measure takes one row or one group, not {len(rows)}.")
    parts, counts, n_components = [], [], 0
    for _, measures in fit.measures(rows, checked(estimator), progressbar=progressbar):
        if measures.weights.shape[1] > 1:
            raise ValueError(f"The weights of {fit.name!r} need one row of covariates.")
        own = {"weight": measures.weights[:, 0], "size": measures.sizes}
        own |= scalar_columns(measures.components.parameters(), 1, list(own))
        n_components += len(measures.sizes)
        check_fits("The measure", (n_components, len(own)), f"Use {FEWER_DRAWS}")
        parts.append(pd.DataFrame(own))
        counts.append(measures.counts)
    draws = fit.labelled(np.arange(fit.n_draws), {}, "place").to_series().repeat(np.hstack(counts))
    numbers = draws.groupby(draws.values).cumcount().rename("component")
    frame = pd.concat(parts).set_index(draws.index).set_index(numbers, append=True)
    return frame[(frame["weight"] > 0) | (frame["size"] > 0)]


def scalar_columns(
    parameters: dict[str, np.ndarray], n_axes: int, taken: list[Any]
) -> Iterator[tuple[str, np.ndarray]]:
    """Split arrays past their first axes into elements with names such as ``mu[0]``."""
    for name, values in parameters.items():
        name += "_parameter" if name in taken else ""
        for index in np.ndindex(values.shape[n_axes:]):
            yield f"{name}{list(index) or ''}", values[..., *index]
