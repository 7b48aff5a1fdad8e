"""The components of a batch of measures, whose atoms a kernel draws from the records."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pymc_bnp._numba.blocks import copy
from pymc_bnp._numba.jit import as_helper, jit
from pymc_bnp._numba.keyed import restart, restartable
from pymc_bnp._numba.memory import zeros
from pymc_bnp.kernels.algebra import components
from pymc_bnp.kernels.algebra.laws import ColumnLaw, Moments
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.kernels.conditional import Conditional
from pymc_bnp.results.record_batch import ATOMS, RecordBatch

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class KernelComponents:
    """Implements `ComponentBatch`. The last of each draw is the kernel's prior predictive law."""

    kernel: Kernel
    hyper: Array
    """A row for each draw."""
    counts: Array
    atoms: Array
    """A row for each component. Those of the prior predictive laws are not used."""
    points: Any
    size: int
    column: int = 0
    """The one whose tails and moments are wanted."""
    given: Points | None = None
    """The values of other columns, on which those and `sample` are conditioned."""

    @classmethod
    def of(
        cls, kernel: Kernel, records: RecordBatch, counts: Array, points: Points | None = None
    ) -> "KernelComponents":
        """Draw the atoms of the clusters, and then more from the base measure, up to ``counts``."""
        hyper, keys = records.hyper, records.keys(ATOMS)
        atoms = _draw_atoms(kernel, hyper, records.stats, records.n_clusters, counts, keys)
        size = atoms.size + records.stats.size + len(records) * len(records[0].labels)
        size += 4 * sum(len(seating.sizes) for seating in records.seatings)
        return cls(kernel, hyper, counts, atoms, points, size)

    def logpdf(self) -> Array:
        kernel, points = self.kernel, self.points
        out, empty = np.empty((len(self.atoms), len(points))), np.zeros(kernel.n_stats)
        _score(kernel.family, self.hyper, self.counts, self.atoms, empty, points.blocks, out)
        if points.impossible is not None:
            out[:, points.impossible] = -np.inf
        return out

    def logcdf(self, values: Array) -> Array:
        return self._log_tail(values, upper=False)

    def logsf(self, values: Array) -> Array:
        return self._log_tail(values, upper=True)

    @cached_property
    def _laws(self) -> list[tuple[ColumnLaw, Any]]:
        """Laws and the components that they describe. The prior's are last, to replace others."""
        kernel, column = self.kernel, self.column
        given = np.full((1, kernel.n_columns), np.nan) if self.given is None else self.given.values
        laws: list[tuple[ColumnLaw, Any]] = [
            (each.law(self.atoms[own], column, given), own)
            for each, own in self._kernels(kernel, self.counts)
        ]
        return [*laws, (kernel.prior_law(self.hyper, column, given), self.counts.cumsum() - 1)]

    @np.errstate(divide="ignore", invalid="ignore")
    def _log_tail(self, values: Array, upper: bool) -> Array:
        values = np.broadcast_to(values, (len(self.counts), values.shape[1]))
        of_atoms = values.repeat(self.counts, axis=0)
        table = np.empty(of_atoms.shape)
        for law, own in self._laws:
            table[own] = law.log_tail(of_atoms[own], upper)
        return table

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def moments(self) -> Moments | None:
        means, variances = np.empty((2, len(self.atoms), len(self.points)))
        for law, own in self._laws:
            if (moments := law.moments()) is None:
                return None
            means[own], variances[own] = moments
        return means, variances

    def parameters(self) -> dict[str, Array]:
        kernels = self._kernels(self.kernel, self.counts)
        parts = [kernel.name_atoms(self.atoms[own]) for kernel, own in kernels]
        named = {name: np.concatenate([part[name] for part in parts]) * 1.0 for name in parts[0]}
        for values in named.values():
            values[self.counts.cumsum() - 1] = np.nan
        return named

    def sample(self, chosen: Array, rng: np.random.Generator) -> list[Array]:
        atoms, is_new = self.atoms[chosen], chosen == self.counts.cumsum()[:, None] - 1
        if self.given is not None:
            for draw in np.flatnonzero(is_new.any(axis=1)):
                points = self.given.select(np.flatnonzero(is_new[draw]))
                kernel = self.kernel.with_hyper(self.hyper[draw])
                atoms[draw, is_new[draw]] = _atoms_of_single_rows(kernel, points, rng)
            rows = self._imputed(atoms, self.given.values, rng)
            return [rows.reshape(*chosen.shape, *self.kernel.row_shape)]
        if is_new.any():
            stats, none = np.empty((0, self.kernel.n_stats)), np.zeros_like(self.counts)
            keys = rng.integers(2**63, size=len(chosen), dtype=np.uint64)
            atoms[is_new] = _draw_atoms(self.kernel, self.hyper, stats, none, is_new.sum(1), keys)
        rows = self._by_row(atoms, lambda kernel, own, _: kernel.sample(own, rng))
        return [rows.reshape(*chosen.shape, *self.kernel.row_shape)]

    def impute(self, chosen: Array, values: Array, rng: np.random.Generator) -> Array:
        """Return the (row, column) values for each draw, with gaps drawn given ``chosen`` atoms."""
        return self._imputed(self.atoms[chosen], values, rng)

    def _imputed(self, atoms: Array, values: Array, rng: np.random.Generator) -> Array:
        return self._by_row(
            atoms,
            lambda kernel, atoms, copies: kernel.impute(atoms, np.tile(values, (copies, 1)), rng),
        )

    def _by_row(self, atoms: Array, draw: Callable[[Kernel, Array, int], Array]) -> Array:
        """Apply ``draw(kernel, atoms, copies of the rows)`` to (draw, row, n_atom) atoms."""
        kernel, (n_draws, n_rows, n_atom) = self.kernel, atoms.shape
        copies, flat = n_draws if kernel.atoms_suffice else 1, atoms.reshape(-1, n_atom)
        if copies > 1:
            kernel = kernel.given(*(np.tile(each, (copies, 1)) for each in kernel.row_inputs))
        kernels = self._kernels(kernel, np.full(n_draws, n_rows))
        parts = [draw(each, flat[own], copies) for each, own in kernels]
        return np.concatenate(parts).reshape(n_draws, n_rows, -1)

    def _kernels(self, kernel: Kernel, counts: Array) -> Iterator[tuple[Kernel, slice]]:
        """Give each draw's kernel and its run of ``counts`` atoms, or one kernel for them all."""
        if kernel.atoms_suffice:
            yield kernel, slice(None)
            return
        for hyper, count, stop in zip(self.hyper, counts, counts.cumsum(), strict=True):
            yield kernel.with_hyper(hyper), slice(stop - count, stop)


