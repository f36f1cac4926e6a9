"""Unrolling periodic axes, so that rules made for a line apply."""

import numpy as np

from gpukde_kernels.rows import Chunk, Host

from ..._inputs.pieces import mapped
from ..._inputs.sample import Sample
from ..support import Support, wrapped


def cut_opposite_means(sample: Sample, support: Support) -> Sample:
    """The samples, with each periodic axis cut opposite its circular mean."""
    if not support.periodic.any():
        return sample
    xp, period = sample.xp, support.high - support.low

    def sines_and_cosines(chunk: Chunk) -> Host:
        sums, weights = np.zeros((sample.d, 2, sample.members)), chunk.weights
        for axis in np.flatnonzero(support.periodic):
            angle = chunk.columns[axis] * float(2 * np.pi / period[axis])
            for k, values in enumerate((xp.sin(angle), xp.cos(angle))):
                sums[axis, k] = sample.sum_by_member(
                    chunk, values if weights is None else values * weights
                )
        return sums

    pointing = sample.add_up(sines_and_cosines)
    # With no clear mean, rounding and row order must not pick the cut.
    turns = np.arctan2(
        pointing[:, 0] + 3e-10 * sample.summary().weight,
        pointing[:, 1] + 1e-9 * sample.summary().weight,
    )
    starts = sample.backend.asarray(
        (turns / (2 * np.pi) - 0.5) * np.where(support.periodic, period, 0)[:, None]
    )

    def recut(chunk: Chunk) -> Chunk:
        columns = [
            wrapped(xp, x, starts[j][chunk.member], float(period[j])) if support.periodic[j] else x
            for j, x in enumerate(chunk.columns)
        ]
        return chunk._replace(columns=columns)

    return mapped(sample, recut)
