"""The exact posterior of a conjugate mixture of a few rows."""

from typing import Any

from pymc_bnp.exact.enumeration import ExactMixture
from pymc_bnp.exact.groups import ExactGroups
from pymc_bnp.kernels.base import Kernel
from pymc_bnp.priors import Hierarchical, Prior


def exact_mixture(prior: Prior, kernel: Kernel, y: Any) -> ExactMixture:
    r"""Find the posterior of a conjugate mixture of up to 12 rows, with no Monte Carlo error.

    .. math:: p(B_1, \dots, B_k \mid y) \propto p(B_1, \dots, B_k) \prod_j m(y_{B_j}),

    where m is the kernel's marginal likelihood. The parameters must be numbers; those left out
    of the kernel are scaled to the data, as in ``Mixture``. A `Hierarchical` takes up to 10 rows,
    or 8 with ``across``, and gives an `ExactGroups`.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> kernel = bnp.kernels.NormalLocation(sigma=0.1, mu=0.0, mu_sigma=1.0)
    >>> exact_mixture(bnp.DirichletProcess(1.0), kernel, [-1.0, -1.1, 0.9]).mode
    array([0, 0, 1])
    """
    if not isinstance(prior, Prior):
        raise TypeError(f"prior must be a prior such as bnp.DirichletProcess(1.0); got {prior!r}.")
    if not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must be a kernel such as bnp.kernels.Normal(); got {kernel!r}.")
    if isinstance(prior, Hierarchical):
        return ExactGroups(prior, kernel, y)
    return ExactMixture(prior, kernel, y)
