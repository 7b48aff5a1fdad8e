"""The sweep for large data, shared among threads.

Threads work out the choices of a window of points as if no cluster opened or closed in it. One
thread then carries them out, and draws them afresh from wherever one did. A point's random number
depends only on its position, so the draws are the same for any number of threads.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from pymc_bnp.engine.conjugate.sweep import begin_sweep, draw_labels, end_sweep
from pymc_bnp.engine.jit import jit
from pymc_bnp.engine.lanes import WIDTH

FEWEST_POINTS = 100_000
WINDOW_BLOCKS = 2048


def threaded_sweep(chain: Any, repeats: int, n: int, threads: int) -> None:
    n_blocks = -(-n // WIDTH)
    guesses = np.empty((n_blocks, WIDTH), np.int32)
    # The pool ends with the call, so that no thread is alive when PyMC forks.
    with ThreadPoolExecutor(threads) as pool:
        for repeat in range(repeats):
            key = begin_sweep(chain, repeat > 0)
            # Each lone point spoils a window.
            if threads == 1 or _count_lone_points(chain) > n_blocks / WINDOW_BLOCKS:
                draw_labels(chain, key, 0, n_blocks, guesses[:0], False)
            else:
                for start in range(0, n_blocks, WINDOW_BLOCKS):
                    stop = min(start + WINDOW_BLOCKS, n_blocks)
                    edges = [
                        start + (stop - start) * part // threads for part in range(threads + 1)
                    ]
                    jobs = [
                        pool.submit(draw_labels, chain, key, *span, guesses, True)
                        for span in pairwise(edges[1:])
                    ]
                    draw_labels(chain, key, start, edges[1], guesses, True)
                    for job in jobs:
                        job.result()
                    draw_labels(chain, key, start, stop, guesses, False)
            end_sweep(chain)


@jit
def _count_lone_points(chain: Any) -> int:
    count = 0
    for slot in chain.slots[: chain.k]:
        count += chain.sizes[slot] == 1
    return count
