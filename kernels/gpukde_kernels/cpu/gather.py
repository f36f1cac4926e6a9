"""From a grid to points."""

import numpy as np

from .. import rows
from ..interface import Lattice
from ..rows import Host, Rows
from .compiler import Count, Pointer, entry, inlined
from .shares import leading_shares, locate, pad, patch_run
from .simd import at, fill, horner, integers, load, load_rows, store, times, times_plus, total
from .source import BLOCK, aligned, data, describe, over_rows, read, workspace


def gather(values: Host, lattice: Lattice, table: Host, points: Rows) -> Host:
    shape, width = values.shape[1:], table.shape[1]
    d, result = len(shape), np.empty(rows.total(points.counts))
    origin, spacing = np.ascontiguousarray(lattice.origin), np.ascontiguousarray(lattice.step)

    def work(_: None, some: slice, rows_before: int, piece: Rows) -> None:
        space = workspace(2 * d + 2 + (d - 1) * width)
        where = origin[some], spacing[some], shape
        cells, out = values[some].reshape(-1), result[rows_before:]
        _gather(describe(piece), piece.first, piece.last, *where, *pad(table), space, cells, out)

    over_rows(points, d + 0.5 * width ** (d - 1), lambda some, rows_before: None, work)
    return result


@entry
def _gather(
    source: Host,
    first: Host,
    last: Host,
    origin: Host,
    spacing: Host,
    shape: Count,
    table: Host,
    terms: Count,
    width: Count,
    lanes: Count,
    space: Host,
    values: Host,
    result: Host,
) -> None:
    d, w = len(shape), len(width)
    block, out = aligned(space), data(result)
    fractions, cells = at(block, (d + 1) * BLOCK), integers(at(block, (2 * d + 1) * BLOCK))
    shares = at(block, (2 * d + 2) * BLOCK)
    size_of_tile, patch_size = 1, 0
    for nodes in shape:
        size_of_tile, patch_size = size_of_tile * nodes, patch_size * nodes + w - 1
    safe = size_of_tile - patch_size - (len(lanes) - w)  # from here a vector overhangs the tile

    for member in range(len(first)):
        tile = at(data(values), member * size_of_tile)
        for start in range(first[member], last[member], BLOCK):
            size = min(BLOCK, last[member] - start)
            where = origin[member], spacing[member]
            if locate(source, start, size, where[0], where[1], shape, w, cells, fractions, block):
                read(source, start, size, block)  # to tell NaN from far away
            leading_shares(
                fractions, size, d, data(table), len(terms), w, len(lanes), block, False, shares
            )
            polynomial = load_rows(data(table), terms, lanes)
            for i in range(size):
                if cells[i] < 0:
                    out[i] = 0.0
                    for axis in range(d):
                        out[i] = np.nan if np.isnan(block[axis * BLOCK + i]) else out[i]
                    continue
                patch, spare = at(tile, cells[i]), at(block, d * BLOCK)
                if cells[i] < safe:
                    run = _sum_runs(patch, shares, i, shape, w, lanes, spare, False)
                else:
                    run = _sum_runs(patch, shares, i, shape, w, lanes, spare, True)
                out[i] = total(times(run, horner(polynomial, fractions[(d - 1) * BLOCK + i])))
            out = at(out, size)


@inlined
def _sum_runs(
    patch: Pointer,
    shares: Pointer,
    i: int,
    shape: Count,
    width: int,
    lanes: Count,
    spare: Pointer,
    overhangs: bool,
) -> Pointer:
    d, result = len(shape), fill(0.0, lanes)
    for a in range(width if d > 1 else 1):
        for b in range(width if d > 2 else 1):
            for c in range(width if d > 3 else 1):
                offset, share = patch_run(shares, i, shape, width, a, b, c)
                run = at(patch, offset)
                if overhangs:
                    store(spare, 0, fill(0.0, lanes))
                    for k in range(width):
                        spare[k] = run[k]
                    run = spare
                result = times_plus(load(run, 0, lanes), share, result)
    return result
