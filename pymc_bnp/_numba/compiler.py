"""Compilation of functions that only compiled code calls.

Numba optimises each function together with copies of all that it calls, and makes machine code of
the whole. A helper three calls deep is thus worked on four times. Here it stays as LLVM's text, to
be optimised once, as part of its entry point.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):
    @property
    def codegen(self) -> Any:
        # Without machine code there is no environment to set. Only object mode would read it.
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class DeferredCompiler(Compiler):
    """A ``pipeline_class`` for numba."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
