"""Nearest neighbours: float32 rules out most rows, and float64 judges the rest.

A thread compares two points with a strip of samples at a time, by direct differences of float32
copies. A row is dropped only if no rounding could have hidden that it is nearer than the farthest
in the point's heap. The few others are measured from the float64 samples, so the result is exact.
With few points, several threads share out the samples, each with a heap of its own, its *part*.
"""

import math
from typing import NamedTuple

import cupy
from numpy import float32, int32, uint32

from ..rows import Array
from .compiler import device, registers
from .gpu import limits
from .launch import Kernel, Pointer, items
from .narrow import FINITE, ROUNDING, STRIP, STRIP_BYTES, count_ones, least, load_strip, load_two
from .pieces import pause, work_budget

SHORTEST_PART = 512  # rows. The first few of each part all enter its heap, which is slow.
HEAP_ENTRIES = 1 << 24  # 268 MB with their rows
LARGEST = 2.0**55  # coordinate of a copy: high, so that an outlier makes no other square underflow
MARGIN = 2.0**-10  # the ε of (r + e)² ≤ (1 + ε) r² + (1 + 1 / ε) e²


class Exact(NamedTuple):
    samples: Pointer  # (n, d)
    points: Pointer  # (m, d)
    d: int


class Sieve(NamedTuple):
    """A row as near as `r` has a float32 square of at most `(gain * r)² + floor`."""

    strips: int  # the address of the samples' copy
    points: int  # that of the points' copy, (d, 2 * pairs)
    pairs: int
    gain: Pointer  # one number
    floors: Pointer  # (m,)


class Heaps(NamedTuple):
    squares: Pointer  # (parts, k, m): one for each part and point, with its farthest first
    rows: Pointer
    parts: int
    k: int
    m: int


