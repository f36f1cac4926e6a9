"""Binning in float64, for patches of any size: into a tile in shared memory, or to the grid.

A block works in rounds. It locates some rows, once each, and stages their shares along each axis in
shared memory. Then each thread owns one node of the patch and walks those rows. So a warp's adds
fall on adjacent cells, a wide patch needs no more registers than a narrow one, and tied or sorted
rows add up in a register until the cell changes.
"""

import itertools
import math
from typing import NamedTuple

from numpy import float64, int32, int64

from ..rows import Array
from .banks import add_float64, divide
from .columns import judge, read
from .compiler import atomic_add, barrier, device, registers, shared, thread, threads
from .gpu import PLAIN_SHARED_BYTES, limits
from .launch import WAVES, Kernel, Pointer
from .places import STRETCHED, Source
from .segments import Segments, find, open_tile, part_of, row_at, stretch
from .shares import FRAME, first_node, share, stretched_share
from .tally import Counters, count
from .tiling import Tiling, stage_cells

BLOCKS_PER_PROCESSOR = 2  # with a tile


class Stage(NamedTuple):
    """After the tile, shared memory holds lines of `2**bits + 1` cells, with one for each row.

    The odd length puts a row's shares in different banks.
    """

    start: int  # the tile's cells; 0 without one
    bits: int
    skipped: tuple[int, ...]  # a patch too wide for the stage is added a window at a time
    window: tuple[int, ...]
    nodes: int  # in the window


# The lines are these, then each axis's first node and `t`, then each axis's shares.
CELL, WEIGHT, MEMBER, AXES = range(4)


class Job(NamedTuple):
    source: Source
    values: Pointer
    tiling: Tiling
    stage: Stage


