"""A Gibbs-type prior with the user's own weights."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pymc_bnp.parameters import is_symbolic
from pymc_bnp.priors.base import describe
from pymc_bnp.priors.gibbs import Gibbs
from pymc_bnp.priors.sticks import Resolution, break_sticks

ROWS_CHECKED_AT_ONCE = 12
MAX_CACHED = 200_000
LOOK_AHEAD = 250
"""How many more items the urn draws before the weights of the random measure are fixed."""


class CheckedWeights:
    """A user's log V(n, k). Each value is checked against the recursion when it is first used."""

    def __init__(self, function: Callable[[int, int], float], discount: float) -> None:
        if not callable(function):
            raise TypeError(f"log_v must be a function (n, k) -> log V(n, k), got {function!r}.")
        self.function, self.discount = function, discount
        self.cache: dict[tuple[int, int], float] = {}
        if abs(self._evaluate(1, 1)) > 1e-8:
            raise ValueError(f"log_v(1, 1) must be 0, for V(1, 1) = 1; got {function(1, 1)}.")
        for n in range(1, ROWS_CHECKED_AT_ONCE + 1):
            for k in range(1, n + 1):
                self(n, k)

    def __repr__(self) -> str:
        return describe(self.function)

    def __call__(self, n: int, k: int) -> float:
        value = self.cache.get((n, k))
        if value is None:
            value = self._evaluate(n, k)
            if n > 1:
                self._check_recursion(n - 1, min(k, n - 1))
            if len(self.cache) >= MAX_CACHED:
                self.cache.clear()
            self.cache[n, k] = value
        return value

    def _evaluate(self, n: int, k: int) -> float:
        value = self.cache[n, k] if (n, k) in self.cache else float(self.function(n, k))
        if not value < math.inf:
            raise ValueError(f"log_v({n}, {k}) must be a number or -inf, got {value}.")
        return value

    def _check_recursion(self, n: int, k: int) -> None:
        stays = math.log(n - self.discount * k) + self._evaluate(n + 1, k)
        left, right = self._evaluate(n, k), float(np.logaddexp(stays, self._evaluate(n + 1, k + 1)))
        if not math.isclose(left, right, rel_tol=1e-11, abs_tol=1e-6):
            raise ValueError(
                "log_v breaks the recursion V(n, k) = (n - discount k) V(n + 1, k) + "
                f"V(n + 1, k + 1) at n={n}, k={k}, with discount={self.discount:g}: the logs of "
                f"the two sides are {left:.9g} and {right:.9g}."
            )


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class GibbsType(Gibbs):
    r"""A Gibbs-type prior with your own weights.

    .. math:: p(n_1, \dots, n_k) = V_{n,k} \prod_j (1 - \sigma)_{n_j - 1}

    Parameters
    ----------
    discount : float
        :math:`\sigma < 1`. It cannot be learned, because the weights are tied to it.
    log_v : callable
        ``log_v(n, k)`` returns :math:`\log V_{n,k}`, or ``-inf``, for integers 1 <= k <= n. Every
        value used is checked against :math:`V_{1,1} = 1` and
        :math:`V_{n,k} = (n - \sigma k) V_{n+1,k} + V_{n+1,k+1}`.

    Notes
    -----
    The weights do not give the random measure in closed form. A draw of it runs the urn for 250
    more items, and is then completed so that every mean and covariance is exact. The next 252
    items drawn from it have exactly the right law.

    Examples
    --------
    >>> from math import lgamma, log
    >>> prior = GibbsType(0.0, lambda n, k: k * log(2) + lgamma(2) - lgamma(2 + n))
    >>> prior.predictive([1, 1])
    array([0.25, 0.25, 0.5 ])
    """

    discount: float
    log_v: Any
    numeric_fields = ("discount",)

    def __post_init__(self) -> None:
        if is_symbolic(self.discount):
            raise TypeError("GibbsType: discount must be a number, because log_v is tied to it.")
        super().__post_init__()
        object.__setattr__(self, "log_v", CheckedWeights(self.log_v, self.discount))

    def constraints(self) -> dict[str, Any]:
        return {"discount must be less than 1": self.discount < 1}

    def _log_v(self, n: int, k: np.ndarray) -> np.ndarray:
        return np.array([self.log_v(n, each) for each in k.tolist()])

    def _sample_weights(
        self, sizes: np.ndarray, resolution: Resolution, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        sizes, sigma = sizes if len(sizes) else np.ones(1, dtype=int), self.discount
        n, k = int(sizes.sum()), len(sizes)
        self._log_v_given(n, k)
        # A block that opens takes a beta share from those before it, as in seat_items.
        weight_before = []
        for level in (-rng.standard_exponential(LOOK_AHEAD)).tolist():
            if level < self.log_v(n + 1, k + 1) - self.log_v(n, k):
                weight_before.append(n - sigma * k)
                k += 1
            n += 1
        kept = rng.beta(weight_before, 1 - sigma)
        shares = np.diff(np.append(kept[::-1].cumprod()[::-1], 1.0), prepend=0.0)
        seen = np.append(shares[0] * rng.dirichlet(sizes - sigma), shares[1:])
        unseen, fresh, leftover = self._sample_unseen(n, k, resolution, rng)
        return np.append((1 - unseen) * seen, fresh), leftover

    def _sample_unseen(
        self, n: int, k: int, resolution: Resolution, rng: np.random.Generator
    ) -> tuple[float, np.ndarray, float]:
        """Draw the unoccupied mass and its atoms, matching the law of the next two items."""
        log_v, sigma = self.log_v, self.discount
        if log_v(n + 1, k + 1) == -math.inf:
            return 0.0, np.empty(0), 0.0
        mean = math.exp(log_v(n + 1, k + 1) - log_v(n, k))
        # Given that the next item is new, the one after it is old, the same, or new again.
        stays, other = (math.exp(log_v(n + 2, j) - log_v(n + 1, k + 1)) for j in (k + 1, k + 2))
        old, same = (n - sigma * k) * stays, (1 - sigma) * stays
        precision = old / max(same + other - mean, 1e-15)
        unseen = rng.beta(max(precision * mean, 1e-300), max(precision * (1 - mean), 1e-300))
        discount = max(sigma, 0.0)
        concentration = (1 - discount) * (same + other) / max(same, 1e-300) - 1
        fresh, leftover = break_sticks(unseen, concentration, discount, resolution, rng)
        return unseen, fresh, leftover
