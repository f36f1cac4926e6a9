"""Binning through a tile in shared memory, for one and two dimensions.

Shared memory adds atomically at full speed only in 32-bit integers, so the tile is fixed point.
A cell that wraps round carries 2³² into the global grid, and never needs an early flush. Rows
outside the tile, very heavy ones and bad ones take a detour to the global grid. `banks.py` says
how the tile is laid out.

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
from . import banks
from .columns import Column, decode, fetch, judge, read
from .compiler import (
    add_to_shared,
    atomic_add,
    barrier,
    block,
    device,
    fused,
    registers,
    reinterpret,
    shared,
    thread,
    threads,
)
from .gpu import PLAIN_SHARED_BYTES, limits, upload
from .launch import Flag, Kernel, Pointer, flag, repeated
from .shares import FRAME, INVERSE_STEP, ORIGIN, Axis, locate
from .tally import Counters, count
from .tasks import cut, turns
from .window import SCATTER, SURVEY_BYTES, survey

WIDEST = 4  # a patch must fit in registers
LEAST_ROWS = 1 << 14  # that repay placing, clearing and flushing a tile
BLOCKS_PER_PROCESSOR = 2
ONE = 2.0**20  # units for a row of mean weight
HEAVIEST = float32(1024 * ONE)
# The bits of a subnormal float32 are a whole number of its least value, so a product with this is
# rounded to units by the multiplier, which is eight times as fast as the converter.
SUBNORMAL_ONE = float32(ONE * 2.0**-149)
BATCH = 8  # coordinates that a thread has in flight
SPLITTER = 2.0**20
SPLITTER_WORD = int(float64(SPLITTER).view(int64)) >> 32
ONE_BITS = int(float32(1).view(uint32))

Coefficients = tuple[tuple[float32, ...], ...]  # per node, highest power first


class Job(NamedTuple):
    axes: tuple[Axis, ...]
    weights: Column
    frames: Pointer
    values: Pointer
    table: Coefficients
    layout: banks.Layout
    weighted: Flag


class Tile(NamedTuple):
    """What one block knows about its tile."""

    corner: Pointer
    member: int
    quantum: float  # the weight of one unit


def can_bin(shape: tuple[int, ...], table: Host, noise: float) -> bool:
    terms, width = table.shape
    rounding = (2 + 0.625 * width ** len(shape)) / ONE  # of float32, and of every node to units
    if len(shape) > 2 or not terms <= width <= min(WIDEST, *shape) or noise < rounding:
        return False
    shares = polyval(np.linspace(0, 1, 65), table)
    return bool(shares.min() > -1e-9 and shares.max() < 1 + 1e-9)  # as B-splines are


def bin_long_members(rows: Rows, source: Any, target: Any, table: Host, large: bool) -> Rows:
    """Bin the members that repay a tile, and return the rows that are left."""
    long = rows.counts >= LEAST_ROWS
    if not long.any():
        return rows
    chosen = rows._replace(last=np.where(long, rows.last, rows.first))
    blocks = BLOCKS_PER_PROCESSOR * limits().processors
    length = max(LEAST_ROWS, -(-int(chosen.counts.sum()) // blocks))
    length += -length % banks.BANKS  # keeps a warp's loads aligned
    tasks, (axes, weights, frames), (values, counters) = cut(chosen, length), source, target
    words = (limits().shared_bytes if large else PLAIN_SHARED_BYTES) // 4
    layout = banks.fit([axis.nodes for axis in axes], table.shape[1], words, length)
    padded = np.zeros((table.shape[1],) * 2, float32)
    padded[: len(table)] = table
    coefficients = tuple(map(tuple, padded[::-1].T))
    job = Job(axes, weights, frames, values, coefficients, layout, flag(weights.size > 0))
    kernel = NARROW_KERNEL if len(axes) == 1 and not job.weighted else WIDE_KERNEL
    size = max(SURVEY_BYTES, 4 * layout.cells * layout.copies)
    kernel.launch(len(tasks), size, job, counters, *upload(tasks))
    return rows._replace(last=np.where(long, rows.first, rows.last))


def add_tiles(job: Job, counters: Counters, tasks: Pointer) -> None:
    member, first, last = tasks[3 * block()], tasks[3 * block() + 1], tasks[3 * block() + 2]
    corner, words, layout = registers(int64), shared(uint32), job.layout
    mean = survey(job.axes, job.weights, job.frames, member, first, last, layout.spans, corner)
    tile = Tile(corner, member, (mean if len(job.weighted) else 1) / ONE)
    for word in range(thread(), layout.cells * layout.copies, threads()):
        words[word] = 0
    barrier()
    weight, bad = _scatter(job, tile, first + thread(), last)
    count(counters, member, thread(), weight, bad)
    barrier()
    for cell in range(thread(), layout.cells, threads()):
        units = banks.sum_of_copies(cell, layout.copies)
        if units:
            line, node = banks.place_of(layout, len(job.table), cell)
            _add_to_grid(job, tile, line, node, float64(units))


# As many threads as fit without spilling registers, to hide the latency of loads.
NARROW_KERNEL, WIDE_KERNEL = Kernel(add_tiles, 1024), Kernel(add_tiles, 512)


class Batch(NamedTuple):
    """The rows that a thread has in its registers, and where it notes what became of them."""

    job: Job
    lane: banks.Lane
    frame: Pointer  # origin, scale and shift of each axis, then the units per weight
    x: Pointer  # bits, axis after axis
    w: Pointer
    left: int32  # rows from the first of these to the thread's last
    dither: float32
    notes: Pointer  # MISSED has a bit per row, and WRAPPED a bit per node, the first highest
    weight: Pointer  # one entry: of the rows that fit


MISSED, WRAPPED = range(2)


@device
def _scatter(job: Job, tile: Tile, row: int, last: int) -> tuple[float, float]:
    """Add this thread's rows to the tile, and return their tally."""
    d, width = len(job.axes), len(job.table)
    frame, size = registers(float64), BATCH // d
    for j in range(d):
        entry = (tile.member * d + j) * FRAME
        frame[3 * j] = job.frames[entry + ORIGIN]
        frame[3 * j + 1] = job.frames[entry + INVERSE_STEP]
        frame[3 * j + 2] = SPLITTER + 1 - 0.5 * width - tile.corner[j]
    frame[3 * d] = 1 / tile.quantum
    lane = banks.Lane(registers(int32), registers(int32))
    banks.plan_lane(job.layout, width, lane)
    x, w, notes, weight = registers(int64), registers(int64), registers(int64), registers(float64)
    left, seed = int32(turns(row, last, threads())), uint32(row * SCATTER)
    weight[0], bad = 0 if len(job.weighted) else left, 0.0
    while left > 0:
        for j in range(d):
            fetch(job.axes[j].column, row, threads(), left, size, x, j * size)
        if len(job.weighted):
            fetch(job.weights, row, threads(), left, size, w, 0)
        notes[MISSED], notes[WRAPPED], seed = 0, 0, uint32(seed * 1664525 + 1013904223)
        _add_batch(Batch(job, lane, frame, x, w, left, _fraction(seed), notes, weight))
        _carry(job, tile, frame, row, notes[WRAPPED])
        missed, k = int32(notes[MISSED] & (1 << (left if left < size else size)) - 1), 0
        while missed:
            while not missed & 1:  # so that lanes with different rows take the detour together
                missed, k = int32(missed >> 1), k + 1
            row_weight, row_bad = _detour(job, tile, row + k * threads())
            weight[0] += row_weight if len(job.weighted) else row_weight - 1
            bad += row_bad
            missed = int32(missed - 1)
        row, left = row + size * threads(), int32(left - size)
    return weight[0], bad


