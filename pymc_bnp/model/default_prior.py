"""What stands for a prior, or a part of one, that is left out."""

from dataclasses import replace

import pymc as pm

from pymc_bnp.priors import DirichletProcess, Hierarchical, Prior


def lacks_cluster_prior(prior: Prior | None) -> bool:
    """Tell whether the default decides how many clusters there are."""
    return prior is None or (isinstance(prior, Hierarchical) and prior.shared is None)


def with_defaults(prior: Prior | None, name: str, penalty: float | None = None) -> Prior:
    """Fill in Dirichlet processes, and add their concentrations to the model."""
    if prior is None:
        return _few_clusters(f"{name}_concentration", penalty)
    if not isinstance(prior, Hierarchical):
        return prior
    shared = prior.shared or _shared_clusters(f"{name}_shared_concentration", penalty)
    # From groups of one cluster each, at 0.05, to groups that hardly differ, at 1,000.
    within = prior.within or DirichletProcess(pm.LogNormal(f"{name}_within_concentration", 2, 2.5))
    return replace(prior, shared=shared, within=within)


def _shared_clusters(name: str, penalty: float | None) -> DirichletProcess:
    """Leave room for groups that differ only a little.

    That takes clusters which overlap. A prior that favours few would put all the tables in one, and
    so give the groups' differences far too narrow an interval around 0.
    """
    if penalty and penalty > 1:
        return _few_clusters(name, penalty)
    return DirichletProcess(pm.Gamma(name, 2.0, 1.0))


def _few_clusters(name: str, penalty: float | None) -> DirichletProcess:
    """Favour no needless cluster, but let the data ask for any number."""
    if penalty and penalty > 1:
        # A long tail would let it escape the penalty.
        return DirichletProcess(pm.Gamma(name, 2.0, 2.0 * penalty))
    return DirichletProcess(pm.LogNormal(name, -4.0, 2.0))
