"""A strict stand-in for CuPy's arrays and functions.

NumPy does the work. The installed CuPy says which names and keywords exist. As there, host arrays
do not mix with device arrays, nothing converts by itself, and reductions give 0-d arrays.
"""

import inspect
import operator
from functools import cache, partial
from types import ModuleType, SimpleNamespace
from weakref import WeakValueDictionary

import cupy as real_cupy
import numpy as np

from .card import card

VIEWS = {"ravel", "reshape", "squeeze", "swapaxes", "transpose", "view"}
UPLOADS = {"array", "asarray", "asanyarray"}
# These take no array first. All others need a device array there, or a sequence of them.
CREATORS = {"arange", "empty", "eye", "full", "identity", "indices", "linspace", "ones", "zeros"}
OF_SEQUENCES = {"column_stack", "concatenate", "dstack", "hstack", "ravel_multi_index", "stack"}
OF_SEQUENCES |= {"vstack", "einsum"}
ON_HOST = {"broadcast_shapes", "can_cast", "isscalar", "issubdtype", "ndim", "result_type", "shape"}
# Their results' sizes or checks depend on the data, so the host must wait.
WAITING = {"argwhere", "bincount", "compress", "flatnonzero", "nonzero", "unique"}
UFUNC_METHODS = {
    "at": {"add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"},
    "reduce": {"add", "multiply", "maximum", "minimum"},
    "accumulate": {"add", "multiply"},
    "reduceat": {"add"},
}
# Memory whose address was asked for, so that a kernel may use it for as long as it lives.
exposed = WeakValueDictionary()


class ndarray:
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, data, device=None):
        if data.dtype.kind not in "biufc" or not data.dtype.isnative or data.dtype == np.longdouble:
            raise ValueError(f"Unsupported dtype {data.dtype}")
        if data.base is None and data.nbytes > card.largest_allocation:
            raise real_cupy.cuda.memory.OutOfMemoryError(data.nbytes, 0)
        self._data = data
        self.device = SimpleNamespace(id=card.current.device if device is None else device)

    def checked(self):
        if self.device.id != card.current.device:
            raise ValueError("the array is not on the current device")
        return self._data

    @property
    def data(self):
        owner = self._data.base if isinstance(self._data.base, np.ndarray) else self._data
        if self._data.size:
            exposed[self.device.id, np.lib.array_utils.byte_bounds(self._data)] = owner
        return SimpleNamespace(ptr=self._data.ctypes.data)

    def get(self):
        card.waits += 1
        return self._data.copy()

    def set(self, arr, stream=None):
        same = arr.dtype == self.dtype and arr.shape == self.shape
        if not (isinstance(arr, np.ndarray) and same and self.flags.c_contiguous):
            raise TypeError("set needs a NumPy array of the same type and shape")
        copy = partial(np.copyto, self.checked(), arr)
        copy() if stream is None else stream.queue.append(copy)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        return getattr(Ufunc(ufunc), method)(*args, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        path = function.__module__.split(".")[1:2]
        real = getattr(real_cupy, path[0], None) if path else real_cupy
        if not hasattr(real, function.__name__):
            return NotImplemented
        return _call_function(getattr(real, function.__name__), function, *args, **kwargs)

    def __dlpack_device__(self):
        return 2, self.device.id

    def __dlpack__(self, **options):
        return self

    @property
    def __cuda_array_interface__(self):
        return {"data": (self.data.ptr, False), "array": self}

    def __reduce__(self):
        return ndarray, (self.get(),)

    def __repr__(self):
        return f"device {self._data!r}"

    def __format__(self, spec):
        return format(self.get(), spec)

    def __len__(self):
        return len(self._data)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key):
        return self._view(self._data[_index(key)])

    def __setitem__(self, key, value):
        if isinstance(value, list | tuple):
            raise TypeError(f"Unsupported type {type(value)}")
        self.checked()[_index(key)] = _unwrap(value)

    def _view(self, data):
        """It stays on this array's device, and keeps the first array alive, as in CuPy."""
        if isinstance(data, np.ndarray) and data.size and not np.may_share_memory(data, self._data):
            self.checked()  # a copy is a launch
            return _wrap(data)
        view = _wrap(data, self.device.id)
        view._base = vars(self).get("_base", self)
        return view

    def __getattr__(self, name):
        if name.startswith("_") or not hasattr(real_cupy.ndarray, name):
            raise AttributeError(f"CuPy's arrays have no attribute {name!r}")
        found = getattr(self._data, name)
        if name in ("item", "tolist", "tobytes"):
            return getattr(self.get(), name)
        if name in VIEWS:
            return lambda *args, **kwargs: self._view(found(*args, **kwargs))
        if callable(found):
            self.checked()
            return partial(_call, name, getattr(real_cupy.ndarray, name), found)
        return self._view(found) if isinstance(found, np.ndarray) else found


def _index(key):
    """Unlike operands, indexes may be host arrays."""
    if isinstance(key, tuple):
        return tuple(map(_index, key))
    if isinstance(key, ndarray):
        card.waits += key.dtype == bool
        return key.checked()
    return key


def _unwrap(value):
    if isinstance(value, ndarray):
        return value.checked()
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}")
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_unwrap, value))
    return value


