"""One running chain of a Mixture: the compiled chain, and what Python holds for it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pymc_bnp._numba.jit import direct
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.model.mixture_spec import prior_values
from pymc_bnp.priors import Prior
from pymc_bnp.results.records import NOTHING, Record
from pymc_bnp.samplers.allocation import Allocation, allocation_of
from pymc_bnp.samplers.conjugate import chain as chains
from pymc_bnp.samplers.conjugate import classic, effort
from pymc_bnp.samplers.conjugate.excursion import MOST_COMPONENTS
from pymc_bnp.samplers.conjugate.neighbourhoods import find_neighbourhoods
from pymc_bnp.samplers.conjugate.sampler import make_plan
from pymc_bnp.samplers.conjugate.surrogate import make_surrogate
from pymc_bnp.steps.mixture_start import MixtureState, open_chain
from pymc_bnp.steps.options import Options

MOST_STORED_LABELS = 4096
"""Past this many rows, a draw stores only its clusters' statistics."""

DRAWS_AT_ONCE = 32
"""On small data, going to and fro between the sampler and PyMC costs as much as sampling."""

SHARE_OF_TUNING = 0.1
"""Excursions are costly, tune nothing and go far, so only this share of tuning draws moves."""


class MixtureChain:
    def __init__(
        self,
        state: MixtureState,
        prior: Prior,
        kernel: Kernel,
        points: Points,
        options: Options,
        rng: np.random.Generator,
    ) -> None:
        self.prior, self.kernel, self.rng = prior, kernel, rng
        self._prior_values = prior_values(prior)
        self._clusters = np.bincount(state.labels)[:, None]
        # A latent variable is drawn before every draw, so this one must not move the chain.
        allocation = self._allocation(np.random.default_rng(0))
        self._compiled, filled, self._learner = open_chain(state, kernel, points, allocation, rng)
        self._filled = None if filled is points.blocks else filled
        if options.sweeps == 0 and self._filled is not None:
            raise ValueError("sweeps cannot be 0 here: only a sweep draws the missing values.")
        self._keeps_atoms = options.algorithm == "escobar-west"
        if self._keeps_atoms and state.atoms is None:
            classic.redraw_atoms(self._compiled)
        n = len(points)
        gaps_factorize = kernel.gaps_factorize and self._filled is not None
        may_travel = options.algorithm == "auto" and options.split_merges != 0
        surrogate = make_surrogate(kernel, points) if may_travel and allocation.is_gibbs else None
        self._travels = surrogate is not None
        is_default = options == Options() and allocation.is_gibbs
        self._neighbourhoods = state.neighbourhoods
        if is_default and kernel.n_stats > effort.STATS_OF_ONE_COLUMN and not state.neighbourhoods:
            fitted = kernel.with_hyper(self._learner.hyper) if self._learner else kernel
            self._neighbourhoods = find_neighbourhoods(fitted, points, filled)
        self._plans = [
            make_plan(
                self._compiled,
                n,
                allocation,
                tune,
                *options,
                kernel.n_stats,
                gaps_factorize,
                self._learn if self._learner else None,
                surrogate,
                self._neighbourhoods,
            )
            for tune in (False, True)
        ]
        self._repeats, self._n_tuned, self._trial = state.repeats, state.n_tuned, list(state.trial)
        self._adapts = is_default and n <= effort.LARGE
        usual = effort.Effort.usual(n, kernel.n_stats, False)
        self._milliseconds = partial(
            usual.milliseconds, n, kernel.n_stats, n_gaps=len(kernel.gaps(points))
        )
        self._export = direct(chains.export, self._compiled, 0)
        self._set_allocation = direct(chains.set_allocation, self._compiled, allocation)
        is_quick = n * kernel.n_stats <= 1000 and not allocation.by_members
        self.draws_at_once = DRAWS_AT_ONCE if is_quick else 1
        self._n_stored = n if n <= MOST_STORED_LABELS or not allocation.is_gibbs else 0

    @property
    def state(self) -> MixtureState:
        labels, atoms = chains.snapshot(self._compiled)
        filled = None if self._filled is None else self._filled.copy()
        learned = self._learner.values.copy() if self._learner else None
        return MixtureState(
            labels,
            atoms,
            filled,
            learned,
            self._repeats,
            self._n_tuned,
            tuple(self._trial),
            self._neighbourhoods,
        )

    def draw(
        self, tune: bool, count: int, origin: bytes, between: Callable[[Record], None] | None = None
    ) -> list[tuple[Record, float, int]]:
        """Return the next records, each with its entropy and its accepted splits and merges.

        Where a draw repeats its moves, ``between`` may update the parameters and call `follow`.
        """
        draws = []
        for seed in self.rng.random(count).tolist():
            is_on_trial = tune and self._adapts and effort.is_on_trial(self._n_tuned)
            plan = self._plans[tune and not is_on_trial]
            self._n_tuned += tune
            travels = self._travels and len(self._clusters) <= MOST_COMPONENTS
            rests = tune and travels and self.rng.random() > SHARE_OF_TUNING
            accepted = 0 if rests else plan.run()
            for _ in range(1, self._repeats):
                if between:
                    between(self._record(seed, origin)[0])
                accepted += plan.run()
            record, entropy = self._record(seed, origin)
            draws.append((record, entropy, accepted))
            if is_on_trial:
                self._adapt([len(record.clusters), entropy, *np.log(record.learned)])
        return draws

    def _record(self, seed: float, origin: bytes) -> tuple[Record, float]:
        clusters, entropy, labels = self._export(self._compiled, self._n_stored)
        self._clusters, learner = clusters, self._learner
        if len(clusters) <= 256:
            labels = labels.astype(np.uint8)
        hyper = learner.hyper.copy() if learner else self.kernel.hyper
        learned = learner.values.copy() if learner else NOTHING
        return Record(seed, self._prior_values, hyper, clusters, labels, learned, origin), entropy

    def _adapt(self, summaries: list[float]) -> None:
        self._trial.append(summaries)
        if len(self._trial) == effort.TRIAL:
            trial, self._trial = np.array(self._trial), []
            most = int(effort.MOST_MILLISECONDS / self._milliseconds(trial[:, 0].mean()))
            self._repeats = effort.repeats_needed(trial, self._repeats, most)

    def _learn(self) -> None:
        assert self._learner is not None
        self._learner.update()
        if self._keeps_atoms:  # they were integrated out meanwhile
            classic.redraw_atoms(self._compiled)

    def follow(self, prior: Prior, kernel: Kernel) -> None:
        """Take up new values of the parameters, and draw the prior's latent variable."""
        if prior is not self.prior or prior.has_latent:
            self.prior, self._prior_values = prior, prior_values(prior)
            self._set_allocation(self._compiled, self._allocation(self.rng))
        if kernel is not self.kernel:
            self.kernel = kernel
            if self._learner:
                self._learner.follow(kernel)
            else:
                chains.set_hyper(self._compiled, kernel.hyper)
            if self._keeps_atoms:  # they were integrated out meanwhile
                classic.redraw_atoms(self._compiled)

    def _allocation(self, rng: np.random.Generator) -> Allocation:
        sizes = self._clusters[:, 0].astype(np.int64)
        return allocation_of(self.prior, sizes, 2 * len(sizes) + 64, rng)