@device
def _place(frame: Pointer, axis: int, x: float) -> tuple[int32, float32]:
    """The first node of a patch in the tile, and its `t`."""
    bits = reinterpret(int64, fused(x - frame[3 * axis], frame[3 * axis + 1], frame[3 * axis + 2]))
    return int32((bits >> 32) - SPLITTER_WORD), _fraction(uint32(bits))


@device
def _add_row(k: int, batch: Batch) -> None:
    """It has no branch, so that the rows' waits overlap. A row that misses adds zeros."""
    job = batch.job
    d, width = len(job.axes), len(job.table)
    if k >= BATCH // d:
        return
    nodes, t, fits = registers(int32), registers(float32), k < batch.left
    for j in range(d):
        x = decode(job.axes[j].column, batch.x[j * (BATCH // d) + k])
        nodes[j], t[j] = _place(batch.frame, j, x)
        fits &= uint32(nodes[j]) <= uint32(job.layout.spans[j] - width)
    amount = SUBNORMAL_ONE
    if len(job.weighted):
        weight = decode(job.weights, batch.w[k])
        amount = float32(weight * batch.frame[3 * d])
        fits &= (weight >= 0) & (amount <= HEAVIEST)
        batch.weight[0] += weight if fits else 0.0
    for j in range(d):
        nodes[j] = nodes[j] if fits else int32(0)
    carries = _add_patch(batch, nodes, t, amount if fits else float32(0))
    batch.notes[MISSED] |= 0 if fits else 1 << k
    batch.notes[WRAPPED] = batch.notes[WRAPPED] << _patch_size(job) | int64(carries)


_add_batch = repeated(_add_row, BATCH)


@device
def _patch_size(job: Job) -> int:
    return len(job.table) * len(job.table) if len(job.axes) == 2 else len(job.table)


@device
def _fraction(word: uint32) -> float32:
    """`word / 2³²`, rounded down to 23 bits."""
    return reinterpret(float32, uint32(word >> 9 | ONE_BITS)) - float32(1)


@device
def _share(table: Coefficients, node: int, t: float32) -> float32:
    total = table[node][0]
    for power in range(1, len(table)):
        total = total * t + table[node][power]
    return total


@device
def _add_patch(batch: Batch, nodes: Pointer, t: Pointer, amount: float32) -> uint32:
    """Returns a bit for each visit, set where the cell wrapped."""
    job = batch.job
    d, width = len(job.axes), len(job.table)
    shares, places = registers(float32), registers(int32)
    for j in range(d):
        for k in range(width):
            shares[j * width + k] = _share(job.table, k, t[j])
        banks.order_visits(job.layout, batch.lane, width, j, nodes[j], shares, places)
    carries = uint32(0)
    for line in range(width if d == 2 else 1):
        part = amount * shares[line] if d == 2 else amount
        for k in range((d - 1) * width, d * width):
            if len(job.weighted):  # rounding at random keeps light rows unbiased
                units = uint32(max(part * shares[k] + batch.dither, float32(0)))
            else:
                units = reinterpret(uint32, abs(part) * abs(shares[k]))
            address = int32(places[k] + (places[line] if d == 2 else 0))
            carries = add_to_shared(address, units, carries)
    return carries


@device
def _carry(job: Job, tile: Tile, frame: Pointer, row: int, wrapped: int) -> None:
    """Give the grid what the cells lost by wrapping, in the batch that starts at `row`."""
    d, width = len(job.axes), len(job.table)
    nodes = registers(int64)
    while wrapped:
        lowest = wrapped & -wrapped
        bit = (reinterpret(uint32, float32(lowest)) >> 23 & 255) - 127
        k, visit = divmod(BATCH // d * _patch_size(job) - 1 - int64(bit), _patch_size(job))
        for j in range(d):
            first = _place(frame, j, read(job.axes[j].column, row + k * threads()))[0]
            turn = visit % width if j == d - 1 else visit // width
            nodes[j] = banks.visited(job.layout, width, j, first, turn)
        _add_to_grid(job, tile, nodes[0], nodes[d - 1], 2.0**32)
        wrapped ^= lowest


@device
def _add_to_grid(job: Job, tile: Tile, line: int, node: int, units: float) -> None:
    """`line` counts only in two dimensions."""
    axes, index = job.axes, tile.member
    if len(axes) == 2:
        index = index * axes[0].nodes + tile.corner[0] + line
    index = index * axes[-1].nodes + tile.corner[len(axes) - 1] + node
    atomic_add(job.values, index, units * tile.quantum)


@device
def _detour(job: Job, tile: Tile, row: int) -> tuple[float, float]:
    """Add a row straight to the global grid, and return its tally."""
    axes, table = job.axes, job.table
    d, width = len(axes), len(table)
    t = registers(float32)
    index, finite, inside = tile.member, True, True
    for j in range(d):
        x = read(axes[j].column, row)
        node, t[j] = locate(axes[j], job.frames, (tile.member * d + j) * FRAME, x)
        index = index * axes[j].nodes + node
        finite &= math.isfinite(x)
        inside &= node >= 0
    weight, bad = judge(read(job.weights, row), finite)
    if inside and weight > 0:
        for line in range(width if d == 2 else 1):
            part = _share(table, line, t[0]) if d == 2 else float32(1)
            for k in range(width):
                share = max(part * _share(table, k, t[d - 1]), float32(0))
                atomic_add(job.values, index + line * axes[-1].nodes + k, weight * share)
    return weight, bad
