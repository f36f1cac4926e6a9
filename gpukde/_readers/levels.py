"""Level sets of a density on a grid."""

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.rows import Array, Host


def trapezoid(size: int) -> Host:
    return np.r_[0.5, np.ones(size - 2), 0.5]


def heights_enclosing(
    backend: Backend, values: Array, mass: Host, wanted: Host
) -> tuple[Host, Host]:
    """`(members, wanted)` heights, and the share of the grid's `mass` at its highest node."""
    xp, areas = backend.xp, np.ones(1)
    for size in values.shape[1:]:
        areas = np.multiply.outer(areas, trapezoid(size)).ravel()
    values = values.reshape(len(values), -1)
    order = xp.argsort(-values, axis=1)
    values = xp.take_along_axis(values, order, 1)
    shares = values * backend.asarray(areas)[order]
    shares /= shares.sum(axis=1, keepdims=True)
    enclosed = (xp.cumsum(shares, axis=1) - shares / 2) * backend.asarray(mass[:, None])
    member, found = xp.arange(len(values)), []
    for level in wanted.tolist():
        below = xp.clip((enclosed < level).sum(axis=1), 1, values.shape[1] - 1)
        before, after = enclosed[member, below - 1], enclosed[member, below]
        part = xp.clip((level - before) / xp.maximum(after - before, 1e-300), 0, 1)
        found.append(values[member, below - 1] * (1 - part) + values[member, below] * part)
    return backend.to_host(xp.stack(found, axis=1)), backend.to_host(shares[:, 0])
