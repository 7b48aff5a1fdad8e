"""What a function compiles to depends on all that it reaches: helpers, constants and modules.

Numba reads those once, and notices later edits only to the function's own file. So compiled code
is known here by a `fingerprint` of everything reached, and users' code is compiled from a
`snapshot`, of which an edit makes a new one.
"""

import hashlib
import sys
from collections.abc import Iterator
from enum import Enum
from functools import cache
from numbers import Number
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted, register_jitable

OPTIONS = {
    "error_model": "numpy",
    # Reordering lets sums vectorise. Infinities and NaN keep their meaning.
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
}

_LIBRARIES = {"numpy", "scipy", "numba", "llvmlite", *sys.stdlib_module_names}
_CONSTANTS = (Number, str, bytes, slice, Enum, np.generic, np.dtype, numba.types.Type)

# Intrinsics and operators are not reached through names, so this folder's source always counts.
_SOURCE = b"".join(
    hashlib.sha256(path.read_bytes()).digest()
    for path in sorted(Path(__file__).parent.glob("*.py"))
)

_SNAPSHOTS: dict[str, Any] = {}


def fingerprint(function: Any) -> str:
    """Return a hash of a function's code and of all that it reaches, the same in every process."""
    return hashlib.sha256(_SOURCE + repr(list(_describe(function, (), []))).encode()).hexdigest()[
        :16
    ]


def _describe(value: Any, names: tuple[str, ...], seen: list[Any]) -> Iterator[Any]:
    """``names`` are those in the code that holds the value: it may read them as attributes."""
    if value is None or isinstance(value, _CONSTANTS):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield value.dtype.descr, value.shape, hashlib.sha256(value.tobytes()).digest()
    elif isinstance(value, tuple):
        yield len(value), getattr(value, "_fields", ())
        for each in value:
            yield from _describe(each, names, seen)
    elif not _is_followed(value):
        yield _package(value), getattr(value, "__name__", type(value).__name__)
    elif (visit := (id(value), names if isinstance(value, ModuleType | type) else ())) in seen:
        yield seen.index(visit)
    else:
        seen.append(visit)
        held: tuple[Any, ...]
        if isinstance(value, FunctionType):
            digest, names = _read_code(value.__code__)
            cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
            held = digest, value.__defaults__, cells, *_among(value.__globals__, names).items()
        elif isinstance(value, ModuleType | type):
            held = tuple(_among(vars(value), (*names, "_fields")).items())
        else:  # one of numba's decorators
            options = getattr(value, "targetoptions", None) if _is_users(value) else None
            held = value.__wrapped__, str(options), str(_declared_signatures(value))
        yield from _describe(held, names, seen)


@cache
def _read_code(code: CodeType) -> tuple[str, tuple[str, ...]]:
    """Return a hash of the instructions, and the names in them, with those of inner functions."""
    parts: list[Any] = [code.co_code, code.co_names, code.co_varnames]
    names = code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            constant, inner_names = _read_code(constant)
            names += inner_names
        parts.append(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)
    return hashlib.sha256(repr(parts).encode()).hexdigest(), names


def _among(namespace: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: namespace[name] for name in names if name in namespace}


def _package(value: Any) -> str:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return (module or "").partition(".")[0]


def _is_followed(value: Any) -> bool:
    if isinstance(value, FunctionType | ModuleType | type):
        return _package(value) not in _LIBRARIES
    return hasattr(value, "__wrapped__") and (is_jitted(value) or _is_users(value.__wrapped__))


def _is_users(value: Any) -> bool:
    return _package(value) != "pymc_bnp" and _is_followed(value)


def _declared_signatures(function: Any) -> list[Any] | None:
    return None if getattr(function, "_can_compile", True) else function.nopython_signatures


def snapshot(value: Any, names: tuple[str, ...] = ()) -> Any:
    """Return a copy for numba to compile, which holds all that it reaches as that is now.

    Equal code gives the same copy. The package's own functions stay as they are, but for closures,
    which may hold users' functions. Users' functions check every index.
    """
    if isinstance(value, FunctionType) and _package(value) == "pymc_bnp":
        is_fixed = not value.__closure__ or value.__module__ == __name__  # or it is a copy
        return value if is_fixed else _copy(value, forceinline=True)
    if not _is_users(value):
        return value
    if isinstance(value, ModuleType):
        module = ModuleType(value.__name__)
        for name, each in _among(vars(value), names).items():
            setattr(module, name, snapshot(each, tuple(set(names) - {name})))
        return module
    if is_jitted(value):
        options = value.targetoptions | {"boundscheck": True}
        return numba.jit(_declared_signatures(value), **options)(snapshot(value.py_func))
    return _copy(value, boundscheck=True) if isinstance(value, FunctionType) else value


def _copy(function: FunctionType, **options: bool) -> FunctionType:
    key = fingerprint(function)
    if key not in _SNAPSHOTS:
        _, names = _read_code(function.__code__)
        scope, originals = {"__name__": __name__}, function.__closure__ or ()
        cells = tuple(CellType() for _ in originals)
        copy = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
        # Compiled symbols are told apart by name.
        copy.__qualname__ = f"{function.__name__}_{key}"
        _SNAPSHOTS[key] = register_jitable(**options, **OPTIONS)(copy)  # first, as it may recurse
        for name, value in _among(function.__globals__, names).items():
            scope[name] = snapshot(value, names)
        for cell, original in zip(cells, originals, strict=True):
            cell.cell_contents = snapshot(original.cell_contents, names)
    return _SNAPSHOTS[key]
