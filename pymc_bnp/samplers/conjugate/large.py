"""The sweep for large data, shared among threads.

Threads work out the choices of a window of points as if no cluster opened or closed in it. One
thread then carries them out, and draws them afresh from wherever one did. A point's random number
depends only on its position, and statistics are added up window by window, so the draws are the
same for any number of threads.
"""

from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from pymc_bnp._numba.blocks import clear
from pymc_bnp._numba.jit import jit
from pymc_bnp._numba.lanes import WIDTH
from pymc_bnp.samplers.conjugate.chain import add_up_blocks, fill_gaps
from pymc_bnp.samplers.conjugate.sweep import begin_sweep, draw_labels

FEWEST_POINTS = 100_000
WINDOW_BLOCKS = 2048

Span = tuple[int, int]


def threaded_sweep(chain: Any, repeats: int, n: int, threads: int) -> None:
    n_blocks = -(-n // WIDTH)
    windows = list(pairwise([*range(0, n_blocks, WINDOW_BLOCKS), n_blocks]))
    guesses = np.empty((n_blocks, WIDTH), np.int32)
    # The pool ends with the call, so that no thread is alive when PyMC forks.
    with ThreadPoolExecutor(threads) as pool:
        each = pool.map if threads > 1 else map
        for repeat in range(repeats):
            key = begin_sweep(chain, repeat > 0)
            # Each lone point spoils a window.
            if threads == 1 or _count_lone_points(chain) > n_blocks / WINDOW_BLOCKS:
                draw_labels(chain, key, 0, n_blocks, guesses[:0], False)
            else:
                for window in windows:
                    _guess(chain, key, window, guesses, pool, threads)
                    draw_labels(chain, key, *window, guesses, False)
            _fill_and_clear(chain)
            for stats in each(lambda window: _stats_of(chain, *window), windows):
                _add_stats(chain, stats)


def _guess(
    chain: Any, key: int, window: Span, guesses: np.ndarray, pool: Executor, threads: int
) -> None:
    start, stop = window
    own, *others = pairwise(start + (stop - start) * part // threads for part in range(threads + 1))
    jobs = [pool.submit(draw_labels, chain, key, *span, guesses, True) for span in others]
    draw_labels(chain, key, *own, guesses, True)
    for job in jobs:
        job.result()


@jit
def _count_lone_points(chain: Any) -> int:
    count = 0
    for slot in chain.slots[: chain.k]:
        count += chain.sizes[slot] == 1
    return count


@jit
def _fill_and_clear(chain: Any) -> None:
    fill_gaps(chain)
    for slot in chain.slots[: chain.k]:
        clear(chain.stats[slot])


@jit
def _stats_of(chain: Any, start: int, stop: int) -> np.ndarray:
    stats = np.empty(chain.stats.shape)
    add_up_blocks(chain, start, stop, stats)
    return stats


@jit
def _add_stats(chain: Any, stats: np.ndarray) -> None:
    for slot in chain.slots[: chain.k]:
        chain.family.combine(chain.hyper, chain.stats[slot], stats[slot])
