"""From positions to the nodes that a table reaches, and their shares."""

from typing import NamedTuple

import numpy as np

from ..interface import Lattice
from ..rows import Host
from .columns import Column
from .compiler import device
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
    position = (x - frames[frame + ORIGIN]) * frames[frame + INVERSE_STEP]
    position += 1 - 0.5 * axis.table.width
    if not 0 <= position < axis.nodes - axis.table.width + 1:
        return -1, 0.0
    return int(position), position - int(position)
