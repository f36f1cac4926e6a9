"""Bounds and periods, as images of each row along each axis.

A period repeats a row. A bound mirrors it if it lies within `MIRRORED` bandwidths, and weights the
image by `1 − 2 s δ`, or 0 if that is negative: `δ` is its distance from the bound and `s` the
density's relative slope there. That continues the density in a straight line across the bound,
where a plain mirror (Schuster 1985) would fold it back, and so removes the bias of first order.

Images multiply with every axis. So they are listed as rows only for a lattice, or while they are
few. Whatever can be written as a product over the axes takes a sum of images along each instead.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.maps import MIRRORED, Moves, mirror_factor
from gpukde_kernels.rows import Array, Chunk, Host

from .._inputs.sample import Window
from .kernels import Kernel
from .support import Support


def slope_at(mean_distance: Host) -> Host:
    """Under a half Gaussian, the rows' mean distance in bandwidths grows with the slope."""
    return np.clip((mean_distance - math.sqrt(2 / np.pi)) / (1 - 2 / np.pi), -1, 1)


class Move(NamedTuple):
    """One axis of an image: a shift by whole periods, or a mirror in a bound."""

    shift: float = 0.0
    bound: float | None = None
    slope: Host | None = None  # per member

    @classmethod
    def mirror(cls, bound: float, mean_distance: Host) -> "Move":
        return cls(0.0, bound, slope_at(mean_distance))

    def take(self, members: Any) -> "Move":
        return self if self.slope is None else self._replace(slope=self.slope[members])


class Images(NamedTuple):
    support: Support
    bandwidth: Host  # (members, d)
    moves: list[list[Move]]  # per axis, besides staying in place
    reach: Host  # (members, d): an image farther than this from `region` does not matter
    region: Window

    def take(self, members: Any) -> "Images":
        moves = [[move.take(members) for move in along] for along in self.moves]
        region = self.region[0][members], self.region[1][members]
        return Images(self.support, self.bandwidth[members], moves, self.reach[members], region)

    @property
    def overshoot(self) -> float:
        """At most how many times higher the sum is beyond the bounds than within them.

        Images no heavier than their rows leave it lower there. Where the density falls away from a
        bound they are heavier, but the slope is taken from the same rows, which limits their sum.
        """
        slopes = ([m.slope.min() for m in along if m.slope is not None] for along in self.moves)
        factor = math.prod(min(1 - 2 * MIRRORED * min(0, *axis, 0), 5) for axis in slopes)
        return 2 ** (math.ceil(2 * math.log2(factor)) / 2)  # few values, so that plans are reused

    def moved(self, backend: Backend, chunk: Chunk, axis: int, move: Move) -> Chunk:
        """A wrapped chunk's image along one axis, row for row."""
        columns, weights, x = list(chunk.columns), chunk.weights, chunk.columns[axis]
        if move.bound is None:
            columns[axis] = x + move.shift if move.shift else x
            return Chunk(columns, weights, chunk.member)
        bandwidth, slope = (
            backend.asarray(part)[chunk.member] for part in (self.bandwidth[:, axis], move.slope)
        )
        factor = mirror_factor(backend.xp, abs(x - move.bound) / bandwidth, slope)
        columns[axis] = 2 * move.bound - x
        return Chunk(columns, factor if weights is None else factor * weights, chunk.member)

    def along(self, backend: Backend, chunk: Chunk, axis: int) -> Iterator[tuple[Array, Array]]:
        """The coordinate and the factor of each row and of each of its images, on one axis."""
        for move in (Move(), *self.moves[axis]):
            image = self.moved(backend, chunk._replace(weights=None), axis, move)
            yield image.columns[axis], 1.0 if image.weights is None else image.weights

    def that_matter(self) -> Moves:
        """The moves, each for the rows whose image comes within reach of the region."""
        moves = [(axis, move) for axis, along in enumerate(self.moves) for move in along]
        axes = np.array([axis for axis, _ in moves])
        mirror = np.array([move.bound is not None for _, move in moves])
        amount = np.array([move.shift if move.bound is None else move.bound for _, move in moves])
        level = np.zeros(len(self.reach))
        slope = np.array([level if move.slope is None else move.slope for _, move in moves]).T
        bandwidth, reach = self.bandwidth[:, axes], self.reach[:, axes]
        near = np.minimum(reach, bandwidth / np.maximum(2 * slope, 1 / MIRRORED))
        low = np.where(mirror, amount - near, self.region[0][:, axes] - reach - amount)
        high = np.where(mirror, amount + near, self.region[1][:, axes] + reach - amount)
        return Moves(axes, mirror, amount, low, high, bandwidth, slope)

    def log_terms(
        self, backend: Backend, kernel: Kernel, width: Array, chunk: Chunk, points: Array
    ) -> tuple[Array, list[Array]]:
        """`(points, rows)`: the log height of each row of one member with all its images.

        For a Gaussian, also the mean step towards them along each axis, in widths.
        """
        xp, pulls = backend.xp, []
        logs = 0.0 if chunk.weights is None else xp.log(chunk.weights)
        for axis in range(len(chunk.columns)):
            u, unit, images = points[:, axis, None], width[axis], self.along(backend, chunk, axis)
            if kernel.compact:
                logs = logs + xp.log(sum(f * kernel.heights(xp, x, u, unit) for x, f in images))
                continue
            steps, factors = zip(*(((x - u) / unit, f) for x, f in images), strict=True)
            least = abs(xp.stack(steps)).min(axis=0) ** 2  # taken out, against underflow
            terms = [f * xp.exp((least - t * t) / 2) for t, f in zip(steps, factors, strict=True)]
            logs = logs + xp.log(total := sum(terms)) - least / 2
            pulls.append(sum(t * term for t, term in zip(steps, terms, strict=True)) / total)
        return logs, pulls
