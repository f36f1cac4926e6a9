"""Cutting a busy region down to where a field costs less than the exact sums that it spares."""

import numpy as np

from gpukde_kernels.rows import Host

from ..._inputs.sample import Sample
from ..._lattice.windows import Region

TRIM_PROBES = 4096
MOST_CUT = 0.15  # of a length at one end, as each cut makes the cells on the other axes fewer
LEAST_TRIMMED_CELLS = 1 << 17  # which take as long as the probes
WHOLE_FIELDS = 4  # further fields, for whose price a whole one is kept: it serves later calls too
LEAST_CROWD = 0.02  # of the probes; fewer beyond a gap are a tail
ROWS_PER_CELL = 2  # that a further field reads in the time of one cell; measured on a line


def trimmed(region: Region, guide: Sample, step: Host, reach: Host, worth: Host) -> Region:
    """`step` and `reach` are `(members, d)`. `worth` is that of all a member's points, in cells.

    The points are taken to lie as the rows of `guide` do.
    """
    (low, high), (start, stop) = (map(np.copy, box) for box in (region.core, region.window))
    cells, whole = ((stop - start) / step + 1).prod(axis=1), region.whole.copy()
    another = LEAST_TRIMMED_CELLS + guide.counts / ROWS_PER_CELL
    for member in np.flatnonzero(
        cells > np.where(whole, WHOLE_FIELDS * another, LEAST_TRIMMED_CELLS)
    ):
        probes = guide.take(np.array([member])).probe(TRIM_PROBES)[0][0]
        box, sizes = np.array([start[member], stop[member]]), (step[member], reach[member])
        cut = _one_crowd(box, probes, *sizes, another[member])
        whole[member] &= (cut == box).all()
        if not whole[member]:  # a whole field spares making a tree
            cut = paying_box(cut, probes, *sizes, worth[member] / TRIM_PROBES)
        start[member], stop[member] = cut
        low[member] = np.where(cut[0] > box[0], cut[0] + 2 * reach[member], low[member])
        high[member] = np.where(cut[1] < box[1], cut[1] - 2 * reach[member], high[member])
    return region._replace(core=(low, high), window=(start, stop), whole=whole)


def _one_crowd(box: Host, probes: Host, step: Host, reach: Host, another: float) -> Host:
    """Keep the busier side of each gap between crowds that has more cells than `another` field."""
    box, least = box.copy(), int(LEAST_CROWD * len(probes))
    for axis in range(len(step)):
        along = np.sort(probes[((box[0] <= probes) & (probes <= box[1])).all(axis=1), axis])
        across = np.delete((box[1] - box[0]) / step + 1, axis).prod()
        cells = (np.diff(along) - 6 * reach[axis]) / step[axis] * across
        gaps = least + 1 + np.flatnonzero(cells[least:-least] > another)
        ends = np.r_[0, gaps, len(along)]
        crowd = np.diff(ends).argmax()
        if crowd > 0:
            box[0, axis] = along[ends[crowd]] - 3 * reach[axis]
        if crowd < len(gaps):
            box[1, axis] = along[ends[crowd + 1] - 1] + 3 * reach[axis]
    return box


def paying_box(box: Host, probes: Host, step: Host, reach: Host, each: float) -> Host:
    """Move one side in at a time, while that saves more cells than `each` per probe that it loses.

    Points are served up to a reach from a side that was moved.
    """
    box, columns = box.copy(), probes[((box[0] <= probes) & (probes <= box[1])).all(axis=1)].T
    moved = True
    while moved:
        moved = False
        for axis, side in np.ndindex(len(step), 2):
            nodes = (box[1] - box[0]) / step + 1
            inward, length = 1 - 2 * side, box[1, axis] - box[0, axis]
            if length < 4 * reach[axis]:
                continue
            depths = inward * (columns[axis] - box[side, axis]) - reach[axis]
            cuts = np.append(np.sort(depths[depths < MOST_CUT * length]), MOST_CUT * length)
            # The probes stand for the points between them too, so any cut loses about one.
            gains = cuts / step[axis] * nodes.prod() / nodes[axis] - each * np.arange(len(cuts))
            if gains.max() > each + LEAST_TRIMMED_CELLS / 8:
                depth, moved = cuts[gains.argmax()], True
                box[side, axis] += inward * depth
                columns = columns[:, depths >= depth]
    return box
