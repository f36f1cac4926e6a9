"""Exact sums, in float64.

Rows are packed a piece at a time, each with the logarithm of its weight. A thread keeps a running
log-sum-exp for one sum, and takes a tile of rows at a time into registers. Neighbouring threads
hold neighbouring sums, so where those share their rows, one cached load serves the whole warp.
When the sums are too few to fill the device, each is dealt out among several threads, its *parts*.
Sums far longer than the rest are set apart, to get more parts.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cupy
import numpy as np

from ..interface import Sums
from ..progress import report
from ..rows import Array, Host, Rows
from .columns import Column, column_at, column_table, judge, read
from .compiler import device, registers
from .gpu import limits, upload
from .launch import Kernel, Pointer, items
from .pieces import PIECE_BYTES, pause, resident, work_budget
from .shares import Table, share

TILE = 8
UNEVEN = 8  # times the mean length, above which a sum is set apart
SHORT = 256  # rows that one thread sums faster than a launch of their own would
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


class Extent(NamedTuple):
    first: int
    last: int
    longest: int
    pairs: int


def direct(
    rows: Rows,
    sums: Sums,
    width: Host,
    profile: Host | None = None,
    pull: bool = False,
    noise: float = 0.0,
) -> tuple[Array, Array | None]:
    count, d = sums.points.shape
    logs, pulls = cupy.full(count, -np.inf), cupy.zeros((count, d)) if pull else None
    polynomial = np.zeros(0) if profile is None else profile.astype(float)
    widths, coefficients = upload(np.stack([width, 1 / width], -1, dtype=float), polynomial)
    options = sums.skip is not None, sums.slack is not None, pull
    terms = Terms(widths, Table(coefficients, len(polynomial), 1), *options)
    chosen = list(_by_length(sums, slice(None))) if count else []
    groups = [(_start(sums, some, extent, pull), extent) for some, extent in chosen]
    if groups:
        _add_up(rows, terms, groups)
    for (some, _), (group, _) in zip(chosen, groups, strict=True):
        top = group.state[0].max(axis=0)
        totals = (group.state[1:] * cupy.exp(group.state[0] - top)).sum(axis=1)
        logs[some] = top + cupy.log(totals[0])
        if pulls is not None:
            pulls[some] = (totals[1:] / cupy.maximum(totals[0], 1)).T  # a sum of any terms is ≥ 1
    return logs, pulls


def _by_length(sums: Sums, some: Array) -> Iterator[tuple[Array, Extent]]:
    """Split `some` of the sums into groups. Each is under 1 / UNEVEN as many as the one before."""
    first, last = sums.first[some], sums.last[some]
    lengths = cupy.maximum(last - first, 0)
    extent = Extent(*cupy.stack([first.min(), last.max(), lengths.max(), lengths.sum()]).tolist())
    limit = max(SHORT, UNEVEN * extent.pairs // len(lengths))
    if extent.longest > limit:
        index = cupy.arange(len(sums.first))[some]
        yield index[lengths <= limit], extent._replace(longest=limit)
        yield from _by_length(sums, index[lengths > limit])
    elif extent.pairs:
        yield some, extent


def _start(sums: Sums, some: Array, extent: Extent, pull: bool) -> Group:
    def take(array: Array, dtype: type) -> Array:
        return cupy.ascontiguousarray(array[some], dtype)

    points, first = take(sums.points, float), take(sums.first, np.int64)
    skip = first if sums.skip is None else take(sums.skip, np.int64)
    slack = points if sums.slack is None else take(sums.slack, float)
    taken = Sums(points, take(sums.member, np.int64), first, take(sums.last, np.int64), skip, slack)
    count, d = points.shape
    parts = max(1, min(limits().resident_threads // count, extent.longest // (4 * TILE)))
    state = cupy.zeros((2 + d * pull, parts, count))
    state[0] = np.finfo(float).min  # finite, so that differences from it are never NaN
    return Group(taken, count, parts, state)


def _add_up(rows: Rows, terms: Terms, groups: list[tuple[Group, Extent]]) -> None:
    d, queued = len(rows.columns), 0
    first, last = max(0, groups[0][1].first), min(len(rows.columns[0]), groups[0][1].last)
    needed = rows._replace(first=np.array([first]), last=np.array([last]))
    start = first
    report(0, 1)
    for _, piece in resident(needed, max(1, PIECE_BYTES // (8 * (d + 1)))):
        size = int(piece.counts[0])
        packed = Packed(cupy.empty((d + 1, size)), start, size, d)
        columns = upload(column_table(piece))
        pack_rows.over(size, *columns, Column.of(piece.weights), piece.first[0], packed)
        for number, (group, extent) in enumerate(groups):
            longest = min(extent.longest, size)
            work_per_row = group.size * (d + 16)  # an exponential costs about as much as 16 axes
            span = group.parts * TILE * max(1, work_budget() // (work_per_row * group.parts * TILE))
            for offset in range(0, longest, span):
                if queued >= work_budget() // 2:
                    within = (number + offset / longest) / len(groups)
                    pause(start - first + size * within, last - first)
                    queued = 0
                add_terms.over(group.size * group.parts, packed, terms, group, offset, span)
                queued += work_per_row * min(span, longest - offset)
        start += size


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
