"""What every kernel has."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pymc_bnp.engine.conjugate import components
from pymc_bnp.engine.conjugate.chain import in_blocks
from pymc_bnp.engine.conjugate.family import Family, Routines, compile_family
from pymc_bnp.parameters import Parameterized, is_symbolic
from pymc_bnp.tables import Table, read_table


@dataclass(frozen=True, eq=False)
class Points:
    """Checked rows, and their layout for compiled code."""

    values: np.ndarray
    blocks: np.ndarray

    def __len__(self) -> int:
        return len(self.values)


@dataclass(frozen=True, eq=False)
class Kernel(Parameterized, ABC):
    """A likelihood with its conjugate base measure.

    A parameter is a number, a PyMC variable, or None and then scaled to the data.
    """

    discrete = False
    """Whether the density is a probability mass function."""

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one observation."""
        return ()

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
        """Draw one row from each atom."""

    def defaults(self, table: Table) -> dict[str, Any]:
        """Return values, scaled to the data, for the parameters that may be left out."""
        return {}

    def check(self, table: Table) -> None:
        """Refuse data that the kernel cannot describe. By default: all but one numeric column."""
        name = type(self).__name__
        if len(table.columns) != 1:
            raise ValueError(f"{table.argument} has {len(table.columns)} columns; {name} takes 1.")
        if (levels := table.categories[0]) is not None:
            raise ValueError(
                f"{table.argument} holds categories such as {levels[0]!r}; {name} takes numbers."
            )
        table.refuse(np.isnan(table.values), f"{name} takes no missing values")

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Turn (row, column) values into the columns that the routines read."""
        return values

    def cdf(self, atoms: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return (atom, point) distribution functions, at a vector of values."""
        raise ValueError(f"{type(self).__name__} has no distribution function.")

    def prior_cdf(self, values: np.ndarray) -> np.ndarray:
        """Return the distribution function of the prior predictive law."""
        raise ValueError(f"{type(self).__name__} has no distribution function.")

    @cached_property
    def hyper(self) -> np.ndarray:
        """The parameters as the routines read them. By default, in the order of the signature."""
        return np.array([getattr(self, field.name) for field in fields(self)], dtype=float)

    def with_hyper(self, hyper: np.ndarray) -> Self:
        """Return the kernel of a stored draw. Once scaled, a kernel reads only ``hyper``."""
        kernel = copy.copy(self)
        object.__setattr__(kernel, "hyper", hyper)
        return kernel

    @property
    def left_out(self) -> list[str]:
        """The parameters that wait to be scaled to the data."""
        return [field.name for field in fields(self) if getattr(self, field.name) is None]

    def scaled_to(self, y: Any) -> Self:
        """Return the kernel with its left-out parameters filled in from the data."""
        table = y if isinstance(y, Table) else read_table(y, "y")
        self.check(table)
        if not self.left_out:
            return self
        defaults = self.defaults(table)
        return replace(self, **{name: defaults[name] for name in self.left_out})

    def log_marginal(self, y: Any) -> float:
        """Return the log density of rows that share one atom, with the atom integrated out."""
        if unknown := [*self.left_out, *self.symbolic]:
            raise ValueError(f"log_marginal needs numbers for {', '.join(unknown)}.")
        table = read_table(y, "y")
        self.check(table)
        stats = self.stats(self.points(table.values), np.zeros(len(table.values), int))
        return self.log_marginal_of_stats(stats)

    @property
    def family(self) -> Family:
        return compile_family(self.routines)

    def points(self, values: np.ndarray) -> Points:
        return Points(values, in_blocks(self.encode(values)))

    def gaps(self, points: Points) -> np.ndarray:
        """Return the rows whose missing values must be drawn before they can be added up."""
        incomplete = np.isnan(points.values).any(axis=1) if self.routines.fills_gaps else []
        return np.flatnonzero(incomplete)

    def fill(
        self, points: Points, rng: np.random.Generator, atoms: Any = None, labels: Any = ()
    ) -> np.ndarray:
        """Return the blocks with their gaps drawn: given each row's atom, or else from the base."""
        if not len(gaps := self.gaps(points)):
            return points.blocks
        atoms = np.empty((0, self.n_atom)) if atoms is None else atoms
        labels = np.array(labels, np.int32)
        return components.fill(self.family, self.hyper, atoms, labels, points.blocks, gaps, rng)

    def stats(self, points: Points, labels: np.ndarray) -> np.ndarray:
        """Return the sufficient statistics of each cluster."""
        stats = np.zeros((labels.max() + 1, self.n_stats))
        labels = labels.astype(np.int32)
        components.accumulate(self.family, self.hyper, points.blocks, labels, stats)
        return stats

    def log_marginal_of_stats(self, stats: np.ndarray) -> float:
        return components.log_marginal(self.family, self.hyper, stats)

    def draw_atoms(self, stats: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw each cluster's atom from its posterior, which for zero stats is the base measure."""
        atoms = np.empty((len(stats), self.n_atom))
        components.draw_atoms(self.family, self.hyper, stats, atoms, rng)
        return atoms

    def log_predictive(self, points: Points, stats: np.ndarray | None = None) -> np.ndarray:
        """Score each point as the next of a cluster, by default of an empty one."""
        stats = np.zeros(self.n_stats) if stats is None else stats
        out = np.empty(len(points))
        components.log_predictive(self.family, self.hyper, stats, points.blocks, out)
        return out

    def log_densities(self, atoms: np.ndarray, points: Points) -> np.ndarray:
        """Return (atom, point) log densities."""
        out = np.empty((len(atoms), len(points)))
        components.log_densities(self.family, self.hyper, atoms, points.blocks, out)
        return out

    def check_numbers(self, real: tuple[str, ...] = (), positive: tuple[str, ...] = ()) -> None:
        """Check the scalar parameters that are given, and make the numeric ones floats."""
        for name in real + positive:
            value = getattr(self, name)
            if value is None or (is_symbolic(value) and value.ndim == 0):
                continue
            where = f"{type(self).__name__}: {name} must be"
            if isinstance(value, str) or np.ndim(value) != 0:
                raise TypeError(f"{where} one number or a scalar PyMC variable, not {value!r}.")
            number = float(value)
            if not (0 if name in positive else -np.inf) < number < np.inf:
                kind = "positive and finite" if name in positive else "finite"
                raise ValueError(f"{where} {kind}, not {number:g}.")
            object.__setattr__(self, name, number)
