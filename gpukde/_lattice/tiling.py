"""Space cut into tiles of one lattice, for sparse fields and streams. Lengths are in bandwidths.

A tile is two reaches wide, so that 2^d of them reach any point. It holds all the nodes that its
rows touch, so neighbours overlap. The lattice is anchored at 0: tiles made anywhere add up.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpukde_kernels.interface import Lattice
from gpukde_kernels.rows import Array, Chunk, Host, Rows

from .._inputs.sample import Sample
from .._model.kernels import GAUSSIAN
from .field import FIELD_SHARE, LEAST_DENSITY, NEGLECTED_SHARE
from .splines import Binning, binnings
from .tiles import Tiles, bin_densely, lattice_from

COARSEST_TOL = 1e-3  # searches tell heights of a tenth of the highest from the error
DENSEST = {1: 32.0, 2: 3.6, 3: 2.4}  # cells per bandwidth, above which a higher order is used


class Tiling(NamedTuple):
    d: int
    tol: float
    binning: Binning
    cells: int  # along a tile's side

    @property
    def side(self) -> float:
        return self.cells / self.binning.density

    @property
    def lattice(self) -> Lattice:
        return lattice_from(np.zeros((1, self.d)), np.ones((1, self.d)), self.binning)

    def nodes(self, tiles: int = 1) -> int:
        """Along so many tiles in a row."""
        return tiles * self.cells + self.binning.order + 1

    def tiles(self, member: Host, places: Host) -> Tiles:
        """Empty ones at these `(tiles, d)` places, counted in tiles."""
        values = np.zeros((len(places), *[self.nodes()] * self.d))
        return Tiles(self.lattice, member, places.astype(np.int64) * self.cells, values)

    def stack(self, columns: list[Array], places: list[Array], number: Array) -> list[Array]:
        """Rows moved to where their tile, of this `number`, lies in a stack of tiles."""
        moved = [x - place * self.side for x, place in zip(columns, places, strict=True)]
        moved[0] += number * (self.nodes() / self.binning.density)
        return moved

    def add(self, tiles: Tiles, stacked: Chunk, backend_name: str) -> None:
        """Bin rows that `stack` has moved, in one pass for all the tiles."""
        rows = Rows.of_counts(stacked.columns, [len(stacked.columns[0])], stacked.weights)
        sample, values = Sample(rows, backend_name), tiles.values
        shape = (len(values) * self.nodes(), *values.shape[2:])
        binned, _ = bin_densely(sample, self.lattice, shape, self.binning, precise=True)
        values += sample.backend.to_host(binned.values).reshape(values.shape)

    def cut(self, block: Tiles) -> Tiles:
        """A single large tile as ordinary ones, less those that are empty."""
        d, cells, halo = self.d, self.cells, self.binning.order // 2
        # Each node goes to the tile that it lies in, which for the first few is the one before.
        pads = [(cells - halo, (halo - size) % cells) for size in block.shape]
        values = np.pad(block.values[0], pads)
        values = values.reshape([n for size in values.shape for n in (size // cells, cells)])
        values = values.transpose(*range(0, 2 * d, 2), *range(1, 2 * d, 2))
        occupied = values.any(axis=tuple(range(d, 2 * d)))
        places = block.corner // cells - 1 + np.argwhere(occupied)
        tiles = self.tiles(np.zeros(len(places), np.int64), places)
        tiles.values[:, *[slice(halo, halo + cells)] * d] = values[occupied]
        return tiles


@lru_cache(maxsize=64)
def tiling_for(d: int, tol: float) -> Tiling:
    """It depends on nothing else, so that streams from any machine can be merged."""
    tol = min(tol, COARSEST_TOL)
    # Ascents need second derivatives.
    options = [one for one in binnings(FIELD_SHARE * tol / d, 2) if one.order >= 4]
    binning = next((one for one in options if one.density <= DENSEST[d]), options[-1])
    binning = binning._replace(density=max(binning.density, LEAST_DENSITY))
    reach = GAUSSIAN.reach(NEGLECTED_SHARE * tol / d)
    return Tiling(d, tol, binning, math.ceil(2 * reach * binning.density))
