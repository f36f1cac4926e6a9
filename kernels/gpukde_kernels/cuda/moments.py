"""The moments of a thread's batch of rows, and how they add up."""

import math
from typing import NamedTuple

from numpy import float32, float64, int32

from .compiler import device, reinterpret
from .launch import Pointer
from .narrow import STRIP, fma, greater

WIDE_BATCH = 8  # rows that a thread has in flight, in float64


class Totals(NamedTuple):
    """The fields of a `Summary`, for one axis of one thread's rows."""

    weight: float
    bad: float
    squared_weight: float
    low: float
    high: float
    mean: float
    scatter: float


class Running(NamedTuple):
    """Sums of gaps from a `centre` among the rows. Adding to them takes no division."""

    size: int
    centre: float
    gaps: float
    squares: float


@device
def exact_pivot(low: float32, high: float32) -> float32:
    """A number near the values, from which each one's gap is exact in float32.

    That holds within a factor of two (Sterbenz's lemma). Values further apart are near 0.
    """
    if low >= float32(0.5) * high:
        return low
    return high if high <= float32(0.5) * low else float32(0)


@device
def add_narrow(total: Running, x: Pointer, count: int, low: float32, high: float32) -> Running:
    """Add `count` float32 values. The rest of the `STRIP` entries hold their `exact_pivot`.

    The gaps are scaled to under 4. Each sum starts above any of its terms, so that two more
    operations recover what an addition rounds off (Dekker's Fast2Sum). That keeps about 40 bits,
    and a bandwidth does not depend on the back end or the order of the rows.
    """
    pivot = exact_pivot(low, high)
    exponent = reinterpret(int32, greater(high - pivot, pivot - low)) >> 23
    exponent = min(max(exponent, 1), 253) if low < high else 127
    scale = reinterpret(float32, int32(254 - exponent << 23))
    shift, gaps_start, squares_start = -pivot * scale, float32(8 * STRIP), float32(16)
    gaps, squares, lost_gaps, lost_squares = gaps_start, squares_start, float32(0), float32(0)
    for k in range(STRIP):
        gap = fma(x[k], scale, shift)
        more_gaps, more_squares = gaps + gap, fma(gap, gap, squares)
        lost_gaps += gap + (gaps - more_gaps)
        lost_squares += fma(gap, gap, squares - more_squares)
        gaps, squares = more_gaps, more_squares
    unit = float64(reinterpret(float32, int32(exponent << 23)))
    first = (float64(gaps - gaps_start) + lost_gaps) * unit
    second = (float64(squares - squares_start) + lost_squares) * unit * unit
    centre = total.centre if total.size else float64(pivot)
    move = pivot - centre
    moved = first + count * move
    return Running(
        total.size + count,
        centre,
        total.gaps + moved,
        total.squares + second + move * (first + moved),
    )


@device
def summary_of(total: Running, bad: int, low: float, high: float) -> Totals:
    count = float64(total.size)
    shift = total.gaps / count if total.size else 0.0
    scatter = max(total.squares - shift * total.gaps, 0.0)
    return Totals(count, float64(bad), count, low, high, total.centre + shift, scatter)


@device
def wide_moments(x: Pointer, w: Pointer, bad: float) -> Totals:
    weight = squared_weight = moment = scatter = 0.0
    low, high = math.inf, -math.inf
    for k in range(WIDE_BATCH):
        weight += w[k]
        if w[k] > 0:
            squared_weight += w[k] * w[k]
            moment += w[k] * x[k]
            low, high = x[k] if x[k] < low else low, x[k] if x[k] > high else high
    mean = min(max(moment / weight, low), high) if weight > 0 else 0.0
    for k in range(WIDE_BATCH):
        if w[k] > 0:
            scatter += w[k] * (x[k] - mean) * (x[k] - mean)
    return Totals(weight, bad, squared_weight, low, high, mean, scatter)


@device
def merge(a: Totals, b: Totals) -> Totals:
    """The update of Chan, Golub and LeVeque (1979)."""
    if a.weight < b.weight:  # moving from the heavier mean keeps a far, light row from rounding it
        a, b = b, a
    weight, gap = a.weight + b.weight, b.mean - a.mean
    move = gap * (b.weight / weight) if b.weight > 0 else 0.0
    return Totals(
        weight,
        a.bad + b.bad,
        a.squared_weight + b.squared_weight,
        min(a.low, b.low),
        max(a.high, b.high),
        a.mean + move,
        a.scatter + b.scatter + a.weight * move * gap,
    )
