"""Compiled loops on disk.

Numba's own cache looks only at the file of the outermost function, so it would outlive an upgrade
of the others. It also raises where it cannot read or write.
"""

import pickle
import sys
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from .. import background, disk

_SOURCES = disk.sources_digest("cpu")
_TOOLCHAIN = sys.version, numba.__version__, llvmlite.__version__, np.__version__


class LoopCache(NullCache):
    """Stands where a dispatcher has its `numba.core.caching.FunctionCache`."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        content = disk.read(name := self._name(signature, context.codegen()))
        if content is None and background.without_waiting.get():
            if _SOURCES:
                background.send_for(self._function, signature, name)
            raise background.NotCompiled
        context.refresh()
        return None if content is None else CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        if _SOURCES and not result.library.has_dynamic_globals:  # addresses in this process
            disk.write(self._name(signature, result.codegen), dumps(result._reduce()))

    def _name(self, signature: Any, codegen: Any) -> str:
        types, processor = [str(kind) for kind in signature], codegen.magic_tuple()
        function = self._function.__module__.rpartition(".")[2] + "." + self._function.__name__
        return disk.file_name(function, _SOURCES, _TOOLCHAIN, processor, types)
