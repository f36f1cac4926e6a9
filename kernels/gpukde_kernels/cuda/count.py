"""Counting into bins with exact edges, a thread to a row.

Blocks take turns on copies of the bins, so that a crowded bin does not make them all queue.
"""

import math
from collections.abc import Sequence

import cupy
import numpy as np

from ..edges import half_open, padded_shape, unpadded
from ..interface import Tally
from ..rows import Array, Host, Rows
from .columns import Column, column_at, judge, read
from .compiler import atomic_add, block, device, thread
from .gpu import to_host, upload
from .launch import Kernel, Pointer, items
from .pieces import pieces

COPIED_VALUES, MOST_COPIES = 1 << 20, 256  # 8 MB, which stays in the second-level cache
TALLIES = 256


def count(rows: Rows, edges: Sequence[Host]) -> tuple[Array, Tally]:
    d, shape, channels = len(edges), padded_shape(edges), 1 + len(rows.columns) - len(edges)
    size = math.prod(shape) * channels
    copies = max(1, min(MOST_COPIES, COPIED_VALUES // size, int(rows.counts.sum()) // size))
    sums, tallies = cupy.zeros((copies, size)), cupy.zeros((TALLIES, 2))
    with np.errstate(all="ignore"):
        scales = np.array([(len(axis) - 1) / (axis[-1] - axis[0]) for axis in edges])
    starts = np.cumsum([0, *map(len, edges)])
    ends, starts, scales = upload(np.concatenate(list(map(half_open, edges))), starts, scales)
    for _, piece in pieces(rows, 32 * d):
        (columns,) = upload(np.array([Column.of(column) for column in piece.columns], np.int64))
        first, length = int(piece.first[0]), int(piece.counts[0])
        count_rows.over(
            length, columns, Column.of(piece.weights), first, length, d, channels,
            ends, starts, scales, copies, sums, tallies,
        )  # fmt: skip
    weight, bad = to_host(tallies).sum(axis=0)[:, None]
    return unpadded(sums.sum(axis=0).reshape(-1, channels), shape), Tally(weight, bad)


@Kernel
def count_rows(
    columns: Pointer,
    weights: Column,
    first: int,
    length: int,
    d: int,
    channels: int,
    ends: Pointer,
    starts: Pointer,
    scales: Pointer,
    copies: int,
    sums: Pointer,
    tallies: Pointer,
) -> None:
    all_weight, all_bad, copy = 0.0, 0.0, block() % copies
    for item in items(length):
        row, cell = first + item, copy
        carried = read(column_at(columns, d), row) if channels > 1 else 0.0
        finite = abs(carried) < math.inf
        for axis in range(d):
            x, bins = read(column_at(columns, axis), row), starts[axis + 1] - starts[axis] - 1
            finite &= abs(x) < math.inf
            cell = cell * (bins + 2) + _bin(ends, starts[axis], bins, scales[axis], x)
        weight, bad = judge(read(weights, row), finite)
        all_weight += weight
        all_bad += bad
        if weight > 0:
            atomic_add(sums, cell * channels, weight)
            if channels > 1:
                atomic_add(sums, cell * channels + 1, weight * carried)
    atomic_add(tallies, 2 * (thread() % TALLIES), all_weight)
    if all_bad > 0:
        atomic_add(tallies, 2 * (thread() % TALLIES) + 1, all_bad)


@device
def _bin(ends: Pointer, start: int, bins: int, scale: float, x: float) -> int:
    """How many of the edges are at or below `x`: a guess as if they were even, or a search."""
    place = (x - ends[start]) * scale
    if 0 <= place < bins:
        guess = int(place)
        if ends[start + guess] <= x < ends[start + guess + 1]:
            return guess + 1
    below, above = 0, bins + 1
    while below < above:
        middle = (below + above) >> 1
        if ends[start + middle] <= x:
            below = middle + 1
        else:
            above = middle
    return below
