"""The prior on a kernel's left-out parameters, as a map from its factors to ``hyper``."""

from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp.kernels.algebra.triangles import factorize, pack, triangle
from pymc_bnp.kernels.defaults.learned import Monomial

if TYPE_CHECKING:
    from pymc_bnp.kernels.base import Kernel

MOST_FACTORS_IN_A_TERM = 4
LEAST_LOG_FACTOR = -100.0
"""No prior has mass beyond it, but ties might reward a factor until it underflows."""


class Part(NamedTuple):
    """A kernel, or one part of a product, and where its ``hyper`` and statistics start."""

    kernel: Any
    first_hyper: int
    first_stat: int

    @property
    def hyper(self) -> slice:
        return slice(self.first_hyper, self.first_hyper + len(self.kernel.hyper))

    @property
    def stats(self) -> slice:
        return slice(self.first_stat, self.first_stat + self.kernel.n_stats)


class Layout(NamedTuple):
    """Each term adds a known number, times its factors, to one place of ``hyper``."""

    places: np.ndarray
    known: np.ndarray
    factors: np.ndarray
    """(term, `MOST_FACTORS_IN_A_TERM`) positions among the factors, padded with -1."""
    determinants: np.ndarray
    """For each learned matrix: where half its log determinant goes, its start and its order."""


@jitable
def lay_out(layout: Layout, values: np.ndarray, pins: np.ndarray, hyper: np.ndarray) -> None:
    """Set the learned places of ``hyper`` from the factors. Pins that are not NaN overrule them."""
    for place in layout.places:
        hyper[place] = 0.0
    for term in range(len(layout.places)):
        product = layout.known[term]
        for position in range(MOST_FACTORS_IN_A_TERM):
            factor = layout.factors[term, position]
            product *= values[factor] if factor >= 0 else 1.0
        hyper[layout.places[term]] += product
    for place in range(len(pins)):
        hyper[place] = hyper[place] if np.isnan(pins[place]) else pins[place]
    for row in range(len(layout.determinants)):
        start, order = layout.determinants[row, 1], layout.determinants[row, 2]
        matrix = hyper[start : start + triangle(order)].copy()
        hyper[layout.determinants[row, 0]] = factorize(matrix, order)


@jit
def _lay_out(layout: Layout, values: np.ndarray, pins: np.ndarray, hyper: np.ndarray) -> None:
    lay_out(layout, values, pins, hyper)


@jitable
def log_prior(laws: np.ndarray, values: np.ndarray) -> float:
    """Return the log density of the factors' logarithms, up to a constant."""
    total = 0.0
    for j in range(len(laws)):
        log_value = np.log(values[j])
        distance = (log_value - laws[j, 0]) / laws[j, 1]
        total -= distance**2 / 2 if LEAST_LOG_FACTOR <= log_value <= laws[j, 2] else np.inf
    return total


class Hyperprior:
    """The learned parameters of all of a kernel's parts.

    Its values are those of the factors, and then the share of relevant columns in each wide part.
    """

    def __init__(self, kernel: "Kernel") -> None:
        self._kernel = kernel
        part_of = {
            factor: j
            for j, part in enumerate(kernel.kernels)
            for value in part.learned.values()
            for term in value.terms
            for factor in term.factors
        }
        self._factors = list(part_of)
        laws = [(np.log(each.median), each.log_sd, np.log(each.most)) for each in part_of]
        self.laws = np.reshape(laws, (-1, 3))
        """The mean, sd and upper limit of the normal prior on each factor's logarithm."""
        named = [(factor.name, j) for factor, j in part_of.items()]
        named += [("relevance", j) for j, part in enumerate(kernel.kernels) if part.selects_columns]
        uses = Counter(name for name, _ in named)
        self.names = tuple(name if uses[name] == 1 else f"{j}_{name}" for name, j in named)

    # The rest needs a kernel whose parameters are all numbers.

    @cached_property
    def wide_parts(self) -> list[Part]:
        return [part for part in self._kernel.parts_in_hyper if part.kernel.selects_columns]

    @cached_property
    def layout(self) -> Layout:
        terms, determinants = [], []
        for kernel, first, _ in self._kernel.parts_in_hyper:
            for name, value in kernel.learned.items():
                places = first + np.atleast_1d(kernel.places[name])
                terms += [self._spread(term, places) for term in value.terms]
                if name in kernel.determinants:
                    place, order = kernel.determinants[name]
                    determinants.append((first + place, places[0], order))
        columns = map(np.concatenate, zip(*terms, strict=True))
        return Layout(*columns, np.array(determinants, int).reshape(-1, 3))  # type: ignore[call-arg]

    def _spread(self, term: Monomial, places: np.ndarray) -> tuple[np.ndarray, ...]:
        """Give a term a row of the layout for each of its places."""
        known = pack(term.known) if np.ndim(term.known) == 2 else term.known
        factors = np.full((len(places), MOST_FACTORS_IN_A_TERM), -1)
        factors[:, : len(term.factors)] = list(map(self._factors.index, term.factors))
        return places, known + np.zeros(len(places)), factors

    def first_values(self) -> np.ndarray:
        return np.append(np.exp(self.laws[:, 0]), np.full(len(self.wide_parts), 0.5))

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Draw the values from their prior."""
        means, sds, limits = self.laws.T
        levels = rng.random(len(means)) * special.ndtr((limits - means) / sds)
        factors = np.exp(means + sds * special.ndtri(levels))
        return np.append(factors, rng.random(len(self.names) - len(self.laws)))

    def draw_hyper(self, rng: np.random.Generator) -> np.ndarray:
        """Draw ``hyper`` from the prior, with the values that `draw` would give."""
        if not self.names:
            return self._kernel.hyper
        values, pins = self.draw(rng), np.full(len(self._kernel.hyper), np.nan)
        for part, share in zip(self.wide_parts, values[len(self.laws) :], strict=True):
            pins[part.hyper] = part.kernel.prior_pins(share, rng)
        return self.hyper_at(values, self._kernel.hyper, pins)

    def hyper_at(self, values: np.ndarray, hyper: np.ndarray, pins: Any = ()) -> np.ndarray:
        """Return a copy of ``hyper`` with the learned parameters that some values give."""
        hyper = hyper.copy()
        _lay_out(self.layout, values, np.asarray(pins, float), hyper)
        return hyper
