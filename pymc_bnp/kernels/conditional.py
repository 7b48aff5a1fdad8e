"""The kernel of a Mixture whose weights follow covariates.

Its partition has the law of a joint mixture of the response and the covariates. So to the sampler
it is a `Product`, and to all else a kernel of the response that needs covariates.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pymc_bnp.kernels.algebra.composition import HEADER
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.kernels.columns import refuse_random
from pymc_bnp.kernels.defaults.choice import usual_parts
from pymc_bnp.kernels.definition import SETTING
from pymc_bnp.kernels.independent import IndependentColumns
from pymc_bnp.kernels.product import Product
from pymc_bnp.kernels.ranks import Ranks
from pymc_bnp.kernels.slopes import SharedSlopes
from pymc_bnp.parameters import is_symbolic, without_dims
from pymc_bnp.tables import Table, read_table, refuse_other_order

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Covariates:
    """The covariates on which the weights depend, and their kernel, scaled to them."""

    kernel: Kernel
    known: Table
    """Those that the prior was built on, for their names and categories."""
    rows: Any
    """Checked numbers, or a graph of ``pm.Data``."""

    @classmethod
    def of(cls, covariates: Any, kernel: Kernel | None) -> Self:
        if is_symbolic(covariates := without_dims(covariates)):
            refuse_random(covariates, "covariates")
        known = read_table(covariates, "covariates")
        known.refuse_empty_columns()
        kernel = _usual_kernel(known) if kernel is None else kernel
        if kernel.row_inputs:
            raise ValueError(
                "The kernel of the covariates cannot have data of its own on each row."
            )
        if len(known.columns) > 1:
            kernel = _each_part(kernel, _selecting)
        rows = covariates if is_symbolic(covariates) else known.values
        return cls(kernel.scaled_to(known), known, rows)

    def given(self, rows: Any) -> Self:
        """Check other rows. In an array of floats, categories are already coded."""
        is_coded = isinstance(rows, np.ndarray) and rows.dtype == float
        table = read_table(rows, "covariates", self.known.as_codes() if is_coded else self.known)
        self.kernel.check_data(replace(table, categories=self.known.categories))
        return replace(self, rows=table.values)

    def read(self, rows: Any) -> Self:
        """Check new rows as users hold them."""
        return self.given(rows.astype(object) if isinstance(rows, np.ndarray) else rows)

    def among(self, named: dict[Any, Any]) -> dict[Any, Any]:
        """Pick these covariates out of named columns."""
        return pick_columns(named, self.known) if len(named) > 1 else named

    @property
    def table(self) -> Table:
        """The rows as they are now, with their names and categories."""
        table = read_table(self.rows, "covariates", self.known.as_codes())
        return replace(table, categories=self.known.categories)

    def to_frame(self, rows: Array, index: pd.Index) -> pd.DataFrame:
        """Give checked rows their names and categories."""
        return replace(self.known, values=rows, index=index).to_frame()

    def rescaled(self) -> Self:
        """Return them with the defaults of the rows as they are now."""
        return replace(self, kernel=self.kernel.rescaled(table := self.table), rows=table.values)

    @property
    def points(self) -> Points:
        return self.kernel.points(self.table.values)


def _usual_kernel(table: Table) -> Kernel:
    numeric = [j for j, levels in enumerate(table.categories) if levels is None]
    others = usual_parts(table, sorted(set(range(len(table.columns))) - set(numeric)))
    parts = [(numeric, Ranks()), *others] if numeric else others
    if len(parts) == 1:
        return parts[0][1]
    return Product({tuple(table.columns[where]): kernel for where, kernel in parts})


def _selecting(kernel: Kernel) -> Kernel:
    is_able = isinstance(kernel, IndependentColumns)
    return replace(kernel, selects_among_few=True) if is_able else kernel  # type: ignore[call-arg]


def _each_part(kernel: Kernel, change: Any) -> Kernel:
    return kernel.with_kernels([change(part) for part in kernel.kernels])


def pick_columns(named: dict[Any, Any], known: Table) -> dict[Any, Any]:
    if lacking := [name for name in known.columns if name not in named]:
        raise ValueError(f"covariates lacks the columns {lacking}.")
    return {name: named[name] for name in known.columns}


def name_covariates(kernel: Kernel, atoms: Array) -> dict[str, Array]:
    """Name their parameters by column even if there is one, to tell them from the response's."""
    return (kernel if isinstance(kernel, Product) else Product({0: kernel})).name_atoms(atoms)


def as_response(kernel: Kernel | None) -> Kernel | None:
    """Return a kernel that is yet to be scaled, with the defaults that suit local clusters."""
    return kernel and _each_part(kernel, SharedSlopes.in_place_of)


