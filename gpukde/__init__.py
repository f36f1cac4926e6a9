"""Kernel density estimation and mode finding on very large samples, on a GPU or a CPU."""

from typing import TYPE_CHECKING, Any

from ._accumulator import Accumulator
from ._calls import bandwidth, density, marginals, mode
from ._corner import corner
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

if TYPE_CHECKING:
    from ._scipy import gaussian_kde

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
    "corner",
    "density",
    "gaussian_kde",
    "histogram",
    "knn_density",
    "marginals",
    "mode",
    "regressogram",
    "spline",
]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    if name != "gaussian_kde":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._scipy import gaussian_kde  # scipy.stats takes longer to import than all of gpukde

    return gaussian_kde


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
