"""Sharing out the rows of any number of members in one launch.

A task is a stretch of one member's rows. Its `lanes` walkers take every `lanes`-th row each, so
their loads coalesce. Long members make many tasks, and short ones get few lanes.
"""

from typing import NamedTuple

import numpy as np

from ..rows import Host, Rows
from .compiler import device
from .gpu import limits
from .launch import WAVES, Pointer

SHORTEST_WALK = 16  # rows that repay a walker's setting up


class Tasks(NamedTuple):
    table: Pointer  # (size, 3): member, first row, last row
    size: int
    lanes: int


def cut(rows: Rows, length: int) -> Host:
    """The table of tasks of at most `length` rows, in the members' order."""
    counts = -(-rows.counts // length)
    member = np.repeat(np.arange(len(counts)), counts)
    first = (
        rows.first[member] + (np.arange(len(member)) - (counts.cumsum() - counts)[member]) * length
    )
    last = np.minimum(first + length, rows.last[member])
    return np.stack([member, first, last], axis=1, dtype=np.int64)


def share_out(rows: Rows, most_lanes: int, threads_per_walker: int = 1) -> tuple[Host, int]:
    """A table of tasks that fills the device, and their lanes, a power of two."""
    total = int(rows.counts.sum())
    walkers = max(1, WAVES * limits().resident_threads // threads_per_walker)
    busy = total // max(1, int(np.count_nonzero(rows.counts))) // SHORTEST_WALK
    lanes = 1 << max(1, min(busy, most_lanes, walkers)).bit_length() - 1
    return cut(rows, lanes * max(SHORTEST_WALK, -(-total // walkers))), lanes


@device
def turns(first: int, last: int, step: int) -> int:
    """The length of `range(first, last, step)`."""
    return max(0, (last - first + step - 1) // step)


@device
def walk(tasks: Tasks, walker: int) -> tuple[int, int, int]:
    """A walker's member, its first row, and the end of its task."""
    task, lane = divmod(walker, tasks.lanes)
    return tasks.table[3 * task], tasks.table[3 * task + 1] + lane, tasks.table[3 * task + 2]
