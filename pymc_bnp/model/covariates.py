"""A prior under which rows with like covariates tend to share a cluster."""

from typing import Any

import numpy as np

from pymc_bnp.kernels import Kernel
from pymc_bnp.kernels.base import Points
from pymc_bnp.kernels.conditional import Covariates
from pymc_bnp.priors import Hierarchical, Prior
from pymc_bnp.samplers.allocation import allocation_of
from pymc_bnp.samplers.conjugate import chain as chains
from pymc_bnp.samplers.conjugate.sampler import make_plan

PRIOR_UPDATES = 40
"""Of the chain that makes one draw from the prior. Each would be a draw of ``pm.sample``."""


class CovariateDependent:
    r"""Clusters whose weights follow covariates, as the prior of a `Mixture` or a `Partition`.

    .. math:: p(B_1, \dots, B_k \mid x) \propto \text{prior}(B_1, \dots, B_k) \prod_j m(x_{B_j})

    Here m is the evidence of a cluster's covariates under ``kernel``. This is the PPMx model
    (Müller, Quintana and Rosner, 2011), or profile regression. A new row weights each cluster by
    its share times its density of the row's covariates, which summaries take as ``covariates=``.
    Learned parameters are those of the joint model of the covariates and the response.

    Parameters
    ----------
    covariates : array-like, data frame or ``pm.Data``
        One row for each observation. Columns may be numbers, booleans or categories, with gaps.
    prior : Prior, optional
        By default, a Dirichlet process whose concentration is learned.
    kernel : Kernel, optional
        The law of the covariates within a cluster. By default they are independent, and a numeric
        one is normal on the scale of its ranks. With several, the model then learns which matter:
        see `relevance`.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> data = bnp.datasets.faithful()
    >>> x = data[["eruptions"]]
    >>> prior, kernel = bnp.CovariateDependent(x), bnp.kernels.LinearRegression(x)
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", prior, kernel, observed=data["waiting"])
    ...     idata = pm.sample(200, tune=200, chains=2, progressbar=False, random_seed=1)
    ...     late = bnp.survival(idata, 65, covariates={"eruptions": [2.0, 4.5]})
    >>> late.mean(["chain", "draw"]).round().values
    array([0., 1.])
    """

    def __init__(
        self, covariates: Any, prior: Prior | None = None, kernel: Kernel | None = None
    ) -> None:
        if isinstance(covariates, str):
            raise TypeError(
                "CovariateDependent takes no name: its first argument holds the covariates."
            )
        if isinstance(prior, Hierarchical | CovariateDependent):
            raise TypeError(
                f"CovariateDependent cannot hold a {type(prior).__name__}. Make the group, or the "
                "other covariates, further columns of covariates."
            )
        check_parts(prior, kernel)
        self.prior, self.covariates = prior, Covariates.of(covariates, kernel)

    @property
    def kernel(self) -> Kernel:
        """That of the covariates, with its left-out parameters at their first guesses."""
        return self.covariates.kernel

    @property
    def n_items(self) -> int:
        return len(self.covariates.table.values)

    def __repr__(self) -> str:
        known = self.covariates.known
        return (
            f"CovariateDependent({len(known.values)} rows of {known.columns.tolist()}, "
            f"prior={self.prior}, kernel={self.kernel.title})"
        )


def check_parts(prior: Any, kernel: Any) -> None:
    if not isinstance(prior, Prior | None):
        raise TypeError(f"prior must be a prior such as bnp.DirichletProcess(1), not {prior!r}.")
    if not isinstance(kernel, Kernel | None):
        raise TypeError(f"kernel must be a kernel such as bnp.kernels.Normal(), not {kernel!r}.")


def unwrapped(prior: Any) -> tuple[Any, Covariates | None]:
    """Return a plain prior, or None for the default, and any covariates that it follows."""
    if isinstance(prior, CovariateDependent):
        return prior.prior, prior.covariates
    return prior, None


def draw_partition(
    prior: Prior, kernel: Kernel, points: Points, rng: np.random.Generator
) -> np.ndarray:
    """Draw labels given the covariates and the parameters, by a chain of its own.

    That law is the posterior of a mixture of the covariates, which has no direct sampler.
    """
    labels = prior.sample_partition(len(points), random_seed=rng).astype(np.int32)
    allocation = allocation_of(prior, np.bincount(labels), len(points) + 1, rng)
    data = points.blocks, kernel.fill(points, rng), kernel.gaps(points), labels
    sizes = kernel.n_stats, kernel.n_atom
    chain = chains.new_chain(kernel.family, kernel.hyper, *sizes, allocation, rng, *data)
    plan = make_plan(chain, kernel, points, allocation)
    for _ in range(PRIOR_UPDATES):
        plan.run()
        if prior.has_latent:
            counts = np.bincount(chains.snapshot(chain)[0])
            chains.set_allocation(chain, allocation_of(prior, counts, len(points) + 1, rng))
    return chains.export(chain, len(points))[2].astype(np.int64)
