"""The highest point of a sum of Gaussians in one to three dimensions: which fields to search.

Where the samples are too widely spread for one lattice, the busy region is searched first. The
rest can only matter if it outweighs the best height so far, and then becomes a sparse field. Each
search sees only some of the samples, so it never overestimates.
"""

import numpy as np

from gpukde_kernels.rows import Host

from ..._inputs.sample import Window
from ..._lattice.field import FIELD_SHARE, NEGLECTED_SHARE, local_fields
from ..._lattice.sparse import sparse_field
from ..._lattice.windows import busy_region
from ..._model.mixture import Mixture
from .climb import Best
from .search import search_field, search_sparse

MOST_COPIED = 1 << 24  # rows
FEW_LEFT = 1 << 16  # rows, among which another busy region is not worth looking for
SERVED = 0.1  # ruling a light tile out costs this much of an exact sum, per row


def highest_point(mixture: Mixture, limits: Window | None) -> Host:
    d, tol, owner = mixture.sample.d, mixture.tol, np.arange(mixture.sample.members)
    best, reach = (
        Best(np.full(len(owner), -np.inf), d),
        mixture.kernel.reach(NEGLECTED_SHARE * tol / d),
    )

    def localize(owner: Host, origin: Host, width: Host) -> tuple[Best, Window | None]:
        """The heights to beat, and the limits in bandwidths from `origin`."""
        if limits is None:
            return Best(best.logs[owner], d), None
        low, high = ((side[owner] - origin) / width for side in limits)
        return Best(best.logs[owner], d), (low, high)

    while True:
        sample = mixture.sample
        served = SERVED * sample.counts
        region = busy_region(sample, mixture.width, reach, FIELD_SHARE * tol, served=served)
        for members, field in local_fields(mixture, region.window, FIELD_SHARE * tol):
            low, high, width = (part[members] for part in (*region.window, mixture.width))
            local, within = localize(owner[members], low, width)
            search_field(field, sample.backend_name, (high - low) / width, local, tol, within)
            found = local.found
            best.offer(
                owner[members][found], local.logs[found], (low + local.points * width)[found]
            )

        left = np.flatnonzero(region.rest > np.exp(best.logs[owner]) * (1 + NEGLECTED_SHARE * tol))
        if not len(left):
            return best.points
        mixture, owner = mixture.take(left), owner[left]
        sample = mixture.sample
        if (region.rest[left] / sample.summary().weight) @ sample.counts < MOST_COPIED:
            mixture = mixture._replace(sample=sample.outside(region.take(left).core))
        if not FEW_LEFT < mixture.sample.counts.sum() <= 0.8 * sample.counts.sum():
            break

    sparse = sparse_field(mixture)
    local, within = localize(owner, sparse.origin, mixture.width)
    search_sparse(sparse, local, within)
    found = local.found
    best.offer(owner[found], local.logs[found], sparse.original(local.points[found], found))
    return best.points
