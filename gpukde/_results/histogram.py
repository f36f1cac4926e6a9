"""Values in bins."""

from dataclasses import dataclass
from typing import Any

from gpukde_kernels.rows import Array


@dataclass(frozen=True, eq=False, repr=False)
class Histogram:
    """A value in each bin of a rectangular grid.

    Attributes
    ----------
    edges : tuple of arrays
        The edges of each axis. A bin holds its left edge, and the last its right edge too.
    values : array
        ``values[i, j]`` belongs to the bin that starts at ``(edges[0][i], edges[1][j])``.
    statistic : {"count", "density", "mean"}
        What the values are. A count is the sum of the weights, if there are any.
    names : tuple of str, or None
        The data frame's column names.
    y_name : str or None
        The name of the series given as `y`.

    Examples
    --------
    >>> import gpukde
    >>> gpukde.histogram([1.0, 2.0, 2.5, 7.0], bins=3)
    Histogram(count, bins=(3,), extent=[(1, 7)])
    """

    edges: tuple[Array, ...]
    values: Array
    statistic: str = "count"
    names: tuple[str, ...] | None = None
    y_name: str | None = None

    def __repr__(self) -> str:
        extent = ", ".join(f"({float(e[0]):.4g}, {float(e[-1]):.4g})" for e in self.edges)
        names = "" if self.names is None else f", names={self.names}"
        return f"Histogram({self.statistic}, bins={self.values.shape}, extent=[{extent}]{names})"

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw in one or two dimensions with matplotlib, and return the axes."""
        from .plots import plot_values

        return plot_values(
            self.edges, self.values, self.names, self.statistic, self.y_name, ax, style
        )
