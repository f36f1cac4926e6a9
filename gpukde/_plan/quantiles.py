"""Weighted quantiles that do not depend on row order.

The quantile at `p` is the mean of the inverse distribution function over a stretch `1/n` long that
starts at `p (1 − 1/n)`, with Kish's `n`. At equal weights that is NumPy's default.

Small members are sorted. Large ones are binned, again and more finely if need be, until the error
is under 0.05% of the distance from the lowest wanted quantile to the highest.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpukde_kernels.interface import Lattice
from gpukde_kernels.rows import Array, Host

from .._inputs.sample import Sample
from .lattices import Members, alike, portions
from .splines import spline_table

MOST_SORTED = 1 << 16
BINS = 1 << 15
RESOLVED_BINS = 2048
MARGIN = 0.0137 / BINS  # so that round values do not fall on the edges of bins


def quantiles(sample: Sample, levels: Sequence[float]) -> Host:
    """`(members, d, levels)`, for ascending levels."""
    result = np.empty((sample.members, sample.d, len(levels)))
    for axis in range(sample.d):
        column = sample.column(axis)
        large = ~sample.sortable(MOST_SORTED)
        if large.any():
            for members in portions(np.flatnonzero(large), BINS // 2, sample.backend.costs):
                result[members, axis] = _by_binning(column.take(members), np.array(levels))
        if not large.all():
            members = np.flatnonzero(~large)
            small = column.take(members) if large.any() else column
            result[members, axis] = _by_sorting(small, np.array(levels))
    return result


def histograms(
    column: Sample, first: Host, step: Host, nodes: int, order: int, noise: float
) -> Host:
    """`(members, nodes)` on the host: weights by the nearest node at order 1, or shared at 2."""
    values = column.spread(Lattice(first, step), (nodes,), [spline_table(order)], noise)[0]
    return column.backend.to_host(values)


def _by_sorting(sample: Sample, levels: Host) -> Host:
    result = np.empty((sample.members, len(levels)))
    sample = sample.nearby()
    xp, to_backend = sample.xp, sample.backend.asarray

    def sort(members: Members) -> None:
        part = sample.take(members)
        x, weights = part.padded()
        size = part.effective_size[:, None]
        if weights is None:
            place = to_backend(levels * (part.counts[:, None] - 1))
            below = place.astype(np.int64)
            above = xp.ceil(place).astype(np.int64)
            x, member = xp.sort(x[0], axis=1), xp.arange(part.members)[:, None]
            found = x[member, below] + (place - below) * (x[member, above] - x[member, below])
        else:
            order = xp.argsort(x[0], axis=1)
            x, weights = (xp.take_along_axis(a, order, 1) for a in (x[0], weights))
            edges = xp.cumsum(weights, axis=1)
            stretch = to_backend(part.summary.weight[:, None] / size)
            starts = to_backend(levels * (size - 1)) * stretch
            found = _average(xp, x, edges - weights, edges, starts, stretch)
        result[members] = sample.backend.to_host(found)

    jobs = [
        members
        for similar in alike(sample.counts)
        for members in portions(similar, int(sample.counts[similar].max()), sample.backend.costs)
    ]
    sample.backend.each(sort, jobs)
    return result


def _average(
    xp: Any, x: Array, before: Array, after: Array, starts: Array, stretch: Array
) -> Array:
    """Of ascending `x`, which holds the weight from `before` to `after`, over each stretch."""
    found = []
    for level in range(starts.shape[1]):
        start = starts[:, level, None]
        shares = xp.minimum(after, start + stretch) - xp.maximum(before, start)
        counted = shares > 1e-9 * stretch  # a sliver left by rounding must not bring an outlier in
        anchor = xp.take_along_axis(x, shares.argmax(axis=1)[:, None], 1)
        gaps = xp.where(counted, x, anchor) - anchor  # exactly 0 among ties
        found.append(anchor[:, 0] + (gaps * shares).sum(axis=1) / stretch[:, 0])
    return xp.stack(found, axis=1)


def _by_binning(sample: Sample, levels: Host) -> Host:
    summary, size = sample.summary, sample.effective_size[:, None]
    stretch = summary.weight[:, None] / size
    starts = levels * (size - 1) * stretch
    low, high, below = summary.low, summary.high, np.zeros((sample.members, 1))
    floor, ceiling = np.full_like(low, -np.inf), np.full_like(low, np.inf)
    result, members = low + 0 * levels, np.arange(sample.members)
    while True:
        going = (low < high)[:, 0]
        members, low, high, below, floor, ceiling = (
            a[going] for a in (members, low, high, below, floor, ceiling)
        )
        if not len(members):
            return result
        part = sample.take(members)
        margin = np.maximum(MARGIN * (high - low), np.spacing(np.maximum(-low, high)))
        edge = np.maximum(low - margin, floor)
        step = np.maximum((np.minimum(high + 2 * margin, ceiling) - edge) / BINS, 1e-300)
        noise = 1e-5 if sample.like.weights is None else 0.0
        masses = histograms(part, edge + step / 2, step, BINS, 1, noise)
        masses = np.rint(masses) if noise else masses  # counts, which are whole
        after = below + masses.cumsum(axis=1)
        centres = edge + step / 2 + step * np.arange(BINS)
        wanted, length = starts[members], stretch[members]
        result[members] = found = _average(np, centres, after - masses, after, wanted, length)

        first = np.sum(after <= wanted[:, :1] + 1e-9 * length, axis=1, keepdims=True)
        last = np.sum(after < wanted[:, -1:] + (1 - 1e-9) * length, axis=1, keepdims=True)
        vague = (found[:, -1:] - found[:, :1] < RESOLVED_BINS * step)[:, 0]
        stuck = vague & ((last - first > BINS // 4) | (step < 4 * np.spacing(abs(edge))))[:, 0]
        if stuck.any():
            result[members[stuck]] = _by_sorting(part.take(np.flatnonzero(stuck)), levels)
        vague &= ~stuck
        if not vague.any():
            return result
        below = np.take_along_axis(after - masses, np.minimum(first, BINS - 1), 1)[vague]
        floor, ceiling = (edge + first * step)[vague], (edge + (last + 1) * step)[vague]
        members = members[vague]
        inside = sample.take(members).summarize((floor, ceiling))
        low, high = inside.low, inside.high
        result[members] = low
