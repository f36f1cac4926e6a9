"""Binned data that grows: tiles where samples are dense, and the rows themselves where not.

The lattice is anchored at 0, so any two streams with the same settings share it. A stream is
never changed; adding gives a new one, so a failure half-way loses nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.interface import Lattice
from gpukde_kernels.rows import Host, Rows

from .._backends import load
from .._inputs.sample import Sample
from .lattices import MOST_CELLS
from .splines import Binning
from .tiles import Tiles, bin_densely
from .windows import busy_region

TILE_SIDES = {1: 512, 2: 48, 3: 16}  # cells
FARTHEST_TILE = 1e12  # beyond this, float64 cannot place a tile's nodes, so rows stay rows
LEAST_ROWS_TO_TIDY = 1 << 16
CELLS_PER_ROW = 8  # a chunk is binned at once if its window has no more


class Stream(NamedTuple):
    bandwidth: Host  # (1, d)
    binning: Binning
    backend: str  # for the work on what is stored, which is on the host
    hot: Tiles | None = None  # one large tile, to which chunks in the same place add quickly
    tiles: Tiles | None = None
    loose: tuple[Host, ...] = ()  # `(rows, d + 1)` each, with the weight last
    untidy: int = 0  # loose rows since the last look for crowds among them

    @property
    def d(self) -> int:
        return self.bandwidth.shape[1]

    @property
    def lattice(self) -> Lattice:
        return Lattice(np.zeros((1, self.d)), self.bandwidth / self.binning.density)

    def tile_of(self, x: Host) -> Host:
        """A tile's nodes start half a cell before those that its first cell reaches."""
        return np.floor(x / (self.lattice.step * TILE_SIDES[self.d]))

    def _corner(self, tile: Host) -> Host:
        return tile.astype(np.int64) * TILE_SIDES[self.d] - (self.binning.order + 1) // 2

    def _shape(self, tiles: Host) -> tuple[int, ...]:
        return tuple(int(count) * TILE_SIDES[self.d] + self.binning.order + 2 for count in tiles)

    def _bin(self, sample: Sample, first: Host, shape: tuple[int, ...]) -> Tiles:
        """Each member into a block of nodes that starts at its tile `first`."""
        corner, step = self._corner(first), self.lattice.step
        own = Lattice(corner * step, step.repeat(len(first), axis=0))
        values = sample.backend.to_host(bin_densely(sample, own, shape, self.binning)[0].values)
        return Tiles(self.lattice, np.zeros(len(first), np.int64), corner, values)

    def with_sample(self, sample: Sample, scale: float) -> "Stream":
        """With the sample's weights times `scale` added."""
        core = sample.summary().low, sample.summary().high
        stream, rest = self, sample
        if not self._worth_binning(core, sample):
            core = busy_region(sample, self.bandwidth, 0.0, self.binning.error * self.d).core
        if self._worth_binning(core, sample):
            whole = (core[0] <= sample.summary().low).all() and (
                core[1] >= sample.summary().high
            ).all()
            stream = self._with_hot(sample if whole else sample.inside(core), core, scale)
            if whole:
                return stream
            rest = sample.outside(core)
        x, weights = rest.on_host()
        return stream._with_loose((np.column_stack([x, weights * scale]),), len(x))

    def with_sample_inside_hot(self, sample: Sample) -> "Stream | None":
        """Add unweighted rows in a single pass, or None if any turns out to lie elsewhere."""
        hot = self.hot
        if hot is None or self.loose or hot.values.size > CELLS_PER_ROW * sample.counts[0]:
            return None
        lattice = Lattice(hot.corner * self.lattice.step, self.lattice.step)
        new, weight = bin_densely(sample, lattice, hot.values.shape[2:], self.binning)
        values = sample.backend.to_host(new.values)
        if abs(values.sum() - weight[0]) > 0.25 or weight[0] < sample.counts[0]:
            return None
        values += hot.values
        return self._replace(hot=hot._replace(values=values))

    def _worth_binning(self, window: tuple[Host, Host], sample: Sample) -> bool:
        first, last = map(self.tile_of, window)
        if not max(-first.min(), last.max()) < FARTHEST_TILE:
            return False
        cells = math.prod(self._shape((last - first + 1)[0]))
        return cells <= min(CELLS_PER_ROW * sample.counts[0], MOST_CELLS // 2)

    def _with_hot(self, sample: Sample, window: tuple[Host, Host], scale: float) -> "Stream":
        first, last = map(self.tile_of, window)
        new = self._bin(sample, first, self._shape((last - first + 1)[0]))
        new = new if scale == 1 else new._replace(values=new.values * scale)
        if self.hot is None:
            return self._replace(hot=new)
        low = np.minimum(self.hot.corner, new.corner)[0]
        high = np.maximum(*(t.corner[0] + t.values.shape[2:] for t in (self.hot, new)))
        if math.prod((high - low).tolist()) > 2 * new.values.size:
            return self.cooled()._replace(hot=new)
        values = np.zeros((1, 1, *(high - low)))
        for part in (self.hot, new):
            start = part.corner[0] - low
            place: Any = tuple(map(slice, start, start + part.values.shape[2:]))
            values[0, 0][place] += part.values[0, 0]
        return self._replace(hot=new._replace(corner=low[None], values=values))

    def cooled(self) -> "Stream":
        """With the hot tile cut into ordinary ones, less those that are empty."""
        if self.hot is None:
            return self
        d, side, block = self.d, TILE_SIDES[self.d], self.hot.values[0, 0]
        counts = [-(-size // side) for size in block.shape]
        block = np.pad(block, [(0, -size % side) for size in block.shape])
        block = block.reshape([n for count in counts for n in (count, side)])
        block = block.transpose(*range(0, 2 * d, 2), *range(1, 2 * d, 2))
        occupied = block.any(axis=tuple(range(d, 2 * d)))
        halo = self._shape(np.ones(d))[0] - side
        values = np.pad(block[occupied], [(0, 0), *[(0, halo)] * d])[:, None]
        corner = self.hot.corner + side * np.argwhere(occupied)
        tiles = Tiles(self.lattice, np.zeros(len(corner), np.int64), corner, values)
        return self._replace(hot=None).with_tiles(tiles)

    def with_tiles(self, tiles: Tiles | None) -> "Stream":
        if tiles is not None and self.tiles is not None:
            tiles = self.tiles.merge(tiles, load("numpy"))
        tiles = self.tiles if tiles is None else tiles
        if tiles is not None and tiles.values.size > 2 * MOST_CELLS:
            raise MemoryError(
                "the accumulator would pass 512 MB: its samples fill too many bandwidths. "
                "Use a wider bandwidth or a larger tol"
            )
        return self._replace(tiles=tiles)

    def _with_loose(self, loose: tuple[Host, ...], untidy: int) -> "Stream":
        kept = list(self.loose)
        for rows in loose:  # joining parts of like size keeps them few, at little copying
            while kept and len(kept[-1]) <= 2 * len(rows):
                rows = np.concatenate([kept.pop(), rows])
            kept.append(rows)
        stream = self._replace(loose=tuple(kept), untidy=self.untidy + untidy)
        if stream.untidy < max(LEAST_ROWS_TO_TIDY, sum(map(len, kept)) // 2):
            return stream
        return stream._tidied()

    def loose_rows(self) -> Host:
        return np.concatenate([np.empty((0, self.d + 1)), *self.loose])

    def _tidied(self) -> "Stream":
        """Bin the loose rows of every tile that is there already, or that would be smaller."""
        rows = self.loose_rows()
        keys, place, counts = _distinct_rows(self.tile_of(rows[:, :-1]))
        crowded = counts * (self.d + 1) >= math.prod(self._shape(np.ones(self.d)))
        chosen = (crowded | self.near_tiles(keys, 0)) & (abs(keys).max(axis=1) < FARTHEST_TILE)
        # What float64 cannot bin is tied in all but name, so its copies are added up instead.
        x, copy, _ = _distinct_rows(rows[~chosen[place], :-1])
        left = np.column_stack([x, np.bincount(copy, rows[~chosen[place], -1], len(x))])
        return self.with_rows_binned(rows[chosen[place]])._replace(loose=(left,), untidy=0)

    def near_tiles(self, keys: Host, distance: int) -> Host:
        """Which tile positions lie within this many tiles of one that is there."""
        if self.tiles is None:
            return np.zeros(len(keys), bool)
        from scipy.spatial import KDTree

        own = (self.tiles.corner - self._corner(np.zeros(1))) // TILE_SIDES[self.d]
        keys = keys.clip(-2 * FARTHEST_TILE, 2 * FARTHEST_TILE)
        return KDTree(own).query(keys, p=np.inf, distance_upper_bound=distance + 0.5)[0] < np.inf

    def with_rows_binned(self, rows: Host) -> "Stream":
        if not len(rows):
            return self
        keys, place, counts = _distinct_rows(self.tile_of(rows[:, :-1]))
        *columns, weights = rows[np.argsort(place)].T
        sample = Sample(Rows.of_counts(columns, counts, weights), self.backend)
        return self.with_tiles(self._bin(sample, keys, self._shape(np.ones(self.d))))

    def plus(self, other: "Stream") -> "Stream":
        other = other.cooled()
        return self.with_tiles(other.tiles)._with_loose(other.loose, sum(map(len, other.loose)))

    def times(self, scale: float) -> "Stream":
        if scale == 1:
            return self
        hot, tiles = (t and t._replace(values=t.values * scale) for t in (self.hot, self.tiles))
        factors = np.r_[np.ones(self.d), scale]
        return self._replace(
            hot=hot, tiles=tiles, loose=tuple(rows * factors for rows in self.loose)
        )


def _distinct_rows(rows: Host) -> tuple[Host, Host, Host]:
    """As `np.unique(axis=0)` with the inverse and the counts, but many times faster."""
    order = np.lexsort(rows.T)
    opens = np.ones(len(rows), bool)
    opens[1:] = (rows[order[1:]] != rows[order[:-1]]).any(axis=1)
    place = np.empty(len(rows), np.intp)
    place[order] = opens.cumsum() - 1
    return rows[order[opens]], place, np.bincount(place)
