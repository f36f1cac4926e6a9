"""Binning into fixed-point tiles in shared memory, a thread to a row.

Shared memory adds atomically at full speed only in 32-bit integers. A cell that wraps round
carries 2³² into the global grid, and so never needs an early flush. `banks.py` says how a tile is
laid out. Rows far heavier than the rest go straight to the grid.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32, float64, int32, int64, uint32, uint64
from numpy.polynomial.polynomial import polyval

from ..rows import Array, Host
from . import banks
from .columns import Column, decode, fetch, read
from .compiler import (
    add_to_shared,
    atomic_add,
    barrier,
    device,
    instruction,
    opaque,
    registers,
    reinterpret,
    shared,
    thread,
    threads,
)
from .gpu import limits
from .launch import Flag, Kernel, Pointer, flag, repeated
from .places import Placed, Source, fraction_of, place
from .segments import WARP, Segments, find, open_tile, part_of, row_at, stretch
from .shares import FRAME, locate, share, tally_of
from .tally import Counters, count
from .tasks import turns
from .tiling import WIDEST, Tiling

HEAVIEST = float32(2**30)  # units
# The bits of a subnormal float32 are a whole number of its least value, 2⁻¹⁴⁹. So a product with
# that is rounded to units by the multiplier, which is eight times as fast as the converter.
LEAST_VALUE = 2.0**-149
LAST_FACTOR = float32(2.0**-75)  # the last axis's part of it, so that only one product rounds
BATCH = 8  # coordinates that a thread has in flight
SAMPLES = 256  # of the weights in a tile, for their mean
SCATTER = 2654435761  # Knuth's multiplicative hash, against data that repeats with the stride

Coefficients = tuple[tuple[float32, ...], ...]  # per node, highest power first

_lowest_bit = instruction("{ .reg .b64 t; brev.b64 t, $1; clz.b64 $0, t; }", (int32,), int64)
_exchange = instruction(
    "shfl.sync.bfly.b32 $0, $1, $2, 31, -1;", (uint32,), uint32, int32, pure=False
)


class Job(NamedTuple):
    source: Source
    values: Pointer
    table: Coefficients
    tiling: Tiling
    layout: banks.Layout
    amount: float32  # of a row without a weight
    weighted: Flag


class Tile(NamedTuple):
    corner: Pointer
    member: int
    quantum: float  # the weight of one unit


def is_like_a_spline(table: Host) -> bool:
    terms, width = table.shape
    if not terms <= width <= WIDEST:
        return False
    shares = polyval(np.linspace(0, 1, 65), table)
    return bool(shares.min() > -1e-9 and shares.max() < 1 + 1e-9)


def add(
    source: Source,
    segments: Segments,
    rows: int,
    target: tuple[Array, Counters],
    tiling: Tiling,
    table: Host,
    room: int,
) -> None:
    d, width, processors = len(source.axes), table.shape[1], limits().processors
    layout = banks.fit(tiling.spans, width, room // 4, rows // max(processors, segments.size))
    words = layout.cells * layout.copies
    segments, blocks = segments.spaced(rows, words, width**d, processors)
    padded = np.zeros((width, width), float32)
    padded[: len(table)] = table
    coefficients = tuple(map(tuple, padded[::-1].T))
    amount = float32(tiling.units * LEAST_VALUE / (float(LAST_FACTOR) if d > 1 else 1))
    weighted = flag(source.weights.size > 0)
    job = Job(source, target[0], coefficients, tiling, layout, amount, weighted)
    kernel = NARROW_KERNEL if d == 1 and not weighted else WIDE_KERNEL
    kernel.launch(blocks, 4 * words, job, segments, target[1])


def add_tiles(job: Job, segments: Segments, counters: Counters) -> None:
    corner, nodes, words, layout = registers(int32), registers(int32), shared(uint32), job.layout
    low, high = stretch(segments)
    segment = find(segments, low, 0, segments.size)
    while low < high:
        first, low = part_of(segments, segment, low, high)
        if first < low:
            row = row_at(segments, segment, first)
            member = open_tile(segments, segment, job.tiling, corner)
            mean = _mean_weight(job.source.weights, row, low - first) if len(job.weighted) else 1
            tile = Tile(corner, member, mean / job.tiling.units)
            for word in range(thread(), layout.cells * layout.copies, threads()):
                words[word] = 0
            barrier()
            weight, bad = _scatter(job, tile, row + thread(), row + low - first)
            count(counters, member, thread(), weight, bad)
            barrier()
            for cell in range(thread(), layout.cells, threads()):
                units = banks.sum_of_copies(cell, layout.copies)
                if units:
                    banks.nodes_of(layout, len(job.table), cell, nodes)
                    _add_to_grid(job, tile, nodes, float64(units))
            barrier()  # before the next tile is cleared
        segment += 1


# As many threads as fit without spilling registers, to hide the latency of loads.
NARROW_KERNEL, WIDE_KERNEL = Kernel(add_tiles, 1024), Kernel(add_tiles, 512)


@device
def _mean_weight(weights: Column, first: int, rows: int) -> float:
    """Of a sample, which every warp takes for itself. It only sets the scale of the units."""
    gap, sample, mean = max(1, rows // SAMPLES), thread() & WARP - 1, 0.0
    while sample < SAMPLES:
        weight = read(weights, first + (sample * gap + (sample * SCATTER >> 8) % gap) % rows)
        mean += weight * (1 / SAMPLES) if 0 < weight < math.inf else 0.0
        sample += WARP
    for bit in range(5):
        bits = reinterpret(uint64, mean)
        low, high = _exchange(uint32(bits), 1 << bit), _exchange(uint32(bits >> 32), 1 << bit)
        mean += reinterpret(float64, int64(high) << 32 | int64(low))
    return mean


class Batch(NamedTuple):
    """The rows that a thread has in its registers, and where it notes what became of them."""

    job: Job
    tile: Tile
    lane: banks.Lane
    placed: Placed
    weight_bits: Pointer
    owned: Pointer  # per axis, the first nodes that are this tile's: for row 0, then for the rest
    units_per_weight: float
    dither: float32
    missed: Pointer  # one entry, with a bit per row
    weight: Pointer  # one entry: of the rows that fit


@device
def _batch_size(job: Job) -> int:
    return BATCH // len(job.source.axes) if len(job.source.axes) < 3 else 1


@device
def _scatter(job: Job, tile: Tile, row: int, last: int) -> tuple[float, float]:
    """Add this thread's rows to the tile, and return their tally."""
    source, d, size = job.source, len(job.source.axes), _batch_size(job)
    lane = banks.Lane(registers(int32), registers(int32))
    placed = Placed(registers(int64), registers(int32), registers(float32))
    banks.plan_lane(job.layout, len(job.table), lane)
    bits, owned = registers(int64), registers(uint32)
    missed, weight = registers(int32), registers(float64)
    for j in range(d):
        firsts = source.axes[j].nodes - len(job.table) + 1
        owned[j] = owned[d + j] = opaque(int32(min(job.tiling.strides[j], firsts - tile.corner[j])))
    left, seed = int32(turns(row, last, threads())), uint32(row * SCATTER)
    weight[0], bad, scale = 0 if len(job.weighted) else left, 0.0, 1 / tile.quantum
    step, taken = threads(), int32(size)
    while left > 0:
        if left < size:  # the last few go one at a time, which spares the others a test each
            step, taken, owned[d] = 0, int32(1), 0
        if len(job.weighted):
            fetch(source.weights, row, step, size, size, bits, 0)
        place(source, tile.member, tile.corner, row, step, size, placed)
        missed[0], seed = 0, uint32(seed * 1664525 + 1013904223)
        dither = fraction_of(seed)
        _add_batch(Batch(job, tile, lane, placed, bits, owned, scale, dither, missed, weight))
        others, k = int32(missed[0] & (1 << taken) - 1), 0
        while others:
            while not others & 1:  # so that lanes with different rows are dealt with together
                others, k = int32(others >> 1), k + 1
            row_weight, row_bad = tally_of(source.axes, source.weights, row + k * step)
            weight[0] += row_weight if len(job.weighted) else row_weight - 1
            bad += row_bad
            if len(job.weighted) and row_weight > 0 and float32(row_weight * scale) > HEAVIEST:
                _add_heavy_row(job, tile.member, row + k * step, row_weight)
            others = int32(others - 1)
        row, left = row + taken * threads(), int32(left - taken)
    return weight[0], bad


