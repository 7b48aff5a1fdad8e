"""Numba's options, in one place."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable

OPTIONS = {
    "error_model": "numpy",
    # Reordering lets sums vectorise. Infinities and NaN keep their meaning.
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
}


def _dependencies(name: str, found: set[str]) -> set[str]:
    """Add a module, and the modules of this package whose functions it imports, to ``found``."""
    found.add(name)
    for value in vars(sys.modules[name]).values():
        origin = value.__module__ if callable(value) and hasattr(value, "__module__") else None
        if origin and origin.startswith("pymc_bnp.") and origin not in found:
            _dependencies(origin, found)
    return found


def fingerprint(*functions: Callable[..., Any], content: bytes = b"") -> str:
    """Return a short hash of the source files that the functions depend on, and of ``content``.

    Numba notices edits only to the file that defines a cached function, not to those that it
    calls into. Its cache files are named after the function, so the name carries this hash.
    """
    names: set[str] = set()
    for function in functions:
        _dependencies(function.__module__, names)
    return hashlib.sha256(content + b"".join(map(_source_hash, sorted(names)))).hexdigest()[:10]


@cache
def _source_hash(module: str) -> bytes:
    # A notebook has no file.
    path = Path(getattr(sys.modules[module], "__file__", None) or "")
    return hashlib.sha256(path.read_bytes()).digest() if path.is_file() else b""


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile an entry point at its first call, and cache it on disk."""
    function.__qualname__ += "_" + fingerprint(function)
    return numba.njit(cache=True, nogil=True, **OPTIONS)(function)


def direct(function: Any, *examples: Any) -> Callable[..., Any]:
    """Return a `jit` function for arguments of the examples' types, which it takes on trust.

    Working out the type of a chain, at each call, would cost a third of a small sweep.
    """
    return function.compile(tuple(map(numba.typeof, examples)))


def jitable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let compiled code call a function. Called from Python, it stays plain Python."""
    return register_jitable(**OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `jitable`, for a part of a hot loop: it is always compiled into its caller."""
    return register_jitable(forceinline=True, **OPTIONS)(function)


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function once for all compiled callers, where `jitable` would for each kind."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function)
