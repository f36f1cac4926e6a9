"""Exact sums that skip the samples too far away to matter, in the far tails too.

The samples are sorted along a Z-shaped curve and cut into leaves. A tree of bounding boxes over
the leaves is then walked for all the points at once, a level at a time.

Points that need exact sums mostly lie in the tails. So a tree may be *hollow*: it leaves the bulk
unsorted, as one box, and has no answer where that box could matter.
"""

import math
from typing import NamedTuple

import numpy as np

from gpukde_kernels.interface import Sums
from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array, Host, Rows

from ..._model.mixture import Mixture
from ..answers import Answers

LEAF, FAN = 64, 4
MOST_TREE_COLUMNS = 4  # above this, boxes rule out too little
CLEARANCE = 10.0  # widths from a hollow to the points, so that a near neighbour outweighs it all
LINEAR_WIDTHS = 64  # the curve's cells are even this far from the centre, and then grow


class _Level(NamedTuple):
    low: Array  # (d + 1, nodes); the last coordinate is the member
    high: Array
    weight: Array


def _hollow(mixture: Mixture, centre: Host, avoided: Sums) -> _Level | None:
    """A box about each member's centre. A point limits the side beyond which it lies farthest."""
    sample, width = mixture.sample, mixture.width
    points, member = map(sample.backend.to_host, avoided[:2])
    offsets = (points - centre[member]) / width[member]
    offsets, room = np.hstack([-offsets, offsets]), np.full((sample.members, 2 * sample.d), np.inf)
    np.minimum.at(room, (member, offsets.argmax(axis=1)), offsets.max(axis=1))
    below, above = np.split(room - (1.01 if mixture.kernel.compact else CLEARANCE), 2, axis=1)
    low, high = centre - below * width, centre + above * width
    low[:, 0] = np.maximum(
        low[:, 0], np.nextafter(sample.summary().low[:, 0], np.inf)
    )  # keeps a row
    weight = sample.summarize((low, high)).weight
    if weight / sample.summary().weight @ sample.counts < sample.counts.sum() / 2:
        return None
    corners = (np.vstack([side.T, np.arange(sample.members)]) for side in (low, high))
    return _Level(*map(sample.backend.asarray, (*corners, np.log(weight))))


