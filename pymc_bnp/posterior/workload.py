"""Limits on memory, thinning and progress bars, for the summaries of long runs."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from rich.progress import Progress, track

from pymc_bnp.arguments import as_count

MAX_RESULT_BYTES = 4 * 2**30
FEWER_DRAWS = "fewer draws: idata.sel(draw=slice(0, None, 10))."


def check_fits(what: str, shape: tuple[int, ...], alternative: str) -> None:
    """Refuse an array of floats that is past the limit."""
    size = 8 * math.prod(shape)
    if size > MAX_RESULT_BYTES:
        raise MemoryLimitError(
            f"{what} would hold {' x '.join(f'{length:,}' for length in shape)} numbers, or "
            f"{size / 2**30:,.1f} GiB; the limit is {MAX_RESULT_BYTES / 2**30:g} GiB. {alternative}"
        )


def allocate(what: str, shape: tuple[int, ...], fewer: str = "") -> np.ndarray:
    """Return an empty array for a result that fits. It would shrink with ``fewer`` of something."""
    check_fits(
        what, shape, f"Use fewer {fewer}, or {FEWER_DRAWS}" if fewer else f"Use {FEWER_DRAWS}"
    )
    return np.empty(shape)


class MemoryLimitError(MemoryError, ValueError):
    """A request was refused because its result would be too large."""


def optional_count(value: Any, name: str) -> int | None:
    return None if value is None else as_count(value, name)


def evenly(total: int, at_most: int | None) -> np.ndarray:
    """Return up to ``at_most`` evenly spaced numbers below ``total``."""
    count = min(total, at_most or total)
    return np.arange(count) * total // count


@contextmanager
def progress(description: str, show: bool) -> Iterator[Callable[[float], None]]:
    """Give a function that takes the share done. The bar vanishes at the end."""
    if not show:
        yield lambda share_done: None
        return
    with Progress(transient=True) as bar:
        task = bar.add_task(description, total=1)
        yield lambda share_done: bar.update(task, completed=share_done)


def tracked(steps: Any, description: str, show: bool) -> Iterable[Any]:
    return track(steps, description, transient=True) if show else steps
