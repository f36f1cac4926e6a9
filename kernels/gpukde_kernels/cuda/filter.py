"""Passes along one axis. Neighbouring threads read and write neighbouring cells on every axis."""

import math
from typing import NamedTuple

import cupy
import numpy as np

from ..rows import Array, Host
from .compiler import device, registers
from .gpu import upload
from .launch import Kernel, Pointer, items
from .shares import Table, share

LINES = 4  # that a thread filters together, evaluating each share once


class Lines(NamedTuple):
    """An array seen as `(members, before, nodes, after)`."""

    values: Pointer
    members: int
    before: int
    nodes: int
    after: int

    @classmethod
    def along(cls, values: Array, axis: int) -> "Lines":
        shape = values.shape
        before, after = math.prod(shape[1:axis]), math.prod(shape[axis + 1 :])
        return cls(cupy.ascontiguousarray(values, float), shape[0], before, shape[axis], after)


def filter(
    values: Array, axis: int, tables: Host, positions: Host, gain: Host | None = None
) -> Array:
    size, (_, terms, width) = positions.shape[1], tables.shape
    shape = *values.shape[:axis], size, *values.shape[axis + 1 :]
    source, target = Lines.along(values, axis), Lines.along(cupy.empty(shape), axis)
    parts = tables, positions, np.zeros(0) if gain is None else gain
    coefficients, places, gains = upload(*(np.asarray(part, float) for part in parts))
    groups = -(-source.before * source.after // LINES)
    filter_lines.over(
        source.members * groups * size,
        source,
        target,
        groups,
        Table(coefficients, terms, width),
        terms * width * (len(tables) > 1),
        places,
        size * (len(positions) > 1),
        gains,
        gain is not None,
    )
    return target.values


@Kernel
def filter_lines(
    source: Lines,
    target: Lines,
    groups: int,
    table: Table,
    table_stride: int,
    positions: Pointer,
    position_stride: int,
    gains: Pointer,
    scaled: int,
) -> None:
    starts, totals = registers(np.int64), registers(np.float64)
    lines = source.before * source.after
    for item in items(source.members * groups * target.nodes):
        member, rest = divmod(item, groups * target.nodes)
        if source.after == 1:
            group, output = divmod(rest, target.nodes)
        else:
            output, group = divmod(rest, groups)
        place = positions[member * position_stride + output] + (1 - 0.5 * table.width)
        place = min(max(place, -table.width), source.nodes)
        first = int(place) - (int(place) > place)
        for j in range(LINES):
            starts[j] = _start(source, member, min(group + j * groups, lines - 1))
            totals[j] = 0
        for k in range(max(0, -first), min(table.width, source.nodes - first)):
            factor = share(table, member * table_stride + k, place - first)
            for j in range(LINES):
                totals[j] += factor * source.values[starts[j] + (first + k) * source.after]
        for j in range(LINES):
            if group + j * groups < lines:
                total = totals[j] * gains[member] if scaled else totals[j]
                cell = _start(target, member, group + j * groups) + output * target.after
                target.values[cell] = 0.0 if scaled and total < 0 else total


@device
def _start(lines: Lines, member: int, line: int) -> int:
    before, after = divmod(line, lines.after)
    return (member * lines.before + before) * lines.nodes * lines.after + after


def box(values: Array, axis: int, radius: Host, edge: Host) -> Array:
    sums, result = Lines.along(cupy.cumsum(values, axis=axis), axis), cupy.empty(values.shape)
    taps = upload(np.asarray(radius, np.int64), np.asarray(edge, float))
    box_lines.over(result.size, sums, *taps, result)
    return result


@Kernel
def box_lines(sums: Lines, radii: Pointer, edges: Pointer, out: Pointer) -> None:
    cells = sums.before * sums.nodes * sums.after
    for cell in items(sums.members * cells):
        member, node = cell // cells, cell // sums.after % sums.nodes
        radius, edge = radii[member], edges[member]
        inner, outer = _window(sums, cell, node, radius), _window(sums, cell, node, radius + 1)
        out[cell] = ((1 - edge) * inner + edge * outer) / (2 * radius + 1 + 2 * edge)


@device
def _window(sums: Lines, cell: int, node: int, radius: int) -> float:
    total = sums.values[cell + min(radius, sums.nodes - 1 - node) * sums.after]
    return total - sums.values[cell - (radius + 1) * sums.after] if node > radius else total
