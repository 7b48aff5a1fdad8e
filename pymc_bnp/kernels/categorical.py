"""The categorical kernel."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pymc_bnp.kernels.algebra.dirichlet import CODES, smoothed_shares
from pymc_bnp.kernels.columns import not_counts
from pymc_bnp.kernels.definition import SETTING
from pymc_bnp.kernels.independent import IndependentColumns, pinned_counts
from pymc_bnp.parameters import Parameter, length
from pymc_bnp.tables import Table

MAX_CATEGORIES = 2000


@dataclass(frozen=True, eq=False)
class Categorical(IndependentColumns):
    r"""Categories, in one column or in several: a latent class model.

    .. math:: p \sim \text{Dirichlet}(\alpha), \quad y \sim \text{Categorical}(p)

    A column holds text, booleans, a pandas categorical, or codes from 0.

    Parameters
    ----------
    alpha : float, vector or PyMC variable, optional
        One concentration for all categories, or one for each category of a column, or one for
        each category of every column in turn. By default they follow the shares in the data, and
        `Mixture` learns their sum.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> round(bnp.kernels.Categorical(alpha=1).log_marginal(["red", "blue"]), 3)
    -1.792
    """

    alpha: Parameter = None
    categories: tuple[tuple[Any, ...], ...] = field(
        default=(), kw_only=True, repr=False, metadata=SETTING
    )
    """Those of each column."""

    routines = CODES
    discrete = True
    support = "categories, or their codes from 0"

    def __post_init__(self) -> None:
        self.check_numbers(positive=("alpha",), ndim=1)
        if self.categories and set(self._sizes) != {length(self.alpha)}:
            self.check_lengths("alpha", expected=self.n_atom, unit="categories")

    @property
    def n_columns(self) -> int:
        return len(self.columns) or 1

    @cached_property
    def _levels(self) -> tuple[Any, ...]:
        if not self.categories and not length(self.alpha):
            raise ValueError("Without data, Categorical needs an alpha for each category.")
        return self.categories or (range(length(self.alpha)),) * self.n_columns

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.array([len(levels) for levels in self._levels])

    @cached_property
    def _starts(self) -> np.ndarray:
        return self._sizes.cumsum() - self._sizes

    @property
    def n_atom(self) -> int:
        return int(self._sizes.sum())

    @property
    def n_stats(self) -> int:
        return self.n_atom + 1

    @cached_property
    def hyper(self) -> np.ndarray:
        return np.insert(np.resize(self.alpha, self.n_atom), self._starts, self._sizes)

    def settings(self, table: Table) -> dict[str, Any]:
        categories = []
        for column, levels in enumerate(table.categories):
            if levels is None:
                size = int(np.nanmax(table.values[:, column], initial=0)) + 1
                shared = length(self.alpha) and len(table.columns) == 1
                levels = range(length(self.alpha) if shared else size)
            if len(levels) > MAX_CATEGORIES:
                raise ValueError(
                    f"{table.name(column)} has {len(levels):,} categories, over the limit of "
                    f"{MAX_CATEGORIES:,}. If it names the rows, make it the index."
                )
            categories.append(tuple(levels))
        return super().settings(table) | {"categories": tuple(categories)}

    def defaults(self, table: Table) -> dict[str, Any]:
        codes = self.encode(table.values)
        counts = np.bincount(codes[codes >= 0].astype(int), minlength=self.n_atom)
        columns = np.split(counts, self._starts[1:])
        shares = np.concatenate([len(each) * smoothed_shares(each) for each in columns])
        return {"alpha": self._alikeness("category_alikeness") * shares}

    @property
    def size_places(self) -> Any:
        return self._starts + np.arange(self.n_columns)

    @property
    def places(self) -> dict[str, Any]:
        return {"alpha": np.arange(self.n_atom) + 1 + np.arange(self.n_columns).repeat(self._sizes)}

    @property
    def column_edges(self) -> np.ndarray:
        edges = np.append(self._starts, self.n_atom)
        return np.array([edges + np.arange(len(edges)), edges])

    def pinned(self, atom: np.ndarray) -> np.ndarray:
        return np.insert(pinned_counts(atom), self._starts, self._sizes)

    def base_weights(self, hyper: np.ndarray) -> np.ndarray:
        return np.add.reduceat(hyper[:, self.places["alpha"]], self._starts, axis=1)

    def _check_kinds(self, table: Table) -> None:
        pass

    def outside(self, values: np.ndarray) -> np.ndarray:
        return not_counts(values) | (values >= self._sizes)

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(values + self._starts, nan=-1)

    def name_atoms(self, atoms: np.ndarray) -> dict[str, np.ndarray]:
        names = [
            f"p[{level}]" if self.n_columns == 1 else f"p[{column}, {level}]"
            for column, levels in zip(self.names, self._levels, strict=True)
            for level in levels
        ]
        return dict(zip(names, np.exp(atoms).T, strict=True))

    def sample(self, atoms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        races = np.split(atoms + rng.gumbel(size=atoms.shape), self._starts[1:], axis=1)
        return np.column_stack([race.argmax(axis=1) for race in races])
