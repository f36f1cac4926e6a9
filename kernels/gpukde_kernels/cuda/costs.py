"""What work costs on the current card.

These are estimates from an H100's published rates, not measurements. Only their ratios decide a
plan, so what counts of the card at hand is its shared memory and the rate of its float64.
"""

import math
from collections.abc import Sequence
from functools import cache, partial

import cupy

from ..costs import Costs
from . import banks, partition
from .tiling import Tiling, choose, shared_bytes

# Nanoseconds for one thread's work, with the whole card busy: 132 processors at 1.7 GHz.
CYCLE = 1 / (132 * 1.7)  # of one processor
INSTRUCTION = CYCLE / 128
SHARED_ADD = CYCLE / 32  # if no lanes meet in a bank
GLOBAL_ADD = SCATTERED_STORE = CYCLE
COORDINATE = 4 / 2700  # from memory, in float32
LANES_THAT_MEET = 3.5  # the mean of the fullest of 32 banks, when 32 lanes choose at random

# Instructions, rounded from the counts of the simulated GPU.
PLACING, SORTING = 12, 50  # per coordinate
FIXED_POINT_NODE, FLOAT64_NODE, FLOAT64_SHARE, TILE_CELL = 8, 30, 80, 20


def costs(large_tiles: bool) -> Costs:
    return _costs_on(cupy.cuda.runtime.getDevice(), shared_bytes(large_tiles))


@cache
def _costs_on(number: int, room: int) -> Costs:
    wide = INSTRUCTION * cupy.cuda.Device(number).attributes["SingleToDoublePrecisionPerfRatio"]
    return Costs(
        row=COORDINATE,
        add=_float64_node(wide, 2),
        run=0,
        cell=0.2,
        share=0.2,
        pair=0.005,
        cached=math.inf,
        miss=0,
        array_term=0.05,
        chunk=1 << 22,
        portion=1 << 24,
        spread=partial(_spread, room, wide),
    )


def _spread(
    room: int, wide: float, rows: float, shape: Sequence[int], reached: Sequence[int], noise: float
) -> float:
    """Follows the choices of `spread.py`. A float64 operation takes `wide`."""
    d, patch = len(shape), math.prod(reached)
    tiling = choose(shape, reached, noise, room)
    each = d * (COORDINATE + PLACING * INSTRUCTION)
    shares = sum(count * (FLOAT64_SHARE * INSTRUCTION + min(count, 16) * wide) for count in reached)
    if tiling is None or not tiling.repays(rows, patch):
        return rows * (each + shares + patch * (_float64_node(wide, d) + GLOBAL_ADD))
    if tiling.units:
        meeting = _lanes_that_meet(tiling, reached[0], room, int(rows))
        each += patch * (FIXED_POINT_NODE * INSTRUCTION + meeting * SHARED_ADD)
    else:
        each += shares + patch * _float64_node(wide, d)
    parts = 1
    if tiling.tiles > 1:  # each row is read twice more, and written once
        each += d * (3 * COORDINATE + SORTING * INSTRUCTION) + SCATTERED_STORE
        words = partition.record_words(d, single=tiling.units > 0, weighted=False)
        parts = math.ceil(rows / partition.most_rows(words))
    cells = parts * tiling.tiles * math.prod(tiling.spans)
    return rows * each + cells * (TILE_CELL * INSTRUCTION + GLOBAL_ADD)


def _float64_node(wide: float, d: int) -> float:
    """Its loads from shared memory, and a compare-and-swap there, are all 64 bits wide."""
    return FLOAT64_NODE * INSTRUCTION + (d + 1) * wide + 2 * (d + 3) * SHARED_ADD


def _lanes_that_meet(tiling: Tiling, width: int, room: int, rows: int) -> float:
    """In a bank. Copies keep lanes apart, and so do their orders of visits."""
    d, apart = len(tiling.spans), banks.fit(tiling.spans, width, room // 4, rows).copies
    if d > 1 and width != 3:
        apart *= width**d
    return min(LANES_THAT_MEET, max(1, banks.BANKS / apart))
