"""A single density as a surface to walk on, in bandwidths; and which of its peaks count."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from ..peaks.climb import LogHeights, ascend, derivatives

SEGMENT_POINTS = 17
PASS_STEPS, SETTLING_STEPS = 4, 3
STRIDE, SHORTEST_STRIDE = 0.35, 0.04  # along the gradient, in bandwidths
MOST_STRIDES = 400
SAME_PLACE = 0.25  # bandwidths; peaks with a saddle between them lie farther apart
ASIDE = 0.1  # bandwidths from a saddle, at which the walks to its two peaks start
LEVEL_CURVATURE = 0.002  # of the log height; that of a lone sample's peak is 1
UNSURE = -2  # for a label, beside -1 for the sea


class Peaks(NamedTuple):
    points: Host  # (k, d)
    logs: Host  # of their heights
    masses: Host  # in proportion


class Terrain(NamedTuple):
    log_heights: LogHeights
    low: Host  # (d,): a bound, or the start of a period, or -inf
    high: Host
    periodic: Host

    @property
    def period(self) -> Host:
        return np.where(self.periodic, self.high - self.low, 1.0)

    @property
    def limits(self) -> Host:
        """`(2, d)`: the bounds, which a period has none of."""
        return np.where(self.periodic, [[-np.inf], [np.inf]], [self.low, self.high])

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
        low, high = (np.broadcast_to(side, starts.shape) for side in self.limits)
        best = ascend(self.logs, starts, tol, (low, high))
        return self.wrap(best.points), best.logs

    def walk(
        self, points: Host, stride: float, arrived: Callable[[Host], Host] | None = None
    ) -> Host:
        """Follow the gradient to near a peak, or until a point has `arrived`."""
        d, ends, each = points.shape[1], points.copy(), np.arange(len(points))
        offsets = np.vstack([np.zeros(d), 1e-3 * np.eye(d)])
        strides, before = np.full(len(points), stride), np.zeros(points.shape)
        bounded = (~self.periodic & (np.isfinite(self.low) | np.isfinite(self.high))).any()
        for _ in range(MOST_STRIDES):
            ends[each], going = points, strides > SHORTEST_STRIDE
            going = going if arrived is None else going & ~arrived(points)
            if not going.any():
                break
            points, each = points[going], each[going]
            strides, before = strides[going], before[going]
            logs = self.logs(points[:, None] + offsets)
            uphill = 1e3 * (logs[:, 1:] - logs[:, :1])
            if bounded:
                uphill *= self.periodic | np.where(
                    uphill < 0, points > self.low, points < self.high
                )
            slope = np.sqrt(np.einsum("kj,kj->k", uphill, uphill))
            uphill /= slope[:, None] + 1e-300
            turned = (np.einsum("kj,kj->k", uphill, before) < -0.5) | (slope == 0)
            strides = np.where(turned, strides / 2, strides)
            length = np.minimum(strides, 0.12 + 4 * slope)  # not to stride over a shallow peak
            points, before = self.settle(points + length[:, None] * uphill), uphill
        return ends

    def peak_within(self, points: Host, reach: Host) -> Host:
        """Whether the curvature at each point says that a peak lies this near."""
        _, gradient, bend = derivatives(self.logs, points, np.zeros(len(points), np.int64))
        curvatures, directions = np.linalg.eigh(bend)
        along = np.einsum("kji,kj->ki", directions, gradient) / curvatures
        near = abs(np.einsum("kji,ki->kj", directions, along)) <= reach
        return (curvatures[:, 0] > 0) & near.all(axis=1)

    def way(self, one: Host, other: Host) -> Host:
        """The shortest step from `one` to `other`."""
        way = other - one
        return way - self.periodic * self.period * np.round(way / self.period)

    def lowest_between(self, one: Host, other: Host) -> tuple[Host, Host]:
        """The lowest log height on each straight way, which no saddle is under; and its place."""
        along = np.linspace(0, 1, SEGMENT_POINTS)[:, None]
        points = one[:, None] + along * self.way(one, other)[:, None]
        logs = self.logs(points)
        return logs.min(axis=1), points[np.arange(len(points)), logs.argmin(axis=1)]

    def crossings(self, starts: Host, pairs: Host, reach: float, tops: Host) -> tuple[Host, Host]:
        """The pairs of `tops` that saddles near the starts join, and those saddles' log heights.

        A search may end short of a saddle, or on another. Walks from its two sides tell. Along
        a level ridge they lead nowhere, so there the start's own entry of `pairs` stands.
        """
        places, across = self._saddles_near(starts, reach)
        line = self.settle(places[:, None] + across[:, None] * [[-ASIDE], [0], [ASIDE]])
        ends = self.walk(line[:, ::2].reshape(-1, tops.shape[1]), STRIDE)
        top = self.nearest(tops, ends)[:, 0]
        arrived = abs(self.way(ends, tops[top])).max(axis=1) < 2 * SAME_PLACE
        logs = self.logs(line)
        level = np.ptp(logs, axis=1) < LEVEL_CURVATURE * ASIDE**2 / 2
        known = level | arrived.reshape(-1, 2).all(axis=1)
        return np.where(level[:, None], pairs, top.reshape(-1, 2))[known], logs.min(axis=1)[known]

    def _saddles_near(self, points: Host, reach: float) -> tuple[Host, Host]:
        """The ends of going down the gentlest direction and up the others; and that direction."""
        start, member = points, np.zeros(len(points), np.int64)
        for step in range(PASS_STEPS + SETTLING_STEPS):
            _, gradient, bend = derivatives(self.logs, points, member)
            curvatures, directions = np.linalg.eigh(bend)
            slopes = np.einsum("kji,kj->ki", directions, gradient)
            steps = slopes / (abs(curvatures) + abs(slopes) / (4 * reach) + 1e-9)
            steps[:, 0] *= -1 if step < PASS_STEPS else 0  # at the end, only back onto the ridge
            points = points + np.einsum("kji,ki->kj", directions, steps)
            if step < PASS_STEPS:
                points = np.clip(points, start - reach, start + reach)
            points = np.where(self.periodic, points, np.clip(points, self.low, self.high))
        return points, directions[:, :, 0]

    def nearest(self, known: Host, points: Host, count: int = 1) -> Host:
        """Indexes of the nearest `known` points, `(points, count)`."""
        from scipy.spatial import KDTree

        def embed(x: Host) -> Host:
            radius = self.period[self.periodic] / (2 * np.pi)
            angles = x[:, self.periodic] / radius
            return np.hstack(
                [x[:, ~self.periodic], radius * np.cos(angles), radius * np.sin(angles)]
            )

        # Much farther out, float64 would find every distance the same, or infinite.
        known = known.clip(-1e150, 1e150)
        points = points.clip(known.min(axis=0) - 1e12, known.max(axis=0) + 1e12)
        tree = KDTree(embed(known), balanced_tree=False)
        return tree.query(embed(points), list(range(1, count + 1)))[1]


def ways_to(near: Host) -> Host:
    """`(ways, 2)`: from each point to each of its `(points, count)` neighbours."""
    return np.column_stack([np.arange(len(near)).repeat(near.shape[1]), near.ravel()])


def highest_of_each(key: Host, level: Host) -> Host:
    """The place of the highest `level` under each key, in the order of the keys."""
    order = np.lexsort((-level, key))
    return order[np.diff(key[order], prepend=-1) > 0]


def join_islands(
    count: int, pairs: Host, saddles: Host, standing: Callable[[int, int], float], least: float
) -> tuple[Host, Host]:
    """For each peak, the one that it belongs to, and the saddle that its standing is taken from.

    As the water falls, islands meet at saddles. `standing` measures a peak above a saddle, and the
    island whose peak stands less ends there. If that is under `least`, it joins the peak across the
    saddle. This is the elder rule of Edelsbrunner, Letscher and Zomorodian (2002), Discrete Comput.
    Geom. 28, 511-533. An island that never ends has saddle -1.
    """
    island, owner, crossed = list(range(count)), list(range(count)), np.full(count, -1)

    def find(parents: list[int], peak: int) -> int:
        while parents[peak] != peak:
            parents[peak] = parents[parents[peak]]
            peak = parents[peak]
        return peak

    order = np.argsort(-saddles, kind="stable")
    for (one, other), saddle in zip(pairs[order].tolist(), order.tolist(), strict=True):
        lower, higher = find(island, one), find(island, other)
        if lower == higher:
            continue
        if standing(lower, saddle) > standing(higher, saddle):
            lower, higher, other = higher, lower, one
        island[lower], crossed[lower] = higher, saddle
        if standing(lower, saddle) < least:
            owner[lower] = other
    return np.array([find(owner, peak) for peak in range(count)]), crossed


def merge_peaks(heights: Host, pairs: Host, saddles: Host, least: float) -> tuple[Host, Host]:
    """For each peak, the prominent one that it belongs to, or -1 on a low island.

    Also returns each one's saddle, as a share of its height.
    """
    tops, lows = heights.tolist(), saddles.tolist()
    owners, ways = join_islands(len(tops), pairs, saddles, lambda k, j: tops[k] - lows[j], least)
    owners = np.where(heights[owners] >= min(least, heights.max()), owners, -1)
    return owners, (np.append(saddles, 0)[ways] / np.maximum(heights, 1e-300)).clip(0, 1)


def significances(rows: Host, saddles: Host, d: int) -> Host:
    """Of a plain estimate's peaks, in standard errors of the square root of the height.

    `rows` are their heights in effective rows, and `saddles` are shares of those. A height's
    variance is the height times the kernel's roughness. Above three
    columns a peak may be one row's, so there the roughness is taken at its greatest.
    """
    roughness = 2 ** (-d / 2) if d <= 3 else 1
    return (1 - np.sqrt(saddles)) * np.sqrt(2 * rows / roughness)


def number_by_height(owners: Host, heights: Host) -> tuple[Host, Host]:
    """The prominent peaks, highest first, and each peak's label among them."""
    kept = np.unique(owners[owners >= 0])
    kept = kept[np.argsort(-heights[kept], kind="stable")]
    labels = np.full(len(heights) + 1, -1)
    labels[kept] = np.arange(len(kept))
    return kept, labels[owners]
