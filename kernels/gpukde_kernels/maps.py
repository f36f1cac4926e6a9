"""Rows made from rows: in other coordinates, or as images. These are the forms for any arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .rows import Array, Chunk, Host

MIRRORED = 8.0  # bandwidths from a bound; a part of the documented estimate


class Remap(NamedTuple):
    """A periodic axis is wrapped to start at `origin`. Otherwise `x = origin + lower @ y`."""

    origin: Host  # (members, d)
    period: Host  # (d,), 0 for none
    lower: Host  # (members, d, d) with a unit diagonal, or (members, d, 0) for the identity

    @classmethod
    def wrapping(cls, start: Host, period: Host) -> "Remap":
        return cls(np.where(period > 0, start, 0.0), period, np.empty((*start.shape, 0)))

    def apply(self, backend: Any, columns: Sequence[Array], member: Array) -> list[Array]:
        origin, lower = backend.asarray(self.origin), backend.asarray(self.lower)
        result: list[Array] = []
        for j, (x, period) in enumerate(zip(columns, self.period.tolist(), strict=True)):
            start = origin[member, j]
            y = wrapped(backend.xp, x, start, period) if period else x - start
            for k, earlier in enumerate(result[: lower.shape[2]]):
                # An infinite coordinate keeps the point infinitely far, without making it NaN.
                y -= lower[member, j, k] * earlier.clip(-1e300, 1e300)
            result.append(y)
        return result


def wrapped(xp: Any, x: Array, start: Any, period: float) -> Array:
    return x - period * xp.floor((x - start) / period)


def mirror_factor(xp: Any, distance: Array, slope: Array) -> Array:
    """The weight of a row's mirror image, from its distance to the bound in bandwidths."""
    return xp.where(distance < MIRRORED, 1 - 2 * slope * distance, 0.0).clip(0, None)


class Moves(NamedTuple):
    """Each move gives an image to the rows, and to their images along earlier axes."""

    axis: Host  # (moves,), ascending
    mirror: Host  # (moves,): True for a mirror at `amount`, and False for a shift by it
    amount: Host
    low: Host  # (members, moves), like the rest. Only `low <= x <= high` gets an image
    high: Host
    bandwidth: Host
    slope: Host

    def _selects(self, backend: Any, chunk: Chunk, move: int) -> Array:
        x = chunk.columns[self.axis[move]]
        low, high = (backend.asarray(side[:, move])[chunk.member] for side in (self.low, self.high))
        return (x >= low) & (x <= high)

    def _image(self, backend: Any, chunk: Chunk, move: int) -> Chunk:
        chunk = chunk.keep(self._selects(backend, chunk, move))
        columns, weights = list(chunk.columns), chunk.weights
        x, amount = columns[self.axis[move]], float(self.amount[move])
        columns[self.axis[move]] = 2 * amount - x if self.mirror[move] else x + amount
        if self.mirror[move]:
            bandwidth, slope = (backend.asarray(part[:, move])[chunk.member] for part in self[-2:])
            factor = mirror_factor(backend.xp, abs(x - amount) / bandwidth, slope)
            weights = factor if weights is None else factor * weights
        return Chunk(columns, weights, chunk.member)

    def _by_axis(self) -> list[list[int]]:
        return [np.flatnonzero(self.axis == j).tolist() for j in sorted(set(self.axis.tolist()))]

    def per_row(self, backend: Any, chunk: Chunk) -> Array:
        """How many images each row has."""
        each: Array = 1.0
        for along in self._by_axis():
            each = each * (1.0 + sum(self._selects(backend, chunk, move) * 1.0 for move in along))
        return each - 1

    def images(self, backend: Any, chunk: Chunk) -> Chunk:
        found: list[Chunk] = []
        for along in self._by_axis():
            new = [self._image(backend, rows, move) for move in along for rows in (chunk, *found)]
            found = [Chunk.join(backend.xp, found + new)]
        return found[0]
