"""Wrapping, shearing and listing images, a block at a time."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..maps import MIRRORED, Moves, Remap
from ..rows import Host, Rows
from .compiler import Pointer, entry, inlined
from .simd import at, integers
from .source import BLOCK, aligned, convert, data, describe, read, read_column, workspace


def remap(rows: Rows, change: Remap) -> Rows:
    rows = rows.packed()
    source, out = convert(rows._replace(weights=None)), np.empty((len(rows.columns), rows.last[-1]))
    _remap(describe(source), rows.first, rows.last, *map(np.ascontiguousarray, change), out)
    return rows._replace(columns=tuple(out))


@entry
def _remap(
    source: Host, first: Host, last: Host, origin: Host, period: Host, lower: Host, out: Host
) -> None:
    for member in range(len(first)):
        for start in range(first[member], last[member], BLOCK):
            size = min(BLOCK, last[member] - start)
            for j in range(len(out)):
                y, zero, turn = at(data(out[j]), start), origin[member, j], period[j]
                read_column(source, j, start, size, y)
                for i in range(size if turn > 0 else 0):
                    y[i] -= turn * np.floor((y[i] - zero) / turn)
                for i in range(size if turn == 0 and zero != 0 else 0):
                    y[i] -= zero
                for k in range(min(j, lower.shape[2])):
                    earlier, factor = at(data(out[k]), start), lower[member, j, k]
                    for i in range(size):
                        y[i] -= factor * earlier[i]


def images(rows: Rows, moves: Moves, growth: float) -> Rows:
    rows, d = convert(rows.packed()), len(rows.columns)
    where, table = (describe(rows), rows.first, rows.last), map(np.ascontiguousarray, moves)
    counts, room = np.empty(len(rows.first), np.int64), int(1.25 * growth * rows.last[-1]) + BLOCK
    arguments = *where, *table, workspace(d + 2), counts
    while (used := _list(*arguments, out := np.empty((d + 1, room + BLOCK)))) < 0:
        room *= 4
    weighted = rows.weights is not None or moves.mirror.any()
    return Rows.of_counts(out[:d, :used], counts, out[d, :used] if weighted else None)


@entry
def _list(
    source: Host,
    first: Host,
    last: Host,
    axes: Host,
    mirror: Host,
    amounts: Host,
    low: Host,
    high: Host,
    bandwidth: Host,
    slope: Host,
    space: Host,
    counts: Host,
    out: Host,
) -> int:
    """Fills `out`, whose last line is of weights. Returns their number, or -1 without room."""
    d, block, room, used = len(source) - 1, aligned(space), out.shape[1], 0
    chosen = integers(at(block, (d + 1) * BLOCK))
    for i in range(BLOCK):
        block[d * BLOCK + i] = 1.0
    for m in range(len(first)):
        before = used
        for start in range(first[m], last[m], BLOCK):
            size, own, earlier = min(BLOCK, last[m] - start), used, used
            read(source, start, size, block)
            for move in range(len(axes)):
                axis, amount, begin = axes[move], amounts[move], used
                earlier = used if axis != axes[max(move - 1, 0)] else earlier
                # First the block, and then the images that it has along earlier axes.
                rows, stride, some, done = block, BLOCK, size, own
                while some > 0:
                    if used + some > room:
                        return -1
                    found = _choose(
                        at(rows, axis * stride), some, low[m, move], high[m, move], chosen
                    )
                    for line in range(d + 1):
                        values, copies = at(rows, line * stride), at(data(out[line]), used)
                        for i in range(found):
                            copies[i] = values[chosen[i]]
                    used += found
                    rows, stride, some = at(data(out), done), room, min(BLOCK, earlier - done)
                    done += some
                x, weights = at(data(out[axis]), begin), at(data(out[d]), begin)
                if mirror[move]:
                    _mirror(x, weights, used - begin, amount, bandwidth[m, move], slope[m, move])
                else:
                    for i in range(used - begin):
                        x[i] += amount
        counts[m] = used - before
    return used


@inlined
def _choose(x: Pointer, size: int, low: float, high: float, chosen: Pointer) -> int:
    """By a mask of 64 rows at a time: a branch for each random row would be mispredicted."""
    found = 0
    for start in range(0, size, 64):
        mask, some = np.uint64(0), at(x, start)
        for i in range(min(64, size - start)):
            mask |= np.uint64((some[i] >= low) & (some[i] <= high)) << np.uint64(i)
        while mask:
            chosen[found] = start + np.intp(trailing_zeros(mask))
            mask &= mask - np.uint64(1)
            found += 1
    return found


@inlined
def _mirror(
    x: Pointer, weights: Pointer, size: int, bound: float, bandwidth: float, slope: float
) -> None:
    for i in range(size):
        distance = abs(x[i] - bound) / bandwidth
        weights[i] *= max(1 - 2 * slope * distance, 0.0) if distance < MIRRORED else 0.0
        x[i] = 2 * bound - x[i]
