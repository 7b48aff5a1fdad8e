"""The parts of a log-density's graph that tell where its narrow features are."""

import pytensor.scalar as ps
from pytensor.graph import Variable, ancestors
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Sum

from pymc_bnp.compat import LOG_SUMS


def residuals(log_density: Variable, point: Variable) -> list[Variable]:
    """Return the expressions at whose zeros there may be a peak, a kink or a jump.

    A narrow mode sits where something squared vanishes, such as ``y - f(theta)``, whether or not
    any number in the model is near it.
    """
    found = []
    for result in ancestors([log_density]):
        operation = _scalar_op(result)
        if operation is None:
            continue
        first, last = result.owner.inputs[0], result.owner.inputs[-1]
        is_comparison = isinstance(operation, ps.LT | ps.LE | ps.GT | ps.GE)
        is_product_with_itself = isinstance(operation, ps.Mul) and first is last
        if is_comparison or operation in (ps.maximum, ps.minimum):
            found.append(first.astype("float64") - last)
        elif is_product_with_itself or isinstance(
            operation, ps.Sqr | ps.Pow | ps.Abs | ps.Sign | ps.Softplus
        ):
            found.append(first)
    return _involving(point, found)


def components(log_density: Variable, point: Variable) -> list[Variable]:
    """Return the log-densities of mixture components: a wide one can bury a narrow one's flanks."""
    found = []
    for result in ancestors([log_density]):
        if (node := result.owner) is None:
            continue
        # PyTensor 3 has Ops for these. PyTensor 2 spells them out.
        if isinstance(node.op, LOG_SUMS):
            found += node.inputs
        elif isinstance(node.op, Sum) or isinstance(_scalar_op(result), ps.Add):
            found += [term.owner.inputs[0] for term in node.inputs if _scalar_op(term) == ps.exp]
    return _involving(point, found)


def _scalar_op(result: Variable) -> ps.ScalarOp | None:
    op = result.owner and result.owner.op
    return op.scalar_op if isinstance(op, Elemwise) else None


def _involving(point: Variable, expressions: list[Variable]) -> list[Variable]:
    return [each for each in dict.fromkeys(expressions) if point in ancestors([each])]
