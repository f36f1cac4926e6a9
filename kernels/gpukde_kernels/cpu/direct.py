"""Exact sums. Neighbouring sums over the same rows share each block that is read."""

import math

import numpy as np

from ..interface import Sums
from ..rows import Host, Rows
from .compiler import Pointer, count, entry, inlined, step, summing
from .simd import at, fill, load, lower, lowest
from .source import BLOCK, add_up, aligned, convert, data, describe, read, screen, workspace
from .threads import over_range

LANES = count(16)
TOGETHER = 64  # sums that share a block
SUM_OVERHEAD = 60  # in terms
_POWER_OF_TWO = tuple(math.log(2) ** k / math.factorial(k) for k in range(13))
_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves a float64 exponent in the lowest bits


def direct(
    rows: Rows,
    sums: Sums,
    width: Host,
    profile: Host | None = None,
    pull: bool = False,
    noise: float = 0.0,
) -> tuple[Host, Host | None]:
    size, d = sums.points.shape
    rows = convert(rows)
    source, width = describe(rows), np.ascontiguousarray(width)
    logs, pulls = np.empty(size), np.zeros((size if pull else 0, d))
    kinds = (float, np.int64, np.int64, np.int64, np.int64, float, float)
    arrays = [
        np.empty(0, kind) if array is None else np.array(array, kind, order="C")
        for array, kind in zip((*sums, profile), kinds, strict=True)
    ]
    terms = (sums.last - sums.first + SUM_OVERHEAD).cumsum()

    def work(start: int, stop: int) -> None:
        start, stop = terms.searchsorted((start, stop), "right").tolist()
        space = workspace(d + 3, 2 * TOGETHER)
        _sum(start, stop, source, *arrays, width, space, logs, pulls)

    if size:
        over_range(int(terms[-1]), int(terms[-1]) * (0.5 + 0.1 * d), work)
    return logs, pulls if pull else None


@entry
def _sum(
    start: int,
    stop: int,
    source: Host,
    points: Host,
    member: Host,
    first: Host,
    last: Host,
    skip: Host,
    slack: Host,
    profile: Host,
    width: Host,
    space: Host,
    logs: Host,
    pulls: Host,
) -> None:
    d, block = points.shape[1], aligned(space)
    weights, terms = at(block, d * BLOCK), at(block, (d + 1) * BLOCK)
    totals, nearest = at(block, (d + 3) * BLOCK), at(block, (d + 3) * BLOCK + TOGETHER)
    while start < stop:
        end = start + 1
        while end < min(stop, start + TOGETHER) and (
            first[end] == first[start] and last[end] == last[start]
        ):
            end += 1
        for j in range(end - start):
            # A Gaussian total is kept relative to the nearest row so far, against underflow.
            totals[j], nearest[j] = 0.0, 0.0 if len(profile) else 1e308

        for row in range(first[start], last[start], BLOCK):
            size = min(BLOCK, last[start] - row)
            read(source, row, size, block)
            screen(block, d, size, source[d, 2] > 0)
            for s in range(start, end):
                j, point, scales = s - start, data(points[s]), data(width[member[s]])
                own = skip[s] - row if len(skip) and row <= skip[s] < row + size else -1
                if own >= 0:
                    saved, weights[own] = weights[own], 0.0
                if len(profile):
                    totals[j] += _compact(
                        block, d, size, point, scales, data(profile), len(profile)
                    )
                else:
                    least = _squares(block, d, size, point, scales, slack[s] if len(slack) else 0.0)
                    fade = 1.0
                    if least < nearest[j]:
                        fade, nearest[j] = _gaussian(nearest[j] - least), least
                    totals[j] = totals[j] * fade + _gaussians(terms, weights, size, nearest[j])
                    for axis in range(d if len(pulls) else 0):
                        moment = _moment(terms, at(block, axis * BLOCK), size, point[axis])
                        pulls[s, axis] = pulls[s, axis] * fade + moment / scales[axis]
                if own >= 0:
                    weights[own] = saved

        for s in range(start, end):
            logs[s] = np.log(totals[s - start]) - nearest[s - start] / 2
            for axis in range(d if len(pulls) and totals[s - start] > 0 else 0):
                pulls[s, axis] /= totals[s - start]
        start = end


@step
def _squares(
    block: Pointer, d: int, size: int, point: Pointer, scales: Pointer, slack: float
) -> float:
    """Write each row's squared distance, infinite if it is absent, and return the least."""
    weights, squares = at(block, d * BLOCK), at(block, (d + 1) * BLOCK)
    for i in range(size):
        squares[i] = 0.0 if weights[i] > 0 else np.inf
    for axis in range(d):
        x, u, scale = at(block, axis * BLOCK), point[axis], 1 / scales[axis]
        if slack > 0:
            for i in range(size):
                t = abs(x[i] - u) * scale - slack
                squares[i] += t * t if t > 0 else 0.0
        else:
            for i in range(size):
                t = (x[i] - u) * scale
                squares[i] += t * t
    return _least(squares, size)


@inlined
def _least(values: Pointer, size: int) -> float:
    for i in range(size, (size + len(LANES) - 1) & -len(LANES)):
        values[i] = np.inf
    least = fill(np.inf, LANES)
    for i in range(0, size, len(LANES)):
        least = lower(load(values, i, LANES), least)
    return lowest(least)


@inlined
def _gaussian(square: float) -> float:
    """`exp(-square / 2)`, in operations that LLVM can vectorise."""
    power, c = square * (-0.5 / math.log(2)), _POWER_OF_TWO
    rounded = np.float64(power + _ROUNDER)
    t, value = power - (rounded - _ROUNDER), c[12]
    square = t * t
    for k in (8, 4, 0):  # Estrin's scheme, as Horner's waits for each product in turn
        four = (c[k] + c[k + 1] * t) + (c[k + 2] + c[k + 3] * t) * square
        value = value * (square * square) + four
    scale = np.int64(rounded.view(np.int64) << 52).view(np.float64)
    return value * scale if power > -1020 else 0.0


@summing
def _gaussians(terms: Pointer, weights: Pointer, size: int, least: float) -> float:
    """Turn squared distances into terms, and add them up."""
    result = 0.0
    for i in range(size):
        terms[i] = term = weights[i] * _gaussian(terms[i] - least)
        result += term
    return result


@summing
def _moment(terms: Pointer, x: Pointer, size: int, u: float) -> float:
    result = 0.0
    for i in range(size):
        result += terms[i] * (x[i] - u)
    return result


@step
def _compact(
    block: Pointer, d: int, size: int, point: Pointer, scales: Pointer, profile: Pointer, terms: int
) -> float:
    products, values = at(block, (d + 1) * BLOCK), at(block, (d + 2) * BLOCK)
    factors = at(block, d * BLOCK)
    for axis in range(d):
        x, u, scale = at(block, axis * BLOCK), point[axis], 1 / scales[axis]
        low, high = u - scales[axis], u + scales[axis]
        for i in range(size):
            values[i] = profile[terms - 1]
        for power in range(terms - 2, -1, -1):
            coefficient = profile[power]
            for i in range(size):
                values[i] = values[i] * (abs(x[i] - u) * scale) + coefficient
        for i in range(size):
            inside = (low < x[i]) & (x[i] <= high) & (values[i] > 0)
            products[i] = factors[i] * values[i] if inside else 0.0
        factors = products
    return add_up(products, size)
