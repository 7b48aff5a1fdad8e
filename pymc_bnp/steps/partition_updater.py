"""Updates a Partition, its atoms and the hyperparameters of their base measure."""

import dataclasses
import itertools
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from pymc.blocking import PointType
from pymc.stats.convergence import SamplerWarning, WarningType
from pytensor.tensor import TensorVariable
from scipy.special import xlogy

from pymc_bnp._numba.compiler import collector_paused
from pymc_bnp.model.dependent_law import DependentLaw, covariates_stat
from pymc_bnp.model.likelihood.base_measure import BaseMeasure
from pymc_bnp.model.likelihood.coordinates import Coordinates
from pymc_bnp.model.likelihood.reading import OCCUPIED, SHARED, Reading
from pymc_bnp.model.partition import unset_label
from pymc_bnp.priors import Prior
from pymc_bnp.results.origin import describe_fixed_prior
from pymc_bnp.samplers.allocation import Allocation, allocation_of
from pymc_bnp.samplers.autocorrelation import slowest_time
from pymc_bnp.samplers.franchise.state import Franchise
from pymc_bnp.samplers.general.chain import Memory, Moves, advance, can_jump, slice_hyperparameters
from pymc_bnp.samplers.general.density import State
from pymc_bnp.steps.covariate_updater import CovariateChain
from pymc_bnp.steps.updater import Setup

MOST_STARTING_CLUSTERS = 16

MANY_ITEMS = 2000
"""From here on, moves with the labels summed out repay their cost."""

AUTOCORRELATION_TIME = 2.5
"""What the effort aims for. Four chains of 1,000 draws then seldom have an R-hat over 1.01."""


@dataclasses.dataclass
class ChainState:
    atoms: Memory
    hyperparameters: Memory | None
    can_split: bool
    """Split-merge needs the base measure's normalising constant, which a logp may omit."""
    has_warned: bool = False
    tuning: list[list[float]] = dataclasses.field(default_factory=list)
    """Summaries of each tuning draw, until they have set the effort."""
    effort: int = 1
    """A draw has this many times the moves of a tuning draw."""
    covariates: CovariateChain | None = None


