"""Rates with gamma priors: what the Poisson and the exponential kernel share.

For each column, a point holds a number of events and the time over which they were counted.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pymc_bnp._numba.family import Routines
from pymc_bnp._numba.jit import inlined
from pymc_bnp._numba.numerics import log, log_gamma_draw
from pymc_bnp.kernels.algebra.sums import add, log_density, log_gamma, start_from_constants
from pymc_bnp.kernels.defaults.learned import factor, first_guess
from pymc_bnp.kernels.independent import PINNED, IndependentColumns
from pymc_bnp.parameters import Parameter

# Under a tiny shape, a draw of the rate can round to 0.
LEAST_RATE = 1e-250


@inlined
def gamma_posterior(hyper: np.ndarray, stats: np.ndarray, j: int) -> tuple[float, float]:
    # Taking a point out can leave a time just under 0.
    return hyper[j] + stats[j], hyper[j + 1] + max(stats[j + 1], 0.0)


@inlined
def _log_normaliser(shape: float, rate: float) -> float:
    return math.lgamma(shape) - shape * math.log(rate)


@inlined
def log_marginal(hyper: np.ndarray, stats: np.ndarray) -> float:
    total = stats[-1]
    for j in range(0, len(hyper), 2):
        shape, rate = gamma_posterior(hyper, stats, j)
        total += _log_normaliser(shape, rate) - _log_normaliser(hyper[j], hyper[j + 1])
    return total


@inlined
def log_predictive(hyper: np.ndarray, stats: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    start_from_constants(x, out)
    for j in range(0, len(hyper), 2):
        shape, rate = gamma_posterior(hyper, stats, j)
        before = _log_normaliser(shape, rate)
        for i in range(len(out)):
            events = shape + x[j, i]
            out[i] += log_gamma(events) - events * log(rate + x[j + 1, i]) - before


@inlined
def draw_atom(hyper: np.ndarray, stats: np.ndarray, atom: np.ndarray, rng: Any) -> None:
    for j in range(0, len(hyper), 2):
        shape, rate = gamma_posterior(hyper, stats, j)
        atom[j] = log_gamma_draw(shape, rng) - math.log(rate)
        atom[j + 1] = -math.exp(atom[j])


@dataclass(frozen=True, eq=False)
class GammaRates(IndependentColumns):
    alpha: Parameter = None
    beta: Parameter = None

    routines = Routines(add, log_marginal, log_predictive, draw_atom, log_density)
    takes_weights = True

    def __post_init__(self) -> None:
        self.check_numbers(positive=("alpha", "beta"), ndim=1)
        self.check_lengths("alpha", "beta")

    @property
    def n_stats(self) -> int:
        return 2 * self.n_columns + 1

    @property
    def n_atom(self) -> int:
        return 2 * self.n_columns

    @cached_property
    def hyper(self) -> np.ndarray:
        return self.by_column(self.alpha, self.beta)

    @property
    def places(self) -> dict[str, Any]:
        starts = 2 * np.arange(self.n_columns)
        return {"alpha": starts, "beta": starts + 1}

    def _around(self, shape: Any, mean: Any) -> dict[str, Any]:
        """Return the defaults, from guesses at the shape and the mean of the rates' gamma."""
        shape = shape * self._alikeness("rate_alikeness")
        alpha = self.given_or("alpha", shape if self.beta is None else first_guess(shape))
        return {"alpha": alpha, "beta": alpha * factor("time_scale", 2.0) / mean}

    def pinned(self, atom: np.ndarray) -> np.ndarray:
        return self.by_column(PINNED, PINNED / np.maximum(-atom[1::2], LEAST_RATE))

    def base_weights(self, hyper: np.ndarray) -> np.ndarray:
        return hyper[:, ::2]

    def rates(self, atoms: np.ndarray) -> np.ndarray:
        return -atoms[:, 1::2]

    def name_atoms(self, atoms: np.ndarray) -> dict[str, np.ndarray]:
        return self.name_columns("rate", self.rates(atoms))