def _atoms_of_single_rows(kernel: Kernel, points: Points, rng: np.random.Generator) -> Array:
    """Draw an atom for each row, from its posterior given that row alone."""
    stats = np.zeros((len(points), kernel.n_stats))
    kernel.accumulate(stats, kernel.fill(points, rng), np.arange(len(points)))
    return kernel.draw_atoms(stats, rng)


class Responses(KernelComponents):
    """Those of a `Conditional`. A product's routines run over as many parts as ``hyper`` lists."""

    kernel: Conditional

    def logpdf(self) -> Array:
        own = self.hyper[:, : self.kernel.response_ends[0]].copy()
        return KernelComponents.logpdf(replace(self, hyper=own))

    def log_covariates(self) -> Array:
        arrays = self.hyper, self.atoms, self.points.blocks
        pairs = zip(arrays, self.kernel.response_ends, strict=True)
        hyper, atoms, blocks = (array[:, start:].copy() for array, start in pairs)
        points = Points(self.points.values, blocks)
        return KernelComponents.logpdf(replace(self, hyper=hyper, atoms=atoms, points=points))


def _draw_atoms(
    kernel: Kernel, hyper: Array, stats: Array, n_clusters: Array, counts: Array, keys: Array
) -> Array:
    atoms = np.empty((counts.sum(), kernel.n_atom))
    _fill_atoms(kernel.family, hyper, stats, n_clusters, counts, keys, *restartable(), atoms)
    return atoms


_draw, _densities, _predictive = map(
    as_helper, [components.draw_atoms, components.log_densities, components.log_predictive]
)


@jit
def _fill_atoms(
    family: Any,
    hyper: Array,
    stats: Array,
    n_clusters: Array,
    counts: Array,
    keys: Array,
    rng: Any,
    state: Array,
    atoms: Array,
) -> None:
    for draw in range(len(keys)):
        restart(state, keys[draw])
        own = zeros((counts[draw], stats.shape[1]), np.float64)
        for cluster in range(n_clusters[draw]):
            copy(stats[cluster], own[cluster])
        _draw(family, hyper[draw], own, atoms, rng)
        stats, atoms = stats[n_clusters[draw] :], atoms[counts[draw] :]


@jit
def _score(
    family: Any, hyper: Array, counts: Array, atoms: Array, empty: Array, x: Array, out: Array
) -> None:
    for draw in range(len(counts)):
        last = counts[draw] - 1
        _densities(family, hyper[draw], atoms[:last], x, out)
        _predictive(family, hyper[draw], empty, x, out[last])
        atoms, out = atoms[last + 1 :], out[last + 1 :]
