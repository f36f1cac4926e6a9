"""Finding the nodes of several rows at once, in the cheapest arithmetic that `noise` allows.

Both ways add a large number to a position, which leaves its node in the low bits of the result. So
nothing needs converting, and one unsigned comparison refuses far, infinite and NaN rows alike.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, float64, int32, int64, uint32, uint64

from ..interface import Lattice
from ..rows import Host
from .columns import Column, decode, fetch, fetch_as
from .compiler import device, fused, instruction, registers, reinterpret
from .launch import Flag, Pointer
from .narrow import fma
from .shares import FRAME, INVERSE_STEP, ORIGIN, Axis
from .tiling import MOST_NODES

# How rows are placed. The last two are `shares.first_node`, without and with a `unit`.
ROUGHLY, ALIGNED, STRETCHED = range(3)

# A position is `(x - ANCHOR) * (SCALE + SCALE_REST) + FRACTION + WHOLE - ROUNDER`.
ANCHOR, SCALE, SCALE_REST, FRACTION, WHOLE = range(5)
SINGLE_FRAME = 6  # entries per member and axis: an even number, to travel as 64-bit words
ROUNDER = 1.5 * 2**23
ROUNDER_BITS = int(float32(ROUNDER).view(int32))
SPLITTER = float(MOST_NODES)  # leaves 26 bits of a float64 for the fraction
SPLITTER_BITS = int(float64(SPLITTER).view(int64))
ONE_BITS = int(float32(1).view(uint32))

_fma_down = instruction("fma.rm.f32 $0, $1, $2, $3;", (float32,), float32, float32, float32)


class Source(NamedTuple):
    """Rows, and the lattices on which they are placed."""

    axes: tuple[Axis, ...]
    weights: Column
    frames: Pointer
    single_frames: Pointer
    way: int
    single: Flag = ()  # whether `place` works in float32, which leaves registers for more threads


@np.errstate(all="ignore")
def single_frames(lattice: Lattice, shape: tuple[int, ...], width: int) -> Host | None:
    """`(members, d, SINGLE_FRAME)`, if float32 can place float32 rows on all these lattices.

    A row loses no digit to the anchor, which is either 0 or within a factor of two of every node
    (Sterbenz's lemma). Nor does it lose any to the scale, as a fused product is not rounded.
    """
    origin, step = lattice
    span = step * shape
    anchor = np.where(abs(origin) > 4 * span, origin, 0).astype(float32)
    scale = (1 / step).astype(float32)
    whole, fraction = np.divmod((anchor - origin) / step + 1 - 0.5 * width, 1)
    if not ((abs(whole) + shape < 2**22) & (step > 1e-25) & (step < 1e25)).all():
        return None
    entries: list[Any] = [anchor, scale, 1 / step - scale, fraction, whole + ROUNDER, whole]
    return np.stack(entries, -1).astype(float32)


class Placed(NamedTuple):
    """Registers for some rows, axis after axis."""

    bits: Pointer  # of each coordinate: a float32 if the source is `single`, or else a float64
    nodes: Pointer  # the first of each patch, counted from a corner
    t: Pointer


@device
def place(
    source: Source, member: int, corner: Pointer, row: int, step: int, count: int, out: Placed
) -> None:
    """Place `count` rows, `step` apart, in the way ROUGHLY."""
    axes, d = source.axes, len(source.axes)
    if len(source.single):
        x = registers(float32)
        for j in range(d):
            fetch_as(float32, axes[j].column, row, step, count, count, x, j * count)
        for j in range(d):
            frames, at = source.single_frames, (member * d + j) * SINGLE_FRAME
            scale, whole = frames[at + SCALE], frames[at + WHOLE]
            for k in range(j * count, j * count + count):
                y = x[k] - frames[at + ANCHOR]
                small = fma(y, frames[at + SCALE_REST], frames[at + FRACTION])
                # Rounding down never carries a position over a node.
                rounded = _fma_down(_fma_down(y, scale, small), float32(1), whole)
                out.bits[k] = reinterpret(uint32, x[k])
                out.nodes[k] = reinterpret(int32, rounded) - int32(ROUNDER_BITS + corner[j])
                out.t[k] = fma(y, scale, whole - rounded) + small
        return
    for j in range(d):
        fetch(axes[j].column, row, step, count, count, out.bits, j * count)
    for j in range(d):
        at = (member * d + j) * FRAME
        origin, inverse_step = source.frames[at + ORIGIN], source.frames[at + INVERSE_STEP]
        shift = SPLITTER + 1 - 0.5 * axes[j].table.width
        for k in range(j * count, j * count + count):
            value = decode(axes[j].column, out.bits[k])
            fixed = reinterpret(int64, fused(value - origin, inverse_step, shift)) - SPLITTER_BITS
            out.bits[k] = reinterpret(int64, value)
            node = int32(fixed >> 26) if uint64(fixed) < uint64(1 << 52) else int32(-1)
            out.nodes[k], out.t[k] = node - corner[j], fraction_of(uint32(fixed << 6))


@device
def fraction_of(word: uint32) -> float32:
    """`word / 2³²`, rounded down to 23 bits."""
    return reinterpret(float32, uint32(word >> 9 | ONE_BITS)) - float32(1)
