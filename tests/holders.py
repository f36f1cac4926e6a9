"""Small stand-ins for holders whose libraries the tests do without.

Each refuses what the real one refuses. They wrap a NumPy array or a device array.
"""

import numpy as np
import pandas as pd


class Tensor:
    """As `torch.Tensor`. Values of the type "bfloat16" are kept in a wider one."""

    def __init__(self, array, dtype=None, requires_grad=False):
        self.array, self.requires_grad = array, requires_grad
        self.dtype, self.shape = f"torch.{dtype or array.dtype}", array.shape

    def detach(self):
        return Tensor(self.array, self.dtype.removeprefix("torch."))

    def float(self):
        return Tensor(self.array, requires_grad=self.requires_grad)

    def _exported(self):
        if self.requires_grad:
            raise RuntimeError("Can't export a Tensor that requires grad")
        if self.dtype == "torch.bfloat16":
            raise TypeError("Got unsupported ScalarType BFloat16")
        return self.array

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self._exported(), dtype)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self._exported().__dlpack__(**options)


class Sharded:
    """As a `jax.Array` that is spread over several devices."""

    def __init__(self, array):
        self.array, self.dtype, self.shape = array, array.dtype, array.shape

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.array, dtype)

    def __dlpack_device__(self):
        raise BufferError("__dlpack__ only supported for unsharded arrays.")


class NumbaArray:
    """As Numba's device array, which has no DLPack."""

    def __init__(self, array):
        self.array = array

    @property
    def __cuda_array_interface__(self):
        return self.array.__cuda_array_interface__


class Cudf:
    """As cuDF's series, frames and indexes: pandas on a GPU, whose NaN here stands for a null."""

    def __init__(self, twin, put):
        self._twin, self._put = twin, put

    def _wrap(self, found):
        kinds = {pd.Series: CudfSeries, pd.DataFrame: CudfFrame, pd.Index: Cudf}
        own = next((own for kind, own in kinds.items() if isinstance(found, kind)), None)
        return found if own is None else own(found, self._put)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a host NumPy array is not allowed")

    def to_pandas(self):
        return self._twin

    def equals(self, other):
        return self._twin.equals(other._twin)

    def to_cupy(self, na_value):
        return self._put(self._twin.to_numpy(na_value=na_value))


class _CudfIndexed(Cudf):
    iloc = None
    ndim = property(lambda self: self._twin.ndim)
    shape = property(lambda self: self._twin.shape)
    axes = property(lambda self: [self._wrap(self._twin.index), *self._twin.axes[1:]])

    def take(self, places, axis):
        return self._wrap(self._twin.take(places, axis))


class CudfSeries(_CudfIndexed):
    name = property(lambda self: self._twin.name)
    dtype = property(lambda self: self._twin.dtype)
    hasnans = property(lambda self: self._twin.hasnans)

    def astype(self, dtype):
        return self._wrap(self._twin.astype(dtype))

    def factorize(self):
        codes, distinct = self._twin.factorize()
        return self._put(codes), self._wrap(distinct)

    @property
    def __cuda_array_interface__(self):
        if self.hasnans:
            raise ValueError("CuPy currently does not support masked arrays.")
        if not hasattr(self, "_array"):
            self._array = self._put(self._twin.to_numpy())
        return self._array.__cuda_array_interface__


class CudfFrame(_CudfIndexed):
    columns = property(lambda self: self._twin.columns)

    def items(self):
        return [(name, self[name]) for name in self.columns]

    def __getitem__(self, key):
        return self._wrap(self._twin[key])
