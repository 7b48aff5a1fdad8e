"""Priors chosen by what they say of the number of clusters."""

import dataclasses
import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy

from pymc_bnp.arguments import as_count
from pymc_bnp.priors.base import Prior
from pymc_bnp.priors.finite import Gnedin, MixtureOfFiniteMixtures
from pymc_bnp.priors.generalized_gamma import NormalizedGeneralizedGamma
from pymc_bnp.priors.levy import NormalizedLevy
from pymc_bnp.priors.pitman_yor import DirichletProcess, NormalizedStable, PitmanYor
from pymc_bnp.scalar.peaks import log_integrals, tabulate


class Scale(NamedTuple):
    """A parameter's range, on a scale along which the mean number of clusters rises."""

    low: float
    high: float
    to_value: Callable[[float], Any] = math.exp


DISCOUNT = Scale(0.0, 1 - 1e-6, float)
CONCENTRATION = Scale(-20.0, 30.0)
SEARCHES: dict[type[Prior], dict[str, Scale]] = {
    DirichletProcess: {"concentration": CONCENTRATION},
    PitmanYor: {"concentration": CONCENTRATION, "discount": DISCOUNT},
    NormalizedStable: {"discount": DISCOUNT._replace(low=1e-9)},
    NormalizedGeneralizedGamma: {"mass": Scale(-15.0, 25.0), "discount": DISCOUNT},
    MixtureOfFiniteMixtures: {
        "components": Scale(-15.0, 9.0, lambda x: scipy.stats.poisson(math.exp(x), loc=1)),
        "gamma": Scale(-12.0, 12.0),
    },
    Gnedin: {"gamma": Scale(1e-9, 1 - 1e-9, lambda x: 1 - x)},
    NormalizedLevy: {"mass": Scale(-6.0, 10.0)},
}
"""The first parameter of a family sets the mean, and the second the spread."""


class GammaHyperprior(NamedTuple):
    """The shape and rate of a Gamma law, in the order that ``pm.Gamma`` takes them."""

    alpha: float
    beta: float


def elicit(
    family: type[Prior], n: int, mean: float, std: float | None = None, **fixed: Any
) -> Prior:
    """Find the prior under which n items form a wanted number of clusters.

    Parameters
    ----------
    family : class
        Any prior but ``GibbsType`` and ``ProductPartition``. For ``MixtureOfFiniteMixtures``, the
        components are one more than a Poisson count, unless they are fixed.
    n : int
        The number of items.
    mean, std : float
        Of the number of clusters. Each sets one parameter.
    **fixed
        The other parameters.

    Raises
    ------
    ValueError
        If the family cannot reach the target. The message gives the range that it can.

    Examples
    --------
    >>> elicit(DirichletProcess, n=100, mean=5)
    DirichletProcess(concentration=0.947593)
    >>> round(elicit(PitmanYor, n=100, mean=10, std=5).std_clusters(100), 6)
    5.0
    """
    n = as_count(n, "n", minimum=2)
    searches = free_parameters(family, 1 if std is None else 2, fixed)
    if family is NormalizedLevy:
        # Its tables are built once, and shared by every mass.
        fixed["levy_density"] = NormalizedLevy(**fixed).levy_density

    def build(*point: float) -> Prior:
        values = {name: s.to_value(x) for (name, s), x in zip(searches.items(), point, strict=True)}
        if family is PitmanYor:
            shift_into_range(values, fixed)
        return family(**fixed, **values)

    target = f"{n:,} items under {family.__name__}"
    if std is None:
        (search,) = searches.values()
        return build(solve(lambda x: build(x).expected_clusters(n), search, mean, "mean", target))
    point = solve_pair(
        lambda x, y: build(x, y).expected_clusters(n),
        lambda x, y: build(x, y).std_clusters(n),
        tuple(searches.values()),
        (mean, std),
        target,
    )
    return build(*point)


