"""Which columns of a wide table differ between clusters, and which covariates matter."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pymc import Model

from pymc_bnp.kernels import Kernel, LinearRegression
from pymc_bnp.kernels.conditional import Conditional
from pymc_bnp.kernels.defaults.hyperprior import Part
from pymc_bnp.kernels.independent import FEWEST_COLUMNS_TO_SELECT
from pymc_bnp.posterior.readers import Fit, find_fit
from pymc_bnp.posterior.readers.covariates import DependentFit
from pymc_bnp.posterior.readers.mixture import MixtureFit
from pymc_bnp.results.record_batch import RecordBatch


def relevance(idata: Any, *, model: Model | None = None, var_name: str | None = None) -> pd.Series:
    """Return the posterior probability that each column differs between clusters.

    A `Mixture` learns this for ten or more columns that one kernel, with its parameters left out,
    treats as independent: by default, for over 40 numeric columns, or ten of booleans or of
    categories. Any other column is relevant by assumption, and is not listed.

    Under a `CovariateDependent` prior with several covariates, it is the probability that each
    matters: that the clusters' weights follow it, or that it has a slope in `LinearRegression`.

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
    >>> chances[chances > 0.95].index.tolist()
    [7, 8]
    """
    fit = find_fit(idata, model, var_name)
    kernel, records = _kernel_and_records(fit)
    if not (parts := kernel.hyperprior.wide_parts):
        raise _nothing_learned(fit)
    batches = [_marks(parts, records(draws)) for draws in fit.batches()]
    names, marks = batches[0][0], np.hstack([marks for _, marks in batches])
    index = pd.Index(names, name="column", tupleize_cols=False)
    if isinstance(kernel, Conditional):  # a covariate may matter to the weights or by its slope
        table = pd.DataFrame(marks, index).groupby(level=0, sort=False).any()
        table.loc[table.index.isin(_assumed_relevant(kernel))] = True
        index, marks = table.index, table.to_numpy()
    return pd.Series(marks.mean(axis=1), index, name="relevance")


def _kernel_and_records(fit: Fit) -> tuple[Kernel, Callable[[np.ndarray], RecordBatch]]:
    if isinstance(fit, MixtureFit):
        return fit.kernel, fit.result.records
    if isinstance(fit, DependentFit):
        return fit.covariates.kernel, fit.records
    raise _nothing_learned(fit)


def _marks(parts: list[Part], records: RecordBatch) -> tuple[list[Any], np.ndarray]:
    """Return the parts' columns, and (column, draw) marks of where each matters."""
    pairs = [
        pair
        for part in parts
        for pair in part.kernel.relevant(records.hyper[:, part.hyper], records.n_clusters)
    ]
    return [name for name, _ in pairs], np.array([marks for _, marks in pairs])


def _assumed_relevant(kernel: Conditional) -> list[Any]:
    """Return the covariates that have a part in the model whatever the data say."""
    lines = [part for part in kernel.response.kernels if isinstance(part, LinearRegression)]
    names = [name for line in lines if not line.selects_columns for name in line.known.columns]
    parts = kernel.covariates.kernel.kernels
    return names + [name for part in parts if not part.selects_columns for name in part.columns]


def _nothing_learned(fit: Fit) -> ValueError:
    return ValueError(
        f"{fit.name!r} takes every column for relevant. To learn which are, give a Mixture "
        f"{FEWEST_COLUMNS_TO_SELECT} or more under a kernel such as DiagonalNormal(), or a "
        "CovariateDependent several covariates and no kernel."
    )
