"""What every kernel has."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from pymc_bnp._numba.blocks import in_blocks
from pymc_bnp._numba.family import Family, Routines, compile_family
from pymc_bnp.kernels.algebra import components
from pymc_bnp.kernels.defaults.hyperprior import Hyperprior, Part
from pymc_bnp.kernels.defaults.learned import Learned, first_guess
from pymc_bnp.parameters import Parameterized, is_symbolic, length
from pymc_bnp.tables import Table, read_table

SETTING = {"setting": True}
"""The metadata of a field that is not a parameter of the base measure."""


@cache
def _parameter_names(kind: Any) -> tuple[str, ...]:
    return tuple(each.name for each in fields(kind) if "setting" not in each.metadata)


@dataclass(frozen=True, eq=False)
class Points:
    """Checked rows, and their layout for compiled code."""

    values: np.ndarray
    blocks: np.ndarray
    covariates: tuple[np.ndarray, ...] = ()
    impossible: np.ndarray | None = None
    """Marks the rows outside the kernel's support, if there are any."""

    def __len__(self) -> int:
        return len(self.values)

    def select(self, rows: np.ndarray) -> "Points":
        """Return the rows at some positions."""
        block, place = np.divmod(rows, self.blocks.shape[2])
        covariates = tuple(each[rows] for each in self.covariates)
        return Points(self.values[rows], in_blocks(self.blocks[block, :, place]), covariates)


