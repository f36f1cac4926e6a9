"""Bounds and periods, as images of the samples that a plain mixture then includes.

A period repeats the samples. A bound mirrors those within `MIRRORED` bandwidths, and weights each
image by `1 − 2 s δ`, or 0 if that is negative: `δ` is its distance from the bound and `s` the
density's relative slope there. That continues the density in a straight line across the bound,
where a plain mirror would fold it back, and so removes the bias of first order.
"""

import math
from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Chunk, Host

from .._inputs.sample import Window
from .._inputs.support import Support
from .mass import mass_inside
from .mixture import Mixture
from .points.exact import all_rows

MIRRORED = 8.0
MOST_PERIODS = 1000
MOST_IMAGE_VALUES = 1 << 26  # half a gigabyte, unless each sample has only the usual few
USUAL_IMAGES = 4


class Move(NamedTuple):
    """One axis of an image: a shift by whole periods, or a mirror in a bound."""

    shift: float = 0.0
    bound: float | None = None
    slope: Host | None = None  # per member


class Images:
    """The images that reach a region: by default one period, and all that lies within bounds."""

    def __init__(
        self, support: Support, plain: Mixture, region: Window | None = None, tails: bool = False
    ) -> None:
        """With `tails`, enough images for the logarithm of the density to be right everywhere."""
        sample, self.support, self._plain = plain.sample, support, plain
        self._bandwidth = plain.width / plain.kernel.scale
        period = np.where(support.periodic, support.high - support.low, np.inf)
        if (self._bandwidth > period).any():
            raise ValueError("the bandwidth is wider than the period; are they in the same units?")
        error = 1e-17 if plain.method == "exact" else 0.02 * plain.tol / sample.d
        reach = plain.width * plain.kernel.reach(error) * (1 + 1e-9) + (period / 2 if tails else 0)
        low, high = region or support.box(sample.members)
        self._kept = np.where(
            support.periodic, (low - reach, high + reach), [[[-np.inf]], [[np.inf]]]
        )
        self.moves = [self._moves(axis, period[axis]) for axis in range(sample.d)]
        self._refuse_too_many()

    def _refuse_too_many(self) -> None:
        """Images multiply with every axis. A few rows show how many there would be."""
        sample, move = self._plain.sample, self._plain.sample.backend.asarray
        factor = float(math.prod(map(len, self.moves)))
        most = max(MOST_IMAGE_VALUES / (sample.counts.sum() * (sample.d + 1)), USUAL_IMAGES)
        if most < factor < np.inf and max(map(len, self.moves)) < MOST_PERIODS:
            rows = sample.probe(64)[0]
            member = move(np.arange(sample.members).repeat(64))
            chunk = self.wrapped(Chunk(list(move(rows.reshape(-1, sample.d)).T), None, member))
            each = 1.0
            for axis, moves in enumerate(self.moves):
                each = each * sum(
                    self._matters(self.moved(chunk, axis, m), axis, m) * 1.0 for m in moves
                )
            factor = float(sample.xp.mean(each))
        if factor > most or max(map(len, self.moves)) >= MOST_PERIODS:
            raise ValueError(
                f"the bounds and periods would need about {factor:.3g} images of each sample, too "
                "many for memory; use them on fewer axes, a narrower bandwidth, or a smaller extent"
            )

    def _matters(self, image: Chunk, axis: int, move: Move) -> Array:
        if move.bound is not None and image.weights is not None:
            return image.weights > 0
        low, high = self._plain.sample.backend.asarray(self._kept[:, :, axis])
        return (image.columns[axis] >= low[image.member]) & (
            image.columns[axis] <= high[image.member]
        )

    def _moves(self, axis: int, period: float) -> list[Move]:
        support, sample = self.support, self._plain.sample
        if support.periodic[axis]:
            first = math.floor((self._kept[0, :, axis].min() - support.low[axis]) / period)
            last = math.floor((self._kept[1, :, axis].max() - support.low[axis]) / period)
            return [
                Move(turn * period) for turn in range(first, min(last, first + MOST_PERIODS) + 1)
            ]
        line = Mixture(sample.column(axis), self._bandwidth[:, axis, None], self._plain.tol)
        member, moves = sample.backend.asarray(np.arange(sample.members)), [Move()]
        for bound in (float(support.low[axis]), float(support.high[axis])):
            if math.isfinite(bound):
                _, pull = all_rows(
                    line, sample.xp.full((sample.members, 1), bound), member, pull=True
                )
                # Under a half Gaussian, the mean distance grows with the slope like this.
                distance = abs(sample.backend.to_host(pull)[:, 0])
                slope = (distance - math.sqrt(2 / np.pi)) / (1 - 2 / np.pi)
                moves.append(Move(0.0, bound, np.clip(slope, -1, 1)))
        return moves

    def wrapped(self, chunk: Chunk) -> Chunk:
        return chunk._replace(columns=self.support.wrap(chunk.columns, self._plain.sample.xp))

    def moved(self, chunk: Chunk, axis: int, move: Move) -> Chunk:
        """A wrapped chunk's image along one axis, row for row."""
        sample, columns, weights = self._plain.sample, list(chunk.columns), chunk.weights
        x = columns[axis]
        if move.bound is None:
            columns[axis] = x + move.shift if move.shift else x
        else:
            parts = (self._bandwidth[:, axis], move.slope)
            bandwidth, slope = (sample.backend.asarray(part)[chunk.member] for part in parts)
            distance = abs(x - move.bound) / bandwidth
            factor = sample.xp.where(distance < MIRRORED, 1 - 2 * slope * distance, 0.0).clip(
                0, None
            )
            columns[axis] = 2 * move.bound - x
            weights = factor if weights is None else factor * weights
        return Chunk(columns, weights, chunk.member)

    def _with_images(self, chunk: Chunk) -> Chunk:
        xp = self._plain.sample.xp
        chunk = self.wrapped(chunk)
        if chunk.weights is None and self.support.bounded.any():
            chunk = chunk._replace(weights=xp.ones(len(chunk.columns[0])))
        for axis, moves in enumerate(self.moves):
            images = []
            for move in moves if len(moves) > 1 or moves[0].shift else ():
                image = self.moved(chunk, axis, move)
                images.append(image.keep(self._matters(image, axis, move)))
            chunk = Chunk.join(xp, images) if images else chunk
        return chunk

    def mixture(self) -> Mixture:
        """The samples with their images, scaled to a mass of 1 on the support."""
        plain, bounded = self._plain, int(self.support.bounded.sum())
        # Images weigh up to a few times their samples, and bring as much more error.
        tol = plain.tol / (1 + 4**bounded) if bounded else 0.95 * plain.tol
        weight = plain.sample.summary.weight
        mixture = plain._replace(
            sample=plain.sample.transform(self._with_images), tol=tol, total=weight
        )
        return mixture._replace(total=self._weight_within_bounds(mixture)) if bounded else mixture

    def _weight_within_bounds(self, mixture: Mixture) -> Host:
        """Each sample with its mirror images; a period neither adds nor loses any."""
        plain, support = self._plain, self.support
        bounds_alone, sample = self, mixture.sample
        if support.periodic.any() and (limits := support.limits(1)):
            low, high = limits
            bounds_alone = Images(Support(low[0], high[0], np.zeros_like(support.periodic)), plain)
            sample = plain.sample.transform(bounds_alone._with_images)
        # The mass left inside is small when the kernel is wider than the support.
        narrow = np.minimum((support.high - support.low) / (3 * plain.width), 1)[:, support.bounded]
        tol = (
            1e-15
            if plain.method == "exact"
            else max(0.01 * plain.tol * narrow.prod(axis=1).min(), 1e-15)
        )
        images = plain._replace(sample=sample, tol=tol, total=np.ones(sample.members))
        return mass_inside(images, bounds_alone.support.box(sample.members))
