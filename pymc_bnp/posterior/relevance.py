"""Which columns of a wide table differ between clusters."""

from typing import Any

import numpy as np
import pandas as pd
from pymc import Model

from pymc_bnp.kernels.independent import FEWEST_COLUMNS_TO_SELECT, PINNED
from pymc_bnp.posterior.readers import find_fit
from pymc_bnp.posterior.readers.mixture import MixtureFit


def relevance(idata: Any, *, model: Model | None = None, var_name: str | None = None) -> pd.Series:
    """Return the posterior probability that each column differs between clusters.

    A `Mixture` learns this for ten or more columns that one kernel, with its parameters left out,
    treats as independent: by default, for over 40 numeric columns, or ten of booleans or of
    categories. Any other column is relevant by assumption, and is not listed.

    Parameters
    ----------
    idata, model, var_name
        As in `density`.

    Examples
    --------
    >>> import numpy as np
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> table = np.random.default_rng(1).normal(size=(80, 50))
    >>> table[:40, [7, 8]] += 8
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=table)
    ...     chances = bnp.relevance(pm.sample(200, tune=200, progressbar=False, random_seed=1))
    >>> chances[chances > 0.5].index.tolist()
    [7, 8]
    """
    fit = find_fit(idata, model, var_name)
    if not (isinstance(fit, MixtureFit) and (parts := fit.kernel.hyperprior.wide_parts)):
        raise ValueError(
            f"{fit.name!r} takes every column for relevant. To learn which are, give a Mixture "
            f"{FEWEST_COLUMNS_TO_SELECT} or more under a kernel such as DiagonalNormal()."
        )
    counts = np.zeros(sum(part.kernel.n_columns for part in parts))
    for draws in fit.batches():
        records = fit.result.records(draws)
        hyper = records.hyper[records.n_clusters > 1]  # in one cluster, no column differs
        weights = [part.kernel.base_weights(hyper[:, part.hyper]) for part in parts]
        counts += (np.hstack(weights) < PINNED / 2).sum(axis=0)
    names = [name for part in parts for name in part.kernel.columns]
    return pd.Series(counts / fit.n_draws, pd.Index(names, name="column"), name="relevance")
