"""What follows from a kernel's definition."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from pymc_bnp._numba.blocks import in_blocks
from pymc_bnp._numba.family import Family, compile_family
from pymc_bnp.kernels.algebra import components
from pymc_bnp.kernels.defaults.hyperprior import Hyperprior, Part
from pymc_bnp.kernels.defaults.learned import Learned, first_guess
from pymc_bnp.kernels.definition import Definition
from pymc_bnp.kernels.overruns import refuse_overruns
from pymc_bnp.parameters import is_symbolic, length
from pymc_bnp.tables import Table, read_table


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
class Kernel(Definition):
    """A likelihood with its conjugate base measure.

    A parameter is a number, a PyMC variable, or None. It is then scaled to the data, and a
    `Mixture` learns it.
    """

    censoring = cast(tuple[str, ...], ())
    """The keys of the Mixture's ``censored``."""

    def for_censored(self, sides: tuple[str, ...]) -> Self:
        """Return the kernel for values that may be known only to lie between bounds."""
        raise ValueError(
            f"{type(self).__name__} takes no censored values. Use LogNormal, Normal, Exponential "
            "or LinearRegression, or else a Partition with pm.Censored."
        )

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

    @property
    def kernels(self) -> list["Kernel"]:
        """The parts of a product, or else this kernel alone."""
        return [self]

    def with_kernels(self, kernels: Iterable["Kernel"]) -> "Kernel":
        """Return the kernel with others in place of its `kernels`, for the same columns."""
        [kernel] = kernels
        return kernel

    @property
    def parts_in_hyper(self) -> list[Part]:
        return [Part(self, 0, 0)]

    @cached_property
    def hyperprior(self) -> Hyperprior:
        return Hyperprior(self)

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
        kernel = self._with_defaults(table)
        refuse_overruns(kernel, table.values)
        return kernel

    def _with_defaults(self, table: Table) -> Self:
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

    # The compiled routines, called with checked lengths.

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


def _check_length(array: np.ndarray, length: int, name: str) -> None:
    if array.shape[-1] != length:
        raise ValueError(f"The kernel's {name} is {length}, but it was given {array.shape[-1]}.")


def _example(shape: tuple[int, ...]) -> np.ndarray:
    """No entry is 0, and a matrix is positive definite."""
    return np.pi * (1 + np.eye(shape[0]) if len(shape) == 2 else np.ones(shape))
