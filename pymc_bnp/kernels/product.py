"""The kernel of a mixed table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pymc_bnp._numba.family import Routines
from pymc_bnp.kernels.algebra import composition, laws
from pymc_bnp.kernels.base import Kernel
from pymc_bnp.kernels.defaults.choice import usual_parts
from pymc_bnp.kernels.defaults.hyperprior import Part
from pymc_bnp.kernels.definition import SETTING
from pymc_bnp.tables import Table

MOST_LISTED_COLUMNS = 20


@dataclass(frozen=True, eq=False)
class Product(Kernel):
    r"""A kernel for each group of columns. Within a cluster, the groups are independent.

    .. math:: f(y \mid \theta) = \prod_g f_g(y_g \mid \theta_g)

    Parameters
    ----------
    parts : dict, optional
        From a column, or a tuple of columns, to its kernel. An array's columns are numbered from
        0. Those that are left out get the kernels that `Mixture` would choose for them.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> table = {"a": [0.1, 2.3], "b": [1.5, 0.2], "visits": [0, 7], "member": [True, False]}
    >>> bnp.kernels.Product({"visits": bnp.kernels.Poisson()}).scaled_to(table).title
    'Mixture[Poisson: visits; MvNormal: a, b; Bernoulli: member]'
    """

    parts: Any = field(default=None, metadata=SETTING)
    positions: tuple[list[int], ...] = field(default=(), kw_only=True, repr=False, metadata=SETTING)
    """Where the columns of each part stand in the table."""
    widths: tuple[int, ...] = field(default=(), kw_only=True, repr=False, metadata=SETTING)
    """The number of columns that each part's routines read."""

    def __post_init__(self) -> None:
        parts = {} if self.parts is None else self.parts
        if not isinstance(parts, Mapping):
            raise TypeError(f"Product takes a dict from columns to kernels, not {parts!r}.")
        for key, part in parts.items():
            if not isinstance(part, Kernel) or isinstance(part, Product):
                raise TypeError(f"Product: {key!r} needs a kernel such as Poisson(), not {part!r}.")
        vars(self)["parts"] = dict(parts)

    @property
    def kernels(self) -> list[Kernel]:
        return list(self.parts.values())

    def with_kernels(self, kernels: Any) -> Self:
        return replace(self, parts=dict(zip(self.parts, kernels, strict=True)))

    def scaled_to(self, y: Any) -> Self:
        table = Table.of(y, "y")
        names = table.columns.tolist()
        placed = list(zip(_find(self.parts, names, table.argument), self.kernels, strict=True))
        taken = {position for positions, _ in placed for position in positions}
        placed += usual_parts(table, [j for j in range(len(names)) if j not in taken])
        scaled = [(where, part.scaled_to(table.select(where))) for where, part in placed]
        return self._arranged(names, scaled, table.values)

    def unobserved(self) -> Self:
        groups = [key if isinstance(key, tuple) else (key,) for key in self.parts]
        names = [name for group in groups for name in group]
        kernels = [replace(k, columns=group) for k, group in zip(self.kernels, groups, strict=True)]
        if not kernels or any(kernel.row_inputs for kernel in kernels):
            raise ValueError("Without data, Product needs parts, and none that has covariates.")
        placed = list(zip(_find(self.parts, names, "Product"), kernels, strict=True))
        return self._arranged(names, placed, np.ones((1, len(names))))

    def _arranged(self, names: list[Any], placed: list[Any], values: np.ndarray) -> Self:
        widths = [k.given(*k.row_inputs).encode(values[:, where]).shape[1] for where, k in placed]
        return replace(
            self,
            parts={tuple(names[j] for j in where): kernel for where, kernel in placed},
            columns=tuple(names),
            positions=tuple(where for where, _ in placed),
            widths=tuple(widths),
        )

    def rescaled(self, table: Table) -> Self:
        return self.with_kernels(kernel.rescaled(part) for kernel, part in self._split_table(table))

    @property
    def parts_in_hyper(self) -> list[Part]:
        parts, first_hyper, first_stat = [], 0, 0
        for kernel in self.kernels:
            parts.append(Part(kernel, first_hyper + composition.HEADER, first_stat))
            first_hyper += composition.HEADER + len(kernel.hyper)
            first_stat += kernel.n_stats
        return parts

    @property
    def title(self) -> str:
        described = (f"{type(k).__name__}: {_listed(k.columns)}" for k in self.kernels)
        return f"Mixture[{'; '.join(described)}]"

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return all(kernel.discrete for kernel in self.kernels)

    @property
    def discrete_columns(self) -> list[int]:
        parts = zip(self.kernels, self.positions, strict=True)
        return [position for kernel, where in parts if kernel.discrete for position in where]

    @property
    def censoring(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.kernels[0].censoring

    @property
    def takes_gaps(self) -> bool:  # type: ignore[override]
        return all(kernel.takes_gaps for kernel in self.kernels)

    @property
    def gaps_factorize(self) -> bool:  # type: ignore[override]
        return all(kernel.gaps_factorize for kernel in self.kernels if kernel.routines.fills_gaps)

    @property
    def atoms_suffice(self) -> bool:  # type: ignore[override]
        return all(kernel.atoms_suffice for kernel in self.kernels)

    @property
    def n_columns(self) -> int:
        return len(self.columns)

    @property
    def n_stats(self) -> int:
        return sum(kernel.n_stats for kernel in self.kernels)

    @property
    def n_atom(self) -> int:
        return sum(kernel.n_atom for kernel in self.kernels)

    @property
    def parameters(self) -> dict[str, Any]:
        return {
            f"{name} of {key!r}": value
            for key, kernel in self.parts.items()
            for name, value in kernel.parameters.items()
        }

    @cached_property
    def _n_symbolic(self) -> list[int]:
        return [len(kernel.symbolic) for kernel in self.kernels]

    def bind(self, *values: Any) -> Self:
        if not values:
            return self
        shares = _shares(values, self._n_symbolic)
        return self.with_kernels(
            k.bind(*share) for k, share in zip(self.kernels, shares, strict=True)
        )

    @property
    def routines(self) -> Routines:
        return composition.compose(self._kinds)

    @property
    def _kinds(self) -> tuple[Routines, ...]:
        return tuple(dict.fromkeys(kernel.routines for kernel in self.kernels))

    @cached_property
    def hyper(self) -> np.ndarray:
        kinds = self._kinds
        pieces: list[Any] = []
        for kernel, width in zip(self.kernels, self.widths, strict=True):
            sizes = len(kernel.hyper), kernel.n_stats, kernel.n_atom, width
            pieces += [(kinds.index(kernel.routines), *sizes), kernel.hyper]
        return np.concatenate(pieces)

    def with_hyper(self, hyper: np.ndarray) -> Self:
        shares = zip(self.kernels, composition.split_hyper(hyper), strict=True)
        return self.with_kernels(kernel.with_hyper(share) for kernel, share in shares)

    def with_examples(self, scale: float) -> Self:
        return self.with_kernels(kernel.with_examples(scale) for kernel in self.kernels)

    @property
    def size_places(self) -> Any:
        header = range(-composition.HEADER, 0)
        parts = self.parts_in_hyper
        return [first + place for k, first, _ in parts for place in (*header, *k.size_places)]

    @property
    def row_inputs(self) -> tuple[Any, ...]:
        return tuple(rows for kernel in self.kernels for rows in kernel.row_inputs)

    def given(self, *covariates: Any) -> Self:
        shares = _shares(covariates, [len(kernel.row_inputs) for kernel in self.kernels])
        kernels = [k.given(*share) for k, share in zip(self.kernels, shares, strict=True)]
        return self._with(parts=dict(zip(self.parts, kernels, strict=True)))

    def _split_table(self, table: Table) -> list[tuple[Kernel, Table]]:
        return list(zip(self.kernels, map(table.select, self.positions), strict=True))

    def _split_values(self, values: np.ndarray) -> list[tuple[Kernel, np.ndarray]]:
        return [
            (k, values[:, where]) for k, where in zip(self.kernels, self.positions, strict=True)
        ]

    def _split_atoms(self, atoms: np.ndarray) -> list[tuple[Kernel, np.ndarray]]:
        ends = np.cumsum([kernel.n_atom for kernel in self.kernels])
        return list(zip(self.kernels, np.split(atoms, ends[:-1], axis=1), strict=True))

    def _join(self, columns: list[np.ndarray]) -> np.ndarray:
        return np.hstack(columns)[:, np.argsort(np.concatenate(self.positions))]

    def check(self, table: Table) -> None:
        self._check_width(table)
        for kernel, part in self._split_table(table):
            kernel.check(part)

    def check_data(self, table: Table) -> None:
        self._check_width(table)
        for kernel, part in self._split_table(table):
            kernel.check_data(part)

    def outside(self, values: np.ndarray) -> np.ndarray:
        return self._join([kernel.outside(part) for kernel, part in self._split_values(values)])

    def _drawn_cells(self, values: np.ndarray) -> np.ndarray:
        return self._join([k._drawn_cells(part) for k, part in self._split_values(values)])

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([kernel.encode(part) for kernel, part in self._split_values(values)])

    def sample(self, atoms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._join([kernel.sample(part, rng) for kernel, part in self._split_atoms(atoms)])

    def impute(self, atoms: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        parts = zip(self._split_atoms(atoms), self.positions, strict=True)
        return self._join([k.impute(part, values[:, where], rng) for (k, part), where in parts])

    def law(self, atoms: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        part, own = self._find_column(column)
        kernel, atoms = self._split_atoms(atoms)[part]
        return kernel.law(atoms, own, given[:, self.positions[part]])

    def prior_law(self, hyper: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        part, own = self._find_column(column)
        kernel, first, _ = self.parts_in_hyper[part]
        hyper = hyper[:, first : first + len(kernel.hyper)]
        return kernel.prior_law(hyper, own, given[:, self.positions[part]])

    def _find_column(self, column: int) -> tuple[int, int]:
        """Return the part that holds a column, and its position there."""
        [part] = (part for part, where in enumerate(self.positions) if column in where)
        return part, self.positions[part].index(column)

    def name_atoms(self, atoms: np.ndarray) -> dict[str, np.ndarray]:
        return {
            name if kernel.n_columns > 1 else _of_column(name, kernel.columns[0]): values
            for kernel, part in self._split_atoms(atoms)
            for name, values in kernel.name_atoms(part).items()
        }


def _find(keys: Any, names: list[Any], argument: str) -> list[list[int]]:
    """Return the positions of the columns that each key names."""
    groups = [key if isinstance(key, tuple) and key not in names else (key,) for key in keys]
    wanted = [name for group in groups for name in group]
    for name in wanted:
        if name not in names:
            raise ValueError(f"Product names the column {name!r}, but {argument} has {names}.")
        if wanted.count(name) > 1:
            raise ValueError(f"Product names the column {name!r} twice.")
    return [[names.index(name) for name in group] for group in groups]


def _shares(values: tuple[Any, ...], counts: list[int]) -> list[list[Any]]:
    remaining = iter(values)
    return [[next(remaining) for _ in range(count)] for count in counts]


def _listed(columns: tuple[Any, ...]) -> str:
    if len(columns) > MOST_LISTED_COLUMNS:
        return f"{len(columns)} columns from {columns[0]} to {columns[-1]}"
    return ", ".join(map(str, columns))


def _of_column(name: str, column: Any) -> str:
    """Turn ``rate`` into ``rate[column]``, and ``p[red]`` into ``p[column, red]``."""
    stem, bracket, rest = name.partition("[")
    return f"{stem}[{column}, {rest}" if bracket else f"{name}[{column}]"
