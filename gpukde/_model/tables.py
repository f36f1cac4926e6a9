"""Piecewise polynomials, in the form that the primitives take (see `gpukde_kernels.interface`)."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from gpukde_kernels.rows import Array, Host


def chebyshev_nodes(count: int) -> Host:
    """In (0, 1), ascending."""
    return 0.5 - 0.5 * np.cos(np.pi * (np.arange(count) + 0.5) / count)


def tabulate(function: Callable[[Host], Host], width: int, degree: int) -> Host:
    """The table that gives a node at 0 the share `function(position)`."""
    t = chebyshev_nodes(degree + 1)
    values = function(t[:, None] + (width / 2 - 1 - np.arange(width)))
    return np.linalg.solve(np.vander(t, increasing=True), values)


@lru_cache(maxsize=32)
def spline_table(order: int) -> Host:
    """The B-spline: each is the moving average of the one before (Unser 1999)."""
    table = np.ones((1, 1))
    for width in range(1, order):
        rising = np.vstack([np.zeros(width), table / np.arange(1, width + 1)[:, None]])
        table = np.zeros((width + 1, width + 1))
        table[:, 1:] += rising
        table[:, :-1] -= rising
        table[0, :-1] += rising.sum(axis=0)
    return table


def integral(table: Host) -> Host:
    """The table of the share of the area that lies to the left. Beyond its right end that is 1."""
    return _integral(table.tobytes(), len(table))


@lru_cache(maxsize=64)
def _integral(content: bytes, terms: int) -> Host:
    table = np.frombuffer(content).reshape(terms, -1)
    result = np.vstack([np.zeros(table.shape[1]), table / np.arange(1, terms + 1)[:, None]])
    areas = result.sum(axis=0)
    result[0] = areas.sum() - areas.cumsum()
    return result / areas.sum()


def evaluate(table: Array, position: Array, xp: Any = np) -> Array:
    """The share of a node at 0, held at its end values outside the table."""
    width = table.shape[1]
    place = xp.minimum(xp.maximum(position + width / 2, 0), width)
    piece = xp.minimum(place.astype(np.int64), width - 1)
    t, piece = place - piece, width - 1 - piece
    result = table[-1][piece]
    for power in range(len(table) - 2, -1, -1):
        result = result * t + table[power][piece]
    return result
