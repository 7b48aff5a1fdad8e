"""What a kernel's author writes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from pymc_bnp._numba.family import Routines
from pymc_bnp.kernels.algebra import laws
from pymc_bnp.kernels.defaults.learned import Learned, first_guess
from pymc_bnp.parameters import Parameterized, is_symbolic
from pymc_bnp.tables import Table

SETTING = {"setting": True}
"""The metadata of a field that is not a parameter of the base measure."""


@cache
def _parameter_names(kind: Any) -> tuple[str, ...]:
    return tuple(each.name for each in fields(kind) if "setting" not in each.metadata)


@dataclass(frozen=True, eq=False)
class Definition(Parameterized, ABC):
    """The members of a `Kernel` that a subclass must or may define."""

    columns: tuple[Any, ...] = field(default=(), kw_only=True, repr=False, metadata=SETTING)
    """The names of the columns that the kernel was scaled to."""

    guessed: tuple[str, ...] = field(default=(), kw_only=True, repr=False, metadata=SETTING)
    """The parameters that were scaled to the data."""

    learned: dict[str, Learned] = field(
        default_factory=dict, kw_only=True, repr=False, metadata=SETTING
    )
    """How some of those depend on learned factors. Their own fields hold the first guess."""

    selects_columns = False
    """Whether a Mixture learns which of the columns differ between clusters."""

    discrete = False
    """Whether the density is a probability mass function."""

    takes_gaps = False
    """Whether the routines take missing values."""

    gaps_factorize = False
    """Whether, under the base measure, the law of any columns that ``fill`` draws, given the rest,
    is independent of the law of the rest. Their gaps then mix faster."""

    atoms_suffice = False
    """Whether `sample`, `impute` and `law` ignore `hyper`, so can serve many draws at once."""

    takes_weights = False
    """Whether ``add`` takes any positive weight, as that many copies of the point. One long column
    then mixes far faster."""

    support = "any number"
    """The values that are not `outside`, in words."""

    _checked = ()

    def __init_subclass__(cls) -> None:
        """Let a kernel's own `cdf` replace the `law` of a kernel that it extends."""
        if "cdf" in vars(cls) and "law" not in vars(cls):
            cls.law = Definition.law  # type: ignore[method-assign]
            cls.prior_law = Definition.prior_law  # type: ignore[method-assign]
            cls.atoms_suffice = False

    # What a kernel must define.

    @property
    @abstractmethod
    def routines(self) -> Routines:
        """The compiled mathematics."""

    @property
    @abstractmethod
    def n_stats(self) -> int:
        """The length of a cluster's sufficient statistics."""

    @property
    @abstractmethod
    def n_atom(self) -> int:
        """The length of an atom."""

    @abstractmethod
    def name_atoms(self, atoms: np.ndarray) -> dict[str, np.ndarray]:
        """Return the parameters that users know, from (cluster, n_atom) atoms."""

    @abstractmethod
    def sample(self, atoms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one row from each atom, as a (row, column) array."""

    # What it may define.

    def __post_init__(self) -> None:
        """Check the parameters, for example with `check_numbers`."""

    @property
    def n_columns(self) -> int:
        return 1

    @cached_property
    def hyper(self) -> np.ndarray:
        """The parameters as the routines read them. By default, in the order of the signature."""
        return np.array(list(self.parameters.values()), dtype=float)

    @property
    def places(self) -> dict[str, Any]:
        """The positions in ``hyper`` of each parameter that may be learned."""
        return {name: place for place, name in enumerate(self.parameters)}

    @property
    def size_places(self) -> Any:
        """The positions in ``hyper`` of the lengths by which the routines index."""
        return []

    @property
    def determinants(self) -> dict[str, tuple[int, int]]:
        """For each matrix: the position in ``hyper`` of half its log determinant, and its order."""
        return {}

    def settings(self, table: Table) -> dict[str, Any]:
        """Return the fields marked `SETTING` that follow from the data."""
        return {"columns": tuple(table.columns)}

    def defaults(self, table: Table) -> dict[str, Any]:
        """Return values, scaled to the data, for the parameters that may be left out.

        One that is built from a `factor` is learned.
        """
        return {}

    def check(self, table: Table) -> None:
        """Refuse columns that the kernel cannot describe. By default: all but numeric ones."""
        self._check_width(table)
        self._check_kinds(table)
        if not self.takes_gaps:
            table.refuse(np.isnan(table.values), f"{type(self).__name__} takes no missing values")

    def _check_width(self, table: Table) -> None:
        if (found := len(table.columns)) != self.n_columns:
            name = type(self).__name__
            raise ValueError(
                f"{table.argument} has {found} columns; {name} takes {self.n_columns}."
            )

    def _check_kinds(self, table: Table) -> None:
        for column, levels in enumerate(table.categories):
            if levels is not None and len(levels):
                raise ValueError(
                    f"{table.name(column)} holds categories such as {levels.tolist()[0]!r}; "
                    f"{type(self).__name__} takes numbers."
                )

    def outside(self, values: np.ndarray) -> np.ndarray:
        """Mark the (row, column) values that no atom can give. A missing value is not one."""
        return np.zeros(values.shape, bool)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Turn (row, column) values into the columns that the routines read."""
        return values

    def impute(self, atoms: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw what each row lacks, given its atom. By default, columns are independent."""
        return np.where(np.isnan(values), self.sample(atoms, rng), values)

    def cdf(self, atoms: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return (atom, point) distribution functions, at a vector of values."""
        raise ValueError(f"{type(self).__name__} has no distribution function.")

    def prior_cdf(self, values: np.ndarray) -> np.ndarray:
        """Return the distribution function of the prior predictive law."""
        raise ValueError(f"{type(self).__name__} has no distribution function.")

    def law(self, atoms: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        """Return each atom's law of one column, given the (point, column) values that are there."""
        if self.n_columns > 1:
            raise ValueError(f"{type(self).__name__} has no distribution function.")
        return laws.FromCdf(lambda values: self.cdf(atoms, values[0]))

    def prior_law(self, hyper: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        """Do `law` for the prior predictive law under each row of ``hyper``."""

        def cdf(values: np.ndarray) -> np.ndarray:
            pairs = zip(map(self.with_hyper, hyper), values, strict=True)
            return np.array([kernel.prior_cdf(own) for kernel, own in pairs])

        return laws.FromCdf(cdf)

    @property
    def row_inputs(self) -> tuple[Any, ...]:
        """The covariates: (row, ...) arrays or tensors on which each row's law depends."""
        return ()

    def given(self, *covariates: Any) -> Self:
        """Return the kernel for other rows, with checked numbers in place of its `row_inputs`."""
        return self

    # What those may call.

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _parameter_names(type(self))}  # type: ignore[arg-type]

    def given_or(self, name: str, default: Any) -> Any:
        """Return a parameter if it is a number, for the defaults of others to follow it."""
        value = getattr(self, name)
        return default if value is None else first_guess(default) if is_symbolic(value) else value

    def _with(self, **values: Any) -> Self:
        """Return a copy that skips the checks, and keeps `hyper`."""
        kernel = object.__new__(type(self))
        vars(kernel).update(vars(self), **values)
        vars(kernel).pop("_template", None)
        return kernel

    def with_hyper(self, hyper: np.ndarray) -> Self:
        """Return the kernel of a stored draw. Once scaled, a kernel reads only ``hyper``."""
        return self._with(hyper=hyper)

    def check_numbers(
        self, real: tuple[str, ...] = (), positive: tuple[str, ...] = (), ndim: int = 0
    ) -> None:
        """Check the given parameters, of up to ``ndim`` dimensions, and make numbers floats."""
        for name in real + positive:
            value = getattr(self, name)
            if value is None or name in self._checked:
                continue
            if not (is_symbolic(value) and value.ndim <= ndim):
                where = f"{type(self).__name__}: {name}"
                object.__setattr__(self, name, _as_floats(value, where, ndim, name in positive))


def _as_floats(value: Any, where: str, ndim: int, positive: bool) -> Any:
    numbers = np.asarray(None if is_symbolic(value) else value)
    if numbers.dtype.kind not in "biuf" or numbers.ndim > ndim:
        kind = ("one number or a scalar", "a number, a vector or such a", "an array or a")[ndim]
        raise TypeError(f"{where} must be {kind} PyMC variable, not {value!r}.")
    low, high = (numbers.min(), numbers.max()) if numbers.ndim else [float(numbers)] * 2
    if not (low > (0 if positive else -np.inf) and high < np.inf):
        kind = "positive and finite" if positive else "finite"
        raise ValueError(f"{where} must be {kind}, not {high if high == np.inf else low:g}.")
    return numbers.astype(float) if numbers.ndim else low