@dataclass(frozen=True, eq=False)
class Conditional(Product):
    """The parts of the response's kernel, and then those of the covariates'."""

    first_response: Any = field(default=None, kw_only=True, repr=False, metadata=SETTING)
    first_covariates: Any = field(default=None, kw_only=True, repr=False, metadata=SETTING)
    """The two as they were joined. The parts may have changed since: see `response`."""

    @classmethod
    def of(cls, response: Kernel, covariates: Covariates, table: Table | None) -> "Conditional":
        """Join the scaled kernel of some observations, if there are any, to their covariates."""
        values, width = covariates.table.values, response.n_columns
        if table is not None and len(table.values) != len(values):
            raise ValueError(
                f"{table.argument} has {len(table.values)} rows, but the covariates of the prior "
                f"have {len(values)}."
            )
        refuse_other_order(observed=table, covariates=covariates.known)
        positions = [*_positions(response, 0), *_positions(covariates.kernel, width)]
        rows = np.hstack([np.ones((len(values), width)), values])
        kernels = [*response.kernels, *covariates.kernel.kernels]
        numeric = [kernel.given(*kernel.row_inputs) for kernel in kernels]
        for kernel in numeric:
            kernel.check_rows("CovariateDependent", len(values))
        return cls(
            dict(enumerate(kernels)),
            columns=response.columns or tuple(range(width)),
            positions=tuple(positions),
            widths=tuple(
                kernel.encode(rows[:, where]).shape[1]
                for kernel, where in zip(numeric, positions, strict=True)
            ),
            first_response=response,
            first_covariates=covariates,
        )

    @property
    def _n_own(self) -> int:
        return len(self.first_response.kernels)

    @property
    def response(self) -> Kernel:
        return self.first_response.with_kernels(self.kernels[: self._n_own])

    @property
    def covariates(self) -> Covariates:
        kernel = self.first_covariates.kernel.with_kernels(self.kernels[self._n_own :])
        return replace(self.first_covariates, kernel=kernel)

    @property
    def response_ends(self) -> tuple[int, int, int]:
        """Where the covariates start in ``hyper``, in an atom and in a point."""
        hyper = self.parts_in_hyper[self._n_own].first_hyper - HEADER
        return hyper, self.response.n_atom, sum(self.widths[: self._n_own])

    @property
    def row_inputs(self) -> tuple[Any, ...]:
        return (*super().row_inputs, self.first_covariates.rows)

    def given(self, *covariates: Any) -> Self:
        *own, last = covariates
        return super().given(*own)._with(first_covariates=self.first_covariates.given(last))

    def rescaled(self, table: Table) -> Self:
        response, covariates = self.response.rescaled(table), self.covariates.rescaled()
        return self.with_kernels([*response.kernels, *covariates.kernel.kernels])

    # The sampler reads both.

    def encode(self, values: Array) -> Array:
        return super().encode(np.hstack([values, self.first_covariates.rows]))

    @property
    def blank_points(self) -> Points:
        """The covariates, for rows whose response is yet to be drawn."""
        return self.points(np.full((len(self.first_covariates.rows), self.n_columns), np.nan))

    def gaps(self, points: Points) -> Array:
        both = np.hstack([points.values, points.covariates[-1]])
        return np.flatnonzero(self._drawn_cells(both).any(axis=1))

    def name_atoms(self, atoms: Array) -> dict[str, Array]:
        own, others = np.hsplit(atoms, [self.response.n_atom])
        named = self.response.name_atoms(own)
        profiles = name_covariates(self.covariates.kernel, others).items()
        return named | {f"covariates' {k}" if k in named else k: each for k, each in profiles}

    # Users see the response.

    @property
    def title(self) -> str:
        return f"CovariateDependent{self.response.title}"

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.response.row_shape

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.response.discrete

    @property
    def discrete_columns(self) -> list[int]:
        return self.response.discrete_columns

    @property
    def takes_gaps(self) -> bool:  # type: ignore[override]
        return self.response.takes_gaps

    def check(self, table: Table) -> None:
        self.response.check(table)

    def check_data(self, table: Table) -> None:
        self.check_rows(table.argument, len(table.values))
        self.response.check_data(table)

    def outside(self, values: Array) -> Array:
        return self.response.outside(values)

    def sample(self, atoms: Array, rng: np.random.Generator) -> Array:
        return self.response.sample(atoms[:, : self.response.n_atom], rng)

    def impute(self, atoms: Array, values: Array, rng: np.random.Generator) -> Array:
        return self.response.impute(atoms[:, : self.response.n_atom], values, rng)


def _positions(kernel: Kernel, first: int) -> list[list[int]]:
    own = kernel.positions if isinstance(kernel, Product) else [range(kernel.n_columns)]
    return [[first + column for column in where] for where in own]