def _wrap(value, device=None):
    if isinstance(value, np.ndarray | np.generic):
        return ndarray(np.asarray(value), device)
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_wrap(v, device) for v in value)
    return value


@cache
def _keywords(real):
    """The names that CuPy's function accepts, or None if that cannot be told."""
    try:
        parameters = inspect.signature(real).parameters.values()
    except (TypeError, ValueError):
        return None
    return (
        None if any(p.kind == p.VAR_KEYWORD for p in parameters) else {p.name for p in parameters}
    )


def _call(name, real, function, /, *args, **kwargs):
    known = _keywords(real)
    for keyword in kwargs:
        if keyword in ("where", "initial") or (known is not None and keyword not in known):
            raise TypeError(f"CuPy's {name} takes no {keyword!r}")
    card.waits += name in WAITING or (name == "where" and len(args) == 1)
    card.waits += name == "repeat" and any(isinstance(a, ndarray) for a in args[-1:])
    with np.errstate(all="ignore"):
        result = function(*_unwrap(args), **{key: _unwrap(v) for key, v in kwargs.items()})
    if name in ("empty", "empty_like"):
        result.fill(np.nan if result.dtype.kind == "f" else 111)
    if name == "bincount" and not args[0].size:
        result = result.astype(np.intp)  # even with weights
    return _wrap(np.intp(result) if name == "count_nonzero" else result)


def _call_function(real, function, /, *args, **kwargs):
    name = function.__name__
    if name in ON_HOST:
        return function(*(a._data if isinstance(a, ndarray) else a for a in args), **kwargs)
    if name in UPLOADS:
        return _upload(name, *args, **kwargs)
    if name not in CREATORS | OF_SEQUENCES and args and not isinstance(args[0], ndarray):
        raise TypeError(f"CuPy's {name} needs a device array, not {type(args[0])}")
    if name == "searchsorted" and not isinstance(args[1], ndarray | int | float):
        raise NotImplementedError("Only python scalars or ndarrays are supported for v")
    if name in ("where", "clip", "interp", "isin"):
        _refuse_lists(args)
    return _call(name, real, function, *args, **kwargs)


def _upload(name, source, *args, **kwargs):
    if not isinstance(source, ndarray) and hasattr(source, "__cuda_array_interface__"):
        source = source.__cuda_array_interface__["array"]
    if isinstance(source, ndarray):
        return _wrap(getattr(np, name)(source.checked(), *args, **kwargs))
    source = source if isinstance(source, np.ndarray) else _index(source)
    if isinstance(source, list) and source and isinstance(source[0], ndarray):
        source = _unwrap(source)
    return _wrap(np.array(source, *args, **kwargs))


def _refuse_lists(operands):
    for operand in operands:
        if isinstance(operand, list | tuple):
            raise TypeError(f"Unsupported type {type(operand)}")


class Ufunc:
    def __init__(self, ufunc):
        self.ufunc, self.name = ufunc, ufunc.__name__
        if not hasattr(real_cupy, self.name):
            raise TypeError(f"CuPy has no {self.name}")

    def __call__(self, *args, **kwargs):
        _refuse_lists(args)
        return _call(self.name, None, self.ufunc, *args, **kwargs)

    def __getattr__(self, method):
        if method != "outer" and self.name not in UFUNC_METHODS.get(method, ()):
            raise NotImplementedError(f"CuPy has no {self.name}.{method}")
        return partial(_call, method, None, getattr(self.ufunc, method))


class Namespace(ModuleType):
    """`cupy`, or one of its submodules."""

    def __init__(self, real, numpy, **extras):
        super().__init__(real.__name__)
        vars(self).update(extras, _real=real, _numpy=numpy, ndarray=ndarray)

    def asnumpy(self, array):
        return array.get() if isinstance(array, ndarray) else np.asarray(array)

    def from_dlpack(self, array):
        if array.__dlpack_device__() != (2, card.current.device):
            raise BufferError("the array is not on the current device")
        return _wrap(array.__dlpack__(stream=1)._data)

    def __getattr__(self, name):
        real, found = getattr(self._real, name), getattr(self._numpy, name)
        if isinstance(found, np.ufunc):
            return Ufunc(found)
        if isinstance(found, ModuleType):
            return Namespace(real, found)
        if callable(found) and not isinstance(found, type):
            return partial(_call_function, real, found)
        return found


def _operator(name):
    def apply(self, *others):
        _refuse_lists(others)
        if any(not isinstance(o, ndarray | np.ndarray | np.generic | int | float) for o in others):
            return NotImplemented
        result = _call(name, None, getattr(self.checked(), name), *others)
        return self if name in IN_PLACE else result

    return apply


ARITHMETIC = "add sub mul truediv floordiv mod pow lshift rshift and or xor matmul divmod".split()  # noqa: SIM905
IN_PLACE = {f"__i{name}__" for name in ARITHMETIC}
OTHERS = ["lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"]
for _name in {f"__{r}{n}__" for n in ARITHMETIC + OTHERS for r in ("", "r")} | IN_PLACE:
    if hasattr(real_cupy.ndarray, _name):
        setattr(ndarray, _name, _operator(_name))
for _name, _convert in (("__bool__", operator.truth), ("__int__", int), ("__float__", float)):
    setattr(ndarray, _name, lambda self, convert=_convert: convert(self.get()))
