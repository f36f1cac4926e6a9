"""Range, moments and bad values.

Each task is summarized once per axis, by blocks that run side by side and share the cache. Threads
merge batches of rows by Chan's update, then each other's results; the host merges the tasks.
"""

import math
from typing import NamedTuple

import cupy
import numpy as np
from numpy import int32

from ..interface import Summary
from ..rows import Host, Rows
from ..summaries import empty_summary
from .columns import Column, column_at, column_table, decode, fetch, judge
from .compiler import barrier, block, device, registers, shared, thread, threads
from .gpu import upload
from .launch import Flag, Kernel, Pointer, flag
from .pieces import pieces
from .tasks import Tasks, share_out, turns, walk

BATCH = 8  # rows that a thread has in flight
FIELDS = len(Summary._fields)


class Source(NamedTuple):
    columns: Pointer
    d: int
    weights: Column
    window: Pointer  # (members, d, 2), if `windowed`
    windowed: int
    weighted: Flag


def summarize(rows: Rows, window: tuple[Host, Host] | None = None) -> Summary:
    d, block_size = len(rows.columns), summarize_tasks.threads
    sides = np.zeros((0, d, 2)) if window is None else np.stack(window, axis=-1, dtype=float)
    owners, parts = [], []
    for members, piece in pieces(rows, d * (d + 4)):
        table, lanes = share_out(piece, block_size, d)
        on_device, columns, limits = upload(table, column_table(piece), sides[members])
        weights, weighted = Column.of(piece.weights), flag(piece.weights is not None)
        source = Source(columns, d, weights, limits, window is not None, weighted)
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
        member, row, last = walk(tasks, walker)
        left = int32(turns(row, last, tasks.lanes))
        while left > 0:
            total = _merge(total, _summarize_batch(source, member, axis, row, tasks.lanes, left))
            row, left = row + BATCH * tasks.lanes, int32(left - BATCH)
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
    source: Source, member: int, axis: int, row: int, step: int, left: int32
) -> Summary:
    bits, weight_bits = registers(np.int64), registers(np.int64)
    x, w = registers(np.float64), registers(np.float64)
    if len(source.weighted):
        fetch(source.weights, row, step, left, BATCH, weight_bits, 0)
    spoiled = outside = int32(0)  # a bit per row
    turn = 0
    while turn < source.d:
        turn += 1
        j = axis + turn  # ends on this block's axis, which stays in `x`
        j -= source.d if j >= source.d else 0
        column = column_at(source.columns, j)
        fetch(column, row, step, left, BATCH, bits, 0)
        for k in range(BATCH):
            x[k] = decode(column, bits[k])
            spoiled = int32(spoiled | (not abs(x[k]) < math.inf) << k)
        if source.windowed:
            side = 2 * (member * source.d + j)
            low, high = source.window[side], source.window[side + 1]
            for k in range(BATCH):
                outside = int32(outside | ((x[k] < low) | (x[k] > high)) << k)
    if left >= BATCH and not (len(source.weighted) or spoiled | outside):
        # There is nothing to test row by row.
        for k in range(BATCH):
            w[k] = 1
        return _moments(x, w, 0.0)
    bad = 0.0
    for k in range(BATCH):
        given = decode(source.weights, weight_bits[k]) if len(source.weighted) else 1.0
        w[k], row_bad = judge(given if k < left else 0.0, not spoiled >> k & 1)
        if outside >> k & 1:
            w[k] *= 0  # a bad weight stays NaN
        bad += row_bad
    return _moments(x, w, bad)


@device
def _moments(x: Pointer, w: Pointer, bad: float) -> Summary:
    weight = squared_weight = moment = scatter = 0.0
    low, high = math.inf, -math.inf
    for k in range(BATCH):
        weight += w[k]
        if w[k] > 0:
            squared_weight += w[k] * w[k]
            moment += w[k] * x[k]
            low, high = x[k] if x[k] < low else low, x[k] if x[k] > high else high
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
