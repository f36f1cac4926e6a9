"""Passes along one axis of values seen as `(members, before, nodes, after)`."""

import math

import numpy as np

from ..rows import Host
from .compiler import Pointer, count, entry, inlined, step
from .simd import at, fill, load, store, times, times_plus, total
from .source import aligned, data, workspace
from .threads import over_range

OUTPUTS = 64  # whose shares are held at once
LINES = 128  # entries of `before`, or strips of `after`, that then reuse those shares
STRIP, ALONG = count(32), count(8)  # lanes across lines, and along one


def filter(
    values: Host, axis: int, tables: Host, positions: Host, gain: Host | None = None
) -> Host:
    shape, size, width = values.shape, positions.shape[1], tables.shape[2]
    before, after = math.prod(shape[1:axis]), math.prod(shape[axis + 1 :])
    result = np.empty((*shape[:axis], size, *shape[axis + 1 :]))
    padded = np.zeros((*tables.shape[:2], -(-width // len(ALONG)) * len(ALONG)))
    padded[..., :width] = tables
    positions = np.ascontiguousarray(positions)
    gains = np.empty(0) if gain is None else np.ascontiguousarray(gain)
    strips = max(1, after // (LINES * len(STRIP)))
    lines = max(1, LINES // -(-after // len(STRIP)))
    jobs = (shape[0], -(-before // lines), strips, -(-size // OUTPUTS))

    def work(start: int, stop: int) -> None:
        space = workspace(0, OUTPUTS * (padded.shape[2] + 2))
        sizes = (before, shape[axis], after, lines, width)
        arrays = values.reshape(-1), result.reshape(-1)
        _filter(start, stop, jobs, sizes, padded, positions, gains, space, *arrays)

    nanoseconds = width * (0.06 * result.size + 0.3 * shape[0] * size)
    over_range(math.prod(jobs), nanoseconds, work)
    return result


@entry
def _filter(
    start: int,
    stop: int,
    jobs: tuple[int, int, int, int],
    sizes: tuple[int, int, int, int, int],
    tables: Host,
    positions: Host,
    gains: Host,
    space: Host,
    values: Host,
    result: Host,
) -> None:
    before, nodes, after, lines, width = sizes
    terms, padded, size = tables.shape[1], tables.shape[2], positions.shape[1]
    shares = aligned(space)
    firsts = at(shares, OUTPUTS * padded)
    floor = 0.0 if len(gains) else -np.inf
    for job in range(start, stop):
        rest, part = divmod(job, jobs[3])
        rest, strip = divmod(rest, jobs[2])
        member, group = divmod(rest, jobs[1])
        outputs = min(OUTPUTS, size - part * OUTPUTS)
        table = data(tables[member if len(tables) > 1 else 0])
        where = at(data(positions[member if len(positions) > 1 else 0]), part * OUTPUTS)
        gain = gains[member] if len(gains) else 1.0
        for j in range(outputs):
            place = min(max(where[j] + (1 - width / 2), -width), nodes)
            firsts[j] = np.floor(place)
            _evaluate(table, terms, padded, place - firsts[j], gain, at(shares, j * padded))
            if after == 1 and nodes >= padded:
                firsts[j] = _slide_inside(at(shares, j * padded), padded, int(firsts[j]), nodes)

        for line in range(group * lines, min((group + 1) * lines, before)):
            source = at(data(values), (member * before + line) * nodes * after)
            out = at(data(result), ((member * before + line) * size + part * OUTPUTS) * after)
            if after == 1:
                _along(source, nodes, shares, firsts, width, padded, outputs, floor, out)
                continue
            low, high = after * strip // jobs[2], after * (strip + 1) // jobs[2]
            for j in range(outputs):
                first = int(firsts[j])
                skip, end = max(0, -first), min(width, nodes - first)
                near = at(source, (first + skip) * after + low)
                taps = at(shares, j * padded + skip)
                _across(near, after, taps, end - skip, high - low, floor, at(out, j * after + low))


@inlined
def _evaluate(table: Pointer, terms: int, padded: int, t: float, gain: float, out: Pointer) -> None:
    for k in range(0, padded, len(ALONG)):
        share = load(table, (terms - 1) * padded + k, ALONG)
        for power in range(terms - 2, -1, -1):
            share = times_plus(share, t, load(table, power * padded + k, ALONG))
        store(out, k, times(share, gain))


@step
def _slide_inside(shares: Pointer, padded: int, first: int, nodes: int) -> int:
    """Move a window that overhangs its line onto it, so that vectors serve at the ends too."""
    shift = min(max(first, 0), nodes - padded) - first
    if shift > 0:
        for k in range(padded):
            shares[k] = shares[k + shift] if k + shift < padded else 0.0
    elif shift < 0:
        for k in range(padded - 1, -1, -1):
            shares[k] = shares[k + shift] if k + shift >= 0 else 0.0
    return first + shift


@step
def _along(
    line: Pointer,
    nodes: int,
    shares: Pointer,
    firsts: Pointer,
    width: int,
    padded: int,
    outputs: int,
    floor: float,
    out: Pointer,
) -> None:
    for j in range(outputs):
        first, taps, value = int(firsts[j]), at(shares, j * padded), 0.0
        if 0 <= first <= nodes - padded:
            sums = times(load(line, first, ALONG), load(taps, 0, ALONG))
            k = len(ALONG)
            while k < padded:
                sums = times_plus(load(line, first + k, ALONG), load(taps, k, ALONG), sums)
                k += len(ALONG)
            value = total(sums)
        else:
            for k in range(max(0, -first), min(width, nodes - first)):
                value += taps[k] * line[first + k]
        out[j] = value if value > floor else floor


@inlined
def _across(
    near: Pointer, stride: int, taps: Pointer, width: int, size: int, floor: float, out: Pointer
) -> None:
    if size < len(STRIP):
        for i in range(size):
            out[i] = 0.0
        for k in range(width):
            for i in range(size):
                out[i] += taps[k] * near[k * stride + i]
    else:
        for start in range(0, size, len(STRIP)):
            i, sums = min(start, size - len(STRIP)), fill(0.0, STRIP)  # the last strip overlaps
            for k in range(width):
                sums = times_plus(load(near, k * stride + i, STRIP), taps[k], sums)
            store(out, i, sums)
    for i in range(size if floor == 0 else 0):
        out[i] = out[i] if out[i] > 0 else 0.0


def box(values: Host, axis: int, radius: Host, edge: Host) -> Host:
    shape, result = values.shape, np.empty(values.shape)
    sizes = (math.prod(shape[1:axis]), shape[axis], math.prod(shape[axis + 1 :]))

    def work(start: int, stop: int) -> None:
        arrays = values.reshape(-1), result.reshape(-1)
        _box(start, stop, sizes, radius, edge, np.zeros(2 * sizes[2]), *arrays)

    over_range(shape[0] * sizes[0], 1.5 * values.size, work)
    return result


@entry
def _box(
    start: int,
    stop: int,
    sizes: tuple[int, int, int],
    radius: Host,
    edge: Host,
    space: Host,
    values: Host,
    result: Host,
) -> None:
    before, nodes, after = sizes
    sums, zeros = data(space), at(data(space), after)
    for line in range(start, stop):
        half, outer = radius[line // before], edge[line // before]
        scale = 1 / (2 * half + 1 + 2 * outer)
        source, out = at(data(values), line * nodes * after), at(data(result), line * nodes * after)
        if after == 1:
            _box_along(source, nodes, half, outer, scale, out)
            continue
        for i in range(after):
            sums[i] = 0.0
        for k in range(min(half, nodes)):
            for i in range(after):
                sums[i] += source[k * after + i]
        for j in range(nodes):
            entering = at(source, (j + half) * after) if j + half < nodes else zeros
            above = at(source, (j + half + 1) * after) if j + half + 1 < nodes else zeros
            below = at(source, (j - half - 1) * after) if j > half else zeros
            for i in range(after):
                sums[i] += entering[i] - below[i]
                out[j * after + i] = scale * (sums[i] + outer * (above[i] + below[i]))


@step
def _box_along(
    line: Pointer, nodes: int, half: int, outer: float, scale: float, out: Pointer
) -> None:
    inner = 0.0
    for k in range(min(half, nodes)):
        inner += line[k]
    for j in range(nodes):
        above = line[j + half + 1] if j + half + 1 < nodes else 0.0
        below = line[j - half - 1] if j > half else 0.0
        inner += (line[j + half] if j + half < nodes else 0.0) - below
        out[j] = scale * (inner + outer * (above + below))
