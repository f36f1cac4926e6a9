"""A kernel's arguments, as types for the compiler and as a flat list for the driver.

A signature has an entry per argument: a type's name, with `*` before it for a device array, or
`(class, signature)` for a tuple. Each signature is a variant, compiled on its own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Signature = tuple[Any, ...]


def describe(arguments: tuple[Any, ...], flat: list[Any]) -> Signature:
    """The signature of `arguments`. Their scalars and arrays are appended to `flat`."""
    signature: list[Any] = []
    for argument in arguments:
        if isinstance(argument, tuple):
            signature.append((type(argument), describe(argument, flat)))
        elif isinstance(argument, int | float | np.integer | np.float32):
            wide = np.float64 if isinstance(argument, float) else np.int64
            narrow = isinstance(argument, np.float32 | np.uint32)  # the two that keep their width
            flat.append(argument if narrow else wide(argument))
            signature.append(flat[-1].dtype.name)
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
