"""Binning by tables whose pieces do not line up with the lattice."""

from collections.abc import Sequence

import numpy as np

from ..interface import Lattice
from ..rows import Host, Rows
from .compiler import Pointer, entry, inlined, unfused
from .simd import at, fill, integers, load, plus, ramp, store, times, times_plus, where_positive
from .source import ACROSS, BLOCK, aligned, data, describe, read, screen, workspace

FRAME = 5  # entries per axis
ORIGIN, STEP, PER_STEP, PER_UNIT, REACH = range(FRAME)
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
    d, padding = len(shape), AXES - len(shape)
    sizes = np.array([table.shape for table in tables])
    pieces = np.zeros((d, sizes[:, 1].max(), sizes[:, 0].max()))
    for axis, table in enumerate(tables):
        pieces[axis, : table.shape[1], : len(table)] = table.T[::-1]
    frames = np.stack([*lattice, 1 / lattice.step, 1 / unit, unit * sizes[:, 1] / 2], axis=-1)
    longest = max(shape) + len(ACROSS)
    space, nodes = workspace(d + 1 + d, AXES * longest), (1,) * padding + shape
    _add(
        describe(rows),
        rows.first,
        rows.last,
        frames,
        nodes,
        longest,
        pieces,
        sizes,
        space,
        values,
        tally,
    )


@unfused
def _node(origin: float, spacing: float, k: float) -> float:
    return origin + k * spacing


@inlined
def _spans(
    x: Pointer, size: int, frame: Pointer, nodes: int, lows: Pointer, counts: Pointer
) -> None:
    """Per row, the first node with `node - reach < x <= node + reach`, and how many there are."""
    origin, spacing, scale, reach = frame[ORIGIN], frame[STEP], frame[PER_STEP], frame[REACH]
    for i in range(size):
        low = np.floor(min(max((x[i] - reach - origin) * scale, 0.0), nodes))
        high = np.floor(min(max((x[i] + reach - origin) * scale + 2, 0.0), nodes))
        low += 0.0 if x[i] <= _node(origin, spacing, low) + reach else 1.0
        high -= 0.0 if _node(origin, spacing, high - 1) - reach < x[i] else 1.0
        high -= 0.0 if _node(origin, spacing, high - 1) - reach < x[i] else 1.0
        lows[i], counts[i] = np.int32(low), np.int32(high - low)


@inlined
def _shares(
    x: float,
    frame: Pointer,
    low: int,
    size: int,
    pieces: Pointer,
    stride: int,
    terms: int,
    width: int,
    out: Pointer,
) -> None:
    """Of `size` nodes from `low` on, followed by zeros up to a whole vector."""
    origin, spacing, scale = frame[ORIGIN], frame[STEP], frame[PER_UNIT]
    if width > 2:
        for k in range(size):
            place = (x - _node(origin, spacing, float(low + k))) * scale + width / 2
            piece = min(max(int(place), 0), width - 1)
            share = 0.0
            for power in range(terms - 1, -1, -1):
                share = share * (place - piece) + pieces[piece * stride + power]
            out[k] = share
        store(out, size, fill(0.0, ACROSS))
        return
    # With so few pieces it is faster to evaluate them all, a vector of nodes at a time.
    start, k = (x - _node(origin, spacing, float(low))) * scale + width / 2, 0
    while k < size:
        number = plus(ramp(ACROSS), float(k))
        places = times_plus(number, -spacing * scale, start)
        shares = _polynomial(pieces, terms, places)
        if width == 2:
            places = plus(places, -1.0)
            shares = where_positive(places, _polynomial(at(pieces, stride), terms, places), shares)
        store(out, k, where_positive(times_plus(number, -1.0, float(size)), shares, 0.0))
        k += len(ACROSS)


@inlined
def _polynomial(coefficients: Pointer, terms: int, t: Pointer) -> Pointer:
    value = fill(coefficients[terms - 1], ACROSS)
    while terms > 1:
        terms -= 1
        value = times_plus(value, t, coefficients[terms - 1])
    return value


@entry
def _add(
    source: Host,
    first: Host,
    last: Host,
    frames: Host,
    nodes: tuple[int, int, int, int],
    longest: int,
    pieces: Host,
    sizes: Host,
    space: Host,
    values: Host,
    tally: Host,
) -> None:
    d, block, stride = len(sizes), aligned(space), pieces.shape[2]
    spans, shares = integers(at(block, (d + 1) * BLOCK)), at(block, (2 * d + 1) * BLOCK)
    tables, table_size = data(pieces), pieces.shape[1] * stride
    for padding in range(AXES - d):
        shares[padding * longest] = 1.0

    for m in range(len(first)):
        tile = at(data(values), m * nodes[0] * nodes[1] * nodes[2] * nodes[3])
        frame = data(frames[m])
        for start in range(first[m], last[m], BLOCK):
            size = min(BLOCK, last[m] - start)
            read(source, start, size, block)
            weight, bad = screen(block, d, size, source[d, 2] > 0)
            tally[m, 0] += weight
            tally[m, 1] += bad
            for j in range(d):
                lows = at(spans, 2 * j * BLOCK)
                _spans(
                    at(block, j * BLOCK),
                    size,
                    at(frame, FRAME * j),
                    nodes[AXES - d + j],
                    lows,
                    at(lows, BLOCK),
                )
            for i in range(size):
                near, corner = block[d * BLOCK + i] > 0, 0
                for j in range(d):
                    near &= spans[(2 * j + 1) * BLOCK + i] > 0
                for j in range(d if near else 0):
                    low, count = spans[2 * j * BLOCK + i], spans[(2 * j + 1) * BLOCK + i]
                    corner = corner * nodes[AXES - d + j] + low
                    _shares(
                        block[j * BLOCK + i], at(frame, FRAME * j), low, count,
                        at(tables, j * table_size), stride, sizes[j, 0], sizes[j, 1],
                        at(shares, (AXES - d + j) * longest),
                    )  # fmt: skip
                if near:
                    counts = at(spans, (2 * d - 1) * BLOCK + i)
                    _add_patch(
                        at(tile, corner), nodes, counts, d, shares, longest, block[d * BLOCK + i]
                    )


@inlined
def _add_patch(
    patch: Pointer,
    nodes: tuple[int, int, int, int],
    counts: Pointer,
    d: int,
    shares: Pointer,
    longest: int,
    weight: float,
) -> None:
    """`counts` points at the last axis's number of nodes; each axis before is two blocks back."""
    length, lines = counts[0], counts[-2 * BLOCK] if d > 1 else 1
    for a in range(counts[-6 * BLOCK] if d > 3 else 1):
        for b in range(counts[-4 * BLOCK] if d > 2 else 1):
            plane, k = at(patch, (a * nodes[1] + b) * nodes[2] * nodes[3]), 0
            amount = weight * shares[a] * shares[longest + b]
            while k < length:
                run, c = times(load(shares, 3 * longest + k, ACROSS), amount), 0
                while c < lines:
                    cell = at(plane, c * nodes[3] + k)
                    store(cell, 0, times_plus(run, shares[2 * longest + c], load(cell, 0, ACROSS)))
                    c += 1
                k += len(ACROSS)
