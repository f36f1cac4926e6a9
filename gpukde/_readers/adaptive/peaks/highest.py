"""The highest point of the adaptive estimate."""

import numpy as np

from gpukde_kernels.rows import Host

from .ascents import ascend, highest_tops
from .sketch import Surfaces

SKETCH_ERROR = 0.15  # in the log density, at the top of a lone kernel in three columns
LOG_MARGINS = 2.0, 1.0, 0.5, SKETCH_ERROR
FINALISTS = 8  # of each peak, that climb the exact surface
MOST_STEPS = 200


def polished(surfaces: Surfaces, z: Host) -> tuple[Host, Host]:
    """The tops of the exact surface above these points, and their log densities."""
    exact = surfaces.exact
    z = ascend(exact, z, MOST_STEPS, 1e-4 * min(surfaces.tol, 1e-3))[0]
    # At a pole, the nearest float may be well down the slope.
    return z, exact.logs(exact.warped(exact.back(z)))


def finalists(logs: Host, labels: Host) -> Host:
    """Of tops in falling order: those that may be the highest with their label."""
    same = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return np.concatenate([i[logs[i] >= logs[i[0]] - SKETCH_ERROR][:FINALISTS] for i in same])


def contenders(surfaces: Surfaces) -> Host:
    """The sketch's tops that may be the highest of all, the likeliest first."""
    return highest_tops(surfaces.sketch(stray=True), LOG_MARGINS)[:, :FINALISTS]


def highest_point(surfaces: Surfaces) -> Host:
    z, logs = polished(surfaces, contenders(surfaces))
    return surfaces.exact.back(z[:, [logs.argmax()]])[:, 0]
