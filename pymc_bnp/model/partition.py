"""Cluster labels, for use in any likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.distributions.shape_utils import convert_dims, rv_size_is_none
from pytensor.compile import SharedVariable
from pytensor.graph import Apply, Constant
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_bnp.arguments import as_count
from pymc_bnp.compat import (
    is_for_an_optimizer,
    register_logp,
    register_support_point,
    set_print_name,
    uniform_draw,
)
from pymc_bnp.model.covariates import CovariateDependent, unwrapped
from pymc_bnp.model.default_prior import with_defaults
from pymc_bnp.model.dependent_law import DependentLaw
from pymc_bnp.model.hidden_data import follow_copies, hidden, in_the_copy, new_stream
from pymc_bnp.model.hyperparameters import claim_hyperparameters
from pymc_bnp.model.label_law import MAX_CLUSTERS, LabelLaw, default_slots
from pymc_bnp.model.numeric import NumericOp
from pymc_bnp.model.resizing import watch_data
from pymc_bnp.model.seated_law import SeatedLaw
from pymc_bnp.model.seats import add_seats
from pymc_bnp.model.slot_sizes import SizeSummaries, SlotSizes
from pymc_bnp.model.variables import refuse_optimizer
from pymc_bnp.parameters import current_value, is_symbolic, without_dims
from pymc_bnp.priors import DirichletProcess, Hierarchical, Prior
from pymc_bnp.tables import refuse_other_order


class PartitionRV(SymbolicRandomVariable):
    """Labels drawn from ``law``, given its prior's variables, and then any seats or covariates."""

    name = "partition"
    role = "labels"
    ndim_supp = 1
    law: LabelLaw

    @classmethod
    def rv_op(cls, law: LabelLaw, *parameters: Any, size: Any = None, rng: Any = None) -> Any:
        rng = new_stream() if rng is None else rng
        size = normalize_size_param(size)
        inputs = [rng, size, *map(pt.as_tensor, parameters)]
        inner_rng, inner_size, *inner = (variable.type() for variable in inputs)
        n_scalars = len(law.prior.symbolic)
        if not rv_size_is_none(size):
            shape = inner_size
        else:
            shape = pt.broadcast_shape(pt.constant(0), pt.constant(0), *inner[:n_scalars])
        next_rng, uniform = uniform_draw(inner_rng, shape)
        seed = (uniform * 2**53).astype("int64")
        labels = NumericOp(law.draw, seed.ndim + 1, n_fixed=1)(seed, *inner).astype("int16")
        batch = () if rv_size_is_none(size) else pt.empty(tuple(size)).type.shape
        labels = pt.specify_shape(labels, (*(batch or [None] * seed.ndim), law.n))
        others = ",(g),(n)" if isinstance(law, SeatedLaw) else ",(n,c)" * len(inner[n_scalars:])
        signature = f"[rng],[size]{',()' * n_scalars}{others}->[rng],(n)"
        op = cls([inner_rng, inner_size, *inner], [next_rng, labels], extended_signature=signature)
        op.law = law
        set_print_name(op, f"Partition[{type(law.prior).__name__}]")
        return op(*inputs)

    def parameters(self, node: Apply) -> list[TensorVariable]:
        return node.inputs[2 : 2 + len(self.law.prior.symbolic)]

    def seats(self, node: Apply) -> list[TensorVariable]:
        """Return the variables of tables and of blocks, if there are any."""
        if not isinstance(self.law, SeatedLaw):
            return []
        return node.inputs[-2 if self.law.prior.across else -1 :]

    def rebuild_rv(self, *parameters: Any, **kwargs: Any) -> TensorVariable:
        return self.rv_op(self.law, *parameters, **kwargs)


follow_copies(PartitionRV, lambda _, node, graph: in_the_copy(node, graph))


