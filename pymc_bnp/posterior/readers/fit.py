"""What the summaries know of a fitted model, whichever form it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, Unpack

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_bnp.model.result import Result
from pymc_bnp.parameters import is_symbolic
from pymc_bnp.posterior.readers.context import Context, asked_columns, checked_context, read_given
from pymc_bnp.posterior.readers.rows import Arrays, Rows, by_name
from pymc_bnp.posterior.readers.selection import GroupChoice
from pymc_bnp.posterior.workload import FEWER_DRAWS, check_fits, progress
from pymc_bnp.priors import Hierarchical, Prior
from pymc_bnp.priors.gibbs import Gibbs
from pymc_bnp.results.group_weights import Franchises
from pymc_bnp.results.measure import BATCH_CELLS, BATCH_ROWS, Measures
from pymc_bnp.results.weights import Detail
from pymc_bnp.tables import as_pandas, refuse_other_order
from pymc_bnp.tables.groups import Groups

PRIOR_DRAWS = 1000
MIN_PRIOR_DRAWS = 20
MAX_RECURSION_STEPS = 10**8
SLOW_EVALUATIONS = 5_000_000

Cells = tuple[slice, slice]
"""The place of a batch in a (draw, row) array."""


class Fit(ABC):
    """The posterior of one Mixture, Partition or StickBreaking, and the question put to it.

    Draws are numbered from 0 through all chains. What a method draws at random for a draw is the
    same at every call, and in any selection of the result's draws.
    """

    items: pd.Index
    """The things clustered. Its name is that of their dimension."""
    prior: Prior | None
    """The model's prior, if it has one, for whose `numeric_fields` each draw has `prior_values`."""
    max_clusters: int | None = None
    """A cap on which the prior is conditioned."""
    is_pooled = False
    """Whether the question is about the rows of all groups together."""
    is_latent = False
    """Whether it is about random effects. `data` then holds their posterior means."""
    remedy = (
        "Sample with more tune and draws. If that is not enough, propose more splits and merges "
        "with step=bnp.MacEachern(split_merges=...). For a Mixture of several columns, raise tune "
        "further instead, since tuning searches for better clusterings."
    )
    """What helps when the chains stay with different partitions."""

    def __init__(self, result: Result) -> None:
        self.result, self.name, self.n_draws = result, result.name, len(result)
        self.labelled = result.labelled
        self.context: dict[str, Any] = {}
        """The keywords of `Context` that were given, which `rows` and `measures` follow."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out the compiled graphs. Plain pickle, as in a process pool, takes no model."""
        return _reopen, (type(self), cloudpickle.dumps(self.result)), {"context": self.context}

    # What a form of model supplies.

    @property
    @abstractmethod
    def data(self) -> pd.DataFrame | None:
        """The observed rows with the user's column names, if there is one row to an item."""

    @property
    @abstractmethod
    def discrete(self) -> bool:
        """Whether the density of the `asked` columns is a probability mass function."""

    @property
    @abstractmethod
    def column_names(self) -> list[Any]:
        """What ``column`` and ``given`` may name."""

    @property
    @abstractmethod
    def sampled_names(self) -> list[str]:
        """The variables that `Measures.sample` draws."""

    @property
    @abstractmethod
    def covariate_data(self) -> dict[Any, Any]:
        """The fitted values of each covariate that has one for each item, by its name."""

    @property
    def followed(self) -> pd.DataFrame | None:
        """The fitted covariates of a `CovariateDependent` prior."""
        return None

    @abstractmethod
    def prior_values(self, draws: np.ndarray) -> np.ndarray:
        """Return the (draw, field) parameters of the prior."""

    @abstractmethod
    def cluster_parameters(self, labels: np.ndarray, draws: np.ndarray) -> Arrays:
        """Return (draw, cluster, ...) draws of each parameter, given the partition ``labels``."""

    @property
    @abstractmethod
    def _draw_size(self) -> int:
        """About how many numbers it takes to read a draw."""

    @abstractmethod
    def _labels(self, draws: np.ndarray) -> np.ndarray:
        """Do `labels` for one batch."""

    @abstractmethod
    def _sizes(self, draws: np.ndarray) -> np.ndarray:
        """Do `sizes` for one batch."""

    @abstractmethod
    def _read_values(self, at: Any, argument: str) -> Arrays:
        """Turn the user's points, of the `asked` columns, into numbers."""

    @abstractmethod
    def _read_given(self) -> Arrays:
        """Turn the `given` columns into numbers."""

    @abstractmethod
    def _read_covariates(self, covariates: Any) -> Arrays:
        """Turn the user's covariates into numbers."""

    @abstractmethod
    def _check(self, rows: Rows) -> None:
        """Refuse rows to which the model's likelihood does not apply."""

    @abstractmethod
    def _reader(self, rows: Rows, detail: Detail) -> Callable[[np.ndarray], Measures]:
        """Prepare the rows, and return the function from draws to their measures there."""

    @property
    def bounds(self) -> np.ndarray | None:
        """If `data` are one censored column, the (row, 2) bounds of its values."""
        return None

    def advice(self, n_clusters: np.ndarray) -> list[str]:
        """Say so if a cap or a truncation shapes the posterior."""
        return []

    @property
    def groups(self) -> Groups | None:
        """Each item's group, if the groups have weights of their own."""
        return self.prior.groups if isinstance(self.prior, Hierarchical) else None

    def franchises(self, draws: np.ndarray) -> Franchises:
        """Return the tables of some draws, if the prior is a `Hierarchical`."""
        raise NotImplementedError

    def check_weights(self, rows: Rows) -> None:  # noqa: B027
        """Refuse rows without values or covariates, if their weights cannot be known."""

    @property
    def probed_covariates(self) -> Arrays:
        """The fitted covariates, if only densities can show whether their effect has mixed."""
        return {}

    @property
    def component_axes(self) -> set[int]:
        """The lengths by which an axis of a variable shows that it runs over the components."""
        return set()

    @property
    def _can_cross(self) -> bool:
        """Whether `_reader` takes a column of groups, and then returns `CrossedMeasures`."""
        return self.groups is not None

    # What follows from those.

    @property
    def discrete_columns(self) -> list[int]:
        """The positions in `data` of counts and categories."""
        is_discrete = self.about(column=None, given=None).discrete
        return list(range(self.data.shape[1])) if is_discrete and self.data is not None else []

    def about(self, **context: Unpack[Context]) -> Self:
        """Return the same posterior, with these keywords in place of those of its context."""
        fit = object.__new__(type(self))  # `copy` would follow `__reduce__`
        vars(fit).update(vars(self))
        fit.context = checked_context(self.context | context)
        return fit

    def about_points(self, at: Any) -> Self:
        """Return the posterior about the columns that some points name, if they name no others."""
        named = by_name(as_pandas(at, "at"))
        if "column" in self.context or not named or not set(named) < set(self.asked):
            return self
        return self.about(column=list(named))

    def about_data(self, at: Any) -> Self:
        """Do `about_points` for new observations, which are as the model would record them."""
        return self.about_points(at)

    def pooled(self) -> Self:
        """Return the posterior about all groups together, unless the question names some."""
        fit = self.about()
        fit.is_pooled = "group" not in self.context
        return fit

    @property
    def selection(self) -> GroupChoice:
        """The groups that are asked about."""
        groups = None if self.is_pooled else self.groups
        return GroupChoice.of(groups, self.context.get("group"), self.name)

    def n_points(self, rows: Rows) -> int:
        """Return how many points the user gave. `rows` repeats them for each group."""
        return len(rows) // self.selection.copies

    def labelled_rows(self, values: np.ndarray, coords: dict[str, Any], name: str) -> xr.DataArray:
        """Do `labelled` for (draw, row, ...) values, with any dimension of groups first."""
        coords = self.selection.coords | coords
        return self.labelled(values.reshape(self.n_draws, *map(len, coords.values())), coords, name)

    @property
    def given(self) -> dict[Any, Any]:
        """The user's values of the columns on which the question is conditioned, by name."""
        given = self.context.get("given")
        return {} if given is None else read_given(given, self.column_names)

    @property
    def is_conditional(self) -> bool:
        """Whether the question is about rows of a stated kind, and not about all of them."""
        return not self.context.keys() <= {"column", "prior"}

    @property
    def asked(self) -> list[Any]:
        """The names of the columns whose law is wanted."""
        return asked_columns(self.context.get("column"), self.given, self.column_names)

    @property
    def asked_data(self) -> pd.DataFrame | None:
        """Those columns of `data`."""
        if self.data is None or (asked := self.asked) == self.column_names:
            return self.data
        return self.data[asked] if set(asked) <= set(self.data.columns) else None

    @property
    def column(self) -> np.ndarray | None:
        """The observed values, if the question is about one numeric column."""
        if (data := self.asked_data) is None or data.shape[1] != 1:
            return None
        column = data.iloc[:, 0]
        return column.dropna().to_numpy(float) if pd.api.types.is_numeric_dtype(column) else None

    @property
    def categories(self) -> pd.Index | None:
        """Those of the column that the question is about, if it is one of categories."""
        if (data := self.asked_data) is None or data.shape[1] != 1:
            return None
        kind = data.dtypes.iloc[0]
        return kind.categories if isinstance(kind, pd.CategoricalDtype) else None

    def check_one_column(self, purpose: str) -> None:
        data = self.asked_data
        if len(found := self.asked if data is None else list(data.columns)) > 1:
            advice = " Name one with column=." if len(self.asked) > 1 else ""
            raise ValueError(
                f"{purpose} needs one numeric column; {self.name} has {found}.{advice}"
            )
        if self.categories is not None:
            raise ValueError(
                f"{purpose} needs one numeric column; {found[0]!r} holds categories. Their density "
                "is the probability of each."
            )

    def batches(self, draws: np.ndarray | None = None, extra: int = 0) -> list[np.ndarray]:
        """Split draws, by default all, into runs that fit in memory with ``extra`` numbers each."""
        draws = np.arange(self.n_draws) if draws is None else draws
        size = max(BATCH_CELLS // (self._draw_size + extra), 1)
        return np.split(draws, range(size, len(draws), size))

    def labels(self, draws: np.ndarray) -> np.ndarray:
        """Return (draw, item) labels, from 0 in order of first appearance, of a small dtype."""
        labels = np.empty((len(draws), len(self.items)), np.int8)
        for own in self.batches(np.arange(len(draws))):
            batch = self._labels(draws[own])
            needed = np.promote_types(labels.dtype, np.min_scalar_type(-int(batch.max()) - 2))
            labels = labels.astype(needed, copy=False)
            labels[own] = batch
        return labels

    def sizes(self) -> Iterator[np.ndarray]:
        """Yield batches of (draw, cluster) sizes, with zeros after a draw's last cluster."""
        return map(self._sizes, self.batches())

    def rows(
        self, at: Any, argument: str = "at", count: int | None = None, is_grid: bool = False
    ) -> Rows:
        """Check new rows as users hold them. They and their context have one row, or one each.

        A grid is instead repeated whole, for one row of the context after another.
        """
        at, covariates = as_pandas(at, argument), self.context.get("covariates")
        others = {"covariates": covariates, "given": self.given, "group": self.context.get("group")}
        refuse_other_order(**{argument: at}, **others)
        if at is not None and self.given and not self.asked:
            raise ValueError("given holds every column. Leave out those whose law you want.")
        values = {} if at is None else self._read_values(at, argument)
        given = self._read_given() if self.given else {}
        rows = Rows.matched(
            {} if is_grid else values, self._read_covariates(covariates), count, **given
        )
        selection = self.selection
        if is_grid:
            if selection.names is None:  # a column of groups goes with the context's rows
                rows, selection = selection.rows(rows), GroupChoice()
            rows = rows.on_grid(values)
        self._check(rows)
        if selection.copies > 1:
            shape, advice = (self.n_draws, selection.copies, len(rows)), "Name some with group=, or"
            check_fits("The draws for all these groups", shape, f"{advice} use {FEWER_DRAWS}")
        return selection.rows(rows)

    def as_asked(self, drawn: dict[str, xr.DataArray]) -> xr.Dataset:
        """Keep the draws of the `asked` columns, or all of them if the context names none."""
        is_narrowed = self.context.keys() & {"column", "given"}
        return xr.Dataset({name: drawn[name] for name in (self.asked if is_narrowed else drawn)})

    def no_rows(self) -> Rows:
        """Return rows for measures of which only the weights and the parameters are wanted."""
        return Rows({}, {}, 1)

    def measures(
        self,
        rows: Rows,
        detail: Detail = "full",
        draws: np.ndarray | None = None,
        progressbar: bool = False,
        crossed: bool = False,
    ) -> Iterator[tuple[Cells, Measures]]:
        """Yield the measures of some draws, by default all, in batches of bounded memory.

        ``crossed`` says that `CrossedMeasures` will do, for rows that come straight from `rows`.
        """
        draws = np.arange(self.n_draws) if draws is None else draws
        total = len(draws) * len(rows)
        with progress("Draws", progressbar and total > SLOW_EVALUATIONS) as report:
            for own, some in self._runs(rows, crossed):
                read, start, length = self._reader(some, detail), 0, 1
                count = own.stop - own.start
                while start < len(draws):
                    measures = read(draws[start : start + length])
                    yield (slice(start, start + len(measures)), own), measures
                    start += len(measures)
                    report((own.start * len(draws) + start * count) / total)
                    # How many components a draw has shows only once it is read.
                    cells = len(measures.sizes) * (len(some) + count // len(some) - 1)
                    cells += measures.components.size + len(measures) * (count - len(some))
                    length = int(np.clip(length * BATCH_CELLS // cells, 1, 8 * length))

    def _runs(self, rows: Rows, crossed: bool) -> Iterator[tuple[slice, Rows]]:
        """Split the rows. Where it can be, a run of whole groups is their points only once."""
        n = self.n_points(rows) if crossed and self._can_cross else len(rows)
        groups = rows.groups if n < len(rows) and n <= BATCH_ROWS else None
        step = BATCH_ROWS if groups is None else n * min(BATCH_CELLS // n, BATCH_ROWS)
        for first in range(0, len(rows), step):
            own = slice(first, min(first + step, len(rows)))
            if groups is None:
                yield own, rows[own]
            else:
                yield own, replace(rows[:n], groups=groups[own][::n, None])

    def prior_n_clusters(self, most: int) -> np.ndarray:
        """Return the prior probabilities of 1 to ``most`` clusters.

        They are exact given the prior's parameters, and averaged over draws of any learned ones.
        """
        assert self.prior is not None
        n, cap = len(self.items), self.max_clusters
        length = cap or min(most, n)
        priors = _prior_draws(self.prior, n * length)
        pmfs = np.array([prior.n_clusters_pmf(n, length) for prior in priors])
        if cap:
            pmfs /= pmfs.sum(axis=1, keepdims=True)
        return pmfs.mean(axis=0)[:most]


def _reopen(reader: Callable[[Result], Fit], result: bytes) -> Fit:
    return reader(cloudpickle.loads(result))


def _prior_draws(prior: Prior, steps_each: int) -> list[Prior]:
    """Bind the prior to draws of its learned parameters."""
    if not prior.symbolic:
        return [prior]
    # A learned discount needs a new recursion for each draw, and some priors a new quadrature.
    count = PRIOR_DRAWS if isinstance(prior, Gibbs) and prior.has_closed_form else PRIOR_DRAWS // 10
    if not isinstance(prior, Gibbs) or is_symbolic(prior.discount):
        count = np.clip(MAX_RECURSION_STEPS // steps_each, MIN_PRIOR_DRAWS, count // 2)
    values = pm.draw(list(prior.symbolic.values()), int(count), random_seed=0, mode="FAST_COMPILE")
    priors = []
    for row in zip(*values, strict=True):
        with suppress(ValueError):  # the model gives no mass to values that are out of range
            priors.append(prior.bind(*row))
    return priors