class Patch(NamedTuple):
    """One row's nodes, in the order in which its lane visits them."""

    batch: Batch
    amount: float32
    shares: Pointer
    addresses: Pointer  # each axis's part
    wrapped: Pointer  # one entry, with a bit per visit, the first highest


@device
def _add_row(k: int, batch: Batch) -> None:
    job, size = batch.job, _batch_size(batch.job)
    d, width = len(job.source.axes), len(job.table)
    if k >= size:
        return
    firsts, fits, amount, weight = registers(int32), True, job.amount, 0.0
    for j in range(d):
        firsts[j] = batch.placed.nodes[j * size + k]
        fits &= uint32(firsts[j]) < batch.owned[d + j if k else j]
    if len(job.weighted):
        weight = decode(job.source.weights, batch.weight_bits[k])
        amount = float32(weight * batch.units_per_weight)
        fits &= (weight >= 0) & (amount <= HEAVIEST)
    if not fits:
        batch.missed[0] |= 1 << k
        return
    if len(job.weighted):
        batch.weight[0] += weight
    shares, addresses, wrapped = registers(float32), registers(int32), registers(int64)
    for j in range(d):
        for node in range(width):
            shares[j * width + node] = _share(job.table, node, batch.placed.t[j * size + k])
        banks.order_visits(job.layout, batch.lane, width, j, firsts[j], shares, addresses)
    wrapped[0] = 0
    _add_planes(Patch(batch, amount, shares, addresses, wrapped))
    if wrapped[0]:
        _carry(job, batch.tile, firsts, wrapped[0])


