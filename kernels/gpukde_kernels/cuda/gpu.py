"""The current device: its limits, and moving arrays to and from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple, cast
from weakref import WeakValueDictionary

import cupy
import numpy as np

from ..rows import Array, Host

RESERVED_BYTES = 1024  # of shared memory, which the linker books for itself on some cards
PLAIN_SHARED_BYTES = 48 * 1024 - RESERVED_BYTES  # what a block may have without opting in
UPLOAD_BYTES = 1 << 26  # CuPy stages each upload in a pinned copy of the same size
OUT_OF_MEMORY = ("cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY")

# Views of other libraries' memory. Those libraries do not know our stream, and may reuse the memory
# as soon as a view is gone or a call returns. So a scope keeps its views, and drains the stream.
_borrowed: WeakValueDictionary[int, Array] = WeakValueDictionary()
_kept: ContextVar[list[Array]] = ContextVar("kept")


class Limits(NamedTuple):
    arch: tuple[int, int]
    processors: int
    resident_threads: int  # on all processors together
    block_threads: int
    shared_bytes: int  # per block, after opting in


def limits() -> Limits:
    return _limits_of(cupy.cuda.runtime.getDevice())


@cache
def _limits_of(number: int) -> Limits:
    card = cupy.cuda.Device(number)
    arch, attributes = divmod(int(card.compute_capability), 10), card.attributes
    processors = attributes["MultiProcessorCount"]
    return Limits(
        arch,
        processors,
        processors * attributes["MaxThreadsPerMultiProcessor"],
        attributes["MaxThreadsPerBlock"],
        max(attributes["MaxSharedMemoryPerBlockOptin"] - RESERVED_BYTES, PLAIN_SHARED_BYTES),
    )


def _device_of(array: Any) -> int | None:
    if isinstance(array, cupy.ndarray):
        return array.device.id
    if hasattr(array, "__dlpack_device__"):
        kind, number = array.__dlpack_device__()
        return int(number) if kind in (2, 13) else None  # DLPack's CUDA and CUDA-managed memory
    if (interface := getattr(array, "__cuda_array_interface__", None)) is None:
        return None
    address, runtime = interface["data"][0], cupy.cuda.runtime  # an empty array's address is 0
    return runtime.pointerGetAttributes(address).device if address else runtime.getDevice()


@contextmanager
def scope(like: Any) -> Iterator[None]:
    with cupy.cuda.Device(_device_of(like)) as card:
        token = _kept.set([])
        try:
            yield
        except (cupy.cuda.memory.OutOfMemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and not str(error).startswith(OUT_OF_MEMORY):
                raise
            raise MemoryError(
                f"GPU {card.id} is out of memory ({error}). Free some, ask for a smaller size or a "
                "larger tol, pass the samples as a NumPy array to have them streamed, or pass "
                "backend='cpu'."
            ) from error
        finally:
            try:
                if _borrowed:
                    cupy.cuda.get_current_stream().synchronize()
            finally:
                _kept.reset(token)


def _borrow(array: Any) -> Array:
    """By either protocol, CuPy sees to it that the array's pending writes come first."""
    view = cupy.from_dlpack(array) if hasattr(array, "__dlpack__") else cupy.asarray(array)
    _borrowed[id(view)] = view
    _kept.get([]).append(view)
    return view


def asarray(array: Any) -> Array:
    """On the current device, and in place if it is there already."""
    number = _device_of(array)
    if number == cupy.cuda.runtime.getDevice():
        return array if isinstance(array, cupy.ndarray) else _borrow(array)
    if number is not None:
        # By way of the host: a direct copy would not wait for the other card's stream.
        with cupy.cuda.Device(number):
            array = asarray(array).get()
    array = np.asarray(array)
    dtype = np.dtype(float) if array.dtype == np.longdouble else array.dtype.newbyteorder("=")
    if array.nbytes <= UPLOAD_BYTES:
        return cupy.asarray(array.astype(dtype, order="C", copy=False))
    result = cupy.empty(array.shape, dtype)
    step = max(1, len(array) * UPLOAD_BYTES // array.nbytes)
    for start in range(0, len(array), step):
        result[start : start + step].set(np.ascontiguousarray(array[start : start + step], dtype))
    return result


def to_host(array: Array) -> Host:
    return array.get() if isinstance(array, cupy.ndarray) else cast(Host, array)


def upload(*arrays: Host) -> list[Array]:
    """Flat device copies of these float64 and int64 arrays, made in one transfer."""
    whole = asarray(np.concatenate([array.ravel().view(np.int64) for array in arrays]))
    ends = np.cumsum([array.size for array in arrays]).tolist()
    return [whole[end - a.size : end].view(a.dtype) for a, end in zip(arrays, ends, strict=True)]
