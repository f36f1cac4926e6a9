"""Basins in one to three dimensions, on a lattice.

Each node points to its highest neighbour, which cuts the lattice into too many basins. Their
peaks and the saddles between them are refined off the lattice, and then merged by prominence. Steps
between neighbours cannot follow every direction, so the nodes along the borders are labelled
again by following the true gradient, until the borders stop moving. The first step is that of
Koontz, Narendra and Fukunaga (1976), IEEE Trans. Computers 25, 936-944.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpukde_kernels.interface import Backend, Lattice
from gpukde_kernels.rows import Array, Host, Rows

from ..._inputs.sample import Window
from ..._model.tables import spline_table
from .terrain import STRIDE, UNSURE, Peaks, Terrain, highest_of_each, merge_peaks, number_by_height

NODES_PER_BANDWIDTH = 2, 32  # at least and at most
NODES_WANTED = 1 << 13
BORDER_DRAWS = 4  # per node, to share its mass between basins


class Watershed:
    def __init__(
        self,
        terrain: Terrain,
        on_axes: Callable[[Sequence[Host]], Host],
        extent: Window,
        least: float,
        tol: float,
    ) -> None:
        """`on_axes` gives the terrain's heights on a grid, which will cover `extent`.

        `least` is the prominence that a peak needs and `tol` the error, as shares of the highest.
        The peaks' masses are integrals of the height.
        """
        self._terrain, self._periodic, self._tol = terrain, terrain.periodic, tol
        self._low, spans = extent[0], extent[1] - extent[0]
        fineness = np.clip((NODES_WANTED / spans.prod()) ** (1 / len(spans)), *NODES_PER_BANDWIDTH)
        cells = np.maximum(np.ceil(spans * fineness), 3).astype(int)
        self._step, self._shape = spans / cells, tuple((cells + ~terrain.periodic).tolist())
        axes = zip(self._low, self._step, self._shape, strict=True)
        heights = on_axes([low + step * np.arange(size) for low, step, size in axes])
        # Below the error of the heights there is only sea.
        self._heights = np.where(heights > tol * heights.max(), heights, 0.0)

        peaks, summits = self._find_basins(least)
        self._trace_borders(summits)
        self.peaks = Peaks(peaks, terrain.logs(peaks[None])[0], self._masses(len(peaks)))

    def _neighbours(
        self, values: Host, filler: float, half: bool = False
    ) -> list[tuple[Host, Host]]:
        """For each offset to a neighbour, the offset and the neighbours' values."""
        for axis, periodic in enumerate(self._periodic):
            padding = [(int(j == axis),) * 2 for j in range(values.ndim)]
            options = {"mode": "wrap"} if periodic else {"constant_values": filler}
            values = np.pad(values, padding, **options)
        offsets = [o for o in itertools.product((-1, 0, 1), repeat=values.ndim) if any(o)]
        found = []
        for offset in offsets[: len(offsets) // 2 if half else None]:
            view = tuple(slice(1 + o, 1 + o + n) for o, n in zip(offset, self._shape, strict=True))
            found.append((np.array(offset), values[view]))
        return found

    def _points(self, nodes: Host) -> Host:
        return self._low + self._step * np.transpose(np.unravel_index(nodes, self._shape))

    def _nodes(self, points: Host) -> Host:
        index = np.rint((points - self._low) / self._step).clip(-1, self._shape).astype(np.intp)
        modes: Any = ["wrap" if periodic else "clip" for periodic in self._periodic]
        return np.ravel_multi_index(tuple(index.T), self._shape, mode=modes)

    def _find_basins(self, least: float) -> tuple[Host, Host]:
        """Label the nodes. Returns each label's peak, and the height above which it is alone."""
        heights, terrain = self._heights, self._terrain
        index = np.arange(heights.size, dtype=np.int32).reshape(self._shape)
        uphill, steepest = index.copy(), np.zeros(self._shape)
        around = zip(self._neighbours(heights, 0), self._neighbours(index, 0), strict=True)
        for (offset, height), (_, node) in around:
            slope = (height - heights) / np.linalg.norm(offset * self._step)
            np.copyto(uphill, node, where=slope > steepest)
            np.maximum(steepest, slope, out=steepest)
        uphill = uphill.ravel()
        hidden = self._beside_peaks()
        uphill[hidden] = hidden
        while not np.array_equal(further := uphill[uphill], uphill):
            uphill = further
        tops = np.flatnonzero((uphill == index.ravel()) & (heights.ravel() > 0))
        basin = np.full(heights.size, -1, np.int32)
        basin[tops] = np.arange(len(tops))
        basin = np.where(heights > 0, basin[uphill].reshape(self._shape), -1)

        peaks, logs = terrain.ascend(self._points(tops), self._tol)
        pairs, saddles = self._saddles(basin, peaks, logs)
        owners, shares = merge_peaks(np.exp(logs), pairs, saddles, least * np.exp(logs.max()))
        kept, labels = number_by_height(owners, logs)
        self._tops, self._top_labels, self.saddles = peaks, labels, shares[kept]
        self._labels = np.r_[labels, -1][basin]
        summits, sides = np.zeros(len(kept) + 1), labels[pairs]
        between = sides[:, 0] != sides[:, 1]
        np.maximum.at(summits, sides[between], saddles[between, None])
        return peaks[kept], summits

    def _beside_peaks(self) -> Host:
        """Nodes next to a peak. A shallow one may have no node that tops all its neighbours."""
        logs, slopes, bends = np.log(self._heights), [], []
        for axis in range(logs.ndim):
            below, above = np.roll(logs, 1, axis), np.roll(logs, -1, axis)
            slopes.append(abs(above - below) / 2)
            bends.append(np.sqrt(2 * logs - below - above))
        # Under a concave top, no mixed curvature exceeds the mean of the two along the axes.
        reach = 0.75 * sum(bends)
        likely = np.logical_and.reduce([s < b * reach for s, b in zip(slopes, bends, strict=True)])
        nodes = np.flatnonzero(likely)
        return nodes[self._terrain.peak_within(self._points(nodes), 0.7 * self._step)]

    def _saddles(self, basin: Host, peaks: Host, logs: Host) -> tuple[Host, Host]:
        """The pairs of basins that touch, and the height of the saddle between each."""
        heights, terrain, found = self._heights, self._terrain, []
        around = zip(
            self._neighbours(basin, -1, True), self._neighbours(heights, 0, True), strict=True
        )
        for (offset, other), (_, height) in around:
            border = (other != basin) & (other >= 0) & (basin >= 0)
            one, other = basin[border].astype(np.int64), other[border]
            key = np.minimum(one, other) * len(peaks) + np.maximum(one, other)
            middle = self._points(np.flatnonzero(border)) + offset * self._step / 2
            found.append((key, np.minimum(heights[border], height[border]), middle))
        key, level, middle = map(np.concatenate, zip(*found, strict=True))
        best = highest_of_each(key, level)
        pairs = np.transpose(np.divmod(key[best], len(peaks)))
        if not len(best):
            return pairs, np.empty(0)
        levels = np.minimum(np.log(level[best]), terrain.logs(middle[best, None])[:, 0])
        levels = np.maximum(levels, terrain.lowest_between(*peaks[pairs.T])[0])
        crossed, refined = terrain.crossings(middle[best], pairs, 1.5 * self._step.max(), peaks)
        pairs, levels = np.vstack([pairs, crossed]), np.r_[levels, refined]
        return pairs, np.exp(np.minimum(levels, logs[pairs].min(axis=1)))

    def _border(self, labels: Host) -> Host:
        """The nodes beside one of another basin."""
        border = np.zeros(self._shape, bool)
        for _, other in self._neighbours(labels, -1):
            border |= (other != labels) & (other >= 0)
        return border & (labels >= 0)

    def _trace_borders(self, summits: Host) -> None:
        labels, traced = self._labels, np.zeros(self._shape, bool)
        while True:
            border = self._border(labels)
            near = np.logical_or.reduce([border, *(v for _, v in self._neighbours(border, False))])
            if not (border & ~traced).any():
                break
            nodes = np.flatnonzero(near & ~traced & (labels >= 0))
            sure = np.where(self._heights > 1.05 * summits[labels], labels, UNSURE)
            found = self._follow(self._points(nodes), sure.ravel())
            labels.flat[nodes] = np.where(found >= 0, found, labels.flat[nodes])
            traced.flat[nodes] = True
        land = labels >= 0
        self._sure = np.where(border | ~land, UNSURE, labels).ravel()
        coast = land & ~np.logical_and.reduce([v for _, v in self._neighbours(land, False)])
        self._coast = np.flatnonzero(coast if coast.any() else land)

    def _follow(self, points: Host, sure: Host) -> Host:
        """Walk up the gradient to a node that is `sure` of its label; -1 for ending at sea."""
        labels = self._labels.ravel()
        known = (sure != UNSURE) | (labels < 0)
        stride = min(STRIDE, 2 * self._step.max())
        ends = self._terrain.walk(points, stride, lambda points: known[self._nodes(points)])
        nodes = self._nodes(ends)
        found = labels[nodes].astype(np.int64)
        if len(at_tops := np.flatnonzero(~known[nodes])):
            found[at_tops] = self._label_of_top(ends[at_tops], found[at_tops])
        return found

    def _label_of_top(self, points: Host, labels: Host) -> Host:
        """A shallow peak's nearest node may lie in the next basin, so ask the peaks themselves."""
        nearest = self._terrain.nearest(self._tops, points)[:, 0]
        close = (abs(self._tops[nearest] - points) < self._step).all(axis=1)
        return np.where(close, self._top_labels[nearest], labels)

    def label(self, points: Host) -> Host:
        """Points at sea, or on an island too low to count, go to the nearest coast."""
        points = self._terrain.settle(points)
        labels = self._follow(points, self._sure)
        if len(lost := np.flatnonzero(labels < 0)):
            shore = self._labels.flat[self._coast]
            if shore.min() == shore.max():
                labels[lost] = shore[0]
            else:
                nearest = self._terrain.nearest(self._points(self._coast), points[lost])
                labels[lost] = shore[nearest[:, 0]]
        return labels

    def _masses(self, count: int) -> Host:
        shares = self._heights.copy()
        for axis in np.flatnonzero(~self._periodic):
            np.moveaxis(shares, axis, 0)[[0, -1]] /= 2
        shares, sure = shares.ravel(), self._sure >= 0
        masses = np.bincount(self._sure[sure], shares[sure], count)
        nodes = np.flatnonzero(~sure & (shares > 0)).repeat(BORDER_DRAWS)
        jitter = np.random.default_rng(0).random((len(nodes), len(self._shape))) - 0.5
        labels = self.label(self._points(nodes) + jitter * self._step)
        masses += np.bincount(labels, shares[nodes] / BORDER_DRAWS, count)
        return masses * self._step.prod()

    def sure_labels(
        self, backend: Backend, columns: tuple[Array, ...], origin: Host, width: Host
    ) -> tuple[Array, Array]:
        """The labels of the points at nodes that are sure of theirs, and the places of the others.

        The points are `origin + width * t`, for `t` on the terrain.
        """
        xp, lattice = backend.xp, Lattice(origin + self._low * width, self._step * width)
        table = backend.asarray(np.maximum(self._sure + 1.0, 0).reshape(1, *self._shape))
        result = xp.empty(len(columns[0]), np.int64)
        together, unsure = backend.costs.portion, []
        for start in range(0, len(result), together):
            rows = Rows(
                columns, None, np.array([start]), np.array([min(start + together, len(result))])
            )
            found = backend.gather(table, lattice, spline_table(1), rows)
            unsure.append(start + xp.flatnonzero(~(found > 0)))
            found -= 1
            result[start : start + together] = found
        return result, xp.concatenate(unsure)
