"""For widely spread samples: the cells that could hold the highest point, and exact searches."""

import itertools
from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Chunk, Host, Rows

from ..._inputs.sample import Sample, Window
from ..._model.mixture import Mixture
from ..points.exact import exact_logs
from .climb import Best, climb

ROWS_AT_ONCE = 1 << 22
BOXES_AT_ONCE = 1 << 15
SMALLEST_BOX = 0.6  # side, in bandwidths
_MIXERS = (73_856_093, 19_349_663, 83_492_791, 2_654_435_761)


class Partition(NamedTuple):
    shift: tuple[float, ...]  # in cells
    part: int  # of the cells, so that only a part of the rows is copied at once
    parts: int


def shifted_partitions(sample: Sample) -> list[Partition]:
    parts = -(-int(sample.counts.sum()) // ROWS_AT_ONCE)
    shifts = itertools.product((0.0, 0.5), repeat=sample.d)
    return [Partition(shift, part, parts) for shift in shifts for part in range(parts)]


def heavy_cells(
    sample: Sample, side: Host, partition: Partition, least: Host
) -> tuple[Sample, Host]:
    """The cells that may weigh over their member's `least`, as members; and whose each one is."""
    backend, xp = sample.backend, sample.xp
    side, least = backend.asarray(side), backend.asarray(least)
    buckets = 8 * min(int(sample.counts.sum()), ROWS_AT_ONCE) + 1

    def cells(chunk: Chunk) -> list[Array]:
        shifted = enumerate(zip(chunk.columns, partition.shift, strict=True))
        return [xp.floor(x / side[chunk.member, j] + shift) for j, (x, shift) in shifted]

    def hashed(chunk: Chunk) -> tuple[Chunk, Array]:
        key = chunk.member * _MIXERS[3]
        for cell, mixer in zip(cells(chunk), _MIXERS, strict=False):
            key = key ^ (xp.clip(cell, -9e18, 9e18).astype(np.int64) * mixer)
        ours = key // buckets % partition.parts == partition.part
        return chunk.keep(ours), key[ours] % buckets

    # Cells that share a bucket only seem heavier, so this spares the sort nothing that matters.
    weight = xp.zeros(buckets)
    for chunk, bucket in map(hashed, sample.chunks()):
        xp.add.at(weight, bucket, 1.0 if chunk.weights is None else chunk.weights)

    def heavy(chunk: Chunk) -> Chunk:
        chunk, bucket = hashed(chunk)
        return chunk.keep(weight[bucket] > least[chunk.member])

    kept = sample.transform(heavy)
    if not kept.counts.any():
        return kept, np.empty(0, np.int64)
    chunk = kept.whole()
    keys = xp.stack([*cells(chunk), chunk.member.astype(np.float64)])
    order = xp.lexsort(keys)
    keys = keys[:, order]
    changes = backend.to_host(xp.flatnonzero((keys[:, 1:] != keys[:, :-1]).any(axis=0))) + 1
    first = np.r_[0, changes]
    weights = None if chunk.weights is None else chunk.weights[order]
    rows = Rows(tuple(x[order] for x in chunk.columns), weights, first, np.r_[changes, len(order)])
    member = backend.to_host(chunk.member[order[backend.asarray(first)]])
    return Sample(rows, sample.backend_name), member


def search_few(mixture: Mixture, best: Best, limits: Window | None) -> None:
    """Branch and bound by exact sums, in bandwidths from each member's lowest corner."""
    summary, d = mixture.sample.summary(), mixture.sample.d
    local = mixture.sample.standardized(summary.low, mixture.width)
    exact = exact_logs(Mixture(local, np.ones(mixture.width.shape), mixture.tol))
    corners = np.array(list(itertools.product((-0.5, 0.5), repeat=d)))
    spans = (summary.high - summary.low) / mixture.width
    boxes = [(spans / 2, np.arange(local.members), spans.max(axis=1) / 2)]
    while boxes:
        centres, member, half = boxes.pop()
        upper = exact(centres[:, None], member, half)[:, 0]
        hopeful = upper > best.logs[member] + 0.1 * mixture.tol
        points = centres
        if limits is not None:
            points = np.clip(centres, limits[0][member], limits[1][member])
            hopeful &= abs(points - centres).max(axis=1) <= half
        centres, points, member, half = (a[hopeful] for a in (centres, points, member, half))
        best.offer(member, exact(points[:, None], member)[:, 0], points)
        small = half <= SMALLEST_BOX / 2
        if small.any():
            climb(exact, points[small], member[small], SMALLEST_BOX, best, mixture.tol, limits)
        centres = (centres[~small, None] + half[~small, None, None] * corners).reshape(-1, d)
        member, half = member[~small].repeat(2**d), half[~small].repeat(2**d) / 2
        for start in range(0, len(member), BOXES_AT_ONCE):
            some = slice(start, start + BOXES_AT_ONCE)
            boxes.append((centres[some], member[some], half[some]))
