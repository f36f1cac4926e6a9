"""Where the density lives: its bounds and periods."""

from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.maps import Remap
from gpukde_kernels.maps import wrapped as wrapped
from gpukde_kernels.rows import Array, Host

from .._inputs.layout import Layout
from .._inputs.options import Options, intervals, per_axis, refuse
from .._inputs.pieces import remapped
from .._inputs.sample import Sample, Window


class Support(NamedTuple):
    low: Host  # (d,): a bound or -inf; on a periodic axis, where the reported period starts
    high: Host
    periodic: Host  # (d,)

    @classmethod
    def read(cls, options: Options, sample: Sample, layout: Layout) -> "Support | None":
        if options.bounds is None and options.period is None:
            return None
        d, summary = sample.d, sample.summary()
        low, high = intervals(
            layout.ordered(options.bounds, "bounds")
            if options.bounds is not None
            else (None, None),
            "bounds",
            d,
        )
        low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
        period = per_axis(layout.ordered(options.period, "period"), "period", d)
        if ((period <= 0) | np.isinf(period)).any():
            raise ValueError(f"period must be positive and finite, not {options.period!r}")
        periodic, bounded = period > 0, np.isfinite(low) | np.isfinite(high)
        if (periodic & bounded).any():
            refuse("bounds", "a period on the same axis")
        least, most = summary.low.min(axis=0), summary.high.max(axis=0)
        # A float32 sample on a bound such as 0.1 is only as close to it as its type allows.
        kinds = [c.dtype if c.dtype.kind == "f" else float for c in sample.like.columns]
        margin = np.array([np.finfo(kind).eps for kind in kinds], float)
        beyond = (least < low - margin * abs(low)) | (most > high + margin * abs(high))
        if beyond.any():
            axis = int(beyond.argmax())
            ends = [layout.shown(end[axis], axis) for end in (low, high, least, most)]
            outside = (summary.low[:, axis] < low[axis]) | (summary.high[:, axis] > high[axis])
            where = layout.member(int(outside.argmax())) if layout.columns else f"axis {axis}"
            raise ValueError(
                f"x has samples outside the bounds ({ends[0]}, {ends[1]}) of {where}: "
                f"they range from {ends[2]} to {ends[3]}"
            )
        if not (periodic | bounded).any():
            return None
        support = cls(np.where(periodic, 0.0, low), np.where(periodic, period, high), periodic)
        return support.reported((summary.low, summary.high))

    def starting_at(self, start: Host | float) -> "Support":
        """With each period reported from there."""
        low = np.where(self.periodic, start, self.low)
        return self._replace(low=low, high=np.where(self.periodic, low + self.period, self.high))

    def reported(self, ends: Window) -> "Support":
        """A period starts at 0, or is centred on 0 if these rows are, as near as float32 allows."""
        least, most, half = ends[0].min(axis=0), ends[1].max(axis=0), self.period / 2
        within = np.maximum(-least, most) <= half * (1 + float(np.finfo(np.float32).eps))
        return self.starting_at(np.where((least < 0) & within, -half, 0.0))

    @property
    def bounded(self) -> Host:
        return ~self.periodic & (np.isfinite(self.low) | np.isfinite(self.high))

    def along(self, axes: list[int]) -> "Support | None":
        part = Support(*(values[axes] for values in self))
        return part if (part.periodic | part.bounded).any() else None

    @property
    def period(self) -> Host:
        """0 on the axes that have none."""
        return np.where(self.periodic, self.high - self.low, 0.0)

    def box(self, members: int) -> Window:
        return np.tile(self.low, (members, 1)), np.tile(self.high, (members, 1))

    def limits(self, members: int) -> Window | None:
        """The bounds alone."""
        low, high = self.box(members)
        limits = np.where(self.periodic, -np.inf, low), np.where(self.periodic, np.inf, high)
        return limits if self.bounded.any() else None

    def wrap(self, columns: Any, xp: Any) -> list[Array]:
        return [
            wrapped(xp, x, float(low), float(high - low)) if periodic else x
            for x, low, high, periodic in zip(columns, *self, strict=True)
        ]

    def within_one_period(self, box: Window) -> Window:
        """The box, cut to the bounds, and to at most a period that starts in the reported one."""
        low, high = self.box(len(box[0]))
        start, stop = np.where(np.isfinite(box), box, (low, high))
        length = np.clip(stop - start, 0, high - low)
        start = np.stack(self.wrap(start.T, np), axis=-1)
        within = np.where(self.periodic, (start, start + length), np.clip(box, low, high))
        return within[0], within[1]

    def wrap_rows(self, sample: Sample, start: Host | None = None) -> Sample:
        """Into the reported period, or into the one from each member's `start`."""
        start, summary = self.box(sample.members)[0] if start is None else start, sample.summary()
        if ((summary.low >= start) & (summary.high < start + self.period))[:, self.periodic].all():
            return sample
        return remapped(sample, Remap.wrapping(start, self.period))

    def excludes(self, columns: Any) -> Array | None:
        """Which points lie beyond a bound."""
        outside = None
        for axis in np.flatnonzero(self.bounded):
            x = columns[axis]
            beyond = (x < float(self.low[axis])) | (x > float(self.high[axis]))
            outside = beyond if outside is None else outside | beyond
        return outside
