"""Arrays that cost no bookkeeping, for compiled loops over small blocks."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

MOST_AT_ONCE = 256
"""The most points that a kernel's routine is ever given."""


@intrinsic
def unowned(typing: Any, array: Any) -> Any:
    """Return an array or a generator without its reference count. The original must outlive it.

    Counting is atomic, and each slice of an array counts: in a loop over small blocks, that is
    most of the work.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = cgutils.create_struct_proxy(array)(context, builder, arguments[0])
        view.meminfo = view.meminfo.type(None)
        return view._getvalue()

    return array(array), generate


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
