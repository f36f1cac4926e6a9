"""Counting into bins with exact edges, from the guess that `edges.py` describes.

Plain counts that fit are kept in a block's shared memory, with copies as in `banks.py`. Otherwise
threads take turns on copies of the bins in global memory, so that a crowded bin does not make them
all queue.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cupy
from numpy import float64, int32, int64, uint32

from ..edges import BINS, LOW, MARGIN, SCALE, SHIFT, START, frames_and_ends, padded_shape, unpadded
from ..interface import Tally
from ..rows import Array, Host, Rows
from . import banks, tally
from .columns import Column, column_at, column_table, decode, fetch, judge
from .compiler import (
    add_to_shared,
    atomic_add,
    barrier,
    block,
    device,
    registers,
    saturated,
    shared,
    shared_start,
    thread,
    threads,
)
from .gpu import limits, upload
from .launch import Flag, Kernel, Pointer, flag, repeated
from .pieces import pieces
from .tasks import turns

COPIED_VALUES, MOST_COPIES = 1 << 20, 4096  # 8 MB, which stays in the second-level cache
BATCH = 8  # rows that a thread has in flight
LEAST_ROWS = 1 << 13  # for a block


class Bins(NamedTuple):
    d: int
    frames: Pointer
    ends: Pointer
    channels: int
    size: int  # cells times channels
    copies: int
    sums: Pointer  # (copies, size); with `in_shared`, one copy
    in_shared: Flag


def count(rows: Rows, edges: Sequence[Host]) -> tuple[Array, Tally]:
    d, shape, channels = len(edges), padded_shape(edges), 1 + len(rows.columns) - len(edges)
    size, total = math.prod(shape) * channels, int(rows.counts.sum())
    words = limits().shared_bytes // 4
    in_shared = rows.weights is None and channels == 1 and size <= words
    if in_shared:
        copies = banks.copies_for(size, words, total // limits().processors + LEAST_ROWS)
    else:
        copies = max(1, min(MOST_COPIES, COPIED_VALUES // size, total // size))
    sums, counters = cupy.zeros((1 if in_shared else copies, size)), tally.Counters.zeros(1)
    frames, ends = upload(*frames_and_ends(edges))
    bins = Bins(d, frames, ends, channels, size, copies, sums, flag(in_shared))
    for _, piece in pieces(rows, 32 * d):
        first, last = int(piece.first[0]), int(piece.last[0])
        blocks = min(2 * limits().processors, -(-(last - first) // LEAST_ROWS))
        length = -(-(last - first) // (blocks * banks.BANKS)) * banks.BANKS
        source = *upload(column_table(piece)), Column.of(piece.weights), first, last, length
        KERNEL.launch(blocks, 4 * size * copies * in_shared, *source, bins, counters)
    cells = sums[0] if len(sums) == 1 else sums.sum(axis=0)
    return unpadded(cells.reshape(-1, channels), shape), counters.to_host()


def count_rows(
    columns: Pointer,
    weights: Column,
    first: int,
    last: int,
    length: int,
    bins: Bins,
    counters: tally.Counters,
) -> None:
    words, start = shared(uint32), first + block() * length
    if len(bins.in_shared):
        for word in range(thread(), bins.size * bins.copies, threads()):
            words[word] = 0
        barrier()
    row, weight, bad = start + thread(), 0.0, 0.0
    left = int32(turns(row, min(start + length, last), threads()))
    while left > 0:
        batch_weight, batch_bad = _count_batch(columns, weights, bins, row, left)
        weight, bad = weight + batch_weight, bad + batch_bad
        row, left = row + BATCH * threads(), int32(left - BATCH)
    tally.count(counters, 0, thread(), weight, bad)
    if len(bins.in_shared):
        barrier()
        for cell in range(thread(), bins.size, threads()):
            units = banks.sum_of_copies(cell, bins.copies)
            if units:
                atomic_add(bins.sums, cell, float64(units))


KERNEL = Kernel(count_rows, 512)


@device
def _count_batch(
    columns: Pointer, weights: Column, bins: Bins, row: int, left: int32
) -> tuple[float, float]:
    bits, weight_bits, cells = registers(int64), registers(int64), registers(int32)
    spoiled = int32(0)  # a bit per row
    for k in range(BATCH):
        cells[k] = 0
    if weights.size and not len(bins.in_shared):
        fetch(weights, row, threads(), left, BATCH, weight_bits, 0)
    axis, column = 0, column_at(columns, 0)
    while axis < bins.d + bins.channels - 1:  # ends on the column that is summed, if any is
        column = column_at(columns, axis)
        fetch(column, row, threads(), left, BATCH, bits, 0)
        for k in range(BATCH):
            spoiled = int32(spoiled | (not abs(decode(column, bits[k])) < math.inf) << k)
        if axis < bins.d:
            _place_batch((_guide(bins, axis), column, bits, cells))
        axis += 1
    if len(bins.in_shared):
        counted, start = int32(0), shared_start() + 4 * (thread() & bins.copies - 1)
        for k in range(BATCH):
            present = k < left and not spoiled >> k & 1
            add_to_shared(int32(start + cells[k] * (4 * bins.copies)), uint32(present), uint32(0))
            counted = int32(counted + present)
        return float64(counted), float64(int32((left if left < BATCH else BATCH) - counted))
    start = int64(uint32(block() * threads() + thread()) % uint32(bins.copies)) * bins.size
    weight = bad = 0.0
    for k in range(BATCH):
        given = decode(weights, weight_bits[k]) if weights.size else 1.0
        row_weight, row_bad = judge(given if k < left else 0.0, not spoiled >> k & 1)
        weight, bad = weight + row_weight, bad + row_bad
        if row_weight > 0:
            atomic_add(bins.sums, start + cells[k] * bins.channels, row_weight)
            if bins.channels > 1:
                atomic_add(
                    bins.sums, start + 2 * cells[k] + 1, row_weight * decode(column, bits[k])
                )
    return weight, bad


class Guide(NamedTuple):
    """An axis's frame, in registers."""

    low: float
    scale: float
    bins: int32
    shift: int32
    margin: int32
    ends: Pointer
    start: int32


@device
def _guide(bins: Bins, axis: int) -> Guide:
    frames, at = bins.frames, axis * (START + 1)
    count, shift, margin = int32(frames[at + BINS]), int32(frames[at + SHIFT]), frames[at + MARGIN]
    low, scale, start = frames[at + LOW], frames[at + SCALE], int32(frames[at + START])
    return Guide(low, scale, count, int32(shift & 31), int32(margin), bins.ends, start)


@device
def _place_row(k: int, batch: tuple[Guide, Column, Pointer, Pointer]) -> None:
    guide, column, bits, cells = batch
    x, one = decode(column, bits[k]), int32(1 << guide.shift)
    guess = saturated((x - guide.low) * guide.scale + one)
    guess = min(max(guess, int32(one >> 1)), int32((guide.bins + 1) * one + (one >> 1)))
    place = int32(guess >> guide.shift)
    if uint32(guess + guide.margin & one - 1) <= uint32(2 * guide.margin):
        place = _search(guide, x)
    cells[k] = cells[k] * (guide.bins + 2) + place


_place_batch = repeated(_place_row, BATCH)


@device
def _search(guide: Guide, x: float) -> int32:
    """How many of the edges are at or below `x`."""
    below, above = int32(0), int32(guide.bins + 1)
    while below < above:
        middle = int32(below + above >> 1)
        if guide.ends[guide.start + middle] <= x:
            below = int32(middle + 1)
        else:
            above = middle
    return below
