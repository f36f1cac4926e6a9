"""Binning through a tile in shared memory, for one and two dimensions.

Shared memory adds atomically at full speed only in 32-bit integers, so the tile is fixed point.
A cell that wraps round carries 2³² into the global grid, and never needs an early flush. Rounding
is dithered, so ties and tiny weights are unbiased. A thread gathers consecutive rows of one cell
in registers, so tied and sorted rows do not queue on an address. Rows outside the tile, very
heavy ones and bad ones take a detour to the global grid.

Positions are found in float64, since float32 cannot place a row within `noise` on a long lattice.
Adding 2²⁰ leaves the cell in the upper word of the result and the fraction in the lower one, so
nothing needs converting, and one unsigned comparison refuses far, infinite and NaN rows alike.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, float64, int32, int64, uint32
from numpy.polynomial.polynomial import polyval

from ..rows import Host, Rows
from .columns import Column, judge, read, read_batch
from .compiler import (
    atomic_add,
    barrier,
    block,
    device,
    registers,
    reinterpret,
    shared,
    thread,
    threads,
)
from .gpu import PLAIN_SHARED_BYTES, limits, upload
from .launch import Kernel, Pointer
from .shares import FRAME, INVERSE_STEP, ORIGIN, Axis, locate
from .tally import Counters, count
from .tasks import cut
from .window import SCATTER, SURVEY_BYTES, survey

WIDEST = 4  # a patch must fit in registers
LEAST_NOISE = 4e-6  # 1 / ONE, and the rounding of LONGEST_RUN float32 additions
LEAST_ROWS = 1 << 14  # that repay placing, clearing and flushing a tile
ONE = 2.0**20  # a row of mean weight
HEAVIEST = float32(64 * ONE)
LONGEST_RUN = 32  # times HEAVIEST stays below 2³²
BATCH = 8  # coordinates that a thread has in flight
SMALL_PATCH = 2  # nodes. With more, the loop over a batch may be too long for NVVM to unroll.
BANKS = 32
SPLITTER = 2.0**20
SPLITTER_WORD = int(float64(SPLITTER).view(int64)) >> 32
ONE_BITS = int(float32(1).view(uint32))

Coefficients = tuple[tuple[float32, ...], ...]  # per node, highest power first


class Tile(NamedTuple):
    """What one block knows about its tile."""

    spans: tuple[int, ...]
    copies: int  # of each cell, side by side, so that a warp's lanes meet in fewer banks
    corner: Pointer
    member: int
    quantum: float  # the weight of one unit
    values: Pointer


def can_bin(shape: tuple[int, ...], table: Host, noise: float) -> bool:
    terms, width = table.shape
    if len(shape) > 2 or not terms <= width <= min(WIDEST, *shape) or noise < LEAST_NOISE:
        return False
    shares = polyval(np.linspace(0, 1, 65), table)
    return bool(shares.min() > -1e-9 and shares.max() < 1 + 1e-9)  # as B-splines are


def bin_long_members(rows: Rows, source: Any, target: Any, table: Host, large: bool) -> Rows:
    """Bin the members that repay a tile, and return the rows that are left."""
    long = rows.counts >= LEAST_ROWS
    if not long.any():
        return rows
    chosen = rows._replace(last=np.where(long, rows.last, rows.first))
    length = max(LEAST_ROWS, -(-int(chosen.counts.sum()) // (2 * limits().processors)))
    length += -length % BANKS  # keeps a warp's loads aligned
    tasks = cut(chosen, length)
    words = (limits().shared_bytes if large else PLAIN_SHARED_BYTES) // 4
    spans = _fit([axis.nodes for axis in source[0]], words)
    # Copies stay under half the memory, because the cache that loads pass through gets the rest.
    room = min(words * 7 // 16, length // 4) // math.prod(spans)
    copies = 1 << max(1, min(BANKS, room)).bit_length() - 1
    padded = np.pad(table, ((0, table.shape[1] - len(table)), (0, 0))).astype(float32)
    coefficients = tuple(map(tuple, padded[::-1].T))
    size = max(SURVEY_BYTES, 4 * copies * math.prod(spans))
    arguments = *source, *target, *upload(tasks), coefficients, spans, copies
    narrow = len(spans) == 1 and table.shape[1] <= SMALL_PATCH
    (NARROW_KERNEL if narrow else WIDE_KERNEL).launch(len(tasks), size, *arguments)
    return rows._replace(last=np.where(long, rows.first, rows.last))


def _fit(shape: list[int], words: int) -> tuple[int, ...]:
    """The squarest tile of at most `words` cells within `shape`."""
    if len(shape) == 1:
        return (min(shape[0], words),)
    height = min(shape[0], max(math.isqrt(words), words // shape[1]))
    return height, min(shape[1], words // height)


def add_tiles(
    axes: tuple[Axis, ...],
    weights: Column,
    frames: Pointer,
    values: Pointer,
    counters: Counters,
    tasks: Pointer,
    table: Coefficients,
    spans: tuple[int, ...],
    copies: int,
) -> None:
    member, first, last = tasks[3 * block()], tasks[3 * block() + 1], tasks[3 * block() + 2]
    corner, words = registers(int64), shared(uint32)
    mean = survey(axes, weights, frames, member, first, last, spans, corner)
    tile = Tile(spans, copies, corner, member, mean / ONE, values)
    cells = spans[0] * spans[-1] if len(spans) == 2 else spans[0]
    for word in range(thread(), cells * copies, threads()):
        words[word] = 0
    barrier()
    weight, bad = _scatter(axes, weights, frames, table, tile, first, last)
    count(counters, member, thread(), weight, bad)
    barrier()
    for cell in range(thread(), cells, threads()):
        units = 0
        for copy in range(copies):
            units += words[cell * copies + (copy + thread() & copies - 1)]
        if units:
            _add_to_grid(axes, tile, cell, float64(units))


# As many threads as fit without spilling registers, to hide the latency of loads.
NARROW_KERNEL, WIDE_KERNEL = Kernel(add_tiles, 768), Kernel(add_tiles, 512)


@device
def _scatter(
    axes: tuple[Axis, ...],
    weights: Column,
    frames: Pointer,
    table: Coefficients,
    tile: Tile,
    first: int,
    last: int,
) -> tuple[float, float]:
    """Add this thread's rows to the tile, and return their tally."""
    d, width = len(axes), len(table)
    batch, unrolls = BATCH // d, _patch_size(axes, table) <= SMALL_PATCH
    origin, scale, shift = registers(float64), registers(float64), registers(float64)
    for j in range(d):
        frame = (tile.member * d + j) * FRAME
        origin[j], scale[j] = frames[frame + ORIGIN], frames[frame + INVERSE_STEP]
        shift[j] = SPLITTER + 1 - 0.5 * width - tile.corner[j]
    x, w = registers(float64), registers(float64)
    t, patch = registers(float32), registers(float32)
    for node in range(_patch_size(axes, table)):
        patch[node] = 0
    units_per_weight = 1 / tile.quantum
    weight = bad = 0.0
    held, run = int32(0), int32(0)
    seed = uint32((first + thread()) * SCATTER)
    for row in range(first + thread(), last, batch * threads()):
        for j in range(d):
            read_batch(axes[j].column, row, threads(), last, batch, x, j * batch)
        read_batch(weights, row, threads(), last, batch, w, 0)
        missed = int32(0)
        for k in range(batch):
            slot = k if unrolls else 0
            cell, fits = 0, row + k * threads() < last
            for j in range(d):
                bits = reinterpret(int64, (x[j * batch + slot] - origin[j]) * scale[j] + shift[j])
                node = (bits >> 32) - SPLITTER_WORD
                fits &= uint32(node) <= uint32(tile.spans[j] - width)
                cell = cell * tile.spans[j] + node
                t[j] = _fraction(uint32(bits))
            amount = float32(ONE)
            if weights.size:
                amount = float32(w[slot] * units_per_weight)
                fits &= (w[slot] >= 0) & (amount <= HEAVIEST)
            if fits:
                if int32(cell) != held or run == LONGEST_RUN:
                    seed = uint32(seed * 1664525 + 1013904223)
                    _empty_patch(axes, table, tile, patch, held, _fraction(seed))
                    held, run = int32(cell), int32(0)
                _add_to_patch(axes, table, t, amount, patch)
                run = int32(run + 1)
                weight += w[slot]
            else:
                missed = int32(missed | 1 << k)
            if not unrolls:  # registers have no run-time index, so the next row moves up
                for entry in range(BATCH - 1):
                    x[entry] = x[entry + 1]
                for entry in range(batch - 1):
                    w[entry] = w[entry + 1]
        missed_row = row
        while missed and missed_row < last:
            if missed & 1:
                row_weight, row_bad = _detour(axes, weights, frames, table, tile, missed_row)
                weight += row_weight
                bad += row_bad
            missed, missed_row = int32(missed >> 1), missed_row + threads()
    _empty_patch(axes, table, tile, patch, held, _fraction(uint32(seed * SCATTER)))
    return weight, bad


