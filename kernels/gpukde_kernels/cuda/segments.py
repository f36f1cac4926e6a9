"""Sharing rows out evenly among blocks, when only the device may know where they lie.

A segment is the rows of one member in one tile. Segments follow each other in a line, and each
block takes an equal stretch of it. A gap before each segment stands for the cost of its tile.
"""

from typing import NamedTuple

import numpy as np
from numpy import int32

from ..rows import Rows
from .compiler import block, blocks, device
from .gpu import upload
from .launch import Pointer
from .tiling import Tiling

WARP = 32
LEAST_STRETCH = 1 << 11  # rows that repay starting a block


class Segments(NamedTuple):
    starts: Pointer  # how many rows lie before each, and then in all
    firsts: Pointer  # the row at which each starts
    members: Pointer  # one for every `tiles` segments
    size: int
    tiles: int
    gap: int = 0

    @classmethod
    def of_members(cls, rows: Rows) -> "Segments":
        """One for each member that has rows."""
        members = np.flatnonzero(rows.counts)
        starts = np.r_[0, rows.counts[members].cumsum()]
        starts, firsts, owners = upload(starts, rows.first[members].astype(np.int64), members)
        return cls(starts, firsts, owners, len(members), 1)

    def spaced(self, rows: int, cells: int, patch: int, most: int) -> tuple["Segments", int]:
        """With gaps for tiles of this many cells; and how many blocks to start, up to `most`."""
        gap = cells // patch // WARP * WARP
        length = rows + self.size * gap
        return self._replace(gap=gap), min(most, -(-length // max(LEAST_STRETCH, 2 * gap)))


@device
def stretch(segments: Segments) -> tuple[int, int]:
    """This block's part of the line. Whole warps keep loads aligned."""
    length = place_of(segments, segments.size)
    share = (length // (blocks() * WARP) + 1) * WARP
    return min(block() * share, length), min((block() + 1) * share, length)


@device
def place_of(segments: Segments, segment: int) -> int:
    """Where the gap before a segment starts."""
    return segments.starts[segment] + segment * segments.gap


@device
def find(segments: Segments, place: int, low: int, high: int) -> int:
    """The last segment from `low` to `high` that starts at or before a place on the line."""
    while low < high:
        middle = low + high + 1 >> 1
        if place_of(segments, middle) <= place:
            low = middle
        else:
            high = middle - 1
    return low


@device
def part_of(segments: Segments, segment: int, low: int, high: int) -> tuple[int, int]:
    """The places from `low` to `high` that hold a segment's rows."""
    first = max(low, place_of(segments, segment) + segments.gap)
    return first, min(high, place_of(segments, segment + 1))


@device
def row_at(segments: Segments, segment: int, place: int) -> int:
    return segments.firsts[segment] + place - place_of(segments, segment) - segments.gap


@device
def open_tile(segments: Segments, segment: int, tiling: Tiling, corner: Pointer) -> int:
    """Set the first node of a segment's tile, and return its member."""
    d, rest = len(tiling.counts), segment
    for back in range(d):
        rest, index = divmod(rest, tiling.counts[d - 1 - back])
        corner[d - 1 - back] = int32(index * tiling.strides[d - 1 - back])
    return segments.members[rest]
