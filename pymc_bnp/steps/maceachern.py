"""The step method that samples partitions."""

from collections.abc import Sequence
from typing import Any, ClassVar, get_args

import numpy as np
from pymc.blocking import PointType, StatsType
from pymc.model import Model, modelcontext
from pymc.step_methods.compound import BlockedStep, Competence, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import RandomGenerator, get_random_generator
from pytensor.graph import Variable, ancestors

from pymc_bnp.compat import ZARR_TEXT, set_progress_column, set_state_class
from pymc_bnp.model.hyperparameters import is_claimed, role_of
from pymc_bnp.samplers.options import Algorithm, Options
from pymc_bnp.steps.updater import Setup, Updater


@dataclass_state
class MacEachernState(StepMethodState):
    tune: bool
    updater_states: list[Any]


class MacEachern(BlockedStep):
    """Sample the clusters of every `Mixture` and `Partition` in a model.

    ``pm.sample`` assigns this step by itself. Build one only to choose the algorithm.

    Parameters
    ----------
    vars : list of variables, optional
        The mixtures and partitions to sample. By default, all of the model's.
    algorithm : {"auto", "escobar-west", "neal2", "neal3", "neal8"}
        "auto" combines a fast sweep with split-merge moves. The others are the classic
        algorithms of Neal (2000) on their own, one sweep to a draw, for teaching and comparison.
        All but "neal8" need the conjugate kernel of a `Mixture`.
    sweeps, split_merges : int, optional
        The number of Gibbs sweeps and of split-merge proposals in one draw. By default they are
        chosen from the size of the problem. Giving either turns off the search for a table's best
        clusterings, which a Mixture otherwise makes while tuning.
    model : Model, optional
    rng : int or Generator, optional

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=[1.2, 0.9, 5.1, 4.8])
    ...     step = bnp.MacEachern(algorithm="neal2")
    """

    name = "maceachern"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        vars: Sequence[Variable] | Variable | None = None,
        *,
        algorithm: Algorithm = "auto",
        sweeps: int | None = None,
        split_merges: int | None = None,
        model: Model | None = None,
        rng: RandomGenerator = None,
        initial_point: PointType | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        blocked: bool = True,
    ) -> None:
        model = modelcontext(model)
        options = _checked(Options(algorithm, sweeps, split_merges))
        variables = _variables_to_sample(vars, model)
        self.vars = [model.rvs_to_values[variable] for variable in variables]
        self.rng = get_random_generator(rng)
        self.tune = True
        point = model.initial_point() if initial_point is None else initial_point
        setup = Setup(model, point, options, compile_kwargs or {})
        self.updaters = _build_updaters(variables, setup)
        stats = {name: dtype for each in self.updaters for name, dtype in each.stats.items()}
        self.stats_dtypes = [stats]
        self.stats_dtypes_shapes = {  # type: ignore[misc]
            name: (ZARR_TEXT, [1]) if dtype is object else (dtype, [])
            for name, dtype in stats.items()
        }

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        point = point.copy()
        stats: dict[str, Any] = {}
        for updater in self.updaters:
            warning = stats.get("warning")
            stats |= updater.update(point, self.rng, self.tune)
            if warning:  # the only stat that updaters share
                stats["warning"] = warning
        return point, [stats]

    @property
    def updater_states(self) -> list[Any]:
        return [updater.state for updater in self.updaters]

    @updater_states.setter
    def updater_states(self, states: list[Any]) -> None:
        for updater, state in zip(self.updaters, states, strict=True):
            updater.state = state

    def setup_chain(self, rng: RandomGenerator, tune: int = 0, draws: int = 0) -> None:
        """Start a new chain."""
        self.rng = get_random_generator(rng, copy=False)
        self.tune = True
        self.updater_states = [None] * len(self.updaters)

    set_rng = setup_chain  # its name in PyMC 5

    @staticmethod
    def competence(var: Variable, has_grad: bool) -> Competence:
        return Competence.IDEAL if _is_ours(var) else Competence.INCOMPATIBLE


def _show_clusters(stats: dict[str, Any]) -> str:
    return ", ".join(str(value) for name, value in stats.items() if name.endswith("_n_clusters"))


set_state_class(MacEachern, MacEachernState)
set_progress_column(MacEachern, "Clusters", _show_clusters)


