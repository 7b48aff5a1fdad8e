"""The multinomial kernel."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from pymc_bnp.kernels.algebra.dirichlet import COUNTS, smoothed_shares
from pymc_bnp.kernels.columns import ColumnsKernel, check_total, not_counts
from pymc_bnp.kernels.defaults.learned import factor
from pymc_bnp.kernels.definition import SETTING
from pymc_bnp.parameters import Parameter
from pymc_bnp.tables import Table


@dataclass(frozen=True, eq=False)
class Multinomial(ColumnsKernel):
    r"""Rows of counts, such as the words of a document, given their totals.

    .. math:: p \sim \text{Dirichlet}(\alpha), \quad y \sim \text{Multinomial}(n, p)

    A row may be missing as a whole. One that lacks only some counts has no known total: model
    such data with `Poisson`.

    Parameters
    ----------
    alpha : float, vector or PyMC variable, optional
        The concentration of each column. By default they follow the shares in the data, and
        `Mixture` learns their sum.
    n : int or vector, optional
        The totals of simulated rows. By default, those of the data: row by row if as many rows
        are drawn, and otherwise picked at random.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> round(bnp.kernels.Multinomial(alpha=1).log_marginal([[1, 0, 1]]), 3)
    -1.792
    """

    alpha: Parameter = None
    n: Any = field(default=None, kw_only=True, repr=False, metadata=SETTING)

    routines = COUNTS
    discrete = True
    atoms_suffice = False
    support = "whole numbers from 0"

    def __post_init__(self) -> None:
        self.check_numbers(positive=("alpha",), ndim=1)
        self.check_lengths("alpha")

    @property
    def n_atom(self) -> int:
        return self.n_columns

    @property
    def n_stats(self) -> int:
        return self.n_columns + 1

    @cached_property
    def hyper(self) -> np.ndarray:
        return np.append(self.n_columns, self.by_column(self.alpha))

    def settings(self, table: Table) -> dict[str, Any]:
        n = table.values.sum(axis=1) if self.n is None else self.n
        return super().settings(table) | {"n": n}

    def defaults(self, table: Table) -> dict[str, Any]:
        shares = self.n_columns * smoothed_shares(np.nansum(table.values, axis=0))
        return {"alpha": factor("count_alikeness", 2.0) * shares}

    @property
    def size_places(self) -> Any:
        return [0]

    @property
    def places(self) -> dict[str, Any]:
        return {"alpha": 1 + np.arange(self.n_columns)}

    def check(self, table: Table) -> None:
        super().check(table)
        if self.n_columns < 2:
            raise ValueError(f"{table.argument} has 1 column; Multinomial takes one per outcome.")
        gaps = np.isnan(table.values)
        partial = gaps & ~gaps.all(axis=1, keepdims=True)
        table.refuse(partial, "Multinomial needs a row's total. Poisson takes such gaps")
        check_total(table.values, table.argument)

    def outside(self, values: np.ndarray) -> np.ndarray:
        return not_counts(values)

    def encode(self, values: np.ndarray) -> np.ndarray:
        counts = np.nan_to_num(values)
        log_ways = special.gammaln(counts.sum(axis=1) + 1) - special.gammaln(counts + 1).sum(axis=1)
        return np.column_stack([counts, log_ways])

    def name_atoms(self, atoms: np.ndarray) -> dict[str, np.ndarray]:
        return self.name_columns("p", np.exp(atoms))

    def sample(self, atoms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        given = np.atleast_1d(np.asarray(self.n, float))
        known = given[~np.isnan(given)]
        if not len(known) or not_counts(known).any():
            raise ValueError("Multinomial needs whole totals to draw rows, as in n=10.")
        totals = rng.choice(known, len(atoms))
        if len(given) == len(atoms):
            totals = np.where(np.isnan(given), totals, given)
        return rng.multinomial(totals.astype(np.int64), special.softmax(atoms, axis=1))
