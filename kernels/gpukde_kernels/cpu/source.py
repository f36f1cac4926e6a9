"""Reading rows into blocks of float64.

The loops get addresses and strides instead of arrays, so one compiled loop serves float32 and
float64 in every layout. Other types are converted, a piece at a time.
"""

from collections.abc import Callable, Iterator
from contextvars import Context, copy_context
from typing import TypeVar

import numpy as np

from ..progress import PIECE_NANOSECONDS, listener
from ..rows import Array, Host, Rows, total
from ..settings import blas_threads, single_threaded
from .compiler import Count, Pointer, count, inlined, step, summing
from .simd import at, load_every, pointer, store
from .threads import run, threads_for

BLOCK = 528  # rows: a few such runs fit the first-level cache, and do not lie 4 KB apart
ACROSS = count(8)  # rows in a vector
TILE_ROWS = 16  # long rows are read this many at a time, or they leave the cache between columns
CONVERTED_VALUES = 1 << 18
_READABLE = (np.dtype(np.float64), np.dtype(np.float32))

Result = TypeVar("Result")


def readable(rows: Rows) -> bool:
    arrays = rows.columns if rows.weights is None else (*rows.columns, rows.weights)
    return all(map(_readable, arrays))


def _readable(array: Array) -> bool:
    return array.dtype in _READABLE and array.flags.aligned


def convert(rows: Rows) -> Rows:
    return rows.each_array(lambda array: array if _readable(array) else array.astype(float))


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
    size = total(rows.counts)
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


def in_shares(function: Callable[[Rows], Result], rows: Rows, most: int) -> list[Result]:
    size = total(rows.counts)
    threads = min(most, threads_for(size))
    if threads == 1:
        return [function(rows)]
    results: dict[int, Result] = {}

    def alone(thread: int, share: Rows, tell: Callable[[float], None] | None) -> None:
        single_threaded.set(True)
        listener.set(tell)
        results[thread] = function(share)

    def task(context: Context, thread: int, share: Rows) -> Iterator[object]:
        yield context.run(alone, thread, share, listener.get())

    shares = enumerate(rows.stretches(-(-size // threads)))
    with blas_threads(1):
        run([task(copy_context(), *share) for share in shares], 1)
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
def _copy_every(values: Pointer, stride: Count, size: int, out: Pointer) -> int:
    """Stops short of the last row, because a load runs on into the row after its own."""
    done = (size - 1) & -len(ACROSS)
    for i in range(0, done, len(ACROSS)):
        store(out, i, load_every(values, len(stride) * i, ACROSS, stride))
    return done


@inlined
def _copy(values: Pointer, stride: int, size: int, out: Pointer) -> None:
    if stride == 1:
        for i in range(size):
            out[i] = values[i]
        return
    i = 0
    if stride == 2:
        i = _copy_every(values, (0, 0), size, out)
    elif stride == 3:
        i = _copy_every(values, (0, 0, 0), size, out)
    while i + 1 < size:  # two at a time, which keeps LLVM from gathering
        out[i], out[i + 1] = values[stride * i], values[stride * i + stride]
        i += 2
    out[size - 1] = values[stride * (size - 1)]


@step
def _convert(address: int, stride: int, itemsize: int, size: int, out: Pointer) -> None:
    if itemsize == 8:
        _copy(pointer(address, np.float64), stride >> 3, size, out)
    else:
        _copy(pointer(address, np.float32), stride >> 2, size, out)


@inlined
def read_column(source: Host, column: int, start: int, size: int, out: Pointer) -> None:
    address, stride, itemsize = source[column, 0], source[column, 1], source[column, 2]
    if itemsize:
        _convert(address + start * stride, stride, itemsize, size, out)


@inlined
def read(source: Host, start: int, size: int, block: Pointer) -> None:
    """Fill `block` with a run of `BLOCK` values per column, then one of weights if any."""
    tile = TILE_ROWS if len(source) > TILE_ROWS and source[0, 1] > TILE_ROWS * 8 else size
    done = 0
    while done < size:
        for column in range(len(source)):
            out = at(block, column * BLOCK + done)
            read_column(source, column, start + done, min(tile, size - done), out)
        done += tile


@inlined
def line_ahead(source: Host, column: int, row: int, rows: int) -> tuple[int, int]:
    """Where to prefetch a column's share of the few `rows` from `row` on, and its stride.

    Interleaved columns each take a different part of those rows.
    """
    address, stride, itemsize = source[column, 0], source[column, 1], source[column, 2]
    if not itemsize:  # no weights, which leaves a turn for a widely spaced first column
        return source[0, 0] + row * source[0, 1] + 64, source[0, 1]
    share = column * rows * itemsize if stride > itemsize and column < len(source) - 1 else 0
    return address + row * stride + share, stride


@summing
def add_up(values: Pointer, size: int) -> float:
    result = 0.0
    for i in range(size):
        result += values[i]
    return result


@summing
def _suspect(block: Pointer, d: int, size: int, weighted: bool) -> bool:
    """Whether a value may be NaN or infinite, or a weight negative."""
    sums = negative = 0.0
    for axis in range(d):
        for i in range(size):
            sums += block[axis * BLOCK + i]
    for i in range(size if weighted else 0):
        negative += 0.0 if (block[d * BLOCK + i] >= 0) & (block[d * BLOCK + i] < np.inf) else 1.0
    return not (abs(sums) < np.inf and negative == 0)


@step
def screen(block: Pointer, d: int, size: int, weighted: bool) -> tuple[float, int]:
    """Zero the absent and bad rows, weight and all. Returns the block's tally."""
    weights = at(block, d * BLOCK)
    if not weighted:
        for i in range(size):
            weights[i] = 1.0
    trouble = _suspect(block, d, size, weighted)
    spoiled, bad = 0.0, 0
    for i in range(size if trouble else 0):
        if not 0 <= weights[i] < np.inf:
            spoiled, weights[i] = np.nan, 0.0
        for axis in range(d):
            if not abs(block[axis * BLOCK + i]) < np.inf:
                bad += weights[i] > 0
                block[axis * BLOCK + i] = weights[i] = 0.0
    return add_up(weights, size) + spoiled, bad
