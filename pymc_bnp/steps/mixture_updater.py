"""Updates the clusters of one Mixture."""

from typing import Any

import numpy as np
from pymc.blocking import PointType
from pymc.model import Model
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_bnp.distributions.mixture_ops import MixturePart, RowsRV, SummaryRV
from pymc_bnp.distributions.mixture_spec import MixtureSpec, prior_values
from pymc_bnp.distributions.records import Record, draw_id, encode, stat_name
from pymc_bnp.engine.conjugate import chain as chains
from pymc_bnp.engine.conjugate import classic
from pymc_bnp.engine.conjugate.sampler import make_plan
from pymc_bnp.engine.urn import UrnLink
from pymc_bnp.priors import Prior, Urn
from pymc_bnp.steps.mixture_start import State, first_state, open_chain
from pymc_bnp.steps.options import Options
from pymc_bnp.steps.point_function import point_function

MOST_STORED_LABELS = 4096
"""Past this many rows, a draw stores only its clusters' statistics."""


class MixtureUpdater:
    def __init__(
        self,
        variable: TensorVariable,
        model: Model,
        initial_point: PointType,
        options: Options,
        compile_kwargs: dict[str, Any],
    ) -> None:
        self.spec: MixtureSpec = variable.owner.op.spec
        self.options = options
        name = self.spec.archive.mixture
        parts = [rv for rv in model.basic_RVs if variable in rv.owner.inputs]
        rows = [rv for rv in parts if isinstance(rv.owner.op, RowsRV) and rv in model.observed_RVs]
        if not rows:
            raise ValueError(f"The Mixture {name!r} has no observed data, so it has no posterior.")
        self.data = model.rvs_to_values[rows[0]], *rows[0].owner.op.covariates(rows[0].owner)
        _refuse_dependents(variable, parts, model)
        summaries = {rv.dtype: rv.name for rv in parts if isinstance(rv.owner.op, SummaryRV)}
        self.names = variable.name, summaries["int64"], summaries["float64"]
        self.stats = {
            stat_name(name): object,
            f"{name}_n_clusters": np.int64,
            f"{name}_splits_and_merges": np.int64,
        }
        parameters = model.replace_rvs_by_values(variable.owner.inputs[1:])
        self.parameters = point_function(parameters, compile_kwargs) if parameters else None
        self._resume_from: State | None = None
        self._chain: Any = None

        # A trial draw brings up bad parameters now, and compiles once for all worker processes.
        self.update(initial_point.copy(), np.random.default_rng(0), True)
        self.state = None

    def __getstate__(self) -> dict[str, Any]:
        rebuilt = dict.fromkeys(["_chain", "_link", "_filled", "points"])
        return vars(self) | rebuilt | {"_resume_from": self.state}

    @property
    def state(self) -> State | None:
        if self._chain is None:
            return self._resume_from
        filled = None if self._filled is self.points.blocks else self._filled.copy()
        labels, atoms = chains.snapshot(self._chain)
        return State(labels, atoms, filled)

    @state.setter
    def state(self, state: State | None) -> None:
        self._resume_from, self._chain = state, None

    def update(self, point: PointType, rng: np.random.Generator, tune: bool) -> dict[str, Any]:
        if self._chain is None or rng is not self._rng:
            self._start(point, rng)
        if self._is_changing:
            self._follow_parameters(point, rng)
        accepted = self._plans[tune].run(self._chain)
        clusters, entropy, labels = chains.export(self._chain, self._n_stored)
        k = len(clusters)
        labels = labels.astype(np.uint8) if k <= 256 else labels
        record = Record(rng.random(), self._prior_values, self._hyper, clusters, labels)
        text = encode(record)
        identity = draw_id(text)
        self.spec.archive.latest = identity, record
        self._clusters = clusters
        id_name, count_name, entropy_name = self.names
        point[id_name] = np.array(identity)
        point[count_name] = np.array(k)
        point[entropy_name] = np.array(entropy)
        return dict(zip(self.stats, (text, k, accepted), strict=True))

    def _start(self, point: PointType, rng: np.random.Generator) -> None:
        state = self.state
        # Read anew for each chain, as pm.set_data may have been called since the step was built.
        data = (each.eval(mode="FAST_COMPILE") for each in self.data)
        self.points = self.spec.observed_points(*data)
        n = len(self.points)
        prior, kernel = self.spec.bind(*(self.parameters(point) if self.parameters else ()))
        state = state or first_state(prior, kernel, self.points, self.spec.initial_labels, rng)
        self._clusters = np.bincount(state.labels)[:, None]
        self._prior_values, self._hyper, self._rng = prior_values(prior), kernel.hyper, rng
        # A latent variable is drawn before every update, so this one must not move the chain.
        self._link_urn(prior, np.random.default_rng(0))
        urn = self._link.compiled
        self._chain, self._filled = open_chain(state, kernel, self.points, self._link, rng)
        if state.atoms is None and self.options.algorithm == "escobar-west":
            classic.redraw_atoms(self._chain)
        if self.options.sweeps == 0 and self._filled is not self.points.blocks:
            raise ValueError("sweeps cannot be 0 here: only a sweep draws the missing values.")
        self._plans = {
            tune: make_plan(n, urn, tune, *self.options, n_stats=kernel.n_stats)
            for tune in (True, False)
        }
        self._is_changing = self.parameters is not None or prior.has_latent
        self._n_stored = n if n <= MOST_STORED_LABELS or np.isnan(urn.discount) else 0

    def _link_urn(self, prior: Prior, rng: np.random.Generator) -> None:
        sizes = self._clusters[:, 0].astype(np.int64)
        # The link may ask for a longer table at any time, and must then find the same latent.
        seed = rng.integers(2**63) if prior.has_latent else None

        def make_urn(n_new: int) -> Urn:
            return prior.urn(sizes, n_new, rng if seed is None else np.random.default_rng(seed))

        self._link = UrnLink(make_urn, 2 * len(sizes) + 64)

    def _follow_parameters(self, point: PointType, rng: np.random.Generator) -> None:
        spec = self.spec
        prior, kernel = spec.bind(*(self.parameters(point) if self.parameters else ()))
        if prior is not spec.prior or prior.has_latent:
            self._prior_values = prior_values(prior)
            self._link_urn(prior, rng)
            chains.set_urn(self._chain, self._link.compiled)
        if kernel is not spec.kernel:
            self._hyper = kernel.hyper
            chains.set_hyper(self._chain, kernel.hyper)
            if self.options.algorithm == "escobar-west":  # they were integrated out meanwhile
                classic.redraw_atoms(self._chain)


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
