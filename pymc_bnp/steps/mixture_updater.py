"""Updates the clusters of one Mixture."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pymc.blocking import PointType
from pymc.model import Model
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_bnp._numba.compiler import collector_paused
from pymc_bnp.kernels import Kernel
from pymc_bnp.model.likelihood.graphs import PointFunction
from pymc_bnp.model.mixture_ops import MixturePart, RowsRV, SummaryRV
from pymc_bnp.model.mixture_spec import MixtureSpec
from pymc_bnp.parameters import current_value
from pymc_bnp.priors import Hierarchical, Prior
from pymc_bnp.priors.mixed import MixedDirichlet
from pymc_bnp.results.records import Record, encode, stat_name
from pymc_bnp.results.registry import latest_run_key, register
from pymc_bnp.samplers.conjugate.sampler import Aids
from pymc_bnp.steps.concentration_updater import ConcentrationUpdater
from pymc_bnp.steps.grouped_chain import GroupedChain, first_grouped_state
from pymc_bnp.steps.mixture_chain import MixtureChain
from pymc_bnp.steps.mixture_start import MixtureState, first_state
from pymc_bnp.steps.summed_concentration import SummedConcentration
from pymc_bnp.steps.updater import Setup, Updater

WITHIN_A_DRAW = 2.0
"""The id of a record that is not kept. No hash is so large."""


class Draw(NamedTuple):
    tune: bool
    entry: tuple[float, Record]
    values: PointType
    stats: dict[str, Any]


class MixtureUpdater:
    """The `Updater` of one Mixture: it connects a `MixtureChain` to the model."""

    def __init__(
        self,
        variable: TensorVariable,
        setup: Setup,
        hyperparameters: Updater | None,
        summed: SummedConcentration | None,
    ) -> None:
        self.spec: MixtureSpec = variable.owner.op.spec
        self.options, self._hyperparameters = setup.options, hyperparameters
        name, model = self.spec.name, setup.model
        parts = [rv for rv in model.basic_RVs if variable in rv.owner.inputs]
        rows = [rv for rv in parts if isinstance(rv.owner.op, RowsRV) and rv in model.observed_RVs]
        if not rows:
            raise ValueError(f"The Mixture {name!r} has no observed data, so it has no posterior.")
        _refuse_dependents(variable, parts, model)
        self.data = model.rvs_to_values[rows[0]], *rows[0].owner.op.row_data(rows[0].owner)
        self.names = variable.name, *(f"{name}_{suffix}" for suffix in self.spec.summaries)
        if fixed := set(self.names) - {rv.name for rv in model.free_RVs}:
            raise ValueError(
                f"{fixed.pop()} cannot be fixed, as {name!r} samples it with its clusters. "
                "Give the prior or the kernel the parameters that you want."
            )
        self.stats = {
            stat_name(name): object,
            f"{name}_n_clusters": np.int64,
            f"{name}_splits_and_merges": np.int64,
        }
        parameters = rows[0].owner.op.parameters(rows[0].owner)
        self._concentration = ConcentrationUpdater.if_possible(
            self.spec.prior, parameters, [variable, *parts], setup
        )
        self._mixed = summed.prior if summed else None
        if summed:
            self.names += (model.rvs_to_values[parameters.pop(0)].name,)
        parameters = model.replace_rvs_by_values(parameters)
        self.parameters = PointFunction(parameters, **setup.compile_kwargs) if parameters else None
        self._resume_from: MixtureState | None = None
        self._chain: MixtureChain | None = None
        self._ready: list[Draw] = []
        self._last: Draw | None = None
        """It keeps the record of the point's draw id in the registry."""
        self._run_key, self._origin = latest_run_key(model, name), b""
        self._kernel = self.spec.kernel
        self._aids: Aids | None = None

        # A trial draw brings up bad parameters now, and compiles once for all worker processes.
        with collector_paused():
            self.update(setup.initial_point.copy(), np.random.default_rng(0), True)
        self.state = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_resume_from": self._chain_state, "_chain": None}

    @property
    def _chain_state(self) -> MixtureState | None:
        return self._resume_from if self._chain is None else self._chain.state

    @property
    def state(self) -> tuple[MixtureState, list[Draw], Draw | None] | None:
        return self._chain_state and (self._chain_state, self._ready, self._last)

    @state.setter
    def state(self, state: tuple[MixtureState, list[Draw], Draw | None] | None) -> None:
        self._chain = None
        self._resume_from, self._ready, self._last = state or (None, [], None)

    def update(self, point: PointType, rng: np.random.Generator, tune: bool) -> dict[str, Any]:
        if not self._ready or self._ready[-1].tune != tune:
            self._refuse_other_steps(point)
            try:
                self._ready = self._draw_ahead(point, rng, tune)
            except IndexError as error:
                error.add_note(
                    "If the kernel is your own, check that n_stats, n_atom, hyper and the result "
                    "of encode are as long as its routines take them to be."
                )
                raise
        _, self.spec.archive.latest, values, stats = self._last = self._ready.pop()
        point.update(values)
        return stats

    def _refuse_other_steps(self, point: PointType) -> None:
        if self._last is None or float(point[self.names[0]]) != self._last.entry[0]:
            return
        # A concentration is drawn afresh given the clusters, so another step does it no harm.
        for name in self.names[:-1] if self._mixed else self.names:
            value = self._last.values[name]
            if point[name] is not value and point[name] != value:
                raise ValueError(
                    f"Another step has changed {name}, which only bnp.MacEachern can sample, "
                    "along with the clusters. Leave it out of that step's vars."
                )

    def _draw_ahead(self, point: PointType, rng: np.random.Generator, tune: bool) -> list[Draw]:
        """Return the next draws, last first. There is one only if anything can change between."""
        chain = self._chain
        if chain is None or chain.rng is not rng:
            chain = self._chain = self._start(point, rng)
        if is_changing := self.parameters or chain.prior.has_latent:
            self._follow(chain, point)
        count = 1 if is_changing else chain.draws_at_once
        # The chains of one call of pm.sample are spawned from one seed.
        seed = rng.bit_generator.seed_seq
        call = str(getattr(seed, "entropy", None)), self._origin
        run = self._run_key, call, getattr(seed, "spawn_key", None)
        between = partial(self._update_parameters, chain, point, tune) if self.parameters else None
        made = chain.draw(tune, count, self._origin, between)
        records, entropies, accepted = zip(*made, strict=True)
        if self._mixed:
            records = _with_concentrations(records, self._mixed, rng)
        entries = register(map(encode, records), None if tune else run)
        return list(map(partial(self._for_pymc, tune), entries, records, entropies, accepted))[::-1]

    def _update_parameters(
        self, chain: MixtureChain, point: PointType, tune: bool, record: Record
    ) -> None:
        """Keep them in step with the clusters within a draw, or they would hold the chain back."""
        if self._hyperparameters:
            point[self.names[0]] = np.array(WITHIN_A_DRAW)
            self.spec.archive.latest = WITHIN_A_DRAW, record
            self._hyperparameters.update(point, chain.rng, tune)
            self._follow(chain, point)

    def _follow(self, chain: MixtureChain, point: PointType) -> None:
        chain.follow(*self._bind(point))
        if self._concentration and isinstance(chain, GroupedChain):
            chain.update_concentration(self._concentration, point)
            chain.follow(self._bind(point)[0], chain.kernel)

    def _for_pymc(
        self, tune: bool, entry: tuple[float, bytes], record: Record, entropy: float, accepted: int
    ) -> Draw:
        (key, text), k = entry, len(record.clusters)
        numbers = [key, k, entropy]
        if record.seating and self.spec.clusters_groups:
            numbers.append(record.seating.n_restaurants)
        numbers += record.learned.tolist()
        if self._mixed:
            numbers.append(math.log(record.prior_values[0]))
        values = dict(zip(self.names, map(np.array, numbers), strict=True))
        stats = dict(zip(self.stats, (np.fromiter([text], object, 1), k, accepted), strict=True))
        return Draw(tune, (key, record), values, stats)

    def _bind(self, point: PointType) -> tuple[Prior, Kernel]:
        values = self.parameters(point) if self.parameters else ()
        if self._mixed:
            return self._mixed, self._kernel.bind(*values)
        of_prior, of_kernel = self.spec.split(values)
        return self.spec.prior.bind(*of_prior), self._kernel.bind(*of_kernel)

    def _start(self, point: PointType, rng: np.random.Generator) -> MixtureChain:
        # Read anew for each chain, as pm.set_data may have been called since the step was built.
        rows, *row_data = map(current_value, self.data)
        origin = self.spec.archive.origin.with_data(rows, row_data).encode()
        if origin != self._origin:
            self._kernel, self._origin = self.spec.kernel_for(rows, *row_data), origin
            self._aids = None
        points = self.spec.observed_points(rows, *row_data, fitted=self._kernel)
        prior, kernel = self._bind(point)
        state, given = self._chain_state, self.spec.initial_labels
        if isinstance(prior, Hierarchical):
            state = state or first_grouped_state(prior, kernel, points, given, rng)
            return GroupedChain(state, prior, kernel, points, self.options, rng)
        # A free concentration would keep the many clusters from which some pilot runs start.
        fixed = self.spec.prior.bind(np.exp(point[self.names[-1]])) if self._mixed else prior
        state = state or first_state(fixed, kernel, points, given, rng)
        chain = MixtureChain(state, prior, kernel, points, self.options, rng, self._aids)
        self._aids = chain.aids
        return chain


def _with_concentrations(
    records: tuple[Record, ...], prior: MixedDirichlet, rng: np.random.Generator
) -> tuple[Record, ...]:
    """Draw each record's concentration, which the moves integrated out."""
    n, counts = int(records[0].sizes.sum()), np.array([len(each.clusters) for each in records])
    values = np.exp(prior.draw_log_concentrations(n, counts, rng))[:, None]
    return tuple(each._replace(prior_values=x) for each, x in zip(records, values, strict=True))


def _refuse_dependents(draw: TensorVariable, parts: list[TensorVariable], model: Model) -> None:
    """The moves know only the prior and the kernel, so nothing else may weigh on the clusters."""
    own = {draw, *(rv for rv in parts if isinstance(rv.owner.op, SummaryRV))}
    exempt = {draw, *(rv for rv in parts if isinstance(rv.owner.op, MixturePart))}
    for factor in (*model.basic_RVs, *model.potentials):
        others = [rv for rv in model.basic_RVs if rv is not factor]
        if factor not in exempt and (used := own.intersection(ancestors([factor], others))):
            raise ValueError(
                f"{factor.name} depends on {used.pop().name}, but a Mixture's clusters can follow "
                "only its prior and its data. To favour some numbers of clusters, change the prior."
            )
