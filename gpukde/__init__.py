"""Kernel density estimation and mode finding on very large samples, on a GPU or a CPU."""

from ._calls import bandwidth, density, marginals, mode
from ._kde import KDE
from ._results.grid import Grid, Plan

__all__ = ["KDE", "Grid", "Plan", "bandwidth", "density", "marginals", "mode"]
__version__ = "0.1.0"
