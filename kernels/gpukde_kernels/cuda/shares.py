"""From positions to the nodes that a table reaches, and their shares."""

import math
from typing import NamedTuple

import numpy as np

from ..interface import Lattice
from ..rows import Host
from .columns import Column, judge, read
from .compiler import device, fused, unfused_product
from .launch import Pointer

ORIGIN, STEP, INVERSE_STEP, UNIT = range(4)
FRAME = 4  # entries per member and axis


class Table(NamedTuple):
    coefficients: Pointer  # (terms, width), or several of those
    terms: int
    width: int


class Axis(NamedTuple):
    column: Column
    table: Table
    nodes: int
    reached: int  # the most nodes that one row touches


def frames_of(lattice: Lattice, unit: Host | None = None) -> Host:
    """`(members, d, FRAME)`: where each lattice lies."""
    origin, step = lattice
    return np.stack([origin, step, 1 / step, step if unit is None else unit], -1, dtype=float)


@device
def share(table: Table, entry: int, t: float) -> float:
    """The polynomial whose lowest coefficient is at `entry`."""
    total, index = 0.0, entry + table.terms * table.width
    while index > entry:  # NVVM would unroll a `for`, at a great cost in registers
        index -= table.width
        total = total * t + table.coefficients[index]
    return total


@device
def locate(axis: Axis, frames: Pointer, frame: int, x: float) -> tuple[int, float]:
    """The first node that `x` touches and its `t`; node -1 if any lies outside, or `x` is bad."""
    shift = 1 - 0.5 * axis.table.width
    position = fused(x - frames[frame + ORIGIN], frames[frame + INVERSE_STEP], shift)
    if not 0 <= position < axis.nodes - axis.table.width + 1:
        return -1, 0.0
    return int(position), position - int(position)


@device
def first_node(
    axis: Axis, frames: Pointer, frame: int, x: float, stretched: bool
) -> tuple[int, float]:
    """As `locate`; but with a `unit`, the first of the `reached` nodes to try, and `x` itself."""
    if not stretched:
        return locate(axis, frames, frame, x)
    reach = unfused_product(frames[frame + UNIT], 0.5 * axis.table.width)
    first = (x - reach - frames[frame + ORIGIN]) * frames[frame + INVERSE_STEP]
    return int(min(first, axis.nodes - axis.reached)) if first > 0 else 0, x


@device
def stretched_share(axis: Axis, frames: Pointer, frame: int, x: float, index: int) -> float:
    unit, width = frames[frame + UNIT], axis.table.width
    reach = unfused_product(unit, 0.5 * width)
    node = frames[frame + ORIGIN] + unfused_product(float(index), frames[frame + STEP])
    if not node - reach < x <= node + reach:
        return 0.0
    place = (x - node) / unit + 0.5 * width
    whole = max(0, min(int(place), width - 1))
    return share(axis.table, width - 1 - whole, place - whole)


@device
def tally_of(axes: tuple[Axis, ...], weights: Column, row: int) -> tuple[float, float]:
    """What a row adds to the tally's `weight` and `bad`."""
    finite = True
    for j in range(len(axes)):
        finite &= math.isfinite(read(axes[j].column, row))
    return judge(read(weights, row), finite)
