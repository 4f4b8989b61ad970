"""Loops: the functions through which Python enters compiled code."""

import functools
import hashlib
import logging
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numba
import numpy as np
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from untuned.core import cache
from untuned.core.parts import is_built_in, kernel
from untuned.core.pinning import create_unpinner, list_part_classes, pin


class Loop[Result]:
    """Decorates a function of parts, arrays and numbers that returns numbers or nothing.

    It compiles at its first call with each type of state tree, and runs without the GIL. The
    result is kept on disk unless a user's code is in it, whose edits we could not notice.
    """

    def __init__(self, function: Callable[..., Result]) -> None:
        self.function = kernel(function)
        self.__doc__ = function.__doc__
        self._compiled: dict[Hashable, CompileResult] = {}

    def __call__(self, *arguments: Any) -> Result:
        return self.bind(*arguments)()

    def bind(self, *arguments: Any) -> Callable[[], Result]:
        """Fix the arguments, leaving a call that costs the same however many arrays they hold."""
        pinned = pin(arguments)
        if pinned.layout not in self._compiled:
            with global_compiler_lock:
                self._compiled[pinned.layout] = self._load_or_compile(pinned.layout)
        entry = self._compiled[pinned.layout].entry_point
        call = functools.partial(entry, pinned.words.buffer_info()[0])
        vars(call)["keeps_alive"] = pinned
        return call

    def _load_or_compile(self, layout: Hashable) -> CompileResult:
        context = cpu_target.target_context
        definitions = {self.function, *list_part_classes(layout)}
        identity = self.function.__module__, layout, cache.PACKAGE, context.codegen().magic_tuple()
        versions = sys.version, numba.__version__, np.__version__, numba.config.BOUNDSCHECK
        digest = hashlib.sha256(repr((identity, versions)).encode()).hexdigest()
        name = f"{self.function.__name__}_{digest[:24]}"
        if not all(map(is_built_in, definitions)):
            return self._compile(name, layout)
        sources = cache.hash_sources(definition.__module__ for definition in definitions)
        if stored := cache.read_entry(name, sources):
            rtsys.initialize(context)
            return CompileResult._rebuild(context, *stored)
        compiled = self._compile(name, layout)
        if not compiled.library.has_dynamic_globals:
            # Callees touch no Python object, and their environments would only cost imports.
            cache.write_entry(name, sources, (*compiled._reduce()[:-1], ()))
        return compiled

    def _compile(self, name: str, layout: Hashable) -> CompileResult:
        logging.getLogger("untuned").info("Compiling for this machine; later runs start at once.")
        function, unpin = self.function, create_unpinner(layout)

        def enter(address: int) -> Result:
            return function(*unpin(address))

        enter.__qualname__ = name
        dispatcher = numba.njit(enter, nogil=True, no_cfunc_wrapper=True, _nrt=False)
        dispatcher.compile((numba.int64,))
        return dispatcher.overloads[(numba.int64,)]
