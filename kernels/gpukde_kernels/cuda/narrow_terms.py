"""Gaussian terms of float32 rows in float32, and how far that can move the log of their sum.

The rows stay as they are, so no digit of theirs is lost. A float64 point `u` is split into the
nearest float32 and a rest. No row is nearer to `u` than that rest is long, so `x - u` comes out
with a small *relative* error, whatever the offset of the data or the distance between clusters.
"""

import math
from typing import Any, NamedTuple

import cupy
from numpy import float32, float64, int32

from ..rows import Array, Host
from .columns import Column, column_at, judge, read
from .compiler import device, load, registers
from .launch import Kernel, Pointer, items
from .narrow import FINITE, ROUNDING, STRIP, STRIP_BYTES, exp2, fma, greatest, load_four, load_strip
from .terms import Group

WIDTHS = 1e-30, 1e30  # between these, what overflows or underflows in float32 does not matter
HEADROOM = 8.0  # in powers of two, that a sum's scale is set above a term that passes it


class Strips(NamedTuple):
    values: Pointer  # (strips, d + 1, STRIP): log₂ of the weights, then the columns
    address: int  # of those
    start: int  # the number of the first row
    size: int
    d: int


def log_error(d: int, logs: Any, heaviest: Any) -> Any:
    """A bound on the error of these `logs`, given the greatest log of a weight.

    In units of `ROUNDING`, `t` is off by 6 of itself, and so an exponent `log w - Σ t² / 2` by
    `13 + d` of `|log w| + Σ t² / 2`. That is at most twice a positive `heaviest`, less the
    exponent. The log of the sum moves by the terms' mean error, and their mean exponent lies below
    that log by their entropy, which is under 28 for 1e12 rows. Rescaling, the exponential and
    adding up a strip come to under 90 more.
    """
    return 1.01 * ROUNDING * (15 + d) * (abs(logs) + abs(heaviest) + heaviest + 32)


def split_points(points: Array, member: Array, width: Host) -> Array:
    """`(d, m, 4)`: the nearest float32, the scale for exponents of 2, and the scaled rest."""
    scale = cupy.asarray(math.sqrt(0.5 / math.log(2)) / width)[member].T
    split = cupy.zeros((*scale.shape, 4), float32)
    split[..., 0], split[..., 1] = cupy.clip(points.T, -FINITE, FINITE), scale
    split[..., 2] = cupy.clip((split[..., 0] - points.T) * scale, -FINITE, FINITE)
    return split


def empty_strips(start: int, size: int, d: int) -> Strips:
    values = cupy.empty((-(-size // STRIP), d + 1, STRIP), float32)
    return Strips(values, values.data.ptr, start, size, d)


@Kernel
def pack_strips(columns: Pointer, weights: Column, first: int, strips: Strips) -> None:
    """Rows that do not count, and those that fill the last strip, get finite columns too."""
    for row in items((strips.size + STRIP - 1) & -STRIP):
        entry, finite = (row & -STRIP) * (strips.d + 1) + (row & STRIP - 1), row < strips.size
        source = first + min(row, strips.size - 1)
        for j in range(strips.d):
            column = column_at(columns, j)
            x = load(float32, column.address + source * column.stride)
            sound = abs(x) < float32(math.inf)
            strips.values[entry + (j + 1) * STRIP] = x if sound else float32(0)
            finite &= sound
        log_weight = float32(0 if finite else -math.inf)
        if weights.size:
            weight, _ = judge(read(weights, source), finite)
            log_weight = float32(math.log2(weight) if weight > 0 else -math.inf)
        strips.values[entry] = log_weight


@Kernel
def add_narrow_terms(
    strips: Strips, points: int, skips: int, group: Group, offset: int, span: int
) -> None:
    """As `add_terms`, with logs to base 2. `points` is the address of `split_points`."""
    sums, state, plane = group.sums, group.state, group.size * group.parts
    logs = registers(float32)
    for item in items(plane):
        part, i = divmod(item, group.size)
        # A piece is short, so its rows have 32-bit numbers.
        begin = max(sums.first[i] - strips.start, 0) + offset
        first = int32(min(begin, strips.size))
        last = int32(max(0, min(sums.last[i] - strips.start, strips.size, begin + span)))
        skip = int32(max(-1, min(sums.skip[i] - strips.start, strips.size)) if skips else -1)  # type: ignore[index]
        top, total = float32(max(state[item], -FINITE)), state[plane + item]
        row = int32((first & -STRIP) + part * STRIP)
        while row < last:
            strip = strips.address + row * (4 * strips.d + 4)
            _exponents(strip, points + 16 * i, 16 * group.size, int32(strips.d), logs)
            if (row < first) | (int32(row + STRIP) > last) | (int32(skip & -STRIP) == row):
                for k in range(STRIP):
                    if (row + k < first) | (row + k >= last) | (row + k == skip):
                        logs[k] = -math.inf
            highest = greatest(logs)
            if highest > top:
                total *= exp2(top - (highest + float32(HEADROOM)))
                top = highest + float32(HEADROOM)
            added = float32(0)
            for k in range(STRIP):
                added += exp2(logs[k] - top)
            total += float64(added)
            row = int32(row + group.parts * STRIP)
        state[item], state[plane + item] = top, total


@device
def _exponents(strip: int, point: int, point_stride: int, axes: int32, logs: Pointer) -> None:
    x = registers(float32)
    load_strip(strip, logs)
    while axes > 0:
        strip += STRIP_BYTES
        nearest, scale, rest, _ = load_four(point)
        load_strip(strip, x)
        for k in range(STRIP):
            t = fma(x[k] - nearest, scale, rest)
            logs[k] = fma(-t, t, logs[k])
        point, axes = point + point_stride, int32(axes - 1)