def elicit_concentration(n: int, mean: float, std: float, discount: float = 0.0) -> GammaHyperprior:
    """Find the Gamma prior on the concentration that gives a wanted number of clusters.

    ``mean`` and ``std`` are those of the number of clusters among n items, with the concentration
    integrated out, under a Dirichlet process or a Pitman-Yor process of the given ``discount``.

    Examples
    --------
    >>> hyperprior = elicit_concentration(n=100, mean=6, std=4)
    >>> [round(value, 2) for value in hyperprior]
    [1.37, 1.02]
    """
    n = as_count(n, "n", minimum=2)
    ends = -30.0, math.log(n) + 25

    def table(moment: Callable[[Prior], float]) -> Callable[[float, float], float]:
        def log_moment(log_thetas: np.ndarray) -> np.ndarray:
            return np.log([moment(PitmanYor(theta, discount)) for theta in np.exp(log_thetas)])

        spline = tabulate(log_moment, np.linspace(*ends, 100))

        def average(log_mean: float, log_shape: float) -> float:
            shape = math.exp(log_shape)

            def log_f(s: np.ndarray) -> np.ndarray:
                excess = s - log_mean
                return shape * (excess - np.expm1(excess)) + spline(np.clip(s, *ends))

            constant = shape * (log_shape - 1) - math.lgamma(shape)
            return math.exp(constant + log_integrals(log_f, log_mean)[0])

        return average

    first = table(lambda prior: prior.expected_clusters(n))
    second = table(lambda prior: prior.std_clusters(n) ** 2 + prior.expected_clusters(n) ** 2)
    log_mean, log_shape = solve_pair(
        first,
        lambda *point: math.sqrt(max(second(*point) - first(*point) ** 2, 0.0)),
        (Scale(-15.0, 60.0), Scale(math.log(0.02), math.log(1e4))),
        (mean, std),
        f"{n:,} items under a Gamma concentration",
    )
    return GammaHyperprior(math.exp(log_shape), math.exp(log_shape - log_mean))


def free_parameters(family: Any, n_targets: int, fixed: dict[str, Any]) -> dict[str, Scale]:
    """Return the parameters to search over, one for each target."""
    if not isinstance(family, type) or family not in SEARCHES:
        names = ", ".join(known.__name__ for known in SEARCHES)
        raise TypeError(f"family must be one of the classes {names}; got {family!r}.")
    free = {name: search for name, search in SEARCHES[family].items() if name not in fixed}
    if len(free) < n_targets:
        raise ValueError(
            f"{family.__name__} has {len(free)} free parameter(s) here, for {n_targets} target(s). "
            "To set the spread too, use a two-parameter family or elicit_concentration."
        )
    required = {f.name for f in dataclasses.fields(family) if f.default is dataclasses.MISSING}
    if spare := required.intersection(list(free)[n_targets:]):
        raise ValueError(
            f"A mean alone does not determine {family.__name__}: pass std or {spare.pop()}."
        )
    return dict(list(free.items())[:n_targets])


def shift_into_range(values: dict[str, float], fixed: dict[str, Any]) -> None:
    """Move searched Pitman-Yor parameters to where the concentration exceeds -discount."""
    if "concentration" in values:
        values["concentration"] -= (fixed | values)["discount"]
    elif fixed["concentration"] <= 0:
        least = 1e-9 - fixed["concentration"]
        values["discount"] = least + (1 - least) * values["discount"]


def out_of_reach(name: str, wanted: float, ends: list[float], target: str) -> ValueError:
    """Return the error for a target outside a range."""
    return ValueError(
        f"{name}={wanted:g} is out of reach for the number of clusters of {target}: it can lie "
        f"between {min(ends):.4g} and {max(ends):.4g}."
    )


def solve(
    function: Callable[[float], float], search: Scale, wanted: float, name: str, target: str
) -> float:
    """Return the point of a search at which a monotone function has the wanted value."""
    function = cache(function)
    ends = [function(search.low), function(search.high)]
    if not min(ends) <= wanted <= max(ends):
        raise out_of_reach(name, wanted, ends, target)
    return scipy.optimize.brentq(
        lambda x: function(x) - wanted, search.low, search.high, xtol=1e-10
    )


def solve_pair(
    mean_at: Callable[[float, float], float],
    std_at: Callable[[float, float], float],
    searches: tuple[Scale, ...],
    wanted: tuple[float, float],
    target: str,
) -> tuple[float, float]:
    """Match a mean with the first coordinate, and along that curve a spread with the second."""
    (inner, outer), (mean, std), mean_at = searches, wanted, cache(mean_at)
    corners = [mean_at(inner.low, outer.low), mean_at(inner.high, outer.high)]
    if not corners[0] < mean < corners[1]:
        raise out_of_reach("mean", mean, corners, target)

    # The curve can leave the box through its sides. A margin keeps the mean within reach there.
    if mean_at(inner.low, outer.high) > mean:
        edge = solve(lambda y: mean_at(inner.low, y), outer, mean, "mean", target)
        outer = outer._replace(high=max(edge - 1e-7, outer.low))
    if mean_at(inner.high, outer.low) < mean:
        edge = solve(lambda y: mean_at(inner.high, y), outer, mean, "mean", target)
        outer = outer._replace(low=min(edge + 1e-7, outer.high))

    @cache
    def on_curve(y: float) -> tuple[float, float]:
        return solve(lambda x: mean_at(x, y), inner, mean, "mean", target), y

    at_mean = f"{target}, with mean {mean:g}"
    return on_curve(solve(lambda y: std_at(*on_curve(y)), outer, std, "std", at_mean))
