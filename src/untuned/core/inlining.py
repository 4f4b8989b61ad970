"""Skips the optimisation and code generation of kernels, which only ever run inlined in a loop.

Numba would optimise each level of nested parts together with everything below it, and so compile
the innermost several times over.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typed_passes import NativeLowering

from untuned.core.indexing import ForwardIndexing


class _UnoptimizedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A kernel's code, linked with that of its callees and left for its caller to finish."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        return self  # asked only to `set_env`

    def set_env(self, name: str, environment: Any) -> None:
        """Code that touches no Python object has no use for an environment."""


class InlineOnly(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (ForwardIndexing if step is NativeLowering else step, stream_id)
            for step, stream_id in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _UnoptimizedLibrary(
            self.state.targetctx.codegen(), function.__qualname__
        )
        return super().compile_extra(function)
