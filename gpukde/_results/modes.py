"""The peaks of a density."""

from collections.abc import Callable
from typing import Any

from .._inputs.layout import Layout
from .._readers.density import FoundModes


class Modes:
    """The peaks of a density, highest first. `KDE.modes` makes one.

    Attributes
    ----------
    locations : array of shape (k,) or (k, d)
    densities : array of shape (k,)
    masses : array of shape (k,)
        The share of the density that climbs to each peak. They add up to 1.
    significances : array of shape (k,)
        The standard errors of sampling noise by which each peak stands above its saddle. Noise
        alone seldom reaches 4.
    names : tuple of str, or None
        The data frame's column names.
    """

    def __init__(self, basins: FoundModes, layout: Layout, at_points: Callable[..., Any]) -> None:
        self._basins, self._at_points = basins, at_points
        self.locations = layout.per_axis(basins.locations[None])
        self.densities = layout.deliver(basins.densities)
        self.masses = layout.deliver(basins.masses)
        self.significances = layout.deliver(basins.significances)
        self.names = layout.names

    def __len__(self) -> int:
        return len(self.masses)

    def __repr__(self) -> str:
        shown = ", ".join(f"{mass:.3g}" for mass in self._basins.masses[:6])
        shown += ", ..." * (len(self) > 6)
        return f"Modes({len(self)} in {self._basins.locations.shape[1]}-D, masses=[{shown}])"

    def assign(self, points: Any) -> Any:
        """The number of the peak that each point climbs to; -1 for a point with a NaN."""
        found = self._at_points(lambda _, points: self._basins.assign(points), points, "modes")
        return found.astype(int, copy=False)

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Mark and number the peaks with matplotlib, and return the axes."""
        from .plots import plot_modes

        return plot_modes(self.locations, self.densities, self.names, ax, style)
