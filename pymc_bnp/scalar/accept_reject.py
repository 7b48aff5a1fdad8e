"""Independent draws of a scalar by acceptance–rejection."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.blocking import PointType, StatsType
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pymc.step_methods.state import dataclass_state, equal_dataclass_values
from pymc.util import RandomGenerator, get_random_generator

from pymc_bnp.arguments import as_finite
from pymc_bnp.compat import set_state_class
from pymc_bnp.scalar.density import ScalarDensity, explained, free_scalar
from pymc_bnp.scalar.envelope import (
    Envelope,
    EnvelopeError,
    ScaledProposal,
    StepEnvelope,
    check_against,
    rehearsed_envelope,
)
from pymc_bnp.scalar.survey import ResolutionError, Survey, Target
from pymc_bnp.scalar.tails import DivergenceError

BATCH = 1024
"""How many proposals are judged at once when the conditional never changes."""


@dataclass_state
class AcceptRejectState(StepMethodState):
    n_draws: int
    n_proposals: int
    queue: np.ndarray
    rejections: int
    hints: np.ndarray
    thorough: bool


class AcceptReject(BlockedStep):
    r"""Draw a continuous scalar from its exact conditional, by acceptance–rejection.

    A proposal :math:`x` from an envelope :math:`e \ge f` is accepted with probability
    :math:`f(x) / e(x)`. If the scalar is the only free variable, the draws are independent and
    need no tuning. In a larger model, each draw gets a new envelope given the other variables.

    The envelope is checked at every proposal. If it fails before it has given a draw, the step's
    own envelope is rebuilt. Any other failure stops the sampler with a ValueError.

    Parameters
    ----------
    vars : list of TensorVariable
        The scalars. Several are updated one after another.
    proposal : PyMC ``.dist()`` or frozen SciPy distribution, optional
        A proposal on the variable's own scale. By default the envelope is a step function fitted
        to the density.
    log_bound : float or callable, optional
        log M, such that f ≤ M × ``proposal``, where f is the product of the model's terms that
        involve the variable. A callable receives the current point. By default M is found
        numerically.
    points : array_like, optional
        Further places to look for mass: for a spike that a black-box Op hides from the search.
    model, rng, initial_point, compile_kwargs
        As for PyMC's own steps.

    Notes
    -----
    For a variable ``theta`` the sampler stats are ``theta_proposals``, the number that a draw
    took, and ``theta_acceptance_rate``, the share accepted in the chain so far.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     theta = pm.HalfFlat("theta")
    ...     _ = pm.Cauchy("y", theta, 1, observed=[10, 11, 40, 41])
    ...     step = bnp.AcceptReject([theta])
    ...     idata = pm.sample(step=step, tune=0, chains=2, cores=1, progressbar=False)
    >>> bool(idata.sample_stats["theta_acceptance_rate"][0, -1] > 0.9)
    True
    """

    name = "accept_reject"
    default_blocked = False
    stats_dtypes_shapes: dict[str, Any]
    queue: np.ndarray
    _envelope: Envelope

    def __init__(
        self,
        vars: Any = None,
        *,
        proposal: Any = None,
        log_bound: float | Callable[[PointType], float] | None = None,
        points: ArrayLike = (),
        model: pm.Model | None = None,
        rng: RandomGenerator = None,
        initial_point: PointType | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        blocked: bool = False,
    ) -> None:
        model = pm.modelcontext(model)
        vars = model.value_vars if vars is None else vars
        first, *rest = vars if isinstance(vars, list | tuple) else [vars]
        if rest:
            raise ValueError("AcceptReject updates one scalar at a time: blocked must be False.")
        variable = free_scalar(first, model)
        self.vars = [model.rvs_to_values[variable]]
        self.var_name: str = variable.name
        self.rng = get_random_generator(rng)
        self.tune = True
        stats = {f"{self.var_name}_proposals": int, f"{self.var_name}_acceptance_rate": float}
        self.stats_dtypes = [stats]
        self.stats_dtypes_shapes = {name: (dtype, []) for name, dtype in stats.items()}

        self._proposal = _as_proposal(proposal, log_bound)
        self._log_bound = log_bound
        self._points = as_finite(points, "points").ravel()
        self._density = ScalarDensity(variable, model, compile_kwargs=compile_kwargs)
        self._initial_point = model.initial_point(0) if initial_point is None else initial_point
        self._is_fixed = not self._density.depends_on and not callable(log_bound)
        self._arguments: list[np.ndarray] | None = None
        self._start_chain()

    def envelope(self, point: PointType | None = None) -> Envelope:
        """Build the envelope given the other variables in ``point``, by default their start."""
        point = self._initial_point if point is None else point
        target = self._density.target(self._density.arguments(point))
        with explained(self.var_name):
            if self._proposal is None:
                return rehearsed_envelope(target, self._points)
            return self._cover(Survey(target, self._points), point)

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        """Replace the variable by a draw given the rest of the point."""
        if not len(self.queue):
            with explained(self.var_name):
                if self._is_fixed:
                    self._fill_queue(self._envelope, self._arguments, BATCH)
                else:
                    self._draw_given(point)
        (value, proposals), self.queue = self.queue[0], self.queue[1:]
        self.n_draws += 1
        self.n_proposals += int(proposals)
        variable = self.vars[0]
        stats = int(proposals), self.n_draws / self.n_proposals
        return (
            {**point, variable.name: np.full((1,) * variable.ndim, value, variable.dtype)},
            [dict(zip(self.stats_dtypes_shapes, stats, strict=True))],
        )

    def setup_chain(self, rng: RandomGenerator, tune: int, draws: int) -> None:
        """Start a chain, in PyMC 6."""
        self.set_rng(rng)

    def set_rng(self, rng: RandomGenerator) -> None:
        """Start a chain, in PyMC 5."""
        self.rng = get_random_generator(rng, copy=False)
        self._start_chain()

    def _start_chain(self) -> None:
        self.n_draws = self.n_proposals = self.rejections = 0
        self.queue = np.empty((0, 2))  # Accepted values, each with the proposals that it took.
        self.hints = np.empty(0)
        self.thorough = False
        if self._is_fixed:
            arguments = self._density.arguments({})
            if not equal_dataclass_values(arguments, self._arguments):
                self._envelope, self._arguments = self.envelope(), arguments

    def _draw_given(self, point: PointType) -> None:
        arguments = self._density.arguments(point)
        target = self._density.target(arguments)
        missed: list[float] = []
        while True:
            try:
                envelope = self._conditional_envelope(target, point, missed)
                self._fill_queue(envelope, arguments, 8)
                break
            except (EnvelopeError, ResolutionError, DivergenceError) as error:
                repairable = isinstance(error, EnvelopeError) and self._log_bound is None
                if self.thorough and not (repairable and len(missed) < 8):
                    raise
                # The quick search is not good enough for this model.
                self.thorough = True
                missed += [error.point] if isinstance(error, EnvelopeError) else []
        self.queue, self.rejections = self.queue[:1], 0
        self.hints = envelope.survey.hints()

    def _conditional_envelope(self, target: Target, point: PointType, missed: list) -> Envelope:
        # Any envelope that holds gives the same law, so it may start from the previous one.
        points = np.concatenate([self._points, self.hints, missed])
        survey = Survey(target, points, thorough=self.thorough)
        envelope = self._cover(survey, point)
        # Proposals seldom land on a mode that the quick search has missed, so it is audited.
        if not self.thorough and (self.n_draws.bit_count() <= 1 or self.n_draws % 100 == 0):
            check_against(envelope, Survey(target, points))
        return envelope

    def _cover(self, survey: Survey, point: PointType) -> Envelope:
        if self._proposal is None:
            return StepEnvelope(survey)
        log_bound = self._log_bound(point) if callable(self._log_bound) else self._log_bound
        return ScaledProposal(survey, self._proposal, log_bound)

    def _fill_queue(self, envelope: Envelope, arguments: Any, size: int) -> None:
        while not (proposals := envelope.propose(self.rng, size)).accepted.any():
            self.rejections += size
            size = min(4 * size, 64 * BATCH)
        accepted = np.flatnonzero(proposals.accepted)
        values = self._density.transform(proposals.x[accepted], arguments)
        self.queue = np.column_stack([values, np.diff(accepted, prepend=-1 - self.rejections)])
        self.rejections = int(size - 1 - accepted[-1])


set_state_class(AcceptReject, AcceptRejectState)


def _as_proposal(proposal: Any, log_bound: Any) -> Any:
    if proposal is None and log_bound is not None:
        raise ValueError("log_bound needs the proposal that it scales.")
    if isinstance(proposal, pt.TensorVariable):
        return _CompiledProposal(proposal)
    if proposal is not None and not (hasattr(proposal, "rvs") and hasattr(proposal, "logpdf")):
        raise TypeError(
            "proposal must be a continuous distribution, such as pm.Cauchy.dist(0, 1) or "
            f"scipy.stats.cauchy(0, 1); got {proposal!r}."
        )
    return proposal


class _CompiledProposal:
    """A PyMC distribution with the two methods of a SciPy one."""

    def __init__(self, dist: pt.TensorVariable) -> None:
        if dist.ndim or not dist.dtype.startswith("float"):
            raise ValueError("proposal must be the distribution of a continuous scalar.")
        x, size = pt.dvector("x"), pt.lscalar("size")
        draws = change_dist_size(dist, (size,))
        self._rngs = find_rng_nodes([draws])
        self._draw = pm.compile([size], draws)
        self.logpdf = pm.compile([x], pm.logp(dist, x))

    def rvs(self, size: int, random_state: np.random.Generator) -> np.ndarray:
        reseed_rngs(self._rngs, int(random_state.integers(2**63)))
        return self._draw(size)
