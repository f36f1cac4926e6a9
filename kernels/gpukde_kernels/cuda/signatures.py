"""A kernel's arguments, as types for the compiler and as a flat list for the driver.

A signature has an entry per argument: a type's name, with `*` before it for a device array, or
`(class, signature)` for a tuple. Each signature is a variant, compiled on its own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Signature = tuple[Any, ...]


# What a scalar is passed as. Only float32 and uint32 keep their width.
_PASSED: dict[type, type] = {
    **{np.dtype(code).type: np.int64 for code in np.typecodes["AllInteger"]},
    **{bool: np.int64, int: np.int64, float: np.float64},
    **{kind: kind for kind in (np.float64, np.float32, np.uint32)},
}


def describe(arguments: tuple[Any, ...], flat: list[Any]) -> Signature:
    """The signature of `arguments`. Their scalars and arrays are appended to `flat`."""
    signature: list[Any] = []
    for argument in arguments:
        if kind := _PASSED.get(type(argument)):
            signature.append(kind.__name__)
            flat.append(kind(argument))
        elif isinstance(argument, tuple):
            signature.append((type(argument), describe(argument, flat)))
        elif isinstance(argument, np.ndarray) or not argument.flags.c_contiguous:
            raise TypeError("a kernel takes only contiguous device arrays")
        else:
            signature.append("*" + argument.dtype.type.__name__)
            flat.append(argument)
    return tuple(signature)


def translate(signature: Signature, types: Any, pointer: Callable[[Any], Any]) -> list[Any]:
    """The signature in Numba's `types`."""
    result = []
    for entry in signature:
        if isinstance(entry, tuple):
            result.append(types.BaseTuple.from_types(translate(entry[1], types, pointer), entry[0]))
        elif entry.startswith("*"):
            result.append(pointer(getattr(types, entry[1:])))
        else:
            result.append(getattr(types, entry))
    return result
