"""What a Mixture was fitted with. Each record says so, since numbers alone do not show it."""

import dataclasses
import zlib
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from pymc_bnp.kernels import Kernel
from pymc_bnp.priors import Hierarchical, Prior
from pymc_bnp.results.categories import Categories, categories_of, tables_of
from pymc_bnp.tables import Table

LONGEST_FIELD = 80
"""A longer one is cut, and ends with its checksum."""


class Origin(NamedTuple):
    """The model in words, and checksums of the data. An empty field is unknown."""

    prior: str = ""
    kernel: str = ""
    columns: str = ""
    covariates: str = ""
    categories: str = ""
    rows_checksum: str = ""
    covariates_checksum: str = ""
    groups: str = ""

    @classmethod
    def of_model(cls, prior: Prior, kernel: Kernel, table: Table | None) -> Self:
        names = list(map(_column_names, tables_of(table, kernel))) or [""]
        fields = _prior(prior), _kernel(kernel), names[0], "".join(names[1:])
        categories = cls.of_categories(categories_of(table, kernel)).categories
        return cls(*map(_brief, fields))._replace(categories=categories, groups=_groups(prior))

    @classmethod
    def of_categories(cls, categories: Categories) -> Self:
        listed = " ".join(f"[{', '.join(names)}]" for names in categories.values())
        return cls(categories=_brief(listed))

    def with_data(self, rows: np.ndarray, covariates: Iterable[np.ndarray]) -> Self:
        # Another machine may compute other last digits of a covariate.
        rounded = checksum(covariates, np.float32)
        return self._replace(rows_checksum=checksum([rows]), covariates_checksum=rounded)

    def encode(self) -> bytes:
        return "\n".join(self if self.groups else self[:-1]).encode()

    @classmethod
    @lru_cache(maxsize=16)
    def decode(cls, text: bytes) -> Self:
        return cls(*text.decode(errors="replace").split("\n", len(cls._fields) - 1))

    def check_model(self, model: "Origin", name: str) -> None:
        """Refuse a model that would misread these draws. Its rows may be others."""
        for field in "prior", "kernel", "columns", "covariates", "categories", "groups":
            fitted, own = getattr(self, field), getattr(model, field)
            if fitted and own and fitted != own:
                raise ValueError(
                    f"The draws of {name!r} were fitted with the {field} {fitted}, but this model "
                    f"has {own}. " + _ADVICE.get(field, "Use the model of the fit.")
                )


_ADVICE = {"categories": "Give it the same ones, in order: pd.Categorical(values, categories)."}


@np.errstate(over="ignore")
def checksum(arrays: Iterable[np.ndarray], precision: type = np.float64) -> str:
    total = 0
    for array in arrays:
        values = np.ravel(array).astype(precision).astype("<f8")
        total = zlib.crc32(np.nan_to_num(values, nan=np.pi) + 0.0, total)  # one NaN, and one 0
    return f"{total:x}"


def _prior(prior: Prior) -> str:
    """Numbers are stored with each draw. A function is known by what it gives."""
    if isinstance(prior, Hierarchical):
        return ", ".join(f"{name}={_prior(part)}" for name, part in prior.parts.items())
    words = _with_variables(prior)
    if prior.consistent and len(dataclasses.fields(prior)) > len(prior.numeric_fields):
        numeric = prior.bind(*[1.0] * len(prior.symbolic))
        words += f" whose log EPPF of the sizes 2, 1 is {numeric.log_eppf([2, 1]):.4g}"
    return words


def describe_fixed_prior(prior: Prior) -> str:
    """A Partition stores no parameters, so its fixed numbers belong to the description."""
    fixed = [
        f"{name}={x:.6g}" for name, x in prior.parameters.items() if name not in prior.symbolic
    ]
    return ", ".join(filter(None, [_prior(prior), *fixed, _groups(prior)]))


def _groups(prior: Prior) -> str:
    if not isinstance(prior, Hierarchical):
        return ""
    names = _brief(repr(list(map(str, prior.levels))))
    return f"{names} for {prior.n_items} rows (checksum {checksum([prior.codes])})"


def _kernel(kernel: Kernel) -> str:
    if not (positions := getattr(kernel, "positions", None)):
        return _with_variables(kernel)
    parts = zip(kernel.kernels, positions, strict=True)
    return ", ".join(f"{_with_variables(part)} of {list(map(int, at))}" for part, at in parts)


def _with_variables(part: Prior | Kernel) -> str:
    variables = ", ".join([*part.variant, *(f"{name}=a variable" for name in part.symbolic)])
    return type(part).__name__ + (f"({variables})" if variables else "")


def _column_names(table: Table) -> str:
    is_named = table.columns.tolist() != list(range(len(table.columns)))
    return repr(list(map(str, table.columns))) if is_named else ""


def _brief(text: str) -> str:
    if len(text) <= LONGEST_FIELD:
        return text
    return f"{text[:LONGEST_FIELD]}... (checksum {zlib.crc32(text.encode()):x})"
