"""What the back ends share for counting into bins.

They count into one more bin at each end of every axis, so that no row needs a branch.

They first guess a row's bin in fixed point, as if the edges were even. The guess never falls as the
value rises, so it is right unless it is nearer a whole number than some edge's own guess is. Only
those rows are compared with the edges: almost none for even edges, and all for uneven ones.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from .rows import Array, Host

LOW, SCALE, BINS, SHIFT, MARGIN, START = range(6)  # the entries of an axis's frame


def frames_and_ends(edges: Sequence[Host]) -> tuple[Host, Host]:
    """How to guess along each axis, and all the axes' half-open edges in one array."""
    starts = itertools.accumulate(map(len, edges), initial=0)
    frames = np.array([_frame(axis, start) for axis, start in zip(edges, starts, strict=False)])
    return frames, np.concatenate([_half_open(axis) for axis in edges])


@np.errstate(all="ignore")
def _frame(edges: Host, start: int) -> tuple[float, ...]:
    bins = len(edges) - 1
    shift = 30 - (bins + 2).bit_length()
    one = 2.0**shift
    scale = bins * one / (edges[-1] - edges[0])
    margin = abs((edges - edges[0]) * scale - one * np.arange(bins + 1)).max() + 2
    return edges[0], scale, bins, shift, margin if margin < one / 2 else one, start


def _half_open(edges: Host) -> Host:
    """Edges whose last bin is open on the right like the others, and holds the same values."""
    return np.concatenate([edges[:-1], [math.nextafter(edges[-1], math.inf)]])


def padded_shape(edges: Sequence[Host]) -> tuple[int, ...]:
    return tuple(len(axis) + 1 for axis in edges)


def unpadded(cells: Array, shape: tuple[int, ...]) -> Array:
    """From `(cells, channels)` to `(channels, *bins)`."""
    return cells.T.reshape(-1, *shape)[(slice(None), *[slice(1, -1)] * len(shape))].astype(float)
