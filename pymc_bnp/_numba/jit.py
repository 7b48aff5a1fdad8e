"""The decorators of compiled code, and its cache on disk."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.extending import register_jitable

from pymc_bnp._numba.compiler import EntryCompiler
from pymc_bnp._numba.snapshot import OPTIONS, fingerprint


class _Files(FunctionCache):
    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # Numba adds the pickle of a closure, which differs between processes. The name has it all.
        return signature, codegen.magic_tuple()


class _Cache(NullCache):
    """Keeps compiled code under its fingerprint. If the disk fails, that costs only time."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _files(self) -> Any:
        # Not before the first call, by when all that the function reaches is defined.
        self._function.__qualname__ = f"{self._function.__name__}_{fingerprint(self._function)}"
        try:
            return _Files(self._function)
        except (OSError, RuntimeError):  # numba found no folder to write to
            _report_unwritable()
            return NullCache()

    def load_overload(self, signature: Any, context: Any) -> Any:
        files = self._files
        try:
            return files.load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                files.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            self._files.save_overload(signature, compiled)
        except Exception:  # saving reads the index, which may be damaged and beyond repair
            _report_unwritable()


@cache
def _report_unwritable() -> None:
    logging.getLogger("pymc").warning(
        "pymc-bnp cannot save its compiled code, so each process compiles it again. "
        "Set NUMBA_CACHE_DIR to a folder that can be written."
    )


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """Compile an entry point at its first call, and cache it on disk."""
    options = {"nogil": True, "no_cfunc_wrapper": True, **OPTIONS, **options}
    compiled = numba.njit(pipeline_class=EntryCompiler, **options)(function)
    compiled._cache = _Cache(function)
    return compiled


def direct(function: Any, *examples: Any) -> Callable[..., Any]:
    """Return a `jit` function for arguments of the examples' types, which it takes on trust.

    Working out the type of a chain, at each call, would cost a third of a small sweep.
    """
    return function.compile(tuple(map(numba.typeof, examples)))


def jitable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let compiled code call a function. Called from Python, it stays plain Python."""
    return register_jitable(**OPTIONS)(function)


def as_helper(entry: Any) -> Callable[..., Any]:
    """Return a `jit` function for compiled callers, who need no machine code of it on its own."""
    return jitable(entry.py_func)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `jitable`, for a part of a hot loop: it is always compiled into its caller."""
    return register_jitable(forceinline=True, **OPTIONS)(function)
