"""Exact sums.

Rows are packed a piece at a time, each with the logarithm of its weight. A thread keeps a running
log-sum-exp for one sum, and takes a tile of rows at a time into registers. Neighbouring threads
hold neighbouring sums, so where those share their rows, one cached load serves the whole warp.
When the sums are too few to fill the device, each is dealt out among several threads, its *parts*.
Sums far longer than the rest are set apart, to get more parts.

Where the caller allows noise, Gaussian sums of float32 rows are first taken in float32, by
`narrow_terms`. Those whose error could pass the noise, in the far tails, are taken again.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cupy
import numpy as np

from ..interface import Sums
from ..progress import report
from ..rows import Array, Host, Rows
from .columns import Column, column_table
from .gpu import limits, upload
from .narrow import STRIP
from .narrow_terms import (
    WIDTHS,
    Strips,
    add_narrow_terms,
    empty_strips,
    log_error,
    pack_strips,
    split_points,
)
from .pieces import PIECE_BYTES, pause, resident, work_budget
from .shares import Table
from .terms import TILE, Group, Packed, Terms, add_terms, pack_rows

UNEVEN = 8  # times the mean length, above which a sum is set apart
SHORT = 256  # rows that one thread sums faster than a launch of their own would
USUAL_LOG = 32  # float32 is not tried unless the noise allows sums whose logs are this far from 0


class Extent(NamedTuple):
    first: int
    last: int
    longest: int
    pairs: int


class Job(NamedTuple):
    some: Array  # the places of the group's sums among all
    extent: Extent
    group: Group


def direct(
    rows: Rows,
    sums: Sums,
    width: Host,
    profile: Host | None = None,
    pull: bool = False,
    noise: float = 0.0,
) -> tuple[Array, Array | None]:
    plain = profile is None and sums.slack is None and not pull
    if not (plain and _suits_float32(rows, width, noise)):
        return _wide_sums(rows, sums, width, profile, pull)
    logs, errors = _narrow_sums(rows, sums, width)
    again = cupy.flatnonzero(~(errors <= noise))
    if len(again):
        logs[again] = _wide_sums(rows, sums.take(again), width, None, False)[0]
    return logs, None


def _suits_float32(rows: Rows, width: Host, noise: float) -> bool:
    return (
        log_error(len(rows.columns), USUAL_LOG, 0) <= noise
        and all(np.can_cast(column.dtype, np.float32) for column in rows.columns)
        and bool(((WIDTHS[0] < width) & (width < WIDTHS[1])).all())
    )


def _wide_sums(
    rows: Rows, sums: Sums, width: Host, profile: Host | None, pull: bool
) -> tuple[Array, Array | None]:
    count, d = sums.points.shape
    logs, pulls = cupy.full(count, -np.inf), cupy.zeros((count, d)) if pull else None
    polynomial = np.zeros(0) if profile is None else profile.astype(float)
    widths, coefficients = upload(np.stack([width, 1 / width], -1, dtype=float), polynomial)
    options = sums.skip is not None, sums.slack is not None, pull
    terms = Terms(widths, Table(coefficients, len(polynomial), 1), *options)
    jobs = _jobs(sums, TILE, pull)

    def pack(piece: Rows, start: int) -> Packed:
        size = int(piece.counts[0])
        packed = Packed(cupy.empty((d + 1, size)), start, size, d)
        pack_rows.over(size, *_source(piece), packed)
        return packed

    def add(packed: Packed, number: int, offset: int, span: int) -> None:
        group = jobs[number].group
        add_terms.over(group.size * group.parts, packed, terms, group, offset, span)

    _add_up(rows, jobs, pack, add, TILE, d + 16)  # an exponential costs about as much as 16 axes
    for some, _, group in jobs:
        logs[some], totals = _merge_parts(group.state)
        if pulls is not None:
            pulls[some] = (totals[1:] / cupy.maximum(totals[0], 1)).T  # a sum of any terms is ≥ 1
    return logs, pulls


def _narrow_sums(rows: Rows, sums: Sums, width: Host) -> tuple[Array, Array]:
    """Logs, and bounds on their errors. Where float32 overflowed, those are infinite or NaN."""
    count, d = sums.points.shape
    logs, heaviest, jobs = cupy.full(count, -np.inf), cupy.zeros(1), _jobs(sums, STRIP, False)
    points = [split_points(job.group.sums.points, job.group.sums.member, width) for job in jobs]

    def pack(piece: Rows, start: int) -> Strips:
        strips = empty_strips(start, int(piece.counts[0]), d)
        pack_strips.over(strips.size, *_source(piece), strips)
        if piece.weights is not None:
            cupy.maximum(heaviest, strips.values[:, 0].max(), out=heaviest)
        return strips

    def add(strips: Strips, number: int, offset: int, span: int) -> None:
        group, address = jobs[number].group, points[number].data.ptr
        add_narrow_terms.over(
            group.size * group.parts, strips, address, sums.skip is not None, group, offset, span
        )

    _add_up(rows, jobs, pack, add, STRIP, 1 + d // 4)  # even a slow card does 16 of these for one
    for some, _, group in jobs:
        group.state[0] *= math.log(2)
        logs[some] = _merge_parts(group.state)[0]
    return logs, log_error(d, logs, heaviest * math.log(2))


def _source(piece: Rows) -> tuple[Array, Column, int]:
    return upload(column_table(piece))[0], Column.of(piece.weights), piece.first[0]


def _merge_parts(state: Array) -> tuple[Array, Array]:
    """The logs, and the totals over the largest part's scale."""
    top = state[0].max(axis=0)
    totals = (state[1:] * cupy.exp(state[0] - top)).sum(axis=1)
    return top + cupy.log(totals[0]), totals


