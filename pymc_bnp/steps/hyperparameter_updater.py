"""Slice-samples the variables behind the parameters of Mixtures.

Given the clusters, their likelihood needs no pass over the data.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.blocking import PointType
from pymc.model import Model
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_bnp.distributions.mixture_ops import DrawIdRV, MixturePart
from pymc_bnp.distributions.mixture_spec import UNSAMPLED, MixtureSpec, log_prior
from pymc_bnp.steps.point_function import point_function
from pymc_bnp.steps.slice import slice_step, tuned_width


class Term(NamedTuple):
    """The factor that a Mixture's prior, or its kernel, contributes."""

    draw_name: str
    spec: MixtureSpec
    is_prior: bool
    outputs: slice
    """Where its parameters stand among the outputs of the compiled function."""
    parents: set[TensorVariable]


class HyperparameterUpdater:
    def __init__(
        self, variables: list[TensorVariable], model: Model, compile_kwargs: dict[str, Any]
    ) -> None:
        self.stats: dict[str, Any] = {}
        self.state: dict[str, np.ndarray] | None = None  # the width of each slice
        values = [model.rvs_to_values[variable] for variable in variables]
        factors = [rv for rv in model.basic_RVs if not isinstance(rv.owner.op, MixturePart)]
        logps = model.logp(vars=factors + model.potentials, sum=False)
        outputs = [pt.add(0.0, *(logp.sum() for logp in logps if _parents([logp]) & set(values)))]
        terms = []
        for draw in model.free_RVs:
            if isinstance(draw.owner.op, DrawIdRV):
                spec = draw.owner.op.spec
                parameters = model.replace_rvs_by_values(draw.owner.inputs[1:])
                split = spec.n_prior_values
                for is_prior, part in (True, parameters[:split]), (False, parameters[split:]):
                    place = slice(len(outputs), len(outputs) + len(part))
                    terms.append(Term(draw.name, spec, is_prior, place, _parents(part)))
                    outputs += part
        self.function = point_function(model, outputs, compile_kwargs)
        self.terms = {
            value.name: [term for term in terms if value in term.parents] for value in values
        }

    def update(self, point: PointType, rng: np.random.Generator, tune: bool) -> dict[str, Any]:
        if self.state is None:
            self.state = {name: np.ones(point[name].shape) for name in self.terms}
        for name, terms in self.terms.items():
            if all(point[term.draw_name] > UNSAMPLED for term in terms):
                point[name] = point[name].copy()
                log_density = self._log_density(point, terms)
                _slice_each(point[name], log_density, self.state[name], rng, tune)
        return {}

    def _log_density(self, point: PointType, terms: list[Term]) -> Callable[[], float]:
        records = [term.spec.archive.find(float(point[term.draw_name])) for term in terms]

        def log_density() -> float:
            outputs = self.function(point)
            total = float(outputs[0])
            for term, record in zip(terms, records, strict=True):
                part = term.spec.prior if term.is_prior else term.spec.kernel
                try:
                    bound: Any = part.bind(*outputs[term.outputs])
                except ValueError:  # out of range
                    return -np.inf
                if term.is_prior:
                    total += log_prior(bound, record)
                else:
                    total += bound.log_marginal_of_stats(record.stats)
            return total

        return log_density


def _parents(graphs: list[TensorVariable]) -> set[TensorVariable]:
    return set(ancestors(graphs))


def _slice_each(
    values: np.ndarray,
    log_density: Callable[[], float],
    widths: np.ndarray,
    rng: np.random.Generator,
    tune: bool,
) -> None:
    """Update in place each element of an array that ``log_density`` reads."""
    current = log_density()
    for element in np.ndindex(values.shape):

        def at(value: float, element: tuple[int, ...] = element) -> float:
            values[element] = value
            return log_density()

        old, width = float(values[element]), float(widths[element])
        new, current = slice_step(at, old, current, width, rng)
        if tune:
            widths[element] = tuned_width(width, new - old)
