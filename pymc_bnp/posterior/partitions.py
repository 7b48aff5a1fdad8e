"""Draws of a partition, read from a fit or from an array of labels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr
from pymc import Model

from pymc_bnp.arguments import check_choice
from pymc_bnp.posterior.modes.hills import Hills
from pymc_bnp.posterior.readers import Fit, find_fit
from pymc_bnp.posterior.search.draws import CHUNK_SIZE, Draws
from pymc_bnp.posterior.workload import evenly, optional_count, tracked
from pymc_bnp.priors import Hierarchical
from pymc_bnp.tables import as_pandas

MAX_LABELS = 250_000_000
"""How many labels to draw from a fit by default. Each takes one byte, or two past 256 clusters."""
MIN_DRAWS = 50
SLOW_LABELS = 20_000_000
HILL_COST = 8
"""About how many times longer labels take when their components are joined."""

Items = Literal["observations", "groups"]
By = Literal["components", "modes"]


@dataclass(frozen=True, eq=False)
class Partitions:
    """A source of label draws, none of which is read until it is asked for."""

    labels: Callable[[np.ndarray], np.ndarray]
    """From the numbers of some draws to their (draw, item) labels."""
    items: pd.Index
    total: int
    fit: Fit | None = None
    """That whose observations are the items."""
    by: By = "components"

    @classmethod
    def of(cls, source: Any, model: Model | None, var_name: str | None, of: Items, by: By) -> Self:
        """Take the result of ``pm.sample``, or an array of labels."""
        source = as_pandas(source, "The label draws")
        if not isinstance(source, np.ndarray | list | tuple | pd.DataFrame | xr.DataArray):
            return cls.of_fit(find_fit(source, model, var_name), of, by)
        if (of, by) != ("observations", "components"):
            asked = f"by={by!r}" if of == "observations" else f"of={of!r}"
            raise ValueError(f"{asked} needs the result of pm.sample, not an array of labels.")
        if isinstance(source, xr.DataArray):
            source = source.transpose("chain", "draw", "sample", ..., missing_dims="ignore")
        array = integer_labels(source, "The label draws")
        if array.ndim not in (2, 3) or not array.size:
            raise ValueError(
                "The label draws must have shape (draws, n) or (chains, draws, n) and not be "
                f"empty; got {array.shape}."
            )
        array = array.reshape(-1, array.shape[-1])
        return cls(array.__getitem__, _items_of(source, array.shape[1]), len(array))

    @classmethod
    def of_fit(cls, fit: Fit, of: Items = "observations", by: By = "components") -> Self:
        check_choice(of, Items, "of")
        check_choice(by, By, "by")
        if of == "observations":
            labels = Hills(fit).labels if by == "modes" else fit.labels
            return cls(labels, fit.items, fit.n_draws, fit, by)
        if by == "modes":
            raise ValueError('by="modes" clusters observations, so it cannot go with of="groups".')
        if not isinstance(fit.prior, Hierarchical) or fit.prior.across is None:
            raise ValueError(
                f'of="groups": the prior of {fit.name!r} never gives two groups the very same '
                "distribution. For that, fit with bnp.Hierarchical(groups, "
                "across=bnp.DirichletProcess(1)). To see how far apart any groups are, use "
                "bnp.group_distance."
            )
        items = fit.prior.levels.rename("group")
        blocks = np.empty((fit.n_draws, len(items)), np.min_scalar_type(-len(items) - 1))
        for draws in fit.batches():
            blocks[draws] = [seating.blocks for seating in fit.franchises(draws).seatings]
        return cls(blocks.__getitem__, items, fit.n_draws)

    def choose(self, max_draws: int | None) -> np.ndarray:
        """Return the numbers of the draws to use: all, unless a fit's labels outgrow the budget."""
        max_draws = optional_count(max_draws, "max_draws")
        if max_draws is None and self.fit is not None:
            max_draws = max(MAX_LABELS // len(self.items), MIN_DRAWS)
        return evenly(self.total, max_draws)

    def read(self, chosen: np.ndarray, progressbar: bool, items: np.ndarray | None = None) -> Draws:
        """Return the chosen draws, of all the items or of those at some positions."""
        work = len(self.items) * (HILL_COST if self.by == "modes" else 1)
        step = max(CHUNK_SIZE // work, 1)
        parts = [chosen[start : start + step] for start in range(0, len(chosen), step)]
        slow = progressbar and len(chosen) * work > SLOW_LABELS
        columns = slice(None) if items is None else items
        chunks = (self.labels(part)[:, columns] for part in tracked(parts, "Labels", slow))
        return Draws.from_chunks(chunks, len(chosen), len(self.items[columns]))


def integer_labels(labels: Any, name: str) -> np.ndarray:
    """Return labels as an array of integers, whatever type holds them."""
    try:
        array = np.asarray(labels)
        if array.dtype.kind == "O":
            array = np.array(array.tolist())
    except ValueError:
        raise ValueError(f"{name} must all have the same length.") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be integers, with none missing; got {array.dtype}.")
    if np.ma.is_masked(labels):
        raise ValueError(f"{name} must be integers, with none missing; some are masked.")
    if array.dtype.kind != "f":
        return array
    wrong = np.argwhere(~(np.abs(array) < 2**63) | (array != np.round(array)))
    if len(wrong):
        where = tuple(wrong[0].tolist())
        raise ValueError(f"{name} must be integers; found {array[where]} at {where}.")
    return array.astype(np.int64)


def _items_of(source: Any, n: int) -> pd.Index:
    """Keep the user's names for the items, on a dimension that no summary has for another use."""
    items = source.columns if isinstance(source, pd.DataFrame) else pd.RangeIndex(n)
    if isinstance(source, xr.DataArray):
        if source.dims[-1] in ("chain", "draw", "sample"):
            raise ValueError(f"The label draws need a dimension of items; got {source.dims}.")
        items = source.get_index(source.dims[-1])
    is_free = items.name not in (None, "", "cluster", "rank")
    return items.to_flat_index().rename(items.name if is_free else "observation")
