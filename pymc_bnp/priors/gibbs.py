"""Priors of Gibbs type: what follows from the weights V(n, k) and the discount."""

import dataclasses
from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor import TensorVariable

from pymc_bnp.arguments import check_reach
from pymc_bnp.parameters import Parameter, is_symbolic
from pymc_bnp.priors.base import Prior
from pymc_bnp.priors.special import NUMPY, log_stirling, log_stirling_head
from pymc_bnp.priors.urn import Urn

MAX_ITEMS = 100_000
"""For the law of the number of clusters, whose cost is quadratic."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Gibbs(Prior):
    r"""Base of the priors whose EPPF is :math:`V_{n,k} \prod_j (1 - \sigma)_{n_j - 1}`."""

    has_closed_form: ClassVar[bool] = False
    """Whether ``_log_v_formula`` also builds graphs."""

    if TYPE_CHECKING:
        # A field of some priors, and a constant of others.
        @property
        def discount(self) -> Parameter: ...

    @abstractmethod
    def _log_v(self, n: int, k: np.ndarray) -> np.ndarray:
        """Return log V(n, k) for a vector of k, each from 1 to n."""

    def _log_v_formula(self, n: Any, k: Any, xp: Any) -> Any:
        """Return log V(n, k) for one k, with the functions of ``xp``."""
        return self._log_v(int(n), np.array([k]))[0]

    def _log_eppf(self, sizes: Any, xp: Any = NUMPY) -> Any:
        k = sizes.shape[0]
        cohesions = xp.gammaln(sizes - self.discount).sum() - k * xp.gammaln(1 - self.discount)
        return self._log_v_formula(sizes.sum(), k, xp) + cohesions

    def symbolic_log_eppf(self, sizes: TensorVariable) -> TensorVariable | None:
        if not self.has_closed_form:
            return None
        self._check_scalars()
        sizes = pt.as_tensor(sizes)
        value = self._in_double_precision()._log_eppf(sizes[sizes > 0].astype("float64"), pt)
        return self._where_valid(value)

    def _where_valid(self, value: TensorVariable) -> TensorVariable:
        conditions = {text: held for text, held in self.constraints().items() if is_symbolic(held)}
        if not conditions:
            return value
        return check_parameters(value, *conditions.values(), msg=", ".join(conditions))

    def _in_double_precision(self) -> "Gibbs":
        # PyTensor stores a constant such as 0.25 as float32, and would take its gammaln as such.
        tensors = {name: pt.cast(getattr(self, name), "float64") for name in self.numeric_fields}
        return dataclasses.replace(self, **tensors)

    def _log_v_given(self, n: int, k: int) -> float:
        """Return log V of a partition on which to condition."""
        log_v = self._log_v_formula(n, k, NUMPY)
        if log_v == -np.inf:
            raise ValueError(f"{self} gives no probability to {k} clusters.")
        return log_v

    def _predictive(self, sizes: np.ndarray) -> np.ndarray:
        n, k = int(sizes.sum()), len(sizes)
        log_v = self._log_v(n + 1, np.array([k, k + 1]))
        if log_v.max() == -np.inf:
            self._log_v_given(n, k)
        old, new = np.exp(log_v - log_v.max())
        weights = np.append(old * (sizes - self.discount), new)
        return weights / weights.sum()

    def urn(self, sizes: np.ndarray, n_new: int, rng: np.random.Generator) -> Urn:
        self._check_numeric()
        n = int(np.sum(sizes))
        log_new = np.full(n_new, -np.inf)
        log_new[:1] = 0.0
        if min(n, n_new) > 1:
            log_new[1:n] = self._log_v_ratios(n, min(n, n_new))
        return Urn(log_new, self.discount)

    def _log_v_ratios(self, n: int, stop: int) -> np.ndarray:
        """Return log(V(n, k + 1) / V(n, k)) for k from 1 to stop - 1."""
        log_v = self._log_v(n, np.arange(1, stop + 1))
        return log_v[1:] - np.where(log_v[1:] > -np.inf, log_v[:-1], 0.0)

    def _n_clusters_logpmf(self, n: int, most: int) -> np.ndarray:
        if most == n:
            return super()._n_clusters_logpmf(n, most)
        return self._log_v(n, np.arange(1, most + 1)) + log_stirling_head(n, most, self.discount)

    def _discoveries_logpmf(self, sizes: np.ndarray, m: int) -> np.ndarray:
        n, k = int(sizes.sum()), len(sizes)
        ways = self._log_stirling(m, n, k)
        return ways + self._log_v(n + m, k + np.arange(m + 1)) - self._log_v_given(n, k)

    def _log_stirling(self, m: int, n: int, k: int) -> np.ndarray:
        check_reach(m, MAX_ITEMS, "The law of the number of clusters")
        return log_stirling(m, self.discount, n, k)

    def _sample_partitions(self, n: int, count: int, rng: np.random.Generator) -> np.ndarray:
        return seat_items(self._sample_openings(n, count, rng), self.discount, rng)

    def _sample_openings(self, n: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw which items open a block, as a (count, n) mask."""
        opens = np.ones((count, n), dtype=bool)
        k = np.ones(count, dtype=np.int64)
        stride = 256
        for start in range(1, n, stride):
            stop, fewest = min(start + stride, n), k.min()
            reachable = np.arange(fewest, k.max() + stop - start + 1)
            log_chances = self._log_opening_chances(start, stop, reachable)
            for i, log_chance in enumerate(log_chances, start):
                opens[:, i] = -rng.standard_exponential(count) < log_chance[k - fewest]
                k += opens[:, i]
        return opens

    def _log_opening_chances(self, start: int, stop: int, k: np.ndarray) -> list[np.ndarray]:
        """Return, for start to stop - 1 items in k blocks, the log chance of a new block.

        Only the last row of V is evaluated: the recursion gives the others.
        """
        log_v, rows = self._log_v(stop, k), []
        for n in range(stop - 1, start - 1, -1):
            k, opened = k[:-1], log_v[1:]
            log_v = np.logaddexp(np.log(n - self.discount * k) + log_v[:-1], opened)
            rows.append(opened - np.where(opened > -np.inf, log_v, 0.0))
        return rows[::-1]


def seat_items(opens: np.ndarray, discount: float, rng: np.random.Generator) -> np.ndarray:
    """Draw Gibbs-type labels, given a (count, n) mask of the items that open a block.

    Block j, opened by item i (both counted from 0), takes a Beta(1 - discount, i - j discount)
    share of the first j + 1 blocks' weight, independently (Griffiths and Spanò, 2007). Given the
    shares the items are independent, so that none waits for those before it.
    """
    newest = opens.cumsum(axis=1) - 1
    item, block = np.nonzero(opens)[1], newest[opens]
    kept = rng.beta(np.where(block > 0, item - discount * block, 1.0), 1 - discount)
    # A step that no exponential draw reaches keeps the rows apart.
    wall = 50.0
    log_totals = -np.log(np.maximum(np.where(block > 0, kept, 0.0), np.exp(-wall))).cumsum()
    first = np.flatnonzero(block == 0)[:, None]
    depth = np.minimum(rng.standard_exponential(opens.shape), wall - 1)
    joined = np.searchsorted(log_totals, log_totals[first + newest] - depth) - first
    return np.where(opens, newest, joined)
