"""Range, moments and bad values, in one read of each value.

A walker is a *team* of neighbouring threads, one for each axis. They take the same batch of rows,
and tell each other which of them are bad or outside the window. The block merges its walkers'
results, and the host merges the tasks. Rows of over `WARP` columns take several teams, which look
at each other's columns only if there is a window or a bad value.

Float32 rows without weights take `summarize_narrow`, which turns to float64 once per batch of 16
and still keeps about 12 digits. All others take `summarize_wide`, in float64.
"""

import math
from typing import NamedTuple

import cupy
import numpy as np
from numpy import float32, float64, int32, int64, uint32

from ..interface import Summary
from ..rows import Host, Rows
from ..summaries import empty_summary
from .columns import Column, column_at, column_table, decode, fetch, judge, read
from .compiler import (
    barrier,
    block,
    device,
    instruction,
    registers,
    reinterpret,
    shared,
    thread,
    threads,
)
from .gpu import upload
from .launch import Kernel, Pointer
from .moments import (
    WIDE_BATCH,
    Running,
    Totals,
    add_narrow,
    exact_pivot,
    merge,
    summary_of,
    wide_moments,
)
from .narrow import STRIP, count_ones, fma, greater, greatest, least, lesser
from .pieces import pieces
from .tasks import Tasks, share_out, turns, walk

WARP = 32
FIELDS = len(Summary._fields)
OUTSIDE = 16  # A batch's marks have a bit for each bad row, and this far up, for each row outside.

_any_in_warp = instruction(
    "{ .reg .pred own, any; setp.ne.s32 own, $1, 0; vote.sync.any.pred any, own, 0xffffffff;"
    " selp.s32 $0, 1, 0, any; }",
    (int32,),
    int32,
    pure=False,
)
_swap = instruction(
    "shfl.sync.bfly.b32 $0, $1, $2, 31, 0xffffffff;", (uint32,), uint32, int32, pure=False
)


class Source(NamedTuple):
    columns: Pointer
    d: int
    team: int  # threads; a power of two
    weights: Column
    window: Pointer  # (members, d, 2), if `windowed`
    windowed: int
    crosses: int  # whether teams look at each other's columns


class Seat(NamedTuple):
    """A thread's work. Beyond the last axis it repeats that; beyond the tasks it has no rows."""

    task: int
    lane: int
    member: int
    axis: int
    row: int
    left: int32  # rows


def summarize(rows: Rows, window: tuple[Host, Host] | None = None) -> Summary:
    several_teams = len(rows.columns) > WARP
    total = empty_summary(len(rows.first), len(rows.columns))
    if rows.counts.any():
        owners, parts = _summarize_tasks(rows, window, several_teams and window is not None)
        if several_teams and window is None and parts.bad.any():
            owners, parts = _summarize_tasks(rows, window, True)
        _merge_tasks(total, owners, parts)
    return total


