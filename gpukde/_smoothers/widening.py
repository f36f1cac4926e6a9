"""Windows that widen where rows are sparse.

A fit that rests on too few rows is blended with the fit of twice the bandwidth, and that one with
the next, up to a window that holds all the rows. Each rung of this ladder is a plain local fit, and
is taken only at the points that the narrower ones left short.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Host

WIDEST = 4.0  # bandwidth, in ranges of its column: the farthest row then weighs 0.97
MOST_RUNGS = 60  # the next is the widest, however far a straggler lies

FitAt = Callable[[Host, Array | None], Array]  # outputs with a bandwidth, at some points or at all


class Blend(NamedTuple):
    """A rung's values, `(outputs, m)`, and what replaces them at the points that were short."""

    plain: Array
    short: Array  # ascending
    blended: Array  # (each `min_rows`, outputs, short)

    def at(self, xp: Any, index: Array) -> Array:
        values = self.plain[None, :, index]
        if not len(self.short):
            return values
        place = xp.minimum(xp.searchsorted(self.short, index), len(self.short) - 1)
        return xp.where(self.short[place] == index, self.blended[..., place], values)

    def whole(self) -> Array:
        """For a single `min_rows`. It overwrites `plain`."""
        self.plain[:, self.short] = self.blended[0]
        return self.plain


class Ladder(NamedTuple):
    widest: Host  # bandwidth, (d,)
    row_weight: float  # the mean
    min_rows: Host  # ascending: one, or several on trial

    def climb(
        self, xp: Any, fit_at: FitAt, bandwidth: Host, place: Array | None = None, rung: int = 0
    ) -> Blend:
        bandwidth = np.minimum(bandwidth, self.widest) if rung < MOST_RUNGS else self.widest
        found = fit_at(bandwidth, place)

        def wider(short: Array) -> Array:
            among_all = short if place is None else place[short]
            above = self.climb(xp, fit_at, 2 * bandwidth, among_all, rung + 1)
            return above.at(xp, xp.arange(len(short)))

        return self.blend(xp, found, None if (bandwidth == self.widest).all() else wider)

    def blend(self, xp: Any, found: Array, wider: Callable[[Array], Array] | None) -> Blend:
        """`wider` gives the next rung's values at some of these points; None on the top rung.

        The shortage is `min_rows / mass + influence`, with weights counted in mean rows. This
        rung's share falls smoothly from 1 at a shortage of 1/2, to 0 at 2.

        A line is also unsafe far from the centre of its rows. Where the wider window is better
        balanced, as in a gap, the shortage grows. Where it is worse, as beyond a dense bulk whose
        slope it would carry out to the stragglers, the shortage shrinks. In the result, the
        imbalance takes the place of the influence.
        """
        imbalance, mass, ordinary = found[1], found[2], 2.0 + 2 * len(self.widest)
        imbalance *= mass
        needed = (imbalance + float(self.min_rows[-1])) * (2 * self.row_weight)
        short = xp.flatnonzero(~((mass >= needed) & (imbalance <= ordinary)))
        values = found if len(self.min_rows) == 1 else found[:2]
        if wider is None or not len(short):
            return Blend(values, short[:0], values[None, :, :0])
        own, above = values[:, short], wider(short)
        shortage = (xp.asarray(self.min_rows[:, None]) + own[1]) * (self.row_weight / mass[short])
        worse = xp.maximum(own[1], ordinary) / xp.fmax(above[:, 1], ordinary)
        shortage = xp.where(worse < 1, shortage * worse**2, shortage + worse - 1)
        step = xp.minimum(0.5 - xp.log(shortage) / math.log(4), 1)[:, None]
        share = step * step * (3 - 2 * step)
        return Blend(values, short, xp.where(step > 0, above + share * (own - above), above))
