"""The current device: its limits, and moving arrays to and from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import cupy
import numpy as np

from ..rows import Array, Host

RESERVED_BYTES = 1024  # of shared memory, which the linker books for itself on some cards
PLAIN_SHARED_BYTES = 48 * 1024 - RESERVED_BYTES  # what a block may have without opting in
UPLOAD_BYTES = 1 << 26  # CuPy stages each upload in a pinned copy of the same size
OUT_OF_MEMORY = ("cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY")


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
    kind, number = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (1, 0)
    return int(number) if kind in (2, 13) else None  # DLPack's CUDA and CUDA-managed memory


@contextmanager
def scope(like: Any) -> Iterator[None]:
    number = _device_of(like)
    with cupy.cuda.Device(number) as card:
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
        if number is not None and not isinstance(like, cupy.ndarray):
            # Its library does not know our stream, and may reuse the memory once we return.
            cupy.cuda.get_current_stream().synchronize()


def asarray(array: Any) -> Array:
    if isinstance(array, cupy.ndarray):
        return array
    if _device_of(array) is not None:
        # CuPy hands its stream to the producer, which makes it wait for the pending writes.
        return cupy.from_dlpack(array.detach() if getattr(array, "requires_grad", False) else array)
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
    return array.get() if isinstance(array, cupy.ndarray) else array


def upload(*arrays: Host) -> list[Array]:
    """Flat device copies of these float64 and int64 arrays, made in one transfer."""
    whole = asarray(np.concatenate([array.ravel().view(np.int64) for array in arrays]))
    ends = np.cumsum([array.size for array in arrays]).tolist()
    return [whole[end - a.size : end].view(a.dtype) for a, end in zip(arrays, ends, strict=True)]
