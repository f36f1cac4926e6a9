"""Binning: long members go through shared-memory tiles where `tiles.py` can take them.

Everything else is binned here, in float64. A thread owns one node of the patch that a row touches
and walks many rows. So a warp's atomic adds fall on adjacent cells, a wide patch needs no more
registers than a narrow one, and tied or sorted rows add up in a register until the cell changes.
"""

import math
from collections.abc import Sequence

import cupy
import numpy as np

from ..interface import Lattice, Tally
from ..rows import Array, Host, Rows
from . import tiles
from .columns import Column, judge, read
from .compiler import atomic_add, device, registers, unfused_product
from .gpu import upload
from .launch import Flag, Kernel, Pointer, flag, items
from .pieces import pieces
from .shares import FRAME, INVERSE_STEP, ORIGIN, STEP, UNIT, Axis, Table, frames_of, locate, share
from .tally import Counters, count
from .tasks import Tasks, share_out, walk


def spread(
    rows: Rows,
    lattice: Lattice,
    shape: tuple[int, ...],
    tables: Sequence[Host],
    noise: float,
    unit: Host | None = None,
    *,
    large_tiles: bool,
) -> tuple[Array, Tally]:
    values, counters = cupy.zeros((len(rows.first), *shape)), Counters.zeros(len(rows.first))
    reached = [table.shape[1] for table in tables]
    if unit is not None:
        spans = (unit / lattice.step).max(axis=0, initial=0) * reached + 2
        reached = np.minimum(spans, shape).astype(int).tolist()
    patch = math.prod(reached)
    tiled = unit is None and tiles.can_bin(shape, tables[0], noise)
    all_frames, *coefficients = upload(frames_of(lattice, unit), *(t.astype(float) for t in tables))
    all_frames = all_frames.reshape(len(rows.first), len(shape) * FRAME)
    on_device = [Table(c, *table.shape) for c, table in zip(coefficients, tables, strict=True)]
    for members, piece in pieces(rows, patch * (1 if tiled else sum(len(t) + 4 for t in tables))):
        axes = tuple(map(Axis, map(Column.of, piece.columns), on_device, shape, reached))
        source = axes, Column.of(piece.weights), all_frames[members]
        target = values[members], counters.take(members)
        if tiled:
            piece = tiles.bin_long_members(piece, source, target, tables[0], large_tiles)
        table, lanes = share_out(piece, add_nodes.threads, patch)
        if len(table):
            tasks = Tasks(upload(table)[0], len(table), lanes)
            work = len(table) * lanes * patch
            add_nodes.over(work, *source, *target, tasks, patch, flag(unit is not None))
    return values, counters.to_host()


@Kernel
def add_nodes(
    axes: tuple[Axis, ...],
    weights: Column,
    frames: Pointer,
    values: Pointer,
    counters: Counters,
    tasks: Tasks,
    patch: int,
    stretched: Flag,
) -> None:
    d = len(axes)
    offsets = registers(np.int64)
    for item in items(tasks.size * tasks.lanes * patch):
        walker, rest = divmod(item, patch)
        keeps_tally = rest == 0
        for j in range(d):
            rest, offsets[d - 1 - j] = divmod(rest, axes[d - 1 - j].reached)
        member, first, last = walk(tasks, walker)
        weight = bad = held = 0.0
        held_cell = 0
        for row in range(first, last, tasks.lanes):
            cell, part, finite = member, 1.0, True
            for j in range(d):
                x, frame = read(axes[j].column, row), (member * d + j) * FRAME
                if len(stretched):
                    node, factor = _stretched_share(axes[j], frames, frame, x, offsets[j])
                else:
                    node, factor = _aligned_share(axes[j], frames, frame, x, offsets[j])
                cell = cell * axes[j].nodes + node
                part *= factor
                finite &= math.isfinite(x)
            row_weight, row_bad = judge(read(weights, row), finite)
            weight += row_weight
            bad += row_bad
            if row_weight > 0 and part != 0:
                if cell != held_cell and held != 0:
                    atomic_add(values, held_cell, held)
                    held = 0.0
                held_cell = cell
                held += row_weight * part
        if held != 0:
            atomic_add(values, held_cell, held)
        if keeps_tally:
            count(counters, member, walker, weight, bad)


@device
def _aligned_share(
    axis: Axis, frames: Pointer, frame: int, x: float, offset: int
) -> tuple[int, float]:
    first, t = locate(axis, frames, frame, x)
    return first + offset, share(axis.table, offset, t) if first >= 0 else 0.0


@device
def _stretched_share(
    axis: Axis, frames: Pointer, frame: int, x: float, offset: int
) -> tuple[int, float]:
    origin, unit, width = frames[frame + ORIGIN], frames[frame + UNIT], axis.table.width
    reach = unfused_product(unit, 0.5 * width)
    first = (x - reach - origin) * frames[frame + INVERSE_STEP]
    index = offset + (int(min(first, axis.nodes - axis.reached)) if first > 0 else 0)
    node = origin + unfused_product(float(index), frames[frame + STEP])
    if not node - reach < x <= node + reach:
        return index, 0.0
    place = (x - node) / unit + 0.5 * width
    whole = max(0, min(int(place), width - 1))
    return index, share(axis.table, width - 1 - whole, place - whole)
