"""Rows as the kernels read them: on the device, in float32 or float64, a piece at a time.

Device rows of these types are used in place, and others converted piece by piece. Host rows pass
through a ring of pinned buffers: while kernels read one, a second is in transfer on its own stream
and CPU threads fill the others.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from typing import Any

import cupy
import numpy as np

from ..progress import report
from ..rows import Array, Rows, matrix_of
from ..settings import most_threads
from .gpu import asarray, limits

PIECE_BYTES = 1 << 26
RING = 4
ALIGNMENT = 128  # of each block in a buffer: what a warp loads at once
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
    arrays = [*rows.columns] if rows.weights is None else [*rows.columns, rows.weights]
    on_host = isinstance(arrays[0], np.ndarray)
    if not on_host and all(array.dtype == _readable(array) for array in arrays):
        yield from rows.split(most)
        return
    each, padding = sum(_readable(array).itemsize for array in arrays), ALIGNMENT * len(arrays)
    size = min(
        most, max(1, (PIECE_BYTES - padding) // each)
    )  # pinned memory comes in powers of two
    if on_host and rows.counts.sum() > size:
        yield from _stream(rows, size, size * each + padding)
        return
    for members, piece in rows.split(size):
        piece = piece.packed()
        converted = [block.astype(_readable(block), copy=False) for block in _blocks(piece)]
        yield members, _holding(piece, [asarray(block) for block in converted])


def _readable(array: Array) -> np.dtype:
    """The narrower of the kernels' two types that holds the array's values."""
    return np.dtype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)


def _blocks(rows: Rows) -> list[Array]:
    """What there is to copy. A matrix stays whole, since its columns copy more slowly."""
    matrix = matrix_of(rows.columns)
    whole = matrix is not None and matrix.flags.c_contiguous
    blocks: list[Any] = [matrix] if whole else [*rows.columns]
    return blocks if rows.weights is None else [*blocks, rows.weights]


def _holding(rows: Rows, blocks: list[Array]) -> Rows:
    d, first = len(rows.columns), blocks[0]
    arrays = blocks if first.ndim == 1 else [*(first[:, j] for j in range(d)), *blocks[1:]]
    return rows._replace(columns=tuple(arrays[:d]), weights=arrays[d] if arrays[d:] else None)


class _Buffer:
    """Room for a piece, in pinned host memory and on the device."""

    def __init__(self, size: int) -> None:
        self.pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(size), np.uint8, size)
        self.device = cupy.empty(size, np.uint8)
        # CuPy's pool hands out memory that queued kernels may still be using.
        self.free = cupy.cuda.get_current_stream().record()

    def start_filling(self, members: slice, piece: Rows, pool: ThreadPoolExecutor) -> "_Buffer":
        self.members, self.piece = members, piece.packed()
        blocks, self.used, staged, self.blocks = _blocks(self.piece), 0, [], []
        for block in blocks:
            dtype = _readable(block)
            own = slice(self.used, self.used + block.size * dtype.itemsize)
            staged.append(self.pinned[own].view(dtype).reshape(block.shape))
            self.blocks.append(self.device[own].view(dtype).reshape(block.shape))
            self.used = own.stop + -own.stop % ALIGNMENT
        count = len(blocks[0])
        step = -(-count // COPY_THREADS)

        def stage(start: int) -> None:
            for target, block in zip(staged, blocks, strict=True):
                target[start : start + step] = block[start : start + step]

        self.free.synchronize()
        self.filling = pool.map(stage, range(0, count, step))
        return self

    def send(self, copying: Any) -> Piece:
        list(self.filling)
        self.device[: self.used].set(self.pinned[: self.used], stream=copying)
        return self.members, _holding(self.piece, self.blocks)


def _stream(rows: Rows, size: int, room: int) -> Iterator[Piece]:
    computing, copying = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)
    ring = [_Buffer(room) for _ in range(RING)]
    try:
        with ThreadPoolExecutor(min(COPY_THREADS, most_threads())) as pool:
            turns = zip(cycle(ring), rows.split(size))
            started = (buffer.start_filling(*piece, pool) for buffer, piece in turns)
            ahead = deque(islice(started, RING - 2))
            while ahead:
                buffer = ahead.popleft()
                piece = buffer.send(copying)
                computing.wait_event(copying.record())
                ahead.extend(islice(started, 1))
                yield piece
                buffer.free = computing.record()
    finally:
        copying.synchronize()  # before the buffers go back to their pools
