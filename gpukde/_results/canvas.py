"""Matplotlib's axes as the plots use them: labels, units, limits and the legend."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from gpukde_kernels.rows import Host

from .._inputs.times import Clocks, holds_times, times_from_objects
from .sheets import per_decade

MOST_IN_A_LEGEND = 20
_DAYS = {"day": 1.0, "hour": 1 / 24, "minute": 1 / 1440, "second": 1 / 86_400}
_DAYS |= {"millisecond": 1 / 86_400e3, "microsecond": 1 / 86_400e6}

# What later plots on the same axes must know of earlier ones.
_member_labels: WeakKeyDictionary[Any, str] = WeakKeyDictionary()  # by line
_units: WeakKeyDictionary[Any, str] = WeakKeyDictionary()  # by axis, of durations
_by_decade: WeakSet[Any] = WeakSet()  # each axis along which densities are per decade


def write(text: Any, label: str) -> None:
    """Labels from the data are not formulas. One set later on the same axis still may be."""
    text.set_text(label)
    if "$" in label:
        text.set_parse_math(False)


class Canvas:
    """Columns run along x and then y. With `upright`, the only column runs along y."""

    def __init__(
        self,
        ax: Any,
        d: int,
        names: Sequence[str] | None,
        clocks: Clocks = (),
        upright: bool = False,
    ) -> None:
        if d > 2:
            raise ValueError(
                f"only one or two dimensions can be plotted, not {d}; pick some columns"
            )
        self.ax = ax = plt.gca() if ax is None else ax
        self._axes = [ax.yaxis] if upright else [ax.xaxis, ax.yaxis][:d]
        self._names, self._clocks = names, clocks or [None] * d
        self._label()

    def _label(self) -> None:
        for j, axis in enumerate(self._axes):
            words = [self._names[j]] if self._names else []
            if words := words + ([f"({_units[axis]}s)"] if axis in _units else []):
                write(axis.set_label_text(""), " ".join(words))  # or a date axis would clear it

    def logs(self, wanted: Sequence[bool]) -> list[bool]:
        """Makes these columns' axes logarithmic. Returns all that a plot has made so."""
        for axis, log, clock in zip(self._axes, wanted, self._clocks, strict=True):
            if log and clock and clock.dates:
                raise ValueError("dates cannot go on a logarithmic axis")
            if log:
                self.ax.set(**{f"{axis.axis_name}scale": "log"})
                _by_decade.add(axis)
        return [axis in _by_decade and axis.get_scale() == "log" for axis in self._axes]

    def choose_units(self, views: Host) -> None:
        """For durations, which matplotlib does not know, from `(d, 2)` ends in days."""
        for j, clock in enumerate(self._clocks):
            if clock and not clock.dates:
                self._unit(j, abs(views[j]).max())

    def _unit(self, column: int, longest: float) -> float:
        if (axis := self._axes[column]) not in _units:
            fitting = (unit for unit, days in _DAYS.items() if longest >= 4 * days)
            _units[axis] = next(fitting, "microsecond")
            self._label()
        return _DAYS[_units[axis]]

    def at(self, column: int, values: Any) -> Host:
        """The axis's own numbers for a column's values: its dates or durations, or their days."""
        axis, clock, values = self._axes[column], self._clocks[column], np.asarray(values)
        if clock and not holds_times(values):
            values = clock.deliver(values)
        if not holds_times(values):
            return values.astype(float)
        times, zone = (values, None)
        if values.dtype == object:
            times, zone = times_from_objects(values, "a column")
        if times.dtype.kind == "m":
            days = times / np.timedelta64(1, "D")
            return days / self._unit(column, abs(days).max())
        if not axis.have_units():
            axis.update_units(values if zone else times)
            axis.set_major_locator(ticks := AutoDateLocator(zone, minticks=3, maxticks=8))
            axis.set_major_formatter(ConciseDateFormatter(ticks, zone))
        return np.asarray(axis.convert_units(values if zone else times), float)

    def per_unit(self) -> tuple[float, str]:
        """The factor from a sheet's density to the one shown, and what to call that."""
        factor, units = 1.0, []
        for axis, clock, log in zip(self._axes, self._clocks, self._logs(), strict=True):
            if log or clock:
                units.append("decade" if log else _units.get(axis, "day"))
                factor *= _DAYS.get(units[-1], 1.0)
        return factor, "density" + "".join(f" per {unit}" for unit in dict.fromkeys(units))

    def height(self, x: Host, density: Host) -> Host:
        """Where a density at `x` in one dimension lies on the curves drawn so far."""
        (axis,), (log,) = self._axes, self._logs()
        return density * _DAYS[_units.get(axis, "day")] * (per_decade(x) if log else 1)

    def _logs(self) -> list[bool]:
        return self.logs([False] * len(self._axes))

    @contextmanager
    def showing(self, points: Host) -> Iterator[None]:
        """What is drawn in here widens the view by these `(m, 2)` points, and no further.

        No limit is set, so the caller's stay, and later plots can widen the view again.
        """
        ax = self.ax
        before, empty = ax.dataLim.frozen(), ax.ignore_existing_data_limits
        yield
        ax.dataLim.set_points(before.get_points())
        ax.dataLim.minpos[:] = before.minpos
        ax.ignore_existing_data_limits = empty
        ax.update_datalim(points)
        ax.autoscale_view(tight=False)

    def name_member(self, line: Any, label: str) -> None:
        line.set_label(label.replace("$", r"\$"))
        _member_labels[line] = label

    def legend(self, columns: int) -> None:
        """Matplotlib by itself would leave out a member whose label starts with an underscore."""
        ax = self.ax
        shown = dict(zip(*ax.get_legend_handles_labels(), strict=True))
        lines = [line for line in ax.lines if line in _member_labels or line in shown]
        handles = [*lines, *(handle for handle in shown if handle not in lines)]
        legend = ax.legend(handles, [shown.get(handle, "?") for handle in handles], ncols=columns)
        for handle, text in zip(handles, legend.get_texts(), strict=True):
            if handle in _member_labels:
                write(text, _member_labels[handle])
