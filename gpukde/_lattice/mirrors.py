"""Binning mirror images before their weights are known. Lengths are in bandwidths.

An image at `δ` from its bound weighs `max(0, 1 − 2 s δ)`, and a stream knows the slope `s` only at
its end. The kink may then lie at any `δ` from 0.5 on. So images are binned on an axis that is
stretched beyond the bound, to `N exp(−δ / 2)` nodes, and the nodes are weighted when they are read.

A kink's error follows the weight within a node or two of it. So there are two such zones, one
after the other. Images that are spread evenly across the bound take the coarse one, with `N` of
order `1 / √error`. The fine one, of order `1 / error`, holds any others, such as ties.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from .._inputs.cells import group_by_cell
from .._model.images import MIRRORED
from .tiles import Tiles
from .tiling import Tiling

# The worst error of `unfolded` at a unit kink, in nodes, from a scan of its place and the row's at
# orders 4 to 16: per root of the order for one row, and per order for a row in every cell.
ONE_ROW_ERROR, EVERY_CELL_ERROR = 0.096, 0.071
FIRST_KINK = 0.5  # for a slope of 1
UNEVEN = 3  # times its share of a cube's weight, which a cell of the coarse zone may hold there
CUBE = 1.5  # allowed for the weight in cubes of one bandwidth, beside the heights that it gives
SPARE_FACTOR = 1.5  # kept at first, so that few rows fail the check in `settled`
GAP = 3  # tiles before each zone, so that none holds parts of two


def _step(distance: Host | float, nodes: float) -> Host:
    return 2 * np.exp(distance / 2) / nodes


def _kink(distance: Host | float) -> Host:
    """The most by which a height's slope can jump, for a kink at this distance."""
    return np.exp(-(distance**2) / 2) / np.maximum(distance, FIRST_KINK)


class Mirrors(NamedTuple):
    tiling: Tiling
    bounds: tuple[tuple[int, float, int], ...]  # each with its axis, and -1 or 1 for outwards
    error: float  # allowed for each, relative to the highest height

    def _layout(self) -> tuple[Host, Host]:
        """The first node of the coarse zone and of the fine one, and their `N`."""
        order, gap = self.tiling.binning.order, GAP * self.tiling.cells
        step = float(_step(FIRST_KINK, 1))
        kink = float(_kink(FIRST_KINK)) * step / self.error
        coarse = max(math.sqrt(EVERY_CELL_ERROR * order * UNEVEN * CUBE * kink * step), 8 * order)
        fine = max(ONE_ROW_ERROR * math.sqrt(order) * kink, coarse)
        return np.array([gap, 2 * gap + coarse]), np.array([coarse, fine])

    def _uneven(self, local: Host, weights: Host, margin: float) -> Iterator[tuple[Host, ...]]:
        """Per bound: the rows beyond it, their cubes, and which are in too heavy a coarse cell."""
        order, nodes = self.tiling.binning.order, self._layout()[1][0]
        for axis, bound, outwards in self.bounds:
            beyond = np.flatnonzero((local[axis] - bound) * outwards > 0)
            cells, weight = local.take(beyond, axis=1), weights[beyond]
            distance = cells[axis] = abs(cells[axis] - bound)
            cube = group_by_cell(np.floor(cells, out=cells))[1]
            cells[axis] = np.floor(nodes * np.exp(-distance / 2))
            some, cell = group_by_cell(cells)
            distance, step = distance[some], _step(distance[some], nodes)
            error = EVERY_CELL_ERROR * order * _kink(distance) * step * np.bincount(cell, weight)
            allowed = self.error / CUBE / margin * np.bincount(cube, weight)[cube[some]]
            yield beyond, cube, ((error > allowed) & (distance + order * step > FIRST_KINK))[cell]

    def zones(self, local: Host, weights: Host) -> Host:
        """`(bounds, rows)` for `(d, rows)` images: -1 within the bound, 0 coarse, and 1 fine."""
        zones = np.full((len(self.bounds), len(weights)), -1, np.int8)
        for zone, found in zip(zones, self._uneven(local, weights, SPARE_FACTOR), strict=True):
            zone[found[0]] = found[2]
        return zones

    def stretched(self, local: Host, zones: Host) -> Host:
        placed, (starts, nodes) = local.copy(), self._layout()
        for zone, (axis, bound, outwards) in zip(zones, self.bounds, strict=True):
            zone = zone[beyond := np.flatnonzero(zone >= 0)]
            offset = starts[zone] + nodes[zone] * np.exp(-abs(local[axis, beyond] - bound) / 2)
            placed[axis, beyond] = bound + outwards / self.tiling.binning.density * offset
        return placed

    def settled(self, local: Host, weights: Host, zones: Host, chosen: Host) -> Host:
        """Those of the `chosen` rows that are even without the others, which stay loose."""
        before = len(chosen)
        while len(some := np.flatnonzero(chosen)) < before:
            before, checks = len(some), self._uneven(local.take(some, axis=1), weights[some], 1)
            for zone, (beyond, cube, uneven) in zip(zones, checks, strict=True):
                coarse = zone[some[beyond]] == 0
                # A whole cube waits, since its other cells would mostly fail in turn.
                chosen[some[beyond[coarse & (np.bincount(cube, uneven & coarse) > 0)[cube]]]] = (
                    False
                )
        return chosen

    def unfolded(self, tiles: Tiles, slopes: Host) -> Tiles:
        """The stretched tiles as ordinary ones, of images with their weights."""
        tiling, (starts, nodes) = self.tiling, self._layout()
        binning, size, first = tiling.binning, tiling.nodes(), (tiling.binning.order - 1) / 2
        for (axis, bound, outwards), slope in zip(self.bounds, slopes, strict=True):
            middle = (tiles.corner[:, axis] + tiling.cells / 2 - bound * binning.density) * outwards
            zone = np.searchsorted(starts - GAP / 2 * tiling.cells, middle) - 1
            parts = [tiles.take(zone < 0)]
            for corner in np.unique(tiles.corner[zone >= 0, axis]):
                here = tiles.corner[:, axis] == corner
                part, own = tiles.take(here), zone[here][0]
                node = corner - bound * binning.density - first + np.arange(-1, size + 1)
                share = np.maximum(node * outwards - starts[own], 1e-9) / nodes[own]
                distance = np.minimum(-2 * np.log(share), MIRRORED)
                factor = np.maximum(1 - 2 * slope * distance, 0) * (distance < MIRRORED)
                x = (bound + outwards * distance) * binning.density
                targets = np.floor(x / tiling.cells).astype(np.int64) * tiling.cells
                for target in np.unique(targets[factor > 0]):
                    shares = binning.shares((x - target + first)[:, None] - np.arange(size))
                    shares *= (factor * (targets == target))[:, None]
                    # Binning added a variance of order / 12, which a second difference takes out.
                    shares = shares[1:-1] - binning.order / 24 * np.diff(shares, 2, axis=0)
                    values = np.moveaxis(
                        np.tensordot(part.values, shares, (1 + axis, 0)), -1, 1 + axis
                    )
                    moved = np.where(np.arange(tiling.d) == axis, target, part.corner)
                    parts.append(part._replace(corner=moved, values=values))
            tiles = Tiles.merge(*parts)
        return tiles