@dataclass(frozen=True, eq=False)
class Kernel(Parameterized, ABC):
    """A likelihood with its conjugate base measure.

    A parameter is a number, a PyMC variable, or None. It is then scaled to the data, and a
    `Mixture` learns it.
    """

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
    """Whether `sample`, `impute` and `log_tail` ignore `hyper`, so can serve many draws at once."""

    takes_weights = False
    """Whether ``add`` takes any positive weight, as that many copies of the point. One long column
    then mixes far faster."""

    support = "any number"
    """The values that are not `outside`, in words."""

    _checked = ()

    def __init_subclass__(cls) -> None:
        """Let a kernel's own `cdf` replace the `log_tail` of a kernel that it extends."""
        if "cdf" in vars(cls) and "log_tail" not in vars(cls):
            cls.log_tail, cls.prior_log_tail = Kernel.log_tail, Kernel.prior_log_tail  # type: ignore[method-assign]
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

    def log_tail(self, atoms: np.ndarray, values: np.ndarray, upper: bool) -> np.ndarray:
        """Return log P(Y > value) if ``upper``, and else log P(Y <= value), as (atom, point).

        ``values`` have that shape too. A NaN among them marks a result that is not needed.
        """
        return _log_tail(self.cdf(atoms, np.nan_to_num(values[0])), upper)

    def prior_log_tail(self, hyper: np.ndarray, values: np.ndarray, upper: bool) -> np.ndarray:
        """Do `log_tail` for the prior predictive law under each row of ``hyper``."""
        pairs = zip(map(self.with_hyper, hyper), np.nan_to_num(values), strict=True)
        return _log_tail(np.array([kernel.prior_cdf(own) for kernel, own in pairs]), upper)

    @property
    def row_inputs(self) -> tuple[Any, ...]:
        """The covariates: (row, ...) arrays or tensors on which each row's law depends."""
        return ()

    def given(self, *covariates: Any) -> Self:
        """Return the kernel for other rows, with checked numbers in place of its `row_inputs`."""
        return self

    # What follows from those.

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one observation."""
        return () if self.n_columns == 1 else (self.n_columns,)

    @property
    def discrete_columns(self) -> list[int]:
        """The positions of the columns that hold counts or categories."""
        return list(range(self.n_columns)) if self.discrete else []

    @property
    def title(self) -> str:
        """What the printed model calls a mixture of this kernel."""
        return f"{type(self).__name__}Mixture"

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _parameter_names(type(self))}  # type: ignore[arg-type]

    @property
    def symbolic(self) -> dict[str, Any]:
        return {name: value for name, value in self.parameters.items() if is_symbolic(value)}

    @property
    def left_out(self) -> list[str]:
        """The parameters that wait to be scaled to the data."""
        return [name for name, value in self.parameters.items() if value is None]

    def bind(self, *values: Any) -> Self:
        if not values:
            return self
        # Slice samplers call this at every step, so it is leaner than `replace`.
        settled, unknown = self._template
        kernel = object.__new__(type(self))
        vars(kernel).update(settled, **dict(zip(unknown, values, strict=True)))
        kernel.__post_init__()
        return kernel

    @cached_property
    def _template(self) -> tuple[dict[str, Any], tuple[str, ...]]:
        unknown = tuple(self.symbolic)
        settled = {each.name: getattr(self, each.name) for each in fields(self)}
        return settled | {"_checked": settled.keys() - unknown}, unknown

    def given_or(self, name: str, default: Any) -> Any:
        """Return a parameter if it is a number, for the defaults of others to follow it."""
        value = getattr(self, name)
        return default if value is None else first_guess(default) if is_symbolic(value) else value

    @property
    def kernels(self) -> list["Kernel"]:
        """The parts of a product, or else this kernel alone."""
        return [self]

    @property
    def parts_in_hyper(self) -> list[Part]:
        return [Part(self, 0, 0)]

    @cached_property
    def hyperprior(self) -> Hyperprior:
        return Hyperprior(self)

    def _with(self, **values: Any) -> Self:
        """Return a copy that skips the checks, and keeps `hyper`."""
        kernel = object.__new__(type(self))
        vars(kernel).update(vars(self), **values)
        vars(kernel).pop("_template", None)
        return kernel

    def with_hyper(self, hyper: np.ndarray) -> Self:
        """Return the kernel of a stored draw. Once scaled, a kernel reads only ``hyper``."""
        return self._with(hyper=hyper)

    def with_examples(self, scale: float) -> Self:
        """Return an unchecked copy with arbitrary numbers for the variables, to lay out `hyper`."""
        shapes = {name: (length(value),) * value.ndim for name, value in self.symbolic.items()}
        return self._with(**{name: scale * _example(shape) for name, shape in shapes.items()})

    def check_data(self, table: Table) -> None:
        """Refuse observations that the kernel cannot have given."""
        self.check(table)
        self.check_rows(table.argument, len(table.values))
        table.refuse(self.outside(table.values), f"{type(self).__name__} takes {self.support}")

    def check_rows(self, owner: str, n: int) -> None:
        for covariates in self.row_inputs:
            if len(covariates) != n:
                raise ValueError(
                    f"{owner} has {n} rows, but the covariates have {len(covariates)}."
                )

    def scaled_to(self, y: Any) -> Self:
        """Return the kernel with its left-out parameters at their first guesses.

        A Mixture takes the result as it is, and learns none of them.
        """
        table = Table.of(y, "y")
        kernel = replace(self, guessed=(), learned={}, **self.settings(table))
        numeric = kernel.given(*kernel.row_inputs)
        numeric.check_data(table)
        if not (names := tuple(self.left_out)):
            return kernel
        table.refuse_empty_columns()
        defaults = numeric.defaults(table)
        if lacking := [name for name in names if name not in defaults]:
            raise ValueError(f"{type(self).__name__} has no default for {', '.join(lacking)}.")
        learned = {name: defaults[name] for name in names if isinstance(defaults[name], Learned)}
        guesses = {name: first_guess(defaults[name]) for name in names}
        return replace(kernel, guessed=names, learned=learned, **guesses)

    def rescaled(self, table: Table) -> Self:
        """Return a scaled kernel with the same model, but the defaults of other rows."""
        left_out: dict[str, Any] = dict.fromkeys(self.guessed)
        return replace(self, **left_out).scaled_to(table)

    def unobserved(self) -> Self:
        """Return the kernel of a Mixture without data."""
        return self

    def log_marginal(self, y: Any) -> float:
        """Return the log density of rows that share one atom, with the atom integrated out."""
        if unknown := [*self.left_out, *self.symbolic]:
            raise ValueError(f"log_marginal needs numbers for {', '.join(unknown)}.")
        table = read_table(y, "y")
        kernel = self.scaled_to(table)
        points = kernel.given(*kernel.row_inputs).points(table.values)
        return kernel.log_marginal_of_stats(kernel.stats(points, np.zeros(len(points), int)))

    @property
    def family(self) -> Family:
        return compile_family(self.routines)

    def points(self, values: np.ndarray) -> Points:
        impossible = self.outside(values).any(axis=1)
        possible = np.where(impossible[:, None], np.nan, values) if impossible.any() else values
        encoded = self.encode(possible)
        if encoded.ndim != 2 or len(encoded) != len(values):
            raise ValueError(
                f"{type(self).__name__}.encode must return a row for each of the {len(values)} "
                f"points, not an array of shape {encoded.shape}."
            )
        marked = impossible if impossible.any() else None
        return Points(values, in_blocks(encoded), self.row_inputs, marked)

    def gaps(self, points: Points) -> np.ndarray:
        """Return the rows whose missing values must be drawn before they can be added up."""
        incomplete = self._drawn_cells(points.values).any(axis=1)
        return np.flatnonzero(incomplete)

    def _drawn_cells(self, values: np.ndarray) -> np.ndarray:
        return np.isnan(values) & self.routines.fills_gaps

    def fill(
        self, points: Points, rng: np.random.Generator, atoms: Any = None, labels: Any = ()
    ) -> np.ndarray:
        """Return the blocks with their gaps drawn: given each row's atom, or else from the base."""
        if not len(gaps := self.gaps(points)):
            return points.blocks
        atoms = np.empty((0, self.n_atom)) if atoms is None else np.ascontiguousarray(atoms)
        labels = np.array(labels, np.int32)
        return components.fill(self.family, self.hyper, atoms, labels, points.blocks, gaps, rng)

    def stats(self, points: Points, labels: np.ndarray) -> np.ndarray:
        """Return the sufficient statistics of each cluster."""
        if len(gaps := self.gaps(points)):
            raise ValueError(
                f"Row {gaps[0]} has a missing value, with which {type(self).__name__} has no "
                "sufficient statistics and no closed marginal. Mixture takes such rows."
            )
        stats = np.zeros((labels.max() + 1, self.n_stats))
        self.accumulate(stats, points.blocks, labels)
        return stats

    def accumulate(self, stats: np.ndarray, blocks: np.ndarray, labels: np.ndarray) -> None:
        """Add completed points to the statistics of their clusters."""
        _check_length(stats, self.n_stats, "n_stats")
        components.accumulate(self.family, self.hyper, blocks, labels.astype(np.int32), stats)

    def log_marginal_of_stats(self, stats: np.ndarray) -> float:
        _check_length(stats, self.n_stats, "n_stats")
        return components.log_marginal(self.family, self.hyper, stats)

    def draw_atoms(self, stats: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw each cluster's atom from its posterior, which for zero stats is the base measure."""
        _check_length(stats, self.n_stats, "n_stats")
        atoms = np.empty((len(stats), self.n_atom))
        components.draw_atoms(self.family, self.hyper, stats, atoms, rng)
        return atoms

    def log_predictive(self, points: Points, stats: np.ndarray | None = None) -> np.ndarray:
        """Score each point as the next of a cluster, by default of an empty one."""
        stats = np.zeros(self.n_stats) if stats is None else stats
        _check_length(stats, self.n_stats, "n_stats")
        out = np.empty(len(points))
        components.log_predictive(self.family, self.hyper, stats, points.blocks, out)
        return out if points.impossible is None else np.where(points.impossible, -np.inf, out)

    def log_densities(self, atoms: np.ndarray, points: Points) -> np.ndarray:
        """Return (atom, point) log densities."""
        _check_length(atoms, self.n_atom, "n_atom")
        out = np.empty((len(atoms), len(points)))
        components.log_densities(self.family, self.hyper, atoms, points.blocks, out)
        return out if points.impossible is None else np.where(points.impossible, -np.inf, out)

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


def _log_tail(cdf: np.ndarray, upper: bool) -> np.ndarray:
    return np.log1p(-np.minimum(cdf, 1)) if upper else np.log(cdf)


def _check_length(array: np.ndarray, length: int, name: str) -> None:
    if array.shape[-1] != length:
        raise ValueError(f"The kernel's {name} is {length}, but it was given {array.shape[-1]}.")


def _example(shape: tuple[int, ...]) -> np.ndarray:
    """No entry is 0, and a matrix is positive definite."""
    return np.pi * (1 + np.eye(shape[0]) if len(shape) == 2 else np.ones(shape))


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
