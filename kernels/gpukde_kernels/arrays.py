"""The types of arrays. Passing an `Array` where a `Host` is wanted is a type error."""

from typing import Any

import numpy as np

Host = np.ndarray[Any, Any]  # always a NumPy array


class OnDevice:
    """Stands for a CuPy array in annotations. It has NumPy's interface, but is no NumPy array."""

    def __getattr__(self, name: str) -> Any: ...

    __len__: Any
    __iter__: Any
    __getitem__: Any
    __setitem__: Any
    __add__: Any
    __radd__: Any
    __iadd__: Any
    __sub__: Any
    __rsub__: Any
    __isub__: Any
    __mul__: Any
    __rmul__: Any
    __imul__: Any
    __truediv__: Any
    __rtruediv__: Any
    __itruediv__: Any
    __floordiv__: Any
    __mod__: Any
    __pow__: Any
    __rpow__: Any
    __matmul__: Any
    __rmatmul__: Any
    __and__: Any
    __rand__: Any
    __or__: Any
    __ror__: Any
    __xor__: Any
    __lshift__: Any
    __rshift__: Any
    __lt__: Any
    __le__: Any
    __gt__: Any
    __ge__: Any
    __eq__: Any
    __ne__: Any
    __neg__: Any
    __abs__: Any
    __invert__: Any
    __float__: Any
    __int__: Any


# Where a back end computes: a NumPy or a CuPy array, or a number that is broadcast. Any value may
# be given as one, but it must be used as if it were on a device.
Array = OnDevice | Any
