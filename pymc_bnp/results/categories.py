"""The names of a Mixture's categories, which its records know only by position.

They are the coordinate of a ``pm.Data`` that nothing reads, so that ``pm.sample`` saves them.
"""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm

from pymc_bnp.compat import group, results_in_scope
from pymc_bnp.kernels import Kernel, LinearRegression, Product
from pymc_bnp.results.records import Archive, stat_name
from pymc_bnp.tables import Table

Categories = dict[int, tuple[str, list[str]]]
"""For the position of each column that has categories: how an error calls it, and their names."""


def categories_of(table: Table | None, kernel: Kernel) -> Categories:
    """List the categories of the observed columns, and then those of any covariates."""
    if table is None:
        return {}
    parts = kernel.kernels if isinstance(kernel, Product) else [kernel]
    tables = [table, *(part.known for part in parts if isinstance(part, LinearRegression))]
    columns = [
        (each.name(j), levels) for each in tables for j, levels in enumerate(each.categories)
    ]
    return {
        position: (column, list(map(_text, levels)))
        for position, (column, levels) in enumerate(columns)
        if levels is not None and len(levels)
    }


def _text(category: Any) -> str:
    """Spell 1, 1.0 and True alike, since a gap or a file turns one into another."""
    is_whole = isinstance(category, Real | np.bool_) and float(category).is_integer()
    return repr(int(category) if is_whole else str(category))


def add_to_model(name: str, categories: Categories, model: pm.Model) -> None:
    labels = [f"{j}: {each}" for j, (_, names) in categories.items() for each in names]
    if labels:
        dim = _dim(model.name_for(name))
        model.add_coord(dim, labels)
        codes = np.concatenate([np.arange(len(names)) for _, names in categories.values()])
        pm.Data(f"{name}_category_codes", codes, dims=dim)


def _dim(mixture: str) -> str:
    return f"{mixture}_category_names"


class CheckedArchive(Archive):
    """Refuses results whose categories are not the model's."""

    def __init__(self, mixture: str, categories: Categories) -> None:
        super().__init__(mixture)
        self.categories = categories

    def __reduce__(self) -> tuple[type, Any]:
        return CheckedArchive, (self.mixture, self.categories)

    def check(self, idata: Any) -> None:
        """A result without names passes, as does a column that the model has only as codes."""
        constants = group(idata, "constant_data")
        if constants is None or _dim(self.mixture) not in constants.coords:
            return
        fitted = _by_column(constants[_dim(self.mixture)].values.tolist())
        for position, (column, names) in self.categories.items():
            if fitted.get(position, names) != names:
                raise ValueError(
                    f"{column} has the categories {_listed(names)}, but the draws of "
                    f"{self.mixture!r} were fitted with {_listed(fitted[position])}. Give the "
                    "model the same ones, in the same order: pd.Categorical(values, categories)."
                )

    def _index_holding(self, wanted: float) -> dict[float, bytes]:
        index = super()._index_holding(wanted)
        name = stat_name(self.mixture)
        for idata in results_in_scope() if self.categories else ():
            stats = group(idata, "sample_stats")
            if stats is not None and name in stats and index[wanted] in stats[name].values:
                self.check(idata)
                break
        return index


def _by_column(labels: Iterable[str]) -> dict[int, list[str]]:
    names: dict[int, list[str]] = {}
    for label in labels:
        position, _, name = label.partition(": ")
        names.setdefault(int(position), []).append(name)
    return names


def _listed(names: list[str]) -> str:
    return f"[{', '.join(names)}]"
