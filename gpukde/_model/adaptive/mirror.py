"""Rows next to a declared bound are mirrored in it, and the fit's own edge moves out with them.

A warp sends an edge far into a normal's tail, where the density rests on a row or two. After the
mirroring (Schuster, 1985), the value at the bound rests on all the rows that were mirrored.
"""

import numpy as np

from .column import quantiles
from .condense import Condensed, from_rows

MIRRORED, MOST_MIRRORED = 2.0, 0.15  # rows, per root of all the rows; and their share
FEWEST_VALUES = 8
# The mean log of how much nearer to the bound the rows lie than the farthest of them (Hill, 1975).
# It is 1 where the density is level, 0.5 where it rises from 0 in a line, and 2 at the pole of a
# chi-square.
LEVEL = 0.69, 1.5


def mirrored(rows: Condensed) -> Condensed:
    """With wider bounds, on the sides where the rows reach a bound at an even pace."""
    bounds, share = np.array([rows.low, rows.high]), min(MIRRORED / rows.size**0.5, MOST_MIRRORED)
    mirrors = []
    for side, j in zip(*np.isfinite(bounds).nonzero(), strict=True):
        column, bound = rows.columns[j], bounds[side, j]
        levels = abs(side - share * np.array([1, 2]))
        depth, far = abs(quantiles(column.values, column.weights, levels) - bound)
        away = abs((column.start + column.end) / 2 - bound)
        within, near = away < depth, (away < far) & ~column.atom
        if within.sum() < FEWEST_VALUES or column.atom[within].any():
            continue
        logs = -np.log(np.maximum(away[near] / far, 1e-16))
        if LEVEL[0] < np.average(logs, weights=column.weights[near]) < LEVEL[1]:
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
    table = from_rows(
        x, rows.weights[row], rows.squares[row], low, high, rows.period, variances[row]
    )
    # A row and its image are copies of one draw, which must not vouch for each other. Rows of
    # several draws stay as they are: their ties keep kernels from showing the table's cells.
    copies = [1 + (abs(table.columns[j].values - at) < by)[table.cells[j]] for j, at, by in mirrors]
    single = table.squares > 0.99 * table.weights**2
    return table._replace(squares=table.squares * np.prod(copies, axis=0) ** single)