def _jobs(sums: Sums, tile: int, pull: bool) -> list[Job]:
    chosen = _by_length(sums, slice(None)) if len(sums.points) else ()
    return [Job(some, extent, _start(sums, some, extent, tile, pull)) for some, extent in chosen]


def _by_length(sums: Sums, some: Array) -> Iterator[tuple[Array, Extent]]:
    """Split `some` of the sums into groups. Each is under 1 / UNEVEN as many as the one before."""
    first, last = sums.first[some], sums.last[some]
    xp = np if isinstance(first, np.ndarray) else cupy
    lengths = xp.maximum(last - first, 0)
    extent = Extent(*xp.stack([first.min(), last.max(), lengths.max(), lengths.sum()]).tolist())
    limit = max(SHORT, UNEVEN * extent.pairs // len(lengths))
    if extent.longest > limit:
        index = xp.arange(len(sums.first))[some]
        yield index[lengths <= limit], extent._replace(longest=limit)
        yield from _by_length(sums, index[lengths > limit])
    elif extent.pairs:
        yield some, extent


def _start(sums: Sums, some: Array, extent: Extent, tile: int, pull: bool) -> Group:
    def take(array: Array, dtype: type) -> Array:
        return cupy.ascontiguousarray(cupy.asarray(array[some]), dtype)

    points, first = take(sums.points, float), take(sums.first, np.int64)
    skip = first if sums.skip is None else take(sums.skip, np.int64)
    slack = points if sums.slack is None else take(sums.slack, float)
    taken = Sums(points, take(sums.member, np.int64), first, take(sums.last, np.int64), skip, slack)
    count, d = points.shape
    parts = max(1, min(limits().resident_threads // count, extent.longest // (4 * tile)))
    state = cupy.zeros((2 + d * pull, parts, count))
    state[0] = np.finfo(float).min  # finite, so that differences from it are never NaN
    return Group(taken, count, parts, state)


def _add_up(
    rows: Rows,
    jobs: list[Job],
    pack: Callable[[Rows, int], Any],
    add: Callable[[Any, int, int, int], None],
    tile: int,
    work_per_pair: int,
) -> None:
    """`pack` each piece of the rows, and `add` it to each job in spans that keep launches short."""
    if not jobs:
        return
    d, queued = len(rows.columns), 0
    first, last = max(0, jobs[0].extent.first), min(len(rows.columns[0]), jobs[0].extent.last)
    needed = rows._replace(first=np.array([first]), last=np.array([last]))
    start = first
    report(0, 1)
    for _, piece in resident(needed, max(1, PIECE_BYTES // (8 * (d + 1)))):
        packed = pack(piece, start)
        for number, (_, extent, group) in enumerate(jobs):
            longest, work_per_row = min(extent.longest, packed.size), group.size * work_per_pair
            span = group.parts * tile * max(1, work_budget() // (work_per_row * group.parts * tile))
            for offset in range(0, longest, span):
                if queued >= work_budget() // 2:
                    within = (number + offset / longest) / len(jobs)
                    pause(start - first + packed.size * within, last - first)
                    queued = 0
                add(packed, number, offset, span)
                queued += work_per_row * min(span, longest - offset)
        start += packed.size
