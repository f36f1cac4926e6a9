"""A density on a grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._inputs.arrays import on_host
from .._inputs.times import Clocks
from .._lattice.record import Plan


class Frame(NamedTuple):
    """What a plot must know of the axes, beyond their nodes."""

    clocks: Clocks = ()
    radius: float | None = None  # of the sphere, if they are longitude and latitude
    given: bool = False  # whether the caller chose the extent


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
        The names of the axes, from the data frame's columns.
    labels : sequence or None
        The name of each member: its group, or its column in `marginals`.
    lower, upper : arrays like `values`, or None
        The ends of the pointwise band, if `confidence` was given.
    """

    axes: tuple[Array, ...]
    values: Array
    bandwidth: Any
    mass: Any
    plan: Plan
    groups: Host | None = None
    names: tuple[str, ...] | None = None
    labels: Any = None
    lower: Array = None
    upper: Array = None
    _outlines: Sequence[Any] | None = None  # per member: see `Reader.outlines`
    _frame: Frame = Frame()  # noqa: RUF009, as it never changes

    @classmethod
    def joined(
        cls, grids: Sequence["Grid"], places: Sequence[list[int]], p: int, labels: Any, shared: bool
    ) -> "Grid":
        """Of 1-D batches of one size, whose members go to these of `p` places. Others are NaN."""

        def join(parts: Sequence[Array]) -> Any:
            whole = np.full_like(parts[0], np.nan, shape=(p, *parts[0].shape[1:]))
            for own, part in zip(places, parts, strict=True):
                whole[own] = part
            return whole

        nodes = [np.broadcast_to(grid.axes[0], grid.values.shape) for grid in grids]
        names = "values", "bandwidth", "mass"
        joined = {name: join([getattr(grid, name) for grid in grids]) for name in names}
        axes = grids[0].axes if shared else (join(nodes),)
        outlines = [None] * p
        for own, grid in zip(places, grids, strict=True):
            for place, outline in zip(own, grid._outlines or (), strict=False):
                outlines[place] = outline
        return replace(grids[0], axes=axes, labels=labels, _outlines=outlines, **joined)

    def __repr__(self) -> str:
        d, mass = len(self.axes), on_host(self.mass)
        size, batch = self.values.shape[-d:], self.values.shape[:-d]
        if batch:
            return f"Grid({'batch' if self.groups is None else 'groups'}={batch}, size={size})"
        extent = ", ".join(f"({_short(a[0])}, {_short(a[-1])})" for a in map(on_host, self.axes))
        bandwidth = ", ".join(_short(h, 3) for h in np.ravel(on_host(self.bandwidth)))
        return f"Grid(size={size}, extent=[{extent}], bandwidth=[{bandwidth}], mass={mass:.3f})"

    def plot(
        self,
        ax: Any = None,
        masses: Sequence[float] = (0.5, 0.8, 0.95),
        *,
        kind: str = "line",
        log: Any = False,
        **style: Any,
    ) -> Any:
        """Draw with matplotlib, and return the axes. Any band is shaded in one dimension.

        The view leaves out tails too low to see, and the tips of poles and point masses. No limit
        is set, so later plots can widen it.

        Parameters
        ----------
        ax : matplotlib axes, or an array with one for each member, optional
        masses : sequence of floats
            In two dimensions, a contour encloses each of these shares of the density.
        kind : {"line", "fill", "heat", "ridge", "violin", "panels"}
            Curves or contours, plain or filled; a heat map, in 2-D; the members side by side, in
            1-D; or a new figure with a filled panel for each member.
        log : bool, or the names or places of some columns
            Gives these a logarithmic axis, along which the density is per decade.
        **style
            Properties of a matplotlib line, or for a heat map of `pcolormesh`. A fill takes
            `alpha`, and `cmap` colours the members, or else the contours.
        """
        from .plots import plot_grid

        return plot_grid(self, ax, masses, kind, log, style)

    def to_xarray(self) -> Any:
        """An `xarray.DataArray` on the host, with `mass` as a coordinate.

        Where members have their own axes, the dimensions are numbers of nodes, such as `x_node`,
        and the positions are coordinates over members and nodes. If a column is called `mass`,
        `group` or `member`, ours is `mass_`, `group_` or `member_`.
        """
        import xarray

        d = len(self.axes)
        batch = self.values.ndim - d
        members = ["member"] if batch == 1 else [f"member_{k}" for k in range(batch)]
        members = members if self.groups is None else ["group"]
        names = self.names or (("x",) if d == 1 else tuple(f"x{j}" for j in range(d)))
        if len(set(names)) < d:
            raise ValueError(f"xarray cannot hold the duplicate names {names}; rename the columns")
        nodes = [name if self.axes[0].ndim == 1 else f"{name}_node" for name in names]
        members = [f"{name}_" if name in names else name for name in members]
        mass = "mass_" if "mass" in names else "mass"
        coordinates: dict[str, Any] = {mass: (members, on_host(self.mass))}
        for name, node, axis in zip(names, nodes, self.axes, strict=True):
            coordinates[name] = ([*members, node][-axis.ndim :], on_host(axis))
        if self.labels is not None:
            coordinates[members[0]] = np.asarray(self.labels)
        attributes = {"bandwidth": np.ravel(on_host(self.bandwidth))}
        return xarray.DataArray(
            on_host(self.values), coordinates, members + nodes, "density", attributes
        )


def _short(value: Any, digits: int = 4) -> str:
    if isinstance(value, np.timedelta64):
        return f"{value / np.timedelta64(1, 'D'):.{digits}g} days"
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)