class PartitionUpdater:
    """The `Updater` of one Partition."""

    _franchise: Franchise | None = None

    def __init__(self, variable: TensorVariable, setup: Setup) -> None:
        model, initial_point, options, _ = setup
        if options.algorithm not in ("auto", "neal8"):
            raise ValueError(
                f"algorithm={options.algorithm!r} needs the conjugate kernel of a Mixture. For the "
                f'Partition {variable.name}, use "auto" or "neal8".'
            )
        self.name, self.law, self.options = variable.name, variable.owner.op.law, options
        self.stats = {
            f"{self.name}_n_clusters": int,
            f"{self.name}_splits_and_merges": int,
            "warning": SamplerWarning,
            f"{self.name}_prior": object,
        }
        self._description = np.array([describe_fixed_prior(self.law.prior)], object)
        """By this stat the readers know the prior."""
        if isinstance(self.law, DependentLaw):
            self.stats[covariates_stat(self.name)] = object
        self.state: ChainState | None = None
        self._checked_labels(initial_point)
        self._read(Reading(model, variable, initial_point))
        # A trial draw compiles everything before the chains fork, and fails early if it must.
        with collector_paused():
            self.update(dict(initial_point), np.random.default_rng(0), tune=True)
        self.state = None

    def _read(self, reading: Reading) -> None:
        self.reading = reading
        shared = reading.shared() if reading.atoms and self.options.algorithm == "auto" else []
        self.shared = Coordinates([reading.inputs[rv] for rv in shared], 1)
        self.density, self.is_symmetric = reading.compile_clusters(shared)
        self.base = BaseMeasure(reading)
        self.prior_parameters = reading.prior_parameters()
        self.hyperparameters = reading.hyperparameters() and reading.compile_hyperparameters()
        self._last_allocation: Allocation | None = None

    def update(self, point: PointType, rng: np.random.Generator, tune: bool) -> dict[str, Any]:
        chain = self.state = self.state or self._start(point, rng)
        labels = point[self.name].astype(np.int64)
        sizes = np.bincount(labels, minlength=self.law.n_slots)
        if chain.hyperparameters:
            self._update_hyperparameters(point, sizes, chain.hyperparameters, rng, tune)
        if not self.base.is_fixed:
            chain.atoms.discard_base_draws()
        state = State(labels, self.reading.coordinates.pack(point, rng), sizes)
        allocation, density = self._allocation(point, sizes, rng), self.density.at(point)
        if chain.covariates:
            allocation = chain.covariates.update(labels, allocation, rng)
        if chain.tuning and not tune:
            chain.effort, chain.tuning = _effort(np.array(chain.tuning)), []
        moves, shared = self._moves(chain, allocation), self._load_shared(point)
        draw_base, memory = partial(self.base.draw, point, rng), chain.atoms
        report = advance(
            density, allocation, state, memory, moves, draw_base, rng, tune, shared, self._franchise
        )
        if shared is not None:
            point.update(self.shared.unpack(shared[:, None]))
        if tune:
            others = () if shared is None else shared.tolist()
            chain.tuning.append([report.n_clusters, float(xlogy(sizes, sizes).sum()), *others])
        point.update(self.reading.coordinates.unpack(state.atoms))
        point[self.name] = labels.astype(point[self.name].dtype)
        is_full = report.most_clusters == self.law.n_slots < self.law.n
        stats = chain.covariates.stats(labels, self._prior(point), rng) if chain.covariates else {}
        return stats | {
            f"{self.name}_n_clusters": report.n_clusters,
            f"{self.name}_splits_and_merges": report.accepted,
            "warning": self._report_cap(chain) if is_full and not tune else None,
            f"{self.name}_prior": self._description,
        }

    def _load_shared(self, point: PointType) -> np.ndarray | None:
        """Return the array from which the density reads the shared parameters, set to the point."""
        if not self.shared.count:
            return None
        values = self.density.buffer(SHARED)
        values[:] = self.shared.pack(point, None).ravel()
        return values

    def _moves(self, chain: ChainState, allocation: Allocation) -> Moves:
        options = self.options
        may_jump = (
            chain.can_split and options.split_merges != 0 and can_jump(allocation, chain.atoms)
        )
        # Enough work to outweigh what PyMC spends on recording a draw.
        work = self.density.size * (self.reading.coordinates.count + 1)
        sweeps, split_merges, scans, jumps = min(max(round(30_000 / work), 3), 6), 3, 4, 0
        if self.shared.count or chain.atoms.singletons:
            sweeps = split_merges = 2  # each sweep comes with further moves
        if options.algorithm == "neal8":
            sweeps, split_merges, scans = 1, 0, 1
        elif self.law.n >= MANY_ITEMS and may_jump and not (allocation.profile or self._franchise):
            # Sweeps are left with the smallest clusters, whose number the auxiliary atoms follow.
            sweeps, split_merges, jumps = min(round(chain.atoms.auxiliaries / 2), sweeps), 1, 4
        elif options.sweeps is None:
            effort = min(chain.effort, min(max(round(30_000 / (work * sweeps)), 3), 12))
            sweeps, split_merges = sweeps * effort, split_merges * effort
        sweeps = sweeps if options.sweeps is None else int(options.sweeps)
        split_merges = split_merges if options.split_merges is None else int(options.split_merges)
        split_merges *= chain.can_split
        # Scoring every item alone takes one evaluation for each set of slots.
        may_part = may_jump and self.is_symmetric and self.law.n <= 10 * self.law.n_slots
        return Moves(
            sweeps,
            split_merges,
            scans=scans,
            in_order=self.is_symmetric,
            jumps=jumps,
            exchanges=split_merges * min(max(round(3000 / work), 1), 16),
            singletons=may_part and options.algorithm == "auto",
        )

    def _prior(self, point: PointType) -> Prior:
        return self.law.prior.bind(*self.prior_parameters(point))

    def _allocation(
        self, point: PointType, sizes: np.ndarray, rng: np.random.Generator
    ) -> Allocation:
        is_fixed = not (self.prior_parameters.inputs or self.law.prior.has_latent)
        if self._last_allocation is None or not is_fixed:
            self._last_allocation = allocation_of(
                self._prior(point), sizes[sizes > 0], len(sizes), rng
            )
        return self._last_allocation

    def _update_hyperparameters(
        self,
        point: PointType,
        sizes: np.ndarray,
        memory: Memory,
        rng: np.random.Generator,
        tune: bool,
    ) -> None:
        """Slice-sample them given the occupied atoms alone. The others are then drawn anew."""
        compiled, coordinates = self.hyperparameters
        values, density = coordinates.pack(point, rng), compiled.at({**point, OCCUPIED: sizes > 0})
        slice_hyperparameters(density, values, memory, rng, tune)
        point.update(coordinates.unpack(values))

    def _start(self, point: PointType, rng: np.random.Generator) -> ChainState:
        if self.reading.data_have_changed():
            self._read(Reading(self.reading.model, self.reading.partition, point))
        self.density.at(point)
        self._load_shared(point)
        covariates = None
        if isinstance(self.law, DependentLaw):
            covariates = CovariateChain(self.name, self.law, self.reading.model)
        if np.all(self._checked_labels(point) == unset_label(self.law)):
            guesses = covariates.guesses(self.reading, rng) if covariates else ()
            labels = self._scattered(point, guesses, rng)
            point[self.name] = labels.astype(point[self.name].dtype)
        memory = Memory.start(self.base.spread(point, rng))
        hyper = self.hyperparameters and Memory.start(np.ones(self.hyperparameters[1].count))
        can_split = self.base.is_normalized(
            lambda atoms: self.density.terms(point[self.name], atoms)[self.law.n :], point, rng
        )
        return ChainState(memory, hyper or None, can_split, covariates=covariates)

    def _checked_labels(self, point: PointType) -> np.ndarray:
        labels, law = point[self.name], self.law
        if labels.shape != (law.n,) or labels.min() < 0 or labels.max() >= law.n_slots:
            raise ValueError(
                f"initvals: {self.name} must hold {law.n} labels from 0 to {law.n_slots - 1}. The "
                "initval argument of Partition takes any integers."
            )
        return labels

    def _scattered(
        self, point: PointType, guesses: Iterable[np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        """Return a guess or a random partition that the model allows, or else the present one."""
        atoms = self.reading.coordinates.pack(point, None)
        most, prior = min(self.law.n, self.law.n_slots, MOST_STARTING_CLUSTERS), self._prior(point)
        counts = range(rng.integers(most // 4, most) + 1, 1, -1)
        finest_first = [labels for labels in guesses if labels.max() < most][::-1]
        at_random = (rng.integers(k, size=self.law.n) for k in counts)
        for labels in itertools.chain(finest_first, at_random):
            if prior.log_prob(labels) + self.density.terms(labels, atoms).sum() > -np.inf:
                return labels
        return point[self.name]

    def _report_cap(self, chain: ChainState) -> SamplerWarning | None:
        if not self.law.capped:
            raise self.law.out_of_slots(self.name)
        if chain.has_warned:
            return None
        chain.has_warned = True
        return SamplerWarning(
            WarningType.BAD_PARAMS,
            f"{self.name} reached max_clusters={self.law.n_slots}, so the cap binds. The draws are "
            "from the posterior given at most that many clusters.",
            "warn",
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last_allocation": None}  # it refers to this process


def _effort(tuning: np.ndarray) -> int:
    """Return the effort that the slowest of (draw, summary) values calls for, once settled."""
    settled = tuning[len(tuning) // 2 :]
    time = slowest_time(settled) if len(settled) >= 100 else 1.0
    # Rounded down, since draws that are nearly independent gain less than they cost.
    return max(int(time / AUTOCORRELATION_TIME), 1)