_add_batch = repeated(_add_row, BATCH)


@device
def _share(table: Coefficients, node: int, t: float32) -> float32:
    total = table[node][0]
    for power in range(1, len(table)):
        total = total * t + table[node][power]
    return abs(total)  # rounding may leave a share of 0 a little below


@device
def _add_plane(plane: int, patch: Patch) -> None:
    job, shares, addresses = patch.batch.job, patch.shares, patch.addresses
    d, width = len(job.source.axes), len(job.table)
    if plane >= (width if d == 3 else 1):
        return
    amount, start = patch.amount * shares[plane] if d == 3 else patch.amount, (d - 1) * width
    carries = uint32(0)
    for line in range(width if d > 1 else 1):
        part, address = amount, addresses[plane] if d == 3 else int32(0)
        if d > 1:
            part *= shares[start - width + line]
            address = int32(address + addresses[start - width + line])
        for k in range(start, start + width):
            if len(job.weighted):  # rounding at random keeps light rows unbiased
                units = uint32(part * shares[k] + patch.batch.dither)
            else:
                last = shares[k] * LAST_FACTOR if d > 1 else shares[k]
                units = reinterpret(uint32, part * last)
            carries = add_to_shared(int32(address + addresses[k]), units, carries)
    patch.wrapped[0] = patch.wrapped[0] << width * width | int64(carries)


_add_planes = repeated(_add_plane, WIDEST)


@device
def _carry(job: Job, tile: Tile, firsts: Pointer, wrapped: int) -> None:
    """Give the grid what a patch's cells lost by wrapping."""
    d, width, nodes = len(job.source.axes), len(job.table), registers(int32)
    while wrapped:
        rest = _lowest_bit(wrapped)
        for back in range(d):
            rest, from_last = banks.divide(rest, width)
            j = d - 1 - back
            nodes[j] = banks.visited(job.layout, width, j, firsts[j], width - 1 - from_last)
        _add_to_grid(job, tile, nodes, 2.0**32)
        wrapped &= wrapped - 1


@device
def _add_to_grid(job: Job, tile: Tile, nodes: Pointer, units: float) -> None:
    index = tile.member
    for j in range(len(job.source.axes)):
        index = index * job.source.axes[j].nodes + tile.corner[j] + nodes[j]
    atomic_add(job.values, index, units * tile.quantum)


@device
def _add_heavy_row(job: Job, member: int, row: int, weight: float) -> None:
    axes, t, firsts = job.source.axes, registers(float64), registers(int64)
    d, width, patch = len(axes), len(job.table), 1
    for j in range(d):
        frame = (member * d + j) * FRAME
        firsts[j], t[j] = locate(axes[j], job.source.frames, frame, read(axes[j].column, row))
        patch *= width if firsts[j] >= 0 else 0
    while patch:
        patch -= 1
        index, part, rest = member, weight, int32(patch)
        for j in range(d):
            rest, k = banks.divide(rest, width)
            index = index * axes[j].nodes + firsts[j] + k
            part *= share(axes[j].table, k, t[j])
        atomic_add(job.values, index, max(part, 0.0))
