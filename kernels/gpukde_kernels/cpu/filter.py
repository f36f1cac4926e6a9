"""Passes along one axis of values seen as `(members, before, nodes, after)`.

The shares of a few neighbouring outputs make a band, and a pass is the product of the values with
such bands, taken in blocks that stay in registers.
"""

import math

import numpy as np

from ..rows import Host
from .compiler import Pointer, count, entry, inlined, step
from .simd import at, fill, higher, load, store, times, times_plus, total
from .source import aligned, data, workspace
from .threads import over_range

OUTPUTS = 64  # whose shares are held at once
LINES = 256  # entries of `before`, or strips of `after`, that then reuse those shares
STRIP, ALONG = count(16), count(8)  # lanes of a block, and along a lone line
ROWS = 4  # of a block
BAND = count(ROWS)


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
        space = workspace(0, OUTPUTS * (padded.shape[2] + 2) + len(STRIP) * (2 * width + OUTPUTS))
        sizes = (before, shape[axis], after, lines, width)
        arrays = values.reshape(-1), result.reshape(-1)
        _filter(start, stop, jobs, sizes, padded, positions, gains, space, *arrays)

    nanoseconds = width * (0.04 * result.size + 0.3 * shape[0] * size)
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
    firsts, spare = at(shares, OUTPUTS * padded), at(shares, OUTPUTS * (padded + 1))
    band, lone = at(spare, OUTPUTS), after == 1 and before < ROWS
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
            if lone and nodes >= padded:
                firsts[j] = _slide_inside(at(shares, j * padded), padded, int(firsts[j]), nodes)

        source = at(data(values), member * before * nodes * after)
        out = at(data(result), (member * before * size + part * OUTPUTS) * after)
        some = range(group * lines, min((group + 1) * lines, before))
        if lone:
            for line in some:
                own, target = at(source, line * nodes), at(out, line * size)
                _along(own, nodes, shares, firsts, width, padded, outputs, floor, target)
            continue
        left, right = after * strip // jobs[2], after * (strip + 1) // jobs[2]
        j, most = 0, len(STRIP) if after == 1 else ROWS
        while j < outputs:
            own, rest = at(shares, j * padded), min(most, outputs - j)
            taken, low, taps = _band(own, at(firsts, j), rest, width, padded, nodes, most, band)
            for line in range(some.start, some.stop, ROWS if after == 1 else 1):
                if after == 1:
                    line = min(line, before - ROWS)  # the last block overlaps
                    sums = _block(at(source, line * nodes + low), nodes, 1, band, most, taps)
                    _put(sums, ROWS, taken, floor, spare, at(out, line * size + j), size)
                    continue
                near = at(source, (line * nodes + low) * after + left)
                target = at(out, (line * size + j) * after + left)
                _across(near, after, band, taps, taken, right - left, floor, spare, target)
            j += taken


@step
def _band(
    shares: Pointer,
    firsts: Pointer,
    outputs: int,
    width: int,
    padded: int,
    nodes: int,
    stride: int,
    band: Pointer,
) -> tuple[int, int, int]:
    """Fill `(taps, stride)` for as many outputs as lie close together.

    Returns their number, the node of the first tap, and the number of taps.
    """
    taken, apart = 1, width + OUTPUTS
    while taken < outputs and firsts[taken] - firsts[0] <= apart:
        taken += 1
    low = min(max(int(firsts[0]), 0), nodes)
    high = max(low, min(int(firsts[taken - 1]) + width, nodes, low + apart + width))
    for k in range((high - low) * stride):
        band[k] = 0.0
    for j in range(taken):
        first = int(firsts[j])
        for node in range(max(first, low), min(first + width, high)):
            band[(node - low) * stride + j] = shares[j * padded + node - first]
    return taken, low, high - low


@inlined
def _block(
    scalars: Pointer, row: int, along: int, vectors: Pointer, stride: int, taps: int
) -> tuple[Pointer, ...]:
    """For each of `ROWS` rows, the sum of its scalars times the vectors."""
    a = b = c = d = fill(0.0, STRIP)
    for k in range(taps):
        vector, own = load(vectors, k * stride, STRIP), at(scalars, k * along)
        a, b = times_plus(vector, own[0], a), times_plus(vector, own[row], b)
        c, d = times_plus(vector, own[2 * row], c), times_plus(vector, own[3 * row], d)
    return a, b, c, d


@inlined
def _put(
    sums: tuple[Pointer, ...],
    rows: int,
    lanes: int,
    floor: float,
    spare: Pointer,
    out: Pointer,
    stride: int,
) -> None:
    """Store so many of a block's rows and lanes."""
    for row in range(ROWS):
        if row < rows:
            target = at(out, row * stride)
            store(
                target if lanes == len(STRIP) else spare, 0, higher(fill(floor, STRIP), sums[row])
            )
            for i in range(lanes if lanes < len(STRIP) else 0):
                target[i] = spare[i]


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


@step
def _across(
    near: Pointer,
    stride: int,
    band: Pointer,
    taps: int,
    outputs: int,
    size: int,
    floor: float,
    spare: Pointer,
    out: Pointer,
) -> None:
    if size >= len(STRIP):
        for start in range(0, size, len(STRIP)):
            i = min(start, size - len(STRIP))  # the last block overlaps
            sums = _block(band, 1, ROWS, at(near, i), stride, taps)
            _put(sums, outputs, len(STRIP), floor, spare, at(out, i), stride)
        return
    for i in range(size):
        column = fill(0.0, BAND)
        for k in range(taps):
            column = times_plus(load(band, k * ROWS, BAND), near[k * stride + i], column)
        store(spare, 0, higher(fill(floor, BAND), column))
        for j in range(outputs):
            out[j * stride + i] = spare[j]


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
