"""The Bernoulli and binomial kernels."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from pymc_bnp.kernels.algebra import laws
from pymc_bnp.kernels.algebra.dirichlet import CODES, COUNTS, smoothed_shares
from pymc_bnp.kernels.algebra.sums import encode_pairs
from pymc_bnp.kernels.columns import CountsKernel, check_total, not_counts
from pymc_bnp.kernels.definition import SETTING
from pymc_bnp.kernels.independent import IndependentColumns, pinned_counts
from pymc_bnp.parameters import Parameter
from pymc_bnp.tables import Table


@dataclass(frozen=True, eq=False)
class BetaChances(CountsKernel, IndependentColumns):
    """Each column is a group of two outcomes: failure, then success."""

    alpha: Parameter = None
    beta: Parameter = None

    takes_weights = True

    def __post_init__(self) -> None:
        self.check_numbers(positive=("alpha", "beta"), ndim=1)
        self.check_lengths("alpha", "beta")
        super().__post_init__()

    @property
    def n_atom(self) -> int:
        return 2 * self.n_columns

    @property
    def n_stats(self) -> int:
        return self.n_atom + 1

    @cached_property
    def hyper(self) -> np.ndarray:
        return self.by_column(2, self.beta, self.alpha)

    def defaults(self, table: Table) -> dict[str, Any]:
        counts = np.nansum([table.values, self.sizes - table.values], axis=1)
        alpha, beta = 2 * smoothed_shares(counts.T).T
        weight = self._alikeness("chance_alikeness") if len(self.left_out) == 2 else 1.0
        return {"alpha": weight * alpha, "beta": weight * beta}

    @property
    def size_places(self) -> Any:
        return 3 * np.arange(self.n_columns)

    @property
    def places(self) -> dict[str, Any]:
        starts = 3 * np.arange(self.n_columns)
        return {"beta": starts + 1, "alpha": starts + 2}

    def _most_observations(self, table: Table) -> float:
        return len(table.values) * np.nanmean(self.sizes, axis=0).max()

    def pinned(self, atom: np.ndarray) -> np.ndarray:
        return self.by_column(2, *pinned_counts(atom).reshape(-1, 2).T)

    def base_weights(self, hyper: np.ndarray) -> np.ndarray:
        return hyper[:, 1::3] + hyper[:, 2::3]

    def outside(self, values: np.ndarray) -> np.ndarray:
        return not_counts(values) | (values > self.sizes)

    def name_atoms(self, atoms: np.ndarray) -> dict[str, np.ndarray]:
        return self.name_columns("p", np.exp(atoms[:, 1::2]))

    def sample(self, atoms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        trials = np.nan_to_num(self.sizes).astype(np.int64)
        return self.with_gaps(rng.binomial(trials, np.exp(atoms[:, 1::2])))

    def law(self, atoms: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        return laws.Successes(self.sizes_of(column), *np.exp(self.of_column(atoms, column)))

    def prior_law(self, hyper: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        _, beta, alpha = self.of_column(hyper, column)
        return laws.BetaBinomial(self.sizes_of(column), alpha, beta)


@dataclass(frozen=True, eq=False)
class Bernoulli(BetaChances):
    r"""Yes-or-no columns, independent within a cluster.

    .. math:: p \sim \text{Beta}(\alpha, \beta), \quad y \sim \text{Bernoulli}(p)

    Parameters
    ----------
    alpha, beta : float, vector or PyMC variable, optional
        The prior's counts of yes and of no. By default they are in the shares of the data,
        and `Mixture` learns their sum.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> round(bnp.kernels.Bernoulli(alpha=1, beta=1).log_marginal([True, True]), 3)
    -1.099
    """

    routines = CODES
    support = "booleans, or 0 and 1"

    def _check_kinds(self, table: Table) -> None:
        for column, levels in enumerate(table.categories):
            if levels is not None and levels.tolist() != [False, True]:
                raise ValueError(
                    f"{table.name(column)} holds categories; Bernoulli takes {self.support}."
                )

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(values + 2 * np.arange(self.n_columns), nan=-1)


@dataclass(frozen=True, eq=False)
class Binomial(BetaChances):
    r"""Successes out of n trials, in columns that are independent within a cluster.

    .. math:: p \sim \text{Beta}(\alpha, \beta), \quad y \sim \text{Binomial}(n, p)

    Parameters
    ----------
    alpha, beta : float, vector or PyMC variable, optional
        The prior's successes and failures. By default they are in the shares of the data,
        and `Mixture` learns their sum.
    n : int, array-like or ``pm.Data``
        The trials of all rows, of each row, or of each row and column. Give it by name.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> round(bnp.kernels.Binomial(alpha=1, beta=1, n=9).log_marginal([4]), 3)
    -2.303
    """

    n: Any = field(default=None, kw_only=True, metadata=SETTING)

    routines = COUNTS
    size_field = "n"
    support = "whole numbers from 0 to n"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n is None:
            raise TypeError("Binomial needs its number of trials, as in Binomial(n=10).")

    def check_sizes(self, sizes: Table) -> None:
        sizes.refuse(not_counts(sizes.values), "n must be a whole number from 0")

    def check_data(self, table: Table) -> None:
        super().check_data(table)
        check_total(self.sizes + 0 * table.values, "n")

    def encode(self, values: np.ndarray) -> np.ndarray:
        failures = self.sizes - values
        log_ways = -np.log1p(self.sizes) - special.betaln(values + 1, failures + 1)
        return encode_pairs(failures, values, log_ways)
