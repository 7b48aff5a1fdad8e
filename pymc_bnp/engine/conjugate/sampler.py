"""One chain of a conjugate mixture: where it starts, and which moves make a draw."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pymc_bnp.engine.conjugate import classic
from pymc_bnp.engine.conjugate.split_merge import split_merge
from pymc_bnp.engine.conjugate.sweep import sweep
from pymc_bnp.engine.urn import CompiledUrn

MOST_STARTING_CLUSTERS = 10
CLASSIC = {
    "escobar-west": classic.ESCOBAR_WEST,
    "neal2": classic.NEAL_2,
    "neal3": classic.NEAL_3,
    "neal8": classic.NEAL_8,
}

# Points, and the sweeps and split-merge proposals of one draw. Up to 10,000 points they make
# draws nearly independent. Past that, they keep a default run to minutes.
_EFFORT = np.array(
    [
        (10, 4, 2),
        (100, 14, 2),
        (300, 16, 24),
        (1_000, 12, 50),
        (10_000, 8, 120),
        (100_000, 3, 40),
        (1_000_000, 1, 6),
    ]
)


class Plan(NamedTuple):
    """The moves of one draw: in each round, split-merge proposals and then sweeps."""

    sweep: Callable[[Any, int], None]
    rounds: list[tuple[int, int]]

    def run(self, chain: Any) -> int:
        """Make a draw, and return the number of splits and merges accepted."""
        accepted = 0
        for proposals, sweeps in self.rounds:
            if proposals:
                accepted += split_merge(chain, proposals)
            self.sweep(chain, sweeps)
        return accepted


def make_plan(
    n: int,
    urn: CompiledUrn,
    tune: bool,
    algorithm: str,
    sweeps: int | None,
    split_merges: int | None,
) -> Plan:
    """Choose what the user left open from the problem alone, so that runs can be repeated."""
    usual = [round(np.interp(math.log(n), np.log(_EFFORT[:, 0]), _EFFORT[:, j])) for j in (1, 2)]
    if tune and n <= 10_000:  # nothing is tuned, and the start is soon forgotten
        usual = [math.ceil(count / 4) for count in usual]
    if algorithm == "auto" and not math.isnan(urn.discount):
        run_sweeps = sweep
    else:
        number = CLASSIC.get(algorithm, classic.NEAL_3)

        def run_sweeps(chain: Any, repeats: int) -> None:
            classic.classic_sweep(chain, repeats, number)

        if algorithm != "auto":
            usual = [1, 0]
        else:
            usual = [1, 4] if urn.by_members else [math.ceil(usual[0] / 4), usual[1]]
    sweeps = usual[0] if sweeps is None else sweeps
    split_merges = usual[1] if split_merges is None else split_merges
    n_rounds = max(1, min(sweeps // 4, split_merges // 10))  # a sweep gains from the one before it
    rounds = zip(_shares(split_merges, n_rounds), _shares(sweeps, n_rounds), strict=True)
    return Plan(run_sweeps, list(rounds))


def _shares(total: int, parts: int) -> list[int]:
    return [(total + part) // parts for part in range(parts)]


def starting_labels(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each row to the nearest of a random number of random rows."""
    spreads = np.nanmax(values, axis=0) - np.nanmin(values, axis=0)
    labels, nearest = np.zeros(len(values), int), np.full(len(values), np.inf)
    n_clusters = rng.integers(MOST_STARTING_CLUSTERS) + 1
    for label, row in enumerate(rng.integers(len(values), size=n_clusters)):
        # The jitter settles ties in the same way in any units.
        gaps = (values - values[row]) / np.where(spreads > 0, spreads, 1)
        distances = np.nansum(gaps**2, axis=1) * rng.uniform(0.99, 1.01)
        labels[distances < nearest] = label
        nearest = np.minimum(nearest, distances)
    return labels
