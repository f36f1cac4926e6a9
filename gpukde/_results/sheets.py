"""One member's density as a picture shows it: its nodes, and the part that is worth seeing."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from gpukde_kernels.rows import Host

from .._feedback import warn
from .._inputs.arrays import on_host
from .._inputs.labels import by_key
from .._inputs.options import small_array
from .._inputs.times import Clock, times_from_objects

if TYPE_CHECKING:
    from .._readers.adaptive.outline import Outline

VISIBLE = 0.004  # of the picture's height: about a pixel
TAIL = 0.02  # the most mass that a picture may leave out on each side, however low it lies
WHOLE = 0.99  # a grid with this much of the mass is not cropped
# A peak is a pole if it is POLE times as high as at the first of these shares of the view's width
# or area. The picture then ends at the height that it has at the second.
POLE, THIN = 4.0, {1: (0.005, 0.015), 2: (0.0003, 0.001)}
LEAST_SHOWN = 0.1  # of the mass, under that end; or else the peaks are all there is to see
MOST_LOST = 0.05  # of the mass, that a logarithmic axis drops without a warning


def which_logs(log: Any, names: Sequence[Any] | None, count: int) -> list[bool]:
    """From True or False, or the names or places of some columns."""
    each = [log] * count if isinstance(log, bool | np.bool_) else np.atleast_1d(log).tolist()
    if len(each) == count and all(isinstance(one, bool | np.bool_) for one in each):
        return list(map(bool, each))
    known = None if names is None else tuple(map(str, names))
    chosen: Mapping[Any, bool] = dict.fromkeys(each, True)
    return list(map(bool, by_key(chosen, known, count, "log", optional=True)))


def read_masses(masses: Sequence[float]) -> Host:
    """In descending order."""
    wanted = np.unique(small_array(masses, "masses"))[::-1]
    if not (len(wanted) and wanted[-1] > 0 and wanted[0] < 1):
        raise ValueError(f"masses must lie strictly between 0 and 1, not {masses!r}")
    return wanted


class Sheet:
    """`values` is the density of the coordinates as shown: per decade on a logarithmic axis."""

    def __init__(
        self,
        nodes: Sequence[Host],
        values: Host,
        mass: float,
        logs: Sequence[bool],
        outline: "Outline | None" = None,
        radius: float | None = None,
    ) -> None:
        """From a density in the columns' units. `mass` is the share that lies among the nodes."""
        keep = [
            along > 0 if log else along == along for along, log in zip(nodes, logs, strict=True)
        ]
        if min(map(np.sum, keep), default=0) < 2:
            raise ValueError("a logarithmic axis needs positive values")
        self.nodes = [along[own] for along, own in zip(nodes, keep, strict=True)]
        self.logs, self.mass = logs, mass
        self.places = [np.log10(x) if log else x for x, log in zip(self.nodes, logs, strict=True)]
        slopes = [
            per_decade(x) if log else 1 + 0 * x for x, log in zip(self.nodes, logs, strict=True)
        ]
        self.values = values[np.ix_(*keep)] * reduce(np.multiply.outer, slopes)
        widths = [np.convolve(np.diff(along), [0.5, 0.5]) for along in self.places]
        if radius is not None:
            widths[1] *= np.cos(np.radians(self.places[1])) * math.radians(radius) ** 2
        self.areas = reduce(np.multiply.outer, widths)
        if not all(map(np.all, keep)):
            self.mass = float((self.areas * self.values).sum())
        self._ordinary = np.ones(self.values.shape, bool)  # not on a point mass
        if outline is not None:
            ordinary = [~outline.on_atoms(j, along) for j, along in enumerate(self.nodes)]
            if all(map(np.any, ordinary)):
                self._ordinary = reduce(np.logical_and.outer, ordinary)
        self.trimmed = True  # whether tails too low to see stay out of view
        self.band: Host | None = None
        self.uncropped: Callable[[], Sheet] | None = None

    @classmethod
    def whole(cls, outline: "Outline", logs: Sequence[bool]) -> "Sheet":
        nodes, mass = outline.whole(logs)
        if not mass:
            raise ValueError("a logarithmic axis needs positive values")
        return cls(nodes, outline.on_axes(nodes), mass, logs, outline).warn_if_lost()

    def warn_if_lost(self, mass: float = 1.0) -> "Sheet":
        if any(self.logs) and (lost := mass - self.mass) > MOST_LOST:
            warn(f"{lost:.0%} of the density is not above 0, so a logarithmic axis leaves it out")
        return self

    @property
    def top(self) -> float:
        """The height to scale the picture to, which poles and point masses pass."""
        return self._top_and_view[0]

    @property
    def view(self) -> Host:
        """`(d, 2)`: the ends of what is worth seeing."""
        return self._ends(self._top_and_view[1])

    def view_above(self, level: float) -> Host:
        return self._ends(self._span(self._above(level)))

    def _above(self, level: float) -> Host:
        """A point mass on one axis is high far along the other, so it has a level of its own."""
        own = max(level, VISIBLE * self.values.max(where=~self._ordinary, initial=0))
        return self.values >= np.where(self._ordinary | (self.values.ndim == 1), level, own)

    def _ends(self, span: Sequence[slice]) -> Host:
        return np.array([x[some][[0, -1]] for x, some in zip(self.nodes, span, strict=True)])

    def _span(self, wanted: Host) -> tuple[slice, ...]:
        if not (self.trimmed and wanted.any()):
            return (slice(None),) * wanted.ndim
        return tuple(slice(max(own.min() - 1, 0), own.max() + 2) for own in wanted.nonzero())

    @cached_property
    def _top_and_view(self) -> tuple[float, tuple[slice, ...]]:
        """Each depends on the other, and a few rounds settle them."""
        values, d = self.values * self._ordinary, self.values.ndim
        shares = self.values * self.areas
        central = []
        for j in range(d):
            own = shares.sum(axis=1 - j) if d == 2 else shares
            after = own.cumsum()
            central.append((after > TAIL * after[-1]) & (after - own < (1 - TAIL) * after[-1]))
        central, span = reduce(np.logical_and.outer, central), (slice(None),) * d
        top = 0.0
        for _ in range(4):
            top, before = _without_poles(values[span], self.areas[span]), top
            if top == before:
                break
            span = self._span(central | self._above(VISIBLE * top))
        return top or 1.0, span

    def quantiles(self, levels: Sequence[float]) -> Host:
        """In one dimension."""
        steps = np.diff(self.places[0]) * (self.values[1:] + self.values[:-1])
        return np.interp(levels, np.append(0, steps.cumsum()) / steps.sum(), self.nodes[0])

    def levels(self, masses: Sequence[float]) -> dict[float, float]:
        """Ascending heights, each with the mass above it. A cropped grid may lack some.

        The mass is counted from the bottom up, so that poles and thin peaks need not be resolved.
        """
        wanted = read_masses(masses)
        if self.uncropped is not None:
            return self.uncropped().levels(masses)
        order = np.argsort(self.values, axis=None)
        heights = self.values.ravel()[order]
        shares = heights * self.areas.ravel()[order]
        found = np.interp(self.mass - wanted, shares.cumsum() - shares / 2, heights)
        # A level is known from a cropped grid only if its contour closes inside the extent.
        rim = max(self.values[[0, -1]].max(), self.values[:, [0, -1]].max())
        rim *= self.mass < WHOLE and not self.trimmed
        pairs = zip(found.tolist(), wanted.tolist(), strict=True)
        if not (levels := {level: m for level, m in pairs if m < self.mass and level > rim}):
            raise ValueError(
                f"the grid holds {self.mass:.0%} of the density, too little for these masses"
            )
        return levels


