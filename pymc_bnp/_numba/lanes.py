"""A numba type for 32 numbers that travel together in vector registers.

LLVM's own vectoriser leaves the label sweep three times slower: it mixes precisions four numbers
at a time, and keeps running sums in memory. `Lanes` are LLVM vectors, which it splits to suit
whatever processor it finds. They support ``+ - * <``, with each other or with a number.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from pymc_bnp._numba.jit import inlined

WIDTH = 32

# The Taylor series of 2^x, good to a relative 1.7e-7 on [-1/2, 1/2].
_EXP2_TERMS = tuple(math.log(2) ** k / math.factorial(k) for k in range(6, -1, -1))


class Lanes(types.Type):
    def __init__(self, dtype: types.Number) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


def _spread(context: Any, builder: Any, value: Any, given: Any, lanes: Lanes) -> Any:
    if isinstance(given, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    number = context.cast(builder, value, given, lanes.dtype)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Point at row ``arguments[1]`` of a C-contiguous (rows, WIDTH) array."""
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    start = builder.gep(array.data, [builder.mul(row, row.type(WIDTH))])
    return builder.bitcast(start, context.get_value_type(Lanes(array_type.dtype)).as_pointer())


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """Read a row of a (rows, WIDTH) array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return Lanes(array.dtype)(array, row), generate


@intrinsic
def store(typing: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Write a row of a (rows, WIDTH) array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.none(array, row, Lanes(array.dtype)), generate


def _unary(source: Any, result: Any, build: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def function(typing: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return build(builder, arguments[0], context.get_value_type(signature.return_type))

        return Lanes(result)(Lanes(source)), generate

    return function


def _binary(build: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def function(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            other = _spread(context, builder, arguments[1], right, left)
            return build(builder, arguments[0], other)

        return left(left, right), generate

    return function


@intrinsic
def where_equal(typing: Any, lanes: Any, value: Any, then: Any, otherwise: Any) -> Any:
    """Do ``np.where(lanes == value, then, otherwise)``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        compare = builder.fcmp_ordered if lanes.dtype in types.real_domain else builder.icmp_signed
        values = _spread(context, builder, arguments[1], value, lanes)
        return builder.select(compare("==", arguments[0], values), *arguments[2:])

    return then(lanes, value, then, then), generate


def _round(builder: Any, x: Any, vector: Any) -> Any:
    kind = ir.FunctionType(vector, [vector])
    rint = cgutils.get_or_insert_function(builder.module, kind, f"llvm.rint.v{WIDTH}f32")
    return builder.call(rint, [x])


def _power_of_two(builder: Any, power: Any, vector: Any) -> Any:
    integers = ir.VectorType(ir.IntType(32), WIDTH)
    biased = builder.add(builder.fptosi(power, integers), integers([127] * WIDTH))
    return builder.bitcast(builder.shl(biased, integers([23] * WIDTH)), vector)


def _less(builder: Any, x: Any, y: Any) -> Any:
    """Give 1.0 where x < y, and 0.0 elsewhere."""
    return builder.select(builder.fcmp_ordered("<", x, y), x.type([1.0] * WIDTH), x.type(None))


single = _unary(types.float64, types.float32, lambda builder, x, to: builder.fptrunc(x, to))
truncate = _unary(types.float32, types.int32, lambda builder, x, to: builder.fptosi(x, to))
_rint = _unary(types.float32, types.float32, _round)
_exp2_of_integer = _unary(types.float32, types.float32, _power_of_two)
maximum = _binary(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
minimum = _binary(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))


def _define(operation: Callable[..., Any], build: Callable[[Any, Any, Any], Any]) -> None:
    function = _binary(build)

    @overload(operation)
    def choose(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        return (lambda left, right: function(left, right)) if isinstance(left, Lanes) else None


_define(operator.add, lambda builder, x, y: builder.fadd(x, y, flags=["contract"]))
_define(operator.sub, lambda builder, x, y: builder.fsub(x, y, flags=["contract"]))
_define(operator.mul, lambda builder, x, y: builder.fmul(x, y, flags=["contract"]))
_define(operator.lt, _less)


@inlined
def exp_single(x: Any) -> Any:
    """Return e^x in single precision, to a relative (3 + |x|) 1e-7, within 2^-100 and 2^100.

    Rounding the exponent costs 0.6e-7 |x|, cutting the series 1.7e-7, and summing it 1.3e-7.
    """
    exponent = minimum(maximum(single(x * (1 / math.log(2))), -100), 100)
    power = _rint(exponent)
    fraction = exponent - power
    value = fraction * _EXP2_TERMS[0] + _EXP2_TERMS[1]
    for k in range(2, len(_EXP2_TERMS)):
        value = value * fraction + _EXP2_TERMS[k]
    return value * _exp2_of_integer(power)
