"""The prior law of the number of clusters, when the prior's parameters are learned."""

from contextlib import suppress

import numpy as np
import pymc as pm

from pymc_bnp.parameters import is_symbolic
from pymc_bnp.priors import Prior
from pymc_bnp.priors.gibbs import Gibbs

PRIOR_DRAWS = 1000
MIN_PRIOR_DRAWS = 20
MAX_RECURSION_STEPS = 10**8


def averaged_pmf(prior: Prior, n: int, cap: int | None, most: int) -> np.ndarray:
    """Average `Prior.n_clusters_pmf` over draws of the parameters, given any cap."""
    length = cap or min(most, n)
    pmfs = np.array([each.n_clusters_pmf(n, length) for each in _prior_draws(prior, n * length)])
    if cap:
        pmfs /= pmfs.sum(axis=1, keepdims=True)
    return pmfs.mean(axis=0)[:most]


def _prior_draws(prior: Prior, steps_each: int) -> list[Prior]:
    """Bind the prior to draws of its learned parameters."""
    if not prior.symbolic:
        return [prior]
    # A learned discount needs a new recursion for each draw, and some priors a new quadrature.
    count = PRIOR_DRAWS if isinstance(prior, Gibbs) and prior.has_closed_form else PRIOR_DRAWS // 10
    if not isinstance(prior, Gibbs) or is_symbolic(prior.discount):
        count = np.clip(MAX_RECURSION_STEPS // steps_each, MIN_PRIOR_DRAWS, count // 2)
    values = pm.draw(list(prior.symbolic.values()), int(count), random_seed=0, mode="FAST_COMPILE")
    priors = []
    for row in zip(*values, strict=True):
        with suppress(ValueError):  # the model gives no mass to values that are out of range
            priors.append(prior.bind(*row))
    return priors