def add(
    source: Source,
    segments: Segments,
    rows: int,
    target: tuple[Array, Counters],
    tiling: Tiling | None,
    room: int,
) -> None:
    reached, shape = zip(*((axis.reached, axis.nodes) for axis in source.axes), strict=True)
    cells = math.prod(tiling.spans) if tiling else 0
    spare = stage_cells(room) if tiling else PLAIN_SHARED_BYTES // 16
    widest = max(reached) if tiling else spare // (4 * len(shape))
    for skipped in itertools.product(*(range(0, size, widest) for size in reached)):
        window = tuple(min(widest, a - b) for a, b in zip(reached, skipped, strict=True))
        lines, nodes = AXES + 2 * len(shape) + sum(window), math.prod(window)
        bits = min(spare // lines - 1, KERNEL.threads).bit_length() - 1
        if tiling:
            most = BLOCKS_PER_PROCESSOR * limits().processors
            segments, blocks = segments.spaced(rows, cells, nodes, most)
        else:
            blocks = min(-(-rows >> bits), WAVES * limits().resident_threads // KERNEL.threads)
        whole = Tiling(shape, shape, (1,) * len(shape), 0)
        job = Job(source, target[0], tiling or whole, Stage(cells, bits, skipped, window, nodes))
        counters = Counters.zeros(len(target[0])) if any(skipped) else target[1]
        KERNEL.launch(blocks, 8 * (cells + lines * (2**bits + 1)), job, segments, counters)


def add_nodes(job: Job, segments: Segments, counters: Counters) -> None:
    corner, nodes, cells = registers(int32), registers(int32), shared(float64)
    low, high = stretch(segments)
    segment, d = find(segments, low, 0, segments.size), len(job.source.axes)
    while low < high:
        # A tile serves one segment. Without one, a round may hold the rows of many.
        final = segment if job.stage.start else find(segments, high - 1, segment, segments.size)
        first = part_of(segments, segment, low, high)[0]
        low = part_of(segments, final, low, high)[1]
        if first < low:
            member = open_tile(segments, segment, job.tiling, corner)
            for cell in range(thread(), job.stage.start, threads()):
                cells[cell] = 0
            _add_rows(job, segments, segment, final, first, low, corner, counters)
            barrier()
            for cell in range(thread(), job.stage.start, threads()):
                if cells[cell] != 0:
                    _unravel(cell, job.tiling.spans, nodes)
                    index = member
                    for j in range(d):
                        index = index * job.source.axes[j].nodes + corner[j] + nodes[j]
                    atomic_add(job.values, index, cells[cell])
        segment = final + 1


KERNEL = Kernel(add_nodes, 512)


@device
def _unravel(number: int, sizes: tuple[int, ...], digits: Pointer) -> int32:
    """Returns what is left over."""
    rest = int32(number)
    for back in range(len(sizes)):
        rest, digits[len(sizes) - 1 - back] = divide(rest, sizes[len(sizes) - 1 - back])
    return rest


@device
def _at(stage: Stage, line: int, slot: int) -> int32:
    return int32(stage.start + line * ((1 << stage.bits) + 1) + slot)


@device
def _add_rows(
    job: Job,
    segments: Segments,
    segment: int,
    final: int,
    first: int,
    last: int,
    corner: Pointer,
    counters: Counters,
) -> None:
    stage, member, weight, bad = job.stage, 0, 0.0, 0.0
    held, held_cell, own = registers(float64), registers(int64), registers(int32)
    held[0], held_cell[0] = 0, 0
    teams, own_team = max(1, threads() // stage.nodes), _unravel(thread(), stage.window, own)
    while first < last:
        rows = min(1 << stage.bits, last - first)
        if thread() < rows:
            segment = find(segments, first + thread(), segment, final)
            owner = segments.members[divide(segment, segments.tiles)[0]]
            if owner != member:
                count(counters, member, thread(), weight, bad)
                member, weight, bad = owner, 0.0, 0.0
            row = row_at(segments, segment, first + thread())
            row_weight, row_bad = _stage_row(job, member, row, corner)
            weight, bad = weight + row_weight, bad + row_bad
        barrier()
        _stage_shares(job, rows)
        barrier()
        item, team, offsets = thread(), own_team, registers(int32)
        for j in range(len(stage.window)):
            offsets[j] = own[j]
        while item < teams * stage.nodes:
            if item >= threads():
                team = _unravel(item, stage.window, offsets)
            _add_node(job, offsets, team, teams, rows, held, held_cell)
            item += threads()
        barrier()
        first += rows
    _release(job, held_cell[0], held[0])
    count(counters, member, thread(), weight, bad)


@device
def _stage_row(job: Job, member: int, row: int, corner: Pointer) -> tuple[float, float]:
    """Note where a row lies, and return its tally. One that adds nothing gets the cell -1."""
    source, stage, whole, real = job.source, job.stage, shared(int64), shared(float64)
    d, cell, finite, inside = len(source.axes), 0 if stage.start else member, True, True
    for j in range(d):
        x, frame = read(source.axes[j].column, row), (member * d + j) * FRAME
        node, t = first_node(source.axes[j], source.frames, frame, x, source.way == STRETCHED)
        whole[_at(stage, AXES + 2 * j, thread())] = node
        real[_at(stage, AXES + 2 * j + 1, thread())] = t
        cell = cell * job.tiling.spans[j] + node - corner[j] + stage.skipped[j]
        finite &= math.isfinite(x)
        inside &= node >= 0
    weight, bad = judge(read(source.weights, row), finite)
    whole[_at(stage, CELL, thread())] = cell if inside and weight > 0 else -1
    whole[_at(stage, MEMBER, thread())] = member
    real[_at(stage, WEIGHT, thread())] = weight
    return weight, bad


@device
def _stage_shares(job: Job, rows: int) -> None:
    """The first axis's are multiplied by the weight."""
    source, stage, whole, real = job.source, job.stage, shared(int64), shared(float64)
    d, slot = len(source.axes), thread() & (1 << stage.bits) - 1
    if slot >= rows or whole[_at(stage, CELL, slot)] < 0:
        return
    line, weight = AXES + 2 * d, real[_at(stage, WEIGHT, slot)]
    for j in range(d):
        axis, k = source.axes[j], thread() >> stage.bits
        t = real[_at(stage, AXES + 2 * j + 1, slot)]
        while k < stage.window[j]:
            if source.way == STRETCHED:
                frame = (whole[_at(stage, MEMBER, slot)] * d + j) * FRAME
                node = whole[_at(stage, AXES + 2 * j, slot)] + stage.skipped[j] + k
                part = stretched_share(axis, source.frames, frame, t, node)
            else:
                part = share(axis.table, stage.skipped[j] + k, t)
            real[_at(stage, line + k, slot)] = part if j else part * weight
            k += threads() >> stage.bits
        line += stage.window[j]


@device
def _add_node(
    job: Job, offsets: Pointer, slot: int, teams: int, rows: int, held: Pointer, held_cell: Pointer
) -> None:
    """Add one node of the patch, for every row from `slot` on that is this team's."""
    stage, whole, real, starts = job.stage, shared(int64), shared(float64), registers(int32)
    d, shift = len(stage.window), 0
    line = AXES + 2 * d
    for j in range(d):
        starts[j], line = _at(stage, line + offsets[j], 0), line + stage.window[j]
        shift = shift * job.tiling.spans[j] + offsets[j]
    at = int32(slot)
    while at < int32(rows):
        cell = whole[_at(stage, CELL, at)]
        if cell >= 0:
            part = real[int32(starts[0] + at)]
            for j in range(1, d):
                part *= real[int32(starts[j] + at)]
            if cell + shift == held_cell[0]:
                held[0] += part
            else:
                _release(job, held_cell[0], held[0])
                held[0], held_cell[0] = part, cell + shift
        at = int32(at + teams)


@device
def _release(job: Job, cell: int, amount: float) -> None:
    if amount != 0:
        if job.stage.start:
            add_float64(cell, amount)
        else:
            atomic_add(job.values, cell, amount)
