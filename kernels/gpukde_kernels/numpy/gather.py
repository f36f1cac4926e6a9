"""From a grid to points."""

import numpy as np

from ..interface import Lattice
from ..rows import Host, Rows
from .chunks import chunks
from .shares import locate


@np.errstate(over="ignore", invalid="ignore")
def gather(values: Host, lattice: Lattice, table: Host, points: Rows) -> Host:
    result = np.zeros(points.counts.sum())
    cells, shape, width = values.reshape(-1), values.shape[1:], table.shape[1]
    offsets, start = np.arange(width), 0  # of a patch's nodes from its first
    for size in shape[1:]:
        offsets = offsets[..., None] * size + np.arange(width)
    for chunk in chunks(points, max(16, (1 << 17) // offsets.size)):
        inside, _, index, shares = locate(chunk, lattice, shape, table)
        part = result[start : start + len(inside)]
        patches = cells.take(offsets[..., None] + index)
        for share in reversed(shares):
            patches = np.einsum("...kn,kn->...n", patches, share)
        part[inside] = patches
        if len(index) < len(inside):
            part[np.isnan(chunk.columns).any(axis=0)] = np.nan
        start += len(inside)
    return result
