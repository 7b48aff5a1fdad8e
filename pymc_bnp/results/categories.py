"""The names of a Mixture's categories, which its data and its records know only by position.

They are the coordinate of a ``pm.Data`` that nothing reads, so that ``pm.sample`` saves them.
"""

from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_bnp.kernels import Kernel, LinearRegression
from pymc_bnp.kernels.conditional import Conditional
from pymc_bnp.tables import Table

Categories = dict[int, list[str]]
"""Their names, by the position of each column that has any."""


def tables_of(table: Table | None, kernel: Kernel) -> list[Table]:
    """List the observed columns, and then any covariates."""
    covariates = [part.known for part in kernel.kernels if isinstance(part, LinearRegression)]
    followed = [kernel.covariates.known] if isinstance(kernel, Conditional) else []
    return [] if table is None else [table, *covariates, *followed]


def categories_of(table: Table | None, kernel: Kernel) -> Categories:
    columns = [levels for each in tables_of(table, kernel) for levels in each.categories]
    return {
        position: list(map(_text, levels))
        for position, levels in enumerate(columns)
        if levels is not None and len(levels)
    }


def _text(category: Any) -> str:
    """Spell 1, 1.0 and True alike, since a gap or a file turns one into another."""
    is_whole = isinstance(category, Real | np.bool_) and float(category).is_integer()
    return repr(int(category) if is_whole else str(category))


def add_to_model(name: str, categories: Categories, model: pm.Model) -> None:
    labels = [f"{j}: {each}" for j, names in categories.items() for each in names]
    if labels:
        dim = _dim(model.name_for(name))
        model.add_coord(dim, labels)
        codes = np.concatenate([np.arange(len(names)) for names in categories.values()])
        pm.Data(f"{name}_category_codes", codes, dims=dim)


def saved_categories(mixture: str, constant_data: xr.Dataset) -> Categories:
    categories: Categories = {}
    for label in constant_data.indexes.get(_dim(mixture), ()):
        position, _, name = label.partition(": ")
        categories.setdefault(int(position), []).append(name)
    return categories


def _dim(mixture: str) -> str:
    return f"{mixture}_category_names"
