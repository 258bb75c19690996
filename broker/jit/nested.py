"""Compile a kernel that another calls only as a part of its caller.

numba would optimise it, turn it into machine code and wrap it for Python, and then do all that again for each caller
up the chain. That adds nearly half to the wait at the first run.
"""

import gc
from collections.abc import Callable
from functools import cached_property
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _Part(JITCodeLibrary):  # type: ignore[misc]
    """Code that callers copy as it is, and that gets no machine code of its own."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for copy, own in zip(self._shared_module.functions, self._final_module.functions, strict=True):
            if not own.is_declaration:
                copy.linkage, own.linkage = "linkonce_odr", "available_externally"


class _PartCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Part(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """What Python calls. Other kernels see a part in its place."""

    def compile(self, signature: Any) -> Any:
        """Compiling makes millions of objects, and looking for garbage among them would take a seventh of its time."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile(signature)
        finally:
            if was_collecting:
                gc.enable()

    @cached_property
    def _part(self) -> Any:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return CPUDispatcher(self.py_func, targetoptions=options, pipeline_class=_PartCompiler)

    @property
    def _numba_type_(self) -> Any:
        return self._part._numba_type_
