"""Binned data that grows: tiles where samples are dense, and the rows themselves where not.

A stream is never changed; adding gives a new one, so a failure half-way loses nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.interface import Lattice
from gpukde_kernels.rows import Chunk, Host

from .._inputs.cells import cell_keys, distinct_cells, group_by_cell
from .._inputs.sample import Sample, Window
from .lattices import MOST_CELLS
from .mirrors import Mirrors
from .tiles import Tiles, bin_densely
from .tiling import Tiling
from .windows import busy_region

FARTHEST_TILE = 1e12  # beyond this, float64 cannot place a tile's nodes, so rows stay rows
LEAST_ROWS_TO_TIDY = 1 << 16
HOT_CELLS_PER_ROW = 8  # a chunk is binned at once if its window has no more


class Stream(NamedTuple):
    width: Host  # (1, d)
    tiling: Tiling
    backend: str  # for the work on what is stored, which is on the host
    tiles: Tiles
    mirrors: Mirrors | None = None  # for a stream of images, which are binned finely across a bound
    hot: Tiles | None = None  # one large tile, to which chunks in the same place add quickly
    loose: tuple[Host, ...] = ()  # `(d + 1, rows)` each, with the weights last
    untidy: int = 0  # loose rows since the last look for crowds among them

    @classmethod
    def empty(cls, width: Host, tiling: Tiling, backend: str) -> "Stream":
        none = tiling.tiles(np.zeros(0, np.int64), np.zeros((0, tiling.d)))
        return cls(width, tiling, backend, none)

    def with_sample(self, sample: Sample, scale: float) -> "Stream":
        """With the sample's weights times `scale` added."""
        stream, summary = self, sample.summary()
        core = summary.low, summary.high
        if (block := self._block_around(core, sample)) is not None:
            return self._with_hot(self._binned(sample, *block)[0].times(scale))
        core = busy_region(sample, self.width, 0.0, self.tiling.tol).core
        if (block := self._block_around(core, sample)) is not None:
            stream = self._with_hot(self._binned(sample.inside(core), *block)[0].times(scale))
            sample = sample.outside(core)
        for chunk in sample.chunks():
            stream = stream.with_rows(chunk.each_array(sample.backend.to_host), scale)
        return stream

    def with_sample_inside_hot(self, sample: Sample) -> "Stream | None":
        """Add unweighted rows in a single pass, or None if any turns out to lie elsewhere."""
        hot = self.hot
        if hot is None or self.loose or hot.values.size > HOT_CELLS_PER_ROW * sample.counts[0]:
            return None
        new, weight = self._binned(sample, hot.corner, hot.shape)
        if abs(new.values.sum() - weight) > 0.25 or weight < sample.counts[0]:
            return None
        new.values[:] += hot.values
        return self._replace(hot=new)

    def _block_around(self, window: Window, sample: Sample) -> tuple[Host, tuple[int, ...]] | None:
        """The corner and shape of whole tiles around the window, if they are worth binning."""
        first, last = np.floor(np.array(window) / self.width / self.tiling.side)
        if not max(-first.min(), last.max()) < FARTHEST_TILE:
            return None
        shape = tuple(self.tiling.nodes(int(count)) for count in (last - first + 1)[0])
        if math.prod(shape) > min(HOT_CELLS_PER_ROW * sample.counts[0], MOST_CELLS // 2):
            return None
        return first.astype(np.int64) * self.tiling.cells, shape

    def _binned(self, sample: Sample, corner: Host, shape: tuple[int, ...]) -> tuple[Tiles, float]:
        origin, step = lattice = self.tiling.lattice
        own = Lattice((origin + corner * step) * self.width, step * self.width)
        new, weight = bin_densely(sample, own, shape, self.tiling.binning)
        return Tiles(lattice, new.member, corner, sample.backend.to_host(new.values)), weight[0]

    def _with_hot(self, new: Tiles) -> "Stream":
        if self.hot is None:
            return self._replace(hot=new)
        low = np.minimum(self.hot.corner, new.corner)[0]
        high = np.maximum(*(t.corner[0] + t.shape for t in (self.hot, new)))
        if math.prod((high - low).tolist()) > 2 * new.values.size:
            return self.cooled()._replace(hot=new)
        values = np.zeros((1, *(high - low)))
        for part in (self.hot, new):
            start = part.corner[0] - low
            place: Any = tuple(map(slice, start, start + part.shape))
            values[0][place] += part.values[0]
        return self._replace(hot=new._replace(corner=low[None], values=values))

    def cooled(self) -> "Stream":
        """With the hot tile cut into ordinary ones."""
        if self.hot is None:
            return self
        return self._replace(hot=None).with_tiles(self.tiling.cut(self.hot))

    def with_tiles(self, tiles: Tiles) -> "Stream":
        tiles = self.tiles.merge(tiles)
        if tiles.values.size > 2 * MOST_CELLS:
            raise MemoryError(
                "the accumulator would pass 512 MB: its samples fill too many bandwidths. "
                "Use a wider bandwidth, or a larger tol"
            )
        return self._replace(tiles=tiles)

    def with_rows(self, chunk: Chunk, scale: float) -> "Stream":
        weights = np.ones(len(chunk.columns[0])) if chunk.weights is None else chunk.weights
        return self._with_loose(np.stack([*chunk.columns, weights * scale]))

    def _with_loose(self, rows: Host) -> "Stream":
        if not rows.size:
            return self
        kept, untidy = list(self.loose), self.untidy + rows.shape[1]
        while kept and kept[-1].size <= 2 * rows.size:  # so parts stay few, at little copying
            rows = np.hstack([kept.pop(), rows])
        stream = self._replace(loose=(*kept, rows), untidy=untidy)
        # Tidying copies all that is held, so it waits for new rows in proportion.
        held = sum(part.shape[1] for part in stream.loose) // 2 + self.tiles.values.size // 32
        if untidy < max(LEAST_ROWS_TO_TIDY, held):
            return stream
        return stream.tidied(self.tiling.nodes() ** self.tiling.d / len(rows))

    def loose_rows(self) -> Host:
        return np.hstack([np.empty((self.tiling.d + 1, 0)), *self.loose])

    def tidied(self, crowd: float) -> "Stream":
        """Bin the loose rows of every tile that is there already, or that has a `crowd` of them."""
        rows, tiling = self.loose_rows(), self.tiling
        local = placed = rows[:-1] / self.width.T
        if self.mirrors is not None:
            placed = self.mirrors.stretched(local, zones := self.mirrors.zones(local, rows[-1]))
        places = np.floor(placed / tiling.side)
        some, tile = group_by_cell(places)
        own = self.tiles.corner.T // tiling.cells
        there = np.isin(cell_keys(np.zeros(1), places[:, some]), cell_keys(np.zeros(1), own))
        near = abs(places[:, some]).max(axis=0) < FARTHEST_TILE
        chosen = ((there | (np.bincount(tile) >= crowd)) & near)[tile]
        if self.mirrors is not None:
            chosen = self.mirrors.settled(local, rows[-1], zones, chosen)
        # Copies of a row are added up, which also holds down what float64 cannot bin.
        left = rows[:, ~chosen]
        _, distinct, copy = distinct_cells(np.zeros(1), left[:-1].T)
        left = np.vstack([left[:-1, distinct], np.bincount(copy, left[-1])])
        stream = self._replace(loose=(left,) if left.size else (), untidy=0)
        if not chosen.any():
            return stream
        used = np.bincount(tile, chosen) > 0
        new = tiling.tiles(np.zeros(used.sum(), np.int64), places[:, some[used]].T)
        stacked = tiling.stack(list(placed), list(places), (used.cumsum() - 1)[tile])
        tiling.add(new, Chunk(stacked, rows[-1] * chosen, 0), self.backend)
        return stream.with_tiles(new)

    def plus(self, other: "Stream") -> "Stream":
        other = other.cooled()
        return self.with_tiles(other.tiles)._with_loose(other.loose_rows())

    def times(self, scale: float) -> "Stream":
        if scale == 1:
            return self
        factors = np.r_[np.ones(self.tiling.d), scale][:, None]
        loose, hot = tuple(rows * factors for rows in self.loose), self.hot
        return self._replace(
            hot=hot and hot.times(scale), tiles=self.tiles.times(scale), loose=loose
        )