def _summarize_tasks(
    rows: Rows, window: tuple[Host, Host] | None, crosses: bool
) -> tuple[Host, Summary]:
    """Each task's member, and its summary with an entry per axis in every field."""
    d = len(rows.columns)
    team = min(WARP, 1 << (d - 1).bit_length())
    teams = -(-d // team)
    sides = np.zeros((0, d, 2)) if window is None else np.stack(window, axis=-1, dtype=float)
    owners, parts = [], []
    for members, piece in pieces(rows, d * (4 + teams * crosses)):
        narrow = piece.weights is None and all(column.itemsize == 4 for column in piece.columns)
        kernel = summarize_narrow if narrow else summarize_wide
        table, lanes = share_out(piece, kernel.threads // team, team * teams)
        own_sides = _narrowed(sides[members]) if narrow else sides[members]
        on_device, columns, limits = upload(table, column_table(piece), own_sides)
        owners.append(table[:, 0] + members.start)
        parts.append(cupy.empty((len(table), d, FIELDS)))
        kernel.launch(
            teams * -(-len(table) * lanes * team // kernel.threads),
            8 * FIELDS * kernel.threads,
            Source(columns, d, team, Column.of(piece.weights), limits, window is not None, crosses),
            Tasks(on_device, len(table), lanes),
            parts[-1],
        )
    found = (parts[0] if len(parts) == 1 else cupy.concatenate(parts)).get()
    return np.concatenate(owners), Summary(*np.moveaxis(found, 2, 0))


@np.errstate(over="ignore")
def _narrowed(sides: Host) -> Host:
    """The window with float32 sides that holds the same float32 values."""
    rounded, inwards = sides.astype(float32), np.array([np.inf, -np.inf], float32)
    too_wide = np.where(inwards > 0, rounded < sides, rounded > sides)
    return np.where(too_wide, np.nextafter(rounded, inwards), rounded).astype(float)


@np.errstate(all="ignore")  # bad weights and overflow show in the result
def _merge_tasks(total: Summary, owners: Host, parts: Summary) -> None:
    members, starts, which = np.unique(owners, return_index=True, return_inverse=True)
    for field, part in zip(total[:3], parts[:3], strict=True):
        field[members] = np.add.reduceat(part[:, 0], starts)
    total.low[members] = np.minimum.reduceat(parts.low, starts)
    total.high[members] = np.maximum.reduceat(parts.high, starts)
    share = np.where(parts.weight == 0, 0, parts.weight / total.weight[owners, None])
    mean, low, high = np.add.reduceat(share * parts.mean, starts), total.low, total.high
    # A constant column has exactly its value for a mean, and so no scatter.
    total.mean[members] = mean = np.where(low[members] == high[members], low[members], mean)
    gap = parts.mean - mean[which]
    total.scatter[members] = np.add.reduceat(parts.scatter + parts.weight * gap * gap, starts)


@Kernel
def summarize_narrow(source: Source, tasks: Tasks, out: Pointer) -> None:
    """For float32 rows without weights."""
    seat = _seat(source, tasks)
    given, row, left = column_at(source.columns, seat.axis), seat.row, seat.left
    column = Column(given.address, given.stride, given.size, 4)  # a constant drops float64 loads
    floor, ceiling = _sides(source, seat.member, seat.axis)
    sides = float32(floor), float32(ceiling)
    total, bad = Running(0, 0.0, 0.0, 0.0), 0
    lowest, highest = float32(math.inf), float32(-math.inf)
    x = registers(float32)
    while True:
        _fetch_narrow(column, row, tasks.lanes, left, x)
        count, low, high, zero = STRIP, least(x), greatest(x), float32(0)
        for k in range(STRIP):
            zero = fma(x[k], 0, zero)  # NaN after any bad value
        plain = (left >= STRIP) & (zero == float32(0)) & (low >= sides[0]) & (high <= sides[1])
        if source.crosses or _anyone(source, not plain):
            if not _anyone(source, left > 0):
                break
            marks = _marks(source, seat, row, tasks.lanes, left, x, STRIP, sides)
            present = uint32((1 << min(max(left, 0), STRIP)) - 1)
            kept = uint32(present & ~(marks | marks >> OUTSIDE))
            count, bad = count_ones(kept), bad + count_ones(marks & present)
            _fill(x, kept, float32(math.nan))
            low, high = least(x), greatest(x)
            _fill(x, kept, exact_pivot(low, high))
        if count:
            total = add_narrow(total, x, count, low, high)
            lowest, highest = lesser(lowest, low), greater(highest, high)
        row, left = row + STRIP * tasks.lanes, int32(left - STRIP)
    _finish(source, tasks, seat, summary_of(total, bad, float64(lowest), float64(highest)), out)


@device
def _fetch_narrow(column: Column, row: int, step: int, left: int32, x: Pointer) -> None:
    bits = registers(int64)
    if left >= STRIP:
        fetch(column, row, step, STRIP, STRIP, bits, 0)
    else:
        fetch(column, _or_first(row, left), step, left, STRIP, bits, 0)
    for k in range(STRIP):
        x[k] = reinterpret(float32, uint32(bits[k]))


@device
def _or_first(row: int, left: int32) -> int:
    """A thread that has no rows left, but must keep in step, loads a row that surely exists."""
    return row if left > 0 else 0


@device
def _fill(x: Pointer, kept: uint32, filler: float32) -> None:
    for k in range(STRIP):
        x[k] = x[k] if kept >> k & 1 else filler


@Kernel
def summarize_wide(source: Source, tasks: Tasks, out: Pointer) -> None:
    seat = _seat(source, tasks)
    column, row, left = column_at(source.columns, seat.axis), seat.row, seat.left
    sides, weighted = _sides(source, seat.member, seat.axis), source.weights.size > 0
    total = Totals(0.0, 0.0, 0.0, math.inf, -math.inf, 0.0, 0.0)
    bits, weight_bits = registers(int64), registers(int64)
    x, w = registers(float64), registers(float64)
    while _anyone(source, left > 0):
        start = _or_first(row, left)
        fetch(column, start, tasks.lanes, left, WIDE_BATCH, bits, 0)
        if weighted:
            fetch(source.weights, start, tasks.lanes, left, WIDE_BATCH, weight_bits, 0)
        for k in range(WIDE_BATCH):
            x[k], w[k] = decode(column, bits[k]), 1
        marks = _marks(source, seat, row, tasks.lanes, left, x, WIDE_BATCH, sides)
        if left >= WIDE_BATCH and not (weighted or marks):  # nothing to test row by row
            batch = wide_moments(x, w, 0.0)
        else:
            bad = 0.0
            for k in range(WIDE_BATCH):
                given = decode(source.weights, weight_bits[k]) if weighted else 1.0
                w[k], row_bad = judge(given if k < left else 0.0, not marks >> k & 1)
                if marks >> OUTSIDE + k & 1:
                    w[k] *= 0  # a bad weight stays NaN
                bad += row_bad
            batch = wide_moments(x, w, bad)
        total = merge(total, batch)
        row, left = row + WIDE_BATCH * tasks.lanes, int32(left - WIDE_BATCH)
    _finish(source, tasks, seat, total, out)


@device
def _seat(source: Source, tasks: Tasks) -> Seat:
    group, which = divmod(block(), (source.d + WARP - 1) // WARP)
    walker, place = divmod(group * threads() + thread(), source.team)
    task, lane = divmod(walker, tasks.lanes)
    axis = min(which * WARP + place, source.d - 1)
    if task >= tasks.size:
        return Seat(task, lane, 0, axis, 0, int32(0))
    member, row, last = walk(tasks, walker)
    return Seat(task, lane, member, axis, row, int32(turns(row, last, tasks.lanes)))


@device
def _anyone(source: Source, answer: bool) -> bool:
    """Keeps a warp in step, where its threads have marks to swap."""
    return answer if source.team == 1 else _any_in_warp(answer) != 0


@device
def _sides(source: Source, member: int, axis: int) -> tuple[float, float]:
    if not source.windowed:
        return -math.inf, math.inf
    entry = 2 * (member * source.d + axis)
    return source.window[entry], source.window[entry + 1]


@device
def _marks(
    source: Source,
    seat: Seat,
    row: int,
    step: int,
    left: int32,
    x: Pointer,
    count: int,
    sides: Pointer,
) -> uint32:
    """Of a batch of `count` rows on all axes. `x` holds its values on the thread's own."""
    marks = uint32(0)
    for k in range(count):
        marks = uint32(marks | (not abs(x[k]) < float32(math.inf)) << k)
    if source.windowed:
        for k in range(count):
            marks = uint32(marks | ((x[k] < sides[0]) | (x[k] > sides[1])) << OUTSIDE + k)
    axis = thread() % WARP
    while source.crosses and axis < source.d:
        column, k = column_at(source.columns, axis), 0
        low, high = _sides(source, seat.member, axis)
        while k < left and k < count:
            value = read(column, row + k * step)
            mark = (not abs(value) < math.inf) | ((value < low) | (value > high)) << OUTSIDE
            marks, k = uint32(marks | mark << k), k + 1
        axis += WARP
    apart = int32(1)
    while apart < source.team:
        marks, apart = uint32(marks | _swap(marks, apart)), int32(2 * apart)
    return marks


@device
def _finish(source: Source, tasks: Tasks, seat: Seat, total: Totals, out: Pointer) -> None:
    board, half = shared(float64), tasks.lanes // 2
    while half:
        if half <= seat.lane < 2 * half:
            _store(board, thread(), total)
        barrier()
        if seat.lane < half:
            total = merge(total, _fetch(board, thread() + half * source.team))
        half //= 2
    repeats = seat.axis % WARP != thread() % source.team
    if seat.lane == 0 and seat.task < tasks.size and not repeats:
        _store(out, seat.task * source.d + seat.axis, total)


@device
def _store(out: Pointer, index: int, summary: Totals) -> None:
    for field in range(FIELDS):
        out[index * FIELDS + field] = summary[field]


@device
def _fetch(board: Pointer, index: int) -> Totals:
    i = index * FIELDS
    return Totals(
        board[i], board[i + 1], board[i + 2], board[i + 3], board[i + 4], board[i + 5], board[i + 6]
    )
