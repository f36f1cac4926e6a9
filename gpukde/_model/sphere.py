"""Longitude and latitude, as points of a sphere in space.

A Gaussian in the chord between two points is the von Mises-Fisher kernel with `κ = (radius / h)²`
(Hall, Watson and Cabrera 1987, Biometrika 74), so the sums are those of three plain axes.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Chunk, Host

from .._inputs.pieces import mapped
from .._inputs.sample import Sample
from .rules.covariance import sample_covariance
from .support import wrapped


class Sphere(NamedTuple):
    radius: float
    west: float  # longitudes are reported from here: -180, or 0 if the samples' run on past 180

    @classmethod
    def read(cls, radius: float, sample: Sample) -> "Sphere":
        if sample.d != 2:
            raise ValueError(
                f"sphere needs two columns, longitude and latitude in degrees, not {sample.d}"
            )
        low, high = sample.summary().low.min(axis=0), sample.summary().high.max(axis=0)
        if low[1] < -90 or high[1] > 90:
            raise ValueError(
                f"the second column ranges from {low[1]:g} to {high[1]:g}, so it is no latitude; "
                "with sphere, the columns are longitude and then latitude, in degrees"
            )
        return cls(float(radius), 0.0 if low[0] >= 0 and high[0] > 180 else -180.0)

    def to_space(self, xp: Any, columns: Sequence[Array]) -> list[Array]:
        longitude, latitude = (x * (np.pi / 180) for x in columns)
        across = self.radius * xp.cos(latitude)
        return [
            across * xp.cos(longitude),
            across * xp.sin(longitude),
            self.radius * xp.sin(latitude),
        ]

    def to_degrees(self, points: Host) -> Host:
        """Of `(..., 3)` points, at any distance from the centre."""
        x, y, z = np.moveaxis(points, -1, 0)
        longitude, latitude = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
        return np.stack([wrapped(np, longitude, self.west, 360.0), latitude], axis=-1)

    def in_space(self, sample: Sample) -> Sample:
        return mapped(sample, lambda c: c._replace(columns=self.to_space(sample.xp, c.columns)))

    def checked(self, bandwidth: Host) -> Host:
        if (bandwidth[:, 0] != bandwidth[:, 1])[~np.isnan(bandwidth[:, 0])].any():
            raise ValueError("with sphere, the bandwidth is one distance, not one per axis")
        if (bandwidth > self.radius).any():
            raise ValueError("the bandwidth is wider than the radius; are they in the same units?")
        return bandwidth

    def bandwidth_by(self, rule: Callable[[Sample], Host], sample: Sample) -> Host:
        """A rule for three axes, along the principal ones, so that it does not depend on the poles.

        The narrowest is the one across the surface. The other two give their geometric mean.
        """
        space = self.in_space(sample)
        covariance = np.nan_to_num(sample_covariance(space), posinf=0, neginf=0)
        axes, mean = map(
            sample.backend.asarray, (np.linalg.eigh(covariance)[1], space.summary().mean)
        )

        def turn(chunk: Chunk) -> Chunk:
            m, columns = chunk.member, list(enumerate(chunk.columns))
            turned = [sum((x - mean[m, j]) * axes[m, j, k] for j, x in columns) for k in range(3)]
            return chunk._replace(columns=turned)

        _, middle, widest = np.sort(np.nan_to_num(rule(mapped(space, turn))), axis=1).T
        # Rules shrink as n^(-1 / (d + 4)), and the surface has one dimension less. Samples on a
        # line have no spread across it.
        width = np.sqrt(np.maximum(middle, widest / 25) * widest)
        width *= sample.effective_size() ** (1 / 7 - 1 / 6)
        width = np.where(width > 1e-12 * self.radius, np.minimum(width, self.radius / 2), np.nan)
        return np.column_stack([width, width])

    def log_gain(self, bandwidth: Host) -> Host:
        """From the log density in space, at a point of the sphere, to that on the sphere."""
        kept = -np.expm1(-2 * (self.radius / bandwidth) ** 2)
        return np.log(np.sqrt(2 * np.pi) * bandwidth / kept)

    def scatter(self, centres: Host, bandwidth: float, rng: np.random.Generator) -> Host:
        """A draw from the kernel at each `(m, 3)` centre (Ulrich 1984, Appl. Statist. 33)."""
        kappa, unit = (self.radius / bandwidth) ** 2, centres / self.radius
        drop = -np.log1p(rng.random((len(unit), 1)) * np.expm1(-2 * kappa)) / kappa  # 1 − cos
        aside = np.cross(unit, rng.standard_normal(unit.shape))
        aside *= np.sqrt(drop * (2 - drop)) / np.linalg.norm(aside, axis=1, keepdims=True)
        return self.radius * ((1 - drop) * unit + aside)
