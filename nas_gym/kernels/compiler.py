"""Numba's compiler, without the steps that our kernels do not need. That saves a quarter.

It uses private parts of Numba, as the cache in `jit` does.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Numba optimises each function before it optimises the whole module, which does it again."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _InnerLibrary(_KernelLibrary):
    """An inner function is optimised, and made machine code, as a part of each kernel that calls
    it. Numba would also do both for the function alone, which nothing ever calls."""

    _final_module: Any

    def _optimize_final_module(self) -> None:
        return

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # It is kept from now on.
        # All that Numba still needs is the variable in which it notes the function's environment.
        names = (variable.name for variable in self._final_module.global_variables)
        variables = (f'@"{name}" = common global i64 0' for name in names if "NumbaEnv" in name)
        self._final_module = llvm.parse_assembly("\n".join(variables))
        super()._finalize_final_module()


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    _library_class = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        library = self._library_class(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        return super().compile_extra(function)


class InnerCompiler(KernelCompiler):
    _library_class = _InnerLibrary
