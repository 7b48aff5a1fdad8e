"""Truncated stick-breaking weights, for gradient samplers and variational inference."""

import logging
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.dist_math import betaln, check_parameters
from pymc.distributions.distribution import Distribution, SymbolicRandomVariable
from pymc.distributions.shape_utils import convert_dims, rv_size_is_none
from pymc.logprob.transforms import Transform
from pymc.pytensorf import normalize_rng_param
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.random.utils import normalize_size_param

from pymc_bnp.arguments import as_count, check_fraction
from pymc_bnp.compat import default_transform, set_print_name
from pymc_bnp.parameters import current_value, is_symbolic
from pymc_bnp.priors.pitman_yor import PitmanYorFamily
from pymc_bnp.priors.sticks import expected_leftovers

_log = logging.getLogger("pymc.bnp")

MAX_CHOSEN_TRUNCATION = 10_000
N_PRIOR_DRAWS = 400
LOG_SMALL = -30.0
"""Below this, log(1 - exp(-x)) and log(-log(1 - x)) equal log x to rounding."""


def beta_shapes(theta: Any, sigma: Any, truncation: Any) -> tuple[TensorVariable, TensorVariable]:
    """Return the shapes of the sticks' beta laws, with the sticks on a new last axis."""
    return 1 - sigma[..., None], theta[..., None] + sigma[..., None] * pt.arange(1, truncation)


def to_weights(log_taken: TensorVariable, log_kept: TensorVariable) -> TensorVariable:
    """Turn the logs of each stick's two shares into weights, none of which is exactly 0."""
    zero = pt.zeros_like(log_taken[..., :1])
    log_weights = pt.concatenate([log_taken, zero], axis=-1)
    log_weights += pt.concatenate([zero, log_kept.cumsum(axis=-1)], axis=-1)
    # High enough that its reciprocal, in a gradient, does not overflow.
    floor = np.finfo(log_weights.dtype).tiny ** 0.9
    return pt.exp(log_weights) + floor


def tail_sums(weights: TensorVariable) -> TensorVariable:
    """Return each weight plus those after it. One less those before it would cancel."""
    return weights[..., ::-1].cumsum(axis=-1)[..., ::-1]


def log_density(weights: TensorVariable, theta: Any, sigma: Any, truncation: Any) -> TensorVariable:
    """Return the generalised Dirichlet density, for valid weights and parameters."""
    a, b = beta_shapes(theta, sigma, truncation)
    log_weights = pt.log(weights)
    return (
        (b[..., -1] - 1) * log_weights[..., -1]
        - sigma * log_weights[..., :-1].sum(axis=-1)
        - pt.log(tail_sums(weights)[..., 1:-1]).sum(axis=-1)
        - betaln(a, b).sum(axis=-1)
    )


def constraints(theta: TensorVariable, sigma: TensorVariable) -> TensorVariable:
    """Tell where the parameters are valid."""
    return (sigma >= 0) & (sigma < 1) & (theta > -sigma)


class StickBreakingRV(SymbolicRandomVariable):
    """The Op of ``StickBreaking``."""

    name = "StickBreaking"
    extended_signature = "[rng],[size],(),(),()->[rng],(k)"

    @classmethod
    def rv_op(
        cls, theta: Any, sigma: Any, truncation: Any, *, size: Any = None, rng: Any = None
    ) -> TensorVariable:
        theta, sigma, truncation = map(pt.as_tensor, (theta, sigma, truncation))
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        a, b = pt.broadcast_arrays(*beta_shapes(theta, sigma, truncation))
        shapes = pt.stack([a, b], axis=-1)
        batch = tuple(shapes.shape)[:-2] if rv_size_is_none(size) else tuple(size)
        shape = (*batch, truncation - 1, 2)

        # Gamma(s) is Gamma(s + 1) U^(1 / s), whose log cannot underflow.
        next_rng, gammas = pm.Gamma.dist(shapes + 1, 1, shape=shape, rng=rng).owner.outputs
        next_rng, waits = pm.Exponential.dist(1, shape=shape, rng=next_rng).owner.outputs
        logs = pt.log(gammas) - waits / shapes
        odds = logs[..., 0] - logs[..., 1]
        weights = to_weights(-pt.softplus(-odds), -pt.softplus(odds))

        inputs = [rng, size, theta, sigma, truncation]
        return cls(inputs=inputs, outputs=[next_rng, weights])(*inputs)


set_print_name(StickBreakingRV, "StickBreaking")


