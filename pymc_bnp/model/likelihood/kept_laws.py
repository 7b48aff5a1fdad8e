"""Keeps a Partition's `ItemLaws` from one summary to the next, as their graphs are slow to link."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from pymc_bnp.model.likelihood.graphs import data_behind
from pymc_bnp.model.likelihood.item_laws import ItemLaws
from pymc_bnp.model.likelihood.latents import ItemReading
from pymc_bnp.model.numeric import contents
from pymc_bnp.model.result import Result


class KeptLaws(threading.local):
    """The latest laws of each Partition in a model. Threads cannot share their buffers."""

    def __init__(self) -> None:
        self.latest: dict[str, tuple[Any, ItemLaws]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


def laws_of(result: Result, dim: Any) -> ItemLaws:
    """Return the last call's laws if all that they were made from is the same, or else new ones."""
    model, fitted = result.model, result.fitted_data
    variables = [*model.named_vars.values(), *model.rvs_to_values.values()]
    # Copies, since a view would keep the whole result alive, and change with it.
    point = {name: np.array(value) for name, value in result.point(-1).items()}
    shared = data_behind([*variables, *model.dim_lengths.values()])
    data = {each: np.array(fitted.get(each.name, each.get_value())) for each in shared}
    key = dim, variables, dict(model.coords), _contents(point), _contents(data)
    # The model holds them. They refer to it, so a table outside it would keep it alive.
    latest = vars(model).setdefault("bnp_kept_laws", KeptLaws()).latest
    if result.name not in latest or latest[result.name][0] != key:
        named = {each.name: value for each, value in data.items() if each.name}
        reading = ItemReading(model, result.variable, point, False, named)
        latest[result.name] = key, ItemLaws(reading, dim)
    return latest[result.name][1]


def _contents(arrays: Mapping[Any, np.ndarray]) -> dict[Any, Any]:
    return {key: contents(each) for key, each in arrays.items()}
