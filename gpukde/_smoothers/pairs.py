"""Samples with a response, in the form that every local fit takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.rows import Array, Host, Rows

from .._neighbors.sites import merge_equal

Box = tuple[Host, Host]  # lower and upper corners, (d,) each


class Pairs(NamedTuple):
    columns: list[Array]
    weights: Array | None  # positive
    products: Array  # weight times y, where y has mean 0 and variance 1
    box: Box  # holds every row

    @property
    def size(self) -> int:
        return len(self.products)

    @property
    def y(self) -> Array:
        return self.products if self.weights is None else self.products / self.weights

    def take(self, index: Array) -> "Pairs":
        weights = None if self.weights is None else self.weights[index]
        return Pairs([x[index] for x in self.columns], weights, self.products[index], self.box)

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
        row, site = found
        weights, products = xp.bincount(site, self.weights) + 0.0, xp.bincount(site, self.products)
        return Pairs([x[row] for x in self.columns], weights, products, self.box)

    def coarsened(self, xp: Any, cell: Host) -> "Pairs":
        """One row for each occupied cell of this size, at the mean of its rows."""
        corner, weights = self.box[0].tolist(), 1.0 if self.weights is None else self.weights
        offsets = [x - low for x, low in zip(self.columns, corner, strict=True)]
        cells = [xp.floor(x / size) for x, size in zip(offsets, cell.tolist(), strict=True)]
        if (found := merge_equal(xp, cells)) is None:
            return self
        site, masses = found[1], xp.bincount(found[1], self.weights) + 0.0
        means = [xp.bincount(site, x * weights) / masses for x in offsets]
        columns = [low + mean for low, mean in zip(corner, means, strict=True)]
        return Pairs(columns, masses, xp.bincount(site, self.products), self.box)


def as_rows(columns: Sequence[Array], weights: Array | None = None) -> Rows:
    return Rows.of_counts(columns, [len(columns[0])], weights)


def box_of(backend: Backend, columns: Sequence[Array]) -> tuple[Box, int]:
    """Around the finite points, and the number of the others."""
    summary = backend.summarize(as_rows(columns))
    return (summary.low[0], summary.high[0]), int(summary.bad[0])
