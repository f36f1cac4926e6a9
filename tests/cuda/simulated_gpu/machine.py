"""Running a translated kernel's threads one at a time, with every access to memory checked.

A thread runs until it stops at a barrier, at an exchange within its warp, or at its end. Races do
not depend on that order to show. Each unit of memory has a shadow that says who touched it, and
how, since the last barrier; two threads may share it only if both read or both add atomically.
Blocks have no barrier between them, so that rule holds between them for the whole launch.
"""

import ctypes

import numba
import numpy as np
from numba import int64, types

WARP = 32
SHARED_START = 1024  # the address of a block's memory: on some cards the first KB is reserved
ENDED, FAILED = 0, -1  # where a thread stopped. Otherwise it is 2 × (statement + 1) + IN_WARP
IN_WARP = 1
READ, WRITE, ATOMIC = 1, 2, 4
GLOBAL, SHARED, GENERIC = range(3)
MANY = 0xFFFF  # in place of a thread's number
FAULTS = (
    None,
    "an address is out of bounds",
    "an address is misaligned",
    "shared memory is read before it is written",
    "there is a race in shared memory",
    "there is a race in global memory",
    "a barrier or an exchange is divergent",
)
OUTSIDE, MISALIGNED, UNWRITTEN, SHARED_RACE, GLOBAL_RACE, DIVERGENT = range(1, 7)

# The words of the state, which the kernel, the scheduler and `_access` share.
(THREAD, THREADS, BLOCK, BLOCKS, SCRATCH, ACCESS, FAULT, STATEMENT, GLOBAL_ADDS, SHARED_ADDS, EPOCH,
 FIRST_EPOCH, LAST_SPAN, SPAN_COUNT) = range(14)  # fmt: skip
OFFERS, POSTED = (
    16,
    32,
)  # 32 bits a lane: what it gives to an exchange, and what it gave
SPANS = 48  # the block's memory, then the arrays in ascending order
START, END, OFFSET, SHADOW, UNIT_BITS, SPAN_WORDS = range(6)

_THREAD_FUNCTION = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)


@numba.extending.intrinsic
def _words_at(_, address):
    pointer = types.CPointer(int64)

    def emit(context, builder, signature, args):
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(int64), emit


@numba.njit(inline="always")
def _clash(kinds):
    return kinds != READ and kinds != ATOMIC


@numba.njit(inline="always")
def _find_span(state, address):
    span = state[LAST_SPAN]
    if not state[span + START] <= address < state[span + END]:
        low, high = 1, state[SPAN_COUNT]
        while high - low > 1:
            middle = (low + high) // 2
            if state[SPANS + SPAN_WORDS * middle + START] <= address:
                low = middle
            else:
                high = middle
        state[LAST_SPAN] = span = SPANS + SPAN_WORDS * low
    return span


@numba.njit(inline="always")
def _note(state, shadow, unit, kind, shared):
    """A shadow holds the epoch, the thread, and the kinds of access: now, by this block, by all."""
    record, thread = shadow[unit], state[THREAD]
    epoch, who = record >> 32, record >> 16 & MANY
    now, ours, theirs = record & 7, record >> 3 & 7, record >> 6 & 7
    if epoch < state[FIRST_EPOCH]:
        ours, theirs = 0, 0 if shared else theirs | ours
    if epoch < state[EPOCH]:
        now, who = 0, thread
    if (who != thread and _clash(now | kind)) or (theirs and _clash(theirs | kind)):
        return SHARED_RACE if shared else GLOBAL_RACE
    if shared and kind != WRITE and not ours & WRITE:
        return UNWRITTEN
    who = who if who == thread else MANY
    shadow[unit] = state[EPOCH] << 32 | who << 16 | theirs << 6 | (ours | kind) << 3 | now | kind
    return 0


@numba.cfunc(int64(types.CPointer(int64), int64, int64, int64, int64), cache=True)
def _access(state, address, size, kind, space):
    """The host's address for one of the device's, or 0 after a fault."""
    shared = space == SHARED or (space == GENERIC and 0 <= address < 1 << 20)
    span = SPANS if shared else _find_span(state, address)
    start, bits = state[span + START], state[span + UNIT_BITS]
    fault = MISALIGNED if address & size - 1 else 0
    if not start <= address <= state[span + END] - size:
        fault = OUTSIDE
    unit, last = (address >> bits) - (start >> bits), (address + size - 1 >> bits) - (start >> bits)
    while unit <= last and not fault:
        fault = _note(state, _words_at(state[span + SHADOW]), unit, kind, shared)
        unit += 1
    if kind == ATOMIC:
        state[SHARED_ADDS if shared else GLOBAL_ADDS] += 1
    state[FAULT] = fault
    return 0 if fault else address + state[span + OFFSET]


@numba.njit(cache=True, nogil=True)
def _schedule(function, state, arguments, frames, hits):
    stops, lanes = np.empty(len(frames), np.int64), min(WARP, len(frames))
    for block in range(state[BLOCKS]):
        state[BLOCK], state[FIRST_EPOCH] = block, state[EPOCH] + 1
        stops[:] = ENDED
        while True:
            state[EPOCH] += 1
            for first in range(0, len(frames), WARP):
                while True:
                    for thread in range(first, min(first + lanes, len(frames))):
                        state[THREAD], frame = (
                            thread,
                            frames.ctypes.data + thread * frames.strides[0],
                        )
                        stops[thread] = function(
                            state.ctypes.data, arguments, frame, hits, stops[thread]
                        )
                        if stops[thread] == FAILED:
                            return
                        if stops[thread] != stops[first]:
                            state[FAULT] = DIVERGENT
                            return
                    if not stops[first] & IN_WARP:
                        break
                    for word in range(WARP // 2):
                        state[POSTED + word] = state[OFFERS + word]
                if stops[first] != stops[0]:
                    state[FAULT] = DIVERGENT
                    return
            if stops[0] == ENDED:
                break


def run(kernel, blocks, threads, shared_bytes, arguments, arrays):
    """Run a `translate.Translated` on these 8-byte words, with access to these ranges of bytes.

    Returns the final state, and how often each statement was executed.
    """
    memory = np.empty(shared_bytes + 16, np.uint8)
    offset = memory.ctypes.data + -memory.ctypes.data % 16 - SHARED_START
    spans = [(SHARED_START, SHARED_START + shared_bytes, offset, kernel.unit_bits[SHARED])]
    spans += [(*ends, 0, kernel.unit_bits[GLOBAL]) for ends in _merged(arrays)]
    sizes = np.array([(end - start >> bits) + 2 for start, end, _, bits in spans])
    shadows = np.zeros(sizes.sum(), np.int64)
    table = np.insert(spans, SHADOW, shadows.ctypes.data + 8 * (sizes.cumsum() - sizes), axis=1)
    state = np.r_[np.zeros(SPANS, np.int64), table.ravel()]
    state[[BLOCKS, THREADS, ACCESS]] = blocks, threads, _access.address
    state[[SPAN_COUNT, LAST_SPAN]] = len(spans), SPANS + SPAN_WORDS
    words = np.frombuffer(arguments, np.int64)
    frames = np.zeros((threads, kernel.frame_words), np.int64)
    hits = np.zeros(len(kernel.counters), np.int64)
    _schedule(_THREAD_FUNCTION(kernel.address), state, words.ctypes.data, frames, hits.ctypes.data)
    return state, hits[kernel.counters]


def _merged(ranges):
    """Columns of one array overlap, and must share a shadow."""
    merged = [(0, 0)]
    for start, end in sorted(ranges):
        if start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
