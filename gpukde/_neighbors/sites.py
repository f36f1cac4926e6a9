"""Equal rows merged into sites, and an order of rows that depends on their values alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpukde_kernels.rows import Array

_ODD = -0x61C8864680B583EB  # 2⁶⁴ over the golden ratio, as an int64
TELLING_COLUMNS = 4  # which nearly always show that measured rows all differ


def fingerprints(columns: Sequence[Array]) -> Array:
    """A pseudo-random int64 for each row, from its values."""
    keys: Any = 1
    for column in columns:
        keys = keys + (column + 0.0).view(np.int64)  # the sum makes −0 into 0
        for _ in range(2):
            keys ^= (keys >> 32) & 0xFFFFFFFF
            keys *= _ODD
    return keys


def merge_equal(xp: Any, columns: Sequence[Array]) -> tuple[Array, Array] | None:
    """A row for each site, and the site of each row; None if all the rows differ."""
    few = (
        [columns[:: len(columns) // TELLING_COLUMNS]] if len(columns) > 2 * TELLING_COLUMNS else []
    )
    for some in (*few, columns):
        keys = fingerprints(some)
        ordered = xp.sort(keys)
        if not bool((ordered[1:] == ordered[:-1]).any()):
            return None
    order, opens = xp.argsort(keys), xp.zeros(len(keys), bool)
    opens[0] = True
    for column in columns:
        ordered = column[order]
        opens[1:] |= ordered[1:] != ordered[:-1]
    site = xp.empty(len(keys), np.int64)
    site[order] = xp.cumsum(opens) - 1
    return order[opens], site


def some_rows(xp: Any, columns: Sequence[Array], most: int) -> Array:
    """Up to `most` rows, ascending, picked as if at random and whatever their order."""
    size = len(columns[0])
    if size <= most:
        return xp.arange(size)
    order = xp.argsort(fingerprints(columns))
    return xp.sort(order[xp.arange(most) * size // most])
