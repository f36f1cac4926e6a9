"""Rows that are equal in x and in y, as cross-validation must see them.

Copies of one observation, as from resampling or from a whole-number weight, would predict each
other perfectly, so they are merged and left out together. But where every column takes few values,
rows are equal by chance, and each is an observation of its own.
"""

from typing import Any

import numpy as np

from gpukde_kernels.rows import Array

from .sites import merge_equal

# Equal rows that chance would give each row, from which on they count as observations. The least
# table of categories, exclusive or, has 0.11. Measurements with a digit or two more, such as iris
# and the motorcycle data, have under 0.01.
BY_CHANCE = 0.05
MOST_COUNTED = 2.0**53  # above it, every float is a whole number


def as_counts(xp: Any, weights: Array | None) -> Array | None:
    """The weights, if they are all whole numbers."""
    if weights is None or not bool((weights == xp.rint(weights)).all()):
        return None
    return weights if float(weights.sum()) < MOST_COUNTED else None


def merge_copies(
    xp: Any, columns: list[Array], weights: Array | None, counts: Array | None
) -> tuple[list[Array], Array | None, Array | None]:
    """The distinct rows, their weights, and their numbers of observations or None for one each."""
    if (found := merge_equal(xp, columns)) is not None:
        columns = [column[found[0]] for column in columns]
        weights, counts = (xp.bincount(found[1], one) + 0.0 for one in (weights, counts))
    return columns, weights, counts if counts is not None and _discrete(xp, columns) else None


def _discrete(xp: Any, columns: list[Array]) -> bool:
    """Whether these distinct rows would often be equal if each column were shuffled."""
    size = len(columns[0])
    twins = size - 1.0
    for column in columns:
        if twins < BY_CHANCE:
            break
        ties = xp.unique(column, return_counts=True)[1].astype(np.float64)
        twins *= float((ties * (ties - 1)).sum()) / (size * (size - 1))
    return twins >= BY_CHANCE
