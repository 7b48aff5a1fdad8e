"""Many roots at once, of increasing functions that are costly and often nearly straight."""

from collections.abc import Callable

import numpy as np

from pymc_bnp.scalar.floats import halfway

Array = np.ndarray

TOLERANCE = 1e-4
"""On a function's value. One more secant step is then taken on trust."""
PLAIN_STEPS = 30
"""After these, brackets are halved by counting floats, which finds a jump at any scale."""


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def find_roots(
    function: Callable[[Array], Array], x: Array, run: Array, limit: float, whole: bool
) -> tuple[Array, Array]:
    """Return the least x, or ``whole`` x, at which each function reaches 0, and its last ``run``.

    ``x`` and ``run`` are guesses at the root and at one over the slope. ``function`` finds NaN in
    place of the roots that are done. A root further than ``limit`` from its guess is infinite.

    These are secant steps inside a bracket. SciPy's solvers first need the bracket, and gain
    nothing from a good guess, so they take twice as many evaluations.
    """
    roots, runs, cells = np.empty(x.shape), np.empty(x.shape), np.arange(x.size)
    start = np.round(x) if whole else x
    x, run = start.ravel(), run.ravel()
    low, high, last_x, last_y = (np.full(x.size, v) for v in (-np.inf, np.inf, np.nan, np.nan))
    reach, step = 2 * run, 0
    while len(cells):
        asked = np.full(roots.shape, np.nan)
        asked.put(cells, x)
        y = function(asked).take(cells)
        low, high = np.where(y < 0, x, low), np.where(y < 0, high, x)
        secant = (x - last_x) / (y - last_y)
        run = np.where((secant > 0) & (secant < np.inf), secant, run)
        guess = x - np.clip(y * run, -reach, reach)
        middle = (low + high) / 2 if step < PLAIN_STEPS else halfway(low, high)
        if whole:
            guess, middle = np.ceil(guess).clip(low + 1, high - 1), np.floor(middle)

        is_open = np.isinf(high - low)
        is_close = (np.abs(y) < TOLERANCE) & (step > 0 and not whole)
        is_shut = ~is_open & ((middle <= low) | (middle >= high))
        is_beyond = is_open & (np.abs(x - start.take(cells)) > limit)
        roots.put(cells, np.select([is_close, is_shut], [guess.clip(low, high), high], low + high))
        runs.put(cells, run)

        gains = (low < guess) & (guess < high) & ~(np.abs(y) >= np.abs(last_y) / 2)
        outwards = x + np.where(y < 0, 1, -1) * (np.ceil(reach) if whole else reach)
        following = np.where(gains, guess, np.where(is_open, outwards, middle))
        left, step = np.flatnonzero(~(is_close | is_shut | is_beyond)), step + 1
        cells, x, last_x, last_y, low, high, run, reach = (
            each[left] for each in (cells, following, x, y, low, high, run, 4 * reach)
        )
    return roots, runs
