"""Rows with a code each, read in place: sorting them into members would cost more than the pass."""

import math

import numpy as np

from ..interface import Coded, Summary
from ..rows import Host
from .arrange import arrange
from .compiler import Pointer, count, entry, inlined, step
from .simd import at, higher, integers, interleave, load, plus, prefetch, store, times, times_plus
from .source import (
    ACROSS,
    BLOCK,
    aligned,
    convert,
    data,
    describe,
    line_ahead,
    read,
    screen,
    workspace,
)
from .summarize import summarize

PIVOT_ROWS = 1 << 10  # among which each member finds a row to take its moments about
MOST_CANCELLED = 1e4  # times the scatter, in the squares about that row
TWO, FOUR = count(2), count(4)
_SIGNS = np.array([[1.0, -1, 1, -1], [1, 0, 1, 0], [0, 1, 0, 1]])


def summarize_coded(piece: Coded, kinds: int) -> Summary:
    """Rows that are bad, or too far from their pivot, are left to the ordinary summary."""
    rows, codes, d = convert(piece[0]), piece[1], len(piece[0].columns)
    # Per pair of axes and code, with `g = x − pivot`: the highest `x` and `−x`; `Σ w g` and
    # `Σ w g²`; `−pivot` twice; and `Σ w` and `Σ w²`, or the count as an integer.
    shape = (d + 1) // 2, kinds, 4, 2, 2
    room = np.zeros(math.prod(shape) + 4)  # a vector across two cache lines is slow to read back
    moments = room[-room.ctypes.data // 8 % 4 :][: len(room) - 4].reshape(shape)
    moments[:, :, 0] = -np.inf
    for axis, column in enumerate(rows.columns):
        moments[axis // 2, codes[:PIVOT_ROWS], 2, axis % 2] = -column[:PIVOT_ROWS, None]
    sound = _add_moments(describe(rows), codes, workspace(d + 3), _SIGNS, moments)
    by_axis = moments.transpose(2, 4, 1, 0, 3).reshape(8, kinds, -1)[..., :d]
    (high, low, sums, squares, pivot), totals = by_axis[:5], moments[0, :, 3, 0]
    if rows.weights is None:
        totals = totals.view(np.int32)[:, [0, 0]].astype(float)
    with np.errstate(all="ignore"):
        shift = sums / np.where(present := totals[:, :1] > 0, totals[:, :1], 1)
        mean, scatter = (shift - pivot) * present, squares - sums * shift
    if not (sound and (squares / MOST_CANCELLED <= scatter).all() and np.isfinite(mean).all()):
        return summarize(arrange(rows, codes, kinds))
    return Summary(totals[:, 0], np.zeros(kinds), totals[:, 1], -low, high, mean, scatter)


@entry
def _add_moments(source: Host, codes: Host, space: Host, signs: Host, moments: Host) -> bool:
    """False at a bad row among weighted ones. Among others, it spoils the sums."""
    d, block, weighted = len(source) - 1, aligned(space), source[-1, 2] > 0
    weights, pairs = at(block, d * BLOCK), at(block, (d + 1) * BLOCK)
    for start in range(0, len(codes), BLOCK):
        size, code = min(BLOCK, len(codes) - start), at(integers(data(codes)), start)
        read(source, start, size, block)
        weight, bad = screen(block, d, size, True) if weighted else (0.0, 0)
        if bad or np.isnan(weight):
            return False
        for axis in range(0, d, 2):
            x, y = at(block, axis * BLOCK), at(block, min(axis + 1, d - 1) * BLOCK)
            for i in range(0, size, len(ACROSS)):
                store(pairs, 2 * i, interleave(load(x, i, ACROSS), load(y, i, ACROSS)))
            ahead = line_ahead(source, axis, start + BLOCK, 1)
            where = pairs, weights, size, code, data(moments[axis // 2]), data(signs), ahead
            if weighted:  # a constant in each copy of the loop
                _add_pairs(True, *where)
            else:
                _add_pairs(False, *where)
    return True


@inlined
def _add_pairs(
    weighted: bool,
    pairs: Pointer,
    weights: Pointer,
    size: int,
    code: Pointer,
    moments: Pointer,
    signs: Pointer,
    ahead: tuple[int, int],
) -> None:
    both, first, second = load(signs, 0, FOUR), load(signs, 4, FOUR), load(signs, 8, FOUR)
    for i in range(size):
        prefetch(ahead[0] + i * ahead[1])
        pair, own = load(pairs, 2 * i, TWO), at(moments, 16 * code[i])
        twice = interleave(pair, pair)
        gap = plus(twice, load(own, 8, FOUR))
        factor = times_plus(gap, second, first)
        if not weighted:
            whole = integers(own)
            whole[24] = np.int32(whole[24] + 1)
        else:
            weight = weights[i]
            if weight == 0:
                continue
            factor, own[12], own[13] = times(factor, weight), own[12] + weight, own[13] + weight**2
        store(own, 4, times_plus(gap, factor, load(own, 4, FOUR)))
        # Adding 0 keeps LLVM from a masked store, which is several times slower.
        store(own, 0, plus(higher(times(twice, both), load(own, 0, FOUR)), 0.0))


@step
def to_nodes(block: Pointer, size: int, code: Pointer, frames: Host) -> None:
    """Count a block's coordinates in nodes of each row's own lattice.

    Per axis, `frames` has each code's origin, and then its nodes per unit.
    """
    for axis in range(len(frames)):
        x, origin, scale = at(block, axis * BLOCK), data(frames[axis, 0]), data(frames[axis, 1])
        for i in range(0, size - 1, 2):  # two at a time, which keeps LLVM from gathering
            a, b = code[i], code[i + 1]
            x[i], x[i + 1] = (x[i] - origin[a]) * scale[a], (x[i + 1] - origin[b]) * scale[b]
        for i in range(size & -2, size):
            x[i] = (x[i] - origin[code[i]]) * scale[code[i]]


@step
def to_slots(size: int, code: Pointer, slot: Pointer, cells: Pointer) -> None:
    for i in range(0, size - 1, 2):
        cells[i], cells[i + 1] = slot[code[i]], slot[code[i + 1]]
    cells[size - 1] = slot[code[size - 1]]