class StickTransform(Transform):
    """Maps the weights to variables that are nearly standard logistic under any parameters.

    A Beta(a, b) stick V becomes the logit of U = (1 - (1 - V)^b)^a, which is its distribution
    function when a = 1, and otherwise has the right power in both tails.
    """

    name = "sticks"
    ndim_supp = 1

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        a, b = beta_shapes(*inputs[2:])
        value = pt.as_tensor(value)
        depth = pt.log1p(value[..., :-1] / tail_sums(value)[..., 1:])
        log_u = a * pt.log1mexp(-pt.minimum(b * depth, 500))
        return log_u - pt.log1mexp(log_u)

    def _shares(self, value: TensorVariable, a: Any, b: Any) -> tuple[Any, Any, Any]:
        """Return log V, log(1 - V) and log(U) / a."""
        power = -pt.softplus(-value) / a
        small = pt.minimum(power - LOG_SMALL, 0)
        log_depth = pt.log(-pt.log1mexp(pt.maximum(power, LOG_SMALL))) + small - pt.log(b)
        small = pt.minimum(log_depth - LOG_SMALL, 0)
        log_taken = pt.log1mexp(-pt.exp(pt.maximum(log_depth, LOG_SMALL))) + small
        return log_taken, -pt.exp(log_depth), power

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return to_weights(*self._shares(pt.as_tensor(value), *beta_shapes(*inputs[2:]))[:2])

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        # The ratio of the two densities. PyMC adds it to the density of the weights, which then
        # cancels: the sum is right even where the weights have underflowed.
        a, b = beta_shapes(*inputs[2:])
        value = pt.as_tensor(value)
        log_taken, _, power = self._shares(value, a, b)
        logistic = -pt.softplus(value) - pt.softplus(-value)
        free = logistic + (a - 1) * (log_taken - power) - betaln(a, b) - pt.log(a * b)
        ratio = free.sum(axis=-1) - log_density(self.backward(value, *inputs), *inputs[2:])
        return pt.switch(constraints(*inputs[2:4]), ratio, 0.0)


@default_transform.register(StickBreakingRV)
def stick_transform(op: StickBreakingRV, rv: TensorVariable) -> Transform:
    return StickTransform()


