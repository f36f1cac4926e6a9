"""Launching kernels, on CuPy's current device and stream."""

import threading
from collections.abc import Callable
from typing import Any

import cupy

from .cache import cubin_path
from .compiler import block, blocks, device, thread, threads
from .gpu import PLAIN_SHARED_BYTES, limits
from .signatures import Signature, describe

WAVES = 4  # threads to start per resident one, so that early finishers find more work

Pointer = Any  # a contiguous device array, which a kernel sees as flat and of unknown length
Flag = tuple[int, ...]  # empty for no. A length is known when compiling, so the test is free.


def flag(value: bool) -> Flag:
    return (1,) * value


class Kernel:
    """A Python function run by every thread of a grid. Use it as a decorator."""

    def __init__(self, function: Callable[..., None], most_threads: int = 256) -> None:
        self.function, self.most_threads = function, most_threads
        self._variants: dict[tuple[int, Signature], Any] = {}
        self._lock = threading.Lock()

    @property
    def threads(self) -> int:
        return min(self.most_threads, limits().block_threads)

    def over(self, count: int, *arguments: Any) -> None:
        """Launch a kernel that loops over `items(count)`."""
        started = min(count, WAVES * limits().resident_threads)
        self.launch(-(-started // self.threads), 0, *arguments)

    def launch(self, blocks: int, shared_bytes: int, *arguments: Any) -> None:
        if not blocks:
            return
        flat: list[Any] = []
        signature = describe(arguments, flat)
        with self._lock:
            variant = self._load(signature)
            if shared_bytes > PLAIN_SHARED_BYTES:
                variant.max_dynamic_shared_size_bytes = limits().shared_bytes
        variant((int(blocks),), (self.threads,), tuple(flat), shared_mem=int(shared_bytes))

    def _load(self, signature: Signature) -> Any:
        number = cupy.cuda.runtime.getDevice()
        if (number, signature) not in self._variants:
            # The compiler adopts the thread's context. Finding none, it would switch to GPU 0.
            cupy.cuda.runtime.setDevice(number)
            path = cubin_path(self.function, signature, self.most_threads, limits().arch)
            module = cupy.RawModule(path=str(path))
            self._variants[number, signature] = module.get_function(self.function.__name__)
        return self._variants[number, signature]


@device
def items(count: int) -> range:
    """This thread's part of `range(count)`. Neighbouring threads get neighbouring items."""
    return range(block() * threads() + thread(), count, blocks() * threads())


def repeated(body: Any, count: int) -> Any:
    """A device function that calls `body(k, arguments)` for each `k` below `count`.

    NVVM unrolls only short loops, and an array with a run-time index leaves the registers.
    """
    if count == 1:
        return device(lambda arguments: body(0, arguments))
    earlier, last = repeated(body, count - 1), count - 1

    @device
    def all_turns(arguments: Any) -> None:
        earlier(arguments)
        body(last, arguments)

    return all_turns
