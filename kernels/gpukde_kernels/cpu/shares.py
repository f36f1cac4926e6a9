"""From a block of rows to the cells that a table reaches, and their shares."""

from functools import lru_cache
from typing import Any

import numpy as np

from ..rows import Host
from .compiler import Count, Pointer, count, inlined
from .simd import at, fill, load, pointer, store, times, times_plus
from .source import ACROSS, BLOCK, read_column


def pad(table: Host) -> tuple[Host, Count, Count, Count]:
    """The table widened to a whole vector, with its number of terms, its width and the lanes."""
    return _pad(table.tobytes(), *table.shape)


@lru_cache(maxsize=64)
def _pad(content: bytes, terms: int, width: int) -> tuple[Host, Count, Count, Count]:
    padded = np.zeros((terms, 1 << (width - 1).bit_length()))
    padded[:, :width] = np.frombuffer(content).reshape(terms, width)
    return padded, count(terms), count(width), count(padded.shape[1])


@inlined
def _locate_axis(
    values: Pointer,
    size: int,
    start: float,
    scale: float,
    nodes: int,
    width: int,
    later: bool,
    cells: Pointer,
    fractions: Pointer,
) -> int:
    end, shift, signs = float(nodes - width + 1), 1 - width / 2, np.int32(0)
    for i in range(size):
        position = (values[i] - start) * scale + shift
        inside = (position >= 0) & (position < end)
        position = position if inside else 0.0
        whole = np.floor(position)
        fractions[i] = position - whole
        before = cells[i] if later else np.int32(0)
        cell = np.int32(np.int32(before * np.int32(nodes)) + np.int32(whole))
        cells[i] = cell = cell if inside & (before >= 0) else np.int32(-1)
        signs = np.int32(signs + (cell >> 31))
    return -int(signs)


@inlined
def locate(
    source: Host,
    row: int,
    size: int,
    origin: Any,
    step: Any,
    shape: Count,
    width: int,
    cells: Pointer,
    fractions: Pointer,
    spare: Pointer,
    tiled: bool = False,
    staged: bool = False,
) -> int:
    """Each row's first cell, or -1 outside, and its fraction per axis. Returns the rows outside.

    If `tiled`, `cells` holds each row's tile or -1. If `staged`, `spare` holds the coordinates.
    """
    d, outside = len(shape), 0
    for axis in range(d):
        start, scale = origin[axis], 1 / step[axis]
        out, stride = at(fractions, axis * BLOCK), source[axis, 1]
        values = pointer(source[axis, 0] + row * stride, np.float64)
        if staged:
            values = at(spare, axis * BLOCK)
        elif stride != 8 or source[axis, 2] != 8:
            values = spare
            read_column(source, axis, row, size, spare)
        later = tiled or axis > 0
        outside = _locate_axis(values, size, start, scale, shape[axis], width, later, cells, out)
    return outside


@inlined
def leading_shares(
    fractions: Pointer,
    size: int,
    d: int,
    table: Pointer,
    terms: int,
    width: int,
    lanes: int,
    weights: Pointer,
    weighted: bool,
    shares: Pointer,
) -> None:
    """A run of `BLOCK` shares per node of every axis but the last. The first axis is weighted."""
    for axis in range(d - 1):
        for k in range(width):
            out = at(shares, (axis * width + k) * BLOCK)
            for i in range(0, size, len(ACROSS)):
                t = load(fractions, axis * BLOCK + i, ACROSS)
                share = fill(table[(terms - 1) * lanes + k], ACROSS)
                for power in range(terms - 2, -1, -1):
                    share = times_plus(share, t, table[power * lanes + k])
                if weighted and axis == 0:
                    share = times(share, load(weights, i, ACROSS))
                store(out, i, share)


@inlined
def patch_run(
    shares: Pointer, i: int, shape: Count, width: int, a: int, b: int, c: int
) -> tuple[int, float]:
    """Offset and share of row `i`'s run at node `a`, `b`, `c` of the axes before the last."""
    d, offset, share = len(shape), 0, 1.0
    if d > 1:
        offset, share = a, shares[a * BLOCK + i]
    if d > 2:
        offset, share = offset * shape[1 % d] + b, share * shares[(width + b) * BLOCK + i]
    if d > 3:
        offset, share = offset * shape[2 % d] + c, share * shares[(2 * width + c) * BLOCK + i]
    return offset * shape[d - 1], share
