"""Range, moments and bad values."""

import numpy as np

from ..interface import Summary
from ..rows import Host, Rows
from ..summaries import absorb, empty_summary
from .compiler import Pointer, entry, screened, step
from .simd import at
from .source import BLOCK, add_up, aligned, describe, over_rows, read, screen, workspace


def summarize(rows: Rows, window: tuple[Host, Host] | None = None) -> Summary:
    members, d = len(rows.first), len(rows.columns)
    limits = np.empty((0, 2, d)) if window is None else np.stack(window, axis=1)

    def begin(some: slice, rows_before: int) -> tuple[int, Summary]:
        own = some if rows_before else slice(0, members)
        return own.start, empty_summary(own.stop - own.start, d)

    def work(result: tuple[int, Summary], some: slice, rows_before: int, piece: Rows) -> None:
        where = describe(piece), piece.first, piece.last, limits[some]
        _summarize(*where, workspace(d + 1), some.start - result[0], *result[1])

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
    weights = at(block, d * BLOCK)
    for member in range(len(first)):
        m = skipped + member
        for start in range(first[member], last[member], BLOCK):
            size = min(BLOCK, last[member] - start)
            read(source, start, size, block)
            added, lost = screen(block, d, size, source[d, 2] > 0)
            bad[m] += lost
            if len(limits) and not np.isnan(added):
                for axis in range(d):
                    lowest, highest = limits[member, 0, axis], limits[member, 1, axis]
                    _crop(at(block, axis * BLOCK), weights, size, lowest, highest)
                added = add_up(weights, size)
            before = weight[m]
            weight[m] += added
            if not added > 0:
                continue
            share = added / weight[m]
            for axis in range(d):
                values = at(block, axis * BLOCK)
                lowest, highest, total, squares = _range_and_sums(values, weights, size)
                low[m, axis], high[m, axis] = min(low[m, axis], lowest), max(high[m, axis], highest)
                gap = total / added - mean[m, axis]  # Chan's update, as in `absorb`
                mean[m, axis] += share * gap
                scatter[m, axis] += before * share * gap * gap
                scatter[m, axis] += _scatter(values, weights, size, total / added)
            squared_weight[m] += squares


@step
def _crop(values: Pointer, weights: Pointer, size: int, low: float, high: float) -> None:
    for i in range(size):
        weights[i] = weights[i] if (values[i] >= low) & (values[i] <= high) else 0.0


@screened
def _range_and_sums(
    values: Pointer, weights: Pointer, size: int
) -> tuple[float, float, float, float]:
    low, high, total, squares = np.inf, -np.inf, 0.0, 0.0
    for i in range(size):
        x, weight = values[i], weights[i]
        below, above = (x if weight > 0 else np.inf), (x if weight > 0 else -np.inf)
        low, high = (below if below < low else low), (above if above > high else high)
        total += weight * x
        squares += weight * weight
    return low, high, total, squares


@screened
def _scatter(values: Pointer, weights: Pointer, size: int, mean: float) -> float:
    result = 0.0
    for i in range(size):
        gap = values[i] - mean if weights[i] > 0 else 0.0
        result += weights[i] * gap * gap
    return result
