"""A log density as a sum of arrays, in which no element combines more than it must."""

from collections.abc import Iterable, Iterator

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph import Apply, Variable, ancestors
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import MakeVector, ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import All, Dot, Sum

from pymc_bnp.model.likelihood.graphs import dependents, rebuild


def without_checks(logp: TensorVariable) -> tuple[TensorVariable, list[TensorVariable]]:
    """Return a log density without its assertions, and the conditions on its parameters."""
    conditions: list[TensorVariable] = []

    def lift_check(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
        if isinstance(node.op, CheckParameterValue):
            conditions.extend(part for test in inputs[1:] for part in _conjuncts(test))
        return inputs[:1] if isinstance(node.op, CheckAndRaise) else None

    [logp] = rebuild([logp], {}, lift_check)
    return logp, list(dict.fromkeys(conditions))


def split_into_terms(
    logp: TensorVariable, sources: Iterable[Variable], shared: Iterable[Variable] = ()
) -> list[TensorVariable]:
    """Return arrays whose elements add up to ``logp.sum()``, but for what ignores ``sources``.

    What depends only on ``shared`` is kept too, but not split.

    PyMC checks a parameter by one test of all its elements, so that one invalid cluster would make
    every row impossible. Here each element is tested on its own, in a term that is 0 or -inf.
    """
    logp, conditions = without_checks(logp)
    moving = dependents([logp, *conditions], sources)
    kept = moving | dependents([logp, *conditions], shared)
    tests = [pt.switch(test, 0.0, -np.inf) for test in conditions if test in kept]
    return [*_summands(logp, moving, kept), *tests]


def _scalar_op(variable: Variable) -> ps.ScalarOp | None:
    return getattr(variable.owner.op, "scalar_op", None) if variable.owner else None


def _conjuncts(test: Variable) -> Iterator[TensorVariable]:
    op = test.owner.op if test.owner else None
    joins = isinstance(op, All | MakeVector | ScalarFromTensor | DimShuffle)
    if joins or (isinstance(_scalar_op(test), ps.AND) and test.dtype == "bool"):
        for part in test.owner.inputs:
            yield from _conjuncts(part)
    else:
        yield pt.as_tensor(test)


def _summands(
    total: TensorVariable, moving: set[Variable], kept: set[Variable]
) -> list[TensorVariable]:
    """Undo the sums at the top of a graph, as in ``pm.Potential("p", 0.5 * logp.sum())``."""
    if total not in kept:
        return []
    if total.owner is None or total not in moving:
        return [total]
    op, scalar_op, inputs = total.owner.op, _scalar_op(total), total.owner.inputs
    if isinstance(op, Sum | DimShuffle):
        return _summands(inputs[0], moving, kept)
    if isinstance(getattr(op, "core_op", op), Dot) and all(total.type.broadcastable):
        return [inputs[0].flatten() * inputs[1].flatten()]
    if total.ndim or any(variable.ndim for variable in inputs):
        return [total]
    parts = [_summands(variable, moving, kept) for variable in inputs]
    if isinstance(scalar_op, ps.Add):
        return [term for part in parts for term in part]
    if isinstance(scalar_op, ps.Sub):
        return [*parts[0], *(-term for term in parts[1])]
    factors = [i for i, variable in enumerate(inputs) if variable in moving]
    is_linear = isinstance(scalar_op, ps.Mul | ps.Neg) or (
        isinstance(scalar_op, ps.TrueDiv) and factors == [0]
    )
    if is_linear and len(factors) == 1:
        [i] = factors
        if any(other in kept for other in inputs if other not in moving):
            # Even the constants within the sum then change with the factor.
            parts[i] = _summands(inputs[i], moving, set(ancestors([total])))
        return [op(*inputs[:i], term, *inputs[i + 1 :]) for term in parts[i]]
    return [total]
