"""Binning: each thread adds to tiles of its own, a vector per run of nodes."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..interface import Coded, Lattice, Tally
from ..rows import Host, Rows, total
from .coded import to_nodes, to_slots
from .compiler import Count, Pointer, entry, inlined, step
from .shares import leading_shares, locate, pad, patch_run
from .simd import (
    address,
    at,
    horner,
    integers,
    interleave,
    load,
    load_rows,
    plus,
    prefetch,
    store,
    times,
    times_plus,
)
from .source import (
    ACROSS,
    BLOCK,
    aligned,
    convert,
    data,
    describe,
    line_ahead,
    over_rows,
    read,
    read_column,
    screen,
    workspace,
)
from .stretched import add_stretched, row_nanoseconds
from .threads import over_range

OVERHANG = 16  # a vector may reach past the last node, where it adds zeros
PRIVATE_CELLS = 1 << 24  # in the tiles of all threads but the first two
CACHED_CELLS = 1 << 22
# In the tiles of coded rows. Looking ahead gained nothing on 2e5, and a quarter on 3e6.
STACKED_CELLS = 1 << 19
NO_CODES, NO_FRAMES = np.empty(0, np.int32), np.empty((0, 0, 4))
GROUP = 8  # rows in one turn of the adding loop
COPIES, COPIED_NODES = 8, 1 << 14  # tied rows take turns on copies of a short 1-D tile
CROWDED_NODES = 256  # and so do all rows on one this short


def spread(rows: Rows, *how: Any, **more: Any) -> tuple[Host, Tally]:
    return spread_pieces(lambda: [rows], *how, **more)


def spread_coded(
    pieces: Callable[[], Iterable[Coded]],
    kept: Host,
    kinds: int,
    lattice: Lattice,
    shape: tuple[int, ...],
    tables: Sequence[Host],
    noise: float,
) -> Host:
    frames, slots = np.empty((0, 2, kinds)), np.full(kinds, -1, np.int32)
    slots[kept], common = range(len(kept)), Lattice(lattice.origin[:1], lattice.step[:1])
    if (lattice.origin != common.origin).any() or (lattice.step != common.step).any():
        frames = np.zeros((len(shape), 2, kinds))
        frames[:, 0, kept], frames[:, 1, kept] = lattice.origin.T, 1 / lattice.step.T
        common = Lattice(np.zeros((1, len(shape))), np.ones((1, len(shape))))

    def readable() -> Iterable[Coded]:  # beforehand, so that the rows keep their numbers
        return ((convert(rows), codes) for rows, codes in pieces())

    return _spread(readable, common, shape, tables, noise, None, frames, slots)[0]


def spread_pieces(
    pieces: Callable[[], Iterable[Rows]], *how: Any, **more: Any
) -> tuple[Host, Tally]:
    return _spread(lambda: ((rows, NO_CODES) for rows in pieces()), *how, **more)


def _spread(
    pieces: Callable[[], Iterable[Coded]],
    lattice: Lattice,
    shape: tuple[int, ...],
    tables: Sequence[Host],
    noise: float,
    unit: Host | None = None,
    frames: Host = NO_FRAMES,
    slots: Host = NO_CODES,
) -> tuple[Host, Tally]:
    if unit is not None and len(shape) > 1 and shape[-1] % 64 == 0:
        # Lines a power of two apart would fight over a few sets of the cache.
        wider = (*shape[:-1], shape[-1] + 8)
        values, counted = _spread(pieces, lattice, wider, tables, noise, unit)
        return values[..., :-8].copy(), counted
    tiles = int(slots.max(initial=0)) + 1  # coded rows are one member, with a tile for each slot
    members, cells, d = len(lattice.origin), tiles * math.prod(shape), len(shape)
    origin, spacing = np.ascontiguousarray(lattice.origin), np.ascontiguousarray(lattice.step)
    width = tables[0].shape[1]
    nanoseconds = 0.5 * d + 0.5 * width ** (d - 1)
    if unit is not None:
        nanoseconds = row_nanoseconds(spacing, shape, tables, unit)

    values, tally = np.zeros(members * cells + OVERHANG), np.zeros((members, 2))

    def begin(some: slice, rows_before: int) -> tuple[int, Host, Host]:
        if not rows_before:  # the first thread adds to the result, and the others join it after
            return 0, values, tally
        size = some.stop - some.start
        return some.start, np.zeros(size * cells + OVERHANG), np.zeros((size, 2))

    def work(result: tuple[int, Host, Host], some: slice, rows_before: int, piece: Rows) -> None:
        skipped = some.start - result[0]
        out = result[1][skipped * cells :], result[2][skipped:]
        if unit is not None:
            add_stretched(
                piece, Lattice(origin[some], spacing[some]), shape, tables, unit[some], *out
            )
            return
        copies = COPIES * (cells + OVERHANG) if d == 1 and cells <= COPIED_NODES else 0
        space = workspace(2 * d + 4 + (d - 1) * width, copies)
        where = codes, frames, slots, cells, origin[some], spacing[some], shape
        _add(describe(piece), piece.first, piece.last, *where, *pad(tables[0]), space, *out)

    for rows, codes in pieces():  # noqa: B007
        repaid = 1 + int(
            total(rows.counts) * nanoseconds / (2 * cells)
        )  # a private tile has a cost
        parts = over_rows(rows, nanoseconds, begin, work, min(repaid, 2 + PRIVATE_CELLS // cells))
        for some, (_, private, its_tally) in parts[1:]:
            _join(values[some.start * cells : some.stop * cells], private)
            tally[some] += its_tally
    return values[:-OVERHANG].reshape(members * tiles, *shape), Tally(tally[:, 0], tally[:, 1])


def _join(values: Host, private: Host) -> None:
    over_range(
        len(values), len(values), lambda a, b: np.add(values[a:b], private[a:b], values[a:b])
    )


@entry
def _add(
    source: Host,
    first: Host,
    last: Host,
    codes: Host,
    frames: Host,
    slots: Host,
    size_of_tile: int,
    origin: Host,
    spacing: Host,
    shape: Count,
    table: Host,
    terms: Count,
    width: Count,
    lanes: Count,
    space: Host,
    values: Host,
    tally: Host,
) -> None:
    d, w, weighted = len(shape), len(width), source[len(shape), 2] > 0
    block = aligned(space)
    weights, fractions = at(block, d * BLOCK), at(block, (d + 1) * BLOCK)
    cells = integers(at(block, (2 * d + 1) * BLOCK))
    pairs, shares = at(block, (2 * d + 2) * BLOCK), at(block, (2 * d + 4) * BLOCK)
    paired = d == 1 and w == 2 and len(terms) == 2  # so short a run is best made across rows
    copy_size = size_of_tile + OVERHANG
    ones, coded, staged = False, len(slots) > 0, len(frames) > 0
    scattered = d == 2 and coded and size_of_tile > STACKED_CELLS
    for member in range(len(first)):
        tile, copied = at(data(values), member * size_of_tile), False
        for start in range(first[member], last[member], BLOCK):
            size = min(BLOCK, last[member] - start)
            where = origin[member], spacing[member]
            code = at(integers(data(codes)), start)
            if coded:
                to_slots(size, code, integers(data(slots)), cells)
            if staged:
                read(source, start, size, block)
                to_nodes(block, size, code, frames)
            outside = locate(
                source, start, size, where[0], where[1], shape, w, cells, fractions, block,
                coded, staged,
            )  # fmt: skip
            weight, bad = float(size), 0
            if outside:
                read(source, start, size, block)
                weight, bad = screen(block, d, size, weighted)
            elif weighted:
                read_column(source, d, start, size, weights)
                weight, _ = screen(weights, 0, size, True)
            elif size < BLOCK or not ones:
                screen(weights, 0, BLOCK, False)
            ones = not (outside or size < BLOCK)  # unweighted rows can then keep these weights
            tally[member, 0] += weight
            tally[member, 1] += bad
            ragged = outside > 0 or size < BLOCK
            if ragged:
                size = _drop_outside(cells, fractions, weights, d, size, outside)

            target = tile
            crowded = size_of_tile <= CROWDED_NODES or cells[0] == cells[1]
            if d == 1 and size == BLOCK and crowded and size_of_tile <= COPIED_NODES:
                target = shares
                for i in range(0 if copied else COPIES * copy_size):
                    target[i] = 0.0
                copied = True
                for i in range(size):
                    cells[i] += np.int32((i & (COPIES - 1)) * copy_size)

            leading_shares(
                fractions, size, d, data(table), len(terms), w, len(lanes),
                weights, weighted or ragged, shares,
            )  # fmt: skip
            if paired:
                _pair_up(fractions, weights, size, data(table), pairs)
            polynomial = load_rows(data(table), terms, lanes)
            # Asking for the next block while this one is added hides the memory's delay.
            x, x_stride = line_ahead(source, 0, start + BLOCK, GROUP)
            y, y_stride = line_ahead(source, 1, start + BLOCK, GROUP)
            z, z_stride = line_ahead(source, min(2, d), start + BLOCK, GROUP)
            for group in range(0, size, GROUP):
                prefetch(x + group * x_stride)
                prefetch(y + group * y_stride)
                if d > 1:
                    prefetch(z + group * z_stride)
                for turn in range(GROUP):
                    i = group + turn
                    if d == 3 and size_of_tile > CACHED_CELLS:
                        _look_ahead(at(target, cells[min(i + 4, size - 1)]), shape, w)
                    if scattered:
                        _look_ahead_flat(at(target, cells[min(i + 24, size - 1)]), shape[-1], w)
                    if paired:
                        cell = at(target, cells[i])
                        store(cell, 0, plus(load(pairs, 2 * i, lanes), load(cell, 0, lanes)))
                        continue
                    run = horner(polynomial, fractions[(d - 1) * BLOCK + i])
                    _add_patch(at(target, cells[i]), run, weights, shares, i, shape, w, lanes)

        for copy in range(COPIES if copied else 0):
            for i in range(size_of_tile):
                tile[i] += shares[copy * copy_size + i]


@inlined
def _look_ahead(patch: Pointer, shape: Count, width: int) -> None:
    for a in range(width):
        for b in range(width):
            prefetch(address(at(patch, (a * shape[1 % len(shape)] + b) * shape[-1] + 1)))


@inlined
def _look_ahead_flat(patch: Pointer, line: int, width: int) -> None:
    for a in range(width):
        prefetch(address(at(patch, a * line)))
        prefetch(address(at(patch, a * line + width - 1)))


@inlined
def _pair_up(
    fractions: Pointer, weights: Pointer, size: int, table: Pointer, pairs: Pointer
) -> None:
    left, right, left_slope, right_slope = table[0], table[1], table[2], table[3]
    for i in range(0, size, len(ACROSS)):
        t, weight = load(fractions, i, ACROSS), load(weights, i, ACROSS)
        shares = times_plus(t, left_slope, left), times_plus(t, right_slope, right)
        store(pairs, 2 * i, interleave(times(shares[0], weight), times(shares[1], weight)))


@inlined
def _add_patch(
    patch: Pointer,
    run: Pointer,
    weights: Pointer,
    shares: Pointer,
    i: int,
    shape: Count,
    width: int,
    lanes: Count,
) -> None:
    d = len(shape)
    for a in range(width if d > 1 else 1):
        for b in range(width if d > 2 else 1):
            for c in range(width if d > 3 else 1):
                offset, share = patch_run(shares, i, shape, width, a, b, c)
                share = weights[i] if d == 1 else share
                store(patch, offset, times_plus(run, share, load(patch, offset, lanes)))


@step
def _drop_outside(
    cells: Pointer, fractions: Pointer, weights: Pointer, d: int, size: int, outside: int
) -> int:
    """Leave rows that add nothing or lie inside, in whole groups. Returns their number."""
    if outside > size // 8:  # many would queue up on cell 0
        kept = 0
        for i in range(size):
            cell = cells[i]
            cells[kept], weights[kept] = cell, weights[i]
            for axis in range(d):
                fractions[axis * BLOCK + kept] = fractions[axis * BLOCK + i]
            kept += cell >= 0
        size = kept
    else:
        for i in range(size):
            weights[i] = weights[i] if cells[i] >= 0 else 0.0
            cells[i] = max(cells[i], 0)
    whole = (size + GROUP - 1) & -GROUP
    for i in range(size, whole):
        cells[i], weights[i] = 0, 0.0
        for axis in range(d):
            fractions[axis * BLOCK + i] = 0.0
    return whole
