"""Numba's compiler, less the work that our kernels do not need. Like `hooks`, this rests on private API.

Where a method that is overridden here is gone, Numba does that step in its own, slower way.
"""

import gc
from typing import Any

from llvmlite import binding, ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# So a kernel can have no `with` block, inner function, comprehension or `literal_unroll`.
IDLE_PASSES = (
    "WithLifting",
    "InlineClosureLikes",
    "MakeFunctionToJitFunction",
    "LiteralUnroll",
    "NopythonRewrites",
    "AnnotateTypes",  # Take this out to use `inspect_types`.
)


class KernelCompiler(Compiler):
    def define_pipelines(self) -> Any:
        state = self.state
        library = _PartLibrary if getattr(state.flags, "no_cpython_wrapper", False) else _EntryLibrary
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipelines = super().define_pipelines()
        for pipeline in pipelines:
            pipeline.passes = [step for step in pipeline.passes if step[0].__name__ not in IDLE_PASSES]
            pipeline.finalize()
        return pipelines

    def compile_extra(self, func: Any) -> Any:
        was_collecting = gc.isenabled()
        gc.disable()  # Compiling makes many objects and little garbage.
        try:
            return super().compile_extra(func)
        finally:
            if was_collecting:
                gc.enable()


class _EntryLibrary(JITCodeLibrary):
    """The code of a kernel that Python calls. What unpacks its arguments is long, and not worth optimising."""

    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(ir_module)


class _PartLibrary(JITCodeLibrary):
    """The code of a function that only kernels call, each of which optimises and assembles its own copy.

    So the code is kept only for linking, and the engine gets just the variables that Numba sets afterwards.
    """

    def _optimize_final_module(self) -> None:
        code, stub = self._final_module, self.create_ir_module(self.name)  # type: ignore[has-type]
        for function in code.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"
        for variable in code.global_variables:
            if variable.name.startswith("_ZN08NumbaEnv"):
                slot = ir.GlobalVariable(stub, ir.IntType(8).as_pointer(), variable.name)
                slot.linkage, slot.initializer = "common", slot.value_type(None)
        self._shared_module, self._final_module = code, binding.parse_assembly(str(stub))
