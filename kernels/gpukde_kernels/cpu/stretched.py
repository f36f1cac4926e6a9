"""Binning by tables whose pieces do not line up with the lattice."""

from collections.abc import Sequence

import numpy as np

from ..interface import Lattice
from ..rows import Host, Rows
from .compiler import Pointer, entry, inlined, step, unfused
from .simd import at
from .source import BLOCK, aligned, data, describe, read, screen, workspace

AXES = 4  # fewer are padded in front with axes of one node


def row_nanoseconds(
    spacing: Host, shape: tuple[int, ...], tables: Sequence[Host], unit: Host
) -> float:
    widths = [table.shape[1] for table in tables]
    reached = np.minimum((unit / spacing).max(axis=0) * widths + 1, shape)
    return float(4 * reached.sum() + 0.3 * reached.prod())


def add_stretched(
    rows: Rows,
    lattice: Lattice,
    shape: tuple[int, ...],
    tables: Sequence[Host],
    unit: Host,
    values: Host,
    tally: Host,
) -> None:
    d = len(shape)
    sizes = np.array([table.shape for table in tables])
    pieces = np.zeros((d, sizes[:, 1].max(), sizes[:, 0].max()))
    for axis, table in enumerate(tables):
        pieces[axis, : table.shape[1], : len(table)] = table.T[::-1]
    nodes = np.array((1,) * (AXES - d) + shape)
    where = *lattice, np.ascontiguousarray(unit), nodes
    space, spans = workspace(d + 1, AXES * max(shape)), np.empty((AXES, 2), np.int64)
    _add(describe(rows), rows.first, rows.last, *where, pieces, sizes, space, spans, values, tally)


@unfused
def _node(origin: float, spacing: float, k: int) -> float:
    return origin + k * spacing


@inlined
def _span(x: float, origin: float, spacing: float, reach: float, nodes: int) -> tuple[int, int]:
    """The nodes with `node - reach < x <= node + reach`."""
    low = int(min(max((x - reach - origin) / spacing, 0.0), nodes))
    high = int(min(max((x + reach - origin) / spacing + 2, 0.0), nodes))
    while low < high and not x <= _node(origin, spacing, low) + reach:
        low += 1
    while low < high and not _node(origin, spacing, high - 1) - reach < x:
        high -= 1
    return low, high


@entry
def _add(
    source: Host,
    first: Host,
    last: Host,
    origin: Host,
    spacing: Host,
    unit: Host,
    nodes: Host,
    pieces: Host,
    sizes: Host,
    space: Host,
    spans: Host,
    values: Host,
    tally: Host,
) -> None:
    d, longest = len(sizes), max(nodes[0], nodes[1], nodes[2], nodes[3])
    block = aligned(space)
    shares = at(block, (d + 1) * BLOCK)
    for padding in range(AXES - d):
        spans[padding, 0], spans[padding, 1], shares[padding * longest] = 0, 1, 1.0

    for m in range(len(first)):
        tile = at(data(values), m * nodes[0] * nodes[1] * nodes[2] * nodes[3])
        for start in range(first[m], last[m], BLOCK):
            size = min(BLOCK, last[m] - start)
            read(source, start, size, block)
            weight, bad = screen(block, d, size, source[d, 2] > 0)
            tally[m, 0] += weight
            tally[m, 1] += bad
            for i in range(size):
                near = block[d * BLOCK + i] > 0
                for axis in range(d):
                    if near:
                        slot, reach = AXES - d + axis, unit[m, axis] * sizes[axis, 1] / 2
                        x = block[axis * BLOCK + i]
                        low, high = _span(x, origin[m, axis], spacing[m, axis], reach, nodes[slot])
                        spans[slot, 0], spans[slot, 1], near = low, high - low, low < high
                if not near:
                    continue
                for axis in range(d):
                    slot, x = AXES - d + axis, block[axis * BLOCK + i]
                    terms, width, scale = sizes[axis, 0], sizes[axis, 1], 1 / unit[m, axis]
                    for k in range(spans[slot, 1]):
                        node = _node(origin[m, axis], spacing[m, axis], spans[slot, 0] + k)
                        place = (x - node) * scale + width / 2
                        piece = min(max(int(place), 0), width - 1)
                        table, share = data(pieces[axis, piece]), 0.0
                        for power in range(terms - 1, -1, -1):
                            share = share * (place - piece) + table[power]
                        shares[slot * longest + k] = share
                _add_patch(tile, nodes, spans, shares, longest, block[d * BLOCK + i])


@step
def _add_patch(
    tile: Pointer, nodes: Host, spans: Host, shares: Pointer, longest: int, weight: float
) -> None:
    for a in range(spans[0, 1]):
        for b in range(spans[1, 1]):
            plane = (spans[0, 0] + a) * nodes[1] + spans[1, 0] + b
            amount = weight * shares[a] * shares[longest + b]
            for c in range(spans[2, 1]):
                run = at(tile, (plane * nodes[2] + spans[2, 0] + c) * nodes[3] + spans[3, 0])
                share = amount * shares[2 * longest + c]
                for k in range(spans[3, 1]):
                    run[k] += share * shares[3 * longest + k]
