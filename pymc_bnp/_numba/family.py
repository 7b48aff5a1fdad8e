"""How a kernel's mathematics reaches the compiled sampler.

The sampler is compiled once and calls a kernel through function pointers, each call working on
many clusters or many points. A new kernel therefore compiles only its own few functions.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.experimental import structref

from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp._numba.memory import unowned
from pymc_bnp._numba.snapshot import snapshot

Array = np.ndarray


@jitable
def add_up(hyper: Array, stats: Array, other: Array) -> None:
    for j in range(len(stats)):
        stats[j] += other[j]


@jitable
def _no_fill(hyper: Array, atom: Array, x: Array, i: int, out: Array, rng: Any) -> None:
    pass


@jitable
def _no_fill_new(hyper: Array, x: Array, i: int, out: Array, rng: Any) -> None:
    pass


class Routines(NamedTuple):
    """The functions that define a conjugate kernel, each decorated with `jitable`.

    All arrays are float64. ``hyper`` holds the kernel's parameters, ``stats`` a cluster's
    sufficient statistics (all 0 when it is empty) and ``atom`` its parameters. ``x`` has one
    column for each point.

    A kernel that takes missing values finds them as NaN in ``log_predictive`` and ``log_density``,
    and integrates them out. Either its ``add`` skips them, or it has ``fill`` and ``fill_new``, and
    then ``add`` sees only completed points.
    """

    add: Callable[..., None]
    """``add(hyper, stats, x, i, weight)`` adds point ``x[:, i]`` (weight 1) or removes it (-1)."""

    log_marginal: Callable[..., float]
    """``log_marginal(hyper, stats)`` is the log density of a cluster's points."""

    log_predictive: Callable[..., None]
    """``log_predictive(hyper, stats, x, out)`` scores the first ``len(out)`` points, each as the
    cluster's next."""

    draw_atom: Callable[..., None]
    """``draw_atom(hyper, stats, atom, rng)`` fills ``atom`` from the cluster's posterior."""

    log_density: Callable[..., None]
    """``log_density(hyper, atom, x, out)`` scores the first ``len(out)`` points under an atom."""

    combine: Callable[..., None] = add_up
    """``combine(hyper, stats, other)`` adds another cluster's points. By default, a sum."""

    fill: Callable[..., None] = _no_fill
    """``fill(hyper, atom, x, i, out, rng)`` draws what ``x[:, i]`` lacks, given the rest and an
    atom, into ``out[:, i]``."""

    fill_new: Callable[..., None] = _no_fill_new
    """``fill_new(hyper, x, i, out, rng)`` does so for a point that is alone in its cluster."""

    reflect_atom: Callable[..., None] | None = None
    """``reflect_atom(hyper, stats, atom, rng)`` turns one draw from the cluster's posterior into
    another on its far side, which mixes faster. By default, the atom is drawn afresh."""

    @property
    def fills_gaps(self) -> bool:
        return self.fill is not _no_fill

    def snapshot(self) -> "Routines":
        """Return the routines as they are now, with the helpers and constants that they use."""
        return type(self)(*map(snapshot, self))


class RunRoutines(Routines):
    """Routines whose ``add(hyper, stats, x, labels, start, stop, weight)`` takes a run of points.

    Each goes to its label's row of ``stats``.
    """


@structref.register
class FamilyType(types.StructRef):
    pass


class Family(structref.StructRefProxy):
    """Pointers to a kernel's compiled routines."""


_VECTOR, _MATRIX, _INDICES = types.float64[::1], types.float64[:, ::1], types.int32[::1]
_SIGNATURES = {
    "accumulate": types.void(
        _VECTOR, _MATRIX, _MATRIX, _INDICES, types.int64, types.int64, types.float64
    ),
    "combine": types.void(_VECTOR, _VECTOR, _VECTOR),
    "log_marginal": types.float64(_VECTOR, _VECTOR),
    "log_predictive": types.void(_VECTOR, _VECTOR, _MATRIX, _VECTOR),
    "draw_atoms": types.void(_VECTOR, _MATRIX, _INDICES, _MATRIX, types.npy_rng),
    "log_densities": types.void(_VECTOR, _MATRIX, _INDICES, _MATRIX, _MATRIX),
    "fill": types.void(_VECTOR, _VECTOR, _MATRIX, types.int64, _MATRIX, types.npy_rng),
    "fill_new": types.void(_VECTOR, _MATRIX, types.int64, _MATRIX, types.npy_rng),
}
_SIGNATURES["reflect_atoms"] = _SIGNATURES["draw_atoms"]
structref.define_proxy(Family, FamilyType, list(_SIGNATURES))


