"""Counting into bins with exact edges, from the guess that `edges.py` describes."""

import math
from collections.abc import Sequence

import numpy as np

from ..edges import BINS, LOW, MARGIN, SCALE, SHIFT, START, frames_and_ends, padded_shape, unpadded
from ..interface import Tally
from ..rows import Array, Host, Rows
from .chunks import SIZE, chunks, present


@np.errstate(all="ignore")
def count(rows: Rows, edges: Sequence[Host]) -> tuple[Array, Tally]:
    d, shape = len(edges), padded_shape(edges)
    frames, ends = frames_and_ends(edges)
    cells = np.zeros((1 + len(rows.columns) - d, math.prod(shape)))
    weight, bad = np.zeros((2, 1))
    for chunk in chunks(rows, 2 * SIZE):
        chunk = present(chunk, weight, bad)
        index = _bins(chunk.columns[0], frames[0], ends)
        for x, frame, size in zip(chunk.columns[1:], frames[1:], shape[1:], strict=False):
            index = index * size + _bins(x, frame, ends)
        _add(cells[0], index, chunk.weights)
        for channel, y in zip(cells[1:], chunk.columns[d:], strict=True):
            _add(channel, index, y if chunk.weights is None else chunk.weights * y)
    return unpadded(cells.T, shape), Tally(weight + cells[0].sum(), bad)


def _add(cells: Array, index: Array, amounts: Array | None) -> None:
    if len(cells) < len(index):
        cells += np.bincount(index, amounts, len(cells))
    else:
        np.add.at(cells, index, 1.0 if amounts is None else amounts)


def _bins(x: Array, frame: Array, ends: Array) -> Array:
    bins, shift, margin, start = (int(frame[entry]) for entry in (BINS, SHIFT, MARGIN, START))
    one, ends = 1 << shift, ends[start : start + bins + 1]
    if margin >= one:
        return ends.searchsorted(x, "right")
    guess = x - frame[LOW]
    guess *= frame[SCALE]
    guess = guess.clip(-one / 2, (bins + 0.5) * one, out=guess).astype(np.int32)
    guess += one + margin
    unsure = np.flatnonzero(guess & one - 1 <= 2 * margin)
    guess >>= shift
    guess[unsure] = ends.searchsorted(x[unsure], "right")
    return guess
