"""Where a block puts its tile, and the weight that its fixed point is scaled to.

Both come from a sample of the block's own rows, so sorted data gets a tile where each block needs
it. They only affect speed: a row that does not fit goes to the global grid.
"""

import math

from numpy import float32, float64

from .columns import Column, read
from .compiler import barrier, device, shared, thread, threads
from .launch import Pointer
from .shares import FRAME, Axis, locate

SAMPLES = 256
SCORES, CELLS = 2 * SAMPLES, 3 * SAMPLES  # in 4-byte words, after the float64 weights
SURVEY_BYTES = 4 * (CELLS + 2 * SAMPLES)
SCATTER = 2654435761  # Knuth's multiplicative hash, against data that repeats with the stride


@device
def survey(
    axes: tuple[Axis, ...],
    weights: Column,
    frames: Pointer,
    member: int,
    first: int,
    last: int,
    spans: tuple[int, ...],
    corner: Pointer,
) -> float:
    """Set the tile's `corner` and return a mean weight. All the block's threads must call it."""
    d = len(axes)
    sampled_weights, words = shared(float64), shared(float32)
    gap = max(1, (last - first) // SAMPLES)
    for sample in range(thread(), SAMPLES, threads()):
        row = min(first + sample * gap + (sample * SCATTER >> 8) % gap, last - 1)
        weight = read(weights, row)
        counts = 0 < weight < math.inf
        sampled_weights[sample] = weight / SAMPLES if counts else 0.0
        for j in range(d):
            node, _ = locate(axes[j], frames, (member * d + j) * FRAME, read(axes[j].column, row))
            words[CELLS + j * SAMPLES + sample] = node if counts and node >= 0 else math.nan
    barrier()
    for sample in range(thread(), SAMPLES, threads()):
        words[SCORES + sample] = _score(words, sample, spans)
    barrier()
    best, mean = 0, 0.0
    for sample in range(SAMPLES):
        mean += sampled_weights[sample]
        if words[SCORES + sample] > words[SCORES + best]:
            best = sample
    for j in range(d):
        start = words[CELLS + j * SAMPLES + best] - (spans[j] - axes[j].table.width) // 2
        corner[j] = min(int(start), axes[j].nodes - spans[j]) if start > 0 else 0
    barrier()
    return mean


@device
def _score(words: Pointer, centre: int, spans: tuple[int, ...]) -> float32:
    """The samples in a tile about this one. Near ones count more, which centres it on a bulk."""
    score = float32(0)
    for sample in range(SAMPLES):
        vote = float32(1)
        for j in range(len(spans)):
            cells = CELLS + j * SAMPLES
            gap = (words[cells + sample] - words[cells + centre]) * (float32(2) / float32(spans[j]))
            vote *= float32(2) - gap * gap if abs(gap) <= float32(1) else float32(0)
        score += vote
    return score
