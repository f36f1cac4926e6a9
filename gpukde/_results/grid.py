"""A density on a grid."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gpukde_kernels.rows import Array, Host


class Plan(NamedTuple):
    """What ran. In a batch, what ran for the most samples.

    Attributes
    ----------
    backend : "numpy", "cpu" or "cuda"
    method : str
        "binned": spread to a working grid, then filtered. "direct": each kernel added to the nodes
        that it reaches. "moments": exact sums from moments per cell. "exact": every kernel at
        every node. "box": box passes. "points": the nodes evaluated as by `KDE.pdf`.
    shape : tuple of int
        Of the working grid.
    order : int or None
        Nodes per axis that binning spreads a sample over: 1 is nearest, 2 linear, 4 cubic.
    """

    backend: str
    method: str
    shape: tuple[int, ...]
    order: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Grid:
    """A density on a regular grid.

    Attributes
    ----------
    axes : tuple of arrays
        The nodes of each axis, ``(size,)``; or ``(..., size)`` where members have their own.
    values : array of shape (..., *size)
        ``values[..., i, j]`` is the density at ``(axes[0][i], axes[1][j])``.
    bandwidth : float or array of shape (..., d)
        The kernel's standard deviation along each axis.
    mass : float or array of shape (...)
        The share of the density that lies inside the extent.
    groups : array or None
        The label of each member.
    plan : Plan
    names : tuple of str, or None
        The data frame's column names.
    """

    axes: tuple[Array, ...]
    values: Array
    bandwidth: Any
    mass: Any
    plan: Plan
    groups: Host | None = None
    names: tuple[str, ...] | None = field(default=None)