class Tree:
    def __init__(self, mixture: Mixture, avoided: Sums | None = None) -> None:
        """It is hollow if most of the weight lies clear of the `avoided` points."""
        sample, xp, move = mixture.sample, mixture.sample.xp, mixture.sample.backend.asarray
        self._mixture, self._width = mixture, move(np.ascontiguousarray(mixture.width.T))
        centre = sample.centre()
        farthest = np.maximum(sample.summary().high - centre, centre - sample.summary().low)
        self._centre, self._scale = move(centre.T), move(1 / (LINEAR_WIDTHS * mixture.width).T)
        self._range = float(np.arcsinh(farthest / (LINEAR_WIDTHS * mixture.width)).max()) + 1e-9

        chunk = sample.whole()
        wanted = None if chunk.weights is None else chunk.weights > 0
        self.hollow = None if avoided is None else _hollow(mixture, centre, avoided)
        if self.hollow is not None:
            alone = chunk._replace(member=0) if sample.members == 1 else chunk
            outside = ~alone.within(self.hollow.low.T, self.hollow.high.T)
            wanted = outside if wanted is None else wanted & outside
        present = None if wanted is None else xp.flatnonzero(wanted)
        chunk = chunk if present is None else chunk.each_array(lambda array: array[present])
        keys = self._keys(chunk.columns, chunk.member if sample.members > 1 else 0)
        order = xp.argsort(keys)
        self._sorted_keys, self._order = keys[order], order if present is None else present[order]
        weights = None if chunk.weights is None else chunk.weights[order]
        counts = sample.backend.to_host(xp.bincount(chunk.member, minlength=sample.members))
        self._rows = Rows.of_counts([x[order] for x in chunk.columns], counts, weights)

        leaves = -(-counts // LEAF)
        member = np.arange(sample.members).repeat(leaves)
        rank = np.arange(len(member)) - (leaves.cumsum() - leaves)[member]
        first = self._rows.first[member] + LEAF * rank
        last = np.minimum(first + LEAF, self._rows.last[member])
        self._first, self._last = move(first), move(last)
        self._levels = self._build(move(member.astype(np.float64)))

    def _keys(self, columns: list[Array], member: Array) -> Array:
        sample, xp = self._mixture.sample, self._mixture.sample.xp
        half = min(10, (62 - sample.members.bit_length()) // sample.d // 2)  # bits in one look-up
        bits = np.arange(1 << half)[:, None] >> np.arange(half) & 1
        apart = sample.backend.asarray(bits @ (1 << sample.d * np.arange(half)))
        keys = member << (2 * half * sample.d)
        for axis, x in enumerate(columns):
            offset = (x - self._centre[axis][member]) * self._scale[axis][member]
            place = (xp.arcsinh(offset.astype(np.float32)) / self._range + 1) * (4**half / 2)
            cell = xp.clip(place, 0, 4**half - 1).astype(np.int64)
            keys = (
                keys | (apart[cell >> half] << half * sample.d | apart[cell & 2**half - 1]) << axis
            )
        return keys

    def _build(self, member: Array) -> list[_Level]:
        xp, weights = self._mixture.sample.xp, self._rows.weights
        index = self._first + xp.arange(LEAF)[:, None]
        real, index = index < self._last, xp.minimum(index, self._last - 1)
        leaves = [x[index] for x in self._rows.columns]
        low = xp.stack([*(x.min(axis=0) for x in leaves), member])
        high = xp.stack([*(x.max(axis=0) for x in leaves), member])
        weight = (real * (1.0 if weights is None else weights[index])).sum(axis=0)
        levels: list[_Level] = []
        while not levels or len(weight) > 1:
            node = xp.arange(-(-len(weight) // FAN) * FAN)
            real, node = node < len(weight), xp.minimum(node, len(weight) - 1)
            levels.append(_Level(low[:, node], high[:, node], weight[node] * real))
            low = levels[-1].low.reshape(len(low), -1, FAN).min(axis=2)
            high = levels[-1].high.reshape(len(low), -1, FAN).max(axis=2)
            weight = levels[-1].weight.reshape(-1, FAN).sum(axis=1)
        return [level._replace(weight=xp.log(level.weight)) for level in reversed(levels)]

    def logs(self, points: Array, member: Array, skip: Array | None, relative: bool) -> Answers:
        """Log heights, off by `tol` of themselves if `relative`, else of the highest."""
        sample, xp = self._mixture.sample, self._mixture.sample.xp
        if skip is not None:  # from the sample's rows to the sorted ones
            place = xp.full(int(sample.counts.sum()), -1)
            place[self._order] = xp.arange(len(self._order))
            shift = sample.backend.asarray(sample.counts.cumsum() - sample.rows.last)
            skip = place[skip + shift[member]]
        result = Answers(xp.empty(len(points)), self.hollow is None or xp.empty(len(points), bool))
        together = sample.backend.costs.portion // 256
        for start in in_steps(range(0, len(points), together)):
            some = slice(start, start + together)
            job = Sums(points, member, None, None, skip).take(some)
            floor = self._floor(job, relative)
            result.values[some] = logs = self._walk(job, floor)
            if self.hollow is not None:
                most = self._bounds(self.hollow, job, xp.arange(len(logs)), job.member)
                allowed = xp.maximum(logs, floor) + math.log(self._mixture.tol / 4)
                result.settled[some] = most <= allowed
        return result

    def _floor(self, job: Sums, relative: bool) -> Array:
        """A lower bound on the log height to which the error is held."""
        sample = self._mixture.sample
        xp, move = sample.xp, sample.backend.asarray
        if relative and self._mixture.kernel.compact:  # no term within reach is left out
            return xp.full(len(job.points), -np.inf)
        if not relative:
            return move(np.log(sample.summary().weight / sample.counts))[job.member]
        each = xp.arange(len(job.points))
        node = xp.zeros(len(each), np.int64)
        for level in self._levels:  # follow the most promising child
            children = (node[:, None] * FAN + xp.arange(FAN)).ravel()
            bounds = self._bounds(level, job, each.repeat(FAN), children)
            node = node * FAN + bounds.reshape(-1, FAN).argmax(axis=1)
        first, last = move(self._rows.first)[job.member], move(self._rows.last)[job.member]
        beside = xp.searchsorted(self._sorted_keys, self._keys(list(job.points.T), job.member))
        starts = [self._first[xp.minimum(node, len(self._first) - 1)], beside - LEAF // 2]
        ranges = [(xp.clip(s, first, last), xp.clip(s + LEAF, first, last)) for s in starts]
        return xp.maximum(*(self._sum(job, each, *ends) for ends in ranges))

    def _bounds(self, level: _Level, job: Sums, point: Array, node: Array) -> Array:
        """The most that each node can add to its point's log height."""
        xp, member = self._mixture.sample.xp, job.member[point]
        bounds = level.weight[node]
        for axis in range(job.points.shape[1]):
            u = job.points[:, axis][point]
            gap = xp.maximum(xp.maximum(level.low[axis][node] - u, u - level.high[axis][node]), 0)
            gap /= self._width[axis][member]
            if self._mixture.kernel.compact:
                bounds = xp.where(gap > 1 + 1e-6, -np.inf, bounds)
            else:
                bounds = bounds - 0.5 * gap * gap
        if self._mixture.sample.members == 1:
            return bounds
        ours = (level.low[-1][node] <= member) & (member <= level.high[-1][node])
        return xp.where(ours, bounds, -np.inf)

    def _walk(self, job: Sums, floor: Array) -> Array:
        xp, count = self._mixture.sample.xp, len(job.points)
        point, node = xp.arange(count), xp.zeros(count, np.int64)
        allowance = floor + math.log(self._mixture.tol / 2 / len(self._levels))
        for level in self._levels:
            point, node = point.repeat(FAN), (node[:, None] * FAN + xp.arange(FAN)).ravel()
            bounds = self._bounds(level, job, point, node)
            if self._mixture.kernel.compact:
                keep = xp.flatnonzero(bounds > -np.inf)
            else:  # a level's allowance is shared by the nodes that it looks at
                each = allowance - xp.log(xp.bincount(point, minlength=count) + 0.0)
                keep = xp.flatnonzero(bounds > each[point])
            point, node = point[keep], node[keep]
            if not len(keep):
                return xp.full(count, -np.inf)

        opens = xp.ones(len(node) + 1, bool)  # neighbouring leaves make one sum
        opens[1:-1] = (point[1:] != point[:-1]) | (node[1:] != node[:-1] + 1)
        point = point[opens[:-1]]
        logs = self._sum(job, point, self._first[node[opens[:-1]]], self._last[node[opens[1:]]])
        top = xp.full(count, -1e308)
        xp.maximum.at(top, point, logs)
        return top + xp.log(xp.bincount(point, xp.exp(logs - top[point]), count))

    def _sum(self, job: Sums, point: Array, first: Array, last: Array) -> Array:
        skip = None if job.skip is None else job.skip[point]
        sums, mixture = Sums(job.points[point], job.member[point], first, last, skip), self._mixture
        return mixture.sample.backend.direct(
            self._rows, sums, mixture.width, mixture.kernel.profile
        )[0]
