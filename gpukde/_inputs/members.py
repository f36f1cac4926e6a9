"""Which members of a batch are worked on together."""

from collections.abc import Iterator

import numpy as np

from gpukde_kernels.costs import Costs
from gpukde_kernels.rows import Host

Members = Host | slice


def alike(*traits: Host) -> Iterator[Members]:
    """Members whose positive traits, `(members, ...)`, are close enough to share one plan."""
    members = len(traits[0])
    if members == 1:
        yield slice(None)
        return
    stacked = np.concatenate([trait.reshape(members, -1) for trait in traits], axis=1)
    ratios = stacked / stacked.min(axis=0)
    if ratios.max() < 2:
        yield np.arange(members)
        return
    classes = np.floor(np.log2(np.clip(ratios, 1, 1e30))).astype(np.int64)
    keys = classes @ 101 ** (np.arange(classes.shape[1]) % 9)
    order = np.argsort(keys, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def portions(members: Members, cells: int, costs: Costs) -> list[Members]:
    """Cut a set of members, of this many cells each, into parts to be worked on at once."""
    if isinstance(members, slice):
        return [members]
    together = max(1, costs.portion // cells)
    return [members[start : start + together] for start in range(0, len(members), together)]
