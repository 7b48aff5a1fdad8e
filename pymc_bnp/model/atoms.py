"""The parameters of the clusters of a Partition."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import (
    Distribution,
    SymbolicRandomVariable,
    support_point,
)
from pymc.distributions.shape_utils import change_dist_size, convert_dims, convert_shape
from pymc.logprob.abstract import MeasurableOp
from pymc.logprob.transforms import Transform
from pymc.util import check_dist_not_registered
from pytensor.graph import ancestors, vectorize_graph
from pytensor.tensor import TensorVariable

from pymc_bnp.compat import (
    LKJCholeskyRV,
    default_transform,
    register_logp,
    register_support_point,
    set_print_name,
)
from pymc_bnp.model.hyperparameters import claim_hyperparameters, role_of
from pymc_bnp.model.partition import PartitionRV
from pymc_bnp.parameters import current_value


class AtomsRV(SymbolicRandomVariable):
    """Draws of the base measure, one for each slot, tied to the labels that index them."""

    name = "atoms"
    role = "atoms"

    @classmethod
    def rv_op(cls, base: TensorVariable, labels: TensorVariable, *one: TensorVariable) -> Any:
        """``one`` is the law of a single atom, for a distribution whose logp takes no batch."""
        inputs = [variable.type() for variable in (base, labels, *one)]
        op = cls(inputs, [inputs[0].copy()], ndim_supp=base.owner.op.ndim_supp)
        return op(base, labels, *one)


set_print_name(AtomsRV, "Atoms")


class Atoms(Distribution):
    r"""One parameter for each cluster of a `Partition`, drawn from a base measure.

    .. math:: \theta_k \sim G_0, \quad k = 0, \dots, \text{max\_clusters} - 1

    The first axis runs over the partition's slots. Use the atoms through the labels: ``mu[z]``
    holds each item's value, and ``mu[z[subject]]`` each row's. In the posterior, the occupied slots
    come first, and the others hold draws from the base measure.

    Parameters
    ----------
    name : str
    dist : unnamed distribution
        The law of one cluster's value, made with ``.dist()``. Its parameters may be variables of
        the model, including other atoms of the same partition.
    partition : Partition
    shape : int or tuple, optional
        The shape of one cluster's value, if ``dist`` is to be broadcast to it.
    dims : str or sequence of str, optional
        The dimensions of one cluster's value. A name for the slots may come before them; it is
        ``z_slot`` by default, for a partition called ``z``. If the first dimension could be
        either, as it is as long as the slots, ``shape`` decides: ``()`` for a single number.
    initval : array-like, optional
        One value for all slots, or one for each.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model(coords={"feature": ["age", "dose"]}):
    ...     z = bnp.Partition("z", bnp.DirichletProcess(1.0), n=50, max_clusters=20)
    ...     sigma = bnp.Atoms("sigma", pm.HalfNormal.dist(2), partition=z)
    ...     mu = bnp.Atoms("mu", pm.Normal.dist(0, 3 * sigma), partition=z)
    ...     beta = bnp.Atoms("beta", pm.Normal.dist(0, 1), partition=z, dims="feature")
    >>> mu.type.shape, beta.type.shape
    ((20,), (20, 2))
    """

    rv_type = AtomsRV
    rv_op = AtomsRV.rv_op

    def __new__(  # type: ignore[misc]
        cls,
        name: str,
        dist: TensorVariable,
        partition: TensorVariable,
        *,
        shape: Any = None,
        dims: Any = None,
        initval: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        scope = pm.modelcontext(None)
        model = scope.root  # a nested model lists only its own variables
        _check_arguments(dist, partition, model, kwargs)
        n_slots = partition.owner.op.law.n_slots
        own_shape = _shape_of_one(dist, partition, model)
        if is_final := shape is not None:
            own_shape = tuple(convert_shape(shape))
        dims = convert_dims(dims) or ()
        slot_dim, own_dims = _split_dims(dims, len(own_shape), is_final, partition, model)
        if not is_final and own_dims and all(dim in model.dim_lengths for dim in own_dims):
            own_shape = tuple(model.dim_lengths[dim] for dim in own_dims)
        full_shape = (n_slots, *(int(current_value(length)) for length in own_shape))
        base = _resized(dist, full_shape, partition, model)
        if initval is not None and not isinstance(initval, str):
            initval = np.broadcast_to(initval, full_shape).copy()
        own_dims = own_dims or [
            f"{scope.name_for(name)}_dim_{axis}" for axis in range(len(own_shape))
        ]
        dims = (slot_dim, *own_dims)
        for dim, length in zip(dims, full_shape, strict=True):
            if dim not in model.dim_lengths:
                model.add_coord(dim, np.arange(length))
        if partition in model.observed_RVs:
            # Known clusters need no special sampler.
            return scope.register_rv(base, name, dims=dims, initval=initval, **kwargs)
        claim_hyperparameters([base], model)
        one = [dist] if isinstance(dist.owner.op, LKJCholeskyRV) else []
        inputs = base, partition, *one
        return super().__new__(cls, name, *inputs, dims=dims, initval=initval, **kwargs)

    @classmethod
    def dist(cls, *inputs: TensorVariable, **_: Any) -> TensorVariable:
        return AtomsRV.rv_op(*inputs)


def partition_of(variable: TensorVariable) -> TensorVariable | None:
    """Return the labels of a variable that is an `Atoms`."""
    return variable.owner.inputs[1] if role_of(variable) == "atoms" else None


def _check_arguments(dist: Any, partition: Any, model: pm.Model, kwargs: dict[str, Any]) -> None:
    if not isinstance(getattr(getattr(dist, "owner", None), "op", None), MeasurableOp):
        raise TypeError(f"dist must be a distribution such as pm.Normal.dist(0, 1), not {dist!r}.")
    check_dist_not_registered(dist, model)
    if isinstance(dist.owner.op, (pm.Flat, pm.HalfFlat)):
        raise ValueError("dist must be a proper distribution, since new clusters draw from it.")
    if not isinstance(getattr(getattr(partition, "owner", None), "op", None), PartitionRV):
        raise TypeError(f"partition must be a bnp.Partition, not {partition!r}.")
    if partition not in model.basic_RVs:
        raise ValueError("partition must be a named variable of this model.")
    if "observed" in kwargs:
        raise TypeError("Atoms cannot be observed.")
    if kwargs.get("transform") is not None or kwargs.get("default_transform") is not None:
        raise ValueError(
            "transform: new clusters draw from dist, which ignores a transform. Put the constraint "
            "in dist, as with pm.Truncated, or order values as the cumsum of positive atoms."
        )


def _parent_atoms(dist: TensorVariable, partition: Any, model: pm.Model) -> list[TensorVariable]:
    parents = ancestors([dist], blockers=model.basic_RVs)
    return [parent for parent in parents if partition_of(parent) is partition]


def _shape_of_one(dist: TensorVariable, partition: Any, model: pm.Model) -> tuple[int, ...]:
    """Return the shape of one cluster's value. A base built on other atoms has their first axis."""
    shape = dist.type.shape if None not in dist.type.shape else current_value(dist.shape)
    if not (parents := _parent_atoms(dist, partition, model)):
        return tuple(shape)
    if len(shape) == 0 or shape[0] != partition.owner.op.law.n_slots:
        raise ValueError(
            f"dist is built on the atoms {parents[0]}, so its first axis must run over their "
            f"{partition.owner.op.law.n_slots} slots, but its shape is {tuple(map(int, shape))}."
        )
    for other in ancestors([dist], blockers=model.basic_RVs):
        is_like = getattr(other, "ndim", 0) == dist.ndim
        is_foreign = is_like and not _parent_atoms(other, partition, model)
        if is_foreign and current_value(other.shape)[0] == shape[0] > 1:
            raise ValueError(f"dist must be the same for every slot, but {other} varies by slot.")
    return tuple(shape[1:])


