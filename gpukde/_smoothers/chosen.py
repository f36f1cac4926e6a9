"""The fit with a cross-validated window, which is the default."""

from collections.abc import Sequence

import numpy as np

from gpukde_kernels.rows import Array, Host

from .lines import outputs_of
from .local import fit_locally
from .pairs import Pairs
from .selection import choose_window
from .window import FARTHEST, FixedWindow

IDLE = 1e8  # ranges: the bandwidth of a dropped column, so wide that the ridge removes its slope
WIDE_GAP = 3.0  # bandwidths, from which on the rows of one side say little about the other
CLEAR_OF_LIMITS = 1e-12  # of the range of y, kept clear so that changing its units crosses no limit


class ChosenFit:
    """A widening window over the columns that matter.

    With one such column, the curve crosses each wide gap between rows in a straight line, and
    stays within the range of y.
    """

    def __init__(self, window: FixedWindow, pairs: Pairs) -> None:
        """The window's bandwidth is the scale of each column."""
        xp, (low, high) = window.backend.xp, pairs.box
        spans = np.where(high > low, high - low, window.bandwidth)
        _, self.columns, self._window, self._ladder = choose_window(window, pairs, spans)
        self.bandwidth, self.min_rows = IDLE * spans, int(self._ladder.min_rows[0])
        self.bandwidth[self.columns] = self._window.bandwidth
        margin = np.maximum(FARTHEST * self.bandwidth, spans / 2)
        self._reach: Host = np.array([low - margin, high + margin])
        if len(self.columns) == 1:
            x, y = xp.sort(pairs.columns[self.columns[0]]), pairs.y()
            wide = xp.flatnonzero(xp.diff(x) > WIDE_GAP * float(self._window.bandwidth[0]))
            self._gaps, self._y_range = (x[wide], x[wide + 1]), (float(y.min()), float(y.max()))

    def fit(self, pairs: Pairs, points: Sequence[Array]) -> Array:
        """`(outputs, m)`, for the same rows with or without squares. NaN far outside their box."""
        xp = self._window.backend.xp
        within = xp.ones(len(points[0]), bool)
        for u, low, high in zip(points, *self._reach.tolist(), strict=True):
            within &= (low <= u) & (u <= high)
        place = slice(None) if within.all() else xp.flatnonzero(within)
        pairs, points = pairs.of_columns(self.columns), [points[j][place] for j in self.columns]
        found = self._widened(pairs, points) if len(points) > 1 else self._curve(pairs, *points)
        if isinstance(place, slice):
            return found
        result = xp.full((len(found), len(within)), np.nan)
        result[:, place] = found
        return result

    def _widened(self, pairs: Pairs, points: list[Array]) -> Array:
        def fit_at(bandwidth: Host, place: Array | None) -> Array:
            some = points if place is None else [u[place] for u in points]
            window = self._window._replace(bandwidth=bandwidth)
            return fit_locally(window, pairs, some, outputs_of(pairs))

        return self._ladder.climb(self._window.backend.xp, fit_at, self._window.bandwidth).whole()

    def _curve(self, pairs: Pairs, u: Array) -> Array:
        xp, (starts, ends) = self._window.backend.xp, self._gaps
        gap = xp.searchsorted(ends, u)
        inside = xp.flatnonzero(xp.concatenate([starts, xp.full(1, np.inf)])[gap] < u)
        start, end = starts[gap[inside]], ends[gap[inside]]
        points = xp.concatenate([u, end])
        points[inside] = start
        found = self._widened(pairs, [points])
        # Beyond the rows, the limits open twice as fast as a line through all of y would need.
        (first, last), (low, high) = np.ravel(pairs.box).tolist(), self._y_range
        outer = xp.flatnonzero((found[0] < low) | (found[0] > high))
        beyond = xp.maximum(xp.maximum(first - points[outer], points[outer] - last), 0)
        room = (high - low) * (2 * beyond / (last - first or 1.0) - CLEAR_OF_LIMITS)
        found[0, outer] = xp.clip(found[0, outer], low - room, high + room)
        found, at_end = found[:, : len(u)], found[:, len(u) :]
        found[:, inside] += (u[inside] - start) / (end - start) * (at_end - found[:, inside])
        return found
