"""Rows as the kernels read them: on the device, in float32 or float64, a piece at a time.

Device rows of these types are used in place, and others converted piece by piece. Host rows pass
through a ring of pinned buffers: while kernels read one, a second is in transfer on its own stream
and CPU threads fill a third.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cupy
import numpy as np

from ..progress import report
from ..rows import Array, Rows
from ..settings import most_threads
from .gpu import asarray, limits

PIECE_BYTES = 1 << 26
RING = 3
COPY_THREADS = 12  # one core copies several times slower than the bus
WORK_PER_THREAD = 1 << 17  # float64 operations between reports: under a second on a slow card

Piece = tuple[slice, Rows]


def work_budget() -> int:
    return WORK_PER_THREAD * limits().resident_threads


def pause(done: float, total: float) -> None:
    """Wait for the device, so that progress is true and an interrupt finds little queued."""
    cupy.cuda.get_current_stream().synchronize()
    report(done, total)


def pieces(rows: Rows, work_per_row: int) -> Iterator[Piece]:
    """`Rows.split` on the device. A piece's memory may be reused once the next is asked for."""
    total, done = int(rows.counts.sum()), 0
    report(0, total or 1)
    for members, piece in resident(rows, max(1, work_budget() // work_per_row)):
        yield members, piece
        done += int(piece.counts.sum())
        if done < total:
            # The ring already keeps the host from running ahead, and a wait would end the overlap.
            (report if isinstance(rows.columns[0], np.ndarray) else pause)(done, total)


def resident(rows: Rows, most: int) -> Iterator[Piece]:
    """Pieces of at most `most` rows."""
    arrays = _arrays(rows)
    on_host = isinstance(arrays[0], np.ndarray)
    if not on_host and all(array.dtype == _readable(array) for array in arrays):
        yield from rows.split(most)
        return
    size = min(most, max(1, PIECE_BYTES // sum(_readable(array).itemsize for array in arrays)))
    if on_host and rows.counts.sum() > size:
        yield from _stream(rows, size)
        return
    for members, piece in rows.split(size):
        piece = piece.packed()
        converted = [array.astype(_readable(array), copy=False) for array in _arrays(piece)]
        yield members, _holding(piece, [asarray(array) for array in converted])


def _readable(array: Array) -> np.dtype:
    """The narrower of the kernels' two types that holds the array's values."""
    return np.dtype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)


def _arrays(rows: Rows) -> list[Array]:
    return [*rows.columns] if rows.weights is None else [*rows.columns, rows.weights]


def _holding(rows: Rows, arrays: list[Array]) -> Rows:
    d = len(rows.columns)
    return rows._replace(columns=tuple(arrays[:d]), weights=arrays[d] if arrays[d:] else None)


class _Buffer:
    """Room for a piece, in pinned host memory and on the device."""

    def __init__(self, size: int, dtypes: list[np.dtype]) -> None:
        self.pinned = [
            np.frombuffer(cupy.cuda.alloc_pinned_memory(size * dtype.itemsize), dtype, size)
            for dtype in dtypes
        ]
        self.device = [cupy.empty(size, dtype) for dtype in dtypes]
        # CuPy's pool hands out memory that queued kernels may still be using.
        self.free = cupy.cuda.get_current_stream().record()

    def fill(self, arrays: list[Array], pool: ThreadPoolExecutor, copying: Any) -> list[Array]:
        count = len(arrays[0])
        step = -(-count // COPY_THREADS)

        def stage(start: int) -> None:
            for pinned, array in zip(self.pinned, arrays, strict=True):
                pinned[:count][start : start + step] = array[start : start + step]

        self.free.synchronize()
        list(pool.map(stage, range(0, count, step)))
        for pinned, target in zip(self.pinned, self.device, strict=True):
            target[:count].set(pinned[:count], stream=copying)
        return [target[:count] for target in self.device]


def _stream(rows: Rows, size: int) -> Iterator[Piece]:
    computing, copying = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)
    ring = [_Buffer(size, [_readable(array) for array in _arrays(rows)]) for _ in range(RING)]
    try:
        with ThreadPoolExecutor(min(COPY_THREADS, most_threads())) as pool:
            for number, (members, piece) in enumerate(rows.split(size)):
                buffer, piece = ring[number % RING], piece.packed()
                arrays = buffer.fill(_arrays(piece), pool, copying)
                computing.wait_event(copying.record())
                yield members, _holding(piece, arrays)
                buffer.free = computing.record()
    finally:
        copying.synchronize()  # before the buffers go back to their pools
