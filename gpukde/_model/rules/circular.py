"""Unrolling periodic axes, so that rules made for a line apply."""

import numpy as np

from gpukde_kernels.interface import Lattice
from gpukde_kernels.rows import Host

from ..._inputs.sample import Sample
from ..support import Support
from ..tables import spline_table

# Binning scales the mean of `exp(i angle)`. Its aliases are at most 2 / (CELLS_PER_TURN − 1)^ORDER.
CELLS_PER_TURN, ORDER = 64, 6
FARTHEST_TURN = 2  # from the reported period, within which rows are binned where they lie


def cut_opposite_means(sample: Sample, support: Support) -> Sample:
    """The samples, with each periodic axis cut opposite its circular mean."""
    if not support.periodic.any():
        return sample
    start = np.zeros((sample.members, sample.d))
    for axis in np.flatnonzero(support.periodic).tolist():
        along = Support(*(part[axis, None] for part in support))
        # With no clear mean, rounding and row order must not pick the cut.
        mean = _mean_direction(sample.column(axis), along) + (1e-9 + 3e-10j)
        start[:, axis] = (np.angle(mean) / (2 * np.pi) - 0.5) * along.period
    return support.wrap_rows(sample, start)


def _mean_direction(column: Sample, support: Support) -> Host:
    ends = (column.summary().low.min(), column.summary().high.max()) - support.low
    first, last = np.floor(ends / support.period)
    if not -FARTHEST_TURN <= first <= last < FARTHEST_TURN:
        column, first, last = support.wrap_rows(column), 0, 0
    ones = np.ones((column.members, 1))
    nodes = (
        np.arange(first * CELLS_PER_TURN - ORDER, (last + 1) * CELLS_PER_TURN + ORDER)
        / CELLS_PER_TURN
    )
    lattice = Lattice(
        ones * (support.low + nodes[0] * support.period), ones * support.period / CELLS_PER_TURN
    )
    masses, weight = column.spread(lattice, nodes.shape, [spline_table(ORDER)], 0)
    angles = 2 * np.pi * (nodes + support.low / support.period)
    masses = column.backend.to_host(masses)
    return (masses @ np.cos(angles) + 1j * (masses @ np.sin(angles))) / weight
