"""The routines of a product of kernels.

``hyper`` lists the parts, each as a header and then its own ``hyper``. The header says which of the
distinct kinds of routines the part has, and how much it takes of ``hyper``, ``stats``, an atom and
a point. So one compilation serves every table with the same kinds.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from pymc_bnp._numba.blocks import clear
from pymc_bnp._numba.family import Routines, RunRoutines
from pymc_bnp._numba.jit import inlined
from pymc_bnp._numba.memory import scratch, unowned

Array = np.ndarray
KIND, N_HYPER, N_STATS, N_ATOM, WIDTH, HEADER = range(6)


def split_hyper(hyper: Array) -> Iterator[Array]:
    while len(hyper):
        _, own, hyper = _next_part(hyper)
        yield own


@inlined
def _next_part(hyper: Array) -> tuple[Array, Array, Array]:
    """Return the first part's header and parameters, and the other parts."""
    end = HEADER + int(hyper[N_HYPER])
    return hyper[:HEADER], hyper[HEADER:end], hyper[end:]


@inlined
def _take(array: Array, length: float) -> tuple[Array, Array]:
    return array[: int(length)], array[int(length) :]


def compose(kinds: tuple[Routines, ...]) -> Routines:
    """Return routines that run each part's own on its share of the arrays."""
    return _compose(tuple(kind.snapshot() for kind in kinds))


@cache
def _compose(kinds: tuple[Routines, ...]) -> Routines:
    *by_routine, reflections = zip(*kinds, strict=True)
    loops = _over_parts(list(map(_switch, by_routine)))
    routines = RunRoutines(*(loops if any(kind.fills_gaps for kind in kinds) else loops[:-2]))
    if any(reflections):
        renew = _switch(tuple(kind.reflect_atom or kind.draw_atom for kind in kinds))
        routines = routines._replace(reflect_atom=_over_atoms(renew))
    return routines.snapshot()


def _switch(choices: tuple[Callable[..., Any], ...]) -> Callable[..., Any]:
    """Return a function that calls the choice of a kind, with a tuple of arguments."""
    first = choices[0]
    if len(choices) == 1:
        return lambda kind, arguments: first(*arguments)
    rest = _switch(choices[1:])
    return lambda kind, arguments: first(*arguments) if kind == 0 else rest(kind - 1, arguments)


def _over_atoms(draw: Callable[..., Any]) -> Callable[..., None]:
    def draw_atom(hyper: Array, stats: Array, atom: Array, rng: Any) -> None:
        while len(hyper):
            header, own, hyper = _next_part(hyper)
            own_stats, stats = _take(stats, header[N_STATS])
            own_atom, atom = _take(atom, header[N_ATOM])
            draw(header[KIND], (own, own_stats, own_atom, rng))

    return draw_atom


def _over_parts(switches: list[Callable[..., Any]]) -> tuple[Callable[..., Any], ...]:
    add_to, marginal_of, predict, draw, score, combine_with, fill_in, fill_in_new = switches

    def add(
        hyper: Array, stats: Array, x: Array, labels: Array, start: int, stop: int, weight: float
    ) -> None:
        first = 0
        while len(hyper):  # to find the parts anew for each point would cost more than to add it
            header, own, hyper = _next_part(hyper)
            own_x, x = _take(x, header[WIDTH])
            kind, last = header[KIND], first + int(header[N_STATS])
            for i in range(np.uint64(start), np.uint64(stop)):
                add_to(kind, (own, stats[np.uint32(labels[i])][first:last], own_x, i, weight))
            first = last

    def log_marginal(hyper: Array, stats: Array) -> float:
        total = 0.0
        while len(hyper):
            header, own, hyper = _next_part(hyper)
            own_stats, stats = _take(stats, header[N_STATS])
            total += marginal_of(header[KIND], (own, own_stats))
        return total

    def log_predictive(hyper: Array, stats: Array, x: Array, out: Array) -> None:
        hyper, stats, x, scores = unowned(hyper), unowned(stats), unowned(x), scratch(len(out))
        clear(out)
        while len(hyper):
            header, own, hyper = _next_part(hyper)
            own_stats, stats = _take(stats, header[N_STATS])
            own_x, x = _take(x, header[WIDTH])
            predict(header[KIND], (own, own_stats, own_x, scores))
            _add_scores(scores, out)

    def log_density(hyper: Array, atom: Array, x: Array, out: Array) -> None:
        scores = scratch(len(out))
        clear(out)
        while len(hyper):
            header, own, hyper = _next_part(hyper)
            own_atom, atom = _take(atom, header[N_ATOM])
            own_x, x = _take(x, header[WIDTH])
            score(header[KIND], (own, own_atom, own_x, scores))
            _add_scores(scores, out)

    def combine(hyper: Array, stats: Array, other: Array) -> None:
        while len(hyper):
            header, own, hyper = _next_part(hyper)
            own_stats, stats = _take(stats, header[N_STATS])
            own_other, other = _take(other, header[N_STATS])
            combine_with(header[KIND], (own, own_stats, own_other))

    def fill(hyper: Array, atom: Array, x: Array, i: int, out: Array, rng: Any) -> None:
        while len(hyper):
            header, own, hyper = _next_part(hyper)
            own_atom, atom = _take(atom, header[N_ATOM])
            own_x, x = _take(x, header[WIDTH])
            own_out, out = _take(out, header[WIDTH])
            fill_in(header[KIND], (own, own_atom, own_x, i, own_out, rng))

    def fill_new(hyper: Array, x: Array, i: int, out: Array, rng: Any) -> None:
        while len(hyper):
            header, own, hyper = _next_part(hyper)
            own_x, x = _take(x, header[WIDTH])
            own_out, out = _take(out, header[WIDTH])
            fill_in_new(header[KIND], (own, own_x, i, own_out, rng))

    draw_atom = _over_atoms(draw)
    return add, log_marginal, log_predictive, draw_atom, log_density, combine, fill, fill_new


@inlined
def _add_scores(scores: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] += scores[i]
