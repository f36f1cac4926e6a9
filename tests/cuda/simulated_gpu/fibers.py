"""Running a grid on one CPU thread. Each GPU thread is a glibc context, which a barrier suspends.

A thread runs alone from one barrier to the next, and blocks take their threads in alternating
order, so whatever relies on a missing barrier meets stale or garbage data.
"""

import ctypes
from enum import IntEnum

import numba
import numpy as np

MOST_THREADS = 1024
STACK_BYTES = 1 << 17
CONTEXT_WORDS = 1024  # more than a ucontext_t on x86-64 and ARM
LINK, STACK, STACK_SIZE = 1, 2, 4  # its fields, in words
GARBAGE = 0x7F4A7C15  # enormous as an integer, a float32 and a float64
OUT_OF_BOUNDS, DIVERGENT_BARRIER = 1, 2
FAULTS = {OUT_OF_BOUNDS: "an index is out of bounds", DIVERGENT_BARRIER: "a barrier is divergent"}

Slot = IntEnum(
    "Slot",
    "THREAD THREADS BLOCK BLOCKS SHARED_BYTES CONTEXT BARRIER FAULT GLOBAL_ADDS SHARED_ADDS",
)
state = np.zeros(len(Slot) + 1, np.int64)
arguments = np.zeros(512, np.int64)  # a launch may pass 4 KB
shared = np.zeros(1 << 16, np.uint32)
_stacks = np.empty((MOST_THREADS, STACK_BYTES), np.uint8)
_contexts = np.zeros((MOST_THREADS + 1, CONTEXT_WORDS), np.int64)
SCHEDULER = _contexts[-1].ctypes.data

_makecontext, _swapcontext = (
    numba.types.ExternalFunction(name, numba.int32(*[numba.int64] * count))
    for name, count in (("makecontext", 3), ("swapcontext", 2))
)
for _context, _stack in zip(_contexts, _stacks, strict=False):
    ctypes.CDLL(None).getcontext(ctypes.c_void_p(_context.ctypes.data))
    _context[[LINK, STACK, STACK_SIZE]] = SCHEDULER, _stack.ctypes.data, STACK_BYTES


def run(entry, blocks, threads, shared_bytes):
    """Run the C function `entry` in every thread. Return what went wrong, if anything did."""
    state[:] = 0
    state[[Slot.BLOCKS, Slot.THREADS, Slot.SHARED_BYTES]] = blocks, threads, shared_bytes
    _schedule(entry, blocks, threads, state, shared[: shared_bytes // 4], _contexts.ctypes.data)
    return FAULTS.get(state[Slot.FAULT])


@numba.njit(nogil=True)
def _schedule(entry, blocks, threads, state, shared, contexts):
    for block in range(blocks):
        state[Slot.BLOCK.value] = block
        shared[:] = GARBAGE
        for thread in range(threads):
            _makecontext(contexts + 8 * CONTEXT_WORDS * thread, entry, 0)
        barrier = -1
        while barrier:  # a thread that has ended is at barrier 0
            for turn in range(threads):
                thread = turn if block % 2 else threads - 1 - turn
                state[Slot.THREAD.value], state[Slot.BARRIER.value] = thread, 0
                state[Slot.CONTEXT.value] = contexts + 8 * CONTEXT_WORDS * thread
                _swapcontext(SCHEDULER, state[Slot.CONTEXT.value])
                if turn and state[Slot.BARRIER.value] != barrier and not state[Slot.FAULT.value]:
                    state[Slot.FAULT.value] = DIVERGENT_BARRIER
                if state[Slot.FAULT.value]:
                    return
                barrier = state[Slot.BARRIER.value]
