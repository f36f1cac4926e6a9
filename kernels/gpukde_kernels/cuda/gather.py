"""From a grid to points, a thread to a point."""

import math

import cupy
import numpy as np

from ..interface import Lattice
from ..rows import Array, Host, Rows
from .columns import Column, read
from .compiler import device, registers
from .gpu import upload
from .launch import Kernel, Pointer, items
from .pieces import pieces
from .shares import FRAME, Axis, Table, frames_of, locate, share
from .tasks import Tasks, share_out, walk


def gather(values: Array, lattice: Lattice, table: Host, points: Rows) -> Array:
    values, result = cupy.ascontiguousarray(values, float), cupy.empty(int(points.counts.sum()))
    d, (terms, width), done = values.ndim - 1, table.shape, 0
    frames, coefficients = upload(frames_of(lattice), table.astype(float))
    frames, shares = frames.reshape(len(values), d * FRAME), Table(coefficients, terms, width)
    for members, piece in pieces(points._replace(weights=None), width**d * (terms + 4)):
        axes = tuple(
            Axis(Column.of(column), shares, nodes, width)
            for column, nodes in zip(piece.columns, values.shape[1:], strict=True)
        )
        tasks, lanes = share_out(piece, gather_points.threads)
        on_device, shifts = upload(tasks, done + piece.counts.cumsum() - piece.last)
        gather_points.over(
            len(tasks) * lanes,
            axes,
            frames[members],
            values[members],
            Tasks(on_device, len(tasks), lanes),
            shifts,
            result,
        )
        done += int(piece.counts.sum())
    return result


@Kernel
def gather_points(
    axes: tuple[Axis, ...],
    frames: Pointer,
    values: Pointer,
    tasks: Tasks,
    shifts: Pointer,  # per member, from a row to its place in `out`
    out: Pointer,
) -> None:
    d = len(axes)
    t = registers(np.float64)
    for walker in items(tasks.size * tasks.lanes):
        member, first, last = walk(tasks, walker)
        for row in range(first, last, tasks.lanes):
            cell, inside, otherwise = member, True, 0.0
            for j in range(d):
                x = read(axes[j].column, row)
                node, t[j] = locate(axes[j], frames, (member * d + j) * FRAME, x)
                cell = cell * axes[j].nodes + node
                inside &= node >= 0
                if math.isnan(x):
                    otherwise = x
            out[row + shifts[member]] = _sum_patch(axes, values, cell, t) if inside else otherwise


@device
def _sum_patch(axes: tuple[Axis, ...], values: Pointer, cell: int, t: Pointer) -> float:
    d, table = len(axes), axes[0].table
    lines, total = 1, 0.0
    for _ in range(d - 1):
        lines *= table.width
    for line in range(lines):
        start, stride, factor, rest = cell, 1, 1.0, line
        for back in range(1, d):
            rest, k = divmod(rest, table.width)
            stride *= axes[d - back].nodes
            start += k * stride
            factor *= share(table, k, t[d - back - 1])
        for k in range(table.width):
            total += factor * share(table, k, t[d - 1]) * values[start + k]
    return total