@jit
def _new_family(
    add: Any,
    combine: Any,
    marginal: Any,
    predictive: Any,
    draw: Any,
    densities: Any,
    fill: Any,
    fill_new: Any,
    reflect: Any,
) -> Family:
    return Family(add, combine, marginal, predictive, draw, densities, fill, fill_new, reflect)


def compile_family(routines: Routines) -> Family:
    """Compile a kernel's routines, or load them from the disk cache."""
    return _compile(routines.snapshot())


@cache
def _compile(routines: Routines) -> Family:
    pointers = tuple(map(types.FunctionType, _SIGNATURES.values()))
    return _new_family.compile(pointers)(*_compiled_loops(routines))


@cache  # which keeps alive what a family points to
def _compiled_loops(routines: Routines) -> list[Any]:
    # Unlike C callbacks, these hand an exception on to their caller.
    as_pointer = {"no_cpython_wrapper": True, "no_cfunc_wrapper": False}
    loops = {name: jit(f, **as_pointer) for name, f in _over_many(routines).items()}
    loops.setdefault("reflect_atoms", loops["draw_atoms"])
    for name, signature in _SIGNATURES.items():
        loops[name].compile(signature)
    return list(loops.values())


def _over_many(routines: Routines) -> dict[str, Callable[..., Any]]:
    """Wrap the routines in their loops over points and clusters."""
    add, log_marginal, log_predictive, draw_atom, log_density = routines[:5]
    combine, fill, fill_new, reflect_atom = routines[5:]

    def accumulate(
        hyper: Array, stats: Array, x: Array, labels: Array, start: int, stop: int, weight: float
    ) -> None:
        hyper, stats, x = unowned(hyper), unowned(stats), unowned(x)
        for i in range(np.uint64(start), np.uint64(stop)):
            add(hyper, stats[np.uint32(labels[i])], x, i, weight)

    def add_run(
        hyper: Array, stats: Array, x: Array, labels: Array, start: int, stop: int, weight: float
    ) -> None:
        add(unowned(hyper), unowned(stats), unowned(x), labels, start, stop, weight)

    def log_densities(hyper: Array, atoms: Array, slots: Array, x: Array, out: Array) -> None:
        hyper, atoms, x, out = unowned(hyper), unowned(atoms), unowned(x), unowned(out)
        for slot in slots:
            log_density(hyper, atoms[np.uint32(slot)], x, out[np.uint32(slot)])

    def predict(hyper: Array, stats: Array, x: Array, out: Array) -> None:
        log_predictive(unowned(hyper), unowned(stats), unowned(x), unowned(out))

    loops: dict[str, Callable[..., Any]] = {
        "accumulate": add_run if isinstance(routines, RunRoutines) else accumulate,
        "combine": lambda hyper, stats, other: combine(hyper, stats, other),
        "log_marginal": lambda hyper, stats: log_marginal(hyper, stats),
        "log_predictive": predict,
        "draw_atoms": _over_atoms(draw_atom),
        "log_densities": log_densities,
        "fill": lambda hyper, atom, x, i, out, rng: fill(hyper, atom, x, i, out, rng),
        "fill_new": lambda hyper, x, i, out, rng: fill_new(hyper, x, i, out, rng),
    }
    if reflect_atom:
        loops["reflect_atoms"] = _over_atoms(reflect_atom)
    return loops


def _over_atoms(renew: Callable[..., None]) -> Callable[..., None]:
    def renew_atoms(hyper: Array, stats: Array, slots: Array, atoms: Array, rng: Any) -> None:
        hyper, stats, atoms = unowned(hyper), unowned(stats), unowned(atoms)
        for slot in slots:
            renew(hyper, stats[slot], atoms[slot], rng)

    return renew_atoms
