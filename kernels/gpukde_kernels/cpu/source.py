"""Reading rows into blocks of float64.

The loops get addresses and strides instead of arrays, so one compiled loop serves float32 and
float64 in every layout. Other types are converted, a piece at a time.
"""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from ..rows import Host, Rows
from .compiler import Pointer, inlined, step, summing
from .simd import at, pointer
from .threads import PIECE_NANOSECONDS, run, threads_for

BLOCK = 256  # rows; a few arrays of this length stay in the first-level cache
CONVERTED_VALUES = 1 << 18
_READABLE = (np.dtype(np.float64), np.dtype(np.float32))

Result = TypeVar("Result")


def readable(rows: Rows) -> bool:
    arrays = rows.columns if rows.weights is None else (*rows.columns, rows.weights)
    return all(array.dtype in _READABLE and array.flags.aligned for array in arrays)


def convert(rows: Rows) -> Rows:
    def one(array: Host) -> Host:
        return array if array.dtype in _READABLE and array.flags.aligned else array.astype(float)

    return rows.each_array(one)


def describe(rows: Rows) -> Host:
    """Address, stride and item size of each column, then of the weights (zeros for none)."""
    arrays = (*rows.columns, rows.weights)
    return np.array(
        [(0, 0, 0) if a is None else (a.ctypes.data, a.strides[0], a.itemsize) for a in arrays]
    )


def over_rows(
    rows: Rows,
    nanoseconds: float,
    begin: Callable[[slice, int], Result],
    work: Callable[[Result, slice, int, Rows], object],
    most_threads: int = 1 << 30,
) -> list[tuple[slice, Result]]:
    """Share the rows, which take this long each, between threads. Returns each one's result.

    A thread makes its own result with `begin(members, rows_before)`, then calls
    `work(result, its_members, rows_before, piece)` on readable pieces.
    """
    size = int(rows.counts.sum())
    threads = max(1, min(most_threads, threads_for(size * nanoseconds)))
    piece_size = max(1, int(PIECE_NANOSECONDS / nanoseconds))
    in_place = readable(rows)
    if size == 0 or (in_place and threads == 1 and size <= piece_size):
        everyone = slice(0, len(rows.first))
        only = begin(everyone, 0)
        work(only, everyone, 0, rows)
        return [(everyone, only)]
    if not in_place:
        piece_size = min(piece_size, max(1, CONVERTED_VALUES // len(rows.columns)))
    share = -(-size // threads)
    results: dict[int, tuple[slice, Result]] = {}

    def task(thread: int, members: slice, part: Rows) -> Iterator[object]:
        result = begin(members, thread * share)
        results[thread] = members, result
        whole = [(slice(0, len(part.first)), part)]
        for number, (some, piece) in enumerate(
            whole if share <= piece_size else part.split(piece_size)
        ):
            piece = piece if in_place else convert(piece.packed())
            some = slice(members.start + some.start, members.start + some.stop)
            yield work(result, some, thread * share + number * piece_size, piece)

    run([task(i, *part) for i, part in enumerate(rows.split(share))], -(-share // piece_size))
    return [results[thread] for thread in sorted(results)]


def workspace(blocks: int, extra: int = 0) -> Host:
    return np.empty(blocks * BLOCK + extra + 8)


@inlined
def data(array: Host) -> Pointer:
    return pointer(array.ctypes.data, np.float64)


@inlined
def aligned(space: Host) -> Pointer:
    return pointer((np.intp(space.ctypes.data) + 63) & -64, np.float64)


@inlined
def _copy(values: Pointer, stride: int, size: int, out: Pointer) -> None:
    # A constant stride lets LLVM load whole vectors and shuffle.
    if stride == 1:
        for i in range(size):
            out[i] = values[i]
    elif stride == 2:
        for i in range(size):
            out[i] = values[2 * i]
    else:
        for i in range(size):
            out[i] = values[stride * i]


@step
def _read_column(address: int, stride: int, itemsize: int, size: int, out: Pointer) -> None:
    if itemsize == 8:
        _copy(pointer(address, np.float64), stride >> 3, size, out)
    else:
        _copy(pointer(address, np.float32), stride >> 2, size, out)


@inlined
def read(source: Host, start: int, size: int, block: Pointer) -> None:
    """Fill `block` with a run of `BLOCK` values per column, then one of weights if any."""
    for column in range(len(source)):
        address, stride, itemsize = source[column, 0], source[column, 1], source[column, 2]
        if itemsize:
            _read_column(
                address + start * stride, stride, itemsize, size, at(block, column * BLOCK)
            )


@summing
def add_up(values: Pointer, size: int) -> float:
    result = 0.0
    for i in range(size):
        result += values[i]
    return result


@step
def screen(block: Pointer, d: int, size: int, weighted: bool) -> tuple[float, int]:
    """Zero the absent and bad rows, weight and all. Returns the block's tally."""
    weights = at(block, d * BLOCK)
    trouble = False
    for axis in range(d):
        for i in range(size):
            trouble |= not abs(block[axis * BLOCK + i]) < np.inf
    if weighted:
        for i in range(size):
            trouble |= not ((weights[i] >= 0) & (weights[i] < np.inf))
    else:
        for i in range(size):
            weights[i] = 1.0
    spoiled, bad = 0.0, 0
    for i in range(size if trouble else 0):
        if not 0 <= weights[i] < np.inf:
            spoiled, weights[i] = np.nan, 0.0
        for axis in range(d):
            if not abs(block[axis * BLOCK + i]) < np.inf:
                bad += weights[i] > 0
                block[axis * BLOCK + i] = weights[i] = 0.0
    return add_up(weights, size) + spoiled, bad
