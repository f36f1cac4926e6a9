"""Samples with a response, in the form that every local fit takes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.rows import Array, Host, Rows

from .._inputs.cells import group_by_cell
from .._neighbors.sites import merge_equal, some_rows

Box = tuple[Host, Host]  # lower and upper corners, (d,) each


class Pairs(NamedTuple):
    """A row may stand for several. Its weight, product, count and squares are then their sums."""

    columns: list[Array]
    weights: Array | None  # positive
    products: Array  # weight times y, where y has mean 0 and variance 1
    box: Box  # holds every row
    counts: Array | None = None  # of observations, for cross-validation and for `k`
    squares: tuple[Array, ...] = ()  # for a band: see `with_squares`

    @property
    def size(self) -> int:
        return len(self.products)

    def rows(self) -> int:
        """The number of observations."""
        return self.size if self.counts is None else int(self.counts.sum())

    def y(self) -> Array:
        return self.products if self.weights is None else self.products / self.weights

    @property
    def all_squares(self) -> tuple[Array, ...]:
        """The squared weights, times 1, y and y²."""
        return (self.weights, self.products, *self.squares)[-3:]

    def with_squares(self) -> "Pairs":
        """With `all_squares`, less the first two where they are the weights and the products."""
        if self.weights is None:
            return self._replace(squares=(self.products**2,))
        each = self.weights if self.counts is None else self.weights / self.counts
        by_y = each * self.products
        by_square = self.products**2 if self.counts is None else by_y * self.y()
        return self._replace(squares=(each * self.weights, by_y, by_square))

    def each_array(self, change: Callable[[Array], Array]) -> "Pairs":
        weights, counts = (None if a is None else change(a) for a in (self.weights, self.counts))
        columns, squares = list(map(change, self.columns)), tuple(map(change, self.squares))
        return Pairs(columns, weights, change(self.products), self.box, counts, squares)

    def take(self, index: Array) -> "Pairs":
        return self.each_array(lambda array: array[index])

    def some(self, xp: Any, most: int) -> "Pairs":
        """Up to `most` rows, picked by their values. The last digits of y depend on row order."""
        if self.size <= most:
            return self
        return self.take(some_rows(xp, [*self.columns, xp.rint(self.y() * 1024)], most))

    def of_columns(self, used: Host) -> "Pairs":
        box = self.box[0][used], self.box[1][used]
        return self._replace(columns=[self.columns[j] for j in used], box=box)

    def summed(self, xp: Any, site: Array, columns: list[Array]) -> "Pairs":
        """One row for each site, at these places."""
        weights, products = xp.bincount(site, self.weights) + 0.0, xp.bincount(site, self.products)
        squares = tuple(xp.bincount(site, one) for one in self.squares)
        return Pairs(columns, weights, products, self.box, None, squares)

    def within(self, xp: Any, low: Host, high: Host) -> "Pairs":
        """The rows in this box. Only the sides that cut the rows' own box are looked at."""
        tests = [x >= low[j] for j, x in enumerate(self.columns) if low[j] > self.box[0][j]]
        tests += [x <= high[j] for j, x in enumerate(self.columns) if high[j] < self.box[1][j]]
        if not tests:
            return self
        for test in tests[1:]:
            tests[0] &= test
        box = np.maximum(low, self.box[0]), np.minimum(high, self.box[1])
        return self.take(xp.flatnonzero(tests[0]))._replace(box=box)

    def merged(self, xp: Any) -> "Pairs":
        """One row for each distinct x, which changes no least-squares fit."""
        if (found := merge_equal(xp, self.columns)) is None:
            return self
        return self.summed(xp, found[1], [x[found[0]] for x in self.columns])

    def coarsened(self, xp: Any, cell: Host) -> "Pairs":
        """One row for each occupied cell of this size, at the mean of its rows."""
        corner, weights = self.box[0].tolist(), 1.0 if self.weights is None else self.weights
        offsets = [x - low for x, low in zip(self.columns, corner, strict=True)]
        cells = [xp.floor(x / size) for x, size in zip(offsets, cell.tolist(), strict=True)]
        some, site = group_by_cell(cells, xp)
        if len(some) == self.size:
            return self
        masses = xp.bincount(site, self.weights) + 0.0
        means = [xp.bincount(site, x * weights) / masses for x in offsets]
        return self.summed(xp, site, [low + mean for low, mean in zip(corner, means, strict=True)])


def as_rows(columns: Sequence[Array], weights: Array | None = None) -> Rows:
    return Rows.of_counts(columns, [len(columns[0])], weights)


def box_of(backend: Backend, columns: Sequence[Array]) -> tuple[Box, int]:
    """Around the finite points, and the number of the others."""
    summary = backend.summarize(as_rows(columns))
    return (summary.low[0], summary.high[0]), int(summary.bad[0])
