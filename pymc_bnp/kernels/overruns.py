"""A check on users' kernels that borrow the package's routines, which do not check indices."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pymc_bnp.kernels.algebra import components

if TYPE_CHECKING:
    from pymc_bnp.kernels.base import Kernel

MARGIN = 2**16


def refuse_overruns(kernel: "Kernel", values: np.ndarray) -> None:
    """Try the routines on arrays with a margin behind them, which they must leave alone."""
    writers = kernel.routines.add, kernel.routines.draw_atom
    if _is_built_in(type(kernel)) or not any(map(_is_built_in, writers)):
        return
    kernel = kernel.given(*kernel.row_inputs).with_examples(1.0)
    points, rng = kernel.points(values), np.random.default_rng(0)
    points = replace(points, blocks=kernel.fill(points, rng))
    stats, atom = np.zeros(kernel.n_stats + MARGIN), np.zeros(kernel.n_atom + MARGIN)
    own_stats, own_atom = stats[None, : kernel.n_stats], atom[None, : kernel.n_atom]
    kernel.accumulate(own_stats, points.blocks, np.zeros(len(points), int))
    components.draw_atoms(kernel.family, kernel.hyper, own_stats, own_atom, rng)
    for name, length, room in ("n_stats", kernel.n_stats, stats), ("n_atom", kernel.n_atom, atom):
        if room[length:].any():
            raise ValueError(
                f"{type(kernel).__name__}.{name} is {length}, but its routines need at least "
                f"{np.flatnonzero(room)[-1] + 1}."
            )
    # Routines that go by the arrays' lengths stay inside them, but then disagree with each other.
    first, stats[:] = points.select(np.zeros(1, int)), 0
    [expected] = kernel.log_predictive(first, own_stats[0])
    kernel.accumulate(own_stats, first.blocks, np.zeros(1, int))
    if not np.isclose(kernel.log_marginal_of_stats(own_stats), expected, 1e-4, 1e-4):
        raise ValueError(
            f"{type(kernel).__name__}.n_stats is {kernel.n_stats}, but its routines then give one "
            "row a log_marginal other than its log_predictive. Check n_stats, hyper and encode."
        )


def _is_built_in(code: object) -> bool:
    return code.__module__.startswith("pymc_bnp.")