class Partition(Discrete):
    r"""The cluster labels of n items, with any prior on partitions.

    Each of the K clusters takes one of S = ``max_clusters`` slots at random, so that

    .. math:: p(z) = \text{EPPF}(n_1, \dots, n_K) \, \frac{(S - K)!}{S!}, \quad 0 \le z_i < S.

    Index `Atoms` by the labels, as in ``mu[z]``, and use the result in any likelihood.
    ``pm.sample`` then assigns `MacEachern`. An unobserved partition called ``z`` also adds
    ``z_n_clusters`` and ``z_entropy`` to the model. Under a `Hierarchical` it adds ``z_tables``,
    each row's table. With ``across`` come ``z_groups``, each group's block, and their number,
    ``z_n_group_clusters``.

    Parameters
    ----------
    name : str
    prior : Prior
    n : int, optional
        The number of items, unless ``dims``, ``observed`` or the prior gives it. It is then fixed.
    max_clusters : int, optional
        If given, the prior is conditioned on at most this many clusters, and the sampler warns when
        that binds. By default there is no such condition: there are ample slots, and filling them
        is an error.
    observed : array-like, optional
        A known partition, from which to learn the prior's parameters. Labels may be of any type.
    dims : str, optional
    initval : array of int, optional
        Labels at which every chain starts. By default, chains start from different partitions.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model() as model:
    ...     z = bnp.Partition("z", bnp.PitmanYor(1.0, 0.25), n=4)
    ...     mu = bnp.Atoms("mu", pm.Normal.dist(0, 10), partition=z)
    ...     y = pm.Cauchy("y", mu[z], 1, observed=[-5.1, -4.8, 3.0, 3.3])
    >>> model.deterministics
    [z_n_clusters, z_entropy]
    """

    rv_type = PartitionRV
    rv_op = PartitionRV.rv_op

    def __new__(  # type: ignore[misc]
        cls,
        name: str,
        prior: Prior | CovariateDependent,
        n: Any = None,
        *,
        max_clusters: int | None = None,
        observed: Any = None,
        dims: Any = None,
        initval: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        model, dims = pm.modelcontext(None), convert_dims(dims)
        if model.name_for(name) in model.named_vars:
            raise ValueError(f"Variable name {name} already exists.")
        if isinstance(prior, Hierarchical):
            refuse_other_order(observed=observed, groups=prior.groups.labelled)
        if observed is not None:
            observed = _observed_labels(without_dims(observed), max_clusters)
        shape = _shape(prior, n, kwargs.pop("shape", None), observed, dims, model)
        if observed is None and len(shape) > 1:
            raise ValueError(
                f"An unobserved Partition is one vector of labels, not of shape {shape}."
            )
        law = _law(prior, shape[-1], max_clusters, observed)
        if initval is not None and not isinstance(initval, str):
            initval = _initial_labels(initval, law)
        if isinstance(prior, Hierarchical) and observed is None:
            law = _seated(law, prior)

        # Nothing is added to the model until all checks have passed.
        law = replace(law, prior=with_defaults(unwrapped(prior)[0], name))
        seats = add_seats(name, law, dims) if isinstance(law, SeatedLaw) else []
        given = [*seats, *map(hidden, _covariates(law))]
        kwargs |= {"shape": shape, "observed": observed, "dims": dims, "initval": initval}
        labels = super().__new__(cls, name, law, given=given, **kwargs)
        if observed is None:
            claim_hyperparameters(list(law.prior.symbolic.values()), model)
            _add_summaries(name, labels, law)
            watch_data(model, labels)
        return labels

    @classmethod
    def dist(
        cls, prior: Any, n: Any = None, *, max_clusters: int | None = None, **kwargs: Any
    ) -> TensorVariable:
        """Return an unnamed variable, for ``pm.draw`` and ``pm.logp``."""
        if isinstance(prior, LabelLaw):
            law = prior
        else:
            shape = _shape(prior, n, kwargs.get("shape"), None, None, None)
            law = _law(prior, shape[-1], max_clusters)
            if unwrapped(prior)[0] is None:
                raise ValueError("Outside a model, give CovariateDependent a prior.")
            law.prior.check_complete()
        given = kwargs.pop("given", _covariates(law))
        return super().dist([law, *law.prior.symbolic.values(), *given], **kwargs)


def _covariates(law: LabelLaw) -> list[TensorVariable]:
    """Return the (item, column) covariates of the prior, if they can change."""
    if isinstance(law, DependentLaw) and is_symbolic(rows := law.covariates.rows):
        return [pt.shape_padright(rows, 2 - rows.ndim)]
    return []


def _seated(law: LabelLaw, prior: Hierarchical) -> SeatedLaw:
    seated = SeatedLaw(prior, law.n, law.n_slots, law.capped)
    is_learned = prior.symbolic or None in (prior.shared, prior.within)
    if is_learned and law.is_conditioned and not seated.has_mass:
        raise ValueError(
            f"max_clusters={law.n_slots} conditions the prior, by an amount that depends on its "
            f"learned parameters and is out of reach with across and {len(prior.levels)} groups. "
            f"Leave max_clusters out, or make it at least n={law.n}."
        )
    return seated


def _law(prior: Any, n: int, max_clusters: Any, observed: Any = None) -> LabelLaw:
    if isinstance(prior, CovariateDependent):
        if observed is not None:
            raise ValueError("Covariates add nothing to an observed Partition: give a plain prior.")
        # Until the default is filled in. No prior tells how many clusters the covariates call for.
        law = _law(prior.prior or DirichletProcess(1.0), n, max_clusters)
        n_slots = law.n_slots if law.capped else max(law.n_slots, default_slots(None, n))
        return DependentLaw(law.prior, n, n_slots, law.capped, prior.covariates)
    prior.check_items(n, "the Partition")
    if max_clusters is not None:
        n_slots = as_count(max_clusters, "max_clusters")
    elif observed is None:
        n_slots = default_slots(prior, n)
    else:
        n_slots = max(default_slots(prior, n), 2 * int(current_value(observed).max()) + 2)
        n_slots = min(n_slots, MAX_CLUSTERS)
    if n_slots > MAX_CLUSTERS:
        raise ValueError(f"max_clusters={n_slots:,} is over the limit of {MAX_CLUSTERS:,}.")
    return LabelLaw(prior, n, n_slots, capped=max_clusters is not None)


def _shape(prior: Any, n: Any, shape: Any, observed: Any, dims: Any, model: Any) -> tuple[int, ...]:
    """Return the shape on which all the arguments agree, as numbers."""
    if not isinstance(prior, Prior | CovariateDependent):
        raise TypeError(f"prior must be a prior such as bnp.DirichletProcess(1), not {prior!r}.")
    given = {}
    if observed is not None:
        given["observed"] = current_value(observed).shape
    if dims is not None and all(dim in model.dim_lengths for dim in dims):
        given["dims"] = tuple(int(current_value(model.dim_lengths[dim])) for dim in dims)
    if shape is not None:
        lengths = shape if isinstance(shape, tuple | list) else np.atleast_1d(current_value(shape))
        given["shape"] = tuple(as_count(current_value(length), "shape") for length in lengths)
    if n is not None:
        given["n"] = (as_count(current_value(n)[()], "n"),)
    if not given and prior.n_items:
        return (prior.n_items,)
    if not given:
        raise TypeError("Partition needs the number of items: give n, dims or observed.")
    longest = max(given.values(), key=len)
    if any(longest[-len(other) :] != other for other in given.values()):
        raise ValueError(f"The arguments disagree on the number of items: {given}.")
    return longest


def _observed_labels(observed: Any, max_clusters: int | None) -> Any:
    """Keep labels that are slots already, and number any others in order of appearance."""
    labels = current_value(observed)
    if labels.size == 0 or labels.ndim == 0:
        raise ValueError("observed must hold a label for each item.")
    entries = labels if is_symbolic(observed) else np.asarray(observed, dtype=object)
    codes, levels = pd.factorize(entries.ravel())
    if (codes < 0).any() or np.ma.is_masked(observed):
        entry = ((codes < 0) | np.ma.getmaskarray(observed).ravel()).argmax()
        raise ValueError(f"observed has no label at entry {entry}.")
    limit = MAX_CLUSTERS if max_clusters is None else as_count(max_clusters, "max_clusters")
    if len(levels) > limit:
        raise ValueError(f"observed has {len(levels)} clusters, more than max_clusters={limit}.")
    slots = range(limit if max_clusters or is_symbolic(observed) else min(limit, 10 * labels.size))
    if all(isinstance(level, int | np.integer) and int(level) in slots for level in levels):
        return observed if is_symbolic(observed) else labels.astype(np.int16)
    if is_symbolic(observed):
        raise ValueError(f"As a variable, observed must hold integers from 0 to {limit - 1}.")
    return codes.reshape(labels.shape).astype(np.int16)


def _initial_labels(initval: Any, law: LabelLaw) -> np.ndarray:
    labels = np.asarray(initval)
    if labels.shape != (law.n,) or labels.dtype.kind not in "iuf" or np.any(labels % 1):
        raise ValueError(f"initval must hold {law.n} integer labels, one for each item.")
    if labels.min() < 0 or labels.max() >= law.n_slots or (labels == unset_label(law)).all():
        labels = pd.factorize(labels)[0]
    if labels.max() >= law.n_slots:
        raise ValueError(f"initval has more than max_clusters={law.n_slots} clusters.")
    return labels.astype(np.int16)


def unset_label(law: LabelLaw) -> int:
    """Return the label of every item at the support point.

    It is not 0, so that the sampler can tell it from a user's wish to start with one cluster.
    """
    return law.n_slots - 1


def _add_summaries(name: str, labels: TensorVariable, law: LabelLaw) -> None:
    n_clusters, entropy = SizeSummaries()(SlotSizes(law.n_slots)(labels))
    pm.Deterministic(f"{name}_n_clusters", n_clusters)
    pm.Deterministic(f"{name}_entropy", entropy)


@register_support_point(PartitionRV)
def _partition_support_point(op: PartitionRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    return pt.full(rv.shape, unset_label(op.law), dtype=rv.dtype)


@register_logp(PartitionRV)
def _partition_logp(
    op: PartitionRV,
    values: Sequence[TensorVariable],
    rng: Any,
    size: Any,
    *inputs: Any,
    **options: Any,
) -> TensorVariable:
    [labels], n_scalars = values, len(op.law.prior.symbolic)
    parameters = inputs[:n_scalars]
    seats = inputs[n_scalars:] if isinstance(op.law, SeatedLaw) else ()

    def logp(labels: TensorVariable, *parameters: TensorVariable) -> TensorVariable:
        return _logp_of_vector(op.law, labels, parameters, seats)

    is_free = labels.owner is None and not isinstance(labels, Constant | SharedVariable)
    if is_for_an_optimizer(options) and is_free and op.law.n_slots > 1:
        is_set = pt.neq(labels, unset_label(op.law)).any()
        return refuse_optimizer(is_set, logp(labels, *parameters), "Partition")
    if labels.ndim == 1 and not any(parameter.ndim for parameter in parameters):
        return logp(labels, *parameters)
    # One vector at a time: the number of blocks, and so some shapes, differ between them.
    shape = pt.broadcast_shape(labels[..., 0], pt.constant(0), *parameters)
    flat = [pt.broadcast_to(parameter, shape).ravel() for parameter in parameters]
    vectors = pt.broadcast_to(labels, (*shape, op.law.n)).reshape((-1, op.law.n))
    return pytensor.scan(logp, [vectors, *flat], return_updates=False).reshape(shape)


def _logp_of_vector(
    law: LabelLaw, labels: TensorVariable, parameters: Sequence[Any], seats: Sequence[Any]
) -> Any:
    if not labels.dtype.startswith("int"):
        labels = pt.switch(pt.eq(labels, pt.floor(labels)), labels, -1).astype("int64")
    sizes, prior = SlotSizes(law.n_slots)(labels), law.prior.bind(*parameters)
    # The j-th block has n_slots - j slots to choose from.
    by_count = -np.r_[0.0, np.log(np.arange(law.n_slots, 0, -1)).cumsum()]
    if law.is_conditioned and not parameters:
        by_count -= law.log_mass()
    if tables := law.tables():
        by_count += tables[0]
        logp = pt.as_tensor(tables[1])[sizes].sum()
    elif (logp := prior.symbolic_log_eppf(sizes)) is None:
        logp = NumericOp(law.log_prob, n_fixed=1)(labels, *parameters, *seats)
        if conditions := [held for held in prior.constraints().values() if is_symbolic(held)]:
            logp = check_parameters(logp, *conditions, msg=", ".join(prior.constraints()))
    if isinstance(law, DependentLaw) and law.has_evidence:
        logp += NumericOp(law.log_evidence, n_fixed=1)(labels)
    if law.is_conditioned and parameters:
        logp -= NumericOp(law.log_mass)(*parameters)
    logp += pt.as_tensor(by_count)[(sizes > 0).sum()]
    return pt.switch(pt.eq(sizes.sum(), law.n), logp, -np.inf)
