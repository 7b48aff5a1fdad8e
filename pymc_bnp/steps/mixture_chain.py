"""One running chain of a Mixture: the compiled chain, and what Python holds for it."""

from collections.abc import Callable

import numpy as np

from pymc_bnp._numba.jit import direct
from pymc_bnp.kernels.base import Kernel, Points
from pymc_bnp.model.mixture_spec import prior_values
from pymc_bnp.priors import Prior
from pymc_bnp.results.records import NOTHING, Record
from pymc_bnp.samplers.allocation import Allocation, allocation_of
from pymc_bnp.samplers.conjugate import chain as chains
from pymc_bnp.samplers.conjugate import classic
from pymc_bnp.samplers.conjugate.explorer import Explorer
from pymc_bnp.samplers.conjugate.sampler import Aids, find_aids, make_plan
from pymc_bnp.samplers.conjugate.view import ChainView
from pymc_bnp.samplers.options import Options
from pymc_bnp.steps.mixture_start import MixtureState, open_chain

MOST_STORED_LABELS = 4096
"""Past this many rows, a draw stores only its clusters' statistics."""

DRAWS_AT_ONCE = 32
"""On small data, going to and fro between the sampler and PyMC costs as much as sampling."""


class MixtureChain:
    _places: np.ndarray | None = None
    """Where the chain holds each of the user's rows, if in another order."""

    def __init__(
        self,
        state: MixtureState,
        prior: Prior,
        kernel: Kernel,
        points: Points,
        options: Options,
        rng: np.random.Generator,
        aids: Aids | None = None,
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
        self.aids = aids or find_aids(kernel, points, allocation, options)
        learn = self._learn if self._learner else None
        self._full, self._light = (
            make_plan(self._compiled, kernel, points, allocation, options, tune, learn, self.aids)
            for tune in (False, True)
        )
        self._pace, n = state.pace, len(points)
        self._view = ChainView(self._compiled, filled, self._learner, kernel, points)
        self._explorer = Explorer(self._view, self._full, self._light, state.repertoire.copy())
        self._export = direct(chains.export, self._compiled, 0, self._places)
        self._set_allocation = direct(chains.set_allocation, self._compiled, allocation)
        is_quick = n * kernel.n_stats <= 1000 and not allocation.by_members
        self.draws_at_once = DRAWS_AT_ONCE if is_quick else 1
        self._n_stored = n if n <= MOST_STORED_LABELS or not allocation.is_gibbs else 0

    @property
    def state(self) -> MixtureState:
        labels, atoms = chains.snapshot(self._compiled)
        filled = None if self._filled is None else self._filled.copy()
        learned = self._learner.values.copy() if self._learner else None
        pins = self._learner.pins.copy() if self._learner else None
        state = MixtureState(labels, atoms, filled, learned, self._pace)
        return state._replace(pins=pins, repertoire=self._explorer.repertoire.copy())

    def draw(
        self, tune: bool, count: int, origin: bytes, between: Callable[[Record], None] | None = None
    ) -> list[tuple[Record, float, int]]:
        """Return the next records, each with its entropy and its accepted splits and merges.

        Where a draw repeats its moves, ``between`` may update the parameters and call `follow`.
        """
        draws = []
        for seed in self.rng.random(count).tolist():
            accepted = 0
            for position, run in enumerate(self._runs(tune)):
                if between and position:
                    between(self._record(seed, origin)[0])
                accepted += run()
            record, entropy = self._record(seed, origin)
            draws.append((record, entropy, accepted))
            if tune:
                self._set_pace([len(record.clusters), entropy, *np.log(record.learned)])
        return draws

    def _runs(self, tune: bool) -> list[Callable[[], int]]:
        """Return the parts of one draw."""
        pace, k = self._pace, len(self._clusters)
        if self.aids.searches:
            return self._explorer.runs(pace, tune, k, self.prior, self.rng)
        plan = self._light if tune and not pace.is_on_trial else self._full
        # While the trials go on, they settle the chain.
        repeats = int(pace.repeats) if plan is self._full or pace.is_at_most else 1
        return [plan.run] * (repeats - (tune and plan.rests(k, self.rng)))

    def _set_pace(self, summaries: list[float]) -> None:
        if self._full.milliseconds:
            n_rivals = self._explorer.repertoire.n_rivals
            self._pace = self._pace.after(summaries, self._full.milliseconds, n_rivals)

    def _record(self, seed: float, origin: bytes) -> tuple[Record, float]:
        clusters, entropy, labels = self._export(self._compiled, self._n_stored, self._places)
        self._clusters, learner = clusters, self._learner
        if len(clusters) <= 256:
            labels = labels.astype(np.uint8)
        hyper = learner.hyper.copy() if learner else self.kernel.hyper
        learned = learner.values.copy() if learner else NOTHING
        return Record(seed, self._prior_values, hyper, clusters, labels, learned, origin), entropy

    def _learn(self) -> None:
        assert self._learner is not None
        self._learner.update()
        if self._keeps_atoms:  # they were integrated out meanwhile
            classic.redraw_atoms(self._compiled)

    def follow(self, prior: Prior, kernel: Kernel) -> None:
        """Take up new values of the parameters, and draw the prior's latent variable."""
        self._view.kernel = kernel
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
