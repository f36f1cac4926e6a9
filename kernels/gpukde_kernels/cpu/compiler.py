"""How the loops are compiled. Full `fastmath` would delete the checks for NaN."""

from functools import partial
from typing import Any

import numba

from ..progress import aside
from .cache import LoopCache

Pointer = Any
# A tuple's length is a constant in compiled code, and part of its cache key.
Count = tuple[int, ...]


def _compiler(flags: set[str], **options: Any) -> Any:
    # The loops allocate nothing, so they do without reference counts.
    return numba.njit(fastmath=flags or False, error_model="numpy", _nrt=False, **options)


_CALLED_FROM_LOOPS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

step = _compiler({"contract"}, **_CALLED_FROM_LOOPS)
inlined = _compiler({"contract"}, forceinline=True, **_CALLED_FROM_LOOPS)
unfused = _compiler(set(), forceinline=True, **_CALLED_FROM_LOOPS)
summing = _compiler({"contract", "reassoc", "nsz"}, **_CALLED_FROM_LOOPS)


def entry(function: Any) -> Any:
    """A loop that Python calls, and no other loop does."""
    loop = _compiler({"contract"}, nogil=True, no_cfunc_wrapper=True)(function)
    loop._cache = LoopCache(function)
    # LLVM calls back into Python, where a Ctrl-C would be lost and leave the loop half made.
    loop.compile = partial(aside, loop.compile)
    return loop


def count(number: int) -> Count:
    return (0,) * number
