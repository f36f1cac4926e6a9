"""Copying rows into the order of their tiles: a counting sort in two passes, with no wait.

Each block keeps a cursor per tile in shared memory. The first pass only counts, and a cumulative
sum turns the counts into the places where the second pass writes. A block's rows for a tile lie
together, so its scattered stores fill whole sectors in the cache before they reach memory.

Rows outside the lattice are tallied and left behind.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cupy
import numpy as np
from numpy import float32, float64, int32, int64, uint32

from ..rows import Host, Rows
from .columns import Column, decode, fetch
from .compiler import (
    barrier,
    block,
    device,
    instruction,
    opaque,
    registers,
    reinterpret,
    shared,
    shared_start,
    thread,
    threads,
)
from .gpu import limits, upload
from .launch import Flag, Kernel, Pointer, flag, repeated
from .places import ALIGNED, STRETCHED, Placed, Source, place
from .segments import WARP, Segments
from .shares import FRAME, Axis, first_node, tally_of
from .tally import Counters, count
from .tasks import cut, turns
from .tiling import LEAST_ROWS, MOST_NODES, MOST_SORTED_AXES, Tiling

SCRATCH_BYTES = 1 << 28  # for the copies
BATCH = 8  # rows that a thread has in flight, or half as many where they take more registers
TASK = 5  # entries: member, first row, last row, its first tile's count, and the step to the next

_increment = instruction("red.shared.add.u32 [$0], 1;", (), int32, pure=False)
_advance = instruction("atom.shared.add.u32 $0, [$1], 1;", (uint32,), int32, pure=False)
# `tile * tiles + (node * multiplier >> shift)`. Numba would widen every step to 64 bits.
_refine = instruction(
    "{ .reg .u64 w; .reg .u32 i; mul.wide.u32 w, $3, $4; shr.u64 w, w, $5; cvt.u32.u64 i, w;"
    " mad.lo.u32 $0, $1, $2, i; }",
    (uint32,),
    *[uint32] * 5,
)


class Cuts(NamedTuple):
    """The tiles along one axis."""

    tiles: uint32
    last: uint32  # the last node at which a patch may start
    multiplier: uint32  # with `shift`, it divides a node by the tiles' stride
    shift: uint32

    @classmethod
    def of(cls, axis: Axis, tiles: int, stride: int) -> "Cuts":
        # Granlund and Montgomery, "Division by invariant integers using multiplication", 4.2.
        shift = (stride * MOST_NODES - 1).bit_length()
        multiplier = -(-(1 << shift) // stride)
        return cls(*map(uint32, (tiles, axis.nodes - axis.reached, multiplier, shift)))


class Sorter(NamedTuple):
    source: Source
    cuts: tuple[Cuts, ...]
    records: Pointer
    words: uint32  # in a record: coordinates, in pairs if they are float32, and then any weight
    weighted: Flag
    moving: int  # 0 in the first pass


Part = tuple[Source, Segments, int]  # rows, where those of each tile lie, and their most


def record_words(d: int, single: bool, weighted: bool) -> int:
    return (-(-d // 2) if single else d) + weighted


def most_rows(words: int) -> int:
    """That are sorted at once."""
    return SCRATCH_BYTES // (8 * words)


def by_tile(rows: Rows, source: Source, tiling: Tiling, counters: Counters) -> Iterator[Part]:
    """Sorted copies of the rows. Each part takes the memory of the one before."""
    d, tiles, single = len(source.axes), tiling.tiles, bool(source.single)
    weighted, total = source.weights.size > 0, int(rows.counts.sum())
    words = record_words(d, single, weighted)
    size = -(-total // -(-total // most_rows(words)))
    parts = [_tables(part, members.start, tiles) for members, part in rows.split(size)]
    tables = upload(*(table for part in parts for table in part))
    records = cupy.empty((size, words), int64)

    def column(offset: int, itemsize: int) -> Column:
        return Column(records.data.ptr + offset, 8 * words, size, itemsize)

    width = 4 if single else 8
    axes = tuple(a._replace(column=column(j * width, width)) for j, a in enumerate(source.axes))
    weights = column(8 * words - 8, 8) if weighted else source.weights
    copies = source._replace(axes=axes, weights=weights)
    cuts = tuple(map(Cuts.of, source.axes, tiling.counts, tiling.strides))
    sorter = Sorter(source, cuts, records, uint32(words), flag(weighted), 0)
    kernel = NARROW_KERNEL if single and not weighted else WIDE_KERNEL
    for tasks, heads, members in zip(tables[::3], tables[1::3], tables[2::3], strict=True):
        blocks = len(tasks) // TASK
        counts = cupy.zeros(blocks * tiles + 1, int64)
        kernel.launch(blocks, 4 * tiles, sorter, tasks, counts, tiles, counters)
        places = counts.cumsum()
        kernel.launch(blocks, 4 * tiles, sorter._replace(moving=1), tasks, places, tiles, counters)
        starts = places.take(heads)
        yield copies, Segments(starts, starts, members, len(starts) - 1, tiles), size


def _tables(rows: Rows, first_member: int, tiles: int) -> tuple[Host, Host, Host]:
    """The tasks, where each segment's counts start, and the members that have rows."""
    length = max(LEAST_ROWS, -(-int(rows.counts.sum()) // limits().processors))
    tasks = cut(rows, length + -length % WARP)
    tasks[:, 0] += first_member
    # Counts are kept by member, then tile, then task.
    each = np.bincount(tasks[:, 0])
    each = each[members := each.nonzero()[0]]
    earlier = each.cumsum() - each
    slots = np.arange(len(tasks)) + np.repeat(earlier * (tiles - 1), each)
    heads = earlier[:, None] * tiles + each[:, None] * np.arange(tiles)
    table = np.column_stack([tasks, slots, each.repeat(each)])
    return table, np.append(heads, len(tasks) * tiles), members


class Batch(NamedTuple):
    sorter: Sorter
    member: int
    row: int
    step: int  # 0 if there is only one row
    cursors: int32  # their address
    placed: Placed
    weights: Pointer  # their bits
    outside: Pointer  # one entry, with a bit per row


def sort_rows(
    sorter: Sorter, tasks: Pointer, places: Pointer, tiles: int, counters: Counters
) -> None:
    task, cursors, source = TASK * block(), shared(uint32), sorter.source
    member, row, slot, pitch = tasks[task], tasks[task + 1], tasks[task + 3], tasks[task + 4]
    for tile in range(thread(), tiles, threads()):
        cursors[tile] = places[slot + tile * pitch] if sorter.moving else 0
    barrier()
    row += thread()
    left, weight, bad = int32(turns(row, tasks[task + 2], threads())), 0.0, 0.0
    placed = Placed(registers(int64), registers(int32), registers(float32))
    weights, outside, start = registers(int64), registers(int32), opaque(shared_start())
    while left > 0:
        taken = _batch_size(sorter) if left >= _batch_size(sorter) else 1
        batch = Batch(sorter, member, row, threads() * (taken > 1), start, placed, weights, outside)
        outside[0] = 0
        _load(batch)
        _sort_batch(batch)
        missed, at = outside[0] if sorter.moving else int32(0), row
        while missed:
            if missed & 1:
                row_weight, row_bad = tally_of(source.axes, source.weights, at)
                weight, bad = weight + row_weight, bad + row_bad
            missed, at = int32(missed >> 1), at + threads()
        row, left = row + taken * threads(), int32(left - taken)
    count(counters, member, thread(), weight, bad)
    barrier()
    if not sorter.moving:
        for tile in range(thread(), tiles, threads()):
            places[1 + slot + tile * pitch] = cursors[tile]


NARROW_KERNEL, WIDE_KERNEL = Kernel(sort_rows, 1024), Kernel(sort_rows, 512)


@device
def _batch_size(sorter: Sorter) -> int:
    narrow = len(sorter.source.single) and len(sorter.cuts) < 3
    return BATCH if narrow else BATCH // 2


@device
def _load(batch: Batch) -> None:
    source, corner, size = batch.sorter.source, registers(int32), _batch_size(batch.sorter)
    if len(batch.sorter.weighted):
        fetch(source.weights, batch.row, batch.step, size, size, batch.weights, 0)
    for j in range(len(source.axes)):
        corner[j] = 0
    place(source, batch.member, corner, batch.row, batch.step, size, batch.placed)
    if not len(source.single) and source.way >= ALIGNED:
        _place_exactly(batch)


@device
def _place_axis_exactly(j: int, batch: Batch) -> None:
    source, d = batch.sorter.source, len(batch.sorter.source.axes)
    if j < d:
        frame, stretched = (batch.member * d + j) * FRAME, source.way == STRETCHED
        size = _batch_size(batch.sorter)
        for k in range(j * size, j * size + size):
            x = reinterpret(float64, batch.placed.bits[k])
            node = first_node(source.axes[j], source.frames, frame, x, stretched)[0]
            batch.placed.nodes[k] = node if abs(x) < math.inf else -1


_place_exactly = repeated(_place_axis_exactly, MOST_SORTED_AXES)


@device
def _sort_row(k: int, batch: Batch) -> None:
    sorter, bits, size = batch.sorter, batch.placed.bits, _batch_size(batch.sorter)
    d, tile, inside = len(sorter.cuts), uint32(0), True
    if k >= size or (k and not batch.step):
        return
    for j in range(d):
        node, cuts = uint32(batch.placed.nodes[j * size + k]), sorter.cuts[j]
        inside &= bool(node <= cuts.last)
        tile = _refine(tile, cuts.tiles, node, cuts.multiplier, cuts.shift)
    if not inside:
        batch.outside[0] |= 1 << k
        return
    if not sorter.moving:
        _increment(batch.cursors + 4 * tile)
        return
    start = int64(_advance(batch.cursors + 4 * tile)) * int64(sorter.words)
    if len(sorter.source.single):
        for pair in range((d + 1) // 2):
            low, high = bits[2 * pair * size + k], bits[min(2 * pair + 1, d - 1) * size + k]
            sorter.records[start + pair] = low | high << 32
    else:
        for j in range(d):
            sorter.records[start + j] = bits[j * size + k]
    if len(sorter.weighted):
        weight = decode(sorter.source.weights, batch.weights[k])
        sorter.records[start + sorter.words - 1] = reinterpret(int64, weight)


_sort_batch = repeated(_sort_row, BATCH)
