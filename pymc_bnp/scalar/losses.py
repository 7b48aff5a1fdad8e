"""Bayes estimators: the actions that minimise a posterior expected loss."""

from collections.abc import Callable
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from scipy.optimize import minimize_scalar

from pymc_bnp.scalar.floats import Function
from pymc_bnp.scalar.tails import DivergenceError

Loss: TypeAlias = str | Callable[[Any, float], Any]


class Estimate(float):
    """A Bayes estimate. It is a number, which also knows its posterior ``expected_loss``."""

    expected_loss: float

    def __new__(cls, value: float, expected_loss: float = np.nan) -> Self:
        estimate = super().__new__(cls, value)
        estimate.expected_loss = float(expected_loss)
        return estimate

    @property
    def value(self) -> float:
        """The estimate as a plain float."""
        return float(self)

    def __repr__(self) -> str:
        return f"Estimate({self.value:.8g}, expected_loss={self.expected_loss:.6g})"


class Posterior(Protocol):
    """What decisions need of an exact posterior, or of draws."""

    def mean(self) -> float: ...
    def mode(self) -> float: ...
    def cdf(self, x: Any) -> Any: ...
    def quantile(self, q: Any) -> Any: ...
    def expect(self, function: Function) -> float: ...
    def log_mgf(self, t: float, about: float = 0.0) -> float: ...


def decide(posterior: Posterior, loss: Loss, **parameters: float | None) -> Estimate:
    """Return the Bayes estimate under a named loss, or under ``loss(theta, action)``."""
    given = {name: value for name, value in parameters.items() if value is not None}
    if not callable(loss) and loss not in RULES:
        raise ValueError(f"loss must be a function or one of {', '.join(RULES)}; got {loss!r}.")
    rule, parameter = (None, None) if callable(loss) else RULES[loss]
    if unused := sorted(given.keys() - {parameter}):
        raise ValueError(f"{unused[0]} is not a parameter of the loss {loss!r}.")
    return _custom(posterior, loss) if rule is None else rule(posterior, **given)


def minimise(risk: Callable[[float], float], candidates: np.ndarray) -> Estimate:
    """Minimise a function near the best of some points, following it downhill past their ends."""
    actions = list(np.unique(candidates))
    risks = [risk(action) for action in actions]
    step = (actions[-1] - actions[0]) or 1.0
    for _ in range(60):
        if risks[0] < min(risks[1:], default=np.inf):
            actions.insert(0, actions[0] - step)
            risks.insert(0, risk(actions[0]))
        elif risks[-1] < min(risks[:-1]):
            actions.append(actions[-1] + step)
            risks.append(risk(actions[-1]))
        else:
            break
        step *= 2
    else:
        raise ValueError("loss has no minimum: its expectation falls without end.")
    padded = np.array([np.inf, *risks, np.inf])
    dips = np.flatnonzero((padded[1:-1] <= padded[:-2]) & (padded[1:-1] <= padded[2:]))
    found = [Estimate(actions[k], risks[k]) for k in dips]
    for k in dips[np.argsort(padded[dips + 1])[:4]]:
        found.append(_polish(risk, actions[max(k - 1, 0)], actions[min(k + 1, len(actions) - 1)]))
    return min(found, key=lambda estimate: estimate.expected_loss)


@np.errstate(invalid="ignore")
def _polish(risk: Callable[[float], float], lower: float, upper: float) -> Estimate:
    # On the unit interval, the optimiser's tolerance does not depend on the variable's location.
    result = minimize_scalar(
        lambda u: risk(lower + u * (upper - lower)), bounds=(0, 1), options={"xatol": 1e-9}
    )
    return Estimate(lower + result.x * (upper - lower), result.fun)


def _risk(posterior: Posterior, loss: Function) -> float:
    try:
        return posterior.expect(loss)
    except DivergenceError:
        return np.inf


def _quadratic(posterior: Posterior) -> Estimate:
    mean = posterior.mean()
    return Estimate(mean, _risk(posterior, lambda theta: (theta - mean) ** 2))


def _absolute(posterior: Posterior) -> Estimate:
    median = _quantile(posterior, 0.5)
    return Estimate(median, 2 * median.expected_loss)


def _quantile(posterior: Posterior, q: float | None = None) -> Estimate:
    if q is None or not 0 < q < 1:
        raise ValueError(f"The quantile loss needs q strictly between 0 and 1; got {q}.")
    action = posterior.quantile(q)
    risk = _risk(posterior, lambda theta: (theta - action) * (q - (theta < action)))
    return Estimate(action, risk)


def _linex(posterior: Posterior, a: float | None = None) -> Estimate:
    if a is None or not 0 < abs(a) < np.inf:
        raise ValueError(f"The linex loss needs a finite a other than 0; got {a}.")
    centre = posterior.quantile(0.5)
    shift = -posterior.log_mgf(-a, about=centre) / a
    try:
        risk = a * (posterior.expect(lambda theta: theta - centre) - shift)
    except DivergenceError:
        risk = np.inf
    return Estimate(centre + shift, risk)


def _zero_one(posterior: Posterior, tolerance: float = 0.0) -> Estimate:
    if not 0 <= tolerance < np.inf:
        raise ValueError(f"tolerance must be finite and not negative; got {tolerance}.")
    if tolerance == 0:
        return Estimate(posterior.mode(), 1.0)

    def risk(action: Any) -> Any:
        return 1 - posterior.cdf(action + tolerance) + posterior.cdf(action - tolerance)

    points = np.append(posterior.quantile(np.linspace(0, 1, 2001)[1:-1]), posterior.mode())
    actions = np.unique([points - tolerance, points, points + tolerance])
    best = risk(actions).argmin()
    return minimise(risk, actions[max(best - 2, 0) : best + 3])


def _custom(posterior: Posterior, loss: Any) -> Estimate:
    candidates = posterior.quantile(np.linspace(0.001, 0.999, 101))
    try:
        elementwise = np.shape(loss(candidates, candidates[50])) == candidates.shape
    except (TypeError, ValueError):
        elementwise = False
    vectorised = loss if elementwise else np.vectorize(loss, otypes=[float])

    def risk(action: float) -> float:
        value = _risk(posterior, lambda theta: np.asarray(vectorised(theta, action), dtype=float))
        return value if np.isfinite(value) else np.inf

    if all(risk(action) == np.inf for action in candidates[::10]):
        raise DivergenceError("The expected loss does not exist: it is infinite or undefined.")
    # Between far-apart modes there are no quantiles, but there may be a compromise.
    return minimise(risk, np.append(candidates, np.linspace(candidates[0], candidates[-1], 20)))


RULES: dict[str, tuple[Callable[..., Estimate], str | None]] = {
    "quadratic": (_quadratic, None),
    "absolute": (_absolute, None),
    "zero-one": (_zero_one, "tolerance"),
    "0-1": (_zero_one, "tolerance"),
    "quantile": (_quantile, "q"),
    "linex": (_linex, "a"),
}
