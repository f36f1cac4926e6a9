"""Laying a tile out in shared memory so that a warp's adds seldom meet in a bank.

A tile that leaves room has several copies of each cell, side by side, and lanes take turns on them.

In two dimensions the cells are stored in squares as wide as a patch. Wherever a patch lies, it
then covers each position in a square once. Each lane visits those positions in its own order, so
with patches of 4 × 4 at most two lanes meet, whether the rows are scattered, sorted or all equal.
"""

import math
from typing import NamedTuple

from numpy import float32, int32, int64, uint32

from .compiler import device, opaque, registers, shared, shared_start, thread
from .launch import Pointer

BANKS = 32
# Copies stay under half the memory, because the cache that loads pass through gets the rest.
COPIED_SHARE = 7 / 16


class Layout(NamedTuple):
    spans: tuple[int, ...]
    squares: int  # along the last axis
    cells: int  # with the unused ones that complete the squares
    copies: int  # a power of two
    copy_bits: int


def fit(shape: list[int], width: int, words: int, rows: int) -> Layout:
    """The squarest tile within `shape` and this many words, for a block with this many rows."""
    wanted, room = [-(-size // width) for size in shape], words // width ** len(shape)
    if len(shape) == 1:
        squares = [min(wanted[0], room)]
    else:
        height = min(wanted[0], max(math.isqrt(room), room // wanted[1]))
        squares = [height, min(wanted[1], room // height)]
    spans = tuple(min(size, count * width) for size, count in zip(shape, squares, strict=True))
    cells = math.prod(squares) * width ** len(shape)
    copies = copies_for(cells, words, rows)
    return Layout(spans, squares[-1], cells, copies, copies.bit_length() - 1)


def copies_for(cells: int, words: int, rows: int) -> int:
    room = min(int(COPIED_SHARE * words), rows // 4) // cells
    return 1 << max(1, min(BANKS, room)).bit_length() - 1


@device
def sum_of_copies(cell: int, copies: int) -> int:
    words, total = shared(uint32), 0
    for copy in range(copies):
        total += words[cell * copies + (copy + thread() & copies - 1)]
    return total


@device
def place_of(layout: Layout, width: int, cell: int) -> tuple[int, int]:
    """The line of a stored cell, and its node along the last axis."""
    if len(layout.spans) == 1:
        return 0, cell
    square, position = _divide(cell, width * width)
    (down, along), (line, node) = _divide(square, layout.squares), _divide(position, width)
    return down * width + line, along * width + node


class Lane(NamedTuple):
    """A thread's order of visits: `width` entries for each axis in turn."""

    leads: Pointer  # added to a patch's first node, gives a node in the visit's square
    bases: Pointer  # the visit's part of an address, were that square the first


@device
def plan_lane(layout: Layout, width: int, lane: Lane) -> None:
    d = len(layout.spans)
    for axis in range(d):
        last = axis == d - 1
        step = 4 * layout.copies * (1 if last else width)
        start = shared_start() + 4 * (thread() & layout.copies - 1) if last else 0
        for visit in range(width):
            position = _position(layout, width, axis, visit)
            lane.leads[axis * width + visit] = opaque(int32(width - 1 - position))
            lane.bases[axis * width + visit] = opaque(int32(start + position * step))


@device
def order_visits(
    layout: Layout, lane: Lane, width: int, axis: int, first: int32, shares: Pointer, out: Pointer
) -> None:
    """Put an axis's shares in the lane's order, and give each its part of an address in `out`."""
    start = axis * width
    if len(layout.spans) == 1:
        for k in range(width):
            out[k] = first * (4 * layout.copies) + lane.bases[k]
        return
    square_bytes = 4 * layout.copies * width * width * (1 if axis else layout.squares)
    for k in range(start, start + width):
        square = opaque(_divide(first + lane.leads[k], width)[0])
        out[k] = opaque(int32(square * square_bytes + lane.bases[k]))
    turn = int32(width - 1 - _divide(first + lane.leads[start], width)[1])
    before = registers(float32)
    for bit in range(1, min(width, 3)):  # registers have no run-time index
        for k in range(width):
            before[k] = shares[start + k]
        for k in range(width):
            shares[start + k] = before[(k + bit) % width] if int32(turn & bit) else before[k]


@device
def visited(layout: Layout, width: int, axis: int, first: int32, visit: int) -> int64:
    """The node of a patch from `first` on that this lane comes to on a visit."""
    if len(layout.spans) == 1:
        return int64(first + visit)
    position = _position(layout, width, axis, visit)
    return _divide(first + (width - 1 - position), width)[0] * width + position


@device
def _position(layout: Layout, width: int, axis: int, visit: int) -> int32:
    if len(layout.spans) == 1:
        return int32(visit)
    lane = thread() >> layout.copy_bits
    return _divide((lane if axis else _divide(lane, width)[0]) + visit, width)[1]


@device
def _divide(number: int, divisor: int) -> tuple[int32, int32]:
    """`divmod` of small numbers that are not negative, which is far cheaper than Python's."""
    whole = uint32(uint32(number) // uint32(divisor))
    return int32(whole), int32(number - int32(whole) * divisor)