def _checked(options: Options) -> Options:
    if options.algorithm not in get_args(Algorithm):
        raise ValueError(
            f"algorithm must be one of {get_args(Algorithm)}, not {options.algorithm!r}."
        )
    for name in "sweeps", "split_merges":
        count = getattr(options, name)
        if count is not None and not (isinstance(count, int | np.integer) and count >= 0):
            raise ValueError(f"{name} must be a whole number, 0 or more, not {count!r}.")
    is_classic = options.algorithm != "auto"
    if options.sweeps == 0 and (options.split_merges == 0 or is_classic):
        raise ValueError("sweeps is 0 and there is no split-merge, so the chain would never move.")
    if options.split_merges and is_classic:
        raise ValueError(f"split_merges needs algorithm='auto', not {options.algorithm!r}.")
    return options


def _leads(variable: Variable) -> bool:
    """Tell whether a variable has an updater, which also sets the others of its clusters."""
    return role_of(variable) in ("draw id", "labels")


def _root(variable: Variable) -> Variable | None:
    """Return the draw id or the partition that a variable is, or is drawn given."""
    # After pm.do on a partition, its atoms have none, and are ordinary variables.
    candidates = [variable, *variable.owner.inputs] if role_of(variable) else []
    return next(filter(_leads, candidates), None)


def _is_ours(variable: Variable) -> bool:
    return role_of(variable) == "seats" or _root(variable) is not None or is_claimed(variable)


def _variables_to_sample(chosen: Any, model: Model) -> list[Variable]:
    """Complete the user's choice with the variables that belong to the same clusters."""
    ours = [variable for variable in model.free_RVs if _is_ours(variable)]
    owners = {variable: _root(variable) for variable in ours} | _owners_of_seats(model)
    for variable, root in owners.items():
        if root is not None and root not in ours:
            raise ValueError(
                f"{variable} belongs to {root}, which is no longer free. Give known labels as "
                "bnp.Partition(..., observed=labels), or fix them with pm.do."
            )
    if chosen is None:
        if not ours:
            raise ValueError("MacEachern needs a model with a Mixture or an unobserved Partition.")
        return ours
    chosen = chosen if isinstance(chosen, list | tuple) else [chosen]
    chosen = [model.values_to_rvs.get(variable, variable) for variable in chosen]
    roots = set()
    for variable in chosen:
        others = [other for other in model.basic_RVs if other is not variable]
        behind = {parent for parent in ancestors([variable], others) if parent in ours}
        found = set(filter(_leads, behind))
        if not found and variable not in ours:
            raise ValueError(f"vars: MacEachern cannot sample {variable}.")
        roots |= found | {owners.get(variable)} - {None}
    return [variable for variable in ours if variable in chosen or owners[variable] in roots]


def _owners_of_seats(model: Model) -> dict[Variable, Variable]:
    """Return the Partition of each variable of tables or of blocks, which are its inputs."""
    partitions = [rv for rv in model.free_RVs if role_of(rv) == "labels"]
    owners = {seats: rv for rv in partitions for seats in rv.owner.op.seats(rv.owner)}
    free = {rv for rv in model.free_RVs if role_of(rv) == "seats"}
    if apart := free.symmetric_difference(owners):
        raise ValueError(
            f"{apart.pop()} is sampled along with the labels of its Partition, so neither can be "
            "fixed alone. Give known labels as bnp.Partition(..., observed=labels), and known "
            "blocks of groups as the groups themselves."
        )
    return owners


def _build_updaters(variables: list[Variable], setup: Setup) -> list[Updater]:
    # Imported here because they load numba, and this module is imported with the package.
    from pymc_bnp.steps.summed_concentration import summed_concentration

    updaters: list[Updater] = []
    mixtures = [each for each in variables if role_of(each) == "draw id"]
    summed = {each: summed_concentration(each, variables, setup.model) for each in mixtures}
    drawn = {each.variable for each in summed.values() if each}
    if hyperparameters := [each for each in variables if is_claimed(each) and each not in drawn]:
        from pymc_bnp.steps.hyperparameter_updater import HyperparameterUpdater

        updaters.append(HyperparameterUpdater(hyperparameters, setup))
    shared = updaters[0] if updaters else None
    for variable in filter(_leads, variables):
        if variable in mixtures:
            from pymc_bnp.steps.mixture_updater import MixtureUpdater

            updaters.append(MixtureUpdater(variable, setup, shared, summed[variable]))
        elif variable.owner.op.seats(variable.owner):
            from pymc_bnp.steps.seated_updater import SeatedUpdater

            updaters.append(SeatedUpdater(variable, setup, shared))
        else:
            from pymc_bnp.steps.partition_updater import PartitionUpdater

            updaters.append(PartitionUpdater(variable, setup))
    return updaters
