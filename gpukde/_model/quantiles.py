"""Weighted quantiles that do not depend on row order.

The quantile at `p` is the mean of the inverse distribution function over a stretch `1/n` long that
starts at `p (1 − 1/n)`, with Kish's `n`. At equal weights that is NumPy's default.

Small members are sorted. Large ones are binned, again and more finely if need be, until the error
is under 0.05% of the distance from the lowest wanted quantile to the highest, or 2 ulps.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._inputs.members import Members, alike, portions
from .._inputs.sample import Sample
from .zoom import Closer, Stretches, zoom

MOST_SORTED = 1 << 16
BINS = 1 << 15
ACCURACY = 5e-4
MOST_ROUNDS = 600  # each gains 4 times or more; ordinary samples take one, and outliers one more
EDGE_OFFSET = 0.0137 / BINS  # so that round values do not fall on the edges of bins

Settled = Callable[[Host, Host], Host]  # from quantiles and their errors, the members that are done


def quantiles(sample: Sample, levels: Sequence[float]) -> Host:
    """`(members, d, levels)`, for ascending levels."""
    result = np.empty((sample.members, sample.d, len(levels)))
    for axis in range(sample.d):
        column = sample.column(axis)
        large, (low, high) = ~sample.sortable(MOST_SORTED), column.box()
        result[:, axis] = low
        if len(varying := np.flatnonzero(large & (low < high)[:, 0])):
            for members in portions(varying, BINS // 2, sample.backend.costs):
                part = column.take(members)
                starts, stretch = stretches(part.summary().weight, part.effective_size(), levels)
                result[members, axis] = by_binning(part, starts, stretch, _resolved)
        if not large.all():
            members = np.flatnonzero(~large)
            small = column.take(members) if large.any() else column
            result[members, axis] = _by_sorting(small, np.array(levels))
    return result


def stretches(weight: Host, size: Host, levels: Any) -> tuple[Host, Host]:
    """The weight below each level's stretch, `(members, levels)`, and the weight in it."""
    stretch = (weight / size)[:, None]
    return np.multiply(levels, size[:, None] - 1) * stretch, stretch


def _resolved(found: Host, error: Host) -> Host:
    return 2 * error.max(axis=1) <= ACCURACY * (found[:, -1] - found[:, 0])


def _by_sorting(sample: Sample, levels: Host) -> Host:
    result = np.empty((sample.members, len(levels)))
    sample = sample.nearby()
    xp, to_backend = sample.xp, sample.backend.asarray

    def sort(members: Members) -> None:
        part = sample.take(members)
        x, weights = part.padded()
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
            wanted = stretches(part.summary().weight, part.effective_size(), levels)
            found = _average(xp, x, edges - weights, edges, *map(to_backend, wanted))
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


def by_binning(
    column: Sample, starts: Host, stretch: Host, settled: Settled, bins: int = BINS
) -> Host:
    """`(members, levels)`: the inverse distribution function's mean over each stretch of weight.

    Each round bins a window, and shrinks it to the bins that hold the stretch. Levels share their
    window, and so their pass, for as long as they lie close together in it.
    """
    found, error = np.zeros((2, *starts.shape))
    owner = np.indices(starts.shape)[0]  # the window that each level is looked for in, or -1
    under = np.zeros((len(starts), 1))  # the weight below each window
    noise = 1e-5 if column.like.weights is None else 0.0

    def look(parts: Stretches) -> Closer | None:
        nonlocal under
        member, (bottom, top) = parts.line, parts.window.T[..., None]
        low, high = np.minimum(parts.ends[:, :1], top), np.maximum(parts.ends[:, 1:], bottom)
        spacing = np.spacing(np.maximum(abs(low), abs(high)))
        margin = np.maximum(EDGE_OFFSET * (high - low), spacing)
        edge = np.maximum(low - margin, bottom)
        step = np.maximum((high + 2 * margin - edge) / bins, np.maximum(4 * spacing, 1e-300))
        masses = parts.histograms(column, edge + step / 2, step, bins, 1, noise)
        masses = np.rint(masses) if noise else masses  # counts, which are whole
        after, wanted, length = under + masses.cumsum(axis=1), starts[member], stretch[member]

        # The outermost bins stand for the outermost rows, which makes ties and gaps exact.
        x = edge + step * np.arange(0.5, bins)
        x = np.where(x - step / 2 <= low, low, np.where(x + step / 2 >= high, high, x))
        first = np.sum(after[:, None] <= (wanted + 1e-9 * length)[..., None], axis=2)
        last = np.sum(after[:, None] < (wanted + (1 - 1e-9) * length)[..., None], axis=2)
        outer = (first == 0) | (edge + (last + 1) * step >= high)
        final = (last - first > bins // 4) | (step <= 4 * spacing) | (low >= high)
        some, asked = owner[member] == np.arange(len(member))[:, None], owner >= 0
        found[asked] = _average(np, x, after - masses, after, wanted, length)[some]
        error[asked] = np.where(final, 0, np.where(outer, step, step / 2))[some]
        if not (going := (error > 0) & ~settled(found, error)[:, None]).any():
            return None

        least = np.where(some, first, bins).min(axis=1, keepdims=True)
        most = np.where(some, last, 0).max(axis=1, keepdims=True)
        spans = np.where(most - least <= bins // 4, (least, most), (first, last))
        keys = np.column_stack([np.nonzero(some)[0], *spans[:, some]])[going[asked]]
        owner[:] = -1
        keys, owner[going] = np.unique(keys, axis=0, return_inverse=True)
        part, span = keys[:, 0], keys[:, 1:]
        under = (after - masses)[part, np.minimum(span[:, 0], bins - 1), None]
        return Closer(member[part], edge[part] + (span + np.array([0, 1])) * step[part])

    zoom(column, look, MOST_ROUNDS)
    return found
