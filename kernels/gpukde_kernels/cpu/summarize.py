"""Range, moments and bad values."""

import numpy as np

from ..interface import Summary
from ..rows import Host, Rows
from ..summaries import absorb, empty_summary
from .compiler import Pointer, count, entry, inlined, step
from .simd import (
    at,
    fill,
    higher,
    highest,
    load,
    lower,
    lowest,
    plus,
    prefetch,
    times,
    times_plus,
    total,
    where_positive,
)
from .source import BLOCK, add_up, aligned, describe, line_ahead, over_rows, read, screen, workspace

LANES = count(16)


def summarize(rows: Rows, window: tuple[Host, Host] | None = None) -> Summary:
    members, d = len(rows.first), len(rows.columns)
    limits = np.empty((0, 2, d)) if window is None else np.stack(window, axis=1)

    def begin(some: slice, rows_before: int) -> tuple[int, Summary]:
        own = some if rows_before else slice(0, members)
        return own.start, empty_summary(own.stop - own.start, d)

    def work(result: tuple[int, Summary], some: slice, rows_before: int, piece: Rows) -> None:
        where = describe(piece), piece.first, piece.last, limits[some]
        _summarize(*where, workspace(d + 1, 4 * d), some.start - result[0], *result[1])

    (_, (_, total)), *others = over_rows(rows, 0.4 * d, begin, work)
    for some, (_, part) in others:
        absorb(total, some, part)
    return total


@entry
def _summarize(
    source: Host,
    first: Host,
    last: Host,
    limits: Host,
    space: Host,
    skipped: int,
    weight: Host,
    bad: Host,
    squared_weight: Host,
    low: Host,
    high: Host,
    mean: Host,
    scatter: Host,
) -> None:
    d, block = len(source) - 1, aligned(space)
    weights, found = at(block, d * BLOCK), at(block, (d + 1) * BLOCK)
    weighted = source[d, 2] > 0
    for member in range(len(first)):
        m = skipped + member
        for start in range(first[member], last[member], BLOCK):
            size = min(BLOCK, last[member] - start)
            read(source, start, size, block)
            plain = not weighted and size == BLOCK
            for axis in range(d if plain else 0):
                own = at(found, 4 * axis)
                _plain_moments(
                    at(block, axis * BLOCK),
                    own,
                    line_ahead(source, axis, start + BLOCK, len(LANES)),
                )
                plain &= own[3] < np.inf
                if len(limits):
                    plain &= limits[member, 0, axis] <= own[0] and own[1] <= limits[member, 1, axis]
            added = squares = float(size)
            if not plain:
                added, lost = screen(block, d, size, weighted)
                bad[m] += lost
                if len(limits) and not np.isnan(added):
                    for axis in range(d):
                        least, most = limits[member, 0, axis], limits[member, 1, axis]
                        _crop(at(block, axis * BLOCK), weights, size, least, most)
                    added = add_up(weights, size)
                for i in range(size, (size + len(LANES) - 1) & -len(LANES)):
                    weights[i] = 0.0
                for axis in range(d if added > 0 else 0):
                    values, own = at(block, axis * BLOCK), at(found, 4 * axis)
                    squares = _moments(
                        values,
                        weights,
                        size,
                        added,
                        own,
                        line_ahead(source, axis, start + BLOCK, len(LANES)),
                        line_ahead(source, d, start + BLOCK, len(LANES)),
                    )

            before = weight[m]
            weight[m] += added
            if added > 0:
                share = added / weight[m]
                squared_weight[m] += squares
                for axis in range(d):
                    own = at(found, 4 * axis)
                    low[m, axis] = min(low[m, axis], own[0])
                    high[m, axis] = max(high[m, axis], own[1])
                    gap = own[2] - mean[m, axis]  # Chan's update, as in `absorb`
                    mean[m, axis] += share * gap
                    scatter[m, axis] += before * share * gap * gap + own[3]


@step
def _crop(values: Pointer, weights: Pointer, size: int, low: float, high: float) -> None:
    for i in range(size):
        weights[i] = weights[i] if (values[i] >= low) & (values[i] <= high) else 0.0


@inlined
def _fetch(ahead: tuple[int, int], row: int) -> None:
    prefetch(ahead[0] + row * ahead[1])
    prefetch(ahead[0] + row * ahead[1] + 64)


@inlined
def _plain_moments(values: Pointer, out: Pointer, ahead: tuple[int, int]) -> None:
    """Lowest, highest, mean and scatter of a full block. A bad value spoils the scatter."""
    pivot = values[0]
    low = high = fill(pivot, LANES)
    sums = squares = fill(0.0, LANES)
    for i in range(0, BLOCK, len(LANES)):
        _fetch(ahead, i)
        x = load(values, i, LANES)
        gap = plus(x, -pivot)
        low, high = lower(x, low), higher(x, high)
        sums, squares = plus(sums, gap), times_plus(gap, gap, squares)
    shift = total(sums) / BLOCK
    out[0], out[1], out[2] = lowest(low), highest(high), pivot + shift
    out[3] = total(squares) - BLOCK * shift * shift


@inlined
def _moments(
    values: Pointer,
    weights: Pointer,
    size: int,
    weight: float,
    out: Pointer,
    ahead: tuple[int, int],
    weights_ahead: tuple[int, int],
) -> float:
    """The same with weights, padded with zeros to a whole vector. Returns Σ w²."""
    low, high = fill(np.inf, LANES), fill(-np.inf, LANES)
    sums = squares = scatter = fill(0.0, LANES)
    for i in range(0, size, len(LANES)):
        _fetch(ahead, i)
        x, w = load(values, i, LANES), load(weights, i, LANES)
        low = lower(where_positive(w, x, np.inf), low)
        high = higher(where_positive(w, x, -np.inf), high)
        sums, squares = times_plus(where_positive(w, x, 0.0), w, sums), times_plus(w, w, squares)
    mean = total(sums) / weight
    for i in range(0, size, len(LANES)):
        _fetch(weights_ahead, i)
        w = load(weights, i, LANES)
        gap = where_positive(w, plus(load(values, i, LANES), -mean), 0.0)
        scatter = times_plus(times(gap, w), gap, scatter)
    out[0], out[1], out[2], out[3] = lowest(low), highest(high), mean, total(scatter)
    return total(squares)
