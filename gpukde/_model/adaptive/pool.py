"""Weighted rows on the host that can be joined and shrunk again and again, as a stream needs.

`condense` lays its cells over all the rows at once. Here they are laid anew at each shrinking, and
what falls in a cell becomes one row at its mean, so that old cells leave no pattern in new ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from .column import Column
from .condense import BINS, GRID, LEAST_FILLED, MOST_ROWS, Condensed, groups_of

CELLS = {1: BINS, **GRID}  # along each axis
# Sorting by a hash brings equal rows together several times as fast as sorting by each column.
HASH = np.random.default_rng(0).integers(1 << 63, size=3, dtype=np.uint64) | 1


class Pool(NamedTuple):
    x: Host  # (rows, d)
    weights: Host
    squares: Host  # the sum of squared weights of the separate draws in each row
    variances: Host  # (rows, d): of the draws about their row

    @classmethod
    def joined(cls, pools: Sequence["Pool"]) -> "Pool":
        return cls(*map(np.concatenate, zip(*pools, strict=True)))

    @classmethod
    def of(cls, table: Condensed, weight: float) -> "Pool":
        """The table's rows, with this weight in all."""
        x, variances = table.places()
        return cls(x, table.weights, table.squares, variances).times(weight / table.size)

    def take(self, rows: Host | slice) -> "Pool":
        return Pool(*(part[rows] for part in self))

    def times(self, scale: float | Host) -> "Pool":
        return self._replace(weights=self.weights * scale, squares=self.squares * scale * scale)

    def distinct(self) -> "Pool":
        """Equal rows become one, as `counts` would give it. What their ties mean is left open."""
        bits = np.ascontiguousarray(self.x, float).view(np.uint64)
        rows = self.take(np.argsort((bits ^ (bits >> 32)) @ HASH[: bits.shape[1]]))
        first = np.flatnonzero(np.diff(rows.x, axis=0, prepend=np.nan).any(axis=1))
        weights, squares = (np.add.reduceat(part, first) for part in rows[1:3])
        return rows.take(first)._replace(weights=weights, squares=squares)

    def shrunk(self) -> "Pool":
        x, weights, squares, variances = pool = self.take(self.weights > 1e-30 * self.weights.max())
        draws, d = weights.sum() ** 2 / squares.sum(), x.shape[1]
        groups, coarse = zip(*(_cells(axis, weights, draws, CELLS[d]) for axis in x.T), strict=True)
        shape = [group.max() + 1 for group in groups]
        place = np.ravel_multi_index(groups, shape)
        filled = np.bincount(place) > 0
        if d > 1 and any(coarse) and filled.sum() <= LEAST_FILLED * np.prod(shape):
            return pool.take(np.argsort(place, kind="stable"))._thinned(MOST_ROWS[d])
        cell = (filled.cumsum() - 1)[place]
        total = np.bincount(cell, weights)
        means, shares = np.empty((len(total), d)), weights / total[cell]
        means[cell] = x  # offsets from a row of the cell keep a tied value exact
        spreads = np.empty(means.shape)
        for j, (axis, mean) in enumerate(zip(x.T, means.T, strict=True)):
            mean += np.bincount(cell, shares * (axis - mean[cell]))
            spreads[:, j] = np.bincount(cell, shares * (variances[:, j] + (axis - mean[cell]) ** 2))
        return Pool(means, total, np.bincount(cell, squares), spreads)

    def _thinned(self, most: int) -> "Pool":
        """Means would flatten a thin ridge, so rows are drawn by weight instead (Madow, 1949)."""
        if len(self.weights) <= most:
            return self
        certain = self.weights.sum() / most
        start = np.random.default_rng(len(self.weights)).random()
        passed = np.floor(start + np.minimum(self.weights / certain, 1).cumsum())
        kept = np.diff(passed, prepend=0) > 0
        return self.take(kept).times(np.maximum(certain / self.weights[kept], 1))


def _cells(x: Host, weights: Host, draws: float, most: int) -> tuple[Host, bool]:
    """Each row's cell along one axis, and whether any cell has several values."""
    values, place = np.unique(x, return_inverse=True)
    if len(values) <= most:
        return place, False
    total = np.bincount(place, weights)
    column = Column.of(values, total, total * (draws / total.sum()), -np.inf, np.inf)
    return groups_of(column, most)[place], True
