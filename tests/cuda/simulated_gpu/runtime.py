"""The parts of `cupy.cuda` that the back end uses, and launches, checked as the driver would."""

import threading
from types import SimpleNamespace

import numpy as np

from . import compiler, fibers
from .arrays import ndarray, real_cupy
from .card import ATTRIBUTES, card

PLAIN_SHARED_BYTES = 48 * 1024
_variants = []
_busy = threading.Lock()


class KernelFault(RuntimeError):
    pass


def register(function, signature, most_threads, arch):
    """Stands in for the disk cache: the "path" is a place in `_variants`."""
    with _busy:
        _variants.append((function, signature, most_threads))
        return len(_variants) - 1


class RawModule:
    def __init__(self, *, path):
        self.variant = _variants[int(path)]

    def get_function(self, name):
        assert name == self.variant[0].__name__
        return RawKernel(*self.variant)


class RawKernel:
    def __init__(self, function, signature, most_threads):
        self.function, self.signature, self.most_threads = function, signature, most_threads
        self.max_dynamic_shared_size_bytes = PLAIN_SHARED_BYTES
        self.device = card.current.device

    def __call__(self, grid, block, args, *, shared_mem=0):
        (blocks,), (threads,), limits = grid, block, ATTRIBUTES[card.current.device]
        allowed = self.max_dynamic_shared_size_bytes
        legal = {
            "device": self.device == card.current.device,
            "grid size": 0 < blocks < 2**31,
            "block size": 0 < threads <= min(self.most_threads, limits["MaxThreadsPerBlock"]),
            "shared memory": 0 <= shared_mem <= allowed <= limits["MaxSharedMemoryPerBlockOptin"],
        }
        for what, fine in legal.items():
            if not fine:
                raise KernelFault(f"{self.function.__name__}: illegal {what}")
        words = b"".join(map(_as_words, args))
        card.launches.append((self.function.__name__, self.signature, self.most_threads))
        if card.dry:
            return
        with _busy:
            entry = compiler.entry_point(self.function, self.signature)
            fibers.arguments[: len(words) // 8] = np.frombuffer(words, np.int64)
            fault = fibers.run(entry.address, blocks, threads, shared_mem)
            card.global_adds += int(fibers.state[fibers.Slot.GLOBAL_ADDS])
            card.shared_adds += int(fibers.state[fibers.Slot.SHARED_ADDS])
        if fault:
            raise KernelFault(f"{self.function.__name__}: {fault}")


def _as_words(argument):
    if isinstance(argument, ndarray):
        return np.array([argument.checked().ctypes.data, argument.size], np.int64).tobytes()
    if isinstance(argument, np.generic):
        return argument.tobytes().ljust(8, b"\0")
    raise TypeError(f"Unsupported type {type(argument)}")


class Stream:
    """Work on the current stream is done at once. On any other, it is done as late as allowed."""

    def __init__(self, non_blocking=False):
        self.queue = []

    def record(self):
        return Event(self, len(self.queue))

    def wait_event(self, event):
        event.complete()

    def synchronize(self):
        self.record().synchronize()


class Event:
    def __init__(self, stream, position):
        self.stream, self.position = stream, position

    def complete(self):
        for number, work in enumerate(self.stream.queue[: self.position]):
            if work is not None:
                work()
                self.stream.queue[number] = None

    def synchronize(self):
        card.waits += 1
        self.complete()


class Device:
    compute_capability = "90"

    def __init__(self, device=None):
        self.id = card.current.device if device is None else device
        self.attributes = ATTRIBUTES[self.id]

    def __enter__(self):
        self.before, card.current.device = card.current.device, self.id
        return self

    def __exit__(self, *error):
        card.current.device = self.before


_current_stream = Stream()
cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    get_current_stream=lambda: _current_stream,
    alloc_pinned_memory=bytearray,
    memory=SimpleNamespace(OutOfMemoryError=real_cupy.cuda.memory.OutOfMemoryError),
    runtime=SimpleNamespace(
        getDevice=lambda: card.current.device,
        setDevice=lambda device: setattr(card.current, "device", device),
        getDeviceCount=lambda: len(ATTRIBUTES),
    ),
)
