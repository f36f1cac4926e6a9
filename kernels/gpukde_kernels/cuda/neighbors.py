"""Nearest neighbours, by a tiled search on direct differences.

A block loads a tile of samples into shared memory, and each of its threads compares one point with
them all, keeping the nearest in a heap. Expanding the squares into products would be faster, but
loses every digit on data with an offset. With few points, several blocks share out the samples.
"""

import math

import cupy
from numpy import float64

from ..rows import Array
from .compiler import barrier, block, device, shared, thread, threads
from .gpu import PLAIN_SHARED_BYTES, limits
from .launch import Kernel, Pointer
from .pieces import pause, work_budget

TILE_ROWS = 512
HEAP_ENTRIES = 1 << 24  # 268 MB with their rows


class TiledSearch:
    def __init__(self, samples: Array) -> None:
        self._samples = cupy.ascontiguousarray(samples, float)
        self._tile = min(TILE_ROWS, PLAIN_SHARED_BYTES // 8 // samples.shape[1])
        if not self._tile:
            raise ValueError(
                f"the GPU searches at most {PLAIN_SHARED_BYTES // 8} columns; pass backend='cpu'"
            )

    def nearest(self, points: Array, k: int) -> tuple[Array, Array]:
        (n, d), m, tile = self._samples.shape, len(points), self._tile
        groups = -(-m // search_tiles.threads)
        wanted = limits().resident_threads // (groups * search_tiles.threads)
        parts = max(1, min(wanted, n // max(tile, 8 * k), HEAP_ENTRIES // (m * k)))
        squares, rows = cupy.full((parts * k, m), math.inf), cupy.zeros((parts * k, m), "int64")
        columns = cupy.ascontiguousarray(points.T, float)
        step = max(tile * parts, work_budget() // (3 * m * d))
        for first in range(0, n, step):
            if first:
                pause(first, n)
            search_tiles.launch(
                groups * parts, 8 * tile * d, self._samples, first, min(first + step, n), d, tile,
                columns, m, parts, k, squares, rows,
            )  # fmt: skip
        order = cupy.argsort(squares.T, axis=1)[:, :k]
        squares, rows = (cupy.take_along_axis(heap.T, order, 1) for heap in (squares, rows))
        return cupy.sqrt(squares), rows


@Kernel
def search_tiles(
    samples: Pointer,
    first: int,
    last: int,
    d: int,
    tile_rows: int,
    columns: Pointer,  # (d, m)
    m: int,
    parts: int,
    k: int,
    squares: Pointer,  # (parts, k, m): a heap for each part and point, with its farthest first
    rows: Pointer,
) -> None:
    tile, part = shared(float64), block() % parts
    point = block() // parts * threads() + thread()
    heap = part * k * m + point
    for start in range(first + part * tile_rows, last, parts * tile_rows):
        size = min(tile_rows, last - start)
        for value in range(thread(), size * d, threads()):
            tile[value] = samples[start * d + value]
        barrier()
        if point < m:
            farthest = squares[heap]
            for row in range(size):
                square = 0.0
                for axis in range(d):
                    gap = tile[row * d + axis] - columns[axis * m + point]
                    square += gap * gap
                if square < farthest:
                    _replace_farthest(squares, rows, heap, m, k, square, start + row)
                    farthest = squares[heap]
        barrier()


@device
def _replace_farthest(
    squares: Pointer, rows: Pointer, heap: int, stride: int, k: int, square: float, row: int
) -> None:
    hole = 0
    while 2 * hole + 1 < k:
        child = 2 * hole + 1
        if child + 1 < k and squares[heap + (child + 1) * stride] > squares[heap + child * stride]:
            child += 1
        if squares[heap + child * stride] <= square:
            break
        squares[heap + hole * stride] = squares[heap + child * stride]
        rows[heap + hole * stride] = rows[heap + child * stride]
        hole = child
    squares[heap + hole * stride] = square
    rows[heap + hole * stride] = row
