"""Ellipsoidal Gaussian kernels, as a change of coordinates in which they lie along the axes."""

import math
from typing import NamedTuple

import numpy as np

from gpukde_kernels.maps import Remap
from gpukde_kernels.rows import Array, Chunk, Host

from .._inputs.pieces import remapped
from .._inputs.sample import Sample, Window
from .mass import Shares, mass_inside
from .mixture import Mixture

CORNER_DRAWS = 1 << 22  # in all, for the kernels that two or more faces of an extent cut


class Shear(NamedTuple):
    """`x = centre + lower @ y`. The matrix has a unit diagonal, so densities carry over."""

    centre: Host  # (members, d)
    lower: Host  # (members, d, d)
    width: Host  # (members, d): the kernel's standard deviations in `y`

    @classmethod
    def of(cls, covariance: Host, sample: Sample) -> "Shear":
        sample.check()  # or the centre could come from rows that are to be omitted
        factor = np.linalg.cholesky(covariance)
        width = np.diagonal(factor, axis1=1, axis2=2).copy()
        return cls(sample.centre(), factor / width[:, None], width)

    @property
    def forward(self) -> Remap:
        return Remap(self.centre, np.zeros(self.centre.shape[1]), self.lower)

    @property
    def cuts(self) -> Host:
        """`(members, d)`: the kernel's standard deviation along each axis, at fixed others."""
        return 1 / np.linalg.norm(np.linalg.inv(self.lower) / self.width[..., None], axis=1)

    def back(self, points: Host) -> Host:
        """Of `(members, ..., d)` points."""
        flat = points.reshape(len(points), -1, points.shape[-1])
        return (self.centre[:, None] + flat @ self.lower.mT).reshape(points.shape)

    def mixture(self, plain: Mixture) -> Mixture:
        sample = remapped(plain.sample, self.forward)
        return plain._replace(sample=sample, width=self.width, total=plain.whole_weight())

    def mass_inside(self, plain: Mixture, box: Window) -> Host:
        """Exact for kernels that one axis cuts. At corners, an average over fixed random draws."""
        sample, xp, move = plain.sample, plain.sample.xp, plain.sample.backend.asarray
        shares, (low, high) = Shares(plain._replace(tol=1e-5), box), map(move, box)
        draws = int(np.clip(CORNER_DRAWS // sample.counts.sum(), 2, 1 << 16))
        factor = move(self.lower * self.width[:, None])

        def share_inside(chunk: Chunk) -> Array:
            along = [shares.along(j, x, chunk.member) for j, x in enumerate(chunk.columns)]
            share: Array = math.prod(along)
            cuts = sum((part < 1 - 1e-4) * 1 for part in along)
            at_corner = (cuts > 1) & (share > 1e-8)
            corner = chunk.keep(at_corner)
            m, hit = corner.member, xp.ones((), bool)
            rng = np.random.default_rng(0)  # of its own, as chunks come in any order
            noise = move(rng.standard_normal((sample.d, draws, len(corner.columns[0]))))
            for j, x in enumerate(corner.columns):
                y = x + sum(factor[m, j, k] * noise[k] for k in range(j + 1))
                hit = hit & (y >= low[m, j]) & (y <= high[m, j])
            share[at_corner] = hit.mean(axis=0)
            return share

        return mass_inside(plain, box, share_inside)
