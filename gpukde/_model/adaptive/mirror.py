"""Rows next to a declared bound are mirrored in it, and the fit's own edge moves out with them.

A warp sends an edge far into a normal's tail, where the density rests on a row or two. After the
mirroring (Schuster, 1985), the value at the bound rests on all the rows that were mirrored.
"""

import numpy as np

from .column import quantiles
from .condense import Condensed, from_rows

MIRRORED, MOST_MIRRORED = 2.0, 0.15  # rows, per root of all the rows; and their share
FEWEST_VALUES = 8
# Four times the rows reach four times as far where the density is level, twice as far where it
# rises from 0 in a line, and sixteen times at the pole of a chi-square.
LEVEL_PACE = 2.6, 8.0


def mirrored(rows: Condensed) -> Condensed:
    """With wider bounds, on the sides where the rows reach a bound at an even pace."""
    bounds, share = np.array([rows.low, rows.high]), min(MIRRORED / rows.size**0.5, MOST_MIRRORED)
    mirrors = []
    for side, j in zip(*np.isfinite(bounds).nonzero(), strict=True):
        column, bound = rows.columns[j], bounds[side, j]
        levels = abs(side - share * np.array([0.5, 1, 2]))
        near, depth, far = abs(quantiles(column.values, column.weights, levels) - bound)
        within = abs(column.values - bound) < depth
        level = LEVEL_PACE[0] * near < far < LEVEL_PACE[1] * near
        if level and within.sum() >= FEWEST_VALUES and not column.atom[within].any():
            mirrors.append((j, bound, depth))
            bounds[side, j] += depth if side else -depth
    if not mirrors or len(rows.columns) > 3:  # in more columns, images would outnumber the rows
        return rows
    x, variances = rows.places()
    row = np.arange(len(x))
    for j, bound, depth in mirrors:
        close = np.flatnonzero(abs(x[:, j] - bound) < depth)
        images = x[close]
        images[:, j] = 2 * bound - images[:, j]
        x, row = np.vstack([x, images]), np.append(row, row[close])
    low, high = bounds
    return from_rows(
        x, rows.weights[row], rows.squares[row], low, high, rows.period, variances[row]
    )
