"""Whether a prior's laws for different numbers of items agree."""

import dataclasses
import math
from collections.abc import Callable, Iterator

import numpy as np

from pymc_bnp.arguments import as_count, check_reach
from pymc_bnp.priors import Prior
from pymc_bnp.priors.partitions import set_partitions

MAX_ITEMS_BY_SIZES = 30
MAX_ITEMS_BY_LABELS = 9


def block_sizes(n: int, largest: int | None = None) -> Iterator[tuple[int, ...]]:
    """Yield the decreasing sequences of positive integers that sum to n."""
    if n == 0:
        yield ()
    for first in range(min(n, largest or n), 0, -1):
        yield from ((first, *rest) for rest in block_sizes(n - first, first))


@dataclasses.dataclass(frozen=True)
class AdditionRule:
    """The result of ``check_addition_rule``, which is true if the rule holds."""

    holds: bool
    error: float
    """The largest relative gap between a partition's probability and that of its extensions."""
    worst: tuple[int, ...]
    """Where that is: block sizes, or labels for a prior that is not exchangeable."""

    def __bool__(self) -> bool:
        return self.holds


def check_addition_rule(
    prior: Prior | Callable[[np.ndarray], float], n: int = 6, rtol: float = 1e-7
) -> AdditionRule:
    r"""Check that the laws of the partitions of up to n items agree with each other.

    .. math:: p(n_1, \dots, n_k) = p(n_1, \dots, n_k, 1) + \sum_j p(\dots, n_j + 1, \dots)

    Parameters
    ----------
    prior : Prior or callable
        A prior, or a function from an array of block sizes to the log EPPF.
    n : int
        At most 30, or 9 for a prior that is not exchangeable.
    rtol : float
        The relative gap that is put down to rounding.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> bool(check_addition_rule(bnp.PitmanYor(1.0, 0.25)))
    True
    >>> bool(check_addition_rule(bnp.ProductPartition(lambda block: 1.0)))
    False
    """
    n = as_count(n, "n", minimum=2)
    log_prob: Callable[[np.ndarray], float]
    extensions: Callable[[tuple[int, ...]], list[tuple[int, ...]]]
    if isinstance(prior, Prior) and not prior.exchangeable:
        check_reach(n, MAX_ITEMS_BY_LABELS, "The addition rule of a prior that is not exchangeable")
        cases = [tuple(row) for m in range(1, n) for row in set_partitions(m).tolist()]
        log_prob, extensions = prior.log_prob, _extended_labels
    else:
        check_reach(n, MAX_ITEMS_BY_SIZES, "The addition rule")
        cases = [sizes for m in range(1, n) for sizes in block_sizes(m)]
        log_prob = prior.log_eppf if isinstance(prior, Prior) else prior
        extensions = _extended_sizes

    def gap(case: tuple[int, ...]) -> float:
        # The partition of no items has probability 1, which fixes the scale of all others.
        own = float(log_prob(np.array(case))) if case else 0.0
        extended = float(np.logaddexp.reduce([log_prob(np.array(c)) for c in extensions(case)]))
        if math.isnan(own) or math.isnan(extended):
            raise ValueError(f"The log probability of {case}, or of an extension of it, is NaN.")
        return 0.0 if own == extended else -math.expm1(-abs(own - extended))

    error, worst = max((gap(case), case) for case in [(), *cases])
    return AdditionRule(error <= rtol, error, worst)


def _extended_labels(labels: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [(*labels, last) for last in range(max(labels, default=-1) + 2)]


def _extended_sizes(sizes: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [(*sizes, 1), *((*sizes[:j], size + 1, *sizes[j + 1 :]) for j, size in enumerate(sizes))]
