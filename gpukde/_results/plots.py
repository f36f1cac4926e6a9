"""Pictures of the results. Only this module imports matplotlib."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patheffects import withStroke

from gpukde_kernels.rows import Array, Host

from .._backends import load
from .._inputs.arrays import on_host
from .._readers.levels import heights_enclosing

MOST_IN_A_LEGEND = 20
VISIBLE = 0.004  # of the highest density: about a pixel
_STYLES = ("-", "--", ":")  # for when the colours run out

Names = tuple[str, ...] | None

_member_labels: WeakKeyDictionary[Any, str] = WeakKeyDictionary()  # of the lines drawn so far


def _write(text: Any, label: str) -> None:
    """Labels from the data are not formulas. One set later on the same axis still may be."""
    text.set_text(label)
    if "$" in label:
        text.set_parse_math(False)


def _legend(ax: Any, columns: int) -> None:
    """Matplotlib by itself would leave out a member whose label starts with an underscore."""
    shown = dict(zip(*ax.get_legend_handles_labels(), strict=True))
    lines = [line for line in ax.lines if line in _member_labels or line in shown]
    handles = [*lines, *(handle for handle in shown if handle not in lines)]
    legend = ax.legend(handles, [shown.get(handle, "?") for handle in handles], ncols=columns)
    for handle, text in zip(handles, legend.get_texts(), strict=True):
        if handle in _member_labels:
            _write(text, _member_labels[handle])


def _axes(ax: Any, d: int, names: Names, value: str) -> Any:
    if d > 2:
        raise ValueError(f"only one or two dimensions can be plotted, not {d}; pick some columns")
    ax = plt.gca() if ax is None else ax
    if names is not None:
        _write(ax.xaxis.label, names[0])
    if d == 1 or names is not None:
        _write(ax.yaxis.label, value if d == 1 or names is None else names[1])
    return ax


def plot_grid(
    places: Sequence[Array],
    values: Array,
    mass: Array,
    names: Names,
    labels: Any,
    ax: Any,
    masses: Sequence[float],
    style: dict[str, Any],
) -> Any:
    d, values = len(places), on_host(values)
    batch = values.shape[:-d]
    ax = _axes(ax, d, names, "density")
    values, inside = values.reshape(-1, *values.shape[-d:]), np.reshape(on_host(mass), -1)
    axes = [
        np.broadcast_to(a, (*batch, a.shape[-1])).reshape(len(values), -1)
        for a in map(on_host, places)
    ]
    colours = plt.rcParams["axes.prop_cycle"].by_key().get("color", ["k"])
    for member in np.flatnonzero(~np.isnan(inside)):
        own: dict[str, Any] = {}
        if batch:
            turn, colour = divmod(member, len(colours))
            own = {"color": colours[colour], "linestyle": _STYLES[turn % len(_STYLES)]}
            label = str(member if labels is None else labels[member])
            own["label"] = label.replace("$", r"\$")
        nodes = [axis[member] for axis in axes]
        if d == 1:
            nodes, curve = _in_view(nodes, values[member], VISIBLE * values[member].max())
            ax.plot(*nodes, curve, **(own | style))
        else:
            _contours(ax, nodes, values[member], inside[member], masses, own | style)
        if batch and "label" not in style:
            _member_labels[ax.lines[-1]] = label
    if batch and len(values) <= MOST_IN_A_LEGEND:
        _legend(ax, 1 + len(values) // 11)
    if d == 1:
        ax.set_ylim(bottom=0)
    return ax


def _in_view(nodes: list[Host], values: Host, level: float) -> tuple[list[Host], Host]:
    """Without the long tails under `level` that would squeeze the picture into a speck."""
    view = []
    for size, high in zip(values.shape, np.nonzero(values >= level), strict=True):
        first, last = high.min(), high.max()
        margin = (last - first) // 4 + 2 if last - first < size / 4 else size
        view.append(slice(max(first - margin, 0), last + margin + 1))
    return [axis[some] for axis, some in zip(nodes, view, strict=True)], values[tuple(view)]


def _contours(
    ax: Any,
    nodes: list[Host],
    values: Host,
    mass: float,
    masses: Sequence[float],
    style: dict[str, Any],
) -> None:
    wanted = np.array(sorted(masses, reverse=True), float)
    if not (len(wanted) and wanted[-1] > 0 and wanted[0] < 1):
        raise ValueError(f"masses must lie strictly between 0 and 1, not {masses!r}")
    # A level is known from a cropped grid only if its contour closes inside the extent.
    found = heights_enclosing(load("numpy"), values[None], np.array([mass]), wanted)[0][0]
    rim = max(values[[0, -1]].max(), values[:, [0, -1]].max()) if mass < 0.99 else 0
    levels = {
        level: f"{100 * m:g}%"
        for level, m in zip(found, wanted, strict=True)
        if m < mass and level > rim
    }
    if not levels:
        raise ValueError(f"the grid holds {mass:.0%} of the density, too little for these masses")
    (line,) = ax.plot([], [], **style)  # it takes the next colour, and stands in the legend
    look = {
        "colors": line.get_color(),
        "linestyles": line.get_linestyle(),
        "linewidths": line.get_linewidth(),
    }
    nodes, values = _in_view(nodes, values, min(levels))
    ax.clabel(ax.contour(*nodes, values.T, list(levels), **look), fmt=levels, fontsize="small")


def plot_modes(
    locations: Array, densities: Array, names: Names, ax: Any, style: dict[str, Any]
) -> Any:
    points = on_host(locations).reshape(len(locations), -1)
    ax = _axes(ax, points.shape[1], names, "density")
    points = np.column_stack([points, on_host(densities)])[:, :2]
    ax.plot(*points.T, **({"marker": "^", "linestyle": "none", "color": "black"} | style))
    halo = withStroke(linewidth=3, foreground="white")
    for label, point in enumerate(points[:MOST_IN_A_LEGEND]):
        ax.annotate(
            str(label), point, xytext=(5, 4), textcoords="offset points", path_effects=[halo]
        )
    return ax


def plot_values(
    places: Sequence[Array],
    values: Array,
    names: Names,
    what: str,
    y_name: str | None,
    ax: Any,
    style: dict[str, Any],
) -> Any:
    """`places` are the edges of bins, or the nodes of a curve or surface."""
    places, values = list(map(on_host, places)), on_host(values)
    label = what if y_name is None else f"{y_name} ({what})"
    ax = _axes(ax, len(places), names, label)
    if len(places) == 2:
        values = np.ma.masked_equal(values, 0) if what in ("count", "density") else values
        bar = ax.figure.colorbar(ax.pcolormesh(*places, values.T, **style), ax=ax)
        _write(bar.ax.yaxis.label, label)
    elif len(places[0]) == len(values):
        ax.plot(places[0], values, **style)
    else:
        ax.stairs(values, places[0], **({"baseline": None if what == "mean" else 0} | style))
    return ax