def per_decade(x: Host) -> Host:
    """The factor from the density of `x` to that of its decimal logarithm."""
    return x * math.log(10)


def heights_over(values: Host, areas: Host, shares: Sequence[float]) -> Host:
    """The heights that `values` passes over these shares of the whole area."""
    order = np.argsort(-values, axis=None)
    values, areas = values.ravel()[order], areas.ravel()[order]
    return np.interp(shares, (areas.cumsum() - areas / 2) / areas.sum(), values)


def _without_poles(values: Host, areas: Host) -> float:
    narrow, wider = heights_over(values, areas, THIN[values.ndim])
    shown = np.vdot(np.minimum(values, wider), areas) > LEAST_SHOWN * np.vdot(values, areas)
    return float(wider if values.max() > POLE * narrow and shown else values.max())


def sheets_of(grid: Any, logs: Sequence[Sequence[bool]]) -> list[Sheet | None]:
    """One for each member of a `Grid`, with its `logs`; None where there is no density."""
    d, frame = len(grid.axes), grid._frame
    batch, size = grid.values.shape[:-d], grid.values.shape[-d:]
    if np.any(logs) and frame.radius is not None:
        raise ValueError("longitude and latitude cannot go on a logarithmic axis")
    axes = []
    for j, along in enumerate(map(on_host, grid.axes)):
        along = _days(along, frame.clocks[j] if frame.clocks else None)
        axes.append(np.broadcast_to(along, (*batch, size[j])).reshape(-1, size[j]))
    values, masses = on_host(grid.values).reshape(-1, *size), np.reshape(on_host(grid.mass), -1)
    band = None
    if grid.lower is not None and d == 1:
        band = np.stack([on_host(end).reshape(-1, *size) for end in (grid.lower, grid.upper)], 1)

    def sheet(member: int) -> Sheet:
        nodes, own, mass = [along[member] for along in axes], logs[member], float(masses[member])
        outline = grid._outlines and grid._outlines[member]
        outline = outline if outline and _agrees(outline, nodes, values[member]) else None
        steps = np.array([along[1] - along[0] for along in nodes])
        if outline is None or (not any(own) and outline.resolved_by(steps)):
            result = Sheet(nodes, values[member], mass, own, None, frame.radius).warn_if_lost(mass)
        elif not frame.given and not outline.form.period.any():
            result = Sheet.whole(outline, own)
        else:
            ends = [
                (x[0] if x[0] > 0 or not log else x[-1] / 1e3, x[-1])
                for x, log in zip(nodes, own, strict=True)
            ]
            if any(log and high <= 0 for (_, high), log in zip(ends, own, strict=True)):
                raise ValueError("a logarithmic axis needs positive values")
            fine = [outline.nodes(j, *ends[j], own[j]) for j in range(d)]
            result = Sheet(fine, outline.on_axes(fine), mass, own, outline)
        result.trimmed = not frame.given
        if outline is not None and frame.given and mass < WHOLE and not outline.form.period.any():
            result.uncropped = lambda: Sheet.whole(outline, own)
        if band is not None and (known := values[member] > 0).any():
            ratios = band[member][:, known] / values[member][known]
            at = result.nodes[0], nodes[0][known]
            result.band = result.values * [np.interp(*at, ratio) for ratio in ratios]
        return result

    return [None if np.isnan(mass) else sheet(member) for member, mass in enumerate(masses)]


def _agrees(outline: "Outline", nodes: Sequence[Host], values: Host) -> bool:
    """Not if the caller has changed the values, as by scaling them to a histogram's counts."""
    index = np.unravel_index(values.argmax(), values.shape)
    found = outline.on_axes([along[[i]] for along, i in zip(nodes, index, strict=True)])
    return math.isclose(found.item(), values[index], rel_tol=0.02, abs_tol=1e-300)


def _days(along: Host, clock: Clock | None) -> Host:
    if clock is None:
        return along
    times = along.ravel()
    times = times_from_objects(times, "axes")[0] if times.dtype == object else times
    return clock.days(times, "axes").reshape(along.shape)
