"""Compile an entry point and all that it calls as one piece.

Numba optimises each function together with copies of all that it calls, and makes machine code of
the whole, so a helper three calls deep is worked on four times. It also compiles a helper anew for
each set of options among its callers. Here a helper is compiled once, and only as far as LLVM's
text. It gets its machine code as part of each entry point.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import iscode
from types import SimpleNamespace
from typing import Any

from llvmlite import binding as llvm
from numba.core import event
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.targetconfig import ConfigStack
from numba.core.typed_passes import NativeLowering

from pymc_bnp._numba.lowering import LeanLowering

_OWN_OPTIONS = "release_gil", "no_cpython_wrapper", "no_cfunc_wrapper", "forceinline"
"""Those of a function that its helpers need not know."""

_NEEDLESS_PASSES = {
    *("InlineClosureLikes", "MakeFunctionToJitFunction", "InlineInlinables", "NopythonRewrites"),
    *("FindLiterallyCalls", "LiteralUnroll", "LiteralPropagationSubPipelinePass", "AnnotateTypes"),
}
"""They serve inner functions, array expressions and ``literal_unroll``, which plain loops lack."""


def _package(function: Any) -> str:
    return str(function.__module__).split(".")[0]


class _EntryLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Only tidy them. Numba would optimise each in full, and then again with its callers."""
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.run(module, self._codegen._pass_builder())


class _HelperLibrary(_EntryLibrary):
    @property
    def codegen(self) -> Any:
        # Without machine code there is no environment to set.
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _SharingCompiler(Compiler):
    def define_pipelines(self) -> Any:
        for option in _OWN_OPTIONS:  # helpers are kept under this copy of their caller's options
            ConfigStack().top().discard(option)
        [pipeline] = super().define_pipelines()
        function = self.state.func_id.func
        is_plain = _package(function) == "pymc_bnp" and not any(
            map(iscode, function.__code__.co_consts)
        )
        pipeline.passes = [
            (LeanLowering if step is NativeLowering else step, purpose)
            for step, purpose in pipeline.passes
            if not (is_plain and step.__name__ in _NEEDLESS_PASSES)
        ]
        pipeline.finalize()
        return [pipeline]


class _HelperCompiler(_SharingCompiler):
    def compile_extra(self, function: Any) -> Any:
        # A function with an objmode block goes on through `compile_ir`, and gets machine code.
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_cfunc_wrapper = True
        return super().compile_extra(function)


class _HelperFinder(event.Listener):
    """Hands the helpers, with those of numba and PyTensor, to `_HelperCompiler`."""

    def on_start(self, started: event.Event) -> None:
        function = started.data["dispatcher"]
        options = getattr(function, "targetoptions", {})  # an objmode block has none
        # Users' code, which checks bounds, may need an environment: to print, for one.
        if not options.get("no_cpython_wrapper") or options.get("boundscheck"):
            return
        is_known = _package(function.py_func) in ("numba", "pytensor", "pymc_bnp")
        prints = "print" in function.py_func.__code__.co_names
        if is_known and not prints and function._compiler.pipeline_class is Compiler:
            function._compiler.pipeline_class, function._cache = _HelperCompiler, NullCache()

    def on_end(self, ended: event.Event) -> None:
        pass


class EntryCompiler(_SharingCompiler):
    """A ``pipeline_class`` for numba."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _EntryLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with event.install_listener("numba:compile", _HelperFinder()), collector_paused():
            return super().compile_extra(function)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Compiling makes so many objects that looking for garbage takes an eighth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
