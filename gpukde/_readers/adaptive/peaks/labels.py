"""The peak that a point of the warped space climbs to."""

import numpy as np

from gpukde_kernels.rows import Host

from .ascents import Tops, ascend, means_of
from .passes import Passes, lowest_on_ridges, squared_distances
from .surface import Surface

MOST_STEPS = 60
SAFE = 0.8  # of the way to the nearest place that is known to climb elsewhere


class Intervals:
    """On a line, basins meet at the lowest points between neighbouring tops."""

    def __init__(self, surface: Surface, tops: Tops, labels: Host) -> None:
        order, turn = np.argsort(tops.points[0]), surface.turn.item()
        z, labels = tops.points[0, order], labels[order]
        if turn:
            z, labels = np.r_[z[-1] - turn, z, z[0] + turn], np.r_[labels[-1], labels, labels[0]]
        last = np.flatnonzero(np.diff(labels))
        start, way = z[None, last], np.diff(z)[None, last]
        cuts = lowest_on_ridges(surface, start, way)[0]
        self._cuts = (start + (cuts - start) % turn if turn else cuts)[0]
        self._labels = np.append(labels[last], labels[-1])

    def __call__(self, z: Host) -> Host:
        return self._labels[self._cuts.searchsorted(z[0])]


class Climbs:
    """An ascent may end in a ball, about a peak or a normal's mean, that lies within one basin."""

    def __init__(self, surface: Surface, tops: Tops, labels: Host, passes: Passes) -> None:
        self._surface, self._labels, means = surface, labels, means_of(surface)
        self._tops = tops.points, surface.local(tops.points)[2]
        peaks = np.unique(labels, return_index=True)[1]
        centres = np.hstack([tops.points[:, peaks], means])
        self._balls = centres, surface.local(centres)[2]
        self._own = labels[np.append(peaks, tops.reached[: means.shape[1]])]
        borders = passes.points[:, np.ptp(labels[passes.pairs], axis=1) > 0]
        known = np.hstack([tops.points, tops.starts, borders])
        theirs = np.r_[labels, labels[tops.reached], np.full(borders.shape[1], -1)]
        distances = squared_distances(surface, *self._balls, known)
        distances[self._own[:, None] == theirs] = np.inf
        self._squared_radii = SAFE**2 * distances.min(axis=1, keepdims=True)

    def _in_balls(self, z: Host) -> Host:
        """The label, or -1 outside them all."""
        inside = squared_distances(self._surface, *self._balls, z) < self._squared_radii
        return (inside * (1 + self._own[:, None]).astype(np.int32)).max(axis=0) - 1

    def __call__(self, z: Host) -> Host:
        surface, labels = self._surface, self._in_balls(z).astype(np.int64)
        if len(left := np.flatnonzero(labels < 0)):
            ends = ascend(surface, z[:, left], MOST_STEPS, arrived=lambda z: self._in_balls(z) >= 0)
            found = self._in_balls(ends[0])
            distances = squared_distances(surface, *self._tops, ends[0][:, found < 0])
            found[found < 0] = self._labels[distances.argmin(axis=0)]
            labels[left] = found
        return labels