def _split_dims(
    dims: Sequence[str], ndim: int, is_final: bool, partition: TensorVariable, model: pm.Model
) -> tuple[str, Sequence[str]]:
    """Tell the dimension of the slots from those of one cluster's value.

    That value has ``ndim`` axes, and ``dims`` may add more unless ``is_final``.
    """
    default, n_slots = f"{partition.name}_slot", partition.owner.op.law.n_slots
    if len(dims) <= ndim:
        return default, dims
    first, known = dims[0], model.named_vars_to_dims
    if first not in model.dim_lengths:
        return first, dims[1:]
    if current_value(model.dim_lengths[first]) != n_slots:
        return default, dims
    taken = {known[rv.name][0] for rv in model.free_RVs if partition_of(rv) is partition}
    if not is_final and first not in {default, *taken}:
        if any(first in known.get(data.name, ()) for data in model.data_vars):
            return default, dims  # no data run over the slots
        warnings.warn(
            f"dims: {first!r} is as long as the {n_slots} slots of {partition.name!r}, so it is "
            f"taken to name them. If it belongs to each cluster's value, write "
            f"dims={(default, *dims)}. If it does name the slots, give that value's shape=.",
            stacklevel=3,
        )
    return first, dims[1:]


def _resized(dist: TensorVariable, shape: tuple[int, ...], partition: Any, model: pm.Model) -> Any:
    own_shape = _shape_of_one(dist, partition, model)
    is_nested = len(own_shape) < dist.ndim
    fits = len(own_shape) == len(shape) - 1 if is_nested else len(own_shape) < len(shape)
    if not fits or any(a not in (1, b) for a, b in zip(own_shape[::-1], shape[::-1], strict=False)):
        raise ValueError(f"dist has shape {own_shape}, which does not broadcast to {shape[1:]}.")
    return change_dist_size(dist, shape[: len(shape) - dist.owner.op.ndim_supp])


