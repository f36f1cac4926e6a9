"""The parts of `cupy.cuda` that the back end uses, and launches, checked as the driver would."""

import threading
from types import SimpleNamespace

import numpy as np
from numpy.lib.array_utils import byte_bounds

from . import machine, toolchain
from .arrays import exposed, ndarray, real_cupy
from .card import ATTRIBUTES, CAPABILITIES, card

PLAIN_SHARED_BYTES = 48 * 1024
PARAMETER_BYTES = 4096
_busy = threading.Lock()


class KernelFault(RuntimeError):
    pass


class RawModule:
    def __init__(self, *, path):
        self.path = path

    def get_function(self, name):
        return RawKernel(self.path, name)


class RawKernel:
    def __init__(self, path, name):
        self.path, self.name, self.device = path, name, card.current.device
        self.max_dynamic_shared_size_bytes = PLAIN_SHARED_BYTES

    def __call__(self, grid, block, args, *, shared_mem=0):
        (blocks,), (threads,), limits = grid, block, ATTRIBUTES[card.current.device]
        allowed = self.max_dynamic_shared_size_bytes
        self._require(self.device == card.current.device, "device")
        self._require(0 < blocks < 2**31, "grid size")
        self._require(0 < threads <= limits["MaxThreadsPerBlock"], "block size")
        self._require(
            0 <= shared_mem <= allowed <= limits["MaxSharedMemoryPerBlockOptin"], "shared memory"
        )
        self._require(8 * len(args) <= PARAMETER_BYTES, "number of arguments")
        values = [_by_value(argument) for argument in args]
        card.launches.append(self.name)
        if not card.dry:
            arrays = [byte_bounds(a.checked()) for a in args if isinstance(a, ndarray) and a.size]
            with _busy:
                self._run(blocks, threads, shared_mem, values, arrays)

    def _run(self, blocks, threads, shared_bytes, values, arrays):
        kernel = toolchain.load(self.path)
        program = kernel.program
        self._require(program.name == self.name, "name")
        self._require(threads <= program.most_threads, "block size")
        # The driver copies arguments by position and checks nothing.
        passed = [f"{'uf'[value.dtype.kind == 'f']}{8 * value.nbytes}" for value in values]
        self._require(passed == list(program.parameters.values()), "types of arguments")
        words = b"".join(value.tobytes().ljust(8, b"\xaa") for value in values)
        arrays += [bounds for (device, bounds) in list(exposed) if device == self.device]
        state, hits = machine.run(kernel, blocks, threads, shared_bytes, words, arrays)
        card.count(program, hits, state[machine.GLOBAL_ADDS], state[machine.SHARED_ADDS])
        if fault := state[machine.FAULT]:
            where = f"block {state[machine.BLOCK]}, thread {state[machine.THREAD]}"
            if fault != machine.DIVERGENT:
                where += f", `{program.statements[state[machine.STATEMENT]].text}`"
            raise KernelFault(f"{self.name}: {machine.FAULTS[fault]} ({where})")

    def _require(self, fine, what):
        if not fine:
            raise KernelFault(f"{self.name}: illegal {what}")


def _by_value(argument):
    if isinstance(argument, ndarray):
        return np.uint64(argument.checked().ctypes.data)
    if isinstance(argument, np.generic):
        return argument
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
    @property
    def compute_capability(self):
        return CAPABILITIES[self.id]

    def __init__(self, device=None):
        self.id = card.current.device if device is None else device
        self.attributes = ATTRIBUTES[self.id]

    def __enter__(self):
        self.before, card.current.device = card.current.device, self.id
        return self

    def __exit__(self, *error):
        card.current.device = self.before


def _pointer_attributes(address):
    devices = [device for device, (low, high) in list(exposed) if low <= address < high]
    return SimpleNamespace(device=devices[-1])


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
        pointerGetAttributes=_pointer_attributes,
        getDeviceCount=lambda: len(ATTRIBUTES),
    ),
)
