"""What the back ends share for counting into bins.

They count into one more bin at each end of every axis, so that no row needs a branch.
"""

from collections.abc import Sequence

import numpy as np

from .rows import Array, Host


def half_open(edges: Host) -> Host:
    """Edges whose last bin is open on the right like the others, and holds the same values."""
    return np.append(edges[:-1], np.nextafter(edges[-1], np.inf))


def padded_shape(edges: Sequence[Host]) -> tuple[int, ...]:
    return tuple(len(axis) + 1 for axis in edges)


def unpadded(cells: Array, shape: tuple[int, ...]) -> Array:
    """From `(cells, channels)` to `(channels, *bins)`."""
    return cells.T.reshape(-1, *shape)[(slice(None), *[slice(1, -1)] * len(shape))].astype(float)
