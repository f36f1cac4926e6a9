"""A counting sort of rows into members."""

import itertools
import operator

import numpy as np

from ..progress import PIECE_NANOSECONDS
from ..rows import Array, Host, Rows
from .compiler import entry
from .simd import address, at, pointer, prefetch
from .source import BLOCK, aligned, convert, data, describe, read, workspace
from .threads import over_range, threads_for

ROW_NANOSECONDS = 3


def arrange(rows: Rows, codes: Array, members: int) -> Rows:
    codes, nanoseconds = np.require(codes, np.int64, "C"), len(codes) * ROW_NANOSECONDS
    threads = threads_for(nanoseconds)
    parts = threads * max(1, nanoseconds // threads // PIECE_NANOSECONDS)
    parts = max(1, min(parts, len(codes) // (members + 1)))
    ends = [len(codes) * part // parts for part in range(parts + 1)]
    spans = [slice(*pair) for pair in itertools.pairwise(ends)]
    counts = np.zeros((parts, members + 1), np.int64)  # the last is for code -1

    def tally(start: int, stop: int) -> None:
        for part in range(start, stop):
            _count(codes[spans[part]], counts[part])

    over_range(parts, nanoseconds, tally)
    starts = (counts.T.cumsum().reshape(-1, parts).T - counts).copy()

    lines = len(rows.columns) + (rows.weights is not None)
    out = np.empty((lines, len(codes) + 8))  # lines a power of two apart would share cache sets

    def scatter(start: int, stop: int) -> None:
        for part in range(start, stop):
            some = convert(rows.each_array(operator.itemgetter(spans[part])))
            _scatter(
                describe(some), codes[spans[part]], starts[part].copy(), workspace(lines + 1), out
            )

    over_range(parts, nanoseconds, scatter)
    arranged = iter(out[:, : starts[0, -1]])

    def typed(like: Array) -> Array:
        """Narrow floats stay narrow, as a bound is checked to the precision of their type."""
        narrow = like.dtype.kind == "f" and like.itemsize < 8
        return next(arranged).astype(like.dtype.newbyteorder("=") if narrow else float, copy=False)

    columns = [typed(column) for column in rows.columns]
    weights = None if rows.weights is None else next(arranged)
    return Rows.of_counts(columns, counts.sum(axis=0)[:-1], weights)


@entry
def _count(codes: Host, counts: Host) -> None:
    for code in codes:
        counts[code] += 1


@entry
def _scatter(source: Host, codes: Host, places: Host, space: Host, out: Host) -> None:
    block, moved = aligned(space), pointer(space.ctypes.data + 8 * (len(space) - BLOCK), np.int64)
    for start in range(0, len(codes), BLOCK):
        size = min(BLOCK, len(codes) - start)
        read(source, start, size, block)
        for i in range(size):
            moved[i] = place = places[codes[start + i]]
            places[codes[start + i]] = place + 1
        for line in range(len(out)):
            values, target = at(block, line * BLOCK), data(out[line])
            for i in range(size):
                target[moved[i]] = values[i]
                prefetch(address(at(target, moved[i] + 8)))
