"""Laying a tile out in shared memory so that a warp's adds seldom meet in a bank.

A tile that leaves room has several copies of each cell, side by side, and lanes take turns on them.

Above one dimension the cells are stored in squares, or cubes, as wide as a patch. Wherever a patch
lies, it then covers each position in a square once. Each lane visits those positions in its own
order. So with patches of 4 × 4 at most two lanes meet, and with 4 × 4 × 4 none, whether the rows
are scattered, sorted or all equal.
"""

import math
from typing import NamedTuple

from numpy import float32, float64, int32, int64, uint32

from .compiler import device, instruction, opaque, registers, shared, shared_start, thread
from .launch import Pointer

BANKS = 32
# Copies stay under half the memory, because the cache that loads pass through gets the rest.
COPIED_SHARE = 7 / 16
THIRD = 2**32 // 3 + 1

_add_float64 = instruction("red.shared.add.f64 [$0], $1;", (), int32, float64, pure=False)
# Numba would widen these to 64 bits.
_multiply_add = instruction("mad.lo.s32 $0, $1, $2, $3;", (int32,), int32, int32, int32)
_high_word = instruction("mul.hi.u32 $0, $1, $2;", (int32,), int32, int32)


class Layout(NamedTuple):
    squares: tuple[int, ...]  # along each axis
    pitches: tuple[uint32, ...]  # bytes from one to the next; in one dimension, between nodes
    cells: int  # with the unused ones that complete the squares
    copies: int  # a power of two
    copy_bits: int


def fit(spans: tuple[int, ...], width: int, words: int, rows: int) -> Layout:
    """A tile of these nodes within this many words, for a block with this many rows."""
    squares, patch = tuple(-(-span // width) for span in spans), width ** len(spans)
    cells = math.prod(squares) * patch
    copies = copies_for(cells, words, rows)
    size = 4 * copies * (patch if len(spans) > 1 else 1)
    pitches = tuple(uint32(size * math.prod(squares[j + 1 :])) for j in range(len(spans)))
    return Layout(squares, pitches, cells, copies, copies.bit_length() - 1)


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
def add_float64(cell: int, amount: float) -> None:
    """The card retries this until no other thread comes between, so equal cells must be rare."""
    _add_float64(shared_start() + 8 * cell, amount)


@device
def nodes_of(layout: Layout, width: int, cell: int, nodes: Pointer) -> None:
    """Set the node of a stored cell along each axis."""
    d, rest = len(layout.squares), int32(cell)
    for back in range(d):
        rest, nodes[d - 1 - back] = divide(rest, width)
    for back in range(d - 1):
        rest, square = divide(rest, layout.squares[d - 1 - back])
        nodes[d - 1 - back] += square * width
    nodes[0] += rest * width


class Lane(NamedTuple):
    """A thread's order of visits: `width` entries for each axis in turn."""

    leads: Pointer  # added to a patch's first node, gives a node in the visit's square
    bases: Pointer  # the visit's part of an address, were that square the first


@device
def plan_lane(layout: Layout, width: int, lane: Lane) -> None:
    d = len(layout.squares)
    for axis in range(d):
        step = 4 * layout.copies * _cells_between(d, width, axis)
        start = shared_start() + 4 * (thread() & layout.copies - 1) if axis == d - 1 else 0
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
    if len(layout.squares) == 1:
        for k in range(width):
            out[k] = _multiply_add(first, layout.pitches[0], lane.bases[k])
        return
    turn = int32(0)
    for k in range(start, start + width):
        node = int32(first + lane.leads[k])
        square = _high_word(node, THIRD) if width == 3 else opaque(divide(node, width)[0])
        out[k] = _multiply_add(square, layout.pitches[axis], lane.bases[k])
        if k == start:
            turn = int32(width - 1 - node + square * width)
    before = registers(float32)
    for bit in range(1, min(width, 3)):  # registers have no run-time index
        for k in range(width):
            before[k] = shares[start + k]
        for k in range(width):
            shares[start + k] = before[(k + bit) % width] if int32(turn & bit) else before[k]


@device
def visited(layout: Layout, width: int, axis: int, first: int32, visit: int) -> int64:
    """The node of a patch from `first` on that this lane comes to on a visit."""
    if len(layout.squares) == 1:
        return int64(first + visit)
    position = _position(layout, width, axis, visit)
    return divide(first + (width - 1 - position), width)[0] * width + position


@device
def _position(layout: Layout, width: int, axis: int, visit: int) -> int32:
    if len(layout.squares) == 1:
        return int32(visit)
    lane = divide(thread() >> layout.copy_bits, _cells_between(len(layout.squares), width, axis))[0]
    return divide(lane + visit, width)[1]


@device
def _cells_between(d: int, width: int, axis: int) -> int:
    """From one node of a square to the next along an axis."""
    return (width if axis < d - 1 else 1) * (width if axis < d - 2 else 1)


@device
def divide(number: int, divisor: int) -> tuple[int32, int32]:
    """`divmod` of small numbers that are not negative, which is far cheaper than Python's."""
    whole = uint32(uint32(number) // uint32(divisor))
    return int32(whole), int32(number - int32(whole) * divisor)