@register_logp(AtomsRV)
def _atoms_logp(op: AtomsRV, values: Any, base: Any, labels: Any, *one: Any, **_: Any) -> Any:
    [value] = values
    if not one:
        return pm.logp(base, value, warn_rvs=False)
    atom = one[0].type()
    return vectorize_graph(pm.logp(one[0], atom, warn_rvs=False), {atom: value})


@register_support_point(AtomsRV)
def _atoms_support_point(op: AtomsRV, rv: Any, base: TensorVariable, *_: Any) -> Any:
    point, transform = support_point(base), default_transform(base.owner.op, base)
    if transform is None or op.ndim_supp:
        return point
    # That of a truncated distribution can lie on its bound.
    is_inside = ~pt.isinf(transform.forward(point, *base.owner.inputs))
    return pt.switch(is_inside, point, transform.backward(pt.zeros_like(point), *base.owner.inputs))


class _BaseTransform(Transform):
    """The transform of the base measure, given the inputs that it expects."""

    def __init__(self, transform: Transform) -> None:
        self.transform = transform
        self.name, self.ndim_supp = transform.name, getattr(transform, "ndim_supp", None)

    def forward(self, value: Any, base: Any, *_: Any) -> Any:
        return self.transform.forward(value, *base.owner.inputs)

    def backward(self, value: Any, base: Any, *_: Any) -> Any:
        return self.transform.backward(value, *base.owner.inputs)

    def log_jac_det(self, value: Any, base: Any, *_: Any) -> Any:
        return self.transform.log_jac_det(value, *base.owner.inputs)


@default_transform.register(AtomsRV)
def _atoms_transform(op: AtomsRV, rv: TensorVariable) -> Transform | None:
    base = rv.owner.inputs[0]
    transform = default_transform(base.owner.op, base)
    return None if transform is None else _BaseTransform(transform)
