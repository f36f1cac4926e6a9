"""The panels of a corner plot."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from . import marks
from .canvas import Canvas, write
from .sheets import Sheet

Names = tuple[str, ...] | None
INCHES, MOST_INCHES = 1.5, 14.0  # of a panel, and of them all
MARGINS = 0.85, 0.15  # in inches: with the labels, and opposite
COLUMNS = "gpukde_columns"  # the attribute in which a figure keeps its columns' names and `logs`


class Triangle:
    """`panels[i, j]` has column `j` along x and, below the diagonal, column `i` along y."""

    def __init__(self, figure: Any, names: Names, logs: list[bool]) -> None:
        p = len(logs)
        if figure is None:
            side = min(INCHES * max(p, 2.5), MOST_INCHES) + sum(MARGINS)
            near, far = MARGINS[0] / side, 1 - MARGINS[1] / side
            figure = plt.figure(figsize=(side, side))
            figure.subplots_adjust(near, near, far, far)
        self.figure, self._p = figure, p
        places = [(i, j) for i in range(p) for j in range(i + 1)]
        self.panels = dict(zip(places, figure.axes, strict=False))
        if not self.panels:
            self._lay_out(places, names or tuple(map(str, range(p))), logs)
            setattr(figure, COLUMNS, (names, logs))

    @staticmethod
    def logs_on(figure: Any, names: Names, logs: list[bool]) -> list[bool]:
        """Those of the figure's earlier plot, if it has one."""
        if figure is None or not figure.axes:
            return logs
        earlier, its_logs = getattr(figure, COLUMNS, (None, []))
        if len(its_logs) != len(logs) or (names and earlier and names != earlier):
            raise ValueError("figure must be empty, or a corner plot of the same columns in order")
        if any(logs) and logs != its_logs:
            raise ValueError("log must be as in the figure's earlier plot, or left out")
        return its_logs

    def _lay_out(
        self, places: list[tuple[int, int]], names: Sequence[str], logs: list[bool]
    ) -> None:
        p, panels = self._p, self.panels
        cells = self.figure.add_gridspec(p, p, wspace=0.06, hspace=0.06)
        for i, j in places:
            shared = {"sharex": panels.get((j, j)), "sharey": panels.get((i, 0)) if i > j else None}
            panels[i, j] = ax = self.figure.add_subplot(cells[i, j], **shared)
            ax.set_xmargin(0)
            ax.tick_params(
                which="both", labelbottom=i == p - 1, labelleft=j == 0, labelsize="small"
            )
            if i == j:
                ax.set_yticks([])
            else:
                ax.set_ymargin(0)
        for j, (name, log) in enumerate(zip(names, logs, strict=True)):
            panels[p - 1, j].tick_params("x", which="both", labelrotation=45)
            for axis in [panels[p - 1, j].xaxis, panels[j, 0].yaxis][: 1 + bool(j)]:
                write(axis.label, name)
                if log:
                    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
                else:
                    axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        self.figure.align_labels()

    def _match_views(self) -> None:
        """A column spans the same stretch along x as along y."""
        for j in range(1, self._p):
            panels, diagonal, first = self.panels.items(), self.panels[j, j], self.panels[j, 0]
            spans = [ax.dataLim.intervalx for (_, k), ax in panels if k == j]
            spans += [ax.dataLim.intervaly for (i, k), ax in panels if k < i == j]
            if len(ends := np.ravel(spans)[np.isfinite(spans).ravel()]):
                diagonal.update_datalim(np.c_[ends, ends], updatey=False)
                first.update_datalim(np.c_[ends, ends], updatex=False)
                diagonal.autoscale_view()
                first.autoscale_view()

    def draw(
        self,
        sheets: Mapping[tuple[int, ...], Sheet],
        masses: Sequence[float],
        kind: str,
        style: marks.Style,
    ) -> Any:
        style = normalize_kwargs(style, Line2D)
        label, cmap, line = style.pop("label", None), style.pop("cmap", None), None
        for columns, sheet in sheets.items():
            ax = self.panels[columns[-1], columns[0]]
            canvas = Canvas(ax, len(columns), None)
            if len(columns) == 1:
                line = marks.curve(canvas, sheet, kind == "fill", style)
                style = style | {"color": line.get_color()}
            else:
                marks.contours(canvas, sheet, masses, kind, style | {"cmap": cmap})
        self._match_views()
        if label is not None and line is not None:
            line.set_label(label)
            self.figure.legends.clear()
            self.figure.legend(loc="upper right", frameon=False)
        return self.figure
