"""Grouping rows by the cell that they lie in, and finding a cell among known ones."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gpukde_kernels.rows import Array, Host

COUNTED_CELLS = 4  # per row; a box with no more is counted through, which spares a sort


def cell_keys(member: Array, cells: Iterable[Array], xp: Any = np) -> Array:
    """A 64-bit hash of a member and coordinates, as floats so that they may be of any size.

    The multiplier is 2^64 over the golden ratio (Knuth, TAOCP 3, section 6.4).
    """
    multiplier, half = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    keys = xp.asarray(member).astype(np.uint64) * multiplier
    for cell in cells:
        bits = (cell + 0.0).view(np.uint64)  # the sum turns -0.0 into 0.0
        keys = (keys ^ bits ^ (bits >> half)) * multiplier
        keys = keys ^ (keys >> half)
    return keys


def look_up(known: Array, keys: Array, xp: Any = np) -> Array:
    """The place of each key among the ascending `known` ones, or -1."""
    if not len(known):
        return xp.full(keys.shape, -1)
    places = xp.minimum(xp.searchsorted(known, keys), len(known) - 1)
    return xp.where(known[places] == keys, places, -1)


def distinct_cells(member: Host, cells: Host) -> tuple[Host, Host, Host]:
    """Of `(m, d)` cells: the distinct keys, a place of each, and which of them each cell has."""
    keys, which = np.unique(cell_keys(member, cells.T), return_inverse=True)
    return keys, _a_place_of_each(np, which, len(keys)), which


def group_by_cell(cells: Sequence[Array] | Array, xp: Any = np) -> tuple[Any, Any]:
    """Of whole numbers, one array per axis: a row in each cell, and the cell of each row."""
    rows = len(cells[0])
    ends = [(float(x.min()), float(x.max())) for x in cells] if rows else [(0, np.inf)]
    if not math.prod(high - low + 1 for low, high in ends) <= COUNTED_CELLS * rows:
        keys, which = xp.unique(cell_keys(xp.zeros(1), cells, xp), return_inverse=True)
        return _a_place_of_each(xp, which, len(keys)), which
    number: Array = 0
    for x, (low, high) in zip(cells, ends, strict=True):
        number = number * int(high - low + 1) + (x - low).astype(np.int64)
    ranks = xp.cumsum(xp.bincount(number) > 0)
    which = (ranks - 1)[number]
    return _a_place_of_each(xp, which, int(ranks[-1])), which


def _a_place_of_each(xp: Any, which: Array, count: int) -> Any:
    places = xp.empty(count, np.int64)
    places[which] = xp.arange(len(which))
    return places
