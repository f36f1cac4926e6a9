"""The `k` nearest rows of each point.

Rows at the `k`-th distance share the places that nearer rows leave, so row order decides nothing.
Equal rows are searched as one site, so heavy ties cost no more than distinct rows.
"""

import math
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from gpukde_kernels.interface import Backend
from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array

from .._backends import load
from .._inputs.matrix import side_by_side
from .._inputs.sample import ORDINARY_RANGE
from .search import search_among
from .sites import merge_equal

TIE = 1e-10  # distances this close, relatively, are equal but for rounding
LARGEST_COORDINATE = 1e150  # coordinate whose square is safe


class Nearest(NamedTuple):
    """Around some of the points: `(m,)` or `(m, width)` arrays, nearest sites first."""

    place: Array  # among all the points
    site: Array
    distance: Array
    before: Array  # rows that are nearer than the site
    through: Array  # the same, with those that are as near

    def shares(self, xp: Any, k: int) -> Array:
        """How much each site's rows count among the `k` nearest, from 0 to 1."""
        return xp.clip((k - self.before) / xp.maximum(self.through - self.before, 1), 0, 1)

    def radius(self, xp: Any, k: int) -> Array:
        """The distance of the `k`-th row, `(m, 1)`."""
        last = (self.before < k).sum(axis=1, keepdims=True) - 1
        return xp.take_along_axis(self.distance, last, 1)


def _ranks(xp: Any, distance: Array, count: Array) -> tuple[Array, Array]:
    """A window's `before` and `through`, from the number of rows at each of its sites."""
    through = xp.cumsum(count, axis=1)
    before, tied = through - count, xp.zeros(distance.shape, bool)
    tied[:, 1:] = distance[:, 1:] <= distance[:, :-1] * (1 + TIE)
    if not bool(tied.any()):
        return before, through
    # From far away each row is all but as near as the next, so a run is cut at every `TIE`.
    first = _ends_of_runs(xp, tied, distance, distance)[0]
    steps = xp.floor((distance - first) / xp.where(first > 0, first, 1.0) / TIE)
    tied[:, 1:] &= steps[:, 1:] == steps[:, :-1]
    return _ends_of_runs(xp, tied, before, through)


def _ends_of_runs(xp: Any, tied: Array, one: Array, other: Array) -> tuple[Array, Array]:
    """`one` at the start of each entry's run, and `other` at its end."""
    opens = ~tied.ravel()
    run = (xp.cumsum(opens) - 1).reshape(tied.shape)
    return one.ravel()[opens][run], other.ravel()[xp.roll(opens, -1)][run]


class Neighbors:
    def __init__(self, columns: Sequence[Array], backend_name: str, labels: Array = None) -> None:
        """Rows of different `labels` are kept in different sites."""
        self._backend_name, xp = backend_name, load(backend_name).xp
        self.size = len(columns[0])
        merged = merge_equal(xp, [*columns] if labels is None else [*columns, labels])
        self.row, self.site = merged or (xp.arange(self.size),) * 2
        self.counts = xp.bincount(self.site)
        samples = side_by_side(self.backend, columns)
        samples = samples[self.row] if merged else samples
        largest = max(float(samples.max()), -float(samples.min()))
        ordinary = ORDINARY_RANGE[0] < largest < ORDINARY_RANGE[1]
        self._unit = 1.0 if ordinary else math.ldexp(0.5, math.frexp(largest)[1])
        self._search = search_among(backend_name, samples if ordinary else samples / self._unit)

    @property
    def backend(self) -> Backend:
        return load(self._backend_name)

    def totals(self, amounts: Array | None) -> Array:
        """Per site, the sum of an amount per row; of ones for None."""
        return self.counts if amounts is None else self.backend.xp.bincount(self.site, amounts)

    def windows(self, columns: Sequence[Array], k: int, cost: int = 1) -> Iterator[Nearest]:
        """Wide enough for `k` rows and their ties. Points that are not finite are left out.

        `cost` is how many values the caller will hold per neighbour.
        """
        xp, sites = self.backend.xp, len(self.row)
        points = side_by_side(self.backend, columns)
        pending = xp.flatnonzero(xp.isfinite(points) @ xp.ones(len(columns)) == len(columns))
        points, width = xp.clip(points / self._unit, -LARGEST_COORDINATE, LARGEST_COORDINATE), k + 1
        while len(pending):
            width, unfinished = min(width, sites), []
            together = max(1, self.backend.costs.portion // (2 * width * cost))
            for start in in_steps(range(0, len(pending), together)):
                place = pending[start : start + together]
                distance, site = self._search.nearest(points[place], width)
                ranks = _ranks(xp, distance, self.counts[site])
                window = Nearest(place, site, distance * self._unit, *ranks)
                if width < sites:
                    done = window.before[:, -1] >= k
                    unfinished.append(place[~done])
                    if len(unfinished[-1]):
                        window = Nearest(*(part[done] for part in window))
                if len(window.place):
                    yield window
            pending, width = xp.concatenate([pending[:0], *unfinished]), 3 * width


def check_k(k: Any, size: int) -> int:
    if isinstance(k, bool) or not isinstance(k, Integral) or not 1 <= int(k) <= size:
        raise ValueError(f"k must be a whole number from 1 to n_samples={size}, not {k!r}")
    return int(k)


def candidates_for_k(most: int) -> list[int]:
    """Every number up to 16, and then steps of an eighth."""
    found = [1]
    while (following := found[-1] + max(1, found[-1] // 8)) <= most:
        found.append(following)
    return found
