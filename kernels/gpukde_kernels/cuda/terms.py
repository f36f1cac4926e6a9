"""The terms of exact sums, in float64."""

import math
from typing import NamedTuple

import numpy as np

from ..interface import Sums
from .columns import Column, column_at, judge, read
from .compiler import device, registers
from .launch import Kernel, Pointer, items
from .shares import Table, share

TILE = 8
NEGLIGIBLE = -50.0  # log of a term over the largest: 1e9 such terms come to 2e-13


class Packed(NamedTuple):
    values: Pointer  # (d + 1, size): the columns, then the log weights
    start: int  # the number of the first row
    size: int
    d: int


class Terms(NamedTuple):
    widths: Pointer  # (members, d, 2): the width and its inverse
    profile: Table  # of no terms for the Gaussian
    skips: int
    slackens: int
    pulls: int


class Group(NamedTuple):
    """Sums of about equal length, with what has been added up so far."""

    sums: Sums  # an absent `skip` or `slack` is some other array of its type
    size: int
    parts: int
    state: Pointer  # (2, parts, size): largest log term, and sum over it; then d more for pulls


@Kernel
def pack_rows(columns: Pointer, weights: Column, first: int, packed: Packed) -> None:
    for row in items(packed.size):
        finite = True
        for j in range(packed.d):
            x = read(column_at(columns, j), first + row)
            packed.values[j * packed.size + row] = x
            finite &= math.isfinite(x)
        weight, _ = judge(read(weights, first + row), finite)
        packed.values[packed.d * packed.size + row] = math.log(weight) if weight > 0 else -math.inf


@Kernel
def add_terms(packed: Packed, terms: Terms, group: Group, offset: int, span: int) -> None:
    """Add `span` rows to each sum, from the `offset`-th that it has in this piece."""
    sums, state, plane = group.sums, group.state, group.size * group.parts
    rows, logs = registers(np.int64), registers(np.float64)
    for item in items(plane):
        part, i = divmod(item, group.size)
        first = max(sums.first[i] - packed.start, 0) + offset
        last = min(sums.last[i] - packed.start, packed.size, first + span)
        skip = sums.skip[i] - packed.start if terms.skips else -1  # type: ignore[index]
        top, total = state[item], state[plane + item]
        for row in range(first + part, last, TILE * group.parts):
            for k in range(TILE):
                rows[k] = min(row + k * group.parts, last - 1)
            if terms.profile.terms:
                _compact_logs(packed, terms, sums, i, rows, logs)
            else:
                _gaussian_logs(packed, terms, sums, i, rows, logs)
            before = top
            for k in range(TILE):
                logs[k] += packed.values[packed.d * packed.size + rows[k]]
                if row + k * group.parts >= last or rows[k] == skip:
                    logs[k] = -math.inf
                if logs[k] > top:
                    top = logs[k]
            shrink = math.exp(before - top) if top > before else 1.0
            total *= shrink
            for k in range(TILE):  # a bad row or point has left NaN, which fails this test too
                logs[k] = math.exp(logs[k] - top) if logs[k] - top > NEGLIGIBLE else 0.0
                total += logs[k]
            if terms.pulls:
                for j in range(packed.d):
                    slot = (2 + j) * plane + item
                    state[slot] = state[slot] * shrink + _pull(
                        packed, terms, sums, i, j, rows, logs
                    )
        state[item], state[plane + item] = top, total


@device
def _axis(packed: Packed, terms: Terms, sums: Sums, i: int, j: int) -> tuple[float, float, float]:
    """Sum `i`'s point on axis `j`, its width, and the inverse of that."""
    entry = 2 * (sums.member[i] * packed.d + j)
    return sums.points[i * packed.d + j], terms.widths[entry], terms.widths[entry + 1]


@device
def _gaussian_logs(
    packed: Packed, terms: Terms, sums: Sums, i: int, rows: Pointer, logs: Pointer
) -> None:
    for k in range(TILE):
        logs[k] = 0
    for j in range(packed.d):
        u, _, inverse = _axis(packed, terms, sums, i, j)
        for k in range(TILE):
            t = (packed.values[j * packed.size + rows[k]] - u) * inverse
            if terms.slackens:
                t = abs(t) - sums.slack[i]  # type: ignore[index]
                t = 0.0 if t < 0 else t
            logs[k] += t * t
    for k in range(TILE):
        logs[k] *= -0.5


@device
def _compact_logs(
    packed: Packed, terms: Terms, sums: Sums, i: int, rows: Pointer, logs: Pointer
) -> None:
    for k in range(TILE):
        logs[k] = 1
    for j in range(packed.d):
        u, width, inverse = _axis(packed, terms, sums, i, j)
        for k in range(TILE):
            x = packed.values[j * packed.size + rows[k]]
            inside = u - width < x <= u + width
            logs[k] *= max(share(terms.profile, 0, abs(x - u) * inverse), 0.0) if inside else 0.0
    for k in range(TILE):
        logs[k] = math.log(logs[k]) if logs[k] > 0 else -math.inf


@device
def _pull(
    packed: Packed, terms: Terms, sums: Sums, i: int, j: int, rows: Pointer, amounts: Pointer
) -> float:
    u, _, inverse = _axis(packed, terms, sums, i, j)
    total = 0.0
    for k in range(TILE):
        if amounts[k] > 0:
            total += amounts[k] * (packed.values[j * packed.size + rows[k]] - u)
    return total * inverse