@device
def _fraction(word: uint32) -> float32:
    """`word / 2³²`, rounded down to 23 bits."""
    return reinterpret(float32, uint32(word >> 9 | ONE_BITS)) - float32(1)


@device
def _patch_size(axes: tuple[Axis, ...], table: Coefficients) -> int:
    return len(table) * len(table) if len(axes) == 2 else len(table)


@device
def _share(table: Coefficients, node: int, t: float32) -> float32:
    total = table[node][0]
    for power in range(1, len(table)):
        total = total * t + table[node][power]
    return total


@device
def _add_to_patch(
    axes: tuple[Axis, ...], table: Coefficients, t: Pointer, amount: float32, patch: Pointer
) -> None:
    d, width = len(axes), len(table)
    for line in range(width if d == 2 else 1):
        part = amount * _share(table, line, t[0]) if d == 2 else amount
        for k in range(width):
            patch[line * width + k] += part * _share(table, k, t[d - 1])


@device
def _empty_patch(
    axes: tuple[Axis, ...],
    table: Coefficients,
    tile: Tile,
    patch: Pointer,
    cell: int32,
    dither: float32,
) -> None:
    words, width = shared(uint32), len(table)
    wrapped = int32(0)
    copy = thread() & tile.copies - 1
    for line in range(width if len(axes) == 2 else 1):
        for k in range(width):
            node, place = line * width + k, cell + line * tile.spans[-1] + k
            units = uint32(max(patch[node] + dither, float32(0)))
            before = atomic_add(words, int32(place * tile.copies + copy), units)
            wrapped = int32(wrapped | (uint32(before + units) < units) << node)
            patch[node] = 0
    # Carries come last, so that no add waits for the answer to the one before.
    node = 0
    while wrapped:
        if wrapped & 1:
            _add_to_grid(axes, tile, cell + node // width * tile.spans[-1] + node % width, 2.0**32)
        wrapped, node = int32(wrapped >> 1), node + 1


@device
def _add_to_grid(axes: tuple[Axis, ...], tile: Tile, cell: int, units: float) -> None:
    index = tile.member * axes[0].nodes + tile.corner[0]
    if len(axes) == 2:
        line = uint32(uint32(cell) // uint32(tile.spans[-1]))
        index = (index + line) * axes[-1].nodes + tile.corner[1] - line * tile.spans[-1]
    atomic_add(tile.values, index + cell, units * tile.quantum)


@device
def _detour(
    axes: tuple[Axis, ...],
    weights: Column,
    frames: Pointer,
    table: Coefficients,
    tile: Tile,
    row: int,
) -> tuple[float, float]:
    """Add a row straight to the global grid, and return its tally."""
    d, width = len(axes), len(table)
    t = registers(float32)
    index, finite, inside = tile.member, True, True
    for j in range(d):
        x = read(axes[j].column, row)
        node, t[j] = locate(axes[j], frames, (tile.member * d + j) * FRAME, x)
        index = index * axes[j].nodes + node
        finite &= math.isfinite(x)
        inside &= node >= 0
    weight, bad = judge(read(weights, row), finite)
    if inside and weight > 0:
        for line in range(width if d == 2 else 1):
            part = _share(table, line, t[0]) if d == 2 else float32(1)
            for k in range(width):
                share = max(part * _share(table, k, t[d - 1]), float32(0))
                atomic_add(tile.values, index + line * axes[-1].nodes + k, weight * share)
    return weight, bad
