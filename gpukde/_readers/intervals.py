"""The highest-density region of an estimate in one dimension (Hyndman 1996, Amer. Statist. 50)."""

from collections.abc import Callable

import numpy as np

from gpukde_kernels.rows import Array, Host

from .density import Density
from .points.queries import Queries

QUANTILES = 512  # a peak that holds less than one of these may be missed
REFINEMENTS, PARTS = 3, 16  # of each cell in which the density crosses the level


def highest_density_region(estimate: Density, mass: float) -> Host:
    """`(k, 2)`. Nodes at quantiles follow any shape, and more are added where the region ends."""
    backend = estimate.sample.backend

    def read(function: Callable[..., Array], points: Host, *more: bool) -> Host:
        queries = Queries.of_points(backend, points[:, None])
        return backend.to_host(function(queries, *more))

    tail = (1 - mass) * np.geomspace(1e-3, 0.5, 12)
    x = read(estimate.ppf, np.r_[np.linspace(0, 1, QUANTILES + 1), tail, 1 - tail])
    x = np.unique(x[np.isfinite(x)])
    x = np.unique(np.r_[x, x[:-1] / 2 + x[1:] / 2])  # a middle shows the gap between two clusters
    for _ in range(REFINEMENTS + 1):
        heights, below = np.exp(read(estimate.density, x, True)), read(estimate.cdf, x)
        low, high = 0.0, float(heights.max())
        for _ in range(60):
            level = (low + high) / 2
            held = np.diff(np.interp(_above(x, heights, level), x, below)).sum()
            low, high = (level, high) if held >= mass else (low, level)
        intervals = _above(x, heights, low)
        cells = np.flatnonzero(np.diff(heights >= low))
        x = np.unique(np.r_[x, np.linspace(x[cells], x[cells + 1], PARTS + 1).ravel()])
    return intervals


def _above(x: Host, heights: Host, level: float) -> Host:
    """Where the line through these points is at least this high."""
    inside = heights >= level
    cells = np.flatnonzero(np.diff(inside))
    along = (level - heights[cells]) / (heights[cells + 1] - heights[cells])
    ends = x[cells] + along * (x[cells + 1] - x[cells])
    return np.r_[x[:1][inside[:1]], ends, x[-1:][inside[-1:]]].reshape(-1, 2)
