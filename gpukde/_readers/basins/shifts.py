"""Basins by mean shift from the samples, above three dimensions."""

import numpy as np

from gpukde_kernels.rows import Host

from ..._inputs.sample import Window
from ..._model.mixture import Mixture
from ..peaks.ascents import mean_shift, polish
from .terrain import SAME_PLACE, Peaks, Terrain, merge_peaks, number_by_height, ways_to

MOST_STARTS = 4096
SHIFT_STEPS, PRECISION = 300, 2e-3  # of mean shift, in bandwidths
NEIGHBOURS = 6  # peaks to which a way is tried


class MeanShiftBasins:
    def __init__(
        self,
        terrain: Terrain,
        mixture: Mixture,
        origin: Host,
        starts: Host,
        weights: Host,
        least: float,
    ) -> None:
        """`terrain` is the mixture's, in bandwidths from `origin`, and so are the `starts`."""
        self._terrain, self._mixture, self._origin = terrain, mixture, origin
        ends, width = self._climb(starts), mixture.width
        _, first = np.unique(np.round(ends / SAME_PLACE), axis=0, return_index=True)
        member = np.zeros(len(first), np.int64)
        tops, logs = polish(mixture, self._origin + ends[first] * width, member, self._limits)
        self._tops = terrain.wrap((tops - self._origin) / width)

        others = terrain.nearest(self._tops, self._tops, min(NEIGHBOURS + 1, len(tops)))
        pairs = self._with_ways_upward(ways_to(others), logs)
        saddles = np.exp(terrain.lowest_between(*self._tops[pairs.T])[0] - logs.max())
        heights = np.exp(logs - logs.max())
        owners, shares = merge_peaks(heights, pairs, saddles, least)
        kept, self._labels = number_by_height(owners, heights)
        self.saddles = shares[kept]
        masses = np.bincount(
            self._labels[terrain.nearest(self._tops, ends)[:, 0]], weights, len(kept)
        )
        self.peaks = Peaks(self._tops[kept], logs[kept], masses)

    @property
    def _limits(self) -> Window:
        low, high = (self._origin + side * self._mixture.width for side in self._terrain.limits)
        return low, high

    def _with_ways_upward(self, pairs: Host, logs: Host) -> Host:
        """Add a way from each peak to the nearest higher one, so that none is an island."""
        order, terrain = np.argsort(-logs, kind="stable"), self._terrain
        rank = np.argsort(order)
        linked = np.zeros(len(logs), bool)
        linked[pairs[rank[pairs[:, 1]] < rank[pairs[:, 0]], 0]] = True
        ways = []
        for peak in np.flatnonzero(~linked & (rank > 0)):
            higher = order[: rank[peak]]
            nearest = terrain.nearest(self._tops[higher], self._tops[[peak]])[0, 0]
            ways.append((peak, higher[nearest]))
        return np.vstack([pairs, *ways])

    def _climb(self, points: Host) -> Host:
        points, member = (
            self._origin + points * self._mixture.width,
            np.zeros(len(points), np.int64),
        )
        ends = mean_shift(self._mixture, points, member, SHIFT_STEPS, PRECISION, self._limits)
        return self._terrain.wrap((ends - self._origin) / self._mixture.width)

    def label(self, points: Host) -> Host:
        ends = self._climb(points.clip(-1e9, 1e9))
        return self._labels[self._terrain.nearest(self._tops, ends)[:, 0]]
