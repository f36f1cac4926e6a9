"""From a block of rows to the cells that a table reaches, and their shares."""

from functools import lru_cache
from typing import Any

import numpy as np

from ..rows import Host
from .compiler import Count, Pointer, count, inlined
from .simd import at, fill, load, store, times, times_plus
from .source import BLOCK

ACROSS = count(8)  # rows at a time


def pad(table: Host) -> tuple[Host, Count, Count, Count]:
    """The table widened to a whole vector, with its number of terms, its width and the lanes."""
    return _pad(table.tobytes(), *table.shape)


@lru_cache(maxsize=64)
def _pad(content: bytes, terms: int, width: int) -> tuple[Host, Count, Count, Count]:
    padded = np.zeros((terms, 1 << (width - 1).bit_length()))
    padded[:, :width] = np.frombuffer(content).reshape(terms, width)
    return padded, count(terms), count(width), count(padded.shape[1])


@inlined
def locate(
    block: Pointer,
    size: int,
    origin: Any,
    step: Any,
    shape: Count,
    width: int,
    cells: Pointer,
    fractions: Pointer,
) -> int:
    """Each row's first cell, or -1 outside, and its fraction per axis. Returns the rows outside."""
    for axis in range(len(shape)):
        start, scale, nodes = origin[axis], 1 / step[axis], np.int32(shape[axis])
        end, shift = float(nodes - width + 1), 1 - width / 2
        for i in range(size):
            position = (block[axis * BLOCK + i] - start) * scale + shift
            inside = (position >= 0) & (position < end)
            position = position if inside else 0.0
            whole = np.floor(position)
            fractions[axis * BLOCK + i] = position - whole
            before = cells[i] if axis else np.int32(0)
            cell = np.int32(before * nodes + np.int32(whole))
            cells[i] = cell if inside & (before >= 0) else np.int32(-1)
    outside = np.int32(0)
    for i in range(size):
        outside = np.int32(outside + (cells[i] < 0))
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
