"""Squared distances in many columns, as matrix products whose rounding is bounded.

For a point `p` and a row `x`, both centred and scaled, a product gives the *score*
`p·x − |x|²/2`, which is `(|p|² − r²)/2` at distance `r`. In any order of summation, a dot product
of `n` terms is off by at most `γₙ Σ|aᵢbᵢ|` (Higham 2002, Accuracy and Stability of Numerical
Algorithms, eq. 3.5). Here that is at most `γ (|p|²/2 + |x|²)`. The row's part of it is added to
the score, so that

    score − γ |p|²/2 − 2γ |x|²  ≤  true score  ≤  score + γ |p|²/2.
"""

import math
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.progress import report
from gpukde_kernels.rows import Array
from gpukde_kernels.settings import blas_threads, most_threads

from ..._backends import expect, load

PRODUCT_POINTS = (
    256  # in one product. On a CPU, twice as many gained nothing, and half lost a tenth.
)
VALUE_NANOSECONDS = 0.03  # per point, row and column, on one core
GROUP = 32  # rows whose best score is looked at first
FAR_SQUARE = 1e30  # a larger square might overflow in float32, and is cut to this
NEAR_SQUARE = (
    FAR_SQUARE / 1e4
)  # squares from a point that cannot be confused with those that were cut
UNDERFLOW = 1e-30  # added to a point's square, so that `γ` times it covers all that underflows


class Block(NamedTuple):
    """Every so many rows, so that each block is a fair sample, however the rows are sorted."""

    factors: Array  # (rows, d + 2): the row, its part of the score, and 1 for a shift
    squares: Array  # |x|²


class Sieved(NamedTuple):
    point: Array
    row: Array
    square: Array  # of their distance, by direct differences in float64


