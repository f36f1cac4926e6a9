"""Pictures of the results. Matplotlib is imported only when one is asked for."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from gpukde_kernels.rows import Array, Host

from .._inputs.arrays import on_host
from .._inputs.options import check_choice
from . import marks
from .canvas import MOST_IN_A_LEGEND, Canvas, write
from .marks import Style
from .sheets import Sheet, sheets_of, which_logs

KINDS = {1: ("line", "fill", "ridge", "violin", "panels"), 2: ("line", "fill", "heat", "panels")}
MOST_PANELS = 100
PANEL_INCHES = 2.6, 2.0
_STYLES = ("-", "--", ":")  # for when the colours run out

Names = tuple[str, ...] | None


def plot_grid(
    grid: Any, ax: Any, masses: Sequence[float], kind: str, log: Any, style: Style
) -> Any:
    d = len(grid.axes)
    check_choice(f"kind, in {d}-D,", kind, KINDS.get(d, (kind,)))
    batch = grid.values.shape[:-d]
    count, style = math.prod(batch), normalize_kwargs(style, Line2D)
    names = range(count) if grid.labels is None else grid.labels
    labels = [", ".join(map(str, one)) if isinstance(one, tuple) else str(one) for one in names]
    if kind == "panels" or np.ndim(ax):
        return _panels(grid, ax, labels, masses, kind, log, style)
    if kind == "heat" and count > 1:
        raise ValueError(f"heat maps of {count} members would hide each other; pass an ax for each")
    canvas = Canvas(ax, d, grid.names, grid._frame.clocks, upright=kind == "violin")
    sheets = sheets_of(grid, [canvas.logs(which_logs(log, grid.names, d))] * count)
    if kind in ("ridge", "violin"):
        _side_by_side(canvas, sheets, labels if batch else [""], kind, style)
    elif not batch:
        style = _looks(1, style)[0] if d == 1 and "cmap" in style else style
        _draw(canvas, sheets[0], masses, "labelled" if kind == "line" else kind, style)
    else:
        looks = _looks(count, style, kind == "heat")
        _choose_units(canvas, sheets)
        for sheet, label, look in zip(sheets, labels, looks, strict=True):
            line = sheet and _draw(canvas, sheet, masses, kind, look)
            if line and "label" not in style:
                canvas.name_member(line, label)
        if count <= MOST_IN_A_LEGEND and kind != "heat":
            canvas.legend(1 + count // 11)
    return canvas.ax


def _draw(canvas: Canvas, sheet: Any, masses: Sequence[float], kind: str, style: Style) -> Any:
    """Returns the line that stands for it in a legend."""
    _choose_units(canvas, [sheet])
    if kind == "heat":
        return marks.heat(canvas, sheet, style)
    if len(sheet.nodes) == 2:
        return marks.contours(canvas, sheet, masses, kind, style)
    write(canvas.ax.yaxis.label, canvas.per_unit()[1])
    return marks.curve(canvas, sheet, kind == "fill", style)


def _choose_units(canvas: Canvas, sheets: Sequence[Sheet | None]) -> None:
    canvas.choose_units(np.hstack([sheet.view for sheet in sheets if sheet]))


def _looks(count: int, style: Style, as_given: bool = False) -> list[Style]:
    """A style for each member. A `cmap` gives their colours, in order."""
    if as_given:
        return [style] * count
    style = dict(style)
    colours = plt.rcParams["axes.prop_cycle"].by_key().get("color", ["k"])
    if "cmap" in style:
        cmap = matplotlib.colormaps.get_cmap(style.pop("cmap"))
        colours = list(map(tuple, cmap(np.linspace(0.1, 0.9, count))))
    turns = (divmod(member, len(colours)) for member in range(count))
    return [{"color": colours[k], "linestyle": _STYLES[turn % 3]} | style for turn, k in turns]


def _side_by_side(
    canvas: Canvas, sheets: Sequence[Sheet | None], labels: list[str], kind: str, style: Style
) -> None:
    """All on one scale, so that each has the same area."""
    ax, top = canvas.ax, max(sheet.top for sheet in sheets if sheet)
    _choose_units(canvas, sheets)
    looks = _looks(len(sheets), ({} if "cmap" in style else {"color": "C0"}) | style)
    draw, axis, sign = (
        (marks.ridge, ax.yaxis, -1) if kind == "ridge" else (marks.violin, ax.xaxis, 1)
    )
    for place, (sheet, look) in enumerate(zip(sheets, looks, strict=True)):
        if sheet is not None:
            draw(canvas, sheet, place, top, look | {"linestyle": style.get("linestyle", "-")})
    if axis is ax.xaxis and sum(map(len, labels)) > 50:  # letters that fit across a usual plot
        axis.set_tick_params(labelrotation=90)
    axis.set_ticks(sign * np.arange(len(labels)), [one.replace("$", r"\$") for one in labels])


def _panels(
    grid: Any,
    axes: Any,
    labels: list[str],
    masses: Sequence[float],
    kind: str,
    log: Any,
    style: Style,
) -> Host:
    """Marginals have a column each. Other members share theirs, and so their limits."""
    d, count = len(grid.axes), len(labels)
    marginals = d == 1 and grid.groups is None and grid.names is None
    if kind in ("ridge", "violin"):
        raise ValueError(f"kind={kind!r} draws all members together, so pass one ax")
    if axes is None:
        axes = _new_panels(count, not marginals)
    elif np.size(axes) < count:
        raise ValueError(f"ax must hold a panel for each of {count} members, not {np.size(axes)}")
    if marginals:
        wanted = [[one] for one in which_logs(log, grid.labels, count)]
    else:
        wanted = [which_logs(log, grid.names, d)] * count
    canvases = [
        Canvas(ax, d, [label] if marginals else grid.names, grid._frame.clocks)
        for ax, label in zip(np.ravel(axes), labels, strict=False)
    ]
    sheets, before = sheets_of(grid, list(map(Canvas.logs, canvases, wanted))), None
    looks = _looks(count, style, as_given=d == 2 or "cmap" not in style)
    for canvas, sheet, label, look in zip(canvases, sheets, labels, looks, strict=True):
        _choose_units(canvas, sheets)
        if sheet is not None:
            _draw(canvas, sheet, masses, "fill" if kind == "panels" else kind, look)
        if not marginals:
            write(canvas.ax.title, label)
        place, said = canvas.ax.get_subplotspec(), canvas.ax.get_ylabel()
        if place and not place.is_first_col() and said == before:
            canvas.ax.set_ylabel("")
        before = said
    return axes


def _new_panels(count: int, shared: bool) -> Host:
    if count > MOST_PANELS:
        raise ValueError(f"{count} panels are too many for a figure; pick some, or pass their axes")
    columns = count if count <= 4 else math.ceil(math.sqrt(count))
    rows, (width, height) = math.ceil(count / columns), PANEL_INCHES
    figure = plt.figure(figsize=(columns * width, rows * height + 0.3), layout="constrained")
    axes: list[Any] = []
    for place in range(1, count + 1):
        first = axes[0] if shared and axes else None
        axes.append(figure.add_subplot(rows, columns, place, sharex=first, sharey=first))
    return np.array(axes)


def plot_modes(locations: Array, densities: Array, names: Names, ax: Any, style: Style) -> Any:
    columns = on_host(locations).reshape(len(locations), -1).T
    canvas = Canvas(ax, len(columns), names)
    ax, places = canvas.ax, [canvas.at(j, column) for j, column in enumerate(columns)]
    if len(columns) == 1:
        places.append(canvas.height(places[0], on_host(densities)))
        ax.set_ylabel(ax.get_ylabel() or "density")
    points, style = np.column_stack(places), normalize_kwargs(style, Line2D)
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
    style: Style,
) -> Any:
    """`places` are the edges of bins, or the nodes of a curve or surface."""
    places, values = list(map(on_host, places)), on_host(values)
    label = what if y_name is None else f"{y_name} ({what})"
    ax = Canvas(ax, len(places), names).ax
    if len(places) == 1:
        write(ax.yaxis.label, label)
    if len(places) == 2:
        values = np.ma.masked_equal(values, 0) if what in ("count", "density") else values
        bar = ax.figure.colorbar(ax.pcolormesh(*places, values.T, **style), ax=ax)
        write(bar.ax.yaxis.label, label)
    elif len(places[0]) == len(values):
        ax.plot(places[0], values, **style)
    else:
        ax.stairs(values, places[0], **({"baseline": None if what == "mean" else 0} | style))
    return ax