class StickBreaking(Distribution):
    r"""The first weights of a Dirichlet, Pitman-Yor or normalised stable process.

    .. math:: w_j = V_j \prod_{i<j} (1 - V_i), \qquad
              V_j \sim \operatorname{Beta}(1 - \sigma, \theta + j \sigma)

    The last weight takes all that the others leave, so that they sum to 1. The model records it
    as ``<name>_leftover``: if its posterior is not small, raise the truncation.

    Parameters
    ----------
    prior : DirichletProcess, PitmanYor or NormalizedStable
        Parameters that are arrays give a batch of weight vectors.
    truncation : int, optional
        The number of weights. By default it is the length of the last axis of ``shape``, ``dims``
        or ``observed``, and failing those the least that meets ``leftover``.
    leftover : float, default 0.001
        The most that the last weight may be, in its prior mean. The law of n observations is then
        within ``n * leftover`` of the untruncated one, in total variation.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     w = bnp.StickBreaking("w", bnp.DirichletProcess(1.0))
    >>> w.type.shape
    (11,)
    """

    rv_type = StickBreakingRV
    rv_op = StickBreakingRV.rv_op

    def __new__(
        cls,
        name: str,
        prior: PitmanYorFamily,
        truncation: int | None = None,
        *,
        leftover: float = 1e-3,
        dims: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        model, dims, observed = pm.modelcontext(None), convert_dims(dims), kwargs.get("observed")
        lengths = {"truncation": truncation, "shape": last_of(kwargs.get("shape"))}
        if dims and dims[-1] in model.dim_lengths:
            lengths[f"the coords of {dims[-1]!r}"] = model.dim_lengths[dims[-1]]
        if observed is not None:
            lengths["observed"] = last_of(np.shape(observed))
        truncation = agreed_length(lengths) or choose_truncation(prior, leftover, name)
        if dims and dims[-1] is not None and dims[-1] not in model.dim_lengths:
            model.add_coord(dims[-1], range(truncation))

        weights = super().__new__(cls, name, prior, truncation, dims=dims, **kwargs)
        if observed is None:
            batch_dims = (dims or ())[:-1] or None
            pm.Deterministic(f"{name}_leftover", weights[..., -1], dims=batch_dims)
        return weights

    @classmethod
    def dist(
        cls,
        prior: PitmanYorFamily,
        truncation: int | None = None,
        *,
        leftover: float = 1e-3,
        **kwargs: Any,
    ) -> TensorVariable:
        parameters = parameters_of(prior)
        lengths = {"truncation": truncation, "shape": last_of(kwargs.get("shape"))}
        truncation = agreed_length(lengths) or choose_truncation(prior, leftover, "StickBreaking")
        return super().dist([*parameters, pt.constant(truncation, dtype="int64")], **kwargs)

    def support_point(rv: Any, size: Any, theta: Any, sigma: Any, truncation: Any) -> Any:
        a, b = beta_shapes(theta, sigma, truncation)
        means = to_weights(-pt.log1p(b / a), -pt.log1p(a / b))
        return means if rv_size_is_none(size) else pt.full((*size, truncation), means)

    def logp(value: Any, theta: Any, sigma: Any, truncation: Any) -> TensorVariable:
        inside = pt.all(value > 0, axis=-1) & (pt.abs(value.sum(axis=-1) - 1) < 1e-5)
        inside &= pt.eq(value.shape[-1], truncation)
        return check_parameters(
            pt.switch(inside, log_density(value, theta, sigma, truncation), -np.inf),
            constraints(theta, sigma),
            msg="0 <= discount < 1, concentration > -discount",
        )


def parameters_of(prior: Any) -> list[TensorVariable]:
    """Return the concentration and the discount."""
    if not isinstance(prior, PitmanYorFamily):
        raise TypeError(
            "StickBreaking needs a prior with independent sticks: a DirichletProcess, PitmanYor or "
            f"NormalizedStable; got {prior!r}. Mixture and Partition take every prior."
        )
    values = prior.concentration, prior.discount
    tensors = (value if is_symbolic(value) else pt.constant(np.array(value)) for value in values)
    return [tensor.astype(pytensor.config.floatX) for tensor in tensors]


def last_of(shape: Any) -> Any:
    """Return the last length of a shape, if it has one."""
    if isinstance(shape, tuple | list) or getattr(shape, "ndim", False):
        return (None, *shape)[-1]
    return shape


def agreed_length(lengths: dict[str, Any]) -> int | None:
    """Return the number of weights, if any argument gives it; all that do must agree."""
    given = {
        source: as_count(current_value(length)[()], source, minimum=2)
        for source, length in lengths.items()
        if length is not None
    }
    if len(set(given.values())) > 1:
        found = ", ".join(f"{length} from {source}" for source, length in given.items())
        raise ValueError(f"StickBreaking got different numbers of weights: {found}.")
    return next(iter(given.values()), None)


def choose_truncation(prior: PitmanYorFamily, leftover: float, name: str) -> int:
    """Return the fewest weights whose last has a prior mean of at most ``leftover``."""
    check_fraction(leftover, "leftover")
    theta, sigma = draw_parameters(prior)
    for truncation, left in enumerate(expected_leftovers(theta, sigma), start=2):
        # The mean over the prior, for the worst of the batch.
        worst = left.mean(axis=0).max()
        if worst <= leftover:
            _log.info(f"{name}: {truncation} weights; the last has a prior mean of {worst:.2g}.")
            return truncation
        if truncation == MAX_CHOSEN_TRUNCATION:
            break
    raise ValueError(
        f"leftover={leftover:g} is out of reach for {prior}: {truncation:,} weights leave out "
        f"{worst:.2g}. Pass a larger leftover or a truncation, or use Mixture, which needs neither."
    )


def draw_parameters(prior: PitmanYorFamily) -> tuple[np.ndarray, np.ndarray]:
    """Return valid values of the concentration and the discount, with draws on the first axis."""
    parameters = pt.broadcast_arrays(*parameters_of(prior))
    is_random = any(
        variable.owner and isinstance(variable.owner.op, RNGConsumerOp)
        for variable in ancestors(parameters)
    )
    try:
        # A fixed seed gives a model the same shape each time that it is built.
        draws = N_PRIOR_DRAWS if is_random else 2
        theta, sigma = pm.draw(list(parameters), draws, random_seed=0, mode="FAST_COMPILE")
    except NotImplementedError as error:
        raise ValueError(
            f"Pass a truncation: it cannot be chosen for {prior}, whose parameters have no draws."
        ) from error
    valid = ((sigma >= 0) & (sigma < 1) & (theta >= -sigma)).reshape(draws, -1).all(axis=1)
    if not valid.any():
        raise ValueError(f"Pass a truncation: the parameters of {prior} are hardly ever valid.")
    return theta[valid], sigma[valid]
