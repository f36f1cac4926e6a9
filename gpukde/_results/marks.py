"""Ways to draw one sheet. `style` holds a line's properties, and `cmap` or those of a fill."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import to_rgba

from gpukde_kernels.rows import Host

from .canvas import Canvas, write
from .sheets import Sheet, heights_over

Style = dict[str, Any]
_OF_A_FILL = "alpha", "facecolor", "hatch"
_SHARED = "zorder", "rasterized", "clip_on"
OVERLAP = 2.0  # a ridge's greatest height, in rows
VIOLIN = 0.45  # a violin's greatest half width, in columns


def _among(style: Style, names: Sequence[str]) -> Style:
    return {name: style[name] for name in names if name in style}


def _without(style: Style, names: Sequence[str]) -> Style:
    return {name: value for name, value in style.items() if name not in names}


def _fill_under(line: Any, style: Style, alpha: float) -> Style:
    look = {"facecolor": line.get_color(), "edgecolor": line.get_color(), "alpha": alpha}
    return look | {"linewidth": 0} | _among(style, _OF_A_FILL + _SHARED)


def _in_view(sheet: Sheet) -> Host:
    (low, high), (nodes,) = sheet.view[0], sheet.nodes
    return (low <= nodes) & (nodes <= high)


def curve(canvas: Canvas, sheet: Sheet, filled: bool, style: Style) -> Any:
    """It is drawn whole, for those who zoom out or make the density's axis logarithmic."""
    ax, gain = canvas.ax, canvas.per_unit()[0]
    x, y, seen = canvas.at(0, sheet.nodes[0]), gain * sheet.values, _in_view(sheet)
    top = sheet.top
    if sheet.band is not None:
        (upper,) = heights_over(sheet.band[1][seen], sheet.areas[seen], [0.005])
        top = np.clip(upper, top, 2 * top)
    corners = np.c_[x, y]
    if ax.get_yscale() != "log":
        floor = np.c_[x[seen][[0, -1]], [0, gain * top]]
        corners = np.r_[corners[seen & (sheet.values <= top)], floor]
    with canvas.showing(corners):
        (line,) = ax.plot(x, y, **(_without(style, _OF_A_FILL) if filled else style))
        line.sticky_edges.y[:] = [0]
        if filled:
            ax.fill_between(x, y, **_fill_under(line, style, 0.3))
        if sheet.band is not None:
            look = _fill_under(line, _among(style, _SHARED), 0.25)
            ax.fill_between(x, *(gain * sheet.band), **look)
    return line


def ridge(canvas: Canvas, sheet: Sheet, row: int, top: float, style: Style) -> None:
    """Rows run downwards from 0, and later ones stand in front."""
    ax, seen = canvas.ax, _in_view(sheet)
    x = canvas.at(0, sheet.nodes[0][seen])
    y = OVERLAP * np.minimum(sheet.values[seen] / top, 1) - row
    style = {"zorder": 2 + 1e-4 * row} | style
    own = {"color": "0.15", "linewidth": 0.8} | _without(style, (*_OF_A_FILL, "color"))
    look = {"facecolor": style["color"], "alpha": 0.85, "linewidth": 0}
    ax.fill_between(x, -row, y, **(look | _among(style, _OF_A_FILL + _SHARED)))
    ax.plot(x, y, **own)


def violin(canvas: Canvas, sheet: Sheet, place: int, top: float, style: Style) -> None:
    """With a bar between the quartiles and a dot at the median, unless the sheet is cropped."""
    ax, seen = canvas.ax, _in_view(sheet)
    y = canvas.at(0, sheet.nodes[0][seen])
    half = VIOLIN * np.minimum(sheet.values[seen] / top, 1)
    look = {"facecolor": style["color"], "edgecolor": "0.15", "linewidth": 0.8, "alpha": 0.85}
    ax.fill_betweenx(y, place - half, place + half, **(look | _without(style, ["color"])))
    if (whole := sheet.uncropped() if sheet.uncropped else sheet).mass > 0.98:
        first, median, third = canvas.at(0, whole.quantiles([0.25, 0.5, 0.75]))
        with canvas.showing(np.empty((0, 2))):
            ax.plot([place] * 2, [first, third], color="0.15", linewidth=3, solid_capstyle="butt")
            ax.plot(place, median, "o", color="white", markersize=2.5)


def _corners(canvas: Canvas, view: Host) -> Host:
    return np.column_stack([canvas.at(j, ends) for j, ends in enumerate(view)])


def contours(canvas: Canvas, sheet: Sheet, masses: Sequence[float], kind: str, style: Style) -> Any:
    """`kind` is "line", "labelled" or "fill". Returns a line to stand in the legend."""
    ax, levels = canvas.ax, sheet.levels(masses)
    filled, heights, cmap = kind == "fill", list(levels), style.get("cmap")
    (line,) = ax.plot([], [], **_without(style, ("cmap", *(_OF_A_FILL if filled else ()))))
    depth = np.arange(1, len(levels) + 1) / len(levels)
    if cmap is None:
        colours: Any = [to_rgba(line.get_color())] * len(levels)
    else:
        colours = matplotlib.colormaps.get_cmap(cmap)(0.15 + 0.7 * depth)
        line.set_color(colours[-1])
    surface = *(canvas.at(j, along) for j, along in enumerate(sheet.nodes)), sheet.values.T
    width = line.get_linewidth() * (0.6 if filled and "linewidth" not in style else 1)
    look = {"colors": colours, "linestyles": line.get_linestyle(), "linewidths": width}
    with canvas.showing(_corners(canvas, sheet.view_above(heights[0]))):
        if filled:  # they let what lies under them show, as other groups' do
            alphas = style.get("alpha", 0.7 if cmap is None else 1) * (depth if cmap is None else 1)
            shades = [to_rgba(*pair) for pair in zip(colours, alphas + 0 * depth, strict=True)]
            ends = [*heights, 2 * max(sheet.values.max(), heights[-1])]
            fills = ax.contourf(*surface, ends, colors=shades, **_among(style, _SHARED))
            fills.sticky_edges.x[:] = fills.sticky_edges.y[:] = []
        look |= _among(style, _SHARED if filled else (*_SHARED, "alpha"))
        lines = ax.contour(*surface, heights, **look)
        lines.sticky_edges.x[:] = lines.sticky_edges.y[:] = []
    if kind == "labelled":
        ax.clabel(lines, fmt={h: f"{100 * m:g}%" for h, m in levels.items()}, fontsize="small")
    return line


def heat(canvas: Canvas, sheet: Sheet, style: Style) -> None:
    ax, (gain, label) = canvas.ax, canvas.per_unit()
    look: Style = {"cmap": "Blues", "shading": "gouraud", "rasterized": True}
    look |= {} if "norm" in style else {"vmin": 0, "vmax": gain * sheet.top}
    corners, ends = _corners(canvas, sheet.view), zip(sheet.nodes, sheet.view, strict=True)
    seen = [(low <= along) & (along <= high) for along, (low, high) in ends]
    nodes = [canvas.at(j, along[seen[j]]) for j, along in enumerate(sheet.nodes)]
    with canvas.showing(corners):
        mesh = ax.pcolormesh(*nodes, gain * sheet.values[np.ix_(*seen)].T, **(look | style))
    passed = mesh.norm.vmax < gain * sheet.values.max()
    bar = ax.figure.colorbar(mesh, ax=ax, extend="max" if passed else "neither")
    write(bar.ax.yaxis.label, label)
