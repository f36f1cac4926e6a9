"""Cutting a lattice into tiles that fit in shared memory. Binning and its price both follow this.

A row belongs to the tile that owns the first node of its patch. Tiles overlap by a patch less one
node, so the whole patch lies in that tile.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from .gpu import PLAIN_SHARED_BYTES, limits

LEAST_ROWS = 1 << 14  # of a member, that repay clearing and flushing a tile
MOST_TILES = PLAIN_SHARED_BYTES // 4  # each needs a cursor in shared memory
MOST_NODES = 1 << 26  # along an axis
MOST_SORTED_AXES = 4
WIDEST, MOST_AXES = 4, 3  # in fixed point, where a patch must fit in registers
UNITS = [2**bits for bits in range(20, 24)]  # for a row of mean weight. More wrap more often.
FLOAT32_ERROR = 2.0**-19  # of a row's position and shares together
STAGE_SHARE = 4  # beside a float64 tile, one part in this many holds the rows' shares


class Tiling(NamedTuple):
    spans: tuple[int, ...]  # a tile's nodes along each axis
    strides: tuple[int, ...]  # the first nodes that it owns
    counts: tuple[int, ...]  # of tiles
    units: int  # of a fixed-point tile, for a row of mean weight; 0 for a float64 tile

    @property
    def tiles(self) -> int:
        return math.prod(self.counts)

    def repays(self, rows: Any, patch: float) -> Any:
        """For a member of this many rows, which may be an array."""
        return (rows >= LEAST_ROWS) & (rows * patch >= self.tiles * math.prod(self.spans))


def shared_bytes(large_tiles: bool) -> int:
    return limits().shared_bytes if large_tiles else PLAIN_SHARED_BYTES


def stage_cells(room: int) -> int:
    return room // 8 // STAGE_SHARE


def choose(shape: Sequence[int], reached: Sequence[int], noise: float, room: int) -> Tiling | None:
    """The tiles for `room` bytes, if any fit. Only B-splines may be given a `noise` above 0."""
    width, rounding = reached[0], 0.625 * math.prod(reached)  # of every node to whole units
    units = next((one for one in UNITS if FLOAT32_ERROR + rounding / one <= noise), 0)
    if units and width <= WIDEST and len(shape) <= MOST_AXES:
        return _fit(shape, reached, room // 4, width, units)
    if len(shape) > MOST_SORTED_AXES or sum(reached) >= stage_cells(room) // 4:
        return None
    return _fit(shape, reached, room // 8 - stage_cells(room), 1, 0)


def _fit(
    shape: Sequence[int], reached: Sequence[int], cells: int, grain: int, units: int
) -> Tiling | None:
    """Equal tiles, shaped like a patch where `shape` allows, and stored in whole `grain`s."""
    d = len(shape)
    axes, grains = sorted(range(d), key=lambda j: shape[j] / reached[j]), cells // grain**d
    strides, counts = [0] * d, [0] * d
    for done, j in enumerate(axes):
        scale = (grains / math.prod(reached[k] for k in axes[done:])) ** (1 / (d - done))
        side = min(-(-shape[j] // grain), int(scale * reached[j] + 1e-9))
        firsts, owned = shape[j] - reached[j] + 1, side * grain - reached[j] + 1
        if owned < 1 or not 0 < firsts < MOST_NODES:
            return None
        counts[j] = -(-firsts // owned)
        strides[j] = -(-firsts // counts[j])
        grains //= -(-(strides[j] + reached[j] - 1) // grain)
    spans = tuple(stride + count - 1 for stride, count in zip(strides, reached, strict=True))
    tiling = Tiling(spans, tuple(strides), tuple(counts), units)
    return tiling if tiling.tiles <= MOST_TILES else None
