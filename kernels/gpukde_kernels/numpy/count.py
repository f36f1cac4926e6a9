"""Counting into bins with exact edges."""

import math
from collections.abc import Sequence

import numpy as np

from ..edges import half_open, padded_shape, unpadded
from ..interface import Tally
from ..rows import Host, Rows
from .chunks import chunks, present


@np.errstate(all="ignore")
def count(rows: Rows, edges: Sequence[Host]) -> tuple[Host, Tally]:
    d, shape = len(edges), padded_shape(edges)
    limits = [np.r_[-np.inf, half_open(axis), np.inf] for axis in edges]
    cells = np.zeros((1 + len(rows.columns) - d, math.prod(shape)))
    weight, bad = np.zeros((2, 1))
    for chunk in chunks(rows):
        chunk = present(chunk, weight, bad)
        amounts, index = 1.0 if chunk.weights is None else chunk.weights, 0
        for x, ends, size in zip(chunk.columns, limits, shape, strict=False):
            index = index * size + _bins(x, ends)
        np.add.at(cells[0], index, amounts)
        for channel, carried in zip(cells[1:], chunk.columns[d:], strict=True):
            np.add.at(channel, index, amounts * carried)
    return unpadded(cells.T, shape), Tally(weight + cells[0].sum(), bad)


def _bins(x: Host, ends: Host) -> Host:
    """Guess as if the edges were even, and search where that is wrong."""
    bins = len(ends) - 3
    place = (x - ends[1]) * (bins / (ends[-2] - ends[1])) + 1
    guess = np.fmin(np.fmax(place, 0), bins + 1).astype(np.intp)
    wrong = np.flatnonzero((x < ends[guess]) | (x >= ends[1:][guess]))
    guess[wrong] = ends.searchsorted(x[wrong], "right") - 1
    return guess