class Products:
    def __init__(
        self, backend_name: str, samples: Array, scale: Array = None, extra: Array = None
    ) -> None:
        """Finite `(n, d)` samples, whose axes are multiplied by `scale`.

        `extra` is added to each row's squared distances, as if it lay off the points' space.
        """
        self._backend_name, self.samples, self._extra = backend_name, samples, extra
        xp, n = self.backend.xp, len(samples)
        some = xp.sort(samples[:: 1 + n // 64], axis=0)
        self._centre, self._scale = some[len(some) // 2], scale
        self._gain = scale
        if scale is None:  # any will do that keeps typical squares well within float32
            spread = float((some[3 * len(some) // 4] - some[len(some) // 4]).max())
            spread = spread or float((some[-1] - some[0]).max()) or 1.0
            self._gain = None if 1e-6 < spread < 1e6 else 1 / spread
        self._stride = -(-n // (self.backend.costs.portion // PRODUCT_POINTS))
        self._blocks: dict[Any, list[Block]] = {}

    def __reduce__(self) -> tuple[type, tuple]:
        return Products, (self._backend_name, self.samples, self._scale, self._extra)

    @property
    def backend(self) -> Backend:
        return load(self._backend_name)

    @property
    def precisions(self) -> tuple[type, ...]:
        """The cheapest first. This setting has CuPy cut float32 factors to 11 bits."""
        cut = self.backend.name == "cuda" and os.environ.get("CUPY_TF32", "0") != "0"
        return (np.float64,) if cut else (np.float32, np.float64)

    def gamma(self, dtype: type) -> float:
        """For the `d + 2` terms, and for placing, squaring and storing their factors."""
        d = self.samples.shape[1]
        roundings = (d + 8) * np.finfo(dtype).eps / 2 + (d + 8) * np.finfo(float).eps
        return float(roundings / (1 - roundings)) if roundings < 0.05 else math.inf

    def blocks(self, dtype: type) -> list[Block]:
        if dtype not in self._blocks:
            made: dict[int, Block] = {}
            numbers = range(self._stride)
            self.backend.each(lambda one: made.update({one: self._block(one, dtype)}), numbers)
            self._blocks[dtype] = [made[number] for number in numbers]
        return self._blocks[dtype]

    def _block(self, number: int, dtype: type) -> Block:
        xp, rows = self.backend.xp, self.samples[number :: self._stride]
        extra = None if self._extra is None else self._extra[number :: self._stride]
        factors, squares = self._place(rows, dtype, extra, -(-len(rows) // GROUP) * GROUP)
        factors[:, -2] = squares * (self.gamma(dtype) - 0.5)
        factors[:, -1] = 1
        return Block(factors, xp.where(squares < FAR_SQUARE, squares, np.inf))

    def _place(self, x: Array, dtype: type, extra: Array, size: int) -> tuple[Array, Array]:
        """`size` centred rows with two columns to fill, and their squares. Far ones are zero."""
        xp, d = self.backend.xp, x.shape[1]
        factors, squares = xp.empty((size, d + 2), dtype), xp.full(size, FAR_SQUARE)
        step = max(1, self.backend.costs.chunk // 2 // d)
        for start in range(0, len(x), step):
            some = slice(start, min(start + step, len(x)))
            placed = x[some] - self._centre
            if self._gain is not None:
                placed *= self._gain
            factors[some, :d], squares[some] = placed, xp.einsum("ij,ij->i", placed, placed)
        if extra is not None:
            squares[: len(x)] += extra
        far = xp.flatnonzero(~(squares < FAR_SQUARE))
        factors[far], squares[far] = 0, FAR_SQUARE
        return factors, squares

    def place_points(self, points: Array, dtype: type) -> tuple[Array, Array]:
        """Their factors, whose last column shifts their scores, and their squares."""
        factors, squares = self._place(points, dtype, None, len(points))
        factors[:, -2], factors[:, -1] = 1, 0
        return factors, squares + UNDERFLOW

    def scores(self, factors: Array, skip: Array | None) -> Iterator[tuple[Block, Array]]:
        """Each block with its `(rows, points)` scores, which the next one overwrites."""
        xp, blocks = self.backend.xp, self.blocks(factors.dtype.type)
        space = xp.empty((len(blocks[0].factors), len(factors)), factors.dtype)
        for number, block in enumerate(blocks):
            report(number, len(blocks))
            scores = xp.matmul(block.factors, factors.T, out=space[: len(block.factors)])
            if skip is not None:
                point = xp.flatnonzero((skip >= 0) & (skip % self._stride == number))
                scores[skip[point] // self._stride, point] = -FAR_SQUARE
            yield block, scores

    def in_parts(self, work: Callable[[Array], object], places: Array, dtype: type) -> None:
        """Call `work` on a few of these places among the points at a time, side by side."""
        if len(places):
            expect(self._backend_name, len(places) * self.samples.size * VALUE_NANOSECONDS)
            self.blocks(dtype)  # now, or each thread would make them
            wanted = min(2 * most_threads(), len(places) // (PRODUCT_POINTS // 4))
            parts = max(-(-len(places) // PRODUCT_POINTS), wanted)
            with blas_threads(most_threads()):
                self.backend.each(work, self.backend.xp.array_split(places, parts))

    def sieve(
        self, points: Array, dtype: type, k: int, beyond: float = 0.0, skip: Array | None = None
    ) -> Sieved:
        """For each point, at least the rows whose square is within `beyond` of its `k`-th least.

        A point gets no pairs if rounding lets so many through that another way is cheaper.
        """
        xp, gamma = self.backend.xp, self.gamma(dtype)
        factors, own = self.place_points(points, dtype)
        # Measuring a pair costs about as much as 64 scores.
        most = 16 * k + 256 + min(len(self.samples) // 64, 4096)
        best = xp.full((len(points), k), -np.inf, dtype)
        given_up = own > NEAR_SQUARE
        point, row, score = xp.empty(0, np.int64), xp.empty(0, np.int64), xp.empty(0, dtype)
        for number, (_, scores) in enumerate(self.scores(factors, skip)):
            size = GROUP
            while size > 1 and len(scores) < 4 * k * size:
                size //= 2
            groups = scores.reshape(size, -1)
            tops = groups.max(axis=0).reshape(-1, len(points))
            best = xp.partition(xp.concatenate([best, tops.T], axis=1), -k, axis=1)[:, -k:]
            # Some `k` rows lie within this, by the bound above and |x|² ≤ 2 |p|² + 2 r².
            kth = best[:, 0].astype(float)
            reach = (own * (1 + 9 * gamma) - 2 * kth) / (1 - 8 * gamma) + beyond
            least = xp.where(given_up, np.inf, (own * (1 - gamma) - reach) / 2)
            least = xp.nextafter(least.astype(dtype), -np.inf)

            hit = xp.flatnonzero(tops >= least)
            inside = groups.take(hit, axis=1)
            passed = xp.flatnonzero(inside >= least[hit % len(points)])
            rank, which = xp.divmod(passed, max(1, len(hit)))
            found = hit[which] + rank * groups.shape[1]
            kept = xp.flatnonzero(score >= least[point])
            point = xp.concatenate([point[kept], found % len(points)])
            row = xp.concatenate([row[kept], found // len(points) * self._stride + number])
            score = xp.concatenate([score[kept], inside.ravel()[passed]])
            if len(point) > most:
                given_up |= xp.bincount(point, minlength=len(points)) > most
        kept = xp.flatnonzero((~given_up & (reach < NEAR_SQUARE))[point])
        kept = kept[xp.argsort(point[kept])]
        return Sieved(point[kept], row[kept], self._measure(points, point[kept], row[kept]))

    def _measure(self, points: Array, point: Array, row: Array) -> Array:
        xp, squares = self.backend.xp, self.backend.xp.empty(len(row))
        step = max(1, self.backend.costs.chunk // 4 // points.shape[1])
        for start in range(0, len(row), step):
            some = slice(start, start + step)
            gaps = self.samples.take(row[some], axis=0)
            gaps -= points.take(point[some], axis=0)
            if self._scale is not None:
                gaps *= self._scale
            squares[some] = xp.einsum("ij,ij->i", gaps, gaps)
        return squares if self._extra is None else squares + self._extra[row]
