"""Arrays that cost little bookkeeping and little compiling."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

MOST_AT_ONCE = 256
"""The most points that a kernel's routine is ever given."""


@intrinsic
def unowned(typing: Any, array: Any) -> Any:
    """Return an array, a tuple of them or a generator without its reference count.

    Counting is atomic, and each slice of an array counts: in a loop over small blocks, that is
    most of the work. The original must outlive the result, as a function's argument does. A local
    variable is freed after its last use.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _uncounted(context, builder, array, arguments[0])

    return array(array), generate


def _uncounted(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        parts = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        return context.make_tuple(builder, kind, [_uncounted(context, builder, *x) for x in parts])
    view = cgutils.create_struct_proxy(kind)(context, builder, value)
    view.meminfo = view.meminfo.type(None)
    return view._getvalue()


@intrinsic
def scratch(typing: Any, length: Any) -> Any:
    """Do ``np.empty(length)`` on the stack, for up to `MOST_AT_ONCE`. Never return the result."""
    vector = types.float64[::1]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        too_long = builder.icmp_unsigned(">", arguments[0], cgutils.intp_t(MOST_AT_ONCE))
        with builder.if_then(too_long, likely=False):
            message = f"A kernel's routine takes at most {MOST_AT_ONCE} points at once."
            context.call_conv.return_user_exc(builder, ValueError, (message,))
        data = cgutils.alloca_once(builder, context.get_value_type(vector.dtype), MOST_AT_ONCE)
        array, size = context.make_array(vector)(context, builder), cgutils.intp_t(8)
        layout = {"shape": arguments, "strides": [size], "itemsize": size}
        context.populate_array(array, data=data, meminfo=None, **layout)
        return array._getvalue()

    return vector(types.intp), generate


@intrinsic
def zeros(typing: Any, shape: Any, dtype: Any) -> Any:
    """Do ``np.zeros``, for which numba compiles three functions for each type of array."""
    is_tuple = isinstance(shape, types.BaseTuple)
    kind = types.Array(dtype.dtype, len(shape) if is_tuple else 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = cgutils.unpack_tuple(builder, arguments[0]) if is_tuple else arguments[:1]
        return _new_zeros(context, builder, kind, list(given))._getvalue()

    return kind(types.UniTuple(types.intp, kind.ndim) if is_tuple else types.intp, dtype), generate


@intrinsic
def doubled(typing: Any, array: Any) -> Any:
    """Return a copy of a C-contiguous array, followed by as many rows of zeros."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        old = context.make_array(array)(context, builder, arguments[0])
        rows, *others = cgutils.unpack_tuple(builder, old.shape)
        new = _new_zeros(context, builder, array, [builder.add(rows, rows), *others])
        cgutils.raw_memcpy(builder, new.data, old.data, old.nitems, old.itemsize)
        return new._getvalue()

    return (array(array), generate) if array.layout == "C" else None


def _new_zeros(context: Any, builder: Any, kind: Any, shape: list[Any]) -> Any:
    size = itemsize = cgutils.intp_t(kind.dtype.bitwidth // 8)
    strides: list[Any] = []
    for length in reversed(shape):
        strides, size = [size, *strides], builder.mul(size, length)
    meminfo = context.nrt.meminfo_alloc_aligned(builder, size, 32)
    array, data = (
        context.make_array(kind)(context, builder),
        context.nrt.meminfo_data(builder, meminfo),
    )
    cgutils.memset(builder, data, size, 0)
    data = builder.bitcast(data, array.data.type)
    layout = {"shape": shape, "strides": strides, "itemsize": itemsize}
    context.populate_array(array, data=data, meminfo=meminfo, **layout)
    return array
