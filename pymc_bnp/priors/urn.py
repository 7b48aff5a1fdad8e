"""What a sampler needs to know of a prior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Urn(NamedTuple):
    r"""A law on the partitions of n items, as :math:`V_k \prod_j c(\text{block}_j)`.

    The cohesion c takes one of three forms:

    - By members: log c is ``log_cohesion_of_block(indices)``.
    - By size: log c is ``log_cohesion_of_size[m]`` for a block of m items, for m up to n.
    - Gibbs type, if neither is given: c is the rising factorial
      :math:`(1 - \text{discount})_{m - 1}`.
    """

    log_new: np.ndarray
    """``log_new[k]`` is log(V[k + 1] / V[k]), or -inf where no further block can open.

    ``log_new[0]`` is 0: it matters only when there is no other choice.
    """
    discount: float = 0.0
    log_cohesion_of_size: np.ndarray = np.empty(0)
    log_cohesion_of_block: Callable[[np.ndarray], float] | None = None

    @property
    def is_gibbs(self) -> bool:
        """Whether the law is of Gibbs type."""
        return self.log_cohesion_of_block is None and not len(self.log_cohesion_of_size)
