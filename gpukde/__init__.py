"""Kernel density estimation and mode finding on very large samples, on a GPU or a CPU."""

from ._accumulator import Accumulator
from ._calls import bandwidth, density, marginals, mode
from ._histograms.calls import histogram, regressogram
from ._kde import KDE
from ._lattice.record import Plan
from ._neighbors.density import knn_density
from ._results.grid import Grid
from ._results.histogram import Histogram
from ._results.modes import Modes
from ._results.surface import Surface
from ._smoothers.smoother import Smoother
from ._smoothers.spline import spline

__all__ = [
    "KDE",
    "Accumulator",
    "Grid",
    "Histogram",
    "Modes",
    "Plan",
    "Smoother",
    "Surface",
    "bandwidth",
    "density",
    "histogram",
    "knn_density",
    "marginals",
    "mode",
    "regressogram",
    "spline",
]
__version__ = "0.1.0"
