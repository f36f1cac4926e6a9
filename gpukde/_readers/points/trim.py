"""Cutting a busy region down to where a field costs less than the exact sums that it spares."""

import numpy as np

from gpukde_kernels.rows import Host

from ..._inputs.sample import Sample
from ..._lattice.windows import Region

TRIM_PROBES = 4096
MOST_CUT = 0.15  # of a length at one end, as each cut makes the cells on the other axes fewer
LEAST_TRIMMED_CELLS = 1 << 17  # which take as long as the probes


def trimmed(region: Region, guide: Sample, step: Host, reach: Host, worth: Host) -> Region:
    """`step` and `reach` are `(members, d)`. `worth` is that of all a member's points, in cells.

    The points are taken to lie as the rows of `guide` do.
    """
    (low, high), (start, stop) = (map(np.copy, box) for box in (region.core, region.window))
    large = ((stop - start) / step + 1).prod(axis=1) > LEAST_TRIMMED_CELLS
    for member in np.flatnonzero(large & ~region.whole):  # a whole field spares making a tree
        probes = guide.take(np.array([member])).probe(TRIM_PROBES)[0][0]
        box = np.array([start[member], stop[member]])
        cut = paying_box(box, probes, step[member], reach[member], worth[member] / TRIM_PROBES)
        start[member], stop[member] = cut
        low[member] = np.where(cut[0] > box[0], cut[0] + 2 * reach[member], low[member])
        high[member] = np.where(cut[1] < box[1], cut[1] - 2 * reach[member], high[member])
    return region._replace(core=(low, high), window=(start, stop))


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
