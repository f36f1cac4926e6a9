"""The highest point of the adaptive estimate."""

import numpy as np

from gpukde_kernels.rows import Host

from .ascents import ascend, find_tops
from .sketch import Surfaces

SKETCH_ERROR = 0.15  # in the log density, at the top of a lone kernel in three columns
MARGINS = 2.0, 1.0, 0.5, SKETCH_ERROR
FINALISTS = 8  # of each peak, that climb the exact surface
MOST_STEPS = 200


def polished(surfaces: Surfaces, z: Host) -> tuple[Host, Host]:
    """The tops of the exact surface above these points, and their log densities."""
    return ascend(surfaces.exact, z, MOST_STEPS, 1e-4 * min(surfaces.tol, 1e-3))


def finalists(logs: Host, labels: Host) -> Host:
    """Of tops in falling order: those that may be the highest with their label."""
    same = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return np.concatenate([i[logs[i] >= logs[i[0]] - SKETCH_ERROR][:FINALISTS] for i in same])


def highest_point(surfaces: Surfaces) -> tuple[Host, Host]:
    """`(d, 1)` in the warped space, and `(1,)` for the log density."""
    tops = find_tops(surfaces.sketch(stray=True), MARGINS)
    z, logs = polished(surfaces, tops.points[:, :FINALISTS])
    return z[:, [logs.argmax()]], logs.max(keepdims=True)
