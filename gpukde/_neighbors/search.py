"""Choosing how to find the nearest rows: in many columns, a tree rules out too few."""

from functools import partial

from gpukde_kernels.interface import Search
from gpukde_kernels.rows import Array

from .._backends import load
from .._readers.points.products import Products

# On normal rows, products draw level with a tree at about 1,000 · 2ᵈ rows. Real rows often fill
# fewer dimensions than they have, which helps only the tree, so four are taken off.
LEAST_COLUMNS, ROWS_PER_ORTHANT = 12, 64


def search_among(backend_name: str, samples: Array) -> Search:
    n, d = samples.shape
    if d >= LEAST_COLUMNS and n <= ROWS_PER_ORTHANT << d:
        return ProductSearch(backend_name, samples)
    return load(backend_name).neighbors(samples)


class ProductSearch:
    """Products rule out most rows, and direct differences rank the rest, so it is exact."""

    def __init__(self, backend_name: str, samples: Array) -> None:
        self._products = Products(backend_name, samples)
        self._plain: Search | None = None

    def nearest(self, points: Array, k: int) -> tuple[Array, Array]:
        products, xp = self._products, self._products.backend.xp
        distances, rows = xp.empty((len(points), k)), xp.full((len(points), k), -1)

        def work(dtype: type, places: Array) -> None:
            pairs = products.sieve(points[places], dtype, k)
            order = xp.lexsort(xp.stack([pairs.square, pairs.point]))
            ends = xp.searchsorted(pairs.point, xp.arange(len(places) + 1))
            done = xp.flatnonzero(ends[1:] > ends[:-1])
            chosen = order[ends[done, None] + xp.arange(k)]
            distances[places[done]] = xp.sqrt(pairs.square[chosen])
            rows[places[done]] = pairs.row[chosen]

        left = xp.arange(len(points))
        for dtype in products.precisions:
            products.in_parts(partial(work, dtype), left, dtype)
            left = xp.flatnonzero(rows[:, 0] < 0)
        if len(left):  # points from which even float64 products cannot tell the rows apart
            self._plain = self._plain or products.backend.neighbors(products.samples)
            distances[left], rows[left] = self._plain.nearest(points[left], k)
        return distances, rows
