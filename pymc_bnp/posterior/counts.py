"""The posterior of the number of clusters, and of components."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr
from pymc import Model, draw

from pymc_bnp.parameters import is_symbolic
from pymc_bnp.posterior.densities import by_chain
from pymc_bnp.posterior.fit import Fit
from pymc_bnp.posterior.fits import find_fit
from pymc_bnp.priors import Prior
from pymc_bnp.priors.gibbs import Gibbs
from pymc_bnp.priors.special import log_stirling_columns

PRIOR_DRAWS = 1000
MIN_PRIOR_DRAWS = 20
MAX_RECURSION_STEPS = 10**8


def n_clusters(
    idata: Any, *, model: Model | None = None, var_name: str | None = None
) -> xr.DataArray:
    """Return (chain, draw) counts of the occupied clusters, for a model of any form.

    The arguments are those of `density`.
    """
    return cluster_counts(idata, find_fit(idata, model, var_name))


def cluster_counts(idata: Any, fit: Fit) -> xr.DataArray:
    if (stored := f"{fit.name}_n_clusters") in idata.posterior:
        return idata.posterior[stored].transpose("chain", "draw").rename("n_clusters")
    counts = [len(fit.measure(s).sizes) for s in range(len(fit.chains) * len(fit.draws))]
    return by_chain(fit, np.array(counts), "n_clusters")


def n_components(
    idata: Any, *, model: Model | None = None, var_name: str | None = None, random_seed: Any = 0
) -> xr.DataArray:
    """Return (chain, draw) counts of a finite mixture's components, the empty ones included.

    The prior must be `MixtureOfFiniteMixtures` or `Gnedin`. Each count is drawn from its exact
    law given that draw's number of clusters.

    Parameters
    ----------
    idata, model, var_name
        As in `density`.
    random_seed : int or Generator

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", bnp.Gnedin(0.5), observed=[0.9, 1.0, 1.1, 9.0, 9.1, 9.2])
    ...     idata = pm.sample(progressbar=False, random_seed=1)
    ...     empty = bnp.posterior.n_components(idata) - bnp.posterior.n_clusters(idata)
    >>> int(empty.min())
    0
    """
    fit = find_fit(idata, model, var_name)
    if not hasattr(fit.prior(0), "sample_n_components"):
        raise ValueError(
            f"The prior of {fit.name} is a {type(fit.prior(0)).__name__}. Only "
            "MixtureOfFiniteMixtures and Gnedin have a finite number of components; n_clusters "
            "counts the occupied clusters under any prior."
        )
    rng = np.random.default_rng(random_seed)
    counts = [
        fit.prior(s).sample_n_components(len(fit.items), int(k), rng)  # type: ignore[attr-defined]
        for s, k in enumerate(cluster_counts(idata, fit).values.ravel())
    ]
    return by_chain(fit, np.array(counts), "n_components")


def prior_n_clusters(fit: Fit, model: Model, most: int) -> np.ndarray:
    """Return the prior probabilities of 1 to ``most`` clusters.

    They are exact given the prior's parameters, and averaged over draws of any that are learned.
    """
    n = len(fit.items)
    most = min(most, n)
    if hasattr(fit, "prior_n_clusters"):
        return fit.prior_n_clusters(most)
    op, cap = model[fit.name].owner.op, chosen_cap(fit)
    priors = _prior_draws((getattr(op, "spec", None) or op.law).prior, n * (cap or most))
    pmfs = np.array([_head_of_pmf(prior, n, cap or most) for prior in priors])
    if cap:
        pmfs /= pmfs.sum(axis=1, keepdims=True)
    return pmfs.mean(axis=0)[:most]


def chosen_cap(fit: Fit) -> int | None:
    """Return the ``max_clusters`` that the user gave a Partition, if it rules anything out."""
    law = getattr(fit, "law", None)
    return law.n_slots if law is not None and law.is_conditioned else None


def _prior_draws(prior: Prior, steps_each: int) -> list[Prior]:
    """Bind the prior to draws of its learned parameters."""
    if not prior.symbolic:
        return [prior]
    # A learned discount needs a new recursion for each draw, and some priors a new quadrature.
    count = PRIOR_DRAWS if getattr(prior, "has_closed_form", False) else PRIOR_DRAWS // 10
    if not isinstance(prior, Gibbs) or is_symbolic(prior.discount):
        count = np.clip(MAX_RECURSION_STEPS // steps_each, MIN_PRIOR_DRAWS, count // 2)
    values = draw(list(prior.symbolic.values()), int(count), random_seed=0, mode="FAST_COMPILE")
    priors = []
    for row in zip(*values, strict=True):
        with suppress(ValueError):  # the model gives no mass to values that are out of range
            priors.append(prior.bind(*row))
    return priors


def _head_of_pmf(prior: Prior, n: int, most: int) -> np.ndarray:
    if not isinstance(prior, Gibbs):
        return prior.n_clusters_pmf(n)[:most]
    return np.exp(prior._log_v(n, np.arange(1, most + 1)) + _log_stirling(n, most, prior.discount))


@lru_cache(maxsize=1)
def _log_stirling(n: int, most: int, discount: float) -> np.ndarray:
    return np.array([column[-1] for column in log_stirling_columns(n, most, discount)])
