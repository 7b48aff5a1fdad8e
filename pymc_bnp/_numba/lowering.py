"""Turn numba's typed code into LLVM's with less counting of references.

Counting makes up a quarter of the instructions that numba writes, in Python, for LLVM to sift. What
survives the sifting is atomic, and slows the samplers' small calls.
"""

from collections import Counter
from functools import cache
from typing import Any

from numba import types
from numba.core import ir
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.runtime.context import NRTContext
from numba.core.typed_passes import NativeLowering


@cache
def _is_counted(model: Any) -> bool:
    return model.contains_nrt_meminfo()


class _Counting(NRTContext):
    def get_meminfos(self, builder: Any, kind: Any, value: Any) -> list[Any]:
        """Numba would read every field, down to each stride of an array."""
        models = self._context.data_model_manager
        if models[kind].has_nrt_meminfo():
            return super().get_meminfos(builder, kind, value)
        return [
            found
            for member, read in models[kind].traverse(builder)
            if _is_counted(models[member])
            for found in self.get_meminfos(builder, member, read(value))
        ]


class _Lower(Lower):
    """The caller keeps an argument alive, so it and its fields need no variable and no count."""

    def init(self) -> None:
        super().init()
        self.context.nrt = _Counting(self.context, self.context.enable_nrt)
        self._paths: dict[str, tuple[int, ...]] = {}
        assignments = [
            each for block in self.blocks.values() for each in block.find_insts(ir.Assign)
        ]
        times = Counter(each.target.name for each in assignments)
        times.update(
            each.value.name for b in self.blocks.values() for each in b.find_insts(ir.Return)
        )
        for each in assignments if self.generator_info is None else ():
            if times[each.target.name] == 1 and (path := self._path_to(each)):
                self._paths[each.target.name] = path
        for block in self.blocks.values():
            block.body = [each for each in block.body if self._is_needed(each)]

    def _path_to(self, assignment: Any) -> tuple[int, ...]:
        """Return the position of an argument, and then those of the fields within it."""
        value, kind = assignment.value, self.typeof(assignment.target.name)
        if isinstance(value, ir.Arg) and self.fndesc.argtypes[value.index] == kind:
            return (value.index,)
        if isinstance(value, ir.Expr) and value.op == "getattr" and value.value.name in self._paths:
            whole = self.typeof(value.value.name)
            if isinstance(whole, types.BaseNamedTuple) and value.attr in whole.fields:
                position = whole.fields.index(value.attr)
                return (*self._paths[value.value.name], position) * (whole[position] == kind)
        if isinstance(value, ir.Var) and self.typeof(value.name) == kind:
            return self._paths.get(value.name, ())
        return ()

    def _is_needed(self, statement: Any) -> bool:
        if isinstance(statement, ir.Del):
            model = self.context.data_model_manager[self.typeof(statement.value)]
            return statement.value not in self._paths and _is_counted(model)
        return not (isinstance(statement, ir.Assign) and statement.target.name in self._paths)

    def loadvar(self, name: str) -> Any:
        if name not in self._paths:
            return super().loadvar(name)
        position, *fields = self._paths[name]
        argument = self.fnargs[position]
        return self.builder.extract_value(argument, fields) if fields else argument


@register_pass(mutates_CFG=True, analysis_only=False)
class LeanLowering(NativeLowering):
    _name = "pymc_bnp_lowering"
    lowering_class = _Lower
