"""A single density as a surface to walk on, in bandwidths; and which of its peaks count."""

from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from ..peaks.climb import LogHeights, ascend, derivatives

SEGMENT_POINTS = 17
PASS_STEPS, SETTLING_STEPS = 4, 3


class Peaks(NamedTuple):
    points: Host  # (k, d), in the mixture's coordinates
    logs: Host  # of their heights
    masses: Host


class Terrain(NamedTuple):
    log_heights: LogHeights
    low: Host  # (d,): a bound, or the start of a period, or -inf
    high: Host
    periodic: Host

    @property
    def period(self) -> Host:
        return np.where(self.periodic, self.high - self.low, 1.0)

    def wrap(self, points: Host) -> Host:
        if not self.periodic.any():
            return points
        start = np.where(self.periodic, self.low, 0)
        return points - self.periodic * self.period * np.floor((points - start) / self.period)

    def settle(self, points: Host) -> Host:
        """Into the support."""
        return np.clip(self.wrap(points), self.low, self.high)

    def logs(self, points: Host, member: Host | None = None) -> Host:
        """At `(k, s, d)` points."""
        return self.log_heights(self.wrap(points), np.zeros(len(points), np.int64))

    def ascend(self, starts: Host, tol: float) -> tuple[Host, Host]:
        """The peak above each start, and its log height."""
        ends = np.where(self.periodic, [[-np.inf], [np.inf]], [self.low, self.high])
        limits = np.broadcast_to(ends[0], starts.shape), np.broadcast_to(ends[1], starts.shape)
        best = ascend(self.logs, starts, tol, limits)
        return self.wrap(best.points), best.logs

    def peak_within(self, points: Host, reach: Host) -> Host:
        """Whether the curvature at each point says that a peak lies this near."""
        _, gradient, bend = derivatives(self.logs, points, np.zeros(len(points), np.int64))
        curvatures, directions = np.linalg.eigh(bend)
        along = np.einsum("kji,kj->ki", directions, gradient) / curvatures
        near = abs(np.einsum("kji,ki->kj", directions, along)) <= reach
        return (curvatures[:, 0] > 0) & near.all(axis=1)

    def lowest_between(self, one: Host, other: Host) -> Host:
        """The lowest log height on each straight way, which no saddle between the ends is under."""
        way = other - one
        way -= self.periodic * self.period * np.round(way / self.period)
        along = np.linspace(0, 1, SEGMENT_POINTS)[:, None]
        return self.logs(one[:, None] + along * way[:, None]).min(axis=1)

    def saddles_near(self, points: Host, reach: float) -> Host:
        """Log heights, after going down the gentlest direction and up all the others."""
        start, member = points, np.zeros(len(points), np.int64)
        for step in range(PASS_STEPS + SETTLING_STEPS):
            logs, gradient, bend = derivatives(self.logs, points, member)
            curvatures, directions = np.linalg.eigh(bend)
            slopes = np.einsum("kji,kj->ki", directions, gradient)
            steps = slopes / (abs(curvatures) + abs(slopes) / (4 * reach) + 1e-9)
            steps[:, 0] *= -1 if step < PASS_STEPS else 0  # at the end, only back onto the ridge
            points = points + np.einsum("kji,ki->kj", directions, steps)
            if step < PASS_STEPS:
                points = np.clip(points, start - reach, start + reach)
            points = np.where(self.periodic, points, np.clip(points, self.low, self.high))
        return logs

    def nearest(self, known: Host, points: Host, count: int = 1) -> Host:
        """Indexes of the nearest `known` points, `(points, count)`."""
        from scipy.spatial import KDTree

        def embed(x: Host) -> Host:
            radius = self.period[self.periodic] / (2 * np.pi)
            angles = x[:, self.periodic] / radius
            return np.hstack(
                [x[:, ~self.periodic], radius * np.cos(angles), radius * np.sin(angles)]
            )

        tree = KDTree(embed(known), balanced_tree=False)
        return tree.query(embed(np.clip(points, -1e12, 1e12)), list(range(1, count + 1)))[1]


def merge_peaks(heights: Host, pairs: Host, saddles: Host, least: float) -> Host:
    """For each peak, the prominent peak that it belongs to; or -1 if it is on a low island.

    As the water falls, peaks meet at saddles. Where two islands meet, the lower one's top has its
    prominence. If that is under `least`, it joins the peak across the saddle.
    """
    island, owner, tops = list(range(len(heights))), list(range(len(heights))), heights.tolist()

    def find(parents: list[int], peak: int) -> int:
        while parents[peak] != peak:
            parents[peak] = parents[parents[peak]]
            peak = parents[peak]
        return peak

    order = np.argsort(-saddles, kind="stable")
    for (one, other), saddle in zip(pairs[order].tolist(), saddles[order].tolist(), strict=True):
        lower, higher = find(island, one), find(island, other)
        if lower == higher:
            continue
        if tops[lower] > tops[higher]:
            lower, higher, other = higher, lower, one
        island[lower] = higher
        if tops[lower] - saddle < least:
            owner[lower] = other
    owners = np.array([find(owner, peak) for peak in range(len(heights))])
    return np.where(heights[owners] >= min(least, heights.max()), owners, -1)


def number_by_height(owners: Host, heights: Host) -> tuple[Host, Host]:
    """The prominent peaks, highest first, and each peak's label among them."""
    kept = np.unique(owners[owners >= 0])
    kept = kept[np.argsort(-heights[kept], kind="stable")]
    labels = np.full(len(heights) + 1, -1)
    labels[kept] = np.arange(len(kept))
    return kept, labels[owners]
