"""A fitted curve or surface on a grid."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukde_kernels.rows import Array

from .._inputs.arrays import on_host

OVERSHOOT = 0.1  # of the range of y, that is still drawn


@dataclass(frozen=True, eq=False, repr=False)
class Surface:
    """A smoother's fit on a regular grid.

    Attributes
    ----------
    axes : tuple of arrays
        The nodes of each axis.
    values : array
        ``values[i, j]`` is the fit at ``(axes[0][i], axes[1][j])``; NaN out of the data's reach.
    names : tuple of str, or None
        The data frame's column names.
    y_range : (lo, hi) or None
        Of the samples.
    y_name : str or None
        The name of the series given as `y`.
    lower, upper : arrays like `values`, or None
        The pointwise band, if a `confidence` was given. Infinite where the window holds too few
        rows to show their noise.

    Examples
    --------
    >>> import gpukde
    >>> gpukde.Smoother([0, 1, 2], [1, 3, 5], bandwidth=1).grid(5)
    Surface(size=(5,), extent=[(0, 2)])
    """

    axes: tuple[Array, ...]
    values: Array
    names: tuple[str, ...] | None = None
    y_range: tuple[float, float] | None = None
    y_name: str | None = None
    lower: Array | None = None
    upper: Array | None = None

    def __repr__(self) -> str:
        extent = ", ".join(f"({float(a[0]):.4g}, {float(a[-1]):.4g})" for a in self.axes)
        names = "" if self.names is None else f", names={self.names}"
        return f"Surface(size={self.values.shape}, extent=[{extent}]{names})"

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw in one or two dimensions with matplotlib, and return the axes.

        Where samples are sparse a local line can shoot far past `y_range`. Those parts stay blank.
        In one dimension, any band is shaded.
        """
        from .plots import plot_values

        values, limits = on_host(self.values), (-np.inf, np.inf)
        if self.y_range is not None:
            low, high = self.y_range
            margin = OVERSHOOT * (high - low)
            limits = low - margin, high + margin
        values = np.where((values < limits[0]) | (values > limits[1]), np.nan, values)
        ax = plot_values(self.axes, values, self.names, "fit", self.y_name, ax, style)
        if self.lower is not None and len(self.axes) == 1:
            band = (np.clip(on_host(edge), *limits) for edge in (self.lower, self.upper))
            look = {"color": ax.lines[-1].get_color(), "alpha": 0.25, "linewidth": 0}
            ax.fill_between(on_host(self.axes[0]), *band, where=~np.isnan(values), **look)
        return ax
