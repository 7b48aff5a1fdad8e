"""What every prior on partitions can do."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from pymc_bnp.arguments import as_count, as_labels, as_sizes, check_fraction, occupied
from pymc_bnp.parameters import Parameter, Parameterized, is_symbolic, without_dims
from pymc_bnp.priors.measure import DiscreteMeasure, draw_atoms
from pymc_bnp.priors.sticks import TOLERANCE, Resolution
from pymc_bnp.priors.urn import Urn
from pymc_bnp.tables import Table

MAX_MEASURE_ATOMS = 5_000_000


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Prior(Parameterized, ABC):
    """A law on the partitions of n items, for every n.

    A parameter is a number or a PyMC variable. The methods here need numbers. In ``sizes``, the
    sizes of a partition's blocks, zeros are ignored.
    """

    exchangeable: ClassVar[bool] = True
    """Whether a partition's probability depends only on its blocks' sizes."""
    consistent: ClassVar[bool] = True
    """Whether the laws for different n agree, giving a predictive rule and a random measure."""
    has_latent: ClassVar[bool] = False
    """Whether ``urn`` is random, and must be drawn anew before each update of the labels."""
    numeric_fields: ClassVar[tuple[str, ...]] = ()
    takes_batches: ClassVar[bool] = False
    """Whether the parameters may be arrays, which only ``StickBreaking`` can use."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if (args and isinstance(args[0], str)) or "name" in kwargs:
            raise TypeError(
                f"{cls.__name__} takes no name: it is not a variable of the model. Name the "
                f'variable that uses it, as in bnp.Mixture("y", bnp.{cls.__name__}(...), ...).'
            )
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name in self.numeric_fields:
            object.__setattr__(self, name, self._as_parameter(name, getattr(self, name)))
        if not self.takes_batches:
            self._check_scalars()
        for requirement, holds in self.constraints().items():
            if holds is not True and not is_symbolic(holds) and not np.all(holds):
                raise ValueError(f"{self}: {requirement}.")

    def _as_parameter(self, name: str, value: Parameter) -> Parameter:
        if is_symbolic(value):
            return without_dims(value)
        array = np.asarray(value)
        if array.dtype.kind not in "iuf":
            raise TypeError(
                f"{type(self).__name__}: {name} must be a number or a PyMC variable, got {value!r}."
            )
        if not (np.isfinite(array).all() if array.ndim else math.isfinite(array)):
            raise ValueError(f"{type(self).__name__}: {name} must be finite, got {value}.")
        return array.astype(float) if array.ndim else float(array)

    def _check_scalars(self) -> None:
        for name in self.numeric_fields:
            if getattr(getattr(self, name), "ndim", 0):
                raise TypeError(
                    f"{self}: {name} must be a scalar. Only StickBreaking takes a batch of priors."
                )

    def _check_numeric(self) -> None:
        self.check_complete()
        if not all(type(value) is float for value in self.parameters.values()):
            raise TypeError(
                f"This calculation needs numbers, but {self} has PyMC variables for: "
                f"{', '.join(self.symbolic)}. Give them values with prior.bind(...)."
            )

    def _check_consistent(self, quantity: str) -> None:
        self._check_numeric()
        if not self.consistent:
            raise ValueError(
                f"{type(self).__name__} has no {quantity}: its laws for n and n + 1 items need "
                "not agree. If yours do, write it as a GibbsType."
            )

    def __repr__(self) -> str:
        fields = [field.name for field in dataclasses.fields(self)]
        arguments = ", ".join(f"{name}={describe(getattr(self, name))}" for name in fields)
        return f"{type(self).__name__}({arguments})"

    @property
    def symbolic(self) -> dict[str, Variable]:
        """The parameters that are PyMC variables, all scalars, in the order of the signature."""
        self._check_scalars()
        return super().symbolic

    @property
    def parameters(self) -> dict[str, Parameter]:
        """The value of each of the `numeric_fields`: a number or a PyMC variable."""
        return {name: getattr(self, name) for name in self.numeric_fields}

    def with_values(self, *values: Any) -> Self:
        """Return a copy with these values for all of the `numeric_fields`."""
        return dataclasses.replace(self, **dict(zip(self.numeric_fields, values, strict=True)))

    @property
    def n_items(self) -> int | None:
        """The number of items, if the prior holds data on each, such as its group."""
        return None

    def check_items(self, n: int, what: str, tables: Iterable[Table] = ()) -> None:
        """Refuse ``n`` items, or tables of them, that are not those on which it holds data."""

    def check_complete(self) -> None:
        """Refuse a prior with parts left out, which only a model can fill in."""

    def constraints(self) -> dict[str, Any]:
        """Return each requirement on the parameters, with whether it holds: a bool or a graph."""
        return {}

    # Probabilities

    def log_eppf(self, sizes: Any) -> float:
        """Return the log probability of any one set partition whose blocks have these sizes."""
        self._check_numeric()
        sizes = occupied(sizes)
        return float(self._log_eppf(sizes)) if len(sizes) else 0.0

    def symbolic_log_eppf(self, sizes: TensorVariable) -> TensorVariable | None:
        """Return ``log_eppf`` as a graph in the parameters, or None if it has no closed form."""
        return None

    def log_prob(self, labels: Any) -> float:
        """Return the log probability of the set partition that these labels describe."""
        return self.log_eppf(np.bincount(as_labels(labels)))

    def predictive(self, sizes: Any) -> np.ndarray:
        """Return the probabilities that the next item joins each block, and last a new one."""
        self._check_consistent("predictive rule")
        sizes = as_sizes(sizes)
        used = np.append(sizes > 0, True)
        probabilities = np.zeros(len(used))
        probabilities[used] = self._predictive(sizes[sizes > 0]) if sizes.any() else 1.0
        return probabilities

    # The number of clusters

    def _or_own(self, n: Any) -> Any:
        """A prior that holds data on each item needs no n."""
        return self.n_items if n is None else n

    def n_clusters_logpmf(self, n: int | None = None, most: int | None = None) -> np.ndarray:
        """Return the log of `n_clusters_pmf`."""
        self._check_numeric()
        n = as_count(self._or_own(n), "n")
        return self._n_clusters_logpmf(n, n if most is None else min(as_count(most, "most"), n))

    def n_clusters_pmf(self, n: int | None = None, most: int | None = None) -> np.ndarray:
        """Return the probabilities that n items form k = 1, ..., n clusters, or up to ``most``.

        For a prior of Gibbs type, the first few cost n each and have no limit on n.
        """
        return np.exp(self.n_clusters_logpmf(n, most))

    def expected_clusters(self, n: Any = None) -> Any:
        """Return the mean number of clusters among n items. An array of n gives its growth."""
        self._check_numeric()
        return map_counts(self._expected_clusters, self._or_own(n), "n")

    def std_clusters(self, n: Any = None) -> Any:
        """Return the standard deviation of the number of clusters among n items."""
        self._check_numeric()
        return map_counts(self._std_clusters, self._or_own(n), "n")

    def asymptotic_clusters(self, n: Any) -> Any:
        """Return the leading term of ``expected_clusters(n)`` as n grows."""
        self._check_numeric()
        return map_counts(self._asymptotic_clusters, n, "n")

    # Species discovery

    def discovery_probability(self, counts: Any) -> float:
        """Return the chance that the next item is of a new kind, given each kind's count."""
        return float(self.predictive(occupied(counts, "counts"))[-1])

    def discoveries_pmf(self, counts: Any, m: int) -> np.ndarray:
        """Return the probabilities that m more items hold 0, ..., m new kinds."""
        self._check_consistent("predictive rule")
        sizes, m = occupied(counts, "counts"), as_count(m, "m", minimum=0)
        if not m:
            return np.ones(1)
        if not len(sizes):
            return np.r_[0.0, self.n_clusters_pmf(m)]
        return np.exp(self._discoveries_logpmf(sizes, m))

    def expected_discoveries(self, counts: Any, m: Any) -> Any:
        """Return the mean number of new kinds in m more items, given each kind's count."""
        self._check_consistent("predictive rule")
        sizes = occupied(counts, "counts")

        def mean(m: int) -> float:
            if not m:
                return 0.0
            return self._expected_discoveries(sizes, m) if len(sizes) else self.expected_clusters(m)

        return map_counts(mean, m, "m", minimum=0)

    # The random measure P. The base measure is P0.

    def tie_probability(self) -> float:
        """Return the probability that two draws from the random measure are the same atom."""
        self._check_consistent("tie probability free of n")
        return math.exp(self.log_eppf([2]))

    def measure_mean(self, p: Any) -> Any:
        """Return the mean of P(B), where p = P0(B). It is p under every prior."""
        self._check_consistent("random measure")
        return as_probability(p, "p")

    def measure_variance(self, p: Any) -> Any:
        """Return the variance of P(B), where p = P0(B): p (1 - p) times the tie probability."""
        p = self.measure_mean(p)
        return self.measure_covariance(p, p, p)

    def measure_covariance(self, p_a: Any, p_b: Any, p_both: Any = 0.0) -> Any:
        """Return the covariance of P(A) and P(B), given P0 of A, of B and of their overlap."""
        a, b = as_probability(p_a, "p_a"), as_probability(p_b, "p_b")
        both = as_probability(p_both, "p_both")
        if np.any((both > np.minimum(a, b) + 1e-12) | (both < a + b - 1 - 1e-12)):
            raise ValueError("p_both must lie between p_a + p_b - 1 and the lesser of the two.")
        return (both - a * b) * self.tie_probability()

    # Draws

    def sample_partition(
        self, n: int | None = None, size: Any = None, random_seed: Any = None
    ) -> np.ndarray:
        """Draw labels of shape ``(*size, n)``, numbered from 0 in order of first appearance."""
        self._check_numeric()
        n = as_count(self._or_own(n), "n")
        shape = () if size is None else tuple(as_count(s, "size", 0) for s in np.atleast_1d(size))
        if not math.prod(shape):
            return np.empty((*shape, n), dtype=np.int64)
        rng = np.random.default_rng(random_seed)
        return self._sample_partitions(n, math.prod(shape), rng).reshape(*shape, n)

    def sample_sequence(
        self, n: int, base: Any, size: Any = None, random_seed: Any = None
    ) -> np.ndarray:
        """Draw urn sequences of shape ``(*size, n, *atom)``. New clusters draw from ``base``.

        ``base`` is a SciPy distribution, a PyMC one, or a function ``(rng, size) -> draws``.
        """
        rng = np.random.default_rng(random_seed)
        labels = self.sample_partition(n, size, rng)
        counts = labels.max(axis=-1, keepdims=True) + 1
        starts = counts.cumsum().reshape(counts.shape) - counts
        return draw_atoms(base, int(counts.sum()), rng)[labels + starts]

    def sample_measure(
        self, base: Any, leftover: float = 1e-3, random_seed: Any = None
    ) -> DiscreteMeasure:
        """Draw the random measure over ``base``, leaving out a mass of at most ``leftover``."""
        rng = np.random.default_rng(random_seed)
        weights, left = self.sample_weights_to(leftover, [], rng)
        return DiscreteMeasure(draw_atoms(base, len(weights), rng), weights, left)

    def sample_weights_to(
        self, leftover: float, sizes: Any, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """Do as ``sample_weights``, but go on until the mass left out is at most ``leftover``."""
        self._check_consistent("random measure")
        check_fraction(leftover, "leftover")
        resolution = Resolution(0.0, leftover, MAX_MEASURE_ATOMS)
        weights, left = self._sample_weights(occupied(sizes), resolution, rng)
        if left > leftover:
            raise ValueError(
                f"leftover={leftover:g} is out of reach for {self}: {len(weights):,} atoms still "
                f"left out a mass of {left:.2g}. Ask for a larger leftover."
            )
        return weights, left

    def sample_weights(
        self, sizes: Any, rng: np.random.Generator, tolerance: float = TOLERANCE
    ) -> tuple[np.ndarray, float]:
        """Draw the weights of the random measure, given a partition with blocks of these sizes.

        Returns the weights, the blocks' first and then unoccupied atoms', and the mass left out.
        Spreading that mass as the base measure changes no mean, and changes any P(B) by a
        standard deviation of at most ``tolerance / 2``. It stops sooner at about 300 unoccupied
        atoms; those left out then weigh about 1/300 or less each, so the bound is at worst 0.03.
        """
        self._check_consistent("random measure")
        sizes = as_sizes(sizes)
        used = sizes[sizes > 0]
        weights, leftover = self._sample_weights(used, Resolution(tolerance), rng)
        if len(used) < len(sizes):
            weights = np.insert(weights, np.cumsum(sizes > 0)[sizes == 0], 0.0)
        return weights, leftover

    @abstractmethod
    def urn(self, sizes: np.ndarray, n_new: int, rng: np.random.Generator) -> Urn:
        """Return a sampler's weights for the items now in these blocks, up to ``n_new`` blocks."""

    # What a prior supplies. Here the sizes are positive integers, and the parameters numbers.

    @abstractmethod
    def _log_eppf(self, sizes: np.ndarray) -> float: ...

    @abstractmethod
    def _sample_partitions(self, n: int, count: int, rng: np.random.Generator) -> np.ndarray: ...

    def _discoveries_logpmf(self, sizes: np.ndarray, m: int) -> np.ndarray:
        raise NotImplementedError

    def _sample_weights(
        self, sizes: np.ndarray, resolution: Resolution, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        raise NotImplementedError

    def _predictive(self, sizes: np.ndarray) -> np.ndarray:
        _, first, kind = np.unique(sizes, return_index=True, return_inverse=True)
        grown = np.array([self._log_eppf(sizes + (np.arange(len(sizes)) == j)) for j in first])
        opened = self._log_eppf(np.append(sizes, 1))
        return np.exp(np.append(grown[kind], opened) - self._log_eppf(sizes))

    def _n_clusters_logpmf(self, n: int, most: int) -> np.ndarray:
        return self._discoveries_logpmf(np.ones(1, dtype=np.int64), n - 1)[:most]

    def _expected_discoveries(self, sizes: np.ndarray, m: int) -> float:
        return float(np.exp(self._discoveries_logpmf(sizes, m)) @ np.arange(m + 1))

    def _expected_clusters(self, n: int) -> float:
        return float(self.n_clusters_pmf(n) @ np.arange(1, n + 1))

    def _std_clusters(self, n: int) -> float:
        pmf, k = self.n_clusters_pmf(n), np.arange(1, n + 1)
        return math.sqrt(pmf @ (k - pmf @ k) ** 2)

    def _asymptotic_clusters(self, n: int) -> float:
        raise ValueError(
            f"The growth of the number of clusters has no general formula for a "
            f"{type(self).__name__}. expected_clusters takes an array of n."
        )


def describe(value: Any) -> str:
    """Show a parameter briefly: a variable or a function by its name."""
    if is_symbolic(value):
        return value.name or f"f({value.owner.op if value.owner else value})"
    if isinstance(value, float):
        return f"{value:.6g}"
    return getattr(value, "__name__", None) or repr(value)


def map_counts(function: Any, counts: Any, name: str, minimum: int = 1) -> Any:
    """Apply a function to a whole number, or to each of an array of them."""
    values = [float(function(as_count(count, name, minimum))) for count in np.ravel(counts)]
    return np.reshape(values, np.shape(counts)) if np.ndim(counts) else values[0]


def as_probability(value: Any, name: str) -> Any:
    """Return probabilities as floats."""
    p = np.asarray(value, dtype=float)
    if not np.all((p >= 0) & (p <= 1)):
        raise ValueError(f"{name} must be a probability under the base measure, got {value!r}.")
    return p[()]
