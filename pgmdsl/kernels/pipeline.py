"""numba optimises each helper and makes machine code of it, and does both again in every function that calls it.

Here that is done once, for the whole kernel. A numba without the overridden method compiles as usual.
"""

from collections.abc import Callable
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_UNBUILT = "available_externally"  # LLVM links and inlines such a function, but makes no machine code of it.


class _HelperLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        for function in self.get_defined_functions():
            function.linkage = _UNBUILT


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        for function in self.get_defined_functions():
            if function.linkage.name == _UNBUILT:
                function.linkage = "internal"
        super()._optimize_final_module()


class OptimisingOnce(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        library = _HelperLibrary if self.state.flags.no_cpython_wrapper else _KernelLibrary
        self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
