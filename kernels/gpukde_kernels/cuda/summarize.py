"""Range, moments and bad values.

Each task is summarized once per axis, by blocks that run side by side and share the cache. Threads
merge batches of rows by Chan's update, then each other's results; the host merges the tasks.
"""

import math
from typing import NamedTuple

import cupy
import numpy as np

from ..interface import Summary
from ..rows import Host, Rows
from ..summaries import empty_summary
from .columns import Column, column_at, judge, read_batch
from .compiler import barrier, block, device, registers, shared, thread, threads
from .gpu import upload
from .launch import Kernel, Pointer
from .pieces import pieces
from .tasks import Tasks, share_out, walk

BATCH = 8  # rows that a thread has in flight
FIELDS = len(Summary._fields)


class Source(NamedTuple):
    columns: Pointer
    d: int
    weights: Column
    window: Pointer  # (members, d, 2), if `windowed`
    windowed: int


def summarize(rows: Rows, window: tuple[Host, Host] | None = None) -> Summary:
    d, block_size = len(rows.columns), summarize_tasks.threads
    sides = np.zeros((0, d, 2)) if window is None else np.stack(window, axis=-1, dtype=float)
    owners, parts = [], []
    for members, piece in pieces(rows, d * (d + 4)):
        table, lanes = share_out(piece, block_size, d)
        columns = np.array([Column.of(column) for column in piece.columns], np.int64)
        on_device, columns, limits = upload(table, columns, sides[members])
        source = Source(columns, d, Column.of(piece.weights), limits, window is not None)
        owners.append(table[:, 0] + members.start)
        parts.append(cupy.empty((len(table), d, FIELDS)))
        summarize_tasks.launch(
            d * -(-len(table) * lanes // block_size),
            8 * FIELDS * block_size,
            source,
            Tasks(on_device, len(table), lanes),
            parts[-1],
        )
    total = empty_summary(len(rows.first), d)
    if parts:
        found = (parts[0] if len(parts) == 1 else cupy.concatenate(parts)).get()
        _merge_tasks(total, np.concatenate(owners), Summary(*np.moveaxis(found, 2, 0)))
    return total


@np.errstate(all="ignore")  # bad weights and overflow show in the result
def _merge_tasks(total: Summary, owners: Host, parts: Summary) -> None:
    members, starts, which = np.unique(owners, return_index=True, return_inverse=True)
    for field, part in zip(total[:3], parts[:3], strict=True):
        field[members] = np.add.reduceat(part[:, 0], starts)
    total.low[members] = np.minimum.reduceat(parts.low, starts)
    total.high[members] = np.maximum.reduceat(parts.high, starts)
    share = np.where(parts.weight == 0, 0, parts.weight / total.weight[owners, None])
    total.mean[members] = mean = np.add.reduceat(share * parts.mean, starts)
    gap = parts.mean - mean[which]
    total.scatter[members] = np.add.reduceat(parts.scatter + parts.weight * gap * gap, starts)


@Kernel
def summarize_tasks(source: Source, tasks: Tasks, out: Pointer) -> None:
    group, axis = divmod(block(), source.d)
    walker = group * threads() + thread()
    task, lane = divmod(walker, tasks.lanes)
    total = Summary(0.0, 0.0, 0.0, math.inf, -math.inf, 0.0, 0.0)
    if task < tasks.size:
        member, first, last = walk(tasks, walker)
        for row in range(first, last, BATCH * tasks.lanes):
            total = _merge(total, _summarize_batch(source, member, axis, row, tasks.lanes, last))
    board, half = shared(np.float64), tasks.lanes // 2
    while half:
        if half <= lane < 2 * half:
            _store(board, thread(), total)
        barrier()
        if lane < half:
            total = _merge(total, _fetch(board, thread() + half))
        half //= 2
    if lane == 0 and task < tasks.size:
        _store(out, task * source.d + axis, total)


@device
def _summarize_batch(
    source: Source, member: int, axis: int, row: int, step: int, last: int
) -> Summary:
    x, w = registers(np.float64), registers(np.float64)
    spoiled = outside = 0  # a bit per row
    for turn in range(source.d):
        j = turn + axis + 1  # ends on this block's axis, which stays in `x`
        j -= source.d if j >= source.d else 0
        read_batch(column_at(source.columns, j), row, step, last, BATCH, x, 0)
        for k in range(BATCH):
            spoiled |= (not math.isfinite(x[k])) << k
        if source.windowed:
            side = 2 * (member * source.d + j)
            for k in range(BATCH):
                outside |= ((x[k] < source.window[side]) | (x[k] > source.window[side + 1])) << k
    read_batch(source.weights, row, step, last, BATCH, w, 0)
    weight = bad = squared_weight = moment = scatter = 0.0
    low, high = math.inf, -math.inf
    for k in range(BATCH):
        w[k], row_bad = judge(w[k] if row + k * step < last else 0.0, not spoiled >> k & 1)
        if outside >> k & 1:
            w[k] *= 0  # a bad weight stays NaN
        weight += w[k]
        bad += row_bad
        if w[k] > 0:
            squared_weight += w[k] * w[k]
            moment += w[k] * x[k]
            low, high = min(low, x[k]), max(high, x[k])
    mean = min(max(moment / weight, low), high) if weight > 0 else 0.0
    for k in range(BATCH):
        if w[k] > 0:
            scatter += w[k] * (x[k] - mean) * (x[k] - mean)
    return Summary(weight, bad, squared_weight, low, high, mean, scatter)


@device
def _merge(a: Summary, b: Summary) -> Summary:
    if a.weight < b.weight:  # moving from the heavier mean keeps a far, light row from rounding it
        a, b = b, a
    weight, gap = a.weight + b.weight, b.mean - a.mean
    move = gap * (b.weight / weight) if b.weight > 0 else 0.0
    return Summary(
        weight,
        a.bad + b.bad,
        a.squared_weight + b.squared_weight,
        min(a.low, b.low),
        max(a.high, b.high),
        a.mean + move,
        a.scatter + b.scatter + a.weight * move * gap,
    )


@device
def _store(out: Pointer, index: int, summary: Summary) -> None:
    for field in range(FIELDS):
        out[index * FIELDS + field] = summary[field]


@device
def _fetch(board: Pointer, index: int) -> Summary:
    i = index * FIELDS
    return Summary(
        board[i], board[i + 1], board[i + 2], board[i + 3], board[i + 4], board[i + 5], board[i + 6]
    )
