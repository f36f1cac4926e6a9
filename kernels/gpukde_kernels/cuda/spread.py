"""Binning, through tiles in shared memory wherever a member has the rows to repay them.

`tiling.py` cuts the lattice into tiles. If there are several, `partition.py` sorts the rows by
tile. Then `tiles.py` adds them in fixed point where `noise` allows, and `nodes.py` in float64.
"""

import math
from collections.abc import Iterable, Sequence

import cupy
import numpy as np

from ..interface import Lattice, Tally
from ..rows import Array, Host, Rows
from . import nodes, partition, tiles
from .columns import Column
from .gpu import upload
from .launch import flag
from .pieces import pieces
from .places import ALIGNED, ROUGHLY, SINGLE_FRAME, STRETCHED, Source, single_frames
from .segments import Segments
from .shares import FRAME, Axis, Table, frames_of
from .tally import Counters
from .tiling import Tiling, choose, shared_bytes

Target = tuple[Array, Counters]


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
    size, d, room = len(rows.first), len(shape), shared_bytes(large_tiles)
    values, counters = cupy.zeros((size, *shape)), Counters.zeros(size)
    reached = [table.shape[1] for table in tables]
    if unit is not None:
        spans = (unit / lattice.step).max(axis=0, initial=0) * reached + 2
        reached = np.minimum(spans, shape).astype(int).tolist()
    patch, rough = math.prod(reached), unit is None and tiles.is_like_a_spline(tables[0])
    tiling = choose(shape, reached, noise if rough else 0, room)
    if tiling and not tiling.repays(rows.counts.max(initial=0), patch):
        tiling = None
    fixed_point = tiling is not None and tiling.units > 0
    singles = single_frames(lattice, shape, reached[0]) if fixed_point else None
    frames, words, *coefficients = upload(
        frames_of(lattice, unit),
        np.zeros(1) if singles is None else singles.view(np.int64),
        *(table.astype(float) for table in tables),
    )
    frames, words = frames.reshape(size, d * FRAME), words.view(np.float32)
    on_device = [Table(c, *table.shape) for c, table in zip(coefficients, tables, strict=True)]
    exactly = ALIGNED if unit is None else STRETCHED
    for members, piece in pieces(rows, patch * (1 if fixed_point else d + 4)):
        axes = tuple(map(Axis, map(Column.of, piece.columns), on_device, shape, reached))
        source = Source(axes, Column.of(piece.weights), frames[members], words, exactly)
        target = values[members], counters.take(members)
        if tiling:
            long, tiled = tiling.repays(piece.counts, patch), source
            if singles is not None and all(axis.column.itemsize == 4 for axis in axes):
                own = words[members.start * d * SINGLE_FRAME :]
                tiled = source._replace(single_frames=own, way=ROUGHLY, single=flag(True))
            elif fixed_point:
                tiled = source._replace(way=ROUGHLY)
            _add_in_tiles(_only(piece, long), tiled, target, tiling, tables[0], room)
            piece = _only(piece, ~long)
        if total := int(piece.counts.sum()):
            nodes.add(source, Segments.of_members(piece), total, target, None, room)
    return values, counters.to_host()


def _only(rows: Rows, chosen: Host) -> Rows:
    return rows._replace(last=np.where(chosen, rows.last, rows.first))


def _add_in_tiles(
    rows: Rows, source: Source, target: Target, tiling: Tiling, table: Host, room: int
) -> None:
    if not (total := int(rows.counts.sum())):
        return
    parts: Iterable[partition.Part] = (
        partition.by_tile(rows, source, tiling, target[1])
        if tiling.tiles > 1
        else [(source, Segments.of_members(rows), total)]
    )
    for part in parts:
        if tiling.units:
            tiles.add(*part, target, tiling, table, room)
        else:
            nodes.add(*part, target, tiling, room)
