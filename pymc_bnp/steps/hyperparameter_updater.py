"""Slice-samples the variables behind the parameters of Mixtures.

Given the clusters, their likelihood needs no pass over the data.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.blocking import PointType
from pymc.model import Model
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_bnp.model.likelihood.graphs import PointFunction
from pymc_bnp.model.mixture_ops import MixturePart, RowsRV
from pymc_bnp.model.mixture_spec import UNSAMPLED
from pymc_bnp.model.seated_law import SeatedLaw
from pymc_bnp.model.seats import SeatingAccess
from pymc_bnp.parameters import without_dims
from pymc_bnp.priors import Hierarchical, Prior
from pymc_bnp.priors.seating import Seating, Tallies
from pymc_bnp.results.records import Record
from pymc_bnp.samplers.slice import Guess, slice_each
from pymc_bnp.steps.updater import Setup


class PythonFactor(NamedTuple):
    """A factor, from a Mixture's prior or kernel, that has no graph and is evaluated in Python."""

    draw_name: str
    score: Callable[..., float]
    """A function of the draw id and the parameters."""
    start: int
    stop: int
    """Its parameters are the outputs of the compiled function from ``start`` to here."""


class HyperparameterUpdater:
    def __init__(self, variables: list[TensorVariable], setup: Setup) -> None:
        model = setup.model
        self.stats: dict[str, Any] = {}
        self.state: dict[str, list[Guess]] | None = None
        values = {model.rvs_to_values[variable] for variable in variables}
        factors = [rv for rv in model.basic_RVs if not isinstance(rv.owner.op, MixturePart)]
        seated = _seated_log_priors(model)
        self.seatings = {rv.name: SeatingAccess(rv) for rv in seated}
        factors = [rv for rv in factors if rv not in seated]
        logps = [*model.logp(vars=factors + model.potentials, sum=False), *seated.values()]
        self.terms: dict[str, list[PythonFactor]] = {
            model.rvs_to_values[v].name: [] for v in variables
        }
        self.archives = {}
        outputs = [None]
        for rows in (rv.owner for rv in model.basic_RVs if isinstance(rv.owner.op, RowsRV)):
            spec, draw = rows.op.spec, rows.inputs[1]
            self.archives[draw.name] = spec.archive
            of_prior, of_kernel = spec.split(model.replace_rvs_by_values(rows.op.parameters(rows)))
            parts = [(spec.log_evidence, of_kernel)]
            log_eppf = _symbolic_log_prior(spec.prior.bind(*of_prior), draw.name)
            if log_eppf is None:
                parts.append((spec.log_prior, of_prior))
            else:
                logps.append(log_eppf)
            for score, graphs in parts:
                term = PythonFactor(draw.name, score, len(outputs), len(outputs) + len(graphs))
                outputs += graphs
                for value in values.intersection(ancestors(graphs)):
                    self.terms[value.name].append(term)
        self.all_terms = list({term: None for terms in self.terms.values() for term in terms})
        relevant = [logp.sum() for logp in logps if values.intersection(ancestors([logp]))]
        outputs[0] = pt.add(0.0, *map(without_dims, relevant))
        self.function = PointFunction(outputs, **setup.compile_kwargs)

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
        inputs = point.copy()
        for name, record in records.items():
            inputs |= _counts(name, record.seating or record)
        for name, access in self.seatings.items():
            inputs |= _counts(name, access.read(point))
        # Each term's latest value, as a variable's moves leave the terms of others unchanged.
        latest: dict[PythonFactor, float] = {}
        current = self._log_density(inputs, latest, self.all_terms)
        for name, terms in self.terms.items():
            log_density = partial(self._log_density, inputs, latest, terms)
            current = slice_each(point[name], log_density, current, self.state[name], rng, tune)
        return {}

    def _log_density(
        self, inputs: PointType, latest: dict[PythonFactor, float], changed: list[PythonFactor]
    ) -> float:
        outputs = self.function(inputs)
        total = float(outputs[0])
        if not total > -np.inf:
            return -np.inf
        for term in changed:
            latest[term] = term.score(inputs[term.draw_name], *outputs[term.start : term.stop])
        return total + sum(latest.values())


def _symbolic_log_prior(prior: Prior, draw_name: str) -> TensorVariable | None:
    """Return a graph of the parameters, and of inputs that are named as in `_counts`."""
    if isinstance(prior, Hierarchical):
        tallies = Tallies(*(pt.dvector(f"{field} of {draw_name}") for field in Tallies._fields))
        return prior.symbolic_log_prob(tallies)
    return prior.symbolic_log_eppf(pt.dvector(f"sizes of {draw_name}"))


def _seated_log_priors(model: Model) -> dict[TensorVariable, TensorVariable]:
    """Return such graphs for grouped Partitions, whose own logp goes through all the rows."""
    graphs = {}
    for rv in model.free_RVs:
        law = getattr(rv.owner.op, "law", None)
        if isinstance(law, SeatedLaw) and law.prior.symbolic and not law.is_conditioned:
            parameters = model.replace_rvs_by_values(rv.owner.op.parameters(rv.owner))
            graphs[rv] = _symbolic_log_prior(law.prior.bind(*parameters), rv.name)
    return {rv: graph for rv, graph in graphs.items() if graph is not None}


def _counts(draw_name: str, of: Record | Seating) -> PointType:
    counts = of.tallies()._asdict() if isinstance(of, Seating) else {"sizes": of.sizes * 1.0}
    return {f"{field} of {draw_name}": values for field, values in counts.items()}
