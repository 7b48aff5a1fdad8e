"""Slice-samples the variables behind the parameters of Mixtures.

Given the clusters, their likelihood needs no pass over the data.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.blocking import PointType
from pymc.model import Model
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_bnp.model.mixture_ops import DrawIdRV, MixturePart
from pymc_bnp.model.mixture_spec import UNSAMPLED, MixtureSpec, log_prior
from pymc_bnp.parameters import without_dims
from pymc_bnp.priors import Prior
from pymc_bnp.results.records import Record
from pymc_bnp.samplers.slice import Guess, slice_each
from pymc_bnp.steps.point_function import point_function


class Term(NamedTuple):
    """A factor, from a Mixture's prior or kernel, that has no graph and is evaluated in Python."""

    draw_name: str
    spec: MixtureSpec
    part: str
    """The spec's "prior" or its "kernel"."""
    start: int
    stop: int
    """Its parameters are the outputs of the compiled function from ``start`` to here."""


class HyperparameterUpdater:
    def __init__(
        self, variables: list[TensorVariable], model: Model, compile_kwargs: dict[str, Any]
    ) -> None:
        self.stats: dict[str, Any] = {}
        self.state: dict[str, list[Guess]] | None = None
        values = {model.rvs_to_values[variable] for variable in variables}
        factors = [rv for rv in model.basic_RVs if not isinstance(rv.owner.op, MixturePart)]
        logps = model.logp(vars=factors + model.potentials, sum=False)
        self.terms: dict[str, list[Term]] = {model.rvs_to_values[v].name: [] for v in variables}
        self.archives = {}
        outputs = [None]
        for draw in (rv for rv in model.free_RVs if isinstance(rv.owner.op, DrawIdRV)):
            spec = draw.owner.op.spec
            self.archives[draw.name] = spec.archive
            parameters = model.replace_rvs_by_values(draw.owner.inputs[1:])
            of_prior, of_kernel = (
                parameters[: spec.n_prior_values],
                parameters[spec.n_prior_values :],
            )
            parts = [("kernel", of_kernel)]
            log_eppf = spec.prior.bind(*of_prior).symbolic_log_eppf(pt.dvector(_sizes(draw.name)))
            if log_eppf is None:
                parts.append(("prior", of_prior))
            else:
                logps.append(log_eppf)
            for part, graphs in parts:
                term = Term(draw.name, spec, part, len(outputs), len(outputs) + len(graphs))
                outputs += graphs
                for value in values.intersection(ancestors(graphs)):
                    self.terms[value.name].append(term)
        self.all_terms = list({term: None for terms in self.terms.values() for term in terms})
        relevant = [logp.sum() for logp in logps if values.intersection(ancestors([logp]))]
        outputs[0] = pt.add(0.0, *map(without_dims, relevant))
        self.function = point_function(outputs, compile_kwargs)

    def update(self, point: PointType, rng: np.random.Generator, tune: bool) -> dict[str, Any]:
        if self.state is None:  # the chain has no clusters yet
            self.state = {
                name: list(map(Guess, np.ravel(point[name]).tolist())) for name in self.terms
            }
            return {}
        records = {
            name: archive.find(float(point[name]))
            for name, archive in self.archives.items()
            if point[name] > UNSAMPLED
        }
        if len(records) < len(self.archives):
            return {}
        for name in self.terms:
            point[name] = point[name].copy()
        inputs = point | {_sizes(name): record.sizes * 1.0 for name, record in records.items()}
        # Each term's latest value, as a variable's moves leave the terms of others unchanged.
        latest: dict[Term, float] = {}
        current = self._log_density(inputs, records, latest, self.all_terms)
        for name, terms in self.terms.items():
            log_density = partial(self._log_density, inputs, records, latest, terms)
            current = slice_each(point[name], log_density, current, self.state[name], rng, tune)
        return {}

    def _log_density(
        self,
        inputs: PointType,
        records: dict[str, Record],
        latest: dict[Term, float],
        changed: list[Term],
    ) -> float:
        outputs = self.function(inputs)
        total = float(outputs[0])
        if not total > -np.inf:
            return -np.inf
        for term in changed:
            try:
                bound = getattr(term.spec, term.part).bind(*outputs[term.start : term.stop])
            except ValueError:  # out of range
                return -np.inf
            record = records[term.draw_name]
            if isinstance(bound, Prior):
                latest[term] = log_prior(bound, record)
            else:
                latest[term] = term.spec.log_evidence(bound, record)
        return total + sum(latest.values())


def _sizes(draw_name: str) -> str:
    return f"sizes of {draw_name}"
