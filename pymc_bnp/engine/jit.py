"""Numba's options, in one place."""

import hashlib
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


@cache
def fingerprint(*paths: Path) -> str:
    """Return a short hash of the given source files."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:10]


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile an entry point at its first call, and cache it on disk.

    Numba notices edits only to the file that defines a cached function, not to those that it
    calls into. Its cache files are named after the function, so the name carries a hash of the
    whole engine.
    """
    function.__qualname__ += "_" + fingerprint(*sorted(Path(__file__).parent.glob("*.py")))
    return numba.njit(cache=True, nogil=True, **OPTIONS)(function)


def jitable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let compiled code call a function. Called from Python, it stays plain Python."""
    return register_jitable(**OPTIONS)(function)
