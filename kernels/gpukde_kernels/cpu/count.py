"""Counting into bins with exact edges, from the guess that `edges.py` describes."""

import math
from collections.abc import Sequence

import numpy as np

from ..edges import BINS, LOW, MARGIN, SCALE, SHIFT, START, frames_and_ends, padded_shape, unpadded
from ..interface import Tally
from ..rows import Array, Host, Rows
from .compiler import Pointer, entry, inlined, step
from .simd import at, integers, prefetch
from .source import BLOCK, aligned, data, describe, over_rows, read, screen, workspace
from .spread import GROUP, PRIVATE_CELLS


def count(rows: Rows, edges: Sequence[Host]) -> tuple[Array, Tally]:
    shape, channels = padded_shape(edges), 1 + len(rows.columns) - len(edges)
    cells, size = math.prod(shape), int(rows.counts.sum())
    frames, ends = frames_and_ends(edges)
    whole = rows.weights is None and channels == 1 and size < 1 << 31  # int32 adds fastest

    def begin(some: slice, rows_before: int) -> tuple[Host, Host]:
        return np.zeros((cells, channels), np.int32 if whole else float), np.zeros(2)

    def work(result: tuple[Host, Host], some: slice, rows_before: int, piece: Rows) -> None:
        space, span = workspace(len(rows.columns) + 3), (piece.first[0], piece.last[0])
        out = result[0].reshape(-1).view(np.uint8)  # so that one compiled loop serves both types
        _count(describe(piece), *span, frames, ends, whole, space, out, result[1])

    most_threads = min(1 + size // (2 * cells), 2 + PRIVATE_CELLS // cells)
    parts = [part for _, part in over_rows(rows, len(rows.columns), begin, work, most_threads)]
    values, tally = parts[0]
    for private, counted in parts[1:]:
        values += private
        tally += counted
    return unpadded(values, shape), Tally(tally[:1], tally[1:])


@entry
def _count(
    source: Host,
    first: int,
    last: int,
    frames: Host,
    ends: Host,
    whole: bool,
    space: Host,
    out: Host,
    tally: Host,
) -> None:
    d, columns = len(frames), len(source) - 1
    block, sums = aligned(space), data(out)
    weights, channels = at(block, columns * BLOCK), 1 + columns - d
    cells, places = integers(at(weights, BLOCK)), integers(at(weights, 2 * BLOCK))
    for start in range(first, last, BLOCK):
        size = min(BLOCK, last - start)
        read(source, start, size, block)
        outside = _place(block, size, data(frames), data(ends), cells)
        for axis in range(1, d):
            frame = at(data(frames), axis * frames.shape[1])
            outside |= _place(at(block, axis * BLOCK), size, frame, data(ends), places)
            nodes = np.int32(frame[BINS] + 2)
            for i in range(size):
                cells[i] = np.int32(cells[i] * nodes + places[i])
        weight, bad = float(size), 0
        if outside or not whole:  # a bad coordinate lands in an outer bin
            weight, bad = screen(block, columns, size, source[columns, 2] > 0)
        tally[0] += weight
        tally[1] += bad

        grouped = size & -GROUP
        for group in range(0, grouped, GROUP):
            _look_ahead(source, start + BLOCK + group, columns + (source[columns, 2] > 0))
            if whole:
                for turn in range(GROUP):
                    integers(sums)[cells[group + turn]] += np.int32(1)
            else:
                for turn in range(GROUP):
                    _add(block, group + turn, d, channels, cells, sums)
        for i in range(grouped, size):
            if whole:
                integers(sums)[cells[i]] += np.int32(1)
            else:
                _add(block, i, d, channels, cells, sums)


@inlined
def _look_ahead(source: Host, row: int, streams: int) -> None:
    """Columns that share their rows' memory each fetch another line of it."""
    prefetch(source[0, 0] + row * source[0, 1])
    for stream in range(1, streams):
        prefetch(source[stream, 0] + row * source[stream, 1] + 64 * stream)


@inlined
def _add(block: Pointer, i: int, d: int, channels: int, cells: Pointer, sums: Pointer) -> None:
    weight, cell = block[(d + channels - 1) * BLOCK + i], at(sums, cells[i] * channels)
    cell[0] += weight
    if channels > 1:
        cell[1] += weight * block[d * BLOCK + i]


@step
def _place(x: Pointer, size: int, frame: Pointer, ends: Pointer, places: Pointer) -> bool:
    """Each row's padded bin. Returns whether any may be an outer one."""
    low, scale, bins = frame[LOW], frame[SCALE], np.int32(frame[BINS])
    shift, margin = np.int32(frame[SHIFT]) & 31, np.int32(frame[MARGIN])
    one, edges = float(1 << shift), at(ends, np.intp(frame[START]))
    if margin >= one:  # uneven edges
        _search_all(edges, bins, x, size, places)
        return True
    bottom, top, fraction = one / 2, (bins + 1.5) * one, np.int32((1 << shift) - 1)
    for i in range(size):
        guess = (x[i] - low) * scale + one
        guess = guess if guess > bottom else bottom
        places[i] = np.int32(guess if guess < top else top)
    nearest, least, most = fraction, np.int32(top), np.int32(0)
    for i in range(size):
        nearest = min(nearest, np.int32((places[i] + margin) & fraction))
        least, most = min(least, places[i]), max(most, places[i])
    if nearest > 2 * margin:
        for i in range(size):
            places[i] = np.int32(np.uint32(places[i]) >> np.uint32(shift))
        return bool((least >> shift) == 0 or (most >> shift) > bins)
    for i in range(size):
        sure = (places[i] + margin) & fraction > 2 * margin
        places[i] = places[i] >> shift if sure else _search(edges, bins, x[i], places[i] >> shift)
    return True


@inlined
def _search_all(edges: Pointer, bins: int, x: Pointer, size: int, places: Pointer) -> None:
    """As `_search`, but a halving at a time for all the rows, so that none waits for its last."""
    for i in range(size):
        places[i] = 0
    left = bins + 1
    while left > 0:
        half = np.int32(max(left >> 1, 1))
        probes = at(edges, half - 1)
        for i in range(size):
            places[i] = np.int32(places[i] + half * (probes[np.uint32(places[i])] <= x[i]))
        left -= int(half)


@inlined
def _search(edges: Pointer, bins: int, x: float, guess: int) -> int:
    """How many of the edges are at or below `x`."""
    if 0 < guess <= bins and edges[guess - 1] <= x < edges[guess]:
        return guess
    below, left = 0, bins + 1
    while left > 1:
        half = left >> 1
        below += half * (edges[below + half - 1] <= x)
        left -= int(half)
    return below + (edges[below] <= x)