class StripSearch:
    def __init__(self, samples: Array) -> None:
        self._samples = samples = cupy.ascontiguousarray(samples, float)
        n, d = samples.shape
        some = samples[:: 1 + n // 64]
        self._origin = cupy.sort(some, axis=0)[len(some) // 2]
        centred = samples - self._origin
        self._scale = LARGEST / cupy.maximum(cupy.maximum(centred.max(), -centred.min()), 1e-200)
        centred *= self._scale
        padded = cupy.full((-(-n // STRIP) * STRIP, d), math.nan, float32)
        padded[:n] = centred
        self._strips = cupy.ascontiguousarray(padded.reshape(-1, STRIP, d).transpose(0, 2, 1))

    def nearest(self, points: Array, k: int) -> tuple[Array, Array]:
        (n, d), m = self._samples.shape, len(points)
        exact, pairs = Exact(self._samples, cupy.ascontiguousarray(points, float), d), -(-m // 2)
        centred = (exact.points - self._origin) * self._scale
        copy = cupy.zeros((d, 2 * pairs), float32)
        copy[:, :m] = cupy.clip(centred.T, -FINITE, FINITE)
        sieve = Sieve(self._strips.data.ptr, copy.data.ptr, pairs, *self._bound(centred))

        wanted = limits().resident_threads // pairs
        parts = max(1, min(wanted, n // max(SHORTEST_PART, 8 * k), HEAP_ENTRIES // (m * k)))
        squares, rows = cupy.full((parts * k, m), math.inf), cupy.zeros((parts * k, m), "int64")
        heaps, strips = Heaps(squares, rows, parts, k, m), len(self._strips)
        step = parts * max(1, work_budget() // (m * d * STRIP * parts))
        for first in range(0, strips, step):
            if first:
                pause(first, strips)
            search_strips.over(pairs * parts, exact, sieve, heaps, first, min(first + step, strips))
        order = cupy.argsort(squares.T, axis=1)[:, :k]
        squares, rows = (cupy.take_along_axis(heap.T, order, 1) for heap in (squares, rows))
        return cupy.sqrt(squares), rows

    def _bound(self, centred: Array) -> tuple[Array, Array]:
        """The sieve's `gain` and `floors`.

        Copying moves a point `p` by `ROUNDING * |p|`, and a row at distance `r` by at most
        `ROUNDING * (|p| + r)`. Summing the squares adds `d + 2` roundings, and the limit itself has
        one. The last term of the floor covers underflow. What overflows gives an infinite limit.
        """
        growth = (1 + ROUNDING) ** (centred.shape[1] + 8)
        moved = (2 * ROUNDING) ** 2 * (centred * centred).sum(axis=1)
        gain = self._scale * math.sqrt(growth * (1 + MARGIN))
        return gain.reshape(1), growth * (1 + 1 / MARGIN) * moved + 2.0**-110


@Kernel
def search_strips(exact: Exact, sieve: Sieve, heaps: Heaps, first: int, last: int) -> None:
    even, odd = registers(float32), registers(float32)  # squares, for the thread's two points
    for item in items(sieve.pairs * heaps.parts):
        part, pair = divmod(item, sieve.pairs)
        even_limit = _limit(sieve, heaps, part, 2 * pair)
        odd_limit = _limit(sieve, heaps, part, 2 * pair + 1)
        strip = first + part
        while strip < last:
            _narrow_squares(sieve, strip, pair, exact.d, even, odd)
            if (least(even) <= even_limit) | (least(odd) <= odd_limit):
                # One loop over the rows that passed lets a warp's threads judge theirs together.
                passed = uint32(_passed(even, even_limit) | _passed(odd, odd_limit) << STRIP)
                while passed:
                    bit = count_ones(~passed & passed - 1)
                    _offer(exact, heaps, part, 2 * pair + bit // STRIP, strip * STRIP + bit % STRIP)
                    passed = uint32(passed & passed - 1)
                even_limit = _limit(sieve, heaps, part, 2 * pair)
                odd_limit = _limit(sieve, heaps, part, 2 * pair + 1)
            strip += heaps.parts


@device
def _limit(sieve: Sieve, heaps: Heaps, part: int, point: int) -> float32:
    if point >= heaps.m:
        return float32(-1)
    farthest = heaps.squares[part * heaps.k * heaps.m + point]
    return float32(farthest * sieve.gain[0] * sieve.gain[0] + sieve.floors[point])


@device
def _narrow_squares(
    sieve: Sieve, strip: int, pair: int, d: int, even: Pointer, odd: Pointer
) -> None:
    x = registers(float32)
    for k in range(STRIP):
        even[k] = odd[k] = 0
    column, point, axes = sieve.strips + strip * d * STRIP_BYTES, sieve.points + 8 * pair, int32(d)
    while axes > 0:
        one, other = load_two(point)
        load_strip(column, x)
        for k in range(STRIP):
            even[k] += (x[k] - one) * (x[k] - one)
            odd[k] += (x[k] - other) * (x[k] - other)
        column, point, axes = column + STRIP_BYTES, point + 8 * sieve.pairs, int32(axes - 1)


@device
def _passed(squares: Pointer, limit: float32) -> uint32:
    """A bit for each row within the limit. Those that fill the last strip are NaN, and fail."""
    bits = uint32(0)
    for k in range(STRIP):
        bits = uint32(bits | (squares[k] <= limit) << k)
    return bits


@device
def _offer(exact: Exact, heaps: Heaps, part: int, point: int, row: int) -> None:
    square, axis = 0.0, 0
    while axis < exact.d:
        gap = exact.samples[row * exact.d + axis] - exact.points[point * exact.d + axis]
        square, axis = square + gap * gap, axis + 1
    heap = part * heaps.k * heaps.m + point
    if square < heaps.squares[heap]:
        _replace_farthest(heaps.squares, heaps.rows, heap, heaps.m, heaps.k, square, row)


@device
def _replace_farthest(
    squares: Pointer, rows: Pointer, heap: int, stride: int, k: int, square: float, row: int
) -> None:
    hole = 0
    while 2 * hole + 1 < k:
        child = 2 * hole + 1
        if child + 1 < k and squares[heap + (child + 1) * stride] > squares[heap + child * stride]:
            child += 1
        if squares[heap + child * stride] <= square:
            break
        squares[heap + hole * stride] = squares[heap + child * stride]
        rows[heap + hole * stride] = rows[heap + child * stride]
        hole = child
    squares[heap + hole * stride] = square
    rows[heap + hole * stride] = row
