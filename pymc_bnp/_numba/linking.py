"""How the compiled graph of a model reaches the compiled sampler: as a C function.

The sampler is then compiled once and cached, and a new model pays only for its own graph.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pymc_bnp._numba.compiler import EntryCompiler
from pymc_bnp._numba.jit import jitable

_INTEGERS, _FLOATS = types.CPointer(types.int64), types.CPointer(types.float64)
SIGNATURE = types.int32(_INTEGERS, _FLOATS, _INTEGERS, _FLOATS)


class Density(NamedTuple):
    """A linked graph, with its own memory and the shapes that it was compiled for."""

    address: int
    constants: np.ndarray
    terms: np.ndarray
    n_items: int
    n_coordinates: int
    n_slots: int


def link(
    graph: Any,
    n_items: int,
    n_slots: int,
    blocks: Sequence[tuple[int, ...]],
    buffers: Sequence[np.ndarray],
    owners: Sequence[np.ndarray],
) -> tuple[Density, Any]:
    """Compile ``graph(labels, *blocks of the atoms, *buffers)``, with its outputs summed by owner.

    ``blocks`` are the shapes of consecutive parts of the (coordinate, slot) atoms. An owner is an
    item, or ``n_items + slot``, or one more for neither. The second result must be kept alive.
    """
    arguments, start = [f"carray(labels, ({n_items},))"], 0
    for shape in blocks:
        arguments.append(f"carray(pointer(address_of(atoms) + {8 * start}), {shape}, np.float64)")
        start += int(np.prod(shape))
    arrays = [*buffers, *owners]
    constants = [
        f"carray(pointer(constants[{i}]), {each.shape}, np.{each.dtype.type.__name__})"
        for i, each in enumerate(arrays)
    ]
    lines = [f"logps = graph({', '.join(arguments + constants[: len(buffers)])})"]
    for i, each in enumerate(owners):
        lines.append(f"if len(logps[{i}]) != {len(each)}: return 0")
        if np.all(np.diff(each) == 1):
            lines.append(f"add_from(logps[{i}], np.int64({each[0]}), terms)")
        else:
            lines.append(f"add_by_owner(logps[{i}], {constants[len(buffers) + i]}, terms)")
    scope = {
        "graph": graph,
        "carray": numba.carray,
        "address_of": _address_of,
        "pointer": _pointer,
        "add_by_owner": _add_by_owner,
        "add_from": _add_from,
        "np": np,
    }
    exec("\n ".join(["def density(labels, atoms, constants, terms):", *lines, "return 1"]), scope)
    graph._compiler.pipeline_class = EntryCompiler  # PyTensor would optimise every Op on its own
    options = {"error_model": "numpy", "pipeline_class": EntryCompiler}
    function = numba.cfunc(SIGNATURE, **options)(scope["density"])
    addresses = np.array([each.ctypes.data for each in arrays], np.int64)
    terms = np.empty(n_items + n_slots + 1)
    density = Density(function.address, addresses, terms, n_items, start // n_slots, n_slots)
    return density, (function, arrays)


@jitable
def add_terms(density: Density, labels: np.ndarray, atoms: np.ndarray) -> None:
    """Add the graph's outputs to ``density.terms``."""
    if len(labels) != density.n_items or atoms.shape != (density.n_coordinates, density.n_slots):
        raise ValueError("The labels or the atoms have another shape than in the model.")
    if not _call(density.address, labels, atoms, density.constants, density.terms):
        raise RuntimeError("The likelihood raised the exception shown above.")


@intrinsic
def _call(context: Any, address: Any, labels: Any, atoms: Any, constants: Any, terms: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = [
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[1:], arguments[1:], strict=True)
        ]
        kind = ir.FunctionType(ir.IntType(32), [pointer.type for pointer in pointers])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), pointers)

    arrays = types.int64[::1], types.float64[:, ::1], types.int64[::1], types.float64[::1]
    return types.int32(types.int64, *arrays), generate


@jitable
def _add_by_owner(logp: np.ndarray, owners: np.ndarray, terms: Any) -> None:
    for i in range(len(owners)):
        terms[owners[i]] += logp[i]


@jitable
def _add_from(logp: np.ndarray, first_owner: int, terms: Any) -> None:
    """Do `_add_by_owner` for consecutive owners, in a loop that vectorises."""
    for i in range(len(logp)):
        terms[first_owner + i] += logp[i]


@intrinsic
def _pointer(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), generate


@intrinsic
def _address_of(context: Any, pointer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], context.get_value_type(types.int64))

    return types.int64(pointer), generate
