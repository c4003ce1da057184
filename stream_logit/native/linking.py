"""Compiling a kernel and all its subroutines to machine code in one go.

Numba by itself optimizes every function and makes machine code of it, and does so again within
each of its callers. Here a subroutine stays as LLVM's plain code until a kernel links it in.
"""

import functools
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _SubroutineLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def finalize(self) -> None:
        for library in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        self._finalized = True


class _KernelLibrary(_SubroutineLibrary):
    def finalize(self) -> None:
        module = self._final_module
        exported = {part.name for part in _definitions(module)}
        super().finalize()
        # What is private has no symbol for other code to bind to, and is dropped if unused.
        for part in _definitions(module):
            if part.name not in exported:
                part.linkage = llvm.Linkage.private
        builder = self.codegen._pass_builder(opt=2)
        builder.getModulePassManager().run(module, builder)
        self._finalize_final_module()

    def _get_module_for_linking(self) -> Any:
        """Only its names, which are quick to load from the cache. No kernel calls another."""
        parts = _definitions(self._final_module)
        names = (part.name for part in parts if part.linkage != llvm.Linkage.private)
        return llvm.parse_assembly("\n".join(f'@"{name}" = global i8 0' for name in names))


def _definitions(module: Any) -> list[Any]:
    return [x for x in (*module.functions, *module.global_variables) if not x.is_declaration]


class KernelCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class _SubroutineCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _SubroutineLibrary(self.state.targetctx.codegen(), "subroutine")
        self.state.flags.no_compile = True
        return super().define_pipelines()


class _Dispatcher(CPUDispatcher):
    """A function that has no machine code of its own, and so no entry point."""

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """One version serves for all constant arguments."""
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)

    def add_overload(self, result: Any) -> None:
        self.targetctx.insert_user_function(result.fndesc, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result._replace(entry_point=result.fndesc)


class Subroutine:
    """Numba takes it for a dispatcher. That is slow to make, and only compiling needs it."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        self.py_func = function
        self.targetoptions = options | {"nopython": True, "no_cpython_wrapper": True}

    @functools.cached_property
    def _numba_type_(self) -> Any:
        self._dispatcher = _Dispatcher(self.py_func, {}, self.targetoptions, _SubroutineCompiler)
        return types.Dispatcher(self._dispatcher)

    def __call__(self, *_: Any) -> Any:
        raise TypeError(f"only a kernel can call {self.py_func.__name__}; see in_python")
